"""Row names: as text, for a whole table, and as the key that matches other values to its rows."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.files.chunking import chunks
from fewdims.files.names import as_text, listing
from fewdims.files.table import Column, Table
from fewdims.machine.arrays import is_dask

if TYPE_CHECKING:
    from pandas import Index


def row_index(pieces: Iterable["Index | Column | None"]) -> "Index | None":
    """Join the row names of a table's chunks, if they have any."""
    import pandas as pd

    parts = [part if isinstance(part, pd.Index) else pd.Index(part) for part in pieces if part is not None]
    return parts[0].append(parts[1:]) if parts else None


def frame_index(data: object) -> "Index | None":
    """Give the index of a pandas or Dask frame. Its columns share that, even where one names the rows."""
    framed = _is_pandas(data, "DataFrame") or (is_dask(data) and hasattr(data, "columns"))
    return getattr(data, "index", None) if framed else None


def aligned(values: object, table: Table, index: "Index | None", option: str) -> Column:
    """Put values in the order of a table's rows. `index` is that of the frame that it was read from.

    A Series or a mapping is matched by name, and may hold more rows. Anything else goes by position, as does
    a Series for rows that have no names, or one with the default index if that does not number the rows.
    """
    if not (isinstance(values, Mapping) or _is_pandas(values, "Series")):
        return np.asarray(values)
    import pandas as pd

    series = pd.Series(dict(values) if isinstance(values, Mapping) else values)
    given, numbers = series.index, pd.RangeIndex(len(series))
    numbered = given.equals(numbers) and given.name is None
    if not table.data.repeatable:
        if numbered:
            return np.asarray(series)
        raise FewdimsError(
            f"{option} has row names, and batches that are read once cannot be matched to them. "
            "Make it a column of the batches, or pass an array to match by position."
        )
    levels = [str(name) for name in given.names if name is not None]
    in_columns = len(levels) == given.nlevels and set(levels) <= set(table.set_aside)
    variables = [level for level in levels if level in (table.names or ())]
    if variables and not set(variables) <= set(map(str, _level_names(index))):
        raise FewdimsError(
            f"{option} is indexed by {listing(variables, 3)}, which the fit takes as a variable. "
            "Exclude that to match the rows by it, or pass an array to match by position."
        )
    if in_columns:  # the index says which columns name the rows
        names, index = _labels(table, levels), None
    elif index is not None and is_dask(index):
        index = index.compute()
        names = None if numbered or index.equals(pd.RangeIndex(len(index))) else index
    else:
        names = None if numbered else row_index(piece.row_names for piece in chunks(table, labels=True))
    if in_columns and names is not None:
        keys = [names]
    elif index is None and table.source is not None:
        keys = [names, numbers]  # pandas would have numbered the rows of the file
    else:
        keys = [index, names] if given.name is None else [names, index]
    for rows in keys:
        if rows is None or (_restarts(rows) and not rows.equals(given)):
            continue
        if (places := _places(rows, given)).min(initial=0) >= 0:
            if numbered and len(places) == len(series) and not rows.equals(given):
                raise FewdimsError(
                    f"{option} has the default index, and the rows have its numbers in another order. "
                    "Pass series.loc[frame.index] to match by number, or an array to match by position."
                )
            return np.asarray(series)[places]
    if names is None and table.source and given.dtype.kind == "i" and not given.is_monotonic_increasing:
        raise FewdimsError(
            f"{option} has row numbers out of order, and the rows of {table.source} have none to match. "
            "Put it in their order, and pass it as an array."
        )
    if names is None and isinstance(values, Mapping) and not numbered:
        raise FewdimsError(
            f"{option} is a mapping, and the rows have no names to match. Pass an array to match by position."
        )
    if names is None:
        return np.asarray(series)
    if _restarts(names):
        raise FewdimsError(
            f"{option} is matched to the rows by name, but their numbers repeat, as after pandas.concat. "
            "Give the rows names of their own, or pass an array to match by position."
        )
    if not given.is_unique:
        repeated = [as_text(name) for name in given[given.duplicated()].unique()]
        raise FewdimsError(f"{option} is matched to the rows by name, and repeats {listing(repeated, 3)}.")
    absent = [as_text(name) for name in names[_places(names, given) < 0]]
    raise FewdimsError(
        f"{option} is matched to the rows by name, and lacks {len(absent):,} of their {len(names):,} names: "
        f"{listing(absent, 3)}. Add those, or pass an array to match by position."
    )


def _level_names(index: "Index | None") -> Iterable[object]:
    """A Dask index has only one."""
    return () if index is None else [index.name] if is_dask(index) else index.names


def _labels(table: Table, levels: list[str]) -> "Index | None":
    """Give these label columns as an index, if the table has them."""
    import pandas as pd

    found = (row_index(piece.labels.get(level) for piece in chunks(table, labels=True)) for level in levels)
    columns = [
        column.rename(level) for column, level in zip(found, levels, strict=True) if column is not None
    ]
    if len(columns) < len(levels):
        return None
    return columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)


def _restarts(rows: "Index") -> bool:
    """Whether these are the row numbers of several tables put together, which name nothing."""
    return rows.dtype.kind == "i" and rows.name is None and not rows.is_unique


def _places(rows: "Index", given: "Index") -> NDArray[np.intp]:
    """Give the position of each row among the given names, or -1."""
    import pandas as pd

    if rows.equals(given):
        return np.arange(len(rows))
    if rows.dtype != given.dtype or rows.dtype == object:  # a file's 7 or 2020-01-31 may be text or not
        rows, given = (pd.Index([as_text(name) for name in index]) for index in (rows, given))
        if rows.equals(given):
            return np.arange(len(rows))
    return np.asarray(given.get_indexer(rows)) if given.is_unique else np.full(len(rows), -1)


def _is_pandas(value: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))
