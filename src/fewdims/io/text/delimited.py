"""CSV, TSV and text aligned by spaces."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.choice import EMPTY
from fewdims.io.chunking import chunk_bytes
from fewdims.io.names import flag
from fewdims.io.sources import FileStream, Source, read_ahead, report_progress
from fewdims.io.table import ReadOptions, Table
from fewdims.io.text.cells import CellColumns, Context
from fewdims.io.text.layout import Row
from fewdims.io.text.lines import Pieces, count_lines, find_separator, row_end, split_rows, without_hint
from fewdims.io.text.plan import plan_table

HEAD_BYTES = 2**17  # a file up to this size is read whole, before a faster parser could be loaded
_HEAD_LINES = 16
_CAREFUL_BYTES = 2**18  # how much is read cell by cell around something untidy
_TAIL_BYTES = 2**14  # where footnotes and totals are looked for
_WIDEST_FAST = 4000  # a columnar parser is slower than Python on a few rows of very many columns


def read_delimited(source: Source, options: ReadOptions, memory: int) -> Table:
    with source.open() as (handle, position):
        pieces = Pieces(handle, options.encoding, source.name)
        head, more = pieces.take(HEAD_BYTES), b""
        while (more := pieces.take(_TAIL_BYTES)) and (
            count_lines(head) < _HEAD_LINES or len(head) < HEAD_BYTES
        ):
            head += more
        if more and not pieces.take(1):
            head, more = head + more, b""
        share = position() / source.size
    head, hinted = without_hint(head)
    text = head.decode()
    separator = find_separator(text, options.sep or hinted)
    rows = list(split_rows(text, separator, source.name))
    if more:
        stream = _TextStream(source, options, memory, separator, rows)
        stream.nbytes = int(8 * stream.n_columns * len(rows) / share)
        plan, table = stream.plan, Table(stream)
    else:
        plan, columns = plan_table(rows, options, source.name, separator)
        table = plan.table(columns)
    if options.encoding is None and "1252" in (pieces.encoding or ""):
        plan.context.notes.append(
            f"Read as Western European text. If names look wrong, use {flag('encoding')}."
        )
    return plan.describe(table)


class _TextStream(FileStream):
    """Tidy pieces go through Arrow's parser; any other is read again cell by cell, under the same rules."""

    def __init__(
        self, source: Source, options: ReadOptions, memory: int, separator: str, rows: list[Row]
    ) -> None:
        self._source, self._encoding, self._separator = source, options.encoding, separator
        self._piece_bytes = max(_TAIL_BYTES, chunk_bytes(memory) // 4)
        self._memory = memory
        self._lines = [row.line for row in rows]
        self.plan, columns = plan_table(rows, options, source.name, separator, self._survey_empty_columns)
        self.n_columns = len(self.plan.choice.variables)
        self.dtype = np.result_type(columns.numbers(self.plan.choice.variables))
        self._cells_in_row = len(rows[self.plan.context.layout.start].cells)

    def _pieces(self, context: Context) -> Iterator[tuple[bytes, bool]]:
        """The text from the first row of data on, and whether each piece is the last."""
        skip = self._lines[context.layout.start] - 1
        with self._source.open() as (handle, position):
            pieces = Pieces(handle, self._encoding, self._source.name)
            held = b""
            while text := pieces.take(self._piece_bytes):
                report_progress(self._source.name, position() / self._source.size)
                if skip:
                    lines = text.splitlines(keepends=True)
                    text, skip = b"".join(lines[skip:]), max(0, skip - len(lines))
                if held and len(text) >= _TAIL_BYTES:
                    yield held, False
                    held = b""
                held += text
            tail = row_end(held, len(held) - _TAIL_BYTES) if len(held) > 2 * _TAIL_BYTES else 0
            if tail:
                yield held[:tail], False
            yield held[tail:], True

    def _cells(self, text: bytes, context: Context, line: int, last: bool) -> CellColumns:
        return CellColumns(
            list(split_rows(text.decode(), self._separator, context.source, line)), context, last=last
        )

    def _survey_empty_columns(self, context: Context) -> None:
        """Read on until each column that starts empty has shown what it holds."""
        from fewdims.io.text.fast import stays_empty

        line = self._lines[context.layout.start]
        for text, last in self._pieces(context):
            empty = [at for at, kind in context.unfit.items() if kind == EMPTY]
            if not empty:
                return
            if (
                last
                or context.layout.width > _WIDEST_FAST
                or not stays_empty(text, self._separator, context, empty)
            ):
                self._cells(text, replace(context, notes=[]), line, last).survey(empty)
            line += count_lines(text)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        from fewdims.io.text.fast import parse_tidy

        plan = self.plan

        def attempt(piece: tuple[bytes, bool]) -> tuple[Table | None, bytes, bool]:
            text, last = piece
            hopeless = last or plan.context.layout.width > _WIDEST_FAST
            table = None if hopeless else parse_tidy(text, self._separator, self._cells_in_row, plan, labels)
            return table, b"" if table else text, last

        for index, (table, text, last) in enumerate(
            read_ahead(attempt, self._pieces(plan.context), self._memory)
        ):
            if table is not None:
                yield table
                continue
            try:
                yield from self._untidy(text, last, labels, 1)
            except FewdimsError:
                # Counting lines would slow every pass, so the piece is read again once its place matters.
                line = self._lines[plan.context.layout.start]
                line += sum(count_lines(piece) for piece, _ in islice(self._pieces(plan.context), index))
                for _ in self._untidy(text, last, labels, line):
                    pass
                raise

    def _untidy(self, text: bytes, last: bool, labels: bool, line: int) -> Iterator[Table]:
        from fewdims.io.text.fast import parse_tidy

        context = replace(self.plan.context, notes=[])
        wide = context.layout.width > _WIDEST_FAST
        while text:
            end = len(text) if last or wide or len(text) <= _CAREFUL_BYTES else row_end(text, _CAREFUL_BYTES)
            part, text = (text[:end], text[end:]) if end else (text, b"")
            table = (
                None
                if last or wide
                else parse_tidy(part, self._separator, self._cells_in_row, self.plan, labels)
            )
            if table is not None:
                yield table
            elif len(columns := self._cells(part, context, line, last)):
                yield replace(self.plan.table(columns, labels=labels), notes=tuple(context.notes))
            line += count_lines(part)
