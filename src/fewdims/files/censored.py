"""Cells below a limit of detection: "<0.05" is half that limit, and a spelling such as "<LOD" is marked."""

from collections.abc import Callable, Sequence

import numpy as np

UNKNOWN_LIMIT = -np.inf  # stands in a cell until its column's least value is known


def below_limit(cell: str, spellings: Sequence[str], number: Callable[[str], float | None]) -> float | None:
    """The value of a cell that lies below a limit, else None. `number` reads the limit."""
    text = cell.strip()
    if text.startswith(("<", "≤")) and (limit := number(text[1:].removeprefix("=").strip())) is not None:
        return limit / 2 if 0 < limit < np.inf else None
    tight = text.casefold().replace(" ", "")
    return UNKNOWN_LIMIT if any(tight == each.casefold().replace(" ", "") for each in spellings) else None
