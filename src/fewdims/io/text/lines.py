"""A text file as pieces of whole lines, and a piece as rows of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from typing import IO

from fewdims.errors import FewdimsError
from fewdims.io.names import flag
from fewdims.io.text.layout import Row
from fewdims.io.text.notation import is_number

SPACES = " "  # as a separator: any run of spaces and tabs
MAX_LINE_BYTES = 64 * 2**20
# A table has too few words to tell the other single-byte encodings apart.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES, "\\s+": SPACES}
_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?$', re.IGNORECASE | re.MULTILINE)


class Pieces:
    """The text of a file in UTF-8, cut at the ends of rows."""

    def __init__(self, handle: IO[bytes], encoding: str | None, source: str) -> None:
        self._handle, self._source, self._rest = handle, source, b""
        self.encoding = encoding
        self._decoder: codecs.IncrementalDecoder | None = None

    def take(self, size: int) -> bytes:
        """About `size` bytes, or none at the end of the file."""
        while block := self._handle.read(size):
            text = self._rest + self._decode(block + self._handle.readline(size))
            end = row_end(text)
            self._rest = text[end:]
            if end:
                return text[:end]
            if len(text) > MAX_LINE_BYTES:
                raise FewdimsError(f"{self._source} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit.")
            size *= 2
        text, self._rest = self._rest + self._decode(b""), b""
        return text

    def _decode(self, block: bytes) -> bytes:
        if self.encoding is None:
            if block.isascii() and b"\0" not in block[:64]:
                return block
            import chardet

            self.encoding = chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)[
                "encoding"
            ]
            if self.encoding is None:
                raise FewdimsError(
                    f"{self._source} is not text, nor of a format that its name shows. "
                    f"If it is text, name its encoding with {flag('encoding')}."
                )
        try:
            first = self._decoder is None
            if self._decoder is None:
                b"\0\0\0\0".decode(self.encoding)  # refuses codecs that do not give text
                self._decoder = codecs.getincrementaldecoder(self.encoding)()
            text = self._decoder.decode(block, final=not block)
        except LookupError:
            raise FewdimsError(f"There is no encoding called {self.encoding!r}.") from None
        except UnicodeError:
            raise FewdimsError(
                f"{self._source} is not {self.encoding} text throughout. "
                f"Name its encoding with {flag('encoding')}."
            ) from None
        return (text.removeprefix("\ufeff") if first else text).encode()


def row_end(text: bytes, limit: int | None = None) -> int:
    """Where the last whole row before `limit` ends; 0 if none does."""
    mark = b"\n" if text.find(b"\n", 0, limit) >= 0 else b"\r"
    end = last = text.rfind(mark, 0, limit if mark == b"\n" else (limit or len(text)) - 1) + 1
    if text.find(b'"', 0, end) < 0:
        return end
    quotes = text.count(b'"', 0, end)
    for _ in range(1000):
        if quotes % 2 == 0:
            return end or last
        previous = text.rfind(mark, 0, end - 1) + 1
        quotes, end = quotes - text.count(b'"', previous, end), previous
    return last  # a lone quote, as in 5" disk


def count_lines(text: bytes) -> int:
    feeds = text.count(b"\n")
    return feeds + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else feeds


def split_rows(text: str, separator: str, source: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not blank."""
    lines = list(io.StringIO(text.rstrip("\x1a"), newline=""))
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                # Only a proper quotation may span lines: a stray quote would swallow rows.
                list(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            if any(map(str.strip, cells)):
                yield Row(first_line + done, cells)
            done = reader.line_num
    except csv.Error:
        raise FewdimsError(
            f"{source}, line {first_line + done:,}: a quote is never closed, or a cell is longer than "
            f"{csv.field_size_limit():,} characters."
        ) from None


def without_hint(head: bytes) -> tuple[bytes, str | None]:
    """Blank a first line such as `sep=;`, and return the separator that it names."""
    hint = _HINT.match(head[:4096].decode(errors="ignore"))
    return (head[len(hint[0].rstrip("\r").encode()) :], hint[1]) if hint else (head, None)


def find_separator(text: str, given: str | None) -> str:
    """The separator under which the most text is numbers."""
    if given is not None:
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n':
            raise FewdimsError(f"sep must be one character, 'tab' or 'space', not {given!r}.")
        return separator
    lines = [line[:2000] for line in text.splitlines()]
    sample = lines[:: max(1, len(lines) // 40)]

    def score(separator: str) -> float:
        spaced = [line.replace("\t", " ").strip() for line in sample] if separator == SPACES else sample
        rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in spaced)
        cells = (cell.strip() for row in rows if len(row) > 1 for cell in row)
        # Spaces also occur inside labels, so they must win clearly.
        return sum(len(cell) for cell in cells if is_number(cell)) * (0.6 if separator == SPACES else 1)

    return max((",", ";", "\t", "|", SPACES), key=score)
