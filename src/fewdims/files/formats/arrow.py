"""Parquet and Arrow files, a batch of rows at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.files.arrays import TypedColumns, as_numbers, side_by_side
from fewdims.files.choice import DATES, EMPTY, ROW_NAMES, TEXT
from fewdims.files.chunking import chunk_bytes
from fewdims.files.columns import SAMPLE_ROWS, extract, plan_columns
from fewdims.files.names import unique_names
from fewdims.files.sources import NoRowsError, Source, decoding, report_progress
from fewdims.files.table import Column, ReadOptions, RowStream, Table
from fewdims.machine.arrays import Numbers

_READ_BUFFER = 2**16
# While a column is open, its reader holds a page and a dictionary, which writers keep to a megabyte each.
_COLUMN_BYTES = 5 * 2**19


def read_arrow(source: Source, options: ReadOptions, memory: int) -> Table:
    stream = _ArrowStream(source.unpacked(), options, memory)
    return stream.choice.outline(stream)


def _is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def _is_list(dtype: pa.DataType) -> bool:
    lists = pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)
    return bool(lists and pa.types.is_floating(dtype.value_type))


def _numpy(array: pa.Array) -> Column:
    """By DLPack or a tensor, since `to_numpy` imports pandas, which takes longer than reading most files."""
    if _is_number(array.type):
        if not array.null_count:
            return np.from_dlpack(array)
        floats = np.asarray(pa.RecordBatch.from_arrays([array], ["x"]).to_tensor(null_to_nan=True))[:, 0]
        if pa.types.is_floating(array.type):
            return floats
        if not (np.abs(floats) >= 2**53).any():  # else it is a long key, which a float would round
            return floats.astype(np.float64, copy=False)
    return np.fromiter(array.to_pylist(), dtype=object, count=len(array))


class _BatchColumns(TypedColumns):
    """A batch. A column of lists of floats, such as embeddings, counts as one column for each entry."""

    def __init__(self, batch: pa.RecordBatch, lengths: dict[str, int], names: tuple[str, ...] | None) -> None:
        self._arrays: list[pa.Array | NDArray[np.floating]] = []
        titles: list[str] = []
        for title, array in zip(batch.schema.names, batch.columns, strict=True):
            if title in lengths:
                self._arrays.extend(_spread(array, lengths[title], title).T)
                titles.extend(f"{title}[{at}]" for at in range(lengths[title]))
            else:
                self._arrays.append(array)
                titles.append(title)
        self.names: tuple[str, ...] = names or unique_names(titles)
        self.n_columns = len(titles)
        self.known: dict[int, str] = {}

    def unfit(self) -> dict[int, str]:
        return dict(self.known)

    def kind(self, at: int) -> str | None:
        array = self._arrays[at]
        if isinstance(array, np.ndarray):
            return None
        if array.null_count == len(array) or (
            pa.types.is_floating(array.type) and np.isnan(self.label(at)).all()
        ):
            return EMPTY
        if _is_number(array.type) or pa.types.is_boolean(array.type) or pa.types.is_decimal(array.type):
            return None
        return DATES if pa.types.is_temporal(array.type) else TEXT

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        array = self._arrays[at][rows]
        return array if isinstance(array, np.ndarray) else _numpy(array)

    def numbers(self, positions: Sequence[int]) -> Numbers:
        return side_by_side([as_numbers(self.label(at), self.names[at]) for at in positions])


def _spread(array: pa.Array, length: int, title: str) -> Numbers:
    import pyarrow.compute as pc

    lengths = _numpy(pc.list_value_length(array))
    present = ~np.isnan(lengths)
    if (lengths[present] != length).any():
        raise FewdimsError(
            f"The lists in column {title!r} differ in length. Leave the column out of the file."
        )
    flat = _numpy(array.flatten())
    matrix = np.full((len(array), length), np.nan, flat.dtype)
    matrix[present] = flat.reshape(-1, length)
    return matrix


class _ArrowStream(RowStream):
    _titles: list[str]

    def __init__(self, source: Source, options: ReadOptions, memory: int) -> None:
        self._source, self._memory, self._batch_rows, self._n_rows = source, memory, SAMPLE_ROWS, 0
        first = next(self._batches(first_only=True), None)
        if first is None:
            raise NoRowsError(f"{source.name} has no rows.")
        self._lengths = {
            title: length
            for title, array in zip(self._titles, first.columns, strict=True)
            if _is_list(array.type) and (length := _common_length(array))
        }
        sample = _BatchColumns(first, self._lengths, None)
        self._names = sample.names
        self._batch_rows = max(1, chunk_bytes(memory) // (16 * sample.n_columns))
        sample.known = self._survey(sample)
        with decoding(source.name, "Parquet or Arrow"):
            index = (first.schema.pandas_metadata or {}).get("index_columns", [])
        known = {at: ROW_NAMES for at, name in enumerate(sample.names) if name in index}
        self.choice = plan_columns(sample, options, known)
        dtype = extract(sample, self.choice, labels=False).data.dtype
        # A later batch may have gaps.
        super().__init__(len(self.choice.variables), dtype if dtype.kind == "f" else float)
        self.nbytes = self._n_rows * self.n_columns * self.dtype.itemsize

    def _survey(self, sample: _BatchColumns) -> dict[int, str]:
        """What each column holds, reading on for as long as any has been empty."""
        kinds = {at: sample.kind(at) for at in range(sample.n_columns)}
        if EMPTY in kinds.values():
            for batch in self._batches():
                columns = _BatchColumns(batch, self._lengths, self._names)
                kinds |= {at: columns.kind(at) for at, kind in kinds.items() if kind == EMPTY}
                if EMPTY not in kinds.values():
                    break
        return {at: kind for at, kind in kinds.items() if kind}

    @contextmanager
    def _open(self) -> Iterator[pa.NativeFile]:
        source = self._source
        with source.unchanged(), decoding(source.name, "Parquet or Arrow"):
            if source.is_plain_file:
                with pa.OSFile(os.fsencode(source.path)) as file:
                    yield file
            else:
                with source.raw() as handle:
                    yield pa.PythonFile(handle, "r")

    def _batches(self, *, first_only: bool = False) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            magic = file.read(6)
            file.seek(0)
            if magic == b"ARROW1" or magic.startswith(b"\xff\xff\xff\xff"):
                batches = self._arrow_batches(file, indexed=magic == b"ARROW1")
            else:
                batches = self._parquet_batches(file, first_only=first_only)
            for batch in batches:
                batch.validate(full=True)  # damaged offsets would be followed blindly by compiled code
                self._titles = batch.schema.names  # decoded here, where a failure is seen as damage
                for start in range(0, len(batch), self._batch_rows):
                    yield batch.slice(start, self._batch_rows)

    def _arrow_batches(self, file: pa.NativeFile, *, indexed: bool) -> Iterator[pa.RecordBatch]:
        if indexed:
            reader = pa.ipc.open_file(file)
            count = reader.num_record_batches
            batches = (reader.get_batch(at) for at in range(count))
        else:
            batches = iter(pa.ipc.open_stream(file))
        for batch in filter(len, batches):
            if not self._n_rows:
                self._n_rows = len(batch) * (
                    count if indexed else 1 + self._source.size // (1 + batch.nbytes)
                )
            yield batch

    def _parquet_batches(self, file: pa.NativeFile, *, first_only: bool) -> Iterator[pa.RecordBatch]:
        """In bounded memory, however large the row groups are."""
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(
            file, buffer_size=_READ_BUFFER, pre_buffer=False, page_checksum_verification=True
        )
        names, self._n_rows, done = parquet.schema_arrow.names, parquet.metadata.num_rows, 0
        for group in range(parquet.num_row_groups if names else 0):
            column_bytes = min(_COLUMN_BYTES, parquet.metadata.row_group(group).total_byte_size // len(names))
            if column_bytes * len(names) <= self._memory or len(set(names)) < len(names):
                batches = parquet.iter_batches(self._batch_rows, row_groups=[group])
            else:
                step = max(8, self._memory // (2 * column_bytes))
                slabs = (
                    parquet.iter_batches(self._batch_rows, row_groups=[group], columns=names[at : at + step])
                    for at in range(0, len(names), step)
                )
                batches = _abreast(slabs, parquet.schema_arrow, 1 if first_only else None)
            for batch in batches:
                done += len(batch)
                yield batch
        if done != self._n_rows:
            raise ValueError(f"it claims {self._n_rows:,} rows and has {done:,}")

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        done = 0
        for batch in self._batches():
            done += len(batch)
            report_progress(self._source.name, min(1, done / self._n_rows))
            yield extract(_BatchColumns(batch, self._lengths, self._names), self.choice, labels=labels)


def _abreast(
    slabs: Iterable[Iterator[pa.RecordBatch]], schema: pa.Schema, most: int | None
) -> Iterator[pa.RecordBatch]:
    """Too many columns to open at once: a few at a time go through a temporary file."""
    with TemporaryFile() as spool:
        stored = []
        for slab in slabs:
            places = []
            for batch in islice(slab, most):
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
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _common_length(array: pa.Array) -> int:
    import pyarrow.compute as pc

    lengths = set(pc.list_value_length(array).to_pylist()) - {None}
    return int(lengths.pop()) if len(lengths) == 1 else 0
