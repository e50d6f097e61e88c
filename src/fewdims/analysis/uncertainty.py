"""How far another sample could move the result, by the Bayesian bootstrap (Rubin 1981).

Its weights are never 0, so no replicate loses a rare value, a column's few observed cells, or rank.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import Components, ratio
from fewdims.analysis.oblique import nearest_turns
from fewdims.analysis.replicates import Refits, Replicator, cells_per_replicate, summarised
from fewdims.analysis.rotation import turned_variances
from fewdims.analysis.training import Training, plain_scores
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats, Mask
from fewdims.machine.threads import blas_threads_for, spans
from fewdims.model import Model

if TYPE_CHECKING:
    from pandas import DataFrame, Series

T = TypeVar("T")

LEVEL = 0.95
REPLICATES = 200
FEWEST_ROWS = 10
_FEWEST_REPLICATES = 20
_SPARE = 3  # components beyond those kept, with which these may change places
_CELLS_AT_ONCE = 2**20
# Neighbours are close if more than one replicate in twenty turns them this far into each other.
_CLOSE_ANGLE = math.radians(25)
# What a figure or a sentence may spend unasked: cells for a replicate, multiplications, components to rotate.
_QUICK_CELLS, _QUICK_WORK, _QUICK_ROTATED = 40_000, 2e9, 12
_TINY = 1e-300
_WIDEST = 30  # the log of a factor beyond which an interval says nothing more


@dataclass(frozen=True)
class Interval(Generic[T]):
    low: T
    high: T


@dataclass(frozen=True)
class Intervals:
    """What `Analysis.intervals` gives.

    Attributes
    ----------
    variances, loadings
        Each has `low` and `high`, labelled by component and by variable.
    close : list of tuple of str
        Runs of components, before any rotation, that are too close to be read one by one. The last may end
        with the first one that was left out.
    confidence : float
    """

    variances: "Interval[Series]"
    loadings: "Interval[DataFrame]"
    close: list[tuple[str, ...]]
    confidence: float


@dataclass(frozen=True)
class Resampling:
    replicator: Replicator
    generator: np.random.Generator
    replicates: int
    tails: Floats  # for each component, the degrees of freedom that its extreme rows leave


class Uncertainty:
    """Each estimate's root mean squared error over the replicates, from which any interval follows.

    Errors are taken on scales that even them: the log of a variance, the logit of a share, and Fisher's z
    of a loading that is a correlation.
    """

    def __init__(self, model: Model, components: Components, resampling: Resampling) -> None:
        self._model, self._components = model, components
        self._kept, self._unit = int(np.count_nonzero(components.spreads)), float(components.spreads[0])
        self._bounded = model.scaled and not components.oblique
        replicator, replicates = resampling.replicator, resampling.replicates
        rank = min(model.n_samples - model.centered, int(np.count_nonzero(model.column_spread)))
        count = max(self._kept, min(self._kept + _SPARE, rank))
        with blas_threads_for(min(model.n_samples, model.n_features)):
            whole = replicator(np.ones((1, replicator.units)), count)
            axes, estimates = _unit_columns(whole[0][0]), self._estimates(*whole)
            squares, mixed = [np.zeros(each.shape[1:]) for each in estimates], np.zeros(count - 1)
            for span in spans(replicates, max(1, _CELLS_AT_ONCE // cells_per_replicate(model))):
                shape = (span.stop - span.start, replicator.units)
                loadings, totals = replicator(resampling.generator.standard_exponential(shape), count)
                for total, estimate, each in zip(
                    squares, estimates, self._estimates(loadings, totals), strict=True
                ):
                    total += ((each - estimate) ** 2).sum(axis=0)
                mixed += _mixed(axes.T @ _unit_columns(loadings)).sum(axis=0)
        # A cell that was filled once varies too little, and tells less than one that was observed.
        known = replicator.observed @ axes[:, : self._kept] ** 2
        self._loading_errors = np.sqrt(squares[0] / replicates) / replicator.observed[:, None]
        self._variance_errors, self._share_errors = (
            np.sqrt(each / replicates) / known for each in squares[1:]
        )
        self.mixes = mixed[: self._kept] > 0.05 * replicates
        self._units, self._replicates = min(replicator.units, model.sample_size), replicates
        self._tails = resampling.tails

    def _estimates(self, loadings: Floats, totals: Floats) -> tuple[Floats, Floats, Floats]:
        """Give aligned loadings, variances, and the shares before rotation, each on its even scale."""
        target = self._components.loadings[:, : self._kept] / self._unit
        variances = (loadings[:, :, : self._kept] ** 2).sum(axis=1)
        shares = _logit(variances / totals[:, None])
        if self._components.rotation:
            loadings = loadings[:, :, : self._kept]
            real = self._components.without_rounding(loadings)
            turns = nearest_turns(real, target, self._components.rotation)
            turns = _aligned(turns, _unit_columns(target).T @ _unit_columns(loadings @ turns))
            variances = turned_variances(loadings, turns)
            loadings = loadings @ turns
        else:
            loadings = _aligned(loadings, _unit_columns(target).T @ _unit_columns(loadings))
        return self._evened(loadings * self._unit), np.log(variances.clip(_TINY)), shares

    def _evened(self, loadings: Floats) -> Floats:
        if self._bounded:
            return np.asarray(np.arctanh(loadings.clip(1e-12 - 1, 1 - 1e-12)))
        return loadings / self._unit

    def _margins(self, errors: Floats, confidence: float, tails: Floats) -> Floats:
        """Use Student's law, since an error rests on only so many units, replicates and extreme rows."""
        from scipy.special import stdtrit

        freedom = 1 / (1 / np.minimum(tails, self._units - 1) + 1 / self._replicates)
        return np.asarray(errors * stdtrit(freedom, (1 + confidence) / 2))

    def _padded(self, low: Floats, high: Floats) -> Interval[Floats]:
        """Components that are only rounding error get 0."""
        widths = [(0, 0)] * (low.ndim - 1) + [(0, self._model.n_components - self._kept)]
        return Interval(np.pad(low, widths), np.pad(high, widths))

    def loadings(self, confidence: float = LEVEL) -> Interval[Floats]:
        estimate = self._components.loadings[:, : self._kept]
        # A loading's terms are products of two deviations, with lighter tails than a variance's squares.
        margins = self._margins(self._loading_errors, confidence, 2 * self._tails)
        ends = (self._evened(estimate) + side * margins for side in (-1, 1))
        low, high = (np.tanh(end) if self._bounded else end * self._unit for end in ends)
        return self._padded(np.minimum(low, estimate), np.maximum(high, estimate))

    def variances(self, confidence: float = LEVEL) -> Interval[Floats]:
        estimate = self._components.variances[: self._kept]
        factors = np.exp(self._margins(self._variance_errors, confidence, self._tails).clip(max=_WIDEST))
        most = self._model.total_variance if self._model.scaled else np.inf
        return self._padded(estimate / factors, np.minimum(estimate * factors, np.maximum(most, estimate)))

    def shares(self, confidence: float = LEVEL) -> Interval[Floats]:
        """Of the components before rotation."""
        estimate = self._model.shares[: self._kept]
        margins = self._margins(self._share_errors, confidence, self._tails).clip(max=_WIDEST)
        low, high = (1 / (1 + np.exp(side * margins - _logit(estimate))) for side in (1, -1))
        return self._padded(np.minimum(low, estimate), np.maximum(high, estimate))

    @cached_property
    def holds(self) -> Mask:
        """The loadings whose intervals leave out 0, allowing that the largest of many is picked."""
        interval = self.loadings(1 - (1 - LEVEL) / self._model.n_features)
        return (interval.low > 0) | (interval.high < 0)

    @property
    def close(self) -> list[range]:
        """Runs of unrotated components, up to the first that is left out, which mix with each other."""
        edges = np.flatnonzero(np.diff(self.mixes, prepend=False, append=False)).reshape(-1, 2)
        return [range(start, stop + 1) for start, stop in edges]


