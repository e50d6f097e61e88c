"""Any table as pieces of bounded size, and pieces as one table."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewdims.data.disk import spool
from fewdims.data.local import is_sparse, stack
from fewdims.errors import FewdimsError
from fewdims.files.columns import LazyLabels
from fewdims.files.foreign import host_blocks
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
    values = table.values
    pieces = values.chunks(labels=labels) if isinstance(values, RowStream) else _slices(table)
    weights, start = None if table.weights is None else to_host(table.weights), 0
    for piece in pieces:
        rows = slice(start, start + piece.values.shape[0])
        start = rows.stop
        # What the whole table carries, such as weights given as an array, is shared out among its pieces.
        extras: dict[str, Any] = {}
        if weights is not None:
            extras["weights"] = weights[rows]
        if labels and table.row_names is not None:
            extras |= {"row_names": table.row_names[rows], "named_by": table.named_by}
        if labels and table.labels:
            extras["labels"] = LazyLabels(
                {name: partial(_cut, table.labels, name, rows) for name in table.labels}
            )
        yield replace(piece, names=table.names, set_aside=table.set_aside, source=table.source, **extras)


def _cut(labels: Mapping[str, Column], name: str, rows: slice) -> Column:
    return labels[name][rows]


def _slices(table: Table) -> Iterator[Table]:
    values, row_cells = table.values, table.n_columns
    if is_sparse(values):
        values = values.tocsr()
        row_cells = max(64, 2 * values.nnz // max(1, values.shape[0]))
    step = max(1, chunk_bytes(table.memory) // (8 * max(1, row_cells)))
    blocks = host_blocks(values, step) or (
        values[at : at + step, :] for at in range(0, values.shape[0], step)
    )
    return (Table(block, picture_shape=table.picture_shape) for block in blocks)


def gather(table: Table, *, on_disk: bool = False) -> Table:
    """Read a streamed table once, into memory or into a temporary file; its labels stay in memory."""
    rest: list[Table] = []

    def blocks() -> Iterable[Any]:
        for piece in chunks(table, labels=True):
            rest.append(replace(piece, values=None, labels=dict(piece.labels)))
            yield piece.values

    values = spool(blocks()) if on_disk else stack(list(blocks()))
    first = rest[0]
    notes = (*table.notes, *(note for piece in rest for note in piece.notes))
    whole = replace(table, values=values, notes=tuple(dict.fromkeys(notes)))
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
