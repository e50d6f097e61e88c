"""How raw rows become centred and scaled ones, and which part of that must be done cell by cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewdims.data.protocol import Block, TileFormat
from fewdims.linalg.moments import Moments, scale_both_sides, units_for
from fewdims.machine.arrays import Floats, Mask, Precision

# A mean up to this many spreads from 0 can be taken off a product instead of off the cells.
_NEAR = 32.0
# A column whose mean is this many spreads from 0 is over 90% filled, so shifting its cells costs no room.
_FULL = 4.0


@dataclass(frozen=True)
class TileStandardizer:
    """For tiles in this format, the standardised rows are (tile − rest) × factor."""

    form: TileFormat
    rest: Floats
    factor: Floats | None
    spread: Floats  # of the tiles' columns


@dataclass(frozen=True)
class Standardizer:
    """The map from a row x to (x − mean − remainder) × factor."""

    mean: Floats
    remainder: Floats  # the digits of the mean that a float64 cannot hold
    factor: Floats | None
    spread: Floats  # of each column in the data's units

    def columns(self, span: slice) -> "Standardizer":
        if span == slice(0, len(self.mean)):
            return self
        factor = None if self.factor is None else self.factor[span]
        return Standardizer(self.mean[span], self.remainder[span], factor, self.spread[span])

    def rescaled(self, scatter: Floats, unit: Floats | None) -> Floats:
        """Sums of products in a moments' `unit`, or their diagonal, in standardised units."""
        stretch = self.factor if unit is None else unit * (1.0 if self.factor is None else self.factor)
        return scatter if stretch is None else scale_both_sides(scatter, stretch)

    def gram(self, moments: Moments) -> Floats:
        """YᵀY, or its diagonal, for rows with these moments. It may be the moments' own array."""
        gram = self.rescaled(moments.scatter, moments.unit)
        if np.array_equal(self.mean, moments.mean) and np.array_equal(self.remainder, moments.remainder):
            return gram
        away = (moments.shift - self.mean) + (moments.offset - self.remainder)
        away = away * np.sqrt(moments.weight) * (1.0 if self.factor is None else self.factor)
        moved: Floats = gram + away * (away if gram.ndim == 1 else away[:, None])
        return moved

    def for_cells(self, block: Block, allowed: Precision) -> TileStandardizer:
        """Tiles with the mean taken off their cells."""
        return self._split(block.arithmetic(allowed), True)

    def for_products(self, block: Block, allowed: Precision) -> TileStandardizer:
        """Raw tiles, but for the columns whose mean would cancel too many digits of a product."""
        shifted = np.abs(self.mean) / _FULL > self.spread if block.keeps_zeros else not self._near
        return self._split(block.arithmetic(allowed), shifted)

    @cached_property
    def _unit(self) -> Floats | None:
        unit = None if self.factor is None else units_for(self.factor, (1e-20, 1e20))
        return None if unit is None else 1 / unit

    @cached_property
    def _near(self) -> bool:
        if self._unit is not None:
            return False
        factor = 1.0 if self.factor is None else np.where(self.factor > 0, self.factor, self.factor.max())
        return bool(np.abs(self.mean * factor).max() / _NEAR <= (self.spread * factor).mean())

    def _split(self, precision: Precision, shifted: bool | Mask) -> TileStandardizer:
        shift = None if shifted is False else (self.mean * shifted).astype(precision.dtype)
        rest = (self.mean if shift is None else self.mean - shift) + self.remainder
        form, unit = TileFormat(precision, shift, self._unit), self._unit
        if unit is None or self.factor is None:
            return TileStandardizer(form, rest, self.factor, self.spread)
        return TileStandardizer(form, rest / unit, self.factor * unit, self.spread / unit)
