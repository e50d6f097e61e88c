"""Time `fewdims.PCA(k).fit` beside its peers, with each one's error and peak extra memory.

python benchmarks/speed.py [--quick] [--only TEXT] [--first-call] [--embeddings FILE.npy] [--chart FILE.png]
"""

import argparse
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import harness
import numpy as np
from harness import SHARED, best_time, seconds, synthetic, synthetic_sparse
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_info

import fewdims
from fewdims.machine import jit
from fewdims.machine.threads import cores

F32 = np.float32
MATRICES = SHARED / "matrices"


def eight_bit(n, d):
    data = synthetic(n, d, F32)
    return np.clip((data - data.mean(axis=0)) * (40 / data.std(axis=0).mean()) + 128, 0, 255).astype(np.uint8)


def shared(name, load=np.load):
    return load(MATRICES / name) if MATRICES.is_dir() else None


# name: (data, k). The geometric means are over these.
WORKLOADS = {
    "150 × 4, k = 2": (partial(synthetic, 150, 4), 2),
    "2,000,000 × 50, k = 10": (partial(synthetic, 2_000_000, 50), 10),
    "Fashion-MNIST uint8, k = 50": (harness.fashion_mnist, 50),
    "60,000 × 784, k = 50": (partial(synthetic, 60_000, 784), 50),
    "200,000 × 768 float32, k = 128": (partial(synthetic, 200_000, 768, F32), 128),
    "50,000 × 1,536 float32, k = 256": (partial(synthetic, 50_000, 1536, F32), 256),
    "500 × 100,000, k = 20": (partial(synthetic, 500, 100_000), 20),
    "10,000 × 5,000, k = 20": (partial(synthetic, 10_000, 5000), 20),
    "20,000 × 10,000 float32, k = 50": (partial(synthetic, 20_000, 10_000, F32), 50),
    "5,000 × 3,000, 90%": (partial(synthetic, 5000, 3000), 0.9),
    "3,000 × 2,000, all": (partial(synthetic, 3000, 2000), None),
    "sparse 100,000 × 2,000, k = 50": (partial(synthetic_sparse, 100_000, 2000, 0.06), 50),
    "sparse 30,000 × 20,000, k = 50": (partial(synthetic_sparse, 30_000, 20_000, 0.06), 50),
}
OTHERS = {
    "150,000 × 896 float32, k = 96": (partial(synthetic, 150_000, 896, F32), 96),
    "40,000 × 1,280 float32, k = 200": (partial(synthetic, 40_000, 1280, F32), 200),
    "80,000 × 600, k = 30": (partial(synthetic, 80_000, 600), 30),
    "45,000 × 1,024 uint8, k = 40": (partial(eight_bit, 45_000, 1024), 40),
    "650 × 70,000, k = 15": (partial(synthetic, 650, 70_000), 15),
    "4,400 × 2,600, 85%": (partial(synthetic, 4400, 2600), 0.85),
    "3,400 × 1,800, all": (partial(synthetic, 3400, 1800), None),
    "sparse 2,000 × 300, 30,000 cells, k = 5": (partial(synthetic_sparse, 2000, 300, 0.05, float), 5),
    "sparse 4,000 × 1,500, 36,000 cells, k = 12": (partial(synthetic_sparse, 4000, 1500, 0.006, float), 12),
    "sparse 9,000 × 2,200, 160,000 cells, k = 20": (partial(synthetic_sparse, 9000, 2200, 0.008, float), 20),
    "sparse 12,000 × 4,000, 480,000 cells, k = 30": (partial(synthetic_sparse, 12_000, 4000, 0.01), 30),
    "Olivetti faces, k = 50": (partial(shared, "olivetti_faces.npy"), 50),
    "Indian Pines, k = 20": (
        partial(shared, "indian_pines_cube.npy", lambda f: np.load(f).reshape(-1, 200)),
        20,
    ),
    "20 Newsgroups counts, k = 50": (partial(shared, "newsgroups20_counts_csr.npz", sparse.load_npz), 50),
}
QUICK = {
    "3,000 × 60, k = 5": (partial(synthetic, 3000, 60), 5),
    "sparse 2,000 × 300, k = 5": (partial(synthetic_sparse, 2000, 300, 0.06), 5),
}


