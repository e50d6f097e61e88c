"""Tables, which keep their columns' types: measurements go through PCA, and all else is stored as it is."""

import datetime
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
from pyarrow import compute

from fewdims.compression.archive import (
    ARRAY_FORMAT,
    TABLE_FORMAT,
    ArrayArchive,
    Envelope,
    Extras,
    check_memory,
    damage_reported,
    whole_numbers,
)
from fewdims.compression.arrays import (
    HIGHEST_PSNR,
    Count,
    checked_array,
    compress_array,
    compress_within,
    default_psnrs,
)
from fewdims.compression.ranges import Range
from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, read
from fewdims.files.atomic import replacing
from fewdims.files.chunking import gather
from fewdims.files.names import ROW_NAME, listing, positional_name, unique_names
from fewdims.files.table import Column
from fewdims.files.writers import Results, write_rows
from fewdims.files.written import as_written
from fewdims.machine.arrays import Floats, Numbers

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoFrame


_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARROW_FILES = (".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc")
_MORE_THAN_A_NUMBER = re.compile(r"[A-Za-z]|0\d|-?\d{16}")  # TRUE, 00123, or a key of 19 digits
_EXACT_IN_FLOAT64 = 2**53
_ROWS_TO_TELL_A_KEY = 20  # fewer measurements may well be in order by chance
_ZSTD_LEVEL = 9
_EXTRA_DB = 0.1  # asked for beyond a shortfall, so that the next attempt is seldom short again


@dataclass(frozen=True)
class TypedTable:
    """Every column of a table, in its order and its own type."""

    columns: pa.Table
    labels: frozenset[str]  # the columns that a fit would set aside, such as identifiers
    notes: tuple[str, ...] = ()


def compress_table(table: TypedTable, psnr: float | None, n_components: Count, layout: str) -> bytes:
    """Return an archive of format 2. Whole numbers count as measurements only if a loss is asked for."""
    asked = psnr is not None or n_components is not None
    columns = table.columns
    labels = table.labels | _index_columns(columns)
    lossy = [
        at
        for at, name in enumerate(columns.column_names)
        if name not in labels and _is_measurement(columns[at], whole_too=asked)
    ]
    if not lossy and n_components is not None:
        raise FewdimsError("The table has no measurements without gaps to find components in. Give no count.")
    if not lossy:
        return _pack(columns, [], b"")
    matrix, _ = checked_array(_matrix(columns.select(lossy)))
    if n_components is not None:
        return _pack(columns, lossy, compress_array(matrix, Extras(), None, n_components, layout))
    exact, ranges = _pack(columns, [], b""), Range.of(matrix, each_column=True)
    target = trial = default_psnrs(matrix, ranges).max() if psnr is None else float(psnr)
    # The codec meets the PSNR on average. Every column has to, and after it is rounded to its type.
    while trial <= HIGHEST_PSNR:
        archive = _pack(
            columns, lossy, compress_within(matrix, matrix.dtype, Extras(), ranges, trial, layout)
        )
        if len(archive) >= len(exact):
            break
        restored = restore_table(Envelope.opened(archive))
        shortfall = target - _column_psnrs(matrix, _matrix(restored.select(lossy))).min()
        if shortfall <= 0:
            return archive
        trial += shortfall + max(_EXTRA_DB, (trial - target) / 4)
    return exact


def _index_columns(table: pa.Table) -> set[str]:
    """Name the columns that hold a pandas index. A mere range has none."""
    described = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return {name for name in described if isinstance(name, str)}


def _is_measurement(column: pa.ChunkedArray, *, whole_too: bool) -> bool:
    if not _is_number(column.type) or column.null_count:
        return False
    values = column.to_numpy().astype(np.float64)
    if not np.isfinite(values).all():
        return False
    if (values == values[:1]).all():
        return False
    steps = np.diff(values)
    if len(values) >= _ROWS_TO_TELL_A_KEY and (steps.min() >= 0 or steps.max() <= 0):
        return False  # a time, a wavelength or a serial number, which the least error could put out of order
    return not _is_whole(values, math.inf) or (whole_too and _is_whole(values))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_whole(values: Numbers, below: float = _EXACT_IN_FLOAT64) -> bool:
    present = values[~np.isnan(values)].astype(np.float64)
    return bool(((present == np.rint(present)) & (np.abs(present) < below)).all())


def _matrix(columns: pa.Table) -> Floats:
    return np.stack([column.to_numpy() for column in columns.columns], axis=1, dtype=np.float64)


def _column_psnrs(original: Numbers, restored: Numbers) -> Floats:
    ranges = Range.of(original, each_column=True)
    errors = ranges.to_fractions(restored, np.float64) - ranges.to_fractions(original, np.float64)
    with np.errstate(divide="ignore"):
        return np.asarray(-10 * np.log10(np.square(errors).mean(axis=0)))


