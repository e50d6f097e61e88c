"""Applying a model to rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io import RowStream, Table, chunks, read
from fewdims.io.chunking import is_sparse, stack
from fewdims.io.disk import DiskArray
from fewdims.io.foreign import is_dask, to_host
from fewdims.matrices import Block, local_matrix
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats
from fewdims.matrices.tiled import Tiled
from fewdims.missing.cells import filled_with, locate
from fewdims.missing.regression import Regression

if TYPE_CHECKING:
    from fewdims.model.model import Model


class Projection:
    """What a model derives once in order to map rows to scores and back."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._empty = np.isnan(model.origin)
        spread = model.column_spread
        self._scale = np.where(spread > 0, spread, 1) if model.scaled else None
        factor = None if self._scale is None else 1 / self._scale
        if self._empty.any():
            factor = ~self._empty * (1.0 if factor is None else factor)
        origin = np.where(self._empty, 0, model.origin)
        self.standardizer = Standardizer(origin, model.origin_remainder, factor, spread)

    def __reduce__(self) -> tuple[Any, ...]:
        return Projection, (self._model.on_host(),)

    @cached_property
    def null(self) -> Any:
        """The components whose variance is no more than the rounding of the data's own cells."""
        model, precision = self._model, float(np.finfo(self._model.axes.dtype).eps)
        deviations, largest = model.deviations, model.deviations.max(initial=0)
        null = deviations <= 1e-13 * largest
        small = deviations <= precision**0.5 * largest
        if small.any():
            cells = np.hypot(self.standardizer.mean, model.column_spread) * (model.column_spread > 0)
            cells = cells / largest / (1.0 if self._scale is None else self._scale)
            rounding = 2 * precision * np.linalg.norm(model.axes[small] * cells, axis=1)
            crowding = 1 + (model.n_features / model.n_samples) ** 0.5
            null[small] |= deviations[small] / largest <= rounding * crowding
        return null

    @cached_property
    def _forward(self) -> Floats:
        axes, deviations = self._model.axes, self._model.deviations
        if not self._model.whiten:
            return axes
        return axes * np.divide(1, deviations, out=np.zeros_like(deviations), where=~self.null)[:, None]

    @cached_property
    def _backward(self) -> Floats:
        axes = self._model.axes
        if self._model.whiten:
            axes = axes * self._model.deviations[:, None]
        return axes if self._scale is None else axes * self._scale

    @cached_property
    def _fill(self) -> Callable[[Block], Block]:
        """Nothing is known of a column that was wholly empty, so its gaps stay."""
        model = self._model
        if model.missing == "mean":
            return partial(filled_with, fills=model.origin)
        about, rows = replace(self.standardizer, mean=model.origin), model.n_samples
        return Regression.of(about, model.axes, model.deviations, rows, rows - model.centered).fill

    def over(self, table: Table, what: str, *, refuse_gaps: bool = False, first_row: int = 0) -> Any:
        """The "scores", "residuals" or "filled" rows of a table of any kind."""
        values, of_rows = table.values, partial(self._of_rows, what, table.names, refuse_gaps)
        if is_dask(values):
            from fewdims.matrices.distributed import map_rows

            width = {"scores": self._model.n_components, "residuals": None, "filled": self._model.n_features}
            return map_rows(values, partial(of_rows, None), width[what])
        if not isinstance(values, RowStream | DiskArray):
            return of_rows(first_row, values)
        results, row = [], first_row
        for chunk in chunks(table):
            results.append(of_rows(row, chunk.values))
            row += chunk.values.shape[0]
        return stack([result if is_sparse(result) else to_host(result) for result in results])

    def _of_rows(self, what: str, names: Any, refuse_gaps: bool, first_row: int | None, values: Any) -> Any:
        matrix = local_matrix(values)
        with np.errstate(all="ignore"):
            if what != "filled":
                result = self._compute(matrix, what)
                # A gap or an infinity shows in the result, so complete data is not searched for any.
                if matrix.all_finite(result):
                    return result
            found = locate(matrix)
            found.check(names, refuse_gaps, first_row)
            if what == "filled":
                return matrix.rebuilt(self._fill).values
            if not found.first_gap:
                return result
            return matrix.blank_rows(self._compute(matrix.rebuilt(self.without_gaps), what), found.empty_rows)

    def _compute(self, matrix: Tiled, what: str) -> Any:
        if what == "scores":
            return matrix.project(self.standardizer, self._forward, matrix.float32)
        return matrix.residuals(self.standardizer, self._model.axes)

    def without_gaps(self, block: Block) -> Block:
        """The filled rows, with 0 in a column that was wholly empty."""
        block = self._fill(block)
        return filled_with(block, self.standardizer.mean) if self._empty.any() else block

    def inverse(self, scores: Any) -> Any:
        count = self._model.n_components
        values = scores if count == 0 else _score_columns(scores, count)
        if values.shape[1] != count:
            raise FewdimsError(
                f"The scores have {values.shape[1]:,} columns, but the model has {count:,} components. "
                "Use model.truncate(k) for the first k."
            )
        if is_dask(values):
            from fewdims.matrices.distributed import map_rows

            return map_rows(values, self._inverse_rows, self._model.n_features)
        return self._inverse_rows(values)

    def _inverse_rows(self, scores: Any) -> Any:
        with np.errstate(all="ignore"):
            return local_matrix(scores).expand(self._backward, self._model.origin)


def refuse_rotated(scores: Table) -> None:
    if "RC1" in (scores.names or ()):
        raise FewdimsError("These scores are rotated, and the model is not. Use scores from its `transform`.")


def _score_columns(scores: Any, count: int) -> Any:
    """The scores, also from a table that has labels or other numbers beside its PC1, PC2, ... columns."""
    table = read(scores)
    refuse_rotated(table)
    names = [f"PC{index + 1}" for index in range(count)]
    if table.names is not None and table.names != tuple(names) and set(names) <= set(table.names):
        from fewdims.io import ReadOptions

        table = read(table, ReadOptions(columns=names))
    values = table.values
    if isinstance(values, RowStream | DiskArray):
        return stack([chunk.values for chunk in chunks(table)])
    return values.toarray() if is_sparse(values) else values
