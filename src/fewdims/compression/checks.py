"""What an array and a request must be like to be compressed."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewdims.compression.archive import MAX_AXES, MAX_VALUES, TYPES
from fewdims.compression.ranges import plain_type
from fewdims.compression.tiling import Tiling
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.io.foreign import to_host

HIGHEST_PSNR = 200


def checked_array(data: ArrayLike) -> tuple[NDArray[Any], np.dtype[Any]]:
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


def check_quality(psnr: Any, n_components: Any) -> None:
    if psnr is not None and n_components is not None:
        raise FewdimsError("Give either a PSNR or a number of components, not both.")
    if psnr is not None and not (isinstance(psnr, numbers.Real) and 0 < float(psnr) <= HIGHEST_PSNR):
        raise FewdimsError(f"The PSNR must be above 0 and at most {HIGHEST_PSNR} dB, not {psnr!r}.")


def check_count(n_components: Any, tiling: Tiling) -> None:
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
