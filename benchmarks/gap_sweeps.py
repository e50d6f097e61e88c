"""The estimate of gaps over many real tables, and over a grid of planted factors.

python benchmarks/gap_sweeps.py corpus|planted [--quick]
"""

import sys
import time
import warnings
import zipfile
from itertools import product

import harness
import numpy as np
import pandas as pd
from harness import SHARED

import fewdims

COUNTS = (None, 2, 0.9, "auto")
SHAPES = [(100, 20), (1000, 20), (300, 60), (1000, 100), (30, 100), (100, 1000), (40, 3000)]
FACTORS = 3


def tables():
    """The numeric columns of each table that has gaps in them."""
    with zipfile.ZipFile(SHARED / "corpus.zip") as archive:
        for name in sorted(archive.namelist()):
            frame = pd.read_csv(archive.open(name), index_col=0, low_memory=False).select_dtypes("number")
            data = frame.loc[:, frame.nunique() > 1].to_numpy(float)
            if data.shape[1] > 1 and np.isnan(data).any() and not np.isinf(data).any():
                yield name.removesuffix(".csv"), data


def fill_ratio(data, count, scale):
    """With 5% of the cells hidden, the mean absolute error in column spreads over that of mean filling."""
    hidden = (np.random.default_rng(0).random(data.shape) < 0.05) & ~np.isnan(data)
    hidden &= (~np.isnan(data) & ~hidden).any(axis=0)
    gappy, spread = np.where(hidden, np.nan, data), np.nanstd(data, axis=0)
    model = fewdims.fit(gappy, count, scale=scale)
    ours, plain = (
        (np.abs(fills - data) / spread)[hidden].mean()
        for fills in (model.impute(gappy), np.nanmean(gappy, axis=0))
    )
    return (
        max(ours / plain, 0.01) if model.diagnostics.converged else np.inf
    )  # exact fills must not hide others


def corpus(quick):
    chosen = list(tables())[:: 20 if quick else 1]
    for count, scale in product(COUNTS, (True, False)):
        start = time.process_time()
        models = [fewdims.fit(data, count, scale=scale) for _, data in chosen]
        spent = time.process_time() - start
        widest = max(
            (m.column_spread / np.nanstd(d, axis=0, ddof=1)).max()
            for m, (_, d) in zip(models, chosen, strict=True)
        )
        ratios = np.array([fill_ratio(data, count, scale) for _, data in chosen])
        yield [
            count,
            scale,
            f"{sum(model.diagnostics.converged for model in models)} of {len(chosen)}",
            f"{widest:.1f}",
            f"{np.exp(np.log(ratios).mean()):.3f}",
            f"{ratios.max():.2f} ({chosen[ratios.argmax()][0]})",
            f"{spent:.1f} s",
        ]


def planted_case(shape, share, even, seed):
    """Complete data and the same with gaps. Uneven gaps are likelier in some rows and some columns."""
    rng = np.random.default_rng([*shape, round(100 * share), even, seed])
    signal = rng.standard_normal((shape[0], FACTORS)) * np.linspace(1, 0.5, FACTORS)
    data = signal @ rng.standard_normal((FACTORS, shape[1])) + 0.5 * rng.standard_normal(shape) + 3
    odds = rng.logistic(size=shape)
    if not even:
        odds += rng.normal(0, 0.7, (shape[0], 1)) + rng.normal(0, 0.7, shape[1])
    return data, np.where(odds < np.quantile(odds, share), np.nan, data)


def planted(quick):
    for shape, share in product(SHAPES[:1] if quick else SHAPES, (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)):
        if round(shape[1] * (1 - share), 6) <= FACTORS:
            continue
        ratios, converged = [], 0
        for even, seed in product((True, False), range(1 if quick else 2)):
            data, gappy = planted_case(shape, share, even, seed)
            expected = fewdims.fit(data, 1).explained_variance[0]
            for count in COUNTS:
                model = fewdims.fit(gappy, count)
                ratios.append(model.explained_variance[0] / expected)
                converged += model.diagnostics.converged
        name = f"{shape[0]:,} × {shape[1]:,}"
        yield [
            name,
            f"{share:.0%}",
            f"{converged} of {len(ratios)}",
            f"{min(ratios):.2f}",
            f"{max(ratios):.2f}",
        ]


def main():
    warnings.simplefilter("ignore")
    quick = "--quick" in sys.argv
    if "corpus" in sys.argv:
        header = ["k", "Scaled", "Converged", "Widest spread", "Fill error", "Worst", "Time"]
        harness.print_table(header, corpus(quick))
    else:
        harness.print_table(["Shape", "Missing", "Converged", "Least λ₁", "Greatest λ₁"], planted(quick))


if __name__ == "__main__":
    main()
