"""Rows that arrive batch by batch, and are solved for only when a result is asked for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.fitting.options import Options
from fewdims.fitting.pipeline import warned_of
from fewdims.fitting.solving import Prepared, solve_model
from fewdims.gaps.sifting import sift
from fewdims.io import Table
from fewdims.matrices import Matrix, NotFinite, as_matrix
from fewdims.matrices.gathering import Gatherer
from fewdims.matrices.placement import Placement
from fewdims.matrices.summarized import Summarized
from fewdims.matrices.summary import Summary
from fewdims.matrices.tiled import Tiled
from fewdims.model import Model
from fewdims.solvers.choice import check_square_fits


@dataclass
class Batches:
    summary: Summary
    float32: bool = True
    placement: Placement | None = None
    dropped: int = 0
    _gatherer: Gatherer = field(default_factory=Gatherer)

    def add(self, table: Table, missing: str) -> None:
        """Take in a batch, or raise and stay as before."""
        matrix = as_matrix(table)
        check_square_fits(matrix.n_columns)
        with np.errstate(all="ignore"):
            if isinstance(matrix, Tiled) and Gatherer.holds_back(matrix) and np.isfinite(matrix.values).all():
                self._absorb(self._gatherer.add(matrix))
            else:
                self.summary = self.summary.merge(self._summarize(matrix, table, missing))
        self.float32 &= matrix.float32
        self.placement = matrix.placement

    def _summarize(self, matrix: Matrix, table: Table, missing: str) -> Summary:
        try:
            return matrix.summarize(full=True)
        except NotFinite:
            sifted = sift(matrix, full=True, keep=False)[0]
        sifted.census.refuse_infinity(table.names)
        if missing == "error":
            sifted.census.refuse_gap(table.names)
        if missing == "impute" and sifted.observed:
            raise FewdimsError(
                "partial_fit keeps no rows, so it cannot estimate missing values (NaN). Give fewdims.fit an "
                'iterator of the batches, or set missing to "drop".'
            )
        self.dropped += sifted.observed.rows if sifted.observed else 0
        return sifted.complete

    def _absorb(self, blocks: list[Tiled]) -> None:
        with np.errstate(all="ignore"):
            for block in blocks:
                self.summary = self.summary.merge(block.summarize(full=True))

    def settled(self) -> Summary:
        """The summary of every row so far."""
        self._absorb(self._gatherer.flush())
        return self.summary

    def merged(self, other: "Batches") -> "Batches":
        with np.errstate(all="ignore"):
            summary = self.settled().merge(other.settled())
        return Batches(summary, self.float32 and other.float32, self.placement, self.dropped + other.dropped)

    def model(self, options: Options, names: tuple[str, ...] | None) -> Model:
        matrix = Summarized(self.settled(), self.float32)
        matrix.placement = self.placement
        notes = (f"Dropped {self.dropped:,} of the rows for their missing values.",) if self.dropped else ()
        prepared = Prepared(matrix, None, self.summary, passes=1, notes=notes)
        with np.errstate(all="ignore"):
            return warned_of(
                solve_model(prepared, prepared.standardized(options), options, Table(None, names))
            )

    def __getstate__(self) -> dict[str, Any]:
        self.settled()  # so that no training row is stored
        return vars(self)
