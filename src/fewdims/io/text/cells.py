"""Rows of text as columns of numbers and labels. Every rule for an untidy row is here."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.arrays import side_by_side
from fewdims.io.choice import DATES, EMPTY, TEXT
from fewdims.io.columns import SAMPLE_ROWS, Columns
from fewdims.io.names import flag, positional_name
from fewdims.io.text.layout import Layout, Row, extent, is_comment
from fewdims.io.text.notation import NUMBER, TRUTH, WORD, Notation, is_number, loose_value
from fewdims.io.written import with_spellings

_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\D{1,8}")
_SUM_OR_MEAN = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|avg)[.:]?")
_FOOTNOTE = re.compile(r"(?i)[*†‡©]|(sources?|notes?|total|end)\b|.*:(\s|$)|(\S+\s+){4}|.*\s\S+\.$")
_SUMMARY = re.compile(rf"{_SUM_OR_MEAN.pattern}|(median|min|max|sd|std|st\.? ?dev|count)[.:]?")


def _first_cell(row: Row) -> str:
    return next(filter(None, map(str.strip, row.cells)))


@dataclass
class Context:
    """What is known of one file, for reading any part of it."""

    source: str
    layout: Layout
    notation: Notation
    unit: str = "line"
    unfit: dict[int, str] = field(default_factory=dict)
    truths: set[int] = field(default_factory=set)  # columns of TRUE and FALSE
    dressed: set[int] = field(default_factory=set)  # columns whose numbers a plain parser would not read
    verbatim: set[int] = field(default_factory=set)  # labels whose text is kept even if it spells a number
    notes: list[str] = field(default_factory=list)

    def name(self, at: int) -> str:
        return self.layout.names[at] if self.layout.names else positional_name(at)


class TextColumns(Columns):
    """Columns whose cells are text."""

    def __init__(self, context: Context) -> None:
        self.context, self.names, self.n_columns = context, context.layout.names, context.layout.width

    @abstractmethod
    def text(self, at: int) -> NDArray[Any]:
        """One column's cells, as they are written."""

    def unfit(self) -> dict[int, str]:
        return dict(self.context.unfit)

    def parsed(self, at: int) -> NDArray[Any] | int:
        numbers = self.context.notation.parse(self.text(at), truth=at in self.context.truths)
        return numbers if isinstance(numbers, int) else self.without_gap_values(numbers)

    def without_gap_values(self, numbers: NDArray[Any]) -> NDArray[Any]:
        values = self.context.notation.gap_values
        return np.where(np.isin(numbers, values), np.nan, numbers) if values else numbers

    def label(self, at: int, rows: slice = slice(None)) -> NDArray[Any]:
        if at not in self.context.unfit and at not in self.context.verbatim:
            numbers = self.parsed(at)
            if not isinstance(numbers, int):
                texts = [cell.strip() for cell in self.text(at)[rows].tolist()]
                if self.context.notation.decimal == ",":  # the output has decimal points
                    texts = [text if "." in text else text.replace(",", ".") for text in texts]
                return with_spellings(numbers[rows], texts)
        return np.array([cell.strip() or None for cell in self.text(at)[rows].tolist()], dtype=object)

    def sample(self, at: int) -> NDArray[Any]:
        cells = [cell.strip() for cell in self.text(at)[:SAMPLE_ROWS]]
        return np.array([loose_value(cell) for cell in cells if is_number(cell)])


