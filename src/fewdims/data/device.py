"""Arrays of any library that follows the array API standard, on their own device."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from fewdims.data.protocol import Block, Sums, TileFormat, Tiles
from fewdims.data.tiles import block_times, column_sums
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array, Floats, Numbers, Positions, device_of, is_narrow_float


class OnDevice(Block):
    """Tiles are made, multiplied and summed on the device; only the finished sums are fetched."""

    threaded = False
    panel = 2**16

    def __init__(self, values: Array, weights: Floats | None = None) -> None:
        super().__init__(values, weights)
        self.backend = device = device_of(values)
        self.dtype = np.dtype(np.float32 if is_narrow_float(values) else np.float64)
        # A GPU needs large tiles to hide each launch; a 32nd of the data keeps them small beside it.
        most = 2**20 if device.on_cpu else 2**26
        self.tile_cells = min(max(2**19, self.n_rows * self.n_columns // 32), most)
        if "float64" not in device.xp.__array_namespace_info__().dtypes(device=device.device):
            raise FewdimsError(
                f"The device {device.device} has no float64, which exact sums need. "
                "Move the array to the CPU first."
            )

    def read(self, rows: slice) -> Numbers:
        return self.backend.get(self.values[rows, :])

    def sample(self, rows: Positions) -> Numbers:
        return self.backend.get(self.backend.xp.take(self.values, self.backend.put(rows), axis=0))

    def take_columns(self, positions: Sequence[int]) -> Self:
        taken = self.backend.xp.take(self.values, self.backend.put(np.array(positions)), axis=1)
        return self.like(taken, self.weights)

    def with_gaps_at(self, codes: Sequence[float]) -> Self:
        values, xp = self.values, self.backend.xp
        if not xp.isdtype(values.dtype, "real floating"):
            values = xp.astype(values, xp.float64)
        for code in codes:
            values = xp.where(values == code, xp.full_like(values, np.nan), values)
        return self.like(values, self.weights)

    def stack(self, runs: Iterator[Numbers]) -> Array:
        return self.backend.xp.concat([self.backend.put(run) for run in runs])

    def tiles(self, form: TileFormat) -> Tiles:
        cast, dtype = self.backend.cast, form.dtype
        shift = None if form.shift is None else self.backend.put(form.shift, dtype)
        half_unit = None if form.unit is None else self.backend.put(form.unit / 2, np.float64)
        long_integers = self.values.dtype == self.backend.xp.int64

        def tile(rows: slice, columns: slice) -> Array:
            cells = self.values[rows, columns]
            if shift is None:
                return cast(cells, dtype)
            if half_unit is not None:
                halves = cast(cells, np.float64) / 2 - cast(shift[columns], np.float64) / 2
                return cast(halves / half_unit[columns], dtype)
            if long_integers:
                low_bits = cells & 2047
                return (cast(cells - low_bits, dtype) - shift[columns]) + cast(low_bits, dtype)
            return cast(cells, dtype) - shift[columns]

        return tile

    def sums(self, form: TileFormat, products: bool) -> Sums:
        return column_sums(self, form, products)

    def times(self, form: TileFormat, operand: Array, bias: Array) -> Array:
        return block_times(self, form, operand, bias)

    def as_result(self, result: Array) -> Array:
        return self.backend.cast(result, self.precision.dtype)

    def gram_height(self, side: int, length: int) -> int:
        # A device adds a tile's float32 products in one long chain, whose rounding grows with it.
        return min(super().gram_height(side, length), max(2**14, 2**22 // side))
