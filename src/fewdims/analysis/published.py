"""An analysis of a published correlation or covariance matrix, which has no rows behind it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fewdims.analysis.components import ratio
from fewdims.analysis.training import Training
from fewdims.data.cells import dense
from fewdims.errors import FewdimsError
from fewdims.files.table import Table
from fewdims.fitting import from_covariance
from fewdims.machine.arrays import Floats
from fewdims.model import Model

_FEWEST_VARIABLES, _MOST_VARIABLES = 3, 1000
_MATRIX_OPTIONS = {"n_components", "scale", "whiten", "ddof", "retain", "solver"}


@dataclass(frozen=True, kw_only=True)
class Published(Training):
    matrix: Floats
    names: tuple[str, ...] | None
    n_samples: int

    has_rows = False

    def fit(self, **changes: object) -> Model:
        given: dict[str, Any] = {**self.options, **changes}
        options = {name: given[name] for name in given.keys() & _MATRIX_OPTIONS}
        return from_covariance(self.matrix, n_samples=self.n_samples, feature_names=self.names, **options)

    def correlations(self, **changes: str) -> Floats:
        spreads = np.sqrt(self.matrix.diagonal())
        return ratio(self.matrix, np.outer(spreads, spreads))

    def require_rows(self) -> NoReturn:
        raise FewdimsError(
            "This analysis is of a matrix, and has no rows. Scores, outliers, intervals, cross-validation "
            "and the report need the data itself; the summary and the tables of variables do not."
        )

    def chunks(self, labels: bool = False) -> Iterator[Table]:
        self.require_rows()

    def data(self) -> NoReturn:
        self.require_rows()


def published(table: Table, options: Mapping[str, Any], n_samples: int | None) -> Published | None:
    """Take a table as a matrix if `n_samples` is given. Without it, refuse what is plainly correlations."""
    if n_samples == 0:
        return None
    found = _correlations_in(table)
    if n_samples is None:
        if found is None:
            return None
        raise FewdimsError(
            f"This looks like a correlation matrix of {len(found[0]):,} variables. If it is one, say how "
            "many rows it came from with --n-samples (n_samples= in Python). Give 0 if its lines are data."
        )
    if table.weights is not None or options.get("robust") or not options.get("center", True):
        raise FewdimsError("A matrix has no rows to weigh, leave out or leave uncentred. Drop that option.")
    matrix, names = found or (np.asarray(dense(table.values), np.float64), table.names)
    if matrix.shape[0] == matrix.shape[1]:
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    options = {**options, "scale": True} if found else options
    return Published(table, options, matrix=matrix, names=names, n_samples=n_samples)


def _correlations_in(table: Table) -> tuple[Floats, tuple[str, ...] | None] | None:
    """Find a matrix as papers print it: perhaps a triangle, with numbered columns or a blank diagonal."""
    height, width = table.data.n_rows, table.n_columns
    if height is None or not 0 <= height - width <= 1 or not _FEWEST_VARIABLES <= width <= _MOST_VARIABLES:
        return None
    if (corner := table.data.preview(2)) is not None and (np.abs(corner[1:]) > 1.001).any():
        return None
    matrix, names = np.array(dense(table.values), np.float64), table.names
    labels = None if table.row_names is None else tuple(map(str, table.row_names))
    if names is None or all(name.strip("().").isdecimal() for name in names):
        names = labels
    if height > width and np.array_equal(matrix[0], np.arange(1, width + 1)):
        matrix, names = matrix[1:], labels and labels[1:]
    elif height > width:  # a column that held only the diagonal's dash was set aside as empty
        matrix, names = np.insert(matrix, width if np.isnan(matrix[0]).all() else 0, np.nan, axis=1), labels
    if np.isnan(matrix.diagonal()).all():
        np.fill_diagonal(matrix, 1.0)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    sizes = np.abs(matrix)
    plain = (
        np.allclose(matrix.diagonal(), 1) and np.allclose(matrix, matrix.T, atol=1e-6) and sizes.max() < 1.001
    )
    return (matrix, names) if plain and ((sizes > 0) & (sizes < 0.999)).any() else None
