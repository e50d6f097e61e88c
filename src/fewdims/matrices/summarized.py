"""Rows that are gone, of which the summary remains."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.matrices.protocol import Block, Matrix
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats, Summary, scale_both_sides


def stretch_of(summary: Summary, standardizer: Standardizer) -> Floats | None:
    """What takes each column from the summary's units to standardised ones."""
    factor = standardizer.factor
    return factor if summary.unit is None else summary.unit * (1.0 if factor is None else factor)


def gram_of(summary: Summary, standardizer: Standardizer) -> Floats:
    """YᵀY, or its diagonal, for rows with this summary. It may be the summary's own array."""
    factor, stretch = standardizer.factor, stretch_of(summary, standardizer)
    gram = summary.scatter if stretch is None else scale_both_sides(summary.scatter, stretch)
    if standardizer.about_mean:
        return gram
    away = (summary.shift - standardizer.mean) + (summary.offset - standardizer.remainder)
    away = away * np.sqrt(summary.weight) * (1.0 if factor is None else factor)
    moved: Floats = gram + away * (away if gram.ndim == 1 else away[:, None])
    return moved


class Summarized(Matrix):
    repeatable = False

    def __init__(self, summary: Summary, float32: bool) -> None:
        self.summary = summary
        self.float32 = float32
        self.n_columns = len(summary.shift)
        self.n_rows = summary.count

    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        return self.summary

    def normal_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        return vectors @ gram_of(self.summary, standardizer)

    def _gone(self) -> NoReturn:
        raise FewdimsError("This needs the rows again, and only their covariance matrix is at hand.")

    def projected_gram(self, standardizer: Standardizer, vectors: Floats) -> NoReturn:
        self._gone()

    def triangle(self, standardizer: Standardizer) -> NoReturn:
        self._gone()

    def parts(self) -> NoReturn:
        self._gone()

    def rebuilt(self, change: Callable[[Block], Block]) -> NoReturn:
        self._gone()
