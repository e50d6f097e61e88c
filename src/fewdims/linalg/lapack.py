"""The LAPACK routines that NumPy lacks. Eigenvalues ascend, and vectors are rows.

`scipy.linalg.lapack` holds the GIL throughout a call, which stops Ctrl-C and every other thread. The same
routines are therefore called through the addresses that `scipy.linalg.cython_lapack` exports.
"""

import ctypes
from dataclasses import dataclass

import numpy as np

from fewdims.machine.arrays import Floats
from fewdims.machine.threads import run_sized

_BLOCK = 64  # the most columns that a blocked routine takes at once, which sets its workspace


@dataclass(frozen=True)
class Tridiagonal:
    """T = QᵀAQ, with Q as a product of Householder reflectors."""

    diagonal: Floats
    beside: Floats  # with a spare entry at the end
    reflectors: Floats
    scales: Floats

    @property
    def size(self) -> int:
        return len(self.diagonal)


def tridiagonalize(matrix: Floats) -> Tridiagonal:
    n = len(matrix)
    form = Tridiagonal(np.zeros(n), np.zeros(n), np.array(matrix, np.float64, order="C"), np.zeros(n))
    _call(
        "dsytrd", n, b"L", n, form.reflectors, n, form.diagonal, form.beside, form.scales, *_work(_BLOCK * n)
    )
    return form


def eigenvalues(form: Tridiagonal) -> Floats:
    values = form.diagonal.copy()
    _call("dsterf", form.size, form.size, values, form.beside.copy())
    return values


def all_pairs(form: Tridiagonal) -> tuple[Floats, Floats]:
    """Of T, by divide and conquer."""
    n = form.size
    values, vectors = form.diagonal.copy(), np.empty((n, n))
    workspace = (*_work(1 + 4 * n + n**2), *_work(3 + 5 * n))
    _call("dstevd", n, b"V", n, values, form.beside.copy(), vectors, n, *workspace)
    return values, vectors


def transform_back(form: Tridiagonal, vectors: Floats) -> Floats:
    """From eigenvectors of T to those of A."""
    n, count = form.size, len(vectors)
    moved = np.array(vectors, np.float64, order="C")
    workspace = _work(_BLOCK * (count + _BLOCK + 1))
    _call("dormtr", n, b"L", b"L", b"N", n, count, form.reflectors, n, form.scales, moved, n, *workspace)
    return moved


def singular_pairs(matrix: Floats) -> tuple[Floats, Floats]:
    """The singular values, descending, and the right singular vectors, by QR iteration."""
    transposed = np.array(matrix, np.float64, order="C")  # as LAPACK reads it, so its left vectors are wanted
    (n, m), side = matrix.shape, min(matrix.shape)
    values, vectors, unused = np.empty(side), np.empty((side, m)), np.empty(1)
    workspace = _work(_BLOCK * (m + n) + 5 * side)
    _call("dgesvd", side, b"S", b"N", m, n, transposed, m, values, vectors, m, unused, 1, *workspace)
    return values, vectors


def _work(length: int) -> tuple[Floats, int]:
    """A workspace and its length. Its eight-byte cells have room for integers too."""
    return np.empty(length), length


def _call(name: str, side: int, *arguments: bytes | int | Floats) -> None:
    """Pass everything by reference, with `info` at the end, and raise unless that comes back as 0."""
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    routine = ctypes.CFUNCTYPE(None)(_capsule_pointer(capsule, signature))
    integer = np.int32 if signature.endswith(b" int *)") else np.int64
    info = np.zeros(1, integer)
    cells = [np.array(each, integer) if isinstance(each, int) else np.asarray(each) for each in arguments]
    run_sized(side, lambda: routine(*(cell.ctypes.data_as(ctypes.c_void_p) for cell in [*cells, info])))
    if info[0]:
        raise np.linalg.LinAlgError(f"LAPACK's {name} failed with info = {info[0]}. Try another solver.")


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
