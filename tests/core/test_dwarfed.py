"""A timestamp beside float32 features leaves the features their variance."""

import numpy as np
import pytest

import fewdims


@pytest.mark.parametrize("shape", [(6000, 100), (6000, 500), (1500, 1100), (300, 2000)])
@pytest.mark.parametrize("count", [2, 6, 60])
def test_a_timestamp_hides_no_component(shape, count):
    rng = np.random.default_rng(0)
    features = rng.normal(size=shape) / np.arange(1, shape[1] + 1) ** 0.5
    data = np.c_[features, 1.7e9 + 6000 * np.arange(shape[0])].astype(np.float32)
    centred = data - data.mean(axis=0, dtype=np.float64)
    expected = np.linalg.svd(centred, compute_uv=False)[:count] ** 2 / (shape[0] - 1)
    model = fewdims.fit(data, count, whiten=True)
    np.testing.assert_allclose(model.explained_variance, expected, rtol=2e-5)
    np.testing.assert_allclose(model.transform(data).std(axis=0, ddof=1), 1, rtol=1e-3)
