"""The accuracy that a result is held to, and how much rounding each route brings."""

import math
from dataclasses import dataclass

import numpy as np

from fewdims.linalg.operator import Gram
from fewdims.machine.arrays import Floats, Precision

DOUBLE_ROUNDING = 2.0**-52
SINGLE_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class Contract:
    """|σ̂ − σ| ≤ relative·σ + floor·σ₁, and ‖Cv̂ − λv̂‖ ≤ residual·λ + floor·λ₁."""

    relative: float
    residual: float
    floor: float
    orthonormality: float

    def eigenvalue_slack(self, values: Floats, top: float) -> Floats:
        """How far each eigenvalue λ = σ² may be off."""
        sigma = np.sqrt(np.maximum(values, 0))
        slack = self.relative * sigma + self.floor * math.sqrt(top)
        return np.asarray(slack * np.maximum(2 * sigma - slack, slack))

    def residual_slack(self, values: Floats, top: float) -> Floats:
        return self.residual * values + self.floor * top

    def least_to_set_apart(self, noise: float, top: float) -> float:
        """The least eigenvalue whose vector, found under this noise, leaks nothing into a null component."""
        return (2 * noise / self.floor) ** 2 / top


CONTRACTS = {
    Precision.SINGLE: Contract(1e-5, 1e-3, 1e-6, 1e-5),
    Precision.DOUBLE: Contract(1e-9, 1e-6, 1e-13, 1e-10),
}


def gram_noise(gram: Gram, top: float, vectors: Floats) -> Floats:
    """A realistic estimate of the error in the eigenvalues with these vectors.

    Entry (i, j) is off by a few roundings of √(cᵢᵢcⱼⱼ), independently of the others, and the
    eigensolver adds a few roundings of λ₁. The factors are calibrated in tests/core/test_contract.py.
    """
    summed = gram.matrix.diagonal() + gram.drift
    total, drift = float(summed.sum()), float(gram.drift.sum())
    if gram.precision is Precision.SINGLE:
        touched = np.square(vectors) @ summed
        summing: Floats = SINGLE_ROUNDING * (4 * np.sqrt(touched * total) + drift)
        return summing + 4 * DOUBLE_ROUNDING * top
    entries = math.sqrt(summed.max() * total) * summing_growth(gram.terms)
    return np.full(len(vectors), DOUBLE_ROUNDING * (3 * top + entries + 2 * drift))


def summing_growth(terms: int) -> float:
    return float(2 + terms**0.25 / 16)
