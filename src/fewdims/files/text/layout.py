"""The parts of a file, top down: a preamble, header rows, of which one has the names, and the body.

`body.py` follows the body to its end.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.files.choice import using_words
from fewdims.files.columns import UNIT
from fewdims.files.dates import is_date
from fewdims.files.names import ROW_NAME, counted, flag, unique_names
from fewdims.files.sources import FileError, NoRowsError
from fewdims.files.table import ReadOptions
from fewdims.files.text.notation import (
    GAP,
    NO_MEASUREMENT,
    NUMBER,
    WORD,
    Notation,
    is_flagged,
    is_number,
    loose_value,
)
from fewdims.machine.arrays import Floats

_SAMPLE_CELLS, _SAMPLE_ROWS, _MOST_ROWS = 4000, 12, 1000
_COMMENT = re.compile(r"\s*(#(?!(?i:n/a|div/0|value|ref|name|num|null)\b[!?]?$)|//|%(\s|%|$)|```)")
_LABEL_TITLE = re.compile(r"(?i)(.*[\W_])?(id|name|sample|label|class|date|time|country|gene|subject)s?")
_CODE_TITLE = re.compile(r"(?i)(t?code|transform(ation)?|unit|multiplier|scale|factor)s?:?")
_GROUP_TITLE = re.compile(r"(?i)(label|class|group|batch|type|condition|treatment)e?s?:?")
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|units?:?")


class Row(NamedTuple):
    """A row that holds something. One without cells only passes on the blanks at the end of a piece."""

    line: int
    cells: list[str]
    set_off: bool = False  # by a blank line or an empty row above it
    empty_above: int = 0  # rows of nothing but separators, or of empty cells

    @property
    def title(self) -> str:
        return next(filter(None, map(str.strip, self.cells)), "")


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...] | None
    unnamed: frozenset[int]
    width: int
    first: Row  # of the body
    numeric: list[int]  # the columns that look like numbers
    years: list[int]  # those of them that are named by years, if the data is unlike years
    titled: bool  # whether each row starts with a label
    above: list[list[str]]  # the preamble and the header, which recur where files were joined
    header: list[list[str]]
    column_labels: dict[str, dict[str, str]]
    notes: tuple[str, ...]


class _Header(NamedTuple):
    """Positions among the rows: the header is `top:end`."""

    top: int
    names: int | None
    end: int


def is_comment(cells: Sequence[str]) -> bool:
    return bool(cells and _COMMENT.match(cells[0]))


def extent(cells: Sequence[str]) -> int:
    """The length of a row without its trailing blanks."""
    return next((at + 1 for at in range(len(cells) - 1, -1, -1) if cells[at].strip()), 0)


def signature(cells: Sequence[str]) -> str:
    """Enough of a header row to know it again in another file."""
    return "|".join(cell.strip() for cell in cells[:20])[:80]


def find_layout(rows: Sequence[Row], notation: Notation, options: ReadOptions, source: str) -> Layout:
    """Find the header and the first row of data among the first rows of a file."""
    rows = [row for row in rows if row.cells]
    if (options.categorical is not None or options.levels) and (layout := _of_words(rows, notation, options)):
        return layout
    grid = _Shapes(rows, notation, source)
    header = _guess_header(grid, options)
    if options.header_rows is not None:
        header = _given_header(grid, header.top if options.skip is None else 0, options.header_rows)
    top, title, start = header
    if start >= len(rows):
        raise NoRowsError(f"{source} has a header but no rows of data.")
    guessed = options.header is None and options.header_rows is None
    if (
        guessed
        and title is None
        and notation.separator not in (" ", None)
        and grid.is_short_header(start - 1)
    ):
        raise _mismatch(source, rows[start - 1], grid.width)
    if guessed and "header" not in notation.precedent and grid.may_be_header_too(header):
        raise FileError(
            f"{source}, {notation.unit} {rows[start].line:,}: the numbers are unlike those below, so they "
            f"may be data or describe the columns. If they are data, use {flag('header_rows', start - top)}. "
            f"If not, use {flag('header_rows', start - top + 1)}."
        )

    body = [row.cells for row in rows[start:] if len(row.cells) == grid.width] or [rows[start].cells]
    width = max(*map(extent, body[: _MOST_ROWS * 10]), grid.width - 1 if title is None and guessed else 1)
    names, unnamed, labels = None, frozenset(range(width)), {}
    if title is not None:
        if notation.separator == " " and extent(rows[title].cells) > width + is_comment(rows[title].cells):
            raise _mismatch(source, rows[title], width)
        given, labels_by_position = _names(grid, header, title, width)
        unnamed = frozenset(at for at, name in enumerate(given) if not name)
        names = _completed(given, body)
        labels = {key: dict(zip(names, cells, strict=False)) for key, cells in labels_by_position.items()}
    return Layout(
        names,
        unnamed,
        len(names) if names else width,
        rows[start] if start - top == 1 else rows[start]._replace(empty_above=0),
        grid.numeric,
        grid.year_columns(header),
        grid.numeric[0] > 0 and all(cells[0].strip() for cells in body[:-1]),
        [row.cells for at, row in enumerate(rows[:start]) if grid.is_distinctive(at)],
        [row.cells for row in rows[top:start]],
        labels,
        _notes(grid, header, notation.unit, guessed=guessed),
    )


def _of_words(rows: Sequence[Row], notation: Notation, options: ReadOptions) -> Layout | None:
    """A table without any column of numbers to go by: it starts with its header, at once or below a title."""
    titled = len(rows) > 2 and rows[1].set_off and extent(rows[0].cells) == 1 < extent(rows[1].cells)
    above, rows = [rows[0].cells] if titled else [], rows[titled:]
    # R and pandas number the rows, under a blank title or none.
    untitled = len(rows) > 1 and 1 < len(rows[0].cells) == extent(rows[1].cells) - 1
    first_column = int(untitled or (len(rows) > 1 and not rows[0].cells[0].strip()))
    sample = [[notation.shape(cell) for cell in row.cells[first_column:]] for row in rows[1:_MOST_ROWS]]
    if any(0 < shapes.count(NUMBER) >= shapes.count(WORD) for shapes in zip_longest(*sample)):
        return None
    count = int(options.header is not False) if options.header_rows is None else options.header_rows
    if len(rows) <= count:
        return None
    header, width = [row.cells for row in rows[:count]], extent(rows[0].cells) + untitled
    names = unique_names(cell.strip() for cell in ([""] * untitled + header[0])[:width]) if header else None
    first = rows[count]._replace(empty_above=0)
    notes = (f"Skipped a title above the table, which starts in {notation.unit} {rows[0].line:,}.",) * titled
    return Layout(names, frozenset(), width, first, [], [], False, above + header, header, {}, notes)


def _guess_header(grid: "_Shapes", options: ReadOptions) -> _Header:
    floor, solid = grid.first_solid()
    known = grid.notation.precedent.get("header")
    title = None if options.header is False else grid.worded_header(solid)
    worded = title is not None and not grid.is_key(title)
    named = title is not None and worded and 2 * len(grid.names_over_numbers(title)) > len(grid.numeric)
    if options.header is not False and not named:
        cells = grid.cells(solid)
        expected = signature(cells) in (known or ()) or set(options.expect or [None]) <= set(cells)
        if expected or (known != [] and grid.is_numeric_header(solid, below_words=worded)):
            title = solid
    if title is None:
        start = solid
        while start and grid.continues_data(start - 1):
            start -= 1
        if not options.header:
            return _Header(start, None, start)
        title = start
    end = max(title + 1, floor)
    while end < len(grid.shapes) and (
        signature(grid.cells(end)) in (known or ()) or grid.annotates(end, title)
    ):
        end += 1
    top = grid.top_of_header(title)
    # pandas puts the name of its index on a row of its own, below a header of several rows.
    if end - top > 1 and end + 1 < len(grid.shapes) and not grid.cells(title)[0] and grid.extents[end] == 1:
        end += 1
    return _Header(top, title, end)


def _given_header(grid: "_Shapes", top: int, count: int) -> _Header:
    candidates = range(top, min(top + count, len(grid.shapes)))
    title = max(candidates, key=lambda at: len(grid.names_over_numbers(at)), default=None)
    return _Header(top, title, top + count)


def _names(
    grid: "_Shapes", header: _Header, title: int, width: int
) -> tuple[list[str], dict[str, list[str]]]:
    """The names, joined with another header row if they repeat, and the rows that label the columns."""
    names = grid.align(grid.cells(title), width, header.end)
    numeric = [at for at in grid.numeric if at < len(names)]
    labels = {}
    for at in sorted(range(header.top, min(header.end, len(grid.shapes))), key=lambda at: abs(at - title))[
        1:
    ]:
        cells = [""] * (grid.width - len(grid.cells(at)) == 1) + grid.cells(at)
        cells += [""] * (len(names) - len(cells))
        if at < title:  # the name of a group stands over its first column
            for before, column in pairwise(numeric):
                cells[column] = cells[column] or cells[before]
        pairs = {column: (cells[column], names[column])[:: 1 if at < title else -1] for column in numeric}
        if len({names[column] for column in numeric}) < len(set(pairs.values())) == len(numeric):
            names = [" ".join(pairs[c]).strip() if c in pairs else name for c, name in enumerate(names)]
        if len({cells[column] for column in numeric}) > 1:
            key = "" if 0 in numeric else cells[0].strip("!#@: ")
            labels[key if key and key not in labels else f"line {grid.rows[at].line}"] = cells
    return names, labels


def _completed(names: list[str], body: Sequence[list[str]]) -> tuple[str, ...]:
    """An unnamed first column holds row names, even where the table is set off from the margin."""
    filled = (
        at for at, name in enumerate(names) if name or any(row[at:] and row[at].strip() for row in body)
    )
    first = next(filled)
    return unique_names(
        [*(f"margin {at + 1}" for at in range(first)), names[first] or ROW_NAME, *names[first + 1 :]]
    )


def _notes(grid: "_Shapes", header: _Header, unit: str, *, guessed: bool) -> tuple[str, ...]:
    top, title, start = header
    lines, notes = [row.line for row in grid.rows[: start + 1]], []
    if top:
        notes.append(f"Skipped {counted(top, unit)} above the table, which starts in {unit} {lines[top]:,}.")
    if title is None and guessed:
        notes.append(
            f"No header was found, so {unit} {lines[start]:,} is data. "
            f"If it names the columns, use {flag('header', True)}."
        )
    elif title is not None and start - top > 1:
        notes.append(
            f"The header has {start - top:,} rows, with the names in {unit} {lines[title]:,}."
            + f" If not, use {flag('skip')} and {flag('header_rows')}." * guessed
        )
    elif title is not None and guessed and grid.numbers[title] > grid.words[title]:
        notes.append(
            f"The numbers in {unit} {lines[title]:,} were taken as column names. "
            f"If they are data, use {flag('header', False)}."
        )
    return tuple(notes)


def _mismatch(source: str, header: Row, width: int) -> FewdimsError:
    return FileError(
        f"{source}, line {header.line:,}: {extent(header.cells):,} names for {width:,} columns. Put quotes "
        f"round names and numbers that hold the separator, or leave the line out with {flag('skip')}."
    )


def _sample(rows: Sequence[Row], notation: Notation) -> tuple[list[list[int]], Counter[int]]:
    """The shapes of the cells down to a good run of numbers, and the cells in rows of each length."""
    shapes: list[list[int]] = []
    widths: Counter[int] = Counter()
    run = 0
    for row in rows:
        shapes.append([notation.shape(cell) for cell in row.cells])
        run = run + 1 if NUMBER in shapes[-1] else 0
        if run:
            widths[len(row.cells)] += 1 if is_comment(row.cells) else len(row.cells)
            if widths.total() > _SAMPLE_CELLS and (run >= _SAMPLE_ROWS or len(shapes) > _MOST_ROWS):
                break
    return shapes, widths


def _no_table(rows: Sequence[Row], source: str) -> FewdimsError:
    if len(rows) < 2:
        return NoRowsError(f"{source} {'has a header but no rows of data' if rows else 'is empty'}.")
    if all(len(row.cells) == 1 and re.search(r"\d[,;\t]-?\d", row.cells[0]) for row in rows[1:4]):
        return FileError(
            f"{source}: each line is one quoted cell, as when a spreadsheet has held it in a single column. "
            "Split that column (Text to Columns) and save it again, or remove the outer quotes."
        )
    return FileError(
        f"{source} holds no table of numbers. Its first line is {' | '.join(rows[0].cells)[:80]!r}. "
        f"If the table starts far down, use {flag('skip')}. {using_words()}"
    )


class _Shapes:
    """The first rows, with each cell reduced to a gap, a number or a word."""

    def __init__(self, rows: Sequence[Row], notation: Notation, source: str) -> None:
        shapes, widths = _sample(rows, notation)
        if not widths:
            raise _no_table(rows, source)
        self.rows, self.notation, self.width = rows, notation, widths.most_common(1)[0][0]
        self.shapes = np.array([(row + [GAP] * self.width)[: self.width] for row in shapes], np.int8)
        self.lengths = np.array([len(row) for row in shapes])
        self.extents = np.array([extent(row.cells) for row in rows[: len(shapes)]])
        self.comments = np.array([is_comment(row.cells) for row in rows[: len(shapes)]])
        body = self.shapes[(self.lengths == self.width) & (self.shapes == NUMBER).any(axis=1)]
        numbers, words = ((body == shape).sum(axis=0) for shape in (NUMBER, WORD))
        mostly = (numbers >= words) & (numbers > 0)
        self.numeric: list[int] = np.flatnonzero(mostly if mostly.any() else numbers).tolist()
        self.textual: list[int] = np.flatnonzero(words > numbers).tolist()
        self.numbers, self.words = ((self.shapes[:, self.numeric] == s).sum(axis=1) for s in (NUMBER, WORD))
        self.fits = (self.extents <= self.width) & (self.lengths >= self.numeric[-1])

    def cells(self, at: int) -> list[str]:
        return [" ".join(cell.split()) for cell in self.rows[at].cells]

    def is_key(self, at: int) -> bool:
        """Whether a row starts as a line of keys and values does: "Unit:" or "!Sample_title"."""
        first = self.rows[at].cells[0].strip()
        return first.startswith("!") or (first.endswith(":") and len(first) > 1)

    def year_columns(self, header: _Header) -> list[int]:
        if header.names is None or header.end >= len(self.shapes):
            return []
        columns = [at for at in self.numeric if self.shapes[header.names, at] == NUMBER][:500]
        if len(columns) < 2 or not are_year_rows(self._values([header.names], header.names))[0]:
            return []
        below = _finite(self._values(self._rows_below(header.names), header.names))
        return columns if below.size and _are_years(below).mean() < (0.5 if len(columns) > 3 else 0.1) else []

    def is_distinctive(self, at: int) -> bool:
        """Whether no row of data would equal this one by chance."""
        return at >= len(self.shapes) or WORD in self.shapes[at] or self.extents[at] >= 8

    def first_solid(self) -> tuple[int, int]:
        """Where data can start at the earliest, and the first row from there on that is full of numbers."""
        candidates = self.fits & (self.numbers > self.words) & ~(self.comments & (self.numeric[0] == 0))
        if not candidates.any():
            return 0, int(np.argmax(self.numbers))
        solid = np.flatnonzero(candidates & (2 * self.numbers > np.median(self.numbers[candidates]))).tolist()
        solid = solid[next((place for place, at in enumerate(solid) if not self.is_key(at)), 0) :]
        floor, headed = 0, self.worded_header(solid[0]) is not None
        # A row of names may stand below numbers that are settings or descriptions.
        for at in np.flatnonzero(self.words == len(self.numeric)).tolist():
            above = bisect(solid, at)
            if not 0 < above < min(len(solid), 20) or 2 * len(self.names_over_numbers(at)) <= len(
                self.numeric
            ):
                continue
            plainly_names = len(self.numeric) > 2 or self.rows[at].set_off
            if all(map(self._is_constant, solid[:above])) or (
                not headed and plainly_names and 2 * above < len(solid)
            ):
                floor = at + 1
        return floor, solid[bisect(solid, floor - 1)]

    def _is_constant(self, at: int) -> bool:
        return len(self.numeric) > 1 and len(self.names_over_numbers(at)) == 1

    def continues_data(self, at: int) -> bool:
        """Whether a sparse or spoiled row, just above the data of a file with no header, is data too."""
        cells = self.cells(at)
        if self.rows[at + 1].set_off or len(cells) != self.width or self.comments[at]:
            return False
        return bool(self.numbers[at] or (not self.words[at] and any(cells[c] for c in self.numeric)))

    def worded_header(self, solid: int) -> int | None:
        """Of the rows of words above the data, the one that tells most columns apart."""
        ranks, paragraph = {}, 0
        for at in range(solid):
            paragraph += self.rows[at].set_off
            if self._may_be_header(at, just_above=at + 1 == solid):
                filled = min(sum(map(bool, self.cells(at))), self.width - 1)
                told_apart = min(len(self.names_over_numbers(at)), max(2, len(self.numeric) // 2 + 1))
                plain = not self.is_key(at), not self.numbers[at]
                ranks[at] = (not self.comments[at], told_apart, filled, *plain, paragraph)
        return max(ranks, key=ranks.__getitem__, default=None)

    def names_over_numbers(self, at: int) -> set[str]:
        cells = [""] * (self.width - self.lengths[at]) + self.rows[at].cells
        return {name for c in self.numeric if (name := cells[c].strip()) and not _UNIT.fullmatch(name)}

    def is_short_header(self, at: int) -> bool:
        """Whether the words just above the data are too few to name its columns, but too many for a title."""
        adjacent = at >= 0 and not self.rows[at + 1].set_off
        return bool(adjacent and self.words[at] >= 2 and not self.numbers[at] and not self.comments[at])

    def _may_be_header(self, at: int, *, just_above: bool) -> bool:
        cells = self.cells(at)
        names = [cell for cell in cells if cell and not (cell == "#" and self.notation.separator == " ")]
        if len(cells) < self.width - 1 or 2 * len(names) <= len(self.numeric):
            return False
        # "# a b c", as NumPy writes it, is a header if it has a name for each column.
        if self.comments[at] and not (just_above and len(names) == self.width):
            return False
        if len(cells) < self.width:
            return not any(map(is_number, names)) and (self.width > 2 or (just_above and bool(self.textual)))
        if self.words[at] == self.numbers[at]:  # data with a stray word, unless its numbers could be names
            return bool(self.words[at]) and not any("." in name and is_number(name) for name in names)
        return bool(self.words[at] > self.numbers[at])

    def top_of_header(self, title: int) -> int:
        """The first of the rows that span the table in one block with the names, such as groups."""
        top = at = title
        while at and not self.rows[at].set_off and not self.comments[at - 1]:
            at -= 1
            if self.lengths[at] >= self.width and max(1, self.numeric[0]) < self.extents[at] <= self.width:
                top = at
            elif not self.is_key(at):
                break
        return top

    def annotates(self, at: int, title: int) -> bool:
        """Whether a row below the names says more about the columns: their units, groups, codes or axis."""
        cells, later = self.cells(at), self._rows_below(at)
        if not "".join(cells).strip("-=:–—"):
            return len(set(cells)) > 1 or len(cells[0]) > 2 or not later  # a rule, and not a row of gaps
        if not later or self.comments[at]:
            return False
        is_key = self.is_key(at) and not self.is_key(later[-1])
        only_gaps = not self.numbers[at] and not self.words[at]
        if is_key and (cells[0][0] == "!" or only_gaps or _CODE_TITLE.fullmatch(cells[0])):
            return True
        units = [cells[c] for c in self.numeric if self.shapes[at, c] != GAP and cells[c] != "1"]
        are_units = bool(units) and all(map(UNIT.fullmatch, units))  # "1" is the unit of a pure number
        if are_units or self.words[at] > 2 * self.numbers[at]:
            strays = {self.rows[row].cells[c].strip() for row in later for c in self.numeric[:500]}
            if any(cells[c] in strays for c in self.numeric[:500] if self.shapes[at, c] == WORD):
                return False  # such as "ND", which the data has too
            if self._is_like_data(at, later):
                return False
            labelled = any(c < len(cells) and cells[c] not in ("", "-") for c in self.textual)
            titled = _CODE_TITLE.fullmatch(cells[0]) or _GROUP_TITLE.fullmatch(cells[0])
            sure = are_units or titled or is_key or any(map(_UNIT.fullmatch, cells))
            return bool(sure or self.words[at] >= (3 if labelled else 1 if self.textual else 2))
        return self.numbers[at] >= 2 and self._are_codes_or_axis(at, title, later)

    def _is_like_data(self, at: int, later: list[int]) -> bool:
        """Whether a row of words says that nothing was detected, or is dated or numbered as those below."""
        cells = self.cells(at)
        if all(NO_MEASUREMENT.match(cells[c]) for c in self.numeric if self.shapes[at, c] == WORD):
            return True
        forms = {re.sub(r"\d+", "0", self.cells(row)[0]) for row in (at, *later[:3])}
        return len(forms) == 1 and "0" in forms.pop() and 0 in self.textual

    def _are_codes_or_axis(self, at: int, title: int, later: list[int]) -> bool:
        head, own = self._values([at], at)[0], self.cells(at)[0] if self.shapes[at, 0] == WORD else ""
        if not np.isfinite(head).all():
            return False
        below = self._values(later, at)
        are_groups = _GROUP_TITLE.fullmatch(own) and 2 <= len(set(head)) <= len(head) / 2
        if are_groups or _CODE_TITLE.fullmatch(own):
            return _are_codes(head, below)
        if len(head) < 4 or not _is_ordered(head) or not _is_far(head, below):
            return False
        like_names = len(own) > 4 and (own[:5] == self.cells(title)[0][:5] or own.endswith((")", "]")))
        return (
            like_names
            or (len(head) > 5 and _is_even(head, 1e-3))
            or (self.numeric[0] > 0 and not self.cells(at)[0])
        )

    def may_be_header_too(self, header: _Header) -> bool:
        """Whether the first row of the body could as well be names or codes, as "Baseline,0,0" could."""
        at, later = header.end, self._rows_below(header.end)
        if not later or self.numbers[at] < 2:
            return False
        head, below, own = self._values([at], at)[0], self._values(later, at), self.cells(at)[0]
        if header.names is None:
            telling = len(head) > 5 or (_are_codes(head, below) and len(head) > 2)
            return telling and _is_ordered(head) and _is_far(head, below)
        over_dates = not is_date(own) and all(is_date(self.cells(row)[0]) for row in later[-3:])
        over_plain = self.is_key(at) and not self.is_key(later[-1])
        odd = self.shapes[at, 0] == WORD and (over_dates or over_plain or _GROUP_TITLE.fullmatch(own))
        return bool(odd) and (_is_far(head, below) or (_are_codes(head, below) and np.abs(head).max() < 10))

    def _rows_below(self, at: int) -> list[int]:
        """Some rows of numbers further down. The nearest may be header too, so they are left if possible."""
        rows = np.flatnonzero((self.lengths == self.width) & (self.numbers > 0))
        below: list[int] = rows[rows > at][:50].tolist()
        return below[2:] if len(below) >= 8 else below

    def is_numeric_header(self, at: int, *, below_words: bool) -> bool:
        """Whether the first row of numbers is years, wavelengths or the like."""
        cells, later = self.cells(at), self._rows_below(at)
        if not later:  # a file with no data but its years
            head = self._values([at], at)[0]
            return (
                len(self.rows) == 1 and len(head) > 1 and _is_ordered(head) and bool(_are_years(head).all())
            )
        short = len(cells) == self.width - 1 and self.extents[later].max() == self.width
        if short and 0 in self.numeric:  # as R writes it, the first column would name the rows
            first = np.array([loose_value(self.cells(row)[0]) for row in later])
            short = _is_ordered(first) or _share_whole(first) == 1
        if not below_words and (short or all(is_flagged(cells[c]) for c in self.numeric if c < len(cells))):
            return True  # "10 s" is a name here, and not a number with a flag
        head, below = self._values([at], at)[0], self._values(later, at)
        known = _finite(below)
        if len(head) < 2 or not known.size or not np.isfinite(head).all():
            return False
        ordered = _is_ordered(head)
        years = ordered and _are_years(head).all() and (len(head) > 3 or _is_even(head))
        if years and _are_years(known).mean() < 0.1 and np.ptp(head) < 150 + len(head):
            return True
        if below_words:
            return False
        over_words = self.words[at + 1] == len(self.numeric) and self.annotates(at + 1, at)
        if (
            over_words
            or self._has_label_title(cells, later)
            or (ordered and self.words[at] and len(head) >= 3)
        ):
            return True
        if not ordered:
            return False
        far = _is_far(head, below)
        unlike = _share_whole(head) == 1 and _share_whole(known) < 0.25
        # A few numbers are nearly even by chance, and order says nothing where the data is in order too.
        even = len(head) >= 3 and _is_even(head, 0.2 if len(head) > 5 else 1e-3) and not _is_even(below[0])
        counts = unlike and head.tolist() == list(range(len(head)))
        steps = np.diff(head)
        smooth = len(head) > 5 and (np.abs(steps[1:] / steps[:-1] - 1) < 0.2).all()
        long_run = (len(head) >= 10 or smooth) and not all(map(_is_ordered, below))
        return bool(counts or (even and (unlike or far or len(head) >= 6)) or (far and long_run))

    def _has_label_title(self, cells: list[str], later: list[int]) -> bool:
        if not self.textual and not cells[0] and (self.shapes[later, 0] == NUMBER).all():
            index = np.array([loose_value(self.cells(row)[0]) for row in later])
            return len(later) > 2 and _is_ordered(index) and _is_even(index)
        for column in self.textual:
            title = cells[column] if column < len(cells) else ""
            labels = [self.rows[row].cells[column].strip() for row in later]
            if title not in labels and (_LABEL_TITLE.fullmatch(title) or (not title and column == 0)):
                return True
        return False

    def _values(self, rows: list[int], head: int) -> Floats:
        """The numbers of some rows, in the columns where the row `head` has one."""
        columns = [column for column in self.numeric if self.shapes[head, column] == NUMBER]
        cells = ([self.rows[row].cells[column].strip() for column in columns[:500]] for row in rows)
        return np.array([[loose_value(cell) if is_number(cell) else np.nan for cell in row] for row in cells])

    def align(self, names: list[str], width: int, start: int) -> list[str]:
        """One name for each column of the data, where the header has one more or one fewer."""
        if names[0] == "#" and extent(names) == width + 1:
            names = names[1:]
        elif names[0].startswith("# ") and len(names[0]) > 2 and not names[0].startswith("# of"):
            names[0] = names[0][2:]
        if extent(names) == width - 1 and len(names) < self.width and names[0]:
            first = [row.cells[0] for row in self.rows[start : start + 100]]
            label_last = width - 1 in self.textual and 0 not in self.textual
            counts = all(cell.strip().isdecimal() for cell in first) and len(set(first)) == len(first)
            names = [*names, ""] if label_last and not counts else ["", *names]
        names = names[: extent(names)]
        return names + [""] * (width - len(names))


def _is_ordered(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: Floats, tolerance: float = 0.2) -> bool:
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    return bool(np.ptp(steps) <= tolerance * np.abs(steps).min())


def _is_far(head: Floats, below: Floats) -> bool:
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    with np.errstate(invalid="ignore"):
        return len(below) >= 3 and bool(
            np.mean(np.maximum(low - head, head - high) > 3 * (high - low)) >= 0.8
        )


def _are_codes(head: Floats, below: Floats) -> bool:
    """Whether a row is whole numbers over fractions, or over far larger numbers."""
    known = _finite(below)
    if not known.size or _share_whole(head) < 1:
        return False
    return bool(_share_whole(known) < 0.25 or np.abs(known).mean() > 10 * np.abs(head).max())


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _share_whole(values: Floats) -> float:
    return float(np.mean(values == values.round()))


def are_year_rows(values: Floats) -> NDArray[np.bool_]:
    """Which rows are years in order, a few apart."""
    rows = np.asarray(_are_years(values).all(axis=1))
    steps = np.diff(values[rows])
    in_order = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    rows[rows] = in_order & (np.abs(steps) <= 10).all(axis=1)
    return rows


def _are_years(values: Floats) -> NDArray[np.bool_]:
    return np.asarray((values >= 1700) & (values <= 2200) & (values == values.round()))
