"""What every reader returns: the numbers of a table, apart from its labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_MEMORY = 256 * 2**20


@dataclass(frozen=True)
class ReadOptions:
    """How to find the variables in an input. `fewdims.fit` documents the public ones."""

    columns: Sequence[str | int] | str | None = None
    exclude: Sequence[str | int] | str | None = None
    transpose: bool = False
    sheet: str | int | None = None
    na: Sequence[str | float] | str | float | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None  # lines above the table
    header_rows: int | None = None  # lines from the names down to the first row of data
    memory: int | str | None = None
    weights: str | None = None  # the column that holds row weights
    expect: tuple[str, ...] | None = None  # a model's variables: exactly these, in this order


@dataclass
class Table:
    """Rows by variables, with NaN for a gap, and all that was set aside on the way in.

    `values` is a NumPy array, a SciPy sparse matrix, a `DiskArray`, a `RowStream`, a Dask array or an array
    on a device. With a `RowStream`, the labels, row names and weights come with each of its chunks.
    """

    values: Any
    names: tuple[str, ...] | None = None
    row_names: Any = None  # one for each row, as a 1-D array or a pandas index
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # the columns that are not variables
    weights: Any = None
    set_aside: Mapping[str, str] = field(default_factory=dict)  # column name: why it is not a variable
    notes: tuple[str, ...] = ()
    source: str | None = None  # the file's name, for messages and titles
    picture_shape: tuple[int, ...] | None = None  # each row is a picture of this shape
    picture_bits: int | None = None  # 8 or 16, where the pictures hold whole numbers
    map_shape: tuple[int, int] | None = None  # the rows are the pixels of a height × width cube
    memory: int = DEFAULT_MEMORY  # bytes that data read from files may take up
    named_by: str | None = None  # the label that the row names repeat
    # `ReadOptions` keywords that say what the cells mean, for a model to read later data alike.
    reading: Mapping[str, list[str] | str] = field(default_factory=dict)

    @property
    def n_columns(self) -> int:
        return self.values.n_columns if isinstance(self.values, RowStream) else int(self.values.shape[1])


class RowStream(ABC):
    """Rows that arrive in chunks and need not fit in memory."""

    n_columns: int
    dtype: np.dtype[Any]
    repeatable: bool = True  # whether `chunks` can be called again

    @abstractmethod
    def chunks(self, *, labels: bool = False) -> Iterator[Table]:
        """Yield in-memory tables in row order; labels and row names are read only if asked for."""
