"""From complete, standardised data to a model."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from fewdims.errors import AccuracyWarning
from fewdims.fitting.counting import Counter
from fewdims.fitting.options import Options
from fewdims.io import Table
from fewdims.io.names import listing, positional_name
from fewdims.matrices import Matrix
from fewdims.matrices.standardized import Standardized
from fewdims.matrices.summary import Floats, Summary
from fewdims.missing.moments import MeanFilled
from fewdims.model import Diagnostics, Model
from fewdims.solvers.axes import components
from fewdims.solvers.choice import solve
from fewdims.solvers.contract import DOUBLE, SINGLE, Contract
from fewdims.solvers.covariance import within
from fewdims.solvers.solution import Solution

_NOT_CONVERGED = (
    "The estimate of the missing cells did not converge. Exclude the columns with the most gaps, "
    'or set missing to "drop".'
)


@dataclass(slots=True)
class Prepared:
    """Data without gaps, and what it took to make it so."""

    matrix: Matrix
    rows: Matrix | None  # as they were given, if they can be read again
    summary: Summary | None = None
    passes: int = 0
    notes: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()  # columns that were wholly empty, and are now constant
    filled_cells: int = 0
    converged: bool = True
    observed: MeanFilled | None = None  # if the gaps hold the means
    given_exactly: bool = False  # whether the summary is itself the input, so that no rounding came before

    def noting(self, note: str) -> "Prepared":
        return replace(self, notes=(*self.notes, note))

    def standardized(self, options: Options) -> Standardized:
        return Standardized(
            self.matrix,
            center=options.center,
            scale=options.scale,
            ddof=options.ddof,
            counts=options.counts,
            summary=self.summary,
        )


def solve_model(prepared: Prepared, data: Standardized, options: Options, table: Table) -> Model:
    contract = SINGLE if data.matrix.float32 else DOUBLE
    counter = Counter(data, options, prepared.rows, len(prepared.empty))
    solution = solve(data, counter.request(), contract, options.solver)
    accurate = prepared.given_exactly or within(solution, contract)
    error = _snap_nulls(solution, contract)
    count, choice = counter.final(solution)
    axes = components(data, solution, count, contract, prepared.empty)
    summary, standardizer = data.summary, data.standardizer
    most = min(summary.count, data.matrix.n_columns - len(prepared.empty))
    spectrum = solution.spectrum
    if spectrum is not None:
        spectrum = _singular_values(spectrum[: data.rank_bound], most, data.gain)
    norms = _singular_values(solution.values, max(count, len(solution.values)), data.gain)
    if spectrum is not None:
        spectrum[: len(norms)] = norms
    origin = standardizer.mean
    if prepared.empty:
        origin = origin.copy()
        origin[list(prepared.empty)] = np.nan
    notes = table.notes + prepared.notes
    if data.varying is not None:
        notes += _constant_note(data, table, prepared.empty)
    cautions: tuple[str, ...] = () if prepared.converged else (_NOT_CONVERGED,)
    cautions += () if accurate else (_inaccuracy_note(data, solution, contract, options.solver),)
    if cautions:
        warnings.warn(" ".join(cautions), AccuracyWarning, stacklevel=6)
    filled_share = prepared.filled_cells / summary.count / (data.matrix.n_columns - len(prepared.empty))
    diagnostics = Diagnostics(
        solution.solver,
        f"{solution.reason} {solution.steps}".strip(),
        prepared.passes + data.passes,
        max(error, filled_share),
        accurate and not prepared.filled_cells,
        notes + cautions,
        prepared.filled_cells,
        prepared.converged,
        dict(table.set_aside),
    )
    return Model(
        axes.astype(np.float32) if data.matrix.float32 else axes,
        norms[:count],
        origin,
        standardizer.remainder,
        standardizer.spread,
        summary.count,
        summary.weight,
        options.ddof,
        data.divisor,
        summary.sample_size(options.counts),
        options.center,
        options.scale,
        options.whiten,
        diagnostics,
        table.names,
        choice,
        spectrum,
        missing="mean" if options.missing == "mean" else "impute",
        reading=dict(table.reading),
        picture_shape=table.picture_shape,
        picture_bits=table.picture_bits,
        placement=(prepared.rows or data.matrix).placement,
    )


def _snap_nulls(solution: Solution, contract: Contract) -> float:
    """Set values that are only rounding to 0, and return the others' largest relative error in σ."""
    values, errors = solution.values, solution.errors
    floor = (0.3 * (contract if solution.single else DOUBLE).floor) ** 2 * values[0]
    if isinstance(errors, float) and values[-1] > max(errors, floor):
        return errors / (2 * float(values[-1]))
    real = np.logical_and.accumulate(values > np.maximum(errors, floor))
    solution.values = np.where(real, values, 0.0)
    return float((errors / (2 * values))[real].max(initial=0))


def _singular_values(values: Floats, length: int, gain: float) -> Floats:
    sigma = np.zeros(length)
    np.sqrt(np.maximum(values, 0), out=sigma[: len(values)])
    return sigma if gain == 1 else sigma / gain


def column_listing(table: Table, columns: list[int]) -> str:
    return listing([positional_name(at) if table.names is None else table.names[at] for at in columns])


def _constant_note(data: Standardized, table: Table, empty: tuple[int, ...]) -> tuple[str, ...]:
    constant = sorted(set(np.flatnonzero(data.standardizer.spread == 0).tolist()).difference(empty))
    if not constant:
        return ()
    kept = " with scale 1" if data.scale else ""
    return (f"Constant, and kept{kept} though adding no variance: {column_listing(table, constant)}.",)


def _inaccuracy_note(data: Standardized, solution: Solution, contract: Contract, solver: str) -> str:
    values = solution.values
    first = int(np.argmax(solution.errors > contract.eigenvalue_slack(values, values[0])))
    reach = math.sqrt(float(np.max(solution.errors)) / values[0])
    remedy = (
        'The solver "auto" recovers them.'
        if data.matrix.repeatable and solver != "auto"
        else "Rows that can be read twice (an array, a file or a Dask collection) recover them."
    )
    return (
        f"Components from PC{first + 1} on may miss the accuracy contract: the covariance matrix cannot "
        f"resolve singular values near {reach:.0e} of the largest. {remedy}"
    )
