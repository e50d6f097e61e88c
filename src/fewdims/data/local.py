"""Which class serves a container that lies in this process."""

import sys

import numpy as np

from fewdims.data.dense import Dense
from fewdims.data.device import OnDevice
from fewdims.data.disk import DiskArray, OnDisk
from fewdims.data.protocol import Block
from fewdims.machine.arrays import Array, Floats, to_host


def is_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def as_block(values: Array, weights: Floats | None = None) -> Block:
    """An array in memory, on disk or on a device, or a sparse matrix. The weights have been checked."""
    if isinstance(values, np.ndarray):
        return Dense(values, weights)
    if isinstance(values, DiskArray):
        return OnDisk(values, weights)
    if is_sparse(values):
        from fewdims.data.sparse import Sparse

        return Sparse(values, weights)
    return OnDevice(values, weights)


def stack(blocks: list[Array]) -> Array:
    """Blocks of rows as one array on the host, which is sparse if any of them is."""
    if any(map(is_sparse, blocks)):
        from scipy.sparse import csr_array, vstack

        return blocks[0] if len(blocks) == 1 else vstack(list(map(csr_array, blocks)), format="csr")
    return to_host(blocks[0]) if len(blocks) == 1 else np.concatenate(list(map(to_host, blocks)))
