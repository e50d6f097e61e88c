"""`compress` and `restore`."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewdims.compression.archive import Archive, Extras, pack
from fewdims.compression.checks import check_count, check_quality, checked_array
from fewdims.compression.defaults import LOOSEST_STEP, default_quality
from fewdims.compression.encoder import Source, quantise_axes, quantise_within
from fewdims.compression.layouts import Layout, layouts_to_try, mosaic, tile_for
from fewdims.compression.psnr import is_8_bit, peak
from fewdims.compression.ranges import Range
from fewdims.compression.tiling import Tiling
from fewdims.errors import FewdimsError

_HIGHEST_FLOAT32_PSNR = 70
_ROWS_ALLOWANCE = 1.5  # a sample has too few rows to pay for long components as the whole array may


def compress(
    array: ArrayLike,
    *,
    psnr: float | None = None,
    n_components: int | float | str | None = None,
    layout: Layout = "auto",
) -> bytes:
    """Compress a picture, a cube or a numeric matrix, with a loss that you choose.

    Parameters
    ----------
    array : array_like
        Real, finite numbers with two or more axes.
    psnr : float, optional
        The least peak signal-to-noise ratio of the restored array, in dB. The peak is 255 for 8-bit data and
        max − min otherwise. The default is 44 dB for 8-bit data and otherwise 50 dB, or more where that would
        lose detail amid flat areas, narrow columns beside wide ones, or ordinary values beside extreme ones.
    n_components : int, float or str, optional
        Instead of `psnr`: the components to keep, as in `fit`. They are stored so finely that the result is
        within 0.2 dB of the plain truncation's, or at about 100 dB.
    layout : {"auto", "rows", "patches", "bands"}
        What PCA takes as a row: each entry of the first axis, small tiles over all channels, or each pixel's
        bands. "auto" tries those that suit the shape. With `n_components` it means rows for a matrix or
        grey picture, 8 × 8 patches for a colour picture and bands for a cube.

    Returns
    -------
    bytes
        The archive, which `restore` reads.
    """
    return compress_with_extras(array, Extras(), psnr, n_components, layout)


def restore(archive: bytes | bytearray | memoryview | str | os.PathLike[str]) -> NDArray[Any]:
    """Return the array that an archive holds, in its original shape and dtype.

    Parameters
    ----------
    archive : bytes or path
        What `compress` returned, or a file that holds it.
    """
    return open_archive(archive).array()


def open_archive(archive: bytes | bytearray | memoryview | str | os.PathLike[str]) -> Archive:
    if isinstance(archive, str | os.PathLike):
        return Archive(Path(archive).read_bytes(), os.fspath(archive))
    if not isinstance(archive, bytes | bytearray | memoryview):
        raise FewdimsError(f"An archive is bytes or a path, not {type(archive).__name__}.")
    return Archive(bytes(archive))


def compress_with_extras(
    data: ArrayLike, extras: Extras, psnr: float | None, n_components: Any, layout: str
) -> bytes:
    """As `compress`, keeping what a file holds besides its numbers."""
    check_quality(psnr, n_components)
    array, dtype = checked_array(data)
    layouts = layouts_to_try(array.shape, layout)
    range_ = Range.of(array)
    if n_components is not None:
        tile = tile_for(layouts[0], array.shape, for_a_count=True)
        check_count(n_components, Tiling(array.shape, tile))
        source = Source(array, tile, range_, np.float32 if array.itemsize == 1 else np.float64)
        return pack(quantise_axes(source, source.fit(n_components)), dtype, extras)

    peak_in_ranges = peak(dtype, range_, range_)
    loosest = math.inf
    if psnr is None:
        (psnr, range_), loosest = default_quality(array, dtype, range_), LOOSEST_STEP
    budget = peak_in_ranges**2 / 10 ** (float(psnr) / 10)
    precision = np.float32 if is_8_bit(dtype) or psnr <= _HIGHEST_FLOAT32_PSNR else np.float64

    def archive(values: NDArray[Any], layout: str, range_: Range) -> bytes:
        source = Source(values, tile_for(layout, values.shape), range_, precision)
        return pack(quantise_within(source, budget, loosest), dtype, extras)

    if len(layouts) > 1 and (sample := mosaic(array)) is not array:
        sample_range = range_ if len(range_.low) == 1 else Range.of(sample, each_column=True)
        sizes = {layout: len(archive(sample, layout, sample_range)) for layout in layouts}
        best = min(layouts, key=sizes.__getitem__)
        close = sizes["rows"] < _ROWS_ALLOWANCE * sizes[best]
        layouts = [layout for layout in layouts if layout == best or (close and layout == "rows")]
    return min((archive(array, layout, range_) for layout in layouts), key=len)
