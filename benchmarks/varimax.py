"""Varimax over a zip of CSV tables, for k from 2 to 8, against statsmodels' gradient projection.

python benchmarks/varimax.py [--every N] [--starts N] [--corpus ../shared/data/corpus.zip]
"""

import argparse
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ortho_group
from statsmodels.multivariate.factor_rotation import rotate_factors

import fewdims


def normalised(loadings):
    return loadings / np.linalg.norm(loadings, axis=1, keepdims=True)


def criterion(loadings):
    return (normalised(loadings) ** 2).var(axis=0).sum()


def peer(loadings, starts):
    """The criterion that statsmodels reaches from the unrotated loadings, and from random turns."""
    count = loadings.shape[1]
    turns = [np.eye(count), *(ortho_group.rvs(count, random_state=seed) for seed in range(starts))]
    return [criterion(rotate_factors(normalised(loadings) @ turn, "varimax")[0]) for turn in turns]


def tables(corpus, every):
    with zipfile.ZipFile(corpus) as archive:
        for name in archive.namelist()[::every]:
            frame = pd.read_csv(archive.open(name), index_col=0, low_memory=False).select_dtypes("number")
            frame = frame.loc[:, frame.isna().mean() < 0.3].dropna()
            yield name, frame.loc[:, frame.nunique() > 1].to_numpy(float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default=Path(__file__).parents[2] / "shared/data/corpus.zip")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--starts", type=int, default=5)
    arguments = parser.parse_args()
    cases = lower = above_one_start = 0
    for name, values in tables(arguments.corpus, arguments.every):
        for count in range(2, min(8, len(values) - 1, values.shape[1]) + 1):
            analysis = fewdims.analyze(values, count, scale=True, rotation="varimax")
            model, ours = analysis.model, criterion(analysis.loadings.to_numpy())
            theirs = peer(model.components.T * np.sqrt(model.explained_variance), arguments.starts)
            cases, above_one_start = cases + 1, above_one_start + (ours > theirs[0] + 1e-5)
            if ours < max(theirs) - 1e-6:
                lower += 1
                print(f"{name}, k = {count}: {ours:.7f}, and statsmodels {max(theirs):.7f}")
    print(
        f"{cases} rotations: {lower} below statsmodels' best, {above_one_start} above its usual single start."
    )
    sys.exit(bool(lower))
