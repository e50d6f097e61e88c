"""Fitting and filling data with gaps, beside statsmodels' `PCA(missing="fill-em")` at the same k.

python benchmarks/gaps.py [--quick]
"""

import sys
import warnings

import harness
import numpy as np
import pandas as pd
from harness import SHARED, best_time, seconds
from sklearn.datasets import load_digits
from statsmodels.multivariate.pca import PCA

import fewdims


def planted(n, d, rank):
    rng = np.random.default_rng(0)
    signal = (rng.standard_normal((n, rank)) * np.linspace(1, 0.3, rank)) @ rng.standard_normal((rank, d))
    return signal + 0.5 * rng.standard_normal((n, d)) + rng.uniform(1, 5, d)


def cases(quick):
    if quick:
        yield "planted 300 × 20", planted(300, 20, 3), 3
        return
    yield "planted 10,000 × 200", planted(10_000, 200, 10), 10
    yield "planted 200 × 3,000", planted(200, 3000, 5), 5
    yield "digits", load_digits().data, 12
    if SHARED.is_dir():
        yield (
            "bfi items",
            pd.read_csv(SHARED / "tables" / "bfi.csv").loc[:, "A1":"O5"].dropna().to_numpy(float),
            5,
        )
        yield "Olivetti faces", np.load(SHARED / "matrices" / "olivetti_faces.npy").astype(float), 20


def compare(data, k, share, budget):
    removed = np.random.default_rng(1).random(data.shape) < share
    gappy = np.where(removed, np.nan, data)
    ours, model = best_time(lambda: fewdims.fit(gappy, k), budget)
    theirs, peer = best_time(lambda: PCA(gappy, ncomp=k, standardize=False, missing="fill-em"), budget)
    error, peer_error = (
        np.sqrt(np.square(x - data)[removed].mean()) for x in (model.impute(gappy), peer.projection)
    )
    drift = np.abs(model.explained_variance / fewdims.fit(data, k).explained_variance - 1).max()
    return [
        f"{error / peer_error:.3f}",
        f"{drift:.1%}",
        seconds(ours),
        seconds(theirs),
        f"{theirs / ours:.1f}x",
    ]


def main():
    warnings.simplefilter("ignore")
    quick = "--quick" in sys.argv
    header = ["Data", "k", "Removed", "Error ratio", "Eigenvalues off by", "fewdims", "statsmodels", "Ratio"]
    rows = (
        [name, k, f"{share:.0%}", *compare(data, k, share, 0.01 if quick else 0.5)]
        for name, data, k in cases(quick)
        for share in (0.1, 0.25, 0.4)
    )
    harness.print_table(header, rows)


if __name__ == "__main__":
    main()
