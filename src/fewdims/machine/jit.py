"""Small kernels written as LLVM vector code, and compiled for this machine when first called.

A kernel is a Python function that runs once, and whose arithmetic on `Value`s writes the instructions.
Compiling takes some tens of milliseconds, so nothing is cached on disk.
"""

import ctypes
import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from llvmlite import binding, ir
from numpy.typing import DTypeLike

from fewdims.machine.arrays import Numbers

Operand: TypeAlias = "Value | int | float"
Compiled: TypeAlias = Callable[..., None]

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_LANE = ir.IntType(32)
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def _host_features() -> dict[str, bool]:
    try:
        return dict(binding.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot tell on every platform, and then assumes the least
        return {}


@cache
def features() -> frozenset[str]:
    """What this processor can do, by LLVM's names."""
    return frozenset(name for name, present in _host_features().items() if present)


def vector_bytes() -> int:
    return 64 if "avx512bw" in features() else 32 if "avx2" in features() else 16


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Numbers:
    """Zeros that start on a cache line."""
    raw = np.zeros(math.prod(shape) + 64, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + math.prod(shape)].reshape(shape)


def _type(dtype: DTypeLike, lanes: int = 1) -> ir.Type:
    dtype = np.dtype(dtype)
    scalar = _FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return scalar if lanes == 1 else ir.VectorType(scalar, lanes)


@dataclass(frozen=True)
class Value:
    """A number or a vector of numbers in the running kernel. A single number stands for any equal lanes."""

    builder: ir.IRBuilder
    raw: ir.Value
    dtype: np.dtype[np.generic]

    @property
    def lanes(self) -> int:
        return int(getattr(self.raw.type, "count", 1))

    def _with(self, raw: ir.Value) -> "Value":
        return Value(self.builder, raw, self.dtype)

    def _paired(self, other: Operand) -> tuple[ir.Value, ir.Value]:
        other = other if isinstance(other, Value) else constant(self.builder, other, self.dtype)
        lanes = max(self.lanes, other.lanes)
        return self.spread(lanes).raw, other.spread(lanes).raw

    def _arithmetic(self, name: str, other: Operand) -> "Value":
        if self.dtype.kind == "f":
            return self._with(getattr(self.builder, f"f{name}")(*self._paired(other), flags=["contract"]))
        return self._with(getattr(self.builder, name)(*self._paired(other)))

    def __add__(self, other: Operand) -> "Value":
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._arithmetic("sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._arithmetic("div", other)

    def __floordiv__(self, other: Operand) -> "Value":
        return self._arithmetic("udiv", other)

    def __mod__(self, other: Operand) -> "Value":
        return self._arithmetic("urem", other)

    def __and__(self, other: Operand) -> "Value":
        return self._arithmetic("and_", other)

    def __lshift__(self, other: Operand) -> "Value":
        return self._arithmetic("shl", other)

    def __rshift__(self, other: Operand) -> "Value":
        return self._arithmetic("ashr", other)

    def least(self, other: Operand) -> "Value":
        return self._chosen("<", other)

    def most(self, other: Operand) -> "Value":
        return self._chosen(">", other)

    def _chosen(self, comparison: str, other: Operand) -> "Value":
        compare = self.builder.fcmp_ordered if self.dtype.kind == "f" else self.builder.icmp_signed
        both = self._paired(other)
        return self._with(self.builder.select(compare(comparison, *both), *both))

    def sqrt(self) -> "Value":
        name, kind = f"llvm.sqrt.v{self.lanes}f{8 * self.dtype.itemsize}", self.raw.type
        root = self.builder.module.declare_intrinsic(name, (), ir.FunctionType(kind, [kind]))
        return self._with(self.builder.call(root, [self.raw]))

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """These lanes of this vector followed by another."""
        mask = ir.Constant(ir.VectorType(_LANE, len(lanes)), list(lanes))
        return self._with(self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def spread(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        blank = ir.Constant(_type(self.dtype, lanes), ir.Undefined)
        return self._with(self.builder.insert_element(blank, self.raw, _LANE(0))).pick([0] * lanes)

    def to(self, dtype: DTypeLike) -> "Value":
        """Converted. Fractions are cut off."""
        dtype, old, signed = np.dtype(dtype), self.dtype, self.dtype.kind == "i"
        if old.kind == "f":
            name = "fptosi" if dtype.kind != "f" else "fpext" if dtype.itemsize > old.itemsize else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if dtype.itemsize < old.itemsize else "sext" if signed else "zext"
        return Value(self.builder, getattr(self.builder, name)(self.raw, _type(dtype, self.lanes)), dtype)

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as lanes of another type."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Value(self.builder, self.builder.bitcast(self.raw, _type(dtype, lanes)), np.dtype(dtype))


def constant(builder: ir.IRBuilder, number: float, dtype: DTypeLike, lanes: int = 1) -> Value:
    number = float(number) if np.dtype(dtype).kind == "f" else number
    return Value(builder, ir.Constant(_type(dtype), number), np.dtype(dtype)).spread(lanes)


@dataclass(frozen=True)
class Memory:
    """An array that the kernel is given, as a run of cells."""

    builder: ir.IRBuilder
    start: ir.Value
    dtype: np.dtype[np.generic]

    def _address(self, at: Operand, kind: ir.Type) -> ir.Value:
        index = at.to(np.int64).raw if isinstance(at, Value) else ir.IntType(64)(at)
        return self.builder.bitcast(self.builder.gep(self.start, [index]), kind.as_pointer())

    def load(self, at: Operand, lanes: int = 1) -> Value:
        address = self._address(at, _type(self.dtype, lanes))
        return Value(self.builder, self.builder.load(address, align=1), self.dtype)

    def gather(self, at: Value, stride: Value, lanes: int) -> Value:
        vector = ir.Constant(_type(self.dtype, lanes), ir.Undefined)
        for lane in range(lanes):
            vector = self.builder.insert_element(vector, self.load(at + stride * lane).raw, _LANE(lane))
        return Value(self.builder, vector, self.dtype)

    def store(self, at: Operand, value: Value) -> None:
        self.builder.store(value.raw, self._address(at, value.raw.type), align=1)

    def add(self, at: Operand, value: Value) -> None:
        self.store(at, self.load(at, value.lanes) + value)

    def prefetch(self, at: Operand) -> None:
        """Start to fetch a cell into the second-level cache. It need not exist."""
        address = self._address(at, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _LANE, _LANE, _LANE])
        prefetch = self.builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
        self.builder.call(prefetch, [address, _LANE(0), _LANE(2), _LANE(1)])

    def zeros(self, lanes: int) -> Value:
        return constant(self.builder, 0, self.dtype, lanes)


def loop(
    start: "Value | int", stop: Value, step: int, body: Callable[..., Sequence[Value] | None], *carried: Value
) -> list[Value]:
    """for at in range(start, stop, step): carried = body(at, *carried)"""
    builder = stop.builder
    initial = [start if isinstance(start, Value) else constant(builder, start, stop.dtype), *carried]
    before, (test, inside, after) = builder.block, (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    at, *held = state = [Value(builder, builder.phi(value.raw.type), value.dtype) for value in initial]
    builder.cbranch(builder.icmp_signed("<", at.raw, stop.raw), inside, after)
    builder.position_at_end(inside)
    results = body(at, *held) or ()
    for phi, first, later in zip(state, initial, [at + step, *results], strict=True):
        phi.raw.add_incoming(first.raw, before)
        phi.raw.add_incoming(later.raw, builder.block)
    builder.branch(test)
    builder.position_at_end(after)
    return held


def run(kernel: Callable[..., None], *arguments: Numbers | int, **constants: int) -> None:
    """Call a kernel without the GIL. Arrays become `Memory` and integers `Value`; `constants` stay."""
    types = tuple(each.dtype if isinstance(each, np.ndarray) else None for each in arguments)
    with _lock:
        compiled = _compiled(kernel, types, features(), **constants)[0]
    compiled(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments))


@cache
def _compiled(
    kernel: Callable[..., None],
    types: tuple[np.dtype[np.generic] | None, ...],
    allowed: frozenset[str],
    **constants: int,
) -> tuple[Compiled, binding.ExecutionEngine]:
    """The engine owns the code, and so is kept."""
    module = ir.Module()
    parameters = [_type(np.int64) if dtype is None else _type(dtype).as_pointer() for dtype in types]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), "kernel")
    builder = ir.IRBuilder(function.append_basic_block())
    given = [
        Value(builder, raw, np.dtype(np.int64)) if dtype is None else Memory(builder, raw, dtype)
        for raw, dtype in zip(function.args, types, strict=True)
    ]
    kernel(*given, **constants)
    builder.ret_void()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    switches = ",".join("-+"[name in allowed] + name for name in _host_features())
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), switches, opt=2, jit=True
    )
    engine = binding.create_mcjit_compiler(
        binding.parse_assembly(str(module), binding.create_context()), machine
    )
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(
        None, *(ctypes.c_int64 if dtype is None else ctypes.c_void_p for dtype in types)
    )
    return signature(engine.get_function_address("kernel")), engine
