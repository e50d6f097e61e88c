"""Eigenvectors of the covariance matrix, or of the rows' Gram matrix when the data is wide."""

import numpy as np

from fewdims.matrices.standardized import Gram, Standardized
from fewdims.solvers.contract import DOUBLE_ROUNDING, Contract, gram_noise, summing_growth
from fewdims.solvers.krylov import krylov_on_gram
from fewdims.solvers.solution import Request, Solution
from fewdims.solvers.symmetric import SMALL, Decomposed, Tridiagonalized, eigensystem, graded_eigensystem


def covariance(data: Standardized, request: Request, contract: Contract) -> Solution:
    """The textbook algorithm, in float64."""
    gram = data.gram(single=False)
    return solve_gram(data, gram, eigensystem(gram.matrix, request.known, data.matrix.placement), request)


def solve_gram(
    data: Standardized, gram: Gram, system: Decomposed | Tridiagonalized, request: Request
) -> Solution:
    chooses = request.count_from is not None
    count = request.count(system.values if chooses else np.empty(0), True, data.rank_bound)
    values, vectors = system.leading(count or data.rank_bound)
    errors = gram_noise(gram, float(values[0]), vectors, _terms(data))
    spectrum = system.values if request.whole_spectrum or "values" in vars(system) else None
    return Solution("covariance", values, vectors, errors, spectrum, gram.single)


def _terms(data: Standardized) -> int:
    return data.matrix.n_columns if data.wide else data.summary.count


def within(solution: Solution, contract: Contract) -> bool:
    values, errors = solution.values, solution.errors
    if isinstance(errors, float):  # the slack falls with the value
        if errors <= contract.relative * values[-1]:
            return True
        return bool(errors <= contract.eigenvalue_slack(values[-1], values[0]))
    return bool((errors <= contract.eigenvalue_slack(values, values[0])).all())


def careful_covariance(data: Standardized, request: Request, contract: Contract, single: bool) -> Solution:
    """The same, followed by whatever its own error estimate calls for."""
    gram = data.gram(single)
    few = krylov_on_gram(data, gram, request, contract, _terms(data))
    if few is not None and within(few, contract):
        return few
    system = eigensystem(gram.matrix, request.known, data.matrix.placement)
    solution = solve_gram(data, gram, system, request)
    if within(solution, contract) and solution.values[-1] > np.maximum.reduce(solution.errors, None):
        return solution
    if not gram.single and data.size <= 2 * SMALL:
        graded = _by_correlations(data, gram, len(solution.values))
        if graded is not None and (within(graded, contract) or not data.matrix.repeatable):
            return graded
    if within(solution, contract) or not data.matrix.repeatable:
        return solution
    start, stop = _doubtful(solution, system, contract)
    if gram.single and (stop == data.size or stop - start > data.size // 3):
        solution = careful_covariance(data, request, contract, single=False)
        solution.steps = f"float32 sums were too coarse, so they were redone in float64. {solution.steps}"
        return solution
    return _second_pass(data, solution, system, start, stop)


def _by_correlations(data: Standardized, gram: Gram, count: int) -> Solution | None:
    """Columns in very different units look ill-conditioned, but the Gram matrix has lost nothing."""
    diagonal = gram.matrix.diagonal()
    if diagonal.max() < 100 * diagonal.min():
        return None
    spectrum, vectors, coupling = graded_eigensystem(gram.matrix)
    values, vectors = spectrum[:count], vectors[:count]
    touched = np.square(vectors) @ (diagonal + gram.drift)
    entries = 3 * coupling + summing_growth(_terms(data)) * data.size**0.5
    errors = DOUBLE_ROUNDING * (touched * entries + 8 * np.sqrt(values * values[0]))
    steps = "The columns differ greatly in size, so it was factored through the correlation matrix."
    return Solution("covariance", values, vectors, errors, spectrum, steps=steps)


def _doubtful(
    solution: Solution, system: Decomposed | Tridiagonalized, contract: Contract
) -> tuple[int, int]:
    """The run of eigenvectors that a second pass must project on."""
    values, noise = solution.values, float(np.max(solution.errors))
    top, last = float(values[0]), float(values[-1])
    slack = contract.eigenvalue_slack(values, top)
    start = int(np.argmax(solution.errors > slack))
    if last > 0 and 8 * noise**2 / last <= slack[-1]:  # vectors half as large no longer mix with these
        return start, int(np.count_nonzero(system.values > last / 2))
    apart = int(np.count_nonzero(values >= contract.least_to_set_apart(noise, top)))
    return min(start, apart), len(system.values)


def _second_pass(
    data: Standardized, solution: Solution, system: Decomposed | Tridiagonalized, start: int, stop: int
) -> Solution:
    count = len(solution.values)
    basis = system.leading(max(stop, count))[1]
    small, rotation, _ = graded_eigensystem(data.projected_gram(basis[start : max(stop, count)]))
    spectrum = system.values.copy()
    spectrum[start : len(basis)] = small
    spectrum = np.minimum.accumulate(spectrum)
    values = spectrum[:count]
    vectors = np.concatenate([basis[:start], rotation[: count - start] @ basis[start:]])
    errors = 16 * DOUBLE_ROUNDING * np.sqrt(values * values[0])
    errors[:start] = np.broadcast_to(solution.errors, count)[:start]
    steps = f"A second pass recovered {count - start:,} of the components, too small for that matrix to hold."
    return Solution("covariance", values, vectors, errors, spectrum, steps=steps)
