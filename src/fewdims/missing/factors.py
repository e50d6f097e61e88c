"""The working model for wide or very gappy data: factor analysis, fitted by variational EM.

A cell is wⱼᵀzᵢ + μⱼ + noise of variance ψⱼ, with scores zᵢ ~ N(0, I) and loadings wⱼ ~ N(0, Ω). Scores and
loadings both keep their uncertainty, so a column with few cells cannot be learnt by heart. With ε =
LEAST_VARIANCE, nⱼ cells in column j, τ the harmonic mean of the ψⱼ and κ = `noise_prior`, the objective is

    the lower bound on the log-evidence of the observed cells − κ/2 · Σⱼ log(ψⱼ/τ) − ε/2 · Σⱼ nⱼ/ψⱼ.

It also decides the number of factors.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from fewdims.data.cells import (
    product_at,
)
from fewdims.machine.arrays import Floats, Numbers, Positions
from fewdims.missing.expected import GapCovariance, root_of
from fewdims.missing.iteration import Optimum, maximize
from fewdims.missing.regression import Regression
from fewdims.missing.sample import (
    LEAST_VARIANCE,
    Observations,
    StandardizedRows,
    add_each,
    batches,
    invert,
)

_ROUGHLY = 10  # times the tolerance, while factors are still being added
_FEWEST_AT_FIRST = 3
_BEYOND_NOISE = 4  # times their uncertainty: loadings that were fitted to noise stay below about this
_MANY = 16
_POWER_STEPS = 4
_TRACY_WIDOM = 0.98  # its 95th percentile


@cache
def _triangle(size: int) -> tuple[Positions, Positions, Positions]:
    """The rows and columns of a triangle's entries, and each entry's place among them."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), np.intp)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places


def _packed(matrices: Numbers) -> Numbers:
    """Symmetric matrices as their lower triangles, which halves the largest products and arrays."""
    size = matrices.shape[-1]
    rows, columns, _ = _triangle(size)
    return np.asarray(matrices.reshape(len(matrices), -1).take(rows * size + columns, axis=1))


def _unpacked(triangles: Floats) -> Floats:
    return np.asarray(triangles.take(_triangle(math.isqrt(2 * triangles.shape[-1]))[2], axis=-1))


def _outer(vectors: Floats) -> Floats:
    rows, columns, _ = _triangle(vectors.shape[1])
    products: Floats = vectors.take(rows, axis=1) * vectors.take(columns, axis=1)
    return products


