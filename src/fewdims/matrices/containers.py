"""The one place that asks what kind of container holds the data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io import RowStream, Table, chunks
from fewdims.io.chunking import is_sparse
from fewdims.io.disk import DiskArray, spool
from fewdims.io.foreign import is_dask, is_narrow_float
from fewdims.matrices.dense import Dense
from fewdims.matrices.gathering import Gatherer
from fewdims.matrices.partitioned import Stacked
from fewdims.matrices.pieces import LocalPieces
from fewdims.matrices.protocol import Matrix
from fewdims.matrices.summary import Floats
from fewdims.matrices.tiled import Tiled
from fewdims.matrices.weights import checked_weights

# A stream's summary and its merge hold about this many d × d matrices at once.
_SUMMARY_COPIES = 8


def local_matrix(values: Any, weights: Floats | None = None) -> Tiled:
    """An array, a sparse matrix or an array on a device."""
    if isinstance(values, np.ndarray | DiskArray):
        return Dense(values, weights, values.dtype.char == "f")
    if is_sparse(values):
        from fewdims.matrices.sparse import Sparse

        return Sparse(values, weights, values.dtype.char == "f")
    from fewdims.matrices.device import OnDevice

    return OnDevice(values, weights, is_narrow_float(values))


def as_matrix(table: Table, *, many_passes: bool = False) -> Matrix:
    """Wrap a table. A file is spooled if it is too wide for a summary or will be read many times."""
    values = table.values
    if isinstance(values, RowStream):
        summary_fits = _SUMMARY_COPIES * 8 * values.n_columns**2 <= max(table.memory, 2**24)
        if not values.repeatable or (summary_fits and not many_passes):
            return _streamed(table)
        table = _spooled(table)
    elif is_dask(values):
        from fewdims.matrices.distributed import dask_matrix

        return dask_matrix(values, table.weights)
    matrix = local_matrix(table.values, checked_weights(table.weights, table.values.shape[0]))
    if isinstance(table.values, DiskArray):
        matrix.memory = table.memory // 4
    return matrix


def _streamed(table: Table) -> Stacked:
    def parts() -> Iterator[Tiled]:
        for part in _parts(table):
            matrix.float32 &= part.float32  # a later batch may be of a wider type
            yield part

    stream, pieces = table.values, LocalPieces(parts, table.memory // 4)
    matrix = Stacked(
        pieces, stream.n_columns, stream.dtype.char == "f", repeatable=stream.repeatable, streamed=True
    )
    return matrix


def _parts(table: Table) -> Iterator[Tiled]:
    given, row, gatherer = checked_weights(table.weights, None), 0, Gatherer()
    for chunk in chunks(replace(table, weights=None)):
        count = chunk.values.shape[0]
        # What a reader skips at the foot of a file is known only once it gets there.
        table.notes += tuple(note for note in chunk.notes if note not in table.notes)
        weights = chunk.weights if given is None else given[row : row + count]
        if given is not None and len(weights) < count:
            raise FewdimsError(f"There are {len(given):,} weights, but more rows. Give one for each row.")
        if count:
            yield from gatherer.add(local_matrix(chunk.values, checked_weights(weights, count, row)))
        row += count
    yield from gatherer.flush()
    if not row:
        raise FewdimsError("The data is empty: it has no rows.")
    checked_weights(given, row)


def _spooled(table: Table) -> Table:
    weights = []

    def blocks() -> Iterator[Any]:
        for part in _parts(table):
            if part.weights is not None:
                weights.append(part.weights)
            yield from (block.values for block in part.blocks())

    return replace(table, values=spool(blocks()), weights=np.concatenate(weights) if weights else None)
