"""How an array is cut into the rows that PCA sees. Every layout is a grid of equal tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices.threads import own_threads, share, spans

T = TypeVar("T")

_STRIP_VALUES = 2**17  # a few arrays of this size stay in a core's cache
_STRIP_ROWS = 256  # enough to make reading the components worth while
_FEWEST_STRIPS = 8  # of a wide matrix


@dataclass(frozen=True)
class Strip:
    """Whole tiles that follow one another along the array's first axis."""

    of_array: slice
    of_rows: slice


@dataclass(frozen=True)
class Tiling:
    """An array's shape and its tiles' shape. Each tile is one row, in C order."""

    shape: tuple[int, ...]
    tile: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-size // side) for size, side in zip(self.shape, self.tile, strict=True))

    @property
    def n_rows(self) -> int:
        return math.prod(self.grid)

    @property
    def n_columns(self) -> int:
        return math.prod(self.tile)

    @property
    def layout(self) -> str:
        if self.tile == (1, *self.shape[1:]):
            return "rows"
        return "bands" if self.tile == (1, 1, *self.shape[2:]) and len(self.shape) == 3 else "patches"

    def map_strips(self, work: Callable[[Strip], T]) -> list[T]:
        """Run `work` on every strip, on several threads."""
        across = math.prod(self.grid[1:])
        rows = max(min(_STRIP_ROWS, self.n_rows // _FEWEST_STRIPS), _STRIP_VALUES // self.n_columns, 1)
        depth = -(-rows // across)

        def strip(span: slice) -> Strip:
            return Strip(*(slice(span.start * size, span.stop * size) for size in (self.tile[0], across)))

        with own_threads() as threads:
            strips = [strip(span) for span in spans(self.grid[0], depth)]
            return [
                result
                for some in share(strips, lambda some: list(map(work, some)), threads)
                for result in some
            ]

    def to_rows(self, part: NDArray[Any]) -> NDArray[Any]:
        """Cut a strip of the array into rows. Tiles that overhang repeat the last value."""
        overhang = [(0, -size % side) for size, side in zip(part.shape, self.tile, strict=True)]
        if any(extra for _, extra in overhang):
            part = np.pad(part, overhang, mode="edge")
        split = [n for size, side in zip(part.shape, self.tile, strict=True) for n in (size // side, side)]
        return part.reshape(split).transpose(self._grid_first).reshape(-1, self.n_columns)

    def from_rows(self, rows: NDArray[Any], strip: Strip) -> NDArray[Any]:
        """Put a strip's rows together again."""
        tiles = rows.reshape(-1, *self.grid[1:], *self.tile).transpose(np.argsort(self._grid_first))
        padded = tiles.reshape(-1, *np.multiply(self.grid, self.tile)[1:])
        return padded[tuple(map(slice, (self.shape[0] - strip.of_array.start, *self.shape[1:])))]

    @property
    def _grid_first(self) -> list[int]:
        return [*range(0, 2 * len(self.shape), 2), *range(1, 2 * len(self.shape), 2)]


def evenly_spread(length: int, count: int) -> NDArray[np.intp]:
    """Return up to `count` places, by the golden ratio, which falls into step with no picture's width."""
    if length <= count:
        return np.arange(length)
    return np.sort((np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * length).astype(np.intp))
