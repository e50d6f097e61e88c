"""The mean and covariance of data with gaps, by expectation-maximisation.

The working model is probabilistic PCA of the standardised columns. Its rank is the number of eigenvalues that
stand above sampling noise, so it does not depend on how many components the caller keeps, and with many rows
it becomes the full Gaussian model.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewdims.gaps.conditional import Factors, Pattern, complete, padded_rows
from fewdims.gaps.doubt import Doubt
from fewdims.gaps.sifting import Incomplete, Observed
from fewdims.matrices import Matrix, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summarized import gram_of
from fewdims.matrices.summary import Floats, Summary

MOST_ITERATIONS = 500
TOLERANCE = 2e-3  # of the change still to come, in units of the noise's standard deviation
_LEAST_NOISE = 1e-12


@dataclass
class _Rows:
    """Incomplete rows, standardised once and for all."""

    padded: Floats
    pattern: Pattern
    weights: Floats

    @property
    def nbytes(self) -> int:
        return self.padded.nbytes + self.pattern.nbytes

    def completed(self, mean: Floats, factors: Factors, exact: bool) -> tuple[Floats, Any]:
        centred = self.padded - np.append(mean, 0)
        for rows, columns in self.pattern.groups:
            centred[rows[:, None], columns] = 0
        doubt = complete(centred, self.pattern, factors, self.weights if exact else None)
        return centred[:, :-1], doubt


@dataclass
class _State:
    mean: Floats
    axes: Floats  # more of them than are above the noise, so that the subspace can grow
    variances: Floats
    noise: float

    @property
    def factors(self) -> Factors:
        return Factors.of(self.axes, self.variances, self.noise)

    def signal_times(self, vectors: Floats) -> Floats:
        return ((vectors @ self.axes.T) * (self.variances - self.noise)) @ self.axes


class Expectation:
    """Runs the iteration; then gives the filled rows, their summary, and the doubt that remains."""

    def __init__(
        self,
        summary: Summary,
        rows: Matrix | None,
        observed: Observed,
        others: Pieces[Incomplete],
        most: int | None,
    ) -> None:
        """`rows` are the complete ones, with this `summary`. `most` components will be kept, if known."""
        self._summary, self._complete = summary, rows
        self._weight, count = summary.weight + observed.row_weight, summary.count + observed.rows
        self.empty = observed.weight + summary.weight == 0
        self._absent = (observed.row_weight - observed.weight) * ~self.empty
        self._base = _standardizer(summary, observed, others)
        assert self._base.factor is not None
        self._factor = self._base.factor
        self._varies = self._factor > 0
        _, self._rows = others.sift(partial(_prepare, standardizer=self._base), operator.add)
        width, size = len(self.empty), int(self._varies.sum())
        self._size, self._freedom = size, max(self._weight, count) - 1
        # Each row's own covariance is affordable where the gaps in a row are few.
        self._exact = width <= 500 and observed.gap_squares / observed.rows <= 4 * width + 150
        if not self._exact:
            seen = 1 - self._absent.sum() / (self._weight * width)
            size = min(size, count, max(16, most + 6) if most else max(16, min(128, int(size * seen / 2))))
        self._state = self._start(size)
        self.iterations, self.converged = 0, not self._size
        self._iterate()

    def _start(self, size: int) -> _State:
        if size == self._size:
            axes = np.eye(len(self._varies))[self._varies]
        else:
            noise = np.random.default_rng(0).standard_normal((size, len(self._varies))) * self._varies
            axes = np.linalg.qr(noise.T)[0].T
        return _State(np.zeros(len(self._varies)), axes, np.ones(size), 1.0)

    def _iterate(self) -> None:
        before = np.inf
        while not self.converged and self.iterations < MOST_ITERATIONS:
            old, self._state = self._state, self._step(self._state)
            self.iterations += 1
            change = self._change(old, self._state)
            rate = min(change / before, 0.95) if before else 0
            self.converged = self.iterations > 2 and change * max(rate, 0.5) / (1 - rate) < TOLERANCE
            before = change

    def _change(self, old: _State, new: _State) -> float:
        """Roughly how far a filled cell has moved, relative to the noise."""
        moved = (new.signal_times(new.axes) - old.signal_times(new.axes)) / np.sqrt(new.variances)[:, None]
        squares = (np.square(moved).sum() + np.square(new.mean - old.mean).sum()) / self._size
        return float(np.sqrt(squares / new.noise) + abs(np.sqrt(old.noise / new.noise) - 1) / 4)

    def _about(self, mean: Floats) -> Standardizer:
        base = self._base
        return Standardizer(base.mean, mean * base.spread, base.factor, base.spread)

    def _step(self, state: _State) -> _State:
        factors, axes = state.factors, state.axes
        work = partial(_expected_sums, mean=state.mean, factors=factors, axes=axes, exact=self._exact)
        sums, squares, product, exact = self._rows.fold(work, _add_each)
        doubt = self._doubt(factors, exact)
        squares, product = squares + doubt.variances.sum(), product + doubt.times(axes)
        if self._complete is not None:
            about, summary = self._about(state.mean), self._summary
            away = ((summary.shift - about.mean) + (summary.offset - about.remainder)) * self._factor
            moments = replace(summary, scatter=summary.diagonal)
            sums, squares = sums + summary.weight * away, squares + gram_of(moments, about).sum()
            product = product + self._complete.normal_product(about, axes, False)
        step = sums / self._weight
        product = product / self._weight - np.outer(axes @ step, step)
        values, axes = _nystrom(axes, product)
        variances, noise = _denoised(values, squares / self._weight - step @ step, self._size, self._freedom)
        return _State(state.mean + step, axes, variances, noise)

    def _doubt(self, factors: Factors, exact: Any) -> Doubt:
        """Without each row's own covariance, that of a row which lacks the average share of every column."""
        shrunk, absent = factors.shrunk[:-1], self._absent * self._varies
        if self._exact:
            return Doubt(self._base.spread, absent, shrunk.T, exact * self._varies * self._varies[:, None])
        rates = absent / self._weight
        values, vectors = np.linalg.eigh(np.eye(shrunk.shape[1]) - (shrunk.T * rates) @ shrunk)
        whitened = (vectors / np.sqrt(np.maximum(values, _LEAST_NOISE))).T @ shrunk.T
        leverage = np.square(whitened).sum(axis=0)
        own = 1 + leverage / np.maximum(1 - (1 - rates) * leverage, factors.noise / (1 + factors.noise))
        shared = whitened * rates * np.sqrt(factors.noise * self._weight)
        return Doubt(self._base.spread, factors.noise * absent * (own - rates * leverage), shared)

    @property
    def standardizer(self) -> Standardizer:
        """With `factors`, what `fill` needs."""
        return self._about(self._state.mean)

    @property
    def factors(self) -> Factors:
        return self._state.factors

    def doubt(self) -> Doubt:
        exact = None
        if self._exact:
            state = self._state
            exact = self._rows.fold(
                lambda rows: rows.completed(state.mean, state.factors, True)[1], operator.add
            )
        return self._doubt(self.factors, exact)

    def summary(self) -> Summary:
        """The expected summary of all rows, with the whole scatter matrix."""
        state, about, exact = self._state, self.standardizer, self._exact

        def work(rows: _Rows) -> tuple[Summary, Any]:
            filled, doubt = rows.completed(state.mean, state.factors, exact)
            with np.errstate(all="ignore"):
                return local_matrix(filled, rows.weights).summarize(full=True), doubt if exact else 0

        filled, summed = self._rows.fold(work, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]))
        offset = about.remainder + (filled.shift + filled.offset) * about.spread
        unit = np.where(self._varies, about.spread, 1)
        filled = replace(filled.in_units(None), shift=about.mean, offset=offset, unit=unit)
        return self._doubt(self.factors, summed).added_to(filled.merge(self._summary))


