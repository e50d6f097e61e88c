"""A few components of a large matrix by block Lanczos, run to convergence."""

import math
import warnings
from dataclasses import dataclass, field

import numpy as np

from fewdims.matrices.standardized import Gram, Standardized
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import own_threads, share, spans
from fewdims.solvers.contract import DOUBLE_ROUNDING, SINGLE_ROUNDING, Contract, gram_noise
from fewdims.solvers.costs import eigen_cost, gram_product_cost, lanczos_cost
from fewdims.solvers.lanczos import Budget, Operator, check_basis_fits, leading_pairs
from fewdims.solvers.solution import Request, Solution

# Up to this size the whole spectrum costs next to nothing, so "auto" always finds it.
LEAST_SIZE = 200
# Work that takes a minute or so, of which a user who named no count should be told beforehand.
_LONG_WORK = 1e12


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
    goal = _Goal(operator, rounding, request, contract, rank_bound, only_route=budget.alternative == math.inf)
    vectors, errors = np.empty((0, operator.size)), np.empty(0)
    while len(goal.found) < goal.wanted:
        pairs = leading_pairs(operator, goal, vectors, budget)
        if pairs is None:
            return None
        errors = np.concatenate([errors, pairs[2] + goal.noise(pairs[0])[0]])
        goal.found, vectors = np.concatenate([goal.found, pairs[0]]), np.concatenate([vectors, pairs[1]])
    values, wanted = np.minimum.accumulate(goal.found), goal.wanted
    return Solution("krylov", values[:wanted], vectors[:wanted], errors[:wanted])


@dataclass
class _Goal:
    """What is still wanted of a request, once the values `found` have been set apart."""

    operator: Operator
    rounding: float
    request: Request
    contract: Contract
    rank_bound: int
    only_route: bool
    found: Floats = field(default_factory=lambda: np.empty(0))
    wanted: int = 1
    warned: bool = False

    def noise(self, values: Floats) -> tuple[float, float]:
        """The rounding in these values, and the largest value of all."""
        top = float(self.found[0] if len(self.found) else values[0])
        return self.rounding * math.sqrt(top * values[0]), top

    def slacks(self, values: Floats) -> tuple[Floats, Floats] | None:
        seen, contract = np.concatenate([self.found, values]), self.contract
        count = self.request.count(seen, len(seen) == self.operator.size, self.rank_bound)
        if count is None or count > len(seen):
            return None
        self.wanted, values = count, values[: max(1, count - len(self.found))]
        level, top = self.noise(values)
        slack, residual_slack = contract.eigenvalue_slack(values, top), contract.residual_slack(values, top)
        if slack[-1] >= 2 * level:
            return slack / 4, residual_slack / 2
        apart = max(1, int(np.count_nonzero(values >= contract.least_to_set_apart(level, top))))
        return slack[:apart] / 4, np.full(apart, level)

    def fewest(self, ceilings: Floats) -> int:
        count = self.request.fewest(np.concatenate([self.found, ceilings]), self.rank_bound)
        if self.only_route:
            self._say_what_it_takes(count)
        return count - len(self.found)

    def _say_what_it_takes(self, count: int) -> None:
        operator = self.operator
        check_basis_fits(operator, count, operator.width)
        if self.warned or self.request.known:
            return
        if lanczos_cost(operator.cost, operator.size, count, self.contract, operator.dtype) > _LONG_WORK:
            self.warned = True
            warnings.warn(
                f"This takes at least {count:,} components, and perhaps many more, so it may run for minutes "
                "or hours. A count of components, such as 50, would be far quicker.",
                stacklevel=1,
            )
