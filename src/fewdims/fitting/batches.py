"""Rows that arrive batch by batch, and are solved for only when a result is asked for."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from fewdims.data import Block, Data, no_rows
from fewdims.data.streams import Gatherer
from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.fitting.incomplete import with_means
from fewdims.fitting.options import Options
from fewdims.fitting.preparing import prepared
from fewdims.fitting.steps import fit_completed
from fewdims.linalg.moments import Moments, measure_finite
from fewdims.linalg.operator import Operator
from fewdims.machine.arrays import HOST, Backend
from fewdims.missing.observed import MeanFilled, survey
from fewdims.model import Model
from fewdims.solvers.policy import check_square_fits


@dataclass
class Batches:
    moments: MeanFilled
    backend: Backend = HOST
    dropped: int = 0
    steps: tuple[str, ...] = ()  # of `prepare`, which the moments have been through
    _gatherer: Gatherer = field(default_factory=Gatherer)

    @classmethod
    def empty(cls, n_columns: int, options: Options) -> "Batches":
        return cls(MeanFilled.without_gaps(Moments.empty(n_columns)), steps=tuple(options.prepare or ()))

    def _prepared(self, table: Table, options: Options) -> tuple[Table, Options]:
        if options.learns:
            raise FewdimsError(
                'partial_fit keeps no rows, and "total", top and clip need to see all of them first. '
                "Give fewdims.fit an iterator of the batches."
            )
        self._check_steps(tuple(options.prepare or ()))
        return prepared(table, options)

    def _check_steps(self, steps: tuple[str, ...]) -> None:
        if steps != self.steps:
            raise FewdimsError(f"The rows so far had prepare={self.steps}, which cannot change. Fit anew.")

    @np.errstate(all="ignore")
    def add(self, table: Table, options: Options) -> None:
        """Take in a batch, or raise and stay as before."""
        data = self._prepared(table, options)[0].weighted()
        check_square_fits(data.n_columns)
        if isinstance(data, Block) and Gatherer.holds_back(data) and np.isfinite(data.values).all():
            self.moments = self._with(self._gatherer.add(data))
        else:
            self.moments = self.moments.merge(self._reduce(data, table, options.missing))
        self.backend = data.backend

    def _reduce(self, data: Data, table: Table, missing: str) -> MeanFilled:
        found = survey(data, "mean" if missing == "mean" else "drop", full=True)[0]
        found.locations.check(table.names, missing == "error")
        if missing == "mean":
            return found.observed
        if missing == "impute" and found.incomplete.moments.count:
            raise FewdimsError(
                "partial_fit keeps no rows, so it cannot estimate missing values (NaN). Give fewdims.fit an "
                'iterator of the batches, or set missing to "mean" or "drop".'
            )
        self.dropped += found.incomplete.moments.count
        return MeanFilled.without_gaps(found.complete)

    def _with(self, blocks: list[Block]) -> MeanFilled:
        moments = self.moments
        for block in blocks:
            moments = moments.merge(MeanFilled.without_gaps(measure_finite(block, products=True)))
        return moments

    @np.errstate(all="ignore")
    def _settled(self) -> MeanFilled:
        """The moments of every row so far. Rows held back stay so, since later blocks must not move."""
        return self._with(copy(self._gatherer).flush())

    @np.errstate(all="ignore")
    def merged(self, other: "Batches") -> "Batches":
        self._check_steps(other.steps)
        moments = self._settled().merge(other._settled())
        return Batches(moments, self.backend, self.dropped + other.dropped, self.steps)

    def model(self, options: Options, names: tuple[str, ...] | None) -> Model:
        observed = self._settled()
        table, options = self._prepared(Table(no_rows(len(observed.cells)), names), options)
        operator = Operator(None, observed.moments, options.scaling, backend=self.backend)
        completed = with_means(operator, observed, table)
        if self.dropped:
            completed = completed.noting(f"Dropped {self.dropped:,} of the rows for their missing values.")
        return fit_completed(completed, options, table)[0]

    def __getstate__(self) -> dict[str, object]:
        """No training row is stored."""
        return vars(replace(self, moments=self._settled(), _gatherer=Gatherer()))
