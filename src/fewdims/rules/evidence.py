"""What a rule for the number of components may look at, and what it answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Evidence:
    """The spectrum of the centred and scaled data, in units where its squares are safe to take."""

    eigenvalues: NDArray[np.float64]  # descending: all min(rows, columns) of them, or only the leading ones
    column_variances: NDArray[np.float64]  # in the same units; they sum to the total variance
    n_samples: float  # rows, or the sum of their weights
    centered: bool
    complete: bool  # whether `eigenvalues` is the whole spectrum


@dataclass(frozen=True)
class Choice:
    """A number of components, and one plain sentence that says why."""

    count: int
    reason: str
