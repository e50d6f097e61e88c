"""The mean and covariance of data with gaps, by expectation-maximisation.

The working model does not depend on keeping few components. With many rows and few gaps in each it is the
full Gaussian; otherwise it is probabilistic PCA, with as many factors as stand above sampling noise.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.gaps.conditional import Factors, Pattern, complete, padded_rows
from fewdims.gaps.doubt import Doubt
from fewdims.gaps.gaussian import LEAST_NOISE, Gaussian, denoised, nystrom
from fewdims.gaps.sifting import Incomplete, Observed, observed_moments
from fewdims.matrices import Matrix, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summarized import gram_of
from fewdims.matrices.summary import Floats, Summary
from fewdims.matrices.threads import own_threads

MOST_ITERATIONS = 500


@dataclass
class _Rows:
    """Incomplete rows, standardised once and for all."""

    padded: Floats
    present: NDArray[np.bool_]
    pattern: Pattern
    weights: Floats

    @classmethod
    def prepare(cls, rows: Incomplete, standardizer: Standardizer) -> "tuple[int, _Rows]":
        gaps = np.isnan(rows.values)
        padded, pattern = (
            padded_rows(rows.values, gaps, standardizer),
            Pattern(gaps & (standardizer.spread > 0)),
        )
        return 0, cls(padded, np.pad(~gaps, ((0, 0), (0, 1))), pattern, rows.weights)

    @property
    def nbytes(self) -> int:
        return self.padded.nbytes + self.present.nbytes + self.pattern.nbytes

    def completed(self, mean: Floats, factors: Factors, exact: bool) -> tuple[Floats, Any]:
        """The rows less the mean, filled; and if `exact`, their gaps' summed covariance, else 0."""
        centred = self.padded - np.append(mean, 0)
        centred *= self.present
        doubt = complete(centred, self.pattern, factors, self.weights if exact else None)
        return centred[:, :-1], doubt if exact else 0

    def sums(self, mean: Floats, factors: Factors, exact: bool, axes: Floats) -> tuple[Any, ...]:
        filled, doubt = self.completed(mean, factors, exact)
        product = ((filled @ axes.T).T * self.weights) @ filled
        return self.weights @ filled, np.einsum("i,ij,ij->j", self.weights, filled, filled), product, doubt

    def summary(self, mean: Floats, factors: Factors, exact: bool) -> tuple[Summary, Any]:
        filled, doubt = self.completed(mean, factors, exact)
        with np.errstate(all="ignore"):
            return local_matrix(filled, self.weights).summarize(full=True), doubt


