"""Compressing an array: what it must be like, the quality if none is asked for, and the choice of layout."""

import math
import numbers

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.archive import MAX_AXES, MAX_VALUES, TYPES, Extras, pack_array
from fewdims.compression.codec import TiledArray, quantise_axes, quantise_within
from fewdims.compression.ranges import Range, is_8_bit, peak, plain_type
from fewdims.compression.tiles import TileGrid, evenly_spread, layouts_to_try, mosaic, tile_for
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.machine.arrays import Numbers, to_host

Count = int | float | str | None

HIGHEST_PSNR = 200
_HIGHEST_FLOAT32_PSNR = 70
_ROWS_ALLOWANCE = 1.5  # a sample has too few rows to pay for long components as the whole array may
# Flat areas cost no error, so the search would spend their share on the rest. The step may exceed the one
# that gives the PSNR in a busy area by this factor, which is about 5 dB.
_LOOSEST_STEP = 1.8
_PSNR_8_BIT = 44
_PSNR = 50
_BULK_PSNR = 26  # against the spread of a column's ordinary values
_UNEVEN_COLUMNS = 4  # the whole range over the narrowest column's
_MOST_COLUMN_RANGES = 10**6  # as many as the header has room for
_SAMPLE_ROWS = 500


def compress_array(
    data: object, extras: Extras, psnr: float | None, n_components: Count, layout: str
) -> bytes:
    """As `fewdims.compress`, keeping what a file holds besides its numbers."""
    array, dtype = checked_array(data)
    range_ = Range.of(array)
    if n_components is not None:
        tile = tile_for(layouts_to_try(array.shape, layout)[0], array.shape, for_a_count=True)
        check_count(n_components, TileGrid(array.shape, tile))
        source = TiledArray(array, tile, range_, np.float32 if array.itemsize == 1 else np.float64)
        return pack_array(quantise_axes(source, source.fit(n_components)), dtype, extras)
    if psnr is not None:
        return compress_within(array, dtype, extras, range_, psnr, layout)
    if is_8_bit(dtype):
        return compress_within(array, dtype, extras, range_, _PSNR_8_BIT, layout, _LOOSEST_STEP)
    columns = Range.of(array, each_column=True)
    needs = default_psnrs(array, columns)
    if np.median(needs) > HIGHEST_PSNR:
        raise FewdimsError(
            f"The values run from {range_.low[0]:g} to {range_.high[0]:g}, and beside those extremes the "
            "rest would be lost. If they mark gaps, fill the gaps first. To compress it as it is, give a "
            "PSNR."
        )
    range_ = columns if _are_uneven(columns, range_) else range_
    return compress_within(
        array, dtype, extras, range_, min(needs.max(), HIGHEST_PSNR), layout, _LOOSEST_STEP
    )


def compress_within(
    array: Numbers,
    dtype: np.dtype[np.generic],
    extras: Extras,
    range_: Range,
    psnr: float,
    layout: str,
    loosest: float = math.inf,
) -> bytes:
    """Meet a PSNR against `range_`, in the best of the layouts that `layout` stands for."""
    layouts = layouts_to_try(array.shape, layout)
    budget = peak(dtype, range_, range_) ** 2 / 10 ** (float(psnr) / 10)
    precision = np.float32 if is_8_bit(dtype) or psnr <= _HIGHEST_FLOAT32_PSNR else np.float64

    def archive(values: Numbers, layout: str, range_: Range) -> bytes:
        source = TiledArray(values, tile_for(layout, values.shape), range_, precision)
        return pack_array(quantise_within(source, budget, loosest), dtype, extras)

    if len(layouts) > 1 and (sample := mosaic(array)) is not array:
        sample_range = range_ if len(range_.low) == 1 else Range.of(sample, each_column=True)
        sizes = {layout: len(archive(sample, layout, sample_range)) for layout in layouts}
        best = min(layouts, key=sizes.__getitem__)
        close = sizes["rows"] < _ROWS_ALLOWANCE * sizes[best]
        layouts = [layout for layout in layouts if layout == best or (close and layout == "rows")]
    return min((archive(array, layout, range_) for layout in layouts), key=len)


