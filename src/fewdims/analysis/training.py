"""The rows behind an analysis. Every further pass over them, and every side fit, goes through here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fewdims.data import Data
from fewdims.data.cells import dense
from fewdims.files.chunking import chunks
from fewdims.files.table import Table
from fewdims.fitting import covariance, fit
from fewdims.machine.arrays import Floats, Positions, to_host
from fewdims.missing.locations import complete_rows
from fewdims.model import Model

if TYPE_CHECKING:
    from pandas import Index


@dataclass(frozen=True)
class Training:
    """A table, and how it was fitted."""

    table: Table
    options: Mapping[str, Any] = field(default_factory=dict)  # keywords of `fit`
    frame_index: "Index | None" = None  # of the pandas frame that the table was read from
    whole: "Training | None" = None  # of a robust fit: the same before the rows left out lost their weight

    has_rows: ClassVar[bool] = True

    def require_rows(self) -> None:
        """Refuse if there are none."""

    def without(self, rows: Sequence[int] | Positions) -> "Training":
        """An ordinary fit of all rows but these."""
        whole = replace(self, options={**self.options, "robust": False})
        if not len(rows):
            return replace(whole, whole=whole)
        weights = np.concatenate([chunk.weights for chunk in self.chunks()])
        weights[np.asarray(rows)] = 0
        return replace(whole, table=replace(self.table, weights=weights), whole=whole)

    @property
    def counts(self) -> bool:
        """Whether a weight stands for that many independent rows."""
        return bool(self.options.get("counts"))

    @property
    def _drops_gaps(self) -> bool:
        return self.options.get("missing") == "drop"

    def fit(self, **changes: object) -> Model:
        return fit(self.table, **{**self.options, **changes})

    def correlations(self, **changes: str) -> NDArray[np.floating]:
        given = {**self.options, **changes}
        options: dict[str, Any] = {name: given[name] for name in given.keys() & {"ddof", "missing", "counts"}}
        return to_host(covariance(self.table, scale=True, **options))

    def chunks(self, labels: bool = False) -> Iterator[Table]:
        """Yield chunks that all have weights, with 0 for a row that the fit dropped."""
        for chunk in chunks(self.table, labels=labels):
            values = chunk.values
            weights = np.ones(values.shape[0]) if chunk.weights is None else np.asarray(chunk.weights, float)
            if self._drops_gaps:
                weights = weights * ~np.isnan(np.asarray(values.sum(axis=1)).ravel())
            yield replace(chunk, weights=weights)

    def data(self) -> Data:
        data = self.table.weighted()
        return data.changed(complete_rows) if self._drops_gaps else data


def plain_scores(model: Model, data: object) -> NDArray[np.floating]:
    """Project rows without whitening them."""
    return np.asarray((replace(model, whiten=False) if model.whiten else model).transform(data))


def cells(chunk: Table, rows: NDArray[np.intp], columns: slice = slice(None)) -> Floats:
    """Copy part of a chunk into a dense array of its own."""
    values = (chunk.values if columns == slice(None) else chunk.values[:, columns])[rows]
    return np.asarray(dense(values), dtype=np.float64)
