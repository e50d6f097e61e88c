"""Eigenpairs of a symmetric matrix, largest first, at the cost of only those asked for."""

from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from fewdims.linalg import lapack
from fewdims.machine.arrays import HOST, Backend, Floats
from fewdims.machine.threads import run_sized

# Below this size a whole decomposition takes less time than importing SciPy.
SMALL = 400
# Up to this share of the vectors, finding only those beats divide and conquer.
_FEW = 0.6


class Decomposed:
    """All eigenpairs at once."""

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

    def leading(self, count: int) -> tuple[Floats, Floats]:
        form, vectors = self._form, None
        if count <= _FEW * form.size:
            vectors = run_sized(count, partial(_twisted_vectors, form, self.values[:count]))
        if vectors is None:
            self.values, vectors = (each[::-1] for each in lapack.all_pairs(form))
        return self.values[:count], lapack.transform_back(form, vectors[:count])


@np.errstate(all="ignore")
def _twisted_vectors(form: lapack.Tridiagonal, values: Floats) -> Floats | None:
    """T's leading eigenvectors by twisted factorisations. None if their values lie too close for that."""
    beside, shifted = form.beside[:-1], np.subtract.outer(form.diagonal, values)
    # The pivots of T − λI, from the top down and from the bottom up, for all λ side by side.
    pivots, squares = (
        np.stack([shifted, shifted[::-1]], axis=1),
        np.square([beside, beside[::-1]]).T[..., None],
    )
    for above, pivot, square in zip(pivots[:-1], pivots[1:], squares, strict=True):
        pivot -= square / above
    down, up = pivots[:, 0], pivots[::-1, 1]
    defects = np.abs(np.subtract(np.subtract(shifted, down, out=shifted), up, out=shifted), out=shifted)
    # Each vector is 1 where the two factorisations meet best, and follows from there in both directions.
    twists = defects.argmin(axis=0)
    residuals, below = defects[twists, np.arange(len(values))], np.arange(form.size)[:, None] > twists
    down[:-1], up[1:] = -beside[:, None] / down[:-1], -beside[:, None] / up[1:]
    down[:-1][below[1:]], down[-1], up[~below] = 1, 1, 1
    for later, earlier in pairwise(pivots[::-1]):
        earlier *= later
    vectors = np.multiply(down, up, out=shifted)
    lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
    vectors /= lengths
    overlaps = HOST.gram(vectors) - np.eye(len(values))
    exact = (residuals / lengths <= 1e-14 * values[0] + 1e-12 * values).all()
    if not (exact and np.abs(overlaps).sum(axis=0).max() < 1e-7):
        return None
    # One step of Newton–Schulz squares the overlaps.
    orthonormal: Floats = (np.eye(len(values)) - overlaps / 2) @ vectors.T
    return orthonormal


Eigensystem = Decomposed | Tridiagonalized


def eigensystem(matrix: Floats, wanted: int, backend: Backend = HOST) -> Eigensystem:
    """`wanted` is about how many vectors will be asked for, or 0 if that is not known."""
    size = len(matrix)
    if size > SMALL and not backend.on_cpu:
        values, vectors = map(backend.get, backend.xp.linalg.eigh(backend.put(matrix)))
    elif size > SMALL and wanted < _FEW * size:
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
