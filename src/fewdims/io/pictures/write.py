"""Arrays as PNG and TIFF files."""

import os
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.atomic import replacing

_PNG_HEADER_BYTES = 33


def is_picture(array: NDArray[Any]) -> bool:
    """Say whether an array has the shape of a grey or colour picture, with or without alpha."""
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)


def encode_png(picture: NDArray[Any], profile: bytes | None = None) -> bytes:
    """Return an 8- or 16-bit picture as the bytes of a PNG file."""
    import imagecodecs  # Pillow cannot write 16-bit colour

    if not is_picture(picture) or picture.dtype not in (np.uint8, np.uint16):
        raise FewdimsError(
            f"A PNG file cannot hold {picture.dtype} values of shape {picture.shape}. Write .npy or .tif."
        )
    # On photographs these settings are several times quicker than the default, for nearly the same size.
    settings = imagecodecs.PNG
    png = bytes(
        imagecodecs.png_encode(
            np.ascontiguousarray(picture), 1, strategy=settings.STRATEGY.RLE, filter=settings.FILTER.UP
        )
    )
    if profile is None:
        return png
    chunk = b"iCCP" + b"profile\0\0" + zlib.compress(profile)
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:_PNG_HEADER_BYTES] + framed + png[_PNG_HEADER_BYTES:]


def write_png(path: str | os.PathLike[str], picture: NDArray[Any], profile: bytes | None = None) -> None:
    """Write an 8- or 16-bit picture, with its ICC profile if it has one."""
    png = encode_png(picture, profile)
    with replacing(path) as scratch:
        scratch.write_bytes(png)


def write_tiff(path: str | os.PathLike[str], array: NDArray[Any], profile: bytes | None = None) -> None:
    """Write a picture, a matrix or a height × width × bands cube as one page, keeping its type."""
    import tifffile

    if array.ndim not in (2, 3):
        raise FewdimsError(f"A TIFF page cannot hold an array of shape {array.shape}. Write .npy.")
    bands = np.atleast_3d(array).shape[2]
    shown = is_picture(array) and array.dtype in (np.uint8, np.uint16)
    with replacing(path) as scratch:
        tifffile.imwrite(
            scratch,
            array.reshape(array.shape[:2]) if bands == 1 else array,
            photometric="rgb" if shown and bands > 2 else "minisblack",
            planarconfig="contig" if bands > 1 else None,
            extrasamples=["unassalpha"] if shown and bands % 2 == 0 else None,
            iccprofile=profile,
        )
