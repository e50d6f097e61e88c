"""Weights mean the same at any scale, and in any order of their row numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fewdims


@pytest.mark.parametrize("factor", [1e-290, 1e-200, 1e-60, 1e-25, 1e25, 1e200])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(900, 12), (40, 300), (900, 450)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_as_extreme_as_likelihoods(factor, dtype, shape, form):
    rng = np.random.default_rng(0)
    data = (rng.exponential(size=shape) / np.arange(1, shape[1] + 1)).astype(dtype)
    weights = rng.random(shape[0])
    expected = np.linalg.eigvalsh(np.cov(data.T, aweights=weights, ddof=0))[::-1]
    model = fewdims.fit(form(data), 4, weights=weights * factor, ddof=0)
    tolerance = 2e-5 if dtype == np.float32 else 2e-9
    np.testing.assert_allclose(model.explained_variance, expected[:4], rtol=tolerance)
    np.testing.assert_allclose(model.total_variance, expected.sum(), rtol=tolerance)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 2), slice(None, None, -1)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_estimator_matches_sorted_weights_by_row_number(rows, method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc")).iloc[rows]
    weights = pd.Series(rng.lognormal(size=60)).sort_values()
    expected = np.linalg.eigvalsh(np.cov(frame.T, aweights=weights.loc[frame.index]))[::-1]
    pca = getattr(fewdims.PCA(), method)(frame, sample_weight=weights)
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-9)
