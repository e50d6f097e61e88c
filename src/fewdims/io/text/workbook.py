"""Excel and OpenDocument spreadsheets."""

import datetime
import re
import zipfile
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.io.names import NameIndex, flag, listing
from fewdims.io.sources import Source
from fewdims.io.table import ReadOptions, Table
from fewdims.io.text.layout import Row
from fewdims.io.text.notation import Stored, is_number
from fewdims.io.text.plan import plan_table

MAX_CELLS = 50_000_000
MAX_UNPACKED_BYTES = 2**31
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def read_workbook(source: Source, options: ReadOptions, memory: int) -> Table:
    with source.open() as (handle, _):
        try:
            _check_size(handle, source.name)
            handle.seek(0)
            book = CalamineWorkbook.from_filelike(handle)
            name, rows = _find_sheet(book, options.sheet, source.name)
        except (CalamineError, zipfile.BadZipFile) as error:
            raise FewdimsError(f"{source.name} is damaged, locked or not a spreadsheet: {error}.") from None
    others = [other for other in book.sheet_names if other != name]
    plan, columns = plan_table(rows, options, f"{source.name}, sheet {name!r}", None)
    if others and options.sheet is None:
        plan.context.notes.append(f"Read the sheet {name!r}. For {listing(others)}, use {flag('sheet')}.")
    return plan.describe(plan.table(columns))


def _check_size(handle: IO[bytes], name: str) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell in a small file can exhaust the memory."""
    if not zipfile.is_zipfile(handle):
        return
    with zipfile.ZipFile(handle) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Save it as CSV.")
        for member in archive.namelist():
            if member.startswith("xl/worksheets/") and (cells := _FILLED_CELL.findall(archive.read(member))):
                letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                if width * int(cells[-1][1]) > MAX_CELLS:
                    raise TooLargeError(
                        f"{name} has a sheet that reaches column {letters.decode()} and row "
                        f"{int(cells[-1][1]):,}, past the limit of {MAX_CELLS:,} cells. "
                        "Delete stray cells, or save it as CSV."
                    )


def _find_sheet(book: CalamineWorkbook, wanted: str | int | None, source: str) -> tuple[str, list[Row]]:
    """The sheet asked for, or the first visible one with a table of numbers."""
    names = book.sheet_names
    if wanted is not None:
        try:
            name = names[NameIndex(names).select(wanted, "sheet")[0]]
        except FewdimsError:
            raise FewdimsError(f"{source} has no sheet {wanted!r}, only {listing(names, 20)}.") from None
        return name, _rows(book, name)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    best: tuple[int, str, list[Row]] = (-1, "", [])
    for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
        rows = _rows(book, sheet.name)
        counts = [sum(is_number(cell.strip()) for cell in row.cells[:50]) for row in rows[:500]]
        if sum(count >= 2 for count in counts) >= 3:
            return sheet.name, rows
        if sum(counts) > best[0]:
            best = sum(counts), sheet.name, rows
    return best[1:]


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    first = sheet.start[0] + 1 if sheet.start else 1
    rows = (Row(line, list(map(_text, cells))) for line, cells in enumerate(sheet.to_python(), first))
    return [row for row in rows if any(map(str.strip, row.cells))]


def _text(value: Any) -> str:
    if type(value) is float:
        return Stored(repr(value).removesuffix(".0"))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)
