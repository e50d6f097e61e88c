"""TIFF files: pictures and cubes, the values that they mark as absent, and their place on a map."""

import math
import os
from collections.abc import Sequence
from io import BytesIO
from itertools import product
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.files.atomic import replacing
from fewdims.files.pictures.colour import inks_to_srgb, is_picture
from fewdims.machine.arrays import Numbers

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

Tag = tuple[int, int, int, object, bool]  # as tifffile takes it: code, type, count, value, first page only

ORIENTATION_TAG = 274
_MOST_VALUES = 2**32
_NODATA_TAG = 42113
# The pixel scale, tie points, transformation, the three tables of GeoKeys, and a sensor's polynomials.
_GEOREFERENCING_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_ASCII, _LERC = 2, 34887


class Decoded(NamedTuple):
    pixels: Numbers
    profile: bytes | None
    orientation: int
    gaps: NDArray[np.bool_] | None = None  # of the pixels' shape: the values marked as having no data
    masked: bool = False  # whether a mask marks them, which the pixels alone do not keep
    alpha_is_mask: bool = False  # on a map, the last band only says where the data ends


def _open(file: IO[bytes]) -> "TiffFile":
    import logging

    import tifffile

    # It complains of sound files too, such as those with float32's lowest value for no data.
    if not (logger := logging.getLogger("tifffile")).handlers:
        logger.addHandler(logging.NullHandler())
    return tifffile.TiffFile(file, name="picture.tif")


def decode_tiff(file: IO[bytes]) -> Decoded:
    with _open(file) as tiff:
        _check_last_page(tiff)
        whole = [part for part in tiff.series if not part.keyframe.is_reduced] or tiff.series
        parts = [part for part in whole if not part.keyframe.is_mask]
        masks = [part for part in whole if part.keyframe.is_mask]
        if len({part.shape for part in parts}) != 1:
            raise FewdimsError("holds pages of different sizes, or none. Save the one you want by itself.")
        if len(parts) * math.prod(parts[0].shape) > _MOST_VALUES:
            raise TooLargeError(f"holds more than {_MOST_VALUES:,} values. Cut it into tiles.")
        page, axes = parts[0].keyframe, parts[0].axes
        nodata = _nodata(page)
        if nodata is not None:
            page.nodata = nodata.item()  # which fills the tiles that a sparse file omits
        valid: Numbers | None = None
        if page.compression == _LERC:
            decoded = [_decode_lerc(tiff, each) for part in parts for each in part.pages]
            shape = (len(parts), *parts[0].shape)
            values, valid = (np.stack(arrays).reshape(shape) for arrays in zip(*decoded, strict=True))
        else:
            values = np.stack([part.asarray() for part in parts]) if parts[1:] else parts[0].asarray()[None]
        axes = "I" + axes if parts[1:] else axes  # pages that were written one by one
        pixels = _bands_last(values if parts[1:] else values[0], axes)
        marks = [] if nodata is None or np.isnan(nodata) else [pixels == nodata]
        mask_marks = [mask.asarray() == 0 for mask in masks]
        if valid is not None and pixels.dtype.kind != "f" and not valid.all():
            mask_marks.append(~_bands_last(valid if parts[1:] else valid[0], axes))
        profile, orientation = None, 1
        if not axes.strip("YXS"):
            pixels, profile = _colours(pixels, page)
            orientation = page.tags.valueof(ORIENTATION_TAG, 1)
        if alpha_is_mask := page.is_geotiff and page.extrasamples[-1:] == (2,):
            marks.append(pixels[..., -1] == 0)
    gaps = None
    for mark in (*marks, *mask_marks):
        mark = np.broadcast_to(mark[..., None] if mark.ndim < pixels.ndim else mark, pixels.shape)
        gaps = mark if gaps is None else gaps | mark
    return Decoded(pixels, profile, orientation, gaps, any(mark.any() for mark in mask_marks), alpha_is_mask)


