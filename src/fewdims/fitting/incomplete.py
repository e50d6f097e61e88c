"""Data that has gaps, or may have: refuse them, drop their rows, fill them with means, or estimate them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from fewdims.data import Data, Rows, as_block
from fewdims.data.parts import Parts
from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.files.names import column_listing, counted
from fewdims.fitting.options import Options
from fewdims.linalg.moments import Moments, measure_finite
from fewdims.linalg.operator import Operator
from fewdims.missing.expected import Expected, GapCovariance, rows_with
from fewdims.missing.locations import (
    complete_rows,
    locate,
    mean_filled,
    without_columns,
)
from fewdims.missing.observed import MeanFilled, Survey, survey
from fewdims.missing.regression import Regression
from fewdims.solvers import policy


@dataclass(frozen=True)
class Completed:
    """An operator without gaps, and what it took to make it so."""

    operator: Operator
    passes: int = 1
    notes: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()  # columns that were wholly empty, and are now constant
    filled_cells: int = 0
    converged: bool = True
    enough_cells: bool = True
    as_planned: bool = False  # whether the rows were complete, and read as the plan said
    given_exactly: bool = False  # whether the moments are the input, so that no rounding came before
    information: float = 1.0  # the share of the rows that the covariances are worth
    mean_filled: MeanFilled | None = None  # where the gaps hold the means
    regression: Regression | None = None  # where they were estimated

    @property
    def n_columns(self) -> int:
        return len(self.operator.spread) - len(self.empty)

    @property
    def sample_size(self) -> float:
        return self.operator.moments.sample_size(self.operator.scaling.counts) * self.information

    @property
    def mergeable(self) -> MeanFilled | None:
        """What more rows can be merged into, if anything."""
        moments = self.operator.moments
        if not moments.has_products or moments.steps is not None:
            return None
        return self.mean_filled or (
            None if self.filled_cells or self.empty else MeanFilled.without_gaps(moments)
        )

    def noting(self, note: str) -> "Completed":
        return replace(self, notes=(*self.notes, note))


def complete(data: Data, options: Options, table: Table) -> Completed:
    """Survey the rows, and deal with their gaps as `options.missing` says."""
    full = data.streamed or data.n_columns <= min(data.n_rows or data.n_columns, policy.SPECTRUM_AFFORDABLE)
    if full:
        policy.check_square_fits(data.n_columns)
    elif options.missing != "error" and (empty := locate(data).only_empty_columns()):
        # Such columns would make every row incomplete, with nothing to estimate.
        rest = data.changed(partial(without_columns, columns=empty)).counted()
        operator = _operator(rest, measure_finite(rest, products=False), options)
        return _setting_aside(Completed(operator, passes=3), empty, table)
    found, incomplete = survey(data, options.missing, full=full)
    found.locations.check(table.names, options.missing == "error")
    if not found.locations.first_gap:
        return Completed(_operator(data, found.complete, options))
    if not (found.complete.count or found.incomplete.moments.count):
        raise FewdimsError(
            "The data is empty: every cell is missing, or every row with a value has weight 0."
        )
    if options.missing == "drop" or not found.incomplete.moments.count:
        completed = _dropping(data, found, full, options, table)
    elif options.missing == "mean":
        completed = _filling_with_means(data, found.observed, full, options, table)
    else:
        completed = _estimating(data, found, incomplete, full, options, table)
    if empty_rows := len(found.locations.empty_rows):
        note = f"Set aside {counted(empty_rows, 'wholly empty row')}."
        completed = replace(completed, notes=(note, *completed.notes))
    return completed if full else replace(completed, passes=completed.passes + 1)


def _operator(data: Data, moments: Moments, options: Options) -> Operator:
    return Operator(data, moments, options.scaling, backend=data.backend)


def _dropping(data: Data, found: Survey, full: bool, options: Options, table: Table) -> Completed:
    dropped = found.incomplete.moments.count
    if dropped and found.complete.count < 2:
        observed = found.observed
        if observed.empty and data.repeatable:
            rest = data.changed(partial(without_columns, columns=observed.empty))
            rest = rest if full else rest.counted()
            return _setting_aside(complete(rest, options, table), observed.empty, table)
        worst = column_listing(table.names, [int(observed.cells.argmin())])
        raise FewdimsError(
            f"Dropping the rows with gaps leaves {counted(found.complete.count, 'row')}. Set missing to "
            f'"impute", or exclude the columns with the most gaps, starting with {worst}.'
        )
    rest = data.changed(complete_rows)
    completed = Completed(_operator(rest if full else rest.counted(), found.complete, options))
    return (
        completed.noting(f"Dropped {counted(dropped, 'row')} with missing values.") if dropped else completed
    )


def _filling_with_means(
    data: Data, observed: MeanFilled, full: bool, options: Options, table: Table
) -> Completed:
    fill = partial(mean_filled, means=observed.mean)
    if full:
        filled, gaps = cache(lambda: data.changed(fill)), GapCovariance.none(data.n_columns)
        operator: Operator = _expected(data, observed.moments, filled, gaps, options)
    else:
        operator = _operator(data.changed(fill).counted(), observed.moments, options)
    return with_means(operator, observed, table)


def with_means(operator: Operator, observed: MeanFilled, table: Table) -> Completed:
    """For an operator whose gaps hold the means of the observed cells."""
    return _filled(Completed(operator, mean_filled=observed), observed, "with the mean of the column", table)


def _estimating(
    data: Data, found: Survey, incomplete: Parts[Rows], full: bool, options: Options, table: Table
) -> Completed:
    observed = found.observed
    from fewdims.missing.estimation import estimate

    result = estimate(data, found, incomplete, full, options.count)
    filled = cache(lambda: data.changed(result.fill) if full else data.changed(result.fill).counted())
    if not full:
        moments = measure_finite(filled(), products=False)
    else:
        moments = found.complete.merge(incomplete.reduce(partial(_measured, result.fill), Moments.merge))
        if moments.count < data.n_columns:  # a stream may prove to be wide
            filled, moments = cache(partial(rows_with, moments)), replace(moments, scatter=moments.diagonal)
    operator = _expected(data, result.gaps.added_to(moments), filled, result.gaps, options)
    completed = Completed(operator, 2 - full, converged=result.converged, information=result.information)
    completed = replace(completed, regression=result.regression, enough_cells=result.enough_cells)
    if result.never_together:
        pair = column_listing(table.names, list(result.never_together))
        completed = completed.noting(
            f"Some columns never occur in the same row, such as {pair}. Their correlation is not in the "
            "data, so components that join them may be far off."
        )
    return _filled(completed, observed, result.method, table)


def _measured(fill: Callable[[Rows], Rows], rows: Rows) -> Moments:
    return measure_finite(as_block(*fill(rows)), products=True)


def _expected(
    data: Data, moments: Moments, filled: Callable[[], Data], gaps: GapCovariance, options: Options
) -> Expected:
    return Expected(data, moments, options.scaling, backend=data.backend, filled=filled, gaps=gaps)


def _filled(completed: Completed, observed: MeanFilled, how: str, table: Table) -> Completed:
    completed = _setting_aside(completed, observed.empty, table)
    if not (cells := observed.filled_cells):
        return completed
    share = cells / (observed.moments.count * completed.n_columns)
    note = f"Filled {counted(cells, 'missing cell')} ({100 * share:.3g}%) {how}."
    return replace(completed, filled_cells=cells).noting(note)


def _setting_aside(completed: Completed, empty: tuple[int, ...], table: Table) -> Completed:
    if not empty:
        return completed
    note = f"Wholly empty, and set aside: {column_listing(table.names, list(empty))}."
    return replace(completed, empty=empty).noting(note)
