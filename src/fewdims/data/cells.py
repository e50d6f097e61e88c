"""Operations on the cells of a run of rows, which are a NumPy array or a CSR matrix that must stay sparse.

Whatever has one entry for each marked cell lists them row by row.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fewdims.machine.arrays import Array, Floats, Numbers, Positions

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Cells: TypeAlias = "Numbers | csr_array"


def stored(cells: Cells) -> Numbers:
    """The numbers that a block holds, as a view."""
    return cells if isinstance(cells, np.ndarray) else cells.data


def bytes_of(cells: Cells) -> int:
    return cells.nbytes if isinstance(cells, np.ndarray) else int(cells.data.nbytes + cells.indices.nbytes)


def dense(cells: Cells) -> Numbers:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def marked(cells: Cells, test: np.ufunc = np.isnan) -> Cells:
    """A mask of the same kind as the block."""
    if isinstance(cells, np.ndarray):
        return test(cells)
    mask = type(cells)((test(cells.data), cells.indices.copy(), cells.indptr.copy()), cells.shape)
    mask.eliminate_zeros()
    return mask


def count_by_row(mask: Cells) -> Positions:
    return np.asarray(
        np.count_nonzero(mask, axis=1) if isinstance(mask, np.ndarray) else np.diff(mask.indptr)
    )


def columns_of(mask: Cells) -> Positions:
    """The column of each marked cell."""
    return np.asarray(np.flatnonzero(mask) % mask.shape[1] if isinstance(mask, np.ndarray) else mask.indices)


def with_gaps_set(cells: Cells, fills: Floats) -> Cells:
    """A copy with one number in each gap."""
    cells = cells.astype(np.float64) if cells.dtype.char == "e" else cells.copy()
    numbers = stored(cells)
    numbers[np.isnan(numbers)] = fills
    return cells


def row_hashes(cells: Cells) -> NDArray[np.uint64]:
    """Equal for equal rows, whatever holds them."""
    bits = (stored(cells).astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    keys = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64) | np.uint64(1)
    rows = (
        bits
        if isinstance(cells, np.ndarray)
        else type(cells)((bits, cells.indices, cells.indptr), cells.shape)
    )
    hashes: NDArray[np.uint64] = rows @ keys
    return hashes


def column_ranges(cells: Cells) -> tuple[Numbers, Numbers]:
    """The least and the greatest cell of each column, gaps aside."""
    if isinstance(cells, np.ndarray):
        return np.fmin.reduce(cells), np.fmax.reduce(cells)
    return dense(cells.nanmin(axis=0)).ravel(), dense(cells.nanmax(axis=0)).ravel()


def standardized(cells: Cells, mean: Floats, remainder: Floats, spread: Floats) -> tuple[Cells, Floats]:
    """Cells and an offset for each column, whose difference is the standardised rows with 0 in the gaps."""
    if isinstance(cells, np.ndarray):
        deviations = np.subtract(cells, mean, dtype=np.float64, order="C")
        deviations -= remainder
        deviations /= spread
        np.copyto(deviations, 0, where=np.isnan(cells))
        return deviations, np.zeros(len(mean))
    scaled = cells.astype(np.float64)
    scaled.data = np.where(np.isnan(scaled.data), mean[scaled.indices], scaled.data) / spread[scaled.indices]
    return scaled, mean / spread


def with_added(cells: Cells, mask: Cells, terms: Floats) -> Cells:
    """A copy with one term added to each marked cell."""
    if not isinstance(mask, np.ndarray):
        return cells + type(mask)((terms, mask.indices, mask.indptr), mask.shape)
    cells = cells.copy()
    cells[mask] += terms
    return cells


def product_at(mask: Cells, left: Floats, right: Floats) -> Floats:
    """The marked entries of left @ right.T."""
    if isinstance(mask, np.ndarray):
        return (left @ right.T)[mask]
    rows, columns = mask.tocoo().coords
    return np.asarray(np.vecdot(left[rows], right[columns]))


def unmarked_times(mask: Cells, matrix: Floats) -> Floats:
    """The complement of the mask, as ones and zeros, times a matrix."""
    if isinstance(mask, np.ndarray):
        return np.asarray((~mask).astype(np.float64) @ matrix)
    return np.asarray(matrix.sum(axis=0) - mask @ matrix)


def common_type(columns: Sequence[Numbers]) -> np.dtype[np.generic]:
    """The narrowest type that holds all the columns without rounding; float32 only if all are floats."""
    types = {column.dtype for column in columns}
    common = np.result_type(*types)
    if common.kind != "f" or all(dtype.kind == "f" for dtype in types):
        return common
    exact = not any(column.dtype.kind in "iu" and has_long_integers(column) for column in columns)
    return np.result_type(common, np.float64 if exact else np.longdouble)


def has_long_integers(values: Numbers) -> bool:
    return values.dtype.itemsize == 8 and max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53


def with_gaps(values: Numbers, gaps: NDArray[np.bool_]) -> Numbers:
    """`values` with NaN where `gaps` is true; a copy if there are any."""
    if not gaps.any():
        return values
    filled = values.astype(values.dtype if values.dtype.kind == "f" else common_type([values, np.zeros(0)]))
    filled[gaps] = np.nan
    return filled


def take_columns(matrix: Array, positions: Sequence[int]) -> Array:
    """Some columns of a matrix: a view where they are adjacent."""
    index = as_slice(positions)
    return matrix if index == slice(0, matrix.shape[1]) else matrix[:, index]


def as_slice(positions: Sequence[int]) -> slice | list[int]:
    run = range(positions[0], positions[0] + len(positions))
    return slice(run.start, run.stop) if list(run) == list(positions) else list(positions)


def in_precision(codes: Numbers, values: Numbers) -> Numbers:
    """The codes as the type of `values` holds them: -9999.9 in float32 is not -9999.9 in float64."""
    with np.errstate(over="ignore"):
        rounded = codes.astype(values.dtype if values.dtype.kind == "f" else float)
    return np.extract(np.isfinite(rounded) | np.isinf(codes), rounded)


def with_gaps_at(values: Numbers, codes: Sequence[float]) -> Numbers:
    return with_gaps(values, np.isin(values, in_precision(np.array(codes), values)))
