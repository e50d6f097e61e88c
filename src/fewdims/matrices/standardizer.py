"""How raw rows become centred and scaled ones, and which part of that must be done cell by cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices.summary import Floats, units_for

# A mean up to this many spreads from 0 can be taken off a product instead of off the cells.
_NEAR = 32.0


@dataclass(slots=True)
class Reading:
    """A tile is (cells − shift) / unit, in `dtype`; the standardised rows are (tile − rest) × factor."""

    dtype: Any
    shift: Floats | None = None
    unit: Floats | None = None
    rest: Any = None
    factor: Floats | None = None
    spread: Any = None  # of the tiles' columns


@dataclass(frozen=True)
class Standardizer:
    """The map from a row x to (x − mean − remainder) × factor."""

    mean: Floats
    remainder: Floats  # the digits of the mean that a float64 cannot hold
    factor: Floats | None
    spread: Floats  # of each column in the data's units
    about_mean: bool = False  # whether `mean` is exactly that of the rows at hand

    def columns(self, span: slice) -> "Standardizer":
        factor = None if self.factor is None else self.factor[span]
        return Standardizer(self.mean[span], self.remainder[span], factor, self.spread[span])

    @cached_property
    def _unit(self) -> Floats | None:
        if self.factor is None:
            return None
        unit = units_for(self.factor, (1e-20, 1e20))
        return None if unit is None else 1 / unit

    @cached_property
    def near(self) -> bool:
        """Whether products with the raw cells are nearly as accurate as products with centred ones."""
        if self._unit is not None:
            return False
        factor = 1.0 if self.factor is None else np.where(self.factor > 0, self.factor, self.factor.max())
        return bool(np.abs(self.mean * factor).max() / _NEAR <= (self.spread * factor).mean())

    def reading(self, dtype: Any, shifted: bool | NDArray[np.bool_]) -> Reading:
        """Plan tiles in which all, none or the marked columns have their mean subtracted."""
        shift, rest, factor, unit = None, self.mean, self.factor, self._unit
        if shifted is not False:
            shift = (self.mean * shifted).astype(dtype)
            rest = self.mean - shift
        rest = rest + self.remainder
        if unit is not None and factor is not None:
            rest, factor = rest / unit, factor * unit
        return Reading(dtype, shift, unit, rest, factor, self.spread if unit is None else self.spread / unit)
