"""Columns that are not variables, as numbers or as categories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import Floats

MISSING = "(missing)"


def as_measure(column: NDArray[Any]) -> Floats | None:
    """Give a column of numbers or times as floats with NaN for gaps, and None for any other column."""
    import pandas as pd

    if column.dtype.kind in "mM":
        return np.where(
            np.isnat(column),
            np.nan,
            column.astype("m8[ms]" if column.dtype.kind == "m" else "M8[ms]").view(np.int64),
        )
    if pd.api.types.infer_dtype(column) not in ("floating", "integer", "mixed-integer-float", "decimal"):
        return None
    numbers = np.where(pd.isna(column), np.nan, column).astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_categories(column: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Give a code for each row and the text of each code, in the order of the values, with gaps last."""
    import pandas as pd

    codes, levels = pd.factorize(column, sort=True)
    texts = [as_text(level) for level in levels]
    if (codes < 0).any():
        codes, texts = np.where(codes < 0, len(texts), codes), [*texts, MISSING]
    return codes, texts


def as_text(value: object) -> str:
    """Write a label as it was typed: whole numbers without a point, days without a time."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return " ".join(map(as_text, value)) if isinstance(value, tuple) else str(value)
