"""The expected value of a row's gaps given its other cells, under a Gaussian model of few factors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats
from fewdims.matrices.threads import spans

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Factors:
    """A Gaussian whose inverse covariance is (I − AAᵀ) / noise.

    `shrunk` is A, with a last row of zeros for the padding in a `Pattern`.
    """

    shrunk: Floats
    noise: float

    @classmethod
    def of(cls, axes: Floats, variances: Floats, noise: float) -> "Factors":
        """From orthonormal axes, the variance along each, and the variance in every other direction."""
        above = variances > noise
        shrunk = np.zeros((axes.shape[1] + 1, np.count_nonzero(above)))
        shrunk[:-1] = axes[above].T * np.sqrt(1 - noise / variances[above])
        return cls(shrunk, noise)


class Pattern:
    """The gaps of a block. Rows with about as many gaps form a group, whose small systems solve together."""

    def __init__(self, gaps: NDArray[np.bool_]) -> None:
        counts, width = np.count_nonzero(gaps, axis=1), gaps.shape[1]
        self.groups: list[tuple[Indices, Indices]] = []  # rows, and their gaps' columns padded with `width`
        bands = np.where(counts > 0, np.ceil(4 * np.log(counts + 1.0)), 0)
        for band in np.unique(bands[bands > 0]):
            rows = np.flatnonzero(bands == band)
            present = np.arange(counts[rows].max()) < counts[rows, None]
            columns = np.full(present.shape, width)
            columns[present] = np.flatnonzero(gaps[rows]) % width
            self.groups.append((rows, columns))

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes + columns.nbytes for rows, columns in self.groups)

    def batches(self, rank: int) -> Iterator[tuple[Indices, Indices]]:
        for rows, columns in self.groups:
            for part in spans(len(rows), max(1, 2**17 // (columns.shape[1] * max(rank, 8)))):
                yield rows[part], columns[part]


def complete(padded: Floats, pattern: Pattern, factors: Factors, weights: Floats | None = None) -> Any:
    """Fill the gaps of centred rows in place. They come in as zeros, and so does a spare last column.

    Given `weights`, returns the weighted sum of the gaps' covariances, a d × d matrix.
    """
    shrunk, size = factors.shrunk, padded.shape[1]
    rank, pulls = shrunk.shape[1], padded @ shrunk
    doubt = np.zeros(0 if weights is None else size * size)
    for rows, columns in pattern.batches(rank):
        absent = np.take(shrunk, columns, axis=0)
        turned, pull, count = absent.transpose(0, 2, 1), pulls[rows, :, None], columns.shape[1]
        # (I − BBᵀ)⁻¹B = B(I − BᵀB)⁻¹, so the system is as small as the gaps or the factors are few.
        system = np.eye(min(count, rank)) - (absent @ turned if count <= rank else turned @ absent)
        if weights is None:
            solved = np.linalg.solve(system, absent @ pull if count <= rank else pull)
            values = solved if count <= rank else absent @ solved
        else:
            covariance = np.linalg.inv(system)
            if count > rank:
                covariance = absent @ covariance @ turned + np.eye(count)
            values = covariance @ (absent @ pull)
            covariance *= weights[rows, None, None]
            cells = columns[:, :, None] * size + columns[:, None, :]
            doubt += np.bincount(cells.ravel(), covariance.ravel(), size * size)
        padded.reshape(-1)[columns + size * rows[:, None]] = values[:, :, 0]
    return None if weights is None else factors.noise * doubt.reshape(size, size)[:-1, :-1]


def padded_rows(values: NDArray[Any], gaps: NDArray[np.bool_], standardizer: Standardizer) -> Floats:
    """Standardised rows with zeros for their gaps and in a spare last column."""
    padded = np.zeros((len(values), values.shape[1] + 1))
    cells = padded[:, :-1]
    np.subtract(values, standardizer.mean, out=cells, casting="same_kind")
    cells -= standardizer.remainder
    if standardizer.factor is not None:
        cells *= standardizer.factor
    np.copyto(cells, 0, where=gaps)
    return padded


def fill(values: NDArray[Any], standardizer: Standardizer, factors: Factors) -> NDArray[Any]:
    """A copy of raw rows with their gaps filled."""
    gaps, filled = np.isnan(values), values.copy()
    rows = np.flatnonzero(gaps.any(axis=1))
    if not len(rows):
        return filled
    if filled.dtype.itemsize < 4:
        filled = filled.astype(np.float64)
    gaps, factor = gaps[rows], standardizer.factor
    padded = padded_rows(values[rows], gaps, standardizer)
    complete(padded, Pattern(gaps), factors)
    expected = padded[:, :-1]
    if factor is not None:
        expected *= np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
    filled[rows] = np.where(gaps, expected + standardizer.remainder + standardizer.mean, values[rows])
    return filled
