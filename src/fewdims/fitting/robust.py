"""Which rows a robust fit leaves out: a bounded sample shows the bulk, and every row is held against it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewdims.data import Data, Rows
from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.files.chunking import gather
from fewdims.files.names import counted
from fewdims.fitting.options import Options
from fewdims.fitting.preparing import prepared
from fewdims.fitting.robpca import COVERAGE, Bulk, ColumnScales, robpca
from fewdims.linalg.operator import Scaling
from fewdims.machine.arrays import Array, Floats, Positions

FEWEST_ROWS = 10
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in step with no period that rows may have
_ROWS_NAMED = 20


@dataclass(frozen=True)
class Screening:
    """Each row's weight as given, and its distance from the bulk of the rows as a multiple of the limit."""

    weights: Floats
    excess: Floats  # 0 for a row that takes no part in a fit
    copies: Floats  # each row's votes on where the bulk lies
    passes: int

    @cached_property
    def limit(self) -> float:
        """Above 1 where too many rows lie beyond 1 to leave them all out."""
        return max(float(np.quantile(self.excess, COVERAGE, weights=self.copies, method="inverted_cdf")), 1.0)

    def joined(self, other: "Screening") -> "Screening":
        return replace(self, excess=np.maximum(self.excess, other.excess), passes=self.passes + other.passes)

    @property
    def left_out(self) -> Positions:
        return np.flatnonzero(self.excess > self.limit)

    @property
    def kept_weights(self) -> Floats:
        return np.where(self.excess > self.limit, 0.0, self.weights)

    @property
    def note(self) -> str:
        rows = self.left_out
        if not len(rows):
            return "The robust fit found no row to leave out."
        numbers = ", ".join(str(row + 1) for row in rows[:_ROWS_NAMED])
        numbers += f" and {len(rows) - _ROWS_NAMED:,} more" if len(rows) > _ROWS_NAMED else ""
        note = f"The robust fit left out {counted(len(rows), 'row')}, counted from 1: {numbers}."
        if self.limit > 1:
            note += (
                " That is the most it may, and others lie far out too: the rows may be skewed or in groups."
            )
        return note


def screened(given: Table, options: Options) -> tuple[Table, Options, Data, Screening]:
    """Prepare a table and search it. What the preparation learns then comes from the rows kept alone."""
    learns = options.learns and given.preparation is None
    if learns and not given.data.repeatable:
        given = gather(given, on_disk=True)

    def learnt_from(weights: Array) -> tuple[Table, Options, Data]:
        table, settled = prepared(replace(given, weights=weights), options)
        table = replace(table, weights=given.weights)
        return table, settled, table.weighted().counted()

    table, settled, data = learnt_from(given.weights)
    screening, searched = screen(data, settled), table.names
    if learns and len(screening.left_out):
        table, settled, data = learnt_from(screening.kept_weights)
        if table.names != searched:  # bad rows had chosen some of the columns, and others may show in these
            screening = screening.joined(screen(data, settled))
            table, settled, data = learnt_from(screening.kept_weights)
    return table, settled, data, screening


@np.errstate(all="ignore")
def screen(data: Data, options: Options) -> Screening:
    """The rows must have been counted."""
    weights, has_cells = _joined(data, partial(_surveyed, options.missing == "drop")).T
    usable = (weights > 0) & (has_cells > 0)
    # A weight tells how much a row matters, and not how common such rows are, unless it is a count.
    copies = usable * (np.ceil(weights) if options.counts else 1.0)
    if copies.sum() < FEWEST_ROWS:
        raise FewdimsError(
            f"A robust fit needs at least {FEWEST_ROWS} rows to tell which are odd, and the data has "
            f"{copies.sum():.0f}. Fit without it."
        )
    drawn = _drawn(copies, _sample_size(data.n_columns))
    distinct, repeats = np.unique(drawn, return_counts=True)
    chosen = np.zeros(len(weights))
    chosen[distinct] = 1
    sample = np.repeat(_joined(data.reweighted(chosen), _weighted_rows), repeats, axis=0)
    emphasis, epsilon = _emphasis(options.scaling, data.n_columns), float(np.finfo(data.precision.dtype).eps)
    if options.scale and (size := options.scaling.rounded_like):  # no unit can be made of rounding alone
        emphasis = emphasis * (np.fmax.reduce(sample) - np.fmin.reduce(sample) > 32 * epsilon * size)
    bulk = robpca(sample, options.count, ColumnScales.of(sample, bool(options.scale), emphasis, epsilon))
    everything = len(distinct) == np.count_nonzero(usable)
    excess = np.zeros(len(weights)) if everything else usable * _joined(data, partial(_excess, bulk))
    excess[drawn] = bulk.excess
    return Screening(weights, excess, copies, passes=3 - everything)


def _emphasis(scaling: Scaling, n_columns: int) -> Floats:
    """The roots of the columns' weights. Categories have no say beside numbers: a rare one is no bad row."""
    roots = np.ones(n_columns) if scaling.column_weights is None else np.sqrt(scaling.column_weights)
    if roots[: n_columns - scaling.n_indicators].any():
        roots[n_columns - scaling.n_indicators :] = 0
    return roots / float(roots.max())


def _sample_size(n_columns: int) -> int:
    """2,000 rows, and fewer as they get wider: 400 from 2,600 columns, and 50 at the least."""
    return max(min(2000, max(2**20 // n_columns, 400), 2**24 // n_columns), 50)


def _drawn(copies: Floats, size: int) -> Positions:
    """The rows, in order, of `size` of the copies, or of them all."""
    ends = np.cumsum(copies)
    if ends[-1] <= size:
        places = np.arange(ends[-1])
    else:  # one from each of `size` equal stretches
        edges = np.floor(np.linspace(0, ends[-1], size + 1))
        places = edges[:-1] + np.arange(size) * _GOLDEN % 1 * np.diff(edges)
    return np.searchsorted(ends, places, side="right")


def _joined(data: Data, work: Callable[[Rows], Floats]) -> Floats:
    return np.concatenate(data.rows().reduce(lambda rows: [work(rows)], operator.add), dtype=np.float64)


def _weights(rows: Rows) -> Floats:
    return np.ones(len(rows.values)) if rows.weights is None else rows.weights


def _surveyed(only_complete: bool, rows: Rows) -> Floats:
    """Each row's weight, and whether it can be judged. An infinite cell is left for the fit to refuse."""
    seen = np.isfinite(rows.values)
    judged = seen.all(axis=1)
    if not (only_complete or judged.all()):
        judged = seen.any(axis=1) & ~np.isinf(rows.values).any(axis=1)
    return np.column_stack([_weights(rows), judged])


def _weighted_rows(rows: Rows) -> Floats:
    return np.asarray(rows.values[_weights(rows) > 0])


def _excess(bulk: Bulk, rows: Rows) -> Floats:
    return np.nan_to_num(bulk.subspace.excess(bulk.units(rows.values)))
