"""Each feature through each interface, beside what a user would otherwise run, on a small and a large input.

"Growth" is the time and the extra memory on the large input over those on a tenth of its rows.

python benchmarks/sweep.py [--quick] [--only TEXT]
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import cached_property
from pathlib import Path

import harness
import joblib
import numpy as np
import pandas as pd
import polars as pl
from harness import best_time, seconds
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.multivariate.factor_rotation import rotate_factors
from statsmodels.multivariate.pca import PCA as StatsPCA

import fewdims

K = 6
FIT_SCRIPT = """
import sys, joblib, pandas
from sklearn.decomposition import PCA
joblib.dump(PCA(6).fit(pandas.read_parquet(sys.argv[1])), sys.argv[2])
"""
TRANSFORM_SCRIPT = """
import sys, joblib, pandas
scores = joblib.load(sys.argv[2]).transform(pandas.read_parquet(sys.argv[1]).to_numpy())
pandas.DataFrame(scores).to_csv(sys.argv[3], index=False)
"""


class Inputs:
    """One matrix, and what is derived from it on first use."""

    def __init__(self, n, d, folder):
        self.x = harness.synthetic(n, d, seed=11, decay=1.5)
        self.folder = folder
        self.model, self.ours, self.theirs = (
            fewdims.fit(self.x, K),
            fewdims.PCA(K).fit(self.x),
            PCA(K).fit(self.x),
        )
        self.scores = self.theirs.transform(self.x)

    @cached_property
    def frame(self):
        return pd.DataFrame(self.x).add_prefix("x")

    @cached_property
    def parquet(self):
        self.frame.to_parquet(path := self.folder / f"{len(self.x)}.parquet")
        return path

    @cached_property
    def saved(self):
        paths = self.folder / f"{len(self.x)}.fewdims", self.folder / f"{len(self.x)}.joblib"
        self.model.save(paths[0])
        joblib.dump(self.theirs, paths[1])
        return paths

    def sparse(self, kind):
        return harness.synthetic_sparse(len(self.x) // 4, 10 * self.x.shape[1], 0.03, seed=11).asformat(kind)


def fitting(data, k=K, peer_k=K):
    return lambda: fewdims.PCA(k).fit(data), lambda: PCA(peer_k).fit(data)


def applying(ours, theirs, method, *data):
    return lambda: getattr(ours, method)(*data), lambda: getattr(theirs, method)(*data)


def transforming(data):
    return applying(fewdims.PCA(K).fit(data), PCA(K).fit(data), "transform", data)


def horn(data):
    noise = np.random.default_rng(0).standard_normal(data.shape)
    return PCA().fit(data), PCA().fit(noise)  # a single draw, where tools take 20 or more


def gaps(given):
    data = given.x[: max(300, len(given.x) // 20)].copy()
    data[np.random.default_rng(0).random(data.shape) < 0.05] = np.nan
    return (
        lambda: fewdims.fit(data, K).impute(data),
        lambda: StatsPCA(data, ncomp=K, standardize=False, missing="fill-em"),
    )


def weighted(given):
    weights = np.random.default_rng(0).uniform(1, 3, len(given.x))
    return (
        lambda: fewdims.fit(given.x, K, weights=weights),
        lambda: np.linalg.eigh(np.cov(given.x.T, aweights=weights)),
    )


def batches(given):
    parts = np.array_split(given.x, max(3, len(given.x) // 5000))

    def feed(estimator):
        for part in parts:
            estimator.partial_fit(part)
        return estimator.components_

    return lambda: feed(fewdims.PCA(K)), lambda: feed(IncrementalPCA(K))


def their_errors(fitted, data):
    return np.square(data - fitted.inverse_transform(fitted.transform(data))).sum(axis=1)


def their_rotation(data):
    fitted = PCA(K, whiten=True).fit(data)
    turn = rotate_factors(fitted.components_.T * np.sqrt(fitted.explained_variance_), "varimax")[1]
    return pd.DataFrame(fitted.transform(data) @ turn)


def their_outliers(data):
    fitted = PCA(K).fit(data)
    t2 = np.square(fitted.transform(data)) @ (1 / fitted.explained_variance_)
    return pd.DataFrame({"t2": t2, "spe": their_errors(fitted, data)})


def process(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def importing(line, call):
    return process("-c", f"import numpy; {line}; {call}(numpy.eye(9))")


def command_fit(given):
    return (
        process("-m", "fewdims", "fit", given.parquet, "-k", K, "--model", given.folder / "m"),
        process("-c", FIT_SCRIPT, given.parquet, given.folder / "j"),
    )


def command_transform(given):
    output = given.folder / "scores.csv"
    return (
        process("-m", "fewdims", "transform", given.saved[0], given.parquet, "-o", output),
        process("-c", TRANSFORM_SCRIPT, given.parquet, given.saved[1], output),
    )


# name: from the inputs to our call and the peer's. The peer is scikit-learn unless the name says otherwise.
CASES = {
    "`fit`": lambda g: (lambda: fewdims.fit(g.x, K), lambda: PCA(K).fit(g.x)),
    "`PCA.fit`": lambda g: fitting(g.x),
    "`PCA.fit_transform`": lambda g: applying(fewdims.PCA(K), PCA(K), "fit_transform", g.x),
    "`PCA.fit`, scaled": lambda g: applying(
        fewdims.PCA(K, scale=True), make_pipeline(StandardScaler(), PCA(K)), "fit", g.x
    ),
    "`PCA.fit`, pandas": lambda g: fitting(g.frame),
    "`fit`, pandas": lambda g: (lambda: fewdims.fit(g.frame, K), lambda: PCA(K).fit(g.frame)),
    "`PCA.fit`, Polars": lambda g: fitting(pl.from_pandas(g.frame)),
    "`PCA.fit`, Fortran order": lambda g: fitting(np.asfortranarray(g.x)),
    "`PCA.fit`, float32": lambda g: fitting(g.x.astype(np.float32)),
    "`PCA.fit`, float16": lambda g: fitting(g.x.astype(np.float16)),
    "`PCA.fit`, CSR": lambda g: fitting(g.sparse("csr")),
    "`PCA.fit`, CSC": lambda g: fitting(g.sparse("csc")),
    "`PCA.partial_fit`": batches,
    "k = 0.9": lambda g: fitting(g.x, 0.9, 0.9),
    "k = mle": lambda g: fitting(g.x, "mle", "mle"),
    "k = kaiser": lambda g: fitting(g.x, "kaiser", None),
    "k = broken-stick": lambda g: fitting(g.x, "broken-stick", None),
    "k = gavish-donoho": lambda g: fitting(g.x, "gavish-donoho", None),
    "k = parallel": lambda g: (fitting(g.x, "parallel")[0], lambda: horn(g.x)),
    "k = auto": lambda g: (fitting(g.x, "auto")[0], lambda: horn(g.x)),
    "k = cv": lambda g: (fitting(g.x, "cv")[0], lambda: cross_val_score(PCA(K), g.x)),
    "gaps (statsmodels)": gaps,
    "weights (NumPy)": weighted,
    "`covariance` (NumPy)": lambda g: (lambda: fewdims.covariance(g.x), lambda: np.cov(g.x.T)),
    "`Model.transform`, one row": lambda g: applying(g.model, g.theirs, "transform", g.x[:1]),
    "`PCA.transform`, one row": lambda g: applying(g.ours, g.theirs, "transform", g.x[:1]),
    "`Model.transform`": lambda g: applying(g.model, g.theirs, "transform", g.x),
    "`PCA.transform`": lambda g: applying(g.ours, g.theirs, "transform", g.x),
    "`PCA.transform`, pandas": lambda g: transforming(g.frame),
    "`PCA.transform`, Polars": lambda g: transforming(pl.from_pandas(g.frame)),
    "`PCA.transform`, float16": lambda g: transforming(g.x.astype(np.float16)),
    "`PCA.transform`, CSR": lambda g: transforming(g.sparse("csr")),
    "`PCA.transform`, CSC": lambda g: transforming(g.sparse("csc")),
    "`PCA.inverse_transform`": lambda g: applying(g.ours, g.theirs, "inverse_transform", g.scores),
    "`PCA.score`": lambda g: applying(g.ours, g.theirs, "score", g.x),
    "`PCA.get_precision`": lambda g: applying(g.ours, g.theirs, "get_precision"),
    "`reconstruction_error`": lambda g: (
        lambda: g.model.reconstruction_error(g.x),
        lambda: their_errors(g.theirs, g.x),
    ),
    "rotated scores (with statsmodels)": lambda g: (
        lambda: fewdims.analyze(g.x, K, rotation="varimax").scores,
        lambda: their_rotation(g.x),
    ),
    "outliers": lambda g: (lambda: fewdims.analyze(g.x, K).outliers(), lambda: their_outliers(g.x)),
    "`save` (joblib)": lambda g: (
        lambda: g.model.save(g.saved[0]),
        lambda: joblib.dump(g.theirs, g.saved[1]),
    ),
    "`load` (joblib)": lambda g: (lambda: fewdims.load(g.saved[0]), lambda: joblib.load(g.saved[1])),
    "process: import, `fit`": lambda _: (
        importing("import fewdims", "fewdims.fit"),
        importing("from sklearn.decomposition import PCA", "PCA().fit"),
    ),
    "process: import, `PCA.fit`": lambda _: (
        importing("from fewdims import PCA", "PCA().fit"),
        importing("from sklearn.decomposition import PCA", "PCA().fit"),
    ),
    "process: `fewdims fit`": command_fit,
    "process: `fewdims transform`": command_transform,
}


def row(name, small, tenth, large, budget):
    cells = [name]
    runs = 1 if not budget else 2 if "process" in name else 4  # the first two pay for untouched memory
    for given in (small, large):
        calls = CASES[name](given)
        ours, theirs = (best_time(call, budget, runs)[0] for call in calls)
        cells += [seconds(ours), f"{theirs / ours:.1f}x"]
    shorter = CASES[name](tenth)[0]
    memory = harness.extra_memory(calls[0]) / harness.extra_memory(shorter)
    return [*cells, f"{ours / best_time(shorter, budget, runs)[0]:.1f}, {memory:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    n, d, budget = (4000, 20, 0) if arguments.quick else (2_000_000, 40, 0.25)
    names = [name for name in CASES if arguments.only in name and not (arguments.quick and "process" in name)]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [Inputs(*shape, Path(scratch)) for shape in ((340, 17), (n // 10, d), (n, d))]
        header = ["Case", "340 × 17", "Ratio", f"{n:,} × {d}", "Ratio", "Growth"]
        harness.print_table(header, (row(name, *inputs, budget) for name in names))


if __name__ == "__main__":
    main()
