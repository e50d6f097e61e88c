"""The uncertainty of filled cells, which counts towards the variances."""

from dataclasses import dataclass, replace

import numpy as np

from fewdims.matrices.summary import Floats, Summary


@dataclass(frozen=True)
class Doubt:
    """The summed covariance of the filled cells: diag(diagonal) + sharedᵀ·shared, or one exact matrix."""

    units: Floats  # the other fields are in these units of each column
    diagonal: Floats
    shared: Floats
    exact: Floats | None = None

    def times(self, vectors: Floats) -> Floats:
        if self.exact is not None:
            return vectors @ self.exact
        product: Floats = vectors * self.diagonal + (vectors @ self.shared.T) @ self.shared
        return product

    @property
    def variances(self) -> Floats:
        if self.exact is not None:
            return self.exact.diagonal()
        variances: Floats = self.diagonal + np.square(self.shared).sum(axis=0)
        return variances

    def added_to(self, summary: Summary) -> Summary:
        summary = summary.in_units(np.where(self.units > 0, self.units, 1))
        return replace(summary, scatter=summary.scatter + self.times(np.eye(len(self.units))))
