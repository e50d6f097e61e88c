"""Excel and OpenDocument spreadsheets."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from typing import IO

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fewdims.errors import TooLargeError
from fewdims.files.names import NameIndex, counted, flag, listing
from fewdims.files.sources import FileError, Source, decoding
from fewdims.files.table import ReadOptions, Table
from fewdims.files.text.cells import read_rows
from fewdims.files.text.layout import Row, extent
from fewdims.files.text.notation import StoredNumber, is_number

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2**31
_CHEAP_CELLS = 2_000_000  # a rectangle of this size costs little, however empty it is
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def read_workbook(source: Source, options: ReadOptions, memory: int) -> Table:
    with source.open() as (handle, _), decoding(source.name, "a spreadsheet"):
        book = _Workbook(handle, source.name)
        name, rows = book.find_sheet(options.sheet)
    rows = [row for row in rows if row.line > (options.skip or 0)]
    table = read_rows(rows, options, f"{source.name}, sheet {name!r}", None)
    if others := [other for other in book.names if other != name]:
        table.notes += (
            f"Read the sheet {name!r}, and not {counted(len(others), 'other')} ({listing(others)}). "
            f"To choose, use {flag('sheet')}.",
        )
    return table


class _Workbook:
    def __init__(self, handle: IO[bytes], source: str) -> None:
        self._handle, self._source = handle, source
        self._mostly_empty = _has_mostly_empty_sheet(handle, source)
        handle.seek(0)
        self._book = CalamineWorkbook.from_filelike(handle)
        self.names = self._book.sheet_names

    def find_sheet(self, wanted: str | int | None) -> tuple[str, list[Row]]:
        """The sheet asked for, or the first visible one with a table of numbers."""
        if wanted is not None:
            if not (index := NameIndex(self.names)).has(wanted):
                raise FileError(f"{self._source} has no sheet {wanted!r}, only {listing(self.names, 20)}.")
            name = self.names[index.select([wanted], "sheet")[0]]
            return name, _as_rows(self._values(name))
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        best: tuple[int, str, list[Row]] = (-1, "", [])
        for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
            rows = _as_rows(self._values(sheet.name))
            counts = [sum(is_number(cell.strip()) for cell in row.cells[:50]) for row in rows[:500]]
            if sum(count >= 2 for count in counts) >= 3:
                return sheet.name, rows
            if sum(counts) > best[0]:
                best = sum(counts), sheet.name, rows
        return best[1:]

    def _values(self, name: str) -> Iterable[tuple[int, Sequence[object]]]:
        """Numbered rows. Calamine is much the quicker, but loads a sheet as a full rectangle."""
        if not self._mostly_empty:
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            return enumerate(sheet.to_python(), sheet.start[0] + 1 if sheet.start else 1)
        from openpyxl import load_workbook

        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            streamed = load_workbook(self._handle, read_only=True, data_only=True)[name]
            streamed.reset_dimensions()
            return [(line, cells) for line, cells in enumerate(streamed.values, 1) if cells]


def _has_mostly_empty_sheet(handle: IO[bytes], source: str) -> bool:
    """Whether a far-off cell stretches an .xlsx sheet. Refuses a workbook past the limits."""
    if not zipfile.is_zipfile(handle):
        return False
    stretched = False
    with zipfile.ZipFile(handle) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"{source} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Save it as CSV.")
        for member in archive.namelist():
            if member.startswith("xl/worksheets/") and (cells := _FILLED_CELL.findall(archive.read(member))):
                letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                rows = {row for _, row in cells}
                if width * len(rows) > MAX_CELLS:
                    raise TooLargeError(
                        f"{source} has a sheet of {len(rows):,} rows that reaches column {letters.decode()}, "
                        f"past the limit of {MAX_CELLS:,} cells. Delete stray cells, or save it as CSV."
                    )
                stretched |= width * max(map(int, rows)) > max(_CHEAP_CELLS, 10 * len(cells))
    return stretched


def _as_rows(values: Iterable[tuple[int, Sequence[object]]]) -> list[Row]:
    rows: list[Row] = []
    for line, cells in values:
        if cells.count("") < len(cells) and (length := extent(texts := list(map(_text, cells)))):
            empty = line - rows[-1].line - 1 if rows else 0
            rows.append(Row(line, texts[:length], empty > 0, empty))
    # A sheet has no short rows. A stray far to the right is left to stick out.
    lengths = sorted(len(row.cells) for row in rows)
    width = max((length for length in lengths if length <= 100 * lengths[len(lengths) // 2]), default=0)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _text(value: object) -> str:
    if type(value) is float:
        return StoredNumber(repr(value).removesuffix(".0"))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value)
