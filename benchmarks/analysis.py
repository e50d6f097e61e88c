"""The analysis beside prince, the report beside a bare fit, and the report's size and opening time.

python benchmarks/analysis.py [--quick]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, print_table, seconds, synthetic

import fewdims

WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
TABLES = ["scores", "loadings", "variable_contributions", "variable_cos2", "row_contributions", "row_cos2"]
BARE_FIT = """
import sys, pandas
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
PCA().fit(scale(pandas.read_csv(sys.argv[1]).select_dtypes("number")))
"""


def compare(job, peer, ours, theirs, budget):
    (mine, _), (other, _) = best_time(ours, budget), best_time(theirs, budget)
    return [job, seconds(mine), peer, seconds(other), f"{other / mine:.1f}"]


def tables(quick, _):
    import prince

    frame = pd.DataFrame(synthetic(10_000 if quick else 100_000, 100)).add_prefix("x")

    def ours():
        analysis = fewdims.analyze(frame, 10, scale=True)
        return [getattr(analysis, name) for name in TABLES]

    def theirs():
        fitted = prince.PCA(n_components=10, random_state=0).fit(frame)
        by_row = (
            fitted.row_coordinates(frame),
            fitted.row_contributions_,
            fitted.row_cosine_similarities(frame),
        )
        return (
            by_row,
            fitted.column_coordinates_,
            fitted.column_contributions_,
            fitted.column_cosine_similarities_,
        )

    return compare(f"Six tables, {len(frame):,} × 100, k = 10", "prince", ours, theirs, 0.1 if quick else 3)


def command(quick, folder):
    def run(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    ours = run("-m", "fewdims", "fit", WINE, "--scale", "--report", folder / "wine.html")
    return compare(
        "Wine with its report",
        "pandas and scikit-learn, fit only",
        ours,
        run("-c", BARE_FIT, WINE),
        0.1 if quick else 5,
    )


def rules(quick, _):
    from sklearn.decomposition import PCA

    data = synthetic(2_000, 50) if quick else synthetic(20_000, 300)
    job = f'"mle", {data.shape[0]:,} × {data.shape[1]}'
    return compare(
        job,
        "scikit-learn",
        lambda: fewdims.fit(data, "mle"),
        lambda: PCA("mle").fit(data),
        0.1 if quick else 1,
    )


def opening_time(path):
    """Seconds until every figure is drawn and a frame is painted, in a browser that has just started."""
    from playwright.sync_api import sync_playwright

    painted = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri(), wait_until="commit")
        page.wait_for_function("() => document.body?.ariaBusy === 'false'")
        return page.evaluate(painted) / 1000


def reports(quick, folder):
    for shape in [(20_000, 20)] if quick else [(1_000_000, 20), (100_000, 40), (500, 20_000)]:
        np.save(folder / "data.npy", synthetic(*shape, decay=2.0))
        path = folder / "report.html"
        written, _ = best_time(lambda path=path: fewdims.analyze(folder / "data.npy", 10).to_html(path), 0.1)
        opened = "no browser"
        if shutil.which("chromium"):
            opened = seconds(min(opening_time(path) for _ in range(1 if quick else 3)))
        yield [
            f"{shape[0]:,} × {shape[1]:,}",
            seconds(written),
            f"{path.stat().st_size / 1e6:.1f} MB",
            opened,
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        peers = [part(quick, Path(scratch)) for part in (tables, command, rules)]
        print_table(["Job", "fewdims", "Peer", "Peer's time", "Peer's time / ours"], peers)
        print()
        header = ["Report, k = 10", "Fit and write", "Size", "Drawn in"]
        print_table(header, list(reports(quick, Path(scratch))))
