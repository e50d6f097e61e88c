"""Excel workbooks."""

import math
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xlsxwriter import Workbook

from fewdims.errors import FewdimsError
from fewdims.io.writers.block import Block, Origin

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def write_excel(path: Path, blocks: Iterable[Block], origin: Origin) -> None:
    packed = BytesIO()
    with (
        TemporaryDirectory() as folder,
        Workbook(packed, {"constant_memory": True, "tmpdir": folder}) as book,
    ):
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        for block in blocks:
            labels = block.labels()
            names = [*labels, *block.names, *block.extras]
            if row + len(block.values) > MAX_ROWS or len(names) > MAX_COLUMNS:
                raise FewdimsError(
                    f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Use .csv or .parquet."
                )
            if not row:
                _write_row(sheet, 0, names)
            columns = [*labels.values(), *block.values.T, *block.extras.values()]
            for cells in zip(*(column.tolist() for column in columns), strict=True):
                row += 1
                _write_row(sheet, row, cells)
    path.write_bytes(packed.getbuffer())


def _write_row(sheet: Any, row: int, cells: Iterable[Any]) -> None:
    """Each cell by its type, so that no text is taken for a formula or a link."""
    for column, cell in enumerate(cells):
        if cell is None or cell != cell or cell == "":
            continue
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif (isinstance(cell, float) and math.isfinite(cell)) or (
            isinstance(cell, int) and abs(cell) < 1e15
        ):
            sheet.write_number(row, column, cell)
        elif len(text := str(cell)) > MAX_CHARACTERS:
            raise FewdimsError(f"A label in row {row:,} is too long for Excel. Use .csv or .parquet.")
        else:
            # XlsxWriter would copy text of this form into the file as markup.
            sheet.write_string(row, column, f"{text} " if text.startswith("<r>") else text)
