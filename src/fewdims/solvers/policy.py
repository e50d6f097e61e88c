"""Which solver runs, from which side and in which precision. Every threshold of that choice is here.

Costs are in units of one float64 operation in a large matrix product.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fewdims.data.protocol import BLOCK_WIDTH, Data
from fewdims.data.tiles import repays_integers
from fewdims.errors import TooLargeError
from fewdims.linalg.eigen import SMALL
from fewdims.linalg.operator import Gram, Operator
from fewdims.machine import memory
from fewdims.machine.arrays import HOST, Precision
from fewdims.machine.threads import blas_threads_for
from fewdims.solvers.contract import CONTRACTS, Contract
from fewdims.solvers.lanczos import basis_cost, steps_to_converge
from fewdims.solvers.solution import Request

SOLVERS = ("auto", "covariance", "covariance_svd", "svd", "krylov")
SINGLE, DOUBLE = Precision.SINGLE, Precision.DOUBLE

# Up to this size the whole spectrum costs next to nothing, so "auto" always finds it.
_SPECTRUM_FREE = 200
# Past this size it costs much more than the leading eigenvalues that the rule "auto" can do with.
SPECTRUM_AFFORDABLE = 2000
# Square matrices held at once: by the routes through a Gram matrix or a triangle, and by merging moments.
_SQUARE_COPIES, _MERGE_COPIES = 5, 8
# Copies of the components that exist at once while they are made.
_RESULT_COPIES = 3
# Work that takes a minute or so, of which a user who named no count should be told beforehand.
LONG_WORK = 1e12


@dataclass(frozen=True)
class Plan:
    solver: str
    reason: str
    wide: bool = False  # whether to work from the side of the rows
    precision: Precision = DOUBLE
    refines: bool = False  # whether to go on until the error estimate meets the contract
    budget: float = 0.0  # the work that block Lanczos may take, on the data or on its Gram matrix
    fallback: "Plan | None" = None  # for when that is spent
    corrected: int = 0  # eigenvectors of an integer Gram matrix that a further pass makes exact

    @property
    def sums_products(self) -> bool:
        """Whether the pass for the moments should also sum the covariance matrix."""
        return self.solver in ("covariance", "covariance_svd") and not self.wide


def needs_counting(data: Data, solver: str) -> bool:
    """Whether uncounted rows may be too wide for their covariance matrix, or need many passes."""
    room = 2**28 if data.memory == math.inf else max(data.memory, 2**24)
    return data.repeatable and (solver == "krylov" or _MERGE_COPIES * 8 * data.n_columns**2 > room)


def shorter_side(data: Data) -> int:
    return min(data.n_rows or data.n_columns, data.n_columns)


def plan(data: Data, request: Request, solver: str, scale: bool, may_round: bool = True) -> Plan:
    """For rows that have not been read yet."""
    size = shorter_side(data)
    if not data.repeatable:
        return _from_products(size, request, solver, data.precision, repeatable=False)
    if solver == "krylov":
        return _krylov(data, "It was asked for.", math.inf)
    if solver != "auto":
        return _checked(Plan(solver, "It was asked for.", size < data.n_columns), size)
    direct = _direct(data, request, may_round)
    few_suffice = size > SMALL and data.n_rows is not None and not request.whole_spectrum
    if not (budget := few_suffice and _krylov_budget(data, request, scale, direct)):
        return _checked(direct, size)
    matrix = _matrix_name(size, direct.wide)
    slow = replace(
        direct, reason=f"Block Lanczos would have taken longer on this spectrum than the {matrix}."
    )
    return replace(
        _krylov(data, f"A few passes cost less than the {matrix}.", budget), fallback=slow, refines=True
    )


def plan_for(operator: Operator, request: Request, solver: str) -> Plan:
    """For rows that have been read, whose covariance matrix may be at hand."""
    if not operator.moments.has_products:
        chosen = plan(operator.rows, request, solver, bool(operator.scaling.scale), may_round=False)
        if chosen.solver != "krylov" or not operator.dear_by_rows:
            return chosen
        size = shorter_side(operator.rows)
        by_columns = size == len(operator.spread) or (request.count and size > SPECTRUM_AFFORDABLE)
        return replace(chosen, wide=not by_columns)
    size, due_in = len(operator.spread), operator.moments.due_in
    return _from_products(size, request, solver, due_in, repeatable=operator.repeatable)


def _from_products(size: int, request: Request, solver: str, due_in: Precision, *, repeatable: bool) -> Plan:
    if solver == "auto":
        reason = f"The {_matrix_name(size, False)} is the cheapest route."
        chosen = Plan("covariance", reason, refines=True, budget=gram_budget(size, request, due_in))
    elif solver in ("svd", "krylov") and not repeatable:
        reason = f"{solver!r} needs the rows, and only their covariance matrix is at hand."
        chosen = Plan("covariance_svd" if solver == "svd" else "covariance", reason)
    else:
        chosen = Plan(solver, "It was asked for.", budget=math.inf if solver == "krylov" else 0.0)
    return _checked(chosen, size)


def _matrix_name(size: int, wide: bool) -> str:
    return f"{size:,} × {size:,} {'Gram matrix of the rows' if wide else 'covariance matrix'}"


def _direct(data: Data, request: Request, may_round: bool) -> Plan:
    size = shorter_side(data)
    wide, cells = size < data.n_columns, (data.n_rows or math.inf) * data.n_columns
    reason = f"The {_matrix_name(size, wide)} is the cheapest route."
    budget = gram_budget(size, request, data.precision) if data.backend.on_cpu else 0.0
    if may_round and (rounding := _rounding(data, request)):
        reason += " It was summed in 16-bit integers."
        return Plan("covariance", reason, wide, Precision.INTEGER, True, budget, corrected=rounding[1])
    # float32 sums are twice as fast, but too coarse for a rule that weighs the smallest eigenvalues.
    large = size >= 16 and cells * size > 2e7
    precision = data.precision if large and not request.whole_spectrum else DOUBLE
    # All eigenvalues are nearly free for wide data, and spare the outlier limits many long vectors.
    whole_spectrum = wide and 20 * _eigen_cost(size, 1) < data.costs(precision).gram
    return Plan("covariance", reason, wide, precision, True, 0.0 if whole_spectrum else budget)


def _rounding(data: Data, request: Request) -> tuple[float, int] | None:
    """Where integer sums should pay: their cost, and how many eigenvectors a further pass must correct."""
    size, count, terms = shorter_side(data), request.count, max(data.n_rows or 0, data.n_columns)
    if request.whole_spectrum or not data.takes_integers or not repays_integers(terms, size):
        return None
    if (request.share or 0) > 0.999:  # the noise would decide the count
        return None
    costs = data.costs(data.precision)
    cost = costs.moments + terms * size * size / 4.6
    # The noise falls with the root of the terms, and tells most on the smallest eigenvalues.
    if data.precision is SINGLE and terms >= 30_000 * max(1, 6 * (count or size / 2) / size):
        return cost, 0
    if not count:
        return None
    corrected = -(-(count + 2 + count // 32) // 8) * 8  # a few spare vectors put the cut clear of the noise
    cost += data.costs(DOUBLE).product * math.ceil(corrected / BLOCK_WIDTH) + _reducing_cost(
        size, count, DOUBLE
    )
    return (cost, corrected) if cost < 0.8 * costs.gram and corrected < size / 2 else None


def _reducing_cost(size: int, count: int, due_in: Precision) -> float:
    """Of a few eigenpairs of a Gram matrix."""
    iterating = lanczos_cost(gram_product_cost(size), size, count, CONTRACTS[due_in], DOUBLE)
    return min(_eigen_cost(size, count), iterating)


def _krylov(data: Data, reason: str, budget: float) -> Plan:
    precision = _krylov_precision(data)
    # The side that lies along memory is twice as fast, which outweighs a longer basis.
    by_rows = data.costs(precision).fast_by_rows
    wide = shorter_side(data) < data.n_columns if by_rows is None else by_rows
    return Plan("krylov", reason, wide, precision, budget=budget)


def _krylov_precision(data: Data) -> Precision:
    """Narrow data has long tiles, and long float32 sums of repeated values round all the same way."""
    return data.precision if data.n_columns >= 1000 else DOUBLE


def _krylov_budget(data: Data, request: Request, scale: bool, other: Plan) -> float:
    """The work that block Lanczos may take before it yields to the Gram matrix; 0 if it should not start."""
    size, precision, contract = shorter_side(data), _krylov_precision(data), CONTRACTS[data.precision]
    counted = request.count is not None
    count = 2 * BLOCK_WIDTH if request.count is None else max(1, request.count)
    square = _SQUARE_COPIES * 8 * size**2
    if not memory.fits(square) or (square > 4 * data.memory and counted and count < size / 20):
        return math.inf if count < size / 4 else 0.0
    costs, rounding = data.costs(precision), other.precision is Precision.INTEGER and _rounding(data, request)
    summing = rounding[0] if rounding else costs.gram
    reducing = _reducing_cost(size, count, data.precision) if counted else _eigen_cost(size, count)
    direct = summing + 800.0 * size**2 + reducing  # allocating, merging and centring are bound by memory
    if not counted:
        direct /= 6  # a fraction may need any number of components, so only a cheap attempt is worthwhile
    moments = 0 if size < data.n_columns else costs.moments

    def pays(gap: float | None) -> bool:
        return moments + lanczos_cost(costs.product, size, count, contract, precision, gap) < direct

    # Where only a steep spectrum would tip the balance, a few rows show whether it is one.
    return direct if pays(None) or (pays(math.inf) and pays(_previewed_gap(data, count, scale))) else 0.0


def _previewed_gap(data: Data, count: int, scale: bool) -> float | None:
    """The relative fall of a sample's spectrum over one block, which its noise makes an understatement."""
    rows = data.preview(2 * (count + BLOCK_WIDTH))
    if rows is None or min(rows.shape) <= count + BLOCK_WIDTH:
        return None
    rows -= rows.mean(axis=0)
    spread = rows.std(axis=0) if scale else np.abs(rows).max()
    rows /= np.where(spread > 0, spread, 1)
    if not np.isfinite(rows).all():
        return None
    with blas_threads_for(len(rows)):
        values = np.linalg.eigvalsh(HOST.gram(rows.T))[::-1]
    return float(values[count - 1] / max(values[count + BLOCK_WIDTH - 1], 1e-16 * values[0]) - 1)


