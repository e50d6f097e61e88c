"""Where the gaps of some rows are, and the rows without them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewdims.data import Data, Rows
from fewdims.data.cells import Cells, columns_of, count_by_row, marked, stored, with_gaps_set
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats, Mask, Positions

Cell = tuple[int, int]


def filled_with(block: Rows, fills: Floats) -> Rows:
    """The block with one number for each column in its gaps."""
    return Rows(with_gaps_set(block.values, fills[columns_of(marked(block.values))]), block.weights)


def complete_rows(block: Rows) -> Rows:
    return take_rows(block, count_by_row(marked(block.values)) == 0)


def rows_that_count(block: Rows) -> Rows:
    """Those that have a cell and a weight."""
    has_cells = count_by_row(marked(block.values)) < block.values.shape[1]
    return take_rows(block, has_cells & (weights_of(block) > 0))


def mean_filled(block: Rows, means: Floats) -> Rows:
    return filled_with(rows_that_count(block), means)


def without_columns(block: Rows, columns: Sequence[int]) -> Rows:
    """The block with 0 in some empty columns, and without the rows that have no cell."""
    fills = np.full(block.values.shape[1], np.nan)
    fills[list(columns)] = 0
    return filled_with(rows_that_count(block), fills)


def weights_of(block: Rows) -> Floats:
    return np.ones(block.values.shape[0]) if block.weights is None else block.weights


def take_rows(block: Rows, kept: Mask) -> Rows:
    if kept.all():
        return block
    return Rows(block.values[kept], None if block.weights is None else block.weights[kept])


@dataclass(frozen=True)
class Locations:
    """Where the gaps and infinities of some rows are. Like summaries, locations merge."""

    rows: int
    gaps: Positions  # how many each column has
    first_gap: Cell | None = None
    first_infinity: Cell | None = None
    empty_rows: tuple[int, ...] = ()

    @classmethod
    def of(cls, block: Rows) -> "Locations":
        (height, width), gaps = block.values.shape, marked(block.values)
        counts, infinite = count_by_row(gaps), marked(block.values, np.isinf)
        empty = tuple(np.flatnonzero(counts == width).tolist())
        return cls(
            height, np.bincount(columns_of(gaps), minlength=width), _first(gaps), _first(infinite), empty
        )

    def merge(self, later: "Locations") -> "Locations":
        def moved(cell: Cell | None) -> Cell | None:
            return None if cell is None else (self.rows + cell[0], cell[1])

        return Locations(
            self.rows + later.rows,
            self.gaps + later.gaps,
            self.first_gap or moved(later.first_gap),
            self.first_infinity or moved(later.first_infinity),
            self.empty_rows + tuple(self.rows + row for row in later.empty_rows),
        )

    def only_empty_columns(self) -> tuple[int, ...]:
        """The wholly empty columns, if all other cells are finite and there are some."""
        empty = self.gaps == self.rows
        if self.first_infinity or empty.all() or self.gaps[~empty].any():
            return ()
        return tuple(np.flatnonzero(empty).tolist())

    def check(self, names: Sequence[str] | None, refuse_gaps: bool, first_row: int | None = 0) -> None:
        """Refuse an infinity, and a gap if asked to. `first_row` is None where the rows' place is unknown."""
        if self.first_infinity:
            raise FewdimsError(
                f"The data contains infinity at {_place(self.first_infinity, names, first_row)}. "
                "Correct the value, or make it NaN to treat it as missing."
            )
        if self.first_gap and refuse_gaps:
            raise FewdimsError(
                f"The data contains a missing value (NaN) at {_place(self.first_gap, names, first_row)}. "
                'Set missing to "impute" to estimate such cells, or to "drop" to use complete rows only.'
            )


def locate(data: Data) -> Locations:
    return data.blocks().flat_map(lambda block: block.stored_runs()).reduce(Locations.of, Locations.merge)


def _first(mask: Cells) -> Cell | None:
    if not stored(mask).any():
        return None
    row, column = divmod(int(mask.argmax()), mask.shape[1])
    return row, column


def _place(cell: Cell, names: Sequence[str] | None, first_row: int | None) -> str:
    column = f"column {cell[1] + 1 if names is None else repr(names[cell[1]])}"
    if first_row is None:
        return f"{column}, row {cell[0] + 1} of one partition"
    row = first_row + cell[0]
    return f"row {row + 1}, {column} (index [{row}, {cell[1]}])"
