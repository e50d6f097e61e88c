"""What a solver is asked for, and what it answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewdims.linalg.eigen import Eigensystem
from fewdims.linalg.operator import Gram, Operator
from fewdims.machine.arrays import Floats, Mask, Precision
from fewdims.solvers.contract import CONTRACTS, Contract


def power_sums(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """Σλ, Σλ² and Σλ³."""
    return np.array([(weights * np.maximum(values, 0) ** power).sum() for power in (1, 2, 3)])


@dataclass(frozen=True)
class Request:
    """A `count` of eigenpairs, or enough to exceed a `share` of the trace, or those picked afterwards."""

    count: int | None = None
    share: float | None = None
    whole_spectrum: bool = False  # whether every eigenvalue is needed

    def enough(self, values: Floats, operator: Operator) -> int | None:
        """How many pairs to find, given the leading values; None if that takes more of them to tell."""
        count = operator.rank_bound if self.count is None else self.count
        if self.share is not None and not self.whole_spectrum:
            exceeds = np.cumsum(values) > self.share * operator.column_squares.sum()
            if exceeds.any():
                count = int(exceeds.argmax()) + 1
            elif len(values) < operator.rank_bound:
                return None
        return max(1, min(count, operator.rank_bound))


@dataclass(frozen=True)
class Solution:
    """Leading eigenpairs of an operator, with their estimated errors."""

    operator: Operator
    solver: str
    values: Floats
    vectors: Floats  # one a row
    errors: Floats  # of each value
    spectrum: Floats | None = None  # every eigenvalue, where they came at no great cost
    precision: Precision = Precision.DOUBLE  # of the arithmetic
    passes: int = 0  # over the data, after the one for its moments
    steps: tuple[str, ...] = ()  # a sentence for each thing done beyond the plain algorithm
    gram: Gram | None = None  # while better pairs may yet be wanted
    system: Eigensystem | None = None  # its decomposition, if it has one
    rest: Floats | None = None  # without a spectrum: an estimate of the other eigenvalues' `power_sums`

    @property
    def contract(self) -> Contract:
        return CONTRACTS[self.operator.moments.due_in]

    @cached_property
    def inaccurate(self) -> Mask:
        """The values whose errors may exceed what the contract allows."""
        return self.errors > self.contract.eigenvalue_slack(self.values, self.values[0])

    @cached_property
    def real(self) -> Mask:
        """The values that are more than rounding."""
        floor = (0.3 * CONTRACTS[self.precision].floor) ** 2 * self.values[0]
        return np.logical_and.accumulate(self.values > np.maximum(self.errors, floor))

    @property
    def dwarfed(self) -> bool:
        """Whether float32 results lose digits only to a few far larger columns, such as a timestamp.

        The contract's floor would allow that, down to variances of 0.
        """
        coarse = ~self.real | (self.errors > 2 * self.contract.relative * self.values)
        if self.operator.moments.due_in is not Precision.SINGLE or not coarse.any():
            return False
        sizes = np.sort(self.operator.column_squares)[::-1]
        return bool(0 < sizes[coarse.argmax()] < 1e-5 * sizes[0])

    @cached_property
    def eigenvalues(self) -> Floats:
        """All that are known, with 0 for those that are only rounding."""
        others = () if self.spectrum is None else self.spectrum[len(self.values) : self.operator.rank_bound]
        return np.concatenate([self.values * self.real, np.maximum(others, 0) * self.real.all()])

    @property
    def relative_error(self) -> float:
        """The largest of any singular value that is not null."""
        return float((self.errors[self.real] / (2 * self.values[self.real])).max(initial=0))

    def first(self, count: int) -> "Solution":
        if count >= len(self.values):
            return self
        values, vectors, errors = self.values[:count], self.vectors[:count], self.errors[:count]
        spectrum = None if self.spectrum is None else self.eigenvalues
        rest = None if self.rest is None else self.rest + power_sums(self.values[count:])
        return replace(self, values=values, vectors=vectors, errors=errors, spectrum=spectrum, rest=rest)

    def after(self, passes: int, *steps: str) -> "Solution":
        """The same, with the work that came before it."""
        return replace(self, passes=passes + self.passes, steps=(*steps, *self.steps))
