"""From a survey of data with gaps to their estimate: the choice of a working model, and its fit."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewdims.data import Data, Rows
from fewdims.data.parts import Parts
from fewdims.files.names import counted
from fewdims.machine.threads import own_threads
from fewdims.missing.expected import GapCovariance
from fewdims.missing.factors import FactorModel, fit_factors
from fewdims.missing.gaussian import Gaussian, fit_gaussian
from fewdims.missing.iteration import Optimum
from fewdims.missing.locations import complete_rows, rows_that_count
from fewdims.missing.observed import Survey
from fewdims.missing.regression import Regression
from fewdims.missing.sample import Observations, StandardizedRows, Units


@dataclass(frozen=True)
class Estimate:
    regression: Regression
    gaps: GapCovariance
    method: str
    converged: bool
    information: float  # the share of the rows that the covariances are worth

    def fill(self, block: Rows) -> Rows:
        """Also drops the rows that take no part."""
        return self.regression.fill(rows_that_count(block))


def estimate(data: Data, found: Survey, incomplete: Parts[Rows], full: bool, count: int | None) -> Estimate:
    """`full` is as in the survey. `count` components will be kept, if that is known."""
    observed = found.observed
    if (observed.cells == observed.moments.count)[observed.spread > 0].all():
        zeros = np.zeros(data.n_columns)
        only = Regression(Units(observed.mean, zeros, zeros), np.zeros((0, 0)))
        return Estimate(only, GapCovariance.none(data.n_columns), "with the column's only value", True, 1.0)
    sample = sample_of(data, found, incomplete, full)
    optimum: Optimum[Gaussian] | Optimum[FactorModel]
    with own_threads():
        if suits_full_gaussian(sample, found):
            optimum, method, information = fit_gaussian(sample), "a full covariance matrix", _paired(sample)
        else:
            # Beside its factors this model shrinks the covariances, so noise is no wider than without gaps.
            optimum = factors = fit_factors(sample, most_factors(sample, count))
            method, information = counted(factors.parameters.rank, "factor"), 1.0
        gaps = optimum.parameters.gap_covariance(sample).spread_out(sample.units.spread)
        regression = optimum.parameters.regression(sample)
    method = f"by EM with {method}, in {counted(optimum.steps, 'step')}"
    return Estimate(regression, gaps, method, optimum.converged, information)


def _paired(sample: Observations) -> float:
    """The harmonic mean, over pairs of columns, of the share of the rows that have both."""
    width, inverse = sample.width, sample.size / sample.observed
    if width < 2:
        return 1.0
    share = width * (width - 1) / (inverse.sum() ** 2 - inverse @ inverse)
    return float(min(max(share, 2 * width / sample.size), 1))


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
    pairs = np.median(sample.observed) ** 2 / sample.size
    affordable = found.gap_squares <= max(rows * (700 if width <= 100 else 60), 2**18)
    return bool(width <= 500 and affordable and pairs >= 2 * width)


def most_factors(sample: Observations, count: int | None) -> int:
    """A few more than the components that are wanted, or else what a step can afford."""
    affordable = int((2**29 / (sample.size + sample.width)) ** (1 / 3))
    wanted = max(affordable, 16) if count is None else count + max(6, min(count, 50) // 2)
    in_memory = int((2**25 / sample.width) ** 0.5)
    return min(wanted, in_memory, 64, sample.width - 1, int(sample.size) - 2)


def _standardized(units: Units, block: Rows) -> tuple[int, StandardizedRows]:
    return 0, units.rows(block)
