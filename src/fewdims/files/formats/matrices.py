"""Files of bare numbers: NumPy's and SciPy's, Matrix Market, MATLAB and TIFF cubes."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from fewdims.data import as_data
from fewdims.data.cells import with_gaps
from fewdims.data.disk import DiskArray, SharedFile
from fewdims.data.local import is_sparse
from fewdims.errors import TooLargeError
from fewdims.files.formats import check_indices, import_extra
from fewdims.files.frames import read_in_memory
from fewdims.files.names import flag, listing
from fewdims.files.pictures.codecs import read_masked
from fewdims.files.selection import select
from fewdims.files.sources import FileError, NoRowsError, Source, check_claim, decoding
from fewdims.files.table import ReadOptions, Table

MAX_EMPTY_SIDE = 100_000_000

Shape = tuple[int, ...]

_MARKET_BYTES = 2**20


def _check_sparse_shape(shape: Sequence[int], entries: int, name: str) -> None:
    if max(shape) > max(MAX_EMPTY_SIDE, entries):
        raise TooLargeError(
            f"{name} claims a matrix of shape {tuple(shape)} with only {entries:,} entries. "
            f"A side may exceed the number of entries only up to {MAX_EMPTY_SIDE:,}."
        )


def _header(handle: IO[bytes], size: int, name: str) -> tuple[Shape, bool, np.dtype[Any]]:
    """Shape, order and type, once it is sure that the file holds what they claim."""
    with decoding(name, "a NumPy array file"):
        old = npy.read_magic(handle) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(handle)
    if dtype.hasobject:
        raise FileError(f"{name} holds pickled objects, which could run code. Save it as numbers.")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > size - handle.tell():
        raise FileError(f"{name} is cut short: it claims {dtype} of shape {shape} in {size:,} bytes.")
    return shape, fortran, dtype


def read_npy(source: Source, options: ReadOptions, memory: int) -> Table:
    source = source.unpacked()
    with source.raw() as handle:
        shape, fortran, dtype = _header(handle, source.size, source.name)
        offset = handle.tell()
        if shape[:1] == (0,):
            raise NoRowsError(f"{source.name} has no rows.")
        cube = len(shape) == 3 and not fortran
        if source.size <= memory // 2 or dtype.kind not in "fiub" or not (cube or len(shape) == 2):
            check_claim(source.size, source.name)
            handle.seek(0)
            return read_in_memory(npy.read_array(handle), options)
    file = SharedFile(source.raw(), source.name if source.is_plain_file else None)
    values = DiskArray(file, (math.prod(shape[:-1]), shape[-1]), dtype, offset=offset, fortran=fortran)
    return select(
        Table(as_data(values), map_shape=(shape[0], shape[1]) if cube else None, memory=memory), options
    )


def read_npz(source: Source, options: ReadOptions, memory: int) -> Table:
    source = source.unpacked()
    with source.raw() as handle, decoding(source.name, "a sound .npz file"):
        shapes = {}
        with zipfile.ZipFile(handle) as archive:
            check_claim(sum(member.file_size for member in archive.infolist()), source.name)
            for member in archive.infolist():
                with archive.open(member) as stored:
                    shape, *_ = _header(stored, member.file_size, source.name)
                shapes[member.filename.removesuffix(".npy")] = shape
        handle.seek(0)
        if {"format", "shape", "data"} <= shapes.keys():
            from scipy.sparse import load_npz

            matrix, notes = load_npz(handle), list[str]()
            check_indices(matrix)
            _check_sparse_shape(matrix.shape, matrix.nnz, source.name)
        else:
            matrices = [name for name, shape in shapes.items() if len(shape) > 1]
            name, notes = _choose_array(list(shapes), matrices, options.sheet, source.name)
            matrix = np.load(handle)[name]
    return _with_notes(read_in_memory(matrix, options), notes)


def _choose_array(
    names: Sequence[str], matrices: Sequence[str], wanted: str | int | None, source: str
) -> tuple[str, list[str]]:
    """The array asked for or the only matrix, and a note of the others."""
    if wanted not in names and (wanted is not None or len(matrices) != 1):
        raise FileError(f"{source} holds the arrays {listing(names, 20)}. Name one with {flag('sheet')}.")
    name = matrices[0] if wanted is None else str(wanted)
    others = [other for other in names if other != name]
    return name, [f"Read the array {name!r}, and left out {listing(others)}."] if others else []


def _with_notes(table: Table, notes: Sequence[str]) -> Table:
    return replace(table, notes=(*table.notes, *notes))


def read_matlab(source: Source, options: ReadOptions, memory: int) -> Table:
    """One matrix of the workspace or, where it has only vectors of one length, those as columns."""
    from scipy.io.matlab import loadmat, matfile_version, whosmat

    source = source.unpacked()
    with source.raw() as handle, decoding(source.name, "a MATLAB file"):
        if matfile_version(handle)[0] > 1:
            arrays = _hdf5_workspace(handle, source.name)
        else:
            with warnings.catch_warnings(action="ignore"):  # of objects, which are named below
                sizes = [math.prod(shape) for _, shape, kind in whosmat(handle) if kind != "sparse"]
                check_claim(8 * sum(sizes), source.name)
                arrays = dict(_workspace(loadmat(handle, spmatrix=False)))
        for array in filter(is_sparse, arrays.values()):
            check_indices(array)
            _check_sparse_shape(array.shape, array.nnz, source.name)
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "fiubc"}
    if not numeric:
        raise FileError(
            f"{source.name} holds no array of numbers. Export a MATLAB table with writetable or parquetwrite."
        )
    matrices = [name for name, array in numeric.items() if is_sparse(array) or array.squeeze().ndim > 1]
    vectors = {name: array.ravel() for name, array in numeric.items() if not matrices and array.size > 1}
    if options.sheet is None and len(vectors) > 1 and len(set(map(len, vectors.values()))) == 1:
        others = [name for name in arrays if name not in vectors]
        notes = [f"Read the vectors as columns, and left out {listing(others)}."] if others else []
        return _with_notes(read_in_memory(vectors, options), notes)
    name, notes = _choose_array(list(arrays), matrices or list(numeric), options.sheet, source.name)
    if name not in numeric:
        raise FileError(f"{source.name}: {name!r} is not an array of numbers.")
    return _with_notes(read_in_memory(numeric[name], options), notes)


def _workspace(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The variables, with the fields of a struct under names such as data.X."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if type(value) is np.ndarray and value.dtype.names and value.size == 1:
            yield from _workspace(dict(zip(value.dtype.names, value.item(), strict=True)), f"{prefix}{name}.")
        else:
            yield prefix + name, value if is_sparse(value) else np.asarray(value)


def _hdf5_workspace(handle: IO[bytes], source: str) -> dict[str, Any]:
    """The same for version 7.3, which is HDF5 with the axes reversed. What is not numbers is left unread."""
    from scipy.sparse import csc_array

    h5py = import_extra("h5py", "hdf5", "MATLAB files of version 7.3")
    arrays: dict[str, Any] = {}
    nbytes = 0

    def visit(path: str, item: Any) -> None:
        nonlocal nbytes
        kind, name = item.attrs.get("MATLAB_class", b""), path.replace("/", ".")
        nbytes += getattr(item, "nbytes", 0)
        check_claim(nbytes, source)
        if path.startswith("#") or kind in (b"", b"struct"):
            return
        if not re.fullmatch(rb"double|single|logical|u?int\d+", kind) or item.attrs.get("MATLAB_empty"):
            arrays[name] = np.array(None)
        elif isinstance(item, h5py.Dataset):
            arrays[name] = item[()].T
        else:
            check_claim(sum(part.nbytes for part in item.values()), source)
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            parts = tuple(np.asarray(item.get(part, ())) for part in ("data", "ir", "jc"))
            arrays[name] = csc_array(parts, shape)

    with h5py.File(handle) as file:
        file.visititems(visit)
    return arrays


def read_market(source: Source, options: ReadOptions, memory: int) -> Table:
    from scipy.io import mminfo, mmread

    source = source.unpacked()
    # SciPy rewinds a file that can seek when it has done, and aborts the process if that fails.
    with source.raw() as handle, decoding(source.name, "a Matrix Market file"):
        n_rows, n_columns, entries, layout, field, _ = mminfo(SimpleNamespace(read=handle.read))
        # An entry takes two bytes at least, and a symmetric matrix stores half of them.
        if (entries if layout == "coordinate" else n_rows * n_columns) > source.size:
            raise ValueError(f"it claims {n_rows:,} × {n_columns:,} with more entries than it has bytes")
        _check_sparse_shape((n_rows, n_columns), entries, source.name)
        check_claim(16 * entries, source.name)
        handle.seek(0)
        text = _MarketText(handle, source.name, whole=field in ("integer", "pattern"))
        matrix = mmread(text, spmatrix=False)
    return read_in_memory(matrix.tocsr() if layout == "coordinate" else matrix, options)


class _MarketText:
    """A file's text as SciPy can be trusted with: it would read 1.5D+02, 1.5+100 and 1,5 as far as it can."""

    def __init__(self, handle: IO[bytes], name: str, *, whole: bool) -> None:
        self._handle, self._name = handle, name
        allowed = b"0123456789+- \t\r\n" + (b"" if whole else b".DdEeinfatyINFATY")
        # For `translate`: an exponent's letter becomes e, and what no number has becomes 0.
        kept = bytes(code if code in allowed else 0 for code in range(256))
        self._spelling = kept.translate(bytes.maketrans(b"Dd", b"ee"))
        header = [handle.readline()]
        while header[-1].startswith(b"%") or header[-1].isspace():
            header.append(handle.readline())
        self._ready = BytesIO(b"".join(header))

    def read(self, size: int = -1) -> bytes:
        if ready := self._ready.read(size):
            return ready
        text = self._handle.read(_MARKET_BYTES) + self._handle.readline(_MARKET_BYTES)
        numbers = text.translate(self._spelling)
        if (at := numbers.find(0)) >= 0:
            line = text[text.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0].decode(errors="replace")
            raise FileError(
                f"{self._name} has the line {line.strip()[:60]!r}, which is not numbers of the type that its "
                "first line declares. Correct one or the other."
            )
        codes = np.frombuffer(numbers, np.uint8)
        signs = np.flatnonzero((codes[1:] == ord("+")) | (codes[1:] == ord("-")))
        if ((codes[signs] >= ord(".")) & (codes[signs] <= ord("9"))).any():  # Fortran drops the E from 1E+100
            numbers = re.sub(rb"(?<=[\d.])(?=[-+])", b"e", numbers)
        # Nor does SciPy take a plus sign before a number, or a last line without its end.
        self._ready = BytesIO(numbers.replace(b"+", b"") + b"\n" * (numbers[-1:] not in b"\n"))
        return self._ready.read(size)


def read_raster(source: Source, options: ReadOptions, memory: int) -> Table:
    """A TIFF as a cube, whose pixels are the rows."""
    source = source.unpacked()
    with source.raw() as handle:
        pixels, gaps = read_masked(handle, source.name)
    if gaps is None:
        return read_in_memory(pixels, options)
    note = f"The file marks {np.count_nonzero(gaps):,} of its {gaps.size:,} values as having no data."
    return _with_notes(read_in_memory(with_gaps(pixels, gaps), options), [note])
