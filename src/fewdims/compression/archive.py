"""The archive's bytes, as docs/archive-format.md defines them."""

import base64
import itertools
import json
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewdims.compression.codec import Basis, Quantised, working_type
from fewdims.compression.entropy import (
    N_CLASSES,
    N_CONTEXTS,
    Planes,
    decode_planes,
    encode_planes,
    plane_shape,
)
from fewdims.compression.ranges import Range, plain_type
from fewdims.compression.tiles import TileGrid
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.machine import memory
from fewdims.machine.arrays import Numbers

MAX_VALUES = 2**31
MAX_AXES = 8
TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
ARRAY_FORMAT, TABLE_FORMAT = 1, 2

Header = dict[str, Any]  # as JSON gave it

_MAGIC = b"\x89FEWZ\r\n"
_PREFIX = struct.Struct("<7sBIQQ")  # magic, format, and the lengths of the header and the two sections
_CHECKSUM = struct.Struct("<I")
_LONGEST_HEADER = 2**26
_WORKING_PLANES = 6
_ADVICE = "Copy it again from its source, or compress the original again."


class Extras(NamedTuple):
    """What an archive keeps of a file besides its numbers."""

    profile: bytes | None = None  # a picture's ICC profile
    columns: tuple[str, ...] | None = None  # the names of the last axis's entries


@dataclass(frozen=True)
class Envelope:
    """What every format shares: a header and two sections, under a checksum."""

    format: int
    header: Header
    sections: tuple[bytes, bytes]
    name: str = "The archive"

    def sealed(self) -> bytes:
        header = json.dumps(self.header, separators=(",", ":")).encode()
        if len(header) > _LONGEST_HEADER:
            raise TooLargeError(
                "The column names or the colour profile exceed the 64 MB that an archive allows."
            )
        parts = (zlib.compress(header), *self.sections)
        body = b"".join([_PREFIX.pack(_MAGIC, self.format, *map(len, parts)), *parts])
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def opened(cls, data: bytes, name: str = "The archive") -> "Envelope":
        if not data or not data.startswith(_MAGIC[: len(data)]):
            raise FewdimsError(f"{name} is not a fewdims archive. `compress` makes one.")
        if len(data) < _PREFIX.size + _CHECKSUM.size:
            raise _damaged(name, "it is cut short")
        _, version, *lengths = _PREFIX.unpack_from(data)
        known = version in (ARRAY_FORMAT, TABLE_FORMAT)
        start, first, second, end = itertools.accumulate(lengths, initial=_PREFIX.size)
        if len(data) < end + _CHECKSUM.size and known:
            raise _damaged(name, f"it has {len(data):,} bytes of {end + _CHECKSUM.size:,}")
        if _CHECKSUM.pack(zlib.crc32(data[: -_CHECKSUM.size])) != data[-_CHECKSUM.size :]:
            raise _damaged(name, "its checksum is wrong")
        if not known:
            raise FewdimsError(
                f"{name} has format version {version}, and this fewdims reads versions up to {TABLE_FORMAT}. "
                "Upgrade fewdims."
            )
        with damage_reported(name, "its header is not valid"):
            header = json.loads(zlib.decompressobj().decompress(data[start:first], _LONGEST_HEADER))
        return cls(version, header, (data[first:second], data[second:end]), name)


@contextmanager
def damage_reported(name: str, how: str) -> Iterator[None]:
    """Turn what goes wrong in decoding into one clear error."""
    try:
        yield
    except FewdimsError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, OSError, zlib.error) as error:
        raise _damaged(name, f"{how} ({error})") from error


def check_memory(name: str, contents: str, needed: int) -> None:
    if not memory.fits(needed):
        raise TooLargeError(
            f"{name} holds {contents}, which takes {memory.in_words(needed)} of memory to restore, and there "
            f"is {memory.in_words(memory.total())}. Use a larger machine."
        )


def _damaged(name: str, how: str) -> FewdimsError:
    return FewdimsError(f"{name} is damaged: {how}. {_ADVICE}")


def pack_array(quantised: Quantised, dtype: np.dtype[np.generic], extras: Extras) -> bytes:
    tiling = quantised.tiling
    basis = encode_planes(quantised.basis.levels, plane_shape(tiling.tile))
    scores = encode_planes(quantised.scores, plane_shape(tiling.grid))
    fields = {
        "dtype": dtype.str,
        "shape": tiling.shape,
        "tile": tiling.tile,
        "low": quantised.range.low.tolist(),
        "high": quantised.range.high.tolist(),
        "step": quantised.step,
        "cosine": quantised.basis.cosine_axes,
        "fineness": quantised.basis.fineness.tolist(),
        "basis": {"predictors": basis.predictors, "tables": basis.tables},
        "scores": {"predictors": scores.predictors, "tables": scores.tables},
        **({"profile": base64.b64encode(extras.profile).decode()} if extras.profile else {}),
        **({"columns": extras.columns} if extras.columns else {}),
    }
    return Envelope(ARRAY_FORMAT, fields, (basis.words, scores.words)).sealed()


