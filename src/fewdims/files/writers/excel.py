"""Excel workbooks."""

import datetime
import math
import pickle
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from fewdims.errors import FewdimsError
from fewdims.files.table import Column

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def write_excel(path: Path, blocks: Iterable[Mapping[str, Column]]) -> None:
    write_workbook(path, {"Sheet1": blocks})


def write_workbook(path: Path, tables: Mapping[str, Iterable[Mapping[str, Column]]]) -> None:
    """Write each table, a block at a time, on the sheet of its name."""
    packed = BytesIO()  # a zip on a full disk would fail a second time when it is collected
    with TemporaryDirectory() as folder:
        book = Workbook(packed, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheets = [_Sheet(book, name) for name in tables]
        try:
            for sheet, blocks in zip(sheets, tables.values(), strict=True):
                for columns in _fitting(blocks):
                    if not sheet.row:
                        sheet.head(columns)
                    for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
                        sheet.append(cells)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in sheets:
                sheet.close()
    path.write_bytes(packed.getbuffer())


def _fitting(blocks: Iterable[Mapping[str, Column]]) -> Iterator[Mapping[str, Column]]:
    """The blocks, once it is sure that a sheet holds them. Writing cells is far slower than making them."""
    with TemporaryFile() as spool:
        n_rows, n_blocks = 0, 0
        for columns in blocks:
            n_rows, n_blocks = n_rows + max(map(len, columns.values()), default=0), n_blocks + 1
            if n_rows > MAX_ROWS or len(columns) > MAX_COLUMNS:
                raise FewdimsError(
                    f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Use .csv or .parquet."
                )
            pickle.dump(columns, spool)
        spool.seek(0)
        for _ in range(n_blocks):
            yield pickle.load(spool)


class _Sheet:
    def __init__(self, book: Workbook, name: str) -> None:
        self._sheet, self.row = book.add_worksheet(name), 0
        self._sheet.freeze_panes(1, 0)
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._clock = book.add_format({"num_format": "hh:mm:ss"})
        self._duration = book.add_format({"num_format": "[h]:mm:ss"})
        self._dated: set[int] = set()

    def head(self, columns: Mapping[str, Column]) -> None:
        """Write the names, over columns that are wide enough for them and for their first cells."""
        for at, (name, column) in enumerate(columns.items()):
            texts = [name, *(cell for cell in column[:100].tolist() if isinstance(cell, str))]
            if (width := max(map(len, texts))) > 8:
                self._sheet.set_column(at, at, min(width + 1, 70))
        self.append(columns)

    def append(self, cells: Iterable[object]) -> None:
        """Each cell by its type, so that no text is taken for a formula or a link."""
        sheet, row = self._sheet, self.row
        for column, cell in enumerate(cells):
            if cell is None or cell != cell or cell == "":
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif (isinstance(cell, float) and math.isfinite(cell)) or (
                isinstance(cell, int) and abs(cell) < 1e15
            ):
                sheet.write_number(row, column, cell)
            elif isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                timed = isinstance(cell, datetime.datetime)
                sheet.write_datetime(row, column, cell, self._moment if timed else self._day)
                if column not in self._dated:  # a date too wide for its column shows as ####
                    self._dated.add(column)
                    sheet.set_column(column, column, 19 if timed else 11)
            elif isinstance(cell, datetime.time) and cell.tzinfo is None:
                sheet.write_datetime(row, column, cell, self._clock)
            elif isinstance(cell, datetime.timedelta) and cell.days >= 0:  # Excel shows no negative ones
                sheet.write_number(row, column, cell / datetime.timedelta(days=1), self._duration)
            elif len(text := str(cell)) > MAX_CHARACTERS:
                raise FewdimsError(f"A label in row {row:,} is too long for Excel. Use .csv or .parquet.")
            else:
                # XlsxWriter would copy text of this form into the file as markup.
                sheet.write_string(row, column, f"{text} " if text.startswith("<r>") else text)
        self.row += 1

    def close(self) -> None:
        """The library closes its files only by packing all that was written, which an error makes useless."""
        for file in (self._sheet.row_data_fh, self._sheet.fh):
            with suppress(OSError):
                file.close()
