"""Lossless coding of integer planes: one component's scores, or one component's entries.

A level is about as large as the levels at and around the same place in earlier planes. That running
activity picks a frequency table for each level, and constriction's ANS coder does the rest.
docs/archive-format.md defines every number here; none may change within a format version.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from constriction import stream
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger]

_DIRECT = 8  # smaller magnitudes are classes of their own; then come two classes an octave
_MAGNITUDE_BITS = 60
N_CLASSES = _DIRECT + 2 * (_MAGNITUDE_BITS - 3)
N_CONTEXTS = 26
_FIRST_PLANE = N_CONTEXTS - 1
_LOUDEST = 2**17
_DIGIT_BITS = 16
_TOTAL_FREQUENCY = 2**24
_FLOAT32_BIAS = 126
_BOTTOM = np.array([0, 1], np.uint32)  # an empty stack would go on giving zeros, and hide that it ran out
_PREDICTORS = ((), (1,), (0,), (0, 1))  # the axes along which a plane is stored as differences
_PREDICTOR_SAMPLE = 8192

# Symbols stand for 0, +1, -1, +2, -2, ... classes; a wide class is followed by the magnitude's low bits.
_SYMBOLS = np.arange(2 * N_CLASSES - 1)
_CLASS = (_SYMBOLS + 1) // 2
_LOW_BITS = np.where(_CLASS < _DIRECT, 0, _CLASS // 2 - 2)
_LEAST = np.where(_CLASS < _DIRECT, _CLASS, (2 + _CLASS % 2) << _LOW_BITS)
_SIGN = np.where(_SYMBOLS % 2, 1, -1)
_FIRST_WIDE = 2 * _DIRECT - 1


@dataclass(frozen=True)
class Planes:
    """Coded planes."""

    predictors: list[int]  # for each plane
    tables: list[list[int]]  # for each context, the logarithm of each class's frequency
    words: bytes


def plane_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Return the two sides of the grid on which values of this shape have their neighbours."""
    sides = [side for side in shape if side > 1] or [1]
    return (1, sides[0]) if len(sides) == 1 else (sides[0], math.prod(sides[1:]))


def rough_bits(levels: NDArray[np.number]) -> float:
    """Return a number that ranks ways of storing the same levels as the coder would."""
    return float(np.log2(np.abs(levels, dtype=np.float32) + 1).sum())


def encode_planes(levels: NDArray[np.number], shape: tuple[int, int]) -> Planes:
    activity = _Activity(shape)
    counts = np.zeros((N_CONTEXTS, len(_SYMBOLS)), np.int64)
    predictors, pending = [], []
    for row in levels:
        plane = row.reshape(shape).astype(np.int32 if max(row.max(), -row.min()) < 2**28 else np.int64)
        predictors.append(_best_predictor(plane))
        residuals = _differences(plane, predictors[-1]).ravel()
        order, runs = activity.sort()
        symbols, digits = _to_symbols(residuals.take(order))
        for context, run in runs:
            counts[context] += np.bincount(symbols[run], minlength=len(_SYMBOLS))
        pending.append((symbols, runs, digits))
        activity.add(residuals)

    tables = [_table(row) for row in counts]
    models = [_model(table) for table in tables]
    coder = stream.stack.AnsCoder(_BOTTOM)
    for symbols, runs, digits in reversed(pending):  # ANS is a stack
        for values, sizes in reversed(digits):
            coder.encode_reverse(values, stream.model.Uniform(), sizes)
        for context, run in reversed(runs):
            if models[context] is not None:
                coder.encode_reverse(symbols[run].astype(np.int32), models[context])
    return Planes(predictors, tables, coder.get_compressed().astype("<u4").tobytes())


def decode_planes(planes: Planes, shape: tuple[int, int], dtype: type[np.floating]) -> NDArray[np.floating]:
    """Return the levels, one plane a row. Planes that do not add up raise `ValueError` or `IndexError`."""
    activity = _Activity(shape)
    models = [_model(table) for table in planes.tables]
    coder = stream.stack.AnsCoder(np.frombuffer(planes.words, "<u4").astype(np.uint32))
    levels = np.empty((len(planes.predictors), *shape), dtype)
    symbols = np.empty(shape[0] * shape[1], np.int32)
    integer: type[np.signedinteger] = np.int32 if max(map(len, planes.tables)) < 2 * 30 else np.int64
    signed_least, residuals = (_SIGN * _LEAST).astype(integer), np.empty(len(symbols), integer)
    for plane, predictor in zip(levels, planes.predictors, strict=True):
        order, runs = activity.sort()
        for context, run in runs:
            symbols[run] = (
                0 if models[context] is None else coder.decode(models[context], run.stop - run.start)
            )
        if coder.num_words() < len(_BOTTOM):
            raise ValueError("the coded words run out")
        values: Integers = signed_least.take(symbols)
        wide = np.flatnonzero(symbols >= _FIRST_WIDE)
        for shift, reaching, sizes in _digit_places(_LOW_BITS[symbols[wide]]):
            places = wide[reaching]
            values[places] += _SIGN[symbols[places]] * coder.decode(stream.model.Uniform(), sizes) << shift
        residuals[order] = values
        activity.add(residuals)
        summed = residuals.reshape(shape)
        for axis in _PREDICTORS[predictor]:
            summed = summed.cumsum(axis)
        plane[...] = summed
    if not np.array_equal(coder.get_compressed(), _BOTTOM):
        raise ValueError("coded words are left over")
    return levels.reshape(len(levels), len(symbols))


