"""SciPy sparse matrices, centred and scaled in their products and never dense as a whole."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from fewdims.errors import FewdimsError
from fewdims.matrices.csr_tile import THREADED_CELLS, CsrTile
from fewdims.matrices.dense import Dense
from fewdims.matrices.protocol import Block, Costs, NotFinite
from fewdims.matrices.standardizer import Reading, Standardizer
from fewdims.matrices.summary import Floats, Summary
from fewdims.matrices.threads import spans
from fewdims.matrices.tiled import Tiled
from fewdims.matrices.tiling import Tiles

# Stored cells from which a fit repays the third of a second that Numba takes to load; one product needs more.
COMPILED_FIT, COMPILED_ONCE = 1_500_000, 10_000_000
# A column whose mean is this many spreads from 0 is over 90% filled, so shifting its cells costs no room.
_FAR = 4.0


class Sparse(Tiled):
    threaded = False  # the tiles share out their own rows

    def __init__(self, values: Any, weights: Floats | None, float32: bool) -> None:
        self._given = values = values if values.format == "csc" else values.tocsr()
        bound = values.shape[values.format == "csr"]
        if values.nnz and values.indices.view(f"u{values.indices.itemsize}").max() >= bound:
            raise FewdimsError("The sparse matrix is damaged: it stores cells outside its own shape.")
        super().__init__(values, weights, float32)
        del self.values  # converted on first use
        self.panel = self.n_columns
        self._compiled = values.nnz >= COMPILED_ONCE
        self._last_shifted: tuple[Any, Any] = (None, None)

    @cached_property
    def values(self) -> Any:
        """CSR without duplicate entries."""
        values = self._given.tocsr()
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
        return values

    def project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Any:
        """One product repays neither converting a CSC matrix nor sharing out a small one."""
        given = self._given
        if given.format == "csc" or given.nnz < min(THREADED_CELLS, COMPILED_ONCE):
            reading = self._reading(standardizer, single)
            if _reads_raw(reading) and np.result_type(given.dtype, reading.dtype) == reading.dtype:
                operand, bias = self._projector(reading, vectors)
                scores = given @ operand
                scores -= bias
                return scores
        return super().project(standardizer, vectors, single)

    def _height(self, width: int) -> int:
        return max(2**15, self.n_columns, self.values.nnz // 200)

    def _slab_width(self) -> int:
        return self.n_columns

    def _reading(self, standardizer: Standardizer, single: bool) -> Reading:
        far = np.abs(standardizer.mean) / _FAR > standardizer.spread
        return standardizer.reading(self._precision(single), far)

    def _tiles(self, reading: Reading) -> Tiles:
        matrix = self._shifted(reading)
        compiled = self._compiled and matrix.dtype.itemsize <= 8
        return lambda rows, _: CsrTile(matrix, rows, compiled)

    def _shifted(self, reading: Reading) -> Any:
        """The matrix itself, unless some column is far from 0 or of an extreme size."""
        shift, unit = reading.shift, reading.unit
        if shift is None or _reads_raw(reading):
            return self.values
        key = (reading.dtype, shift.tobytes(), None if unit is None else unit.tobytes())
        if self._last_shifted[0] != key:
            far = np.flatnonzero(shift)
            columns = Dense(self.values[:, far].toarray(), None, self.float32)
            plan = Reading(reading.dtype, shift[far], None if unit is None else unit[far])
            factor = (shift == 0) / (1.0 if unit is None else unit)
            matrix = self.values.astype(reading.dtype)
            matrix.data *= factor[matrix.indices]
            if len(far):
                moved = sparse.csr_array(columns._tiles(plan)(slice(None), slice(None)))
                matrix = matrix + sparse.csr_array(
                    (moved.data, far[moved.indices], moved.indptr), matrix.shape
                )
            self._last_shifted = key, matrix
        return self._last_shifted[1]

    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        self._compiled = self.values.nnz >= COMPILED_FIT
        if full and self._sparse_gram_cost > self._densified().costs(single).gram:
            return self._densified().summarize(full=True, single=single)
        return super().summarize(full=full)

    def _first_guess(self, count: int) -> tuple[Floats, Floats]:
        return np.zeros(self.n_columns), np.zeros(self.n_columns)

    def _shifted_sums(self, reading: Reading, full: bool) -> Sequence[Floats]:
        tile = CsrTile(self._shifted(reading), slice(0, self.n_rows), compiled=False)

        def work(parts: Iterable[slice]) -> tuple[Floats, Floats]:
            sums, products = np.zeros(self.n_columns), np.zeros((self.n_columns,) * (1 + full))
            for rows in parts:
                columns = tile.view(rows, np.float64, transposed=True)
                weights = np.ones(columns.shape[1]) if self.weights is None else self.weights[rows]
                sums += columns @ weights
                if full:
                    part = (columns.tocsr() @ (sparse.diags_array(weights) @ columns.T)).tocoo()
                    products[part.coords] += part.data
                else:
                    columns.data = np.square(columns.data)
                    products += columns @ weights
            return sums, products

        shares = tile.share(work, max(2**17, 4 * self.n_columns) * (8 if full else 1))
        return [reduce(np.add, parts) for parts in zip(*shares, strict=True)]

    def _reach(self, shift: Floats) -> Floats:
        if not np.isfinite(self.values.data).all():
            raise NotFinite
        reach = np.abs(shift) / 2
        np.maximum.at(reach, self.values.indices, np.abs(self.values.data / 2.0))
        return reach

    @cached_property
    def _sparse_gram_cost(self) -> float:
        lengths = np.diff(self.values.indptr).astype(np.float64)
        return 500 * float(lengths @ lengths) + 2000 * int(self.values.nnz)

    def block_width(self, single: bool) -> int:
        """A narrow block needs fewer vectors in all, which pays while the matrix stays in cache."""
        return 4 if self.values.nnz < min(THREADED_CELLS, COMPILED_FIT) else super().block_width(single)

    def costs(self, single: bool) -> Costs:
        stored, gram = self.values.nnz, super().costs(single).gram + 300.0 * self.n_rows * self.n_columns
        if self.n_rows >= self.n_columns:
            gram = min(gram, self._sparse_gram_cost)
        each = (200 if stored >= COMPILED_FIT else 550) * (1 if single else 1.7)
        return Costs(gram, stored * each + 6000.0 * (self.n_rows + self.n_columns), stored * 400.0)

    # What needs every cell takes them a dense tile at a time.

    def _densified(self, *, by_columns: bool = False) -> Dense:
        return Dense(
            _DenseTiles(self.values.tocsc() if by_columns else self.values), self.weights, self.float32
        )

    def triangle(self, standardizer: Standardizer) -> Floats:
        return self._densified().triangle(standardizer)

    def row_gram(self, standardizer: Standardizer, single: bool) -> Floats:
        return self._densified(by_columns=True).row_gram(standardizer, single)

    def row_triangle(self, standardizer: Standardizer) -> Floats:
        return self._densified(by_columns=True).row_triangle(standardizer)

    def residuals(self, standardizer: Standardizer, axes: Floats) -> Any:
        return self._densified().residuals(standardizer, axes)

    def _rows(self, rows: slice) -> Any:
        return self.values[rows].toarray()

    _sample = _rows

    def stored_blocks(self) -> Iterator[Block]:
        # Narrow blocks may be made dense, and each wide one costs a few passes over the columns.
        for rows in spans(self.n_rows, 2**20 // self.n_columns if self.n_columns <= 2048 else 2**14):
            yield Block(
                sparse.csr_array(self.values[rows]), None if self.weights is None else self.weights[rows]
            )

    def _stacked(self, blocks: Iterator[Any]) -> Any:
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def _reads_raw(reading: Reading) -> bool:
    return reading.unit is None and (reading.shift is None or not reading.shift.any())


class _DenseTiles:
    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def __getitem__(self, tile: tuple[slice, slice]) -> Any:
        return self._matrix[tile].toarray()
