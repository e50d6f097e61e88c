"""What a solver is asked for, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewdims.matrices.summary import Floats


@dataclass(slots=True)
class Request:
    """`most` components, or as many of them as `count_from` picks once it has seen eigenvalues.

    `count_from` is told whether they are the whole spectrum, and answers None if it needs to see more.
    """

    most: int
    count_from: Callable[[Floats, bool], int | None] | None = None
    whole_spectrum: bool = False  # whether only the whole spectrum will do

    @property
    def known(self) -> int:
        """The number of components if it is known beforehand, else 0."""
        return 0 if self.count_from else self.most

    def count(self, values: Floats, complete: bool, rank_bound: int) -> int | None:
        count = self.most if self.count_from is None else self.count_from(values, complete)
        return None if count is None else max(1, min(count, self.most, rank_bound))

    def fewest(self, ceilings: Floats, rank_bound: int) -> int:
        """A lower bound on the count, from upper bounds on the leading values. No other exceeds the last."""
        highest = np.pad(ceilings, (0, max(0, rank_bound - len(ceilings))), mode="edge")
        return self.count(highest, False, rank_bound) or 1


@dataclass(slots=True)
class Solution:
    """Leading eigenpairs of the Gram matrix on the data's shorter side."""

    solver: str
    values: Floats
    vectors: Floats  # one a row
    errors: Any  # the estimated error of each value, or one for all
    spectrum: Floats | None = None  # every eigenvalue, where they came at no great cost
    single: bool = False
    steps: str = ""  # what was done beyond the plain algorithm
    reason: str = ""
