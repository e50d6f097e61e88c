"""How a file spells its numbers and its gaps."""

import re
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.files.censored import below_limit
from fewdims.files.names import flag
from fewdims.files.sources import FileError
from fewdims.files.table import Column, Precedent, ReadOptions
from fewdims.machine.arrays import Numbers

GAP, NUMBER, WORD = 0, 1, 2
GAPS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "#n/a", "<na>", "\\n"}
    | {"?", ".", "..", "...", ":", "-", "--", "---", "–", "—", "…"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
NO_MEASUREMENT = re.compile(r"(?i)[<>≤≥]|(n\W?[adq]|bdl|bl?[oq][dlq]?|lo[dq]|trace)\b")
TRUTH = {"true": 1.0, "false": 0.0}
_SIGN, _CURRENCY = "[-+−–]?", r"(?:[$€£¥₹]\s?)?"
# Statistical tables mark a number as provisional, estimated and so on. Letters for magnitudes are not flags.
_FLAG = r"(?: (?=[a-z])b?c?d?e?f?n?p?r?s?u?v?z?| ?\([a-z]\)| ?[*†‡]{1,3})"
_FLAGGED = re.compile(rf"(.*?){_FLAG}")


def _grammar(point: str, other: str) -> re.Pattern[str]:
    # Thousands come in threes, or in the Indian way: 12,34,567.
    grouped = rf"(?!0)(?:\d{{1,3}}(?:[{other}\s'’]\d{{3}})+|\d\d?(?:,\d\d)+,\d{{3}})"
    digits = rf"(?:(?:\d+|{grouped})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE]{_SIGN}\d+|[dD][-+]\d+)?"
    return re.compile(rf"({_SIGN}){_CURRENCY}({_SIGN}(?:{digits}|(?i:inf|infinity)))(?:\s?([%$€£]))?{_FLAG}?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_POINT_ALONE = re.compile(r"-?\d+\.(?:\d{4,}|\d\d?)")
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


class StoredNumber(str):
    """A number that a spreadsheet stored as one, whatever notation the text around it has."""


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number in either notation."""
    return bool(_GRAMMARS["."].fullmatch(cell) or _GRAMMARS[","].fullmatch(cell))


def _marks_that_fit(cell: str) -> list[str]:
    if _POINT_ALONE.fullmatch(cell):  # the usual cell, for which the grammars need not be tried
        return ["."]
    return [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(cell)]


def is_flagged(cell: str) -> bool:
    return bool(_FLAGGED.fullmatch(cell)) and is_number(cell)


def loose_value(cell: str) -> float:
    """The value of a cell for which `is_number` holds, taking a comma as decimal where it can be."""
    value = _value(cell, "," if "," in cell else ".")
    return value if value is not None else _value(cell, "." if "," in cell else ",") or 0.0


def _value(cell: str, decimal: str) -> float | None:
    if not (match := _GRAMMARS[decimal].fullmatch(cell)):
        return None
    text = (match[1] + match[2]).translate(_TO_PLAIN[decimal])
    try:
        if match[3] != "%":
            return float(text)
        # A fraction, to the last bit as a spreadsheet stores it.
        return float(f"{text}e-2") if text[-1].isdecimal() and "e" not in text.lower() else float(text) / 100
    except ValueError:
        return None


class Notation:
    """The decimal mark, which stays open until a number shows it, and the spellings of a gap."""

    def __init__(self, options: ReadOptions, separator: str | None) -> None:
        if options.decimal not in (None, ".", ","):
            raise FewdimsError(f"decimal must be '.' or ',', not {options.decimal!r}.")
        self.decimal, self.separator = options.decimal, separator
        self.unit = "line" if separator else "row"
        precedent = options.precedent or Precedent()
        self.precedent = precedent if precedent.get("sep") == (separator or "") else Precedent()
        self.by_rows = options.before_transposing  # a column then holds different variables
        self.notes: dict[str, None] = {}  # a set in order
        self.gaps = GAPS | {na.casefold() for na in options.gap_spellings if not is_number(na)}
        self.gap_values = gap_values(options)
        self._censored = bool(options.limit_spellings)
        self._limits = [each for each in options.limit_spellings if not is_number(each)]
        self.seen_gaps = {"", "NA"} - set(
            self._limits
        )  # as they are written, for a parser that compares bytes

    def shape(self, cell: str) -> int:
        cell = cell.strip()
        if is_number(cell) or self.below_limit(cell) is not None:
            return NUMBER
        return GAP if self._is_gap(cell) else NUMBER if cell.casefold() in TRUTH else WORD

    def below_limit(self, cell: str) -> float | None:
        """The value of a cell below a limit of detection, if such cells were declared."""
        return below_limit(cell, self._limits, self._limit) if self._censored else None

    def _limit(self, text: str) -> float | None:
        if not is_number(text):
            return None
        return self.value(text) if self.decimal else loose_value(text)

    def _is_gap(self, cell: str) -> bool:
        return cell.casefold() in self.gaps or (cell.startswith(": ") and bool(_FLAGGED.fullmatch(cell)))

    def settle(self, cells: Column, source: str) -> None:
        """Take the decimal mark from a block of cells, if they show it."""
        marked = (cell.strip() for cell in cells.flat if ("." in cell or "," in cell) and type(cell) is str)
        votes, ambiguous = dict.fromkeys(".,", 0), None
        for cell in islice(marked, 20_000):
            fits = _marks_that_fit(cell)
            if len(fits) == 1:
                votes[fits[0]] += 1
                if votes[fits[0]] == 200:
                    break
            elif fits and (ambiguous is None or "," in cell):
                ambiguous = cell
        if any(votes.values()):
            self.decimal = max(votes, key=votes.__getitem__)
        elif ambiguous and (usual := self.precedent.get("decimal")):
            self.decimal = usual
        elif ambiguous is None:
            self.decimal = "." if self.separator == "," else None
        elif self.separator == "," and "," in ambiguous:
            self.decimal = "."
            note = f"The comma in numbers such as {ambiguous} was taken to separate thousands."
            self.notes[f"{note} If it is a decimal comma, use {flag('decimal', ',')}."] = None
        elif "," not in ambiguous and self.separator != ";" and not _has_hundreds_beside_points(cells):
            self.decimal = "."
        else:
            raise FileError(
                f"{source}: the mark in numbers such as {ambiguous} may be decimal or separate thousands. "
                f"Name the decimal mark with {flag('decimal', ',')} or {flag('decimal', '.')}."
            )

    def plain(self, cells: Column) -> NDArray[np.float64] | None:
        """Cells of any shape as numbers, if Python reads them all as they stand."""
        if self.decimal == ",":
            return None
        try:
            return cells.astype(np.float64)
        except ValueError:
            return None

    def parse(self, cells: Column, *, truth: bool) -> Numbers | int:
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
            if any(map(is_flagged, known)):
                self.notes["Letters and stars after numbers were taken as flags, and ignored."] = None
            if any("%" in cell for cell in known):
                self.notes["Percentages were read as fractions: 12% is 0.12."] = None
                bare = [at for at in np.flatnonzero(abs(numbers) > 1).tolist() if "%" not in texts[at]]
                if not self.by_rows and (bare := [at for at in bare if numbers[at] not in self.gap_values]):
                    return int(bare[0])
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
        if StoredNumber in map(type, texts) or not _COLUMN_GRAMMARS[decimal].fullmatch(lines):
            return None
        cells = lines[:-1].translate(_TO_PLAIN[decimal]).split("\n")
        return np.array([float(cell or "nan") for cell in cells]) if len(cells) == len(texts) else None

    def _cell(self, cell: str, truth: bool) -> float | None:
        text = cell.strip()
        if (below := self.below_limit(text)) is not None:
            return below
        if self._is_gap(text):
            if len(self.seen_gaps) < 64:
                self.seen_gaps = self.seen_gaps | {cell}
            return np.nan
        return TRUTH[text.casefold()] if truth and text.casefold() in TRUTH else self.value(cell)

    def last_place(self, cells: list[str], at: int) -> float:
        """What a one in the last written digit of a cell is worth; infinite if it holds no number."""
        cell = cells[at] if at < len(cells) else ""
        digits = "".join(filter(str.isdecimal, re.sub(r"[eEdD][-+−]?\d+", "", cell)))[:300]
        if (value := self.value(cell)) is None or not digits:
            return np.inf
        return abs(value) / int(digits) if int(digits) else 10.0 ** (1 - len(digits))

    def value(self, cell: str) -> float | None:
        if isinstance(cell, StoredNumber):
            return float(cell)
        return _value(cell.strip().translate(_FULL_WIDTH), self.decimal or ".")


def _has_hundreds_beside_points(cells: Column) -> bool:
    """As in 950 above 1.200. Software that writes three decimals writes them for whole numbers too."""
    return any(
        any("." in cell for cell in column)
        and any(re.fullmatch(r"\s*-?[1-9]\d\d\s*", cell) for cell in column)
        for column in cells.T.tolist()
    )


def gap_values(options: ReadOptions) -> list[float]:
    """The numbers that `na` says stand for a gap."""
    return [loose_value(na) for na in options.gap_spellings if is_number(na)]
