"""Picture files as arrays, upright, in grey or RGB, with their alpha and their full depth; and PNG output."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.files.atomic import replacing
from fewdims.files.pictures.colour import inks_to_srgb, is_picture, telling_profile, to_srgb
from fewdims.files.pictures.tiff import ORIENTATION_TAG, Decoded, decode_tiff
from fewdims.files.sources import FileError
from fewdims.machine.arrays import Numbers

_MOST_PIXELS = 2**29
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_PNG_HEADER_BYTES = 33

Masked = tuple[Numbers, NDArray[np.bool_] | None]


class StoredPicture(NamedTuple):
    """A picture's own values, and the ICC profile that says what they mean; None stands for sRGB."""

    pixels: Numbers
    profile: bytes | None


def read_picture(path: str | os.PathLike[str]) -> Numbers:
    """Read a picture as a viewer shows it.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, channels)
        Grey, grey and alpha, RGB or RGBA, in sRGB, at the file's own depth.
    """
    return no_cube(to_srgb(*read_stored(path)), path)


def no_cube(picture: Numbers, path: str | os.PathLike[str]) -> Numbers:
    if picture.ndim == 3 and picture.shape[2] > 4:
        raise FileError(
            f"{os.fspath(path)} has {picture.shape[2]} bands, so it is a cube and not a picture. "
            "Use `fewdims fit` or `fewdims compress` on the file."
        )
    return picture


def read_tiff(path: str | os.PathLike[str]) -> Numbers:
    """Read a TIFF file as a picture or as a height × width × bands cube."""
    return to_srgb(*read_stored(path))


def read_stored(path: str | os.PathLike[str]) -> StoredPicture:
    """Read a picture or a TIFF cube, leaving grey and RGB values in their own colour space."""
    with open(path, "rb") as file, _decoding(path):
        decoded = _decode(file)
        if decoded.masked:
            raise FewdimsError(
                "has a mask of pixels without data, which would be lost. `fewdims fit` takes them as gaps."
            )
        return StoredPicture(decoded.pixels, decoded.profile)


def read_masked(file: IO[bytes], name: str) -> Masked:
    """Read a picture or a cube as data: its values in sRGB, and those that it marks as absent, if any."""
    with _decoding(name):
        decoded = _decode(file)
        pixels, gaps = to_srgb(decoded.pixels, decoded.profile), decoded.gaps
    if gaps is not None and decoded.alpha_is_mask:
        pixels, gaps = pixels[..., :-1], gaps[..., :-1]
    return pixels, gaps if gaps is not None and gaps.any() else None


def _start(file: IO[bytes]) -> bytes:
    start = file.read(16)
    file.seek(0)
    return start


def _decode(file: IO[bytes]) -> Decoded:
    decoded = decode_tiff(file) if _start(file)[:2] in (b"II", b"MM") else _decode_picture(file)
    pixels = _upright(decoded.pixels, decoded.orientation)
    gaps = None if decoded.gaps is None else _upright(decoded.gaps, decoded.orientation)
    return decoded._replace(pixels=pixels, profile=telling_profile(pixels, decoded.profile), gaps=gaps)


@contextmanager
def _decoding(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FewdimsError as error:
        kind = TooLargeError if isinstance(error, TooLargeError) else FileError
        raise kind(f"{os.fspath(path)} {error}") from None
    except Exception as error:  # the decoders raise a dozen unrelated types for a damaged file
        raise FileError(
            f"{os.fspath(path)} cannot be read as a picture: {error}. "
            "Check that it is whole, or save it again as PNG."
        ) from error


def _open_picture(file: IO[bytes]) -> Any:
    """As `Image.open`, whose limit is process-wide and below the size of some cameras' pictures."""
    from PIL import Image, WebPImagePlugin  # noqa: F401  (importing it registers WebP)

    Image.preinit()
    for opener, accepts in map(Image.OPEN.__getitem__, _PILLOW_FORMATS):
        if accepts and accepts(_start(file)):
            image = opener(file, "")
            if image.width * image.height > _MOST_PIXELS:
                raise TooLargeError(f"claims more than {_MOST_PIXELS:,} pixels. Cut it into tiles.")
            return image
    raise FewdimsError("is not a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM picture. Convert it to PNG.")


def _decode_picture(file: IO[bytes]) -> Decoded:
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
    return Decoded(pixels, profile, image.getexif().get(ORIENTATION_TAG, 1))


def _pillow_pixels(image: Any) -> Numbers:
    if image.mode == "F":
        return np.asarray(image)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _upright(pixels: Numbers, orientation: int) -> Numbers:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def encode_png(picture: Numbers, profile: bytes | None = None) -> bytes:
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


def write_png(path: str | os.PathLike[str], picture: Numbers, profile: bytes | None = None) -> None:
    """Write an 8- or 16-bit picture, with its ICC profile if it has one."""
    png = encode_png(picture, profile)
    with replacing(path) as scratch:
        scratch.write_bytes(png)
