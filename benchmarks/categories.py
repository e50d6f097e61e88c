"""FAMD of every public table that has categories, against its definition in pandas and NumPy.

python benchmarks/categories.py [N]     (every Nth table)
"""

import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
from harness import SHARED

import fewdims


def by_definition(numbers, words):
    ones = pd.get_dummies(words).to_numpy(float)
    x = np.hstack([numbers / numbers.std(ddof=0), ones / np.sqrt(ones.mean(axis=0))])
    return np.linalg.svd(x - x.mean(axis=0), compute_uv=False) ** 2 / len(x)


def main():
    warnings.simplefilter("ignore")
    worst, count = 0.0, 0
    with zipfile.ZipFile(SHARED / "corpus.zip") as corpus:
        for name in [name for name in corpus.namelist() if name.endswith(".csv")][:: int([*sys.argv, 1][1])]:
            frame = pd.read_csv(corpus.open(name), index_col=0, na_values=["?", "-", ".", "--"]).head(3000)
            numbers = [each for each in frame.select_dtypes("number") if frame[each].nunique() > 2]
            words = [
                each
                for each in frame.select_dtypes(exclude=["number", "bool"])
                if 1 < frame[each].nunique() <= 12
            ]
            frame = frame[numbers + words].reset_index(drop=True)
            complete = frame.dropna()
            if not words or len(complete) < 10 or complete.nunique().min() < 2:
                continue
            options = {"columns": numbers + words, "categorical": words, "scale": True}
            found = fewdims.fit(frame, missing="drop", **options).explained_variance
            expected = by_definition(complete[numbers], complete[words])
            error = np.abs(found[: len(expected)] - expected).max() / expected[0]
            filled = fewdims.fit(frame, 2, **options).impute(frame).dropna(how="all")
            if error > 1e-10 or filled.isna().any(axis=None):
                print(f"{name}: error {error:.0e}, {filled.isna().sum().sum()} cells left empty")
            worst, count = max(worst, error), count + 1
    print(f"{count} tables; the eigenvalues differ by at most {worst:.0e} of the largest.")


if __name__ == "__main__":
    main()
