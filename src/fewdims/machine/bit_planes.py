"""Counts of 0, 1 or 2 in two bits each: a plane of low bits and one of high bits, both set in a gap."""

import numpy as np
from numpy.typing import NDArray

from fewdims.machine import jit
from fewdims.machine.arrays import Floats, Positions
from fewdims.machine.jit import Memory, Value, loop

Planes = NDArray[np.uint16]  # lines × 2 × words
_WORD = 16


def planes_shape(n_lines: int, length: int) -> tuple[int, int, int]:
    return n_lines, 2, -(-length // _WORD)


def packed(lines: NDArray[np.int8]) -> Planes:
    """A gap is −127, which is 0x81."""
    planes = np.zeros(planes_shape(*lines.shape), "<u2")
    for plane, bits in enumerate((0x01, 0x82)):
        own = np.packbits(lines.view(np.uint8) & bits, axis=1, bitorder="little")
        planes.view(np.uint8)[:, plane, : own.shape[1]] = own
    return planes


def tally(planes: Planes, length: int) -> Positions:
    """How many 0s, 1s and 2s each line has."""
    low, high = planes[:, 0], planes[:, 1]
    ones, twos, gaps = (np.bitwise_count(bits).sum(axis=1, dtype=np.intp) for bits in (low, high, low & high))
    return np.array([length - ones - twos + gaps, ones - gaps, twos - gaps])


def unpacked(planes: Planes, length: int, fills: Floats) -> Floats:
    """The lines in float32, each with its own finite number in its gaps."""
    n_lines, _, n_words = planes.shape
    lines, places = np.empty((n_lines, n_words * _WORD), np.float32), np.arange(_WORD, dtype=np.int32)
    jit.run(_unpack, np.ascontiguousarray(planes), n_lines, n_words, places, fills.astype(np.float32), lines)
    return lines[:, :length]


def _unpack(
    planes: Memory, n_lines: Value, n_words: Value, places: Memory, fills: Memory, out: Memory
) -> None:
    shifts = places.load(0, _WORD)

    def of_line(line: Value) -> None:
        fill = fills.load(line)

        def of_word(word: Value) -> None:
            low, high = (
                (planes.load((line * 2 + plane) * n_words + word).to(np.int32) >> shifts) & 1
                for plane in (0, 1)
            )
            gap = low & high
            counts = (low - gap + ((high - gap) << 1)).to(np.float32)
            out.store((line * n_words + word) * _WORD, counts + gap.to(np.float32) * fill)

        loop(0, n_words, 1, of_word)

    loop(0, n_lines, 1, of_line)