def _check_last_page(tiff: "TiffFile") -> None:
    """It must point to no other. tifffile takes the pages of a cut file for all that there are."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise ValueError("it is cut short")


def _nodata(page: "TiffPage") -> Numbers | None:
    """GDAL's value for no data in the page's own type, unless that cannot hold it."""
    text = page.tags.valueof(_NODATA_TAG, "").strip().replace(",", ".")
    if not text or page.dtype is None:
        return None
    value = float(text)
    if page.dtype.kind == "f":
        # The extreme is often written with too few digits, or just beyond what the type holds.
        extreme = math.copysign(float(np.finfo(page.dtype).max), value)
        with np.errstate(over="ignore"):
            return np.array(extreme if math.isclose(value, extreme, rel_tol=1e-5) else value, page.dtype)
    whole = int(text) if text.lstrip("-").isdecimal() else value
    if (
        page.dtype.kind in "iu"
        and value.is_integer()
        and np.iinfo(page.dtype).min <= whole <= np.iinfo(page.dtype).max
    ):
        return np.array(int(whole), page.dtype)
    return None


def _decode_lerc(tiff: "TiffFile", frame: Any) -> tuple[Numbers, NDArray[np.bool_]]:
    """A page's values and which are valid. tifffile drops LERC's masks, and so reads NaN as 0."""
    from imagecodecs import lerc_decode

    page = frame.keyframe
    planes, _, height, width, bands = page.shaped
    rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    values = np.full((planes, height, width, bands), page.nodata, page.dtype)
    valid = np.ones(values.shape, bool)
    corners = product(range(planes), range(0, height, rows), range(0, width, columns))
    for (plane, top, left), offset, size in zip(
        corners, frame.dataoffsets, frame.databytecounts, strict=True
    ):
        if not size:
            continue
        tiff.filehandle.seek(offset)
        mask: Numbers | None
        block, mask = lerc_decode(tiff.filehandle.read(size), masks=True)
        if mask is not None and mask.ndim == 3:  # bands with different masks are stored one after another
            block, mask = np.moveaxis(block, 0, -1), np.moveaxis(mask, 0, -1)
        if np.atleast_3d(block).shape[2] == bands - 1:  # an alpha of only 0 and 255 is stored as the mask
            alpha = np.full(block.shape[:2], 255) if mask is None else 255 * mask
            block, mask = np.dstack([block, alpha]), None
        place = plane, slice(top, top + rows), slice(left, left + columns)
        inside = slice(height - top), slice(width - left)
        values[place] = np.atleast_3d(block)[inside]
        if mask is not None:
            valid[place] = np.atleast_3d(mask)[inside]
    if values.dtype.kind == "f":
        values[~valid] = np.nan
    return values, valid


def _bands_last(values: Numbers, axes: str) -> Numbers:
    while values.ndim > 3 and len(values) == 1:
        values, axes = values[0], axes[1:]
    if values.ndim > 3:
        raise FewdimsError(
            f"has {values.ndim} axes, of sizes {values.shape}. Save one height × width × bands cube."
        )
    if values.ndim < 3 or axes.endswith("S") or (axes.startswith("Q") and _is_saved_cube(*values.shape)):
        return values
    return np.moveaxis(values, 0, -1)


def _is_saved_cube(first: int, middle: int, last: int) -> bool:
    """Say whether an array that was saved with unnamed axes is a cube as it stands, or a pile of bands."""
    as_cube, as_pile = abs(math.log(first / middle)), abs(math.log(middle / last))
    return first == middle or (middle != last and as_cube < as_pile + math.log(1.5))


def _colours(pixels: Numbers, page: Any) -> tuple[Numbers, bytes | None]:
    meaning, profile = page.photometric.name, page.iccprofile
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif meaning != "PALETTE" and page.bitspersample < 8:
        pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
    if meaning == "PALETTE":
        palette = page.colormap.T
        pixels = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels]
    elif meaning == "MINISWHITE" and pixels.dtype.kind == "u" and pixels.ndim == 2:
        pixels = 2 ** max(8, page.bitspersample) - 1 - pixels
    elif meaning == "SEPARATED" and pixels.dtype.kind == "u" and pixels.shape[2:] == (4,):
        pixels, profile = inks_to_srgb(pixels, profile), None
    elif meaning not in ("MINISBLACK", "RGB") and (meaning, page.compression.name) != ("YCBCR", "JPEG"):
        raise FewdimsError(f"stores its colours as {meaning}. Save it as grey or RGB.")
    elif page.extrasamples == (1,) and pixels.dtype.kind == "u":  # colours already multiplied by alpha
        white, alpha = np.iinfo(pixels.dtype).max, pixels[..., -1:]
        colours = np.rint(pixels[..., :-1] * (white / np.maximum(alpha, 1))).clip(0, white)
        pixels = np.dstack([colours.astype(pixels.dtype), alpha])
    return pixels, profile if pixels.shape[2:] <= (4,) else None


def georeferencing(file: IO[bytes]) -> list[Tag]:
    """The tags that put a raster of the same height and width in the same place."""
    with _open(file) as tiff:
        page = tiff.pages.first
        if page.tags.valueof(ORIENTATION_TAG, 1) != 1:  # its pixels were turned when they were read
            return []
        tags: list[Tag] = []
        for tag in filter(None, map(page.tags.get, _GEOREFERENCING_TAGS)):
            value = tag.value
            if tag.dtype == _ASCII:  # byte for byte, since the GeoKeys point into it
                tiff.filehandle.seek(tag.valueoffset)
                value = tiff.filehandle.read(tag.count)
            tags.append((tag.code, int(tag.dtype), tag.count, value, True))
    return tags


NAN_IS_NO_DATA: Tag = (_NODATA_TAG, _ASCII, 0, "nan", True)


def write_tiff(
    path: str | os.PathLike[str], array: Numbers, profile: bytes | None = None, tags: Sequence[Tag] = ()
) -> None:
    """Write a picture, a matrix or a height × width × bands cube as one page, keeping its type."""
    import tifffile

    if array.ndim not in (2, 3):
        raise FewdimsError(f"A TIFF page cannot hold an array of shape {array.shape}. Write .npy.")
    bands = np.atleast_3d(array).shape[2]
    shown = is_picture(array) and array.dtype in (np.uint8, np.uint16)
    packed = BytesIO()  # NumPy, which would write the file, does not say that a disk is full
    tifffile.imwrite(
        packed,
        array.reshape(array.shape[:2]) if bands == 1 else array,
        photometric="rgb" if shown and bands > 2 else "minisblack",
        planarconfig="contig" if bands > 1 else None,
        extrasamples=["unassalpha"] if shown and bands % 2 == 0 else None,
        iccprofile=profile,
        extratags=tags,
    )
    with replacing(path) as scratch:
        scratch.write_bytes(packed.getbuffer())
