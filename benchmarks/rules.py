"""Every rule for k over a zip of CSV tables: does an added constant, copied or total column move it?

python benchmarks/rules.py ../shared/data/corpus.zip [EVERY]
"""

import sys
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fewdims
from fewdims.rules import RULES

MOST_ROWS, MOST_COLUMNS = 2000, 100


def variants(data: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    return {
        "a constant": np.insert(data, 0, 3.0, axis=1),
        "a copy": np.column_stack([data, data[:, 0]]),
        "a total": np.column_stack([data, data.sum(axis=1)]),
    }


def main(path: str, every: str = "1") -> None:
    moved: Counter[tuple[str, str]] = Counter()
    fits = 0
    with zipfile.ZipFile(path) as corpus:
        for name in [name for name in corpus.namelist() if name.endswith(".csv")][:: int(every)]:
            frame = pd.read_csv(corpus.open(name), index_col=0, nrows=MOST_ROWS).select_dtypes("number")
            data = frame.iloc[:, :MOST_COLUMNS].dropna(axis=1, how="all").dropna().to_numpy(float)
            if len(data) < 10 or data.shape[1] < 3 or not np.isfinite(data).all():
                continue
            fits += 1
            for rule in RULES:
                plain = fewdims.fit(data, rule, scale=True).n_components
                for change, table in variants(data).items():
                    count = fewdims.fit(table, rule, scale=True).n_components
                    if abs(count - plain) > (change != "a constant"):
                        moved[rule, change] += 1
                        print(f"{name}, {rule}: {change} moves {plain} to {count}", file=sys.stderr)
    print(
        f"Of {fits} scaled tables, those that a constant moves at all, or a copy or a total by more than 1:"
    )
    for rule in RULES:
        print(f"{rule:14}", *(f"{change}: {moved[rule, change]:<4}" for change in variants(np.ones((1, 1)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
