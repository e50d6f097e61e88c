"""The archive's bytes, as docs/archive-format.md defines them."""

import base64
import itertools
import json
import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.entropy import (
    N_CLASSES,
    N_CONTEXTS,
    Planes,
    decode_planes,
    encode_planes,
    plane_shape,
)
from fewdims.compression.quantised import Basis, Quantised, working_type
from fewdims.compression.ranges import Range, plain_type
from fewdims.compression.tiling import Tiling
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.matrices import memory

MAX_VALUES = 2**31
MAX_AXES = 8
TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")

_MAGIC = b"\x89FEWZ\r\n"
_VERSION = 1
_PREFIX = struct.Struct("<7sBIQQ")  # magic, version, and the lengths of the header, basis and scores
_CHECKSUM = struct.Struct("<I")
_LONGEST_HEADER = 2**26
_WORKING_PLANES = 6
_ADVICE = "Copy it again from its source, or compress the original again."


class Extras(NamedTuple):
    """What an archive keeps of a file besides its numbers."""

    profile: bytes | None = None  # a picture's ICC profile
    columns: tuple[str, ...] | None = None  # a table's column names


def pack(quantised: Quantised, dtype: np.dtype[Any], extras: Extras) -> bytes:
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
    header = json.dumps(fields, separators=(",", ":")).encode()
    if len(header) > _LONGEST_HEADER:
        raise TooLargeError("The column names or the colour profile exceed the 64 MB that an archive allows.")
    sections = (zlib.compress(header), basis.words, scores.words)
    body = b"".join([_PREFIX.pack(_MAGIC, _VERSION, *map(len, sections)), *sections])
    return body + _CHECKSUM.pack(zlib.crc32(body))


class Archive:
    """An archive whose checksum and header have been checked. Nothing is decoded until `array` is called."""

    def __init__(self, data: bytes, name: str = "The archive") -> None:
        self._name = name
        header, self._basis_words, self._score_words = self._sections(data)
        try:
            self._read_header(json.loads(zlib.decompressobj().decompress(header, _LONGEST_HEADER)))
        except TooLargeError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, zlib.error) as error:
            raise self._damaged(f"its header is not valid ({error})") from error

    @property
    def n_components(self) -> int:
        return len(self._fineness) - 1

    def array(self) -> NDArray[Any]:
        tiling = self.tiling
        needed = math.prod(tiling.shape) * self.dtype.itemsize
        needed += 8 * (self.n_components + _WORKING_PLANES) * (tiling.n_rows + 3 * tiling.n_columns)
        if not memory.fits(needed):
            raise TooLargeError(
                f"{self._name} holds an array of shape {tiling.shape}, which takes {memory.in_words(needed)} "
                f"of memory to restore, and there is {memory.in_words(memory.total())}. Use a larger machine."
            )
        try:
            with np.errstate(over="raise", invalid="raise"):
                levels = decode_planes(self._basis, plane_shape(tiling.tile), np.float64)
                scores = decode_planes(self._scores, plane_shape(tiling.grid), working_type(self._step))
                basis = Basis(levels, self._fineness, self._cosine_axes)
                array = Quantised(tiling, self._range, basis, self._step, scores).array()
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise self._damaged(f"its contents do not match its header ({error})") from error
        return array.astype(self.dtype, copy=False)

    def _sections(self, data: bytes) -> tuple[bytes, bytes, bytes]:
        if not data or not data.startswith(_MAGIC[: len(data)]):
            raise FewdimsError(f"{self._name} is not a fewdims archive. `compress` makes one.")
        if len(data) < _PREFIX.size + _CHECKSUM.size:
            raise self._damaged("it is cut short")
        _, version, *lengths = _PREFIX.unpack_from(data)
        header, basis, scores, end = itertools.accumulate(lengths, initial=_PREFIX.size)
        if len(data) < end + _CHECKSUM.size and version == _VERSION:
            raise self._damaged(f"it has {len(data):,} bytes of {end + _CHECKSUM.size:,}")
        if _CHECKSUM.pack(zlib.crc32(data[: -_CHECKSUM.size])) != data[-_CHECKSUM.size :]:
            raise self._damaged("its checksum is wrong")
        if version != _VERSION:
            raise FewdimsError(
                f"{self._name} has format version {version}, and this fewdims reads version {_VERSION}. "
                "Upgrade fewdims."
            )
        return data[header:basis], data[basis:scores], data[scores:end]

    def _read_header(self, fields: dict[str, Any]) -> None:
        shape, tile = _integers(fields["shape"], 1), _integers(fields["tile"], 1)
        _require(2 <= len(shape) == len(tile) <= MAX_AXES, "number of axes")
        if math.prod(shape) > MAX_VALUES:
            raise TooLargeError(
                f"{self._name} claims an array of shape {shape}, but no archive holds more than "
                f"{MAX_VALUES:,} values. {_ADVICE}"
            )
        self.tiling = Tiling(shape, tile)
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
        self._cosine_axes = _integers(fields["cosine"], 0, len(shape) - 1)
        _require(len(set(self._cosine_axes)) == len(self._cosine_axes), "cosine axes")
        self._fineness = np.array(_integers(fields["fineness"], -200, 200))
        _require(0 <= self.n_components <= min(self.tiling.n_rows, self.tiling.n_columns), "component count")
        self._basis = _planes(fields["basis"], self._basis_words, self.n_components + 1)
        self._scores = _planes(fields["scores"], self._score_words, self.n_components)
        columns = tuple(map(str, fields.get("columns", ())))
        _require(len(columns) in (0, shape[-1]), "column names")
        self.extras = Extras(base64.b64decode(fields.get("profile", "")) or None, columns or None)

    def _damaged(self, how: str) -> FewdimsError:
        return FewdimsError(f"{self._name} is damaged: {how}. {_ADVICE}")


def _planes(fields: dict[str, Any], words: bytes, count: int) -> Planes:
    predictors, tables = _integers(fields["predictors"], 0, 3), fields["tables"]
    _require(len(predictors) == count, "number of planes")
    _require(len(tables) == N_CONTEXTS and max(map(len, tables)) <= N_CLASSES, "tables")
    return Planes(list(predictors), [list(_integers(table, 0, 255)) for table in tables], words)


def _integers(values: Any, least: int, most: float = math.inf) -> tuple[int, ...]:
    _require(type(values) is list, "list")
    _require(all(type(value) is int and least <= value <= most for value in values), "whole numbers")
    return tuple(values)


def _require(holds: Any, subject: str) -> None:
    if not holds:
        raise ValueError(f"bad {subject}")
