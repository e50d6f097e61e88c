"""Matrices in HDF5 or Zarr, dense or sparse, whose rows every pass reads again a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data.cells import Cells
from fewdims.data.local import as_block
from fewdims.data.parts import Parts
from fewdims.data.protocol import Block, Costs, Data, checked_weights
from fewdims.data.streams import Streamed
from fewdims.machine.arrays import Array, Positions, Precision


class Stored(Streamed):
    """Unlike a stream they are counted beforehand, so they need no dense copy in a temporary file."""

    streamed = sequential = False

    def __init__(
        self, read: Callable[[slice], Cells], offsets: Positions, width: int, dtype: DTypeLike, memory: int
    ) -> None:
        """`offsets` has the bytes that lie before each row, and those of all rows."""
        self.n_columns, self.dtype, self.memory = width, np.dtype(dtype), memory // 4
        self.nbytes = int(offsets[-1])
        cuts = np.searchsorted(offsets, np.arange(0, self.nbytes, memory // 16)).tolist()
        self._cuts = sorted({0, *cuts, len(offsets) - 1})
        self._block: Callable[[slice], Block] = lambda rows: as_block(read(rows))
        self._spool: Data | None = None

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._cuts[-1]

    def arrive(self) -> Iterator[Block]:
        return (self._block(slice(*pair)) for pair in pairwise(self._cuts))

    def mapped(self, change: Callable[[Block, int], Block], width: int) -> "Stored":
        """Each block changed, given the number of its first row, into as many rows of `width` columns."""
        changed = copy(self)
        changed.n_columns, changed._spool = width, None
        changed._block = lambda rows: change(self._block(rows), rows.start)
        return changed

    def take_columns(self, positions: Sequence[int]) -> "Stored":
        return self.mapped(lambda block, _: block.take_columns(positions), len(positions))

    def reweighted(self, weights: Array) -> "Stored":
        if (given := checked_weights(weights, self.n_rows)) is None:
            return self
        return self.mapped(lambda block, at: block.reweighted(given[at : at + block.n_rows]), self.n_columns)

    def counted(self) -> Data:
        return self

    def _spooled(self) -> Data:
        """Only wide data is read by columns."""
        self._spool = self._spool or super().counted()
        return self._spool

    def slabs(self) -> Parts[tuple[slice, Block]]:
        return self._spooled().slabs()

    def transposed(self) -> Data:
        return self._spooled().transposed()

    def costs(self, precision: Precision) -> Costs:
        return replace(super().costs(precision), fast_by_rows=False)
