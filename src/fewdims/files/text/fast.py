"""Arrow's CSV parser, for pieces with nothing untidy in them. It declines any other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fewdims.files.arrays import side_by_side
from fewdims.files.choice import ColumnChoice
from fewdims.files.columns import extract
from fewdims.files.table import Column, Table
from fewdims.files.text.cells import Context, TextColumns
from fewdims.files.text.layout import are_year_rows, is_comment
from fewdims.files.text.lines import SPACES, count_lines
from fewdims.files.text.notation import WORD
from fewdims.machine.arrays import Numbers


class _UntidyError(Exception):
    pass


def _parse(text: bytes, separator: str, n_cells: int, context: Context, **conversion: Any) -> Any:
    quoted = b'"' in text
    if separator == SPACES and not quoted:
        text = b"\n".join([b" ".join(line.split()) for line in text.splitlines()]) + b"\n"
    if not separator.isascii() or (quoted and (separator + ' "').encode() in text):
        raise _UntidyError
    if _may_repeat_header(text, separator, context):
        raise _UntidyError
    try:
        table = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(
                column_names=list(map(str, range(n_cells))), use_threads=False, block_size=len(text) + 1
            ),
            csv.ParseOptions(delimiter=separator, quote_char=quoted and '"'),
            csv.ConvertOptions(
                null_values=sorted(context.notation.seen_gaps),
                decimal_point=context.notation.decimal or ".",
                check_utf8=False,
                **conversion,
            ),
        )
    except pa.ArrowException:
        raise _UntidyError from None
    if not table.num_rows or (quoted and table.num_rows != count_lines(text)):
        raise _UntidyError
    return table.combine_chunks().to_batches()[0]


def _may_repeat_header(text: bytes, separator: str, context: Context) -> bool:
    """A header of numbers would pass for data."""
    last = max(context.layout.numeric, default=0)
    for cells in context.layout.header:
        if cells in context.layout.above and context.notation.shape("".join(cells[last : last + 1])) != WORD:
            titles = [cells[0], f'"{cells[0]}"'] if b'"' in text else [cells[0]]
            starts = [f"{title}{separator}".encode() for title in titles]
            if any(text.startswith(start) or b"\n" + start in text for start in starts):
                return True
    return False


def stays_empty(text: bytes, separator: str, context: Context, positions: Sequence[int]) -> bool:
    """Whether these columns are sure to hold nothing in this piece."""
    names = list(map(str, positions))
    width = context.layout.width
    for n_cells in (width, width + 1):
        try:
            _parse(
                text,
                separator,
                n_cells,
                context,
                include_columns=names,
                column_types=dict.fromkeys(names, pa.null()),
            )
        except _UntidyError:
            continue
        return True
    return False


def parse_tidy(
    text: bytes, separator: str, context: Context, choice: ColumnChoice, labels: bool
) -> Table | None:
    n_cells = len(context.layout.first.cells)
    if n_cells < context.layout.width:
        return None
    # While the decimal mark is open, only whole numbers can be read safely.
    number = pa.float64() if context.notation.decimal else pa.int64()
    plain = set(choice.variables) - context.dressed - context.truths
    types = {
        str(at): number if at in plain else pa.string() if at < context.layout.width else pa.null()
        for at in range(n_cells)
    }
    try:
        columns = _ArrowText(_parse(text, separator, n_cells, context, column_types=types), context, plain)
        table = extract(columns, choice, labels=labels)
    except _UntidyError:
        return None
    years = np.flatnonzero(np.isin(choice.variables, context.layout.years))[:4]
    if (years.size and are_year_rows(table.values[:, years]).any()) or columns.may_have_subtotals():
        return None
    # A comment can have as many cells as a row.
    suspects = np.flatnonzero(np.isnan(table.values[:, :1]).all(axis=1))
    bare = suspects[np.isnan(table.values[suspects]).all(axis=1)]
    if bare.size and 0 not in plain and any(is_comment([cell]) for cell in columns.text(0)[bare]):
        return None
    return table


class _ArrowText(TextColumns):
    def __init__(self, batch: Any, context: Context, plain: set[int]) -> None:
        super().__init__(context)
        self._batch, self._plain = batch, plain

    def text(self, at: int) -> Column:
        return np.array(self._batch.column(at).to_pylist(), dtype=object)

    def may_have_subtotals(self) -> bool:
        """Whether a few labels say "total". Many would be a category, or have shown in the first rows."""
        labels = set(range(min(self.context.layout.numeric, default=0) + 1)) - self._plain
        texts = (self._batch.column(at).buffers()[2] for at in labels)
        count = sum(text.to_pybytes().lower().count(b"total") for text in texts if text is not None)
        return bool(0 < count <= max(1, self._batch.num_rows // 100))

    def _matrix(self, positions: Sequence[int]) -> Numbers:
        tensor = self._batch.select(positions).to_tensor(null_to_nan=True, row_major=False)
        return self.without_gap_values(tensor.to_numpy().astype(np.float64, copy=False))

    def numbers(self, positions: Sequence[int]) -> Numbers:
        if self._plain.issuperset(positions):
            return self._matrix(positions)
        columns = []
        for at in positions:
            open_mark = self.context.notation.decimal is None and at not in self._plain
            if open_mark and any("." in cell or "," in cell for cell in self.text(at)):
                raise _UntidyError
            column = self._matrix([at])[:, 0] if at in self._plain else self.parsed(at)
            if isinstance(column, int):
                raise _UntidyError
            columns.append(column)
        self.count_halved([at for at in positions if at not in self._plain])
        return side_by_side(columns)
