"""Dask arrays: each block is reduced where it lies, and the results merge in a tree."""

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.foreign import block_values, is_dask, row_blocks
from fewdims.matrices.containers import local_matrix
from fewdims.matrices.partitioned import UNCOUNTED, SideBySide, Stacked
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.protocol import Block, Matrix, NotFinite
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import one_thread
from fewdims.matrices.tiled import Tiled
from fewdims.matrices.weights import checked_weights

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")

_FAN_IN = 8
_SLAB_CELLS = 2**23
# With more columns than this, it pays to count the rows in order to learn whether the data is wide.
_SURELY_SQUARE = 2000


class DaskPieces(Pieces[T]):
    """`unpack` turns the arguments of one task into its pieces."""

    def __init__(self, tasks: list[tuple[Any, ...]], unpack: Callable[..., Iterable[T]]) -> None:
        self._tasks, self._unpack = tasks, unpack

    def expand(self, split: Callable[[T], Iterable[U]]) -> "DaskPieces[U]":
        unpack = self._unpack
        return DaskPieces(self._tasks, lambda *task: chain.from_iterable(map(split, unpack(*task))))

    def on_each(self, work: Callable[[Iterable[T]], Any]) -> list[Any]:
        # One key for the work, so that the vectors in it travel once to each worker.
        job = dask.delayed(_Job(self._unpack, work), traverse=False)
        run = dask.delayed(_Job.run, name="fewdims-reduce")
        return [run(job, *task) for task in self._tasks]

    def fold(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        return _in_tree(self.on_each(lambda pieces: _merged(merge, *map(work, pieces))), merge)

    def sift(
        self, work: Callable[[T], tuple[R, U | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Pieces[U]]":
        def both(pieces: Iterable[T]) -> tuple[Any, list[U]]:
            total, kept = None, []
            for result, piece in map(work, pieces):
                total = _merged(merge, total, result)
                kept += [] if piece is None else [piece]
            return total, kept

        pairs = dask.persist(*self.on_each(both))
        first = dask.delayed(
            lambda pair: pair if isinstance(pair, Exception) else pair[0], name="fewdims-total"
        )
        total: R = _in_tree([first(pair) for pair in pairs], merge)
        return total, DaskPieces([(pair,) for pair in pairs], lambda pair: pair[1])


class _Job:
    def __init__(self, unpack: Callable[..., Any], work: Callable[[Any], Any]) -> None:
        self.unpack, self.work = unpack, work

    def run(self, *task: Any) -> Any:
        try:
            with one_thread(), np.errstate(all="ignore"):
                return self.work(self.unpack(*task))
        except (NotFinite, FewdimsError) as error:
            return error  # raised by the client, and not logged by a worker as its own failure


def _merged(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    """None stands for a task without rows."""
    present = [result for result in results if result is not None]
    errors = [result for result in present if isinstance(result, Exception)]
    if errors or not present:
        return errors[0] if errors else None
    with np.errstate(all="ignore"):
        return reduce(merge, present)


def _in_tree(results: list[Any], merge: Callable[[R, R], R]) -> R:
    merging = dask.delayed(partial(_merged, merge), name="fewdims-merge")
    while len(results) > 1:
        results = [merging(*results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)]
    total: R | None = results[0].compute(optimize_graph=False)
    if isinstance(total, Exception):
        raise total
    if total is None:
        raise FewdimsError("The data is empty: it has no rows.")
    return total


def dask_matrix(values: Any, weights: Any) -> Stacked:
    if is_dask(weights) and hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array()
    uncounted = math.isnan(values.shape[0])
    aligned = weights is None or (is_dask(weights) and repr(weights.chunks) == repr(values.chunks[:1]))
    if uncounted and (values.shape[1] > _SURELY_SQUARE or not aligned):
        values, uncounted = values.copy().compute_chunk_sizes(), False
    n_rows = UNCOUNTED if uncounted else values.shape[0]
    if not aligned or (weights is not None and n_rows < values.shape[1]):
        weights = checked_weights(weights.compute() if is_dask(weights) else weights, n_rows)
    blocks = row_blocks(values)
    shares: list[Any]
    if weights is None or is_dask(weights):
        shares = [None] * len(blocks) if weights is None else list(weights.to_delayed())
    else:
        shares = np.split(weights, list(accumulate(values.chunks[0]))[:-1])
    layers: DaskPieces[Tiled] = DaskPieces(list(zip(blocks, shares, strict=True)), _layer)
    kind, slabs = _Wide if n_rows < values.shape[1] else Stacked, partial(_slabs, values, weights)
    return kind(layers, values.shape[1], values.dtype == np.float32, n_rows, slabs=slabs)


class _Wide(Stacked):
    def rebuilt(self, change: Callable[[Block], Block]) -> Matrix:
        """A Dask array again, so that it can be cut by columns. That takes a pass to count its rows."""
        assert isinstance(self.layers, DaskPieces)
        tasks = self.layers.on_each(lambda parts: [part.rebuilt(change) for part in parts])
        outline = dask.delayed(
            lambda parts: [(part.values[:0].copy(), part.n_rows, part.weights) for part in parts]
        )
        blocks, weights = [], []
        for task, outlines in zip(tasks, dask.compute(*map(outline, tasks)), strict=True):
            for like, n_rows, own_weights in outlines:
                blocks.append(dask.array.from_delayed(task[0].values, (n_rows, self.n_columns), meta=like))
                weights += [] if own_weights is None else [own_weights]
        return dask_matrix(dask.array.concatenate(blocks), np.concatenate(weights) if weights else None)


def _layer(block: Any, weights: Any) -> list[Tiled]:
    n_rows = block.shape[0]
    return [local_matrix(block_values(block), checked_weights(weights, n_rows, None))] if n_rows else []


def _slabs(values: Any, weights: Floats | None) -> SideBySide:
    most = max(_SLAB_CELLS // values.shape[0], values.shape[0])
    if len(values.chunks[0]) > 1:
        values = values.rechunk({0: -1, 1: min(most, max(values.chunks[1]))})
    edges = pairwise(accumulate(values.chunks[1], initial=0))
    tasks = [(*edge, block) for edge, block in zip(edges, values.to_delayed().ravel(), strict=True)]

    def slab(start: int, stop: int, block: Any) -> list[tuple[slice, Tiled]]:
        return [(slice(start, stop), local_matrix(block_values(block), weights))] if stop > start else []

    return SideBySide(DaskPieces(tasks, slab))


def map_rows(values: Any, work: Callable[[Any], Any], width: int | None) -> Any:
    """Lazily turn each row into `width` numbers, or into one."""
    dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)

    def run(block: Any) -> Any:
        if not block.shape[0]:
            return np.empty((0, width or 1), dtype)
        with one_thread():
            result = work(block_values(block))
        return (result[:, None] if width is None else result).astype(dtype, copy=False)

    chunks, meta = (values.chunks[0], (1 if width is None else width,)), np.empty((0, 0), dtype)
    mapped = values.rechunk({1: -1}).map_blocks(run, chunks=chunks, meta=meta)
    return mapped[:, 0] if width is None else mapped
