"""What every reader returns: the numbers of a table, apart from its labels."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fewdims.data import Block, Data, no_rows
from fewdims.data.cells import Cells
from fewdims.data.protocol import checked_weights
from fewdims.data.streams import Streamed
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array

DEFAULT_MEMORY = 256 * 2**20

Column = NDArray[Any]  # 1-D, of any type


class Precedent(TypedDict, total=False):
    """How a model's own file was read. It settles only what a later file of its kind leaves open."""

    sep: str  # empty for a sheet
    decimal: str
    header: list[str]  # the start of each header row


@dataclass(frozen=True)
class ReadOptions:
    """How to find the variables in an input. `fewdims.fit` documents the public ones."""

    columns: Sequence[str | int] | str | None = None
    exclude: Sequence[str | int] | str | None = None
    transpose: bool = False
    sheet: str | int | None = None
    layer: str | None = None
    na: Sequence[str | float] | str | float | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None  # lines above the table
    header_rows: int | None = None  # rows from the top of the table down to its data
    memory: int | str | None = None
    weights: str | None = None  # the column that holds row weights
    categorical: Sequence[str | int] | str | None = None
    levels: Sequence[str] | str | bool | None = None
    below_limit: Sequence[str | float] | str | float | None = None
    expect: tuple[str, ...] | None = None  # a model's variables: exactly these, in this order
    precedent: Precedent | None = None
    fitted_layer: str | None = None  # a model's own, which other AnnData is read from too
    before_transposing: bool = False  # `exclude` may then name rows as well, which are passed over

    def __post_init__(self) -> None:
        for name, count in (("skip", self.skip), ("header_rows", self.header_rows)):
            if count is not None and not (isinstance(count, Integral) and count >= 0):
                raise FewdimsError(f"{name} must be a whole number from 0 up, not {count!r}.")
        if None not in (self.header, self.header_rows) and self.header != bool(self.header_rows):
            raise FewdimsError("header and header_rows contradict each other. Give one of them.")
        if not all(self.limit_spellings):
            raise FewdimsError("below_limit needs a spelling, such as '<LOD'. An empty cell is always a gap.")

    @property
    def gap_spellings(self) -> list[str]:
        """`na` as a list of text."""
        return _spellings(self.na)

    @property
    def limit_spellings(self) -> list[str]:
        """`below_limit` as a list of text."""
        return _spellings(self.below_limit)

    @property
    def level_words(self) -> tuple[str, ...]:
        """`levels` in order, if it lists any."""
        if self.levels is None or isinstance(self.levels, bool):
            return ()
        given = _spellings(self.levels)
        words = tuple(word.strip() for word in (given[0].split(",") if len(given) == 1 else given))
        if len(set(words)) < max(2, len(words)) or not all(words) or isinstance(self.levels, set | frozenset):
            raise FewdimsError(f"levels must list two or more different words in order, not {self.levels!r}.")
        return words


def _spellings(given: object) -> list[str]:
    return [str(each).strip() for each in (() if given is None else np.atleast_1d(np.array(given, object)))]


@dataclass
class Table:
    """Rows by variables, with NaN for a gap, and all that was set aside on the way in.

    Where `data` is a `RowStream`, the labels, row names and weights come with each of its chunks.
    """

    data: Data
    names: tuple[str, ...] | None = None
    row_names: Any = None  # one for each row, as a 1-D array or a pandas index
    labels: Mapping[str, Column] = field(default_factory=dict)  # the columns that are not variables
    weights: Array = None  # as the caller gave them
    set_aside: Mapping[str, str] = field(default_factory=dict)  # column name: why it is not a variable
    notes: tuple[str, ...] = ()
    source: str | None = None  # the file's name, for messages and titles
    picture_shape: tuple[int, ...] | None = None  # each row is a picture of this shape
    picture_bits: int | None = None  # 8 or 16, where the pictures hold whole numbers
    map_shape: tuple[int, int] | None = None  # the rows are the pixels of a height × width cube
    memory: int = DEFAULT_MEMORY  # bytes that data read from files may take up
    named_by: str | None = None  # the label that the row names repeat
    header: tuple[str, ...] = ()  # the names of all columns, variables or not, in the source's order
    # Header rows other than the names, as title: column name: cell. Transposing makes labels of them.
    column_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # The `ReadOptions` keywords with which a model reads later data alike.
    reading: Mapping[str, str | list[str] | Precedent] = field(default_factory=dict)
    levels: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # of the labels that are ordered words
    halved: int = 0  # cells such as "<0.05", which were read as half their limit
    defaults: Mapping[str, str] = field(default_factory=dict)  # its field's own, for options of a fit
    absent: tuple[int, ...] = ()  # the variables of a model that the file lacks, which are all gaps
    preparation: object = None  # what made the numbers a model's variables, if they are no longer as read

    @property
    def n_columns(self) -> int:
        return self.data.n_columns

    @property
    def values(self) -> Cells:
        """All the numbers in memory. That is free for a chunk; any other table may have to fetch them."""
        return self.data.cells()

    def outline(self) -> "Table":
        """What the table says of its columns, without its rows."""
        none = no_rows(self.n_columns, self.data.dtype)
        return replace(self, data=none, row_names=None, labels={}, weights=None)

    def weighted(self) -> Data:
        """The numbers as a fit takes them: with their weights, and within the memory budget."""
        return self.data.within(self.memory // 4).reweighted(self.weights)

    @property
    def all_notes(self) -> tuple[str, ...]:
        """With what a pass over a stream has found, such as lines skipped at the foot of a file."""
        found = self.data.found if isinstance(self.data, RowStream) else ()
        return (*self.notes, *(note for note in found if note not in self.notes))


class RowStream(Streamed):
    """Rows that arrive in chunks with their labels, and need not fit in memory."""

    def __init__(self, n_columns: int, dtype: DTypeLike) -> None:
        self.n_columns, self.dtype = n_columns, np.dtype(dtype)
        self.found: dict[str, None] = {}  # the notes of the chunks that have arrived, each once

    @abstractmethod
    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        """Yield in-memory tables in row order; labels and row names are read only if asked for."""

    def arrive(self) -> Iterator[Block]:
        row = 0
        for chunk in self.chunks():
            self.found.update(dict.fromkeys(chunk.notes))
            block = chunk.data.local()
            yield block.like(block.values, checked_weights(chunk.weights, block.n_rows, row))
            row += block.n_rows
