"""Sets of pictures and many-band cubes as tables, and rows as pictures again."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fewdims.data import as_data
from fewdims.data.cells import with_gaps
from fewdims.errors import FewdimsError
from fewdims.files.formats import PICTURE_SUFFIXES
from fewdims.files.names import listing
from fewdims.files.pictures.codecs import Masked, no_cube, read_masked, write_png
from fewdims.files.pictures.colour import opaque_value, split_alpha
from fewdims.files.pictures.tiff import write_tiff
from fewdims.files.sources import check_claim, files_in
from fewdims.files.table import Table
from fewdims.machine.arrays import Numbers
from fewdims.machine.threads import cores

_UNFIT_FOR_A_FILE_NAME = re.compile(r'[\x00-\x1f\x7f-\x9f\ud800-\udfff/\\:*?"<>|]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_STEM_BYTES = 200
_VALUES_WORTH_A_THREAD = 2**15


def cube_table(array: Numbers) -> Table:
    """Take the pixels of a height × width × bands cube as rows, without a copy where the strides allow."""
    height, width, bands = array.shape
    note = f"Read as a cube of {height:,} × {width:,} pixels and {bands:,} bands; each pixel is a row."
    return Table(as_data(array.reshape(height * width, bands)), map_shape=(height, width), notes=(note,))


def read_folder(path: str | os.PathLike[str]) -> Table:
    """Take the pictures in a folder and its subfolders as rows, named by file.

    Subfolders become the label `folder`. Where only some pictures have colour or alpha, the rest gain it.
    """
    folder = Path(path)
    found = list(map(Path, files_in(folder)))
    hidden = {file for file in found if any(part.startswith(".") for part in file.parts)}
    files = [file for file in found if file.suffix.lower() in PICTURE_SUFFIXES and file not in hidden]
    if not files:
        raise FewdimsError(
            f"{folder} holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))}). "
            "To read tables, name the files themselves."
        )
    pictures, gaps = zip(*_read_alike(folder, files), strict=True)
    stack = _stack(pictures)
    bits = {"uint8": 8, "uint16": 16}.get(stack.dtype.name)
    if any(marks is not None for marks in gaps):
        absent = np.zeros(stack.shape, bool)
        for place, marks in zip(absent, gaps, strict=True):
            if marks is not None:
                colours = np.atleast_3d(split_alpha(marks)[0])
                np.atleast_3d(place)[..., :3] = colours
        stack = with_gaps(stack, absent)
    others = [
        file.as_posix() for file in found if file.suffix.lower() not in PICTURE_SUFFIXES or file in hidden
    ]
    left_out = f"Left out {len(others):,} file(s) that are hidden or are not pictures: {listing(others, 5)}."
    subfolders = np.array([file.parent.as_posix() for file in files])
    return Table(
        as_data(stack.reshape(len(files), -1)),
        row_names=np.array([file.as_posix() for file in files]),
        labels={"folder": subfolders} if len(set(subfolders)) > 1 else {},
        notes=(left_out,) if others else (),
        source=folder.resolve().name,
        picture_shape=stack.shape[1:],
        picture_bits=bits,
    )


def write_pictures(
    folder: str | os.PathLike[str],
    rows: Numbers,
    names: Iterable[object] | None,
    picture_shape: Sequence[int],
    bits: int | None,
) -> list[Path]:
    """Write each row in `folder` as a PNG of 8 or 16 bits, or else as a TIFF of its very values."""
    rows = np.asarray(rows)
    if not np.isfinite(rows).all():
        row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
        raise FewdimsError(f"Row {row + 1} has gaps, so it cannot be drawn. Remove it from the scores.")
    depth = None if bits is None else np.dtype(f"uint{bits}")
    stems = _file_stems(range(1, len(rows) + 1) if names is None else names)
    paths = [Path(folder, stem + (".tif" if depth is None else ".png")) for stem in stems]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, picture in zip(paths, rows.reshape(-1, *picture_shape), strict=True):
        if depth is None:
            write_tiff(path, picture)
        else:
            write_png(path, np.rint(picture).clip(0, np.iinfo(depth).max).astype(depth))
    return paths


def _read_alike(folder: Path, files: list[Path]) -> list[Masked]:
    """Read pictures that must have one size and depth, and stop at the first that has not."""

    def kind(picture: Numbers) -> str:
        return f"{picture.shape[1]} × {picture.shape[0]} pixels of {picture.dtype}"

    def read(file: Path) -> Masked:
        with (folder / file).open("rb") as handle:
            picture, gaps = read_masked(handle, str(folder / file))
        return no_cube(picture, folder / file), gaps

    def read_like_first(file: Path) -> Masked:
        found = read(file)
        if kind(found[0]) != kind(first[0]):
            raise FewdimsError(
                f"{file} has {kind(found[0])}, but {files[0]} has {kind(first[0])}. The pictures must all "
                "have one size and depth: convert the odd one, or move it out of the folder."
            )
        return found

    first = read(files[0])
    check_claim(2 * len(files) * first[0].nbytes, str(folder))
    if first[0].size < _VALUES_WORTH_A_THREAD:
        return [first, *map(read_like_first, files[1:])]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(cores()) as pool:
        return [first, *pool.map(read_like_first, files[1:])]


def _stack(pictures: Sequence[Numbers]) -> Numbers:
    layers = [split_alpha(picture) for picture in pictures]
    depth = pictures[0].dtype
    opaque = opaque_value(depth)
    n_colours = 3 if any(colours.ndim == 3 for colours, _ in layers) else 1
    has_alpha = any(alpha is not None and (alpha != opaque).any() for _, alpha in layers)
    stack = np.empty((len(pictures), *pictures[0].shape[:2], n_colours + has_alpha), depth)
    for place, (colours, alpha) in zip(stack, layers, strict=True):
        place[..., :n_colours] = np.atleast_3d(colours)
        if has_alpha:
            place[..., -1] = opaque if alpha is None else alpha
    return stack[..., 0] if stack.shape[3] == 1 else stack


def _file_stems(names: Iterable[object]) -> list[str]:
    """Turn users' row names into distinct names that stay inside a folder on any system."""
    stems: dict[str, str] = {}
    for number, name in enumerate(map(str, names), 1):
        base, suffix = os.path.splitext(name)
        stem = _UNFIT_FOR_A_FILE_NAME.sub("_", base if suffix.lower() in PICTURE_SUFFIXES else name)
        stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").strip(". ") or str(number)
        if _WINDOWS_DEVICE.match(stem):
            stem = f"_{stem}"
        while stem.casefold() in stems:
            stem = f"{stem}-{number}"
        stems[stem.casefold()] = stem
    return list(stems.values())
