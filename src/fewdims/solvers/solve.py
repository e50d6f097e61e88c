"""Carrying out a plan."""

from dataclasses import replace

from fewdims.linalg.operator import Operator
from fewdims.solvers.covariance import covariance, refined, with_count
from fewdims.solvers.krylov import krylov
from fewdims.solvers.lanczos import Budget
from fewdims.solvers.policy import Plan, check_square_fits
from fewdims.solvers.solution import Request, Solution
from fewdims.solvers.svd import covariance_svd, svd

_DIRECT = {"covariance": covariance, "covariance_svd": covariance_svd, "svd": svd}


def solve(operator: Operator, request: Request, plan: Plan) -> Solution:
    """Where the request names no count, `finish` must follow."""
    if operator.wide != plan.wide:
        operator = replace(operator, wide=plan.wide)
    if plan.solver != "krylov":
        check_square_fits(operator.size)
        solution = _DIRECT[plan.solver](operator, request, plan).after(0, plan.reason)
        return solution if request.count is None else finish(solution, request.count, plan)
    budget = Budget(plan.budget)
    if found := krylov(operator, request, plan.precision, budget):
        return found.after(budget.products, plan.reason)
    assert plan.fallback is not None  # without one, the budget has no end
    return solve(operator, request, plan.fallback).after(budget.products)


def finish(solution: Solution, count: int, plan: Plan) -> Solution:
    """The first `count` pairs, refined until they meet the contract if the plan allows it."""
    solution = with_count(solution, count)
    return replace(refined(solution) if plan.refines else solution, gram=None, system=None)
