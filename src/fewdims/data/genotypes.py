"""Counts of an allele, which lie in a file variant by variant and are decoded a few variants at a time."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from fewdims.data.disk import OnDisk
from fewdims.data.protocol import Costs, TileFormat, Tiles
from fewdims.data.tiles import run_tiles, sum_tiles
from fewdims.machine.arrays import Array, Floats, Mask, Numbers, Positions, Precision
from fewdims.machine.threads import spans

ABSENT = -1
_GAP = -127  # among bytes


@dataclass
class _Kept:
    """Shared by the same calls with and without fills. Bits unpack ten times as fast as the file is read."""

    planes: NDArray[np.uint16] | None = None


@dataclass(frozen=True)
class Calls:
    """Samples by variants. A gap is NaN, or its variant's entry in `fills`."""

    decode: Callable[[slice | Positions, Positions], NDArray[np.int8]]  # a new array, by rows and variants
    n_samples: int
    variants: Positions  # in the file, or `ABSENT`
    swapped: Mask  # where the file counts the other allele
    fills: Floats | None = None
    kept: _Kept = field(default_factory=_Kept)

    dtype: ClassVar[np.dtype[np.float32]] = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_samples, len(self.variants)

    def taking(self, columns: Sequence[int]) -> "Calls":
        at = np.asarray(columns)
        fills = None if self.fills is None else self.fills[at]
        return Calls(self.decode, self.n_samples, self.variants[at], self.swapped[at], fills)

    def codes(self, rows: slice | Positions, columns: slice) -> NDArray[np.int8]:
        """Bytes, which are negative in a gap."""
        variants, swapped = self.variants[columns], self.swapped[columns]
        codes = self.decode(rows, np.maximum(variants, 0))
        if swapped.any():
            other = codes[:, swapped]
            codes[:, swapped] = np.where(other < 0, other, 2 - other)
        codes[:, variants == ABSENT] = _GAP
        return codes

    def numbers(self, codes: NDArray[np.int8], columns: slice) -> Floats:
        by_variant = np.ascontiguousarray(codes.T)
        cells, gaps = by_variant.astype(self.dtype), np.flatnonzero(by_variant < 0)
        cells.ravel()[gaps] = np.nan if self.fills is None else self.fills[columns][gaps // len(codes)]
        return cells.T

    def __getitem__(self, tile: tuple[slice | Positions, slice]) -> Floats:
        (rows, columns), planes = tile, self.kept.planes
        whole_columns = isinstance(rows, slice) and rows.indices(self.n_samples) == (0, self.n_samples, 1)
        if planes is None or self.fills is None or not whole_columns:
            return self.numbers(self.codes(rows, columns), columns)
        from fewdims.machine import bit_planes

        return bit_planes.unpacked(planes[columns], self.n_samples, self.fills[columns]).T


class Genotypes(OnDisk):
    """`Calls`. Whole columns are cheap to get, so a column's gaps can be filled as it is read."""

    values: Calls
    _band: tuple[int, NDArray[np.int8]] | None = None

    def like(self, values: Array, weights: Floats | None) -> Self:
        block = (Genotypes if isinstance(values, Calls) else OnDisk)(values, weights)
        block.memory = self.memory
        return cast(Self, block)

    def take_columns(self, positions: Sequence[int]) -> Self:
        return self.like(self.values.taking(positions), self.weights)

    def transposed(self) -> Self:
        return self.changed(lambda rows: rows).transposed()

    def filled(self, fills: Floats) -> Self:
        return self.like(replace(self.values, fills=fills), self.weights)

    def tally(self) -> Positions:
        """How many samples have 0, 1 and 2 copies of each variant. Keeps the calls if they fit."""
        from fewdims.machine import bit_planes

        counts = np.empty((3, self.n_columns), np.intp)
        shape = bit_planes.planes_shape(self.n_columns, self.n_rows)
        kept = np.empty(shape, np.uint16) if 2 * math.prod(shape) <= self.memory else None

        def work(parts: Iterable[slice]) -> None:
            for columns in parts:
                planes = bit_planes.packed(self.values.codes(slice(None), columns).T)
                counts[:, columns] = bit_planes.tally(planes, self.n_rows)
                if kept is not None:
                    kept[columns] = planes

        run_tiles(self, self.n_columns, self.slab_width(), work)
        self.values.kept.planes = kept
        return counts

    def empty_rows(self) -> Mask:
        empty = np.ones(self.n_rows, bool)
        for columns in spans(self.n_columns, self.slab_width()):
            empty &= (self.values.codes(slice(None), columns) < 0).all(axis=1)
            if not empty.any():
                break
        return empty

    def read(self, rows: slice) -> Numbers:
        """Any run of rows takes a sweep of the whole file, so the rows after it are kept, as bytes."""
        start, stop, _ = rows.indices(self.n_rows)
        band = self._band
        if band is None or not band[0] <= start <= stop <= band[0] + len(band[1]):
            height = max(stop - start, int(min(self.memory, 2**26)) // self.n_columns)
            band = self._band = start, self.values.codes(slice(start, start + height), slice(None))
        return self.values.numbers(band[1][start - band[0] : stop - band[0]], slice(None))

    def sample(self, rows: Positions) -> Numbers:
        return self.values[rows[:: 1 + len(rows) * self.n_columns // 2**22], :]

    def slab_width(self) -> int:
        return max(16, 2**20 // self.n_rows)

    def costs(self, precision: Precision) -> Costs:
        return replace(Costs.dense(self.n_rows, self.n_columns, precision, fetching=200.0), fast_by_rows=True)

    def times(self, form: TileFormat, operand: Array, bias: Array) -> Array:
        def terms(tiles: Tiles, columns: slice) -> tuple[Floats]:
            return (tiles(slice(0, self.n_rows), columns) @ operand[columns],)

        return (sum_tiles(self, form, self.n_columns, self.slab_width(), terms)[0] - bias).astype(form.dtype)
