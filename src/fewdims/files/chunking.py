"""Any table as pieces of bounded size, and pieces as one table."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data.cells import Cells
from fewdims.data.disk import spool
from fewdims.data.genotypes import Genotypes
from fewdims.data.local import as_block, stack
from fewdims.errors import FewdimsError
from fewdims.files.columns import LazyLabels
from fewdims.files.table import DEFAULT_MEMORY, Column, RowStream, Table
from fewdims.machine.arrays import to_host

_CHUNK_BYTES = 16 * 2**20
_SMALLEST_MEMORY = 2**20


def memory_budget(memory: int | str | None) -> int:
    """Bytes, from a number or from text such as "2GB"."""
    if memory is None:
        return DEFAULT_MEMORY
    match = re.fullmatch(r"(?i)\s*(\d+\.?\d*(?:e\+?\d\d?)?)\s*([kmgt]?)(?:i?b)?\s*", str(memory))
    budget = int(float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " ")) if match else 0
    if budget < _SMALLEST_MEMORY:
        raise FewdimsError(
            f"memory must be a size of at least 1MB, such as '500MB' or '2GB', not {memory!r}."
        )
    return budget


def chunk_bytes(memory: int) -> int:
    """The size of one piece. Parsing and reducing it makes several copies."""
    return max(1, min(_CHUNK_BYTES, memory // 16))


def chunks(table: Table, labels: bool = False) -> Iterator[Table]:
    """Yield a table as in-memory pieces in row order, with their labels and row names if asked."""
    pieces = table.data.chunks(labels=labels) if isinstance(table.data, RowStream) else _runs(table)
    weights, start = None if table.weights is None else to_host(table.weights), 0
    for piece in pieces:
        rows = slice(start, start + piece.data.local().n_rows)
        start = rows.stop
        # What the whole table carries, such as weights given as an array, is shared out among its pieces.
        extras: dict[str, Any] = {"preparation": table.preparation, "absent": table.absent}
        if weights is not None:
            extras["weights"] = weights[rows]
        if labels and table.row_names is not None:
            extras |= {"row_names": table.row_names[rows], "named_by": table.named_by}
        if labels and table.labels:
            own = {name: partial(piece.labels.__getitem__, name) for name in piece.labels}
            shared = {name: partial(_cut, table.labels, name, rows) for name in table.labels}
            extras["labels"] = LazyLabels(own | shared)
        yield replace(piece, names=table.names, set_aside=table.set_aside, source=table.source, **extras)


def chunks_to_project(table: Table, labels: bool) -> Iterator[Table]:
    """The same, except that a file which is stored by columns stays whole: a projection takes one sweep."""
    return iter([table]) if isinstance(table.data, Genotypes) else chunks(table, labels)


def _cut(labels: Mapping[str, Column], name: str, rows: slice) -> Column:
    return labels[name][rows]


def _runs(table: Table) -> Iterator[Table]:
    for cells in table.data.host_runs(chunk_bytes(table.memory)):
        yield Table(as_block(cells), picture_shape=table.picture_shape)


class MappedChunks(RowStream):
    """A table whose chunks are changed as they are read, into `n_columns` columns of `dtype`."""

    def __init__(
        self, table: Table, change: Callable[[Table], Table], n_columns: int, dtype: DTypeLike
    ) -> None:
        super().__init__(n_columns, dtype)
        self._table, self._change, self.repeatable = table, change, table.data.repeatable

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        return map(self._change, chunks(self._table, labels))


def gather(table: Table, *, on_disk: bool = False) -> Table:
    """Read a streamed table once, into memory or into a temporary file; its labels stay in memory."""
    rest: list[Table] = []

    def blocks() -> Iterable[Cells]:
        for piece in chunks(table, labels=True):
            rest.append(replace(piece, data=table.data, labels=dict(piece.labels)))
            yield piece.values

    values = spool(blocks()) if on_disk else stack(list(blocks()))
    first = rest[0]
    notes = (*table.notes, *(note for piece in rest for note in piece.notes))
    whole = replace(table, data=as_block(values), notes=tuple(dict.fromkeys(notes)))
    whole.halved = sum(piece.halved for piece in rest)
    whole.labels = {name: joined_labels([piece.labels[name] for piece in rest]) for name in first.labels}
    if first.weights is not None:
        whole.weights = np.concatenate([piece.weights for piece in rest])
    if first.row_names is not None:
        whole.named_by = first.named_by
        whole.row_names = joined_labels([piece.row_names for piece in rest])
    return whole


def joined_labels(parts: Sequence[Column]) -> Column:
    """One label's pieces, end to end. Long whole numbers, such as keys, are never rounded to floats."""
    parts = list(map(np.asarray, parts))
    kinds = {part.dtype.kind for part in parts}
    long = (part.dtype.kind in "iu" and (np.abs(part.astype(float)) >= 2**53).any() for part in parts)
    if len(kinds) > 1 and (not kinds <= set("fiub") or any(long)):
        return np.concatenate([part.astype(object) for part in parts])
    return np.concatenate(parts)
