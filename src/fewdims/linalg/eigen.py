"""Eigenpairs of a symmetric matrix, largest first, at the cost of only those asked for."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from fewdims.linalg import lapack
from fewdims.machine.arrays import HOST, Backend, Floats
from fewdims.machine.threads import run_sized

# Below this size a whole decomposition takes less time than importing SciPy.
SMALL = 400


class Decomposed:
    """All eigenpairs at once."""

    has_values = True

    def __init__(self, values: Floats, vectors: Floats) -> None:
        self.values, self._vectors = values, vectors

    def leading(self, count: int) -> tuple[Floats, Floats]:
        return self.values[:count], self._vectors[:count]


class Tridiagonalized:
    """One reduction to tridiagonal form serves both the whole spectrum and any number of vectors."""

    def __init__(self, matrix: Floats) -> None:
        self._form = lapack.tridiagonalize(matrix)

    @cached_property
    def values(self) -> Floats:
        return lapack.eigenvalues(self._form)[::-1]

    @property
    def has_values(self) -> bool:
        """Whether the whole spectrum has been found already."""
        return "values" in vars(self)

    def leading(self, count: int) -> tuple[Floats, Floats]:
        values, vectors = self._tridiagonal_pairs(count)
        return values[::-1][:count], lapack.transform_back(self._form, vectors[::-1][:count])

    def _tridiagonal_pairs(self, count: int) -> tuple[Floats, Floats]:
        if count <= self._form.size // 8:
            with suppress(np.linalg.LinAlgError):  # it gives up on some tight clusters
                return lapack.largest_pairs(self._form, count)
        values, vectors = lapack.all_pairs(self._form)
        self.values = values[::-1]
        return values, vectors


Eigensystem = Decomposed | Tridiagonalized


def eigensystem(matrix: Floats, wanted: int, backend: Backend = HOST) -> Eigensystem:
    """`wanted` is about how many vectors will be asked for, or 0 if that is not known."""
    size = len(matrix)
    if size > SMALL and not backend.on_cpu:
        values, vectors = map(backend.get, backend.xp.linalg.eigh(backend.put(matrix)))
    elif size > SMALL and wanted < 0.6 * size:
        return Tridiagonalized(matrix)
    else:
        values, vectors = run_sized(size, lambda: np.linalg.eigh(matrix))
    return Decomposed(values[::-1], vectors.T[::-1])


def singular_system(matrix: Floats) -> tuple[Floats, Floats]:
    """The singular values and the right singular vectors."""
    try:
        _, values, vectors = run_sized(min(matrix.shape), lambda: np.linalg.svd(matrix, full_matrices=False))
    except np.linalg.LinAlgError:  # divide and conquer is the faster, but fails on some tight clusters
        return lapack.singular_pairs(matrix)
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