@dataclass(frozen=True)
class FactorModel:
    """The column's mean is the last of its loadings, and a row's last score is 1."""

    loadings: Floats  # d × (r + 1)
    covariances: Floats  # of each column's loadings, packed
    log_determinant: float  # of all those
    noise: Floats

    @property
    def rank(self) -> int:
        return int(self.loadings.shape[1]) - 1

    def vector(self) -> Floats:
        return np.append(np.log(self.noise), self.loadings)

    def at(self, vector: Floats) -> "FactorModel":
        width = len(self.noise)
        noise = np.maximum(np.exp(vector[:width]), LEAST_VARIANCE)
        return replace(self, loadings=vector[width:].reshape(width, -1), noise=noise)

    @cached_property
    def information(self) -> Floats:
        """What a cell of each column adds to the precision of its row's scores, packed."""
        information = np.empty_like(self.covariances)
        for part in batches(len(information), self.rank + 1):
            information[part] = (_outer(self.loadings[part]) + self.covariances[part]) / self.noise[
                part, None
            ]
        return information

    def posterior(self, information: Floats, pulls: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows' scores, their packed covariances, and each row's term of the objective."""
        rank, square = self.rank, self.rank * (self.rank + 1) // 2
        centred, scores = pulls[:, :-1] - information[:, square:-1], np.ones_like(pulls)
        covariances, terms = np.zeros(information.shape), np.empty(len(pulls))
        for part in batches(len(pulls), rank):
            systems = _unpacked(information[part, :square]) + np.eye(rank)
            solved, inverses, determinants = _solve(systems, centred[part])
            scores[part, :-1], covariances[part, :square] = solved, _packed(inverses)
            # In this form an error in the scores counts only with its square.
            terms[part] = np.vecdot(solved, 2 * centred[part] - _times(systems, solved)) - determinants
        terms -= information[:, -1]
        return scores, covariances, terms / 2 + pulls[:, -1]

    def _posterior_of(self, rows: StandardizedRows) -> tuple[Floats, Floats, Floats]:
        pulls = rows.times(self.loadings / self.noise[:, None])
        return self.posterior(rows.sums_by_row(self.information), pulls)

    def predict(self, rows: StandardizedRows) -> Floats:
        return product_at(rows.gaps, self._posterior_of(rows)[0], self.loadings)

    def regression(self, sample: Observations) -> Regression:
        """The uncertainty of the loadings shrinks every row's scores as it does those of an average row."""
        doubt = _unpacked((sample.observed / sample.size / self.noise) @ self.covariances)
        root = np.linalg.cholesky(np.eye(self.rank) + doubt[:-1, :-1])
        loadings = np.linalg.solve(root, self.loadings[:, :-1].T).T
        mean = self.loadings[:, -1] - loadings @ np.linalg.solve(root, doubt[:-1, -1])
        return Regression.of_factors(sample.units, mean, loadings, self.noise)

    def statistics(self, rows: StandardizedRows) -> tuple[Floats, ...]:
        """Weighted sums of zzᵀ over all rows and over each column's, of xz, and of the objective's terms."""
        scores, products, terms = self._posterior_of(rows)
        products += _outer(scores)
        products *= rows.weights[:, None]
        cross = rows.transposed_times(scores * rows.weights[:, None])
        return products.sum(axis=0), rows.sums_by_column(products), cross, rows.weights @ terms

    def gap_covariance(self, sample: Observations) -> GapCovariance:
        """What the scores' uncertainty adds off the diagonal is a Nyström approximation."""
        total, by_column, products = sample.incomplete.reduce(self._uncertainty, add_each)
        shared = _times(_unpacked(by_column), self.loadings)
        variances = self.noise * products[:, -1] + np.vecdot(shared, self.loadings)
        variances += _inner(products, self.covariances)
        shared = np.linalg.solve(np.linalg.cholesky(_unpacked(total)[:-1, :-1]), shared[:, :-1].T)
        own, along = self._along_loadings(sample)
        diagonal = np.maximum(variances - np.square(shared).sum(axis=0) - own, 0)
        return GapCovariance(diagonal, np.concatenate([shared, along]))

    def _uncertainty(self, rows: StandardizedRows) -> tuple[Floats, ...]:
        """Weighted sums of the scores' covariances over all rows and over each column's gaps, and of zzᵀ."""
        scores, covariances, _ = self._posterior_of(rows)
        covariances *= rows.weights[:, None]
        products = covariances + _outer(scores) * rows.weights[:, None]
        return covariances.sum(axis=0), rows.gaps.T @ covariances, rows.gaps.T @ products

    def _along_loadings(self, sample: Observations) -> tuple[Floats, Floats]:
        """Each column's variance from the uncertainty of its loadings, and a root that lays it along them.

        Posterior means are shorter than the loadings themselves. As in the constrained Bayes estimate of
        Louis, this restores their sum of squares, and with it the leading eigenvalues.
        """
        weights = np.square(1 - sample.observed / sample.size) * sample.size / sample.per_weight
        own = weights * self.covariances[:, _triangle(self.rank)[2].diagonal()].sum(axis=1)
        root = root_of(_unpacked(weights @ self.covariances)[:-1, :-1])
        left, _, right = np.linalg.svd(self.loadings[:, :-1] * np.sqrt(own)[:, None], full_matrices=False)
        return own, root @ (left @ right).T * (own > 0)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _solve(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """The solutions, inverses and log-determinants. Data with next to no noise needs the refinement."""
    inverses, determinants = invert(matrices)
    solutions = _times(inverses, vectors)
    return solutions + _times(inverses, vectors - _times(matrices, solutions)), inverses, determinants


def _inner(first: Floats, second: Floats) -> Floats:
    """The trace of the product of each pair of packed matrices."""
    rows, columns, _ = _triangle(math.isqrt(2 * first.shape[1]))
    traces: Floats = np.einsum("ij,ij,j->i", first, second, 2.0 - (rows == columns))
    return traces


def fit_factors(sample: Observations, most: int) -> Optimum[FactorModel]:
    """Start from the observed cells' spectrum. Add factors, then remove some, while the objective rises."""
    width, counts = sample.width, sample.observed
    plain = FactorModel(np.zeros((width, 1)), 1 / counts[:, None], -np.log(counts).sum(), np.ones(width))
    # A factor that the spectrum hides may still prove itself, but none can grow from nothing.
    start, standing_out = _enlarged(sample, plain, most, _FEWEST_AT_FIRST)
    if standing_out >= _MANY:
        # Structure then spills into the noise, and factors follow the components only if that is about equal.
        sample = replace(sample, noise_prior=2 * sample.size)
    best = _fitted(sample, start, _ROUGHLY if start.rank < most else 1)
    if start.rank < most:
        best = _changed(sample, best, lambda model: _enlarged(sample, model, most, 0)[0], _ROUGHLY)
        last = _fitted(sample, best.parameters, 1)
        best = replace(last, objectives=best.objectives + last.objectives[1:], steps=best.steps + last.steps)
    return _changed(sample, best, partial(_reduced, standing_out=standing_out), 1)


def _changed(
    sample: Observations,
    best: Optimum[FactorModel],
    change: Callable[[FactorModel], FactorModel],
    slack: float,
) -> Optimum[FactorModel]:
    """Change the number of factors and fit again, for as long as the objective rises."""
    while (changed := change(best.parameters)).rank != best.parameters.rank:
        trial = _fitted(sample, changed, slack)
        steps = best.steps + trial.steps
        if trial.objectives[-1] <= best.objectives[-1]:
            return replace(best, steps=steps)
        best = replace(trial, objectives=(*best.objectives, trial.objectives[-1]), steps=steps)
    return best


def _reduced(model: FactorModel, standing_out: int) -> FactorModel:
    """The model without its least certain factor, if that one could be noise."""
    # The bound understates the evidence of very gappy data, so a last factor that stood out is kept.
    if model.rank <= min(standing_out, 1):
        return model
    means, unknown = model.loadings[:, :-1], _unpacked(model.covariances.sum(axis=0))[:-1, :-1]
    directions = np.linalg.eigh(means.T @ means + unknown)[1]
    known = np.square(means @ directions).sum(axis=0) / np.vecdot(directions.T @ unknown, directions.T)
    on_trial = standing_out < model.rank <= _FEWEST_AT_FIRST
    if standing_out and known.min() > (_BEYOND_NOISE if on_trial else 1):
        return model
    kept = np.pad(np.delete(directions, known.argmin(), axis=1), (0, 1))
    kept[-1, -1] = 1
    covariances = kept.T @ _unpacked(model.covariances) @ kept
    log_determinant = float(np.linalg.slogdet(covariances)[1].sum())
    return FactorModel(model.loadings @ kept, _packed(covariances), log_determinant, model.noise)


def _fitted(sample: Observations, start: FactorModel, slack: float) -> Optimum[FactorModel]:
    return maximize(partial(_step, sample), start, slack * sample.tolerance(sample.width * (start.rank + 2)))


def _complete_statistics(sample: Observations, model: FactorModel) -> tuple[Floats, ...]:
    """Complete rows share one covariance of their scores, which are linear in their cells."""
    count, mean, pulling = sample.complete_size, sample.complete_mean, model.loadings / model.noise[:, None]
    information = model.information.sum(axis=0, keepdims=True)
    scores, covariances, terms = model.posterior(information, (mean @ pulling)[None])
    system, slopes = _unpacked(information[0])[:-1, :-1] + np.eye(model.rank), np.zeros(pulling.shape)
    slopes[:, :-1] = np.linalg.solve(system, pulling[:, :-1].T).T
    spread = sample.complete_product(slopes) - count * np.outer(mean, mean @ slopes)
    squares = slopes.T @ spread
    products = (count * (_outer(scores) + covariances) + _packed(squares[None]))[0]
    cross = count * np.outer(mean, scores[0]) + spread
    varying = np.vdot(pulling, spread) - np.vdot(system, squares[:-1, :-1]) / 2
    return products, products, cross, count * terms[0] + varying


def _step(sample: Observations, model: FactorModel) -> tuple[float, FactorModel]:
    sums = tuple(total * sample.per_weight for total in sample.incomplete.reduce(model.statistics, add_each))
    if sample.moments.count:
        sums = add_each(sums, _complete_statistics(sample, model))
    moments, products, cross, terms = sums
    width, counts, noise = sample.width, sample.observed, model.noise
    prior, typical_noise = _unpacked(noise @ model.information)[:-1, :-1] / width, 1 / np.mean(1 / noise)
    inverse, prior_determinant = invert(prior[None])
    deviance = (
        counts @ ((1 + LEAST_VARIANCE) / noise + np.log(noise))
        + width * prior_determinant[0]
        - model.log_determinant
        + sample.noise_prior * np.log(noise / typical_noise).sum()
    )
    prior_precision, change = (
        np.pad(inverse[0], (0, 1)),
        _expansion(_unpacked(moments) / sample.size),
    )
    loadings, covariances, misfit = np.empty(cross.shape), np.empty(products.shape), np.empty(width)
    log_determinant = 2 * width * np.linalg.slogdet(change)[1]
    for part in batches(width, model.rank + 1):
        squares, own_noise = _unpacked(products[part]), noise[part, None]
        systems = squares / own_noise[:, None] + prior_precision
        slopes, inverses, determinants = _solve(systems, cross[part] / own_noise)
        misfit[part] = np.vecdot(slopes, _times(squares, slopes) - 2 * cross[part])
        misfit[part] += counts[part] + np.einsum("iab,iab->i", squares, inverses)
        loadings[part], covariances[part] = slopes @ change, _packed(change.T.copy() @ inverses @ change)
        log_determinant -= determinants.sum()
    noise = (np.maximum(misfit, 0) + sample.noise_prior * typical_noise + LEAST_VARIANCE * counts) / (
        counts + sample.noise_prior
    )
    return float(terms - deviance / 2), FactorModel(loadings, covariances, float(log_determinant), noise)


def _expansion(moments: Floats) -> Floats:
    """Parameter expansion, which saves most steps: the scores' moments move into the loadings."""
    mean, change = moments[-1, :-1], np.eye(len(moments))
    values, vectors = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean, mean))
    change[:-1, :-1], change[:-1, -1] = (vectors * np.sqrt(values)) @ vectors.T, mean
    return change


