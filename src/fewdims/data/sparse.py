"""SciPy sparse matrices, centred and scaled in their products and never dense as a whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fewdims.data.cells import Cells, take_columns, with_gaps_at
from fewdims.data.dense import Dense, Sliceable
from fewdims.data.protocol import BLOCK_WIDTH, Block, Costs, Rows, Sums, ThereAndBack, TileFormat, Tiles
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array, Floats, Numbers, Positions, Precision
from fewdims.machine.threads import own_threads, share, spans

R = TypeVar("R")

# Stored cells from which a fit repays the tenth of a second that compiling takes; one product needs more.
COMPILED_FIT, COMPILED_ONCE = 20_000, 3_000_000
THREADED_CELLS = 1_000_000  # below this, starting a thread takes longer than its half of a product


class Sparse(Block):
    threaded = False  # the tiles share out their own rows
    keeps_zeros = in_memory = True

    def __init__(self, values: Array, weights: Floats | None = None) -> None:
        super().__init__(values, weights)
        self.dtype, self.panel = values.dtype, self.n_columns
        self.nbytes = 2 * self.values.nnz * values.dtype.itemsize
        self._last_shifted: tuple[object, Array] = (None, None)

    @cached_property
    def _stored(self) -> Array:
        """The matrix as CSR or CSC, once it is known that no product will read outside it."""
        matrix = self.values if self.values.format == "csc" else self.values.tocsr()
        arrays = matrix.data, matrix.indices, matrix.indptr
        if not all(array.dtype.isnative for array in arrays):  # the kernels know one byte order
            native = tuple(array.astype(array.dtype.newbyteorder("=")) for array in arrays)
            matrix = type(matrix)(native, matrix.shape)
        indices, starts, bound = matrix.indices, matrix.indptr, matrix.shape[matrix.format == "csr"]
        outside = matrix.nnz and indices.view(f"u{indices.itemsize}").max() >= bound
        if outside or (starts[1:] < starts[:-1]).any():
            raise FewdimsError("The sparse matrix is damaged: it stores cells outside its own shape.")
        return matrix

    @cached_property
    def csr(self) -> Array:
        """Without duplicate entries."""
        matrix = self._stored.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix

    def read(self, rows: slice | Positions) -> Numbers:
        return np.asarray(self.csr[rows].toarray())

    sample = read

    def stored_runs(self) -> Iterator[Rows]:
        # Narrow runs may be made dense, and each wide one costs a few passes over the columns.
        for rows in spans(self.n_rows, 2**20 // self.n_columns if self.n_columns <= 2048 else 2**14):
            yield Rows(sparse.csr_array(self.csr[rows]), None if self.weights is None else self.weights[rows])

    def host_runs(self, nbytes: int) -> Iterator[Cells]:
        step = max(1, nbytes // (8 * max(64, 2 * self.csr.nnz // max(1, self.n_rows))))
        return (self.csr[at : at + step] for at in range(0, self.n_rows, step))

    def take_columns(self, positions: Sequence[int]) -> Self:
        return self.like(take_columns(self._stored, positions), self.weights)

    def with_gaps_at(self, codes: Sequence[float]) -> Self:
        if 0 in codes:
            raise FewdimsError("The zeros of a sparse matrix cannot be gaps. Mark its gaps with NaN.")
        matrix = self.csr.copy()
        matrix.data = with_gaps_at(matrix.data, codes)
        return self.like(matrix, self.weights)

    def stack(self, runs: Iterator[Numbers]) -> Array:
        return sparse.vstack([sparse.csr_array(run) for run in runs], format="csr")

    def densified(self, *, by_columns: bool = False) -> Block:
        return _Densified(_DenseSlices(self.csr.tocsc() if by_columns else self.csr), self.weights)

    def height(self, width: int) -> int:
        return max(2**15, self.n_columns, int(self.csr.nnz) // 200)

    def slab_width(self) -> int:
        return self.n_columns

    def tiles(self, form: TileFormat) -> Tiles:
        matrix = self._shifted(form)
        return lambda rows, _: CsrTile(matrix, rows, matrix.nnz >= COMPILED_FIT)

    def kernel(self, form: TileFormat, operand: Array, transposed: bool) -> tuple[ThereAndBack, int] | None:
        if transposed or self._shifted(form).nnz < COMPILED_FIT or self.values.dtype.itemsize > 8:
            return None

        def multiply(tile: CsrTile, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
            return scores, tile.scattered(scores, (operand, weights))

        return multiply, self.height(self.n_columns)

    def times(self, form: TileFormat, operand: Array, bias: Array) -> Array:
        """One product repays neither converting a CSC matrix, nor compiling for any but a huge one."""
        matrix = self._stored
        as_it_is = _is_raw(form) and np.result_type(matrix.dtype, form.dtype) == form.dtype
        if not (as_it_is and (matrix.format == "csc" or matrix.nnz < min(THREADED_CELLS, COMPILED_ONCE))):
            matrix = CsrTile(self._shifted(form), slice(0, self.n_rows), matrix.nnz >= COMPILED_ONCE)
        scores = matrix @ operand
        scores -= bias
        return scores

    def _shifted(self, form: TileFormat) -> Array:
        """The matrix itself, unless some column is far from 0 or of an extreme size."""
        shift, unit = form.shift, form.unit
        if shift is None or _is_raw(form):
            return self.csr
        key = (form.precision, shift.tobytes(), None if unit is None else unit.tobytes())
        if self._last_shifted[0] != key:
            far, matrix = np.flatnonzero(shift), self.csr.astype(form.dtype)
            matrix.data *= ((shift == 0) / (1.0 if unit is None else unit))[matrix.indices]
            if len(far):
                of_far = TileFormat(form.precision, shift[far], None if unit is None else unit[far])
                moved = sparse.csr_array(Dense(self.csr[:, far].toarray()).tiles(of_far)(np.s_[:], np.s_[:]))
                matrix = matrix + sparse.csr_array(
                    (moved.data, far[moved.indices], moved.indptr), matrix.shape
                )
            self._last_shifted = key, matrix
        return self._last_shifted[1]

    def for_sums(self, products: bool, allowed: Precision) -> tuple[Block, Precision]:
        if products and self._sparse_gram_cost > super().costs(allowed).gram:
            return self.densified().for_sums(products, allowed)
        return self, Precision.DOUBLE

    def sums(self, form: TileFormat, products: bool) -> Sums:
        tile, width = CsrTile(self._shifted(form), slice(0, self.n_rows), compiled=False), self.n_columns

        def work(parts: Iterable[slice]) -> tuple[Floats, Floats]:
            sums, scatter = np.zeros(width), np.zeros((width, width) if products else width)
            for rows in parts:
                columns = tile.view(rows, np.float64, transposed=True)
                weights = np.ones(columns.shape[1]) if self.weights is None else self.weights[rows]
                sums += columns @ weights
                if products:
                    part = (columns.tocsr() @ (sparse.diags_array(weights) @ columns.T)).tocoo()
                    scatter[part.coords] += part.data
                else:
                    columns.data = np.square(columns.data)
                    scatter += columns @ weights
            return sums, scatter

        shares = tile.share(work, max(2**17, 4 * width) * (8 if products else 1))
        return Sums(*(reduce(np.add, parts) for parts in zip(*shares, strict=True)))

    def reach(self, shift: Floats) -> Floats:
        reach = np.abs(shift) / 2
        np.maximum.at(reach, self.csr.indices, np.abs(self.csr.data / 2.0))
        return reach

    @cached_property
    def _sparse_gram_cost(self) -> float:
        lengths = np.diff(self.csr.indptr).astype(np.float64)
        return 500 * float(lengths @ lengths) + 2000 * int(self.csr.nnz)

    def costs(self, precision: Precision) -> Costs:
        stored, gram = self.csr.nnz, super().costs(precision).gram + 300.0 * self.n_rows * self.n_columns
        if self.n_rows >= self.n_columns:
            gram = min(gram, self._sparse_gram_cost)
        each = (200 if stored >= COMPILED_FIT else 550) * (1 if precision is Precision.SINGLE else 1.7)
        # A narrow block needs fewer vectors in all, which pays while the matrix stays in cache.
        width = 4 if stored < 200_000 else 8 if stored < 1_500_000 else BLOCK_WIDTH
        return Costs(gram, stored * each + 6000.0 * (self.n_rows + self.n_columns), stored * 400.0, width)


def _is_raw(form: TileFormat) -> bool:
    return form.unit is None and (form.shift is None or not form.shift.any())


class _Densified(Sliceable):
    def sample(self, rows: Positions) -> Numbers:
        return np.asarray(self.values[rows, :])


class _DenseSlices:
    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self.shape, self.dtype = matrix.shape, matrix.dtype

    def __getitem__(self, tile: tuple[slice | Positions, slice]) -> Array:
        return self._matrix[tile].toarray()


class CsrTile:
    """Rows of a CSR matrix that multiply like a dense tile, on all threads and without a copy."""

    __array_ufunc__ = None  # so that `array @ tile` comes here

    def __init__(self, matrix: Array, rows: slice, compiled: bool) -> None:
        self._matrix = matrix
        self._starts = matrix.indptr[rows.start : rows.stop + 1]
        self._cells = int(self._starts[-1] - self._starts[0])
        self._compiled = compiled and matrix.dtype.itemsize <= 8
        self.shape = (len(self._starts) - 1, matrix.shape[1])

    @property
    def T(self) -> "_TransposedTile":
        return _TransposedTile(self)

    def share(self, work: Callable[[Iterable[slice]], R], most_cells: int) -> list[R]:
        """Share runs of rows with equal numbers of stored cells among the threads."""
        if self._cells < THREADED_CELLS:
            return [work([slice(0, self.shape[0])])]
        with own_threads() as threads:
            marks = self._starts[0] + np.array(
                [span.start for span in spans(self._cells, most_cells, threads)]
            )
            cuts = np.searchsorted(self._starts, marks[1:].astype(self._starts.dtype)).tolist()
            return share([slice(*pair) for pair in pairwise([0, *cuts, self.shape[0]])], work, threads)

    def view(self, rows: slice, dtype: DTypeLike, *, transposed: bool = False) -> Array:
        """A SciPy matrix on these rows' own arrays, which SciPy's constructors would copy."""
        starts = self._starts[rows.start : rows.stop + 1]
        shape, stored = (len(starts) - 1, self.shape[1]), slice(starts[0], starts[-1])
        view = sparse.csc_array(shape[::-1]) if transposed else sparse.csr_array(shape)
        view.indptr, view.indices = starts - starts[0], self._matrix.indices[stored]
        view.data = self._matrix.data[stored].astype(dtype, copy=False)
        return view

    def _arrays(self, rows: slice) -> tuple[Numbers, Numbers, Numbers]:
        return self._starts[rows.start : rows.stop + 1], self._matrix.indices, self._matrix.data

    def __matmul__(self, operand: Floats) -> Floats:
        out = np.empty((self.shape[0], operand.shape[1]), operand.dtype)
        if self._compiled:
            from fewdims.machine.kernels import csr_times

            multiply = csr_times(operand)
        else:
            operand = np.ascontiguousarray(operand)

        def work(parts: Iterable[slice]) -> None:
            for rows in parts:
                if self._compiled:
                    multiply(self._arrays(rows), out[rows])
                else:
                    out[rows] = self.view(rows, operand.dtype) @ operand

        self.share(work, 2**20)
        return out

    def __rmatmul__(self, vectors: Floats) -> Floats:
        if self._compiled:
            return self.scattered(vectors.T)
        return np.asarray(self.view(slice(0, self.shape[0]), np.float64, transposed=True) @ vectors.T).T

    def scattered(self, scores: Floats, there: tuple[Floats, Floats] | None = None) -> Floats:
        """scoresᵀ @ tile, compiled. `there` is as for `csr_transposed_times`."""
        from fewdims.machine.kernels import csr_transposed_times

        def work(parts: Iterable[slice]) -> Floats:
            runs = ((self._arrays(rows), rows) for rows in parts)
            return csr_transposed_times(runs, scores, self.shape[1], self._cells / self.shape[0], there)

        return reduce(np.add, self.share(work, max(2**21, 64 * self.shape[1]))).T


class _TransposedTile:
    __array_ufunc__ = None

    def __init__(self, tile: CsrTile) -> None:
        self.T = tile

    def __matmul__(self, operand: Floats) -> Floats:
        return (operand.T @ self.T).T

    def __rmatmul__(self, vectors: Floats) -> Floats:
        return (self.T @ vectors.T).T
