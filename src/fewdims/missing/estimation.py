"""From a survey of data with gaps to their estimate: the choice of a working model, and its fit."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewdims.data import Data, Rows
from fewdims.data.parts import Parts
from fewdims.files.names import counted
from fewdims.machine.arrays import Floats
from fewdims.machine.threads import own_threads
from fewdims.missing.expected import GapCovariance
from fewdims.missing.factors import FactorModel, fit_factors
from fewdims.missing.gaussian import Gaussian, fit_gaussian
from fewdims.missing.iteration import Optimum
from fewdims.missing.locations import complete_rows, mean_filled, rows_that_count
from fewdims.missing.observed import Survey
from fewdims.missing.regression import Regression
from fewdims.missing.sample import Observations, StandardizedRows, Units

_FEWEST_CELLS = 5  # for each row and column; with fewer, planted eigenvalues can be a quarter too small
_MOST_TRIED = 32
_MANY_ROWS = 15


@dataclass(frozen=True)
class Estimate:
    fill: Callable[[Rows], Rows]  # also drops the rows that take no part
    gaps: GapCovariance
    method: str
    converged: bool = True
    information: float = 1.0  # the share of the rows that the covariances are worth
    regression: Regression | None = None  # for later rows
    enough_cells: bool = True
    never_together: tuple[int, ...] = ()  # two columns that no row has both of


def estimate(data: Data, found: Survey, incomplete: Parts[Rows], full: bool, count: int | None) -> Estimate:
    """`full` is as in the survey. `count` components will be kept, if that is known."""
    observed = found.observed
    if (observed.cells == observed.moments.count)[observed.spread > 0].all():
        fill = partial(mean_filled, means=observed.mean)
        return Estimate(fill, GapCovariance.none(data.n_columns), "with the column's only value")
    sample = sample_of(data, found, incomplete, full)
    optimum: Optimum[Gaussian] | Optimum[FactorModel]
    enough = True
    with own_threads():
        if suits_full_gaussian(sample, found):
            optimum, method, information = fit_gaussian(sample), "a full covariance matrix", sample.paired
        else:
            # Beside its factors this model shrinks the covariances, so noise is no wider than without gaps.
            optimum = factors = fit_factors(sample, most_factors(sample, count))
            method, information = counted(factors.parameters.rank, "factor"), 1.0
            enough = _has_enough_cells(sample)
        gaps = optimum.parameters.gap_covariance(sample).spread_out(sample.units.spread)
        regression = optimum.parameters.regression(sample)
    method = f"by EM with {method}, in {counted(optimum.steps, 'step')}"
    fill, apart = partial(_filled, sample.units, optimum.parameters), _never_together(sample)
    return Estimate(fill, gaps, method, optimum.converged, information, regression, enough, apart)


def _has_enough_cells(sample: Observations) -> bool:
    """Each row and each column has its own unknowns, so with few cells each the factors come out too weak."""
    cells = sample.observed.sum()
    return bool(cells >= min(_FEWEST_CELLS * (sample.size + sample.width), sample.size * sample.width / 2))


def _never_together(sample: Observations) -> tuple[int, ...]:
    """Two columns that would share many rows if gaps fell by chance, and share none. Some are tried."""
    if sample.moments.count:
        return ()
    tried = np.argsort(sample.observed, kind="stable")[:: sample.width // _MOST_TRIED + 1]
    chosen = np.equal.outer(np.arange(sample.width), tried).astype(np.float64)
    shared = sample.incomplete.reduce(partial(_rows_shared, chosen), operator.add)
    expected = np.outer(sample.observed, sample.observed[tried]) / sample.size * (shared == 0)
    first, second = np.unravel_index(expected.argmax(), expected.shape)
    pair = sample.units.used[[first, tried[second]]]
    return tuple(sorted(pair.tolist())) if expected.max() > _MANY_ROWS else ()


def _rows_shared(chosen: Floats, rows: StandardizedRows) -> Floats:
    return rows.sums_by_column(rows.sums_by_row(chosen))


def sample_of(data: Data, found: Survey, incomplete: Parts[Rows], full: bool) -> Observations:
    observed, size = found.observed, found.sample_size
    moments, per_weight = observed.moments, size / observed.moments.weight
    units = Units(observed.mean, moments.remainder, observed.spread)
    rows = incomplete.reduce_and_keep(partial(_standardized, units), operator.add)[1]
    complete = data.changed(complete_rows) if found.complete.count and not full else None
    return Observations(
        units, rows, complete, found.complete, size, per_weight, per_weight * observed.weight[units.used]
    )


def suits_full_gaussian(sample: Observations, found: Survey) -> bool:
    """Whether enough rows have each pair of columns, and a system for each row's gaps is affordable."""
    width, rows = sample.width, found.incomplete.moments.count
    affordable = found.gap_squares <= max(rows * (700 if width <= 100 else 60), 2**18)
    return bool(width <= 500 and affordable and sample.typical_pair >= 2 * width)


def most_factors(sample: Observations, count: int | None) -> int:
    """A few more than the components that are wanted, or else what a step can afford."""
    affordable = int((2**29 / (sample.size + sample.width)) ** (1 / 3))
    wanted = max(affordable, 16) if count is None else count + max(6, min(count, 50) // 2)
    in_memory = int((2**25 / sample.width) ** 0.5)
    return min(wanted, in_memory, 64, sample.width - 1, int(sample.size) - 2)


def _standardized(units: Units, block: Rows) -> tuple[int, StandardizedRows]:
    return 0, units.rows(block)


def _filled(units: Units, model: Gaussian | FactorModel, block: Rows) -> Rows:
    return units.fill(rows_that_count(block), model.predict)
