"""From any source of columns to a `Table`."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isfinite
from numbers import Real

import numpy as np

from fewdims.data import as_data
from fewdims.data.cells import dense
from fewdims.files.choice import (
    DATES,
    EMPTY,
    IDENTIFIER,
    LEVELS,
    ROW_NAMES,
    TEXT,
    ColumnChoice,
    choose_columns,
)
from fewdims.files.dates import DateOrder, as_dates, has_zone, is_date, monthly_order, possible_orders
from fewdims.files.names import ROW_NAME, as_text, limit_advice
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.machine.arrays import Array

SAMPLE_ROWS = 1000

_ROW_NAMES = re.compile(rf"(?i){ROW_NAME}|row[ ._]?names?|unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uu?id|identifier|zip ?code|zip|post ?code|postal.?code)|id[\W_].*)|.*[a-z](Id|ID)"
)
# These also name measurements, so the values must be distinct as well as whole.
_SERIAL = re.compile(
    r"(?i)(#|index|idx|key|no|nr|row|obs|observation|case|record|sample|subject|participant|patient|"
    r"respondent|serial|s\.? ?no|sl\.? ?no)([ ._]?(no|nr|number|#))?\.?|"
    r"(row|case|record|sample|subject|participant|patient|customer|user|student|item|product)id"
)
_DATE = re.compile(r"(?i)(.*[\W_])?(date|datum|fecha)")
# Only a listed unit makes a number a measurement: "3 Broadway" is none.
_ONE_UNIT = (
    r"([pnµμumcdhkKMGT]?(m|g|s|l|L|mol|M|Pa|bar|N|J|W|Wh|V|A|Ah|Hz|B|S|cal|eV|U|Ω)|[°º][CF]?|[%‰K]|"
    r"(?i:kg|ml|min|sec|h|hr|d|yr|second|minute|hour|day|week|month|year|t|ha|in|inch|inches|ft|mi|mile|lb|"
    r"oz|gram|met(er|re)|pp[mb]|[br]pm|mp[gh]|kmh|kmpl|cc|b?hp|psi|atm|mmHg|dB|deg|lux|IU|px|USD|EUR|GBP)s?)[23²³]?"
)
UNIT = re.compile(rf"{_ONE_UNIT}(/{_ONE_UNIT})*")
_WITH_UNIT = re.compile(rf"[-+−]?\d[\d.,]*(\s{UNIT.pattern})")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DATE_PARTS = ("year", "month", "day")


class LazyLabels(Mapping[str, Column]):
    """Label columns that are converted on first use, since a fit needs none of them."""

    def __init__(self, makers: Mapping[str, Callable[[], Column]]) -> None:
        self._makers = makers
        self._made: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Column]]]:
        return dict, (dict(self),)


class Columns(ABC):
    """Columns of any types, addressed by position."""

    names: tuple[str, ...] | None
    n_columns: int
    row_names: Column | None = None
    halved = 0  # cells such as "<0.05" that `numbers` has read

    @abstractmethod
    def unfit(self) -> dict[int, str]:
        """The columns that hold no numbers, and what they hold: `TEXT`, `DATES` or `EMPTY`."""

    @abstractmethod
    def label(self, at: int, rows: slice = slice(None)) -> Column:
        """One column as it is."""

    @abstractmethod
    def numbers(self, positions: Sequence[int]) -> Array:
        """Some columns as anything that `as_data` takes, with NaN for gaps. Any other cell is an error."""

    def order(self, at: int) -> Sequence[object] | None:
        """The values of a column of ordered categories, from the lowest."""
        return None

    @abstractmethod
    def with_limits(self, spellings: Sequence[str]) -> "Columns":
        """The same columns, in which a cell below a limit of detection counts as a number."""

    def sample(self, at: int) -> list[float]:
        """The first finite numbers of a column. Integers stay exact."""
        cells = self.label(at, slice(SAMPLE_ROWS)).tolist()
        return [cell for cell in cells if isinstance(cell, Real) and isfinite(cell)]  # type: ignore[misc]


def classify(source: Columns) -> dict[int, str]:
    """Why each column that is no variable by default is not."""
    unfit = source.unfit()
    for at in [at for at, why in unfit.items() if why == TEXT]:
        texts = [
            cell for cell in source.label(at, slice(20)).tolist() if isinstance(cell, str) and cell != "NA"
        ]
        if texts and all(map(is_date, texts)):
            unfit[at] = DATES
    for at, name in enumerate(source.names or ()):
        if unfit.get(at) == EMPTY:
            continue
        if at not in unfit and _holds_dates(name, source, at):
            unfit[at] = DATES
        elif is_index_title(name):
            unfit[at] = unfit[at] if unfit.get(at) == DATES else ROW_NAMES
        elif (sure := _IDENTIFIER.fullmatch(name)) or _SERIAL.fullmatch(name):
            if at in unfit:
                unfit[at] = IDENTIFIER if sure else unfit[at]
            elif _are_whole(values := source.sample(at)) and (sure or len(set(values)) == len(values)):
                unfit[at] = IDENTIFIER
    return unfit


def common_unit(cells: Iterable[object]) -> str | None:
    """The unit, with the space before it, if all text is numbers with the same one: "12 kg", "7.5 kg"."""
    units = set()
    for cell in cells:
        if isinstance(cell, str) and cell.strip() not in ("", "NA"):
            units.add(match[1] if (match := _WITH_UNIT.fullmatch(cell.strip())) else None)
            if None in units or len(units) > 1:
                return None
    return units.pop() if units else None


def _measurements(source: Columns, unfit: Mapping[int, str]) -> dict[int, str]:
    """Columns of many numbers with one unit. A few would be levels, and a first column names the rows."""
    found = {}
    for at in (at for at, why in unfit.items() if why == TEXT and at):
        if common_unit(source.label(at, slice(20)).tolist()):
            cells = source.label(at).tolist()
            if (unit := common_unit(cells)) and len({cell for cell in cells if isinstance(cell, str)}) > 5:
                found[at] = unit
    return found


def _is_censored(source: Columns, at: int) -> bool:
    """Whether text is just numbers and cells such as "<LOD". Reading it as numbers then names such a cell."""
    for rows in (slice(20), slice(None)):
        texts = {cell.strip() for cell in source.label(at, rows).tolist() if isinstance(cell, str)} - {""}
        words = {text for text in texts if not _NUMBER.fullmatch(text)}
        if not all(map(limit_advice, words)):
            return False
    return 0 < len(words) < len(texts)


def _are_whole(values: Sequence[float]) -> bool:
    return all(value == round(value) for value in values)


def _holds_dates(name: str, source: Columns, at: int) -> bool:
    if name.lower() in _DATE_PARTS:
        return _are_whole(source.sample(at))
    # Such as 202401, 20240131, or a spreadsheet's count of days.
    return bool(_DATE.fullmatch(name)) and all(10_000 <= value < 100_000_000 for value in source.sample(at))


def _row_name_column(source: Columns, choice: ColumnChoice, unfit: Mapping[int, str]) -> str | None:
    """The label that best tells the rows apart. One that merely counts them is the last resort."""
    counter = None
    for kind in (ROW_NAMES, IDENTIFIER, TEXT, DATES):
        for name in (name for name, at in choice.labels.items() if unfit.get(at) == kind):
            sample = list(map(as_text, source.label(choice.labels[name], slice(SAMPLE_ROWS)).tolist()))
            if counts_rows(sample):
                counter = counter or name
            elif kind == ROW_NAMES or len(set(sample)) >= 0.95 * len(sample):
                return name
    return counter


def is_index_title(name: str) -> bool:
    """Whether a program made the title up, for row names that had none."""
    return bool(_ROW_NAMES.fullmatch(name))


def counts_rows(names: Sequence[str]) -> bool:
    return any(all(name == str(at) for at, name in enumerate(names, first)) for first in (0, 1))


def _date_orders(source: Columns, labels: Mapping[str, int]) -> tuple[dict[int, DateOrder], list[str]]:
    """How to read each column of dates that are text, and notes on those that leave a doubt."""
    found, notes = {}, []
    for name, at in labels.items():
        sample = source.label(at, slice(100))
        if sample.dtype.kind in "mM" or has_zone(sample.tolist()):
            continue
        orders = possible_orders(sample.tolist())
        if len(orders) == 2:
            orders = possible_orders(cells := source.label(at).tolist())
        if len(orders) == 1:
            found[at] = orders[0]
        elif orders and (order := monthly_order(cells)):
            found[at] = order
            notes.append(f"The dates in column {name!r} were taken to be a month apart.")
        elif orders:
            notes.append(
                f"The dates in column {name!r} may have the day or the month first, so they were kept as "
                "text. To use them as dates, write them as 2024-01-31."
            )
    return found, notes


def _scales(source: Columns, unfit: Mapping[int, str], options: ReadOptions) -> dict[int, tuple[str, ...]]:
    """The columns of ordered words, and those words. A stray word must not pass a column off as a label."""
    words, found = options.level_words, {}
    known = {word.casefold() for word in words}
    for at in (at for at, why in unfit.items() if why == TEXT and options.expect is None):
        texts = Counter(map(as_text, source.label(at, slice(SAMPLE_ROWS)).tolist())) if words else Counter()
        if texts and set(texts) <= {"", "NA"}:  # a question that was added later
            texts = Counter(map(as_text, source.label(at).tolist()))
        hits = sum(count for text, count in texts.items() if text.strip().casefold() in known)
        if hits and (len(texts) <= 2 * len(words) + 2 or 2 * hits >= texts.total() - texts[""]):
            found[at] = words
        elif (order := source.order(at)) and (
            options.levels is True or (options.columns is not None and isinstance(order[0], str))
        ):
            found[at] = tuple(as_text(level).strip() for level in order)
    return found


def plan_columns(
    source: Columns, options: ReadOptions, known: Mapping[int, str] | None = None
) -> ColumnChoice:
    """The part that each column plays, judged from `source`, which may be only the first rows.

    `known` gives, by position, reasons to set a column aside that its name and cells do not show.
    """
    source = source.with_limits(limits) if (limits := options.limit_spellings) else source
    unfit = classify(source) | dict(known or {})
    scales = _scales(source, unfit, options)
    unfit |= dict.fromkeys(scales, LEVELS)
    units = _measurements(source, unfit)
    censored = {at for at, why in unfit.items() if why == TEXT and _is_censored(source, at)}
    unfit = {at: why for at, why in unfit.items() if at not in units and at not in censored}
    choice = choose_columns(source.names, source.n_columns, unfit, options)
    levels = {name: scales[at] for name, at in choice.labels.items() if choice.set_aside[name] == LEVELS}
    choice = replace(choice, levels=levels, below_limit=limits)
    dated = {name: at for name, at in choice.labels.items() if unfit.get(at) == DATES}
    orders, notes = _date_orders(source, dated)
    notes += [
        f"Column {choice.header[at]!r} was read without its unit, {unit.strip()!r}."
        for at, unit in units.items()
        if at in choice.variables
    ]
    return replace(choice, naming=_row_name_column(source, choice, unfit), dates=orders, notes=tuple(notes))


def _label(source: Columns, at: int, order: DateOrder | None) -> Column:
    column = source.label(at)
    dates = None if order is None else as_dates(column.tolist(), order)
    return column if dates is None else dates


def _as_row_names(column: Column) -> Column:
    if column.dtype.kind not in "fO" or set(map(type, cells := column.tolist())) <= {str, int}:
        return column
    return np.array([cell if type(cell) in (str, int) else as_text(cell) for cell in cells], dtype=object)


def extract(source: Columns, choice: ColumnChoice, *, labels: bool = True) -> Table:
    """The table that `choice` picks."""
    source = source.with_limits(choice.below_limit) if choice.below_limit else source
    if choice.variables:
        halved, numbers = source.halved, source.numbers(choice.variables)
    else:
        halved, numbers = source.halved, np.empty((len(source.label(min(choice.labels.values()))), 0))
    table = choice.outline(numbers)
    table.halved = source.halved - halved
    if choice.weights is not None:
        table.weights = dense(as_data(source.numbers([choice.weights])).cells())[:, 0].astype(float)
    if labels:
        table.row_names, naming = source.row_names, choice.naming
        if choice.labels:
            table.labels = LazyLabels(
                {
                    name: partial(_label, source, at, choice.dates.get(at))
                    for name, at in choice.labels.items()
                }
            )
        if naming is not None and table.row_names is None:
            table.row_names, table.named_by = _as_row_names(table.labels[naming]), naming
    return table


def tabulate(source: Columns, options: ReadOptions) -> Table:
    return extract(source, plan_columns(source, options))
