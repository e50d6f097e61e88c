"""A sample sheet: more labels for a table's rows, joined to them by name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewdims.errors import FewdimsError, warn
from fewdims.files.chunking import chunks, gather, joined_labels
from fewdims.files.columns import counts_rows, is_index_title
from fewdims.files.names import ROW_NAME, as_text, listing, natural_key, unique_names
from fewdims.files.reading import read
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.files.written import as_written
from fewdims.machine.arrays import Positions


@dataclass(frozen=True)
class SampleSheet:
    title: str
    columns: Mapping[str, Column]


def read_sheet(sheet: object) -> SampleSheet:
    """Read a file or a data frame whose columns are all labels."""
    title = Path(sheet).name if isinstance(sheet, str | os.PathLike) else None
    if hasattr(sheet, "to_frame"):  # a Series
        sheet = sheet.to_frame()
    if not (title or hasattr(sheet, "columns")):
        raise FewdimsError(f"labels must be a file or a data frame, not {type(sheet).__name__}.")
    table = gather(read(sheet, ReadOptions(categorical="*", header=True if title else None)))
    heading = as_text(getattr(getattr(sheet, "index", None), "name", None)) or ROW_NAME
    index = {} if table.row_names is None or table.named_by else {heading: np.asarray(table.row_names)}
    return SampleSheet(title or "the sample sheet", index | dict(table.labels))


def with_sheet(table: Table, sheet: SampleSheet) -> Table:
    """Add the sheet's columns to the labels. A row that it lacks gets gaps, and is named in a warning."""
    title, columns = sheet.title, dict(sheet.columns)
    own, key, rows, keys = _best_keys(table, columns, title)
    places = _places(rows, keys, columns, title)
    del columns[key]
    columns.pop(ROW_NAME, None)
    notes = []
    if absent := [row or "(no name)" for row, at in zip(rows, places, strict=True) if at < 0]:
        notes.append(f"Not in {title} ({len(absent):,} of {len(rows):,} rows): {listing(absent, 20)}.")
    if spare := sorted(set(keys) - {"", *rows}, key=natural_key):
        notes.append(f"In {title}, but not in the data: {listing(spare, 20)}.")
    if absent:
        warn(" ".join(notes))
    taken = list(dict.fromkeys([*(table.names or ()), *table.set_aside, *table.labels]))
    names = unique_names([*taken, *columns])[len(taken) :]
    labels = {name: _taken(column, places) for name, column in zip(names, columns.values(), strict=True)}
    joined = f"Joined {title} to the rows by its column {key!r}{f' and their {own!r}' * (own != ROW_NAME)}."
    return replace(
        table,
        labels={**table.labels, **labels},
        notes=(*table.notes, joined, *notes),
    )


def _texts(column: Column) -> list[str]:
    return [as_text(cell).strip() for cell in as_written(np.asarray(column), typed=False)]


def _best_keys(
    table: Table, columns: Mapping[str, Column], title: str
) -> tuple[str, str, list[str], list[str]]:
    """Find what names the rows in the table and in the sheet, and give the two titles and the two lists.

    The table's key is its row names, or else a label that the sheet has too. Row names that are whole numbers
    may be left over from sorting, so they yield to a shared label that tells the sheet's lines apart.
    """
    parts: dict[str, list[Column]] = {}
    for chunk in chunks(table, labels=True):
        if chunk.row_names is not None:
            names = chunk.labels[chunk.named_by] if chunk.named_by else chunk.row_names
            parts.setdefault(ROW_NAME, []).append(names)
        for name in columns:
            if name in chunk.labels and name != ROW_NAME:
                parts.setdefault(name, []).append(chunk.labels[name])
    if not parts:
        raise FewdimsError(
            f"labels: the rows have no names to match with {title}. Add a column of names to the "
            "data or, if the names are numbers, give it the same title in both files and exclude it."
        )
    texts = {name: _texts(column) for name, column in columns.items()}
    owned = {own: _texts(joined_labels(pieces)) for own, pieces in parts.items()}
    heading = table.named_by or as_text(getattr(table.row_names, "name", None))
    titled = None if is_index_title(heading) else heading
    shared = [name for name in owned if not is_index_title(name)]
    numbered = ROW_NAME in owned and not titled and all(map(str.isdecimal, owned[ROW_NAME]))
    sure = [name for name in shared if numbered and len(set(texts[name])) == len(texts[name])]
    for own in dict.fromkeys([*sure, *owned]):
        key = _key_of_names(owned[own], titled, texts, title) if own == ROW_NAME else own
        if key is not None and set(owned[own]).intersection(texts[key]) - {""}:
            return own, key, owned[own], texts[key]
    rows, first = next(iter(owned.values())), next(iter(texts.values()))
    turned = any(set(table.names or ()).intersection(keys) for keys in texts.values())
    advice = " It names the data's columns, so add --transpose (transpose=True in Python)." * turned
    raise FewdimsError(
        f"labels: {title} names none of the rows. Those are {listing(rows, 3)}, "
        f"and it has {listing(first, 3)}.{advice}"
    )


def _key_of_names(
    rows: Sequence[str], titled: str | None, texts: Mapping[str, list[str]], title: str
) -> str | None:
    """Give the sheet's column with the title of the row names, or else the only one that could hold them."""
    known = set(rows) - {""}
    found = {name: [cell for cell in cells if cell in known] for name, cells in texts.items()}
    if titled:
        if same := [name for name in found if found[name] and name.casefold() == titled.casefold()]:
            return titled if titled in same else same[0]
        # The numbers that R and pandas give to lines are no match for an identifier.
        found = {
            name: found[name] for name in found if not (is_index_title(name) and counts_rows(texts[name]))
        }
    hits = {name: len(set(cells)) for name, cells in found.items() if cells}
    if not hits:
        return None
    key = max(hits, key=hits.__getitem__)
    for name, count in hits.items():
        rival = 2 * count > hits[key] and (count == len(found[name]) or count == hits[key])
        if rival and any(a != b and a in known for a, b in zip(texts[name], texts[key], strict=True)):
            raise FewdimsError(
                f"labels: in {title}, both {key!r} and {name!r} hold the names of the rows, in different "
                "orders. Remove the wrong one, or give the right one the same title in the data."
            )
    return key


def _places(rows: Sequence[str], keys: Sequence[str], columns: Mapping[str, Column], title: str) -> Positions:
    """Give each row's line of the sheet, or −1. A name may come twice only with the same labels."""
    lines: dict[str, int] = {}
    wanted = set(rows) - {""}
    for at, key in enumerate(keys):
        if key in wanted and (first := lines.setdefault(key, at)) != at:
            for name, column in columns.items():
                if name != ROW_NAME and as_text(column[first]) != as_text(column[at]):
                    raise FewdimsError(
                        f"labels: {title} has {key!r} twice, with different {name!r}. Remove one."
                    )
    return np.array([lines.get(row, -1) for row in rows], dtype=np.intp)


def _taken(column: Column, places: Positions) -> Column:
    values = np.asarray(column)[places]
    if (absent := places < 0).any():
        values = values if values.dtype.kind in "fMm" else values.astype(object)
        values[absent] = None  # NumPy makes it NaN or NaT
    return values
