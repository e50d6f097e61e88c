"""Matrices made of other matrices: chunks of a file, or partitions on a cluster."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from fewdims.matrices.pieces import Pieces
from fewdims.matrices.protocol import Block, Costs, Matrix, Transposable, stack_triangles
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats, Summary
from fewdims.matrices.tiled import Tiled

UNCOUNTED = 2**40
# Every pass reads or computes the parts again, at about a gigabyte a second.
_FETCHING_A_CELL = 500.0


@dataclass
class Stacked(Matrix):
    """Parts one above another. Each reduces its own rows, and the results merge."""

    layers: Pieces[Tiled]
    n_columns: int
    float32: bool
    n_rows: int = UNCOUNTED
    repeatable: bool = True
    streamed: bool = False
    slabs: Callable[[], Transposable] | None = None

    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        return self.layers.fold(methodcaller("summarize", full=full, single=single), Summary.merge)

    def normal_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        work: Callable[[Tiled], Floats] = methodcaller("normal_product", standardizer, vectors, single)
        return self.layers.fold(work, operator.add)

    def projected_gram(self, standardizer: Standardizer, vectors: Floats) -> Floats:
        work: Callable[[Tiled], Floats] = methodcaller("projected_gram", standardizer, vectors)
        return self.layers.fold(work, operator.add)

    def triangle(self, standardizer: Standardizer) -> Floats:
        return self.layers.fold(methodcaller("triangle", standardizer), stack_triangles)

    def parts(self) -> Pieces[Tiled]:
        return self.layers

    def rebuilt(self, change: Callable[[Block], Block]) -> Matrix:
        def rebuild(part: Tiled) -> Iterable[Tiled]:
            part = part.rebuilt(change)
            return [part] if part.n_rows else []

        return Stacked(
            self.layers.expand(rebuild), self.n_columns, self.float32, self.n_rows, self.repeatable
        )

    def costs(self, single: bool) -> Costs:
        fetching = _FETCHING_A_CELL * self.n_rows * self.n_columns
        return Costs(*(cost + fetching for cost in astuple(super().costs(single))))

    def transposable(self) -> Transposable | None:
        return None if self.slabs is None else self.slabs()


@dataclass
class SideBySide(Transposable):
    """Slabs of whole columns, each with the span of columns that it holds."""

    slabs: Pieces[tuple[slice, Tiled]]

    def _fold(self, method: str, merge: Any, standardizer: Standardizer, *arguments: Any) -> Floats:
        def work(slab: tuple[slice, Tiled]) -> Floats:
            result: Floats = getattr(slab[1], method)(standardizer.columns(slab[0]), *arguments)
            return result

        return self.slabs.fold(work, merge)

    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        return self.slabs.fold(lambda slab: slab[1].summarize(full=False), Summary.beside)

    def row_gram(self, standardizer: Standardizer, single: bool) -> Floats:
        return self._fold("row_gram", operator.add, standardizer, single)

    def row_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        return self._fold("row_product", operator.add, standardizer, vectors, single)

    def row_triangle(self, standardizer: Standardizer) -> Floats:
        return self._fold("row_triangle", stack_triangles, standardizer)

    def back_project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        return self._fold("back_project", lambda *both: np.hstack(both), standardizer, vectors, single)
