"""The quality when none is asked for. One PSNR for a whole array can hide the loss of a part of it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.checks import HIGHEST_PSNR
from fewdims.compression.psnr import is_8_bit
from fewdims.compression.ranges import Range
from fewdims.compression.tiling import evenly_spread
from fewdims.errors import FewdimsError

# Flat areas cost no error, so the search would spend their share on the rest. The step may exceed the one
# that gives the PSNR in a busy area by this factor, which is about 5 dB.
LOOSEST_STEP = 1.8

_PSNR_8_BIT = 44
_PSNR = 50
_BULK_PSNR = 26  # against the spread of a column's ordinary values
_UNEVEN_COLUMNS = 4  # the whole range over the narrowest column's
_MOST_COLUMN_RANGES = 10**6  # as many as the header has room for
_SAMPLE_ROWS = 500


def default_quality(array: NDArray[Any], dtype: np.dtype[Any], whole: Range) -> tuple[float, Range]:
    """Return a PSNR, and the range to measure it against: each column's own, if some are narrow."""
    if is_8_bit(dtype):
        return _PSNR_8_BIT, whole
    columns = Range.of(array, each_column=True)
    varying = columns.low < columns.high
    widths = whole.to_fractions(columns.high, np.float64) - whole.to_fractions(columns.low, np.float64)
    uneven = np.any(varying & (widths < 1 / _UNEVEN_COLUMNS)) and len(widths) <= _MOST_COLUMN_RANGES

    needs = _BULK_PSNR + _range_over_bulk(array, columns)
    if np.median(needs) > HIGHEST_PSNR:
        raise FewdimsError(
            f"The values run from {whole.low[0]:g} to {whole.high[0]:g}, and beside those extremes the rest "
            "would be lost. If they mark gaps, fill the gaps first. To compress it as it is, give a PSNR."
        )
    return min(max(_PSNR, needs.max()), HIGHEST_PSNR), columns if uneven else whole


def _range_over_bulk(array: NDArray[Any], columns: Range) -> NDArray[np.float64]:
    """Return, in dB, each column's range over that of the middle four fifths of its distinct values."""
    picks = evenly_spread(math.prod(array.shape[:-1]), _SAMPLE_ROWS)
    ordered = np.sort(array[np.unravel_index(picks, array.shape[:-1])], axis=0)
    ranks = (ordered != np.roll(ordered, 1, axis=0)).cumsum(axis=0)
    places = [(ranks >= 1 + share * (ranks[-1] - 1)).argmax(axis=0) for share in (0.1, 0.9)]
    low, high = np.take_along_axis(ordered, np.array(places), axis=0) / np.float64(2)
    bulk, whole = high - low, columns.high / np.float64(2) - columns.low / np.float64(2)
    return 20 * np.diff(np.log10(np.where(bulk > 0, [bulk, whole], 1)), axis=0).ravel()
