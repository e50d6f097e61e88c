"""Odd rows, by Hotelling's T² and the squared prediction error, and the variables that make them odd."""

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import column_scales, ratio, score_spreads, variable_names
from fewdims.analysis.limits import CONFIDENCE, Limits, outlier_limits
from fewdims.analysis.training import cells, plain_scores
from fewdims.files.table import Table
from fewdims.machine.arrays import Floats
from fewdims.model import Model

_DRIVERS = 3
_CELLS_AT_ONCE = 2**20


class Distances:
    """Where the rows of one chunk lie, against a model's limits."""

    def __init__(self, model: Model, chunk: Table, limits: Limits) -> None:
        self._model, self._chunk, self._limits = model, chunk, limits
        self.plain = plain_scores(model, chunk)
        self.spe = np.asarray(model.reconstruction_error(chunk), dtype=np.float64)
        whitened = ratio(self.plain, score_spreads(model))
        self.t2: Floats = np.einsum("ij,ij->i", whitened, whitened)

    @property
    def excess(self) -> Floats:
        """The larger of each row's two distances, as a multiple of its limit."""
        return np.asarray(np.maximum(self.t2 / self._limits.t2, ratio(self.spe, self._limits.spe)))

    def drivers(self, rows: NDArray[np.intp]) -> NDArray[np.object_]:
        """Name, for each of `rows` that is an outlier, the variables that add most to its excess."""
        text = np.full(len(rows), "", dtype=object)
        flagged = np.flatnonzero(self.excess[rows] > 1)
        if not len(flagged):
            return text
        names = variable_names(self._model)
        step = max(1, _CELLS_AT_ONCE // len(names))
        for start in range(0, len(flagged), step):
            part = flagged[start : start + step]
            shares = self._shares(rows[part])
            every, found = np.arange(len(part)), []
            least = shares.max(axis=1) / 4
            for _ in range(min(_DRIVERS, len(names))):
                best = shares.argmax(axis=1)
                found.append(np.where(shares[every, best] >= least, best, -1).tolist())
                shares[every, best] = -np.inf
            text[part] = [", ".join([names[at] for at in row if at >= 0]) for row in zip(*found, strict=True)]
        return text

    def _shares(self, rows: NDArray[np.intp]) -> Floats:
        """Split each distance that is beyond its limit into one term for each variable."""
        model, limits, plain = self._model, self._limits, self.plain[rows]
        values = (cells(self._chunk, rows) - model.origin) / column_scales(model)
        spreads = score_spreads(model)
        pull = ratio(ratio(plain, spreads), spreads) @ model.axes
        shares = values * pull * ((self.t2[rows] > limits.t2) / limits.t2)[:, None]
        errors = (values - plain @ model.axes) ** 2
        shares += errors * ((self.spe[rows] > limits.spe) / limits.spe)[:, None]
        return np.nan_to_num(shares)


def outlier_columns(
    model: Model, chunk: Table, confidence: float = CONFIDENCE, *, training: bool = False
) -> dict[str, NDArray[np.generic]]:
    """Judge rows against the limits that a model's training data fixed.

    Parameters
    ----------
    model : Model
    chunk : Table
        Rows in memory, with the model's columns, as `fewdims.files.chunks(model.read(data))` yields them.
    confidence : float
        The share of Gaussian rows that each limit lets pass.
    training : bool
        Whether the rows took part in the fit.

    Returns
    -------
    dict of arrays
        `t2`, `t2_limit`, `spe`, `spe_limit`, `outlier` and `drivers`, each with one entry for each row.
    """
    limits = outlier_limits(model, confidence, training=training)
    distances = Distances(model.on_host(), chunk, limits)
    count = len(distances.t2)
    return {
        "t2": distances.t2,
        "t2_limit": np.full(count, limits.t2),
        "spe": distances.spe,
        "spe_limit": np.full(count, limits.spe),
        "outlier": distances.excess > 1,
        "drivers": distances.drivers(np.arange(count)),
    }
