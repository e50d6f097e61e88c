"""Applying a model to rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from fewdims.data import Block, Rows, as_data
from fewdims.data.genotypes import Genotypes
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, read
from fewdims.files.writers.fields import Fitted
from fewdims.linalg import products
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import Array, Floats, Mask
from fewdims.missing.locations import filled_with, locate
from fewdims.missing.regression import Regression

if TYPE_CHECKING:
    from fewdims.model.model import Model


class Projection:
    """What a model derives once in order to map rows to scores and back."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._empty = np.isnan(model.origin)
        spread = model.column_spread
        self._scale = model.divisors if model.scaled or model.column_scale is not None else None
        factor = None if self._scale is None else 1 / self._scale
        if self._empty.any():
            factor = ~self._empty * (1.0 if factor is None else factor)
        origin = np.where(self._empty, 0, model.origin)
        self.standardizer = Standardizer(origin, model.origin_remainder, factor, spread)

    def __reduce__(self) -> tuple[object, ...]:
        return Projection, (self._model.on_host(),)

    @cached_property
    def null(self) -> Mask:
        """The components whose variance is no more than the rounding of the data's own cells."""
        model, precision = self._model, float(np.finfo(self._model.axes.dtype).eps)
        deviations, largest = model.deviations, model.deviations.max(initial=0)
        null: Mask = deviations <= 1e-13 * largest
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
        return axes if self._scale is None else axes * np.nan_to_num(self._scale, posinf=0)

    @cached_property
    def _fill(self) -> Callable[[Rows], Rows]:
        """Nothing is known of a column that was wholly empty, so its gaps stay."""
        model = self._model
        if model.rows.missing == "mean":
            return partial(filled_with, fills=model.origin)
        if (learnt := model.regression) is not None:
            mean = np.where(self._empty, np.nan, learnt.units.mean)
            return replace(learnt, units=replace(learnt.units, mean=mean)).fill
        about, rows = replace(self.standardizer, mean=model.origin), model.n_samples
        return Regression.of(about, model.axes, model.deviations, rows, rows - model.centered).fill

    @property
    def fitted(self) -> Fitted:
        """For the formats that store the components beside the scores."""
        model, squares = self._model, np.square(self._model.norms)
        lengths = np.full(len(squares), math.sqrt(model.totals.divisor)) if model.whiten else model.norms
        variances = np.square(model.deviations)
        return Fitted(
            model.feature_names, model.axes, variances, model.shares, lengths, squares, model.centered
        )

    def scores(self, table: Table, *, unshrink: bool, first_row: int = 0) -> Array:
        scores = self.over(table, "scores", first_row=first_row)
        if not unshrink:
            return scores
        return as_data(scores).map_rows(partial(_divided, self._model.shrinkage), self._model.n_components)

    def over(self, table: Table, what: str, *, refuse_gaps: bool = False, first_row: int = 0) -> Array:
        """The "scores", "residuals" or "filled" rows of a table of any kind."""
        width = {"scores": self._model.n_components, "residuals": None, "filled": self._model.n_features}
        of_block = partial(self._of_block, what, table.names, refuse_gaps, first_row)
        data, fills_means = replace(table, weights=None).weighted(), self._model.rows.missing == "mean"
        if isinstance(data, Genotypes) and what == "scores" and fills_means and not refuse_gaps:
            result = self._compute(data.filled(self.standardizer.mean), what)
            result[data.empty_rows()] = np.nan
        else:
            result = data.map_rows(of_block, width[what])
        return self._from_present(result, table.absent) if what == "scores" and fills_means else result

    def _from_present(self, scores: Array, absent: Sequence[int]) -> Array:
        """Least squares on the other variables. Means in the absent ones would pull every score towards 0."""
        model = self._model
        if not absent:
            return scores
        if model.preparation is not None:
            absent = np.flatnonzero(np.isin(model.preparation.kept, absent)).tolist()
        present = np.delete(model.axes, absent, axis=1).astype(np.float64)
        units = model.deviations if model.whiten else np.ones(model.n_components)
        solved = scores * units @ np.linalg.pinv(present @ present.T, 1e-6, hermitian=True)
        return (solved / np.where(units > 0, units, 1)).astype(scores.dtype)

    @np.errstate(all="ignore")
    def _of_block(
        self,
        what: str,
        names: Sequence[str] | None,
        refuse_gaps: bool,
        skipped: int,
        block: Block,
        row: int | None,
    ) -> Array:
        first_row = None if row is None else skipped + row
        if what != "filled":
            result = self._compute(block, what)
            # A gap or an infinity shows in all of its row's results, so complete data is not searched.
            if math.isfinite(block.backend.xp.sum(result if result.ndim == 1 else result[:, :1])):
                return result
        found = locate(block)
        found.check(names, refuse_gaps, first_row)
        if what == "filled":
            return block.changed(self._fill).values
        if not found.first_gap:
            return result
        result = self._compute(block.changed(self.without_gaps), what)
        blanks = np.zeros((block.n_rows,) + (1,) * (result.ndim - 1), np.float32)
        blanks[list(found.empty_rows)] = np.nan
        return result + block.backend.put(blanks)

    def filled(self, block: Block, first_row: int | None) -> Array:
        return self._of_block("filled", self._model.feature_names, False, 0, block, first_row)

    def _compute(self, block: Block, what: str) -> Array:
        if what == "scores":
            return products.project(block, self.standardizer, self._forward)
        return products.residuals(block, self.standardizer, self._model.axes)

    def without_gaps(self, rows: Rows) -> Rows:
        """The filled rows, with 0 in a column that was wholly empty."""
        rows = self._fill(rows)
        return filled_with(rows, self.standardizer.mean) if self._empty.any() else rows

    def inverse(self, scores: Array) -> Array:
        count = self._model.n_components
        data = as_data(scores) if count == 0 else _score_columns(scores, count).weighted()
        if data.n_columns != count:
            raise FewdimsError(
                f"The scores have {data.n_columns:,} columns, but the model has {count:,} components. "
                "Use model.truncate(k) for the first k."
            )
        chain = self._model.preparation
        width = self._model.n_features if chain is None else chain.width + chain.n_indicators
        return data.map_rows(self._expanded, width)

    @np.errstate(all="ignore")
    def _expanded(self, scores: Block, first_row: int | None) -> Array:
        variables = products.expand(scores.densified(), self._backward, self._model.origin)
        if (chain := self._model.preparation) is None or not chain.steps:
            return variables
        return scores.backend.put(chain.undone(scores.backend.get(variables)))


def _divided(divisors: Floats, block: Block, first_row: int | None) -> Array:
    return block.values / block.backend.put(divisors, block.precision.dtype)


def refuse_rotated(scores: Table) -> None:
    if "RC1" in (scores.names or ()):
        raise FewdimsError("These scores are rotated, and the model is not. Use scores from its `transform`.")


def _score_columns(scores: object, count: int) -> Table:
    """The scores, also from a table that has labels or other numbers beside its PC1, PC2, ... columns."""
    table = read(scores)
    refuse_rotated(table)
    names = [f"PC{index + 1}" for index in range(count)]
    if table.names is not None and table.names != tuple(names) and set(names) <= set(table.names):
        return read(table, ReadOptions(columns=names))
    return table
