"""PyTorch tensors, beside `torch.linalg.svd`, `torch.pca_lowrank` and scikit-learn's array API mode.

On a GPU the longer side of each workload is ten times as long. Without one, CPU tensors are used.

python benchmarks/devices.py [--quick]
"""

import os
import sys
import warnings

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's array API mode needs it before SciPy is imported

import harness
import numpy as np
import sklearn
import torch
from harness import best_time, seconds
from sklearn.decomposition import PCA

import fewdims

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORKLOADS = [
    (2_000_000, 50, np.float64, 10),
    (60_000, 784, np.float64, 50),
    (200_000, 768, np.float32, 128),
    (50_000, 1536, np.float32, 256),
    (500, 100_000, np.float64, 20),
    (10_000, 5000, np.float64, 20),
    (3000, 2000, np.float64, 2000),
]


def contenders(data, k):
    def by_sklearn(solver):
        with sklearn.config_context(array_api_dispatch=True):
            estimator = PCA(k, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
            return estimator.fit(data).singular_values_

    yield "fewdims", lambda: fewdims.fit(data, k).singular_values
    yield "svd", lambda: torch.linalg.svd(data - data.mean(0), full_matrices=False)[1][:k]
    yield "pca_lowrank", lambda: torch.pca_lowrank(data, k)[1]
    yield "default", lambda: by_sklearn("auto")
    if data.shape[1] <= 10_000:
        yield "covariance_eigh", lambda: by_sklearn("covariance_eigh")


def measure(n, d, dtype, k, budget):
    data = harness.synthetic(n, d, dtype)
    exact, tensor = harness.exact_singular_values(data), torch.from_numpy(data).to(DEVICE)
    results = {}
    for name, call in contenders(tensor, k):
        time, found = best_time(lambda call=call: call().cpu().numpy(), budget)
        results[name] = (time, *harness.accuracy(found, exact, dtype == np.float32))
    return results


def main():
    warnings.simplefilter("ignore")
    quick, stretch = "--quick" in sys.argv, 1 if DEVICE == "cpu" else 10
    names, ratios = ["fewdims", "svd", "pca_lowrank", "default", "covariance_eigh"], []

    def row(n, d, dtype, k):
        n, d = (n * stretch, d) if n > d else (n, d * stretch)
        results = measure(n, d, dtype, k, 0 if quick else 1.5)
        cells = {name: f"{seconds(time)} ({error:.0e})" for name, (time, error, _) in results.items()}
        time, _, accurate = results.pop("fewdims")
        assert accurate, "fewdims missed the contract"
        # Where no peer is accurate, the most nearly accurate one stands in.
        best = min(results.values(), key=lambda peer: (0, peer[0]) if peer[2] else (1, peer[1]))
        ratios.append(best[0] / time)
        case = f"{n:,} × {d:,} {dtype.__name__}, k = {k:,}"
        return [case, *(cells.get(name, "") for name in names), f"{ratios[-1]:.1f}x"]

    header = [
        f"Workload ({DEVICE})",
        "fewdims",
        "`linalg.svd`",
        "`pca_lowrank`",
        "scikit-learn",
        "its `covariance_eigh`",
    ]
    workloads = [(3000, 60, np.float32, 5)] if quick else WORKLOADS
    harness.print_table([*header, "Ratio"], (row(*workload) for workload in workloads))
    print(f"\nGeometric mean: {harness.geometric_mean(ratios):.1f}x the fastest accurate peer")


if __name__ == "__main__":
    main()
