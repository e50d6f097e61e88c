"""What a rule for the number of components may look at, and what it answers."""

import math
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
    # For rules that read the data again: (row - mean) / scale is in the units above, up to one factor.
    mean: NDArray[np.float64] | float = 0.0
    scale: NDArray[np.float64] | float = 1.0

    @property
    def variances(self) -> NDArray[np.float64]:
        """The variances of the columns that are not constant."""
        return self.column_variances[self.column_variances > 0]

    @property
    def freedom(self) -> float:
        """The rows' degrees of freedom."""
        return max(self.n_samples - self.centered, 1.0)

    @property
    def possible_rank(self) -> int:
        """How many eigenvalues the shape of the data lets differ from zero."""
        limit = min(math.ceil(self.freedom), len(self.variances))
        return min(limit, len(self.eigenvalues)) if self.complete else limit

    @property
    def rounding(self) -> float:
        """The size under which an eigenvalue is rounding error, and not merely a column in small units."""
        return float(min(1e-12 * self.eigenvalues[0], 1e-6 * self.variances.min(initial=np.inf)))

    @property
    def nonzero(self) -> NDArray[np.float64]:
        """The eigenvalues that are more than rounding error."""
        leading = self.eigenvalues[: self.possible_rank]
        return leading[leading > self.rounding]


@dataclass(frozen=True)
class Choice:
    """A number of components, and one plain sentence that says why."""

    count: int
    reason: str


def leading_run(passes: NDArray[np.bool_]) -> int:
    """Count the components before the first one that fails."""
    return len(passes) if passes.all() else int(passes.argmin())


def components(count: int) -> str:
    """Write a count with its noun."""
    return f"{count or 'no'} component{'' if count == 1 else 's'}"
