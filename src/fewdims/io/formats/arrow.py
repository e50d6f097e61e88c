"""Parquet and Arrow files, a batch of rows at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.arrays import as_numbers, side_by_side, with_gaps
from fewdims.io.choice import DATES, EMPTY, ROW_NAMES, TEXT, choose_columns
from fewdims.io.chunking import chunk_bytes
from fewdims.io.columns import SAMPLE_ROWS, Columns, classify, extract, row_name_column
from fewdims.io.names import unique_names
from fewdims.io.sources import FileStream, Source, report_progress
from fewdims.io.table import ReadOptions, Table


def read_arrow(source: Source, options: ReadOptions, memory: int) -> Table:
    stream = _ArrowStream(source.unpacked(), options, memory)
    return Table(stream, stream.choice.names, set_aside=stream.choice.set_aside)


def _is_number(dtype: Any) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def _is_list(dtype: Any) -> bool:
    lists = pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)
    return bool(lists and pa.types.is_floating(dtype.value_type))


def _numpy(array: Any) -> NDArray[Any]:
    """Arrow's own `to_numpy` imports pandas, which takes longer than reading most files."""
    if not _is_number(array.type):
        return np.fromiter(array.to_pylist(), dtype=object, count=len(array))
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, f"{kind}{array.type.bit_width // 8}", rows.stop)[rows]
    if not array.null_count:
        return values
    gaps = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")[rows] == 0
    return with_gaps(np.where(gaps, values.dtype.type(0), values), gaps)


class _BatchColumns(Columns):
    """A batch. A column of lists of floats, such as embeddings, counts as one column for each entry."""

    def __init__(self, batch: Any, lengths: dict[str, int], names: tuple[str, ...] | None) -> None:
        self._arrays: list[Any] = []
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

    def label(self, at: int, rows: slice = slice(None)) -> NDArray[Any]:
        array = self._arrays[at][rows]
        return array if isinstance(array, np.ndarray) else _numpy(array)

    def numbers(self, positions: Sequence[int]) -> NDArray[Any]:
        return side_by_side([as_numbers(self.label(at), self.names[at]) for at in positions])


def _spread(array: Any, length: int, title: str) -> NDArray[Any]:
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


class _ArrowStream(FileStream):
    def __init__(self, source: Source, options: ReadOptions, memory: int) -> None:
        self._source, self._memory, self._batch_rows = source, memory, SAMPLE_ROWS
        first = next(self._batches(first_only=True), None)
        if first is None:
            raise FewdimsError(f"{source.name} has no rows.")
        self._lengths = {
            field.name: length
            for field, array in zip(first.schema, first.columns, strict=True)
            if _is_list(field.type) and (length := _common_length(array))
        }
        sample = _BatchColumns(first, self._lengths, None)
        self._names = sample.names
        self._batch_rows = max(1, chunk_bytes(memory) // (16 * sample.n_columns))
        sample.known = self._survey(sample)
        unfit = classify(sample)
        index = json.loads((first.schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", [])
        unfit |= {at: ROW_NAMES for at, name in enumerate(sample.names) if name in index}
        self.choice = choose_columns(sample.names, sample.n_columns, unfit, options)
        self._naming = row_name_column(sample, self.choice, unfit)
        self.n_columns, self.dtype = len(self.choice.variables), sample.numbers(self.choice.variables).dtype
        if self.dtype.kind != "f":
            self.dtype = np.dtype(float)  # a later batch may have gaps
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
    def _open(self) -> Iterator[Any]:
        try:
            with self._source.raw() as handle:
                if not isinstance(getattr(handle, "name", None), str):
                    yield pa.PythonFile(handle, "r")
                    return
            with pa.OSFile(str(self._source.path)) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise FewdimsError(
                f"{self._source.name} is damaged, or is not Parquet or Arrow: {error}"
            ) from None

    def _batches(self, *, first_only: bool = False) -> Iterator[Any]:
        with self._open() as file:
            magic = file.read(6)
            file.seek(0)
            if magic == b"ARROW1" or magic.startswith(b"\xff\xff\xff\xff"):
                yield from self._arrow_batches(file, indexed=magic == b"ARROW1")
                return
            from fewdims.io.formats.parquet import ParquetBatches

            parquet = ParquetBatches(file, self._memory)
            self._n_rows = parquet.n_rows
            yield from parquet.batches(self._batch_rows, first_only=first_only)

    def _arrow_batches(self, file: Any, *, indexed: bool) -> Iterator[Any]:
        if indexed:
            reader = pa.ipc.open_file(file)
            count = reader.num_record_batches
            batches = (reader.get_batch(at) for at in range(count))
        else:
            batches = iter(pa.ipc.open_stream(file))
        for batch in filter(len, batches):
            if not hasattr(self, "_n_rows"):
                self._n_rows = len(batch) * (
                    count if indexed else 1 + self._source.size // (1 + batch.nbytes)
                )
            for start in range(0, len(batch), self._batch_rows):
                yield batch.slice(start, self._batch_rows)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        done = 0
        for batch in self._batches():
            done += len(batch)
            report_progress(self._source.name, min(1, done / self._n_rows))
            yield extract(
                _BatchColumns(batch, self._lengths, self._names), self.choice, self._naming, labels=labels
            )


def _common_length(array: Any) -> int:
    import pyarrow.compute as pc

    lengths = set(pc.list_value_length(array).to_pylist()) - {None}
    return int(lengths.pop()) if len(lengths) == 1 else 0
