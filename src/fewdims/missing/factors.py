"""The working model for wide or very gappy data: factor analysis, fitted by variational EM.

A cell is wⱼᵀzᵢ + μⱼ + noise of variance ψⱼ, with scores zᵢ ~ N(0, I) and loadings wⱼ ~ N(0, Ω). Scores and
loadings both keep their uncertainty, so a column with few cells cannot be learnt by heart. With κ =
PRIOR_ROWS, ε = LEAST_VARIANCE, nⱼ cells in column j and τ the harmonic mean of the ψⱼ, the objective is

    the lower bound on the log-evidence of the observed cells − κ/2 · Σⱼ log(ψⱼ/τ) − ε/2 · Σⱼ nⱼ/ψⱼ.

It also decides the number of factors.
"""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewdims.matrices.summary import Floats
from fewdims.missing.expected import GapCovariance
from fewdims.missing.iteration import Optimum, maximize
from fewdims.missing.rows import LEAST_VARIANCE, PRIOR_ROWS, Rows, Sample, add_each, invert

# For each parameter. Sampling error alone is worth 0.5.
TOLERANCE = 1e-2
_POWER_STEPS = 4


@dataclass(frozen=True)
class FactorModel:
    """The column's mean is the last of its loadings, and a row's last score is 1."""

    loadings: Floats  # d × (r + 1)
    covariances: Floats  # of each column's loadings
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
        """What a cell of each column adds to the precision of its row's scores, flattened."""
        products = self.loadings[:, :, None] * self.loadings[:, None, :]
        products += self.covariances
        products /= self.noise[:, None, None]
        return products.reshape(len(products), -1)

    def posterior(self, information: Floats, pulls: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows' scores, their covariances, and each row's term of the objective."""
        information = information.reshape(len(pulls), self.rank + 1, self.rank + 1)
        covariances, determinants = invert(information[:, :-1, :-1] + np.eye(self.rank))
        centred, scores = pulls[:, :-1] - information[:, -1, :-1], np.ones_like(pulls)
        scores[:, :-1] = (covariances @ centred[:, :, None])[:, :, 0]
        terms = np.vecdot(centred, scores[:, :-1]) - determinants - information[:, -1, -1]
        return scores, covariances, terms / 2 + pulls[:, -1]

    def _posterior_of(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        pulls = rows.times(self.loadings / self.noise[:, None])
        return self.posterior(rows.sums_by_row(self.information), pulls)

    def predict(self, rows: Rows) -> Floats:
        return rows.at_gaps(self._posterior_of(rows)[0], self.loadings)

    def statistics(self, rows: Rows) -> tuple[Floats, ...]:
        """Weighted sums of zzᵀ over all rows and over each column's, of xz, and of the objective's terms."""
        scores, covariances, terms = self._posterior_of(rows)
        products = _second_moments(scores, covariances, rows.weights)
        cross = rows.transposed_times(scores * rows.weights[:, None])
        return products.sum(axis=0), rows.sums_by_column(products), cross, rows.weights @ terms

    def gap_covariance(self, sample: Sample) -> GapCovariance:
        """Exact on the diagonal. Off it, the scores' share is that of a Nyström approximation."""
        total, by_column, variances = sample.incomplete.fold(self._uncertainty, add_each)
        shared = (by_column.reshape(sample.width, self.rank, self.rank) @ self.loadings[:, :-1, None])[
            :, :, 0
        ]
        shared = np.linalg.solve(np.linalg.cholesky(total), shared.T)
        return GapCovariance(np.maximum(variances - np.square(shared).sum(axis=0), 0), shared)

    def _uncertainty(self, rows: Rows) -> tuple[Floats, ...]:
        """Sums of the scores' covariances, over all rows and each column's gaps; the gaps' variances."""
        scores, covariances, _ = self._posterior_of(rows)
        width, weights, loadings = len(self.noise), rows.weights, self.loadings[:, :-1]
        products = rows.gaps.T @ _second_moments(scores, covariances, weights)
        covariances *= weights[:, None, None]
        by_column = rows.gaps.T @ covariances.reshape(len(weights), -1)
        variances = self.noise * products[:, -1] + np.vecdot(products, self.covariances.reshape(width, -1))
        variances += np.einsum(
            "ja,jab,jb->j", loadings, by_column.reshape(width, self.rank, self.rank), loadings
        )
        return covariances.sum(axis=0), by_column, variances


def _second_moments(scores: Floats, covariances: Floats, weights: Floats) -> Floats:
    products = scores[:, :, None] * scores[:, None, :]
    products[:, :-1, :-1] += covariances
    products *= weights[:, None, None]
    return products.reshape(len(weights), -1)


def fit_factors(sample: Sample, most: int) -> Optimum[FactorModel]:
    """Start from independent columns, and add up to `most` factors for as long as the objective rises."""
    width, counts = sample.width, sample.observed
    start = FactorModel(
        np.zeros((width, 1)), 1 / counts[:, None, None], -np.log(counts).sum(), np.ones(width)
    )
    best = _fitted(sample, start)
    while best.converged and (larger := _enlarged(sample, best.parameters, most)) is not None:
        trial = _fitted(sample, larger)
        steps = best.steps + trial.steps
        if trial.objectives[-1] <= best.objectives[-1] + _tolerance(sample, larger):
            return replace(best, steps=steps)
        best = replace(trial, objectives=(*best.objectives, trial.objectives[-1]), steps=steps)
    return best


def _tolerance(sample: Sample, model: FactorModel) -> float:
    # Beside the least variance, rounding leaves the objective of a cell uncertain by about 1e-7.
    return max(TOLERANCE * sample.width * (model.rank + 2), 1e-7 * sample.size * sample.width)


def _fitted(sample: Sample, start: FactorModel) -> Optimum[FactorModel]:
    return maximize(partial(_step, sample), start, _tolerance(sample, start))


def _complete_statistics(sample: Sample, model: FactorModel) -> tuple[Floats, ...]:
    """Complete rows share one covariance of their scores, which are linear in their cells."""
    count, mean, pulling = sample.complete_size, sample.complete_mean, model.loadings / model.noise[:, None]
    information = model.information.sum(axis=0, keepdims=True)
    scores, covariances, terms = model.posterior(information, (mean @ pulling)[None])
    slopes = pulling[:, :-1] @ covariances[0]
    spread = sample.complete_product(slopes) - count * np.outer(mean, mean @ slopes)
    products = _second_moments(scores, covariances + slopes.T @ spread / count, np.array([count]))[0]
    cross = count * np.outer(mean, scores[0])
    cross[:, :-1] += spread
    return products, products, cross, count * terms[0] + np.vdot(pulling[:, :-1], spread) / 2


def _step(sample: Sample, model: FactorModel) -> tuple[float, FactorModel]:
    sums = tuple(total * sample.per_weight for total in sample.incomplete.fold(model.statistics, add_each))
    if sample.summary.count:
        sums = add_each(sums, _complete_statistics(sample, model))
    moments, products, cross, terms = sums
    width, size, counts, noise = sample.width, model.rank + 1, sample.observed, model.noise
    prior = (noise @ model.information).reshape(size, size)[:-1, :-1] / width
    typical_noise = 1 / np.mean(1 / noise)
    deviance = (
        counts @ ((1 + LEAST_VARIANCE) / noise + np.log(noise))
        + width * np.linalg.slogdet(prior)[1]
        - model.log_determinant
        + PRIOR_ROWS * np.log(noise / typical_noise).sum()
    )
    systems = products.reshape(width, size, size) / noise[:, None, None]
    systems[:, :-1, :-1] += np.linalg.inv(prior)
    covariances, determinants = invert(systems)
    loadings = (covariances @ cross[:, :, None])[:, :, 0] / noise[:, None]
    fitted = (products.reshape(width, size, size) @ loadings[:, :, None])[:, :, 0]
    misfit = (
        counts + np.vecdot(loadings, fitted - 2 * cross) + np.vecdot(products, covariances.reshape(width, -1))
    )
    noise = (np.maximum(misfit, 0) + PRIOR_ROWS * typical_noise + LEAST_VARIANCE * counts) / (
        counts + PRIOR_ROWS
    )
    stepped = FactorModel(loadings, covariances, -float(determinants.sum()), noise)
    return float(terms - deviance / 2), _standardized(stepped, moments.reshape(size, size) / sample.size)


def _standardized(model: FactorModel, moments: Floats) -> FactorModel:
    """Parameter expansion: move the scores' mean and covariance into the loadings, which saves most steps."""
    mean, change = moments[-1, :-1], np.eye(len(moments))
    values, vectors = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean, mean))
    change[:-1, :-1], change[:-1, -1] = (vectors * np.sqrt(values)) @ vectors.T, mean
    log_determinant = model.log_determinant + len(model.noise) * float(np.log(values).sum())
    return FactorModel(
        model.loadings @ change, change.T @ model.covariances @ change, log_determinant, model.noise
    )