class _Activity:
    """A running, blurred mean of magnitudes, in 64ths, and the contexts that follow from it."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._mean: NDArray[np.int32] | None = None

    def sort(self) -> tuple[NDArray[np.intp], list[tuple[int, slice]]]:
        """Return the places in order of context, and each context's run in that order."""
        if self._mean is None:
            size = self._shape[0] * self._shape[1]
            return np.arange(size), [(_FIRST_PLANE, slice(0, size))]
        exponents = (self._mean.astype(np.float32).view(np.int32) >> 23).astype(np.uint8).ravel()
        bit_lengths = np.maximum(exponents, _FLOAT32_BIAS) - _FLOAT32_BIAS
        order = bit_lengths.argsort(kind="stable")
        edges = bit_lengths.searchsorted(np.arange(N_CONTEXTS, dtype=np.uint8), sorter=order).tolist()
        return order, [(c, slice(*edges[c : c + 2])) for c in range(_FIRST_PLANE) if edges[c] < edges[c + 1]]

    def add(self, residuals: Integers) -> None:
        newest = np.abs(residuals).clip(0, _LOUDEST).astype(np.int32, copy=False).reshape(self._shape) << 6
        mean = newest if self._mean is None else (3 * self._mean + newest) >> 2
        blurred = 12 * mean
        for ahead, source in ((blurred, mean), (blurred.T, mean.T)):
            ahead[1:] += source[:-1]
            ahead[:-1] += source[1:]
            ahead[0] += source[0]
            ahead[-1] += source[-1]
        blurred >>= 4
        self._mean = blurred


def _differences(plane: Integers, predictor: int) -> Integers:
    for axis in _PREDICTORS[predictor]:
        earlier, plane = plane.swapaxes(0, axis), plane.copy()
        plane.swapaxes(0, axis)[1:] -= earlier[:-1]
    return plane


def _best_predictor(plane: Integers) -> int:
    every = 1 + plane.size // _PREDICTOR_SAMPLE
    if len(plane) == 1:
        trials = [plane[0, 1::every], plane[0, 1::every] - plane[0, :-1:every]]
    else:
        here, above = plane[1::every], plane[:-1:every]
        down = here - above
        trials = [here[:, 1:], np.diff(here), down[:, 1:], np.diff(down)]
    return int(np.argmin([rough_bits(trial) for trial in trials]))


def _to_symbols(values: Integers) -> tuple[NDArray[np.uint8], list[tuple[Integers, Integers]]]:
    """Return each value's symbol, and the digits of the wide values' low bits with their alphabets' sizes."""
    magnitudes = np.abs(values)
    classes = magnitudes.astype(np.uint8)
    wide = np.flatnonzero(magnitudes >= _DIRECT)
    large = magnitudes[wide]
    classes[wide] = wide_classes = _LEAST[::2].searchsorted(large, side="right") - 1
    digits = [
        (((large[reaching] >> shift) & (sizes - 1)).astype(np.int32), sizes)
        for shift, reaching, sizes in _digit_places(_LOW_BITS[2 * wide_classes])
    ]
    return 2 * classes - (values > 0), digits


def _digit_places(low_bits: Integers) -> Iterator[tuple[int, NDArray[np.bool_], NDArray[np.int32]]]:
    for shift in range(0, low_bits.max(initial=0), _DIGIT_BITS):
        reaching = low_bits > shift
        yield shift, reaching, (1 << np.minimum(low_bits[reaching] - shift, _DIGIT_BITS)).astype(np.int32)


def _table(symbol_counts: Integers) -> list[int]:
    counts = np.trim_zeros(np.bincount(_CLASS, symbol_counts), "b")
    counts[:1] *= 2  # the other classes are shared between two signs
    table: list[int] = (
        np.where(counts > 0, 1 + np.rint(3 * np.log2(np.maximum(counts, 1))), 0).astype(int).tolist()
    )
    return table if len(table) > 1 else []


def _model(table: list[int]) -> object:
    """Return the entropy model of a table, or None if it allows only zeros."""
    if len(table) < 2:
        return None
    weights = [(4 + entry % 3 << entry // 3) * (entry > 0) for entry in table]
    weights = weights[:1] + [weight for weight in weights[1:] for _ in "+-"]
    spare, total = _TOTAL_FREQUENCY - len(weights), sum(weights)
    shares = [weight * spare // total for weight in weights]
    shares[0] += spare - sum(shares)
    # The library gives each symbol 1 and divides the rest in proportion. These shares add up to exactly
    # that rest, so none of its rounding enters the format.
    return stream.model.Categorical(np.array(shares, float), perfect=False)
