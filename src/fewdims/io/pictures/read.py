"""Picture files as arrays: upright, in grey or RGB, with their alpha and their full depth."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.io.pictures.colour import inks_to_srgb, telling_profile, to_srgb

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
PICTURE_SUFFIXES = TIFF_SUFFIXES | {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}

_MOST_PIXELS = 2**29
_MOST_TIFF_VALUES = 2**32
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_ORIENTATION_TAG = 274


class Stored(NamedTuple):
    """A picture's own values, and the ICC profile that says what they mean; None stands for sRGB."""

    pixels: NDArray[Any]
    profile: bytes | None


def read_picture(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read a picture as a viewer shows it.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, channels)
        Grey, grey and alpha, RGB or RGBA, in sRGB, at the file's own depth.
    """
    picture = to_srgb(*read_stored(path))
    if picture.ndim == 3 and picture.shape[2] > 4:
        raise FewdimsError(
            f"{os.fspath(path)} has {picture.shape[2]} bands, so it is a cube and not a picture. "
            "Use `fewdims fit` or `fewdims compress` on the file."
        )
    return picture


def read_tiff(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read a TIFF file as a picture or as a height × width × bands cube."""
    return to_srgb(*read_stored(path))


def read_stored(path: str | os.PathLike[str]) -> Stored:
    """Read a picture or a TIFF cube, leaving grey and RGB values in their own colour space."""
    with open(path, "rb") as file, _decoding(path):
        decode = _decode_tiff if file.peek(2)[:2] in (b"II", b"MM") else _decode_picture
        pixels, profile, orientation = decode(file)
        pixels = _upright(pixels, orientation)
        return Stored(pixels, telling_profile(pixels, profile))


@contextmanager
def _decoding(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FewdimsError as error:
        raise type(error)(f"{os.fspath(path)} {error}") from None
    except Exception as error:  # the decoders raise a dozen unrelated types for a damaged file
        raise FewdimsError(
            f"{os.fspath(path)} cannot be read as a picture: {error}. "
            "Check that it is whole, or save it again as PNG."
        ) from error


def _open_picture(file: BufferedReader) -> Any:
    """As `Image.open`, whose limit is process-wide and below the size of some cameras' pictures."""
    from PIL import Image, WebPImagePlugin  # noqa: F401  (importing it registers WebP)

    Image.preinit()
    for opener, accepts in map(Image.OPEN.__getitem__, _PILLOW_FORMATS):
        if accepts and accepts(file.peek(16)[:16]):
            image = opener(file, "")
            if image.width * image.height > _MOST_PIXELS:
                raise TooLargeError(f"claims more than {_MOST_PIXELS:,} pixels. Cut it into tiles.")
            return image
    raise FewdimsError("is not a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM picture. Convert it to PNG.")


def _decode_picture(file: BufferedReader) -> tuple[NDArray[Any], bytes | None, int]:
    image = _open_picture(file)
    # The further frames of a phone's JPEG (MPO) are previews and depth maps.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise FewdimsError("is an animation. Save its frames as pictures in a folder.")
    profile, stored_as = image.info.get("icc_profile"), image.tile[0][3] if image.tile else None
    if image.format == "PNG" and ";16" in str(stored_as):
        import imagecodecs  # Pillow would drop the low byte of every colour

        file.seek(0)
        pixels = imagecodecs.png_decode(file.read())
    elif (
        image.format == "PPM" and image.mode == "RGB" and isinstance(stored_as, tuple) and stored_as[1] > 255
    ):
        raise FewdimsError("is a colour PPM of more than 8 bits. Convert it to a 16-bit PNG or TIFF.")
    elif image.mode == "CMYK":
        pixels, profile = inks_to_srgb(np.asarray(image), profile), None
    elif image.mode == "I":
        pixels = np.asarray(image).astype(np.uint16)
    else:
        pixels = _pillow_pixels(image)
    return pixels, profile, image.getexif().get(_ORIENTATION_TAG, 1)


def _pillow_pixels(image: Any) -> NDArray[Any]:
    if image.mode == "F":
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _decode_tiff(file: BufferedReader) -> tuple[NDArray[Any], bytes | None, int]:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        parts = [part for part in tiff.series if not part.keyframe.is_reduced] or tiff.series
        if len({part.shape for part in parts}) != 1:
            raise FewdimsError("holds pages of different sizes, or none. Save the one you want by itself.")
        if len(parts) * math.prod(parts[0].shape) > _MOST_TIFF_VALUES:
            raise TooLargeError(f"holds more than {_MOST_TIFF_VALUES:,} values. Cut it into tiles.")
        values, axes = parts[0].asarray(), parts[0].axes
        if len(parts) > 1:  # pages that were written one by one
            values, axes = np.stack([part.asarray() for part in parts]), "I" + axes
        page = parts[0].keyframe
        pixels = _bands_last(values, axes)
        if axes.strip("YXS"):
            return pixels, None, 1
        return *_tiff_colours(pixels, page), page.tags.valueof(_ORIENTATION_TAG, 1)


def _bands_last(values: NDArray[Any], axes: str) -> NDArray[Any]:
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


def _tiff_colours(pixels: NDArray[Any], page: Any) -> tuple[NDArray[Any], bytes | None]:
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


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
