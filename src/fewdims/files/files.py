"""Paths as one table: in memory if it fits the budget, else streamed."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.files.choice import EMPTY, EXCLUDED, IDENTIFIER, TEXT
from fewdims.files.chunking import chunks, gather, memory_budget
from fewdims.files.folders import EMPTY_PART, ZARR_MARKS, Inputs, PathLike, counted_files, find_inputs
from fewdims.files.formats import TIFF_SUFFIXES, format_of, refuse_layer
from fewdims.files.names import NameIndex, flag, listing, merged_names
from fewdims.files.selection import select
from fewdims.files.sentinels import without_sentinels
from fewdims.files.sources import FileError, NoRowsError, Source
from fewdims.files.table import ReadOptions, RowStream, Table
from fewdims.files.text.notation import gap_values

PARTITION = "partition"  # why a column that the folders' names give is no variable


def read_files(paths: Sequence[PathLike], options: ReadOptions) -> Table:
    memory = memory_budget(options.memory)
    if len(paths) == 1 and (whole := _read_store(os.path.expanduser(paths[0]), options, memory)):
        return without_sentinels(whole, gap_values(options))
    inputs = find_inputs(paths, options.sheet)
    if inputs.member_named:
        options = replace(options, sheet=None)
    if inputs.pictures is not None:
        from fewdims.files.pictures import read_folder

        return without_sentinels(select(read_folder(inputs.pictures), options), gap_values(options))
    if len(inputs.sources) == 1 and not inputs.sources[0].partition:
        table = _read_one(inputs.sources[0], options)
        table.notes = (*inputs.notes(), *table.notes)
    else:
        table = _join(inputs, options)
    if table.data.streamed and table.data.nbytes <= memory // 4:
        return gather(table)
    return table


def _read_store(folder: str, options: ReadOptions, memory: int) -> Table | None:
    """A folder whose files are the parts of one matrix: a Zarr store, or Cell Ranger's counts."""
    if not os.path.isdir(folder):
        return None
    from fewdims.files.formats.annotated import read_zarr
    from fewdims.files.formats.tenx import read_tenx_folder, tenx_files

    if not ZARR_MARKS.isdisjoint(os.listdir(folder)):
        table = read_zarr(folder, options, memory)
    elif files := tenx_files(folder):
        table = read_tenx_folder(files, options, memory)
    else:
        return None
    return replace(table, source=Path(folder).resolve().name, memory=memory)


def _read_one(source: Source, options: ReadOptions) -> Table:
    memory, found = memory_budget(options.memory), format_of(source)
    if not found.has_layers:
        refuse_layer(options)
    module, function = found.reader.split(":")
    read = getattr(import_module(f"fewdims.files.{module}"), function)
    with source.unchanged():
        try:
            table: Table = read(source, options, memory)
        except (FileError, TooLargeError):
            raise
        except FewdimsError as error:
            raise FileError(f"{source.name}: {error}") from None
    table = replace(table, source=Path(source.name).name, memory=memory)
    return table if found.is_text else without_sentinels(table, gap_values(options))


def _excluded(options: ReadOptions) -> list[str | int]:
    return [options.exclude] if isinstance(options.exclude, str | int) else list(options.exclude or ())


def read_part(source: Source, options: ReadOptions) -> Table | None:
    """One file of several; None if it has no rows."""
    if source.partition and options.exclude is not None:  # the file itself need not have those columns
        exclude: list[str | int] = []
        for item in _excluded(options):
            others = [name for name in str(item).split(",") if name not in source.partition]
            exclude += [item] if ",".join(others) == str(item) else others
        options = replace(options, exclude=exclude or None)
    try:
        return _read_one(source, options)
    except NoRowsError:
        return None


