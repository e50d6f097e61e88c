"""Dask arrays and data frames, and tables that workers read part by part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.arrays import COMPLEX, check_shape
from fewdims.io.batches import with_late_columns
from fewdims.io.choice import EMPTY, choose_columns, selects
from fewdims.io.chunking import gather, is_sparse
from fewdims.io.cluster import check_workers
from fewdims.io.columns import LazyLabels
from fewdims.io.disk import DiskArray
from fewdims.io.reading import read
from fewdims.io.table import ReadOptions, RowStream, Table


def read_dask(data: Any, options: ReadOptions) -> Table:
    check_workers()
    if not isinstance(data, da.Array):
        if not hasattr(data, "columns"):
            raise FewdimsError(f"Expected a Dask array or data frame, but got {type(data).__name__}.")
        return read_parts(data.to_delayed(), options)
    if data.dtype.kind == "c":
        raise FewdimsError(COMPLEX)
    if data.dtype.kind not in "fiub":
        raise FewdimsError(f"The Dask array holds {data.dtype}. Convert it with .astype(float).")
    if data.ndim != 2 or np.isnan(data.shape[1]):
        data = data.copy().compute_chunk_sizes()
    check_shape(data.shape)
    if not selects(options) and options.expect is None:
        return Table(data)
    choice = choose_columns(None, data.shape[1], {}, options)
    weights = None if choice.weights is None else data[:, choice.weights]
    if choice.variables != list(range(data.shape[1])):
        data = data[:, choice.variables]
    return Table(data, choice.names, weights=weights, set_aside=choice.set_aside)


def read_parts(parts: Sequence[Any], options: ReadOptions) -> Table:
    """One lazy table from data frames or files with the same columns. No rows come to this process."""
    survey = dask.delayed(_survey)
    first: Table | None = survey(parts[0], options).compute()
    if first is None or EMPTY in first.set_aside.values():  # another part may have numbers there
        surveys: list[Table] = [
            found for found in dask.compute(*(survey(part, options) for part in parts)) if found
        ]
        if not surveys:
            raise FewdimsError("The data is empty: it has no rows.")
        first = max(surveys, key=lambda found: found.values.shape[1])
        first = with_late_columns(first, surveys)
    width = first.values.shape[1] if first.names is None else len(first.names)
    # A later part may have a gap or a decimal where the first has whole numbers.
    dtype = np.dtype(np.float32 if first.values.dtype == np.float32 else np.float64)
    expecting = (
        options if first.names is None else replace(options, expect=first.names, columns=None, exclude=None)
    )
    tables = [dask.delayed(_read_part)(part, expecting, width) for part in parts]

    def stacked(field: str, shape: tuple[Any, ...], dtype: Any) -> Any:
        return da.concatenate([da.from_delayed(getattr(table, field), shape, dtype) for table in tables])

    def column(name: str) -> Any:
        return np.concatenate(dask.compute(*(dask.delayed(_label)(table, name) for table in tables)))

    first.values = stacked("values", (np.nan, width), dtype)
    if options.weights is not None:
        first.weights = stacked("weights", (np.nan,), np.float64)
    first.labels = LazyLabels({name: partial(column, name) for name in first.labels})
    return first


def _in_memory(part: Any, options: ReadOptions) -> Table | None:
    if getattr(part, "shape", (1,))[0] == 0:
        return None
    table = read(part, options)
    return gather(table) if isinstance(table.values, RowStream | DiskArray) else table


def _survey(part: Any, options: ReadOptions) -> Table | None:
    """A part's columns without its rows."""
    table = _in_memory(part, options)
    if table is None:
        return None
    none = np.empty((0, table.values.shape[1]), table.values.dtype)
    labels = dict.fromkeys(table.labels, none[:, 0])
    return replace(table, values=none, labels=labels, row_names=None, weights=None)


def _read_part(part: Any, options: ReadOptions, width: int) -> Table:
    table = _in_memory(part, options)
    if table is None:
        return Table(np.empty((0, width)), weights=np.empty(0))
    if table.values.shape[1] != width:
        raise FewdimsError(
            f"{table.source or 'A part'} has {table.values.shape[1]} columns, and the first {width}."
        )
    return table


def _label(table: Table, name: str) -> Any:
    return table.labels[name] if name in table.labels else np.full(table.values.shape[0], None)


def block_values(block: Any) -> Any:
    """One block of a Dask array as an array, a SciPy matrix or an array on a device."""
    if hasattr(block, "to_scipy_sparse") and not is_sparse(block):
        return block.to_scipy_sparse()
    return read(block).values if isinstance(block, np.ndarray) and block.size else block


def row_blocks(values: Any) -> list[Any]:
    """The delayed blocks of whole rows."""
    return list(values.rechunk({1: -1}).to_delayed().ravel())
