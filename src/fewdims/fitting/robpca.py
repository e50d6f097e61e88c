"""ROBPCA (Hubert, Rousseeuw and Vanden Branden 2005) on rows in memory, with no random directions.

The least outlying half of the rows gives a subspace. The minimum covariance determinant (MCD) of the scores
in it gives a core. Every row within the limits of both distances from that core then rejoins it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fewdims.linalg.eigen import eigensystem
from fewdims.machine.arrays import HOST, Floats, Mask, Positions
from fewdims.rules import AUTO_MOST, Evidence, by_rule

COVERAGE = 0.7  # the share of the rows that is always kept: three quarters, less a margin
_LEVEL = 0.999  # so high that the variances of clean rows need no correction for their lost tails
_SPARE_AXES = 5  # beyond the rank, for clusters of outliers to show in
_DIRECTIONS = 40
_PURSUIT_STEPS = 8
_REWEIGHTINGS = 3
_FARTHEST = 1e60  # in spreads; squares and their sums stay finite


@dataclass(frozen=True)
class ColumnScales:
    """An origin and a unit for each column, which outliers cannot move far."""

    origin: Floats
    unit: Floats  # infinite for a column that is to be ignored
    tied_variance: Floats  # of a column that mostly holds one value, whose other values are no outliers
    observed: Floats  # the share of each column's cells
    rounding: float  # the squared length that rounding may add to a row

    @classmethod
    def of(cls, rows: Floats, scale: bool, emphasis: Floats, epsilon: float) -> "ColumnScales":
        """`emphasis` multiplies the columns, and `epsilon` is the precision of their cells."""
        seen = np.count_nonzero(~np.isnan(rows), axis=0)
        origin = np.nan_to_num(_ranked(np.sort(rows, axis=0), (seen - 1) // 2))
        deviations = np.sort(np.abs(rows - origin), axis=0)
        ties = np.count_nonzero(deviations == 0, axis=0)
        tied = 2 * ties > seen
        usual = np.nan_to_num(_ranked(deviations, np.where(tied, ties + seen - 1, seen) // 2))
        spread = usual * np.where(tied, np.sqrt(1 - ties / np.maximum(seen, 1)), 1.4826)
        unit = spread if scale else np.where(seen > 0, (spread * emphasis).max(), 0)
        unit = np.where((unit > 0) & (emphasis > 0), unit / emphasis, np.inf)
        rounding = np.square(10 * epsilon * origin / unit).sum() + max(10 * epsilon, 1e-7) ** 2 * len(unit)
        return cls(origin, unit, np.square(tied * spread / unit), seen / len(rows), float(rounding))

    def __call__(self, rows: Floats) -> Floats:
        standard: Floats = rows - self.origin
        standard /= self.unit
        return np.clip(standard, -_FARTHEST, _FARTHEST, out=standard)


def _ranked(ordered: Floats, ranks: Positions) -> Floats:
    return np.asarray(np.take_along_axis(ordered, ranks[None], axis=0)[0])


@dataclass(frozen=True)
class Subspace:
    """The principal components of some rows, and how far other rows may lie along them and off them."""

    centre: Floats
    axes: Floats
    variances: Floats
    noise: Floats  # the variance that the axes leave of each column
    count: int
    score_limit: float = np.inf
    orthogonal_limit: float = np.inf

    @classmethod
    def of(cls, rows: Floats, rank: int, units: ColumnScales) -> "Subspace":
        centre = rows.mean(axis=0)
        centred = rows - centre
        axes, squares = _principal_axes(centred, rank)
        variances = np.maximum(squares / (len(rows) - 1), np.square(axes) @ units.tied_variance)
        left = (_squares(centred.T) - squares @ np.square(axes)) / (len(rows) - 1)
        noise = np.maximum(left / np.maximum(units.observed, 1 / len(rows)), units.rounding / len(left))
        return cls(centre, axes, np.maximum(variances, units.rounding), noise, len(rows))

    def filled(self, rows: Floats) -> Floats:
        """Each gap at its expected value under probabilistic PCA, found by conjugate gradients."""
        gaps = np.isnan(rows)
        holed = np.flatnonzero(gaps.any(axis=1))
        if not len(holed):
            return rows
        seen, spare = ~gaps[holed], max(len(self.noise) - len(self.axes), 1)
        noise = max(self.noise.sum() / spare, 1e-8 * self.variances.max(initial=0))
        residual = np.where(seen, rows[holed] - self.centre, 0) @ self.axes.T
        scores, direction = np.zeros_like(residual), residual.copy()
        for _ in self.axes:
            image = (direction @ self.axes * seen) @ self.axes.T + noise / self.variances * direction
            size = _squares(residual)[:, None]
            step = size / np.maximum((direction * image).sum(axis=1, keepdims=True), 1e-300)
            scores += step * direction
            residual -= step * image
            direction = residual + _squares(residual)[:, None] / np.maximum(size, 1e-300) * direction
        rows = rows.copy()
        rows[holed] = np.where(seen, rows[holed], self.centre + scores @ self.axes)
        return rows

    def distances(self, rows: Floats, fitted: Mask | bool) -> tuple[Floats, Floats]:
        """Squared score and orthogonal distances. Those of a `fitted` row are as if it had been left out."""
        errors = self.filled(rows) - self.centre
        scores = errors @ self.axes.T
        errors -= scores @ self.axes
        along = np.square(scores) @ (1 / self.variances)
        leverage = 1 / self.count + along / (self.count - 1)
        freedom = np.maximum(1 - leverage, 1e-12)
        off = _squares(errors) / np.where(fitted, freedom, 1 + np.minimum(leverage, 1))
        if (gaps := np.isnan(rows)).any():  # a filled cell has no error
            off /= np.maximum(1 - gaps @ self.noise / self.noise.sum(), 0.25)
        return np.where(fitted, along / freedom, along), off

    def excess(self, rows: Floats, fitted: Mask | bool = False) -> Floats:
        """The larger of each row's two distances, as a multiple of its limit."""
        along, off = self.distances(rows, fitted)
        excess: Floats = np.sqrt(np.maximum(along / self.score_limit, off / self.orthogonal_limit))
        return excess


