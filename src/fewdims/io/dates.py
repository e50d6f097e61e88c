"""Dates that are written as text."""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: f"{number:02}" for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_TIME = (
    r"(?:,?[ T](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,9})?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
# Patterns are compiled on first use, since most tables have no dates.
_PATTERNS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?|[a-z]{{3,9}})[-/.](?P<day>\d\d?){_TIME}",
    rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{{4}}){_TIME}",
    rf"(?P<day>\d\d?)(?:\. ?|[-/ ](?=[a-z]))(?P<month>\d\d?|[a-z]{{3,9}})[-/. ] ?(?P<year>\d{{4}}){_TIME}",
    rf"(?P<month>[a-z]{{3,9}})\.?[- ](?:(?P<day>\d\d?),?[- ])?(?P<year>\d{{4}}){_TIME}",
    r"(?P<year>[12]\d{3})[-/m]?(?P<month>\d\d)(?P<day>\d\d)?",
)
_DATE_OR_TIME = r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d"
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"


class DateOrder(Enum):
    """Which of the first two numbers in 01/02/2024 is the day."""

    DAY_FIRST = auto()
    MONTH_FIRST = auto()


def is_date(text: str) -> bool:
    """Whether text looks like a date or a time of day."""
    if not re.search(r"\d\d", text) or text.isdecimal():
        return False
    return bool(re.fullmatch(_DATE_OR_TIME, text)) or _iso(text, DateOrder.DAY_FIRST) is not None


def _iso(text: str, order: DateOrder) -> str | np.datetime64 | None:
    if re.fullmatch(r"[345]\d{4}", text):  # a spreadsheet's count of days; other epochs give smaller counts
        return np.datetime64("1899-12-30") + np.timedelta64(int(text), "D")
    match = next(filter(None, (re.fullmatch(pattern, text, re.IGNORECASE) for pattern in _PATTERNS)), None)
    if match is None:
        return None
    parts = {name: part.lower() for name, part in match.groupdict().items() if part}
    day, month = parts.get("day", "1"), parts.get("month", "")
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order is DateOrder.DAY_FIRST else -1]
    if not month.isdecimal() and month not in _MONTH_NUMBERS:
        return None
    date = f"{parts['year']}-{_MONTH_NUMBERS.get(month, month):0>2}-{day:0>2}"
    if "hour" not in parts:
        return date
    hour = int(parts["hour"]) % 12 + 12 * (parts["half"] == "pm") if "half" in parts else int(parts["hour"])
    moment = f"{date}T{hour:02}{parts['rest'][:13]}"
    if "sign" not in parts:
        return moment
    ahead = (60 * int(parts["hours"]) + int(parts.get("minutes", 0))) * int(parts["sign"] + "1")
    return np.datetime64(moment) - np.timedelta64(ahead, "m")


def _texts(cells: Sequence[object]) -> list[str]:
    return ["" if cell is None or str(cell) in ("nan", "<NA>", "NA") else str(cell) for cell in cells]


def as_dates(cells: Sequence[object], order: DateOrder) -> NDArray[np.datetime64] | None:
    """The cells as dates, with NaT for gaps and zoned times in UTC; None unless every one is a date."""
    texts, plain = _texts(cells), re.compile(_ISO).fullmatch
    try:
        known = {
            text: text if not text or plain(text) else _iso(text.strip().removesuffix(".0"), order)
            for text in set(texts)
        }
        if None in known.values():
            return None
        dates = np.array([known[text] for text in texts], "datetime64")
    except ValueError:  # such as the 31st of February
        return None
    unit = np.datetime_data(dates.dtype)[0]
    return dates.astype(f"datetime64[{ {'generic': 'D', 'm': 's', 'ms': 'us'}.get(unit, unit) }]")


def possible_orders(cells: Sequence[object]) -> list[DateOrder]:
    """The readings under which all cells are dates. Two that give the same dates count as one."""
    texts = list(set(_texts(cells)) - {""})
    if all(re.fullmatch(r"\d{4}[-/]\d\d", text) and int(text[5:]) == int(text[2:4]) + 1 for text in texts):
        return []  # seasons, such as 2001-02
    readings = {order: dates for order in DateOrder if (dates := as_dates(texts, order)) is not None}
    if len(readings) == 2 and np.array_equal(readings[DateOrder.DAY_FIRST], readings[DateOrder.MONTH_FIRST]):
        return [DateOrder.DAY_FIRST]
    return list(readings)


def monthly_order(cells: Sequence[object]) -> DateOrder | None:
    """The reading under which dates are every month in turn for over a year, as in 1/1/2000, 2/1/2000, ..."""
    for order in DateOrder:
        if (dates := as_dates(cells, order)) is not None:
            steps = np.diff(np.unique(dates[~np.isnat(dates)])) / np.timedelta64(1, "D")
            if len(steps) >= 12 and 28 <= steps.min() <= steps.max() <= 31:
                return order
    return None