class Expectation:
    """Runs the iteration; then gives what fills the rows, their summary, and the doubt that remains."""

    def __init__(
        self,
        summary: Summary,
        rows: Matrix | None,
        observed: Observed,
        others: Pieces[Incomplete],
        most: int | None,
        scaled: bool,
    ) -> None:
        """`rows` are the complete ones, with this `summary`. `most` components will be kept, if known."""
        self._summary, self._complete = summary, rows
        self._weight = summary.weight + observed.row_weight
        self.empty = observed.weight + summary.weight == 0
        self._absent = (observed.row_weight - observed.weight) * ~self.empty
        mean, spread = observed_moments(summary, observed, others)
        self._varies, width = spread > 0, len(spread)
        self._size = size = int(self._varies.sum())
        count = max(summary.weight, summary.count) + observed.evidence
        self._freedom = max(count - 1, 1)
        # Each row's own covariance is affordable where the gaps in a row are few.
        self._exact = width <= 500 and observed.gap_squares / observed.rows <= (400 if width <= 100 else 60)
        self._full = self._exact and self._freedom >= 8 * size
        units = spread
        if size and not self._exact:
            seen = 1 - self._absent.sum() / (self._weight * width)
            affordable = min(128, int(size * seen / 2)) if most is None else most + max(6, min(most, 50) // 2)
            size = min(size, int(count), max(affordable, size // 2 if size <= 100 else 16))
            # Few factors are best spent in the caller's own units, if those are at all alike.
            typical = np.median(spread[self._varies])
            if most is not None and not scaled and spread.max() < 30 * typical:
                units = typical * self._varies
        self._factor = np.divide(1, units, out=np.zeros_like(units), where=self._varies)
        self._unexplained = np.square(spread * self._factor)  # each column's variance beyond the factors
        self._base = Standardizer(mean, np.zeros(width), self._factor, units)
        _, self._rows = others.sift(partial(_Rows.prepare, standardizer=self._base), operator.add)
        self._model = Gaussian.start(self._varies, size)
        self.iterations, self.converged = 0, not self._size
        with own_threads():
            if self._full and self._size and max(summary.weight, summary.count) >= 3 * size + 2:
                # From mean filling, a column that is absent over a long stretch takes thousands of steps.
                self._model = self._maximized(self._model, summary.weight, 0, 0, 0)
            self._iterate()

    def _iterate(self) -> None:
        changes: list[float] = []  # since the last leap
        while not self.converged and self.iterations < MOST_ITERATIONS:
            old, self._model = self._model, self._step(self._model)
            self.iterations += 1
            changes.append(self._model.distance(old, self._size))
            if len(changes) < 3:
                continue
            self.converged = changes[-1] < self._tolerance()
            # Steps that shrink at a steady rate add up to a geometric series, whose end is known (Aitken).
            earlier, rate = (later / (first or 1) for first, later in pairwise(changes[-3:]))
            if not self.converged and 0.3 < rate < 1 and abs(rate - earlier) < 0.3 * (1 - rate) + 0.01:
                self._model, changes = self._model.beyond(old, min(rate / (1 - rate), 30)), []

    def _tolerance(self) -> float:
        """A step is negligible beside the sampling error that complete data would have."""
        rank = np.count_nonzero(self._model.variances > self._model.noise)
        return float(np.clip(0.1 * np.sqrt((rank + 1) / self._freedom), 1e-3, 2e-2))

    def _about(self, mean: Floats) -> Standardizer:
        return replace(self._base, remainder=mean * self._base.spread)

    def _fold(self, work: Any, merge: Any, model: Gaussian, **more: Any) -> Any:
        return self._rows.fold(
            partial(work, mean=model.mean, factors=model.factors, exact=self._exact, **more), merge
        )

    def _step(self, model: Gaussian) -> Gaussian:
        sums, squares, product, summed = self._fold(_Rows.sums, _add_each, model, axes=model.axes)
        doubt = self._doubt(model.factors, summed)
        squares, product = squares + doubt.variances, product + doubt.times(model.axes)
        return self._maximized(model, self._weight, sums, squares, product)

    def _maximized(self, model: Gaussian, weight: float, sums: Any, squares: Any, product: Any) -> Gaussian:
        """The model that best fits the complete rows together with others that have these sums."""
        if self._complete is not None:
            about, summary = self._about(model.mean), self._summary
            away = ((summary.shift - about.mean) + (summary.offset - about.remainder)) * self._factor
            sums = sums + summary.weight * away
            squares = squares + gram_of(replace(summary, scatter=summary.diagonal), about)
            product = product + self._complete.normal_product(about, model.axes, False)
        step = sums / weight
        values, axes = nystrom(model.axes, product / weight - np.outer(model.axes @ step, step))
        columns = squares / weight - np.square(step)
        variances, noise = denoised(values, columns.sum(), self._size, self._freedom)
        if self._full:  # only a floor, which sinks as the rows grow, keeps null directions invertible
            variances = np.maximum(values, max(noise * self._size / self._freedom, LEAST_NOISE))
            noise = float(variances[-1])
        self._unexplained = np.maximum(columns - (variances - noise) @ np.square(axes), 0)
        return Gaussian(model.mean + step, axes, variances, noise)

    def _doubt(self, factors: Factors, summed: Any) -> Doubt:
        """Without each row's own covariance, that of a row which lacks the average share of every column."""
        units, shrunk, absent = self._base.spread, factors.shrunk[:-1], self._absent * self._varies
        if self._exact:
            return Doubt(units, absent, shrunk.T, summed)
        rates = absent / self._weight
        values, vectors = np.linalg.eigh(np.eye(shrunk.shape[1]) - (shrunk.T * rates) @ shrunk)
        whitened = (vectors / np.sqrt(np.maximum(values, LEAST_NOISE))).T @ shrunk.T
        leverage = np.square(whitened).sum(axis=0)
        own = 1 + leverage / np.maximum(1 - (1 - rates) * leverage, factors.noise / (1 + factors.noise))
        noise = self._unexplained
        return Doubt(
            units, noise * absent * (own - rates * leverage), whitened * rates * np.sqrt(noise * self._weight)
        )

    @property
    def standardizer(self) -> Standardizer:
        """With `factors`, what `fill` needs."""
        return self._about(self._model.mean)

    @property
    def factors(self) -> Factors:
        return self._model.factors

    def doubt(self) -> Doubt:
        summed = (
            self._fold(_Rows.sums, _add_each, self._model, axes=self._model.axes)[3] if self._exact else 0
        )
        return self._doubt(self.factors, summed)

    def summary(self) -> Summary:
        """The expected summary of all rows, with the whole scatter matrix."""
        filled, summed = self._fold(_Rows.summary, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]), self._model)
        about = self.standardizer
        offset = about.remainder + (filled.shift + filled.offset) * about.spread
        unit = np.where(self._varies, about.spread, 1)
        filled = replace(filled.in_units(None), shift=about.mean, offset=offset, unit=unit)
        return self._doubt(self.factors, summed).added_to(filled.merge(self._summary))


def _add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, first, second))
