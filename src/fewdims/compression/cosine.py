"""The cosine transform in which smooth components are stored, where it leaves them mostly zeros."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_RUN = 64


def cosine_transform(
    rows: NDArray[Any], tile: Sequence[int], axes: Sequence[int], *, inverse: bool = False
) -> NDArray[Any]:
    """Apply the orthonormal DCT-II to runs of up to 64 entries along some axes of each row's tile.

    Products with small matrices do it, because importing `scipy.fft` takes longer than most restorations.
    """
    tiles = rows.reshape(len(rows), *tile)
    for axis in axes:
        lines = np.ascontiguousarray(tiles.swapaxes(axis + 1, -1))
        changed = np.empty_like(lines)
        for start in range(0, tile[axis], _RUN):
            run = np.s_[:, start : start + _RUN]
            waves = _waves(min(_RUN, tile[axis] - start)).astype(rows.dtype)
            source, target = lines.reshape(-1, tile[axis]), changed.reshape(-1, tile[axis])
            np.matmul(source[run], waves if inverse else waves.T, out=target[run])
        tiles = changed.swapaxes(axis + 1, -1)
    return tiles.reshape(rows.shape)


@cache
def _waves(length: int) -> NDArray[np.float64]:
    frequency, place = np.ogrid[:length, :length]
    waves: NDArray[np.float64] = np.cos(np.pi * frequency * (place + 0.5) / length) * np.sqrt(2 / length)
    waves[0] /= np.sqrt(2)
    return waves
