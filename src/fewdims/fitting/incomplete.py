"""Data that has gaps, or may have: refuse them, drop their rows, or estimate them."""

from functools import partial

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.fitting.options import Options
from fewdims.fitting.solving import Prepared, column_listing
from fewdims.gaps.conditional import Factors, fill
from fewdims.gaps.em import Expectation
from fewdims.gaps.sifting import Sifted, complete_rows, rows_with_cells, sift
from fewdims.io import Table
from fewdims.matrices import Block, Matrix
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summarized import Summarized
from fewdims.solvers.choice import check_square_fits

# Up to this many columns, tall data with gaps is reduced to a d × d matrix.
_SQUARE_AFFORDABLE = 2000


def prepare(matrix: Matrix, options: Options, table: Table) -> Prepared:
    """Data without gaps."""
    width = matrix.n_columns
    square = matrix.streamed or width <= min(matrix.n_rows, _SQUARE_AFFORDABLE)
    if square:
        check_square_fits(width)
    sifted, others = sift(matrix, full=square, keep=options.missing == "impute")
    sifted.census.refuse_infinity(table.names)
    if options.missing == "error":
        sifted.census.refuse_gap(table.names)
    summary, observed, rows = sifted.complete, sifted.observed, matrix if matrix.repeatable else None
    prepared = Prepared(matrix, rows, summary, passes=1)
    if not sifted.census.gaps:
        return prepared
    if observed is None and not summary.count:
        raise FewdimsError(
            "The data is empty: every cell is missing, or every row with a value has weight 0."
        )
    if empty_rows := len(sifted.census.empty_rows):
        prepared.notes += (f"Set aside {_counted(empty_rows, 'wholly empty row')}.",)
    if observed is None or options.missing == "drop":
        return _dropping(prepared, sifted, options, table)
    complete = None
    if summary.count:
        complete = Summarized(summary, matrix.float32) if square else matrix.rebuilt(complete_rows)
    expectation = Expectation(summary, complete, observed, others, options.count, options.scale)
    _note_filling(prepared, sifted, expectation, table)
    if square:
        prepared.summary = expectation.summary()
        prepared.matrix = Summarized(prepared.summary, matrix.float32)
        return prepared
    filler = partial(_filled, standardizer=expectation.standardizer, factors=expectation.factors)
    prepared.matrix, prepared.summary = matrix.rebuilt(filler), None
    prepared.doubt = expectation.doubt()
    return prepared


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _dropping(prepared: Prepared, sifted: Sifted, options: Options, table: Table) -> Prepared:
    observed, matrix = sifted.observed, prepared.matrix
    if observed is not None and sifted.complete.count < 2:
        empty = np.flatnonzero(observed.cells + sifted.complete.count == 0).tolist()
        if empty and matrix.repeatable:
            zeroed = matrix.rebuilt(partial(_without_columns, columns=empty))
            zeroed.streamed, notes = matrix.streamed, prepared.notes
            prepared = prepare(zeroed, options, table)
            prepared.notes = notes + prepared.notes
            _note_empty(prepared, empty, table)
            return prepared
        worst = column_listing(table, [int(observed.cells.argmin())])
        raise FewdimsError(
            f"Dropping the rows with gaps leaves {_counted(sifted.complete.count, 'row')}. Set missing to "
            f'"impute", or exclude the columns with the most gaps, starting with {worst}.'
        )
    if observed is not None:
        prepared.notes += (f"Dropped {_counted(observed.rows, 'row')} with missing values.",)
    prepared.matrix = prepared.rows = matrix.rebuilt(complete_rows)
    if not matrix.repeatable:
        prepared.rows = None
    return prepared


def _without_columns(block: Block, columns: list[int]) -> Block:
    block = rows_with_cells(block)
    values = block.values.copy()
    values[:, columns] = 0
    return Block(values, block.weights)


def _note_empty(prepared: Prepared, columns: list[int], table: Table) -> None:
    prepared.empty = tuple(columns)
    if columns:
        prepared.notes += (f"Wholly empty, and set aside: {column_listing(table, columns)}.",)


def _note_filling(prepared: Prepared, sifted: Sifted, expectation: Expectation, table: Table) -> None:
    observed, used = sifted.observed, ~expectation.empty
    assert observed is not None
    _note_empty(prepared, np.flatnonzero(expectation.empty).tolist(), table)
    prepared.filled_cells = int((observed.rows - observed.cells[used]).sum())
    prepared.converged = expectation.converged
    if prepared.filled_cells:
        share = prepared.filled_cells / ((observed.rows + sifted.complete.count) * used.sum())
        cells = f"{_counted(prepared.filled_cells, 'missing cell')} ({100 * share:.3g}%)"
        prepared.notes += (f"Filled {cells} by EM, in {_counted(expectation.iterations, 'iteration')}.",)
    if not expectation.converged:
        prepared.notes += (
            "The estimate of the missing cells did not converge. Exclude the columns with the most gaps, "
            'or set missing to "drop".',
        )


def _filled(block: Block, standardizer: Standardizer, factors: Factors) -> Block:
    block = rows_with_cells(block)
    return Block(fill(block.values, standardizer, factors), block.weights)
