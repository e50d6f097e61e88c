"""NumPy's .npy and .npz files, and SciPy's sparse .npz."""

import math
import zipfile
from dataclasses import replace
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from fewdims.errors import FewdimsError
from fewdims.io.disk import DiskArray
from fewdims.io.formats.limits import check_claim, check_sparse_shape
from fewdims.io.names import flag, listing
from fewdims.io.reading import read
from fewdims.io.selection import select
from fewdims.io.sources import Source
from fewdims.io.table import ReadOptions, Table


def _header(handle: IO[bytes], size: int, name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Shape, order and type, once it is sure that the file holds what they claim."""
    try:
        old = npy.read_magic(handle) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(handle)
    except (ValueError, SyntaxError, TokenError) as error:
        raise FewdimsError(f"{name} is not a NumPy array file: {error}.") from None
    if dtype.hasobject:
        raise FewdimsError(f"{name} holds pickled objects, which could run code. Save it as numbers.")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - handle.tell():
        raise FewdimsError(f"{name} is cut short: it claims {dtype} of shape {shape} in {size:,} bytes.")
    return shape, fortran, dtype


def read_npy(source: Source, options: ReadOptions, memory: int) -> Table:
    with source.unpacked().raw() as handle:
        shape, fortran, dtype = _header(handle, source.size, source.name)
        offset = handle.tell()
        cube = len(shape) == 3 and not fortran
        if source.size <= memory // 2 or dtype.kind not in "fiub" or not (cube or len(shape) == 2):
            check_claim(source.size, source.name)
            handle.seek(0)
            return read(npy.read_array(handle), options)
    values = DiskArray(
        source.raw(), (math.prod(shape[:-1]), shape[-1]), dtype, offset=offset, fortran=fortran
    )
    return select(Table(values, map_shape=(shape[0], shape[1]) if cube else None, memory=memory), options)


def read_npz(source: Source, options: ReadOptions, memory: int) -> Table:
    try:
        with source.unpacked().raw() as handle, zipfile.ZipFile(handle) as archive:
            check_claim(sum(member.file_size for member in archive.infolist()), source.name)
            shapes = {}
            for member in archive.infolist():
                with archive.open(member) as stored:
                    shapes[member.filename.removesuffix(".npy")] = _header(
                        stored, member.file_size, source.name
                    )[0]
            handle.seek(0)
            if {"format", "shape", "data"} <= shapes.keys():
                return read(_sparse(handle, source.name), options)
            name = _only_matrix(shapes, options.sheet, source.name)
            table = read(np.load(handle)[name], options)
    except (zipfile.BadZipFile, EOFError) as error:
        raise FewdimsError(f"{source.name} is damaged, or is not a .npz file: {error}.") from None
    return replace(table, notes=(*table.notes, f"Read the array {name!r}.")) if len(shapes) > 1 else table


def _sparse(handle: IO[bytes], name: str) -> Any:
    from scipy.sparse import load_npz

    try:
        matrix = load_npz(handle)
        # Indices out of range would be followed blindly by compiled code.
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise FewdimsError(f"{name} is not a sound sparse matrix: {error}.") from None
    check_sparse_shape(matrix.shape, matrix.nnz, name)
    return matrix


def _only_matrix(shapes: dict[str, tuple[int, ...]], wanted: str | int | None, source: str) -> str:
    if wanted in shapes:
        return str(wanted)
    matrices = [name for name, shape in shapes.items() if len(shape) > 1]
    if wanted is not None or len(matrices) != 1:
        raise FewdimsError(
            f"{source} holds the arrays {listing(list(shapes))}. Name one with {flag('sheet')}."
        )
    return matrices[0]
