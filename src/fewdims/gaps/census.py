"""Where the gaps and infinities are. Like a summary, a census merges."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.matrices import Block

Cell = tuple[int, int]


@dataclass
class Census:
    rows: int
    gaps: int = 0
    first_gap: Cell | None = None
    first_infinity: Cell | None = None
    empty_rows: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, block: Block) -> "Census":
        values = block.values
        gaps, infinite = np.isnan(values), np.isinf(values)
        empty = np.flatnonzero(gaps.all(axis=1)).tolist()
        return cls(len(values), int(np.count_nonzero(gaps)), _first(gaps), _first(infinite), empty)

    def merge(self, later: "Census") -> "Census":
        def moved(cell: Cell | None) -> Cell | None:
            return None if cell is None else (self.rows + cell[0], cell[1])

        return Census(
            self.rows + later.rows,
            self.gaps + later.gaps,
            self.first_gap or moved(later.first_gap),
            self.first_infinity or moved(later.first_infinity),
            self.empty_rows + [self.rows + row for row in later.empty_rows],
        )

    def refuse_infinity(self, names: Sequence[str] | None, first_row: int | None = 0) -> None:
        if self.first_infinity:
            raise FewdimsError(
                f"The data contains infinity at {_place(self.first_infinity, names, first_row)}. "
                "Correct the value, or make it NaN to treat it as missing."
            )

    def refuse_gap(self, names: Sequence[str] | None, first_row: int | None = 0) -> None:
        if self.first_gap:
            raise FewdimsError(
                f"The data contains a missing value (NaN) at {_place(self.first_gap, names, first_row)}. "
                'Set missing to "impute" to estimate such cells, or to "drop" to use complete rows only.'
            )


def _first(marked: np.ndarray[tuple[int, int], np.dtype[np.bool_]]) -> Cell | None:
    if not marked.any():
        return None
    row = int(marked.any(axis=1).argmax())
    return row, int(marked[row].argmax())


def _place(cell: Cell, names: Sequence[str] | None, first_row: int | None) -> str:
    """`first_row` is None where the block's position is unknown."""
    column = f"column {cell[1] + 1 if names is None else repr(names[cell[1]])}"
    if first_row is None:
        return f"{column}, row {cell[0] + 1} of one partition"
    row = first_row + cell[0]
    return f"row {row + 1}, {column} (index [{row}, {cell[1]}])"
