"""Compiled products of CSR rows with 16 vectors at once.

Numba does not vectorise a 16-element inner loop well, so the 16 lanes are one LLVM vector.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types, uint64
from numba.extending import intrinsic, models, register_model

LANES = 16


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
def scatter(starts: Any, columns: Any, cells: Any, scores: Any, out: Any) -> None:
    """out += rows.T @ scores."""
    for row in range(len(starts) - 1):
        lanes = _load(scores, row)
        for cell in range(uint64(starts[row]), uint64(starts[row + 1])):
            column = columns[cell]
            _store(out, column, _add_multiple(_load(out, column), cells[cell], lanes))
