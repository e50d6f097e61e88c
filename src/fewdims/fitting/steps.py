"""The steps of a fit: data → moments → operator → solution → model."""

import math
from dataclasses import replace

import numpy as np

from fewdims.data import Data
from fewdims.data.genotypes import Genotypes
from fewdims.errors import AccuracyWarning, warn
from fewdims.files import Table
from fewdims.files.names import column_listing
from fewdims.fitting.alleles import tallied
from fewdims.fitting.counting import check_count, choose_count, request_for
from fewdims.fitting.incomplete import Completed, complete
from fewdims.fitting.options import Options
from fewdims.fitting.preparing import prepared
from fewdims.fitting.robust import screened
from fewdims.linalg.moments import measure, measure_slabs
from fewdims.linalg.operator import Operator
from fewdims.machine.arrays import Floats
from fewdims.missing.observed import MeanFilled
from fewdims.model import Diagnostics, Model, RowFormat, Totals
from fewdims.model.limits import moments_of
from fewdims.solvers import policy
from fewdims.solvers.components import components
from fewdims.solvers.policy import Plan
from fewdims.solvers.solution import Solution, power_sums
from fewdims.solvers.solve import finish, solve

_NOT_CONVERGED = (
    "The estimate of the missing cells did not converge. Exclude the columns with the most gaps, "
    'or set missing to "drop".'
)
_TOO_FEW_CELLS = (
    "Too few cells are observed in each row or column to estimate the components: the leading variances "
    "may be several times too small. Exclude the rows and columns with the most gaps."
)


@np.errstate(all="ignore")  # gaps and overflow show in the sums, which are checked
def fit_table(table: Table, options: Options) -> tuple[Model, MeanFilled | None]:
    """The model, and the moments of its rows if more rows can be merged into them."""
    if not options.robust:
        table, options = prepared(table, options)
        return _fit_rows(table.weighted(), options, table)
    table, options, data, screening = screened(table, options)
    left_out = tuple(screening.left_out.tolist())
    model = _fit_rows(data.reweighted(screening.kept_weights) if left_out else data, options, table)[0]
    found = model.diagnostics
    found = replace(
        found, left_out=left_out, passes=screening.passes + found.passes, notes=(*found.notes, screening.note)
    )
    return replace(model, diagnostics=found), None


def _fit_rows(data: Data, options: Options, table: Table) -> tuple[Model, MeanFilled | None]:
    if policy.needs_counting(data, options.solver):
        data = data.counted()
    plan = policy.plan(
        data, request_for(options, data.n_rows, data.n_columns), options.solver, bool(options.scale)
    )
    completed = read_rows(data, plan, options, table)
    return fit_completed(completed, options, table, plan if completed.as_planned else None)


def read_rows(data: Data, plan: Plan, options: Options, table: Table) -> Completed:
    """Measure the rows. Gaps are looked for only if one shows in the sums, or if a second pass is dear."""
    if isinstance(data, Genotypes) and data.weights is None and options.missing == "mean":
        return tallied(data, options, table, plan.wide)
    if data.streamed:
        moments = None
    elif plan.wide:
        moments = measure_slabs(data)
    else:
        moments = measure(data, products=plan.sums_products, allowed=plan.precision)
    if moments is None:
        return complete(data, options, table)
    return Completed(
        Operator(data, moments, options.scaling, plan.wide, backend=data.backend), as_planned=True
    )


@np.errstate(all="ignore")
def fit_completed(
    completed: Completed, options: Options, table: Table, plan: Plan | None = None
) -> tuple[Model, MeanFilled | None]:
    """From an operator on. Without a plan, one is made from what the operator holds."""
    check_count(options, completed)
    request = request_for(options, completed.operator.moments.count, completed.n_columns)
    plan = plan or policy.plan_for(completed.operator, request, options.solver)
    solution = solve(completed.operator, request, plan)
    count, choice = choose_count(solution, options, completed)
    solution = finish(solution, count, plan)
    model = _model(solution, count, choice, completed, options, table)
    return model, replace(completed, operator=solution.operator).mergeable


