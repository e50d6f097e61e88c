"""A table that has been read already: choosing among its columns, and transposing it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data import Data
from fewdims.data.cells import dense
from fewdims.errors import FewdimsError
from fewdims.files.arrays import TypedColumns, as_numbers, side_by_side
from fewdims.files.choice import EMPTY, HEADER_ROW, ColumnChoice, choose_columns, selects
from fewdims.files.chunking import chunks, gather
from fewdims.files.columns import SAMPLE_ROWS, counts_rows, extract
from fewdims.files.names import as_text, counted, listing, positional_name, unique_names
from fewdims.files.table import Column, ReadOptions, RowStream, Table
from fewdims.machine.arrays import Numbers

_AXIS = (
    r"(?i)(wave ?(length|number)s?|(raman|chemical) shift|freq(uency)?|time|energy|angle|2 ?-?theta|lambda|λ|"
    r"m/?z|ppm|nm|cm-1|1/cm|k?ev|[kmg]?hz)([ _]*[(\[/].*|[ _.]\w{1,4})?"
)
_ATTRIBUTE = r"(?i)(gene[ _]?)?(chr(om(osome)?)?|start|end|pos(ition)?|length)|m/?z|rt"


class _TableColumns(TypedColumns):
    """A table's variables, followed by the columns that it set aside."""

    def __init__(self, table: Table, aside: Sequence[str]) -> None:
        self._table, self._aside = table, aside
        self._data, self._width = table.data, table.n_columns
        self.names = None if table.names is None else unique_names([*table.names, *aside])
        self.n_columns = self._width + len(aside)
        self.row_names = table.row_names

    def unfit(self) -> dict[int, str]:
        return {
            self._width + at: self._table.set_aside.get(name, "label") for at, name in enumerate(self._aside)
        }

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        if at < self._width:
            return _column(self._data, at)[rows]
        name = self._aside[at - self._width]
        if name in self._table.labels:
            return np.asarray(self._table.labels[name][rows])
        return np.full(self._data.n_rows or 0, np.nan)[rows]

    def numbers(self, positions: Sequence[int]) -> Data | Numbers:
        if max(positions) < self._width:
            return self._data.take_columns(positions)
        name = self.names.__getitem__ if self.names else positional_name
        return side_by_side([as_numbers(self.label(at), name(at)) for at in positions])


def select(table: Table, options: ReadOptions) -> Table:
    """Apply `columns`, `exclude`, `weights` and `expect`."""
    if not selects(options) and options.expect in (None, table.names):
        return table
    streamed, width = table.data.sequential, table.n_columns
    if not selects(options) and table.names is None and len(options.expect or ()) == width:
        return table
    if not table.data.repeatable:
        raise FewdimsError(
            "Columns cannot be chosen from batches that are read once. Choose them in each batch."
        )
    aside = list(dict.fromkeys(chain(table.labels, table.set_aside))) if table.names is not None else []
    first = next(chunks(table, labels=True)) if streamed else table
    source = _TableColumns(replace(first, names=table.names, set_aside=table.set_aside), aside)
    choice = choose_columns(source.names, source.n_columns, source.unfit(), options)
    chosen = _apply(first, aside, choice)
    if streamed:
        chosen = Table(_SelectedStream(table, aside, choice, chosen.data.dtype))
    return replace(
        table,
        data=chosen.data,
        names=choice.names,
        row_names=chosen.row_names,
        labels=chosen.labels,
        weights=chosen.weights,
        set_aside=choice.set_aside if table.names is not None else {**choice.set_aside, **table.set_aside},
        picture_shape=table.picture_shape if choice.variables == list(range(width)) else None,
    )


def _apply(table: Table, aside: Sequence[str], choice: ColumnChoice, *, labels: bool = True) -> Table:
    chosen = extract(_TableColumns(table, aside), choice, labels=labels)
    chosen.named_by = table.named_by
    if chosen.weights is None:
        chosen.weights = table.weights
    if labels and not aside and table.labels:
        chosen.labels = {**table.labels, **chosen.labels}
    return chosen


