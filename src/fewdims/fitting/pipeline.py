"""The steps of a fit, in order."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fewdims.fitting.incomplete import prepare
from fewdims.fitting.options import Options
from fewdims.fitting.solving import Prepared, solve_model
from fewdims.io import Table
from fewdims.matrices import NotFinite, as_matrix
from fewdims.matrices.standardized import Standardized
from fewdims.missing.moments import MeanFilled
from fewdims.model import Model

R = TypeVar("R")


def without_gaps(table: Table, options: Options, work: Callable[[Prepared, Standardized], R]) -> R:
    """Do some work on the data as it is, and look for gaps only if any show in the sums."""
    with np.errstate(all="ignore"):
        matrix = as_matrix(table, many_passes=options.solver == "krylov")
        if not matrix.streamed:
            prepared = Prepared(matrix, matrix)
            try:
                return work(prepared, prepared.standardized(options))
            except NotFinite:
                pass
        prepared = prepare(matrix, options, table)
        return work(prepared, prepared.standardized(options))


def fit_table(table: Table, options: Options) -> tuple[Model, MeanFilled | None]:
    """The model, and the moments of its rows if more rows can be merged into them."""

    def work(prepared: Prepared, data: Standardized) -> tuple[Model, MeanFilled | None]:
        model = solve_model(prepared, data, options, table)
        if prepared.observed is not None:
            return model, prepared.observed if prepared.observed.pairs.ndim == 2 else None
        mergeable = data.has_gram and not prepared.filled_cells and not prepared.empty
        return model, MeanFilled.without_gaps(data.summary) if mergeable else None

    return without_gaps(table, options, work)
