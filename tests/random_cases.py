"""Seeded matrices of the kinds that strain the accuracy contract, for the tests and for longer sweeps."""

from unittest import mock

import numpy as np
from oracle import planted
from scipy import sparse

from fewdims.machine.arrays import Precision
from fewdims.solvers import policy


def always_integers():
    """A context in which Gram matrices are summed in integers, however small the job."""

    def rounding(data, request):
        if not (data.takes_integers and request.count):
            return None
        as_it_is = data.precision is Precision.SINGLE and max(data.n_rows, data.n_columns) >= 30_000
        return 0.0, 0 if as_it_is else request.count + 8

    return mock.patch.object(policy, "_rounding", rounding)


def awkward_case(seed, longest=300, shortest=3):
    """The data, a number of components, and options for `fit`."""
    rng = np.random.default_rng(seed)
    n, d = (int(np.exp(rng.uniform(np.log(shortest), np.log(longest)))) for _ in range(2))
    data = _base(rng, n, d)
    for _ in range(rng.integers(3)):
        _distort(rng, data)
    options = {"scale": rng.random() < 0.2, "center": rng.random() < 0.85}
    if rng.random() < 0.1:
        options["weights"] = rng.integers(1, 4, n)
    elif rng.random() < 0.1:
        options["weights"] = np.ceil(10 ** rng.uniform(0, 6, n))
    data = data.astype(rng.choice([np.float32, np.float64]))
    if rng.random() < 0.1:
        data = sparse.csr_array(data)
    most = min(n, d)
    return data, int(rng.choice([most, min(3, most), rng.integers(most) + 1])), options


def _base(rng, n, d):
    rank = min(n - 1, d)
    match rng.integers(7):
        case 0:
            sigma = np.arange(1.0, rank + 1) ** -rng.uniform(0.1, 3)
        case 1:
            sigma = np.geomspace(1, 10 ** -rng.uniform(1, 15), rank)
        case 2:
            sigma = 10.0 ** -np.sort(rng.integers(0, 9, rank))
        case 3:
            sigma = np.arange(rank) <= rng.integers(rank)
        case 4:
            return rng.poisson(rng.uniform(0.1, 3), (n, d)) + np.eye(n, d)
        case _:
            return rng.standard_normal((n, d))
    return planted(n, d, sigma / sigma[0] * np.sqrt(n * d), rng.integers(2**32))


def _distort(rng, data):
    n, d = data.shape
    rows, columns = (rng.integers(size, size=rng.integers(1, 4)) for size in (n, d))
    match rng.integers(8):
        case 0:
            data[rows] *= 10 ** rng.uniform(1, 8, (len(rows), 1))
        case 1:
            data[rows] += 10 ** rng.uniform(1, 8)
        case 2:
            data[:, columns] *= 10 ** rng.uniform(1, 8, len(columns))
        case 3:
            data[rows[0], columns] = 10 ** rng.uniform(1, 9)
        case 4:
            data *= 10 ** rng.uniform(-3, 3, d)
        case 5:
            data *= 10 ** rng.uniform(-3, 3, (n, 1))
        case 6:
            data += 10 ** rng.uniform(0, 5) * rng.random(d) * np.abs(data).mean(axis=0)
        case 7:
            data[-1] = data[0]