def _enlarged(sample: Observations, model: FactorModel, most: int, fewest: int) -> tuple[FactorModel, int]:
    """The model with a factor for each direction in which its residuals vary more than noise would.

    Also gives the number of directions that noise would reach in under 5% of tables.
    """
    rank, width, noise = model.rank, sample.width, model.noise
    room = min(most - rank, max(rank, 32))
    if room <= 0 or np.median(noise) < 100 * LEAST_VARIANCE:  # the residuals are next to nothing
        return model, 0
    values, vectors = _residual_spectrum(sample, model, min(room + 4, width - rank))
    edge = (1 + (width / sample.size) ** 0.5) ** 2  # of the Marchenko–Pastur law
    margin = _TRACY_WIDOM * (edge / sample.size) ** 0.5 * (sample.size**-0.5 + width**-0.5) ** (1 / 3)
    standing_out = int(np.count_nonzero(values > edge + margin))
    count = int(np.count_nonzero(values > edge))
    if standing_out >= _MANY and not rank:
        # They leave less for noise than the columns' whole variance, and a fit in two stages is dear.
        count = int(np.count_nonzero(values > edge * (1 - values[:standing_out].sum() / width) + margin))
    count = min(max(count, fewest), room)
    if not count:
        return model, 0
    strengths = np.maximum(values[:count] - edge**0.5, 0.1) * sample.size / sample.observed.mean()
    new = vectors[:, :count] * np.sqrt(np.outer(noise, strengths))
    variances = 1 / ((sample.observed / noise)[:, None] + 1 / np.square(new).mean(axis=0))
    places = _triangle(count + rank + 1)[2]
    covariances = np.zeros((width, places.max() + 1))
    covariances[:, places.diagonal()[:count]] = variances
    covariances[:, _packed(places[None, count:, count:])[0]] = model.covariances
    log_determinant = model.log_determinant + float(np.log(variances).sum())
    noise = np.maximum(noise - np.square(new).sum(axis=1), noise / 4)
    return FactorModel(np.hstack([new, model.loadings]), covariances, log_determinant, noise), standing_out


