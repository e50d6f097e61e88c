"""Running over a block's tiles on all threads, and the sums that every dense container takes that way."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from fewdims.data.protocol import Block, Sums, TileFormat, Tiles
from fewdims.machine.arrays import Array, Floats
from fewdims.machine.threads import blas_threads, own_threads, share, spans

R = TypeVar("R")

INTEGER_WORK = 8e9


def run_tiles(
    block: Block, length: int, most: int, work: Callable[[Iterable[slice]], R], side: int = 0, cells: int = 0
) -> Sequence[R]:
    """Share a range among threads, unless it is small or the threads' `side`² sums would fill memory."""
    if block.threaded and max(cells, block.n_rows * block.n_columns) > block.tile_cells:
        with own_threads() as threads:
            if length >= 2 * side * threads or side**2 * threads <= 2**22:
                return share(spans(length, most, threads), work, threads)
        with blas_threads():
            return [work(spans(length, most))]
    return [work(spans(length, most))]


def sum_tiles(
    block: Block,
    form: TileFormat,
    length: int,
    most: int,
    terms: Callable[[Tiles, slice], Sequence[Array]],
    side: int = 0,
) -> list[Floats]:
    """Add up the terms of every span of a range, in float64."""

    def add(totals: list[Array], more: Sequence[Array]) -> list[Array]:
        if not totals:
            return [block.backend.cast(term, np.float64) for term in more]
        for index, term in enumerate(more):
            totals[index] += term
        return totals

    def work(parts: Iterable[slice]) -> list[Array]:
        tiles, totals = block.tiles(form), list[Array]()
        for part in parts:
            totals = add(totals, terms(tiles, part))
        return totals

    return [block.backend.get(total) for total in reduce(add, run_tiles(block, length, most, work, side))]


def column_sums(block: Block, form: TileFormat, products: bool) -> Sums:
    """The weighted sums of the columns, and of their products (the Gram matrix) or only their squares."""
    backend, roots, width = block.backend, block.root_weights(form.dtype), block.n_columns
    height = block.gram_height(width, block.n_rows) if products else block.height(min(width, block.panel))
    ones = backend.put(np.ones(min(height, block.n_rows)), form.dtype)

    def weighted(tiles: Tiles, rows: slice, columns: slice) -> tuple[Array, Array]:
        tile = tiles(rows, columns)
        if roots is None:
            return ones[: tile.shape[0]] @ tile, tile
        tile *= roots[rows, :]
        return roots[rows, 0] @ tile, tile

    def with_products(tiles: Tiles, rows: slice) -> tuple[Array, Array]:
        sums, tile = weighted(tiles, rows, slice(0, width))
        return sums, backend.gram(tile)

    def with_squares(tiles: Tiles, rows: slice) -> list[Array]:
        panels = []
        for columns in spans(width, block.panel):
            sums, tile = weighted(tiles, rows, columns)
            tile *= tile
            panels.append((sums, ones[: tile.shape[0]] @ tile))
        return [backend.xp.concat(parts) for parts in zip(*panels, strict=True)]

    terms = with_products if products else with_squares
    return Sums(*sum_tiles(block, form, block.n_rows, height, terms, width * products))


def repays_integers(length: int, side: int) -> bool:
    """Whether a Gram matrix is worth compiling the kernel for, on a machine where that beats BLAS."""
    if side < 128 or length * side**2 < INTEGER_WORK:
        return False
    from fewdims.machine.integer_gram import is_fast

    return is_fast()


def integer_sums(
    block: Block, shift: Floats, factors: Floats, *, transposed: bool, whole: bool = False
) -> Sums:
    """The same in 16-bit integers, over the rows or the columns, less the shift and times their factors."""
    from fewdims.machine.integer_gram import TILE, IntegerGram

    length, side = (block.n_columns, block.n_rows) if transposed else (block.n_rows, block.n_columns)
    own_shifts, common_shift = (shift, np.zeros(side)) if transposed else (np.zeros(length), shift)

    def work(parts: Iterable[slice]) -> IntegerGram:
        gram = IntegerGram(side, common_shift, whole=whole)
        for part in parts:
            cells = block.values[:, part].T if transposed else block.values[part, :]
            gram.add(cells, own_shifts[part], factors[part], part.start + 1_000_003 * block.position)
        return gram

    most = TILE * max(2, 2**22 // (TILE * side))
    totals, products, steps = reduce(IntegerGram.merge, run_tiles(block, length, most, work)).result()
    return Sums(totals, products, steps if steps.any() else None)


def rows_times(block: Block, tiles: Tiles, rows: slice, operand: Array, bias: Array) -> Array:
    """tiles[rows] @ operand − bias, a panel of columns at a time."""
    first, *others = spans(block.n_columns, block.panel)
    scores = tiles(rows, first) @ operand[first, :]
    for columns in others:
        scores += tiles(rows, columns) @ operand[columns, :]
    scores -= bias
    return scores


def block_times(block: Block, form: TileFormat, operand: Array, bias: Array) -> Array:
    height, count = block.height(min(block.n_columns, block.panel)), operand.shape[1]
    if block.n_rows <= height:
        return rows_times(block, block.tiles(form), slice(0, block.n_rows), operand, bias)
    scores = block.backend.empty((block.n_rows, count), form.dtype)

    def work(parts: Iterable[slice]) -> None:
        tiles = block.tiles(form)
        for rows in parts:
            scores[rows, :] = rows_times(block, tiles, rows, operand, bias)

    run_tiles(block, block.n_rows, max(height, min(4 * count, 1024)), work)
    return scores
