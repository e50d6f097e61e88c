"""Numbers that stand for a gap, such as -999: those that `na` declares, and those that nobody has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fewdims.data.cells import in_precision
from fewdims.data.genotypes import Genotypes
from fewdims.data.stored import Stored
from fewdims.errors import FewdimsError
from fewdims.files.chunking import MappedChunks, chunks
from fewdims.files.names import flag, positional_name
from fewdims.files.table import ReadOptions, RowStream, Table
from fewdims.machine.arrays import Numbers

NO_CODES = "none"  # the value of `na` which says that a number that looks like a code is data

_NINES = [float("9" * length + end) for length in range(2, 10) for end in ("", ".9", ".99", ".999")]
_SURVEY_CODES = (77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998)
_USUAL_CODES = np.sort(
    [
        *(code for code in _NINES if code >= 999 or code in (99, 99.9)),
        # Beside the nines in surveys, for "refused" and "do not know". One would hide how far the other is.
        *(sign * code for sign in (1, -1) for code in _SURVEY_CODES),
        *(-code for code in _NINES),
        *(-9, -9.9, -9.99, -9.999, -200, -999.25),
        *(-32767, -32768, -(2**31), 1e20, 1e30, -1e30, 9.969209968386869e36, -3.4028234663852886e38),
    ]
)
_SAMPLE_CELLS = 2**22  # of an array on disk


def without_sentinels(table: Table, sentinels: list[float]) -> Table:
    if not sentinels:
        return table
    if not table.data.sequential:
        return replace(table, data=table.data.with_gaps_at(sentinels))
    dtype = table.data.dtype if table.data.dtype.kind == "f" else float
    clear = partial(without_sentinels, sentinels=sentinels)
    return replace(table, data=MappedChunks(table, clear, table.n_columns, dtype))


def refuse_codes(table: Table, options: ReadOptions) -> Table:
    """Stop at a usual code for gaps that repeats far outside its column. A stream stops at its end."""
    if NO_CODES in map(str.lower, options.gap_spellings) or table.picture_shape:
        return table
    if table.data.streamed:
        return replace(table, data=_WatchedStream(table, options))
    block = next(iter(table.data.arrive())) if isinstance(table.data, Stored) else table.data
    if not (block.keeps_zeros or isinstance(block, Genotypes)) and block.dtype.itemsize > 1:
        values = block.local().values
        if table.data.sequential:
            values = values[: max(100, _SAMPLE_CELLS // table.n_columns), : _SAMPLE_CELLS // 100]
        ranges = _ColumnRanges(values.shape[1])
        ranges.add(values)
        ranges.refuse_codes(table, options)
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
        codes = in_precision(_USUAL_CODES, values)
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

    def refuse_codes(self, table: Table, options: ReadOptions) -> None:
        from fewdims.files.text.notation import gap_values

        declared = gap_values(ReadOptions(na=options.below_limit))
        places: dict[float, Counter[int]] = {}
        for (at, code), count in self._counts.items():
            # Counts hit 99 by chance, so such a code must repeat in one column among enough other rows.
            telling = code <= -99 or (count >= 2 + (code > 0) and self._n_rows - count >= 10)
            if telling and self._is_far(at, code) and not np.isclose(code, declared, rtol=1e-7).any():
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
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options, self._passed = table, options, False
        super().__init__(table.n_columns, table.data.dtype)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        ranges = _ColumnRanges(self.n_columns)
        for chunk in chunks(self._table, labels):
            if not self._passed and not chunk.data.keeps_zeros and chunk.data.n_rows:
                ranges.add(chunk.values)
            yield chunk
        ranges.refuse_codes(self._table, self._options)
        self._passed = True
