"""The shape of the variance that a model leaves out, on which its prediction-error limit rests.

`Model.residual_moments` holds, for the eigenvalues left out, their share of the variance, Σλ² / (Σλ)² and
Σλ³ / (Σλ)³.
"""

from dataclasses import replace

import numpy as np

from fewdims.analysis.axes import Floats, column_scales, ratio
from fewdims.analysis.rows import TrainingRows, plain_scores, standardised
from fewdims.errors import FewdimsError
from fewdims.io.chunking import is_sparse
from fewdims.io.table import Table
from fewdims.model import Model

_PROBES = 96


def residual_moments(model: Model) -> tuple[float, ...]:
    """Give the moments that a model carries, or those of its spectrum."""
    if model.spectrum is not None:
        return (model.left_share, *_shape((model.spectrum[model.n_components :] / model.spectrum[0]) ** 2))
    if model.residual_moments is None:
        raise FewdimsError(
            "This model does not hold what its outlier limits need, as only its leading components were "
            "computed. Save it with `fewdims fit --model`, or with `fewdims.analyze(...).monitored_model()`."
        )
    return model.residual_moments


def monitored(model: Model, training: TrainingRows) -> Model:
    """Give the model what `residual_moments` needs, by one pass over its data if it lacks a spectrum."""
    if model.spectrum is not None or model.residual_moments is not None:
        return model
    # Seen through random directions, the residuals have the spectrum of a sample drawn from them.
    probes = np.random.default_rng(0).standard_normal((model.n_features, _PROBES))
    probes -= model.axes.T @ (model.axes @ probes)
    probes /= model.total_deviation
    gram = np.zeros((_PROBES, _PROBES))
    for chunk in training.chunks():
        seen = _probe(model, chunk, probes) * np.sqrt(chunk.weights)[:, None]
        gram += seen.T @ seen
    shape = population_shape(*_shape(np.linalg.eigvalsh(gram).astype(np.float64)), _PROBES, model.n_features)
    share = model.left_share
    if share < 1e-4:  # a difference that has lost its digits
        errors = (np.nansum(model.reconstruction_error(chunk) * chunk.weights) for chunk in training.chunks())
        share = float(sum(errors)) / (model.total_weight - model.ddof) / model.total_variance
    return replace(model, residual_moments=(share, *shape))


def _probe(model: Model, chunk: Table, probes: Floats) -> Floats:
    if is_sparse(chunk.values) and not np.isnan(chunk.values.data).any():
        weighted = probes / column_scales(model)[:, None]
        return np.asarray(chunk.values @ weighted - model.origin @ weighted)
    rows = standardised(model, chunk.values)
    if (gaps := np.isnan(rows)).any():
        rows[gaps] = np.nan_to_num(plain_scores(model, chunk) @ model.axes)[gaps]
    return rows @ probes


def _shape(eigenvalues: Floats) -> tuple[float, float]:
    shares = ratio(eigenvalues, eigenvalues.sum())
    return float((shares**2).sum()), float((shares**3).sum())


def population_shape(second: float, third: float, draws: float, dimensions: int) -> tuple[float, float]:
    """Take out the spread that sampling adds to a spectrum, by estimates unbiased for a Wishart matrix."""
    if draws <= 3:
        return second, third
    # θ₁ is estimated too; dividing by the estimate of its power keeps a lone eigenvalue's shape at 1.
    square = (draws + 1 - 2 * second) / draws
    cube = (draws**2 + 3 * draws - 2 - 6 * (draws + 2) * second + 16 * third) / draws**2
    third = (third - 3 * second / draws + 2 / draws**2) / cube
    second = max((second - 1 / draws) / square, 1 / dimensions)
    return second, min(max(third, second**2), second**1.5)
