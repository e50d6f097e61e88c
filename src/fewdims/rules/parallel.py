"""Horn's parallel analysis: keep what exceeds the spectrum of independent columns of the same variances."""

import math

import numpy as np
from numpy.typing import NDArray

from fewdims.machine.arrays import Floats
from fewdims.machine.threads import blas_threads_for
from fewdims.rules.spectrum import Choice, Evidence, components, leading_run

# The most work that one random draw may take, in units of about 30 ns.
QUICK = 2**16
THOROUGH = 2**24

_LEVEL = 0.95
_TRACY_WIDOM_AT_LEVEL = 0.9793
_FEWEST_DRAWS = 20
_MOST_DRAWS = 1280
_WORK_ON_A_CLOSE_CALL = 2**21
# The variances of what components leave are estimates, and its tails may be heavy.
_CLEAR_MARGIN = 1.5


def parallel(evidence: Evidence, effort: int = THOROUGH, most: int | None = None) -> Choice:
    """Count the leading eigenvalues above the 95th percentile of noise, up to `most`."""
    noise = noise_eigenvalues(evidence, effort, most)
    count = leading_run(evidence.nonzero[:most] > noise)
    method = (
        "Parallel analysis" if _work(evidence) <= effort else "Parallel analysis, in its large-table limit,"
    )
    return Choice(count, f"{method} finds {components(count)} above what noise would give.")


