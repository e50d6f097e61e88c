"""From a survey of data with gaps to their estimate: the choice of a working model, and its fit."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewdims.matrices import Block, Matrix, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.summarized import Summarized
from fewdims.matrices.summary import Summary
from fewdims.matrices.threads import own_threads
from fewdims.missing.cells import complete_rows, rows_that_count
from fewdims.missing.expected import Expected
from fewdims.missing.factors import FactorModel, fit_factors
from fewdims.missing.gaussian import Gaussian, fit_gaussian
from fewdims.missing.iteration import Optimum
from fewdims.missing.moments import Survey
from fewdims.missing.rows import Rows, Sample, Units


@dataclass(frozen=True)
class Estimate:
    matrix: Expected
    method: str
    steps: int
    converged: bool


def estimate(
    matrix: Matrix, found: Survey, incomplete: Pieces[Block], full: bool, count: int | None
) -> Estimate:
    """`full` is as in the survey. `count` components will be kept, if that is known."""
    sample = sample_of(matrix, found, incomplete, full)
    optimum: Optimum[Gaussian] | Optimum[FactorModel]
    with own_threads():
        if suits_full_gaussian(sample, found):
            optimum, method = fit_gaussian(sample), "a full covariance matrix"
        else:
            optimum = factors = fit_factors(sample, most_factors(sample, count))
            method = f"{factors.parameters.rank} factor{'s' * (factors.parameters.rank != 1)}"
        gaps = optimum.parameters.gap_covariance(sample).spread_out(sample.units.spread)
        fill = partial(_filled, sample.units, optimum.parameters)
        summary = (
            found.complete.merge(incomplete.fold(partial(_summary, fill), Summary.merge)) if full else None
        )
    return Estimate(Expected(matrix, fill, gaps, summary), method, optimum.steps, optimum.converged)


def sample_of(matrix: Matrix, found: Survey, incomplete: Pieces[Block], full: bool) -> Sample:
    observed, size = found.observed, found.sample_size
    summary, per_weight = observed.summary, size / observed.summary.weight
    units = Units(observed.mean, (summary.shift - observed.mean) + summary.offset, observed.spread)
    rows = incomplete.sift(partial(_standardized, units), operator.add)[1]
    by_rows = found.complete.count and not full
    complete = matrix.rebuilt(complete_rows) if by_rows else Summarized(found.complete, matrix.float32)
    return Sample(
        units, rows, complete, found.complete, size, per_weight, per_weight * observed.weight[units.used]
    )


def suits_full_gaussian(sample: Sample, found: Survey) -> bool:
    """Whether enough rows have each pair of columns, and a system for each row's gaps is affordable."""
    width, rows = sample.width, found.incomplete.summary.count
    pairs = np.median(sample.observed) ** 2 / sample.size
    affordable = found.gap_squares <= max(rows * (400 if width <= 100 else 60), 2**18)
    return bool(width <= 500 and affordable and pairs >= 2 * width)


def most_factors(sample: Sample, count: int | None) -> int:
    """A few more than the components that are wanted, or else what a step can afford."""
    affordable = int((2**29 / (sample.size + sample.width)) ** (1 / 3))
    wanted = max(affordable, 16) if count is None else count + max(6, min(count, 50) // 2)
    in_memory = int((2**25 / sample.width) ** 0.5)
    return min(wanted, in_memory, 64, sample.width - 1, int(sample.size) - 2)


def _standardized(units: Units, block: Block) -> tuple[int, Rows]:
    return 0, units.rows(block)


def _filled(units: Units, model: Gaussian | FactorModel, block: Block) -> Block:
    return units.fill(rows_that_count(block), model.predict)


def _summary(fill: Callable[[Block], Block], block: Block) -> Summary:
    with np.errstate(all="ignore"):
        return local_matrix(*fill(block)).summarize(full=True)
