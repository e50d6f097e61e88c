"""How an array is cut into the rows that PCA sees: each layout is a grid of equal tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.machine.threads import own_threads, share, spans

T = TypeVar("T")
Number = TypeVar("Number", bound=np.number)
Layout = Literal["auto", "rows", "patches", "bands"]

_STRIP_VALUES = 2**17  # a few arrays of this size stay in a core's cache
_STRIP_ROWS = 256  # enough to make reading the components worth while
_FEWEST_STRIPS = 8  # of a wide matrix
_STACKED = "patches of each picture in a stack"
_PATCH_SIDES = (12, 8, 6, 4, 3, 2)
_PATCHES_PER_ENTRY = 30  # with fewer, the components cost more than a larger patch saves
_LONGEST_PATCH = 256
_MOST_PADDING = 1.08
_SIDE_FOR_A_COUNT = 8
_MOSAIC_VALUES = 2**16
_MOSAIC_SHARE = 1 / 64
_MOSAIC_RUN = 24  # a multiple of every side of a patch


@dataclass(frozen=True)
class Strip:
    """Whole tiles that follow one another along the array's first axis."""

    of_array: slice
    of_rows: slice


@dataclass(frozen=True)
class TileGrid:
    """An array's shape and its tiles' shape. Each tile is one row, in C order."""

    shape: tuple[int, ...]
    tile: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-size // side) for size, side in zip(self.shape, self.tile, strict=True))

    @property
    def n_rows(self) -> int:
        return math.prod(self.grid)

    @property
    def n_columns(self) -> int:
        return math.prod(self.tile)

    @property
    def layout(self) -> str:
        if self.tile == (1, *self.shape[1:]):
            return "rows"
        return "bands" if self.tile == (1, 1, *self.shape[2:]) and len(self.shape) == 3 else "patches"

    def map_strips(self, work: Callable[[Strip], T]) -> list[T]:
        """Run `work` on every strip, on several threads."""
        across = math.prod(self.grid[1:])
        rows = max(min(_STRIP_ROWS, self.n_rows // _FEWEST_STRIPS), _STRIP_VALUES // self.n_columns, 1)
        depth = -(-rows // across)

        def strip(span: slice) -> Strip:
            return Strip(*(slice(span.start * size, span.stop * size) for size in (self.tile[0], across)))

        with own_threads() as threads:
            strips = [strip(span) for span in spans(self.grid[0], depth)]
            return [
                result
                for some in share(strips, lambda some: list(map(work, some)), threads)
                for result in some
            ]

    def to_rows(self, part: NDArray[Number]) -> NDArray[Number]:
        """Cut a strip of the array into rows. Tiles that overhang repeat the last value."""
        overhang = [(0, -size % side) for size, side in zip(part.shape, self.tile, strict=True)]
        if any(extra for _, extra in overhang):
            part = np.pad(part, overhang, mode="edge")
        split = [n for size, side in zip(part.shape, self.tile, strict=True) for n in (size // side, side)]
        return part.reshape(split).transpose(self._grid_first).reshape(-1, self.n_columns)

    def from_rows(self, rows: NDArray[Number], strip: Strip) -> NDArray[Number]:
        """Put a strip's rows together again."""
        tiles = rows.reshape(-1, *self.grid[1:], *self.tile).transpose(np.argsort(self._grid_first))
        padded = tiles.reshape(-1, *np.multiply(self.grid, self.tile)[1:])
        return padded[tuple(map(slice, (self.shape[0] - strip.of_array.start, *self.shape[1:])))]

    @property
    def _grid_first(self) -> list[int]:
        return [*range(0, 2 * len(self.shape), 2), *range(1, 2 * len(self.shape), 2)]


def evenly_spread(length: int, count: int) -> NDArray[np.intp]:
    """Return up to `count` places, by the golden ratio, which falls into step with no picture's width."""
    if length <= count:
        return np.arange(length)
    return np.sort((np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * length).astype(np.intp))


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


def mosaic(array: NDArray[Number]) -> NDArray[Number]:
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
