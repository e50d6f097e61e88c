"""Robust fits: planted outliers, real tables, and the time beside R's rrcov.

python benchmarks/robust.py planted [--seeds N] [--distance D] [--gaps SHARE] [--scale] [--auto]
python benchmarks/robust.py corpus [--every N]
python benchmarks/robust.py time
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from harness import SHARED, best_time, print_table, seconds

import fewdims

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from contamination import KINDS, angle, planted

SHAPES = [(40, 6, 2), (200, 10, 2), (3000, 40, 5), (40, 300, 2), (150, 1000, 4)]
SHARES = (0, 0.05, 0.15, 0.25)
RRCOV = """
x <- matrix(readBin(commandArgs(TRUE)[1], "double", 2e6), ncol = 100, byrow = TRUE)
suppressMessages(library(rrcov))
cat(system.time(PcaHubert(x, k = 5))[["elapsed"]])
"""


def trial(kind, shape, share, seed, arguments):
    """The shares of bad rows kept and of good rows left out, and the angle to the fit of the good rows."""
    data, _, bad = planted(kind, *shape, share, arguments.distance, seed)
    data[np.random.default_rng([seed, 1]).random(data.shape) < arguments.gaps] = np.nan
    options = {"scale": arguments.scale}
    model = fewdims.fit(data, "auto" if arguments.auto else shape[2], robust=True, **options)
    out = np.isin(np.arange(len(data)), model.diagnostics.left_out)
    turned = angle(model.axes, fewdims.fit(data[~bad], model.n_components, **options).axes)
    return (~out[bad]).sum() / max(bad.sum(), 1), out[~bad].mean(), turned


def planted_rows(arguments):
    for shape in SHAPES:
        cases = product(KINDS, SHARES, range(arguments.seeds))
        kept, lost, turned = np.array(
            [trial(kind, shape, share, seed, arguments) for seed, (kind, share, _) in enumerate(cases)]
        ).T
        yield (
            "{:,} × {:,}, k = {}".format(*shape),
            len(kept),
            f"{kept.mean():.2%}",
            f"{lost.mean():.2%} ({lost.max():.1%})",
            f"{np.median(turned):.1f}° ({(turned > 10).sum()})",
        )


def corpus_rows(every):
    for scale in (False, True):
        shares, outcomes = [], Counter()
        with zipfile.ZipFile(SHARED / "corpus.zip") as corpus, tempfile.TemporaryDirectory() as folder:
            for name in corpus.namelist()[::every]:
                path = corpus.extract(name, folder)
                try:
                    analysis = fewdims.analyze(path, scale=scale)
                except fewdims.FewdimsError:
                    continue
                if (check := analysis.robust_check) is None:
                    continue
                robust = fewdims.fit(path, "auto", scale=scale, robust=True)
                assert sorted(check.left_out) == list(robust.diagnostics.left_out), name
                assert robust.n_samples + len(check.left_out) == analysis.model.n_samples, name
                shares.append(len(check.left_out) / analysis.model.n_samples)
                outcomes["hidden"] += bool(np.isin(check.apart, check.hidden).any())
        yield scale, len(shares), f"{np.median(shares):.1%}", f"{max(shares):.1%}", outcomes["hidden"]


def time_rows():
    for rows in (20_000, 200_000, 1_000_000):
        data, peer = planted("shifted", rows, 100, 5, 0.1, 2, 0)[0], ""
        ours = best_time(lambda data=data: fewdims.fit(data, 5, robust=True), least=2)[0]
        if rows == 20_000 and shutil.which("Rscript"):
            with tempfile.NamedTemporaryFile() as file:
                data.tofile(file.name)
                theirs = float(
                    subprocess.check_output(["Rscript", "-e", RRCOV.strip().replace("\n", "; "), file.name])
                )
            peer = f"{seconds(theirs)} ({theirs / ours:.0f}x)"
        yield (
            f"{rows:,} × 100",
            seconds(ours),
            seconds(best_time(lambda data=data: fewdims.fit(data, 5))[0]),
            peer,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["planted", "corpus", "time"])
    parser.add_argument("--seeds", type=int, default=5, help="for each kind and share of outliers")
    parser.add_argument("--distance", type=float, default=1, help="1 is about twice the good rows' limit")
    parser.add_argument("--gaps", type=float, default=0)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--auto", action="store_true")
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.job == "planted":
        header = [
            "Data",
            "Fits",
            "Bad rows kept",
            "Good rows left out (most)",
            "Median angle (fits over 10°)",
        ]
        print_table(header, planted_rows(arguments))
    elif arguments.job == "corpus":
        header = ["Scaled", "Tables", "Median left out", "Most left out", "Said to have hidden outliers"]
        print_table(header, corpus_rows(arguments.every))
    else:
        print_table(["Data, k = 5", "Robust", "Ordinary", "rrcov::PcaHubert"], time_rows())
