"""Rows that arrive block by block, from files or an iterator, and need not fit in memory."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from fewdims.data.cells import Cells
from fewdims.data.dense import Dense
from fewdims.data.disk import OnDisk, spool
from fewdims.data.local import as_block, stack
from fewdims.data.parts import LocalParts
from fewdims.data.protocol import Block, Data, RowMap, Rows, checked_weights
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array, Numbers

_BLOCK_ROWS = 1024


class Streamed(Data):
    """Blocks that can be had only in order. A subclass says how they arrive."""

    streamed = sequential = True

    @abstractmethod
    def arrive(self) -> Iterable[Block]:
        """One pass over the rows."""

    @property
    def n_rows(self) -> None:
        return None

    def blocks(self) -> LocalParts[Block]:
        return LocalParts(self._gathered, self.memory)

    def _gathered(self) -> Iterator[Block]:
        gatherer, empty = Gatherer(), True
        for block in self.arrive():
            if block.n_rows:
                empty = False
                yield from gatherer.add(block)
        yield from gatherer.flush()
        if empty:
            raise FewdimsError("The data is empty: it has no rows.")

    def counted(self) -> Data:
        weights = []

        def runs() -> Iterator[Numbers]:
            for block in self._gathered():
                if block.weights is not None:
                    weights.append(block.weights)
                yield from (rows.values for rows in block.runs())

        spooled = OnDisk(spool(runs()), np.concatenate(weights) if weights else None)
        spooled.memory = self.memory
        return spooled

    def map_rows(self, work: RowMap, width: int | None) -> Array:
        results, first_row = [], 0
        for block in self.arrive():
            results.append(work(block, first_row))
            first_row += block.n_rows
        return stack(results)

    def changed(self, change: Callable[[Rows], Rows]) -> "Streamed":
        return self._with_each(lambda block: block.changed(change))

    def take_columns(self, positions: Sequence[int]) -> "Streamed":
        taken = self._with_each(lambda block: block.take_columns(positions))
        taken.n_columns = len(positions)
        return taken

    def transposed(self) -> Data:
        return self.counted().transposed()

    def with_gaps_at(self, codes: Sequence[float]) -> "Streamed":
        return self._with_each(lambda block: block.with_gaps_at(codes))

    def _with_each(self, change: Callable[[Block], Block]) -> "Streamed":
        return _Derived(self, lambda: (change(block) for block in self.arrive() if block.n_rows))

    def host_runs(self, nbytes: int) -> Iterator[Cells]:
        return (run for block in self.arrive() for run in block.host_runs(nbytes))

    def local(self) -> Block:
        return as_block(stack([block.cells() for block in self.arrive()]))

    def reweighted(self, weights: Array) -> "Streamed":
        given = checked_weights(weights, None)
        if given is None:
            return self

        def arrive() -> Iterator[Block]:
            row = 0
            for block in self.arrive():
                if row + block.n_rows > len(given):
                    raise FewdimsError(
                        f"There are {len(given):,} weights, but more rows. Give one for each row."
                    )
                yield block.like(block.values, given[row : row + block.n_rows])
                row += block.n_rows
            checked_weights(given, row)

        return _Derived(self, arrive)


class _Derived(Streamed):
    def __init__(self, source: Streamed, arrive: Callable[[], Iterable[Block]]) -> None:
        self.n_columns, self.dtype, self._arrive = source.n_columns, source.dtype, arrive
        self.repeatable, self.memory = source.repeatable, source.memory

    def arrive(self) -> Iterable[Block]:
        return self._arrive()


class Gatherer:
    """Gathers small batches into blocks, since every merge of moments costs d² however few the rows."""

    def __init__(self) -> None:
        self._held: list[Rows] = []
        self._rows = 0

    @staticmethod
    def holds_back(batch: Block) -> bool:
        return isinstance(batch, Dense) and batch.n_rows < _BLOCK_ROWS // 2 and batch.values.size < 2**20

    def add(self, batch: Block) -> list[Block]:
        """The blocks that are ready, in row order."""
        if not self.holds_back(batch):
            return [*self.flush(), batch]
        ready = self.flush() if self._held and self._held[0].values.dtype != batch.values.dtype else []
        self._held.append(Rows(batch.values.copy(), batch.weights))  # the caller may reuse its buffer
        self._rows += batch.n_rows
        full = self._rows >= _BLOCK_ROWS or self._rows * batch.n_columns >= 2**22
        return ready + self.flush() if full else ready

    def flush(self) -> list[Block]:
        held, self._held, self._rows = self._held, [], 0
        if not held:
            return []
        values = np.concatenate([rows.values for rows in held])
        if all(rows.weights is None for rows in held):
            return [Dense(values)]
        weights = [np.ones(len(rows.values)) if rows.weights is None else rows.weights for rows in held]
        return [Dense(values, np.concatenate(weights))]
