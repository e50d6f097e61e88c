"""Carrying out a plan, and the two solvers that are no more than a singular value decomposition."""

from dataclasses import replace

import numpy as np

from fewdims.linalg.eigen import Decomposed, singular_system
from fewdims.linalg.operator import Operator
from fewdims.solvers.contract import DOUBLE_ROUNDING
from fewdims.solvers.covariance import covariance, from_eigensystem, refined, with_count
from fewdims.solvers.krylov import krylov
from fewdims.solvers.lanczos import Budget
from fewdims.solvers.policy import Plan, check_square_fits
from fewdims.solvers.solution import Request, Solution


def solve(operator: Operator, request: Request, plan: Plan) -> Solution:
    """Where the request names no count, `finish` must follow."""
    if operator.wide != plan.wide:
        operator = replace(operator, wide=plan.wide)
    if plan.solver != "krylov":
        check_square_fits(operator.size)
        direct = {"covariance": covariance, "covariance_svd": covariance_svd, "svd": svd}[plan.solver]
        solution = direct(operator, request, plan).after(0, plan.reason)
        return solution if request.count is None else finish(solution, request.count, plan)
    budget = Budget(plan.budget)
    if found := krylov(operator, request, plan.precision, budget):
        return found.after(budget.products, plan.reason)
    assert plan.fallback is not None  # without one, the budget has no end
    return solve(operator, request, plan.fallback).after(budget.products)


def finish(solution: Solution, count: int, plan: Plan) -> Solution:
    """The first `count` pairs, refined until they meet the contract if the plan allows it."""
    solution = with_count(solution, count)
    if solution.gram is None:
        return solution
    return replace(refined(solution) if plan.refines else solution, gram=None, system=None)


def svd(operator: Operator, request: Request, plan: Plan) -> Solution:
    """Of the data, through a QR decomposition."""
    sigma, vectors = singular_system(operator.triangle())
    errors, spectrum = 16 * DOUBLE_ROUNDING * sigma[0] * sigma, np.square(sigma)
    rank = slice(operator.rank_bound)
    return Solution(operator, "svd", spectrum[rank], vectors[rank], errors[rank], spectrum, passes=1)


def covariance_svd(operator: Operator, request: Request, plan: Plan) -> Solution:
    summed = operator.with_products(plan.precision)
    gram = summed.gram(plan.precision)
    solution = from_eigensystem(summed, gram, Decomposed(*singular_system(gram.matrix)), request)
    return replace(solution, solver="covariance_svd", passes=int(summed.wide or summed is not operator))
