"""The working model with a full covariance matrix, fitted by EM under a weak prior.

With n rows, κ = PRIOR_ROWS, a least variance εⱼ for each column and P = Σ⁻¹, the objective is

    log-likelihood of the observed cells − κ/2 · (log det Σ + Σⱼ log Pⱼⱼ + trace Σ) − n/2 · Σⱼ εⱼPⱼⱼ.

The prior is worth κ rows of independent columns, each with the variance 1/Pⱼⱼ that the others leave it.
So it outweighs a dependence that few rows show by chance, and gives way to one that many rows confirm.
The trace keeps a column that is mostly extrapolated near its observed spread.
"""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewdims.data.cells import (
    dense,
)
from fewdims.linalg.moments import scale_both_sides
from fewdims.machine.arrays import HOST, Floats, Positions
from fewdims.missing.expected import GapCovariance
from fewdims.missing.iteration import Optimum, maximize
from fewdims.missing.regression import Regression
from fewdims.missing.sample import (
    LEAST_VARIANCE,
    PRIOR_ROWS,
    Observations,
    StandardizedRows,
    add_each,
    invert,
)

_RARE = 0.25  # of the rows; EM moves a column's regression by about its share in each step
_FEWEST_TO_REGRESS = 7.5  # cells; fewer cannot choose a ridge
_RIDGES = np.geomspace(10, 1e-3, 25)  # for each row, in units of the columns' variances


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    root: Floats  # the Cholesky factor of the covariance matrix

    @cached_property
    def precision(self) -> Floats:
        inverse = np.linalg.inv(self.root)
        return np.asarray(HOST.gram(inverse))

    def vector(self) -> Floats:
        return np.append(self.mean, self.root)

    def at(self, vector: Floats) -> "Gaussian":
        width = len(self.mean)
        root = vector[width:].reshape(width, width).copy()
        np.fill_diagonal(root, np.maximum(root.diagonal(), LEAST_VARIANCE**0.5))
        return Gaussian(vector[:width], root)

    def predict(self, rows: StandardizedRows) -> Floats:
        fills: Floats = (self._condition(rows)[0] + self.mean)[dense(rows.gaps)]
        return fills

    def regression(self, sample: Observations) -> Regression:
        """Image factor analysis: probabilistic PCA in units of what the other columns leave each.

        Akaike's criterion sets the rank. It is full unless the last eigenvalues differ only by chance, and
        evening those out gives better fills.
        """
        left, flat = self.precision.diagonal() ** -0.5, np.arange(1, len(self.mean) + 1)
        # From the precision, since the covariance loses its least eigenvalues in rounding.
        values, vectors = np.linalg.eigh(scale_both_sides(self.precision, left))
        values, vectors = 1 / np.maximum(values[::-1], 1e-14), vectors[:, ::-1]
        noises = np.cumsum(values) / flat
        rows = max(sample.size * sample.paired, sample.typical_pair)
        criterion = rows * (flat * np.log(noises) - np.cumsum(np.log(values))) - flat * (flat + 1)
        # Each such direction costs a fill 1/rows of its squared error. Under 2% in all, the estimate stands.
        last = int(np.where((flat == 1) | (flat > rows / 50), criterion, np.inf).argmin())
        strengths = np.sqrt(np.maximum(values[last + 1 :] - noises[last], 0))
        loadings = vectors[:, last + 1 :] * np.outer(left, strengths)
        return Regression.of_factors(sample.units, self.mean, loadings, noises[last] * left**2)

    def gap_covariance(self, sample: Observations) -> GapCovariance:
        return GapCovariance.of(sample.incomplete.reduce(self.statistics, add_each)[2])

    def statistics(self, rows: StandardizedRows) -> tuple[Floats, ...]:
        """Weighted sums of the filled rows less the mean and of their products, then `_condition`'s."""
        filled, covariance, determinants = self._condition(rows)
        roots = np.sqrt(rows.weights)
        filled *= roots[:, None]
        return roots @ filled, HOST.gram(filled), covariance, determinants

    def products(self, columns: Positions, rows: StandardizedRows) -> Floats:
        """For each of the columns, the products of the filled rows that have it, less the mean, and of 1."""
        filled = np.pad(self._condition(rows)[0], [(0, 0), (0, 1)], constant_values=1)
        filled *= np.sqrt(rows.weights)[:, None]
        return np.stack([filled[has].T @ filled[has] for has in ~dense(rows.gaps).T[columns]])

    def _condition(self, rows: StandardizedRows) -> tuple[Floats, Floats, Floats]:
        """The filled rows less the mean; the sums of their gaps' covariances and of their log det Pₘₘ."""
        size = len(self.mean) + 1  # the padding of a group lands in a spare column
        precision, filled = np.zeros((size, size)), np.zeros((len(rows.weights), size))
        precision[:-1, :-1] = self.precision
        np.subtract(dense(rows.cells), rows.offset + self.mean, out=filled[:, :-1])
        filled[:, :-1] *= ~dense(rows.gaps)
        pulls, covariance, determinants = filled @ precision, np.zeros(size * size), np.zeros(())
        for group in rows.groups():
            cells = group.rows[:, None] * size + group.columns
            pairs = group.columns[:, :, None] * size + group.columns[:, None, :]
            systems, weights = precision.take(pairs), rows.weights[group.rows]
            np.einsum("ijj->ij", systems)[group.places < 0] = 1
            inverses, logs = invert(systems)
            filled.put(cells, -(inverses @ pulls.take(cells)[:, :, None]))
            inverses *= weights[:, None, None]
            covariance += np.bincount(pairs.ravel(), inverses.ravel(), size * size)
            determinants += weights @ logs
        return filled[:, :-1], covariance.reshape(size, size)[:-1, :-1], determinants


