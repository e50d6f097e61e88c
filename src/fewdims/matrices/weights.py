"""Row weights as the caller gave them, checked."""

from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.arrays import as_array
from fewdims.io.foreign import to_host
from fewdims.matrices.summary import Floats


def checked_weights(weights: Any, n_rows: int | None, first_row: int | None = 0) -> Floats | None:
    """Weights as float64. `first_row` numbers the rows in messages, where their position is known."""
    if weights is None:
        return None
    try:
        weights = as_array(weights) if type(weights).__name__ == "MaskedArray" else to_host(weights)
        checked: Floats = weights.astype(
            np.float64, casting="same_kind" if weights.dtype != object else "unsafe"
        )
    except (TypeError, ValueError):
        raise FewdimsError("weights must be numbers, one for each row, or the name of a column.") from None
    if checked.ndim == 0 and n_rows is not None:
        checked = np.full(n_rows, checked)
    if checked.ndim != 1 or n_rows not in (None, len(checked)):
        rows = "" if n_rows is None else f", but there are {n_rows:,} rows"
        raise FewdimsError(f"weights has shape {checked.shape}{rows}. Give one weight for each row.")
    bad = ~((checked >= 0) & (checked < np.inf))
    if bad.any():
        row = int(bad.argmax())
        where = "A row" if first_row is None else f"Row {first_row + row + 1:,}"
        raise FewdimsError(
            f"{where} has the weight {checked[row]:g}. Weights must be finite and not negative; "
            "0 leaves a row out."
        )
    return checked