def _pack(table: pa.Table, lossy: list[int], matrix: bytes) -> bytes:
    columns = table.columns
    whole = [at for at in lossy if _is_whole(columns[at].to_numpy())]
    for at in lossy:
        columns[at] = np.zeros_like(columns[at].to_numpy())
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(pa.Table.from_arrays(columns, schema=table.schema))
    stream = sink.getvalue()
    packed = pa.Codec("zstd", _ZSTD_LEVEL).compress(stream, asbytes=True)
    return Envelope(
        TABLE_FORMAT, {"size": stream.size, "lossy": lossy, "whole": whole}, (packed, matrix)
    ).sealed()


def restore_table(envelope: Envelope) -> pa.Table:
    header, name, (packed, matrix) = envelope.header, envelope.name, envelope.sections
    with damage_reported(name, "its table does not match its header"):
        (size,) = whole_numbers([header["size"]], 1)
        check_memory(name, "a table", 3 * size)
        table = pa.ipc.open_stream(pa.decompress(packed, size, "zstd")).read_all()
        table.validate(full=True)
        columns = table.columns
        lossy, whole = whole_numbers(header["lossy"], 0), set(whole_numbers(header["whole"], 0))
        if lossy or matrix:
            inner = Envelope.opened(matrix, name)
            if inner.format != ARRAY_FORMAT or inner.header["shape"] != [len(table), len(lossy)]:
                raise ValueError("bad matrix")
            if not all(_is_number(columns[at].type) for at in lossy):
                raise ValueError("bad columns")
            for at, values in zip(lossy, ArrayArchive(inner).array().T, strict=True):
                columns[at] = pa.array(np.rint(values) if at in whole else values).cast(columns[at].type)
        return pa.Table.from_arrays(columns, schema=table.schema)


def as_frame(table: pa.Table) -> "pd.DataFrame":
    """Return a pandas frame. Long keys beside a gap, which float64 would round, become nullable."""
    import pandas as pd

    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        rounded = pa.types.is_integer(column.type) and column.null_count and not table.schema.pandas_metadata
        if rounded and not _is_whole(column.to_numpy()):
            frame[name] = pd.array(column.to_pylist())
    return frame


def describe_loss(original: pa.Table, envelope: Envelope) -> list[str]:
    """Say which columns an archive changes, and how well it restores the worst of them."""
    restored, lossy = restore_table(envelope), envelope.header["lossy"]
    size = f"{original.num_rows:,} × {original.num_columns:,} table"
    if not lossy:
        return [f"{size}, kept exactly"]
    matrix = ArrayArchive(Envelope.opened(envelope.sections[1]))
    changed, exact = (
        original.select(lossy),
        original.select(sorted({*range(original.num_columns)} - {*lossy})),
    )
    psnrs = _column_psnrs(_matrix(changed), _matrix(restored.select(lossy)))
    worst = changed.column_names[psnrs.argmin()]
    return [
        f"{size}, with {len(lossy):,} of its columns as {matrix.tiling.layout}, k = {matrix.n_components:,}",
        *([f"Kept exactly: {listing(exact.column_names)}"] if exact.num_columns else []),
        f"PSNR: {psnrs.min():.2f} dB in the worst column, {worst!r}, on its own range",
    ]


def table_of_frame(frame: object) -> TypedTable:
    import narwhals

    labels = frozenset(read(frame).set_aside)
    try:
        columns = narwhals.from_native(cast("IntoFrame", frame)).lazy().collect().to_arrow()
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise FewdimsError(f"Each column needs a name of its own and values of one type: {error}") from None
    return TypedTable(columns, labels)


def table_of_file(path: Path, options: ReadOptions) -> TypedTable:
    suffix, table = path.suffix.lower(), read(path, options)
    if suffix in _WORKBOOKS and options.sheet is None:
        _refuse_several_sheets(path)
    if suffix in _ARROW_FILES and not (options.na or options.transpose):
        return TypedTable(_read_arrow(path), frozenset(table.set_aside))
    table = gather(table)
    if table.data.keeps_zeros:
        raise FewdimsError(f"{path} is sparse, and an archive would fill in its zeros. Keep it as it is.")
    if table.map_shape is not None:
        raise FewdimsError(f"{path} holds a cube. Save it as .npy or .tif, and compress that.")
    names = table.names or tuple(map(positional_name, range(table.n_columns)))
    numbers = dict(zip(names, table.values.T, strict=True))
    cells = numbers | _spelled(path, options, numbers)
    cells |= {name: as_written(column, typed=True) for name, column in table.labels.items()}
    order = [name for name in table.header if name in cells or name in table.set_aside]
    columns = {name: pa.nulls(len(table.values)) for name in order}
    columns |= {name: _typed(column) for name, column in cells.items()}
    if suffix in _WORKBOOKS:
        columns = {name: _with_times(column) for name, column in columns.items()}
    if table.row_names is not None and not table.named_by:
        columns = {ROW_NAME: _typed(np.asarray(table.row_names)), **columns}
    return TypedTable(pa.table(columns), frozenset(table.set_aside), table.notes)