class CellColumns(TextColumns):
    """The rows of one piece of a file, without its blank rows, comments and footnotes."""

    def __init__(self, rows: Sequence[Row], context: Context, *, last: bool, whole: bool = False) -> None:
        super().__init__(context)
        rows = [row for row in rows if not self._is_aside(row.cells)]
        if last:
            rows = self._without_summaries(self._without_footnotes(rows), whole)
        self._lines = [row.line for row in rows]
        self._cells = np.empty((len(rows), self.n_columns), dtype=object)
        for at, row in enumerate(rows):
            self._cells[at] = row.cells if len(row.cells) == self.n_columns else self._fitted(row)

    def __len__(self) -> int:
        return len(self._lines)

    def _count(self, cells: Sequence[str], shape: int) -> int:
        numeric = self.context.layout.numeric
        return sum(at < len(cells) and self.context.notation.shape(cells[at]) == shape for at in numeric)

    def _is_aside(self, cells: list[str]) -> bool:
        """A comment, or the header again, as where files were joined."""
        if is_comment(cells):
            is_label = self.context.layout.numeric[0] > 0 or cells[0][1:].isdecimal()
            return not (is_label and len(cells) >= self.n_columns and self._count(cells, NUMBER))
        return cells == self.context.layout.header

    def _without_footnotes(self, rows: list[Row]) -> list[Row]:
        end = at = len(rows)
        while at > 1 and 2 * self._count(rows[at - 1].cells, NUMBER) <= len(self.context.layout.numeric):
            at -= 1
            line, cells = rows[at]
            filled = [cell.strip() for cell in cells if cell.strip()]
            words = sum(self.context.notation.shape(cell) == WORD for cell in filled)
            numbers = self._count(cells, NUMBER)
            set_off = line > rows[at - 1].line + 1 and not numbers
            out_of_shape = len(cells) != len(rows[0].cells) and (not numbers or words > max(2, numbers))
            reads_as_note = bool(_FOOTNOTE.match(filled[0])) and (not numbers or words > 2 * numbers)
            alone = len(filled) <= 2 or self._count(cells, WORD) > numbers
            if words and (set_off or (end == at + 1 and (out_of_shape or (reads_as_note and alone)))):
                end = at
        if end < len(rows):
            self.context.notes.append(
                f"Skipped the notes below the table, from {_first_cell(rows[end])[:40]!r} on."
            )
        return rows[:end]

    def _without_summaries(self, rows: list[Row], whole: bool) -> list[Row]:
        """Drop totals and means. Where all rows are at hand, the sums must bear the name out."""
        end = len(rows)
        while end > 2 and _SUMMARY.fullmatch(_first_cell(rows[end - 1])):
            end -= 1
        if not any(_SUM_OR_MEAN.fullmatch(_first_cell(row)) for row in rows[end:]):
            return rows
        if whole and not self._sums_up(rows[:end], rows[end:]):
            self.context.notes.append(
                f"{_first_cell(rows[end])!r} in {self._place(rows[end].line)} is not the sum or the mean of "
                "the rows above, so it was kept as data."
            )
            return rows
        self.context.notes.append(f"Skipped the row {_first_cell(rows[end])!r} below the table.")
        return rows[:end]

    def _sums_up(self, rows: list[Row], summaries: list[Row]) -> bool:
        agreements = []
        for at in self.context.layout.numeric[:20]:
            data, claims = (
                np.array(
                    [loose_value(c) for r in part if is_number(c := "".join(r.cells[at : at + 1]).strip())]
                )
                for part in (rows, summaries)
            )
            if data.size and claims.size and np.isfinite(data).all():
                agreements.append(np.isclose(claims[:, None], [data.sum(), data.mean()], rtol=0.02).any())
        return bool(3 * sum(agreements) >= len(agreements))

    def _fitted(self, row: Row) -> list[str]:
        """A row of another length, where no number can have moved to another column."""
        cells, width = row.cells, self.n_columns
        if len(cells) > width:
            fits = extent(cells) <= width
        else:
            fits = len(cells) > self.context.layout.numeric[-1] or not self._count(cells, NUMBER)
        if not fits:
            count, remedy = len(cells), "Leave a gap as an empty cell or NA."
            if count > width:
                count, remedy = extent(cells), "Put quotes round text that holds the separator."
            raise FewdimsError(
                f"{self.context.source}, {self._place(row.line)}: {count:,} cell{'s' * (count != 1)}, where "
                f"the table has {width:,} columns. {remedy} If the separator was misjudged, name it with "
                f"{flag('sep')}."
            )
        return (cells + [""] * width)[:width]

    def _place(self, line: int) -> str:
        return f"{self.context.unit} {line:,}"

    def text(self, at: int) -> NDArray[Any]:
        return self._cells[:, at]

    def survey(self, positions: Sequence[int]) -> None:
        """Record in the context what these columns hold."""
        context = self.context
        sample = self._cells[:, positions]
        if sample.size and "_" not in "".join(sample[0]) and self._are_plain(sample):
            for at in positions:
                context.unfit.pop(at, None)
            return
        for at in positions:
            context.unfit.pop(at, None)
            if kind := self._kind(at):
                context.unfit[at] = kind

    def _are_plain(self, cells: NDArray[Any]) -> bool:
        numbers = self.context.notation.plain(cells)
        return numbers is not None and bool((np.abs(numbers) < 2**53).all())

    def _kind(self, at: int) -> str | None:
        context, column = self.context, self.text(at)
        if len(column) and "_" not in column[0] and self._are_plain(column):
            return None
        cells = column.tolist()
        shapes = {cell: context.notation.shape(cell) for cell in set(cells)}
        numbers = [cell.strip() for cell, shape in shapes.items() if shape == NUMBER]
        words = [cell.strip() for cell, shape in shapes.items() if shape == WORD]
        if not numbers:
            if len(words) > 5 and all(map(_WITH_UNIT.fullmatch, words)):
                context.notes.append(
                    f"Column {context.name(at)!r} holds numbers with units, such as {min(words)!r}, and was "
                    "taken as a label. To make it a variable, move the unit to the header."
                )
            return EMPTY if not words else DATES if all(map(_DATE.fullmatch, words[:20])) else TEXT
        n_numbers, n_words = (sum(shapes[cell] == shape for cell in cells) for shape in (NUMBER, WORD))
        codes = len(words) > 20 and 10 * n_words > n_numbers
        if codes or (n_words > n_numbers and len(words) > len(numbers)):
            if 5 * n_numbers >= n_words:
                context.notes.append(
                    f"Column {context.name(at)!r} mixes numbers with text such as {min(words)[:40]!r}, "
                    "and was taken as a label."
                )
            return TEXT
        if all(cell.casefold() in TRUTH for cell in numbers):
            context.truths.add(at)
        plain = re.compile(
            rf"[-+]?\d{{0,15}}([{context.notation.decimal or '.'}]\d*)?([eE][-+]?\d+)?", re.ASCII
        )
        if not all(map(plain.fullmatch, numbers)):
            context.dressed.add(at)
        return None

    def settle(self, positions: Sequence[int]) -> None:
        if self.context.notation.decimal is None:
            self.context.notation.settle(self._cells[:, positions].flat, self.context.source)

    def numbers(self, positions: Sequence[int]) -> NDArray[Any]:
        self.settle(positions)
        matrix = self.context.notation.plain(self._cells[:, positions])
        if matrix is not None and not (np.abs(matrix) >= 2**53).any():
            return self.without_gap_values(matrix)
        columns = [self.parsed(at) for at in positions]
        strays = [(row, at) for row, at in zip(columns, positions, strict=True) if isinstance(row, int)]
        if strays:
            raise self._stray(*min(strays))
        return side_by_side([column for column in columns if not isinstance(column, int)])

    def _stray(self, row: int, at: int) -> FewdimsError:
        context, cell = self.context, self._cells[row, at].strip()
        remedy = f"Correct it, declare it a gap with {flag('na')}, or leave the column out with --exclude."
        if is_number(cell):
            remedy = f"The decimal mark is {context.notation.decimal!r}; {flag('decimal')} sets it."
        elif row == 0 and self.names is None:
            remedy += f" If this is the header, use {flag('header', True)}."
        return FewdimsError(
            f"{context.source}, {self._place(self._lines[row])}, column {context.name(at)!r}: "
            f"{cell[:60]!r} is not a number. {remedy}"
        )
