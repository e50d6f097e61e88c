"""JSON and JSON Lines: records, lists of rows or of columns, and the layouts that pandas writes."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.arrays import ArrayColumns
from fewdims.files.columns import tabulate
from fewdims.files.names import ROW_NAME, flag, listing, unique_names
from fewdims.files.sources import FileError, NoRowsError, Source, check_claim
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.files.text.notation import GAPS

MAX_DEPTH = 32

_GROWTH = 10  # of text that becomes Python objects
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?")  # not a code such as 007, nor a long key
_SPACE = re.compile(r"\s*")

Cells = Sequence[object]


def read_json(source: Source, options: ReadOptions, memory: int) -> Table:
    source = source.unpacked()
    check_claim(_GROWTH * source.size, source.name)
    with source.open() as (handle, _):
        stored = handle.read()
    try:
        documents = list(_documents(text := stored.decode(options.encoding or json.detect_encoding(stored))))
    except (UnicodeError, LookupError) as error:
        raise FileError(f"{source.name}: {error}. Name its encoding with {flag('encoding')}.") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"{source.name} is damaged, or is not JSON: {error}. Correct it there.") from None
    lines = len(documents) != 1 or (source.suffix in (".jsonl", ".ndjson") and not _is_rows(documents[0]))
    content, notes = (documents, []) if lines else _unwrapped(documents[0], options.sheet)
    if isinstance(
        content, dict
    ):  # its keys are rows or columns, and the parser keeps only the last of a name
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    names, columns = _columns(content, source.name)
    if isinstance(content, dict) and _may_be_turned(content):
        notes.append(
            f"The outer keys were taken as the columns. If they are the rows, use {flag('transpose')}."
        )
    if not columns or not columns[0]:
        raise NoRowsError(f"{source.name} has no rows.")
    gaps = {"", *options.gap_spellings}
    arrays = [_typed(cells, gaps) for cells in columns]
    table = tabulate(ArrayColumns(arrays, unique_names(names) if names else None), options)
    return replace(table, notes=(*notes, *table.notes))


def _documents(text: str) -> Iterator[object]:
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        document, end = decoder.raw_decode(text, space.end())
        yield document


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise FewdimsError(f"an object has the key {repeated[0]!r} more than once. Rename or delete one.")


def _is_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _unwrapped(document: object, wanted: str | int | None) -> tuple[object, list[str]]:
    """The list of rows in an answer such as {"status": "ok", "results": [...]}, and a note of the rest."""
    if not isinstance(document, dict) or (wanted is None and {"columns", "data"} <= document.keys()):
        return document, []
    parts = dict(_flattened(document))
    tables = [key for key, value in parts.items() if _is_rows(value)]
    if wanted is None and "data" in tables:
        tables = ["data"]
    if not tables and wanted is None:
        return document, []
    if wanted not in tables and (wanted is not None or len(tables) > 1):
        raise FewdimsError(f"it has rows under {listing(tables) or 'no key'}. Name one with {flag('sheet')}.")
    key = tables[0] if wanted is None else str(wanted)
    others = [other for other in parts if other != key]
    return parts[key], [f"Read the rows under {key!r}, and left out {listing(others)}."] if others else []


def _flattened(
    record: Mapping[str, object], prefix: str = "", depth: int = 0
) -> Iterator[tuple[str, object]]:
    if depth > MAX_DEPTH:
        raise FewdimsError(f"its objects are nested more than {MAX_DEPTH} deep. Flatten them.")
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def _columns(content: Any, name: str) -> tuple[Sequence[str] | None, list[Cells]]:
    """The names, if there are any, and the cells of each column."""
    if isinstance(content, list) and all(isinstance(row, dict) for row in content):
        return _of_records(content, name)
    if isinstance(content, list) and all(isinstance(row, list) for row in content):
        headed = len(content) > 1 and all(
            type(cell) is str and not _NUMBER.fullmatch(cell) for cell in content[0]
        )
        return content[0] if headed else None, [cells[headed:] for cells in _transposed(content)]
    if isinstance(content, dict):
        if _is_rows(content.get("data")) and isinstance(content.get("columns"), list):  # orient="split"
            names, columns = content["columns"], _columns(content["data"], name)[1]
            index = content.get("index")
            if isinstance(index, list) and index != list(range(len(index))):
                names, columns = [ROW_NAME, *names], [index, *columns]
            if len(names) == len(columns) and len(set(map(len, columns))) == 1:
                return names, columns
        elif all(isinstance(cells, list) for cells in content.values()):
            if len(set(map(len, content.values()))) <= 1:
                return list(content), list(content.values())
        elif all(isinstance(cells, dict) for cells in content.values()):
            return _of_keyed(content, name)
    raise FileError(
        f"{name} is JSON, but holds no table. Save a list of records, such as "
        '[{"a": 1, "b": 2}, ...], or one record on each line.'
    )


def _transposed(rows: Sequence[Cells]) -> list[Cells]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise FewdimsError(f"row {number:,} has {len(row):,} values, and row 1 has {len(rows[0]):,}.")
    return list(zip(*rows, strict=True))


def _are_records(content: dict[str, dict[str, object]]) -> bool:
    """Whether the inner objects are rows. In doubt they are columns, as in pandas."""
    inner = next(iter(content.values()))
    if all(map(str.isdecimal, inner)):
        return False
    kinds = (set(map(type, cells.values())) for cells in content.values())
    return all(map(str.isdecimal, content)) or all(str in kind and kind & {int, float} for kind in kinds)


def _may_be_turned(content: dict[str, Any]) -> bool:
    inner = next(iter(content.values()), None)
    keyed = all(isinstance(cells, dict) for cells in content.values())
    return bool(keyed and inner and not all(map(str.isdecimal, inner)) and not _are_records(content))


def _of_keyed(content: dict[str, dict[str, object]], name: str) -> tuple[Sequence[str], list[Cells]]:
    """Objects in an object."""
    if not _are_records(content):
        rows: dict[str, dict[str, object]] = {}
        for column, cells in content.items():
            for row, cell in cells.items():
                rows.setdefault(row, {})[column] = cell
        content = rows
    names, columns = _of_records(list(content.values()), name)
    if list(content) == list(map(str, range(len(content)))):
        return names, columns
    return [ROW_NAME, *names], [list(content), *columns]


def _of_records(records: Sequence[Mapping[str, object]], name: str) -> tuple[list[str], list[Cells]]:
    """A key that a record lacks is a gap. Lists of floats of one length, such as embeddings, are spread."""
    flat = [dict(_flattened(record)) for record in records]
    keys = dict.fromkeys(key for record in flat for key in record)
    check_claim(16 * len(keys) * len(flat), name)
    names: list[str] = []
    columns: list[Cells] = []
    for key in keys:
        cells: list[Any] = [record.get(key) for record in flat]
        present = [cell for cell in cells if cell is not None]
        if all(type(cell) is list for cell in present) and any(float in map(type, cell) for cell in present):
            if len(set(map(len, present))) > 1:
                raise FewdimsError(f"the lists under {key!r} differ in length. Leave them out of the file.")
            absent = [None] * len(present[0])
            names += [f"{key}[{at}]" for at in range(len(absent))]
            columns += _transposed([absent if cell is None else cell for cell in cells])
        else:
            names.append(key)
            columns.append(cells)
    return names, columns


def _typed(cells: Cells, gaps: set[str]) -> Column:
    """One column. Many services put their numbers in quotes."""
    kinds = set(map(type, cells))
    if kinds <= {float, type(None)}:
        return np.array(cells, dtype=float)
    if not kinds.isdisjoint((list, dict)):
        cells = [json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in cells]
    if str in kinds:
        words = {cell for cell in cells if isinstance(cell, str) and not _NUMBER.fullmatch(cell)}
        if all(word in gaps or word.casefold() in GAPS for word in words):
            cells = [
                None if cell in words else json.loads(cell) if isinstance(cell, str) else cell
                for cell in cells
            ]
        else:
            cells = [None if cell in gaps else cell for cell in cells]
    return np.array(cells, dtype=object)
