"""One protocol, and one class for each container. Nothing outside this package asks what holds the data."""

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data.local import as_block
from fewdims.data.protocol import Block, Data, Rows
from fewdims.machine.arrays import Array, is_dask

__all__ = ["Block", "Data", "Rows", "as_block", "as_data", "no_rows"]


def as_data(values: Array) -> Data:
    if isinstance(values, Data):
        return values
    if not is_dask(values):
        return as_block(values)
    from fewdims.data.distributed import Distributed

    return Distributed(values)


def no_rows(n_columns: int, dtype: DTypeLike = float) -> Block:
    return as_block(np.empty((0, n_columns), dtype))
