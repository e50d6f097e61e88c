"""The working model of the EM iteration: a Gaussian with a few strong directions above even noise."""

from dataclasses import dataclass

import numpy as np

from fewdims.gaps.conditional import Factors
from fewdims.matrices.summary import Floats

LEAST_NOISE = 1e-12


@dataclass
class Gaussian:
    mean: Floats
    axes: Floats  # more of them than are above the noise, so that the subspace can grow
    variances: Floats
    noise: float

    @classmethod
    def start(cls, varies: Floats, size: int) -> "Gaussian":
        """Independent columns, whose gaps are filled with the mean."""
        if size == varies.sum():
            axes = np.eye(len(varies))[varies]
        else:
            random = np.random.default_rng(0).standard_normal((size, len(varies)))
            axes = np.linalg.qr((random * varies).T)[0].T
        return cls(np.zeros(len(varies)), axes * varies, np.ones(size), 1.0)

    @property
    def factors(self) -> Factors:
        return Factors.of(self.axes, self.variances, self.noise)

    def _signal_times(self, vectors: Floats) -> Floats:
        product: Floats = ((vectors @ self.axes.T) * (self.variances - self.noise)) @ self.axes
        return product

    def distance(self, old: "Gaussian", size: int) -> float:
        """Roughly how far a filled cell has moved, relative to the noise."""
        moved = (
            self._signal_times(self.axes)
            - old._signal_times(self.axes)
            + (self.noise - old.noise) * self.axes
        )
        squares = np.square(moved).sum(axis=1) @ (1 / self.variances) + np.square(self.mean - old.mean).sum()
        return float(np.sqrt(squares / size / self.noise) + abs(np.sqrt(old.noise / self.noise) - 1) / 4)

    def beyond(self, old: "Gaussian", steps: float) -> "Gaussian":
        """The model that lies `steps` more steps along the way from `old` to this one."""
        basis = self.axes
        if not _spans_all(basis):
            basis = np.linalg.qr(np.concatenate([self.axes, old.axes]).T)[0].T * basis.any(axis=0)
        signal = (1 + steps) * self._signal_times(basis) - steps * old._signal_times(basis)
        # Of the directions without signal, keep those that the subspace iteration has been improving.
        preferred = basis @ self.axes.T * np.linspace(2e-2, 1e-2, len(self.axes))
        values, vectors = np.linalg.eigh(signal @ basis.T + self.noise * preferred @ preferred.T)
        linear = self.noise + steps * (self.noise - old.noise)
        noise, kept = max(linear, self.noise / 4, LEAST_NOISE), slice(None, -len(self.axes) - 1, -1)
        mean = self.mean + steps * (self.mean - old.mean)
        return Gaussian(mean, vectors.T[kept] @ basis, np.maximum(values[kept] + linear, noise), noise)


def _spans_all(axes: Floats) -> bool:
    return len(axes) == np.count_nonzero(axes.any(axis=0))


def nystrom(axes: Floats, product: Floats) -> tuple[Floats, Floats]:
    """Eigenpairs of a matrix from its product with orthonormal axes; exact once they span them."""
    values, vectors = np.linalg.eigh(product @ axes.T)
    if _spans_all(axes):
        return np.maximum(values[::-1], 0), vectors.T[::-1] @ axes
    ridge = 1e-13 * values[-1] - min(values[0], 0)
    root = (vectors / np.sqrt(values + ridge)).T @ (product + ridge * axes)
    turned, sigma, _ = np.linalg.svd(root.T, full_matrices=False)
    return np.maximum(np.square(sigma) - ridge, 0), turned.T * axes.any(axis=0)


def denoised(values: Floats, total: float, size: int, freedom: float) -> tuple[Floats, float]:
    """Find the level of the noise, and lower the eigenvalues in its Marchenko-Pastur bulk to it."""
    bulk = (1 + (size / freedom) ** 0.5) ** 2 - 1
    noise = max(total / size, LEAST_NOISE)
    for _ in range(100):
        kept = np.clip(2 * (values / noise - 1) / bulk - 2, 0, 1)  # gradual, so that the iteration settles
        rank = kept.sum()
        level = (total - kept @ values) / (max(size - rank, 1) * max(1 - rank / freedom, 0.1))
        level = max(float(level), LEAST_NOISE)
        if level > noise * (1 - 1e-6):
            break
        noise = level
    return noise + kept * (values - noise), noise
