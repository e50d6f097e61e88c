"""Blocks of rows that can be read once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from fewdims.errors import FewdimsError
from fewdims.files.choice import EMPTY, NOT_IN_MODEL
from fewdims.files.chunking import gather, memory_budget
from fewdims.files.names import merged_names, refuse_shuffled_positions
from fewdims.files.selection import select
from fewdims.files.table import ReadOptions, RowStream, Table

# `fewdims.files.read`, which is handed down because a part may be of any kind.
Read = Callable[[object, ReadOptions], Table]


def holds_matrices(data: object) -> TypeGuard[Sequence[object]]:
    return isinstance(data, list | tuple) and bool(data) and len(getattr(data[0], "shape", ())) == 2


def read_batches(batches: Iterable[object], options: ReadOptions, read: Read) -> Table:
    stream = _OnePass(batches, options, read)
    return Table(stream, stream.names, set_aside=stream.set_aside, header=stream.header, levels=stream.levels)


def with_late_columns(first: Table, parts: Sequence[Table], doubted: Sequence[str] = (EMPTY,)) -> Table:
    """`first`, naming also the variables of other parts that it set aside for a `doubted` reason."""
    if first.names is None:
        return first
    wanted = {*first.names, *(name for name, why in first.set_aside.items() if why in doubted)}
    names = merged_names([name for name in part.names or () if name in wanted] for part in (first, *parts))
    set_aside = {name: why for name, why in first.set_aside.items() if name not in names}
    return replace(first, names=names, set_aside=set_aside)


class _OnePass(RowStream):
    """The first batch decides the variables, but for its empty columns, which wait for later ones."""

    repeatable = False

    def __init__(self, batches: Iterable[object], options: ReadOptions, read: Read) -> None:
        self._read_any = read
        numbered = (pair for pair in enumerate(batches, 1) if getattr(pair[1], "shape", (1,))[:1] != (0,))
        self._numbered, self._options, self._given = numbered, options, options.expect is not None
        self._held: deque[tuple[int, Table]] = deque()
        self._hold_until_settled(memory_budget(options.memory))
        first = self._held[0][1]
        outline = with_late_columns(first, [table for _, table in self._held])
        self.names, self.set_aside = outline.names, outline.set_aside
        self.header, self.levels = outline.header, outline.levels
        self._options = replace(options, expect=self.names)
        super().__init__(len(self.names or ()) or first.n_columns, first.data.dtype)

    def _hold_until_settled(self, room: int) -> None:
        empty: set[str] | None = None
        for number, batch in self._numbered:
            table = self._read(number, batch)
            self._held.append((number, table))
            here = {name for name, why in table.set_aside.items() if why == EMPTY}
            empty = here if empty is None else empty & here
            room -= 8 * (table.data.n_rows or 0) * table.n_columns + 4096
            if self._given or not empty or room < 0:
                return
        if not self._held:
            raise FewdimsError("The data is empty: the iterator gave no rows. It may have been used up.")

    def _read(self, number: int, batch: object) -> Table:
        try:
            if holds_matrices(batch):  # as PyTorch's loaders give them
                batch, *others = batch
                if others:
                    raise FewdimsError(
                        "it holds several arrays. Pass only the data: (x for x, *_ in batches)."
                    )
            table = self._read_any(batch, self._options)
        except FewdimsError as error:
            raise FewdimsError(f"Batch {number:,}: {error}") from None
        return gather(table) if table.data.n_rows is None else table

    def _checked(self, number: int, table: Table) -> Table:
        if self.names is None:
            refuse_shuffled_positions(table.names)
        elif table.names != self.names:
            table = select(table, ReadOptions(expect=self.names))
        for name, why in table.set_aside.items():
            if why == NOT_IN_MODEL and not self._given and self.set_aside.get(name, EMPTY) == EMPTY:
                raise FewdimsError(
                    f"Batch {number:,} has numbers in column {name!r}, and the first batches had none. "
                    "Put such a batch first, or drop the column from all of them."
                )
        if table.n_columns != self.n_columns:
            raise FewdimsError(
                f"Batch {number:,} has {table.n_columns:,} columns, but the first has {self.n_columns:,}."
            )
        return table

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        if not self._held:
            raise FewdimsError(
                "This needs the rows again, but an iterator can be read only once. Use a file."
            )
        while self._held:
            yield self._checked(*self._held.popleft())
        for number, batch in self._numbered:
            yield self._checked(number, self._read(number, batch))
