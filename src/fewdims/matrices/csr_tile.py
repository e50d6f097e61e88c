"""Rows of a CSR matrix that multiply like a dense tile, on all threads and without a copy."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fewdims.matrices.panels import LANES, SHORT_SUM, aligned_zeros, panels_of
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import own_threads, share, spans

R = TypeVar("R")

THREADED_CELLS = 400_000  # below this, starting a thread takes longer than its half of a product


class CsrTile:
    """`compiled` says whether the job is large enough to repay loading Numba."""

    __array_ufunc__ = None  # so that `array @ tile` comes here

    def __init__(self, matrix: Any, rows: slice, compiled: bool) -> None:
        self._matrix = matrix
        self._starts = matrix.indptr[rows.start : rows.stop + 1]
        self._compiled = compiled
        self.shape = (len(self._starts) - 1, matrix.shape[1])

    @property
    def T(self) -> "_Transposed":
        return _Transposed(self)

    def share(self, work: Callable[[Iterable[slice]], R], most_cells: int) -> list[R]:
        """Share runs of rows with equal numbers of stored cells among the threads."""
        first, cells = int(self._starts[0]), int(self._starts[-1] - self._starts[0])
        if cells < THREADED_CELLS:
            return [work([slice(0, self.shape[0])])]
        with own_threads() as threads:
            marks = np.array([first + span.start for span in spans(cells, most_cells, threads)[1:]])
            cuts = np.searchsorted(self._starts, marks.astype(self._starts.dtype)).tolist()
            return share([slice(*pair) for pair in pairwise([0, *cuts, self.shape[0]])], work, threads)

    def view(self, rows: slice, dtype: Any, *, transposed: bool = False) -> Any:
        """A SciPy matrix on these rows' own arrays, which SciPy's constructors would copy."""
        starts = self._starts[rows.start : rows.stop + 1]
        shape, stored = (len(starts) - 1, self.shape[1]), slice(starts[0], starts[-1])
        view = sparse.csc_array(shape[::-1]) if transposed else sparse.csr_array(shape)
        view.indptr, view.indices = starts - starts[0], self._matrix.indices[stored]
        view.data = self._matrix.data[stored].astype(dtype, copy=False)
        return view

    def _arrays(self, rows: slice) -> tuple[Any, Any, Any]:
        return self._starts[rows.start : rows.stop + 1], self._matrix.indices, self._matrix.data

    def __matmul__(self, operand: Floats) -> Floats:
        dtype, count = operand.dtype, operand.shape[1]
        out = np.empty((self.shape[0], count), dtype)
        if self._compiled:
            from fewdims.matrices.kernels import gather

            panels = panels_of(operand, dtype)
        else:
            operand = np.ascontiguousarray(operand)

        def work(parts: Iterable[slice]) -> None:
            for rows in parts:
                if not self._compiled:
                    out[rows] = self.view(rows, dtype) @ operand
                    continue
                for lanes, panel in panels:
                    scores = aligned_zeros(rows.stop - rows.start, dtype)
                    gather(*self._arrays(rows), panel, scores)
                    out[rows, lanes] = scores[:, : lanes.stop - lanes.start]

        self.share(work, 2**20)
        return out

    def __rmatmul__(self, vectors: Floats) -> Floats:
        work = self._scattered if self._compiled else self._scattered_by_scipy
        product: Floats = reduce(np.add, self.share(partial(work, vectors), max(2**21, 64 * self.shape[1])))
        return product.T

    def _scattered_by_scipy(self, vectors: Floats, parts: Iterable[slice]) -> Any:
        return sum(self.view(rows, np.float64, transposed=True) @ vectors[:, rows].T for rows in parts)

    def _scattered(self, vectors: Floats, parts: Iterable[slice]) -> Floats:
        from fewdims.matrices.kernels import scatter

        width, cells = self.shape[1], int(self._starts[-1] - self._starts[0])
        # Short float32 sums pay only if the rows of each hold many cells for every column.
        single = vectors.dtype == np.float32 and SHORT_SUM * cells > 8 * width * self.shape[0]
        totals = [aligned_zeros(width, np.float64) for _ in range(0, len(vectors), LANES)]
        short = aligned_zeros(width * single, np.float32)
        for rows in parts:
            panels = panels_of(vectors[:, rows].T, np.float32 if single else np.float64)
            for (_, panel), total in zip(panels, totals, strict=True):
                scatter(*self._arrays(rows), panel, short if single else total, SHORT_SUM * single, total)
        return (totals[0] if len(totals) == 1 else np.hstack(totals))[:, : len(vectors)]


class _Transposed:
    __array_ufunc__ = None

    def __init__(self, tile: CsrTile) -> None:
        self.T = tile

    def __matmul__(self, operand: Floats) -> Floats:
        product: Floats = operand.T @ self.T
        return product.T

    def __rmatmul__(self, vectors: Floats) -> Floats:
        product: Floats = self.T @ vectors.T
        return product.T
