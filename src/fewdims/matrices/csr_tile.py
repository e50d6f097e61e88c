"""Rows of a CSR matrix that multiply like a dense tile, on all threads and without a copy."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import own_threads, share, spans

R = TypeVar("R")

_LANES = 16
_THREADED_CELLS = 50_000


class CsrTile:
    """`compiled` says whether the job is large enough to repay loading Numba."""

    __array_ufunc__ = None  # so that `array @ tile` comes here

    def __init__(self, matrix: Any, rows: slice, compiled: bool) -> None:
        self._matrix = matrix
        self._starts = matrix.indptr[rows.start : rows.stop + 1]
        self._compiled = compiled
        self.shape = (len(self._starts) - 1, matrix.shape[1])

    def share(self, work: Callable[[Iterable[slice]], R], most_cells: int) -> list[R]:
        """Share runs of rows with equal numbers of stored cells among the threads."""
        first, cells = int(self._starts[0]), int(self._starts[-1] - self._starts[0])
        if cells < _THREADED_CELLS:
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
            from fewdims.matrices.csr_kernels import gather

            panels = _panels(operand)
        else:
            operand = np.ascontiguousarray(operand)

        def work(parts: Iterable[slice]) -> None:
            for rows in parts:
                if not self._compiled:
                    out[rows] = self.view(rows, dtype) @ operand
                    continue
                for lanes, panel in panels:
                    scores = _aligned_zeros(rows.stop - rows.start, dtype)
                    gather(*self._arrays(rows), panel, scores)
                    out[rows, lanes] = scores[:, : lanes.stop - lanes.start]

        self.share(work, 2**20)
        return out

    def __rmatmul__(self, vectors: Floats) -> Floats:
        dtype, width = vectors.dtype, self.shape[1]

        def work(parts: Iterable[slice]) -> Floats:
            total = np.zeros((width, len(vectors)))
            for rows in parts:
                if not self._compiled:
                    total += self.view(rows, dtype, transposed=True) @ vectors[:, rows].T
                    continue
                from fewdims.matrices.csr_kernels import scatter

                for lanes, panel in _panels(vectors[:, rows].T):
                    sums = _aligned_zeros(width, dtype)
                    scatter(*self._arrays(rows), panel, sums)
                    total[:, lanes] += sums[:, : lanes.stop - lanes.start]
            return total

        # Short float32 sums, added up in float64, keep the rounding independent of the number of rows.
        product: Floats = reduce(np.add, self.share(work, max(2**20, 256 * width))).T
        return product


def _aligned_zeros(rows: int, dtype: Any) -> Floats:
    """Zeros whose rows do not straddle cache lines."""
    raw = np.zeros((rows + 1) * _LANES, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + rows * _LANES].reshape(rows, _LANES)


def _panels(columns: Floats) -> list[tuple[slice, Floats]]:
    panels = []
    for start in range(0, columns.shape[1], _LANES):
        lanes = slice(start, min(start + _LANES, columns.shape[1]))
        panel = _aligned_zeros(len(columns), columns.dtype)
        panel[:, : lanes.stop - start] = columns[:, lanes]
        panels.append((lanes, panel))
    return panels
