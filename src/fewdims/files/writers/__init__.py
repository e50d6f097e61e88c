"""Rows of results to a file of the format that its name shows, a block at a time."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from fewdims.errors import FewdimsError
from fewdims.files.atomic import replacing
from fewdims.files.formats import PICTURE_SUFFIXES, import_extra
from fewdims.files.names import ROW_NAME, unique_names
from fewdims.files.sources import Source, split_suffix
from fewdims.files.table import Column, Table
from fewdims.files.writers.fields import Fitted, annotate, write_eigenvectors
from fewdims.files.written import as_written
from fewdims.machine.arrays import Numbers

STANDARD_OUTPUT = "-"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")
_ARRAY_SUFFIXES = (".npy", ".tif", ".tiff")
_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".xlsx", ".h5ad", ".eigenvec", *_ARRAY_SUFFIXES)
_NO_PAGES = {*PICTURE_SUFFIXES, ".svg", ".eps", ".pdf", ".docx", ".pptx", ".xlsx", ".csv"}


@dataclass(frozen=True)
class Origin:
    """What a format may restore of the input that the rows came from."""

    map_shape: tuple[int, int] | None = None
    file: Path | None = None  # the one file whose rows these are, all of them and in order
    fitted: Fitted | None = None  # the components, where the numbers are their scores

    def source(self, *suffixes: str) -> Source | None:
        """That file, if it is of one of these formats."""
        if self.file and self.file.is_file() and split_suffix(self.file.name)[1] in suffixes:
            return Source(self.file)
        return None


@dataclass(frozen=True)
class Results:
    """Numbers for the rows of `rows`, whose labels go before them. `extras` go after them."""

    values: Numbers
    names: Sequence[str]
    rows: Table
    extras: Mapping[str, Column] = field(default_factory=dict)

    def labels(self, *, typed: bool = True) -> dict[str, Column]:
        """The row names and labels, renamed where they would clash with a column of results."""
        labels = {name: as_written(column, typed=typed) for name, column in self.rows.labels.items()}
        if self.rows.row_names is not None and not self.rows.named_by:
            labels = {ROW_NAME: np.asarray(self.rows.row_names), **labels}
        names = unique_names([*self.names, *self.extras, *labels])[len(self.names) + len(self.extras) :]
        # NumPy would hand over nanoseconds as whole numbers.
        columns = (
            each.astype("datetime64[us]") if each.dtype == "datetime64[ns]" else each
            for each in labels.values()
        )
        return dict(zip(names, columns, strict=True))

    def results(self) -> dict[str, Column]:
        return dict(zip(self.names, self.values.T, strict=True)) | dict(self.extras)


def _suffix(path: str | os.PathLike[str]) -> str:
    name = Path(path).name.lower()
    for suffix in _SUFFIXES:
        if name.endswith(suffix) or name == STANDARD_OUTPUT:
            return suffix
    raise FewdimsError(f"Cannot tell the format of {os.fspath(path)!r}. End it in {', '.join(_SUFFIXES)}.")


def is_array_file(path: str | os.PathLike[str]) -> bool:
    """Whether the format holds one array, with no labels or other columns."""
    return _suffix(path) in _ARRAY_SUFFIXES


def check_page_name(path: str | os.PathLike[str]) -> None:
    """Refuse a name under which no program would open a web page."""
    if os.fspath(path) == STANDARD_OUTPUT or os.path.isdir(path):
        raise FewdimsError(f"The report needs a file, not {os.fspath(path)}. Name one that ends in .html.")
    if (suffix := Path(path).suffix.lower()) in _NO_PAGES:
        raise FewdimsError(
            f"The report is a web page, and cannot be a {suffix} file. End its name in .html. For pictures "
            "and tables, use fewdims fit --output FOLDER (analysis.save in Python)."
        )


def write_rows(path: str | os.PathLike[str], blocks: Iterable[Results], origin: Origin | None = None) -> None:
    """Write the blocks as one table. The file appears whole or not at all; "-" is CSV on standard output."""
    suffix, origin = _suffix(path), origin or Origin()
    with nullcontext() if os.fspath(path) == STANDARD_OUTPUT else replacing(path) as scratch:
        if scratch is None or suffix in _TEXT_SUFFIXES:
            from fewdims.files.writers.tables import write_text

            separator = "," if suffix.startswith(".csv") else "\t"
            write_text(scratch, ((block.labels(typed=False), block.results()) for block in blocks), separator)
        elif suffix == ".parquet":
            from fewdims.files.writers.tables import write_parquet

            write_parquet(scratch, (block.labels() | block.results() for block in blocks))
        elif suffix == ".xlsx":
            from fewdims.files.writers.excel import write_excel

            write_excel(scratch, (block.labels() | block.results() for block in blocks))
        elif suffix == ".eigenvec":
            write_eigenvectors(scratch, blocks, origin.fitted)
        else:
            write = {".npy": _write_npy, ".h5ad": _write_annotated}.get(suffix, _write_raster)
            write(scratch, blocks, origin)


def _write_npy(path: Path, blocks: Iterable[Results], origin: Origin) -> None:
    rest = (block.values for block in blocks)
    first = next(rest)
    with path.open("wb") as file:

        def write_header(n_rows: int) -> None:
            shape = (*(origin.map_shape or (n_rows,)), first.shape[1])
            npy.write_array_header_1_0(
                file, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            )

        # NumPy pads the header so that the number of rows can be filled in afterwards.
        write_header(n_rows := 0)
        for values in chain([first], rest):
            file.write(np.ascontiguousarray(values, first.dtype).tobytes())
            n_rows += len(values)
        file.seek(0)
        write_header(n_rows)


def _write_raster(path: Path, blocks: Iterable[Results], origin: Origin) -> None:
    """A cube, in the place on the map that a GeoTIFF input has."""
    from fewdims.files.pictures.tiff import NAN_IS_NO_DATA, georeferencing, write_tiff

    if origin.map_shape is None:
        raise FewdimsError("Only the pixels of a cube can be written as TIFF. Use .csv, .parquet or .npy.")
    cube = np.concatenate([block.values for block in blocks]).reshape(*origin.map_shape, -1)
    tags = []
    if source := origin.source(".tif", ".tiff"):
        with source.unpacked().raw() as handle:
            tags = georeferencing(handle)
    write_tiff(path, cube, tags=[*tags, NAN_IS_NO_DATA] if np.isnan(cube).any() else tags)


def _write_annotated(path: Path, blocks: Iterable[Results], origin: Origin) -> None:
    """A copy of the input with the PCA where scanpy keeps it or, for other input, the numbers as `.X`."""
    anndata = import_extra("anndata", "anndata", ".h5ad files")
    import h5py
    import pandas as pd

    from fewdims.files.formats.annotated import load_annotated

    parts = list(blocks)
    values = np.concatenate([part.values for part in parts])
    if origin.fitted and (source := origin.source(".h5ad")):
        data = load_annotated(source)
        annotate(data, values, origin.fitted)
    else:
        obs = pd.concat(
            [pd.DataFrame(part.labels(), range(len(part.values))) for part in parts]
        ).infer_objects()
        for name in obs.columns:
            if obs[name].dtype.kind not in "fiub":
                obs[name] = obs[name].map(str, na_action="ignore").astype("category")
        obs.index = pd.Index(map(str, range(len(obs))), dtype=object)
        if parts[0].rows.row_names is not None:
            names = pd.Index([str(name) for part in parts for name in part.rows.row_names], dtype=object)
            obs.index = names if names.is_unique else obs.index
        obs.columns = [name.replace("/", "|") for name in obs.columns]  # HDF5 reads a slash as a folder
        data = anndata.AnnData(
            values, obs=obs, var=pd.DataFrame(index=pd.Index(parts[0].names, dtype=object))
        )
    for name in parts[0].extras:
        data.obs[name] = np.concatenate([part.extras[name] for part in parts])
    packed = BytesIO()  # HDF5 crashes on a full disk
    with h5py.File(packed, "w") as file, anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file, "/", data)
    path.write_bytes(packed.getbuffer())
