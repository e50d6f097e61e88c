"""Colour profiles, grey levels and alpha."""

from functools import lru_cache
from typing import Any

import numpy as np

from fewdims.machine.arrays import Numbers

_LUMA = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601
_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}


def is_picture(array: Numbers) -> bool:
    """Say whether an array has the shape of a grey or colour picture, with or without alpha."""
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)


def split_alpha(picture: Numbers) -> tuple[Numbers, Numbers | None]:
    """Return a picture's colours (height × width, or height × width × 3) and its alpha, if it has any."""
    layers = np.atleast_3d(picture)
    channels = layers.shape[2]
    return layers[..., 0] if channels < 3 else layers[..., :3], None if channels % 2 else layers[..., -1]


def opaque_value(dtype: np.dtype[Any]) -> int:
    """Return the value of white, which is also the alpha of an opaque pixel."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def on_white(colours: Numbers, alpha: Numbers) -> Numbers:
    """Return the colours as they show on a white page: the same array, if they are opaque."""
    white = opaque_value(colours.dtype)
    if (alpha == white).all():
        return colours
    cover = alpha / white if colours.ndim == 2 else alpha[..., None] / white
    return _as_type(colours * cover + white * (1 - cover), colours.dtype)


def to_grey(colours: Numbers) -> Numbers:
    """Return the luma of a picture without alpha, in its own type."""
    if colours.ndim == 2:
        return colours
    if colours.dtype == np.uint8:
        from PIL import Image

        return np.asarray(Image.fromarray(colours).convert("L"))
    return _as_type(colours @ _LUMA, colours.dtype)


def to_srgb(picture: Numbers, profile: bytes | None) -> Numbers:
    """Convert a grey or RGB picture from its ICC profile to sRGB, keeping its depth and alpha."""
    if profile is None:
        return picture
    colours, alpha = split_alpha(picture)
    shown = _transform(colours, profile)
    if colours.ndim == 2:
        shown = shown[..., 1]
    return shown if alpha is None else np.dstack([shown, alpha])


def inks_to_srgb(inks: Numbers, profile: bytes | None) -> Numbers:
    """Convert CMYK to RGB, by its profile or else as ideal inks."""
    if profile is not None and _describes(profile, 4):
        return _transform(inks, profile)
    light = (~inks).astype(np.float32)
    return _as_type(light[..., :3] * light[..., 3:] / opaque_value(inks.dtype), inks.dtype)


def telling_profile(picture: Numbers, profile: bytes | None) -> bytes | None:
    """Return the profile if it makes a viewer show this picture otherwise than as sRGB."""
    if not profile or picture.dtype not in (np.uint8, np.uint16):
        return None
    channels = 1 if split_alpha(picture)[0].ndim == 2 else 3
    return profile if _describes(profile, channels) and not _acts_as_srgb(profile, channels) else None


def _as_type(values: Numbers, dtype: np.dtype[Any]) -> Numbers:
    return np.asarray(values if dtype.kind == "f" else np.rint(values), dtype)


def _describes(profile: bytes, channels: int) -> bool:
    # Viewers pass over a profile that is for another colour space, as editors leave them on grey copies.
    return profile[16:20].strip().lower() == _SPACES[channels].encode()


@lru_cache(maxsize=8)
def _acts_as_srgb(profile: bytes, channels: int) -> bool:
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    probe = np.stack(np.meshgrid(*[levels] * channels), axis=-1).reshape(1, -1, channels)
    return bool(np.abs(_transform(probe, profile).astype(int) - probe).max() <= 1)


def _transform(colours: Numbers, profile: bytes) -> Numbers:
    import imagecodecs  # Pillow's colour management stops at 8 bits

    layers = np.atleast_3d(colours)
    space = _SPACES[layers.shape[2]]
    return imagecodecs.cms_transform(
        np.ascontiguousarray(layers[..., 0] if space == "gray" else layers),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        outcolorspace="rgb",
    )