def _enlarged(sample: Sample, model: FactorModel, most: int) -> FactorModel | None:
    """The model with a factor for each direction in which its residuals vary more than noise would."""
    rank, width, noise = model.rank, sample.width, model.noise
    room = min(most - rank, max(rank, 16))
    if room <= 0:
        return None
    values, vectors = _residual_spectrum(sample, model, min(room + 4, width - rank))
    edge = (1 + (width / sample.size) ** 0.5) ** 2  # of the Marchenko–Pastur law
    count = int(np.clip(np.count_nonzero(values > edge), rank == 0, room))
    if not count:
        return None
    strengths = np.maximum(values[:count] - edge**0.5, 0.1) * sample.size / sample.observed.mean()
    new = vectors[:, :count] * np.sqrt(np.outer(noise, strengths))
    variances = 1 / ((sample.observed / noise)[:, None] + 1 / np.square(new).mean(axis=0))
    at = np.zeros(count, np.intp)
    covariances = np.insert(np.insert(model.covariances, at, 0, axis=1), at, 0, axis=2)
    covariances[:, range(count), range(count)] = variances
    return FactorModel(
        np.hstack([new, model.loadings]),
        covariances,
        model.log_determinant + float(np.log(variances).sum()),
        np.maximum(noise - np.square(new).sum(axis=1), noise / 4),
    )


