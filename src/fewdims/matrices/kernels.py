"""Compiled products of a matrix with 16 vectors at once.

Numba does not vectorise a 16-element inner loop well, so the 16 lanes are one LLVM vector.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fewdims.matrices.panels import LANES

_CACHED_ROWS = 24


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"fewdims_lanes({dtype})")


def _lanes_model(manager: Any, lanes: _Lanes) -> Any:
    vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES)
    return models.PrimitiveModel(manager, lanes, vector)


register_model(_Lanes)(_lanes_model)


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    panel = signature.args[0]
    data = context.make_array(panel)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Lanes(panel.dtype))
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _type_load(_: Any, panel: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=4)

    return _Lanes(panel.dtype)(panel, row), emit


def _type_store(_: Any, panel: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=4)

    return types.void(panel, row, lanes), emit


def _type_add_multiple(_: Any, total: Any, scalar: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, index = context.cast(builder, arguments[1], scalar, total.dtype), ir.IntType(32)
        first = builder.insert_element(ir.Constant(arguments[0].type, None), value, index(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))
        product = builder.fmul(spread, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, scalar, lanes), emit


def _type_prefetch(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.intp), emit


_prefetch = intrinsic(_type_prefetch)
_load = intrinsic(_type_load)
_store = intrinsic(_type_store)
_add_multiple = intrinsic(_type_add_multiple)


def _compiled(function: Callable[..., None]) -> Any:
    try:
        return njit(nogil=True, cache=True)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return njit(nogil=True)(function)


@_compiled
def gather(starts: Any, columns: Any, cells: Any, vectors: Any, out: Any) -> None:
    """out += rows @ vectors, where `out` comes in as zeros."""
    for row in range(len(starts) - 1):
        even = odd = _load(out, row)  # two sums hide the latency of each addition
        start, stop = uint64(starts[row]), uint64(starts[row + 1])
        while start + uint64(1) < stop:
            after = start + uint64(1)
            even = _add_multiple(even, cells[start], _load(vectors, columns[start]))
            odd = _add_multiple(odd, cells[after], _load(vectors, columns[after]))
            start += uint64(2)
        if start < stop:
            even = _add_multiple(even, cells[start], _load(vectors, columns[start]))
        _store(out, row, _add_multiple(even, 1, odd))


@_compiled
def scatter(starts: Any, columns: Any, cells: Any, scores: Any, sums: Any, run: int, total: Any) -> None:
    """sums += rows.T @ scores, emptied into `total` after every `run` rows unless that is 0."""
    n_rows = len(starts) - 1
    for row in range(n_rows):
        lanes = _load(scores, row)
        for cell in range(uint64(starts[row]), uint64(starts[row + 1])):
            column = columns[cell]
            _store(sums, column, _add_multiple(_load(sums, column), cells[cell], lanes))
        if run and ((row + 1) % run == 0 or row + 1 == n_rows):
            short, long = sums.reshape(-1), total.reshape(-1)
            for at in range(len(short)):
                long[at] += short[at]
                short[at] = 0


@_compiled
def _accumulate(matrix: Any, panel: Any, out: Any, upcoming: int, step: int) -> None:
    """out += matrix @ panel, eight rows at a time in registers, while fetching memory from `upcoming` on."""
    n_rows, terms = matrix.shape[0], uint64(matrix.shape[1])
    for row in range(0, n_rows - 7, 8):
        m = matrix[row : row + 8]
        a, b, c, d = _load(out, row), _load(out, row + 1), _load(out, row + 2), _load(out, row + 3)
        e, f, g, h = _load(out, row + 4), _load(out, row + 5), _load(out, row + 6), _load(out, row + 7)
        for term in range(terms):
            lanes = _load(panel, term)
            _prefetch(upcoming)
            upcoming += step
            a, b = _add_multiple(a, m[0, term], lanes), _add_multiple(b, m[1, term], lanes)
            c, d = _add_multiple(c, m[2, term], lanes), _add_multiple(d, m[3, term], lanes)
            e, f = _add_multiple(e, m[4, term], lanes), _add_multiple(f, m[5, term], lanes)
            g, h = _add_multiple(g, m[6, term], lanes), _add_multiple(h, m[7, term], lanes)
        for offset, lanes in enumerate((a, b, c, d, e, f, g, h)):
            _store(out, row + offset, lanes)
    for row in range(n_rows - n_rows % 8, n_rows):
        a = _load(out, row)
        for term in range(terms):
            a = _add_multiple(a, matrix[row, term], _load(panel, term))
        _store(out, row, a)


@_compiled
def there_and_back(matrix: Any, panel: Any, scores: Any, weights: Any, out: Any) -> None:
    """scores = (scores + matrix @ panel) × weights, then out += matrix.T @ scores from cache."""
    for top in range(0, len(matrix), _CACHED_ROWS):
        rows, part = matrix[top : top + _CACHED_ROWS], scores[top : top + _CACHED_ROWS]
        start = np.intp(rows.ctypes.data)
        _accumulate(rows, panel, part, start, 0)
        for row in range(len(rows)):
            for lane in range(LANES):
                part[row, lane] *= weights[top + row]
        _accumulate(rows.T, part, out, start + rows.size * rows.itemsize, 8 * rows.itemsize)