def gram_budget(size: int, request: Request, due_in: Precision) -> float:
    """The work that block Lanczos may take on a Gram matrix, where that should beat reducing all of it."""
    count = request.count
    if not count or request.whole_spectrum or size <= max(_SPECTRUM_FREE, 16 * count):
        return 0.0
    reducing = _eigen_cost(size, count)
    return reducing if _reducing_cost(size, count, due_in) < reducing else 0.0


def suits_correlations(gram: Gram) -> bool:
    """Whether factoring through the correlation matrix is cheap, and may save a second pass."""
    diagonal = gram.matrix.diagonal()
    return bool(
        gram.precision is DOUBLE and len(diagonal) <= 2 * SMALL and diagonal.max() >= 100 * diagonal.min()
    )


def _eigen_cost(size: int, count: int) -> float:
    """The reduction to tridiagonal form is bound by memory, and runs at a third of full speed."""
    if size <= SMALL:  # decomposed whole
        return 4.0 * size**3 + 6000.0 * size**2
    vectors = min(20.0 * size**2 * count, 4.0 * size**3) + 3.0 * size**2 * count
    return 4.0 * size**3 + 1500.0 * size**2 + vectors


def gram_product_cost(size: int) -> float:
    return 90.0 * size**2


def lanczos_cost(
    product: float, size: int, count: int, contract: Contract, precision: Precision, gap: float | None = None
) -> float:
    """`gap` is the relative fall of the spectrum over one block; by default eigenvalues fall as 1/i."""
    converging = steps_to_converge(BLOCK_WIDTH / count if gap is None else gap, 2 / contract.residual)
    steps = max(4.0, 2 + count / BLOCK_WIDTH + converging)
    vectors = min(steps * BLOCK_WIDTH, size)
    return steps * (product + basis_cost(size, vectors / 2, precision)) + 60 * vectors**3


def _checked(chosen: Plan, size: int) -> Plan:
    check_square_fits(size)
    return chosen


def check_square_fits(size: int) -> None:
    needed = _SQUARE_COPIES * 8 * size**2
    if not memory.fits(needed):
        most = math.isqrt(memory.usable() // (_SQUARE_COPIES * 8))
        raise TooLargeError(
            f"This needs a {size:,} × {size:,} matrix and about {memory.in_words(needed)} of memory, which "
            f"holds up to {most:,} × {most:,}. A count of components, such as 50, needs no such matrix with "
            'the solver "auto", given an array, a file or a Dask collection.'
        )


def check_components_fit(count: int, n_columns: int) -> None:
    each = _RESULT_COPIES * 8 * n_columns
    if not memory.fits(count * each):
        raise TooLargeError(
            f"{count:,} components of {n_columns:,} columns need {memory.in_words(count * each)} of memory, "
            f"and there is {memory.in_words(memory.total())}. "
            f"Up to about {memory.usable() // (4 * each):,} would fit: set n_components."
        )
