"""How many components: what to ask the solver for, and what to keep of its answer."""

from dataclasses import replace
from functools import partial

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.fitting.incomplete import Completed
from fewdims.fitting.options import Options
from fewdims.machine.arrays import Precision
from fewdims.rules import AUTO_MOST, Evidence, by_fraction, by_rule, share_to_exceed
from fewdims.rules.far_rows import far_share
from fewdims.solvers import policy
from fewdims.solvers.components import components
from fewdims.solvers.covariance import with_count
from fewdims.solvers.solution import Request, Solution


def request_for(options: Options, n_rows: int | None, n_columns: int) -> Request:
    wanted, everything = options.n_components, min(n_rows or n_columns, n_columns)
    if wanted is None or isinstance(wanted, int):
        count = everything if wanted is None else min(wanted, everything)
        policy.check_components_fit(count, n_columns)
        return Request(count, whole_spectrum=options.spectrum)
    if isinstance(wanted, float):
        share = share_to_exceed(wanted, Precision.SINGLE) * (1 + 1e-12)  # no less than the rule will ask
        return Request(share=share, whole_spectrum=options.spectrum or options.retain != "variance")
    if wanted != "auto":  # these rules weigh the smallest eigenvalues too, which must then be as exact
        return Request(everything, whole_spectrum=True)
    return Request(AUTO_MOST + 1) if everything > policy.SPECTRUM_AFFORDABLE else Request(whole_spectrum=True)


def check_count(options: Options, completed: Completed) -> None:
    if not completed.operator.spread.any():
        same = "every row is the same" if options.center else "every value is 0"
        raise FewdimsError(f"The data has no variance: {same}. Check that the right columns were chosen.")
    n_rows, n_columns = completed.operator.moments.count, completed.n_columns
    if (options.count or 0) > min(n_rows, n_columns):
        raise FewdimsError(
            f"n_components={options.count} must be between 0 and {min(n_rows, n_columns)}: the data has "
            f"{n_rows:,} rows and {n_columns:,} columns, and the smaller number is the most."
        )


def choose_count(solution: Solution, options: Options, completed: Completed) -> tuple[int, str | None]:
    """The number of components to keep, and why."""
    wanted, most = options.n_components, min(solution.operator.moments.count, completed.n_columns)
    if wanted is None or isinstance(wanted, int):
        return most if wanted is None else wanted, None
    evidence = _evidence(solution, most, completed)
    if options.preparation and options.preparation.categories:
        if wanted == "cv":
            raise FewdimsError(
                'The rule "cv" does not suit categories, whose indicators give one another away. '
                'Use "parallel" or "kaiser".'
            )
        variances = options.preparation.free_variances(evidence.column_variances)
        evidence = replace(evidence, column_variances=variances, axes=None)
    if isinstance(wanted, float):
        choice = by_fraction(evidence, wanted, options.retain)
        assert choice is not None  # the solver found enough values to exceed it
    else:
        choice = by_rule(wanted, evidence, solution.operator.data if solution.operator.repeatable else None)
    policy.check_components_fit(choice.count, completed.n_columns)
    return min(choice.count, most), choice.reason


def _evidence(solution: Solution, most: int, completed: Completed) -> Evidence:
    operator, values = solution.operator, solution.eigenvalues
    complete, factor = len(values) >= operator.rank_bound, operator.standardizer.factor
    row_weight = operator.moments.weight / completed.sample_size
    return Evidence(
        eigenvalues=(np.pad(values, (0, most - len(values))) if complete else values) / operator.divisor,
        column_variances=operator.column_squares / operator.divisor,
        n_samples=completed.sample_size,
        centered=operator.scaling.center,
        complete=complete,
        mean=operator.standardizer.mean,
        scale=1.0 if factor is None else np.divide(1, factor, out=np.ones_like(factor), where=factor > 0),
        precision=operator.moments.due_in,
        axes=lambda count: components(with_count(solution, count), count, completed.empty),
        far_share=partial(far_share, operator.rows, operator.standardizer, row_weight)
        if operator.repeatable
        else None,
    )
