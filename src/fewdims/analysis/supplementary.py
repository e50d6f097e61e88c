"""Columns that took no part in the fit, related to its components in one pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import Floats, ratio
from fewdims.analysis.labels import MISSING, as_categories, as_measure
from fewdims.analysis.rows import TrainingRows
from fewdims.errors import FewdimsError
from fewdims.io.table import Table

SUPPLEMENTARY = "supplementary"  # why such a column is set aside
_MOST_CATEGORIES = 10_000


@dataclass(frozen=True)
class Supplementary:
    """Each entry holds one number for each component. A category's key is its column and its level."""

    correlations: dict[str, Floats]
    centres: dict[tuple[str, str], Floats]
    v_tests: dict[tuple[str, str], Floats]


class _Column:
    """Weighted sums of one column against the scores."""

    def __init__(self, name: str, categorical: bool) -> None:
        self.name, self._categorical = name, categorical
        self.levels: dict[str, Floats] = {}  # Σw, then Σw·score
        self.sums: Any = None  # rows 1 and value; columns as in `terms`, and the value itself
        self._origin = self._unit = 0.0

    def add(self, column: NDArray[Any], terms: Floats, weights: Floats, count: int) -> None:
        """Take in a chunk. The columns of `terms` are 1, the scores and their squares."""
        values = None if self._categorical else as_measure(column)
        if values is None:
            self._add_categories(column, terms[:, : count + 1] * weights[:, None])
            return
        present = ~np.isnan(values)
        self._add_level(MISSING, weights[~present] @ terms[~present, : count + 1])
        if not present.any():
            return
        if self.sums is None:
            self._origin, self.sums = float(np.median(values[present])), 0.0
            self._unit = float(np.abs(values[present] - self._origin).max()) or 1.0
        values = np.where(present, (values - self._origin) / self._unit, 0.0)
        self.sums = self.sums + np.array([present, values]) * weights @ np.column_stack([terms, values])

    def _add_categories(self, column: NDArray[Any], weighted: Floats) -> None:
        codes, texts = as_categories(column)
        if len(self.levels.keys() | texts) > _MOST_CATEGORIES:
            raise FewdimsError(
                f"supplementary: {self.name!r} has more than {_MOST_CATEGORIES:,} different values, so it "
                "names rows and not groups of them. Leave it out."
            )
        sums = np.column_stack([np.bincount(codes, term, len(texts)) for term in weighted.T])
        for text, total in zip(texts, sums, strict=True):
            self._add_level(text, total)

    def _add_level(self, text: str, total: Floats) -> None:
        if total[0] > 0:
            self.levels[text] = self.levels.get(text, 0.0) + total

    def correlations(self) -> Floats:
        plain, valued = ratio(self.sums, self.sums[0, 0])
        means, squares = plain[1:-1].reshape(2, -1)
        variances = np.maximum((squares - means**2) * (valued[-1] - valued[0] ** 2), 0.0)
        return np.clip(ratio(valued[1 : len(means) + 1] - valued[0] * means, np.sqrt(variances)), -1, 1)


def relate(
    training: TrainingRows, categorical: Mapping[str, bool], project: Callable[[Table], NDArray[np.floating]]
) -> Supplementary:
    """Correlate the numeric columns with the scores, and locate the categories of the others."""
    found = Supplementary({}, {}, {})
    columns = [_Column(name, forced) for name, forced in categorical.items()]
    if not columns:
        return found
    totals: Any = 0.0
    count = 0
    for chunk in training.chunks(labels=True):
        scores = project(chunk).astype(np.float64)
        weights = chunk.weights * ~np.isnan(scores).any(axis=1)
        scores = np.nan_to_num(scores)
        terms = np.column_stack([np.ones(len(scores)), scores, scores**2])
        totals, count = totals + weights @ terms, count + int(np.count_nonzero(weights))
        for column in columns:
            column.add(np.asarray(chunk.labels[column.name]), terms, weights, scores.shape[1])
    weight = totals[0]
    means, squares = (totals[1:] / weight).reshape(2, -1)
    for column in columns:
        if column.sums is not None:
            if column.levels.keys() - {MISSING}:
                raise FewdimsError(
                    f"supplementary: {column.name!r} holds both numbers and text. Use one kind."
                )
            found.correlations[column.name] = column.correlations()
            continue
        for level in sorted(
            column.levels, key=lambda text: (text == MISSING, not text.isdecimal() or -1 / len(text), text)
        ):
            size, centre = column.levels[level][0], column.levels[level][1:] / column.levels[level][0]
            # The variance of the mean of this many rows, drawn without replacement.
            chance = (squares - means**2) * ratio(weight - size, size * (max(weight, count) - 1))
            found.centres[column.name, level] = centre
            found.v_tests[column.name, level] = ratio(centre - means, np.sqrt(np.maximum(chance, 0.0)))
    return found
