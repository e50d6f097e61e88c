"""What the solvers get for data with gaps: the filled rows plus the conditional covariance of the fills."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewdims.matrices import Block, Matrix, local_matrix
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.protocol import Costs, Transposable, stack_triangles
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats, Summary, power_of_two, scale_both_sides
from fewdims.matrices.tiled import Tiled

# Below this share of the largest eigenvalue, Gram matrices do not resolve a direction's gap variance.
_RESOLVED = 1e-7


@dataclass(frozen=True)
class GapCovariance:
    """The covariance of the gaps given the observed cells, summed over rows: diag(diagonal) + rootᵀ·root."""

    diagonal: Floats
    root: Floats
    unit: Floats | float = 1.0  # of each column

    @classmethod
    def none(cls, width: int) -> "GapCovariance":
        return cls(np.zeros(width), np.zeros((0, width)), np.zeros(width))

    @classmethod
    def of(cls, matrix: Floats) -> "GapCovariance":
        return cls(np.zeros(len(matrix)), _root(matrix))

    def spread_out(self, unit: Floats) -> "GapCovariance":
        """For columns in these units, of which those with the unit 0 had been left out."""
        diagonal, root = np.zeros(len(unit)), np.zeros((len(self.root), len(unit)))
        diagonal[unit > 0], root[:, unit > 0] = self.diagonal, self.root
        return GapCovariance(diagonal, root, unit)

    def scaled(self, factor: Floats | None) -> "GapCovariance":
        """Without units, for columns that are multiplied by a factor."""
        stretch = self.unit if factor is None else self.unit * factor
        return GapCovariance(self.diagonal * np.square(stretch), self.root * stretch)

    @property
    def variances(self) -> Floats:
        variances: Floats = self.diagonal + np.square(self.root).sum(axis=0)
        return variances

    def times(self, vectors: Floats) -> Floats:
        product: Floats = vectors * self.diagonal + (vectors @ self.root.T) @ self.root
        return product

    def added_to(self, summary: Summary) -> Summary:
        unit = power_of_two(summary.spread)
        summary, own = summary.in_units(unit), self.scaled(1 / unit)
        added = own.variances if summary.scatter.ndim == 1 else own.root.T @ own.root + np.diag(own.diagonal)
        return replace(summary, scatter=summary.scatter + added)


def _root(matrix: Floats) -> Floats:
    """Rows whose Gram matrix this is, largest first. A column of zeros stays one."""
    sizes = np.sqrt(matrix.diagonal())
    values, vectors = np.linalg.eigh(scale_both_sides(matrix, 1 / np.where(sizes > 0, sizes, 1)))
    root: Floats = (vectors * np.sqrt(np.maximum(values, 0))).T[::-1] * sizes
    return root


class Expected(Matrix):
    """Stands for the expected value of YᵀY. The filled rows are made only if a solver needs them."""

    def __init__(
        self, given: Matrix, fill: Callable[[Block], Block], gaps: GapCovariance, filled: Summary | None
    ) -> None:
        """`filled` is the summary of the filled rows, if it is known."""
        self._given, self._fill, self._gaps = given, fill, gaps
        self.n_columns, self.float32, self.placement = given.n_columns, given.float32, given.placement
        self.repeatable, self.memory = given.repeatable, given.memory
        self._summary = filled or self._rows.summarize(full=False)
        self.n_rows = self._summary.count

    @cached_property
    def _rows(self) -> Matrix:
        return self._given.rebuilt(self._fill)

    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        return self._gaps.added_to(self._filled_summary(full))

    def _filled_summary(self, full: bool) -> Summary:
        return self._rows.summarize(full=True) if full and self._summary.scatter.ndim == 1 else self._summary

    def normal_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        added = self._gaps.scaled(standardizer.factor).times(vectors)
        return self._rows.normal_product(standardizer, vectors, single) + added

    def projected_gram(self, standardizer: Standardizer, vectors: Floats) -> Floats:
        gaps = self._gaps.scaled(standardizer.factor)
        projected = gaps.root @ vectors.T
        added: Floats = projected.T @ projected + (vectors * gaps.diagonal) @ vectors.T
        return self._rows.projected_gram(standardizer, vectors) + added

    def triangle(self, standardizer: Standardizer) -> Floats:
        gaps = self._gaps.scaled(standardizer.factor)
        root = np.concatenate([gaps.root, np.diag(np.sqrt(gaps.diagonal))])
        return stack_triangles(self._rows.triangle(standardizer), root)

    def parts(self) -> Pieces[Tiled]:
        return self._rows.parts()

    def rebuilt(self, change: Callable[[Block], Block]) -> Matrix:
        return self._rows.rebuilt(change)

    def block_width(self, single: bool) -> int:
        return self._rows.block_width(single)

    def costs(self, single: bool) -> Costs:
        return self._rows.costs(single)

    def within_rows(self, standardizer: Standardizer) -> Matrix:
        """For wide data, an operator of the rank that complete rows would have, and of the same trace.

        It is this one projected on the span of the filled rows (Rayleigh–Ritz), where the variance of the
        gaps that lies outside the span is shared evenly among its directions.
        """
        rows: Matrix = self._rows if self.repeatable else self._given
        across = rows.transposable()
        if across is None:  # a stream, which proved to have few rows
            rows = across = _rows_with(self._filled_summary(True))
        gaps, gram = self._gaps.scaled(standardizer.factor), across.row_gram(standardizer, False)
        values, vectors = np.linalg.eigh(gram)
        kept = np.flatnonzero(values > _RESOLVED * values[-1])[::-1]
        sigma, vectors = np.sqrt(values[kept]), vectors[:, kept]
        factor = np.sqrt(gaps.diagonal) * (1.0 if standardizer.factor is None else standardizer.factor)
        added = across.row_gram(replace(standardizer, factor=factor), False) if factor.any() else 0.0
        shared = np.concatenate(
            rows.stored_pieces().fold(partial(_projected, standardizer, gaps.root), list.__add__)
        )
        inside = (vectors / sigma).T @ (added + shared @ shared.T) @ (vectors / sigma)
        outside = max(gaps.variances.sum() - inside.trace(), 0) / len(kept)
        root = np.linalg.cholesky(inside + np.diag(values[kept] + outside)).T
        mixing = np.eye(len(gram)) + vectors @ (root / sigma - np.eye(len(kept))) @ vectors.T
        return _Mixed(self, across, mixing, mixing @ gram @ mixing.T)


def _projected(standardizer: Standardizer, vectors: Floats, block: Block) -> list[Floats]:
    scores = local_matrix(block.values).project(standardizer, vectors, False)
    return [scores if block.weights is None else scores * np.sqrt(block.weights)[:, None]]


def _rows_with(summary: Summary) -> Tiled:
    """Rows that have this summary, in place of the real ones."""
    count = summary.count
    root = _root(summary.scatter)[: count - 1] * (1.0 if summary.unit is None else summary.unit)
    contrasts = np.linalg.qr(np.ones((count, 1)), mode="complete")[0][:, 1:]
    rows = contrasts @ root * np.sqrt(count / summary.weight) + summary.offset + summary.shift
    return local_matrix(rows, np.full(count, summary.weight / count))


class _Mixed(Expected, Transposable):
    """From the side of the rows, `mixing` times the filled ones. It holds for one standardizer only."""

    def __init__(self, expected: Expected, across: Transposable, mixing: Floats, gram: Floats) -> None:
        vars(self).update(vars(expected), repeatable=True)
        self._across, self._mixing, self._gram = across, mixing, gram

    def transposable(self) -> Transposable:
        return self

    def row_gram(self, standardizer: Standardizer, single: bool) -> Floats:
        return self._gram.copy()

    def row_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        return self._across.row_product(standardizer, vectors @ self._mixing, False) @ self._mixing.T

    def row_triangle(self, standardizer: Standardizer) -> Floats:
        return np.asarray(np.linalg.qr(self._across.row_triangle(standardizer) @ self._mixing.T, mode="r"))

    def back_project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        return self._across.back_project(standardizer, vectors @ self._mixing, False)

    def block_width(self, single: bool) -> int:
        return Matrix.block_width(self, single)

    def costs(self, single: bool) -> Costs:
        return replace(Matrix.costs(self, single), gram=0.0)
