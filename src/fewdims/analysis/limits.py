"""How far a Gaussian row may lie along a model's components, and away from them."""

import math
from dataclasses import dataclass

import numpy as np

from fewdims.analysis.axes import column_scales, sample_size, score_spreads
from fewdims.analysis.residuals import residual_moments
from fewdims.analysis.rows import check_squares
from fewdims.errors import FewdimsError
from fewdims.model import Model


@dataclass(frozen=True)
class Limits:
    """Infinite where the training rows are too few to set one."""

    t2: float
    spe: float
    complete: bool  # whether the components leave nothing out, so that only T² tells rows apart


def outlier_limits(model: Model, confidence: float, *, training: bool) -> Limits:
    """Give the limits for rows that took part in the fit, or for new ones, which it suits less well."""
    if not 0 < confidence < 1:
        raise FewdimsError(f"confidence must lie between 0 and 1, such as 0.99, and is {confidence!r}.")
    check_squares(model)
    rank = int(np.count_nonzero(score_spreads(model)))
    spare = sample_size(model) - model.centered - rank  # the rows' degrees of freedom left after the fit
    if spare <= 0:
        return Limits(math.inf, math.inf, complete=True)
    t2, floor = _t2_limit(model, rank, spare, confidence, training), _rounding(model)
    if rank == model.n_features or residual_moments(model)[0] * model.total_variance <= floor / 100:
        return Limits(t2, floor, complete=True)
    return Limits(t2, max(_spe_limit(model, rank, spare, confidence, training), floor), complete=False)


def _rounding(model: Model) -> float:
    """Bound what rounding leaves of a row that lies in the subspace, which must never count as an error."""
    offsets = np.nan_to_num(model.origin) / column_scales(model) * (model.column_spread > 0)
    epsilon = float(np.finfo(model.axes.dtype).eps)
    of_axes = max(3 * epsilon, 1e-12) ** 2 * model.total_variance
    return 100 * (of_axes + float(((epsilon * offsets) ** 2).sum()))


def _divisor(model: Model) -> float:
    return sample_size(model) * (1 - model.ddof / model.total_weight)


def _t2_limit(model: Model, rank: int, spare: float, confidence: float, training: bool) -> float:
    """Tracy, Young and Mason (1992): a beta law for training rows, an F law for new ones."""
    from scipy.special import betaincinv, fdtri

    if rank == 0:
        return math.inf
    divisor, mean_leverage = _divisor(model), model.centered / sample_size(model)
    if training:
        return float(divisor * (1 - mean_leverage) * betaincinv(rank / 2, spare / 2, confidence))
    return float(divisor * (1 + mean_leverage) * rank / (spare + 1) * fdtri(rank, spare + 1, confidence))


def _spe_limit(model: Model, rank: int, spare: float, confidence: float, training: bool) -> float:
    """Match three cumulants of a weighted sum of χ² variables with a shifted χ² (Pearson 1959).

    Unlike Jackson and Mudholkar's normal approximation, this holds for very uneven eigenvalues too.
    """
    from scipy.special import chdtri

    rows = sample_size(model)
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
