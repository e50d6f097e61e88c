"""Eigenpairs of a symmetric matrix, largest first, at the cost of only those asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fewdims.io.foreign import to_host
from fewdims.matrices.placement import Placement
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import interruptibly, own_threads

R = TypeVar("R")

# Below this size a whole decomposition takes less time than importing SciPy.
SMALL = 400


def run_sized(size: int, call: Callable[[], R]) -> R:
    """A short decomposition gains less from BLAS's threads than their spinning afterwards costs."""
    if 32 < size <= 800:
        with own_threads():
            return call()
    return interruptibly(call) if size > 2000 else call()


class Decomposed:
    """All eigenpairs at once."""

    def __init__(self, values: Floats, vectors: Floats) -> None:
        self.values, self._vectors = values, vectors

    def leading(self, count: int) -> tuple[Floats, Floats]:
        return self.values[:count], self._vectors[:count]


class Tridiagonalized:
    """One reduction to tridiagonal form serves both the whole spectrum and any number of vectors."""

    def __init__(self, matrix: Floats) -> None:
        from scipy.linalg import lapack

        self._lapack, self._size = lapack, len(matrix)
        self._reflectors, self._diagonal, self._beside, self._scales, _ = run_sized(
            self._size, lambda: lapack.dsytrd(matrix.T, lower=1, lwork=64 * self._size)
        )

    @cached_property
    def values(self) -> Floats:
        values: Floats = self._lapack.dsterf(self._diagonal, self._beside)[0][::-1]
        return values

    def leading(self, count: int) -> tuple[Floats, Floats]:
        values, vectors = self._tridiagonal_pairs(count)
        size = self._size
        # LAPACK keeps the reflectors below the first subdiagonal; this view starts there without a copy.
        below = self._reflectors.ravel("F")[1 : 1 + size * (size - 1)].reshape((size, size - 1), order="F")
        moved = np.zeros((size, count), order="F")
        moved[:-1] = vectors[1:, ::-1][:, :count]
        below[-1] = 0
        moved = run_sized(
            size, lambda: self._lapack.dormqr("L", "N", below, self._scales, moved, 64 * (count + 80), 1)[0]
        )
        rows = np.empty((count, size))
        rows[:, 0], rows[:, 1:] = vectors[0, ::-1][:count], moved[:-1].T
        return values[::-1][:count], rows

    def _tridiagonal_pairs(self, count: int) -> tuple[Any, Any]:
        size = self._size
        if count <= size // 8:
            found, values, vectors, failed = self._lapack.dstemr(
                self._diagonal, np.append(self._beside, 0), 2, 0, 0, size - count + 1, size
            )
            if not failed and found == count:  # it gives up on some tight clusters
                return values[:count], vectors[:, :count]
        values, vectors, _ = self._lapack.dstevd(self._diagonal, self._beside)
        self.values = values[::-1]
        return values, vectors


def eigensystem(
    matrix: Floats, wanted: int, placement: Placement | None = None
) -> Decomposed | Tridiagonalized:
    """`wanted` is about how many vectors will be asked for, or 0 if that is not known."""
    size = len(matrix)
    if size > SMALL and placement is not None and not placement.on_cpu:
        values, vectors = map(to_host, placement.xp.linalg.eigh(placement.put(matrix)))
    elif size > SMALL and wanted < 0.6 * size:
        return Tridiagonalized(matrix)
    else:
        values, vectors = run_sized(size, lambda: np.linalg.eigh(matrix))
    return Decomposed(values[::-1], vectors.T[::-1])


def singular_system(matrix: Floats) -> tuple[Floats, Floats]:
    """The singular values and the right singular vectors."""
    _, values, vectors = run_sized(min(matrix.shape), lambda: np.linalg.svd(matrix, full_matrices=False))
    return values, vectors


def graded_eigensystem(gram: Floats) -> tuple[Floats, Floats, float]:
    """Eigenpairs of a Gram matrix whose columns differ greatly in size, keeping the small ones' digits.

    The correlation matrix is factored, and the factor, scaled back, has the data's singular values.
    Also returns the correlation matrix's largest eigenvalue, on which the error depends.
    """
    sizes = np.sqrt(np.maximum(gram.diagonal(), 0))
    divisors = np.where(sizes > 0, sizes, 1)
    values, vectors = eigensystem(gram / divisors / divisors[:, None], len(gram)).leading(len(gram))
    sigma, axes = singular_system(np.sqrt(np.maximum(values, 0))[:, None] * vectors * sizes)
    return np.square(sigma), axes, float(values[0])
