"""Batches beside `IncrementalPCA`, and Dask arrays beside dask-ml on a cluster of worker processes.

python benchmarks/batches.py [--quick]
"""

import sys
import warnings

import dask.array as da
import harness
import numpy as np
from dask_ml.decomposition import PCA as DaskPCA
from distributed import Client, wait
from harness import best_time, seconds
from sklearn.decomposition import IncrementalPCA

import fewdims


def timed(call, data, budget):
    time, found = best_time(call, budget, 2 if budget else 1)
    return time, harness.accuracy(found, harness.exact_singular_values(data), False)[0]


def row(case, peer, ours, theirs):
    cells = (f"{seconds(time)} ({error:.0e})" for time, error in (ours, theirs))
    return [case, next(cells), peer, next(cells), f"{theirs[0] / ours[0]:.1f}x"]


def in_batches(quick):
    data = None if quick else harness.fashion_mnist()
    name, data = ("Synthetic", harness.synthetic(4000, 100)) if data is None else ("Fashion-MNIST", data)
    for size in (5 * data.shape[1], 500):  # the first is IncrementalPCA's default

        def feed(estimator, size=size):
            for start in range(0, len(data), size):
                estimator.partial_fit(data[start : start + size])
            return estimator.singular_values_

        ours = timed(lambda: feed(fewdims.PCA(50)), data, 0 if quick else 2)
        theirs = timed(lambda: feed(IncrementalPCA(50)), data, 0)
        yield row(f"{name} in batches of {size:,}, k = 50", "`IncrementalPCA`", ours, theirs)


def on_cluster(data, workers, calls, budget):
    """Time each call on eight blocks that are already in the workers' memory."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=workers, **options) as client:
        blocks = np.array_split(data, 8)
        homes = list(client.nthreads()) * 8
        held = [client.scatter(block, workers=home) for block, home in zip(blocks, homes, strict=False)]
        wait(held)
        lazy = da.concatenate(
            [da.from_delayed(h, b.shape, b.dtype) for h, b in zip(held, blocks, strict=True)]
        )
        return [timed(lambda call=call: call().fit(lazy).singular_values_, data, budget) for call in calls]


def with_dask(quick):
    n, budget = (20_000, 0) if quick else (1_000_000, 3)
    data, case = harness.synthetic(n, 100), f"{n:,} × 100 on two workers, k = 10"
    calls = [
        lambda: fewdims.PCA(10),
        lambda: DaskPCA(10, svd_solver="full"),
        lambda: DaskPCA(10, random_state=0),
    ]
    ours, accurate, default = on_cluster(data, 2, calls, budget)
    yield row(case, 'dask-ml, `"full"`', ours, accurate)
    yield row(case, "dask-ml, default", ours, default)
    yield row(case, "fewdims on one worker", ours, *on_cluster(data, 1, calls[:1], budget))


def main():
    warnings.simplefilter("ignore")
    quick = "--quick" in sys.argv
    header = ["Case", "fewdims (error)", "Peer", "Its time (error)", "Ratio"]
    harness.print_table(header, (cells for part in (in_batches, with_dask) for cells in part(quick)))


if __name__ == "__main__":
    main()
