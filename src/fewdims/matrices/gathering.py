"""Small batches gathered into blocks, since every merge of summaries costs d² however few the rows."""

import numpy as np

from fewdims.matrices.dense import Dense
from fewdims.matrices.summary import Floats
from fewdims.matrices.tiled import Tiled

_BLOCK_ROWS = 1024


class Gatherer:
    def __init__(self) -> None:
        self._values: list[np.ndarray[tuple[int, int], np.dtype[np.generic]]] = []
        self._weights: list[Floats | None] = []
        self._rows = 0

    @staticmethod
    def holds_back(batch: Tiled) -> bool:
        return (
            isinstance(batch.values, np.ndarray)
            and batch.n_rows < _BLOCK_ROWS // 2
            and batch.values.size < 2**20
        )

    def add(self, batch: Tiled) -> list[Tiled]:
        """The blocks that are ready, in row order."""
        if not self.holds_back(batch):
            return [*self.flush(), batch]
        ready = self.flush() if self._values and self._values[0].dtype != batch.values.dtype else []
        self._values.append(batch.values.copy())  # the caller may fill the same buffer again
        self._weights.append(batch.weights)
        self._rows += batch.n_rows
        full = self._rows >= _BLOCK_ROWS or self._rows * batch.n_columns >= 2**22
        return ready + self.flush() if full else ready

    def flush(self) -> list[Tiled]:
        if not self._values:
            return []
        values, weights = np.concatenate(self._values), None
        if any(given is not None for given in self._weights):
            pairs = zip(self._values, self._weights, strict=True)
            weights = np.concatenate(
                [np.ones(len(rows)) if given is None else given for rows, given in pairs]
            )
        self._values, self._weights, self._rows = [], [], 0
        return [Dense(values, weights, values.dtype.char == "f")]