def _model(
    solution: Solution, count: int, choice: str | None, completed: Completed, options: Options, table: Table
) -> Model:
    operator, moments = solution.operator, solution.operator.moments
    origin = operator.standardizer.mean.copy()
    origin[list(completed.empty)] = np.nan
    singular_values: Floats = np.zeros(min(moments.count, completed.n_columns))
    singular_values[: len(solution.eigenvalues)] = np.sqrt(solution.eigenvalues) / operator.gain
    return Model(
        axes=components(solution, count, completed.empty).astype(moments.due_in.dtype, copy=False),
        norms=singular_values[:count].copy(),
        origin=origin,
        origin_remainder=operator.standardizer.remainder,
        column_spread=operator.spread,
        centered=options.center,
        scaled=operator.scaling.standardizes,
        column_scale=None if operator.scaling.standardizes else operator.scales,
        scaling=operator.scaling.kinds,
        preparation=options.preparation,
        whiten=options.whiten,
        totals=Totals(moments.count, moments.weight, options.ddof, operator.divisor, completed.sample_size),
        rows=RowFormat(
            feature_names=table.names,
            reading=dict(table.reading),
            missing="mean" if options.missing == "mean" else "impute",
            picture_shape=table.picture_shape,
            picture_bits=table.picture_bits,
            backend=operator.backend,
        ),
        diagnostics=_diagnostics(solution, completed, options, table),
        choice=choice,
        regression=completed.regression,
        spectrum=None if solution.spectrum is None else singular_values,
        residual_moments=_residual_moments(solution, count),
    )


def _residual_moments(solution: Solution, count: int) -> tuple[float, ...] | None:
    if solution.rest is None:
        return None
    total = solution.operator.column_squares.sum()
    return moments_of((solution.rest + power_sums(solution.values[count:])) / total ** np.arange(1, 4))


def _diagnostics(solution: Solution, completed: Completed, options: Options, table: Table) -> Diagnostics:
    """Also warns of whatever makes the result doubtful."""
    operator = solution.operator
    accurate = completed.given_exactly or not solution.inaccurate.any()
    cautions: tuple[str, ...] = () if completed.converged else (_NOT_CONVERGED,)
    cautions += () if completed.enough_cells else (_TOO_FEW_CELLS,)
    cautions += () if accurate else (_inaccuracy_note(solution, options.solver),)
    filled_share = completed.filled_cells / (operator.moments.count * completed.n_columns)
    if cautions:
        warn(" ".join(cautions), AccuracyWarning)
    notes = (*table.all_notes, *completed.notes)
    learning = options.preparation.learning_passes if options.preparation else 0
    weighs = operator.scales is None or np.isfinite(operator.scales)
    if constant := sorted(
        {*np.flatnonzero((operator.spread == 0) & weighs).tolist()}.difference(completed.empty)
    ):
        kept = "kept with scale 1" if options.scale else "kept"
        notes += (
            f"Constant, and {kept} though adding no variance: {column_listing(table.names, constant)}.",
        )
    return Diagnostics(
        solver=solution.solver,
        reason=" ".join(solution.steps),
        passes=learning + completed.passes + solution.passes + operator.wide,  # wide components take one more
        estimated_error=max(solution.relative_error, filled_share),
        meets_contract=accurate and not completed.filled_cells,
        notes=notes + cautions,
        filled_cells=completed.filled_cells,
        converged=completed.converged,
        enough_cells=completed.enough_cells,
        set_aside=dict(table.set_aside),
    )


def _inaccuracy_note(solution: Solution, solver: str) -> str:
    reach = math.sqrt(solution.errors.max() / solution.values[0])
    remedy = (
        'The solver "auto" recovers them.'
        if solution.operator.repeatable and solver != "auto"
        else "Rows that can be read twice (an array, a file or a Dask collection) recover them."
    )
    return (
        f"Components from PC{solution.inaccurate.argmax() + 1} on may miss the accuracy contract: the "
        f"covariance matrix cannot resolve singular values near {reach:.0e} of the largest. {remedy}"
    )
