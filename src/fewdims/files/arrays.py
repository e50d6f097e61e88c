"""NumPy arrays, and whatever NumPy can make one of, as numbers."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.data.cells import common_type, has_long_integers, with_gaps
from fewdims.errors import FewdimsError
from fewdims.files.censored import below_limit
from fewdims.files.choice import DATES, EMPTY, TEXT
from fewdims.files.columns import SAMPLE_ROWS, Columns, common_unit, tabulate
from fewdims.files.names import limit_advice, positional_name, unique_names
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.machine.arrays import Array, Numbers

COMPLEX = "Complex data is not supported. Give the real and imaginary parts as separate columns."
_GAP_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) == 1 and shape[0]:
        raise FewdimsError(
            f"Expected rows by columns, but got a 1-D array of {shape[0]:,} values. Reshape your data: "
            "data.reshape(1, -1) is one row, and data.reshape(-1, 1) is one column."
        )
    if 0 in shape:
        raise FewdimsError(f"The data is empty: its shape is {tuple(shape)}.")
    if len(shape) != 2:
        raise FewdimsError(
            f"Expected rows by columns, but got an array of shape {tuple(shape)}. "
            "data.reshape(len(data), -1) makes one row of each item."
        )


def side_by_side(columns: Sequence[Numbers]) -> Numbers:
    matrix = np.empty((len(columns[0]), len(columns)), common_type(columns), order="F")
    for at, column in enumerate(columns):
        matrix[:, at] = column
    return matrix


def label_with_gaps(values: Numbers, gaps: NDArray[np.bool_]) -> Column:
    """As `with_gaps`, but integers that a float would round, such as long keys, stay exact beside None."""
    if gaps.any() and values.dtype.kind in "iu" and has_long_integers(values):
        exact = values.astype(object)
        exact[gaps] = None
        return exact
    return with_gaps(values, gaps)


def kind_of(column: Column) -> str | None:
    """What a column holds if not numbers. Objects count as numbers when most of them are."""
    kind = column.dtype.kind
    if kind == "c":
        raise FewdimsError(COMPLEX)
    if kind in "iub":
        return None
    if kind == "f":
        return EMPTY if np.isnan(column[0]) and np.isnan(column).all() else None
    if kind != "O":
        return DATES if kind in "mM" else TEXT
    present = _present(column[:: max(1, len(column) // 100)]) or _present(column)
    if not present:
        return EMPTY
    if 2 * sum(isinstance(cell, Complex | Decimal | np.bool_) for cell in present) >= len(present):
        return None
    return DATES if isinstance(present[0], datetime.date | datetime.time | datetime.timedelta) else TEXT


def _is_gap(cell: object) -> bool:
    return type(cell).__name__ in _GAP_TYPES or (isinstance(cell, float) and cell != cell)


def _present(column: Column) -> list[object]:
    return [cell for cell in column.tolist() if not _is_gap(cell)]


def as_numbers(column: Column, name: str) -> Numbers:
    """One column as real numbers, or an error that names the first cell that is none."""
    if column.dtype.kind in "fiub":
        return column
    if column.dtype.kind == "c":
        raise FewdimsError(COMPLEX)
    if column.dtype.kind in "mM":
        raise FewdimsError(f"Column {name!r} holds dates or times. Convert it to numbers, or leave it out.")
    cells = column.tolist()
    if column.dtype.kind in "OUT" and (unit := common_unit(cells)):
        cells = [
            cell.strip().removesuffix(unit).replace("NA", "") if isinstance(cell, str) else cell
            for cell in cells
        ]
    if not set(map(type, cells)) <= {int, float}:
        cells = [_number(cell, row, name) for row, cell in enumerate(cells)]
    numbers = np.array(cells, dtype=float)
    if (np.abs(numbers) > 2**53).any() and any(type(cell) is int and abs(cell) > 2**53 for cell in cells):
        return np.array([np.longdouble(cell) for cell in cells])
    return numbers


def _number(cell: Any, row: int, name: str) -> float:
    if _is_gap(cell) or (isinstance(cell, str) and not cell.strip()):
        return np.nan
    if isinstance(cell, Complex) and not isinstance(cell, Real):
        raise FewdimsError(COMPLEX)
    try:
        return int(cell) if isinstance(cell, int | np.integer) else float(cell)
    except (TypeError, ValueError):
        raise FewdimsError(
            f"Row {row + 1:,} of column {name!r} holds {str(cell)[:60]!r}, which is not a number. "
            + (limit_advice(str(cell)) or "Correct it, make it NaN, or exclude the column.")
        ) from None


class TypedColumns(Columns):
    """Columns whose cells have types of their own, as those of a text file have not."""

    def with_limits(self, spellings: Sequence[str]) -> Columns:
        return Censored(self, spellings)


def _spelled(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


class Censored(TypedColumns):
    """Columns of any types, in which text may spell numbers and cells below a limit."""

    def __init__(self, source: Columns, spellings: Sequence[str]) -> None:
        self._source, self._spellings = source, [each for each in spellings if _spelled(each) is None]
        self.names, self.n_columns, self.row_names = source.names, source.n_columns, source.row_names

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        return self._source.label(at, rows)

    def order(self, at: int) -> Sequence[object] | None:
        return self._source.order(at)

    def _limits(self, cells: Sequence[object]) -> dict[object, float]:
        texts = {cell for cell in cells if isinstance(cell, str)}
        values = {text: below_limit(text, self._spellings, _spelled) for text in texts}
        return {text: value for text, value in values.items() if value is not None}

    def _is_measured(self, at: int) -> bool:
        """Whether text is mostly numbers and limits. In a frame, one limit makes text of a whole column."""
        texts = [cell for cell in self.label(at, slice(SAMPLE_ROWS)).tolist() if isinstance(cell, str)]
        limits = self._limits(self.label(at).tolist())
        return bool(limits) and 2 * sum(text in limits or _spelled(text) is not None for text in texts) > len(
            texts
        )

    def unfit(self) -> dict[int, str]:
        return {
            at: why for at, why in self._source.unfit().items() if why != TEXT or not self._is_measured(at)
        }

    def numbers(self, positions: Sequence[int]) -> Array:
        columns = [self.label(at) for at in positions]
        if all(column.dtype.kind in "fiub" for column in columns):
            return self._source.numbers(positions)
        for place, (at, column) in enumerate(zip(positions, columns, strict=True)):
            if column.dtype.kind in "OUT" and (limits := self._limits(cells := column.tolist())):
                read = [limits.get(cell) if isinstance(cell, str) else None for cell in cells]
                self.halved += sum(value is not None and value > 0 for value in read)
                column = np.array(
                    [cell if value is None else value for cell, value in zip(cells, read, strict=True)],
                    object,
                )
            columns[place] = as_numbers(column, self.names[at] if self.names else positional_name(at))
        return side_by_side(columns)


class ArrayColumns(TypedColumns):
    """Columns that are each a 1-D array."""

    def __init__(self, arrays: Sequence[Column], names: tuple[str, ...] | None) -> None:
        self._arrays, self.names, self.n_columns = arrays, names, len(arrays)

    def unfit(self) -> dict[int, str]:
        kinds = {at: kind_of(array) for at, array in enumerate(self._arrays)}
        return {at: kind for at, kind in kinds.items() if kind and (self.names or kind != EMPTY)}

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        return self._arrays[at][rows]

    def numbers(self, positions: Sequence[int]) -> Numbers:
        name = self.names.__getitem__ if self.names else positional_name
        return side_by_side([as_numbers(self._arrays[at], name(at)) for at in positions])


def as_array(data: Any) -> NDArray[Any]:
    """`np.asarray`, keeping a mask as gaps and numbers beside text as numbers."""
    if isinstance(data, list | tuple) and any(type(row).__name__ == "MaskedArray" for row in data):
        data = [as_array(row) if type(row).__name__ == "MaskedArray" else row for row in data]
    if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray) and not data.dtype.names:
        gaps = np.ma.getmaskarray(data)
        values = np.asarray(data.data)
        return with_gaps(values, gaps) if values.dtype.kind in "fiub" else np.where(gaps, np.nan, values)
    try:
        array = np.asarray(data)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        where = "" if odd is None else f": row 1 has {lengths[0]} values and row {odd + 1} has {lengths[odd]}"
        raise FewdimsError(f"The rows do not form a table{where}. Mark gaps with NaN or None.") from None
    if array.ndim == 0:
        hint = " If it yields batches of rows, pass iter(data)." if hasattr(data, "__iter__") else ""
        raise FewdimsError(f"Expected an array, a data frame or a path, but got {type(data).__name__}.{hint}")
    if isinstance(data, list | tuple) and array.size:
        rounded = array.dtype.kind == "f" and array.ndim <= 2 and (np.abs(array) > 2**53).any()
        if rounded or array.dtype.kind in "US":
            cells = np.array(data, dtype=object)
            return cells if not rounded or int in map(type, cells.flat) else array
    return array


def read_mapping(data: Any, options: ReadOptions) -> Table:
    """A dictionary of columns, or an array with named fields."""
    keys = list(data.dtype.names if isinstance(data, np.ndarray) else data)
    arrays = [as_array(data[key]) for key in keys]
    check_shape((len(arrays[0]) if arrays else 0, len(arrays)))
    for key, array in zip(keys, arrays, strict=True):
        if array.shape != (len(arrays[0]),):
            raise FewdimsError(f"Column {key!r} has shape {array.shape}, not ({len(arrays[0])},).")
    return tabulate(ArrayColumns(arrays, unique_names(keys)), options)


def read_objects(array: NDArray[Any], options: ReadOptions) -> Table:
    """A 2-D array of objects or text. Text that spells numbers is numbers, as it is to NumPy."""
    columns = list(array.T)
    for at, column in enumerate(columns):
        if column.dtype.kind in "OUST" and kind_of(column) == TEXT:
            sample = column[:100].tolist()
            if 2 * sum(_spells_number(cell) for cell in sample) >= len(sample):
                columns[at] = as_numbers(column, positional_name(at))
    return tabulate(ArrayColumns(columns, None), options)


def _spells_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