def _are_uneven(columns: Range, whole: Range) -> bool:
    """Whether some columns are so narrow that a PSNR against the whole range would hide their loss."""
    widths = whole.to_fractions(columns.high, np.float64) - whole.to_fractions(columns.low, np.float64)
    narrow = (columns.low < columns.high) & (widths < 1 / _UNEVEN_COLUMNS)
    return bool(narrow.any()) and len(widths) <= _MOST_COLUMN_RANGES


def default_psnrs(array: Numbers, columns: Range) -> NDArray[np.float64]:
    """Return, for each column, a PSNR that keeps its ordinary values beside its extreme ones."""
    return np.maximum(_PSNR, _BULK_PSNR + _range_over_bulk(array, columns))


def _range_over_bulk(array: Numbers, columns: Range) -> NDArray[np.float64]:
    """Return, in dB, each column's range over that of the middle four fifths of its distinct values."""
    picks = evenly_spread(math.prod(array.shape[:-1]), _SAMPLE_ROWS)
    ordered = np.sort(array[np.unravel_index(picks, array.shape[:-1])], axis=0)
    ranks = (ordered != np.roll(ordered, 1, axis=0)).cumsum(axis=0)
    places = [(ranks >= 1 + share * (ranks[-1] - 1)).argmax(axis=0) for share in (0.1, 0.9)]
    low, high = np.take_along_axis(ordered, np.array(places), axis=0) / np.float64(2)
    bulk, whole = high - low, columns.high / np.float64(2) - columns.low / np.float64(2)
    return 20 * np.diff(np.log10(np.where(bulk > 0, [bulk, whole], 1)), axis=0).ravel()


def checked_array(data: object) -> tuple[Numbers, np.dtype[np.generic]]:
    """Return the data as an array that the codec can take, and the dtype that it came with."""
    try:
        array = to_host(data)
    except ValueError as error:
        raise FewdimsError(f"The data is not an array of one shape: {error}") from None
    if array.dtype.str[1:] not in TYPES:
        raise FewdimsError(
            f"Expected a dense array of real numbers of up to 64 bits, but got {type(data).__name__} of "
            f"{array.dtype}. Convert it first; for a file, use the command `fewdims compress`."
        )
    if not 2 <= array.ndim <= MAX_AXES or not array.size:
        raise FewdimsError(
            f"An array of shape {array.shape} is not a picture, a cube or a matrix. "
            f"Reshape it to have 2 to {MAX_AXES} axes, none empty."
        )
    if array.size > MAX_VALUES:
        raise TooLargeError(
            f"An archive holds at most {MAX_VALUES:,} values, and this array has {array.size:,}. "
            "Compress it in parts."
        )
    if np.ma.is_masked(data):
        _refuse_gaps(np.ma.getmaskarray(np.ma.asarray(data)))
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        _refuse_gaps(~np.isfinite(array))
    return array.astype(plain_type(array.dtype), copy=False), array.dtype


def check_quality(psnr: float | None, n_components: Count) -> None:
    if psnr is not None and n_components is not None:
        raise FewdimsError("Give either a PSNR or a number of components, not both.")
    if psnr is not None and not (isinstance(psnr, numbers.Real) and 0 < float(psnr) <= HIGHEST_PSNR):
        raise FewdimsError(f"The PSNR must be above 0 and at most {HIGHEST_PSNR} dB, not {psnr!r}.")


def check_count(n_components: Count, tiling: TileGrid) -> None:
    most = min(tiling.n_rows, tiling.n_columns)
    if isinstance(n_components, numbers.Integral) and not 1 <= int(n_components) <= most:
        raise FewdimsError(
            f"The layout {tiling.layout!r} gives {tiling.n_rows:,} rows of {tiling.n_columns:,} values, so "
            f"it has 1 to {most:,} components, not {n_components}. Ask for one of those."
        )


def _refuse_gaps(gaps: NDArray[np.bool_]) -> None:
    first = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    raise FewdimsError(
        f"The array has {np.count_nonzero(gaps):,} gap(s) or infinite value(s), the first at index {first}. "
        "An archive holds finite numbers only: fill them first, for example with Model.impute."
    )
