"""The products of standardised rows, written once for every matrix that this process can cut into tiles."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fewdims.matrices.pieces import LocalPieces
from fewdims.matrices.protocol import Block, Transposable, stack_triangles
from fewdims.matrices.standardizer import Reading, Standardizer
from fewdims.matrices.summarizing import Summarizing
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import spans
from fewdims.matrices.tiling import Tiles

Multiply = Callable[[Any, Any, Any], tuple[Any, Any]]


class Tiled(Summarizing, Transposable):
    """Centres each tile, and sums the tiles' products in float64."""

    def _projector(self, reading: Reading, vectors: Floats) -> tuple[Any, Any]:
        """The operand and the bias for which tile @ operand − bias projects standardised rows."""
        if reading.factor is not None:
            vectors = vectors * reading.factor
        return self._put(vectors.T, reading.dtype), self._put(vectors @ reading.rest, reading.dtype)

    def _projected(self, tiles: Tiles, rows: slice, operand: Any, bias: Any) -> Any:
        first, *others = spans(self.n_columns, self.panel)
        scores = tiles(rows, first) @ operand[first, :]
        for columns in others:
            scores += tiles(rows, columns) @ operand[columns, :]
        scores -= bias
        return scores

    def _unshifted(self, reading: Reading, product: Floats, sums: Floats) -> Floats:
        """Turn Zᵀ × tiles into Zᵀ × standardised rows, given the column sums of Z."""
        for row, total in zip(product, sums, strict=True):
            row -= total * reading.rest
        if reading.factor is not None:
            product *= reading.factor
        return product

    def project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Any:
        """The unweighted standardised rows projected on the vectors, where the data is."""
        reading = self._reading(standardizer, single)
        operand, bias = self._projector(reading, vectors)
        height = self._height(min(self.n_columns, self.panel))
        if self.n_rows <= height:
            scores = self._projected(self._tiles(reading), slice(0, self.n_rows), operand, bias)
            return self._due(scores)
        scores = self._empty((self.n_rows, len(vectors)), reading.dtype)

        def work(parts: Iterable[slice]) -> None:
            tiles = self._tiles(reading)
            for rows in parts:
                scores[rows, :] = self._projected(tiles, rows, operand, bias)

        self._run(self.n_rows, max(height, min(4 * len(vectors), 1024)), work)
        return self._due(scores)

    def expand(self, vectors: Floats, origin: Floats) -> Any:
        """The origin plus each row's combination of the vectors."""
        reading = Reading(self._precision(self.float32))
        operand, added = self._put(vectors, reading.dtype), self._put(origin, reading.dtype)
        expanded = self._empty((self.n_rows, len(origin)), reading.dtype)

        def work(parts: Iterable[slice]) -> None:
            tiles = self._tiles(reading)
            for rows in parts:
                self._write_product(expanded, rows, tiles(rows, self._columns), operand, added)

        self._run(self.n_rows, self._height(len(origin)), work, cells=self.n_rows * len(origin))
        return self._due(expanded)

    def _write_product(self, out: Any, rows: slice, tile: Any, operand: Any, added: Any) -> None:
        target = np.matmul(tile, operand, out=out[rows])
        target += added

    def _due(self, result: Any) -> Any:
        """A result in the type that this matrix's results are due in."""
        return result

    def all_finite(self, result: Any) -> bool:
        """Whether the rows of a result are, each of which shows a gap in all of its cells."""
        return math.isfinite(self.xp.sum(result if result.ndim == 1 else result[:, :1]))

    def blank_rows(self, result: Any, rows: Sequence[int]) -> Any:
        """A result with NaN in some rows."""
        blanks = np.zeros((self.n_rows,) + (1,) * (result.ndim - 1), np.float32)
        blanks[list(rows)] = np.nan
        result += self._put(blanks, np.float32)
        return result

    def residuals(self, standardizer: Standardizer, axes: Floats) -> Any:
        """The squared distance of each standardised row from the span of orthonormal axes."""
        reading = standardizer.reading(self._precision(self.float32), True)
        basis, explicit = self._put(axes, reading.dtype), self._explicit(reading, weighted=False)
        distances = self._empty((self.n_rows, 1), reading.dtype)

        def work(parts: Iterable[slice]) -> None:
            tiles = self._tiles(reading)
            for rows in parts:
                tile = explicit(tiles, rows, self._columns)
                tile -= (tile @ basis.T) @ basis  # a difference of squared norms would cancel
                distances[rows, 0] = self.xp.vecdot(tile, tile)

        self._run(self.n_rows, max(16, self.tile_cells // self.n_columns), work)
        return self._due(distances[:, 0])

    def normal_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        reading = self._reading(standardizer, single)
        operand, bias = self._projector(reading, vectors)
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        product, sums = self._there_and_back(reading, operand, bias, np.ones(self.n_rows), weights, False)
        return self._unshifted(reading, product, sums)

    def row_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        reading = self._reading(standardizer, single)
        roots = 1.0 if self._roots is None else self._roots
        vectors = vectors * roots
        operand, bias = (
            self._put(part, reading.dtype) for part in (vectors.T, vectors.sum(axis=1, dtype=float))
        )
        weights = np.ones(self.n_columns) if reading.factor is None else np.square(reading.factor)
        product, sums = self._there_and_back(reading, operand, bias, reading.rest, weights, True)
        result: Floats = (product - sums[:, None]) * roots
        return result

    def _there_and_back(
        self, reading: Reading, operand: Any, bias: Any, offsets: Any, weights: Any, transposed: bool
    ) -> list[Any]:
        """ZᵀM and Zᵀ·offsets for Z = diag(weights)(M·operand − offsets·biasᵀ), reading M once.

        M is the tiles one above another or, if `transposed`, their transposes.
        """
        length, side = (self.n_columns, self.n_rows) if transposed else (self.n_rows, self.n_columns)
        offsets, weights = (self._put(column[:, None], reading.dtype) for column in (offsets, weights))
        whole, (multiply, height) = slice(0, side), self._multiplier(reading, operand, transposed)

        def terms(tiles: Tiles, part: slice) -> tuple[Any, Any]:
            tile = tiles(whole, part).T if transposed else tiles(part, whole)
            scores, product = multiply(tile, -offsets[part, :] * bias, weights[part, :])
            return product, self._widen(offsets[part, 0]) @ self._widen(scores)

        return self._sum(reading, length, height, terms)

    def _multiplier(self, reading: Reading, operand: Any, transposed: bool) -> tuple[Multiply, int]:
        """How to multiply one tile there and back, and the length of tile that suits it."""

        def multiply(tile: Any, scores: Any, weights: Any) -> tuple[Any, Any]:
            # OpenBLAS is a third faster on thin float64 products when the thin side comes first.
            scores += (operand.T @ tile.T).T if reading.dtype is np.float64 else tile @ operand
            scores *= weights
            return scores, scores.T @ tile

        return multiply, self._slab_width() if transposed else self._height(self.n_columns)

    def projected_gram(self, standardizer: Standardizer, vectors: Floats) -> Floats:
        reading = self._reading(standardizer, False)
        operand, bias = self._projector(reading, vectors)
        roots = self._root_column(np.float64)

        def terms(tiles: Tiles, rows: slice) -> tuple[Any]:
            scores = self._projected(tiles, rows, operand, bias)
            if roots is not None:
                scores *= roots[rows, :]
            return (self._squared(scores),)

        height = max(self._height(min(self.n_columns, self.panel)), 2 * len(vectors))
        gram: Floats = self._sum(reading, self.n_rows, height, terms, len(vectors))[0]
        return gram

    def back_project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        reading = self._reading(standardizer, single)
        if self._roots is not None:
            vectors = vectors * self._roots
        operand = self._put(vectors, reading.dtype)
        product = self._empty((len(vectors), self.n_columns), reading.dtype)

        def work(parts: Iterable[slice]) -> None:
            tiles = self._tiles(reading)
            for columns in parts:
                product[:, columns] = operand @ tiles(slice(0, self.n_rows), columns)

        self._run(self.n_columns, self._slab_width(), work)
        return self._unshifted(reading, self._get(product), vectors.sum(axis=1))

    def _slab_width(self) -> int:
        return max(512, self.tile_cells // self.n_rows)

    # Operations on fully standardised tiles

    def _explicit(self, reading: Reading, *, weighted: bool = True) -> Callable[[Tiles, slice, slice], Any]:
        # What the shift left over is usually no more than the cells' own rounding.
        matters = (np.abs(reading.rest) > 4 * np.finfo(reading.dtype).eps * reading.spread).any()
        rest = self._put(reading.rest, reading.dtype) if matters else None
        factor = None if reading.factor is None else self._put(reading.factor, reading.dtype)
        roots = self._root_column(reading.dtype) if weighted else None

        def standardized(tiles: Tiles, rows: slice, columns: slice) -> Any:
            tile = tiles(rows, columns)
            if rest is not None:
                tile -= rest[columns]
            if factor is not None:
                tile *= factor[columns]
            if roots is not None:
                tile *= roots[rows, :]
            return tile

        return standardized

    def row_gram(self, standardizer: Standardizer, single: bool) -> Floats:
        reading = standardizer.reading(self._precision(single), True)
        explicit = self._explicit(reading)

        def terms(tiles: Tiles, columns: slice) -> tuple[Any]:
            tile = explicit(tiles, slice(0, self.n_rows), columns)
            return (self._squared(tile.T),)

        width = self._gram_height(self.n_rows, self.n_columns)
        gram: Floats = self._sum(reading, self.n_columns, width, terms, self.n_rows)[0]
        return gram

    def triangle(self, standardizer: Standardizer) -> Floats:
        return self._reduce_to_triangle(standardizer, transposed=False)

    def row_triangle(self, standardizer: Standardizer) -> Floats:
        return self._reduce_to_triangle(standardizer, transposed=True)

    def _reduce_to_triangle(self, standardizer: Standardizer, *, transposed: bool) -> Floats:
        reading = standardizer.reading(np.float64, True)
        explicit = self._explicit(reading)
        length, side = (self.n_columns, self.n_rows) if transposed else (self.n_rows, self.n_columns)

        def work(parts: Iterable[slice]) -> Any:
            tiles, whole = self._tiles(reading), slice(0, side)
            triangle = self._empty((0, side), np.float64)
            for part in parts:
                tile = explicit(tiles, whole, part).T if transposed else explicit(tiles, part, whole)
                triangle = self._triangular(self.xp.concat([triangle, tile]))
            return self._get(triangle)

        most = max(self.tile_cells // (4 * side), 4 * side)
        return reduce(stack_triangles, self._run(length, most, work, side))

    # Raw rows

    def parts(self) -> LocalPieces["Tiled"]:
        return LocalPieces([self], self.memory)

    def stored_blocks(self) -> Iterator[Block]:
        return self.blocks()

    def rebuilt(self, change: Callable[[Block], Block]) -> "Tiled":
        weights = []

        def changed() -> Iterator[Any]:
            for block in map(change, self.stored_blocks()):
                weights.append(block.weights)
                yield block.values

        values = self._stacked(changed())
        matrix = type(self)(values, None if self.weights is None else np.concatenate(weights), self.float32)  # type: ignore[arg-type]
        matrix.memory = self.memory
        return matrix

    @abstractmethod
    def _stacked(self, blocks: Iterator[Any]) -> Any:
        """Stored blocks as one container of this matrix's kind."""

    def transposable(self) -> Transposable:
        return self
