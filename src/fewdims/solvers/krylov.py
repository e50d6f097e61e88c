"""A few components of a large matrix by block Lanczos, run to convergence."""

import math

import numpy as np

from fewdims.matrices.standardized import Gram, Standardized
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import own_threads, share, spans
from fewdims.solvers.contract import DOUBLE_ROUNDING, SINGLE_ROUNDING, Contract, gram_noise
from fewdims.solvers.costs import eigen_cost, gram_product_cost, lanczos_cost
from fewdims.solvers.lanczos import Budget, Operator, leading_pairs
from fewdims.solvers.solution import Request, Solution

# Up to this size the whole spectrum costs next to nothing, so "auto" always finds it.
LEAST_SIZE = 200


def krylov(data: Standardized, request: Request, contract: Contract) -> Solution:
    solution = budgeted_krylov(data, request, contract, math.inf)
    assert solution is not None
    return solution


def runs_single(data: Standardized) -> bool:
    """Narrow data has long tiles, and long float32 sums of repeated values round all the same way."""
    return data.matrix.float32 and data.matrix.n_columns >= 1000


def budgeted_krylov(
    data: Standardized, request: Request, contract: Contract, alternative: float
) -> Solution | None:
    """None if convergence proves so slow that a route costing `alternative` would finish sooner."""
    single, wide, matrix = runs_single(data), data.wide, data.matrix
    data.measure(single=single)
    # The side that lies along memory is twice as fast, which outweighs a longer basis.
    if side := matrix.compiled_side(single):
        data.turn(side == "columns")
    cost, dtype = matrix.costs(single).product, np.float32 if single else np.float64
    operator = Operator(lambda v: data.product(v, single), data.size, dtype, cost, matrix.block_width(single))
    rounding = SINGLE_ROUNDING / 2 if single else 4 * DOUBLE_ROUNDING
    solution = _in_rounds(operator, rounding, request, contract, data.rank_bound, Budget(alternative))
    if solution is None:
        data.turn(wide)
    else:
        solution.single = single
    return solution


def krylov_on_gram(
    data: Standardized, gram: Gram, request: Request, contract: Contract, terms: int
) -> Solution | None:
    """A few eigenpairs of a large Gram matrix, where that beats reducing all of it."""
    size, placement = data.size, data.matrix.placement
    if (
        size <= max(LEAST_SIZE, 16 * request.most)
        or request.count_from
        or request.whole_spectrum
        or (placement and not placement.on_cpu)
    ):
        return None
    cost, alternative = gram_product_cost(size), eigen_cost(size, request.most)
    if lanczos_cost(cost, size, request.most, contract, np.float64) > alternative:
        return None

    def apply(vectors: Floats) -> Floats:
        with own_threads() as threads:
            parts = share(
                spans(size, 128, threads), lambda own: [vectors @ gram.matrix[s].T for s in own], threads
            )
        return np.hstack([piece for part in parts for piece in part])

    operator = Operator(apply, size, np.float64, cost)
    solution = _in_rounds(
        operator, 4 * DOUBLE_ROUNDING, request, contract, data.rank_bound, Budget(alternative)
    )
    if solution is None:
        return None
    errors = solution.errors + gram_noise(gram, float(solution.values[0]), solution.vectors, terms)
    steps = "Its leading eigenvectors were found by block Lanczos."
    return Solution("covariance", solution.values, solution.vectors, errors, None, gram.single, steps)


def _in_rounds(
    operator: Operator, rounding: float, request: Request, contract: Contract, rank_bound: int, budget: Budget
) -> Solution | None:
    """Rounding drowns values far below the largest, so large pairs are set apart and the rest found anew."""
    found, vectors, errors = np.empty(0), np.empty((0, operator.size)), np.empty(0)
    wanted = 0

    def noise(values: Floats) -> tuple[float, float]:
        top = float(found[0] if len(found) else values[0])
        return rounding * math.sqrt(top * values[0]), top

    def goal(values: Floats) -> tuple[Floats, Floats] | None:
        nonlocal wanted
        seen = np.concatenate([found, values])
        count = request.count(seen, len(seen) == operator.size, rank_bound)
        if count is None or count > len(seen):
            return None
        wanted, values = count, values[: max(1, count - len(found))]
        level, top = noise(values)
        slack, residual_slack = contract.eigenvalue_slack(values, top), contract.residual_slack(values, top)
        if slack[-1] >= 2 * level:
            return slack / 4, residual_slack / 2
        apart = max(1, int(np.count_nonzero(values >= contract.least_to_set_apart(level, top))))
        return slack[:apart] / 4, np.full(apart, level)

    while not len(found) or len(found) < wanted:
        pairs = leading_pairs(operator, goal, vectors, budget)
        if pairs is None:
            return None
        errors = np.concatenate([errors, pairs[2] + noise(pairs[0])[0]])
        found, vectors = np.concatenate([found, pairs[0]]), np.concatenate([vectors, pairs[1]])
    found = np.minimum.accumulate(found)
    return Solution("krylov", found[:wanted], vectors[:wanted], errors[:wanted])
