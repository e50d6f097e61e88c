"""The expected value of a row's gaps under a Gaussian: the one that a fit estimated, or its PCA."""

from dataclasses import dataclass

import numpy as np

from fewdims.data import Rows
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import HOST, Floats
from fewdims.missing.sample import PRIOR_ROWS, StandardizedRows, Units


@dataclass(frozen=True)
class Regression:
    """In units of each column's noise, a Gaussian whose inverse covariance is I − AAᵀ."""

    units: Units
    shrunk: Floats  # A, with a row for each column that varies

    @classmethod
    def of_factors(cls, units: Units, mean: Floats, loadings: Floats, noise: Floats) -> "Regression":
        """For the covariance WWᵀ + diag(noise). It and the mean are in these units."""
        stacked = np.vstack([loadings / np.sqrt(noise)[:, None], np.eye(loadings.shape[1])])
        return cls(units.moved(mean, np.sqrt(noise)), np.linalg.qr(stacked)[0][: len(noise)])

    @classmethod
    def of(cls, about: Standardizer, axes: Floats, deviations: Floats, rows: int, rank: int) -> "Regression":
        """Probabilistic PCA in which each column has its own noise: the variance that the axes leave it.

        `deviations` are those of the scores, and `rank` is the most that the training `rows` can have.
        """
        used, rounding = about.spread > 0, 1e-6 if axes.dtype == np.float32 else 1e-11
        spread = (about.spread if about.factor is None else about.spread * about.factor)[used]
        axes, deviations = axes[deviations > 0][:, used].astype(np.float64), deviations[deviations > 0]
        loadings = axes * (deviations[:, None] / spread)  # in units of each column's spread
        # In a column far smaller than the others they may be only the axes' rounding.
        loadings *= np.square(loadings).sum(axis=0) < 4
        left = np.maximum(1 - np.square(loadings).sum(axis=0), 0)
        # Components take up the noise that lies along them, so they understate it and overstate the signal.
        noise = left / np.maximum(1 - np.square(axes).sum(axis=0), 1e-3)
        # The axes were chosen as if noise were equal, and fill best with a value halfway to that.
        relative = spread / spread.max()
        noise = np.sqrt(noise * np.mean(noise * relative**2)) / relative
        noise = np.minimum(noise, np.minimum(deviations.min(initial=np.inf) / spread, 1) ** 2)
        along = axes * (spread * np.sqrt(noise) / deviations[:, None])
        values, vectors = np.linalg.eigh(np.eye(len(axes)) - HOST.gram(along.T))
        loadings = (vectors * np.sqrt(np.maximum(values, 0))).T @ loadings
        noise = np.maximum(noise, max(left.mean() / 10, rounding))
        if rank <= len(axes) and rank < len(spread):  # nothing is left only because the rows were few
            noise += PRIOR_ROWS / rows
        units = Units(about.mean, about.remainder, about.spread)
        return cls.of_factors(units, np.zeros(len(noise)), loadings.T, noise)

    def fill(self, block: Rows) -> Rows:
        return self.units.fill(block, self._predict)

    def _predict(self, rows: StandardizedRows) -> Floats:
        rank, pulls = self.shrunk.shape[1], rows.times(self.shrunk)
        fills = np.empty(int(rows.gaps.sum()) + 1)  # the padding lands in the last
        for group in rows.groups(rank):
            absent, pull = self.shrunk.take(group.columns, axis=0, mode="clip"), pulls[group.rows, :, None]
            absent[group.places < 0] = 0
            # (I − BBᵀ)⁻¹B = B(I − BᵀB)⁻¹, so the system is as small as the gaps or the components are few.
            if (count := group.columns.shape[1]) <= rank:
                values = np.linalg.solve(np.eye(count) - absent @ absent.mT, absent @ pull)
            else:
                values = absent @ np.linalg.solve(np.eye(rank) - absent.mT @ absent, pull)
            fills[group.places] = values[:, :, 0]
        return fills[:-1]
