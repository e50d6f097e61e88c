"""Cutting a matrix into tiles that stay in cache, and running over them on all threads."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from fewdims.matrices.protocol import Block, Matrix
from fewdims.matrices.standardizer import Reading, Standardizer
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import blas_threads, own_threads, share, spans

R = TypeVar("R")
Tiles = Callable[[slice, slice], Any]  # each call may overwrite the tile of the call before

# OpenBLAS's threaded symmetric product overruns its buffer from about 15,500 columns (numpy/numpy#19685).
WIDEST_SYMMETRIC = 4096


def symmetric_product(matrix: Floats) -> Floats:
    """matrixᵀ × matrix, in place of `matrix.T @ matrix` wherever that may have thousands of columns."""
    side = matrix.shape[1]
    product = np.empty((side, side), matrix.dtype)
    for band in spans(side, WIDEST_SYMMETRIC):
        columns, before = matrix[:, band], slice(0, band.start)
        np.matmul(columns.T, columns, out=product[band, band])  # NumPy sees the symmetry: half the work
        np.matmul(columns.T, matrix[:, before], out=product[band, before])
        product[before, band] = product[band, before].T
    return product


class Tiling(Matrix):
    """A subclass says how to get a tile and, if its arrays are not NumPy's, how to handle them."""

    xp: Any = np
    tile_cells = 2**18
    panel = 4096  # the widest tile, where a tile need not span whole rows
    threaded = True

    def __init__(self, values: Any, weights: Floats | None, float32: bool) -> None:
        self.values = values
        self.weights = weights
        self.float32 = float32
        self.n_rows, self.n_columns = values.shape
        self._columns = slice(0, self.n_columns)

    @abstractmethod
    def _tiles(self, reading: Reading) -> Tiles:
        """A source of tiles for one thread."""

    @abstractmethod
    def _rows(self, rows: slice) -> Any:
        """Raw rows as a NumPy array."""

    @abstractmethod
    def _sample(self, rows: Any) -> Any:
        """The raw rows with these numbers, as a NumPy array."""

    def _put(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype, copy=False)

    def _get(self, array: Any) -> Any:
        return array

    def _empty(self, shape: tuple[int, int], dtype: Any) -> Any:
        return np.empty(shape, dtype)

    def _widen(self, array: Any) -> Any:
        return array.astype(np.float64, copy=False)

    def _squared(self, tile: Any) -> Any:
        return symmetric_product(tile)

    def _triangular(self, array: Any) -> Any:
        return np.linalg.qr(array, mode="r")

    def _precision(self, single: bool) -> Any:
        return np.float32 if single and self._roots_fit_float32 else np.float64

    def _reading(self, standardizer: Standardizer, single: bool) -> Reading:
        return standardizer.reading(self._precision(single), not standardizer.near)

    # Running over tiles

    def _run(
        self, length: int, most: int, work: Callable[[Iterable[slice]], R], side: int = 0, cells: int = 0
    ) -> Sequence[R]:
        """Share a range among threads, unless it is small or the threads' `side`² sums would fill memory."""
        if self.threaded and max(cells, self.n_rows * self.n_columns) > self.tile_cells:
            with own_threads() as threads:
                if length >= 2 * side * threads or side**2 * threads <= 2**22:
                    return share(spans(length, most, threads), work, threads)
            with blas_threads():
                return [work(spans(length, most))]
        return [work(spans(length, most))]

    def _sum(
        self,
        reading: Reading,
        length: int,
        most: int,
        terms: Callable[[Tiles, slice], Sequence[Any]],
        side: int = 0,
    ) -> list[Any]:
        def work(parts: Iterable[slice]) -> list[Any]:
            tiles = self._tiles(reading)
            totals: list[Any] = []
            for part in parts:
                if totals:
                    _add(totals, terms(tiles, part))
                else:
                    totals = [self._widen(term) for term in terms(tiles, part)]
            return totals

        return [self._get(total) for total in reduce(_add, self._run(length, most, work, side))]

    def _height(self, width: int) -> int:
        return max(128, self.tile_cells // width)

    def _gram_height(self, side: int, length: int) -> int:
        """Each tile costs a few sweeps of the side² sum, so it must be long beside them."""
        return max(self._height(side), min(max(2 * side, length // 40), 8192))

    @cached_property
    def _roots(self) -> Floats | None:
        return None if self.weights is None else np.sqrt(self.weights)

    @property
    def _roots_fit_float32(self) -> bool:
        return self.weights is None or bool(1e-10 < self.weights.max() < 1e10)

    def _root_column(self, dtype: Any) -> Any:
        return None if self._roots is None else self._put(self._roots[:, None], dtype)

    def blocks(self) -> Iterator[Block]:
        for rows in spans(self.n_rows, max(16, 2**19 // self.n_columns, min(self.n_columns, 256))):
            yield Block(self._rows(rows), None if self.weights is None else self.weights[rows])


def _add(totals: list[Any], terms: Sequence[Any]) -> list[Any]:
    for index, term in enumerate(terms):
        totals[index] += term
    return totals
