"""Column names: making them unique, and finding the ones that a user or a model asks for."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from numbers import Integral

import numpy as np

from fewdims.errors import FewdimsError

ROW_NAME = "row_name"  # what an unnamed first column is called


def positional_name(index: int) -> str:
    return f"column {index + 1}"


def as_text(value: object) -> str:
    """Write a label as it was typed: whole numbers without a point, days without a time, a gap as ""."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tuple):
        return " ".join(filter(None, map(as_text, value)))
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None) or value != value:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto")).replace("T", " ")
    if isinstance(value, datetime):
        wall = value.replace(tzinfo=None)
        return str(wall.date()) if wall.time() == time() else as_text(np.datetime64(wall))
    return str(value)


def unique_names(names: Iterable[object]) -> tuple[str, ...]:
    """Name the unnamed columns, and number the repeats as pandas does: x, x.1, x.2."""
    texts = ("" if name is None else str(name) for name in names)
    given = [text or (positional_name(index) if index else ROW_NAME) for index, text in enumerate(texts)]
    taken = set(given)
    if len(taken) == len(given):
        return tuple(given)
    repeats: dict[str, int] = {}
    for index, name in enumerate(given):
        if name not in repeats:
            repeats[name] = 0
            continue
        while given[index] in taken:
            repeats[name] += 1
            given[index] = f"{name}.{repeats[name]}"
        taken.add(given[index])
    return tuple(given)


def merged_names(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The variables of all parts. One that the first lacks goes after its neighbour in a part that has it."""
    names: list[str] = []
    for part in lists:
        known = NameIndex(names)
        run: list[str] = []
        following: dict[int, list[str]] = {}  # the new names that come after each known position
        leading = run
        for name in part:
            if (at := known.find(name)) is None:
                run.append(name)
            else:
                run = following.setdefault(at, [])
        names = leading + [each for at, name in enumerate(names) for each in (name, *following.get(at, ()))]
    return tuple(names)


def refuse_shuffled_positions(names: Sequence[str] | None) -> None:
    """For columns that are about to be matched by position."""
    if names and names[0].isdecimal():
        positions = list(map(str, range(len(names))))
        if list(names) != positions and set(names) == set(positions):
            raise FewdimsError(
                f"The columns are numbered out of order ({listing(names)}), and earlier data had no names. "
                "Sort them, or pass .to_numpy() to take them as they stand."
            )


def natural_key(name: str) -> list[int | str]:
    """Sorts part2 before part10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def are_letter_codes(words: Iterable[str]) -> bool:
    """Whether all are like EU and AS, among which NA may be a code and no gap."""
    return all(len(word) == 2 and word.isalpha() and word.isupper() for word in words)


def listing(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def column_listing(names: Sequence[str] | None, columns: Iterable[int]) -> str:
    return listing([positional_name(at) if names is None else names[at] for at in columns])


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class NameIndex:
    """Finds columns by name, forgiving case and spacing where only one column can be meant."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, int | None] = {}

    def find(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        if not self._loose:
            for index, key in enumerate(map(_loose, self.names)):
                self._loose[key] = None if key in self._loose else index
        return self._loose.get(_loose(name))

    def split(self, wanted: Sequence[str | int] | str | int) -> list[str | int]:
        """The items of `wanted`, with lists such as "a,b" taken apart unless a column has that name."""
        items: list[str | int] = []
        for item in [wanted] if isinstance(wanted, str | int | Integral) else wanted:
            if isinstance(item, str) and "," in item and self.find(item) is None:
                items += [part.strip() for part in item.split(",") if part]
            else:
                items.append(item)
        return items

    def select(self, wanted: Sequence[str | int] | str | int, option: str) -> list[int]:
        """The positions that the value of `columns`, `exclude` or `weights` stands for, without repeats."""
        items = self.split(wanted)
        if not (items and all(isinstance(item, bool | np.bool_) for item in items)):
            return list(dict.fromkeys(at for item in items for at in self._resolve(item, option)))
        if len(items) != len(self.names):
            raise FewdimsError(
                f"{option}: the mask has {len(items):,} entries, but there are {len(self.names):,} columns."
            )
        return [at for at, chosen in enumerate(items) if chosen]

    def has(self, item: str | int) -> bool:
        """Whether a name, a position, a range or a pattern stands for any column."""
        try:
            return bool(self._resolve(item, ""))
        except FewdimsError:
            return False

    def _one(self, item: str) -> int | None:
        index = self.find(item)
        if index is None and item.isdecimal() and 1 <= int(item) <= len(self.names):
            return int(item) - 1
        return index

    def _resolve(self, item: object, option: str) -> list[int]:
        if isinstance(item, Integral) and not isinstance(item, bool) and str(item) not in self._exact:
            if -len(self.names) <= int(item) < len(self.names):
                return [int(item) % len(self.names)]
            raise FewdimsError(f"{option}: there is no position {item} among {len(self.names):,} columns.")
        text = str(item)
        if (index := self._one(text)) is not None:
            return [index]
        for mark in ":-":
            first, last = (self._one(end) for end in text.partition(mark)[::2])
            if mark in text and first is not None and last is not None and first <= last:
                return list(range(first, last + 1))
        from difflib import get_close_matches
        from fnmatch import fnmatchcase

        if matches := [index for index, name in enumerate(self.names) if fnmatchcase(name, text)]:
            return matches
        close = get_close_matches(text, self.names[:2000], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(self.names, 20)}."
        raise FewdimsError(f"{option}: there is no column {text!r}. {hint}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def flag(option: str, value: str | int | None = None) -> str:
    """An option as a message names it, for the command and for Python."""
    dashed = option.replace("_", "-")
    if value is None:
        return f"--{dashed} ({option}= in Python)"
    if isinstance(value, bool):
        return f"--{'' if value else 'no-'}{dashed} ({option}={value} in Python)"
    typed = value if re.fullmatch(r"[-+\w]+\.?[-+\w]*", str(value)) else repr(value)
    return f"--{dashed} {typed} ({option}={value!r} in Python)"


def limit_advice(cell: str) -> str | None:
    """What to do about a cell that seems to lie below a limit of detection, and so is no gap."""
    if not re.match(r"(?i)[<≤]|(n\W?[dq]|bdl|bl?[oq][dlq]?|lo[dq]|trace)\b", cell.strip()):
        return None
    return f"If it is below a limit of detection, use {flag('below_limit', cell.strip()[:60])}."
