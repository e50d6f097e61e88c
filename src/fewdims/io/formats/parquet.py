"""The batches of a Parquet file, in bounded memory however large its row groups are."""

from collections.abc import Iterator
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

_READ_BUFFER = 2**16
# While a column is open, its reader holds a page and a dictionary, which writers keep to a megabyte each.
_COLUMN_BYTES = 5 * 2**19


class ParquetBatches:
    def __init__(self, file: Any, memory: int) -> None:
        self._file = ParquetFile(file, buffer_size=_READ_BUFFER, pre_buffer=False)
        self._memory = memory
        self.n_rows: int = self._file.metadata.num_rows

    def batches(self, n_rows: int, *, first_only: bool) -> Iterator[Any]:
        names = self._file.schema_arrow.names
        for group in range(self._file.num_row_groups):
            column_bytes = min(
                _COLUMN_BYTES, self._file.metadata.row_group(group).total_byte_size // len(names)
            )
            if column_bytes * len(names) <= self._memory or len(set(names)) < len(names):
                yield from self._file.iter_batches(n_rows, row_groups=[group])
            else:
                step = max(8, self._memory // (2 * column_bytes))
                slabs = [names[at : at + step] for at in range(0, len(names), step)]
                yield from self._by_slabs(group, slabs, n_rows, 1 if first_only else None)

    def _by_slabs(self, group: int, slabs: list[list[str]], n_rows: int, most: int | None) -> Iterator[Any]:
        """Too many columns to open at once: a few at a time go through a temporary file."""
        with TemporaryFile() as spool:
            stored = []
            for slab in slabs:
                places = []
                for batch in islice(self._file.iter_batches(n_rows, row_groups=[group], columns=slab), most):
                    sink = pa.BufferOutputStream()
                    with pa.ipc.new_stream(sink, batch.schema) as writer:
                        writer.write_batch(batch)
                    places.append((spool.tell(), spool.write(sink.getvalue())))
                stored.append(places)
            for row_of_places in zip(*stored, strict=True):
                columns = []
                for offset, size in row_of_places:
                    spool.seek(offset)
                    columns += pa.ipc.open_stream(spool.read(size)).read_next_batch().columns
                yield pa.RecordBatch.from_arrays(columns, schema=self._file.schema_arrow)
