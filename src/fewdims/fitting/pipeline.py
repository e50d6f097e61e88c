"""The steps of a fit, in order."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fewdims.errors import AccuracyWarning
from fewdims.fitting.options import Options
from fewdims.fitting.solving import Prepared, solve_model
from fewdims.io import Table
from fewdims.matrices import NotFinite, as_matrix
from fewdims.matrices.standardized import Standardized
from fewdims.matrices.summary import Summary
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
        from fewdims.fitting.incomplete import prepare

        prepared = prepare(matrix, options, table)
        return work(prepared, prepared.standardized(options))


def fit_table(table: Table, options: Options) -> tuple[Model, Summary | None]:
    """The model, and the summary of its rows if more rows can be merged into it."""

    def work(prepared: Prepared, data: Standardized) -> tuple[Model, Summary | None]:
        model = solve_model(prepared, data, options, table)
        mergeable = data.has_gram and not prepared.filled_cells and not prepared.empty
        return model, data.summary if mergeable else None

    model, summary = without_gaps(table, options, work)
    return warned_of(model), summary


def warned_of(model: Model) -> Model:
    diagnostics = model.diagnostics
    if not (diagnostics.meets_contract and diagnostics.converged):
        doubts = [note for note in diagnostics.notes if "accuracy contract" in note or "not converge" in note]
        warnings.warn(" ".join(doubts), AccuracyWarning, stacklevel=4)
    return model
