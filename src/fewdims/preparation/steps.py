"""The steps that turn rows of numbers into other rows of numbers. Each is immutable, and works by tiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fewdims.data.derived import Slices
from fewdims.errors import FewdimsError
from fewdims.files.censored import UNKNOWN_LIMIT
from fewdims.files.names import flag, positional_name
from fewdims.machine.arrays import Floats, Mask
from fewdims.machine.threads import spans

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RUN_CELLS = 2**18
_BAND = 32  # columns of a derivative that one product gives


@dataclass(frozen=True)
class Place:
    """Where some cells lie in the data, for messages."""

    names: Sequence[str] | None
    first_row: int | None  # None in a partition, whose place is unknown
    after: str = ""  # the step that made the cells
    drops_gaps: bool = False  # whether a row with a gap may become an empty one

    def row(self, row: int) -> str:
        before = f"After {self.after}, row" if self.after else "Row"
        if self.first_row is None:
            return f"{before} {row + 1:,} of one partition"
        return f"{before} {self.first_row + row + 1:,}"

    def cell(self, row: int, column: int) -> str:
        name = positional_name(column) if self.names is None else f"column {self.names[column]!r}"
        return f"{self.row(row)}, {name},"


@dataclass(frozen=True, eq=False)
class Step(ABC):
    name: ClassVar[str]
    meaning: ClassVar[str]  # completes "the numbers were ..."
    loses: ClassVar[str] = ""  # what `undo` cannot bring back
    undoable: ClassVar[bool] = True  # whether `undo` leads back to the units that the step was given
    needs_whole_rows: ClassVar[bool] = False
    rounded_like: ClassVar[float] = 0.0  # however near 0 a result is, it has the rounding of this number

    def __str__(self) -> str:
        return self.name

    def describe(self) -> str:
        return self.meaning.format(**vars(self))

    def dtype_for(self, given: type[np.floating]) -> type[np.floating]:
        """The type in which cells of the given one are taken and left."""
        return given

    @abstractmethod
    def dense(self, cells: Slices, place: Place) -> Slices: ...

    def sparse(self, cells: "csr_array", place: Place) -> "csr_array | None":
        """None unless zeros stay zeros."""
        return None

    def undo(self, cells: Floats) -> Floats:
        return cells


# Functions of one cell


class _Function(Step):
    function: ClassVar[np.ufunc]
    need: ClassVar[str]

    @abstractmethod
    def outside(self, cells: Floats) -> Mask:
        """The cells for which there is no value."""

    def _refusal(self, value: float, where: str) -> FewdimsError:
        return FewdimsError(f"{where} holds {value:g}, and {self.need}")

    def dense(self, cells: Slices, place: Place) -> Slices:
        def tile(rows: slice, columns: slice) -> Floats:
            given = cells[rows, columns]
            result: Floats = self.function(given)
            # A cell outside gives NaN or −∞, which is cheaper to look for.
            if not result.min(initial=0) > -np.inf and (outside := self.outside(given)).any():
                row, column = np.argwhere(outside)[0]
                raise self._refusal(given[row, column], place.cell(rows.start + row, columns.start + column))
            return result

        return replace(cells, tile=tile)

    def sparse(self, cells: "csr_array", place: Place) -> "csr_array | None":
        if self.outside(np.zeros(1))[0]:
            return None
        if (outside := self.outside(cells.data)).any():
            at = int(outside.argmax())
            row = int(np.searchsorted(cells.indptr, at, side="right")) - 1
            raise self._refusal(cells.data[at], place.cell(row, cells.indices[at]))
        return _with_stored(cells, self.function(cells.data))


@dataclass(frozen=True)
class Log(_Function):
    name, meaning, function = "log", "replaced by their natural logarithms", np.log
    rounded_like = 2.0  # a relative error becomes an absolute one
    need = (
        "a logarithm needs a number above 0. For counts, use log1p. If 0 stands for a value below a limit "
        f"of detection, use {flag('below_limit', '0')}."
    )

    def outside(self, cells: Floats) -> Mask:
        return cells <= 0

    def undo(self, cells: Floats) -> Floats:
        return np.exp(cells)


@dataclass(frozen=True)
class Log1p(_Function):
    name, meaning, function = "log1p", "replaced by log(1 + x)", np.log1p
    need = "log1p needs a number above −1. Correct the value, or exclude the column."

    def outside(self, cells: Floats) -> Mask:
        return cells <= -1

    def undo(self, cells: Floats) -> Floats:
        return np.expm1(cells)


@dataclass(frozen=True)
class SquareRoot(_Function):
    name, meaning, function = "sqrt", "replaced by their square roots", np.sqrt
    need = "sqrt needs 0 or more. Correct the value, or exclude the column."

    def outside(self, cells: Floats) -> Mask:
        return cells < 0

    def undo(self, cells: Floats) -> Floats:
        return np.square(np.maximum(cells, 0))


# Functions of one row


class _RowStep(Step):
    needs_whole_rows = True

    def sums(self, cells: "Floats | csr_array", first: int, place: Place) -> Floats:
        """The sum of each row: NaN for one that is wholly empty, or is to be dropped for its gaps."""
        sums: Floats = cells @ np.ones(cells.shape[1], cells.dtype)
        for row in np.flatnonzero(~np.isfinite(sums)).tolist():
            own = cells[row] if isinstance(cells, np.ndarray) else cells[[row]].toarray()[0]
            gaps, infinite = np.isnan(own), np.isinf(own)
            if infinite.any() or not gaps.any():
                where = place.cell(first + row, int(np.nanargmax(np.abs(own))))
                raise FewdimsError(f"{where} is infinite or too large to add up. Correct the value.")
            if not (gaps.all() or place.drops_gaps):
                raise FewdimsError(
                    f"{place.cell(first + row, int(gaps.argmax()))} is missing, and {self.name} needs whole "
                    f"rows. Fill the gap, exclude the column, or fit with {flag('missing', 'drop')}."
                )
        return sums


def _by_rows(
    cells: Slices, measure: Callable[[Floats, int], Floats], apply: Callable[[Floats, Floats, slice], Floats]
) -> Slices:
    """`apply` takes a tile, its rows' measures and its columns. Narrow tiles share one pass for those."""
    height, width = cells.shape

    @cache
    def of_all() -> Floats:
        runs = spans(height, max(1, _RUN_CELLS // width))
        return np.concatenate([measure(cells[rows, :], rows.start) for rows in runs])

    def tile(rows: slice, columns: slice) -> Floats:
        given = cells[rows, columns]
        return apply(
            given, measure(given, rows.start) if given.shape[1] == width else of_all()[rows], columns
        )

    return replace(cells, tile=tile)


@dataclass(frozen=True)
class Total(_RowStep):
    target: float = 1.0

    name, meaning = "total", "rescaled so that each row adds up to {target:,.6g}, the median total"
    loses = "each row's own total"

    def totals(self, cells: "Floats | csr_array", first: int, place: Place) -> Floats:
        sums = self.sums(cells, first, place)
        if (void := sums <= 0).any():
            row = int(void.argmax())
            raise FewdimsError(
                f"{place.row(first + row)} adds up to {sums[row]:g}, so total cannot rescale it. "
                "Remove the row."
            )
        return sums

    def dense(self, cells: Slices, place: Place) -> Slices:
        return _by_rows(
            cells,
            lambda rows, first: self.target / self.totals(rows, first, place),
            lambda tile, factors, _: tile * factors[:, None],
        )

    def sparse(self, cells: "csr_array", place: Place) -> "csr_array":
        factors = np.repeat(self.target / self.totals(cells, 0, place), np.diff(cells.indptr))
        return _with_stored(cells, np.multiply(factors, cells.data, out=factors))


@dataclass(frozen=True)
class CentredLogRatio(_RowStep):
    """Aitchison (1982)."""

    name, meaning = "clr", "replaced by their centred log-ratios within each row"
    loses = "each row's own total (the rows add up to 1)"
    rounded_like = 16.0  # the logarithms that cancel, for numbers from 1e-14 to 1e14

    def dense(self, cells: Slices, place: Place) -> Slices:
        return _by_rows(
            Log().dense(cells, place),
            lambda rows, first: self.sums(rows, first, place) / rows.shape[1],
            lambda tile, means, _: np.subtract(tile, means[:, None], out=tile),  # the logarithms are new
        )

    def undo(self, cells: Floats) -> Floats:
        parts = np.exp(cells - cells.max(axis=1, keepdims=True))
        return np.asarray(parts / parts.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class StandardNormalVariate(_RowStep):
    """Barnes, Dhanoa and Lister (1989)."""

    name, meaning = "snv", "standardised within each row (standard normal variate)"
    loses, undoable = "each row's own mean and spread", False
    rounded_like = 16.0  # the mean that cancels, up to some 30 of the row's spreads

    def dense(self, cells: Slices, place: Place) -> Slices:
        width, rounding = cells.shape[1], 4 * np.finfo(cells.dtype).eps

        def measure(rows: Floats, first: int) -> Floats:
            means = self.sums(rows, first, place) / width
            deviations = rows - means[:, None]
            spreads = np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / max(width - 1, 1))
            # A constant row is left with the error of its mean, which grows with its length.
            for row in np.flatnonzero(spreads <= rounding * width * np.abs(means)).tolist():
                if np.ptp(rows[row]) <= rounding * abs(means[row]):
                    raise FewdimsError(
                        f"{place.row(first + row)} holds one value throughout, so snv cannot standardise "
                        "it. Remove the row."
                    )
            if np.isinf(spreads).any():
                row = first + int(np.isinf(spreads).argmax())
                raise FewdimsError(f"{place.row(row)} holds numbers too large to square. Use other units.")
            return np.column_stack([means, 1 / spreads])

        def apply(tile: Floats, measures: Floats, columns: slice) -> Floats:
            deviations = tile - measures[:, :1]
            deviations *= measures[:, 1:]
            return deviations

        return _by_rows(cells, measure, apply)


@dataclass(frozen=True)
class Derivative(_RowStep):
    """Savitzky and Golay (1964): that of a parabola through a window of columns, one unit apart."""

    order: int
    window: int = 11

    name = "derivative"
    meaning = "replaced by derivative {order} along each row (Savitzky–Golay, {window} columns at a time)"
    loses, undoable = "each row's baseline", False

    def __post_init__(self) -> None:
        if self.order not in (1, 2) or self.window < 3 or self.window % 2 != 1:
            raise FewdimsError(f"prepare: the window of {self} must be an odd number from 3 up.")

    def __str__(self) -> str:
        return f"derivative{self.order}:{self.window}"

    @cached_property
    def _parabola(self) -> Floats:
        """From a window's cells to the coefficients of 1, t and t², with t = 0 in its middle."""
        return np.linalg.pinv(np.vander(np.arange(self.window) - self.window // 2.0, 3, increasing=True))

    def _band(self, columns: slice, width: int) -> tuple[slice, Floats]:
        """The differences of neighbours that these columns depend on, and how.

        At either end, the last whole window serves. Differences make a flat stretch exactly 0, where the
        cells themselves would leave rounding that `scale` would blow up.
        """
        own, half = np.arange(columns.start, columns.stop), self.window // 2
        starts = np.clip(own - half, 0, width - self.window)
        _, linear, square = self._parabola
        taps = linear + 2 * np.outer(own - starts - half, square) if self.order == 1 else 2 * square
        taps, reach = -np.cumsum(taps, axis=-1)[..., :-1], self.window - 1  # summation by parts
        band = np.zeros((len(own), starts[-1] - starts[0] + reach))
        np.put_along_axis(band, (starts - starts[0])[:, None] + np.arange(reach), taps, axis=1)
        return slice(int(starts[0]), int(starts[-1]) + reach), band.T

    def dense(self, cells: Slices, place: Place) -> Slices:
        width = cells.shape[1]
        if self.window > width:
            raise FewdimsError(f"prepare: the window of {self} is wider than the {width:,} columns.")
        whole = _by_rows(
            cells,
            lambda rows, first: np.isnan(self.sums(rows, first, place)),
            lambda tile, void, _: np.where(void[:, None], np.nan, tile) if void.any() else tile,
        )

        @cache
        def bands(start: int, stop: int) -> list[tuple[slice, slice, Floats]]:
            parts = (slice(at, min(at + _BAND, stop)) for at in range(start, stop, _BAND))
            return [(part, *self._band(part, width)) for part in parts]

        def tile(rows: slice, columns: slice) -> Floats:
            parts = bands(columns.start, columns.stop)
            first = parts[0][1].start
            reached = whole[rows, first : parts[-1][1].stop + 1]
            given = np.diff(reached)
            result = np.empty((len(given), columns.stop - columns.start), cells.dtype)
            for own, needed, band in parts:
                out = result[:, own.start - columns.start : own.stop - columns.start]
                np.matmul(
                    given[:, needed.start - first : needed.stop - first], band.astype(out.dtype), out=out
                )
            if self.order == 2:  # nor may the rounding of a straight stretch remain
                rounding = 4 * np.finfo(result.dtype).eps * np.abs(reached).max(axis=1, keepdims=True)
                result[np.abs(result) <= rounding * np.abs(2 * self._parabola[2]).sum()] = 0
            return result

        return replace(cells, tile=tile)


# Steps that the training rows fix for each column


@dataclass(frozen=True, eq=False)
class BelowLimit(Step):
    codes: tuple[float, ...]  # the numbers that stand for such a cell, beside the readers' own mark
    halves: Floats  # of each column's least value above 0; NaN where it has none

    name, meaning = "below_limit", ""  # a note says it, with the counts

    def marked(self, cells: Floats) -> Mask:
        return np.isin(cells, np.array([UNKNOWN_LIMIT, *self.codes], cells.dtype))

    def dense(self, cells: Slices, place: Place) -> Slices:
        halves = self.halves.astype(cells.dtype)

        def tile(rows: slice, columns: slice) -> Floats:
            given = cells[rows, columns]
            return np.where(self.marked(given), halves[columns], given)

        return replace(cells, tile=tile)


@dataclass(frozen=True, eq=False)
class Top(Step):
    kept: tuple[int, ...]  # in rising order
    means: Floats  # of all columns

    name, loses = "top", "the columns that were not kept (they hold their means)"

    def describe(self) -> str:
        return f"cut to the {len(self.kept):,} of {len(self.means):,} columns that vary most"

    def dense(self, cells: Slices, place: Place) -> Slices:
        kept = np.array(self.kept)

        def tile(rows: slice, columns: slice) -> Floats:
            own = kept[columns]
            span = slice(own[0], own[-1] + 1)
            if len(own) == len(kept):  # steps on whole rows then need no pass of their own
                span = slice(0, cells.shape[1])
            result = np.empty((rows.stop - rows.start, len(own)), cells.dtype)
            for run in spans(len(result), max(1, _RUN_CELLS // (span.stop - span.start))):
                part = cells[rows.start + run.start : rows.start + run.stop, span]
                np.take(part, own - span.start, axis=1, out=result[run], mode="clip")
            return result

        return Slices((cells.shape[0], len(kept)), cells.dtype, tile)

    def sparse(self, cells: "csr_array", place: Place) -> "csr_array":
        return cells[:, np.array(self.kept)]

    def undo(self, cells: Floats) -> Floats:
        whole = np.tile(self.means.astype(cells.dtype), (len(cells), 1))
        whole[:, list(self.kept)] = cells
        return whole


@dataclass(frozen=True, eq=False)
class Clip(Step):
    """The bounds are in the columns' own units, so that zeros stay zeros wherever they lie between."""

    limit: float
    low: Floats
    high: Floats

    name, meaning, loses = "clip", "clipped at ±{limit:g} once standardised", "what lay beyond its bounds"

    def dtype_for(self, given: type[np.floating]) -> type[np.floating]:
        """float64 where rounding would move a bound by a noticeable part of the way to the other."""
        rounding = np.finfo(given).eps * np.maximum(np.abs(self.low), np.abs(self.high))
        return np.float64 if (rounding > 1e-5 * (self.high - self.low)).any() else given

    def dense(self, cells: Slices, place: Place) -> Slices:
        low, high = self.low.astype(cells.dtype), self.high.astype(cells.dtype)

        return replace(
            cells, tile=lambda rows, columns: _bounded(cells[rows, columns], low[columns], high[columns])
        )

    def sparse(self, cells: "csr_array", place: Place) -> "csr_array":
        """A column whose zeros lie beyond a bound is far from 0, so it was mostly filled already."""
        from scipy.sparse import csr_array

        moved = (self.low > 0) | (self.high < 0)
        low, high = (np.where(moved, 0, bound).astype(cells.dtype) for bound in (self.low, self.high))
        stored = np.empty_like(cells.data)
        for run in spans(len(stored), _RUN_CELLS):
            columns = cells.indices[run]
            stored[run] = _bounded(cells.data[run], low.take(columns), high.take(columns))
        bounded, full = _with_stored(cells, stored), np.flatnonzero(moved)
        if not len(full):
            return bounded
        filled = csr_array(
            np.clip(cells[:, full].toarray(), self.low[full], self.high[full]).astype(low.dtype)
        )
        return bounded + csr_array((filled.data, full[filled.indices], filled.indptr), cells.shape)


def _bounded(cells: Floats, low: Floats, high: Floats) -> Floats:
    """An infinity stays, to be refused as it is without clipping."""
    bounded: Floats = np.minimum(cells, high)
    np.maximum(bounded, low, out=bounded)
    return np.where(infinite, cells, bounded) if (infinite := np.isinf(cells)).any() else bounded


def _with_stored(cells: "csr_array", stored: Floats) -> "csr_array":
    changed = type(cells)((stored, cells.indices, cells.indptr), cells.shape)
    changed.has_canonical_format = cells.has_canonical_format
    return changed


_PLAIN = (Log, Log1p, SquareRoot, Total, CentredLogRatio, StandardNormalVariate)
STEPS: dict[str, type[Step]] = {kind.name: kind for kind in (*_PLAIN, Derivative, BelowLimit, Top, Clip)}


def step_named(text: object) -> Step:
    """One item of `prepare`."""
    name, colon, window = str(text).strip().partition(":")
    if name in ("derivative1", "derivative2") and (window.isdecimal() or not colon):
        return Derivative(int(name[-1]), *([int(window)] if colon else []))
    for kind in _PLAIN:
        if kind.name == name and not colon:
            return kind()
    raise FewdimsError(
        f"prepare: there is no step {text!r}. The steps are {', '.join(kind.name for kind in _PLAIN)}, "
        "derivative1 and derivative2; a derivative takes its window as in derivative1:11."
    )
