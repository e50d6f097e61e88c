"""Data that has gaps, or may have: refuse them, drop their rows, fill them with means, or estimate them."""

from dataclasses import replace
from functools import partial

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.fitting.options import Options
from fewdims.fitting.solving import Prepared, column_listing
from fewdims.io import Table
from fewdims.matrices import Block, Matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.summary import Floats
from fewdims.missing.cells import complete_rows, filled_with, locate, rows_that_count, without_columns
from fewdims.missing.estimation import estimate
from fewdims.missing.expected import Expected, GapCovariance
from fewdims.missing.moments import MeanFilled, Survey, survey
from fewdims.solvers.choice import check_square_fits

# Up to this side, a square matrix is formed whether or not the components call for one.
_SQUARE_AFFORDABLE = 2000


def prepare(matrix: Matrix, options: Options, table: Table) -> Prepared:
    """Data without gaps."""
    full = matrix.streamed or matrix.n_columns <= min(matrix.n_rows, _SQUARE_AFFORDABLE)
    if full:
        check_square_fits(matrix.n_columns)
    elif options.missing != "error" and (empty := locate(matrix).only_empty_columns()):
        # Such columns would make every row incomplete, with nothing to estimate.
        rest = matrix.rebuilt(partial(without_columns, columns=empty))
        return _setting_aside(Prepared(rest, matrix, passes=1), empty, table)
    found, incomplete = survey(matrix, options.missing, full=full)
    found.locations.check(table.names, options.missing == "error")
    prepared = Prepared(matrix, matrix if matrix.repeatable else None, found.complete, passes=2 - full)
    if not found.locations.first_gap:
        return prepared
    if not (found.complete.count or found.incomplete.summary.count):
        raise FewdimsError(
            "The data is empty: every cell is missing, or every row with a value has weight 0."
        )
    if empty_rows := len(found.locations.empty_rows):
        prepared = prepared.noting(f"Set aside {_counted(empty_rows, 'wholly empty row')}.")
    if options.missing == "drop" or not found.incomplete.summary.count:
        return _dropping(prepared, found, options, table)
    observed = found.observed
    if options.missing == "mean" or not (observed.filled_cells and observed.spread.any()):
        fill = partial(_mean_filled, fills=observed.mean)
        if not full:
            return with_means(replace(prepared, matrix=matrix.rebuilt(fill)), observed, table)
        if observed.pairs.ndim == 2:
            expected = Expected(matrix, fill, GapCovariance.none(matrix.n_columns), observed.summary)
            return with_means(replace(prepared, matrix=expected), observed, table)
    return _estimating(_setting_aside(prepared, observed.empty, table), found, incomplete, full, options)


def with_means(prepared: Prepared, observed: MeanFilled, table: Table) -> Prepared:
    """For a matrix whose gaps hold the means of the observed cells."""
    prepared = replace(prepared, summary=observed.summary, observed=observed)
    return _filling(_setting_aside(prepared, observed.empty, table), observed, "with the mean of the column")


def _mean_filled(block: Block, fills: Floats) -> Block:
    return filled_with(rows_that_count(block), fills)


def _estimating(
    prepared: Prepared, found: Survey, incomplete: Pieces[Block], full: bool, options: Options
) -> Prepared:
    result = estimate(prepared.matrix, found, incomplete, full, options.count)
    matrix, summary = result.matrix, result.matrix.summarize(full=False)
    prepared = replace(prepared, matrix=matrix, summary=summary, converged=result.converged)
    few_wanted = options.solver in ("auto", "krylov") and (options.count or options.n_components == "auto")
    if matrix.n_rows < matrix.n_columns and not (few_wanted and matrix.n_rows > _SQUARE_AFFORDABLE):
        check_square_fits(matrix.n_rows)
        prepared = replace(prepared, summary=replace(summary, scatter=summary.diagonal))
        prepared = replace(prepared, matrix=matrix.within_rows(prepared.standardized(options).standardizer))
    return _filling(
        prepared, found.observed, f"by EM with {result.method}, in {_counted(result.steps, 'step')}"
    )


def _dropping(prepared: Prepared, found: Survey, options: Options, table: Table) -> Prepared:
    matrix, dropped = prepared.matrix, found.incomplete.summary.count
    if dropped and found.complete.count < 2:
        observed = found.observed
        if observed.empty and matrix.repeatable:
            rest = matrix.rebuilt(partial(without_columns, columns=observed.empty))
            rest.streamed, again = matrix.streamed, prepared.notes
            prepared = prepare(rest, options, table)
            return _setting_aside(replace(prepared, notes=again + prepared.notes), observed.empty, table)
        worst = column_listing(table, [int(observed.cells.argmin())])
        raise FewdimsError(
            f"Dropping the rows with gaps leaves {_counted(found.complete.count, 'row')}. Set missing to "
            f'"impute", or exclude the columns with the most gaps, starting with {worst}.'
        )
    if dropped:
        prepared = prepared.noting(f"Dropped {_counted(dropped, 'row')} with missing values.")
    rest = matrix.rebuilt(complete_rows)
    return replace(prepared, matrix=rest, rows=rest if matrix.repeatable else None)


def _setting_aside(prepared: Prepared, empty: tuple[int, ...], table: Table) -> Prepared:
    if not empty:
        return prepared
    note = f"Wholly empty, and set aside: {column_listing(table, list(empty))}."
    return replace(prepared, empty=empty).noting(note)


def _filling(prepared: Prepared, observed: MeanFilled, how: str) -> Prepared:
    if not (cells := observed.filled_cells):
        return prepared
    share = cells / (observed.summary.count * np.count_nonzero(observed.cells))
    note = f"Filled {_counted(cells, 'missing cell')} ({100 * share:.3g}%) {how}."
    return replace(prepared, filled_cells=cells).noting(note)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
