"""How a file spells its numbers and its gaps."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.names import flag
from fewdims.io.table import ReadOptions

GAP, NUMBER, WORD = 0, 1, 2
GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "#n/a", "<na>", "\\n"}
    | {"?", ".", "..", "...", ":", "-", "--", "---", "–", "—", "…"}
)
TRUTH = {"true": 1.0, "false": 0.0}
_SIGN, _CURRENCY = "[-+−–]?", r"(?:[$€£¥₹]\s?)?"


def _grammar(point: str, other: str) -> re.Pattern[str]:
    # Thousands come in threes, or in the Indian way: 12,34,567.
    grouped = rf"(?!0)(?:\d{{1,3}}(?:[{other}\s'’]\d{{3}})+|\d\d?(?:,\d\d)+,\d{{3}})"
    digits = rf"(?:(?:\d+|{grouped})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE]{_SIGN}\d+|[dD][-+]\d+)?"
    return re.compile(rf"({_SIGN}){_CURRENCY}({_SIGN}(?:{digits}|(?i:inf|infinity)))(?:\s?[%$€£])?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
# A whole column, one cell a line, in the usual forms alone: one match is far quicker than one for each cell.
_COLUMN_GRAMMARS = {
    point: re.compile(rf"(?:(?:-?(?:[1-9]\d{{0,2}}(?:[{other} \xa0]\d{{3}})+|\d+)(?:[{point}]\d+)?)?\n)*+")
    for point, other in (".,", ",.")
}
_SPELLING = {"−": "-", "–": "-", "d": "e", "D": "e"} | dict.fromkeys(" '’\xa0\u2009\u202f")
_TO_PLAIN = {
    ".": str.maketrans(_SPELLING | {",": None}),
    ",": str.maketrans(_SPELLING | {".": None, ",": "."}),
}
_FULL_WIDTH = str.maketrans("．，－＋", ".,-+")


class Stored(str):
    """A number that a spreadsheet stored as one, whatever notation the text around it has."""


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number in either notation."""
    return bool(_GRAMMARS["."].fullmatch(cell) or _GRAMMARS[","].fullmatch(cell))


def loose_value(cell: str) -> float:
    """The value of a cell for which `is_number` holds, taking a comma as decimal where it can be."""
    value = _value(cell, "," if "," in cell else ".")
    return value if value is not None else _value(cell, "." if "," in cell else ",") or 0.0


def _value(cell: str, decimal: str) -> float | None:
    match = _GRAMMARS[decimal].fullmatch(cell)
    try:
        return float((match[1] + match[2]).translate(_TO_PLAIN[decimal])) if match else None
    except ValueError:
        return None


class Notation:
    """The decimal mark, which stays open until a number shows it, and the spellings of a gap."""

    def __init__(self, options: ReadOptions, separator: str | None) -> None:
        if options.decimal not in (None, ".", ","):
            raise FewdimsError(f"decimal must be '.' or ',', not {options.decimal!r}.")
        self.decimal, self.separator = options.decimal, separator
        self.notes: list[str] = []
        given = [str(na).strip() for na in listed(options.na)]
        self.gaps = GAPS | {na.casefold() for na in given if not is_number(na)}
        self.gap_values = gap_values(options)
        self.seen_gaps = {"", "NA"}  # as they are written, for a parser that compares bytes

    def shape(self, cell: str) -> int:
        cell = cell.strip()
        if is_number(cell):
            return NUMBER
        cell = cell.casefold()
        return GAP if cell in self.gaps else NUMBER if cell in TRUTH else WORD

    def settle(self, cells: Iterable[str], source: str) -> None:
        """Take the decimal mark from the cells, if it is open and they show it."""
        if self.decimal is not None:
            return
        marked = (cell.strip() for cell in cells if ("." in cell or "," in cell) and type(cell) is str)
        votes, doubtful = dict.fromkeys(".,", 0), None
        for cell in islice(marked, 20_000):
            fits = [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(cell)]
            if len(fits) == 1:
                votes[fits[0]] += 1
                if votes[fits[0]] == 200:
                    break
            elif fits and (doubtful is None or "," in cell):
                doubtful = cell
        if any(votes.values()):
            self.decimal = max(votes, key=votes.__getitem__)
        elif self.separator == ",":
            self.decimal = "."
            if doubtful and "," in doubtful:
                self.notes.append(
                    f"The comma in numbers such as {doubtful} was taken to separate thousands. "
                    f"If it is a decimal comma, use {flag('decimal', ',')}."
                )
        elif doubtful and "," not in doubtful and self.separator != ";":
            self.decimal = "."
        elif doubtful:
            raise FewdimsError(
                f"{source}: the mark in numbers such as {doubtful} may be decimal or separate thousands. "
                f"Name the decimal mark with {flag('decimal', ',')} or {flag('decimal', '.')}."
            )

    def plain(self, cells: NDArray[Any]) -> NDArray[np.float64] | None:
        """Cells of any shape as numbers, if Python reads them all as they stand."""
        if self.decimal == ",":
            return None
        try:
            return cells.astype(np.float64)
        except ValueError:
            return None

    def parse(self, cells: NDArray[Any], *, truth: bool) -> NDArray[Any] | int:
        """A column as numbers, or the position of its first cell that is none."""
        numbers, texts = self.plain(cells), cells.tolist()
        if numbers is None:
            numbers = self._regular(texts)
        if numbers is None:
            known = {cell: self._cell(cell, truth) for cell in set(texts) if type(cell) is str}
            values = [known[cell] if type(cell) is str else float(cell) for cell in texts]
            if None in values:
                return values.index(None)
            numbers = np.array(values)
        large = np.flatnonzero(np.abs(numbers) >= 2**53)
        if whole := [
            at for at in large if cells[at].strip().lstrip("-+").isdecimal() and len(cells[at]) < 25
        ]:
            exact = numbers.astype(np.longdouble)
            exact[whole] = [np.longdouble(int(cell)) for cell in cells[whole]]
            return exact
        return numbers

    def _regular(self, texts: list[str]) -> NDArray[np.float64] | None:
        decimal, lines = self.decimal or ".", "\n".join(texts) + "\n"
        if Stored in map(type, texts) or not _COLUMN_GRAMMARS[decimal].fullmatch(lines):
            return None
        cells = lines[:-1].translate(_TO_PLAIN[decimal]).split("\n")
        return np.array([float(cell or "nan") for cell in cells]) if len(cells) == len(texts) else None

    def _cell(self, cell: str, truth: bool) -> float | None:
        text = cell.strip().casefold().translate(_FULL_WIDTH)
        if text in self.gaps:
            if len(self.seen_gaps) < 64:
                self.seen_gaps = self.seen_gaps | {cell}
            return np.nan
        return TRUTH[text] if truth and text in TRUTH else _value(text, self.decimal or ".")


def listed(na: Any) -> list[Any]:
    return [] if na is None else [na] if np.isscalar(na) else list(na)


def gap_values(options: ReadOptions) -> list[float]:
    """The numbers that `na` says stand for a gap."""
    return [loose_value(text) for na in listed(options.na) if is_number(text := str(na).strip())]
