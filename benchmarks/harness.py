"""Timing, memory and synthetic data for the benchmarks."""

import gzip
import time
import tracemalloc
from itertools import chain
from pathlib import Path

import numpy as np
from scipy import sparse

SHARED = Path(__file__).parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")


def best_time(call, seconds=1.5, least=1):
    """The shortest of as many runs as fit in about `seconds`, and the last run's result."""
    time.sleep(0.15 if seconds > 0.2 else 0)  # lets the last contender's BLAS threads stop spinning
    times = []
    while len(times) < least or (sum(times) < seconds and len(times) < 2000):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def extra_memory(call):
    """Peak bytes that Python and NumPy allocate during a call. A library's own C++ heap does not show."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))


def synthetic(n, d, dtype=np.float64, seed=0, decay=1.0):
    """Eigenvalues that fall as 1 / i**decay over 300 directions onto a noise floor, with non-zero means."""
    rng = np.random.default_rng(seed)
    rank = min(n, d, 300)
    sizes = np.arange(1.0, rank + 1) ** (-decay / 2)
    axes = (np.linalg.qr(rng.standard_normal((d, rank)))[0] * sizes).T.astype(dtype)
    noise = max(sizes[-1], 1e-3) / max(1, (d / n) ** 0.5)
    means = (rng.uniform(1, 5, d) * np.sqrt(np.square(sizes).sum() / d + noise**2)).astype(dtype)
    data = rng.standard_normal((n, d), dtype)
    step = max(1, 2**22 // d)
    for start in range(0, n, step):
        block = data[start : start + step]
        block *= noise
        block += rng.standard_normal((len(block), rank), dtype) @ axes + means
    return data


def synthetic_sparse(n, d, filled, dtype=np.float32, seed=0):
    """A random pattern of cells from data whose eigenvalues fall as 1/i, so the masking is the noise."""
    rng = np.random.default_rng(seed)
    rank = min(n, d, 300)
    axes = (rng.standard_normal((rank, d)) / np.sqrt(np.arange(1.0, rank + 1))[:, None]).astype(dtype)
    blocks = []
    for start in range(0, n, 1000):
        block = rng.standard_normal((min(1000, n - start), rank), dtype) @ axes + 1
        blocks.append(sparse.csr_array(block * (rng.random(block.shape, np.float32) < filled)))
    return sparse.vstack(blocks, format="csr")


def fashion_mnist():
    """The training pictures from Debian's dataset-fashion-mnist, or None."""
    if not FASHION.exists():
        return None
    return np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16).reshape(-1, 784).copy()


def exact_singular_values(data):
    """From the float64 Gram matrix of the centred data, which is ample for these well-conditioned inputs."""
    if min(data.shape) > 5000:
        return None
    data = (data.toarray() if sparse.issparse(data) else data).astype(np.float64)
    data -= data.mean(axis=0)
    gram = data.T @ data if len(data) >= data.shape[1] else data @ data.T
    return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def accuracy(found, exact, single):
    """The largest relative error of an eigenvalue, and whether the singular values meet the contract."""
    found = np.sort(np.asarray(found, np.float64))[::-1]
    wanted = exact[: len(found)]
    relative, floor = (1e-5, 1e-6) if single else (1e-9, 1e-13)
    real = wanted > 1e-6 * exact[0]
    met = (np.abs(found - wanted) <= relative * wanted + floor * exact[0])[real].all()
    return float(np.abs(np.square(found[real] / wanted[real]) - 1).max()), bool(met)


def print_table(header, rows):
    """As Markdown, for docs/."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def seconds(value):
    return (
        f"{value * 1e6:.0f} µs"
        if value < 1e-3
        else f"{value * 1e3:.3g} ms"
        if value < 0.1
        else f"{value:.3g} s"
    )
