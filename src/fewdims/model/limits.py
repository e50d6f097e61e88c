"""How far a Gaussian row may lie along a model's components, and away from them.

The second limit rests on `Model.residual_moments`: of the eigenvalues left out, their share of the variance,
Σλ² / (Σλ)² and Σλ³ / (Σλ)³.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fewdims.errors import AccuracyWarning, FewdimsError, warn
from fewdims.machine.arrays import Floats
from fewdims.solvers.solution import power_sums

if TYPE_CHECKING:
    from fewdims.model.model import Model

CONFIDENCE = 0.99
_ONLY_A_BOUND = (
    "This model was saved by an earlier release or edited, so spe_limit is an upper bound and may let "
    "outliers pass. Fit it again, or give rows that are known to be normal as `normal`."
)


@dataclass(frozen=True)
class Limits:
    """Infinite where the training rows are too few to set one."""

    t2: float
    spe: float
    complete: bool  # whether the components leave nothing out, so that only T² tells rows apart


def outlier_limits(model: "Model", confidence: float, *, training: bool) -> Limits:
    """Give the limits for rows that took part in the fit, or for new ones, which it suits less well."""
    check_confidence(confidence)
    check_squares(model)
    rank = int(np.count_nonzero(~model.projection.null))
    spare = model.sample_size - model.centered - rank  # the rows' degrees of freedom left after the fit
    if spare <= 0:
        return Limits(math.inf, math.inf, complete=True)
    # Under uneven weights, the usual row pulls on the fit less than one of `sample_size` equal rows would.
    pull = min(model.sample_size / model.n_samples, 1.0) if training else 0.0

    def limit(law: Callable[["Model", int, float, float, bool], float]) -> float:
        parts = ((pull, True), (1 - pull, False))
        return sum(share * law(model, rank, spare, confidence, fitted) for share, fitted in parts if share)

    t2, floor = limit(_t2_limit), rounding_error(model)
    if rank == model.n_features or residual_moments(model)[0] * model.total_variance <= floor / 100:
        return Limits(t2, floor, complete=True)
    if model.spectrum is None and model.residual_moments is None:
        warn(_ONLY_A_BOUND, AccuracyWarning)
    return Limits(t2, max(limit(_spe_limit), floor), complete=False)


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise FewdimsError(f"confidence must lie between 0 and 1, such as 0.99, and is {confidence!r}.")


def check_squares(model: "Model") -> None:
    """Refuse data whose squared distances would overflow or vanish."""
    kind = np.finfo(model.axes.dtype)
    if not 1e7 * float(kind.tiny) ** 0.5 < model.total_deviation < 1e-4 * float(kind.max) ** 0.5:
        raise FewdimsError(
            f"Rows lie about {model.total_deviation:.0e} apart, and {kind.dtype} cannot hold the "
            "squares of such distances. Scale the data, or give it in other units."
        )


def rounding_error(model: "Model") -> float:
    """Bound what rounding leaves of a row that lies in the subspace, which must never count as an error."""
    about = model.projection.standardizer
    offsets = about.mean * (1.0 if about.factor is None else about.factor) * (model.column_spread > 0)
    epsilon = float(np.finfo(model.axes.dtype).eps)
    of_axes = max(3 * epsilon, 1e-12) ** 2 * model.total_variance
    return 100 * (of_axes + float(((epsilon * offsets) ** 2).sum()))


def _divisor(model: "Model") -> float:
    """Give the divisor of the variances, for weights that sum to the sample size."""
    return model.sample_size * (model.totals.divisor / model.totals.total_weight)


def _t2_limit(model: "Model", rank: int, spare: float, confidence: float, training: bool) -> float:
    """Tracy, Young and Mason (1992): a beta law for training rows, an F law for new ones."""
    from scipy.special import betaincinv, fdtri

    if rank == 0:
        return math.inf
    divisor, mean_leverage = _divisor(model), model.centered / model.sample_size
    if training:
        return float(divisor * (1 - mean_leverage) * betaincinv(rank / 2, spare / 2, confidence))
    return float(divisor * (1 + mean_leverage) * rank / (spare + 1) * fdtri(rank, spare + 1, confidence))


def _spe_limit(model: "Model", rank: int, spare: float, confidence: float, training: bool) -> float:
    """Match three cumulants of a weighted sum of χ² variables with a shifted χ² (Pearson 1959).

    Unlike Jackson and Mudholkar's normal approximation, this holds for very uneven eigenvalues too.
    """
    from scipy.special import chdtri

    rows = model.sample_size
    share, second, third = residual_moments(model)
    total = share * model.total_variance
    second, third = _population_shape(second, third, spare, model.n_features - rank)
    # A row's error is scaled by 1 - h if it was fitted and by 1 + h if it is new, h being its leverage.
    if training:
        factor, leverage = spare / rows, 1 / max(spare, 1.0) * math.sqrt(spare / rows)
    else:
        factor = 1 + model.centered / rows + rank / max(spare - 1, 1.0)
        leverage, second = 1 / max(spare - 1, 1.0) / math.sqrt(factor), second * (1 + 1 / spare)
    second += rank * leverage**2
    third = min(max(third, second**2), second**1.5)
    degrees = second**3 / third**2
    relative = 1 + (chdtri(degrees, 1 - confidence) - degrees) * third / second
    return float(total * _divisor(model) / spare * factor * relative)


def _population_shape(second: float, third: float, draws: float, dimensions: int) -> tuple[float, float]:
    """Take out the spread that sampling adds to a spectrum, by estimates unbiased for a Wishart matrix."""
    if draws <= 3:
        return second, third
    # θ₁ is estimated too; dividing by the estimate of its power keeps a lone eigenvalue's shape at 1.
    square = (draws + 1 - 2 * second) / draws
    cube = (draws**2 + 3 * draws - 2 - 6 * (draws + 2) * second + 16 * third) / draws**2
    third = (third - 3 * second / draws + 2 / draws**2) / cube
    second = max((second - 1 / draws) / square, 1 / dimensions)
    return second, third


def residual_moments(model: "Model") -> tuple[float, ...]:
    """Give the moments that a model carries, those of its spectrum, or those that give the widest limit."""
    if model.spectrum is not None:
        left = (model.spectrum[model.n_components :] / model.spectrum[0]) ** 2
        return (model.left_share, *moments_of(power_sums(left))[1:])
    if model.residual_moments is not None:
        return model.residual_moments
    # No eigenvalue that was left out exceeds the last one kept.
    share = model.left_share + 10 * float(np.finfo(model.axes.dtype).eps)
    largest = min(float(model.shares.min(initial=1)) / share, 1.0)
    return share, largest, largest**2


def moments_of(sums: Floats) -> tuple[float, ...]:
    """From the `power_sums` of the shares of the variance that are left out."""
    share, second, third = sums.tolist()
    return (share, second / share**2, third / share**3) if share**3 else (share, 0.0, 0.0)


def moments_without(moments: tuple[float, ...], shares: Floats) -> tuple[float, ...]:
    """The moments once components with these shares are left out too."""
    share, second, third = moments
    return moments_of(np.array([share, second * share**2, third * share**3]) + power_sums(shares))
