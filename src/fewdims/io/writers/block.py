"""What the writers take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.io.names import ROW_NAME, unique_names
from fewdims.io.table import Table
from fewdims.io.written import as_written


@dataclass(frozen=True)
class Origin:
    """What a format may restore of the input that the rows came from."""

    map_shape: tuple[int, int] | None = None
    annotated: Path | None = None  # the .h5ad file whose cells these are


@dataclass(frozen=True)
class Block:
    """Numbers for the rows of `rows`, whose labels go before them. `extras` go after them."""

    values: NDArray[Any]
    names: Sequence[str]
    rows: Table
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def labels(self, *, typed: bool = True) -> dict[str, NDArray[Any]]:
        """The row names and labels, renamed where they would clash with a column of results."""
        labels = {name: as_written(column, typed=typed) for name, column in self.rows.labels.items()}
        if self.rows.row_names is not None and not self.rows.named_by:
            labels = {ROW_NAME: np.asarray(self.rows.row_names), **labels}
        names = unique_names([*self.names, *self.extras, *labels])[len(self.names) + len(self.extras) :]
        return dict(zip(names, labels.values(), strict=True))
