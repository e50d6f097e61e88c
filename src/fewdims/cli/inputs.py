"""What `fit` and `transform` share: the options for reading, and the data that they name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table
from fewdims.files.sources import Source
from fewdims.files.writers import Origin
from fewdims.files.writers.fields import Fitted

MAIN = Parameter(group=Group("Main options", sort_key=1))


@Parameter(name="*", group=Group("Reading the files", sort_key=9))
@dataclass(frozen=True)
class Reading:
    """How to read the files.

    Parameters
    ----------
    exclude
        Columns that are not variables: names or numbers from 1 (a,b,7), a range (a:f) or a pattern (wl*).
    transpose
        The observations are the columns of the file.
    sheet
        The sheet of a workbook, or the array of a .npz file.
    layer
        The layer of an AnnData in place of X, or the kind of feature in 10x data.
    na
        Another spelling of a gap, such as -999. May be repeated. "none" says that such a number is data.
    sep
        The separator: one character, "tab" or "space".
    decimal
        The decimal mark: "." or ",".
    encoding
        The encoding of a text file, such as cp1251.
    header
        Whether the table's first row names the columns.
    skip
        The number of lines, or rows of a sheet, above the table.
    header_rows
        The number of rows at the top of the table that are names, units or the like.
    memory
        The budget for data read from files, such as 2GB. Larger files are streamed. [default: 256MB]
    scheduler
        The address of a Dask scheduler, whose workers then read the files.
    """

    exclude: Annotated[list[str] | None, MAIN] = None
    transpose: bool = False
    sheet: str | None = None
    layer: str | None = None
    na: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    skip: int | None = None
    header_rows: int | None = None
    memory: str | None = None
    scheduler: str | None = None

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scheduler"}


@contextmanager
def opened(paths: Sequence[str], scheduler: str | None, options: dict[str, Any]) -> Iterator[Any]:
    """Data that the library can read more than once. Takes from `options` what it has applied."""
    if not paths:
        raise FewdimsError("Name a data file, or - for standard input.")
    if scheduler is None:
        yield [path if os.path.isfile(path) or os.path.isdir(path) else Source(path) for path in paths]
        return
    from fewdims.files.cluster import connected, read_on_workers

    with connected(scheduler):
        table = read_on_workers(paths, ReadOptions(**options))
        options.clear()
        yield table


def origin_of(table: Table, paths: Sequence[str], reading: Reading, fitted: Fitted | None = None) -> Origin:
    file = Path(paths[0]) if len(paths) == 1 and not reading.transpose else None
    return Origin(table.map_shape, file, fitted)
