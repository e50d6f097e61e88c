"""NumPy arrays, and anything that gives one when sliced, such as an array on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.matrices.panels import SHORT_SUM, aligned_zeros, panels_of
from fewdims.matrices.protocol import Costs
from fewdims.matrices.standardizer import Reading
from fewdims.matrices.summary import Floats
from fewdims.matrices.tiled import Multiply, Tiled
from fewdims.matrices.tiling import Tiles

# From this size, the passes of a Lanczos run repay the third of a second that Numba takes to load.
COMPILED_BYTES = 3e8
_EXACT_IN_FLOAT32 = 2.0**24
_EXACT_IN_FLOAT64 = 2.0**53


class Dense(Tiled):
    """Tiles are views of the data where BLAS can use those, and otherwise copies in a reused buffer."""

    def _tiles(self, reading: Reading) -> Tiles:
        values, dtype, shift, unit = self.values, reading.dtype, reading.shift, reading.unit
        buffer = np.empty(0, dtype)
        long_integers = (
            values.dtype.kind in "iu" and shift is not None and np.abs(shift).max() > _EXACT_IN_FLOAT64 / 64
        )

        def tile(rows: slice, columns: slice) -> Any:
            nonlocal buffer
            cells = values[rows, columns]
            if shift is None and unit is None and cells.dtype == dtype and _suits_blas(cells):
                return cells
            if buffer.size < cells.size:
                buffer = np.empty(cells.size + max(cells.shape), dtype)
            height, width = cells.shape
            # NumPy's loops are slow along a short axis, and so is any loop across the data's own order.
            if (width < 12 and height > width) or abs(cells.strides[0]) < abs(cells.strides[1]):
                out, order = buffer[: cells.size].reshape(width, height).T, "F"
            else:
                out, order = buffer[: cells.size].reshape(height, width), "C"
            origin: Any = 0.0 if shift is None else shift[columns]
            if unit is not None:
                out[...] = (cells / np.float64(2) - origin / np.float64(2)) / (unit[columns] / 2)
            elif long_integers:
                low_bits = cells & 2047
                out[...] = (cells - low_bits - origin) + low_bits
            elif shift is None:
                out[...] = cells
            else:
                np.subtract(cells, origin, out=out, order=order, casting="same_kind")  # type: ignore[call-overload]
            return out

        return tile

    def compiled_side(self, single: bool) -> str | None:
        values = self.values
        if not isinstance(values, np.ndarray) or min(values.shape) < 1000:
            return None
        if values.size * (4 if single else 8) < COMPILED_BYTES:
            return None
        return "columns" if abs(values.strides[0]) < abs(values.strides[1]) else "rows"

    def glimpse(self, count: int) -> Floats | None:
        if not isinstance(self.values, np.ndarray):
            return None
        return self.values[:: max(1, self.n_rows // count), :: 1 + self.n_columns // 2048].astype(np.float64)

    def block_width(self, single: bool) -> int:
        if not self.compiled_side(single):
            return super().block_width(single)
        from fewdims.matrices.kernels import band_lanes

        return band_lanes(np.float32 if single else np.float64)

    def costs(self, single: bool) -> Costs:
        costs = super().costs(single)
        return replace(costs, product=0.55 * costs.product) if self.compiled_side(single) else costs

    def _multiplier(self, reading: Reading, operand: Any, transposed: bool) -> tuple[Multiply, int]:
        if self.compiled_side(reading.dtype is np.float32) != ("columns" if transposed else "rows"):
            return super()._multiplier(reading, operand, transposed)
        from fewdims.matrices.kernels import band_lanes, there_and_back

        width = band_lanes(reading.dtype)
        panels = panels_of(operand, reading.dtype, width)

        def multiply(tile: Any, scores: Any, weights: Any) -> tuple[Any, Any]:
            tile, products = np.ascontiguousarray(tile).view(), []
            tile.setflags(write=False)  # Numba would compile once more for each kind of array
            for (lanes, panel), (_, part) in zip(panels, panels_of(scores, tile.dtype, width), strict=True):
                product, count = aligned_zeros(len(panel), tile.dtype, width), lanes.stop - lanes.start
                there_and_back(tile, panel, part, np.array(weights[:, 0]), product)
                scores[:, lanes] = part[:, :count]
                products.append(product[:, :count])
            return scores, (products[0] if len(products) == 1 else np.hstack(products)).T

        in_place = reading.shift is None and self.values.dtype == reading.dtype and self.values.flags.forc
        return multiply, SHORT_SUM if in_place else 120

    def _rows(self, rows: slice) -> Any:
        return self.values[rows, self._columns]

    def _sample(self, rows: Any) -> Any:
        if isinstance(self.values, np.ndarray):
            return self.values[rows]
        return np.concatenate([self._rows(slice(row, row + 1)) for row in rows[:: 1 + len(rows) // 256]])

    def _stacked(self, blocks: Iterator[Any]) -> Any:
        if isinstance(self.values, np.ndarray):
            return np.concatenate(list(blocks))
        from fewdims.io.disk import spool

        return spool(blocks)

    def _shifted_sums(self, reading: Reading, full: bool) -> Sequence[Floats]:
        if self.values.dtype.kind in "iub" and reading.shift is not None:
            np.rint(reading.shift, out=reading.shift)  # whole numbers then stay whole, and their sums exact
            if full and self.weights is None and self.n_columns >= 64 and self.n_rows >= 512:
                sums = self._small_integer_sums(reading.shift)
                if sums is not None:
                    return sums
        return super()._shifted_sums(reading, full)

    def _small_integer_sums(self, shift: Floats) -> Sequence[Floats] | None:
        """Exact sums at float32 speed: whole numbers add without rounding while they stay under 2²⁴."""
        if np.abs(shift).max() > _EXACT_IN_FLOAT32 / 2:
            return None
        sample = self._sample(np.arange(0, self.n_rows, self.n_rows // 256)) - shift
        exact_rows = int(_EXACT_IN_FLOAT32 / (1.1 * np.square(sample).mean(axis=0).max() + 1))
        if exact_rows < 400:
            return None
        height = min(exact_rows, self._gram_height(self.n_columns, self.n_rows))
        ones = np.ones(height, np.float32)

        def terms(tiles: Tiles, rows: slice) -> tuple[Any, Any]:
            tile = tiles(rows, self._columns)
            products = self._squared(tile)
            if not products.diagonal().max() < _EXACT_IN_FLOAT32:  # the diagonal bounds every partial sum
                tile = self._rows(rows) - shift
                products = self._squared(tile)
            return ones[: len(tile)] @ tile, products

        reading = Reading(np.float32, shift.astype(np.float32))
        return self._sum(reading, self.n_rows, height, terms, self.n_columns)


def _suits_blas(cells: Any) -> bool:
    return bool(cells.flags.aligned and (min(cells.strides) == cells.itemsize or not cells.size))
