"""A table's numbers as `Data`."""

from collections.abc import Iterator
from dataclasses import replace

from fewdims.data import Block, Data, as_block, as_data
from fewdims.data.disk import DiskArray
from fewdims.data.protocol import checked_weights
from fewdims.data.streams import Streamed
from fewdims.files.chunking import chunks
from fewdims.files.table import RowStream, Table
from fewdims.machine.arrays import Precision


def data_of(table: Table) -> Data:
    """With its weights."""
    values, memory = table.values, table.memory // 4

    def arrive() -> Iterator[Block]:
        row = 0
        for chunk in chunks(replace(table, weights=None)):
            # What a reader skips at the foot of a file is known only once it gets there.
            table.notes += tuple(note for note in chunk.notes if note not in table.notes)
            yield as_block(chunk.values, checked_weights(chunk.weights, chunk.values.shape[0], row))
            row += chunk.values.shape[0]

    data: Data
    if isinstance(values, RowStream):
        data = Streamed(arrive, values.n_columns, Precision.due_for(values.dtype), values.repeatable, memory)
    else:
        data = as_data(values)
        if isinstance(values, DiskArray):
            data.memory = memory
    return data if table.weights is None else data.reweighted(table.weights)
