"""The tile that each layout gives an array, and the layouts that are worth trying on it."""

import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError

Layout = Literal["auto", "rows", "patches", "bands"]

_PATCH_SIDES = (12, 8, 6, 4, 3, 2)
_PATCHES_PER_ENTRY = 30  # with fewer, the components cost more than a larger patch saves
_LONGEST_PATCH = 256
_SIDE_FOR_A_COUNT = 8
_MOSAIC_VALUES = 2**16
_MOSAIC_SHARE = 1 / 64
_MOSAIC_RUN = 24  # a multiple of every side of a patch


def candidate_tiles(shape: tuple[int, ...], layout: str, n_components: Any = None) -> list[tuple[int, ...]]:
    """Return the tiles to try. With `n_components` there is one, so that the count has a plain meaning."""
    if layout not in get_args(Layout):
        raise FewdimsError(f"layout must be one of {', '.join(get_args(Layout))}, not {layout!r}.")
    if layout == "auto":
        names = _suitable_layouts(shape)[: None if n_components is None else 1]
    elif (layout != "rows" and len(shape) > 3) or (layout == "bands" and len(shape) < 3):
        raise FewdimsError(
            f"The layout {layout!r} does not suit an array of shape {shape}. Use 'rows' or 'auto'."
        )
    else:
        names = [layout]
    side = _patch_side(shape) if n_components is None else _SIDE_FOR_A_COUNT
    leading = {"rows": (1,), "bands": (1, 1), "patches": (min(side, shape[0]), min(side, shape[1]))}
    return list(dict.fromkeys(leading[name] + shape[len(leading[name]) :] for name in names))


def mosaic(array: NDArray[Any]) -> NDArray[Any]:
    """Return evenly spread runs of the first two axes: a small array that favours the same layout."""
    pixels = max(_MOSAIC_VALUES, array.size * _MOSAIC_SHARE) / math.prod(array.shape[2:])
    for axis in np.argsort(array.shape[:2]):
        length = max(math.sqrt(pixels), pixels / array.shape[1 - axis])
        runs, wanted = array.shape[axis] // _MOSAIC_RUN, math.ceil(length / _MOSAIC_RUN)
        if wanted < runs:
            starts = ((np.arange(wanted) + 0.5) * runs / wanted).astype(int) * _MOSAIC_RUN
            array = array.take(np.add.outer(starts, np.arange(_MOSAIC_RUN)).ravel(), axis)
    return array


def _suitable_layouts(shape: tuple[int, ...]) -> list[str]:
    if len(shape) == 2:
        return ["rows", "patches"]
    if len(shape) == 3:
        return ["patches"] if shape[2] <= 4 else ["bands", "rows"]
    return ["rows"]


def _patch_side(shape: tuple[int, ...]) -> int:
    pixels, channels = shape[0] * shape[1], math.prod(shape[2:])
    for side in _PATCH_SIDES:
        entries = side**2 * channels
        if entries <= _LONGEST_PATCH and pixels / side**2 >= _PATCHES_PER_ENTRY * entries:
            break
    return side
