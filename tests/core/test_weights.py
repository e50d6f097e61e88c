"""Weights set the variances, and never count as more evidence than there are rows."""

import dask.array as da
import numpy as np
import pytest
from oracle import realistic
from scipy import sparse

import fewdims

CONTAINERS = {
    "array": lambda data: data,
    "sparse": sparse.csr_array,
    "batches": lambda data: iter(np.array_split(data, [1, 3, 20])),
    "Dask": lambda data: da.from_array(data, (11, 7)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("shape", [(200, 6), (25, 60)])
@pytest.mark.parametrize("total", [1e-12, 1, 1.01, 200, 1e9])
def test_only_the_ratios_of_fractional_weights_matter(kind, shape, total):
    data, weights = realistic(*shape), np.random.default_rng(0).lognormal(size=shape[0])
    weights *= total / weights.sum()
    model = fewdims.fit(CONTAINERS[kind](data), 4, weights=weights)
    expected = np.cov(data.T, aweights=weights)
    np.testing.assert_allclose(model.explained_variance, np.linalg.eigvalsh(expected)[:-5:-1])
    np.testing.assert_allclose(fewdims.covariance(CONTAINERS[kind](data), weights=weights), expected)
    assert model.sample_size == pytest.approx(weights.sum() ** 2 / np.square(weights).sum())


def test_counts_make_the_sum_of_the_weights_the_sample_size():
    data, weights = realistic(90, 5), np.resize([0.5, 2, 3.5], 90)
    model = fewdims.fit(data, weights=weights, counts=True)
    expected = np.cov(data.T, aweights=weights, ddof=0) * 180 / 179
    np.testing.assert_allclose(model.explained_variance, np.linalg.eigvalsh(expected)[::-1])
    assert model.sample_size == 180


@pytest.mark.parametrize("rule", ["parallel", "mle", "gavish-donoho"])
@pytest.mark.parametrize("seed", range(5))
def test_population_weights_invent_no_components(rule, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(400, 2)) @ rng.normal(size=(2, 15)) + rng.normal(size=(400, 15))
    weights = rng.integers(5000, 15000, 400)
    assert fewdims.fit(data, rule, weights=weights).n_components == fewdims.fit(data, rule).n_components


def test_one_row_with_all_the_weight_is_refused():
    with pytest.raises(fewdims.FewdimsError, match="counts as 1 rows"):
        fewdims.fit(realistic(3, 2), weights=[1, 1e-14, 1e-14])