def with_hidden(evidence: Evidence, count: int, most: int) -> int:
    """Count on from `count` components, while the next stands clearly above the columns' own noise.

    Horn's noise has the columns' whole variances, so a strong component raises the bar for all others.
    Of those added, the last and at least half must stand without their farthest rows too.
    """
    values, freedom = evidence.nonzero[:most], evidence.freedom
    if evidence.axes is None or evidence.noiseless or not 0 < count < len(values):
        return count

    def bar_for(noise: Floats) -> float:
        return float(_CLEAR_MARGIN * noise.max() * _upper_edges(noise / noise.max(), freedom, 1)[0])

    # With more than half of the rank taken, a total or a set of indicators would seem free of noise.
    affordable = min(len(values) - 1, evidence.possible_rank // 2, int(freedom / 4))
    taken = np.arange(1, max(count, affordable) + 1)[:, None]
    # A fit also takes away some noise, and more than its share.
    overfit, width = (1 - taken / freedom) ** 2, len(evidence.variances)
    # Even noise is the easiest to pass, and that test needs no axes.
    left = evidence.variances.sum() - values[: len(taken), None].cumsum(axis=0)
    even = (left.clip(evidence.rounding) / (1 - taken / width) ** 2 / overfit).min() / width
    if values[count] <= bar_for(np.full(width, even)):
        return count
    # Any number of components leave at least (1 − h)² of the noise of a column whose leverage is h.
    axes = evidence.axes(len(taken))
    squares = np.square(axes[:, evidence.column_variances > 0], dtype=np.float64)
    left = evidence.variances - (squares * values[: len(taken), None]).cumsum(axis=0)
    left = left.clip(evidence.tie * evidence.variances) / (1 - squares.cumsum(axis=0)).clip(1e-12) ** 2
    bar = bar_for(np.minimum((left / overfit).min(axis=0), evidence.variances))
    found = max(count, leading_run(values > bar))
    if found == count or evidence.far_share is None:
        return found
    axes = axes if found <= len(axes) else evidence.axes(found)
    firm = values[count:found] * (1 - evidence.far_share(axes[count:found])) > bar
    firm &= 2 * firm.cumsum() >= np.arange(1, len(firm) + 1)
    return count + int(np.flatnonzero(firm).max(initial=-1)) + 1


def noise_eigenvalues(evidence: Evidence, effort: int, most: int | None) -> Floats:
    """Give what noise would reach at each rank: simulated if `effort` allows, else from the limiting law."""
    unit = evidence.variances.max()
    observed, variances = evidence.nonzero[:most] / unit, evidence.variances / unit
    if _work(evidence) > effort:
        limits = _upper_edges(variances, evidence.freedom, len(observed))
    else:
        allowed = min(_WORK_ON_A_CLOSE_CALL / _work(evidence), _MOST_DRAWS)
        with blas_threads_for(evidence.possible_rank):
            limits = _simulate(observed, variances, evidence.freedom, allowed)
    return np.asarray(limits * unit * (1 + evidence.tie))


def _work(evidence: Evidence) -> float:
    rank = evidence.possible_rank
    return rank * len(evidence.variances) * (1 + rank / 50)


def _simulate(observed: Floats, variances: Floats, freedom: float, allowed: float) -> Floats:
    """Double the draws until more of them would hardly change the count."""
    generator = np.random.default_rng(0)
    spreads = np.sqrt(np.sort(variances)[::-1])  # in order, so that the order of the columns does not matter
    draws = np.empty((0, len(observed)))
    while True:
        wanted = max(len(draws), _FEWEST_DRAWS)
        at_once = 1 if len(spreads) > 200 else _FEWEST_DRAWS
        fresh = [_draw(generator, spreads, freedom, at_once) for _ in range(wanted // at_once)]
        draws = np.sort(np.vstack([draws, np.vstack(fresh)[:, : len(observed)]]), axis=0)
        limits: Floats = draws[math.ceil(_LEVEL * len(draws)) - 1]
        deciding = slice(leading_run(observed > limits) + 1)
        margin = 8 * draws.std(axis=0) / math.sqrt(len(draws))  # about four standard errors of the percentile
        if 2 * len(draws) > allowed or (abs(observed - limits) >= margin)[deciding].all():
            return limits


def _draw(generator: "np.random.Generator", spreads: Floats, freedom: float, count: int) -> Floats:
    """Draw spectra of noise from Bartlett's triangular factor, whose size does not grow with the rows."""
    diagonal = np.arange(min(math.ceil(freedom), len(spreads)))
    factor = np.triu(generator.standard_normal((count, len(diagonal), len(spreads))))
    factor[:, diagonal, diagonal] = np.sqrt(generator.chisquare(freedom - diagonal, (count, len(diagonal))))
    factor *= spreads / np.linalg.norm(factor, axis=1, keepdims=True)
    return np.asarray(np.linalg.eigvalsh(factor @ factor.transpose(0, 2, 1))[:, ::-1], dtype=np.float64)


def _upper_edges(variances: Floats, freedom: float, count: int) -> Floats:
    """Bound eigenvalue i of noise by the largest one left when the i - 1 widest columns are taken out.

    That largest one follows the Tracy–Widom law at the edge of the generalised Marchenko–Pastur law
    (El Karoui 2007), which is the least value of z + z·Σ v / (z - v) / n beyond the largest variance v.
    """
    ordered = np.sort(variances)[::-1]
    # The widest columns count one by one, and the others in groups of nearly equal variance.
    growing = np.geomspace(count + 1, len(ordered) + 1, 200).astype(int) - 1
    starts = np.array(sorted({*range(count), *growing[growing < len(ordered)].tolist()}))
    sizes = np.diff(starts, append=len(ordered))
    groups = np.add.reduceat(ordered, starts) / sizes

    def edge(ranks: NDArray[np.intp]) -> Floats:
        left = np.where(starts >= ranks[:, None], groups, 0.0)
        low = ordered[ranks, None]
        high = low * (2 + math.sqrt(len(ordered) / freedom))
        for _ in range(30):
            point = (low + high) / 2
            ratios = left / (point - left)
            falling = (ratios**2 @ sizes > freedom)[:, None]
            low, high = np.where(falling, point, low), np.where(falling, high, point)
        width = np.cbrt((1 + ratios**3 @ sizes / freedom) / freedom**2)
        return np.asarray(point[:, 0] * (1 + ratios @ sizes / freedom + _TRACY_WIDOM_AT_LEVEL * width))

    return np.concatenate([edge(ranks) for ranks in np.array_split(np.arange(count), count // 64 + 1)])
