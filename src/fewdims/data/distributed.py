"""Dask arrays: each block is reduced where it lies, and the results merge in a tree."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, TypeAlias, TypeVar

import dask
import dask.array
import dask.bag
import numpy as np

from fewdims.data.cells import Cells
from fewdims.data.local import as_block, is_sparse
from fewdims.data.parts import K, Parts
from fewdims.data.protocol import Block, Data, RowMap, Rows, checked_weights
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array, Floats, Precision, is_dask
from fewdims.machine.threads import one_thread

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")
Delayed: TypeAlias = Any

_FAN_IN = 8
_SLAB_CELLS = 2**23


@dataclass
class Distributed(Data):
    """`weights` are a Dask array with the same chunks, or a checked NumPy array."""

    values: Array
    weights: Array | None = None
    changes: tuple[Callable[[Rows], Rows], ...] = ()

    def __post_init__(self) -> None:
        self.n_columns, self.dtype = self.values.shape[1], self.values.dtype
        self.takes_integers = self.precision is Precision.SINGLE  # others would take a second pass

    @property
    def n_rows(self) -> int | None:
        return None if self.changes or math.isnan(self.values.shape[0]) else int(self.values.shape[0])

    def counted(self) -> "Distributed":
        if self.n_rows is not None or self.changes:
            return self._settled
        return replace(self, values=self.values.copy().compute_chunk_sizes())

    @property
    def _settled(self) -> "Distributed":
        """A lazy array of the changed rows. A change may drop some, so it takes a pass to count them."""
        if not self.changes:
            return self
        tasks, blocks, weights = self.blocks().on_each(list), [], []
        outline = dask.delayed(lambda own: [(b.values[:0].copy(), b.n_rows, b.weights) for b in own])
        for task, outlines in zip(tasks, dask.compute(*map(outline, tasks)), strict=True):
            for like, n_rows, own_weights in outlines:
                blocks.append(dask.array.from_delayed(task[0].values, (n_rows, self.n_columns), meta=like))
                weights += [] if own_weights is None else [own_weights]
        return Distributed(dask.array.concatenate(blocks), np.concatenate(weights) if weights else None)

    def reweighted(self, weights: Array) -> "Distributed":
        weights = weights.to_dask_array() if hasattr(weights, "to_dask_array") else weights
        if weights is None or (is_dask(weights) and repr(weights.chunks) == repr(self.values.chunks[:1])):
            return replace(self, weights=weights)
        counted = self.counted()
        return replace(counted, weights=_local_weights(weights, counted.n_rows))

    def changed(self, change: Callable[[Rows], Rows]) -> "Distributed":
        return replace(self, changes=(*self.changes, change))

    def take_columns(self, positions: Sequence[int]) -> "Distributed":
        made = self._settled
        return replace(made, values=made.values[:, list(positions)])

    def transposed(self) -> "Distributed":
        return Distributed(self.counted().values.T)

    def with_gaps_at(self, codes: Sequence[float]) -> "Distributed":
        made, dtype = self._settled, self.dtype if self.dtype.kind == "f" else np.dtype(float)

        def cleared(values: Array) -> Array:
            return _as_block(values).with_gaps_at(codes).values

        return replace(made, values=made.values.astype(dtype).map_blocks(cleared, dtype=dtype))

    def host_runs(self, nbytes: int) -> Iterator[Cells]:
        for block in row_blocks(self._settled.values):
            yield from _as_block(block.compute()).host_runs(nbytes)

    def local(self) -> Block:
        return _as_block(self._settled.values.compute())

    def off_device(self, mapped: Array) -> Array:
        return mapped

    def blocks(self) -> "DaskParts[Block]":
        blocks, changes = row_blocks(self.values), self.changes
        weights: list[Array]
        if self.weights is None:
            weights = [None] * len(blocks)
        elif is_dask(self.weights):
            weights = list(self.weights.to_delayed())
        else:
            weights = list(np.split(self.weights, list(accumulate(self.values.chunks[0]))[:-1]))

        def layer(position: int, values: Array, weights: Array) -> list[Block]:
            block = _as_block(values, checked_weights(weights, values.shape[0], None))
            for change in changes:
                block = block.changed(change) if block.n_rows else block
            block.position = position
            return [block] if block.n_rows else []

        return DaskParts(list(zip(range(len(blocks)), blocks, weights, strict=True)), layer)

    def slabs(self) -> "DaskParts[tuple[slice, Block]]":
        counted = self.counted()
        values, weights = counted.values, _local_weights(counted.weights, counted.n_rows)
        most = max(_SLAB_CELLS // values.shape[0], values.shape[0])
        if len(values.chunks[0]) > 1:
            values = values.rechunk({0: -1, 1: min(most, max(values.chunks[1]))})
        edges = pairwise(accumulate(values.chunks[1], initial=0))
        tasks = [(*edge, block) for edge, block in zip(edges, values.to_delayed().ravel(), strict=True)]

        def slab(start: int, stop: int, values: Array) -> list[tuple[slice, Block]]:
            block = _as_block(values, weights)
            block.position = start
            return [(slice(start, stop), block)] if stop > start else []

        return DaskParts(tasks, slab)

    def map_rows(self, work: RowMap, width: int | None) -> Array:
        dtype = self.precision.dtype
        starts = None if self.n_rows is None else list(accumulate(self.values.chunks[0], initial=0))

        def run(values: Array, block_id: tuple[int, int]) -> Array:
            if not values.shape[0]:
                return np.empty((0, width or 1), dtype)
            with one_thread():
                result = work(_as_block(values), None if starts is None else starts[block_id[0]])
            return (result[:, None] if width is None else result).astype(dtype, copy=False)

        chunks, meta = (self.values.chunks[0], (1 if width is None else width,)), np.empty((0, 0), dtype)
        mapped = self.values.rechunk({1: -1}).map_blocks(run, chunks=chunks, meta=meta)
        return mapped[:, 0] if width is None else mapped


def row_blocks(values: Array) -> list[Delayed]:
    """The blocks of whole rows."""
    return list(values.rechunk({1: -1}).to_delayed().ravel())


def _local_weights(weights: Array, n_rows: int | None) -> Floats | None:
    return checked_weights(weights.compute() if is_dask(weights) else weights, n_rows)


def _as_block(values: Array, weights: Floats | None = None) -> Block:
    if hasattr(values, "to_scipy_sparse") and not is_sparse(values):
        values = values.to_scipy_sparse()
    elif isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values)
    return as_block(np.asarray(values) if isinstance(values, np.ndarray) else values, weights)


class DaskParts(Parts[T]):
    """`unpack` turns the arguments of one task into its parts."""

    def __init__(self, tasks: list[tuple[Delayed, ...]], unpack: Callable[..., Iterable[T]]) -> None:
        self._tasks, self._unpack = tasks, unpack

    def flat_map(self, split: Callable[[T], Iterable[U]]) -> "DaskParts[U]":
        unpack = self._unpack
        return DaskParts(self._tasks, lambda *task: chain.from_iterable(map(split, unpack(*task))))

    def on_each(self, work: Callable[[Iterable[T]], list[R]]) -> list[Delayed]:
        unpack = self._unpack

        def run(*task: object) -> list[R] | list[FewdimsError]:
            try:
                with one_thread(), np.errstate(all="ignore"):
                    return work(unpack(*task))
            except FewdimsError as error:
                return [error]  # raised by the client, and not logged by a worker as its own failure

        # One key for the work, so that the vectors in it travel once to each worker.
        job = dask.delayed(_Job(run), traverse=False)
        return [dask.delayed(_Job.run, name="fewdims-reduce")(job, *task) for task in self._tasks]

    def reduce(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        return _in_tree(self.on_each(lambda parts: _merged(merge, map(work, parts))), merge)

    def reduce_and_keep(
        self, work: Callable[[T], tuple[R, K | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Parts[K]]":
        def both(parts: Iterable[T]) -> list[tuple[list[R], list[K]]]:
            total, kept = list[R](), list[K]()
            for result, part in map(work, parts):
                total = _merged(merge, [*total, result])
                kept += [] if part is None else [part]
            return [(total, kept)]

        done = dask.persist(*self.on_each(both))
        first = dask.delayed(
            lambda one: one if isinstance(one[0], Exception) else one[0][0], name="fewdims-total"
        )
        return _in_tree(list(map(first, done)), merge), DaskParts(
            [(one,) for one in done], lambda one: one[0][1]
        )


@dataclass
class _Job:
    work: Callable[..., object]

    def run(self, *task: object) -> object:
        return self.work(*task)


def _merged(merge: Callable[[R, R], R], results: Iterable[R]) -> list[R]:
    """The merged result, or the first error, or nothing for a task without rows."""
    total: list[R] = []
    for result in results:
        if isinstance(result, FewdimsError):
            return [result]
        with np.errstate(all="ignore"):
            total = [reduce(merge, [*total, result])]
    return total


def _in_tree(results: list[Delayed], merge: Callable[[R, R], R]) -> R:
    step = partial(_merged, merge)
    tree = dask.bag.from_delayed(results).reduction(list, lambda lists: step(chain(*lists)), _FAN_IN)
    # As a delayed value it runs on the scheduler of arrays, and not on the processes that bags default to.
    total: list[R] = tree.to_delayed(optimize_graph=False).compute(optimize_graph=False)
    if not total:
        raise FewdimsError("The data is empty: it has no rows.")
    if isinstance(total[0], FewdimsError):
        raise total[0]
    return total[0]
