"""A few components of a large matrix by block Lanczos, run to convergence."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fewdims.errors import warn
from fewdims.linalg.operator import Gram, Operator
from fewdims.machine.arrays import Floats, Precision
from fewdims.machine.threads import own_threads, share, spans
from fewdims.solvers import policy
from fewdims.solvers.contract import CONTRACTS, DOUBLE_ROUNDING, SINGLE_ROUNDING, gram_noise
from fewdims.solvers.lanczos import Budget, Pairs, Product, check_basis_fits, leading_pairs
from fewdims.solvers.solution import Request, Solution, power_sums


def krylov(operator: Operator, request: Request, precision: Precision, budget: Budget) -> Solution | None:
    """None if convergence proves so slow that the budget's alternative would finish sooner."""

    def product(precision: Precision) -> Product:
        costs, times = operator.costs(precision), partial(operator.times, precision=precision)
        return Product(times, operator.size, precision, costs.product, costs.width)

    solution = _in_rounds(operator, product(precision), request, budget)
    if solution is None or not solution.dwarfed:
        return solution
    return _in_rounds(operator, product(Precision.DOUBLE), request, budget, low_floor=True)


def krylov_on_gram(operator: Operator, gram: Gram, request: Request, alternative: float) -> Solution | None:
    """The same on the operator's matrix."""
    size = len(gram.matrix)

    def times(vectors: Floats) -> Floats:
        if size <= 1000:  # starting a thread would take longer
            return vectors @ gram.matrix
        with own_threads() as threads:
            bands = spans(size, 128, threads)
            shares = share(bands, lambda own: [vectors @ gram.matrix[band].T for band in own], threads)
        return np.hstack([band for own in shares for band in own])

    product = Product(
        times, size, Precision.DOUBLE, policy.gram_product_cost(size), 8 if size <= 1000 else 16
    )
    solution = _in_rounds(operator, product, request, Budget(alternative))
    if solution is None:
        return None
    return replace(
        solution,
        solver="covariance",
        errors=solution.errors + gram_noise(gram, float(solution.values[0]), solution.vectors),
        precision=gram.precision,
        steps=("Its leading eigenvectors were found by block Lanczos.",),
    )


def _in_rounds(
    operator: Operator, product: Product, request: Request, budget: Budget, *, low_floor: bool = False
) -> Solution | None:
    """Rounding drowns values far below the largest, so large pairs are set apart and the rest found anew."""
    goal = _Remaining(
        operator, product, request, only_route=budget.alternative == math.inf, low_floor=low_floor
    )
    vectors, errors, pairs = np.empty((0, product.size)), np.empty(0), None
    while len(goal.found) < goal.wanted:
        pairs = leading_pairs(product, goal, vectors, budget)
        if pairs is None:
            return None
        errors = np.concatenate([errors, pairs.errors + goal.noise(pairs.values)[0]])
        goal.found = np.concatenate([goal.found, pairs.values])
        vectors = np.concatenate([vectors, pairs.vectors])
    assert pairs is not None
    values = np.minimum.accumulate(goal.found)
    rest = _rest(pairs, float(operator.column_squares.sum() - values.sum()), float(errors.sum()))
    solution = Solution(operator, "krylov", values, vectors, errors, precision=product.precision, rest=rest)
    return solution.first(goal.wanted)


def _rest(pairs: Pairs, left: float, error: float) -> Floats:
    """The power sums of the eigenvalues that were not found. What is `left` of the trace corrects them."""
    known, estimated = power_sums(pairs.known), power_sums(pairs.nodes, pairs.weights)
    if estimated[0] > 0 and left - known[0] > 100 * error:
        estimated *= (left - known[0]) / estimated[0]
    return known + estimated


@dataclass
class _Remaining:
    """What is still wanted of a request, once the values `found` have been set apart."""

    operator: Operator
    product: Product
    request: Request
    only_route: bool
    low_floor: bool  # that of float64, whatever the data
    found: Floats = field(default_factory=lambda: np.empty(0))
    wanted: int = 1
    warned: bool = False

    def noise(self, values: Floats) -> tuple[float, float]:
        """The rounding in these values, and the largest value of all."""
        rounding = SINGLE_ROUNDING / 2 if self.product.precision is Precision.SINGLE else 4 * DOUBLE_ROUNDING
        top = float(self.found[0] if len(self.found) else values[0])
        return rounding * math.sqrt(top * values[0]), top

    def slacks(self, values: Floats) -> tuple[Floats, Floats] | None:
        seen, contract = np.concatenate([self.found, values]), CONTRACTS[self.operator.moments.due_in]
        if self.low_floor:
            contract = replace(contract, floor=CONTRACTS[Precision.DOUBLE].floor)
        count = self.request.enough(seen, self.operator)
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
        known = np.concatenate([self.found, ceilings])
        highest = np.pad(known, (0, max(0, self.operator.rank_bound - len(known))), mode="edge")
        count = self.request.enough(highest, self.operator) or 1
        if self.only_route:
            self._say_what_it_takes(count)
        return count - len(self.found)

    def _say_what_it_takes(self, count: int) -> None:
        product, contract = self.product, CONTRACTS[self.operator.moments.due_in]
        check_basis_fits(product, count, product.width)
        if self.warned or self.request.count is not None:
            return
        if (
            policy.lanczos_cost(product.cost, product.size, count, contract, product.precision)
            > policy.LONG_WORK
        ):
            self.warned = True
            warn(
                f"This takes at least {count:,} components, and perhaps many more, so it may run for minutes "
                "or hours. A count of components, such as 50, would be far quicker."
            )
