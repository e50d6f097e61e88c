"""Arrays, their precision, and the few operations that differ between NumPy and a device's library."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fewdims.machine.threads import spans

Floats: TypeAlias = NDArray[np.floating]
Numbers: TypeAlias = NDArray[Any]  # of whatever real type the caller has
Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = NDArray[np.intp]
# An array of the library that holds the data: NumPy, SciPy, Dask or one that follows the array API standard.
Array: TypeAlias = Any

# OpenBLAS's threaded symmetric product overruns its buffer from about 15,500 columns (numpy/numpy#19685).
WIDEST_SYMMETRIC = 4096


class Precision(Enum):
    INTEGER = "int16"  # for a Gram matrix only, whose other sums are in float64
    SINGLE = "float32"
    DOUBLE = "float64"

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self is Precision.SINGLE else np.float64

    @classmethod
    def due_for(cls, dtype: DTypeLike) -> "Precision":
        """float32 data has float32 results, and all other data float64."""
        return cls.SINGLE if np.dtype(dtype).char == "f" else cls.DOUBLE

    def finer(self, other: "Precision") -> "Precision":
        return self if self is other else Precision.DOUBLE

    def coarser(self, other: "Precision") -> "Precision":
        return self if self is other else Precision.SINGLE


@dataclass(frozen=True)
class Backend:
    """NumPy, on this process's own memory."""

    @property
    def xp(self) -> Any:
        return np

    @property
    def on_cpu(self) -> bool:
        return True

    @property
    def has_true_float32(self) -> bool:
        return True

    def put(self, array: Numbers, dtype: DTypeLike | None = None) -> Array:
        return array if dtype is None else array.astype(dtype, copy=False)

    def get(self, array: Array) -> Numbers:
        return np.asarray(array)

    def cast(self, array: Array, dtype: DTypeLike) -> Array:
        return array.astype(dtype, copy=False)

    def empty(self, shape: tuple[int, int], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    def gram(self, tile: Array) -> Array:
        """tileᵀ × tile, in place of `tile.T @ tile` wherever that may have thousands of columns."""
        side = tile.shape[1]
        if side <= WIDEST_SYMMETRIC:
            return tile.T @ tile  # NumPy sees the symmetry, and does half the work
        product = np.empty((side, side), tile.dtype)
        for band in spans(side, WIDEST_SYMMETRIC):
            columns, before = tile[:, band], slice(0, band.start)
            np.matmul(columns.T, columns, out=product[band, band])
            np.matmul(columns.T, tile[:, before], out=product[band, before])
            product[before, band] = product[band, before].T
        return product

    def triangle(self, array: Array) -> Array:
        """R of the QR decomposition."""
        return np.linalg.qr(array, mode="r")

    def write_affine(self, out: Array, rows: slice, tile: Array, operand: Array, added: Array) -> None:
        """out[rows] = tile @ operand + added"""
        target = np.matmul(tile, operand, out=out[rows])
        target += added


HOST = Backend()


@dataclass(frozen=True)
class Device(Backend):
    """An array API namespace, by name so that it pickles, and one of its devices."""

    namespace: str
    device: object

    @property
    def xp(self) -> Any:
        return import_module(self.namespace)

    @property
    def on_cpu(self) -> bool:
        return "cpu" in str(self.device).lower()

    @cached_property
    def has_true_float32(self) -> bool:
        """False under TF32, autocast and their like, which drop the last bits of what they multiply."""
        probe = np.full((256, 256), 1 + 2.0**-22, np.float32)
        product = self.put(probe) @ self.put(np.eye(256), np.float32)
        return bool(product.dtype == self.xp.float32 and (self.get(product) == probe).all())

    def _dtype(self, dtype: DTypeLike) -> object:
        return getattr(self.xp, np.dtype(dtype).name)

    def put(self, array: Numbers, dtype: DTypeLike | None = None) -> Array:
        return self.xp.asarray(np.array(array, dtype=dtype, order="C"), device=self.device)

    def get(self, array: Array) -> Numbers:
        return to_host(array)

    def cast(self, array: Array, dtype: DTypeLike) -> Array:
        return self.xp.astype(array, self._dtype(dtype), copy=False)

    def empty(self, shape: tuple[int, int], dtype: DTypeLike) -> Array:
        return self.xp.empty(shape, dtype=self._dtype(dtype), device=self.device)

    def gram(self, tile: Array) -> Array:
        """The standard has no symmetric product, so only the blocks up to the diagonal are multiplied."""
        side = tile.shape[1]
        product = self.xp.empty((side, side), dtype=tile.dtype, device=self.device)
        for band in spans(side, max(side // 8, 128 if self.on_cpu else 512)):
            blocks = tile[:, band].T @ tile[:, : band.stop]
            product[band, : band.stop] = blocks
            product[: band.start, band] = blocks[:, : band.start].T
        return product

    def triangle(self, array: Array) -> Array:
        return self.xp.linalg.qr(array)[1]

    def write_affine(self, out: Array, rows: slice, tile: Array, operand: Array, added: Array) -> None:
        out[rows, :] = tile @ operand + added


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__") and type(data).__module__.startswith("dask")


def is_on_device(data: object) -> bool:
    """Whether `data` is an array of an array API library other than NumPy."""
    if isinstance(data, np.ndarray | np.generic) or is_dask(data) or not hasattr(data, "__dlpack__"):
        return False
    from array_api_compat import is_array_api_obj

    return bool(is_array_api_obj(data))


def device_of(array: Array) -> Device:
    from array_api_compat import array_namespace, device

    return Device(array_namespace(array).__name__, device(array))


def is_narrow_float(array: Array) -> bool:
    """Whether an array on a device holds floats of 32 bits or fewer."""
    xp = device_of(array).xp
    return bool(xp.isdtype(array.dtype, "real floating") and array.dtype != xp.float64)


def to_host(data: Array) -> Numbers:
    """Any array as a NumPy array, with half-precision floats from a device as float32."""
    if not is_on_device(data):
        return np.asarray(data)
    from array_api_compat import is_cupy_array, is_torch_array

    xp = device_of(data).xp
    if is_narrow_float(data):
        data = xp.astype(data, xp.float32, copy=False)
    if is_torch_array(data):
        data = data.numpy(force=True)
    elif is_cupy_array(data):
        data = data.get()
    elif hasattr(data, "to_device"):
        data = np.from_dlpack(data.to_device(xp.__array_namespace_info__().default_device()), device="cpu")
    return np.asarray(data)