@dataclass(frozen=True)
class Bulk:
    """Where most of the rows lie."""

    units: ColumnScales
    subspace: Subspace
    excess: Floats  # of the rows that were searched; above 1 for an outlier


def robpca(rows: Floats, rank: int | None, units: ColumnScales) -> Bulk:
    """`rows` may have gaps. Without a rank, "auto" finds one."""
    rows, most = units(rows), min(AUTO_MOST, max(len(rows) // 5, 1))
    first = min(rank or _automatic_rank(_pulled_in(np.nan_to_num(rows))), most)
    bulk = _search(rows, first, units)
    if rank:
        return bulk
    second = min(_automatic_rank(bulk.subspace.filled(rows[least(bulk.excess, COVERAGE, within=1)])), most)
    return bulk if second == first else _search(rows, second, units)


def _automatic_rank(rows: Floats) -> int:
    centred = rows - rows.mean(axis=0)
    if not centred.any():
        return 1
    squares = np.maximum(np.linalg.eigvalsh(_gram(centred))[::-1], 0) / (len(rows) - 1)
    evidence = Evidence(squares, centred.var(axis=0, ddof=1), len(rows), centered=True, complete=True)
    return by_rule("auto", evidence).count


def _search(rows: Floats, rank: int, units: ColumnScales) -> Bulk:
    filled = np.nan_to_num(rows)
    if np.isnan(rows).any():
        for _ in range(3):  # at its column's median, a gap would make its row look odd
            filled = Subspace.of(_pulled_in(filled), rank + 1, units).filled(rows)
    half = least(outlyingness(filled, rank), 0.5)
    off = Subspace.of(filled[half], rank, units).distances(filled, half)[1]
    near = least(off / _orthogonal_limit(off, 0.0), COVERAGE, within=1)
    subspace = Subspace.of(filled[near & half], rank, units)
    kept = np.zeros(len(rows), dtype=bool)
    scores = (filled[near] - subspace.centre) @ subspace.axes.T / np.sqrt(subspace.variances)
    *_, (kept[near], _) = concentration_steps(scores, _squares(scores), int(COVERAGE * len(rows)))
    for _ in range(_REWEIGHTINGS):
        subspace = _with_limits(Subspace.of(filled[kept], rank, units), rows, kept, units)
        excess = subspace.excess(rows, kept)
        before, kept = kept, least(excess, COVERAGE, within=1)
        if np.array_equal(before, kept):
            break
        filled = subspace.filled(rows)
    return Bulk(units, subspace, excess)


def least(values: Floats, share: float, within: float = -np.inf) -> Mask:
    """The smallest share of the values, with their ties, and all that are `within` a limit."""
    return values <= max(float(np.quantile(values, share, method="higher")), within)


def outlyingness(rows: Floats, rank: int) -> Floats:
    """Stahel and Donoho's: the most robust spreads that a row lies out in any direction tried.

    A group that can turn the components shows in the leading ones, as a direction of high skewness or
    kurtosis. A row that lies out alone in another direction is far from their subspace.
    """
    pulled = _pulled_in(rows)
    centre = pulled.mean(axis=0)
    axes, squares = _principal_axes(pulled - centre, min(rank + _SPARE_AXES, max(rank + 1, len(rows) // 8)))
    scores = (rows - centre) @ axes.T
    off = np.cbrt(_squares(rows - centre - scores @ axes))
    whitening = np.sqrt(len(rows) / squares)
    directions = _pursued((pulled - centre) @ axes.T * whitening)
    along: Floats = np.abs(_in_spreads(directions * whitening @ scores.T)).max(axis=0, initial=0)
    return np.maximum(along, _in_spreads(off[None])[0]) if len(axes) < rows.shape[1] else along


def _pursued(white: Floats) -> Floats:
    """The axes, directions through some rows, and where power iterations on the moments take both."""
    through = white[np.argsort(_squares(white))[np.linspace(0, len(white) - 1, _DIRECTIONS).astype(int)]]
    start = skewed = peaked = _normalized(np.vstack([np.eye(white.shape[1]), through]))
    for _ in range(_PURSUIT_STEPS):
        skewed = _normalized(np.square(skewed @ white.T) @ white)
        projected = peaked @ white.T
        peaked = _normalized(np.square(projected) * projected @ white / len(white) - 3 * peaked)
    return np.vstack([start, skewed, peaked])


def concentration_steps(scores: Floats, distances: Floats, size: int) -> Iterator[tuple[Mask, float]]:
    """Subsets of `size` rows, with the falling log-determinants of their covariance matrices.

    Each is the rows nearest to the one before, which cannot raise the determinant (Rousseeuw and Van Driessen
    1999). The last is a fixed point, or lies in a hyperplane.
    """
    objective = np.inf
    while True:
        subset = np.zeros(len(scores), dtype=bool)
        subset[np.argsort(distances, kind="stable")[:size]] = True
        centred = scores - scores[subset].mean(axis=0)
        variances, axes = np.linalg.eigh(centred[subset].T @ centred[subset] / size)
        flat = variances.min(initial=1) <= 1e-12 * variances.max(initial=1)
        before, objective = objective, -np.inf if flat else float(np.log(variances).sum())
        if objective >= before:
            return
        yield subset, objective
        if flat:
            return
        distances = np.square(centred @ axes) @ (1 / variances)


def _with_limits(subspace: Subspace, rows: Floats, kept: Mask, units: ColumnScales) -> Subspace:
    from scipy.special import chdtri, fdtri

    along, off = subspace.distances(rows, kept)
    rank = max(len(subspace.axes), 1)
    spare = max(subspace.count - rank, 1)
    # A core without its tails is too narrow, which the median of the rows that may yet join it corrects.
    widening = np.median(along[least(off, COVERAGE, _orthogonal_limit(off, 0.0))]) / fdtri(rank, spare, 0.5)
    inside = along <= widening * fdtri(rank, spare, _LEVEL)
    widening = max(np.median(along[inside]) / fdtri(rank, spare, 0.5), rank)
    tied = (units.tied_variance * (1 - np.square(subspace.axes).sum(axis=0))).max()
    floor = chdtri(1, 1 - _LEVEL) * tied + units.rounding * 100
    return replace(
        subspace,
        score_limit=float(widening * fdtri(rank, spare, _LEVEL)),
        orthogonal_limit=_orthogonal_limit(off, float(floor)),
    )


def _orthogonal_limit(off: Floats, floor: float) -> float:
    """The cube roots of squared distances are nearly normal (Wilson and Hilferty). Fit the inner ones."""
    from scipy.special import stdtrit

    roots = np.cbrt(off)
    inside = least(roots, COVERAGE)
    for _ in range(10):
        count = np.count_nonzero(inside)
        limit = roots[inside].mean() + stdtrit(count - 1, _LEVEL) * roots[inside].std(ddof=1)
        inside = least(roots, COVERAGE, within=limit)
    return max(float(limit) ** 3, floor, 1e-300)


def _in_spreads(projections: Floats) -> Floats:
    """Each row's values, measured from the shortest interval that covers most of them."""
    ordered, count = np.sort(projections, axis=1), projections.shape[1]
    span = int(COVERAGE * count)
    widths = ordered[:, span:] - ordered[:, : count - span]
    start = widths.argmin(axis=1)[:, None]
    width = np.take_along_axis(widths, start, axis=1)
    middle = np.take_along_axis(ordered, start, axis=1) + width / 2
    return np.asarray((projections - middle) / np.where(width > 1e-9, width, np.inf))


def _pulled_in(rows: Floats) -> Floats:
    """The rows, with the longest shortened to the length of the others."""
    lengths = np.sqrt(_squares(rows))
    longest = np.quantile(lengths, COVERAGE) or lengths.max()
    return np.asarray(
        rows * np.divide(longest, lengths, np.ones(len(rows)), where=lengths > longest)[:, None]
    )


def _principal_axes(centred: Floats, rank: int) -> tuple[Floats, Floats]:
    """Up to `rank` axes that are more than rounding, and the sums of squares along them."""
    gram = _gram(centred)
    squares, vectors = eigensystem(gram, rank).leading(min(rank, len(gram)))
    real = squares > 1e-14 * squares[0]
    wide = len(gram) < centred.shape[1]
    return _normalized(vectors[real] @ centred) if wide else vectors[real], squares[real]


def _gram(rows: Floats) -> Floats:
    return np.asarray(HOST.gram(rows.T if rows.shape[1] > len(rows) else rows))


def _normalized(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.sqrt(_squares(vectors)), 1e-300)[:, None])


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
