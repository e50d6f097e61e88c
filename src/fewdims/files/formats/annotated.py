"""AnnData objects and .h5ad files: `.X` is the matrix and `.obs` the labels."""

import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files.columns import LazyLabels
from fewdims.files.formats import check_indices, import_extra
from fewdims.files.names import flag, listing, unique_names
from fewdims.files.selection import select
from fewdims.files.sources import Source, check_claim, decoding
from fewdims.files.table import ReadOptions, Table

if TYPE_CHECKING:
    from anndata import AnnData


def annotated_table(data: "AnnData", options: ReadOptions) -> Table:
    if options.sheet is not None and options.sheet not in data.layers:
        raise FewdimsError(f"There is no layer {options.sheet!r}, only {listing(list(data.layers)) or 'X'}.")
    matrix = data.X if options.sheet is None else data.layers[options.sheet]
    if matrix is None or 0 in data.shape:
        raise FewdimsError(f"The AnnData has no matrix X. {flag('sheet')} names a layer to use instead.")
    if data.isbacked:
        matrix = matrix[:]
    labels = LazyLabels({str(name): partial(np.asarray, data.obs[name]) for name in data.obs.columns})
    values = np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix
    return select(Table(as_data(values), unique_names(data.var_names), data.obs_names, labels), options)


def load_annotated(source: Source) -> "AnnData":
    anndata = import_extra("anndata", "anndata", ".h5ad files")
    import h5py

    source = source.unpacked()
    with source.raw() as handle, decoding(source.name, "an AnnData file"):
        sizes: list[int] = []
        with h5py.File(handle) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_claim(sum(sizes), source.name)
        with warnings.catch_warnings(action="ignore"):  # of repeated names and of older layouts
            data = anndata.read_h5ad(source.path if source.is_plain_file else handle)
        for matrix in (data.X, *data.layers.values()):
            check_indices(matrix)
    return data


def read_annotated(source: Source, options: ReadOptions, memory: int) -> Table:
    return annotated_table(load_annotated(source), options)
