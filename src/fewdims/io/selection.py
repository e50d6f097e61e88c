"""Choosing among the columns of a table that has been read already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.arrays import as_numbers, side_by_side
from fewdims.io.choice import Choice, choose_columns, selects
from fewdims.io.chunking import chunks, gather, is_sparse
from fewdims.io.columns import Columns, extract
from fewdims.io.disk import DiskArray
from fewdims.io.frames import take_columns
from fewdims.io.names import positional_name, unique_names
from fewdims.io.table import ReadOptions, RowStream, Table


class _TableColumns(Columns):
    """A table's variables, followed by the columns that it set aside."""

    def __init__(self, table: Table, aside: Sequence[str]) -> None:
        self._table, self._aside = table, aside
        self._values = table.values.tocsr() if is_sparse(table.values) else table.values
        self._width = table.values.shape[1]
        self.names = None if table.names is None else unique_names([*table.names, *aside])
        self.n_columns = self._width + len(aside)
        self.row_names = table.row_names

    def unfit(self) -> dict[int, str]:
        return {
            self._width + at: self._table.set_aside.get(name, "label") for at, name in enumerate(self._aside)
        }

    def label(self, at: int, rows: slice = slice(None)) -> NDArray[Any]:
        if at < self._width:
            column = self._values[rows, at : at + 1]
            return np.asarray(column.toarray() if is_sparse(column) else column)[:, 0]
        name = self._aside[at - self._width]
        if name in self._table.labels:
            return np.asarray(self._table.labels[name][rows])
        return np.full(self._values.shape[0], np.nan)[rows]

    def numbers(self, positions: Sequence[int]) -> Any:
        if max(positions) < self._width:
            return take_columns(self._values, positions)
        name = self.names.__getitem__ if self.names else positional_name
        return side_by_side([as_numbers(self.label(at), name(at)) for at in positions])


def select(table: Table, options: ReadOptions) -> Table:
    """Apply `columns`, `exclude`, `weights` and `expect`."""
    if not selects(options) and options.expect in (None, table.names):
        return table
    values = table.values
    streamed = isinstance(values, RowStream | DiskArray)
    width = table.n_columns
    if not selects(options) and table.names is None and len(options.expect or ()) == width:
        return table
    if isinstance(values, RowStream) and not values.repeatable:
        raise FewdimsError(
            "Columns cannot be chosen from batches that are read once. Choose them in each batch."
        )
    aside = list(dict.fromkeys(chain(table.labels, table.set_aside))) if table.names is not None else []
    first = next(chunks(table, labels=True)) if streamed else table
    source = _TableColumns(replace(first, names=table.names, set_aside=table.set_aside), aside)
    choice = choose_columns(source.names, source.n_columns, source.unfit(), options)
    chosen = _apply(first, aside, choice)
    if streamed:
        chosen = Table(_Selected(table, aside, choice, chosen.values.dtype))
    return replace(
        table,
        values=chosen.values,
        names=choice.names,
        row_names=chosen.row_names,
        labels=chosen.labels,
        weights=chosen.weights,
        set_aside=choice.set_aside if table.names is not None else {**choice.set_aside, **table.set_aside},
        picture_shape=table.picture_shape if choice.variables == list(range(width)) else None,
    )


def _apply(table: Table, aside: Sequence[str], choice: Choice, *, labels: bool = True) -> Table:
    chosen = extract(_TableColumns(table, aside), choice, None, labels=labels)
    chosen.named_by = table.named_by
    if chosen.weights is None:
        chosen.weights = table.weights
    if labels and not aside and table.labels:
        chosen.labels = {**table.labels, **chosen.labels}
    return chosen


class _Selected(RowStream):
    def __init__(self, table: Table, aside: Sequence[str], choice: Choice, dtype: np.dtype[Any]) -> None:
        self._table, self._aside, self._choice = table, aside, choice
        self.n_columns, self.dtype = len(choice.variables), dtype
        width = len(table.names or ())
        self._needs_labels = bool(aside) and max(*choice.variables, choice.weights or 0) >= width

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        for chunk in chunks(self._table, labels=labels or self._needs_labels):
            yield _apply(chunk, self._aside, self._choice, labels=labels)


def transpose(table: Table) -> Table:
    """Rows become variables, named by the row names."""
    if isinstance(table.values, RowStream):
        table = gather(table, on_disk=True)
    return replace(
        table,
        values=table.values.T,
        names=None if table.row_names is None else unique_names(np.asarray(table.row_names).tolist()),
        row_names=None if table.names is None else np.array(table.names, dtype=object),
        labels={},
        set_aside={},
        notes=(
            *table.notes,
            *(
                f"Column {name!r} ({why}) was left out before transposing."
                for name, why in table.set_aside.items()
                if name != table.named_by
            ),
        ),
        named_by=None,
        picture_shape=None,
        map_shape=None,
    )
