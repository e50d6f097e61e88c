"""What each route costs, in units of one float64 operation in a large matrix product."""

from fewdims.solvers.contract import Contract
from fewdims.solvers.lanczos import WIDTH, Precision, basis_cost, steps_to_converge
from fewdims.solvers.symmetric import SMALL


def eigen_cost(size: int, count: int) -> float:
    """The reduction to tridiagonal form is bound by memory, and runs at a third of full speed."""
    if size <= SMALL:  # decomposed whole
        return 4.0 * size**3 + 6000.0 * size**2
    return (
        4.0 * size**3 + 1500.0 * size**2 + min(20.0 * size**2 * count, 4.0 * size**3) + 3.0 * size**2 * count
    )


def square_cost(size: int) -> float:
    """Allocating, merging and centring a Gram matrix, which is bound by memory."""
    return 800.0 * size**2


def gram_product_cost(size: int) -> float:
    return 90.0 * size**2


def lanczos_cost(
    product: float, size: int, count: int, contract: Contract, dtype: Precision, gap: float | None = None
) -> float:
    """`gap` is the relative fall of the spectrum over one block; by default eigenvalues fall as 1/i."""
    converging = steps_to_converge(WIDTH / count if gap is None else gap, 2 / contract.residual)
    steps = max(4.0, 2 + count / WIDTH + converging)
    vectors = min(steps * WIDTH, size)
    return steps * (product + basis_cost(size, vectors / 2, dtype)) + 60 * vectors**3
