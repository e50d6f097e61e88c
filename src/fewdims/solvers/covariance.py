"""Eigenvectors of the covariance matrix, or of the rows' Gram matrix when the data is wide."""

from dataclasses import replace

import numpy as np

from fewdims.linalg.eigen import Eigensystem, eigensystem, graded_eigensystem
from fewdims.linalg.operator import Gram, Operator
from fewdims.machine.arrays import Precision
from fewdims.solvers import policy
from fewdims.solvers.contract import DOUBLE_ROUNDING, gram_noise, summing_growth
from fewdims.solvers.krylov import krylov_on_gram
from fewdims.solvers.policy import Plan
from fewdims.solvers.rounding import (
    NEIGHBOURS,
    corrected,
    drowns_the_rest,
    with_remaining_errors,
    with_rounding_errors,
)
from fewdims.solvers.solution import Request, Solution, power_sums


def covariance(operator: Operator, request: Request, plan: Plan) -> Solution:
    """The textbook algorithm."""
    summed = operator.with_products(plan.precision)
    gram, passes = summed.gram(plan.precision), summed.wide or summed is not operator
    if gram.steps is None or not plan.corrected:
        return _solve_gram(summed, gram, request, plan.budget).after(passes)
    first = _solve_gram(summed, replace(gram, steps=None), Request(plan.corrected), plan.budget)
    second = _solve_gram(summed, corrected(gram, first), request, plan.budget)
    if second.spectrum is not None:  # past the pairs that were corrected, it is good only as an estimate
        second = replace(second, rest=power_sums(second.spectrum[len(second.values) :]))
    second = replace(second, spectrum=None, precision=gram.precision, gram=gram, system=None)
    return with_remaining_errors(second, first, gram).after(passes + 1, "One more pass undid the rounding.")


def _solve_gram(operator: Operator, gram: Gram, request: Request, budget: float) -> Solution:
    count = request.count or 0
    spare = 0 if gram.steps is None else NEIGHBOURS  # the errors of rounding depend on the values that follow
    few = krylov_on_gram(operator, gram, Request(count + spare), budget) if budget else None
    if few is not None and not (few.first(count).inaccurate.any() or few.first(count).dwarfed):
        return with_rounding_errors(replace(few, gram=gram), gram).first(count)
    system = eigensystem(gram.matrix, count, operator.backend)
    return from_eigensystem(operator, gram, system, request)


def from_eigensystem(operator: Operator, gram: Gram, system: Eigensystem, request: Request) -> Solution:
    """Where the count is still to be chosen, the spectrum and only one vector."""
    values, vectors = system.leading(max(1, min(request.count or 1, operator.rank_bound)))
    errors = gram_noise(gram, float(values[0]), vectors)
    # What a redundant column leaves is rounding of either sign. A column in small units leaves more.
    null = system.values <= min(errors.min(), 1e-10 * gram.matrix.diagonal().min())
    spectrum = np.where(null, 0, system.values)
    solution = Solution(
        operator, "covariance", values, vectors, errors, spectrum, gram.precision, gram=gram, system=system
    )
    return with_rounding_errors(solution, gram)


