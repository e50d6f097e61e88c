import dask.array
import numpy as np
import pytest
from scipy import sparse

import fewdims


def behind_a_strong_one(rows, columns, weak, seed=0, spreads=1.0):
    """One component of a hundred times the noise's whole variance, and `weak` of a few times its edge."""
    generator = np.random.default_rng(seed)
    axes = np.linalg.qr(generator.choice([-1.0, 1.0], (columns, 1 + weak)))[0].T
    variances = np.r_[100 * columns, np.linspace(9, 6, weak) * (1 + (columns / rows) ** 0.5) ** 2]
    signal = generator.normal(size=(rows, 1 + weak)) * np.sqrt(variances) @ axes
    return signal + generator.normal(size=(rows, columns)) * spreads


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(500, 20), (60, 600), (1000, 300)])
def test_auto_finds_weak_components_behind_a_strong_one(shape, scale):
    data = np.column_stack([np.ones(shape[0]), behind_a_strong_one(*shape, weak=3)])
    model = fewdims.fit(data, "auto", scale=scale)
    assert model.n_components == 4
    assert "finds 1 component above what noise would give, and 3 more stand out" in model.choice
    assert fewdims.analyze(data, 2, scale=scale).rules.loc["auto", "n_components"] == 4


@pytest.mark.parametrize("solver", ["covariance", "covariance_svd", "svd", "krylov"])
def test_every_solver_and_float32_find_them(solver):
    data = behind_a_strong_one(400, 30, weak=3).astype(np.float32)
    assert fewdims.fit(data, "auto", solver=solver).n_components == 4


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(20, 5), (100, 12), (3000, 30), (30, 200)])
def test_uneven_noise_behind_a_strong_component_is_not_counted(shape, scale):
    for seed in range(10):
        data = behind_a_strong_one(*shape, 0, seed, np.geomspace(0.1, 3, shape[1]))
        assert "more stand" not in fewdims.fit(data, "auto", scale=scale).choice


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, lambda x: dask.array.from_array(x, 45)])
@pytest.mark.parametrize("shape", [(50, 600), (400, 150)])
def test_far_rows_are_not_counted_as_components(shape, container):
    for seed in range(3):
        tails = np.sqrt(np.random.default_rng(seed).chisquare(5, (shape[0], 1)) / 5)
        data = container(behind_a_strong_one(*shape, 0, seed) / tails)
        assert "more stand" not in fewdims.fit(data, "auto").choice
        assert fewdims.analyze(data, 1).rules.loc["auto", "n_components"] == 2


def test_one_far_row_hides_no_weak_component():
    data = behind_a_strong_one(500, 40, weak=3)
    data[0] += np.random.default_rng(1).normal(0, 20, 40)
    assert fewdims.fit(data, "auto").n_components == 5


def test_counts_give_the_choice_of_repeated_rows():
    data, counts = behind_a_strong_one(60, 40, weak=0), np.r_[1, 30, np.full(58, 8)]
    data[:2] += np.random.default_rng(1).normal(0, [[8], [3]], (2, 40))
    repeated = fewdims.fit(np.repeat(data, counts, axis=0), "auto")
    assert fewdims.fit(data, "auto", weights=counts, counts=True).choice == repeated.choice


def test_indicators_and_their_total_are_not_taken_for_data_without_noise():
    months, years = np.eye(12)[np.arange(108) % 12], np.eye(9)[np.arange(108) // 12]
    year = years @ np.arange(9.0)
    data = np.column_stack([months, years[:, 1:], year, year > 4, year + np.sin(np.arange(108))])
    assert fewdims.fit(data, "auto", scale=True).n_components == 2