def propack(data, k):
    data = data if data.dtype.kind == "f" else data.astype(np.float64)
    mean = np.asarray(data.mean(axis=0)).ravel()
    centred = LinearOperator(
        data.shape,
        matvec=lambda v: data @ v.ravel() - mean @ v.ravel(),
        rmatvec=lambda u: data.T @ u.ravel() - mean * u.sum(),
        dtype=data.dtype,
    )
    return svds(
        centred,
        k,
        solver="propack",
        maxiter=min(*data.shape, 20 * k + 100),
        rng=0,
        return_singular_vectors="vh",
    )[1]


def peers(data, k):
    """Each peer that applies, leaving out those whose operation count alone rules them out."""
    n, d = data.shape
    solvers = ["auto"]
    if d <= 5000:
        solvers.append("covariance_eigh")
    if not sparse.issparse(data) and n * d * min(n, d) < 1.5e11:
        solvers.append("full")
    if isinstance(k, int):
        solvers += [] if sparse.issparse(data) else ["randomized", "arpack"]
        yield "PROPACK", lambda: propack(data, k)
    for solver in solvers:
        name = "scikit-learn" if solver == "auto" else f"scikit-learn {solver}"
        yield name, lambda solver=solver: PCA(k, svd_solver=solver, random_state=0).fit(data).singular_values_
    if (
        isinstance(k, int)
        and find_spec("faiss")
        and data.dtype == F32
        and not sparse.issparse(data)
        and d <= 5000
    ):
        yield "faiss", lambda: by_faiss(data, k)
    if isinstance(k, int) and find_spec("scranpy") and sparse.issparse(data):
        yield "scranpy", lambda: by_scranpy(data, k)
    if find_spec("sklearnex") and not sparse.issparse(data):
        from sklearnex.decomposition import PCA as IntelPCA

        yield "intelex", lambda: IntelPCA(k).fit(data).singular_values_
        if d <= 5000:
            yield (
                "intelex covariance_eigh",
                lambda: IntelPCA(k, svd_solver="covariance_eigh").fit(data).singular_values_,
            )


def by_faiss(data, k):
    import faiss

    pca = faiss.PCAMatrix(data.shape[1], k)
    pca.max_points_per_d = len(data)  # or it would subsample
    pca.train(data)
    return np.sqrt(faiss.vector_to_array(pca.eigenvalues)[:k])


def by_scranpy(data, k):
    import scranpy

    found = scranpy.run_pca(data.T, number=k, num_threads=cores())
    return np.sqrt(np.asarray(found["variance_explained"]) * (data.shape[0] - 1))


def reference(data, k):
    exact = harness.exact_singular_values(data)
    return np.sort(propack(data.astype(float), k))[::-1] if exact is None else exact


