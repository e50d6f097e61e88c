"""From any source of columns to a `Table`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.io.choice import DATES, EMPTY, IDENTIFIER, ROW_NAMES, TEXT, Choice, choose_columns
from fewdims.io.names import ROW_NAME
from fewdims.io.table import ReadOptions, Table

SAMPLE_ROWS = 1000

_ROW_NAMES = re.compile(rf"(?i){ROW_NAME}|row[ ._]?names?|unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uu?id|identifier|zip ?code|zip|post ?code|postal.?code)|id[\W_].*)|.*[a-z](Id|ID)"
)
# These also name measurements, so the values must be distinct as well as whole.
_SERIAL = re.compile(
    r"(?i)(#|index|idx|key|no|nr|row|obs|observation|case|record|sample|subject|participant|patient|"
    r"respondent|serial|s\.? ?no|sl\.? ?no)([ ._]?(no|nr|number|#))?\.?|"
    r"(row|case|record|sample|subject|participant|patient|customer|user|student|item|product)id"
)
_DATE = re.compile(r"(?i)(.*[\W_])?(date|datum|fecha)")


class LazyLabels(Mapping[str, NDArray[Any]]):
    """Label columns that are converted on first use, since a fit needs none of them."""

    def __init__(self, makers: Mapping[str, Callable[[], NDArray[Any]]]) -> None:
        self._makers = makers
        self._made: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Columns(ABC):
    """Columns of any types, addressed by position."""

    names: tuple[str, ...] | None
    n_columns: int
    row_names: Any = None

    @abstractmethod
    def unfit(self) -> dict[int, str]:
        """The columns that hold no numbers, and what they hold: `TEXT`, `DATES` or `EMPTY`."""

    @abstractmethod
    def label(self, at: int, rows: slice = slice(None)) -> NDArray[Any]:
        """One column as it is."""

    @abstractmethod
    def numbers(self, positions: Sequence[int]) -> Any:
        """Some columns as a matrix, with NaN for gaps. A cell that is no number is an error."""

    def sample(self, at: int) -> NDArray[Any]:
        """The first numbers of a column."""
        return self.label(at, slice(SAMPLE_ROWS))


def classify(source: Columns) -> dict[int, str]:
    """Why each column that is no variable by default is not."""
    unfit = source.unfit()
    for at, name in enumerate(source.names or ()):
        if unfit.get(at) == EMPTY:
            continue
        if at not in unfit and _DATE.fullmatch(name) and _are_dates(_finite(source.sample(at))):
            unfit[at] = DATES
        elif _ROW_NAMES.fullmatch(name):
            unfit[at] = ROW_NAMES
        elif (sure := _IDENTIFIER.fullmatch(name)) or _SERIAL.fullmatch(name):
            if at in unfit:
                unfit[at] = IDENTIFIER if sure else unfit[at]
            elif _counts_rows(source.sample(at), distinct=not sure):
                unfit[at] = IDENTIFIER
    return unfit


def _finite(sample: NDArray[Any]) -> NDArray[np.float64]:
    values = np.array([value for value in sample.tolist() if isinstance(value, Real)], dtype=float)
    return np.extract(np.isfinite(values), values)


def _are_dates(values: NDArray[np.float64]) -> bool:
    """Such as 202401, 20240131, or a spreadsheet's count of days."""
    return bool(((values >= 10_000) & (values < 100_000_000)).all())


def _counts_rows(sample: NDArray[Any], *, distinct: bool) -> bool:
    values = _finite(sample)
    return bool((values == values.round()).all()) and not (distinct and len(set(values)) < len(values))


def row_name_column(source: Columns, choice: Choice, unfit: Mapping[int, str]) -> str | None:
    """The label that best tells the rows apart: the first identifier, else the first text without repeats."""
    for kinds in ((ROW_NAMES,), (IDENTIFIER,), (TEXT,)):
        for name, at in choice.labels.items():
            if unfit.get(at) in kinds:
                sample = source.label(at, slice(SAMPLE_ROWS))
                if unfit[at] == ROW_NAMES or len(set(map(str, sample))) >= 0.95 * len(sample):
                    return name
    return None


def extract(source: Columns, choice: Choice, naming: str | None, *, labels: bool = True) -> Table:
    """The table that `choice` picks, with the label `naming` as its row names if the source has none."""
    table = Table(source.numbers(choice.variables), choice.names, set_aside=choice.set_aside)
    if choice.weights is not None:
        column = source.numbers([choice.weights])
        table.weights = np.asarray(column.toarray() if hasattr(column, "toarray") else column, float)[:, 0]
    if labels:
        table.row_names = source.row_names
        if choice.labels:
            table.labels = LazyLabels({name: partial(source.label, at) for name, at in choice.labels.items()})
        if naming is not None and table.row_names is None:
            table.row_names, table.named_by = table.labels[naming], naming
    return table


def tabulate(source: Columns, options: ReadOptions) -> Table:
    unfit = classify(source)
    choice = choose_columns(source.names, source.n_columns, unfit, options)
    return extract(source, choice, row_name_column(source, choice, unfit))
