"""Compiled products of a matrix with up to 16 vectors at once.

Numba does not vectorise so short an inner loop well, so the lanes are one LLVM vector.
"""

from collections.abc import Callable, Sequence
from typing import ParamSpec

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model
from numpy.typing import DTypeLike, NDArray

P = ParamSpec("P")
Reals = NDArray[np.floating]
Positions = NDArray[np.integer]
Values = Sequence[ir.Value]
# What an intrinsic answers when given its arguments' types: its signature, and what writes its code.
Typed = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Values], object]]
_AddBand = Callable[[Reals, Reals, Reals, int, int, int], None]

LANES = 16
_CACHED_ROWS = 24
# Cached code is filed under the compile target, which need not be the host. So it may depend on nothing else.
_, _, _TARGET_FEATURES = cpu_target.target_context.codegen().magic_tuple()
# A band's sums must stay in registers, of which AVX-512 has four times the bits of AVX2 or NEON.
_BAND_ROWS, _BAND_BITS = (8, 1024) if "+avx512f" in _TARGET_FEATURES else (6, 512)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(name=f"fewdims_lanes({dtype})")


def _lanes_model(manager: DataModelManager, lanes: _Lanes) -> models.PrimitiveModel:
    vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES)
    return models.PrimitiveModel(manager, lanes, vector)


register_model(_Lanes)(_lanes_model)


def _row_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    panel = signature.args[0]
    data = context.make_array(panel)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Lanes(panel.dtype))
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _type_load(_: Context, panel: types.Array, row: types.Integer) -> Typed:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=4)

    return _Lanes(panel.dtype)(panel, row), emit


def _type_store(_: Context, panel: types.Array, row: types.Integer, lanes: _Lanes) -> Typed:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=4)

    return types.void(panel, row, lanes), emit


def _fused(builder: ir.IRBuilder, total: ir.Value, scalar: ir.Value, vector: ir.Value) -> ir.Value:
    index = ir.IntType(32)
    first = builder.insert_element(ir.Constant(total.type, None), scalar, index(0))
    spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, total.type.count), None))
    return builder.fadd(total, builder.fmul(spread, vector, flags=["contract"]), flags=["contract"])


def _type_add_multiple(_: Context, total: _Lanes, scalar: types.Number, lanes: _Lanes) -> Typed:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return _fused(
            builder, arguments[0], context.cast(builder, arguments[1], scalar, total.dtype), arguments[2]
        )

    return total(total, scalar, lanes), emit


def _prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(prefetch, [builder.inttoptr(address, pointer), flag(0), flag(2), flag(1)])


def band_lanes(dtype: DTypeLike) -> int:
    """How many vectors `there_and_back` takes at once."""
    return min(LANES, _BAND_BITS // (8 * int(np.dtype(dtype).itemsize)))


def _band_product(height: int) -> _AddBand:
    """out += matrix @ panel for `height` rows from `top`, with the sums in registers.

    Each term also fetches the memory `step` bytes further on from `upcoming`.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values) -> None:
        kinds, (top, upcoming, step) = signature.args, arguments[3:]
        matrix, panel, out = (
            context.make_array(kinds[at])(context, builder, arguments[at]) for at in range(3)
        )
        vector = ir.VectorType(context.get_value_type(kinds[1].dtype), band_lanes(kinds[1].dtype.name))
        rows = [builder.add(top, top.type(offset)) for offset in range(height)]

        def place(array: cgutils.Structure, row: ir.Value) -> ir.Value:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row])

        sums = [cgutils.alloca_once_value(builder, builder.load(place(out, row), align=4)) for row in rows]
        with cgutils.for_range(builder, builder.extract_value(matrix.shape, 1)) as term:
            lanes = builder.load(place(panel, term.index), align=4)
            _prefetch(builder, builder.add(upcoming, builder.mul(term.index, step)))
            for row, total in zip(rows, sums, strict=True):
                cell = cgutils.get_item_pointer(context, builder, kinds[0], matrix, [row, term.index])
                builder.store(_fused(builder, builder.load(total), builder.load(cell), lanes), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), place(out, row), align=4)

    def typed(
        _: Context,
        matrix: types.Array,
        panel: types.Array,
        out: types.Array,
        top: types.Integer,
        upcoming: types.Integer,
        step: types.Integer,
    ) -> Typed:
        return types.void(matrix, panel, out, types.intp, types.intp, types.intp), emit

    add: _AddBand = intrinsic(typed)
    return add


_load = intrinsic(_type_load)
_store = intrinsic(_type_store)
_add_multiple = intrinsic(_type_add_multiple)
_add_band, _add_row = _band_product(_BAND_ROWS), _band_product(1)


def _compiled(function: Callable[P, None]) -> Callable[P, None]:
    kernel: Callable[P, None]
    try:
        kernel = njit(nogil=True, cache=True)(function)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        kernel = njit(nogil=True)(function)
    return kernel


@_compiled
def gather(starts: Positions, columns: Positions, cells: Reals, vectors: Reals, out: Reals) -> None:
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
def scatter(
    starts: Positions, columns: Positions, cells: Reals, scores: Reals, sums: Reals, run: int, total: Reals
) -> None:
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
def _accumulate(matrix: Reals, panel: Reals, out: Reals, upcoming: int, step: int) -> None:
    """out += matrix @ panel, while fetching memory from `upcoming` on."""
    n_rows, terms = matrix.shape
    whole = n_rows - n_rows % _BAND_ROWS
    for top in range(0, whole, _BAND_ROWS):
        _add_band(matrix, panel, out, top, upcoming, step)
        upcoming += step * terms
    for top in range(whole, n_rows):
        _add_row(matrix, panel, out, top, upcoming, 0)


@_compiled
def there_and_back(matrix: Reals, panel: Reals, scores: Reals, weights: Reals, out: Reals) -> None:
    """scores = (scores + matrix @ panel) × weights, then out += matrix.T @ scores from cache."""
    for top in range(0, len(matrix), _CACHED_ROWS):
        rows, part = matrix[top : top + _CACHED_ROWS], scores[top : top + _CACHED_ROWS]
        start = types.intp(rows.ctypes.data)
        _accumulate(rows, panel, part, start, 0)
        for row in range(len(rows)):
            for lane in range(part.shape[1]):
                part[row, lane] *= weights[top + row]
        _accumulate(rows.T, part, out, start + rows.size * rows.itemsize, _BAND_ROWS * rows.itemsize)
