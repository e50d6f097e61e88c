"""The shape of the variance that a model leaves out, on which its prediction-error limit rests.

`Model.residual_moments` holds, for the eigenvalues left out, their share of the variance, Σλ² / (Σλ)² and
Σλ³ / (Σλ)³.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fewdims.analysis.axes import Floats, ratio
from fewdims.analysis.rows import TrainingRows
from fewdims.errors import FewdimsError
from fewdims.matrices import Block, Matrix
from fewdims.model import Model

_DIRECTIONS = 32
_PROBES = 64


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
    """Give the model what `residual_moments` needs, from its data if it lacks a spectrum."""
    if model.spectrum is not None or model.residual_moments is not None:
        return model
    matrix = training.matrix()
    with np.errstate(all="ignore"):
        sketch = _sketch(model, matrix)
        if not np.isfinite(sketch).all():
            sketch = _sketch(model, matrix.rebuilt(partial(_filled, model)))
    share = model.left_share
    if share < 1e-4 and 0 < model.total_variance < np.inf:  # a difference that has lost its digits
        errors = (np.nansum(model.reconstruction_error(chunk) * chunk.weights) for chunk in training.chunks())
        share = float(sum(errors)) / (model.total_weight - model.ddof) / model.total_variance
    sketch = ratio(sketch, share * (model.total_weight - model.ddof))
    second = float(np.clip((sketch**2).sum(), 1 / model.n_features, 1))
    return replace(model, residual_moments=(share, second, float((sketch @ sketch * sketch).sum())))


def _sketch(model: Model, matrix: Matrix) -> Floats:
    """Give a small matrix whose square and cube have about the traces of the residual scatter's.

    As in Hutch++, one pass finds the largest residual directions, and a second measures those exactly and
    the rest through random ones. Only the diagonal of the random part is biased, and it is left out.
    """
    standardizer, generator = model.projection.standardizer, np.random.default_rng(0)

    def outside(axes: Floats, vectors: Floats) -> Floats:
        return np.asarray(vectors - vectors @ axes.T @ axes)

    def random(count: int) -> Floats:
        return outside(model.axes, generator.normal(0, count**-0.5, (count, model.n_features)))

    largest = matrix.normal_product(standardizer, random(_DIRECTIONS) / model.total_deviation, False)
    if not np.isfinite(largest).all():
        return largest
    largest = outside(model.axes, np.linalg.qr(outside(model.axes, largest).T)[0].T)
    vectors = np.vstack([largest, outside(largest, random(_PROBES))])
    sketch = matrix.projected_gram(standardizer, vectors / model.total_deviation)
    np.fill_diagonal(sketch[-_PROBES:, -_PROBES:], 0)
    return sketch


def _filled(model: Model, block: Block) -> Block:
    return Block(np.nan_to_num(model.impute(block.values)), block.weights)


def _shape(eigenvalues: Floats) -> tuple[float, float]:
    shares = ratio(eigenvalues, eigenvalues.sum())
    return float((shares**2).sum()), float((shares**3).sum())
