"""Data that lives elsewhere or arrives later: Dask collections, arrays on a device, and batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.io.arrays import COMPLEX, check_shape
from fewdims.io.choice import choose_columns, selects
from fewdims.io.table import ReadOptions, Table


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


def to_host(data: Any) -> NDArray[Any]:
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
    from fewdims.io.lazy import block_values, row_blocks

    blocks = (block_values(block.compute()) for block in row_blocks(values))
    return (block for block in blocks if block.shape[0])


def holds_matrices(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and len(getattr(data[0], "shape", ())) == 2


def read_foreign(data: Any, options: ReadOptions) -> Table | None:
    """None if `data` is of none of these kinds."""
    if is_dask(data):
        from fewdims.io.lazy import read_dask

        return read_dask(data, options)
    if is_on_device(data):
        return _read_device(data, options)
    if holds_matrices(data):
        data = iter(data)
    if (isinstance(data, Iterator) and not hasattr(data, "read")) or hasattr(data, "get_chunk"):
        from fewdims.io.batches import read_batches

        return read_batches(data, options)
    return None


def _read_device(array: Any, options: ReadOptions) -> Table:
    from array_api_compat import array_namespace, device

    xp = array_namespace(array)
    if getattr(array, "is_sparse", False) or "sparse" in str(getattr(array, "layout", "")):
        raise FewdimsError("Sparse tensors are not supported. Give a SciPy sparse matrix or a dense tensor.")
    if xp.isdtype(array.dtype, "complex floating"):
        raise FewdimsError(COMPLEX)
    check_shape(tuple(array.shape))
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if not selects(options) and options.expect is None:
        return Table(array)
    choice = choose_columns(None, array.shape[1], {}, options)
    weights = None if choice.weights is None else array[:, choice.weights]
    if choice.variables != list(range(array.shape[1])):
        array = xp.take(array, xp.asarray(choice.variables, device=device(array)), axis=1)
    return Table(array, choice.names, weights=weights, set_aside=choice.set_aside)
