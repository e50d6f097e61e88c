"""Rows of totals and statistics. A title says where to look, and the numbers decide."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files.names import counted, listing
from fewdims.files.table import Table
from fewdims.files.text.layout import Layout, Row
from fewdims.files.text.notation import Notation
from fewdims.machine.arrays import Numbers

_MEAN = "mean|average|avg|mittelwert|moyenne"
_SUM = "total[set]?|totaal|sums?|summe|suma|somme|(ins)?gesamt|gesamtergebnis|итого|всего|合计|合計|总计"
_TOTAL = re.compile(rf"(?i)(grand |overall )?({_SUM}|{_MEAN})[.:]?")
_SUBTOTAL = re.compile(rf"(?i)\b(sub-?|zwischen)?({_SUM})\b")
SUMMARY = re.compile(
    rf"(?i)((grand )?({_SUM}|{_MEAN})|all|overall)\b.*|"
    r"(median|mode|min(imum)?|max(imum)?|range|var(iance)?|s\.?[de]|sem|std|count|n|share|percent(age)?|"
    r"st(andard|[d.]*) ?(dev(iation)?|err(or)?)|%? ?(cv|rsd) ?(%|\(%\))?|%( of total)?)[.:]?"
)
_EXTREME = re.compile(r"(?i)(min|max)(imum)?[.:]?")
_TELLING_DIGITS = 3
_TELLING_DIGITS_UNNAMED = 6


@dataclass(frozen=True)
class ColumnSums:
    """What a row of totals, means or extremes is checked against."""

    sums: NDArray[np.float64]
    counts: NDArray[np.int_]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    @classmethod
    def of(cls, values: Numbers) -> "ColumnSums":
        with np.errstate(all="ignore"):
            sums, counts = values.sum(axis=0, dtype=float), np.full(values.shape[1], len(values))
            if (gappy := np.isnan(sums)).any():
                sums[gappy] = np.nansum(part := values[:, gappy], axis=0)
                counts[gappy] -= np.isnan(part).sum(axis=0)
        lows, highs = (pick.reduce(values, initial=np.nan, dtype=float) for pick in (np.fmin, np.fmax))
        return cls(sums, counts, lows, highs)

    def __add__(self, other: "ColumnSums") -> "ColumnSums":
        lows, highs = np.fmin(self.lows, other.lows), np.fmax(self.highs, other.highs)
        with np.errstate(all="ignore"):
            return ColumnSums(self.sums + other.sums, self.counts + other.counts, lows, highs)


class _Agreement(NamedTuple):
    """For each column that can tell, whether a row has its sum and its mean, to the digits written."""

    is_sum: NDArray[np.bool_]
    is_mean: NDArray[np.bool_]
    beyond_chance: bool  # whether the sums agree in enough digits


def _digits(sizes: NDArray[np.float64], places: NDArray[np.float64]) -> float:
    return float(np.log10(np.maximum(sizes, places) / places).sum())


class RunningSums:
    """Sums a table's rows in order, and leaves out those that hold the sums."""

    def __init__(self, layout: Layout, notation: Notation, variables: Sequence[int]) -> None:
        self._layout, self._notation, self._variables = layout, notation, variables
        self._none = ColumnSums.of(np.empty((0, len(variables))))
        self._all = self._group = self._none
        self._subtotals: list[str] = []
        self._notes: list[str] = []

    def add(self, sums: ColumnSums) -> None:
        self._all, self._group = self._all + sums, self._group + sums

    def without_subtotals(self, rows: Sequence[Row], values: Numbers) -> list[Row]:
        """Add `rows`, but for those that sum up the rows since the last subtotal, or all rows."""
        if self._notation.by_rows:  # they are variables, such as "Total assets"
            self.add(ColumnSums.of(values))
            return list(rows)
        kept, done, n_labels = [], 0, min(self._layout.numeric, default=0) + 1
        for at, row in enumerate(rows):
            if title := next(filter(_SUBTOTAL.search, row.cells[:n_labels]), None):
                self.add(ColumnSums.of(values[done:at]))
                done = at
                if any(self._is_subtotal(row, title, above) for above in (self._group, self._all)):
                    self._subtotals.append(title.strip())
                    self._group, done = self._none, at + 1
                    continue
            kept.append(row)
        self.add(ColumnSums.of(values[done:]))
        return kept

    def without_summary(self, rows: Sequence[Row]) -> list[Row]:
        """Of last rows that are named as statistics, the data. "Max" may be a person, above the total."""
        above = self._all
        for end, row in enumerate(rows):
            last = rows[end:]
            if any(self._sums_up(later, above) for later in last) or self._are_extremes(last, above):
                self._notes.append(
                    f"Skipped {counted(len(last), 'row')} of totals or statistics below the table: "
                    f"{', '.join(repr(self._title(later)) for later in last)}."
                )
                return list(rows[:end])
            above += ColumnSums.of(self._claims(row)[None])
        for row in rows:
            self._refuse_hidden_subtotals(row)
        self._notes += [
            f"{row.title!r} in {self._notation.unit} {row.line:,} is not the sum or the mean of the rows "
            "above, so it was kept as data."
            for row in rows
            if _TOTAL.fullmatch(row.title) and not self._is_subtotal(row, row.title, self._group)
        ]
        return list(rows)

    def without_last_sum(self, table: Table) -> Table:
        """The last rows that were added, but for a final one that is exactly the sum of all before it."""
        last = table.values[-1].astype(float)
        with np.errstate(all="ignore"):
            above = self._all.sums - last
            telling = np.isfinite(last) & (self._all.counts > 3) & ((last != 0) | (above != 0))
            # In a series that doubles, each row is such a sum.
            doubles = len(table.values) > 1 and np.allclose(2 * table.values[-2, telling], last[telling])
            exact = last[telling & (np.abs(above - last) <= 1e-11 * np.abs(last))]
        digits = sum(
            len(f"{value:.12g}".partition("e")[0].replace(".", "").strip("-0")) - 1 for value in exact
        )
        agrees = len(exact) > max(1, telling.sum() / 2) and digits >= _TELLING_DIGITS_UNNAMED
        if doubles or not agrees or self._notation.by_rows:
            return table
        names = None if table.row_names is None else table.row_names[:-1]
        self._notes.append("Skipped the table's last row, which is exactly the sum of the rows above.")
        labels = {name: column[:-1] for name, column in table.labels.items()}
        weights = None if table.weights is None else table.weights[:-1]
        return replace(
            table, data=as_data(table.values[:-1]), row_names=names, labels=labels, weights=weights
        )

    def _are_extremes(self, rows: Sequence[Row], above: ColumnSums) -> bool:
        """Whether every "Min" and "Max" holds those. Full marks throughout may be a person's."""
        digits = 0.0
        for row in rows:
            if match := _EXTREME.fullmatch(row.title):
                claims, extremes = self._claims(row), above.lows if match[1].lower() == "min" else above.highs
                given = np.flatnonzero(np.isfinite(claims)).tolist()
                if not np.array_equal(claims[given], extremes[given]):
                    return False
                if len(set(claims[given])) > 1:
                    places = np.array(
                        [self._notation.last_place(row.cells, self._variables[at]) for at in given]
                    )
                    digits += _digits(np.abs(claims[given]), places)
        return digits >= _TELLING_DIGITS

    def _refuse_hidden_subtotals(self, row: Row) -> None:
        """A pivot table names a group's sums as it does its members. Only the grand total shows them."""
        for times in (2, 3, 4) if _SUBTOTAL.search(row.title) and not self._notation.by_rows else ():
            if self._is_sum_throughout(row, replace(self._all, sums=self._all.sums / times)):
                raise FewdimsError(
                    f"The rows above {row.title!r} in {self._notation.unit} {row.line:,} add up to {times} "
                    "times its numbers, so some of them are subtotals. Delete those rows or, to fit them "
                    f"all, delete {row.title!r}."
                )

    def are_in(self, row: Row) -> bool:
        """Whether a row holds the sums of all that was added."""
        is_average = re.search(f"{_MEAN}|overall", row.title.lower())
        return not (is_average or self._notation.by_rows) and self._sums_up(row, self._all)

    def notes(self) -> list[str]:
        if not self._subtotals:
            return self._notes
        titles = listing(list(dict.fromkeys(self._subtotals)))
        return [f"Skipped {counted(len(self._subtotals), 'row')} of subtotals: {titles}.", *self._notes]

    def _title(self, row: Row) -> str:
        return row.title if SUMMARY.fullmatch(row.title) else ""

    def _claims(self, row: Row) -> NDArray[np.float64]:
        cells = [row.cells[at] if at < len(row.cells) else "" for at in self._variables]
        return np.array([self._notation.value(cell) for cell in cells], dtype=float)

    def _compare(self, row: Row, above: ColumnSums, fewest: int = 2) -> _Agreement:
        claims = self._claims(row)
        telling = np.isfinite(claims) & np.isfinite(above.sums) & (above.counts >= fewest)
        telling &= (claims != 0) | (above.sums != 0)
        columns = [self._variables[at] for at in np.flatnonzero(telling).tolist()]
        places, cell_places = (
            np.array([self._notation.last_place(each, column) for column in columns])
            for each in (row.cells, self._layout.first.cells)
        )
        claims, sums, counts = claims[telling], above.sums[telling], above.counts[telling]
        sizes = np.abs(claims)
        # Small whole numbers are near everything, so they must be exact.
        slack = np.where((places == 1) & (sizes < 10), 0, 0.6 * places) + 1e-9 * sizes
        # Each cell above may have been rounded after it was added, which explains only a small difference.
        rounding = np.minimum(np.minimum(places, cell_places) * np.sqrt(counts), 0.1 * sizes)
        is_sum = np.abs(claims - sums) <= slack + rounding * ((places != 1) | (sizes >= 10))
        digits = _digits(sizes[is_sum], places[is_sum])
        return _Agreement(is_sum, np.abs(claims - sums / counts) <= slack, digits >= _TELLING_DIGITS)

    def _is_subtotal(self, row: Row, title: str, above: ColumnSums) -> bool:
        """A bare "Total" after two rows is a category, as beside "Female" and "Male". Rates may differ."""
        fewest = 1 if self._subtotals else 3 if _TOTAL.fullmatch(title.strip()) else 2
        is_sum, _, beyond_chance = self._compare(row, above, fewest)
        return bool(is_sum.sum() > max(1, len(is_sum) / 2) and (beyond_chance or self._subtotals))

    def _is_sum_throughout(self, row: Row, above: ColumnSums) -> bool:
        is_sum, _, beyond_chance = self._compare(row, above, fewest=3)
        return len(is_sum) > 1 and bool(is_sum.all()) and beyond_chance

    def _sums_up(self, row: Row, above: ColumnSums) -> bool:
        """Beside totals, a column of rates may hold anything."""
        title = row.title.lower()
        is_sum, is_mean, beyond_chance = self._compare(row, above)
        if not len(is_sum):
            return False
        if re.search(_MEAN, title):
            return bool(_TOTAL.fullmatch(title) and is_mean.mean() > 0.75)
        if _TOTAL.fullmatch(title):
            return bool((beyond_chance and is_sum.mean() >= 0.5) or (is_sum | is_mean).mean() > 0.75)
        is_margin = title in ("all", "overall") and len(is_mean) > 1 and above.counts.max() > 2
        return bool(is_margin and is_mean.all()) or self._is_sum_throughout(row, above)
