"""CSV and Parquet."""

import gzip
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from io import BytesIO
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, TypeVar

import polars as pl

from fewdims.files.table import Column

if TYPE_CHECKING:
    import pyarrow as pa

NamedColumns = Mapping[str, Column]
Floats = TypeVar("Floats", pl.Series, pl.Expr)

_ROW_GROUP_BYTES = 2**22
# A spreadsheet runs text that starts like this, unless it is a signed quantity or has only signs.
_FORMULA = r"^(?:\s*[-+=@]|[\t\r])"
_HARMLESS = r"^(?:[-+][0-9.][\w.,°% ]*|[-+][0-9.]+[eE][-+][0-9]+|[-+/]+|[=@])$"


def _is_whole(cell: object) -> bool:
    return isinstance(cell, float) and cell.is_integer()


def _series(name: str, values: Column) -> pl.Series:
    if values.dtype.kind == "f":
        return pl.Series(name, values if values.itemsize == 4 else values.astype(float), nan_to_null=True)
    if values.dtype.kind in "iub":
        return pl.Series(name, values)
    cells = values.tolist()
    if values.dtype == object and {int, float} <= set(map(type, cells)):  # long keys beside short ones
        cells = [None if cell != cell else int(cell) if _is_whole(cell) else cell for cell in cells]
    try:
        series = pl.Series(name, cells)
    except (TypeError, ValueError, OverflowError):
        series = None
    if series is None or series.dtype == pl.Object:
        return pl.Series(
            name, [None if cell is None or cell != cell else str(cell) for cell in cells], pl.String
        )
    return series


def _frame(columns: NamedColumns) -> pl.DataFrame:
    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _inert(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_HARMLESS, text) else text


def _float_text(floats: Floats) -> Floats:
    """A series or an expression as text, with whole numbers written without a point."""
    return floats.cast(pl.String).str.strip_suffix(".0")


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return _float_text(series)
    if isinstance(series.dtype, pl.Datetime):
        return series.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if series.dtype.time_zone else ""))
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        series = pl.Series(series.name, [None if cell is None else str(cell) for cell in series.to_list()])
    if series.dtype == pl.String:
        risky = series.str.contains(_FORMULA).arg_true()
        if len(risky):
            return series.scatter(risky, [_inert(text) for text in series.gather(risky)])
        return series.replace("", None)
    return series


def write_text(
    path: Path | None, blocks: Iterable[tuple[NamedColumns, NamedColumns]], separator: str
) -> None:
    """Each block is its labels and its results."""
    with ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        for at, (labels, results) in enumerate(blocks):
            frame = _frame({**labels, **results})
            texts = [*labels, *(name for name, values in results.items() if values.dtype.kind == "O")]
            frame = frame.with_columns(_as_text(frame[name]) for name in texts)
            # Through a buffer, so that a full disk or a closed pipe raises Python's own error.
            buffer = BytesIO()
            frame.rename(_inert).write_csv(buffer, include_header=at == 0, separator=separator)
            file.write(buffer.getbuffer())
        file.flush()


def _row_groups(tables: Iterable["pa.Table"]) -> Iterator["pa.Table"]:
    """The writer remembers every row group until the end, so small ones would make memory grow."""
    from pyarrow import concat_tables

    held, size = [], 0
    for table in tables:
        held.append(table)
        size += table.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield concat_tables(held)
            held, size = [], 0
    if held:
        yield concat_tables(held)


def write_parquet(path: Path, blocks: Iterable[NamedColumns]) -> None:
    """A label may change its type on the way, as when it starts empty. Such runs are joined at the end."""
    from pyarrow.parquet import ParquetWriter

    tables = (_frame(block).to_arrow(compat_level=pl.CompatLevel.oldest()) for block in blocks)
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        parts: list[Path] = []
        for schema, run in groupby(tables, key=lambda table: table.schema):
            parts.append(Path(folder, str(len(parts))))
            texts = [field.name for field in schema if "string" in str(field.type)]
            with parts[-1].open("wb") as file, ParquetWriter(file, schema, use_dictionary=texts) as writer:
                for table in _row_groups(run):
                    writer.write_table(table)
        if len(parts) > 1:
            runs, parts = [pl.scan_parquet(part, glob=False) for part in parts], [Path(folder, "joined")]
            with parts[0].open("wb") as file:
                _joined(runs).sink_parquet(file)
        parts[0].chmod(path.stat().st_mode)
        parts[0].replace(path)


def _joined(runs: list[pl.LazyFrame]) -> pl.LazyFrame:
    """Runs in which a label has different types. Neither text nor a long key may pass through a float."""
    schemas = [run.collect_schema() for run in runs]
    for name in schemas[0]:
        kinds = [schema[name] for schema in schemas]
        floats = [run for run, kind in zip(runs, kinds, strict=True) if kind.is_float()]
        whole = [kind for kind in kinds if kind.is_integer()]
        column = pl.selectors.by_name(name) & pl.selectors.float()
        if pl.String in kinds:
            runs = [run.with_columns(_float_text(column)) for run in runs]
        elif whole and all(run.select((column % 1 == 0).all()).collect().item() for run in floats):
            runs = [run.with_columns(column.cast(whole[0])) for run in runs]
    return pl.concat(runs, how="vertical_relaxed")