def whole_processes(data, k):
    """The time to start Python, load the data and fit: by the function, the estimator and scikit-learn."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.pickle"
        path.write_bytes(pickle.dumps(data, protocol=5))
        load = f"import pickle; data = pickle.load(open({str(path)!r}, 'rb'))"
        fits = [
            f"import fewdims; fewdims.fit(data, {k})",
            f"import fewdims; fewdims.PCA({k}).fit(data)",
            f"from sklearn.decomposition import PCA; PCA({k}).fit(data)",
        ]
        runs = (partial(subprocess.run, [sys.executable, "-c", f"{load}; {fit}"], check=True) for fit in fits)
        return [seconds(best_time(each, 1.5)[0]) for each in runs]


def run(name, data, k, budget):
    exact, results = reference(data, k), {}
    ours = ("fewdims", lambda: fewdims.PCA(k).fit(data).singular_values_)
    ours[1]()  # loads what it needs, as the imports above did for the peers
    print(f"\n{name}")
    for contender, call in (ours, *peers(data, k)):
        try:
            time, found = best_time(call, budget)
        except np.linalg.LinAlgError as error:
            print(f"  {contender:30} failed: {error}")
            continue
        error, accurate = harness.accuracy(found, exact, data.dtype == F32)
        memory = harness.extra_memory(call) if contender == "fewdims" else None
        results[contender] = time, error, accurate, memory
        megabytes = "" if memory is None else f"{memory / 1e6:8.1f} MB"
        verdict = "   " if accurate else "OFF"
        print(f"  {contender:30}{seconds(time):>10}  error {error:7.1e} {verdict}{megabytes}", flush=True)
    time, error, accurate, memory = results.pop("fewdims")
    assert accurate, "fewdims missed the contract"
    # Where no peer is accurate, the most nearly accurate one stands in.
    best = min(results, key=lambda peer: (0, results[peer][0]) if results[peer][2] else (1, results[peer][1]))
    default = results["scikit-learn"]
    best_name = best.removeprefix("scikit-learn ") + ("" if results[best][2] else " (none is accurate)")
    size = data.data.nbytes + data.indices.nbytes if sparse.issparse(data) else data.nbytes
    return {
        "ratios": (default[0] / time, results[best][0] / time),
        "row": [
            name,
            f"{seconds(time)} ({error:.0e})",
            f"{seconds(default[0])} ({default[1]:.0e})",
            f"{seconds(results[best][0])}, {best_name}",
            f"{results[best][0] / time:.1f}x",
            f"{(memory or 0) / 1e6:.0f} of {size / 1e6:.0f} MB",
        ],
    }


def chart(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.42 * len(results) + 1), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results))
    series = [("scikit-learn's default", "#bbbbbb"), ("the fastest accurate peer", "#0072b2")]
    for index, (label, colour) in enumerate(series):
        ratios = np.array([result["ratios"][index] for result in results])
        bars = axes.barh(
            places + 0.4 * index - 0.2, ratios - 1, 0.38, left=1, color=colour, label=f"against {label}"
        )
        axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    axes.set_yticks(places, [result["row"][0] for result in results], fontsize=9)
    axes.set(xscale="log", xlabel="times as fast (log scale)", ylim=(len(results) - 0.4, -0.6))
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", default="", help="run the workloads whose name matches this pattern")
    parser.add_argument("--chart")
    parser.add_argument("--first-call", action="store_true", help="time whole processes instead")
    parser.add_argument("--embeddings", help="add these, as benchmarks/embed.py writes them")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    kernels = {library.get("architecture") for library in threadpool_info() if library["user_api"] == "blas"}
    print(f"BLAS kernels: {', '.join(map(str, kernels))}; ours are {8 * jit.vector_bytes()} bits wide")
    workloads = QUICK if arguments.quick else WORKLOADS | OTHERS
    if arguments.embeddings:
        workloads["sentence embeddings, k = 64"] = (partial(np.load, arguments.embeddings), 64)
    chosen = ((name, make(), k) for name, (make, k) in workloads.items() if re.search(arguments.only, name))
    present = (workload for workload in chosen if workload[1] is not None)
    if arguments.first_call:
        rows = ([name, *whole_processes(data, k)] for name, data, k in present)
        return harness.print_table(["Workload", "`fewdims.fit`", "`fewdims.PCA`", "scikit-learn"], rows)
    results = [run(*workload, 0.02 if arguments.quick else 1.0) for workload in present]
    print()
    header = [
        "Workload",
        "fewdims (error)",
        "scikit-learn default (error)",
        "Fastest accurate peer",
        "Ratio",
        "Extra memory",
    ]
    harness.print_table(header, [result["row"] for result in results])
    if ratios := [result["ratios"] for result in results if result["row"][0] in WORKLOADS]:
        default, accurate = map(harness.geometric_mean, zip(*ratios, strict=True))
        print(f"\nGeometric means: {default:.1f}x scikit-learn's default, {accurate:.1f}x the accurate peer")
    if arguments.chart:
        chart(results, arguments.chart)
    return None


if __name__ == "__main__":
    main()
