"""Time `fewdims.PCA(k).fit` beside its peers, with each one's error and peak extra memory.

python benchmarks/speed.py [--quick] [--only TEXT] [--chart FILE.png]
"""

import argparse
import warnings
from functools import partial
from importlib.util import find_spec

import harness
import numpy as np
from harness import SHARED, best_time, seconds, synthetic, synthetic_sparse
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds
from sklearn.decomposition import PCA

import fewdims

LIMIT = "limit"
F32 = np.float32
# name: (data, k, target against the fastest accurate peer; None for real data outside the means)
WORKLOADS = {
    "150 × 4, k = 2": (partial(synthetic, 150, 4), 2, 1.8),
    "2,000,000 × 50, k = 10": (partial(synthetic, 2_000_000, 50), 10, 2),
    "Fashion-MNIST uint8, k = 50": (harness.fashion_mnist, 50, 1.8),
    "60,000 × 784, k = 50": (partial(synthetic, 60_000, 784), 50, LIMIT),
    "200,000 × 768 float32, k = 128": (partial(synthetic, 200_000, 768, F32), 128, LIMIT),
    "50,000 × 1,536 float32, k = 256": (partial(synthetic, 50_000, 1536, F32), 256, LIMIT),
    "500 × 100,000, k = 20": (partial(synthetic, 500, 100_000), 20, 7),
    "10,000 × 5,000, k = 20": (partial(synthetic, 10_000, 5000), 20, 3),
    "20,000 × 10,000 float32, k = 50": (partial(synthetic, 20_000, 10_000, F32), 50, 5),
    "5,000 × 3,000, 90%": (partial(synthetic, 5000, 3000), 0.9, LIMIT),
    "3,000 × 2,000, all": (partial(synthetic, 3000, 2000), None, LIMIT),
    "sparse 100,000 × 2,000, k = 50": (partial(synthetic_sparse, 100_000, 2000, 0.06), 50, 6),
    "sparse 30,000 × 20,000, k = 50": (partial(synthetic_sparse, 30_000, 20_000, 0.06), 50, 4),
}
if SHARED.is_dir():
    MATRICES = SHARED / "matrices"
    WORKLOADS |= {
        "Olivetti faces, k = 50": (lambda: np.load(MATRICES / "olivetti_faces.npy"), 50, None),
        "Indian Pines, k = 20": (
            lambda: np.load(MATRICES / "indian_pines_cube.npy").reshape(-1, 200),
            20,
            None,
        ),
        "20 Newsgroups counts, k = 50": (
            lambda: sparse.load_npz(MATRICES / "newsgroups20_counts_csr.npz"),
            50,
            None,
        ),
    }
QUICK = {
    "3,000 × 60, k = 5": (partial(synthetic, 3000, 60), 5, LIMIT),
    "sparse 2,000 × 300, k = 5": (partial(synthetic_sparse, 2000, 300, 0.06), 5, 1),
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
    if d <= 10_000:
        solvers.append("covariance_eigh")
    if not sparse.issparse(data) and n * d * min(n, d) < 1.5e11:
        solvers.append("full")
    if isinstance(k, int):
        solvers += [] if sparse.issparse(data) else ["randomized", "arpack"]
        yield "PROPACK", lambda: propack(data, k)
    for solver in solvers:
        name = "scikit-learn" if solver == "auto" else f"scikit-learn {solver}"
        yield name, lambda solver=solver: PCA(k, svd_solver=solver, random_state=0).fit(data).singular_values_
    if find_spec("sklearnex") and not sparse.issparse(data):
        from sklearnex.decomposition import PCA as IntelPCA

        yield "intelex", lambda: IntelPCA(k).fit(data).singular_values_
        if d <= 5000:
            yield (
                "intelex covariance_eigh",
                lambda: IntelPCA(k, svd_solver="covariance_eigh").fit(data).singular_values_,
            )


def bare_calls(data, count, budget):
    """One syrk of the uncentred data, and the faster of LAPACK's two float64 eigensolvers on it."""
    product, gram = best_time(lambda: data.T @ data, budget)
    gram, size = gram.astype(np.float64), len(gram)
    solvers = [lambda: np.linalg.eigh(gram)]
    if count < size / 2:
        solvers.append(
            lambda: linalg.eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)
        )
    return product + min(best_time(solver, budget / 2)[0] for solver in solvers)


def reference(data, k):
    exact = harness.exact_singular_values(data)
    return (
        PCA(k, svd_solver="arpack", random_state=0).fit(data.astype(float)).singular_values_
        if exact is None
        else exact
    )


def run(name, data, k, target, budget):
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
        memory = harness.extra_memory(call) if time < 4 else None
        results[contender] = time, error, accurate, memory, len(found)
        megabytes = "" if memory is None else f"{memory / 1e6:8.1f} MB"
        verdict = "   " if accurate else "OFF"
        print(f"  {contender:30}{seconds(time):>10}  error {error:7.1e} {verdict}{megabytes}", flush=True)
    time, error, accurate, memory, count = results.pop("fewdims")
    assert accurate, "fewdims missed the contract"
    # Where no peer is accurate, the most nearly accurate one stands in.
    best = min(results, key=lambda peer: (0, results[peer][0]) if results[peer][2] else (1, results[peer][1]))
    default = results["scikit-learn"]
    best_name = best.removeprefix("scikit-learn ") + ("" if results[best][2] else " (none is accurate)")
    goal = "" if target is None else f"{target}x"
    if target == LIMIT:
        goal = f"limit: {time / bare_calls(data, count, budget):.2f}x the bare calls"
    size = data.data.nbytes + data.indices.nbytes if sparse.issparse(data) else data.nbytes
    return {
        "ratios": (default[0] / time, results[best][0] / time),
        "in_means": target is not None,
        "row": [
            name,
            f"{seconds(time)} ({error:.0e})",
            f"{seconds(default[0])} ({default[1]:.0e})",
            f"{seconds(results[best][0])}, {best_name}",
            f"{results[best][0] / time:.1f}x",
            goal,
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
    parser.add_argument("--only", default="", help="run the workloads whose name contains this")
    parser.add_argument("--chart")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = []
    for name, (make, k, target) in (QUICK if arguments.quick else WORKLOADS).items():
        if arguments.only in name and (data := make()) is not None:
            results.append(run(name, data, k, target, 0.02 if arguments.quick else 1.5))
    print()
    header = [
        "Workload",
        "fewdims (error)",
        "scikit-learn default (error)",
        "Fastest accurate peer",
        "Ratio",
        "Target",
        "Extra memory",
    ]
    harness.print_table(header, [result["row"] for result in results])
    if ratios := [result["ratios"] for result in results if result["in_means"]]:
        default, accurate = map(harness.geometric_mean, zip(*ratios, strict=True))
        print(f"\nGeometric means: {default:.1f}x scikit-learn's default, {accurate:.1f}x the accurate peer")
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
