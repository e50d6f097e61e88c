"""What the colour of a row's point stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import Floats
from fewdims.analysis.labels import as_categories, as_measure

MOST_GROUPS = 12


@dataclass(frozen=True)
class Colouring:
    """A number for each row: a measure, or if there are `levels`, the position of the row's among them."""

    name: str
    values: Floats
    levels: list[str] | None
    lumped: bool = False  # whether the last level stands for all the rare ones
    times: bool = False  # whether the values are milliseconds since 1970


def colouring(name: str, column: NDArray[Any]) -> Colouring:
    """Read a column as groups if it holds text or a few whole numbers, and else as a measure."""
    numbers = as_measure(column)
    if numbers is not None:
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if len(distinct) > MOST_GROUPS or (distinct != distinct.round()).any():
            return Colouring(name, numbers, None, times=column.dtype.kind == "M")
    codes, levels = as_categories(column)
    if len(levels) <= MOST_GROUPS:
        return Colouring(name, codes.astype(np.float64), levels)
    common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: MOST_GROUPS - 1])
    places = np.full(len(levels), len(common), dtype=np.float64)
    places[common] = np.arange(len(common))
    return Colouring(name, places[codes], [*(levels[at] for at in common), "(other)"], lumped=True)