def _join(inputs: Inputs, options: ReadOptions) -> Table:
    """Several files as one table. Those that do not fit in the budget are opened again when needed."""
    outlines, kept, nbytes = [], {}, 0.0
    for source in inputs.sources:
        table = read_part(source, options)
        outlines.append(table and table.outline())
        if table is not None:
            nbytes += table.data.nbytes
            # An unpacked stream holds a temporary file open, and a process may have only so many.
            unpacked = table.data.streamed and (source.compression or not source.is_plain_file)
            if (nbytes <= table.memory // 4 and not unpacked) or table.data.keeps_zeros:
                kept[source] = table
    joined = JoinedFiles(inputs, outlines, options)
    joined.kept = {source: table for source, table in kept.items() if table.names == joined.names}
    joined.nbytes = nbytes
    sparse = any(table.data.keeps_zeros for table in kept.values())
    return gather(joined.table()) if sparse else joined.table()


class JoinedFiles(RowStream):
    """Files with the same variables, one after another. `outlines` has None for a file without rows."""

    def __init__(self, inputs: Inputs, outlines: Sequence[Table | None], options: ReadOptions) -> None:
        parts = {}
        for source, outline in zip(inputs.sources, outlines, strict=True):
            if outline is None:
                inputs.left_out[EMPTY_PART].append(source.name)
            else:
                parts[source] = outline
        if not parts:
            raise NoRowsError(" ".join(["None of the files has any rows.", *inputs.notes()]))
        self.sources, self.kept = list(parts), dict[Source, Table]()
        first = parts[self.sources[0]]
        if len(parts) > 1 and all(
            each.suffix in TIFF_SUFFIXES and not parts[each].map_shape for each in parts
        ):
            raise FewdimsError(
                "Each file has one band, whose lines of pixels would be taken for rows. Give their folder "
                f"for a row from each file, and add {flag('transpose', True)} for a row from each pixel."
            )
        if unlike := [source.name for source, outline in parts.items() if outline.absent != first.absent]:
            raise FewdimsError(
                f"{self.sources[0].name} and {unlike[0]} do not have the same ones of the model's variants. "
                "Project one at a time or, if they hold the same samples, merge them with PLINK."
            )
        keys = dict.fromkeys(key for source in parts for key in source.partition)
        asked = options.columns is not None or options.expect is not None
        self.names = _shared_names(parts, () if asked else list(keys))
        dtype = np.result_type(*{outline.data.dtype for outline in parts.values()})
        super().__init__(len(self.names) if self.names else first.n_columns, dtype)
        self._options = replace(options, expect=self.names or options.expect)

        excluded = {name for item in _excluded(options) for name in str(item).split(",")}
        reasons = [(key, EXCLUDED if key in excluded else PARTITION) for key in keys]
        reasons = [*reasons, *(pair for outline in parts.values() for pair in outline.set_aside.items())]
        set_aside: dict[str, str] = {}
        for name, why in reasons:
            if set_aside.get(name, EMPTY) == EMPTY:
                set_aside[name] = why
        for name in self.names or ():
            set_aside.pop(name, None)
        self.labels = [name for name, why in set_aside.items() if why != EMPTY]
        more = f" and {len(parts) - 1:,} more" if len(parts) > 1 else ""
        self._outline = replace(
            first,
            names=self.names,
            set_aside=set_aside,
            notes=(*inputs.notes(), *_notes_by_file(parts)),
            source=inputs.title or f"{first.source}{more}",
            map_shape=None,
            named_by=None,
        )

    def table(self) -> Table:
        return replace(self._outline, data=self)

    def only(self, source: Source) -> "JoinedFiles":
        """One file, with the columns of all."""
        part = copy(self)
        part.sources = [source]
        return part

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        naming: tuple[str | None, bool] | None = None
        for source in self.sources:
            table = self.kept.get(source) or read_part(source, self._options)
            assert table is not None  # it had rows, and has not changed
            for chunk in chunks(table, labels=labels):
                chunk.notes = tuple(
                    f"{source.name}: {note}" for note in chunk.notes if note not in table.notes
                )
                if labels:
                    n_rows = chunk.values.shape[0]
                    chunk.labels = {
                        name: chunk.labels[name]
                        if name in chunk.labels
                        else np.full(n_rows, source.partition.get(name), object)
                        for name in dict.fromkeys([*self.labels, *chunk.labels])
                    }
                    # The first file decides how rows are named, so that all pieces have the same columns.
                    if naming is None:
                        naming = chunk.named_by, chunk.row_names is not None
                    chunk.named_by, named = naming
                    if chunk.named_by or not named:
                        chunk.row_names = chunk.labels.get(chunk.named_by or "")
                    elif chunk.row_names is None:
                        chunk.row_names = np.full(n_rows, None)
                yield chunk


def _notes_by_file(parts: dict[Source, Table]) -> Iterator[str]:
    """Each note once, with the files that it holds for."""
    files = defaultdict(list)
    for source, outline in parts.items():
        for note in dict.fromkeys(outline.notes):
            files[note].append(source.name)
    for note, names in files.items():
        more = f" and {counted_files(len(names) - 1)} more, each" if len(names) > 1 else ""
        yield f"{names[0]}{more}: {note}"


def _shared_names(parts: dict[Source, Table], keys: Sequence[str]) -> tuple[str, ...] | None:
    """The variables of all files. One that a file has but set aside, say as empty, is still a variable."""
    first_source, first = next(iter(parts.items()))
    if any(outline.names is None for outline in parts.values()):
        for source, outline in parts.items():
            if outline.n_columns != first.n_columns:
                raise FewdimsError(
                    f"{source.name} has {outline.n_columns:,} variables, "
                    f"but {first_source.name} has {first.n_columns:,}."
                )
        return first.names
    labels = {name for part in parts.values() for name, why in part.set_aside.items() if why == IDENTIFIER}
    names = list(merged_names(outline.names or () for outline in parts.values()))
    names = [name for name in names if name not in labels and name not in keys] or names
    for source, outline in parts.items():
        spare = [name for name, why in outline.set_aside.items() if why in (EMPTY, IDENTIFIER, TEXT)]
        has = NameIndex([*(outline.names or ()), *spare])
        if absent := [name for name in names if has.find(name) is None]:
            raise FewdimsError(
                f"{source.name} lacks columns that the other files have: {listing(absent)}. "
                f"If it is another table, name the files that you want, or a zip's with {flag('sheet')}."
            )
    return tuple(names)
