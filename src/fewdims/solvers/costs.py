"""What each route costs, in units of one float64 operation in a large matrix product."""

from typing import Any

from fewdims.solvers.contract import Contract
from fewdims.solvers.lanczos import WIDTH, basis_cost, steps_to_converge


def eigen_cost(size: int, count: int) -> float:
    """The reduction to tridiagonal form is bound by memory, and runs at a third of full speed."""
    return 4.0 * size**3 + min(20.0 * size**2 * count, 4.0 * size**3) + 3.0 * size**2 * count


def gram_product_cost(size: int) -> float:
    return 90.0 * size**2


def lanczos_cost(
    product: float, size: int, count: int, contract: Contract, dtype: Any, gap: float | None = None
) -> float:
    """`gap` is the relative fall of the spectrum over one block; by default eigenvalues fall as 1/i."""
    converging = steps_to_converge(WIDTH / count if gap is None else gap, 2 / contract.residual)
    steps = max(4.0, 2 + count / WIDTH + converging)
    vectors = min(steps * WIDTH, size)
    return steps * (product + basis_cost(size, vectors / 2, dtype)) + 60 * vectors**3
