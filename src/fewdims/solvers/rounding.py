"""What rounding the cells to integers does to a Gram matrix's eigenpairs, and how one pass undoes it.

The matrix is (Y + E)ᵀ(Y + E) with its exact diagonal, where the cells of E are independent, have mean 0, and
have a standard deviation of at most half their variable's step.
"""

from dataclasses import replace

import numpy as np

from fewdims.linalg.operator import Gram
from fewdims.machine.arrays import Floats, Precision
from fewdims.solvers.solution import Solution

_SIGMAS = 4.0
# So many eigenvalues below one may tie with it, and still move it by less than those deviations.
NEIGHBOURS = 4


def with_rounding_errors(solution: Solution, gram: Gram) -> Solution:
    if gram.steps is None:
        return solution
    squares, noise, diagonal = np.square(solution.vectors), np.square(gram.steps / 2), gram.matrix.diagonal()
    # The cells were rounded about a shift, which lies a little off the mean.
    values = np.maximum(solution.values, 0) + np.square(np.abs(solution.vectors) @ np.sqrt(gram.drift))
    along = squares @ noise
    scatter = 2 * np.sqrt(values * along + np.square(squares) @ (noise * diagonal))
    # The noise also couples each pair to all smaller ones, which push it up: most where many are tied.
    below = np.maximum(diagonal.sum() - np.cumsum(solution.values), 0) + gram.drift.sum()
    coupling = values * noise.sum() + below * along
    push = 2 * coupling / np.maximum(_gaps(solution), np.sqrt(coupling) + np.finfo(float).tiny)
    errors = _SIGMAS * scatter + push + gram.terms * along
    residuals = 2 * np.sqrt((diagonal + gram.drift).sum() * along + values * noise.sum())
    return _with_errors(solution, errors, residuals + gram.terms * np.sqrt(squares @ np.square(noise)))


def _gaps(solution: Solution) -> Floats:
    """From each value to the one `NEIGHBOURS` places below, or to the last that is known."""
    known = solution.values if solution.spectrum is None else solution.spectrum
    return solution.values - known.take(np.arange(len(solution.values)) + NEIGHBOURS, mode="clip")


def drowns_the_rest(solution: Solution, gram: Gram) -> bool:
    """Whether the errors exceed the variance left out, on which noise variance and outlier limits rest."""
    left = gram.matrix.trace() - solution.values.sum()
    return bool(len(solution.values) < solution.operator.rank_bound and solution.errors.sum() > left)


def corrected(gram: Gram, solution: Solution) -> Gram:
    """The nearest matrix that is exact on the span of these vectors: a symmetric secant (Powell) update."""
    basis = solution.vectors
    misfit = solution.operator.times(basis, Precision.DOUBLE) - basis @ gram.matrix
    misfit -= (misfit @ basis.T) @ basis / 2
    matrix = np.concatenate([basis, misfit]).T @ np.concatenate([misfit, basis])
    matrix += gram.matrix
    return replace(gram, matrix=matrix, precision=Precision.DOUBLE, steps=None)


def with_remaining_errors(solution: Solution, first: Solution, gram: Gram) -> Solution:
    """For eigenpairs of `corrected(gram, first)`: only what lies outside that span still meets the noise."""
    assert gram.steps is not None
    steps, basis, last = gram.steps, first.vectors, max(float(first.values[-1]), 0.0)
    drift, others = gram.drift.sum(), max(gram.matrix.trace() - first.values.sum(), 0)
    # The norm of the noise outside the span: by Chevet's inequality, then its diagonal, then EᵀE.
    norm = np.sqrt(last + drift) * np.linalg.norm(steps) + np.sqrt(others + drift) * steps.max()
    norm += _SIGMAS * (steps * np.sqrt(gram.matrix.diagonal())).max() + gram.terms * steps.max() ** 2 / 4
    outside = np.linalg.norm(solution.vectors - (solution.vectors @ basis.T) @ basis, axis=1)
    clear = solution.values - last > 2 * norm  # of any eigenvalue that the noise may hide
    return _with_errors(solution, np.where(clear, 2 * norm * np.square(outside), norm), norm * outside)


def _with_errors(solution: Solution, errors: Floats, residuals: Floats) -> Solution:
    """A residual counts as the error that takes the same share of its slack."""
    values, contract = np.maximum(solution.values, 0), solution.contract
    rate = contract.eigenvalue_slack(values, values[0]) / contract.residual_slack(values, values[0])
    return replace(solution, errors=solution.errors + np.maximum(errors, residuals * rate))
