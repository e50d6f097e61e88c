"""A text file as pieces of whole lines, and a piece as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from typing import IO

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.names import flag
from fewdims.files.sources import FileError, Source
from fewdims.files.text.layout import Row
from fewdims.files.text.notation import is_number

SPACES = " "  # as a separator: any run of spaces and tabs
MAX_LINE_BYTES = 64 * 2**20
# A table has too few words to tell the other single-byte encodings apart.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ENCODING_BYTES = 2**22
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
_HINT = re.compile(r'\ufeff?"?sep=(.)"?[,;\t]*\r?$', re.IGNORECASE | re.MULTILINE)


def _detect_encoding(source: Source) -> str:
    import chardet

    with source.open() as (handle, _):
        start = handle.read(_ENCODING_BYTES + 1)
    encoding = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise FileError(
            f"{source.name} is not text, nor of a format that its name shows. "
            f"If it is text, name its encoding with {flag('encoding')}."
        )
    return "utf-8" if encoding == "ascii" else encoding  # the rest of the file may have other letters


class TextFile:
    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source, self.encoding = source, encoding or _detect_encoding(source)

    def pieces(self, size: int, first_line: int) -> Generator[tuple[bytes, float], None, None]:
        """Whole rows in UTF-8, about `size` bytes at a time, each with the share of the file read so far."""
        name, skip = self.source.name, first_line - 1
        with self.source.open() as (handle, position):
            try:
                as_it_is = self.encoding == "utf-8"
                reader = handle if as_it_is else io.TextIOWrapper(handle, self.encoding, newline="\n")
                for text in _whole_rows(reader, size, name):
                    if as_it_is and not text.isascii():
                        text.decode()  # raises if it is not UTF-8
                    if skip:
                        lines = text.splitlines(keepends=True)
                        text, skip = b"".join(lines[skip:]), max(0, skip - len(lines))
                    if text:
                        yield text, position() / self.source.size
            except LookupError:
                raise FewdimsError(f"There is no encoding called {self.encoding!r}.") from None
            except UnicodeError:
                raise FileError(
                    f"{name} is not {self.encoding} text throughout. Name its encoding, such as cp1252, "
                    f"with {flag('encoding')}."
                ) from None


def _whole_rows(reader: IO[bytes] | IO[str], size: int, source: str) -> Iterator[bytes]:
    rest = b""
    while block := reader.read(max(size, len(rest))):
        is_last = len(block) < size
        parts = (block, reader.readline(size))
        text = b"".join([rest, *(part.encode() if isinstance(part, str) else part for part in parts)])
        end = len(text) if is_last else row_end(text)
        rest = text[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise FileError(f"{source} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit.")
        yield text[:end]
    yield rest


def row_end(text: bytes, limit: int | None = None, *, quoted: bool = True) -> int:
    """Where the last whole row before `limit` ends; 0 if none does. `quoted` cells may span lines."""
    mark = b"\n" if text.find(b"\n", 0, limit) >= 0 else b"\r"
    end = last = (
        text.rfind(mark, 0, limit if mark == b"\n" else max(0, (len(text) if limit is None else limit) - 1))
        + 1
    )
    if not quoted or text.find(b'"', 0, end) < 0:
        return end
    quotes = text.count(b'"', 0, end)
    for _ in range(1000):
        if quotes % 2 == 0:
            return end or last
        previous = text.rfind(mark, 0, end - 1) + 1
        quotes, end = quotes - text.count(b'"', previous, end), previous
    return last  # a lone quote, as in 5" disk


def count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


def split_rows(text: str, separator: str, source: str, first_line: int = 1) -> list[Row]:
    """The rows that hold something."""
    lines = list(io.StringIO(text.replace("\ufeff", "").rstrip("\x1a"), newline=""))
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, done, set_off, empty = [], 0, False, 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                # Only a proper quotation may span lines: a stray quote would swallow rows.
                list(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            if any(map(str.strip, cells)):
                rows.append(Row(first_line + done, cells, set_off, empty))
                set_off, empty = False, 0
            elif lines[done] != "\r\n" or not lines[done - 1].endswith("\r"):  # or a line end is doubled
                set_off, empty = True, empty + (len(cells) > 1)
            done = reader.line_num
    except csv.Error:
        raise FileError(
            f"{source}, line {first_line + done:,}: a quote is never closed, or a cell is longer than "
            f"{csv.field_size_limit():,} characters."
        ) from None
    return [*rows, Row(first_line + done, [], set_off, empty)] if set_off else rows


def without_hint(head: bytes) -> tuple[bytes, str | None]:
    """Blank a first line such as `sep=;`, and return the separator that it names."""
    hint = _HINT.match(head[:4096].decode(errors="ignore"))
    return (head[len(hint[0].rstrip("\r").encode()) :], hint[1]) if hint else (head, None)


def find_separator(text: str, given: str | None) -> str:
    """The separator under which the most text is numbers, in rows of one length."""
    if given is not None:
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n':
            raise FewdimsError(f"sep must be one character, 'tab' or 'space', not {given!r}.")
        return separator
    lines = text.splitlines()
    sample = lines[:: max(1, len(lines) // 40)]

    def score(separator: str) -> float:
        spaced = [line.replace("\t", " ").strip() for line in sample] if separator == SPACES else sample
        digits: Counter[int] = Counter()
        n_rows: Counter[int] = Counter()
        for line in spaced:
            cells = next(csv.reader([line[:2000]], delimiter=separator, skipinitialspace=True), [])
            length = len(cells) if len(line) <= 2000 else line.count(separator) * (separator != SPACES)
            if len(cells) > 1 and (
                found := sum(len(cell) for cell in map(str.strip, cells) if is_number(cell))
            ):
                digits[length] += found
                n_rows[length] += 1
        best = max((digits[length] * n_rows[length] ** 2 for length in digits), default=0)
        # Spaces also occur inside labels, so they must win clearly.
        return best * (0.6 if separator == SPACES else 1)

    def evenness(separator: str) -> int:
        """How many lines have as many cells as the first."""
        spaced = [" ".join(line.split()) for line in sample] if separator == SPACES else sample
        lengths = [len(next(csv.reader([line[:2000]], delimiter=separator), [])) for line in spaced]
        return lengths.count(lengths[0]) if lengths[0] > 1 else 0

    others = [*(mark for mark in ";\t|" if mark in text), *[SPACES] * (" " in text or "\t" in text)]
    if not others:
        return ","
    scores = {separator: score(separator) for separator in (",", *others)}
    best = max(scores, key=scores.__getitem__)
    if scores[best] and best != SPACES:
        return best
    # A table of words has no numbers, or only within phrases such as "1 to 2 a week".
    even = max((separator for separator in scores if separator != SPACES), key=evenness)
    return even if not scores[best] or evenness(SPACES) < evenness(even) == len(sample) else SPACES
