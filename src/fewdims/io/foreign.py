"""Arrays that live elsewhere, in a Dask collection or on a device, and how to fetch their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewdims.io.arrays import as_array
from fewdims.io.table import Numbers


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def is_on_device(data: Any) -> bool:
    """Whether `data` is an array of an array API library other than NumPy."""
    if isinstance(data, np.ndarray | np.generic) or is_dask(data) or not hasattr(data, "__dlpack__"):
        return False
    from array_api_compat import is_array_api_obj

    return bool(is_array_api_obj(data))


def is_narrow_float(array: Any) -> bool:
    """Whether an array on a device holds floats of 32 bits or fewer."""
    from array_api_compat import array_namespace

    xp = array_namespace(array)
    return bool(xp.isdtype(array.dtype, "real floating") and array.dtype != xp.float64)


def to_host(data: Any) -> Numbers:
    """Any array as a NumPy array, with half-precision floats from a device as float32."""
    if not is_on_device(data):
        return np.asarray(data)
    from array_api_compat import array_namespace, is_cupy_array, is_torch_array

    xp = array_namespace(data)
    if is_narrow_float(data):
        data = xp.astype(data, xp.float32, copy=False)
    if is_torch_array(data):
        data = data.numpy(force=True)
    elif is_cupy_array(data):
        data = data.get()
    elif hasattr(data, "to_device"):
        data = np.from_dlpack(data.to_device(xp.__array_namespace_info__().default_device()), device="cpu")
    return np.asarray(data)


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
