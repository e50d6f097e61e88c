import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_contract, assert_same_model, realistic, with_gaps
from scipy import sparse
from sklearn.datasets import load_digits

import fewdims
from fewdims import FewdimsError
from fewdims.missing import iteration
from fewdims.solvers.policy import SOLVERS


def low_rank(n, d, rank, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    signal = (rng.standard_normal((n, rank)) * np.linspace(1, 0.5, rank)) @ rng.standard_normal((rank, d))
    return signal + noise * rng.standard_normal((n, d)) + 3


def textbook_em(data, iterations=60):
    """Maximum likelihood for the full Gaussian, one row at a time."""
    gaps = np.isnan(data)
    mean, covariance = np.nanmean(data, axis=0), np.diag(np.nanvar(data, axis=0))
    for _ in range(iterations):
        filled, uncertainty = data.copy(), np.zeros_like(covariance)
        for row, m in zip(filled, gaps, strict=True):
            if m.any():
                slopes = np.linalg.solve(covariance[~m][:, ~m], covariance[~m][:, m]).T
                row[m] = mean[m] + slopes @ (row[~m] - mean[~m])
                uncertainty[np.ix_(m, m)] += covariance[m][:, m] - slopes @ covariance[~m][:, m]
        mean, covariance = filled.mean(axis=0), np.cov(filled.T, ddof=0) + uncertainty / len(data)
    return filled, covariance


def iterated_svd(data, k):
    gaps = np.isnan(data)
    filled = np.where(gaps, np.nanmean(data, axis=0), data)
    for _ in range(40):
        mean = filled.mean(axis=0)
        left, sigma, right = np.linalg.svd(filled - mean, full_matrices=False)
        filled = np.where(gaps, (left[:, :k] * sigma[:k]) @ right[:k] + mean, data)
    return filled


def test_keeping_all_components_is_the_full_gaussian_estimate():
    gappy = with_gaps(low_rank(600, 6, 2) * [1, 100, 0.01, 1, 5, 1], 0.2)
    filled, covariance = textbook_em(gappy, 25)
    spread = np.sqrt(covariance.diagonal())
    model = fewdims.fit(gappy, ddof=0)
    np.testing.assert_allclose(model.explained_variance, np.linalg.eigvalsh(covariance)[::-1], rtol=0.02)
    np.testing.assert_allclose(model.impute(gappy) / spread, filled / spread, atol=0.03)
    np.testing.assert_allclose(
        fewdims.covariance(gappy, scale=True), covariance / np.outer(spread, spread), atol=0.005
    )


@pytest.mark.parametrize("shape", [(3000, 20), (1500, 150), (150, 900)])
@pytest.mark.parametrize("share", [0.1, 0.4])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("count", [4, None, 0.99, "gavish-donoho"])
def test_planted_eigenvalues_are_recovered(shape, share, scale, count):
    data = low_rank(*shape, 4)
    gappy = with_gaps(data, share)
    model, complete = fewdims.fit(gappy, count, scale=scale), fewdims.fit(data, scale=scale)
    np.testing.assert_allclose(model.explained_variance[:4], complete.explained_variance[:4], rtol=0.03)
    assert model.total_variance == pytest.approx(complete.total_variance, rel=0.02)
    assert np.sqrt(np.square(model.impute(gappy) - data)[np.isnan(gappy)].mean()) < 0.7
    assert model.diagnostics.filled_cells == np.isnan(gappy).sum()
    assert f"Filled {np.isnan(gappy).sum():,} missing cells" in str(model)


@pytest.mark.parametrize("share", [0.1, 0.4])
@pytest.mark.parametrize("make", [lambda: load_digits().data[:800], lambda: low_rank(60, 400, 8)])
def test_filled_cells_are_as_good_as_those_of_the_iterated_svd(make, share):
    data = make()
    gappy = with_gaps(data, share)
    ours, theirs = fewdims.fit(gappy, 8).impute(gappy), iterated_svd(gappy, 8)
    assert np.linalg.norm(ours - data) <= 1.01 * np.linalg.norm(theirs - data)


@pytest.mark.parametrize("shape", [(400, 30), (60, 300)])
def test_data_of_exactly_low_rank_is_recovered(shape):
    data = low_rank(*shape, 3, noise=0)
    gappy = with_gaps(data, 0.2)
    np.testing.assert_allclose(fewdims.fit(gappy, 3).impute(gappy), data, atol=1e-4)


def test_a_column_that_is_absent_over_a_long_stretch():
    rng = np.random.default_rng(0)
    data = np.linspace(0, 5, 300)[:, None] + 0.01 * rng.standard_normal((300, 5))
    gappy = data.copy()
    gappy[:240, 2] = np.nan
    np.testing.assert_allclose(fewdims.fit(gappy).impute(gappy), data, atol=0.1)


@pytest.mark.parametrize("shape", [(300, 7), (30, 200)])
@pytest.mark.parametrize(("size", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_gaps_in_data_of_extreme_size(shape, size, offset):
    gappy = with_gaps(low_rank(*shape, 2), 0.1)
    gappy[:, 1] = gappy[:, 1] * 0 + 0.1
    moved = gappy * size + offset
    model, expected = fewdims.fit(moved, 2), fewdims.fit(gappy, 2)
    np.testing.assert_allclose(model.singular_values / size, expected.singular_values, rtol=1e-6)
    np.testing.assert_allclose(model.transform(moved) / size, expected.transform(gappy), atol=1e-4)
    assert len(set(model.impute(moved)[:, 1])) == 1


def test_every_spelling_of_missing():
    gappy = with_gaps(low_rank(100, 4, 2), 0.1)
    frame, expected = pd.DataFrame(gappy, columns=list("abcd")), fewdims.fit(gappy, 2)
    for data in (
        np.where(np.isnan(gappy), None, gappy).tolist(),
        np.ma.masked_array(np.nan_to_num(gappy), np.isnan(gappy)),
        frame.astype("Float64"),
        pl.DataFrame(frame.to_dict("list")).fill_nan(None),
        sparse.csr_array(gappy),
    ):
        assert_same_model(fewdims.fit(data, 2), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_impute_keeps_observed_cells_and_the_container(dtype):
    gappy = with_gaps(low_rank(100, 4, 2), 0.1).astype(dtype)
    frame = pd.DataFrame(gappy, columns=list("abcd"), index=np.arange(100) + 7).assign(kind="x")
    model, seen = fewdims.fit(frame, 2, scale=True), ~np.isnan(gappy)
    filled = model.impute(gappy)
    assert filled.dtype == dtype
    assert np.isfinite(filled).all()
    assert np.array_equal(filled[seen], gappy[seen])
    np.testing.assert_allclose(model.transform(gappy), model.transform(filled), atol=1e-6)
    pd.testing.assert_frame_equal(
        model.impute(frame.iloc[:, ::-1]),
        frame.fillna(pd.DataFrame(filled, frame.index, list("abcd"))).iloc[:, ::-1],
    )
    polars = model.impute(pl.DataFrame(frame.to_dict("list")).fill_nan(None))
    np.testing.assert_allclose(polars.drop("kind").to_numpy(), filled, atol=1e-5)
    assert np.isnan(frame.a).any()


@pytest.mark.parametrize("shape", [(80, 5), (12, 40)])
@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_empty_rows_and_columns_are_set_aside(shape, missing):
    data = low_rank(*shape, 2)
    holed = np.insert(np.insert(data, 3, np.nan, axis=0), 1, np.nan, axis=1)
    model, expected = fewdims.fit(holed, missing=missing), fewdims.fit(data)
    assert (model.n_samples, model.n_components) == (len(data), expected.n_components)
    assert "1 wholly empty row" in str(model)
    assert "'column 2'" in str(model)
    assert not model.components[:, 1].any()
    scores = model.transform(holed)
    assert np.isnan(scores[3]).all()
    np.testing.assert_allclose(np.delete(scores, 3, axis=0), expected.transform(data), atol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(200, 6), (30, 50)])
def test_drop_uses_complete_rows_and_error_names_the_first_gap(solver, shape):
    data = realistic(*shape)
    data[[9, 4, 20], [0, 5, 2]] = np.nan
    model = fewdims.fit(data, 3, missing="drop", solver=solver)
    assert_contract(model, np.delete(data, [4, 9, 20], axis=0))
    assert model.n_samples == len(data) - 3
    with pytest.raises(FewdimsError, match="row 5, column 6"):
        fewdims.fit(data, missing="error")


def test_too_little_is_left():
    with pytest.raises(FewdimsError, match="leaves 0 rows"):
        fewdims.fit(np.where(np.eye(4), np.nan, realistic(4, 4)), missing="drop")
    with pytest.raises(FewdimsError, match="every cell is missing"):
        fewdims.fit(np.full((4, 3), np.nan))


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(iteration, "MOST_STEPS", 2)
    with pytest.warns(fewdims.AccuracyWarning, match="did not converge"):
        assert not fewdims.fit(with_gaps(low_rank(100, 8, 2), 0.3)).diagnostics.converged


def test_wide_data_needs_no_square_matrix():
    gappy = with_gaps(low_rank(30, 30_000, 2), 0.2)
    tracemalloc.start()
    fewdims.fit(gappy, 2).transform(gappy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * gappy.nbytes


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(200, 8), (24, 150)])
@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_whole_weights_equal_repeated_rows(solver, shape, share, kind):
    data, counts = with_gaps(low_rank(*shape, 3), share), np.arange(shape[0]) % 4
    model = fewdims.fit(kind(data), 3, weights=counts, scale=True, solver=solver)
    assert_same_model(model, fewdims.fit(np.repeat(data, counts, axis=0), 3, scale=True))
    assert model.n_samples == np.count_nonzero(counts)


@pytest.mark.parametrize("shape", [(18, 150), (60, 40), (300, 30)])
@pytest.mark.parametrize("copies", [3, 1000])
def test_heavy_weights_are_no_evidence_about_the_gaps(shape, copies):
    data = low_rank(*shape, 3)
    gappy = with_gaps(data, 0.2)
    plain, heavy = (fewdims.fit(gappy, 3, ddof=0, weights=np.full(len(data), w)) for w in (1, copies))
    np.testing.assert_allclose(heavy.explained_variance, plain.explained_variance, rtol=0.01)
    np.testing.assert_allclose(heavy.explained_variance, fewdims.fit(data, 3, ddof=0).explained_variance, 0.1)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, -1, 1], "Row 3 has the weight -1"),
        ([1, np.nan, 1, 1], "Row 2 has the weight nan"),
        ([np.inf, 1, 1, 1], "finite"),
        ([0, 0, 0, 0], "all weights are zero"),
        ([1, 1e-14, 1e-14, 1e-14], "too little for ddof=1"),
        ([1, 1], "there are 4 rows"),
        (list("abcd"), "must be numbers"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(FewdimsError, match=message):
        fewdims.fit(realistic(4, 3), weights=weights)


def test_the_weighted_decathlon_matches_r(shared):
    reference = json.loads((shared / "reference.json").read_text())["decathlon_weighted"]
    frame = pd.read_csv(shared / "tables" / "decathlon.csv", sep=";", index_col=0).iloc[:, :10]
    model = fewdims.fit(frame.assign(w=np.arange(41) % 4 + 1), scale=True, ddof=0, weights="w")
    np.testing.assert_allclose(model.explained_variance, reference["eigenvalues"], rtol=1e-9)
    loadings, expected = (
        model.components[:3].T * np.sqrt(model.explained_variance[:3]),
        np.array(list(reference["loadings"].values())),
    )
    np.testing.assert_allclose(loadings * np.sign(loadings[0] * expected[0]), expected, atol=1e-9)
