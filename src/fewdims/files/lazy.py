"""Reading data that stays where it is, on a device or in a Dask collection, or that arrives later."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data import as_data, no_rows
from fewdims.errors import FewdimsError
from fewdims.files.arrays import COMPLEX, check_shape
from fewdims.files.batches import Read, holds_matrices, read_batches, with_late_columns
from fewdims.files.choice import EMPTY, TEXT, choose_columns, selects
from fewdims.files.chunking import joined_labels
from fewdims.files.columns import LazyLabels
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.machine.arrays import is_dask, is_on_device

if TYPE_CHECKING:
    from dask.array import Array
    from dask.delayed import Delayed
    from distributed import Client

_checked: WeakKeyDictionary["Client", set[str]] = WeakKeyDictionary()


def read_foreign(data: Any, options: ReadOptions, read: Read) -> Table | None:
    """None if `data` is of none of these kinds."""
    if is_dask(data):
        return _read_dask(data, options, read)
    if is_on_device(data):
        return _read_device(data, options)
    if (
        holds_matrices(data)
        or (isinstance(data, Iterator) and not hasattr(data, "read"))
        or hasattr(data, "get_chunk")
    ):
        return read_batches(data, options, read)
    return None


def _chosen(array: Any, options: ReadOptions) -> Table:
    check_shape(tuple(array.shape))
    data = as_data(array)
    if not selects(options) and options.expect is None:
        return Table(data)
    choice = choose_columns(None, array.shape[1], {}, options)
    weights = None if choice.weights is None else array[:, choice.weights]
    data = data if choice.variables == list(range(data.n_columns)) else data.take_columns(choice.variables)
    return Table(data, choice.names, weights=weights, set_aside=choice.set_aside)


def _read_device(array: Any, options: ReadOptions) -> Table:
    from array_api_compat import array_namespace

    xp = array_namespace(array)
    if getattr(array, "is_sparse", False) or "sparse" in str(getattr(array, "layout", "")):
        raise FewdimsError("Sparse tensors are not supported. Give a SciPy sparse matrix or a dense tensor.")
    if xp.isdtype(array.dtype, "complex floating"):
        raise FewdimsError(COMPLEX)
    if getattr(array, "requires_grad", False):
        array = array.detach()
    return _chosen(array, options)


def _read_dask(data: Any, options: ReadOptions, read: Read) -> Table:
    import dask.array as da

    check_workers()
    if not isinstance(data, da.Array):
        if not hasattr(data, "columns"):
            raise FewdimsError(f"Expected a Dask array or data frame, but got {type(data).__name__}.")
        return _read_partitions(data.to_delayed(), options, read)
    if data.dtype.kind == "c":
        raise FewdimsError(COMPLEX)
    if data.dtype.kind not in "fiub":
        raise FewdimsError(f"The Dask array holds {data.dtype}. Convert it with .astype(float).")
    if data.ndim != 2 or np.isnan(data.shape[1]):
        data = data.copy().compute_chunk_sizes()
    return _chosen(data, options)


def _read_partitions(frames: Sequence["Delayed"], options: ReadOptions, read: Read) -> Table:
    from dask import compute, delayed

    outline = delayed(partial(_outline, read, options))
    first: Table | None = outline(frames[0]).compute()
    # Another part may have numbers in an empty column, or the cell that shows text to be measurements.
    doubted = (EMPTY, TEXT) if options.limit_spellings else (EMPTY,)
    if first is None or EMPTY in first.set_aside.values() or options.limit_spellings:
        outlines: list[Table] = [found for found in compute(*map(outline, frames)) if found]
        if not outlines:
            raise FewdimsError("The data is empty: it has no rows.")
        first = with_late_columns(max(outlines, key=lambda found: found.n_columns), outlines, doubted)
        first.halved = sum(found.halved for found in outlines)
    width = first.n_columns if first.names is None else len(first.names)
    if first.names is not None:
        options = replace(options, expect=first.names, columns=None, exclude=None)
    parts = list(map(delayed(partial(_partition, read, options, width)), frames))
    first.data = no_rows(width, first.data.dtype)
    return lazy_table(first, parts, weighted=options.weights is not None)


def _outline(read: Read, options: ReadOptions, frame: Any) -> Table | None:
    """A partition's columns without its rows."""
    if not len(frame):
        return None
    table = read(frame, options)
    return replace(table.outline(), labels=dict.fromkeys(table.labels, np.empty(0)))


def _partition(read: Read, options: ReadOptions, width: int, frame: Any) -> Table:
    if not len(frame):
        return Table(no_rows(width), weights=np.empty(0))
    table = read(frame, options)
    if table.n_columns != width:
        raise FewdimsError(f"A part has {table.n_columns} columns, and the first {width}.")
    return table


def lazy_table(outline: Table, parts: Sequence["Delayed"], *, weighted: bool) -> Table:
    """One table of delayed tables, which have the columns of `outline`. No rows come to this process."""
    import dask.array as da
    from dask import compute, delayed

    def stacked(field: str, shape: tuple[float, ...], dtype: DTypeLike) -> "Array":
        return da.concatenate([da.from_delayed(getattr(part, field), shape, dtype) for part in parts])

    def label(name: str) -> Column:
        return joined_labels(compute(*(delayed(_label)(part, name) for part in parts)))

    # A later part may have a gap or a decimal where the first has whole numbers.
    dtype = np.dtype(np.float32 if outline.data.dtype == np.float32 else np.float64)
    return replace(
        outline,
        data=as_data(stacked("values", (np.nan, outline.n_columns), dtype)),
        weights=stacked("weights", (np.nan,), np.float64) if weighted else None,
        labels=LazyLabels({name: partial(label, name) for name in outline.labels}),
    )


def _label(table: Table, name: str) -> Column:
    return table.labels[name] if name in table.labels else np.full(table.data.local().n_rows, None)


def check_workers() -> None:
    """Fail now if a machine lacks this version: its tasks would fail obscurely, or read rows otherwise."""
    try:
        client = sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return
    workers, known = set(client.nthreads()), _checked.get(client)
    if known is not None and workers <= known:
        return

    def version() -> str | None:  # a nested function travels by value, so it runs where the package is absent
        import importlib.util

        return importlib.import_module("fewdims").__version__ if importlib.util.find_spec("fewdims") else None

    found = client.run(version, on_error="ignore") | {"the scheduler": client.run_on_scheduler(version)}
    remedy = f"Install version {version()} for the scheduler and for every worker, and start them again."
    if lacking := [where for where, theirs in found.items() if theirs is None]:
        raise FewdimsError(f"fewdims is not installed on {', '.join(lacking[:5])}. {remedy}")
    if others := [f"{theirs} on {where}" for where, theirs in found.items() if theirs != version()]:
        raise FewdimsError(f"fewdims has another version: {', '.join(others[:5])}. {remedy}")
    _checked[client] = workers
