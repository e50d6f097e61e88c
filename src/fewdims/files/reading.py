"""One door for every kind of input."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.formats import refuse_layer
from fewdims.files.frames import read_in_memory
from fewdims.files.names import NameIndex, listing, positional_name
from fewdims.files.selection import select, transpose
from fewdims.files.sentinels import refuse_codes, without_sentinels
from fewdims.files.table import ReadOptions, Table

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


def read(data: Any, options: ReadOptions | None = None) -> Table:
    """Find the variables in an array, a sparse matrix, a data frame, a file or a list of files.

    Parameters
    ----------
    data
        Rows are observations. Data in memory is never changed, and is copied only where its columns must
        be brought together. A `Table` is returned as it is, but for the choice of columns.
    options : ReadOptions, optional

    Returns
    -------
    Table
        In memory, or streamed if it comes from files that exceed the memory budget.
    """
    options = options or ReadOptions()
    if isinstance(data, Table):
        table = select(data, options)
    else:
        table = _read_transposed(data, options) if options.transpose else _read(data, options)
    if _are_paths(data):
        table = refuse_codes(table, options)
    elif (spellings := options.gap_spellings) and spellings != table.reading.get("na"):
        from fewdims.files.text.notation import gap_values

        table = without_sentinels(table, gap_values(options))
    if options.gap_spellings:
        table = replace(table, reading={**table.reading, "na": options.gap_spellings})
    if options.limit_spellings:
        table = replace(table, reading={**table.reading, "below_limit": options.limit_spellings})
    if options.levels and not table.levels and options.expect is None:
        words = options.level_words
        lack = f"any of {listing(words)}" if words else "ordered categories. List the words in order"
        raise FewdimsError(f"levels: none of the columns in use holds {lack}.")
    return table


def _read(data: Any, options: ReadOptions) -> Table:
    if _are_paths(data):
        from fewdims.files.files import read_files

        return read_files(data if isinstance(data, list | tuple) else [data], options)
    options, library = replace(options, na=None), type(data).__module__.partition(".")[0]
    if library == "anndata" or (library in ("h5py", "zarr") and getattr(data, "ndim", 0) == 2):
        from fewdims.files.formats.annotated import annotated_table

        return annotated_table(data, options)
    refuse_layer(options)
    is_frame = library in _FRAME_LIBRARIES and not isinstance(data, Iterator)
    if not is_frame and not isinstance(data, np.ndarray | Mapping):
        from fewdims.files.lazy import read_foreign

        if foreign := read_foreign(data, options, read):
            return foreign
    return read_in_memory(data, options)


def _read_transposed(data: Any, options: ReadOptions) -> Table:
    """`exclude` may name the columns of the source as well as the variables, which are its rows."""
    upright = replace(
        options,
        transpose=False,
        before_transposing=True,
        columns=None,
        weights=None,
        expect=None,
        categorical=None,
    )
    table = _read(data, upright)
    # An array or a bare matrix is taken as it stands. Only text and named columns can have an axis.
    find_axis = table.names is not None or "precedent" in table.reading
    turned = transpose(table, find_axis=find_axis)
    if options.exclude is None or table.names is None:
        return select(turned, options)
    rows = NameIndex([*(turned.names or map(positional_name, range(turned.n_columns))), *turned.labels])
    columns = NameIndex(table.header or table.names)
    of_rows, of_columns = [], []
    for item in NameIndex([*rows.names, *columns.names]).split(options.exclude):
        names_column = isinstance(item, str) and columns.find(item) is not None
        if names_column and rows.find(str(item)) is None:
            continue
        if rows.has(item) or not columns.has(item):
            of_rows.append(item)
        else:  # a range or a pattern
            of_columns += [columns.names[at] for at in columns.select(item, "exclude")]
    if of_columns := [name for name in of_columns if name in table.names]:
        turned = transpose(select(table, ReadOptions(exclude=of_columns)), find_axis=find_axis)
    return select(turned, replace(options, exclude=of_rows or None))


def _are_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)
