"""Preparing inside the fit, beside prince's FAMD and beside each step done by hand before scikit-learn.

python benchmarks/preparing.py [--quick]
"""

import sys

import numpy as np
import pandas as pd
from harness import best_time, print_table, seconds, synthetic
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import fewdims

K = 10
HEADER = ["fewdims", "Peer", "Speed-up", "Eigenvalues differ by"]


def total(x):
    sums = x.sum(axis=1, keepdims=True)
    return x * (np.median(sums) / sums)


def clr(x):
    logs = np.log(x)
    return logs - logs.mean(axis=1, keepdims=True)


def steps(width):
    weights = np.linspace(1, 2, width)
    return [
        ({"prepare": "log"}, np.log),
        ({"prepare": "log1p"}, np.log1p),
        ({"prepare": "sqrt"}, np.sqrt),
        ({"prepare": "total"}, total),
        ({"prepare": "clr"}, clr),
        ({"prepare": "snv"}, lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, ddof=1, keepdims=True)),
        ({"prepare": "derivative1"}, lambda x: savgol_filter(x, 11, 2, deriv=1)),
        ({"scale": "pareto"}, lambda x: x / np.sqrt(x.std(axis=0, ddof=1))),
        ({"scale": "binomial"}, lambda x: x / np.sqrt((mean := x.mean(axis=0)) * (1 - mean / 2))),
        ({"scale": True, "clip": 3, "ddof": 0}, lambda x: StandardScaler().fit_transform(x).clip(-3, 3)),
        ({"column_weights": weights}, lambda x: x * np.sqrt(weights)),
        ({"top": width // 4}, lambda x: x[:, np.argsort(-x.var(axis=0))[: width // 4]]),
    ]


def mixed(rows):
    rng, numbers = np.random.default_rng(0), synthetic(rows, 20)
    words = np.array(["north", "south", "east", "west", "centre"])
    frame = pd.DataFrame(numbers, columns=[f"x{at}" for at in range(20)])
    for at in range(10):
        noisy = numbers[:, at] + numbers[:, at].std() * rng.standard_normal(rows)
        frame[f"c{at}"] = words[np.digitize(noisy, np.quantile(noisy, [0.1, 0.3, 0.6, 0.8]))]
    return frame


def line(title, ours, theirs, their_variances, budget):
    (mine, model), (other, peer) = best_time(ours, budget), best_time(theirs, budget)
    shares = model.explained_variance / model.explained_variance[0]
    difference = np.abs(shares * their_variances(peer)[0] / their_variances(peer) - 1).max()
    return [title, seconds(mine), seconds(other), f"{other / mine:.1f}x", f"{difference:.0e}"]


def main():
    rows, budget = (2000, 0.01) if "--quick" in sys.argv else (200_000, 1.5)
    for shape in ((rows, 200), (5 * rows, 40)):
        print_table([f"{shape[0]:,} × {shape[1]}, k = {K}", *HEADER], step_lines(shape, budget))
        print()
    try:
        from prince import FAMD
    except ImportError:
        print("prince is not installed, so categories are left out.")
        return
    frame = mixed(rows)
    categories = line(
        "20 numbers and 10 categories, beside prince's randomised FAMD",
        lambda: fewdims.fit(frame, K, categorical="c*", scale=True),
        lambda: FAMD(n_components=K, random_state=0).fit(frame),
        lambda peer: peer.eigenvalues_,
        budget,
    )
    print_table([f"{rows:,} rows, k = {K}", *HEADER], [categories])


def step_lines(shape, budget):
    x = synthetic(*shape)
    x = 2 / (1 + np.exp(-(x - x.mean()) / x.std()))  # between 0 and 2, which suits every step
    return [
        line(
            ", ".join(f"{key}={value}" if np.ndim(value) == 0 else key for key, value in options.items()),
            lambda options=options: fewdims.fit(x, K, **options),
            lambda by_hand=by_hand: PCA(K).fit(by_hand(x)),
            lambda peer: peer.explained_variance_,
            budget,
        )
        for options, by_hand in steps(x.shape[1])
    ]


if __name__ == "__main__":
    main()
