"""What the solvers get for data with gaps: the filled rows plus the conditional covariance of the fills."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fewdims.data import Block, Data, as_block
from fewdims.linalg.moments import (
    Moments,
    power_of_two,
    scale_both_sides,
)
from fewdims.linalg.operator import Gram, Operator
from fewdims.linalg.products import project, row_gram, stack_triangles
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import HOST, Floats, Precision
from fewdims.missing.sample import add_each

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
        return cls(np.zeros(len(matrix)), root_of(matrix))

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

    def added_to(self, moments: Moments) -> Moments:
        unit = power_of_two(moments.spread)
        moments, own = moments.in_units(unit), self.scaled(1 / unit)
        added = own.variances if moments.scatter.ndim == 1 else HOST.gram(own.root) + np.diag(own.diagonal)
        return replace(moments, scatter=moments.scatter + added)


def root_of(matrix: Floats) -> Floats:
    """Rows whose Gram matrix this is, largest first. A column of zeros stays one."""
    sizes = np.sqrt(matrix.diagonal())
    values, vectors = np.linalg.eigh(scale_both_sides(matrix, 1 / np.where(sizes > 0, sizes, 1)))
    root: Floats = (vectors * np.sqrt(np.maximum(values, 0))).T[::-1] * sizes
    return root


@dataclass(frozen=True, kw_only=True)
class Expected(Operator):
    """The expected value of YᵀY. `data` has the gaps, and `moments` include their covariance.

    If `wide`, it has the rank that complete rows would have and the same trace: it is projected on the span
    of the filled rows (Rayleigh–Ritz), whose directions share evenly the variance that lies outside it.
    """

    filled: Callable[[], Data]  # called only if a solver needs the rows
    gaps: GapCovariance

    @property
    def rows(self) -> Data:
        return self.filled()

    @property
    def dear_by_rows(self) -> bool:
        return True

    @cached_property
    def _scaled_gaps(self) -> GapCovariance:
        return self.gaps.scaled(self.standardizer.factor)

    def with_products(self, allowed: Precision) -> Self:
        summed = super().with_products(allowed)
        return self if summed is self else replace(summed, moments=self.gaps.added_to(summed.moments))

    def gram(self, precision: Precision) -> Gram:
        if not self.wide:
            return super().gram(precision)
        mixing, gram = self._within_rows
        return replace(gram, matrix=mixing @ gram.matrix @ mixing.T)

    def times(self, vectors: Floats, precision: Precision) -> Floats:
        if not self.wide:
            return super().times(vectors, precision) + self._unpadded(
                self._scaled_gaps.times(self.padded(vectors))
            )
        mixing = self._within_rows[0]
        return super().times(vectors @ mixing, precision) @ mixing.T

    def projected(self, vectors: Floats) -> Floats:
        if self.wide:
            return super().projected(vectors)
        gaps, padded = self._scaled_gaps, self.padded(vectors)
        added: Floats = HOST.gram(gaps.root @ padded.T) + (padded * gaps.diagonal) @ padded.T
        return super().projected(vectors) + added

    def triangle(self) -> Floats:
        if self.wide:
            return super().triangle() @ self._within_rows[0].T
        root = np.concatenate([self._scaled_gaps.root, np.diag(np.sqrt(self._scaled_gaps.diagonal))])
        return stack_triangles(super().triangle(), self._unpadded(root))

    def back_project(self, vectors: Floats, precision: Precision) -> Floats:
        return super().back_project(vectors @ self._within_rows[0], precision)

    @cached_property
    def _within_rows(self) -> tuple[Floats, Gram]:
        """The matrix that mixes the filled rows into rows with this operator, and the filled rows' Gram."""
        gaps, gram = self._scaled_gaps, super().gram(Precision.DOUBLE)
        values, vectors = np.linalg.eigh(gram.matrix)
        kept = np.flatnonzero(values > _RESOLVED * values[-1])[::-1]
        sigma, vectors = np.sqrt(values[kept]), vectors[:, kept]
        own, shared = self.rows.slabs().reduce(partial(_against_rows, self.standardizer, gaps), add_each)
        inside = (vectors / sigma).T @ (own + HOST.gram(shared.T)) @ (vectors / sigma)
        outside = max(gaps.variances.sum() - inside.trace(), 0) / len(kept)
        root = np.linalg.cholesky(inside + np.diag(values[kept] + outside)).T
        return np.eye(self.size) + vectors @ (root / sigma - np.eye(len(kept))) @ vectors.T, gram


def _against_rows(about: Standardizer, gaps: GapCovariance, slab: tuple[slice, Block]) -> tuple[Floats, ...]:
    """One slab's terms of Y·diag(diagonal)·Yᵀ and of Y·rootᵀ."""
    span, block = slab
    about, roots = about.columns(span), 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
    factor = np.sqrt(gaps.diagonal[span]) * (1.0 if about.factor is None else about.factor)
    own: Floats = np.zeros((block.n_rows, block.n_rows))
    if factor.any():
        own = row_gram(block, replace(about, factor=factor), Precision.DOUBLE)
    shared = block.backend.get(project(block, about, gaps.root[:, span], Precision.DOUBLE))
    return own, shared * roots


def rows_with(moments: Moments) -> Block:
    """Rows that have these moments, in place of real ones that are gone."""
    count = moments.count
    root = root_of(moments.scatter)[: count - 1] * (1.0 if moments.unit is None else moments.unit)
    contrasts = np.linalg.qr(np.ones((count, 1)), mode="complete")[0][:, 1:]
    rows = contrasts @ root * np.sqrt(count / moments.weight) + moments.offset + moments.shift
    return as_block(rows, np.full(count, moments.weight / count))
