"""Labels put back on results, as pandas frames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fewdims.io.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(values: Any, index: Any, columns: Sequence[str] | None = None) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(values, index=index, columns=None if columns is None else list(columns), copy=False)


class RowIndex:
    """Collects the row names of a table's chunks."""

    def __init__(self) -> None:
        self._parts: list[Any] = []

    def add(self, chunk: Table) -> None:
        if chunk.row_names is not None:
            self._parts.append(chunk.row_names)

    def whole(self) -> Any:
        """Give a pandas index, or None for rows without names."""
        import pandas as pd

        parts = [part if isinstance(part, pd.Index) else pd.Index(part) for part in self._parts]
        return parts[0].append(parts[1:]) if parts else None
