"""What only the training rows tell about outliers: the shape of their errors, and which hide each other."""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fewdims.analysis.components import ratio
from fewdims.analysis.training import Training, plain_scores
from fewdims.data import Data
from fewdims.errors import FewdimsError
from fewdims.fitting.options import Options
from fewdims.fitting.preparing import prepared
from fewdims.fitting.robust import FEWEST_ROWS, screen
from fewdims.linalg.products import normal_product, projected_gram
from fewdims.machine.arrays import Floats, Mask, Positions, Precision
from fewdims.model import Model
from fewdims.model.limits import CONFIDENCE, Limits, outlier_limits
from fewdims.model.outliers import Distances

MOST_CELLS_TO_CHECK = 10**7
_FAR = 4.5  # median absolute deviations, which is 3 standard ones of a Gaussian
_LOST_DIGITS = 1e-4
_DIRECTIONS = 32
_PROBES = 64
_COMPARED = 2  # leading components, of an ordinary and a robust fit


@dataclass(frozen=True)
class RobustCheck:
    """An ordinary fit against a robust one. Rows are given by position, the farthest first."""

    left_out: Positions
    apart: Positions  # those beyond a clear gap, which are no mere tail of the others
    hidden: Positions  # those left out that lie within the limits of the ordinary fit
    turns: Floats  # of the leading components, in degrees


def robust_check(model: Model, training: Training) -> RobustCheck | None:
    """Check an ordinary fit that holds its limits, unless its rows are too few or too many."""
    if model.n_samples < FEWEST_ROWS or model.n_samples * model.n_features > MOST_CELLS_TO_CHECK:
        return None
    table, options = prepared(training.table, Options(**training.options))
    screening = screen(table.weighted().counted(), options)
    order = np.argsort(-screening.excess, kind="stable")
    left_out = order[: len(screening.left_out)]
    if not len(left_out):
        return RobustCheck(left_out, left_out, left_out, np.empty(0))
    within = ~_flagged(model, training, outlier_limits(model, CONFIDENCE, training=True))
    apart = left_out[: beyond_gap(screening.excess[order], len(left_out))]
    return RobustCheck(left_out, apart, left_out[within[left_out]], turns(model, training.without(left_out)))


def group_apart(model: Model, training: Training) -> bool:
    """Whether some rows lie beyond a clear gap on a leading component: a quick reason for `robust_check`."""
    scores = [plain_scores(model, chunk)[chunk.weights > 0, :_COMPARED] for chunk in training.chunks()]
    for column in np.concatenate(scores).T:
        column = column[~np.isnan(column)]
        offsets = np.sort(np.abs(column - np.median(column)))[::-1]
        excess = ratio(offsets, _FAR * float(np.median(offsets)))
        if beyond_gap(excess, int(np.count_nonzero(excess > 1))):
            return True
    return False


def alarm_rate(model: Model, training: Training, confidence: float) -> float:
    """The share of the rows of each half that are outliers to a fit of the other half."""
    weights = np.concatenate([chunk.weights for chunk in training.chunks()])
    flagged = np.zeros(len(weights), dtype=bool)
    for half in np.array_split(np.flatnonzero(weights), 2):
        rest = training.without(half)
        other = monitored(rest.fit(n_components=model.n_components).on_host(), rest)
        flagged[half] = _flagged(other, training, outlier_limits(other, confidence, training=False))[half]
    return float(np.average(flagged, weights=weights))


def _flagged(model: Model, training: Training, limits: Limits) -> Mask:
    return np.concatenate([Distances(model, chunk).excess(limits) > 1 for chunk in training.chunks()])


def beyond_gap(distances: Floats, count: int) -> int:
    """How many of the first `count` of the falling distances lie beyond the innermost clear gap.

    In a power law's tail, j times the j-th step of the logarithms has the same exponential law for every j
    (Rényi). A gap is clear if the distance grows by half across it, and it stands far out from that law.
    """
    steps = -np.diff(np.log(np.maximum(distances[: count + 1], 0.5)))
    spacings = steps * np.arange(1, len(steps) + 1)
    usual = float(np.median(spacings)) if count > 2 else 0.0
    clear = (steps >= np.log(1.5)) & (spacings >= max(3.0, 12 * usual))
    return int(np.flatnonzero(clear).max(initial=-1)) + 1


def turns(model: Model, other: Training) -> Floats:
    """The angles in degrees between the leading components and those of a fit with other rows."""
    with suppress(FewdimsError):  # nothing varies in those rows
        axes = other.fit(n_components=min(model.n_components, _COMPARED)).axes
        cosines = np.abs(np.einsum("ij,ij->i", axes, model.axes[: len(axes)], dtype=np.float64))
        return np.asarray(np.degrees(np.arccos(np.minimum(cosines, 1))))
    return np.empty(0)


def monitored(model: Model, training: Training) -> Model:
    """Measure `residual_moments` from the data, where so little is left out that rounding may spoil them."""
    if model.spectrum is not None or model.left_share >= _LOST_DIGITS:
        return model
    data = training.data()
    with np.errstate(all="ignore"):
        sketch = _sketch(model, data)
        if not np.isfinite(sketch).all():
            sketch = _sketch(model, data.changed(model.projection.without_gaps))
    share = model.left_share
    if 0 < model.total_variance < np.inf:
        errors = (np.nansum(model.reconstruction_error(chunk) * chunk.weights) for chunk in training.chunks())
        share = float(sum(errors)) / model.totals.divisor / model.total_variance
    sketch = ratio(sketch, share * model.totals.divisor)
    second = float(np.clip((sketch**2).sum(), 1 / model.n_features, 1))
    return replace(model, residual_moments=(share, second, float((sketch @ sketch * sketch).sum())))


def _sketch(model: Model, data: Data) -> Floats:
    """Give a small matrix whose square and cube have about the traces of the residual scatter's.

    As in Hutch++, one pass finds the largest residual directions, and a second measures those exactly and
    the rest through random ones. Only the diagonal of the random part is biased, and it is left out.
    """
    standardizer, generator = model.projection.standardizer, np.random.default_rng(0)

    def outside(axes: Floats, vectors: Floats) -> Floats:
        return np.asarray(vectors - vectors @ axes.T @ axes)

    def random(count: int) -> Floats:
        return outside(model.axes, generator.normal(0, count**-0.5, (count, model.n_features)))

    probes = random(_DIRECTIONS) / model.total_deviation
    largest: Floats = data.reduce(
        lambda block: normal_product(block, standardizer, probes, Precision.DOUBLE), operator.add
    )
    if not np.isfinite(largest).all():
        return largest
    largest = outside(model.axes, np.linalg.qr(outside(model.axes, largest).T)[0].T)
    vectors = np.vstack([largest, outside(largest, random(_PROBES))]) / model.total_deviation
    sketch: Floats = data.reduce(lambda block: projected_gram(block, standardizer, vectors), operator.add)
    np.fill_diagonal(sketch[-_PROBES:, -_PROBES:], 0)
    return sketch