def _residual_spectrum(sample: Observations, model: FactorModel, count: int) -> tuple[Floats, Floats]:
    """Leading eigenpairs of the residuals' correlations, with 0 in the gaps, by subspace iteration."""
    scale = 1 / np.sqrt(sample.observed * model.noise)[:, None]
    known = np.linalg.qr(model.loadings[:, :-1] * scale)[0]
    sums, filled = sample.incomplete.reduce_and_keep(partial(_filled, model), operator.add)
    mean = (sums * sample.per_weight + sample.complete_size * sample.complete_mean) / sample.size
    product = np.random.default_rng(0).standard_normal((sample.width, count))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(product - known @ (known.T @ product))[0]
        scaled = basis * scale
        product = sample.per_weight * filled.reduce(partial(_normal_product, scaled), operator.add)
        product += sample.complete_product(scaled) - sample.size * np.outer(mean, mean @ scaled)
        product *= scale
    values, vectors = np.linalg.eigh(basis.T @ product)
    return values[::-1], basis @ vectors[:, ::-1]


def _filled(model: FactorModel, rows: StandardizedRows) -> tuple[Floats, StandardizedRows]:
    rows = rows.filled(model.predict(rows))
    return rows.transposed_times(rows.weights[:, None])[:, 0], rows


def _normal_product(matrix: Floats, rows: StandardizedRows) -> Floats:
    return rows.transposed_times(rows.times(matrix) * rows.weights[:, None])
