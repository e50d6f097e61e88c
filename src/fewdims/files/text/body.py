"""The body of a table, row by row: what is data, where it ends, and what became of every other line."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fewdims.files.names import counted, flag
from fewdims.files.sources import FileError
from fewdims.files.text.layout import Layout, Row, are_year_rows, extent, is_comment
from fewdims.files.text.notation import NUMBER, WORD, Notation, is_number
from fewdims.files.text.totals import SUMMARY

_FOOTNOTE = re.compile(r"(?i)[*†‡©]|(sources?|notes?|total|end)\b|.*:(\s|$)|(\S+\s+){4}|.*\s\S+\.$")
_MOST_HELD = 10_000
_FAR_BELOW = 100  # empty rows, past which a few cells are strays
_FEW_ROWS = 10  # so few may be a block above the table, rather than the table


class Body:
    """Takes a file's rows in order, and gives back those that are data.

    A row that could belong to what follows the table is held until later rows show whether it does.
    """

    def __init__(self, layout: Layout, notation: Notation, source: str) -> None:
        self._layout, self._notation, self._source = layout, notation, source
        self._held: list[Row] = []
        self._blanks = Row(0, [], empty_above=layout.first.empty_above)  # at the end of the last piece
        self._categories: set[str] = set()  # titles such as "average" that rows of data have
        self._skipped: Counter[str] = Counter()
        self._above = {cells[0] for cells in layout.above}
        self._end: Row | None = None  # the first row below the table
        self._second_table = False
        self._n_rows = self._last_line = 0
        self.summaries: list[Row] = []  # the last rows, if they are named as totals

    @property
    def ended(self) -> bool:
        return self._end is not None

    def take(self, rows: Iterable[Row]) -> list[Row]:
        data: list[Row] = []
        for row in rows:
            if (blanks := self._blanks).set_off or blanks.empty_above:
                row = row._replace(set_off=True, empty_above=blanks.empty_above + row.empty_above)
                self._blanks = Row(0, [])
            if not row.cells:
                self._blanks = row
                continue
            self._last_line = row.line
            if self._end:
                continue
            if self._is_comment(row.cells):
                self._skipped["comment"] += 1
                self._blanks = row._replace(cells=[])
            elif self._is_suspect(row, bool(self._held)) and len(self._held) < _MOST_HELD:
                self._held.append(row)
            elif self._held or row.empty_above:
                data += self._release(row)
            else:
                data.append(row)
        self._n_rows += len(data)
        return data

    def is_plain_data(self, rows: Sequence[Row]) -> bool:
        """Whether a piece that ends in `rows` leaves nothing to hold, and so needs no row-by-row reading."""
        if not rows or not rows[-1].cells or self._is_comment(rows[-1].cells):
            return False
        return not self._is_suspect(rows[-1], any(row.set_off for row in rows))

    def pass_over(self, first: Row, n_rows: int, last_line: int) -> list[Row]:
        """Account for a piece of plain data that was read elsewhere. Gives the data that comes before it."""
        before = []
        if not self._end and (self._held or self._blanks.empty_above):
            before = self._release(first._replace(empty_above=self._blanks.empty_above))[:-1]
        self._blanks, self._last_line = Row(0, []), last_line
        self._n_rows += 0 if self._end else len(before) + n_rows
        return before

    def close(self) -> list[Row]:
        """The last rows of data, but for `summaries`."""
        if self._held and self._count((last := self._held[-1]).cells, NUMBER):
            self._end_at_second_table(last)
        held, self._held = self._held, []
        if (end := self._start_of_notes(held)) < len(held):
            self._end, held = held[end], held[:end]
        end, seen = len(held), set()
        while end and (title := self._summary_title(held[end - 1])) is not None and title not in seen:
            end -= 1
            seen.add(title)
        if end and self._summary_title(held[end - 1]) in seen:  # a group of that name
            end = len(held)
        self.summaries, data = held[end:], self.as_data(held[:end])
        self._n_rows += len(data)
        if self._n_rows < 2:
            data, self.summaries = data + self.as_data(self.summaries), []
        if self._end and self._second_table and self._n_rows < min(_FEW_ROWS, self._lines_below() / 2):
            raise FileError(
                f"{self._source} has a table of {counted(self._n_rows, 'row')}, and a longer one from "
                f"{self._notation.unit} {self._end.line:,} on. To read that, use "
                f"{flag('skip', self._end.line - 1)}. To read the first, save it alone."
            )
        return data

    def _count(self, cells: Sequence[str], shape: int) -> int:
        return sum(
            at < len(cells) and self._notation.shape(cells[at]) == shape for at in self._layout.numeric
        )

    def _is_comment(self, cells: list[str]) -> bool:
        if not self._layout.numeric:
            return is_comment(cells) and len(cells) < self._layout.width
        if not is_comment(cells) or cells in self._layout.header:
            return False
        is_label = self._layout.numeric[0] > 0 or cells[0][1:].isdecimal()
        return not (is_label and len(cells) >= self._layout.width and self._count(cells, NUMBER))

    def _repeats(self, row: Row) -> bool:
        if row.cells[0] not in self._above:
            return row.cells in self._layout.header and self._has_years(row)
        return row.cells in self._layout.above

    def _has_years(self, row: Row) -> bool:
        """Whether a row has years where the header has, and so is a header too."""
        columns = self._layout.years
        if not columns or len(row.cells) <= columns[-1] or len(row.cells[columns[0]].strip()) != 4:
            return False
        return bool(
            are_year_rows(np.array([[self._notation.value(row.cells[at]) for at in columns]], float))[0]
        )

    def _retitles_years(self, row: Row) -> bool:
        """Whether a row is the header's own years under another title, which no row of data is by chance."""
        columns, names = self._layout.years, self._layout.names or ()
        if len(columns) < 3 or not self._has_years(row) or self._repeats(row):
            return False
        return all(row.cells[at].strip() == names[at] for at in columns)

    def _summary_title(self, row: Row) -> str | None:
        title = row.title
        if self._layout.titled and not row.cells[0].strip() and is_number(title):
            title = ""
        elif not SUMMARY.fullmatch(title):
            return None
        return None if title in self._categories else title

    def _is_suspect(self, row: Row, after_held: bool) -> bool:
        cells, numeric = row.cells, self._layout.numeric
        if not numeric:  # among words, nothing else tells a note from an answer
            return self._repeats(row)
        if self._summary_title(row) is not None or self._repeats(row) or self._is_like_header(row):
            return True
        in_shape, apart = len(cells) == len(self._layout.first.cells), after_held or row.set_off
        if in_shape and not apart and is_number(cells[min(numeric[-1], len(cells) - 1)]):
            return False
        numbers = self._count(cells, NUMBER)
        if 2 * numbers > len(numeric):
            return False
        has_words = WORD in map(self._notation.shape, cells)
        odd = apart or not in_shape or _FOOTNOTE.match(row.title)
        return not numbers or row.empty_above >= _FAR_BELOW or bool(has_words and odd)

    def _is_like_header(self, row: Row) -> bool:
        """Whether a row has years, or starts with the name of the first column."""
        first = row.cells[0]
        named = first in self._above and self._layout.titled and (self._layout.names or [""])[0] == first
        return named or self._has_years(row)

    def _release(self, row: Row) -> list[Row]:
        """The held rows and `row`, which is data unless a second table has begun."""
        self._end_at_second_table(row)
        if self._end:
            return []
        held, self._held = self._held, []
        return self.as_data([*held, row])

    def _end_at_second_table(self, following: Row) -> None:
        if not self._end and (start := self._start_of_second_table(following)) is not None:
            self._end, self._held, self._second_table = self._held[start], self._held[:start], True

    def _start_of_second_table(self, following: Row) -> int | None:
        """A second table is set off, and has other names or a title of its own. Else files were joined."""
        start, has_title = None, False
        for at, row in enumerate(self._held):
            cells = [cell.strip() for cell in row.cells if cell.strip()]
            if (
                self._summary_title(row) is not None
                and self._count(row.cells, NUMBER)
                and not (self._repeats(row) or self._has_years(row))
            ):
                start, has_title = None, False
                continue
            if start is None and (row.set_off or len(row.cells) == 1 or self._retitles_years(row)):
                start = at
            if start is None:
                continue
            if self._repeats(row):
                if has_title and row.cells in self._layout.header:
                    return start
                continue
            are_names = (
                len(set(cells)) == len(cells) > 1
                and self._count(row.cells, WORD)
                and not any(map(is_number, cells))
            )
            if self._is_like_header(row) or (
                are_names and extent(following.cells) - extent(row.cells) in (0, 1)
            ):
                return start
            has_title = True
        return None

    def as_data(self, rows: Sequence[Row]) -> list[Row]:
        data = []
        for row in rows:
            if self._repeats(row):
                self._skipped["repeated header"] += 1
                continue
            if (title := self._summary_title(row)) is not None:
                self._categories.add(title)
            data += [Row(row.line, [""] * self._layout.width)] * row.empty_above + [row]
        return data

    def _start_of_notes(self, rows: list[Row]) -> int:
        end, with_numbers = len(rows), 0
        for at, row in reversed(list(enumerate(rows))):
            numbers = self._count(row.cells, NUMBER)
            with_numbers += bool(numbers)
            if self._repeats(row):
                continue
            if 2 * numbers > len(self._layout.numeric) or with_numbers > 2 * _FEW_ROWS:
                break
            filled = [cell.strip() for cell in row.cells if cell.strip()]
            words = sum(self._notation.shape(cell) == WORD for cell in filled)
            out_of_shape = len(row.cells) != len(self._layout.first.cells) and (
                not numbers or words > max(2, numbers)
            )
            reads_as_note = _FOOTNOTE.match(filled[0]) and (not numbers or words > 2 * numbers)
            alone = len(filled) <= 2 or self._count(row.cells, WORD) > numbers
            is_note = (row.set_off and (not numbers or len(row.cells) <= self._layout.numeric[-1])) or (
                end == at + 1 and (out_of_shape or (reads_as_note and alone))
            )
            if (words and is_note) or row.empty_above >= _FAR_BELOW:
                end = at
        return end

    def _lines_below(self) -> int:
        return self._last_line - self._end.line + 1 if self._end else 0

    def notes(self) -> list[str]:
        unit = self._notation.unit
        notes = [
            f"Skipped {counted(count, f'{what} {unit}')} in the table."
            for what, count in self._skipped.items()
        ]
        if self._end:
            what = "a second table" if self._second_table else "notes"
            notes.append(
                f"Skipped {counted(self._lines_below(), unit)} below the table as {what}, from "
                f"{self._end.title[:40]!r} in {unit} {self._end.line:,} on."
                + f" To read it, use {flag('skip', self._end.line - 1)}."
                * self._second_table
            )
        elif self._blanks.empty_above:
            notes.append(f"Skipped {counted(self._blanks.empty_above, 'empty row')} below the table.")
        return notes
