"""AnnData objects and .h5ad files: `.X` is the matrix and `.obs` the labels."""

import warnings
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.columns import LazyLabels
from fewdims.io.formats.limits import check_claim
from fewdims.io.names import flag, listing, unique_names
from fewdims.io.selection import select
from fewdims.io.sources import Source
from fewdims.io.table import ReadOptions, Table


def import_anndata() -> ModuleType:
    try:
        import anndata
    except ImportError:
        raise FewdimsError("For .h5ad files, install the extra: pip install 'fewdims[anndata]'") from None
    return anndata  # type: ignore[no-any-return]


def annotated_table(data: Any, options: ReadOptions) -> Table:
    if options.sheet is not None and options.sheet not in data.layers:
        raise FewdimsError(f"There is no layer {options.sheet!r}, only {listing(list(data.layers)) or 'X'}.")
    matrix = data.X if options.sheet is None else data.layers[options.sheet]
    if matrix is None or 0 in data.shape:
        raise FewdimsError(f"The AnnData has no matrix X. {flag('sheet')} names a layer to use instead.")
    if data.isbacked:
        matrix = matrix[:]
    labels = LazyLabels({str(name): partial(np.asarray, data.obs[name]) for name in data.obs.columns})
    values = np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix
    return select(Table(values, unique_names(data.var_names), data.obs_names, labels), options)


def load_annotated(path: Path, name: str) -> Any:
    anndata = import_anndata()
    import h5py

    try:
        sizes: list[int] = []
        with h5py.File(path) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        check_claim(sum(sizes), name)
        with warnings.catch_warnings(action="ignore"):  # of repeated names and of older layouts
            return anndata.read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise FewdimsError(f"{name} is damaged, or is not an AnnData file: {error}") from None


def read_annotated(source: Source, options: ReadOptions, memory: int) -> Table:
    return annotated_table(load_annotated(source.path, source.name), options)
