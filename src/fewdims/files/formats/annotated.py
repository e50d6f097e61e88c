"""AnnData objects, .h5ad files and Zarr stores: `.X` is the matrix and `.obs` the labels."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fewdims.data import Data, as_data
from fewdims.data.cells import Cells
from fewdims.data.stored import Stored
from fewdims.errors import FewdimsError
from fewdims.files.arrays import check_shape
from fewdims.files.choice import NOT_CHOSEN, NOT_IN_MODEL
from fewdims.files.chunking import memory_budget
from fewdims.files.columns import LazyLabels
from fewdims.files.formats import check_indices, import_extra, unread_format
from fewdims.files.names import flag, listing, unique_names
from fewdims.files.selection import select
from fewdims.files.sources import FileError, Source, check_claim, decoding
from fewdims.files.table import Column, ReadOptions, Table

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

Node = Any  # a group or an array of h5py or zarr, which share their interface


def annotated_table(data: Any, options: ReadOptions) -> Table:
    """An AnnData, or the matrix of one."""
    memory = memory_budget(options.memory)
    if not hasattr(data, "obs"):
        return select(Table(_matrix(data, "The matrix", memory), memory=memory), options)
    layer = _layer(options, data.layers, data.isbacked or data.X is not None)
    matrix = _matrix(data.X if layer is None else data.layers[layer], "The AnnData", memory)
    return _with_frames(matrix, data.obs, data.var, layer, options)


def _layer(options: ReadOptions, layers: Iterable[str | None], has_x: bool) -> str | None:
    layer, names = options.sheet if options.layer is None else options.layer, list(filter(None, layers))
    if layer is None and (layer := options.fitted_layer) is not None and layer not in names:
        raise FewdimsError(
            f"The model was fitted on the layer {layer!r}, which this data lacks. "
            f"If X holds the same kind of numbers, give {flag('layer', 'X')}."
        )
    if layer == "X" and layer not in names:
        layer = None
    if layer is not None and layer not in names:
        raise FewdimsError(f"There is no layer {layer!r}, only {listing(names) or 'X'}.")
    if layer is None and not has_x:
        raise FewdimsError(f"The AnnData has no matrix X. {flag('layer')} names a layer to use instead.")
    return None if layer is None else str(layer)


def _with_frames(
    matrix: Data, obs: "DataFrame", var: "DataFrame", layer: str | None, options: ReadOptions
) -> Table:
    if (matrix.n_rows, matrix.n_columns) != (len(obs), len(var)):
        raise FewdimsError("The AnnData is damaged: its matrix does not have the shape of obs and var.")
    labels = {str(name): partial(np.asarray, obs[name]) for name in obs.columns}
    table = cell_table(matrix, var.index, obs.index, labels, options)
    return table if layer is None else replace(table, reading={"fitted_layer": layer})


def cell_table(
    matrix: Data,
    genes: Iterable[object],
    cells: Column,
    labels: Mapping[str, Callable[[], Column]],
    options: ReadOptions,
) -> Table:
    """The chosen genes. The thousands that were not chosen do not become labels."""
    names = unique_names(genes)
    for option in ("columns", "exclude"):
        mask = np.asarray(getattr(options, option))
        if mask.dtype == bool and mask.shape == (len(names),):  # of the genes alone
            options = replace(options, **{option: [*mask, *[False] * len(labels)]})  # type: ignore[arg-type]
    whole = Table(matrix, names, cells, LazyLabels(labels), memory=memory_budget(options.memory))
    table = select(whole, options)
    unused = {name for name in names if table.set_aside.get(name) in (NOT_CHOSEN, NOT_IN_MODEL)}
    kept = {name: partial(table.labels.__getitem__, name) for name in table.labels if name not in unused}
    set_aside = {name: why for name, why in table.set_aside.items() if name not in unused}
    return replace(table, labels=LazyLabels(kept), set_aside=set_aside)


# Matrices that may stay in their file


def _matrix(matrix: Any, name: str, memory: int) -> Data:
    matrix = matrix.group if hasattr(matrix, "to_memory") else matrix
    if type(matrix).__module__.partition(".")[0] not in ("h5py", "zarr"):
        check_shape(matrix.shape)
        return as_data(np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix)
    shape = tuple(map(int, matrix.shape if hasattr(matrix, "shape") else matrix.attrs["shape"]))
    check_shape(shape)
    if hasattr(matrix, "shape"):
        offsets = np.arange(shape[0] + 1) * shape[1] * matrix.dtype.itemsize
        return _stored(matrix.__getitem__, offsets, shape[1], matrix.dtype, name, memory)
    if matrix.attrs["encoding-type"] == "csr_matrix":
        return sparse_rows(matrix, shape, name, memory)
    check_claim(matrix["data"].nbytes + matrix["indices"].nbytes, name)
    return sparse_rows(matrix, shape[::-1], name, memory).local().transposed()


def sparse_rows(group: Node, shape: tuple[int, ...], name: str, memory: int) -> Data:
    """A CSR matrix whose three arrays lie in a group."""
    from scipy.sparse import csr_array, get_index_dtype

    check_shape(shape)
    cells, indices, starts = group["data"], group["indices"], group["indptr"][:].astype(np.int64)
    if len(starts) != shape[0] + 1 or (np.diff(starts) < 0).any() or starts[-1] > cells.shape[0]:
        raise FileError(f"{name} is damaged: its sparse matrix does not fit its own shape.")

    def read(rows: slice) -> Cells:
        own = starts[rows.start : rows.stop + 1]
        stored, columns = slice(own[0], own[-1]), indices[own[0] : own[-1]]
        own = (own - own[0]).astype(get_index_dtype(maxval=own[-1] - own[0]))
        matrix = csr_array((cells[stored], columns, own), (len(own) - 1, shape[1]))
        check_indices(matrix)
        return matrix

    offsets = starts * (cells.dtype.itemsize + indices.dtype.itemsize)
    return _stored(read, offsets, shape[1], cells.dtype, name, memory)


def _stored(
    read: Callable[[slice], Cells], offsets: Column, width: int, dtype: np.dtype[Any], name: str, memory: int
) -> Data:
    def checked(rows: slice) -> Cells:
        with decoding(name, "a matrix in a file that is still open"):
            return read(rows)

    if dtype.kind not in "fiub":
        raise FileError(f"{name} holds {dtype}, and not real numbers.")
    if offsets[-1] <= memory // 4:
        return as_data(checked(slice(0, len(offsets) - 1)))
    return Stored(checked, offsets, width, dtype, memory)


# Files


def _group_table(group: Node, name: str, options: ReadOptions, memory: int) -> Table:
    anndata = import_extra("anndata", "anndata", "AnnData files")
    layer = _layer(options, group.get("layers", ()), "X" in group)
    with warnings.catch_warnings(action="ignore"):  # of repeated names and of older layouts
        obs, var = (anndata.io.read_elem(group[key]) for key in ("obs", "var"))
    matrix = _matrix(group["X"] if layer is None else group["layers"][layer], name, memory)
    return _with_frames(matrix, obs, var, layer, options)


def load_annotated(source: Source) -> "AnnData":
    anndata = import_extra("anndata", "anndata", ".h5ad files")
    import h5py

    source = source.unpacked()
    with source.raw() as handle, decoding(source.name, "an AnnData file"):
        sizes: list[int] = []
        with h5py.File(handle) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_claim(sum(sizes), source.name)
        with warnings.catch_warnings(action="ignore"):
            data = anndata.read_h5ad(source.path if source.is_plain_file else handle)
        for matrix in (data.X, *data.layers.values()):
            check_indices(matrix)
    return data


def read_annotated(source: Source, options: ReadOptions, memory: int) -> Table:
    h5py = import_extra("h5py", "anndata", ".h5ad files")
    if source.is_plain_file and not source.compression:
        with decoding(source.name, "an AnnData file"):
            file = h5py.File(source.path)  # closed when the last array that uses it is gone
            if isinstance(file["obs"], h5py.Group):  # the layout since anndata 0.7
                return _group_table(file, source.name, options, memory)
    return annotated_table(load_annotated(source), options)


def read_zarr(folder: str, options: ReadOptions, memory: int) -> Table:
    zarr = import_extra("zarr", "anndata", "Zarr stores")
    with decoding(folder, "a Zarr store"):
        store = zarr.open(folder, mode="r")
        if hasattr(store, "shape"):
            return select(Table(_matrix(store, folder, memory)), options)
        if "obs" not in store or "var" not in store:
            raise unread_format(folder, ".zarr")
        return _group_table(store, folder, options, memory)