class ArrayArchive:
    """An archive of format 1 whose header has been checked. Nothing is decoded until `array` is called."""

    def __init__(self, envelope: Envelope) -> None:
        self._name = envelope.name
        self._basis_words, self._score_words = envelope.sections
        with damage_reported(self._name, "its header is not valid"):
            self._read_header(envelope.header)

    @property
    def n_components(self) -> int:
        return len(self._fineness) - 1

    def array(self) -> Numbers:
        tiling = self.tiling
        needed = math.prod(tiling.shape) * self.dtype.itemsize
        needed += 8 * (self.n_components + _WORKING_PLANES) * (tiling.n_rows + 3 * tiling.n_columns)
        check_memory(self._name, f"an array of shape {tiling.shape}", needed)
        with (
            damage_reported(self._name, "its contents do not match its header"),
            np.errstate(over="raise", invalid="raise"),
        ):
            levels = decode_planes(self._basis, plane_shape(tiling.tile), np.float64)
            scores = decode_planes(self._scores, plane_shape(tiling.grid), working_type(self._step))
            basis = Basis(levels, self._fineness, self._cosine_axes)
            array = Quantised(tiling, self._range, basis, self._step, scores).array()
        return array.astype(self.dtype, copy=False)

    def _read_header(self, fields: Header) -> None:
        shape, tile = whole_numbers(fields["shape"], 1), whole_numbers(fields["tile"], 1)
        _require(2 <= len(shape) == len(tile) <= MAX_AXES, "number of axes")
        if math.prod(shape) > MAX_VALUES:
            raise TooLargeError(
                f"{self._name} claims an array of shape {shape}, but no archive holds more than "
                f"{MAX_VALUES:,} values. {_ADVICE}"
            )
        self.tiling = TileGrid(shape, tile)
        _require(all(map(int.__le__, tile, shape)), "tile")
        _require(self.tiling.n_rows * self.tiling.n_columns <= 4 * MAX_VALUES, "tile")
        _require(fields["dtype"][1:] in TYPES, "dtype")
        self.dtype = np.dtype(fields["dtype"])
        low, high = (np.array(fields[end], plain_type(self.dtype)) for end in ("low", "high"))
        _require(low.shape == high.shape in ((1,), shape[-1:]), "range")
        _require(np.all(np.isfinite(low) & np.isfinite(high) & (low <= high)), "range")
        self._range = Range(low, high)
        self._step = float(fields["step"])
        _require(0 < self._step < math.inf, "step")
        self._cosine_axes = whole_numbers(fields["cosine"], 0, len(shape) - 1)
        _require(len(set(self._cosine_axes)) == len(self._cosine_axes), "cosine axes")
        self._fineness = np.array(whole_numbers(fields["fineness"], -200, 200))
        _require(0 <= self.n_components <= min(self.tiling.n_rows, self.tiling.n_columns), "component count")
        self._basis = _planes(fields["basis"], self._basis_words, self.n_components + 1)
        self._scores = _planes(fields["scores"], self._score_words, self.n_components)
        columns = tuple(map(str, fields.get("columns", ())))
        _require(len(columns) in (0, shape[-1]), "column names")
        self.extras = Extras(base64.b64decode(fields.get("profile", "")) or None, columns or None)


def _planes(fields: Header, words: bytes, count: int) -> Planes:
    predictors, tables = whole_numbers(fields["predictors"], 0, 3), fields["tables"]
    _require(len(predictors) == count, "number of planes")
    _require(len(tables) == N_CONTEXTS and max(map(len, tables)) <= N_CLASSES, "tables")
    return Planes(list(predictors), [list(whole_numbers(table, 0, 255)) for table in tables], words)


def whole_numbers(values: object, least: int, most: float = math.inf) -> tuple[int, ...]:
    if type(values) is not list or not all(type(value) is int and least <= value <= most for value in values):
        raise ValueError("bad list of whole numbers")
    return tuple(values)


def _require(holds: object, subject: str) -> None:
    if not holds:
        raise ValueError(f"bad {subject}")
