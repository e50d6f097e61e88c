"""Rows as a model sees them, one bounded chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import column_scales
from fewdims.errors import FewdimsError
from fewdims.gaps.sifting import complete_rows
from fewdims.io.chunking import chunks, is_sparse
from fewdims.io.table import Table
from fewdims.matrices import Matrix, as_matrix
from fewdims.model import Model


def plain_scores(model: Model, chunk: Any) -> NDArray[np.floating]:
    """Project rows without whitening them."""
    return np.asarray((replace(model, whiten=False) if model.whiten else model).transform(chunk))


def check_squares(model: Model) -> None:
    """Refuse data whose squared distances would overflow or vanish."""
    kind = np.finfo(model.axes.dtype)
    if not 1e7 * float(kind.tiny) ** 0.5 < model.total_deviation < 1e-4 * float(kind.max) ** 0.5:
        raise FewdimsError(
            f"Rows lie about {model.total_deviation:.0e} apart, and {kind.dtype} cannot hold the "
            "squares of such distances. Scale the data, or give it in other units."
        )


class TrainingRows:
    """The rows that a model was fitted on."""

    def __init__(self, table: Table, drop_gaps: bool) -> None:
        self.table, self.drop_gaps = table, drop_gaps

    def chunks(self, labels: bool = False) -> Iterator[Table]:
        """Yield chunks that all have weights, with 0 for a row that the fit dropped."""
        for chunk in chunks(self.table, labels=labels):
            values = chunk.values
            weights = np.ones(values.shape[0]) if chunk.weights is None else np.asarray(chunk.weights, float)
            if self.drop_gaps:
                weights = weights * ~np.isnan(np.asarray(values.sum(axis=1)).ravel())
            yield replace(chunk, weights=weights)

    def matrix(self) -> Matrix:
        matrix = as_matrix(self.table)
        return matrix.rebuilt(complete_rows) if self.drop_gaps else matrix


def dense(values: Any) -> NDArray[np.float64]:
    """Copy some rows into an array of their own."""
    return np.array(values.toarray() if is_sparse(values) else values, dtype=np.float64)


def standardised(model: Model, values: Any) -> NDArray[np.float64]:
    """Centre and scale some rows as the fit did. Gaps stay NaN."""
    return (dense(values) - model.origin) / column_scales(model)
