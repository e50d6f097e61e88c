"""Whole processes on files: `fewdims` against pandas or Polars with scikit-learn. Needs Linux or macOS.

python benchmarks/files.py            time and peak memory beside the peers
python benchmarks/files.py --large    peak memory on ten times the rows (10 GB of disk) and on a wide file
python benchmarks/files.py --quick    both, on small files
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness import print_table, seconds, synthetic

K = 10
FEWDIMS = [sys.executable, "-m", "fewdims"]
PEER = """
import json, sys, {library}
from sklearn.decomposition import PCA
table = {library}.read_{kind}(sys.argv[1]).to_numpy()
print(json.dumps({{"explained_variance": PCA({k}).fit(table).explained_variance_.tolist()}}))
"""


def write_file(path, n_rows, n_columns, copies):
    import polars as pl
    from pyarrow.parquet import ParquetWriter

    values = synthetic(n_rows, n_columns).round(7)
    if path.suffix == ".npy":
        np.save(path, values)
        return
    frame = pl.DataFrame(values, schema=[f"x{at}" for at in range(n_columns)], orient="row")
    if path.suffix == ".csv":
        with path.open("wb") as file:
            for copy in range(copies):
                frame.write_csv(file, include_header=copy == 0)
    else:
        with ParquetWriter(path, frame.to_arrow().schema) as writer:  # with the settings that pandas uses
            for _ in range(copies):
                writer.write_table(frame.to_arrow())


def make(path, n_rows, n_columns, copies=1):
    """In another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_file, path, n_rows, n_columns, copies).result()
    os.sync()
    return path


def measure(command):
    """Seconds, peak resident megabytes, and what was printed."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {command}")
    return (
        time.perf_counter() - start,
        usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        output,
    )


def compare(path, title, repeats):
    commands = [[*FEWDIMS, "fit", path, "-k", str(K), "--json"]] + [
        [sys.executable, "-c", PEER.format(library=library, kind=path.suffix[1:], k=K), path]
        for library in ("pandas", "polars")
    ]
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    ours, *peers = (min(runs) for runs in zip(*rounds, strict=True))
    variances = [json.loads(run[2])["explained_variance"] for run in (ours, peers[0])]
    np.testing.assert_allclose(*variances, rtol=1e-6)
    cells = [f"{seconds(run[0])}, {run[1]:,.0f} MB" for run in (ours, *peers)]
    return [title, *cells, *(f"{run[0] / ours[0]:.1f}x" for run in peers)]


def footprint(path, title):
    model, scores = path.with_name("model.fewdims"), path.with_name("scores.parquet")
    runs = [
        measure([*FEWDIMS, "fit", path, "-k", str(K), "--model", model]),
        measure([*FEWDIMS, "transform", model, path, "-o", scores]),
    ]
    size = f"{path.stat().st_size / 1e9:.2f} GB"
    path.unlink()
    return [title, size, *(f"{seconds(run[0])}, {run[1]:,.0f} MB" for run in runs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    n_rows, wide, repeats = (2000, (50, 2000), 1) if arguments.quick else (1_000_000, (600, 200_000), 2)
    kinds = {"csv": "CSV"} if arguments.quick else {"csv": "CSV", "parquet": "Parquet"}
    folder = Path(tempfile.mkdtemp())
    try:
        if not arguments.large:
            cases = [(kind, n_rows, 100, repeats) for kind in kinds] + [("csv", 200, 12, 5)] * (repeats > 1)
            rows = [
                compare(make(folder / f"x.{kind}", n, d), f"{kinds[kind]}, {n:,} × {d}", runs)
                for kind, n, d, runs in cases
            ]
            print_table(["File", "fewdims", "pandas", "Polars", "Against pandas", "Against Polars"], rows)
        if arguments.large or arguments.quick:
            rows = [
                footprint(
                    make(folder / f"x.{kind}", n_rows, 100, copies), f"{name}, {copies * n_rows:,} × 100"
                )
                for kind, name in kinds.items()
                for copies in ((1,) if arguments.quick else (1, 10))
            ]
            rows.append(footprint(make(folder / "x.npy", *wide), f".npy, {wide[0]:,} × {wide[1]:,}"))
            print_table(["File", "Size", "fit --model", "transform"], rows)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
