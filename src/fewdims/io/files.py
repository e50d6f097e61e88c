"""Paths as one table: in memory if it fits the budget, else streamed."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.choice import EMPTY, IDENTIFIER, TEXT
from fewdims.io.chunking import chunks, gather, is_sparse
from fewdims.io.names import NameIndex, listing, merged_names, natural_key
from fewdims.io.selection import select
from fewdims.io.sentinels import without_sentinels
from fewdims.io.sources import FileStream, Source
from fewdims.io.table import DEFAULT_MEMORY, ReadOptions, RowStream, Table
from fewdims.io.text.notation import gap_values

PathLike = str | os.PathLike[str]

# Module and function, the suffixes, and the first bytes, by which a file is known whatever its name.
_FORMATS = (
    (
        "formats.arrow:read_arrow",
        ".parquet .pq .arrow .arrows .feather .ipc",
        (b"PAR1\x15", b"ARROW1", b"\xff" * 4),
    ),
    ("formats.npy:read_npy", ".npy", (b"\x93NUMPY",)),
    ("formats.npy:read_npz", ".npz", ()),
    ("formats.market:read_market", ".mtx", (b"%%MatrixMarket",)),
    ("formats.annotated:read_annotated", ".h5ad", ()),
    ("formats.raster:read_raster", ".tif .tiff", ()),
    ("text.workbook:read_workbook", ".xlsx .xlsm .xlsb .ods", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
)
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".npy"}
_UNREAD = {
    ".json .jsonl .pkl .pickle .rds .rdata .mat .sav .dta .h5 .hdf5 .zst": "Save it as CSV or Parquet.",
    ".zip": "Unpack it first.",
    ".png .jpg .jpeg .bmp .gif .webp": "Give a folder of pictures, or use `fewdims image` for a single one.",
    ".fewdims": "It is a model, where data was expected.",
}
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


def expand_paths(paths: Sequence[PathLike]) -> list[str]:
    """Replace each pattern that names no file, and each folder of tables, by its files in natural order."""
    found: list[str] = []
    for path in (os.path.expanduser(path) for path in paths):
        if os.path.isdir(path):
            files = [file for file in Path(path).iterdir() if not file.name.startswith((".", "_"))]
            tables = [str(file) for file in files if _TABLE_SUFFIXES.intersection(file.suffixes)]
            found += sorted(tables, key=natural_key) if tables and 2 * len(tables) > len(files) else [path]
        elif path == "-" or os.path.exists(path):
            found.append(path)
        elif matches := glob.glob(path, recursive=True):
            found += sorted(matches, key=natural_key)
        else:
            hint = " Download it first." if "://" in path else ""
            raise FewdimsError(f"There is no file {path!r}.{hint}")
    return found


def read_files(paths: Sequence[PathLike], options: ReadOptions) -> Table:
    memory = memory_budget(options.memory)
    paths = [
        file for path in paths for file in ([path] if isinstance(path, Source) else expand_paths([path]))
    ]
    if len(paths) == 1 and os.path.isdir(paths[0]):
        from fewdims.io.pictures import read_folder

        return without_sentinels(select(read_folder(paths[0]), options), gap_values(options))
    sources = [path if isinstance(path, Source) else Source(path) for path in paths]
    table = _read_one(sources[0], options, memory) if len(sources) == 1 else _join(sources, options, memory)
    if isinstance(table.values, FileStream) and table.values.nbytes <= memory // 4:
        return gather(table)
    return table


def _read_one(source: Source, options: ReadOptions, memory: int) -> Table:
    for suffixes, remedy in _UNREAD.items():
        if source.suffix in suffixes.split():
            raise FewdimsError(f"{source.name}: {source.suffix} files are not read as tables. {remedy}")
    with source.open() as (handle, _):
        start = handle.read(16)
    by_name = [reader for reader, suffixes, _ in _FORMATS if source.suffix in suffixes.split()]
    by_start = [reader for reader, _, magic in _FORMATS if start.startswith(magic)]
    module, function = [*by_name, *by_start, "text.delimited:read_delimited"][0].split(":")
    own = options if module.startswith("text") else replace(options, na=None)
    try:
        table: Table = getattr(import_module(f"fewdims.io.{module}"), function)(source, own, memory)
    except FewdimsError as error:
        if source.name in str(error):
            raise
        raise type(error)(f"{source.name}: {error}") from None
    table = replace(table, source=Path(source.name).name, memory=memory)
    return table if own is options else without_sentinels(table, gap_values(options))


def _size(table: Table) -> int:
    """Of its variables in memory, in bytes."""
    values = table.values
    if isinstance(values, RowStream):
        return values.nbytes if isinstance(values, FileStream) else table.memory
    cells = 2 * values.nnz if is_sparse(values) else values.shape[0] * values.shape[1]
    return int(cells * values.dtype.itemsize)


def _join(sources: Sequence[Source], options: ReadOptions, memory: int) -> Table:
    """Several files as one table. Those that do not fit in the budget are opened again when needed."""
    outlines, kept, nbytes = [], {}, 0
    for at, source in enumerate(sources):
        table = _read_one(source, options, memory)
        nbytes += _size(table)
        if nbytes <= memory // 4 or is_sparse(table.values):
            kept[at] = table
        values = np.empty((0, table.n_columns), table.values.dtype)
        outlines.append(Table(values, table.names, set_aside=table.set_aside, notes=table.notes))
    names = _shared_names(outlines, sources)
    kept = {at: table for at, table in kept.items() if table.names == names}
    stream = _Joined(sources, replace(options, expect=names or options.expect), memory, kept)
    stream.n_columns = len(names) if names else outlines[0].n_columns
    stream.dtype, stream.nbytes = np.result_type(*(outline.values for outline in outlines)), nbytes
    set_aside = {name: why for outline in outlines for name, why in outline.set_aside.items()}
    for name in names or ():
        set_aside.pop(name, None)
    stream.labels = [
        name for name in set_aside if any(o.set_aside.get(name, EMPTY) != EMPTY for o in outlines)
    ]
    notes = tuple(dict.fromkeys(note for outline in outlines for note in outline.notes))
    source_name = f"{Path(sources[0].name).name} and {len(sources) - 1:,} more"
    joined = Table(stream, names, set_aside=set_aside, notes=notes, source=source_name, memory=memory)
    return gather(joined) if any(is_sparse(table.values) for table in kept.values()) else joined


def _shared_names(outlines: Sequence[Table], sources: Sequence[Source]) -> tuple[str, ...] | None:
    """The variables of all files. One that a file has but set aside, say as empty, is still a variable."""
    first = outlines[0]
    if first.names is None or any(outline.names is None for outline in outlines):
        for outline, source in zip(outlines, sources, strict=True):
            if outline.n_columns != first.n_columns:
                raise FewdimsError(
                    f"{source.name} has {outline.n_columns:,} variables, "
                    f"but {sources[0].name} has {first.n_columns:,}."
                )
        return first.names
    identifiers = {
        name for outline in outlines for name, why in outline.set_aside.items() if why == IDENTIFIER
    }
    names = list(merged_names(outline.names or () for outline in outlines))
    names = [name for name in names if name not in identifiers] or names
    for outline, source in zip(outlines, sources, strict=True):
        spare = [name for name, why in outline.set_aside.items() if why in (EMPTY, IDENTIFIER, TEXT)]
        has = NameIndex([*(outline.names or ()), *spare])
        if absent := [name for name in names if has.find(name) is None]:
            raise FewdimsError(f"{source.name} lacks columns that the other files have: {listing(absent)}.")
    return tuple(names)


class _Joined(FileStream):
    labels: Sequence[str]

    def __init__(
        self, sources: Sequence[Source], options: ReadOptions, memory: int, kept: dict[int, Table]
    ) -> None:
        self._sources, self._options, self._memory, self._kept = sources, options, memory, kept

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        naming: tuple[str | None, bool] | None = None
        for at, source in enumerate(self._sources):
            table = self._kept.get(at) or _read_one(source, self._options, self._memory)
            for chunk in chunks(table, labels=labels):
                if labels:
                    absent = np.full(chunk.values.shape[0], None)
                    chunk.labels = dict.fromkeys(self.labels, absent) | dict(chunk.labels)
                    # The first file decides how rows are named, so that all pieces have the same columns.
                    if naming is None:
                        naming = chunk.named_by, chunk.row_names is not None
                    chunk.named_by, named = naming
                    if chunk.named_by or not named:
                        chunk.row_names = chunk.labels.get(chunk.named_by or "")
                    elif chunk.row_names is None:
                        chunk.row_names = absent
                yield chunk
