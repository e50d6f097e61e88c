"""Cells below a limit of detection: "<0.05" is half that limit, and a spelling such as "<LOD" is marked."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from fewdims.files.arrays import as_numbers, side_by_side
from fewdims.files.choice import TEXT
from fewdims.files.columns import SAMPLE_ROWS, Columns
from fewdims.files.names import positional_name
from fewdims.files.table import Column
from fewdims.machine.arrays import Array

UNKNOWN_LIMIT = -np.inf  # stands in a cell until its column's least value is known


def below_limit(cell: str, spellings: Sequence[str], number: Callable[[str], float | None]) -> float | None:
    """The value of a cell that lies below a limit, else None. `number` reads the limit."""
    text = cell.strip()
    if text.startswith(("<", "≤")) and (limit := number(text[1:].removeprefix("=").strip())) is not None:
        return limit / 2 if 0 < limit < np.inf else None
    tight = text.casefold().replace(" ", "")
    return UNKNOWN_LIMIT if any(tight == each.casefold().replace(" ", "") for each in spellings) else None


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


class Censored(Columns):
    """Columns of any types, in which text may spell numbers and cells below a limit."""

    def __init__(self, source: Columns, spellings: Sequence[str]) -> None:
        self._source, self._spellings = source, [each for each in spellings if _number(each) is None]
        self.names, self.n_columns, self.row_names = source.names, source.n_columns, source.row_names

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        return self._source.label(at, rows)

    def order(self, at: int) -> Sequence[object] | None:
        return self._source.order(at)

    def _limits(self, cells: Sequence[object]) -> dict[object, float]:
        texts = {cell for cell in cells if isinstance(cell, str)}
        values = {text: below_limit(text, self._spellings, _number) for text in texts}
        return {text: value for text, value in values.items() if value is not None}

    def _is_measured(self, at: int) -> bool:
        """Whether text is mostly numbers and limits. In a frame, one limit makes text of a whole column."""
        texts = [cell for cell in self.label(at, slice(SAMPLE_ROWS)).tolist() if isinstance(cell, str)]
        limits = self._limits(self.label(at).tolist())
        return bool(limits) and 2 * sum(text in limits or _number(text) is not None for text in texts) > len(
            texts
        )

    def unfit(self) -> dict[int, str]:
        return {
            at: why for at, why in self._source.unfit().items() if why != TEXT or not self._is_measured(at)
        }

    def numbers(self, positions: Sequence[int]) -> Array:
        columns = [self.label(at) for at in positions]
        if all(column.dtype.kind in "fiub" for column in columns):
            return self._source.numbers(positions)
        for place, (at, column) in enumerate(zip(positions, columns, strict=True)):
            if column.dtype.kind in "OUT" and (limits := self._limits(cells := column.tolist())):
                read = [limits.get(cell) if isinstance(cell, str) else None for cell in cells]
                self.halved += sum(value is not None and value > 0 for value in read)
                column = np.array(
                    [cell if value is None else value for cell, value in zip(cells, read, strict=True)],
                    object,
                )
            columns[place] = as_numbers(column, self.names[at] if self.names else positional_name(at))
        return side_by_side(columns)
