"""Labels that look like numbers, and must reach the output as they were written."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PLAIN_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?)?")
_CODE = re.compile(r"-?\d+(\.\d+)?")


class Written(float):
    """A number whose spelling says more than its value: 00123, 250.10, $12, or a key of 19 digits."""

    text: str


def _shortest(value: float) -> str:
    return repr(value).removesuffix(".0")


def with_spellings(numbers: NDArray[Any], texts: list[str]) -> NDArray[Any]:
    """The numbers, as objects if the spelling of any cannot be told from its value."""
    values = numbers.astype(np.float64).tolist()
    odd = [at for at, value in enumerate(values) if value == value and _shortest(value) != texts[at]]
    for at in odd:
        values[at] = Written(values[at])
        values[at].text = texts[at]
    return np.array(values, dtype=object if odd else np.float64)


def as_written(column: NDArray[Any], *, typed: bool) -> NDArray[Any]:
    """A column for output. A `typed` format keeps numbers where no more than trailing zeros are lost."""
    if column.dtype != object or Written not in set(map(type, cells := column.tolist())):
        return column
    texts = [_text(cell) for cell in cells]
    spellings = set(texts) - {None}
    plain = typed and all(_PLAIN_DECIMAL.fullmatch(str(text)) for text in spellings)
    if plain and len({float(str(text)) for text in spellings}) == len(spellings):
        return np.array([np.nan if text is None else float(text) for text in texts])
    return np.array(texts, dtype=object)


def as_codes(column: NDArray[Any]) -> NDArray[Any]:
    """A column of categories, as text if any is spelled like 01 or 1.10, and so differs from 1 or 1.1.

    1.0 is 1, since programs write whole numbers so beside a gap.
    """
    if column.dtype != object or Written not in set(map(type, cells := column.tolist())):
        return column
    texts = (
        _text(cell) if not isinstance(cell, Written) or _is_code(cell.text) else _shortest(cell)
        for cell in cells
    )
    return np.array(list(texts), dtype=object)


def _is_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text)) and not re.fullmatch(r"-?(0|[1-9]\d*)\.0+", text)


def _text(cell: Any) -> str | None:
    if isinstance(cell, Written):
        return cell.text
    if cell is None or cell != cell:
        return None
    return _shortest(cell) if isinstance(cell, float) else str(cell)