def refined(solution: Solution) -> Solution:
    """Do whatever the solution's own error estimate calls for."""
    accurate, operator = not (solution.inaccurate.any() or solution.dwarfed), solution.operator
    gram, system = solution.gram, solution.system
    if gram is not None and gram.steps is not None:
        fine = accurate and not drowns_the_rest(solution, gram)
        return solution if fine or not operator.repeatable else _redone(solution, operator.moments.due_in)
    if gram and gram.precision is Precision.SINGLE and operator.repeatable and solution.dwarfed:
        return _redone(solution, Precision.DOUBLE)
    if gram is None or system is None:
        return solution
    resolved = accurate and solution.values[-1] > solution.errors.max()
    left_out = system.values[len(solution.values) : operator.rank_bound]  # their mean is the noise variance
    if resolved and (not len(left_out) or left_out.mean() > 1e6 * solution.errors.max()):
        return solution
    if policy.suits_correlations(gram):
        graded = _by_correlations(solution, gram)
        if not (graded.inaccurate.any() or graded.dwarfed) or not operator.repeatable:
            return graded
    if accurate or not operator.repeatable:
        return solution
    start, stop = _inaccurate_run(solution, system)
    if gram.precision is Precision.SINGLE and (stop == operator.size or stop - start > operator.size // 3):
        return _redone(solution, Precision.DOUBLE)
    return _second_pass(solution, system, start, stop)


def _redone(solution: Solution, precision: Precision) -> Solution:
    operator, request = solution.operator, Request(len(solution.values), None, solution.spectrum is not None)
    budget = policy.gram_budget(operator.size, request, operator.moments.due_in)
    redone = covariance(operator, request, Plan("covariance", "", operator.wide, precision, budget=budget))
    step = f"The sums were too coarse, so they were redone in {precision.value}."
    return refined(redone.after(solution.passes, *solution.steps, step))


def _by_correlations(solution: Solution, gram: Gram) -> Solution:
    """Columns in very different units look ill-conditioned, but the Gram matrix has lost nothing."""
    spectrum, vectors, coupling = graded_eigensystem(gram.matrix)
    touched = np.square(vectors) @ (gram.matrix.diagonal() + gram.drift)
    entries = 3 * coupling + summing_growth(gram.terms) * len(gram.matrix) ** 0.5
    errors = DOUBLE_ROUNDING * (touched * entries + 8 * np.sqrt(spectrum * spectrum[0]))
    kept = slice(len(solution.values))
    values, spectrum = spectrum[kept], np.minimum.accumulate(np.where(spectrum > errors, spectrum, 0))
    step = "The columns differ greatly in size, so it was factored through the correlation matrix."
    graded = Solution(solution.operator, solution.solver, values, vectors[kept], errors[kept], spectrum)
    return graded.after(solution.passes, *solution.steps, step)


def _inaccurate_run(solution: Solution, system: Eigensystem) -> tuple[int, int]:
    """The eigenvectors that a second pass must project on."""
    values, noise, contract = solution.values, float(solution.errors.max()), solution.contract
    top, last, start = float(values[0]), float(values[-1]), int(solution.inaccurate.argmax())
    if last > 0 and 8 * noise**2 / last <= contract.eigenvalue_slack(values, top)[-1]:
        return start, int(np.count_nonzero(system.values > last / 2))  # smaller ones do not mix with these
    apart = int(np.count_nonzero(values >= contract.least_to_set_apart(noise, top)))
    return min(start, apart), len(system.values)


def _second_pass(solution: Solution, system: Eigensystem, start: int, stop: int) -> Solution:
    count = len(solution.values)
    basis = system.leading(max(stop, count))[1]
    small, rotation, _ = graded_eigensystem(solution.operator.projected(basis[start:]))
    spectrum = np.concatenate([system.values[:start], small, system.values[len(basis) :]])
    spectrum = np.minimum.accumulate(spectrum)
    values = spectrum[:count]
    vectors = np.concatenate([basis[:start], rotation[: count - start] @ basis[start:]])
    errors = 16 * DOUBLE_ROUNDING * np.sqrt(values * values[0])
    errors[:start] = solution.errors[:start]
    step = f"A second pass recovered {count - start:,} of the components, too small for that matrix to hold."
    recovered = Solution(solution.operator, solution.solver, values, vectors, errors, spectrum)
    return recovered.after(solution.passes + 1, *solution.steps, step)


def with_count(solution: Solution, count: int) -> Solution:
    """Fewer of a solution's pairs, or more of those that its Gram matrix has."""
    gram, system = solution.gram, solution.system
    if gram is None or system is None or min(count, solution.operator.rank_bound) <= len(solution.values):
        return solution.first(max(1, count))
    more = from_eigensystem(solution.operator, gram, system, Request(count))
    return replace(solution, values=more.values, vectors=more.vectors, errors=more.errors)