def check_request(confidence: float, replicates: int, seed: int) -> None:
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise FewdimsError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    for name, value, least in (("replicates", replicates, _FEWEST_REPLICATES), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise FewdimsError(f"{name} must be a whole number from {least} up, not {value!r}.")


def bootstrap(
    model: Model, components: Components, training: Training, replicates: int, seed: int
) -> Uncertainty:
    """Resample a summary of the rows if it gives the model back, and otherwise fit again and again."""
    training.require_rows()
    if not components.spreads.any():
        raise FewdimsError("There is no component to give intervals for. Keep at least one.")
    if model.sample_size < FEWEST_ROWS:
        raise FewdimsError(
            f"Intervals need at least {FEWEST_ROWS} rows, and these are worth {model.sample_size:.3g}."
        )
    generator = np.random.default_rng(seed)
    replicator = summarised(model, training, generator) or Refits(model, training)
    tails = _tail_freedom(model, components, training)
    return Uncertainty(model, components, Resampling(replicator, generator, replicates, tails))


def quick_bootstrap(model: Model, components: Components, training: Training) -> Uncertainty | None:
    """Give what `bootstrap` gives by default, if that takes about a second at most."""
    applies = training.has_rows and components.spreads.any() and model.sample_size >= FEWEST_ROWS
    cheap = (
        cells_per_replicate(model) <= _QUICK_CELLS and model.n_samples * model.n_features**2 <= _QUICK_WORK
    )
    if not (applies and cheap) or (components.rotation and model.n_components > _QUICK_ROTATED):
        return None
    generator = np.random.default_rng(0)
    if (replicator := summarised(model, training, generator)) is None:
        return None
    tails = _tail_freedom(model, components, training)
    return Uncertainty(model, components, Resampling(replicator, generator, REPLICATES, tails))


def _tail_freedom(model: Model, components: Components, training: Training) -> Floats:
    """Give Satterthwaite's degrees of freedom for each variance's error: few, if few rows make most of it."""
    second, fourth = np.zeros((2, model.n_components))
    for chunk in training.chunks():
        weights = chunk.weights / model.totals.total_weight
        terms = np.nan_to_num(components.standard(plain_scores(model, chunk)) ** 2 - 1) ** 2
        power = 1 if training.counts else 2
        second, fourth = second + weights**power @ terms, fourth + weights ** (power * power) @ terms**2
    freedom = 2 * ratio(second**2, fourth) * (model.totals.total_weight if training.counts else 1)
    return np.asarray(freedom.clip(2)[components.spreads > 0])


def _logit(shares: Floats) -> Floats:
    return np.asarray(np.log(shares.clip(_TINY) / (1 - shares).clip(1e-15)))


def _unit_columns(loadings: Floats) -> Floats:
    return ratio(loadings, np.linalg.norm(loadings, axis=-2, keepdims=True))


def _aligned(columns: Floats, cosines: Floats) -> Floats:
    """Give each replicate's columns the order and the signs of their targets, the likest pair first."""
    each, sizes = np.arange(len(cosines)), np.abs(cosines)
    matches: NDArray[np.intp] = np.zeros(cosines.shape[:2], np.intp)
    for _ in range(cosines.shape[1]):
        target, match = np.divmod(sizes.reshape(len(sizes), -1).argmax(axis=1), sizes.shape[2])
        matches[each, target] = match
        sizes[each, target, :] = sizes[each, :, match] = -1
    signs = np.where(np.take_along_axis(cosines, matches[:, :, None], 2) < 0, -1.0, 1.0)
    return np.take_along_axis(columns, matches[:, None, :], 2) * signs.transpose(0, 2, 1)


def _mixed(cosines: Floats) -> Mask:
    """Tell for each replicate and pair of neighbours whether they have turned far across their border."""
    squares = cosines * cosines
    whole, later, earlier = (
        part.sum(axis=1) for part in (squares, np.tril(squares, -1), np.triu(squares, 1))
    )
    crossed = later[:, :-1] + earlier[:, 1:]
    return np.asarray(crossed > math.sin(_CLOSE_ANGLE) ** 2 * (whole[:, :-1] + whole[:, 1:]))
