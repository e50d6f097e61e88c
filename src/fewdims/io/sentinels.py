"""Numbers that stand for a gap, such as -999, in data that is not text."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.arrays import with_gaps
from fewdims.io.chunking import chunks, is_sparse
from fewdims.io.disk import DiskArray
from fewdims.io.table import RowStream, Table


def without_sentinels(table: Table, sentinels: list[float]) -> Table:
    if not sentinels:
        return table
    if isinstance(table.values, RowStream | DiskArray):
        return replace(table, values=_Cleared(table, sentinels))
    return replace(table, values=_cleared(table.values, sentinels))


def _cleared(values: Any, sentinels: list[float]) -> Any:
    if is_sparse(values) and 0 not in sentinels:
        values = values.tocsr(copy=True)
        values.sum_duplicates()
        values.data = _cleared(values.data, sentinels)
        return values
    if not isinstance(values, np.ndarray):
        raise FewdimsError("na cannot be applied to this kind of data. Mark its gaps with NaN.")
    # Compared in the data's own precision: -9999.9 in float32 is not -9999.9 in float64.
    with np.errstate(over="ignore"):
        wanted = np.array(sentinels, values.dtype if values.dtype.kind == "f" else float)
    return with_gaps(values, np.isin(values, wanted[np.isfinite(wanted) | np.isinf(sentinels)]))


class _Cleared(RowStream):
    def __init__(self, table: Table, sentinels: list[float]) -> None:
        self._table, self._sentinels = table, sentinels
        self.n_columns, self.repeatable = table.n_columns, getattr(table.values, "repeatable", True)
        self.dtype = table.values.dtype if table.values.dtype.kind == "f" else np.dtype(float)

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        return (without_sentinels(chunk, self._sentinels) for chunk in chunks(self._table, labels))