class _SelectedStream(RowStream):
    def __init__(self, table: Table, aside: Sequence[str], choice: ColumnChoice, dtype: DTypeLike) -> None:
        self._table, self._aside, self._choice = table, aside, choice
        super().__init__(len(choice.variables), dtype)
        width = len(table.names or ())
        self._needs_labels = bool(aside) and max(*choice.variables, choice.weights or 0) >= width

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        for chunk in chunks(self._table, labels=labels or self._needs_labels):
            yield _apply(chunk, self._aside, self._choice, labels=labels)


def transpose(table: Table, *, find_axis: bool) -> Table:
    """Rows become variables, named by the row names or by an axis, and header rows become labels."""
    if table.data.streamed:
        table = gather(table, on_disk=True)
    names = None if table.row_names is None else _names(table.row_names, exact=table.named_by is None)
    aside = [name for name, why in table.set_aside.items() if name != table.named_by and why != EMPTY]
    notes = (
        [f"Left out {counted(len(aside), 'column')} before transposing: {listing(aside)}."] if aside else []
    )
    data, titles = table.data, table.names
    axes = [table.labels[name] for name in table.labels if re.fullmatch(_AXIS, name)]
    if find_axis and (count := _count_descriptive_columns(table)):
        leading = listing((titles or [positional_name(0)])[:count])
        notes.append(f"{leading} describe{'s' * (count == 1)} the variables, and took no part in the fit.")
        axes.append(_column(data, 0))
        data, titles = data.take_columns(range(count, data.n_columns)), titles and titles[count:]
    if find_axis and titles and _ends_in_totals(data, titles[-1]):
        notes.append(f"Skipped the column {titles[-1]!r}, which holds the totals of the others.")
        data, titles = data.take_columns(range(data.n_columns - 1)), titles[:-1]
    if names is None or counts_rows(names):
        candidates = (_names(axis, exact=False) for axis in axes)
        names = next((each for each in candidates if len(set(each)) == len(each)), names)
    labels = {title: _label(cells, titles or ()) for title, cells in table.column_labels.items() if names}
    labels = {title: cells for title, cells in labels.items() if title not in (names or ())}
    return Table(
        data.transposed(),
        None if names is None else unique_names(names),
        row_names=None if titles is None else np.array(titles, dtype=object),
        labels=labels,
        set_aside=dict.fromkeys(labels, HEADER_ROW),
        notes=(*table.notes, *notes),
        source=table.source,
        memory=table.memory,
        reading=table.reading,
        halved=table.halved,
    )


def _names(column: Column, *, exact: bool) -> list[str]:
    cells = np.asarray(column).tolist()
    return [str(cell) if exact and cell is not None else as_text(cell) for cell in cells]


def _count_descriptive_columns(table: Table) -> int:
    """How many of the first columns are an axis, such as wavelengths, or say something else of each row."""
    if table.n_columns < 2 or table.data.keeps_zeros or table.data.n_rows is None:
        return 0
    titles = table.names or ("",)
    attributes = next((at for at, title in enumerate(titles) if not re.fullmatch(_ATTRIBUTE, title)), 0)
    steps = np.diff(table.data.take_columns([0, 1]).cells().astype(float), axis=0)
    ordered = [(column > 0).all() or (column < 0).all() for column in steps.T]
    even = len(steps) >= 7 and not ordered[1] and np.ptp(steps[:, 0]) <= 0.2 * np.abs(steps[:, 0]).min()
    return attributes or int(ordered[0] and bool(even or re.fullmatch(_AXIS, titles[0])))


def _ends_in_totals(data: Data, title: str) -> bool:
    if not re.fullmatch(r"(?i)(grand )?(totals?|sum)", title) or data.keeps_zeros or data.n_rows is None:
        return False
    rows = data.local().read(slice(min(SAMPLE_ROWS, data.n_rows)))
    return rows.shape[1] > 2 and np.allclose(np.nansum(rows[:, :-1], axis=1), rows[:, -1], rtol=0.01)


def _column(data: Data, at: int) -> Numbers:
    return dense(data.take_columns([at]).cells())[:, 0]


def _label(cells: Mapping[str, str], titles: Sequence[str]) -> Column:
    texts = [cells.get(title) or None for title in titles]
    try:
        return np.array([text or "nan" for text in texts], dtype=float)
    except ValueError:
        return np.array(texts, dtype=object)
