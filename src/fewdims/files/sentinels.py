"""Numbers that stand for a gap, such as -999: those that `na` declares, and those that nobody has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.data.disk import DiskArray
from fewdims.data.local import is_sparse
from fewdims.errors import FewdimsError
from fewdims.files.arrays import with_gaps
from fewdims.files.chunking import chunks
from fewdims.files.names import flag, positional_name
from fewdims.files.table import Numbers, ReadOptions, RowStream, Table

NO_CODES = "none"  # the value of `na` which says that a number that looks like a code is data

_NINES = [float("9" * length + end) for length in range(2, 10) for end in ("", ".9", ".99", ".999")]
_USUAL_CODES = np.sort(
    [
        *(code for code in _NINES if code >= 999 or code in (99, 99.9)),
        *(97, 98, 997, 998, 9998),  # beside 99 in surveys, for "refused" and "do not know"
        *(-code for code in _NINES),
        *(-9, -9.9, -9.99, -9.999, -200, -777, -888, -7777, -8888, -999.25),
        *(-32767, -32768, -(2**31), 1e20, 1e30, -1e30, 9.969209968386869e36, -3.4028234663852886e38),
    ]
)
_SAMPLE_CELLS = 2**22  # of an array on disk


def without_sentinels(table: Table, sentinels: list[float]) -> Table:
    if not sentinels:
        return table
    if isinstance(table.values, RowStream | DiskArray):
        return replace(table, values=_ClearedStream(table, sentinels))
    return replace(table, values=_cleared(table.values, sentinels))


def _cleared(values: Any, sentinels: list[float]) -> Any:
    if is_sparse(values):
        if 0 in sentinels:
            raise FewdimsError("The zeros of a sparse matrix cannot be gaps. Mark its gaps with NaN.")
        values = values.tocsr(copy=True)
        values.sum_duplicates()
        values.data = _cleared(values.data, sentinels)
        return values
    if isinstance(values, np.ndarray):
        return with_gaps(values, np.isin(values, _in_precision(np.array(sentinels), values)))
    if hasattr(values, "map_blocks"):
        dtype = values.dtype if values.dtype.kind == "f" else np.dtype(float)
        return values.astype(dtype).map_blocks(_cleared, sentinels, dtype=dtype)
    from array_api_compat import array_namespace

    xp = array_namespace(values)
    if not xp.isdtype(values.dtype, "real floating"):
        values = xp.astype(values, xp.float64)
    for sentinel in sentinels:
        values = xp.where(values == sentinel, xp.full_like(values, np.nan), values)
    return values


def _in_precision(codes: Numbers, values: Numbers) -> Numbers:
    """-9999.9 in float32 is not -9999.9 in float64."""
    with np.errstate(over="ignore"):
        rounded = codes.astype(values.dtype if values.dtype.kind == "f" else float)
    return np.extract(np.isfinite(rounded) | np.isinf(codes), rounded)


class _ClearedStream(RowStream):
    def __init__(self, table: Table, sentinels: list[float]) -> None:
        self._table, self._sentinels = table, sentinels
        self.n_columns, self.repeatable = table.n_columns, getattr(table.values, "repeatable", True)
        self.dtype = table.values.dtype if table.values.dtype.kind == "f" else np.dtype(float)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        return (without_sentinels(chunk, self._sentinels) for chunk in chunks(self._table, labels))


def refuse_codes(table: Table, options: ReadOptions) -> Table:
    """Stop at a usual code for gaps that repeats far outside its column. A stream stops at its end."""
    values = table.values
    if NO_CODES in map(str.lower, options.gap_spellings) or table.picture_shape:
        return table
    if isinstance(values, RowStream):
        return replace(table, values=_WatchedStream(table))
    if isinstance(values, DiskArray):
        values = values[: max(100, _SAMPLE_CELLS // values.shape[1]), : _SAMPLE_CELLS // 100]
    if isinstance(values, np.ndarray) and values.dtype.itemsize > 1:
        ranges = _ColumnRanges(values.shape[1])
        ranges.add(values)
        ranges.refuse_codes(table)
    return table


def _is_among(values: Numbers, codes: Numbers) -> NDArray[np.bool_]:
    """`np.isin` for sorted codes, which does not sort the values."""
    return np.asarray(codes.take(np.searchsorted(codes, values), mode="clip") == values)


class _ColumnRanges:
    """The range of each column but for the usual codes at its ends, and how often each of those occurs."""

    def __init__(self, n_columns: int) -> None:
        self._low, self._high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
        self._counts: Counter[tuple[int, float]] = Counter()
        self._n_rows = 0

    def add(self, values: Numbers) -> None:
        codes = _in_precision(_USUAL_CODES, values)
        low, high = np.fmin.reduce(values).astype(float), np.fmax.reduce(values).astype(float)
        for at in np.flatnonzero(_is_among(low, codes) | _is_among(high, codes)).tolist():
            coded = _is_among(column := values[:, at], codes)
            self._counts.update((at, code) for code in column[coded])
            rest = column[~coded].astype(float)
            low[at], high[at] = np.fmin.reduce(rest, initial=np.nan), np.fmax.reduce(rest, initial=np.nan)
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)
        self._n_rows += len(values)

    def _is_far(self, at: int, code: float) -> bool:
        low, high = self._low[at], self._high[at]
        if code > 0:
            return bool(low < high < code / 2 and code - high > 3 * (high - low))
        # Where nothing else is negative, a wide range does not make a negative number ordinary.
        return bool(0 <= low <= high or (code / 2 < low <= high and low - code > high - low))

    def refuse_codes(self, table: Table) -> None:
        places: dict[float, Counter[int]] = {}
        for (at, code), count in self._counts.items():
            # Counts hit 99 by chance, so such a code must repeat in one column among enough other rows.
            telling = code <= -99 or (count >= 2 + (code > 0) and self._n_rows - count >= 10)
            if telling and self._is_far(at, code):
                places.setdefault(code, Counter())[at] = count
        code = max(places, key=lambda code: places[code].total(), default=0.0)
        if not places or places[code].total() < 2:
            return
        (at, count), spelling = places[code].most_common(1)[0], str(code).removesuffix(".0")
        name = table.names[at] if table.names else positional_name(at)
        others = f" and in {len(places[code]) - 1:,} more" * (len(places[code]) > 1)
        raise FewdimsError(
            f"{table.source or 'The data'}: {spelling} may be a code for missing values. It occurs "
            f"{places[code].total():,} times, in column {name!r} (otherwise {self._low[at]:g} to "
            f"{self._high[at]:g}){others}. If it is, use {flag('na', spelling)}. "
            f"If it is data, use {flag('na', NO_CODES)}."
        )


class _WatchedStream(RowStream):
    def __init__(self, table: Table) -> None:
        self._table, self._passed = table, False
        self.n_columns, self.dtype, self.repeatable = (
            table.n_columns,
            table.values.dtype,
            table.values.repeatable,
        )

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        ranges = _ColumnRanges(self.n_columns)
        for chunk in self._table.values.chunks(labels=labels):
            if not self._passed and isinstance(chunk.values, np.ndarray) and len(chunk.values):
                ranges.add(chunk.values)
            yield chunk
        ranges.refuse_codes(self._table)
        self._passed = True
