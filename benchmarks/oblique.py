"""Promax and oblimin over a zip of CSV tables, for k from 2 to 6, against R's stats and GPArotation.

python benchmarks/oblique.py [--every N] [--unscaled] [--corpus ../shared/data/corpus.zip]

Needs Rscript with GPArotation. R starts once, from the unrotated loadings, so where it stops at a worse
optimum it is run again from ours, and must then stay there.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from varimax import criterion, tables

import fewdims

SCRIPT = """
for (path in Sys.glob(file.path(commandArgs(TRUE)[1], "*.in"))) {
  given <- as.matrix(read.table(path)); k <- ncol(given) / 3
  plain <- given[, 1:k]; simple <- given[, k + 1:k]; ours <- given[, 2 * k + 1:k]
  orthogonal <- varimax(plain, eps = 1e-14)$loadings[]
  oblimin <- function(start) GPArotation::oblimin(plain, Tmat = start, eps = 1e-7, maxit = 3000)$loadings[]
  oblique <- function(x) tryCatch(promax(x)$loadings[], error = function(e) x * NaN)
  found <- cbind(orthogonal, oblique(orthogonal), oblique(simple),
                 oblimin(diag(k)), oblimin(t(solve(qr.solve(plain, ours, tol = 1e-14)))))
  write.table(found, sub("in$", "out", path), row.names = FALSE, col.names = FALSE, na = "nan")
}
"""


def distance(ours, theirs):
    """The largest difference of two patterns, whatever the order and signs of their columns."""
    apart = [np.abs(ours[:, :, None] - sign * theirs[:, None, :]).max(axis=0) for sign in (1, -1)]
    return np.minimum(*apart).min(axis=1).max()


def quartimin(pattern):
    return ((pattern**2).sum(axis=1) ** 2).sum() - (pattern**4).sum()


def outcome(ours, single, restarted, better):
    if np.isnan(restarted).any():
        return "singular for R"
    if distance(ours, single) < 1e-3:
        return "the same"
    return (
        "a better optimum, which R confirms" if better and distance(ours, restarted) < 1e-3 else "DIFFERENT"
    )


def main(corpus, every, scale):
    cases, outcomes = [], Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name, values in tables(corpus, every):
            rank = np.linalg.matrix_rank(values - values.mean(axis=0)) if values.size else 0
            for count in range(2, min(6, rank) + 1):
                try:
                    found = [
                        fewdims.analyze(values, count, scale=scale, rotation=method).loadings.to_numpy()
                        for method in (None, "varimax", "oblimin", "promax")
                    ]
                except fewdims.FewdimsError as error:
                    print(f"{name}, k = {count}, is refused: {error}")
                    continue
                found = [each / np.abs(found[0]).max() for each in found]
                np.savetxt(f"{folder}/{len(cases)}.in", np.hstack(found[:3]))
                cases.append((f"{name}, k = {count}", *found[1:]))
        Path(folder, "rotate.R").write_text(SCRIPT)
        subprocess.run(["Rscript", f"{folder}/rotate.R", folder], check=True)
        for at, (name, simple, oblimin, promax) in enumerate(cases):
            orthogonal, *theirs = np.hsplit(np.loadtxt(f"{folder}/{at}.out"), 5)
            for method, result in (
                ("promax", outcome(promax, *theirs[:2], criterion(simple) > criterion(orthogonal) - 1e-9)),
                ("oblimin", outcome(oblimin, *theirs[2:], quartimin(oblimin) < quartimin(theirs[2]) + 1e-9)),
            ):
                outcomes[method, result] += 1
                if result == "DIFFERENT":
                    print(f"{name}: {method} differs")
    for (method, result), count in sorted(outcomes.items()):
        print(f"{method}: {count} of {len(cases)} are {result}")
    return any(result == "DIFFERENT" for _, result in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default=Path(__file__).parents[2] / "shared/data/corpus.zip")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--unscaled", action="store_true")
    arguments = parser.parse_args()
    sys.exit(main(arguments.corpus, arguments.every, not arguments.unscaled))
