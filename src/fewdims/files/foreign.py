"""Arrays that live elsewhere, in a Dask collection or on a device, and how to fetch their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewdims.files.arrays import as_array
from fewdims.machine.arrays import is_dask, is_on_device, to_host


def host_blocks(values: Any, most_rows: int) -> Iterator[Any] | None:
    """A Dask array or an array on a device as local blocks of rows; None for anything else."""
    if is_on_device(values):
        return (
            to_host(values[at : min(at + most_rows, values.shape[0]), :])
            for at in range(0, values.shape[0], most_rows)
        )
    if not is_dask(values):
        return None
    blocks = (block_values(block.compute()) for block in row_blocks(values))
    return (block for block in blocks if block.shape[0])


def block_values(block: Any) -> Any:
    """One block of a Dask array as an array, a SciPy matrix or an array on a device."""
    if hasattr(block, "to_scipy_sparse"):
        return block.to_scipy_sparse()
    return as_array(block) if isinstance(block, np.ndarray) else block


def row_blocks(values: Any) -> list[Any]:
    """The delayed blocks of whole rows."""
    return list(values.rechunk({1: -1}).to_delayed().ravel())
