import numpy as np
import pytest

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
