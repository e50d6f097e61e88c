"""Odd rows, by Hotelling's T² and the squared prediction error, and the variables that make them odd."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewdims.data import Rows
from fewdims.data.cells import dense
from fewdims.errors import FewdimsError
from fewdims.files import Table, chunks
from fewdims.files.alignment import row_index
from fewdims.files.names import positional_name
from fewdims.machine.arrays import Floats, Mask, Positions
from fewdims.model.limits import Limits, check_confidence, check_squares, outlier_limits, rounding_error

if TYPE_CHECKING:
    from pandas import DataFrame

    from fewdims.model.model import Model

_DRIVERS = 3
_CELLS_AT_ONCE = 2**20


class Distances:
    """Where the rows of one chunk lie, along a model's components and off them."""

    def __init__(self, model: "Model", chunk: Table) -> None:
        self._model, self._chunk = model, chunk
        self.plain = np.asarray((replace(model, whiten=False) if model.whiten else model).transform(chunk))
        self.spe = np.asarray(model.reconstruction_error(chunk), dtype=np.float64)
        self._whitened = self.plain / np.where(model.projection.null, np.inf, model.deviations)
        self.t2: Floats = np.einsum("ij,ij->i", self._whitened, self._whitened)

    @property
    def names(self) -> list[str]:
        return list(self._model.feature_names or map(positional_name, range(self._model.n_features)))

    def excess(self, limits: Limits) -> Floats:
        """The larger of each row's two distances, as a multiple of its limit."""
        return np.asarray(np.maximum(self.t2 / limits.t2, self.spe / limits.spe))

    def contributions(self, rows: Positions) -> tuple[Floats, Floats]:
        """Each variable's term of T² and of the error, negative where the variable is too low."""
        axes, projection = self._model.axes, self._model.projection
        about, values = projection.standardizer, self._chunk.values[rows]
        values = np.array(dense(values), dtype=np.float64)
        if np.isnan(values).any():
            values = projection.without_gaps(Rows(values, None)).values
        values = (values - about.mean - about.remainder) * (1.0 if about.factor is None else about.factor)
        along, off = self._whitened[rows] @ axes, values - self.plain[rows] @ axes
        return along * np.abs(along), off * np.abs(off)

    def drivers(self, rows: Positions, limits: Limits) -> NDArray[np.object_]:
        """Name, for each of `rows` that is an outlier, the variables that add most to its excess."""
        text = np.full(len(rows), "", dtype=object)
        flagged = np.flatnonzero(self.excess(limits)[rows] > 1)
        if not len(flagged):
            return text
        names = self.names
        step = max(1, _CELLS_AT_ONCE // len(names))
        for start in range(0, len(flagged), step):
            part = flagged[start : start + step]
            along, off = self.contributions(rows[part])
            shares = np.abs(along) * ((self.t2[rows[part]] > limits.t2) / limits.t2)[:, None]
            shares += np.abs(off) * ((self.spe[rows[part]] > limits.spe) / limits.spe)[:, None]
            every, found = np.arange(len(part)), []
            least = shares.max(axis=1) / 4
            for _ in range(min(_DRIVERS, len(names))):
                best = shares.argmax(axis=1)
                found.append(np.where(shares[every, best] >= least, best, -1).tolist())
                shares[every, best] = -np.inf
            text[part] = [", ".join([names[at] for at in row if at >= 0]) for row in zip(*found, strict=True)]
        return text


def sorted_distances(model: "Model", table: Table) -> Floats:
    """T² and the errors of the rows that are not empty, each in rising order."""
    check_squares(model)
    pieces = (Distances(model, chunk) for chunk in chunks(table))
    distances = np.hstack([np.stack([piece.t2, piece.spe]) for piece in pieces])
    return np.sort(distances[:, ~np.isnan(distances[1])])


def limits_of(model: "Model", confidence: float, normal: Table | None, *, training: bool = False) -> Limits:
    """The limits for Gaussian rows, or those that `normal` rows set, whatever their distribution.

    A further normal row passes the ⌈(m + 1)·confidence⌉-th smallest of m distances with at most the stated
    chance, since each of the m + 1 ranks is as likely as any other.
    """
    check_confidence(confidence)
    distances = model.normal_distances if normal is None else sorted_distances(model, normal)
    if distances is None:
        return outlier_limits(model, confidence, training=training)
    count = distances.shape[1]
    rank = math.ceil(round((count + 1) * confidence, 9))
    if rank > count:
        raise FewdimsError(
            f"Limits at a confidence of {confidence:g} need at least "
            f"{math.ceil(round(confidence / (1 - confidence), 6)):,} normal rows, and there are {count:,}. "
            "Give more rows, or a lower confidence."
        )
    (t2, spe), floor = distances[:, rank - 1].tolist(), rounding_error(model)
    return Limits(t2 or math.inf, max(spe, floor), complete=spe <= floor)


@dataclass
class Monitor:
    """Judges the chunks of a table in their order, so that a run of outliers may span them."""

    model: "Model"
    limits: Limits
    consecutive: int | None = None
    contributions: bool = False
    _run: int = 0  # the outliers in a row at the end of the chunks so far

    def __post_init__(self) -> None:
        if not (
            self.consecutive is None or (isinstance(self.consecutive, Integral) and self.consecutive > 0)
        ):
            raise FewdimsError(f"consecutive must be a whole number from 1 up, not {self.consecutive!r}.")

    def columns(self, chunk: Table) -> dict[str, NDArray[np.generic]]:
        distances, limits = Distances(self.model, chunk), self.limits
        every, outlier = np.arange(len(distances.t2)), distances.excess(limits) > 1
        columns: dict[str, NDArray[np.generic]] = {
            "t2": distances.t2,
            "t2_limit": np.full(len(every), limits.t2),
            "spe": distances.spe,
            "spe_limit": np.full(len(every), limits.spe),
            "outlier": outlier,
            "drivers": distances.drivers(every, limits),
        }
        if self.consecutive is not None:
            columns["alarm"] = self.runs(outlier) >= self.consecutive
        if self.contributions:
            for title, terms in zip(("t2", "spe"), distances.contributions(every), strict=True):
                columns |= {
                    f"{title}:{name}": term for name, term in zip(distances.names, terms.T, strict=True)
                }
        return columns

    def runs(self, outlier: Mask) -> Positions:
        """How many outliers in a row end at each row."""
        every = np.arange(len(outlier))
        runs = every - np.maximum.accumulate(np.where(outlier, -1 - self._run, every))
        self._run = int(runs[-1]) if len(runs) else self._run
        return runs

    def frame(self, table: Table) -> "DataFrame":
        import pandas as pd

        parts, names = [], []
        for chunk in chunks(table, labels=True):
            parts.append(self.columns(chunk))
            names.append(chunk.row_names)
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, index=row_index(names), copy=False)
