"""Data that is computed from other data as it is needed, a tile or a block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from fewdims.data.cells import as_slice
from fewdims.data.dense import Sliceable
from fewdims.data.device import OnDevice
from fewdims.data.disk import OnDisk
from fewdims.data.local import as_block
from fewdims.data.protocol import Block, Costs, Data
from fewdims.data.stored import Stored
from fewdims.machine.arrays import Array, Numbers, Positions, Precision

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Tile = Callable[[slice, slice], Numbers]


@dataclass(frozen=True)
class Slices:
    """A matrix that exists only as the tiles that are asked for. A tile may be a view: do not write to it."""

    shape: tuple[int, int]
    dtype: np.dtype[np.floating]
    tile: Tile  # takes slices with both ends given

    def __getitem__(self, index: tuple[slice, slice]) -> Numbers:
        rows, columns = (slice(*part.indices(size)[:2]) for part, size in zip(index, self.shape, strict=True))
        with np.errstate(all="ignore"):  # each thread has a state of its own
            return self.tile(rows, columns)

    def beside(self, right: "Slices") -> "Slices":
        edge = self.shape[1]

        def tile(rows: slice, columns: slice) -> Numbers:
            if columns.stop <= edge:
                return self[rows, columns]
            rest = right[rows, max(columns.start - edge, 0) : columns.stop - edge]
            if columns.start >= edge:
                return rest
            both = np.empty((len(rest), columns.stop - columns.start), self.dtype, order="F")
            return np.concatenate([self[rows, columns], rest], axis=1, out=both)

        return Slices((self.shape[0], edge + right.shape[1]), self.dtype, tile)

    def columns(self, start: int, stop: int) -> "Slices":
        return Slices(
            (self.shape[0], stop - start),
            self.dtype,
            lambda rows, columns: self[rows, start + columns.start : start + columns.stop],
        )


class Derivation(Protocol):
    """From a block's cells, and the number of its first row where that is known, to new cells."""

    def dense(self, cells: Slices, first_row: int | None) -> Slices: ...

    def sparse(self, cells: "csr_array", first_row: int | None) -> "csr_array | None":
        """None if the result is not sparse."""


class Computed(Sliceable):
    """`Slices`, which every pass computes anew."""

    def sample(self, rows: Positions) -> Numbers:
        """Fewer, since each goes through all the steps on its own."""
        return super().sample(rows[:: 1 + len(rows) // 32])

    def costs(self, precision: Precision) -> Costs:
        # About one sweep by NumPy. A higher cost would bar the second pass that integer sums need.
        return Costs.dense(self.n_rows, self.n_columns, precision, fetching=40.0)

    def take_columns(self, positions: Sequence[int]) -> Self:
        if as_slice(positions) == slice(0, self.n_columns):
            return self
        at = np.asarray(positions)
        return self.like(np.concatenate([rows.values[:, at] for rows in self.runs()]), self.weights)


def derived(data: Data, derivation: Derivation, width: int, dtype: type[np.floating]) -> Data:
    """Data of the same kind, with `width` columns of `dtype`. A stream must be derived block by block."""
    if isinstance(data, Block):
        return derived_block(data, derivation, 0, dtype)
    if isinstance(data, Stored):
        return data.mapped(lambda block, row: derived_block(block, derivation, row, dtype), width, dtype)
    from fewdims.data.distributed import Distributed

    def whole(block: Block, first_row: int | None) -> Array:
        return derived_block(block, derivation, first_row, dtype).cells()

    assert isinstance(data, Distributed)
    if dtype != data.precision.dtype:
        data = replace(data, values=data.values.astype(dtype))
    return replace(data, values=data.map_rows(whole, width))


def derived_block(
    block: Block, derivation: Derivation, first_row: int | None, dtype: type[np.floating]
) -> Block:
    """Dense cells are never held. Of a sparse matrix the stored cells are, and on a device all."""
    if block.keeps_zeros:
        from scipy.sparse import csr_array

        from fewdims.data.sparse import Sparse

        assert isinstance(block, Sparse)
        cells = derivation.sparse(csr_array(block.csr).astype(dtype, copy=False), first_row)
        if cells is not None:
            return as_block(cells, block.weights)
    source = block.densified()

    def tile(rows: slice, columns: slice) -> Numbers:
        return block.backend.get(source.values[rows, columns]).astype(dtype, copy=False)

    slices = derivation.dense(Slices((block.n_rows, block.n_columns), np.dtype(dtype), tile), first_row)
    if isinstance(block, OnDisk):
        return block.like(slices, block.weights)
    computed = Computed(slices, block.weights)
    computed.memory = block.memory
    if isinstance(block, OnDevice):
        return block.like(block.stack(rows.values for rows in computed.runs()), block.weights)
    return computed