def _standardizer(summary: Summary, observed: Observed, others: Pieces[Incomplete]) -> Standardizer:
    """The mean and the standard deviation of each column's observed cells."""
    weight = np.maximum(observed.weight + summary.weight, 1e-300)
    seen, centre = observed.weight > 0, summary.shift + summary.offset
    mean = np.where(seen, np.clip(observed.mean, observed.least, observed.most), centre)
    mean += (centre - mean) * (summary.weight / weight) if summary.count else 0
    reach = np.where(seen, np.maximum(observed.most - mean, mean - observed.least), 0)
    whole = np.hypot(summary.spread, centre - mean) if summary.count else np.zeros_like(mean)
    unit = np.maximum(reach, whole)
    unit[unit == 0] = 1

    def squares(rows: Incomplete) -> Floats:
        deviations = np.square(((rows.values - mean) / unit).astype(np.float64, copy=False))
        total: Floats = rows.weights @ np.fmax(deviations, 0, out=deviations)
        return total

    spread = unit * np.sqrt(
        (others.fold(squares, operator.add) + summary.weight * np.square(whole / unit)) / weight
    )
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return Standardizer(mean, np.zeros_like(mean), factor, spread)


def _prepare(rows: Incomplete, standardizer: Standardizer) -> tuple[int, _Rows]:
    gaps = np.isnan(rows.values)
    padded = padded_rows(rows.values, gaps, standardizer)
    return 0, _Rows(padded, Pattern(gaps & (standardizer.spread > 0)), rows.weights)


def _expected_sums(
    rows: _Rows, *, mean: Floats, factors: Factors, axes: Floats, exact: bool
) -> tuple[Any, ...]:
    filled, doubt = rows.completed(mean, factors, exact)
    product = ((filled @ axes.T).T * rows.weights) @ filled
    return rows.weights @ filled, rows.weights @ np.vecdot(filled, filled), product, doubt if exact else 0


def _add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, first, second))


def _nystrom(axes: Floats, product: Floats) -> tuple[Floats, Floats]:
    """Eigenpairs of a matrix from its product with orthonormal axes: exact once they span its leading ones."""
    values, vectors = np.linalg.eigh(product @ axes.T)
    if len(axes) == np.count_nonzero(axes.any(axis=0)):
        return np.maximum(values[::-1], 0), vectors.T[::-1] @ axes
    ridge = 1e-13 * values[-1] - min(values[0], 0)
    root = (vectors / np.sqrt(values + ridge)).T @ (product + ridge * axes)
    turned, sigma, _ = np.linalg.svd(root.T, full_matrices=False)
    return np.maximum(np.square(sigma) - ridge, 0), turned.T


def _denoised(values: Floats, total: float, size: int, freedom: float) -> tuple[Floats, float]:
    """Lower the eigenvalues within the Marchenko-Pastur bulk to the level of the noise, and find that level."""
    bulk = (1 + (size / freedom) ** 0.5) ** 2 - 1
    noise = max(total / size, _LEAST_NOISE)
    for _ in range(100):
        kept = np.clip(2 * (values / noise - 1) / bulk - 1.5, 0, 1)  # gradual, so that the iteration settles
        rank = kept.sum()
        level = (total - kept @ values) / (max(size - rank, 1) * max(1 - rank / freedom, 0.1))
        level = max(float(level), _LEAST_NOISE)
        if level > noise * (1 - 1e-6):
            break
        noise = level
    return noise + kept * (values - noise), noise
