"""A model from a covariance matrix that someone else computed."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from fewdims.data.cells import dense
from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.fitting.incomplete import Completed
from fewdims.fitting.options import Options
from fewdims.fitting.steps import fit_completed
from fewdims.linalg.moments import Moments, power_of_two, scale_both_sides
from fewdims.linalg.operator import Operator
from fewdims.machine.arrays import Array, Floats, Precision, to_host
from fewdims.model import Model


def fit_published(
    table: Table, options: Options, n_samples: int, mean: Array, names: Sequence[str] | None
) -> Model:
    if not isinstance(n_samples, Integral) or n_samples <= max(1, options.ddof):
        raise FewdimsError(f"n_samples must be the number of rows behind the matrix, not {n_samples!r}.")
    given = dense(table.values)
    size = given.shape[1]
    labels = set(map(str, mean.index)) if hasattr(mean, "reindex") else None
    if table.names and type(mean).__name__ == "Series" and labels == set(table.names):
        mean = mean.rename(str)[list(table.names)]
    origin = np.zeros(size) if mean is None else to_host(mean).astype(np.float64)
    if origin.shape != (size,) or not np.isfinite(origin).all() or (names is not None and len(names) != size):
        raise FewdimsError(f"mean and feature_names must each have {size} entries, and mean finite ones.")
    table = table if names is None else replace(table, names=tuple(map(str, names)))
    with np.errstate(all="ignore"):
        matrix = _symmetric(given.astype(np.float64))
        unit = power_of_two(np.sqrt(matrix.diagonal()))
        scatter = scale_both_sides(matrix, 1 / unit)
        notes = _check_definite(scatter)
        if mean is None:
            notes += ("No mean was given, so transform takes rows to be centred already.",)
        # A rounded matrix can have a higher rank than its rows allow, so they do not bound it.
        count, zeros = max(int(n_samples), size + 1), np.zeros(size)
        scatter, due_in = scatter * (n_samples - options.ddof), Precision.due_for(given.dtype)
        moments = Moments(count, float(n_samples), origin, zeros, scatter, zeros, unit, due_in=due_in)
    completed = Completed(Operator(None, moments, options.scaling), passes=0, notes=notes, given_exactly=True)
    model = fit_completed(completed, options, table)[0]
    return replace(model, totals=replace(model.totals, n_samples=int(n_samples)))


def _symmetric(matrix: Floats) -> Floats:
    if matrix.shape[0] != matrix.shape[1]:
        raise FewdimsError(
            f"A covariance matrix is square, and this is {matrix.shape[0]:,} × {matrix.shape[1]:,}. "
            "For rows of data, use fewdims.fit."
        )
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    sizes = np.sqrt(matrix.diagonal())
    for fault, bad in (
        ("is missing or infinite", ~np.isfinite(matrix)),
        ("is a negative variance", np.diag(matrix.diagonal() < 0)),
        ("differs from its mirror image", np.abs(matrix - matrix.T) > 1e-6 * np.outer(sizes, sizes)),
    ):
        if bad.any():
            row, column = np.argwhere(bad)[0] + 1
            raise FewdimsError(
                f"This is not a symmetric covariance matrix: the entry in row {row}, column {column} {fault}."
            )
    return matrix / 2 + matrix.T / 2


def _check_definite(matrix: Floats) -> tuple[str, ...]:
    sizes = np.sqrt(matrix.diagonal())
    values = np.linalg.eigvalsh(scale_both_sides(matrix, 1 / np.where(sizes > 0, sizes, 1)))
    if values[0] < -0.02 * len(matrix) ** 0.5:  # more than rounding to two decimals explains
        raise FewdimsError(
            f"This is not a covariance matrix: as correlations it has the eigenvalue {values[0]:.3g}. "
            "Look for a mistyped entry."
        )
    if values[0] < -1e-6 * values[-1]:
        return ("The matrix has small negative eigenvalues, as rounded ones often do. They were set to 0.",)
    return ()
