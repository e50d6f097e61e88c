"""The rows that a figure shows: a random sample of bounded size, and the most extreme outliers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import Axes, Floats, variable_names
from fewdims.analysis.labels import as_text
from fewdims.analysis.limits import Limits, outlier_limits
from fewdims.analysis.outliers import Distances
from fewdims.analysis.rows import TrainingRows, dense
from fewdims.io.choice import EXCLUDED
from fewdims.model import Model

CONFIDENCE = 0.99
MOST_RANDOM = 4000
MOST_OUTLIERS = 500


@dataclass(frozen=True)
class Sample:
    """Some rows in their original order, and counts over all of them."""

    positions: NDArray[np.intp]
    names: list[str]
    named: bool  # False if the names are only row numbers
    random: NDArray[np.bool_]  # False for a row that is here only as an outlier
    weights: Floats
    scores: Floats
    t2: Floats
    spe: Floats
    excess: Floats  # above 1 for an outlier
    drivers: NDArray[np.object_]
    columns: Mapping[str, NDArray[Any]]
    limits: Limits
    n_read: int
    n_rows: int  # without those that are empty or have no weight
    n_outliers: int

    @property
    def worst(self) -> NDArray[np.intp]:
        """The outliers, the most extreme first."""
        return np.argsort(-self.excess, kind="stable")[: np.count_nonzero(self.excess > 1)]

    @property
    def outlier_map(self) -> list[tuple[str, Floats, float]]:
        """The title, values and limit of each axis of the outlier map."""
        along = ("Hotelling's T² (along the components)", self.t2, self.limits.t2)
        if self.limits.complete:
            return [("Row number", self.positions.astype(np.float64) + 1, np.inf), along]
        return [along, ("Squared prediction error (off them)", self.spe, self.limits.spe)]

    @property
    def statement(self) -> str:
        """What is shown, unless that is every row."""
        if len(self.positions) == self.n_rows:
            return ""
        text = f"{np.count_nonzero(self.random):,} of {self.n_rows:,} rows drawn at random"
        if self.n_outliers > MOST_OUTLIERS:
            return f"{text}, and the {MOST_OUTLIERS:,} most extreme outliers"
        return f"{text}, and every outlier" if self.n_outliers else text


def draw_sample(model: Model, axes: Axes, training: TrainingRows, columns: Sequence[str]) -> Sample:
    """Make one pass in bounded memory, keeping `columns` (labels or variables) of the rows that are drawn."""
    limits = outlier_limits(model, CONFIDENCE, training=True)
    variables = {name: at for at, name in enumerate(variable_names(model))}
    generator = np.random.default_rng(0)
    kept: dict[Any, NDArray[Any]] = {"lot": np.empty(0), "excess": np.empty(0)}
    start = n_rows = n_outliers = 0
    for chunk in training.chunks(labels=True):
        distances, weights = Distances(model, chunk, limits), chunk.weights
        usable = (weights > 0) & ~np.isnan(distances.spe)
        lots = np.where(usable, generator.random(len(usable)), np.inf)
        excess = np.where(usable, distances.excess, 0.0)
        held = len(kept["lot"])
        stay = _survivors(np.concatenate([kept["lot"], lots]), np.concatenate([kept["excess"], excess]))
        rows = np.flatnonzero(stay[held:])
        fresh: dict[Any, NDArray[Any]] = {
            "lot": lots[rows],
            "excess": excess[rows],
            "positions": start + rows,
            "weights": weights[rows],
            "scores": axes.scores(distances.plain[rows]).astype(np.float64),
            "t2": distances.t2[rows],
            "spe": distances.spe[rows],
            "drivers": distances.drivers(rows),
        }
        if chunk.row_names is not None and chunk.set_aside.get(chunk.named_by or "") != EXCLUDED:
            fresh["names"] = np.asarray(chunk.row_names[rows])
        for name in columns:  # under tuple keys, which no column's name can confuse with those above
            if name in variables:
                fresh[name,] = dense(chunk.values[:, variables[name] : variables[name] + 1][rows])[:, 0]
            elif name in chunk.labels:
                fresh[name,] = np.asarray(chunk.labels[name])[rows]
        kept = {key: _joined(kept[key][stay[:held]], part) if held else part for key, part in fresh.items()}
        start += len(usable)
        n_rows += int(usable.sum())
        n_outliers += int((excess > 1).sum())
    lots, names = kept.pop("lot"), kept.pop("names", None)
    return Sample(
        names=[f"row {at + 1}" for at in kept["positions"]] if names is None else list(map(as_text, names)),
        named=names is not None,
        random=_least(lots, MOST_RANDOM),
        columns={key[0]: part for key, part in kept.items() if isinstance(key, tuple)},
        limits=limits,
        n_read=start,
        n_rows=n_rows,
        n_outliers=n_outliers,
        **{key: part for key, part in kept.items() if isinstance(key, str)},
    )


def _joined(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    alike = first.dtype.kind == second.dtype.kind or {first.dtype.kind, second.dtype.kind} <= set("iuf")
    return np.concatenate([first, second], dtype=None if alike else object)


def _survivors(lots: Floats, excess: Floats) -> NDArray[np.bool_]:
    return (_least(lots, MOST_RANDOM) & (lots < np.inf)) | (_least(-excess, MOST_OUTLIERS) & (excess > 1))


def _least(values: Floats, count: int) -> NDArray[np.bool_]:
    chosen = np.zeros(len(values), dtype=bool)
    chosen[np.argpartition(values, count)[:count] if count < len(values) else slice(None)] = True
    return chosen
