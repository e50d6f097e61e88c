"""Where the table is among the rows of a file, and which row names its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.names import ROW_NAME, flag, unique_names
from fewdims.io.text.notation import GAP, NUMBER, WORD, Notation, is_number, loose_value

_SAMPLE_CELLS, _SAMPLE_ROWS = 4000, 12
_COMMENT = re.compile(r"\s*(#(?!(?i:n/a|div/0|value|ref|name|num|null)\b[!?]?$)|//|%(\s|%|$)|```)")
_LABEL_TITLE = re.compile(r"(?i)(.*[\W_])?(id|name|sample|label|class|date|time|country|gene|subject)s?")
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|units?:?")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """`start` counts the rows above the data, and `numeric` marks the columns that look like numbers."""

    names: tuple[str, ...] | None
    unnamed: frozenset[int]
    width: int
    start: int
    numeric: list[int]
    header: list[str] | None
    notes: tuple[str, ...]


def is_comment(cells: Sequence[str]) -> bool:
    return bool(cells and _COMMENT.match(cells[0]))


def extent(cells: Sequence[str]) -> int:
    """The length of a row without its trailing blanks."""
    return next((at + 1 for at in range(len(cells) - 1, -1, -1) if cells[at].strip()), 0)


def find_layout(rows: Sequence[Row], notation: Notation, header: bool | None, source: str) -> Layout:
    """Find the header and the first row of data among the first rows of a file, none of them blank."""
    grid = _Grid(rows, notation, source)
    solid = grid.first_solid()
    title, notes = (None if header is False else grid.worded_header(solid)), []
    named = title is not None and 2 * len(grid.names_over_numbers(title)) > len(grid.numeric)
    if header is not False and not named and grid.is_numeric_header(solid, below_words=title is not None):
        title = solid
        notes.append(
            f"The numbers in line {rows[solid].line:,} were taken as column names. "
            f"If they are data, use {flag('header', False)}."
        )
    if title is None:
        start = solid
        while start and grid.continues_data(start - 1):
            start -= 1
        if header:
            title = start
        elif header is None:
            if start and notation.separator not in (" ", None) and grid.is_short_header(start - 1):
                raise _mismatch(source, rows[start - 1], grid.width)
            notes.append(
                f"No header was found, so line {rows[start].line:,} is data. "
                f"If it names the columns, use {flag('header', True)}."
            )
    if title is not None:
        start = title + 1
        while start < solid and grid.is_subheading(start):
            notes.append(f"Line {rows[start].line:,} was taken as part of the header, such as its units.")
            start += 1
    top = start if title is None else title
    if prose := [row for row in rows[:top] if not is_comment(row.cells)]:
        notes.append(f"Skipped what stands above the table, down to line {prose[-1].line:,}.")
    if start == len(rows):
        raise FewdimsError(f"{source} has a header but no rows of data.")

    body = [row.cells for row in rows[start:] if len(row.cells) == grid.width] or [rows[start].cells]
    width = max(*map(extent, body), grid.width - 1 if title is None and header is not False else 1)
    if title is None:
        return Layout(None, frozenset(range(width)), width, start, grid.numeric, None, tuple(notes))
    if notation.separator == " " and extent(rows[title].cells) > width + is_comment(rows[title].cells):
        raise _mismatch(source, rows[title], width)
    names = grid.align([" ".join(cell.split()) for cell in rows[title].cells], width, start)
    unnamed = frozenset(at for at, name in enumerate(names) if not name)
    first = next(
        at for at in range(len(names)) if names[at] or any(row[at:] and row[at].strip() for row in body)
    )
    # An unnamed first column holds row names, even where the table is set off from the margin.
    names[: first + 1] = [*(f"margin {at + 1}" for at in range(first)), names[first] or ROW_NAME]
    repeated = rows[title].cells if grid.words[title] else None
    return Layout(unique_names(names), unnamed, len(names), start, grid.numeric, repeated, tuple(notes))


def _mismatch(source: str, header: Row, width: int) -> FewdimsError:
    return FewdimsError(
        f"{source}, line {header.line:,}: {extent(header.cells):,} names for {width:,} columns. Put quotes "
        f"round names and numbers that hold the separator, or skip the line with {flag('header', False)}."
    )


class _Grid:
    """The first rows, with each cell reduced to a gap, a number or a word."""

    def __init__(self, rows: Sequence[Row], notation: Notation, source: str) -> None:
        shapes: list[list[int]] = []
        widths: Counter[int] = Counter()  # cells, for each length of row
        for _, cells in rows:
            shapes.append([notation.shape(cell) for cell in cells])
            if NUMBER in shapes[-1]:
                widths[len(cells)] += 1 if is_comment(cells) else len(cells)
                if widths.total() > _SAMPLE_CELLS and len(shapes) >= _SAMPLE_ROWS:
                    break
        if not widths:
            what = "has a header but no rows of data" if len(rows) == 1 else "holds no table of numbers"
            shown = f" Its first line is {' | '.join(rows[0].cells)[:80]!r}." if rows else ""
            raise FewdimsError(f"{source} {what if rows else 'is empty'}.{shown}")
        self._spaced = notation.separator == " "
        self.rows, self.width = rows, widths.most_common(1)[0][0]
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

    def first_solid(self) -> int:
        """The first row that is mostly numbers, and about as full as most."""
        candidates = self.fits & (self.numbers > self.words) & ~(self.comments & (self.numeric[0] == 0))
        if not candidates.any():
            return int(np.argmax(self.numbers))
        usual = np.median(self.numbers[candidates])
        return int(np.argmax(candidates & (2 * self.numbers > usual)))

    def continues_data(self, at: int) -> bool:
        """Whether a sparse or spoiled row, just above the data of a file with no header, is data too."""
        line, cells = self.rows[at]
        if line + 1 != self.rows[at + 1].line or len(cells) != self.width or self.comments[at]:
            return False
        return bool(self.numbers[at] or (not self.words[at] and any(cells[c].strip() for c in self.numeric)))

    def worded_header(self, solid: int) -> int | None:
        """Of the rows of words above the data, the one that tells most columns apart."""
        best, best_rank, paragraph = None, (False, 0, 0, False, 0), 0
        for at in range(solid):
            paragraph += at > 0 and self.rows[at].line > self.rows[at - 1].line + 1
            cells = [cell.strip() for cell in self.rows[at].cells]
            if not self._may_be_header(at, cells, just_above=at + 1 == solid):
                continue
            over_numbers = self.names_over_numbers(at)
            filled = min(sum(map(bool, cells)), self.width - 1)
            told_apart = min(len(over_numbers), max(2, len(self.numeric) // 2))
            rank = (not self.comments[at], told_apart, filled, not self.numbers[at], paragraph)
            if best is None or rank > best_rank:
                best, best_rank = at, rank
        return best

    def names_over_numbers(self, at: int) -> set[str]:
        cells = [""] * (self.width - self.lengths[at]) + self.rows[at].cells
        return {name for c in self.numeric if (name := cells[c].strip()) and not _UNIT.fullmatch(name)}

    def is_short_header(self, at: int) -> bool:
        """Whether the words just above the data are too few to name its columns, but too many for a title."""
        adjacent = self.rows[at].line + 1 == self.rows[at + 1].line
        return bool(adjacent and self.words[at] >= 2 and not self.numbers[at] and not self.comments[at])

    def _may_be_header(self, at: int, cells: list[str], *, just_above: bool) -> bool:
        names = [cell for cell in cells if cell and not (cell == "#" and self._spaced)]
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

    def is_subheading(self, at: int) -> bool:
        """Whether a row between the header and the data holds units or the like."""
        cells = [cell.strip() for cell in self.rows[at].cells]
        if not "".join(cells).strip("-=:–—"):
            return True
        if self.numbers[at] or self.comments[at] or not self.words[at]:
            return False
        labelled = any(at < len(cells) and cells[at] not in ("", "-") for at in self.textual)
        return (
            any(map(_UNIT.fullmatch, cells)) or self.words[at] >= 3 or (self.words[at] >= 2 and not labelled)
        )

    def is_numeric_header(self, at: int, *, below_words: bool) -> bool:
        """Whether the first row of numbers is years, wavelengths or the like."""
        cells = [cell.strip() for cell in self.rows[at].cells]
        later = [row for row in range(at + 1, len(self.shapes)) if self.lengths[row] == self.width][:50]
        if not later:
            return False
        short = len(cells) == self.width - 1 and self.extents[later].max() == self.width
        if short and not below_words:
            return True
        columns = [column for column in self.numeric if self.shapes[at, column] == NUMBER]
        head = self._values([at], columns)[0]
        if below_words and not _are_years(head).all():
            return False
        below = self._values(later, columns)
        known = below[np.isfinite(below)]
        if len(head) < 2 or not known.size or not np.isfinite(head).all():
            return False
        ordered = _is_ordered(head)
        years = ordered and _are_years(head).all() and (len(head) > 3 or _is_even(head))
        if years and _are_years(known).mean() < 0.1 and np.ptp(head) < 150 + len(head):
            return True
        if below_words:
            return False
        if self._has_label_title(cells, later) or (ordered and self.words[at] and len(head) >= 3):
            return True
        if not ordered:
            return False
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        far = len(later) >= 3 and np.mean(np.maximum(low - head, head - high) > 3 * (high - low)) >= 0.8
        unlike = (head == head.round()).all() and np.mean(known == known.round()) < 0.25
        even = len(head) >= 3 and _is_even(head) and not _is_even(below[0])
        counts = unlike and head.tolist() == list(range(len(head)))
        return bool(
            counts or (even and (unlike or far or len(head) >= 6)) or (far and (unlike or len(head) > 5))
        )

    def _has_label_title(self, cells: list[str], later: list[int]) -> bool:
        if not self.textual and not cells[0] and (self.shapes[later, 0] == NUMBER).all():
            index = self._values(later, [0])[:, 0]
            return len(later) > 2 and _is_ordered(index) and _is_even(index)
        for column in self.textual:
            title = cells[column] if column < len(cells) else ""
            labels = [self.rows[row].cells[column].strip() for row in later]
            if title not in labels and (_LABEL_TITLE.fullmatch(title) or (not title and column == 0)):
                return True
        return False

    def _values(self, rows: list[int], columns: list[int]) -> NDArray[Any]:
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


def _is_ordered(values: NDArray[Any]) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: NDArray[Any]) -> bool:
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    return bool(np.ptp(steps) <= 0.2 * np.abs(steps).min())


def _are_years(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values >= 1700) & (values <= 2200) & (values == values.round()))
