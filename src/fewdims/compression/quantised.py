"""An array as integer levels of a mean, components and scores, and the way back to its values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.cosine import cosine_transform
from fewdims.compression.ranges import Range
from fewdims.compression.tiling import Strip, Tiling

_FINEST_FLOAT32_STEP = 2.0**-11


def working_type(step: float) -> type[np.floating]:
    """Return the float type whose rounding is far below a step of this size, in fractions of the range."""
    return np.float32 if step >= _FINEST_FLOAT32_STEP else np.float64


@dataclass(frozen=True)
class Basis:
    """The mean (first) and the components, each with a step of 2 ** (-fineness / 2)."""

    levels: NDArray[Any]
    fineness: NDArray[Any]
    cosine_axes: tuple[int, ...]


@dataclass(frozen=True)
class Quantised:
    """Everything that an archive says about an array's values."""

    tiling: Tiling
    range: Range
    basis: Basis
    step: float
    scores: NDArray[Any]  # levels, one component a row

    @cached_property
    def vectors(self) -> NDArray[Any]:
        """The mean, then the components multiplied by the step."""
        steps = 2.0 ** (-self.basis.fineness / 2)
        steps[1:] *= self.step
        scaled = np.multiply(self.basis.levels, steps[:, None], dtype=working_type(self.step))
        return cosine_transform(scaled, self.tiling.tile, self.basis.cosine_axes, inverse=True)

    def fractions(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Return the rows that have these levels."""
        rows: NDArray[Any] = scores.astype(self.vectors.dtype, copy=False).T @ self.vectors[1:]
        rows += self.vectors[0]
        return rows

    def values(self, strip: Strip) -> NDArray[Any]:
        rows = self.fractions(self.scores[:, strip.of_rows])
        return self.range.from_fractions(self.tiling.from_rows(rows, strip))

    def array(self) -> NDArray[Any]:
        array = np.empty(self.tiling.shape, self.range.low.dtype)
        self.tiling.map_strips(lambda strip: np.copyto(array[strip.of_array], self.values(strip)))
        return array
