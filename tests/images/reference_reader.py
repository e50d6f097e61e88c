"""A reader of archives that follows docs/archive-format.md and shares no code with fewdims."""

import json
import math
import struct
import zlib
from bisect import bisect_right
from itertools import accumulate

import numpy as np
import pyarrow as pa
from scipy.fft import idct


class Stack:
    def __init__(self, section):
        self.words, self.x = [word for (word,) in struct.iter_unpack("<I", section)], 0
        self.refill()
        self.refill()

    def refill(self):
        if self.x < 2**32 and self.words:
            self.x = self.x * 2**32 + self.words.pop()

    def symbol(self, starts):
        q = self.x % 2**24
        s = bisect_right(starts, q) - 1
        self.x = (self.x >> 24) * (starts[s + 1] - starts[s]) + q - starts[s]
        self.refill()
        return s


def starts_of(table):
    weights = [(4 + e % 3) * 2 ** (e // 3) if e else 0 for e in table]
    weights = [weights[(s + 1) // 2] for s in range(2 * len(table) - 1)]
    frequencies = [1 + weight * (2**24 - len(weights)) // sum(weights) for weight in weights]
    frequencies[0] += 2**24 - sum(frequencies)
    return [0, *accumulate(frequencies)]


def read_residuals(stack, models, contexts):
    order = sorted(range(len(contexts)), key=contexts.__getitem__)
    symbols = {at: stack.symbol(models[contexts[at]]) if models[contexts[at]] else 0 for at in order}
    classes = {at: (s + 1) // 2 for at, s in symbols.items()}
    bits = {at: c // 2 - 2 for at, c in classes.items() if c >= 8}
    magnitudes = {at: (2 + c % 2) * 2 ** bits[at] if c >= 8 else c for at, c in classes.items()}
    for shift in (0, 16, 32, 48):
        for at, b in bits.items():
            if b > shift:
                magnitudes[at] += stack.symbol(range(0, 2**24 + 1, 2 ** (24 - min(16, b - shift)))) << shift
    return [magnitudes[at] * (1 if symbols[at] % 2 else -1) for at in range(len(contexts))]


def read_planes(section, fields, shape):
    sides = [side for side in shape if side > 1]
    h = sides[0] if len(sides) > 1 else 1
    stack, planes, activity = Stack(section), [], None
    models = [starts_of(table) if len(table) > 1 else None for table in fields["tables"]]
    for predictor in fields["predictors"]:
        contexts = [int(a).bit_length() for a in activity.flat] if planes else [25] * math.prod(shape)
        plane = np.reshape(read_residuals(stack, models, contexts), (h, -1))
        newest = 64 * np.minimum(abs(plane), 2**17)
        mean = (3 * activity + newest) >> 2 if planes else newest
        wide = np.pad(mean, 1, mode="edge")
        activity = (12 * mean + wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]) >> 4
        plane = plane.cumsum(axis=1) if predictor in (1, 3) else plane
        planes.append(plane.cumsum(axis=0) if predictor in (2, 3) else plane)
    assert (stack.x, stack.words) == (2**32, [])
    return np.reshape(planes, (len(planes), *shape))


def split(archive):
    assert archive[:8] in (b"\x89FEWZ\r\n\x01", b"\x89FEWZ\r\n\x02")
    assert struct.pack("<I", zlib.crc32(archive[:-4])) == archive[-4:]
    a, b, c, d = accumulate(struct.unpack("<IQQ", archive[8:28]), initial=28)
    return json.loads(zlib.decompress(archive[a:b])), archive[b:c], archive[c:d]


def read_archive(archive):
    header, basis_words, score_words = split(archive)
    shape, tile, dtype = header["shape"], header["tile"], np.dtype(header["dtype"])
    grid = [math.ceil(size / side) for size, side in zip(shape, tile, strict=True)]
    levels = read_planes(basis_words, header["basis"], tile)
    basis = np.array([plane * 2 ** (-f / 2) for plane, f in zip(levels, header["fineness"], strict=True)])
    for axis in header["cosine"]:
        runs = np.split(basis, range(64, tile[axis], 64), axis + 1)
        basis = np.concatenate([idct(run, axis=axis + 1, norm="ortho") for run in runs], axis + 1)
    scores = read_planes(score_words, header["scores"], grid)
    values = np.empty(np.multiply(grid, tile))
    for at in np.ndindex(*grid):
        place = tuple(slice(i * side, (i + 1) * side) for i, side in zip(at, tile, strict=True))
        values[place] = basis[0] + header["step"] * np.tensordot(scores[:, *at], basis[1:], 1)
    low, high = np.array(header["low"]), np.array(header["high"])
    above = values[tuple(map(slice, shape))].clip(0, 1) * (high - low)
    return (low + (above if dtype.kind == "f" else np.rint(above))).astype(dtype)


def read_table(archive):
    header, packed, matrix = split(archive)
    table = pa.ipc.open_stream(pa.decompress(packed, header["size"], "zstd")).read_all()
    for at, values in zip(header["lossy"], read_archive(matrix).T if matrix else [], strict=True):
        values = values.round() if at in header["whole"] else values
        table = table.set_column(at, table.field(at), pa.array(values).cast(table.field(at).type))
    return table.to_pandas()
