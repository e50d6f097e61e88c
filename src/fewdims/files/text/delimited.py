"""CSV, TSV and text aligned by spaces."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewdims.files.choice import EMPTY
from fewdims.files.chunking import chunk_bytes
from fewdims.files.columns import extract
from fewdims.files.names import flag
from fewdims.files.sources import Source, read_ahead, report_progress
from fewdims.files.table import ReadOptions, RowStream, Table
from fewdims.files.text.body import Body
from fewdims.files.text.cells import (
    CellColumns,
    choose_variables,
    find_context,
    read_rows,
    rows_of_body,
    with_row_names,
)
from fewdims.files.text.layout import Row
from fewdims.files.text.lines import TextFile, count_lines, find_separator, row_end, split_rows, without_hint
from fewdims.files.text.totals import ColumnSums, RunningSums

HEAD_BYTES = 2**17  # a file up to this size is read whole, before a faster parser could be loaded
_HEAD_LINES, _PREAMBLE_LINES = 16, 200
_STEP_BYTES = 2**14
_CAREFUL_BYTES = 2**18  # how much is read cell by cell around something untidy
_WIDEST_FAST = 4000  # a columnar parser is slower than Python on a few rows of very many columns


def read_delimited(source: Source, options: ReadOptions, memory: int) -> Table:
    file, first_line = TextFile(source, options.encoding), (options.skip or 0) + 1
    head, share = _read_head(file, first_line)
    head, hinted = without_hint(head)
    separator = find_separator(text := head.decode(), options.sep or hinted)
    rows = split_rows(text, separator, source.name, first_line)
    if share is None:
        table = read_rows(rows, options, source.name, separator)
    else:
        stream = _TextStream(file, options, memory, separator, rows)
        stream.nbytes = int(8 * stream.n_columns * len(rows) / share)
        table = stream.context.describe(stream.choice.outline(stream))
    if options.encoding is None and "1252" in file.encoding:
        table.notes += (f"Read as Western European text. If names look wrong, use {flag('encoding')}.",)
    return table


def _read_head(file: TextFile, first_line: int) -> tuple[bytes, float | None]:
    """Enough to find the table in, and what share of the file that is; None if it is all."""
    head: list[bytes] = []
    size = n_lines = n_numeric = 0
    pieces = file.pieces(_STEP_BYTES, first_line)
    for text, share in pieces:
        if size >= HEAD_BYTES and (n_numeric >= _HEAD_LINES or n_lines > _PREAMBLE_LINES):
            pieces.close()
            return b"".join(head), share
        head.append(text)
        size, n_lines = size + len(text), n_lines + (count := count_lines(text))
        # Lines of words may still be a preamble, however long they are.
        n_numeric = (
            n_numeric + count if 3 * len(text.translate(None, b"0123456789.,;- \t")) < len(text) else 0
        )
    return b"".join(head), None


class _Piece(NamedTuple):
    text: bytes
    n_lines: int
    table: Table | None  # if the text is tidy
    sums: ColumnSums | None


class _TextStream(RowStream):
    """Tidy pieces go through Arrow's parser; any other is read again cell by cell, under the same rules."""

    def __init__(
        self, file: TextFile, options: ReadOptions, memory: int, separator: str, head: list[Row]
    ) -> None:
        self._file, self._memory, self._separator = file, memory, separator
        self.context = find_context(head, options, file.source.name, separator)
        self._by_cell = self.context.layout.width > _WIDEST_FAST
        body = self.context.new_body()
        rows = body.take(rows_of_body(head, self.context.layout))
        columns = CellColumns(rows := rows or body.close(), self.context)
        self.choice = choose_variables(columns, self._survey_empty_columns)
        values = columns.numbers(self.choice.variables)
        super().__init__(len(self.choice.variables), np.result_type(values))
        if len(kept := self.context.new_totals(self.choice).without_subtotals(rows, values)) < len(rows):
            self.choice = with_row_names(self.choice, CellColumns(kept, self.context))
            self._by_cell = True  # Arrow's parser would take subtotals for data
        self.context.skip_leading_total(rows, self._sum)

    def _sum(self) -> RunningSums:
        totals = self.context.new_totals(self.choice)
        for _ in self._tables(self.context.new_body(), totals, labels=False):
            pass
        return totals

    def _texts(self) -> Iterator[bytes]:
        """The file from its first row of data on."""
        size = max(_STEP_BYTES, chunk_bytes(self._memory) // 4)
        for text, share in self._file.pieces(size, self.context.layout.first.line):
            report_progress(self.context.source, share)
            yield text

    def _rows(self, text: bytes, line: int) -> list[Row]:
        return split_rows(text.decode(), self._separator, self.context.source, line)

    def _survey_empty_columns(self) -> None:
        """Read on until each column that starts empty has shown what it holds."""
        from fewdims.files.text.fast import stays_empty

        context, body, line = self.context, self.context.new_body(), self.context.layout.first.line
        empty = [at for at, kind in context.unfit.items() if kind == EMPTY]
        for text in self._texts():
            if self._by_cell or not stays_empty(text, self._separator, context, empty):
                CellColumns(body.take(self._rows(text, line)), context).survey(empty)
                empty = [at for at in empty if context.unfit.get(at) == EMPTY]
            if not empty or body.ended:
                return
            line += count_lines(text)
        CellColumns(body.close(), context).survey(empty)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        body, totals, last = self.context.new_body(), self.context.new_totals(self.choice), None
        for table in self._tables(body, totals, labels):
            if last is not None:
                yield last
            last = table
        if last is not None:  # what was skipped is known only at the end
            last = totals.without_last_sum(last)
            yield replace(last, notes=(*self.context.notation.notes, *body.notes(), *totals.notes()))

    def _tables(self, body: Body, totals: RunningSums, labels: bool) -> Iterator[Table]:
        def table_of(rows: list[Row]) -> Table:
            return extract(CellColumns(rows, self.context), self.choice, labels=labels)

        def by_cell(rows: list[Row]) -> Iterator[Table]:
            if rows and (kept := totals.without_subtotals(rows, (table := table_of(rows)).values)):
                yield table if len(kept) == len(rows) else table_of(kept)

        line = self.context.layout.first.line
        for large in read_ahead(lambda text: self._parse(text, labels), self._texts(), self._memory):
            for piece in self._narrowed(large, body, labels):
                if body.ended:
                    body.pass_over(Row(line, []), 0, line + count_lines(piece.text.rstrip()))
                elif piece.table is not None and self._ends_in_data(piece, body):
                    first = self._rows(piece.text[: piece.text.find(b"\n", 256) + 1 or None], line)[0]
                    yield from by_cell(
                        body.pass_over(first, len(piece.table.values), line + piece.n_lines - 1)
                    )
                    if not body.ended:
                        totals.add(piece.sums or ColumnSums.of(piece.table.values))
                        yield piece.table
                else:
                    yield from by_cell(body.take(self._rows(piece.text, line)))
                line += piece.n_lines
        yield from by_cell(body.close())
        yield from by_cell(body.as_data(totals.without_summary(body.summaries)))

    def _parse(self, text: bytes, labels: bool) -> _Piece:
        n_lines, table = count_lines(text), None
        if not self._by_cell:
            from fewdims.files.text.fast import parse_tidy

            table = parse_tidy(text, self._separator, self.context, self.choice, labels)
        return _Piece(text, n_lines, table, None if table is None else ColumnSums.of(table.values))

    def _ends_in_data(self, piece: _Piece, body: Body) -> bool:
        start = row_end(piece.text, max(0, len(piece.text) - 256), quoted=False)
        return body.is_plain_data(self._rows(piece.text[start:], 0))

    def _narrowed(self, piece: _Piece, body: Body, labels: bool) -> Iterator[_Piece]:
        """A piece as it is or, if any of it must be read cell by cell, in small parts."""
        text = piece.text
        tidy = piece.table is not None and self._ends_in_data(piece, body)
        if tidy or self._by_cell or body.ended or len(text) <= _CAREFUL_BYTES:
            yield piece
            return
        while text:
            end = len(text) > _CAREFUL_BYTES and row_end(text, _CAREFUL_BYTES)
            part, text = (text[:end], text[end:]) if end else (text, b"")
            yield self._parse(part, labels)
