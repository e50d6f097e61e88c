"""The tile that each layout gives an array, and the layouts that are worth trying on it."""

import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError

Layout = Literal["auto", "rows", "patches", "bands"]

_STACKED = "patches of each picture in a stack"
_PATCH_SIDES = (12, 8, 6, 4, 3, 2)
_PATCHES_PER_ENTRY = 30  # with fewer, the components cost more than a larger patch saves
_LONGEST_PATCH = 256
_MOST_PADDING = 1.08
_SIDE_FOR_A_COUNT = 8
_MOSAIC_VALUES = 2**16
_MOSAIC_SHARE = 1 / 64
_MOSAIC_RUN = 24  # a multiple of every side of a patch


def layouts_to_try(shape: tuple[int, ...], layout: str) -> list[str]:
    """Return the layouts that "auto" stands for, the plainest first, or else the one that is named."""
    if layout not in get_args(Layout):
        raise FewdimsError(f"layout must be one of {', '.join(get_args(Layout))}, not {layout!r}.")
    if (layout == "patches" and len(shape) > 3) or (layout == "bands" and len(shape) != 3):
        raise FewdimsError(
            f"The layout {layout!r} does not suit an array of shape {shape}. Use 'rows' or 'auto'."
        )
    if layout != "auto":
        return [layout]
    if len(shape) == 2:
        return ["rows", "patches"]
    if len(shape) == 3:
        return ["patches"] if shape[2] <= 4 else ["bands", "rows", _STACKED]
    return ["rows", _STACKED]


def tile_for(layout: str, shape: tuple[int, ...], *, for_a_count: bool = False) -> tuple[int, ...]:
    """Return the layout's tile. For a count of components, a patch's side does not depend on the array."""
    if layout in ("rows", "bands"):
        leading: tuple[int, ...] = (1,) if layout == "rows" else (1, 1)
    else:
        stacked = int(layout == _STACKED)
        side = _SIDE_FOR_A_COUNT if for_a_count else _patch_side(shape, stacked)
        leading = (1,) * stacked + tuple(min(side, size) for size in shape[stacked : stacked + 2])
    return leading + shape[len(leading) :]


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


def _patch_side(shape: tuple[int, ...], first_axis: int) -> int:
    height, width, *channels = shape[first_axis:]
    for side in _PATCH_SIDES:
        entries = side**2 * math.prod(channels)
        padding = math.prod(1 + -size % min(side, size) / size for size in (height, width))
        enough = math.prod(shape) >= _PATCHES_PER_ENTRY * entries**2
        if enough and entries <= _LONGEST_PATCH and padding <= _MOST_PADDING:
            break
    return side
