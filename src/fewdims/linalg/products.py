"""The products of one block's standardised rows Y, each row times the root of its weight.

Vectors go in and come out as the rows of NumPy arrays. Tiles are multiplied in the precision given, and
their products summed in float64.
"""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from fewdims.data.protocol import Block, TileFormat, Tiles
from fewdims.data.tiles import integer_sums, rows_times, run_tiles, sum_tiles
from fewdims.linalg.moments import scale_both_sides
from fewdims.linalg.standardizer import Standardizer, TileStandardizer
from fewdims.machine.arrays import HOST, Array, Floats, Precision

DOUBLE = Precision.DOUBLE


# Applying a model: the rows are not weighted, and the result stays where the data is.


def project(
    block: Block, standardizer: Standardizer, vectors: Floats, precision: Precision | None = None
) -> Array:
    split = standardizer.for_products(block, precision or block.precision)
    scores = block.times(split.form, *_operand_and_bias(block, split, vectors))
    return scores if precision else block.as_result(scores)


def expand(block: Block, vectors: Floats, origin: Floats) -> Array:
    """The origin plus each row's combination of the vectors."""
    form, backend = TileFormat(block.arithmetic(block.precision)), block.backend
    operand, added = backend.put(vectors, form.dtype), backend.put(origin, form.dtype)
    expanded, columns = backend.empty((block.n_rows, len(origin)), form.dtype), slice(0, block.n_columns)

    def work(parts: Iterable[slice]) -> None:
        tiles = block.tiles(form)
        for rows in parts:
            backend.write_affine(expanded, rows, tiles(rows, columns), operand, added)

    run_tiles(block, block.n_rows, block.height(len(origin)), work, cells=block.n_rows * len(origin))
    return block.as_result(expanded)


