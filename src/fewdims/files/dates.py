"""Dates that are written as text."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from fewdims.files.names import as_text

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: f"{number:02}" for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_DAY_AND_TIME = r"(?m)^([^:\n]*)$|^(.*?),?[ T](\d\d?:.*)$"
_TIME = r"(?i)(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|([-+])(\d\d):?(\d\d)?)?"
_ZONE = r"(?im):\d\d(\.\d+)? ?([ap]m)? ?(z|utc|[-+]\d\d:?(\d\d)?)$"
# Patterns are compiled on first use, since most tables have no dates.
_PATTERNS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]{3,9})[-/.](?P<day>\d\d?)",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<day>\d\d?)(?:\. ?|[-/ ](?=[a-z]))(?P<month>\d\d?|[a-z]{3,9})[-/. ] ?(?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.?[- ](?:(?P<day>\d\d?),?[- ])?(?P<year>\d{4})",
    r"(?P<year>[12]\d{3})[-/m]?(?P<month>\d\d)(?P<day>\d\d)?",
)
_DATE_OR_TIME = r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d"
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_ISO = r"0000-00-00([ T]00:00(:00(\.0+)?)?)?"


class DateOrder(Enum):
    """Which of the first two numbers in 01/02/2024 is the day."""

    DAY_FIRST = auto()
    MONTH_FIRST = auto()


def is_date(text: str) -> bool:
    """Whether text looks like a date or a time of day."""
    if not re.search(r"\d\d", text) or text.isdecimal():
        return False
    return bool(re.fullmatch(_DATE_OR_TIME, text)) or as_dates([text], DateOrder.DAY_FIRST) is not None


def has_zone(cells: Sequence[object]) -> bool:
    """Whether any cell is a time with a zone, which NumPy's dates cannot hold."""
    return bool(re.search(_ZONE, "\n".join(_texts(cells))))


def _day(text: str, order: DateOrder) -> np.datetime64:
    if not text:
        return np.datetime64("NaT", "D")
    if re.fullmatch(r"[345]\d{4}", text):  # a spreadsheet's count of days; other epochs give smaller counts
        return np.datetime64("1899-12-30") + np.timedelta64(int(text), "D")
    match = next(filter(None, (re.fullmatch(pattern, text.lower()) for pattern in _PATTERNS)), None)
    if match is None:
        raise ValueError(text)
    parts = match.groupdict()
    day, month = parts.get("day") or "1", parts.get("month", "")
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order is DateOrder.DAY_FIRST else -1]
    return np.datetime64(f"{parts['year']}-{_MONTH_NUMBERS.get(month, month):0>2}-{day:0>2}")


def _microseconds(text: str) -> int:
    """Since midnight, in UTC if the time has a zone."""
    match = re.fullmatch(_TIME, text or "0:00")
    if match is None or int(match[1]) > 24:
        raise ValueError(text)
    hour, minute, second, half, sign, hours_ahead, minutes_ahead = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
    ahead = (60 * int(hours_ahead) + int(minutes_ahead)) * (-1 if sign == "-" else 1)
    return round(1e6 * (60 * (60 * hours + int(minute) - ahead) + float(second)))


def _texts(cells: Sequence[object]) -> list[str]:
    texts = [cell if type(cell) is str else as_text(cell) for cell in cells]
    return ["" if text == "NA" else text for text in texts] if "NA" in texts else texts


def as_dates(cells: Sequence[object], order: DateOrder) -> NDArray[np.datetime64] | None:
    """The cells as dates, with NaT for gaps and zoned times in UTC; None unless every one is a date."""
    lines = "\n".join(texts := _texts(cells))
    unit = "D" if ":" not in lines else "us" if "." in lines and re.search(r":\d\d\.", lines) else "s"
    try:
        shapes = set(lines.translate(_DIGITS_TO_ZERO).split("\n")) - {""}
        if all(re.fullmatch(_ISO, shape) for shape in shapes):
            return np.array(texts, f"datetime64[{unit}]")
        if len(parts := re.findall(_DAY_AND_TIME, lines)) != len(texts):
            return None
        # Days and times repeat far more than their pairs, so each is parsed once.
        day, time = cache(partial(_day, order=order)), cache(_microseconds)
        days = np.array([day(alone or first) for alone, first, _ in parts], "datetime64[D]")
        times = np.array([time(part[2]) for part in parts], "timedelta64[us]")
    except ValueError:  # such as the 31st of February
        return None
    return np.asarray(days + times, f"datetime64[{unit}]")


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
