"""Filled cells back in the kind of container that they came from."""

import sys
from typing import Any

import numpy as np

from fewdims.io.chunking import is_sparse
from fewdims.io.foreign import is_dask
from fewdims.io.frames import PandasColumns, frame_columns
from fewdims.io.names import NameIndex
from fewdims.io.table import Table


def like_input(data: Any, table: Table, filled: Any) -> Any:
    """For a data frame, a copy in which only the columns that had gaps are replaced; else `filled`."""
    if is_sparse(data):
        return type(data)(filled)
    source = None if is_dask(data) or is_sparse(filled) else frame_columns(data)
    if source is None:
        return filled
    titles = source.names or [f"column {at + 1}" for at in range(source.n_columns)]
    index = NameIndex(titles)
    names = table.names or [title for title in titles if title not in table.set_aside]
    gappy = np.flatnonzero(np.isnan(table.values).any(axis=0))
    columns = {index.select(names[at], "columns")[0]: filled[:, at] for at in gappy}
    if isinstance(source, PandasColumns):
        frame = data.copy()
        for at, column in columns.items():
            frame.isetitem(at, sys.modules["pandas"].Series(column, index=data.index))
        return frame
    import narwhals

    frame = narwhals.from_native(data).lazy().collect()
    backend = frame.implementation
    series = [
        narwhals.new_series(frame.columns[at], column, backend=backend) for at, column in columns.items()
    ]
    return frame.with_columns(series).to_native()