def residuals(block: Block, standardizer: Standardizer, axes: Floats) -> Array:
    """The squared distance of each row from the span of orthonormal axes."""
    block = block.densified()
    split, backend = standardizer.for_cells(block, block.precision), block.backend
    basis, standardized = backend.put(axes, split.form.dtype), _standardized(block, split, weighted=False)
    distances = backend.empty((block.n_rows, 1), split.form.dtype)

    def work(parts: Iterable[slice]) -> None:
        tiles = block.tiles(split.form)
        for rows in parts:
            tile = standardized(tiles, rows, slice(0, block.n_columns))
            tile -= (tile @ basis.T) @ basis  # a difference of squared norms would cancel
            distances[rows, 0] = backend.xp.vecdot(tile, tile)

    run_tiles(block, block.n_rows, max(16, block.tile_cells // block.n_columns), work)
    return block.as_result(distances[:, 0])


# From the side of the columns: the results of blocks one above another merge.


def normal_product(block: Block, standardizer: Standardizer, vectors: Floats, precision: Precision) -> Floats:
    """Each vector times YᵀY."""
    split, ones = standardizer.for_products(block, precision), np.ones(block.n_rows)
    operand, bias = _operand_and_bias(block, split, vectors)
    weights = ones if block.weights is None else block.weights
    product, sums = _there_and_back(block, split.form, operand, bias, ones, weights, transposed=False)
    return _finished(split, product, sums)


def projected_gram(block: Block, standardizer: Standardizer, vectors: Floats) -> Floats:
    """ZᵀZ, where Z holds the rows of Y projected on the vectors."""
    split, roots = standardizer.for_products(block, DOUBLE), block.root_weights(np.float64)
    operand, bias = _operand_and_bias(block, split, vectors)

    def terms(tiles: Tiles, rows: slice) -> tuple[Array]:
        scores = rows_times(block, tiles, rows, operand, bias)
        if roots is not None:
            scores *= roots[rows, :]
        return (block.backend.gram(scores),)

    height = max(block.height(min(block.n_columns, block.panel)), 2 * len(vectors))
    return sum_tiles(block, split.form, block.n_rows, height, terms, len(vectors))[0]


def triangle(block: Block, standardizer: Standardizer, *, transposed: bool) -> Floats:
    """R of the QR decomposition of Y, or of Yᵀ."""
    block = block.densified(by_columns=transposed)
    split, backend = standardizer.for_cells(block, DOUBLE), block.backend
    standardized = _standardized(block, split)
    length, side = (block.n_columns, block.n_rows) if transposed else (block.n_rows, block.n_columns)

    def work(parts: Iterable[slice]) -> Floats:
        tiles, whole, upper = block.tiles(split.form), slice(0, side), backend.empty((0, side), np.float64)
        for part in parts:
            tile = standardized(tiles, whole, part).T if transposed else standardized(tiles, part, whole)
            upper = backend.triangle(backend.xp.concat([upper, tile]))
        return backend.get(upper)

    most = max(block.tile_cells // (4 * side), 4 * side)
    return reduce(stack_triangles, run_tiles(block, length, most, work, side))


def stack_triangles(upper: Floats, lower: Floats) -> Floats:
    """Merge the R factors of two blocks."""
    return np.asarray(HOST.triangle(np.concatenate([upper, lower])))


# From the side of the rows, for wide data: the results of blocks side by side merge.


def row_gram(block: Block, standardizer: Standardizer, precision: Precision) -> Floats:
    """YYᵀ."""
    block = block.densified(by_columns=True)
    split, side = standardizer.for_cells(block, precision), block.n_rows
    standardized = _standardized(block, split)

    def terms(tiles: Tiles, columns: slice) -> tuple[Array]:
        return (block.backend.gram(standardized(tiles, slice(0, side), columns).T),)

    width = block.gram_height(side, block.n_columns)
    return sum_tiles(block, split.form, block.n_columns, width, terms, side)[0]


def rounded_row_gram(block: Block, standardizer: Standardizer) -> tuple[Floats, Floats | None]:
    """YYᵀ in 16-bit integers where that can be, and the step to which each row was rounded."""
    split, mean, spread = standardizer.for_cells(block, DOUBLE), standardizer.mean, standardizer.spread
    # One float64 must hold the mean far more finely than the cells will be rounded.
    near = (np.abs(mean) * (spread > 0) <= 1e6 * spread).all()
    if not (block.takes_integers and near and split.form.unit is None):
        return row_gram(block, standardizer, block.precision), None
    factors = np.ones(block.n_columns) if split.factor is None else split.factor
    roots = np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)
    _, gram, steps = integer_sums(block, mean, factors, transposed=True)
    return scale_both_sides(gram, roots), None if steps is None else steps * roots


def row_product(block: Block, standardizer: Standardizer, vectors: Floats, precision: Precision) -> Floats:
    """Each vector times YYᵀ."""
    split = standardizer.for_products(block, precision)
    roots = 1.0 if block.weights is None else np.sqrt(block.weights)
    vectors = vectors * roots
    operand = block.backend.put(vectors.T, split.form.dtype)
    bias = block.backend.put(vectors.sum(axis=1, dtype=np.float64), split.form.dtype)
    weights = np.ones(block.n_columns) if split.factor is None else np.square(split.factor)
    product, sums = _there_and_back(block, split.form, operand, bias, split.rest, weights, transposed=True)
    return (product - sums[:, None]) * roots


def back_project(block: Block, standardizer: Standardizer, vectors: Floats, precision: Precision) -> Floats:
    """Each vector times Y."""
    split, backend = standardizer.for_products(block, precision), block.backend
    if block.weights is not None:
        vectors = vectors * np.sqrt(block.weights)
    operand = backend.put(vectors, split.form.dtype)
    product = backend.empty((len(vectors), block.n_columns), split.form.dtype)

    def work(parts: Iterable[slice]) -> None:
        tiles = block.tiles(split.form)
        for columns in parts:
            product[:, columns] = operand @ tiles(slice(0, block.n_rows), columns)

    run_tiles(block, block.n_columns, block.slab_width(), work)
    return _finished(split, backend.get(product), vectors.sum(axis=1))


def _operand_and_bias(block: Block, split: TileStandardizer, vectors: Floats) -> tuple[Array, Array]:
    """Those for which tile @ operand − bias projects standardised rows."""
    if split.factor is not None:
        vectors = vectors * split.factor
    dtype = split.form.dtype
    return block.backend.put(vectors.T, dtype), block.backend.put(vectors @ split.rest, dtype)


def _finished(split: TileStandardizer, product: Floats, sums: Floats) -> Floats:
    """Turn Zᵀ × tiles into Zᵀ × standardised rows, given the column sums of Z."""
    for row, total in zip(product, sums, strict=True):
        row -= total * split.rest
    if split.factor is not None:
        product *= split.factor
    return product


def _there_and_back(
    block: Block,
    form: TileFormat,
    operand: Array,
    bias: Array,
    offsets: Floats,
    weights: Floats,
    *,
    transposed: bool,
) -> list[Floats]:
    """ZᵀM and Zᵀ·offsets for Z = diag(weights)(M·operand − offsets·biasᵀ), reading M once.

    M is the tiles one above another or, if `transposed`, their transposes.
    """
    backend = block.backend
    length, side = (block.n_columns, block.n_rows) if transposed else (block.n_rows, block.n_columns)
    offsets, weights = (backend.put(column[:, None], form.dtype) for column in (offsets, weights))

    negated = -bias[None, :]

    def by_blas(tile: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
        # OpenBLAS is a third faster on thin float64 products when the thin side comes first.
        scores += (operand.T @ tile.T).T if form.precision is DOUBLE else tile @ operand
        scores *= weights
        return scores, scores.T @ tile

    usual_height = block.slab_width() if transposed else block.height(side)
    multiply, height = block.kernel(form, operand, transposed) or (by_blas, usual_height)

    def terms(tiles: Tiles, part: slice) -> tuple[Array, Array]:
        tile = tiles(slice(0, side), part).T if transposed else tiles(part, slice(0, side))
        scores, product = multiply(tile, offsets[part, :] @ negated, weights[part, :])
        return product, backend.cast(offsets[part, 0], np.float64) @ backend.cast(scores, np.float64)

    return sum_tiles(block, form, length, height, terms)


def _standardized(
    block: Block, split: TileStandardizer, *, weighted: bool = True
) -> Callable[[Tiles, slice, slice], Array]:
    """A source of tiles that are standardised cell by cell."""
    backend, dtype = block.backend, split.form.dtype
    # What the shift left over is usually no more than the cells' own rounding.
    matters = (np.abs(split.rest) > 4 * np.finfo(dtype).eps * split.spread).any()
    rest = backend.put(split.rest, dtype) if matters else None
    factor = None if split.factor is None else backend.put(split.factor, dtype)
    roots = block.root_weights(dtype) if weighted else None

    def standardized(tiles: Tiles, rows: slice, columns: slice) -> Array:
        tile = tiles(rows, columns)
        if rest is not None:
            tile -= rest[columns]
        if factor is not None:
            tile *= factor[columns]
        if roots is not None:
            tile *= roots[rows, :]
        return tile

    return standardized
