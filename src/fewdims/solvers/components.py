"""From a solution on either side of the data to orthonormal components with fixed signs."""

import numpy as np

from fewdims.linalg.operator import Operator
from fewdims.machine.arrays import HOST, WIDEST_SYMMETRIC, Floats, Precision
from fewdims.machine.threads import run_sized, spans
from fewdims.solvers.contract import Contract
from fewdims.solvers.solution import Solution


def components(solution: Solution, count: int, unused: tuple[int, ...]) -> Floats:
    """`count` components. Those past the data's rank complete the set, and have no variance."""
    operator, contract = solution.operator, solution.contract
    axes, values = solution.vectors[:count], (solution.values * solution.real)[:count]
    if operator.wide:
        real = values > 0
        axes = operator.back_project(axes[real] / np.sqrt(values[real, None]), solution.precision)
        axes = _orthonormal(axes.astype(np.float64, copy=False), values[real], contract)
    else:
        axes = _with_faint_entries(operator, axes, values)
        axes = operator.padded(_orthonormal(axes, values, contract) if solution.solver == "krylov" else axes)
    if len(axes) < count:
        axes = np.concatenate([axes, _completion(operator, axes, count - len(axes), list(unused))])
    return with_fixed_signs(axes, contract.residual / 100)


def _with_faint_entries(operator: Operator, axes: Floats, values: Floats) -> Floats:
    """Take the entries of columns in far smaller units from one power step.

    An eigensolver gives each entry to about 1e-16, which can be more than such a column's whole loading.
    """
    squares = operator.column_squares[operator.varying]
    if not len(values) or squares.min(initial=np.inf) >= 1e-18 * values[0]:
        return axes
    if operator.moments.has_products:
        product: Floats = axes @ operator.gram(Precision.DOUBLE).matrix
    elif operator.repeatable:
        product = operator.times(axes, Precision.DOUBLE)
    else:
        return axes
    return np.divide(product, values[:, None], out=axes.copy(), where=squares < 1e-18 * values[:, None])


def _orthonormal(axes: Floats, values: Floats, contract: Contract) -> Floats:
    """Gram-Schmidt in order: the error in a small component lies along the larger ones.

    An overlap δ with a component of eigenvalue λ adds δ·λ to the residual, so it is held to both bounds.
    """
    overlaps = run_sized(len(axes), lambda: HOST.gram(axes.T))
    departure = np.abs(overlaps - np.eye(len(axes)))
    residuals = np.linalg.norm(np.tril(departure, -1) * values, axis=1)
    slack = contract.residual_slack(values, values.max(initial=0))
    if departure.max(initial=0) < contract.orthonormality / 100 and (residuals < slack / 10).all():
        return axes
    # Cholesky's method is the faster, but is itself made of symmetric products.
    if departure.sum(axis=1).max() < 0.5 and len(axes) <= WIDEST_SYMMETRIC:
        axes = run_sized(len(axes), lambda: np.linalg.inv(np.linalg.cholesky(overlaps)) @ axes)
    else:
        axes = run_sized(len(axes), lambda: np.linalg.qr(axes.T)[0].T)
    return axes


def _completion(operator: Operator, axes: Floats, count: int, unused: list[int]) -> Floats:
    """Null components: the constant columns themselves, then arbitrary but repeatable directions."""
    extra = np.zeros((count, axes.shape[1]))
    free = (operator.spread == 0) & ~axes.any(axis=0)
    free[unused] = False
    constant = np.flatnonzero(free)[:count]
    extra[np.arange(len(constant)), constant] = 1
    if count > len(constant):
        others = np.random.default_rng(0).standard_normal((count - len(constant), axes.shape[1]))
        others[:, constant] = others[:, unused] = 0
        for _ in range(2):
            others = np.linalg.qr((others - (others @ axes.T) @ axes).T)[0].T
        extra[len(constant) :] = others
    return extra


def with_fixed_signs(axes: Floats, tie: float) -> Floats:
    """Make each row's largest entry positive; of entries within `tie` of it, the first."""
    signed = np.empty(axes.shape)
    for rows in spans(len(axes), max(1, 2**16 // axes.shape[1])):
        part = axes[rows]
        sizes = np.abs(part)
        first = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - tie)).argmax(axis=1)
        np.multiply(part, np.sign(part[np.arange(len(part)), first])[:, None], out=signed[rows])
    signed += 0.0  # no negative zeros
    return signed