def fit_gaussian(sample: Observations) -> Optimum[Gaussian]:
    width, count, mean = sample.width, sample.complete_size, sample.complete_mean
    scatter = sample.complete_product(np.eye(width)) - count * np.outer(mean, mean)
    if few_complete := count < 3 * width + 2:
        start = Gaussian(np.zeros(width), np.linalg.cholesky(_mean_filled_correlations(sample, scatter)))
    else:
        # From mean-filled columns, one that is absent over a long stretch takes thousands of steps.
        variances = scatter.diagonal() / count
        for _ in range(2):
            prior = np.diag(PRIOR_ROWS / count * variances + 1e-6)
            start = Gaussian(mean, np.linalg.cholesky(scatter / count + prior))
            variances = 1 / start.precision.diagonal()
    step, tolerance = partial(_step, sample, scatter), sample.tolerance(width * (width + 3) // 2)
    best, order = maximize(step, start, tolerance), np.argsort(-sample.observed, kind="stable")
    cells = sample.observed[order]
    rare = order[1:][((cells >= _FEWEST_TO_REGRESS) & (cells < _RARE * sample.size))[1:]]
    if not (few_complete and rare.size):  # the start from complete rows already holds their regressions
        return best
    trial = maximize(step, _regressed(sample, scatter, best.parameters, order, rare), tolerance)
    if trial.objectives[-1] > best.objectives[-1]:
        best = replace(trial, objectives=(*best.objectives, trial.objectives[-1]), steps=best.steps)
    return replace(best, steps=best.steps + trial.steps)


def _regressed(
    sample: Observations, complete_scatter: Floats, model: Gaussian, order: Positions, rare: Positions
) -> Gaussian:
    """The model with each rare column regressed on those before it in `order`, over its own rows.

    This is Anderson's factorisation of the likelihood. It reaches at once what EM only creeps towards.
    """
    products = sample.per_weight * sample.incomplete.reduce(partial(model.products, rare), operator.add)
    away = np.append(sample.complete_mean - model.mean, 1)
    products += np.pad(complete_scatter, (0, 1)) + sample.complete_size * np.outer(away, away)
    mean, covariance = model.mean.copy(), model.root @ model.root.T
    for place in range(int(np.isin(order, rare).argmax()), len(order)):
        before, column = order[:place], order[place]
        if column in rare:
            own = products[rare == column][0]
            count, centre = own[-1, -1], own[-1, :-1] / own[-1, -1]
            kept = np.append(before, column)
            slopes, left = _ridge(
                (own[:-1, :-1] - count * np.outer(centre, centre))[np.ix_(kept, kept)], count
            )
            left += _least_variances(sample)[column] * sample.size / count
            mean[column] += centre[column] + slopes @ ((mean - model.mean) - centre)[before]
        else:
            old = model.root[before] @ model.root[before].T
            slopes = np.linalg.solve(old, model.root[before] @ model.root[column])
            left = np.square(model.root[column] - slopes @ model.root[before]).sum()
            mean[column] += slopes @ (mean - model.mean)[before]
        shared = covariance[np.ix_(before, before)] @ slopes
        covariance[column, before] = covariance[before, column] = shared
        covariance[column, column] = slopes @ shared + left
    return Gaussian(mean, np.linalg.cholesky(covariance))


def _ridge(scatter: Floats, count: float) -> tuple[Floats, float]:
    """The last column's slopes and residual variance, with the ridge of generalised cross-validation."""
    values, vectors = np.linalg.eigh(scatter[:-1, :-1])
    pulls, ridges = scatter[-1, :-1] @ vectors, count * _RIDGES[:, None]
    slopes = pulls / (values + ridges)
    squares = np.maximum(scatter[-1, -1] - np.vecdot(slopes, 2 * pulls - values * slopes), 0)
    free = count - 1 - 1.4 * (values / (values + ridges)).sum(axis=1)  # Kim and Gu's guard against overfit
    best = np.where(free > 1, squares / np.maximum(free, 1) ** 2, np.inf).argmin()
    return vectors @ slopes[best], float(squares[best] / max(free[best], 1))


def _least_variances(sample: Observations) -> Floats:
    """EM only creeps along an exact dependence among columns that are mostly gaps, so theirs is blurred."""
    shares = sample.observed / sample.size
    # A column's residual variance grows by the blur over its share, which must stay small.
    variances: Floats = LEAST_VARIANCE + np.minimum(0.002 * (1 - shares) ** 4, 0.02 * shares)
    return variances


def _mean_filled_correlations(sample: Observations, complete_scatter: Floats) -> Floats:
    """Shrunk by the prior, so that they are positive definite."""
    scatter = sample.per_weight * sample.incomplete.reduce(_zero_filled_scatter, operator.add)
    scatter += complete_scatter + sample.complete_size * np.outer(sample.complete_mean, sample.complete_mean)
    scatter += PRIOR_ROWS * np.eye(sample.width)
    return scale_both_sides(scatter, scatter.diagonal() ** -0.5)


def _zero_filled_scatter(rows: StandardizedRows) -> Floats:
    weighted = (dense(rows.cells) - rows.offset) * np.sqrt(rows.weights)[:, None]
    scatter: Floats = HOST.gram(weighted)
    return scatter


def _step(sample: Observations, complete_scatter: Floats, model: Gaussian) -> tuple[float, Gaussian]:
    totals = sample.incomplete.reduce(model.statistics, add_each)
    sums, scatter, covariance, determinants = (total * sample.per_weight for total in totals)
    size, away, precision = sample.size, sample.complete_mean - model.mean, model.precision
    sums += sample.complete_size * away
    scatter += complete_scatter + sample.complete_size * np.outer(away, away)
    scatter += size * np.diag(_least_variances(sample))
    deviance = (
        np.vdot(precision, scatter)
        + determinants
        + (size + PRIOR_ROWS) * 2 * np.log(model.root.diagonal()).sum()
        + PRIOR_ROWS * np.log(precision.diagonal()).sum()
        + PRIOR_ROWS * np.square(model.root).sum()
    )
    scatter += covariance - np.outer(sums, sums / size) + np.diag(PRIOR_ROWS / precision.diagonal())
    # Each eigenvalue σ of the best Σ solves κσ² + (n + κ)σ = s, where s is that of the scatter.
    values, vectors = np.linalg.eigh(scatter / (size + PRIOR_ROWS))
    values /= 0.5 + np.sqrt(0.25 + values * PRIOR_ROWS / (size + PRIOR_ROWS))
    root = np.linalg.cholesky((vectors * values) @ vectors.T)
    return -float(deviance) / 2, Gaussian(model.mean + sums / size, root)
