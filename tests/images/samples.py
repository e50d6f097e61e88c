"""Small arrays for the tests of archives, and PSNR computed the plain way."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd


def picture(height, width, channels=3, seed=0):
    """Smooth colours, an edge and a little grain."""
    y, x, c = np.ogrid[:height, :width, :channels]
    scene = 120 + 70 * np.sin(x / 9 + c) * np.cos(y / 13) + 40 * (2 * x > y + width / 2)
    grain = np.random.default_rng(seed).normal(0, 2, scene.shape)
    pixels = np.rint(scene + grain).clip(0, 255).astype(np.uint8)
    return pixels[..., 0] if channels == 1 else pixels


def low_rank(*shape, rank=4, noise=0.01, seed=0):
    rng = np.random.default_rng(seed)
    signal = (
        rng.normal(size=(*shape[:-1], rank)) * 2.0 ** -np.arange(rank) @ rng.normal(size=(rank, shape[-1]))
    )
    return signal + noise * rng.normal(size=shape)


MEASUREMENTS = ["m0", "m1", "m2", "m3"]


def mixed_table(rows=400):
    """Measurements in unlike units, among every other kind of column."""
    rng = np.random.default_rng(0)
    measured = low_rank(rows, 4, rank=2) * [1e-4, 1, 30, 1e6]
    return pd.DataFrame(
        {
            "m0": measured[:, 0],
            "year": rng.integers(2015, 2024, rows),
            "city": rng.choice(["Oslo", "São Paulo", "a,b"], rows),
            "m1": measured[:, 1],
            "stamp": 1_700_000_000_000 + rng.integers(10**10, size=rows),
            "count": rng.poisson(30, rows),
            "flag": rng.random(rows) < 0.3,
            "day": pd.to_datetime(rng.integers(18_000, 19_000, rows), unit="D").date,
            "zip": [f"{code:05}" for code in rng.integers(9999, size=rows)],
            "m2": measured[:, 2],
            "gappy": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(3)),
            "seconds": np.arange(rows) / 8,
            "m3": measured[:, 3],
        }
    )


def psnr(original, restored):
    assert (restored.shape, restored.dtype) == (original.shape, original.dtype)
    if original.itemsize == 8 and original.size < 5000:  # exact, whatever the magnitudes
        before, after = ([Fraction(v) for v in a.ravel().tolist()] for a in (original, restored))
        error = sum((a - b) ** 2 for a, b in zip(before, after, strict=True)) / len(before)
        peak = max(before) - min(before)
    else:
        before, after = original.astype(float), restored.astype(float)
        error = np.mean((before - after) ** 2)
        peak = 255 if original.dtype in (np.uint8, np.int8) else np.ptp(before)
    return 10 * math.log10(peak**2 / error) if error else math.inf
