"""Arrays of any library that follows the array API standard, on their own device."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.foreign import to_host
from fewdims.matrices.placement import Placement
from fewdims.matrices.standardizer import Reading
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import spans
from fewdims.matrices.tiled import Tiled
from fewdims.matrices.tiling import Tiles


class OnDevice(Tiled):
    """Tiles are made, multiplied and summed on the device; only the finished sums are fetched."""

    threaded = False
    placement: Placement

    def __init__(self, values: Any, weights: Floats | None, float32: bool) -> None:
        super().__init__(values, weights, float32)
        self.placement = Placement.of(values)
        self.xp = self.placement.xp
        # A GPU needs large tiles to hide each launch; a 32nd of the data keeps them small beside it.
        self.tile_cells = min(
            max(2**19, self.n_rows * self.n_columns // 32), 2**20 if self.placement.on_cpu else 2**26
        )
        self.panel = 2**16
        if "float64" not in self.xp.__array_namespace_info__().dtypes(device=self.placement.device):
            raise FewdimsError(
                f"The device {self.placement.device} has no float64, which exact sums need. "
                "Move the array to the CPU first."
            )

    def _dtype(self, dtype: Any) -> Any:
        return getattr(self.xp, np.dtype(dtype).name)

    def _put(self, array: Any, dtype: Any) -> Any:
        return self.placement.put(array, dtype)

    def _get(self, array: Any) -> Any:
        return to_host(array)

    def _empty(self, shape: tuple[int, int], dtype: Any) -> Any:
        return self.xp.empty(shape, dtype=self._dtype(dtype), device=self.placement.device)

    def _widen(self, array: Any) -> Any:
        return self.xp.astype(array, self.xp.float64, copy=False)

    def _squared(self, tile: Any) -> Any:
        """The standard has no symmetric product, so only the blocks up to the diagonal are multiplied."""
        side = tile.shape[1]
        product = self.xp.empty((side, side), dtype=tile.dtype, device=self.placement.device)
        for band in spans(side, max(side // 8, 128 if self.placement.on_cpu else 512)):
            blocks = tile[:, band].T @ tile[:, : band.stop]
            product[band, : band.stop] = blocks
            product[: band.start, band] = blocks[:, : band.start].T
        return product

    def _triangular(self, array: Any) -> Any:
        return self.xp.linalg.qr(array)[1]

    def _write_product(self, out: Any, rows: slice, tile: Any, operand: Any, added: Any) -> None:
        out[rows, :] = tile @ operand + added

    def _due(self, result: Any) -> Any:
        return self.xp.astype(result, self.xp.float32, copy=False) if self.float32 else result

    def _precision(self, single: bool) -> Any:
        return super()._precision(single and self._has_true_float32)

    @cached_property
    def _has_true_float32(self) -> bool:
        """False under TF32, autocast and their like, which drop the last bits of what they multiply."""
        probe = np.full((256, 256), 1 + 2.0**-22, np.float32)
        product = self._put(probe, np.float32) @ self._put(np.eye(256), np.float32)
        return bool(product.dtype == self.xp.float32 and (self._get(product) == probe).all())

    def _tiles(self, reading: Reading) -> Tiles:
        xp, dtype = self.xp, self._dtype(reading.dtype)
        shift = None if reading.shift is None else self._put(reading.shift, reading.dtype)
        half_unit = None if reading.unit is None else self._put(reading.unit / 2, np.float64)
        long_integers = reading.shift is not None and self.values.dtype == xp.int64

        def tile(rows: slice, columns: slice) -> Any:
            cells = self.values[rows, columns]
            if shift is None:
                return xp.astype(cells, dtype, copy=False)
            if half_unit is not None:
                halves = self._widen(cells) / 2 - self._widen(shift[columns]) / 2
                return xp.astype(halves / half_unit[columns], dtype)
            if long_integers:
                low_bits = cells & 2047
                return (xp.astype(cells - low_bits, dtype) - shift[columns]) + xp.astype(low_bits, dtype)
            return xp.astype(cells, dtype, copy=False) - shift[columns]

        return tile

    def _gram_height(self, side: int, length: int) -> int:
        # A device adds a tile's float32 products in one long chain, whose rounding grows with it.
        return min(super()._gram_height(side, length), max(2**14, 2**22 // side))

    def _rows(self, rows: slice) -> Any:
        return self._get(self.values[rows, :])

    def _sample(self, rows: Any) -> Any:
        return self._get(self.xp.take(self.values, self.placement.put(rows), axis=0))

    def _stacked(self, blocks: Iterator[Any]) -> Any:
        return self.xp.concat([self.placement.put(block) for block in blocks])
