"""Matrices in HDF5 or Zarr, dense or sparse, which are read a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data.cells import Cells, bytes_of
from fewdims.data.local import as_block, stack
from fewdims.data.parts import LocalParts, Parts
from fewdims.data.protocol import Block, Costs, Data, Rows, checked_weights
from fewdims.data.streams import Streamed
from fewdims.machine.arrays import Array, Positions, Precision

_FETCHING = 20.0  # the cost of a byte from a temporary file


class Stored(Streamed):
    """Unlike a stream they are counted beforehand, and a sparse one stays sparse in a temporary file."""

    streamed = sequential = False

    def __init__(
        self, read: Callable[[slice], Cells], offsets: Positions, width: int, dtype: DTypeLike, memory: int
    ) -> None:
        """`offsets` has the bytes that lie before each row, and those of all rows."""
        self.n_columns, self.dtype, self.memory = width, np.dtype(dtype), memory // 4
        self.nbytes, self._height = int(offsets[-1]), len(offsets) - 1
        self.keeps_zeros = not isinstance(read(slice(0, 1)), np.ndarray)
        marks = np.arange(0, self.nbytes, memory // 16)
        cuts = sorted({0, *np.searchsorted(offsets, marks).tolist(), self._height})
        self._source: Callable[[], Iterable[Block]] = lambda: (
            as_block(read(slice(*pair))) for pair in pairwise(cuts)
        )
        self._copied = False
        self._dense: Data | None = None

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._height

    def arrive(self) -> Iterable[Block]:
        return self._source()

    def _of(self, source: Callable[[], Iterable[Block]]) -> "Stored":
        other = copy(self)
        other._source, other._dense = source, None
        return other

    def mapped(
        self, change: Callable[[Block, int], Block], width: int, dtype: DTypeLike | None = None
    ) -> "Stored":
        """Each block changed, given the number of its first row, into as many rows of `width` columns."""
        changed = self._of(partial(self._changed_blocks, change))
        changed.n_columns, changed.dtype = width, np.dtype(dtype or self.dtype)
        return changed

    def _changed_blocks(self, change: Callable[[Block, int], Block]) -> Iterator[Block]:
        row = 0
        for block in self.arrive():
            yield change(block, row)
            row += block.n_rows

    def take_columns(self, positions: Sequence[int]) -> "Stored":
        return self.mapped(lambda block, _: block.take_columns(positions), len(positions))

    def reweighted(self, weights: Array) -> "Stored":
        if (given := checked_weights(weights, self.n_rows)) is None:
            return self
        return self.mapped(lambda block, at: block.reweighted(given[at : at + block.n_rows]), self.n_columns)

    def counted(self) -> Data:
        """Unpacked, chosen and prepared once for all passes."""
        if self._copied or not self.keeps_zeros:
            return self if self._copied else self._densified()

        def keep(block: Block) -> tuple[int, Rows]:
            return bytes_of(cells := block.cells()), Rows(cells, block.weights)

        nbytes, kept = self.blocks().reduce_and_keep(keep, int.__add__)
        assert isinstance(kept, LocalParts)
        if nbytes <= self.memory:
            weights = [rows.weights for rows in kept if rows.weights is not None]
            return as_block(
                stack([rows.values for rows in kept]), np.concatenate(weights) if weights else None
            )
        copied = self._of(lambda: (as_block(*rows) for rows in kept))
        copied.nbytes, copied._copied = nbytes, True
        return copied

    def _densified(self) -> Data:
        self._dense = self._dense or super().counted()
        return self._dense

    def slabs(self) -> Parts[tuple[slice, Block]]:
        return self._densified().slabs()

    def transposed(self) -> Data:
        return (self.local() if self.keeps_zeros else self._densified()).transposed()

    def costs(self, precision: Precision) -> Costs:
        first = next(iter(self.arrive()))
        own, blocks, fetching = first.costs(precision), self.n_rows / first.n_rows, _FETCHING * self.nbytes
        gram = Costs.dense(self.n_rows, self.n_columns, precision, fetching=300.0).gram
        product, moments = (each * blocks + fetching for each in (own.product, own.moments))
        return Costs(gram + fetching, product, moments, fast_by_rows=False)
