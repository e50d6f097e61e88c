"""Rows that arrive batch by batch, and are solved for only when a result is asked for."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.fitting.incomplete import with_means
from fewdims.fitting.options import Options
from fewdims.fitting.solving import Prepared, solve_model
from fewdims.io import Table
from fewdims.matrices import Matrix, as_matrix
from fewdims.matrices.gathering import Gatherer
from fewdims.matrices.placement import Placement
from fewdims.matrices.summarized import Summarized
from fewdims.matrices.summary import Summary
from fewdims.matrices.tiled import Tiled
from fewdims.missing.moments import MeanFilled, survey
from fewdims.model import Model
from fewdims.solvers.choice import check_square_fits


@dataclass
class Batches:
    moments: MeanFilled
    float32: bool = True
    placement: Placement | None = None
    dropped: int = 0
    _gatherer: Gatherer = field(default_factory=Gatherer)

    @classmethod
    def empty(cls, n_columns: int) -> "Batches":
        return cls(MeanFilled.without_gaps(Summary.empty(n_columns)))

    def add(self, table: Table, missing: str) -> None:
        """Take in a batch, or raise and stay as before."""
        matrix = as_matrix(table)
        check_square_fits(matrix.n_columns)
        with np.errstate(all="ignore"):
            if isinstance(matrix, Tiled) and Gatherer.holds_back(matrix) and np.isfinite(matrix.values).all():
                self.moments = self._with(self._gatherer.add(matrix))
            else:
                self.moments = self.moments.merge(self._reduce(matrix, table, missing))
        self.float32 &= matrix.float32
        self.placement = matrix.placement

    def _reduce(self, matrix: Matrix, table: Table, missing: str) -> MeanFilled:
        found = survey(matrix, "mean" if missing == "mean" else "drop", full=True)[0]
        found.locations.check(table.names, missing == "error")
        if missing == "mean":
            return found.observed
        if missing == "impute" and found.incomplete.summary.count:
            raise FewdimsError(
                "partial_fit keeps no rows, so it cannot estimate missing values (NaN). Give fewdims.fit an "
                'iterator of the batches, or set missing to "mean" or "drop".'
            )
        self.dropped += found.incomplete.summary.count
        return MeanFilled.without_gaps(found.complete)

    def _with(self, blocks: Iterable[Tiled]) -> MeanFilled:
        moments = self.moments
        for block in blocks:
            moments = moments.merge(MeanFilled.without_gaps(block.summarize(full=True)))
        return moments

    def _settled(self) -> MeanFilled:
        """The moments of every row so far. Rows held back stay so, since later blocks must not move."""
        with np.errstate(all="ignore"):
            return self._with(deepcopy(self._gatherer).flush())

    def merged(self, other: "Batches") -> "Batches":
        with np.errstate(all="ignore"):
            moments = self._settled().merge(other._settled())
        return Batches(moments, self.float32 and other.float32, self.placement, self.dropped + other.dropped)

    def model(self, options: Options, names: tuple[str, ...] | None) -> Model:
        moments, table = self._settled(), Table(None, names)
        matrix = Summarized(moments.summary, self.float32)
        matrix.placement = self.placement
        notes = (f"Dropped {self.dropped:,} of the rows for their missing values.",) if self.dropped else ()
        prepared = with_means(Prepared(matrix, None, passes=1, notes=notes), moments, table)
        with np.errstate(all="ignore"):
            return solve_model(prepared, prepared.standardized(options), options, table)

    def __getstate__(self) -> dict[str, object]:
        """No training row is stored."""
        return vars(replace(self, moments=self._settled(), _gatherer=Gatherer()))
