"""Which solver runs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fewdims.errors import TooLargeError
from fewdims.matrices import memory
from fewdims.matrices.standardized import Standardized
from fewdims.matrices.threads import blas_threads_for
from fewdims.matrices.tiling import symmetric_product
from fewdims.solvers.contract import Contract
from fewdims.solvers.costs import eigen_cost, gram_product_cost, lanczos_cost, square_cost
from fewdims.solvers.covariance import careful_covariance, covariance
from fewdims.solvers.covariance_svd import covariance_svd
from fewdims.solvers.krylov import LEAST_SIZE, budgeted_krylov, krylov, runs_single
from fewdims.solvers.lanczos import WIDTH
from fewdims.solvers.solution import Request, Solution
from fewdims.solvers.svd import svd

NAMED: dict[str, Callable[[Standardized, Request, Contract], Solution]] = {
    "covariance": covariance,
    "covariance_svd": covariance_svd,
    "svd": svd,
    "krylov": krylov,
}
SOLVERS = ("auto", *NAMED)

# Square matrices that the routes through a Gram matrix or a triangle hold at their peak.
_SQUARE_COPIES = 5


def shorter_side(data: Standardized) -> int:
    return data.matrix.n_rows if data.wide else data.matrix.n_columns


def solve(data: Standardized, request: Request, contract: Contract, name: str) -> Solution:
    if name == "auto":
        return _automatic(data, request, contract)
    reason = "It was asked for."
    if name in ("svd", "krylov") and not data.matrix.repeatable:
        reason = f"{name!r} needs the rows, and only their covariance matrix is at hand."
        name = "covariance_svd" if name == "svd" else "covariance"
    if name != "krylov":
        check_square_fits(shorter_side(data))
    solution = NAMED[name](data, request, contract)
    solution.reason = reason
    return solution


def check_square_fits(size: int) -> None:
    needed = _SQUARE_COPIES * 8 * size**2
    if not memory.fits(needed):
        most = math.isqrt(memory.usable() // (_SQUARE_COPIES * 8))
        raise TooLargeError(
            f"This needs a {size:,} × {size:,} matrix and about {memory.in_words(needed)} of memory, which "
            f"holds up to {most:,} × {most:,}. A count of components, such as 50, needs no such matrix with "
            'the solver "auto", given an array, a file or a Dask collection.'
        )


def _automatic(data: Standardized, request: Request, contract: Contract) -> Solution:
    size, matrix = shorter_side(data), data.matrix
    kind = "Gram matrix of the rows" if data.wide else "covariance matrix"
    reason = f"The {size:,} × {size:,} {kind} is the cheapest route."
    if size > LEAST_SIZE and matrix.repeatable and not data.has_gram and not request.whole_spectrum:
        budget = _krylov_budget(data, request, contract)
        if budget:
            solution = budgeted_krylov(data, request, contract, budget)
            if solution is not None:
                solution.reason = f"A few passes cost less than the {size:,} × {size:,} {kind}."
                return solution
            reason = f"Block Lanczos would have taken longer on this spectrum than the {kind}."
    check_square_fits(size)
    # float32 sums are twice as fast, but too coarse for a rule that weighs the smallest eigenvalues.
    large = size >= 16 and matrix.n_rows * matrix.n_columns * size > 2e7
    single = matrix.float32 and large and not request.whole_spectrum
    if data.wide and 20 * eigen_cost(size, 1) < matrix.costs(single).gram:
        # Nearly free here, and it spares the outlier limits a hundred vectors as long as a row.
        request = replace(request, whole_spectrum=True)
    solution = careful_covariance(data, request, contract, single and not data.has_gram)
    solution.reason = reason
    return solution


def _krylov_budget(data: Standardized, request: Request, contract: Contract) -> float:
    """The work that block Lanczos may take before it yields to the Gram matrix; 0 if it should not start."""
    size, single = shorter_side(data), runs_single(data)
    counted = request.count_from is None
    count = request.most if counted else 2 * WIDTH
    square = _SQUARE_COPIES * 8 * size**2
    if not memory.fits(square) or (square > 4 * data.matrix.memory and counted and count < size / 20):
        return math.inf if count < size / 4 else 0.0
    costs, dtype = data.matrix.costs(single), np.float32 if single else np.float64
    reducing = eigen_cost(size, count)
    if counted:
        reducing = min(reducing, lanczos_cost(gram_product_cost(size), size, count, contract, np.float64))
    direct = costs.gram + square_cost(size) + reducing
    if not counted:
        direct /= 6  # a fraction may need any number of components, so only a cheap attempt is worthwhile
    moments = 0 if data.wide else costs.moments

    def pays(gap: float | None) -> bool:
        return moments + lanczos_cost(costs.product, size, count, contract, dtype, gap) < direct

    # Where only a steep spectrum would tip the balance, a few rows show whether it is one.
    return direct if pays(None) or (pays(math.inf) and pays(_glimpsed_gap(data, count))) else 0.0


def _glimpsed_gap(data: Standardized, count: int) -> float | None:
    """The relative fall of a sample's spectrum over one block, which its noise makes an understatement."""
    rows = data.matrix.glimpse(2 * (count + WIDTH))
    if rows is None or min(rows.shape) <= count + WIDTH:
        return None
    rows -= rows.mean(axis=0)
    spread = rows.std(axis=0) if data.scale else np.abs(rows).max()
    rows /= np.where(spread > 0, spread, 1)
    if not np.isfinite(rows).all():
        return None
    with blas_threads_for(len(rows)):
        values = np.linalg.eigvalsh(symmetric_product(rows.T))[::-1]
    return float(values[count - 1] / max(values[count + WIDTH - 1], 1e-16 * values[0]) - 1)
