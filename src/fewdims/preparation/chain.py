"""The chain from a table as it was read to the variables of a model, and back."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from fewdims.data import Block, Data, Rows, as_block
from fewdims.data.cells import dense
from fewdims.data.derived import Slices, derived
from fewdims.errors import FewdimsError
from fewdims.files import RowStream, Table, chunks
from fewdims.files.arrays import side_by_side
from fewdims.files.frames import frame_columns, like_input
from fewdims.files.names import NameIndex, listing, positional_name
from fewdims.files.table import Column
from fewdims.machine.arrays import Array, Floats, Positions, is_dask
from fewdims.preparation.steps import BelowLimit, Clip, Place, Step, Top, Total
from fewdims.preparation.words import Answers, Indicators, Vocabulary

if TYPE_CHECKING:
    from collections.abc import Callable

    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Preparation:
    """Words become numbers, and the steps then act on the columns of numbers in turn.

    The variables are the columns that the steps leave, followed by one indicator for each category.
    """

    names: tuple[str, ...] | None  # of the columns of numbers, those of `levels` among them
    width: int  # how many those are
    levels: Vocabulary = field(default_factory=dict)
    categories: Vocabulary = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    drops_gaps: bool = False  # whether a step on whole rows empties a row with a gap, or refuses it
    # For the fit alone: a model holds both within its `column_scale`.
    weights: Floats | None = None  # of the variables
    divisors: Floats | None = None  # of the columns of numbers, as they were before clipping

    @property
    def worded(self) -> tuple[str, ...]:
        """The columns that are read as labels, and turned into numbers here."""
        return (*self.levels, *self.categories)

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.categories.values()))

    @property
    def expected(self) -> dict[str, object]:
        """The `ReadOptions` that give a table for `apply`."""
        numbers = self.names and tuple(name for name in self.names if name not in self.levels)
        return {"expect": numbers, "categorical": self.worded} if self.worded else {"expect": numbers}

    @property
    def n_variables(self) -> int:
        tops = [len(step.kept) for step in self.steps if isinstance(step, Top)]
        return min([self.width, *tops]) + self.n_indicators

    @property
    def learning_passes(self) -> int:
        """How often the training rows were read to settle the steps. `Top` and `Clip` share a pass."""
        by_columns = any(isinstance(step, Top | Clip) for step in self.steps)
        return by_columns + sum(isinstance(step, BelowLimit | Total) for step in self.steps)

    @cached_property
    def kept(self) -> Positions:
        """The columns of numbers that become variables."""
        tops = [step for step in self.steps if isinstance(step, Top)]
        return np.array(tops[0].kept) if tops else np.arange(self.width)

    def with_indicators(self, names: Sequence[str] | None) -> tuple[str, ...] | None:
        indicators = [f"{name}={word}" for name, words in self.categories.items() for word in words]
        return None if names is None else (*names, *indicators)

    @cached_property
    def variable_names(self) -> tuple[str, ...] | None:
        if self.names is None and len(self.kept) == self.width:
            return None
        return self.with_indicators(
            [self.names[at] if self.names else positional_name(at) for at in self.kept]
        )

    def free_variances(self, variances: Floats) -> Floats:
        """The variances of as many unrelated variables as these are worth.

        The indicators of k categories add up to 1, and spread their variance evenly over k − 1 directions.
        """
        free, start = variances.copy(), len(self.kept)
        for words in self.categories.values():
            own = start + np.flatnonzero(variances[start : start + len(words)])
            if len(own) > 1:
                free[own], free[own[-1]] = variances[own].sum() / (len(own) - 1), 0
            start += len(words)
        return free

    def describe(self) -> Iterator[str]:
        """One sentence for each thing that is done."""
        scales: dict[tuple[str, ...], list[str]] = {}
        for name, words in self.levels.items():
            scales.setdefault(words, []).append(name)
        for words, names in scales.items():
            yield f"In {listing(names)}, the levels {listing(words, 12)} were read as 1 to {len(words)}."
        if done := list(filter(None, (step.describe() for step in self.steps))):
            yield f"The numbers were {'; then '.join(done)}."
        if self.drops_gaps and any(step.needs_whole_rows for step in self.steps):
            yield "That takes whole rows, so a row with a gap counts as empty."
        if self.categories:
            yield (
                f"The {self.n_indicators:,} categories of {listing(list(self.categories))} took part as "
                "indicators, each divided by the root of its share."
            )

    # The way in

    def apply(self, table: Table) -> Table:
        """The variables of a table that has `names` for its own, and `worded` among its labels."""
        dtype = table.data.precision.dtype
        for step in self.steps:
            dtype = step.dtype_for(dtype)
        return self.holding(table, self._over(table, self._applied, self.n_variables, dtype))

    def _applied(self, table: Table, first_row: int) -> Data:
        return self.stepped(self.encoded(table, first_row), first_row)

    def _over(
        self, table: Table, work: "Callable[[Table, int], Data]", width: int, dtype: type[np.floating]
    ) -> Data:
        return (
            _Stream(table, work, width, dtype, bool(self.worded)) if table.data.streamed else work(table, 0)
        )

    def holding(self, table: Table, variables: Data) -> Table:
        """The table with the variables in place of its numbers."""
        return replace(
            table,
            data=variables,
            names=self.variable_names,
            set_aside={name: why for name, why in table.set_aside.items() if name not in self.worded},
            picture_shape=table.picture_shape if variables.n_columns == table.n_columns else None,
            preparation=self,
        )

    def answers(self, table: Table) -> dict[str, Answers]:
        index, gaps = NameIndex(list(table.labels)), list(table.reading.get("na", ()))
        found = {}
        for name in self.worded:
            if (at := index.find(name)) is None:
                raise FewdimsError(
                    f"Column {name!r} cannot be read as words from this kind of data. Give a data frame, a "
                    "NumPy array or a file."
                )
            words = self.levels.get(name) or self.categories[name]
            found[name] = Answers.of(name, table.labels[index.names[at]], gaps, words)
        return found

    def encoded(self, table: Table, first_row: int, answers: Mapping[str, Answers] | None = None) -> Data:
        """The numbers of a table that is not streamed, with its words as numbers too."""
        answers = answers or self.answers(table)
        data = table.data
        if self.levels:
            others = iter(dense(table.values).T)
            columns = [
                answers[name].ranks(self.levels[name], first_row) if name in self.levels else next(others)
                for name in self.names or ()
            ]
            data = as_block(side_by_side(columns))
        if self.categories:
            indicators = Indicators([answers[name] for name in self.categories], self.categories)
            data = derived(data.counted(), indicators, self.width + self.n_indicators, data.precision.dtype)
        return data

    def stepped(self, data: Data, first_row: int | None = 0, start: int = 0) -> Data:
        """Encoded rows after the steps from `start` on."""
        for at, step in enumerate(self.steps[start:], start):
            place = Place(self.names, first_row, str(self.steps[at - 1]) if at else "", self.drops_gaps)
            width = len(step.kept) + self.n_indicators if isinstance(step, Top) else data.n_columns
            link = _Link(step, place, data.n_columns - self.n_indicators)
            data = derived(data, link, width, step.dtype_for(data.precision.dtype))
        return data

    # The way out

    def undone(self, variables: Floats) -> Floats:
        """Rows of variables with all the columns of numbers, and as near their own units as can be."""
        numbers, indicators = np.hsplit(variables, [len(self.kept)])
        with np.errstate(all="ignore"):
            for step in reversed(self.steps):
                if not step.undoable:
                    break
                numbers = step.undo(numbers)
        return np.hstack([numbers, indicators]) if self.categories else numbers

    def warn_of_losses(self) -> None:
        losses = []
        for step in reversed(self.steps):
            losses += [f"{step} loses {step.loses}"] if step.loses else []
            if not step.undoable:
                losses[-1] += f", so the rows are given as {step} left them"
                break
        if losses:
            warnings.warn(f"Not all can be undone: {'; '.join(losses)}.", stacklevel=3)

    def imputed(self, data: object, table: Table, fill: "Callable[[Block, int | None], Array]") -> Array:
        """Encoded rows in their own units, with `fill` to fill the gaps of their variables."""
        width = self.width + self.n_indicators
        encoded = self._over(table, self.encoded, width, table.data.precision.dtype)
        filled = encoded.within(table.memory // 4).map_rows(
            partial(replace(self, drops_gaps=False)._imputed, fill), width
        )
        if not self.worded or is_dask(data) or frame_columns(data) is None:
            return like_input(data, table, filled)
        filled = dense(filled)
        plain = [at for at, name in enumerate(self.names or ()) if name not in self.levels]
        return like_input(data, table, filled[:, plain], self._likeliest(table, filled))

    def _likeliest(self, table: Table, filled: Floats) -> dict[str, Column]:
        """The columns of words that have gaps, with the nearest level or the likeliest category in each."""
        places, start = {}, self.width
        for name, words in self.levels.items():
            places[name] = np.clip(np.rint(filled[:, (self.names or ()).index(name)]), 1, len(words)) - 1
        for name, words in self.categories.items():
            shares = filled[:, start : start + len(words)]
            places[name], start = shares.argmax(axis=1) + 0 * shares[:, 0], start + len(words)
        known = {**self.levels, **self.categories}
        found = {name: each.filled(known[name], places[name]) for name, each in self.answers(table).items()}
        return {name: column for name, column in found.items() if column is not None}

    def _imputed(self, fill: "Callable[[Block, int | None], Array]", block: Block, row: int | None) -> Array:
        def filled(rows: Rows) -> Rows:
            nonlocal row
            cells = dense(rows.values).astype(block.precision.dtype)
            variables = self.stepped(as_block(cells), row)
            assert isinstance(variables, Block)
            estimates = self.undone(fill(variables, row))
            if any(step.needs_whole_rows for step in self.steps):  # only a wholly empty row gets this far
                estimates[:, : self.width] = np.nan
            if self.steps and isinstance(first := self.steps[0], BelowLimit):
                numbers = cells[:, : self.width]
                np.copyto(numbers, first.halves, casting="same_kind", where=first.marked(numbers))
            row = None if row is None else row + len(cells)
            return Rows(np.where(np.isnan(cells), estimates, cells), None)

        return block.changed(filled).values


@dataclass(frozen=True)
class _Link:
    """A step on the first `width` columns. The others are indicators, and pass by."""

    step: Step
    place: Place
    width: int

    def _place(self, first_row: int | None) -> Place:
        start = self.place.first_row
        return replace(
            self.place, first_row=None if first_row is None or start is None else start + first_row
        )

    def dense(self, cells: Slices, first_row: int | None) -> Slices:
        if cells.shape[1] == self.width:
            return self.step.dense(cells, self._place(first_row))
        numbers = self.step.dense(cells.columns(0, self.width), self._place(first_row))
        return numbers.beside(cells.columns(self.width, cells.shape[1]))

    def sparse(self, cells: "csr_array", first_row: int | None) -> "csr_array | None":
        from scipy.sparse import hstack

        if cells.shape[1] == self.width:
            return self.step.sparse(cells, self._place(first_row))
        numbers = self.step.sparse(cells[:, : self.width], self._place(first_row))
        return None if numbers is None else hstack([numbers, cells[:, self.width :]], format="csr")


class _Stream(RowStream):
    """Other numbers for each chunk, made from it and the number of its first row."""

    def __init__(
        self,
        table: Table,
        work: "Callable[[Table, int], Data]",
        width: int,
        dtype: type[np.floating],
        worded: bool,
    ) -> None:
        super().__init__(width, dtype)
        self._table, self._work, self._worded = replace(table, weights=None), work, worded
        self.repeatable = table.data.repeatable

    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        row = 0
        for chunk in chunks(self._table, labels or self._worded):
            if height := chunk.data.n_rows:
                numbers = self._work(replace(chunk, reading=self._table.reading), row)
                yield replace(chunk, data=as_block(numbers.cells()))
                row += height
