"""Lossy archives of pictures, cubes and tables, and the classic reduction of one picture."""

import os
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING

import numpy as np

from fewdims.compression.archive import ARRAY_FORMAT, ArrayArchive, Envelope, Extras
from fewdims.compression.arrays import Count, check_quality, compress_array
from fewdims.compression.ranges import measure_psnr
from fewdims.compression.reduction import ImageReduction, reduce_image
from fewdims.compression.tiles import Layout
from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, chunks
from fewdims.files.atomic import replacing
from fewdims.files.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from fewdims.files.frames import frame_columns
from fewdims.files.names import positional_name
from fewdims.files.pictures.codecs import read_stored, write_png
from fewdims.files.pictures.tiff import write_tiff
from fewdims.files.writers import Results, write_rows
from fewdims.machine.arrays import Numbers

__all__ = ["ImageReduction", "compress", "reduce_image", "restore"]


if TYPE_CHECKING:
    import pandas as pd

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_RESTORED_SUFFIXES = (".png", *sorted(TIFF_SUFFIXES), ".npy", *_TABLE_SUFFIXES)


def compress(
    array: object,
    *,
    psnr: float | None = None,
    n_components: int | float | str | None = None,
    layout: Layout = "auto",
) -> bytes:
    """Compress a picture, a cube, a matrix or a data frame, with a loss that you choose.

    Parameters
    ----------
    array : array_like or data frame
        Real, finite numbers with two or more axes. A data frame may hold anything, and keeps its columns'
        types. Its measurements are each judged on their own range, and by default all else is kept exactly.
    psnr : float, optional
        The least peak signal-to-noise ratio of the restored array, in dB. The peak is 255 for 8-bit data and
        max − min otherwise. The default is 44 dB for 8-bit data and otherwise 50 dB, or more where that would
        lose detail amid flat areas, narrow columns beside wide ones, or ordinary values beside extreme ones.
    n_components : int, float or str, optional
        Instead of `psnr`: the components to keep, as in `fit`. They are stored so finely that the result is
        within 0.2 dB of the plain truncation's, or at about 100 dB.
    layout : {"auto", "rows", "patches", "bands"}
        What PCA takes as a row: each entry of the first axis, small tiles over all channels, or each pixel's
        bands. "auto" tries those that suit the shape. With `n_components` it means rows for a matrix or
        grey picture, 8 × 8 patches for a colour picture and bands for a cube.

    Returns
    -------
    bytes
        The archive, which `restore` reads.
    """
    check_quality(psnr, n_components)
    if frame_columns(array) is None:
        return compress_array(array, Extras(), psnr, n_components, layout)
    from fewdims.compression.tables import compress_table, table_of_frame

    return compress_table(table_of_frame(array), psnr, n_components, layout)


def restore(archive: bytes | bytearray | memoryview | str | os.PathLike[str]) -> "Numbers | pd.DataFrame":
    """Return an archive's array, in its original shape and dtype, or its table as a pandas data frame.

    Parameters
    ----------
    archive : bytes or path
        What `compress` returned, or a file that holds it.
    """
    envelope = _envelope(archive)
    if envelope.format == ARRAY_FORMAT:
        return ArrayArchive(envelope).array()
    from fewdims.compression.tables import as_frame, restore_table

    return as_frame(restore_table(envelope))


def _envelope(archive: object) -> Envelope:
    if isinstance(archive, str | os.PathLike):
        return Envelope.opened(Path(archive).read_bytes(), os.fspath(archive))
    if not isinstance(archive, bytes | bytearray | memoryview):
        raise FewdimsError(f"An archive is bytes or a path, not {type(archive).__name__}.")
    return Envelope.opened(bytes(archive))


def compress_file(
    path: Path, psnr: float | None, n_components: Count, layout: Layout, options: ReadOptions
) -> tuple[bytes, list[str]]:
    """Return a file's archive, and lines that say what restoring it really gives."""
    check_quality(psnr, n_components)
    if path.is_dir():
        raise FewdimsError(f"{path} is a folder. An archive holds one picture, cube or table: name a file.")
    if path.suffix.lower() not in (*PICTURE_SUFFIXES, ".npy"):
        from fewdims.compression.tables import compress_table, describe_loss, table_of_file

        table = table_of_file(path, options)
        archive = compress_table(table, psnr, n_components, layout)
        return archive, [*table.notes, *describe_loss(table.columns, Envelope.opened(archive))]
    if options != ReadOptions():
        raise FewdimsError(f"The reading options are for tables, and {path} is stored whole. Leave them out.")
    array, extras = _read_array(path)
    archive = compress_array(array, extras, psnr, n_components, layout)
    written = ArrayArchive(Envelope.opened(archive))
    shape = " × ".join(map(str, array.shape))
    return archive, [
        f"{shape} {array.dtype.name} as {written.tiling.layout}, k = {written.n_components:,}",
        f"PSNR: {measure_psnr(array, written.array()):.2f} dB",
    ]


def _read_array(path: Path) -> tuple[Numbers, Extras]:
    if path.suffix.lower() in PICTURE_SUFFIXES:
        pixels, profile = read_stored(path)
        return pixels, Extras(profile=profile)
    try:
        return np.lib.format.open_memmap(path, "r"), Extras()
    except (ValueError, SyntaxError, TokenError) as error:
        raise FewdimsError(f"{path} is not a whole NumPy array of numbers: {error}.") from None


def restore_file(archive: Path, path: Path) -> str | None:
    """Restore to the format that the suffix names, and return what that format could not keep."""
    if path.suffix.lower() not in _RESTORED_SUFFIXES:
        raise FewdimsError(
            f"{path} names no format that keeps every value. End it in {', '.join(_RESTORED_SUFFIXES)}."
        )
    envelope = _envelope(archive)
    if envelope.format == ARRAY_FORMAT:
        opened = ArrayArchive(envelope)
        return _write_array(path, opened.array(), opened.extras)
    from fewdims.compression.tables import as_matrix, restore_table, write_table

    table = restore_table(envelope)
    if path.suffix.lower() not in _TABLE_SUFFIXES:
        return _write_array(path, as_matrix(table), Extras(columns=tuple(table.column_names)))
    write_table(path, table)
    return None


def _write_array(path: Path, array: Numbers, extras: Extras) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        if array.ndim != 2:
            raise FewdimsError(f"A table cannot hold an array of shape {array.shape}. Write .npy or .tif.")
        names = extras.columns or [positional_name(at) for at in range(array.shape[1])]
        write_rows(path, (Results(rows.values, names, rows) for rows in chunks(Table(as_data(array)))))
    elif suffix == ".npy":
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.save(file, array)
    else:
        (write_png if suffix == ".png" else write_tiff)(path, array, extras.profile)
    if extras.profile and suffix not in PICTURE_SUFFIXES:
        return "The values are in the picture's own colour space; .png and .tif keep its profile."
    if extras.columns and suffix not in _TABLE_SUFFIXES:
        return "This format has no place for the column names; .csv keeps them."
    return None
