"""The files that are compressed, and the files that archives are restored to."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.archive import Extras
from fewdims.errors import FewdimsError
from fewdims.io import Table, chunks, read
from fewdims.io.atomic import replacing
from fewdims.io.chunking import gather, is_sparse
from fewdims.io.names import listing, positional_name
from fewdims.io.pictures import PICTURE_SUFFIXES, TIFF_SUFFIXES, read_stored, write_png, write_tiff
from fewdims.io.writers import Block, write_rows

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_RESTORED_SUFFIXES = (".png", *sorted(TIFF_SUFFIXES), ".npy", *_TABLE_SUFFIXES)


def read_original(path: Path) -> tuple[NDArray[Any], Extras]:
    """Read a picture, a cube, an array or a table of numbers, with what else the archive must keep of it."""
    if path.suffix.lower() in PICTURE_SUFFIXES:
        pixels, profile = read_stored(path)
        return pixels, Extras(profile=profile)
    if path.suffix.lower() == ".npy":
        try:
            return np.lib.format.open_memmap(path, "r"), Extras()
        except (ValueError, SyntaxError, TokenError) as error:
            raise FewdimsError(f"{path} is not a whole NumPy array of numbers: {error}.") from None
    if path.is_dir():
        raise FewdimsError(f"{path} is a folder. An archive holds one picture, cube or matrix: name a file.")
    table = gather(read(path))
    others = [*table.set_aside, *table.labels]
    if others or table.row_names is not None:
        raise FewdimsError(
            f"{path} has {listing(list(dict.fromkeys(others))) or 'row names'} besides its variables, and an "
            "archive holds only numbers and column names. Save the numbers by themselves."
        )
    if is_sparse(table.values):
        raise FewdimsError(f"{path} is sparse, and an archive would fill in its zeros. Keep it as it is.")
    values = table.values if table.map_shape is None else table.values.reshape(*table.map_shape, -1)
    return values, Extras(columns=table.names)


def check_restorable_to(path: Path) -> None:
    if path.suffix.lower() not in _RESTORED_SUFFIXES:
        raise FewdimsError(
            f"{path} names no format that keeps every value. End it in {', '.join(_RESTORED_SUFFIXES)}."
        )


def write_restored(path: Path, array: NDArray[Any], extras: Extras) -> str | None:
    """Write an array in the format that the suffix names, and return what that format could not keep."""
    suffix = path.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        if array.ndim != 2:
            raise FewdimsError(f"A table cannot hold an array of shape {array.shape}. Write .npy or .tif.")
        names = extras.columns or [positional_name(at) for at in range(array.shape[1])]
        write_rows(path, (Block(rows.values, names, rows) for rows in chunks(Table(array))))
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
