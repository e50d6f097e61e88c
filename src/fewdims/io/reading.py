"""One door for every kind of input."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.arrays import COMPLEX, as_array, check_shape, read_mapping, read_objects
from fewdims.io.chunking import is_sparse
from fewdims.io.columns import tabulate
from fewdims.io.frames import frame_columns
from fewdims.io.selection import select, transpose
from fewdims.io.table import ReadOptions, Table

_DEFAULTS = ReadOptions()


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
    if options is None:
        options = _DEFAULTS
    elif options.na is not None and not _are_paths(data):
        from fewdims.io.sentinels import without_sentinels
        from fewdims.io.text.notation import gap_values

        return without_sentinels(read(data, replace(options, na=None)), gap_values(options))
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind in "fiub":
        table = Table(data)
        if options is _DEFAULTS:
            return table
        return select(transpose(table) if options.transpose else table, options)
    if isinstance(data, Table):
        return select(data, options)
    if options.transpose:
        unchosen = replace(options, transpose=False, columns=None, exclude=None, weights=None, expect=None)
        return select(transpose(read(data, unchosen)), options)
    if _are_paths(data):
        from fewdims.io.files import read_files

        return read_files(data if isinstance(data, list | tuple) else [data], options)
    if is_sparse(data):
        check_shape(data.shape)
        if data.dtype.kind == "c":
            raise FewdimsError(COMPLEX)
        return select(Table(data), options)
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return read_mapping(data, options)
    if not isinstance(data, np.ndarray):
        library = type(data).__module__.partition(".")[0]
        if library == "anndata":
            from fewdims.io.formats.annotated import annotated_table

            return annotated_table(data, options)
        tabular = library in ("pandas", "polars", "pyarrow") and not isinstance(data, Iterator)
        if not tabular and (foreign := _foreign(data, options)):
            return foreign
        if (columns := frame_columns(data)) is not None:
            if columns.names is None and options.expect:  # pandas' 0, 1, 2 are names if the model has those
                numbers = tuple(map(str, range(columns.n_columns)))
                columns.names = numbers if set(options.expect) <= set(numbers) else None
            return tabulate(columns, options)
    return _read_array(as_array(data), options)


def _are_paths(data: object) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)


def _foreign(data: Any, options: ReadOptions) -> Table | None:
    from fewdims.io.lazy import read_foreign

    return read_foreign(data, options, read)


def _read_array(array: np.ndarray[Any, Any], options: ReadOptions) -> Table:
    if array.dtype.kind == "c":
        raise FewdimsError(COMPLEX)
    if array.ndim == 3 and array.size and array.dtype.kind in "fiub":
        from fewdims.io.pictures import cube_table

        return select(cube_table(array), options)
    check_shape(array.shape)
    return select(Table(array), options) if array.dtype.kind in "fiub" else read_objects(array, options)