def _spelled(path: Path, options: ReadOptions, numbers: dict[str, Numbers]) -> dict[str, Column]:
    """Return as text the variables that are truth values or codes. Only as labels do they show it."""
    whole = [name for name, values in numbers.items() if _is_whole(values, math.inf)]
    spelled: dict[str, Column] = {}
    for part in [whole] if len(whole) < len(numbers) else [whole[:1], whole[1:]]:
        if 0 < len(part) < len(numbers):  # one variable has to stay
            labels = gather(read(path, replace(options, exclude=[*(options.exclude or ()), *part]))).labels
            spelled |= {name: as_written(labels[name], typed=True) for name in part}
    return {
        name: cells
        for name, cells in spelled.items()
        if cells.dtype.kind != "f"
        and any(_MORE_THAN_A_NUMBER.match(str(cell)) for cell in set(cells) - {None})
    }


def _refuse_several_sheets(path: Path) -> None:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    with CalamineWorkbook.from_path(path) as book:
        sheets = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        filled = [
            name for name in sheets if book.get_sheet_by_name(name, load_merged_cells=False).start is not None
        ]
    if len(filled) > 1:
        raise FewdimsError(
            f"{path} has the sheets {listing(filled, 20)}, and an archive holds one. Name it with --sheet."
        )


def _read_arrow(path: Path) -> pa.Table:
    from pyarrow import parquet

    with pa.OSFile(str(path)) as file:
        start = file.read_at(4, 0)
        if start == b"PAR1":
            return parquet.ParquetFile(file).read()
        return (pa.ipc.open_file if start == b"ARRO" else pa.ipc.open_stream)(file).read_all()


def _typed(cells: Column) -> pa.Array:
    """Give a column of a format without types the one that its cells spell."""
    column = pa.array(cells, from_pandas=True)  # NaN is a gap
    if cells.dtype.kind == "f" and _is_whole(cells.astype(np.float64)):
        return column.cast(pa.int64())
    if pa.types.is_string(column.type):
        for kind in (pa.int64(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                typed = column.cast(kind)
                if typed.cast(pa.string()).equals(compute.utf8_lower(column)):
                    return typed
    return column


def _with_times(column: pa.Array) -> pa.Array:
    """Give a sheet's times of day and durations, which are read as text, their types again."""
    if not pa.types.is_string(column.type) or not compute.any(compute.match_substring(column, ":")).as_py():
        return column
    texts = column.to_pylist()
    for parse in (_time_of_day, _duration):
        with suppress(ValueError):
            times = [parse(text) if text else None for text in texts]
            if all(not text or str(time) == text for time, text in zip(times, texts, strict=True)):
                return pa.array(times)
    return column


def _time_of_day(text: str) -> datetime.time:
    return datetime.time.fromisoformat(text).replace(tzinfo=None)


def _duration(text: str) -> datetime.timedelta:
    if not (match := re.fullmatch(r"(?:(\d{1,6}) days?, )?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)", text)):
        raise ValueError(text)
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def as_matrix(table: pa.Table) -> Numbers:
    """Return a table as one array, for a format that has no columns."""
    others = [
        field.name for field in table.schema if not (_is_number(field.type) or field.type == pa.bool_())
    ]
    if others:
        raise FewdimsError(
            f"An array cannot hold the columns {listing(others)}. Write .csv, .parquet or .xlsx."
        )
    columns = (column.cast(pa.uint8()) if column.type == pa.bool_() else column for column in table.columns)
    return np.column_stack([column.to_numpy() for column in columns])


def write_table(path: Path, table: pa.Table) -> None:
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        with replacing(path) as scratch:
            parquet.write_table(table, scratch)
        return

    def cells(column: pa.ChunkedArray) -> Column:
        if pa.types.is_floating(column.type):
            return np.asarray(column.to_numpy())
        if pa.types.is_timestamp(column.type) and path.suffix.lower() != ".xlsx":
            column = column.cast(pa.string())
        return np.fromiter(column.to_pylist(), object, len(column))

    nothing = np.empty((table.num_rows, 0))
    labels = dict(zip(unique_names(table.column_names), map(cells, table.columns), strict=True))
    write_rows(path, [Results(nothing, (), Table(as_data(nothing), labels=labels))])
