"""NumPy arrays, and anything that gives one when sliced."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from fewdims.data.cells import with_gaps_at
from fewdims.data.protocol import Block, Costs, Sums, ThereAndBack, TileFormat, Tiles
from fewdims.data.tiles import block_times, column_sums, integer_sums, repays_integers, sum_tiles
from fewdims.machine.arrays import Array, Floats, Numbers, Positions, Precision

# From this size, the passes of a Lanczos run repay the tenth of a second that compiling takes.
COMPILED_BYTES = 1e8
_LONG_RUN = 8192  # cells
_EXACT_IN_FLOAT32 = 2.0**24
_EXACT_IN_FLOAT64 = 2.0**53


class Sliceable(Block):
    """Tiles are views of the data where BLAS can use those, and otherwise copies in a reused buffer."""

    def __init__(self, values: Array, weights: Floats | None = None) -> None:
        super().__init__(values, weights)
        self.dtype, self.nbytes = values.dtype, math.prod(values.shape) * values.dtype.itemsize
        self.takes_integers = values.dtype.itemsize <= 8 and min(values.shape) >= 32

    def _has_long_integers(self, shift: Floats) -> bool:
        """Whether cells near this shift would lose digits in float64."""
        return bool(self.values.dtype.kind in "iu" and np.abs(shift).max() > _EXACT_IN_FLOAT64 / 64)

    def read(self, rows: slice) -> Numbers:
        return np.asarray(self.values[rows, :])

    def sample(self, rows: Positions) -> Numbers:
        return np.concatenate([self.read(slice(row, row + 1)) for row in rows[:: 1 + len(rows) // 256]])

    def stack(self, runs: Iterator[Numbers]) -> Array:
        """Written into place as they come, so that the rows are not held twice."""
        stacked, stop = np.empty(self.values.shape, self.values.dtype), 0
        for run in runs:
            stacked = stacked.astype(np.result_type(stacked, run), copy=False)
            stacked[stop : stop + len(run)] = run
            stop += len(run)
        return stacked[:stop]

    def tiles(self, form: TileFormat) -> Tiles:
        values, dtype, shift, unit = self.values, form.dtype, form.shift, form.unit
        buffer = np.empty(0, dtype)
        long_integers = shift is not None and self._has_long_integers(shift)

        def tile(rows: slice, columns: slice) -> Array:
            nonlocal buffer
            cells = values[rows, columns]
            if shift is None and unit is None and cells.dtype == dtype and _suits_blas(cells):
                return cells
            if buffer.size < cells.size:
                buffer = np.empty(cells.size + max(cells.shape), dtype)
            height, width = cells.shape
            # NumPy's loops are slow along a short axis, and so is any loop across the data's own order.
            by_columns = (width < 12 and height > width) or _lies_by_columns(cells)
            order: Literal["F", "C"] = "F" if by_columns else "C"
            out = buffer[: cells.size].reshape(cells.shape, order=order)
            origin = np.zeros(1) if shift is None else shift[columns]
            if unit is not None:
                out[...] = (cells / np.float64(2) - origin / np.float64(2)) / (unit[columns] / 2)
            elif long_integers:
                low_bits = cells & 2047
                out[...] = (cells - low_bits - origin) + low_bits
            elif shift is None:
                out[...] = cells
            elif order == "C" and cells.flags.c_contiguous and cells.size >= _LONG_RUN * 16:
                _subtract_from_rows(cells, origin, out)
            else:
                np.subtract(cells, origin, out=out, order=order, casting="same_kind")
            return out

        return tile

    def times(self, form: TileFormat, operand: Array, bias: Array) -> Array:
        return block_times(self, form, operand, bias)

    def sums(self, form: TileFormat, products: bool) -> Sums:
        shift, whole = form.shift, self.values.dtype.kind in "iub" and self.weights is None
        if not products or shift is None or form.unit is not None or self._has_long_integers(shift):
            return column_sums(self, form, products)
        if form.precision is Precision.INTEGER:
            roots = np.ones(self.n_rows) if self.weights is None else np.sqrt(self.weights)
            return integer_sums(self, shift, roots, transposed=False, whole=whole)
        exact = (
            self._small_integer_sums(shift) if whole and self.n_columns >= 64 and self.n_rows >= 512 else None
        )
        return exact or column_sums(self, form, products)

    def _small_integer_sums(self, shift: Floats) -> Sums | None:
        """Exact sums in 16 bits for bytes, or else in float32: whole numbers under 2²⁴ do not round."""
        if self.values.dtype.itemsize == 1 and repays_integers(self.n_rows, self.n_columns):
            return integer_sums(self, shift, np.ones(self.n_rows), transposed=False, whole=True)
        if np.abs(shift).max() > _EXACT_IN_FLOAT32 / 2:
            return None
        sample = self.sample(np.arange(0, self.n_rows, self.n_rows // 256)) - shift
        exact_rows = int(_EXACT_IN_FLOAT32 / (1.1 * np.square(sample).mean(axis=0).max() + 1))
        if exact_rows < 400:
            return None
        height = min(exact_rows, self.gram_height(self.n_columns, self.n_rows))
        ones = np.ones(height, np.float32)

        def terms(tiles: Tiles, rows: slice) -> tuple[Floats, Floats]:
            tile = tiles(rows, slice(0, self.n_columns))
            products = self.backend.gram(tile)
            if not products.diagonal().max() < _EXACT_IN_FLOAT32:  # the diagonal bounds every partial sum
                tile = self.read(rows) - shift
                products = self.backend.gram(tile)
            return ones[: len(tile)] @ tile, products

        form = TileFormat(Precision.SINGLE, shift.astype(np.float32))
        return Sums(*sum_tiles(self, form, self.n_rows, height, terms, self.n_columns))


class Dense(Sliceable):
    """A NumPy array."""

    in_memory = True

    def with_gaps_at(self, codes: Sequence[float]) -> Self:
        return self.like(with_gaps_at(self.values, codes), self.weights)

    def sample(self, rows: Positions) -> Numbers:
        return np.asarray(self.values[rows])

    def preview(self, count: int) -> Floats:
        return np.array(
            self.values[:: max(1, self.n_rows // count), :: 1 + self.n_columns // 2048], np.float64
        )

    def _repays_compiling(self, precision: Precision) -> bool:
        size = self.values.size * np.dtype(precision.dtype).itemsize
        return bool(min(self.values.shape) >= 256 and size >= COMPILED_BYTES)

    def costs(self, precision: Precision) -> Costs:
        costs = super().costs(precision)
        if not self._repays_compiling(precision):
            return costs
        from fewdims.machine.kernels import band_lanes

        width, by_rows = band_lanes(precision.dtype), _lies_by_columns(self.values)
        return replace(costs, product=0.55 * costs.product, width=width, fast_by_rows=by_rows)

    def kernel(self, form: TileFormat, operand: Array, transposed: bool) -> tuple[ThereAndBack, int] | None:
        if not self._repays_compiling(form.precision) or transposed != _lies_by_columns(self.values):
            return None
        from fewdims.machine.kernels import SHORT_SUM, dense_there_and_back

        in_place = form.shift is None and self.values.dtype == form.dtype and self.values.flags.forc
        return dense_there_and_back(operand), SHORT_SUM if in_place else 120


def _subtract_from_rows(cells: Numbers, origin: Floats, out: Floats) -> None:
    """Of contiguous rows, several are taken as one long row, over which NumPy's loop is faster."""
    fold = max(1, _LONG_RUN // len(origin))
    most, long_rows = len(cells) // fold * fold, (-1, fold * len(origin))
    np.subtract(cells[:most].reshape(long_rows), np.tile(origin, fold), out=out[:most].reshape(long_rows))
    np.subtract(cells[most:], origin, out=out[most:])


def _lies_by_columns(cells: Numbers) -> bool:
    return abs(cells.strides[0]) < abs(cells.strides[1])


def _suits_blas(cells: Numbers) -> bool:
    return bool(cells.flags.aligned and (min(cells.strides) == cells.itemsize or not cells.size))