def _residual_spectrum(sample: Sample, model: FactorModel, count: int) -> tuple[Floats, Floats]:
    """Leading eigenpairs of the residuals' correlations, with 0 in the gaps, by subspace iteration."""
    scale = 1 / np.sqrt(sample.observed * model.noise)[:, None]
    known = np.linalg.qr(model.loadings[:, :-1] * scale)[0]
    sums, filled = sample.incomplete.sift(partial(_filled, model), operator.add)
    mean = (sums * sample.per_weight + sample.complete_size * sample.complete_mean) / sample.size
    product = np.random.default_rng(0).standard_normal((sample.width, count))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(product - known @ (known.T @ product))[0]
        scaled = basis * scale
        product = sample.per_weight * filled.fold(partial(_normal_product, scaled), operator.add)
        product += sample.complete_product(scaled) - sample.size * np.outer(mean, mean @ scaled)
        product *= scale
    values, vectors = np.linalg.eigh(basis.T @ product)
    return values[::-1], basis @ vectors[:, ::-1]


def _filled(model: FactorModel, rows: Rows) -> tuple[Floats, Rows]:
    rows = rows.filled(model.predict(rows))
    return rows.transposed_times(rows.weights[:, None])[:, 0], rows


def _normal_product(matrix: Floats, rows: Rows) -> Floats:
    return rows.transposed_times(rows.times(matrix) * rows.weights[:, None])
