"""The accuracy that a result is held to, and how much rounding each route brings."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdims.matrices.standardized import Gram
from fewdims.matrices.summary import Floats

DOUBLE_ROUNDING = 2.0**-52
SINGLE_ROUNDING = 2.0**-24


@dataclass(frozen=True)
class Contract:
    """|σ̂ − σ| ≤ relative·σ + floor·σ₁, and ‖Cv̂ − λv̂‖ ≤ residual·λ + floor·λ₁."""

    relative: float
    residual: float
    floor: float
    orthonormality: float

    def eigenvalue_slack(self, values: Any, top: float) -> Any:
        """How far each eigenvalue λ = σ² may be off."""
        sigma = np.sqrt(np.maximum(values, 0))
        slack = self.relative * sigma + self.floor * math.sqrt(top)
        return slack * np.maximum(2 * sigma - slack, slack)

    def residual_slack(self, values: Floats, top: float) -> Floats:
        return self.residual * values + self.floor * top

    def least_to_set_apart(self, noise: float, top: float) -> float:
        """The least eigenvalue whose vector, found under this noise, leaks nothing into a null component."""
        return (2 * noise / self.floor) ** 2 / top


SINGLE = Contract(1e-5, 1e-3, 1e-6, 1e-5)
DOUBLE = Contract(1e-9, 1e-6, 1e-13, 1e-10)


def gram_noise(gram: Gram, top: float, vectors: Floats, terms: int) -> Any:
    """A realistic estimate of the error in the eigenvalues with these vectors, from `terms` summed rows.

    Entry (i, j) is off by a few roundings of √(cᵢᵢcⱼⱼ), independently of the others, and the
    eigensolver adds a few roundings of λ₁. The factors are calibrated in tests/core/test_contract.py.
    """
    summed = gram.matrix.diagonal() + gram.drift
    total, drift = float(np.add.reduce(summed)), float(np.add.reduce(gram.drift))
    if gram.single:
        touched = np.square(vectors) @ summed
        return SINGLE_ROUNDING * (4 * np.sqrt(touched * total) + drift) + 4 * DOUBLE_ROUNDING * top
    entries = math.sqrt(float(np.maximum.reduce(summed)) * total) * summing_growth(terms)
    return DOUBLE_ROUNDING * (3 * top + entries + 2 * drift)


def summing_growth(terms: int) -> float:
    return float(2 + terms**0.25 / 16)
