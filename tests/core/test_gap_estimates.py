"""The estimate of gaps against independent oracles, on hard tables, and on both sides of each threshold."""

import json
import pickle
import tracemalloc
import zipfile
from functools import reduce
from itertools import product

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracle import assert_same_model, planted, with_gaps
from scipy import optimize, sparse, stats

import fewdims
from fewdims.missing import estimation, factors, gaussian, iteration
from fewdims.solvers import policy

COUNTS = (None, 2, 0.9, "auto")


def three_factors(n, d, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    signal = (rng.standard_normal((n, 3)) * [1, 0.75, 0.5]) @ rng.standard_normal((3, d))
    return signal + noise * rng.standard_normal((n, d)) + 3


def correlations_apart(first, second):
    spread = np.sqrt(second.diagonal())
    return np.abs((first - second) / np.outer(spread, spread)).max()


def use_model(monkeypatch, full):
    monkeypatch.setattr(estimation, "suits_full_gaussian", lambda *_: full)


@pytest.fixture
def climbs(monkeypatch):
    """The step, the start, the tolerance and the result of every iteration that runs."""
    seen = []

    def recorded(*arguments):
        seen.append((*arguments, iteration.maximize(*arguments)))
        return seen[-1][-1]

    for module in (gaussian, factors):
        monkeypatch.setattr(module, "maximize", recorded)
    return seen


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("share", [0.04, 0.4])
@pytest.mark.parametrize("full", [True, False])
def test_the_objective_never_falls(full, share, seed, climbs, monkeypatch):
    use_model(monkeypatch, full)
    fewdims.fit(with_gaps(three_factors(80, 12, seed=seed), share, seed), weights=np.arange(80) % 3 + 0.5)
    assert climbs
    for step, point, tolerance, optimum in climbs:
        plain = []
        for _ in range(8):
            objective, point = step(point)
            plain.append(objective)
        assert min(np.diff(plain).min(), np.diff(optimum.objectives).min()) > -1e-9
        at_optimum, onward = step(optimum.parameters)
        assert at_optimum == optimum.objectives[-1]
        assert step(onward)[0] - at_optimum <= tolerance


@pytest.mark.parametrize("shape", [(12, 100), (30, 35), (90, 100), (200, 10)])
@pytest.mark.parametrize("share", [0.005, 0.2])
def test_rounding_does_not_make_it_fall_on_data_without_noise(shape, share, climbs):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    gappy = with_gaps(data, share)
    np.testing.assert_allclose(fewdims.fit(gappy, 2).impute(gappy), data, atol=1e-3)
    assert min(np.diff(optimum.objectives).min() for *_, optimum in climbs) > -0.01


def test_the_full_gaussian_maximises_the_documented_objective(climbs):
    gappy = with_gaps(three_factors(120, 3), 0.25)
    gappy = gappy[~np.isnan(gappy).all(axis=1)]
    fewdims.fit(gappy)
    rows, gaps = (gappy - np.nanmean(gappy, axis=0)) / np.nanstd(gappy, axis=0), np.isnan(gappy)
    least, lower = 1e-9 + 0.002 * gaps.mean(axis=0) ** 4, np.tril_indices(3)

    def objective(vector):
        mean, root = vector[:3], np.zeros((3, 3))
        root[lower] = vector[3:]
        covariance = root @ root.T
        precisions, total = np.linalg.inv(covariance).diagonal(), (~gaps).sum() * np.log(2 * np.pi) / 2
        for seen in np.unique(~gaps, axis=0):
            cells = rows[(gaps != seen).all(axis=1)][:, seen]
            total += stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(cells).sum()
        prior = np.linalg.slogdet(covariance)[1] + np.log(precisions).sum() + covariance.trace()
        return total - prior - len(rows) / 2 * least @ precisions

    ((_, _, tolerance, optimum),) = climbs
    found = np.append(optimum.parameters.mean, optimum.parameters.root[lower])
    assert optimum.objectives[-1] == pytest.approx(objective(found), rel=1e-10)
    assert -optimize.minimize(lambda vector: -objective(vector), found).fun < objective(found) + tolerance


def textbook_factor_em(data, rank, iterations=40):
    """Maximum likelihood for factor analysis, a row and a column at a time. Gives the expected covariance."""
    seen, (n, d) = ~np.isnan(data), data.shape
    mean, noise = np.nanmean(data, axis=0), np.nanvar(data, axis=0) / 2
    _, sigma, axes = np.linalg.svd(np.nan_to_num(data - mean), full_matrices=False)
    loadings = axes[:rank].T * sigma[:rank] / n**0.5
    for _ in range(iterations):
        scores, squares, uncertainty = (
            np.ones((n, rank + 1)),
            np.zeros((n, rank + 1, rank + 1)),
            np.zeros((d, d)),
        )
        for i, o in enumerate(seen):
            covariance = np.linalg.inv(np.eye(rank) + loadings[o].T / noise[o] @ loadings[o])
            scores[i, :-1] = covariance @ loadings[o].T @ ((data[i] - mean) / noise)[o]
            squares[i] = np.outer(scores[i], scores[i]) + np.pad(covariance, (0, 1))
            uncertainty += (loadings @ covariance @ loadings.T + np.diag(noise)) * np.outer(~o, ~o)
        filled = np.where(seen, data, scores[:, :-1] @ loadings.T + mean)
        for j, o in enumerate(seen.T):
            slopes = np.linalg.solve(squares[o].sum(axis=0), data[o, j] @ scores[o])
            noise[j] = np.mean(data[o, j] * (data[o, j] - scores[o] @ slopes))
            loadings[j], mean[j] = slopes[:-1], slopes[-1]
    return np.cov(filled.T, ddof=0) + uncertainty / n


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_the_factor_model_agrees_with_a_textbook_em(share, monkeypatch):
    use_model(monkeypatch, False)
    gappy = with_gaps(three_factors(200, 15) * np.geomspace(0.01, 100, 15), share)
    assert correlations_apart(fewdims.covariance(gappy, ddof=0), textbook_factor_em(gappy, 3)) < 0.02


@pytest.mark.parametrize(("shape", "share"), [((200, 25), 0.5), ((300, 60), 0.3), ((600, 110), 0.07)])
def test_both_working_models_agree_where_one_gives_way(shape, share, monkeypatch):
    gappy, found = with_gaps(three_factors(*shape), share), []
    for full in (True, False):
        use_model(monkeypatch, full)
        found.append(fewdims.fit(gappy, 3))
    assert ["full covariance" in str(model) for model in found] == [True, False]
    np.testing.assert_allclose(found[0].explained_variance, found[1].explained_variance, rtol=0.1)
    assert found[0].total_variance == pytest.approx(found[1].total_variance, rel=0.05)
    assert np.linalg.svd(found[0].components @ found[1].components.T)[1].min() > 0.97


def test_leading_components_hold_with_few_factors_and_with_nearly_equal_noise():
    rng = np.random.default_rng(0)
    data = (rng.standard_normal((150, 20)) * 0.96 ** np.arange(20)) @ rng.standard_normal((20, 400))
    data += rng.standard_normal(data.shape) * np.linspace(0.1, 1, 400)
    gappy = with_gaps(data, 0.3)
    few, enough = fewdims.fit(gappy, 3), fewdims.fit(gappy, 20)
    assert "with 9 factors" in str(few)
    np.testing.assert_allclose(few.explained_variance, enough.explained_variance[:3], rtol=0.03)
    np.testing.assert_allclose(enough.explained_variance, fewdims.fit(data, 20).explained_variance, rtol=0.05)


def test_wide_data_agrees_from_either_side(monkeypatch):
    gappy = with_gaps(three_factors(60, 400), 0.3)
    by_rows = fewdims.fit(gappy, 3, solver="krylov")
    for solver in policy.SOLVERS:
        assert_same_model(fewdims.fit(gappy, 3, solver=solver), by_rows, 1e-7)
    monkeypatch.setattr(policy, "SPECTRUM_AFFORDABLE", 50)
    by_columns = fewdims.fit(gappy, 3, solver="krylov")
    expected = np.linalg.eigvalsh(fewdims.covariance(gappy))[:-4:-1]
    np.testing.assert_allclose(by_columns.explained_variance, expected, rtol=1e-8)
    np.testing.assert_allclose(by_rows.explained_variance, expected, rtol=0.01)
    np.testing.assert_allclose(by_rows.components, by_columns.components, atol=1e-3)


@pytest.mark.parametrize("solver", policy.SOLVERS)
@pytest.mark.parametrize("full", [True, False])
def test_tall_data_agrees_with_and_without_its_scatter_matrix(solver, full, monkeypatch):
    use_model(monkeypatch, full)
    gappy = with_gaps(three_factors(300, 12), 0.1)
    gappy[:, 4] *= 0
    expected = fewdims.fit(gappy, 4, scale=True)
    monkeypatch.setattr(policy, "SPECTRUM_AFFORDABLE", 5)
    assert_same_model(fewdims.fit(gappy, 4, scale=True, solver=solver), expected)


@pytest.mark.parametrize(
    ("shape", "share"), [((100, 20), 0.7), ((100, 1000), 0.8), ((1000, 100), 0.9), ((30, 100), 0.5)]
)
@pytest.mark.parametrize("even", [True, False])
def test_strong_factors_are_found_among_many_gaps(shape, share, even):
    data, rng = three_factors(*shape), np.random.default_rng(1)
    odds = rng.logistic(size=shape) + (not even) * 0.7 * (
        rng.normal(size=(shape[0], 1)) + rng.normal(size=shape[1])
    )
    gappy, expected = np.where(odds < np.quantile(odds, share), np.nan, data), fewdims.fit(data, 1)
    for count in COUNTS:
        model = fewdims.fit(gappy, count)
        assert model.explained_variance[0] == pytest.approx(expected.explained_variance[0], rel=0.25)
    assert fewdims.fit(gappy, "parallel", scale=True).n_components >= 1


@pytest.mark.parametrize(("shape", "share"), [((200, 8), 0.3), ((200, 8), 0.6), ((40, 200), 0.5)])
def test_gaps_make_no_components_out_of_noise(shape, share):
    noises = (np.random.default_rng(seed + 50).standard_normal(shape) for seed in range(20))
    models = (fewdims.fit(with_gaps(noise, share), "parallel", scale=True) for noise in noises)
    assert sum(model.n_components > 0 for model in models) <= 4


@pytest.mark.parametrize("true", [0, 1])
def test_a_factor_of_noise_does_not_outlast_its_trial(true):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = rng.standard_normal((50, 100)) + rng.standard_normal((50, true)) @ rng.standard_normal(
            (true, 100)
        )
        model = fewdims.fit(with_gaps(data, 0.7, seed + 100), "parallel")
        assert f"with {true} factor" in " ".join(model.diagnostics.notes)
        assert model.n_components == true


@pytest.mark.parametrize(("shape", "share"), [((100, 20), 0.8), ((30, 100), 0.9), ((40, 600), 0.9)])
def test_too_few_cells_are_said_to_be(shape, share, tmp_path):
    with pytest.warns(fewdims.AccuracyWarning, match="Too few cells"):
        fewdims.fit(with_gaps(three_factors(*shape), share), 2).save(tmp_path / "model")
    model = fewdims.load(tmp_path / "model")
    assert not model.diagnostics.enough_cells
    assert "variances may be far too small" in " ".join(str(model).split())


@pytest.mark.parametrize("shape", [(200, 6), (80, 300)])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_columns_that_no_row_has_together_are_named(shape, kind):
    data, half = three_factors(*shape), shape[0] // 2
    data[:half, : shape[1] // 3] = np.nan
    assert "never occur" not in " ".join(fewdims.fit(kind(with_gaps(data, 0.3)), 2).diagnostics.notes)
    data[half:, -1] = np.nan
    notes = " ".join(fewdims.fit(kind(data), 2).diagnostics.notes)
    assert "never occur in the same row, such as 'column " in notes
    assert f"'column {shape[1]}'. Their" in notes


def test_fills_of_few_factors_are_nearly_those_of_the_true_covariance():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((3, 20))
    data = rng.standard_normal((300, 3)) @ loadings + 0.5 * rng.standard_normal((300, 20))
    gappy, covariance = with_gaps(data, 0.25, 1), loadings.T @ loadings + np.eye(20) / 4
    seen = ~np.isnan(gappy)
    best = [
        covariance[:, o] @ np.linalg.solve(covariance[o][:, o], x[o]) for x, o in zip(data, seen, strict=True)
    ]
    assert np.linalg.norm(fewdims.fit(gappy).impute(gappy) - data) < 1.025 * np.linalg.norm(best - data)


@pytest.mark.parametrize("shape", [(300, 10), (100, 40), (40, 300)])
def test_the_estimate_does_not_depend_on_units(shape):
    gappy, units = with_gaps(three_factors(*shape), 0.3), np.geomspace(1e-4, 1e4, shape[1])
    expected = fewdims.covariance(gappy)
    assert correlations_apart(fewdims.covariance(gappy * units) / np.outer(units, units), expected) < 1e-8


@pytest.mark.parametrize("count", [None, 3, 30])
def test_fills_of_columns_in_very_different_units(count):
    data = three_factors(40, 300) * np.geomspace(1e-4, 1e4, 300)
    gappy = with_gaps(data, 0.05)
    errors = np.abs(fewdims.fit(gappy, count).impute(gappy) - data) / data.std(axis=0)
    assert errors.max() < 3.5
    assert errors[np.isnan(gappy)].mean() < 0.45


@pytest.mark.parametrize("shape", [(300, 10), (40, 300)])
def test_fills_do_not_depend_on_the_components_that_are_kept(shape, tmp_path):
    gappy = with_gaps(three_factors(*shape) * np.geomspace(0.01, 100, shape[1]), 0.2)
    gappy[:, 2], gappy[:, 3] = np.nan, gappy[:, 3] * 0 + 7
    whole = fewdims.fit(gappy, scale=True)
    expected = whole.impute(gappy)
    assert np.isnan(expected[:, 2]).all()
    assert (expected[:, 3] == 7).all()
    np.testing.assert_allclose(fewdims.fit(gappy, 1, center=False).impute(gappy), expected, rtol=1e-3)
    whole.truncate(1).save(tmp_path / "model")
    for model in (whole.truncate(0), pickle.loads(pickle.dumps(whole)), fewdims.load(tmp_path / "model")):
        np.testing.assert_allclose(model.impute(gappy), expected, rtol=1e-12)
    np.testing.assert_allclose(whole.impute(sparse.csr_array(gappy)).toarray(), expected, rtol=1e-7)


def test_fills_follow_a_mean_that_was_assigned():
    gappy = with_gaps(three_factors(200, 10, noise=0.1), 0.1)
    pca = fewdims.PCA(3, missing="impute").fit(gappy)
    expected = pca.transform(gappy)
    pca.mean_ = pca.mean_ + 100
    np.testing.assert_allclose(pca.transform(gappy + 100), expected, atol=0.2)


def test_the_scores_of_a_fit_vary_no_more_than_it_says(shared):
    spectra = pd.read_csv(shared / "tables" / "nir_peach_spectra_brix.csv").to_numpy(float)
    spectra[::2, 0] = np.nan  # the only column in large units
    model = fewdims.fit(spectra, 2)
    scores = model.transform(spectra)
    assert 0.5 < scores[:, 0].var(ddof=1) / model.explained_variance[0] <= 1
    assert (np.abs(scores.mean(axis=0)) < 1e-4 * model.deviations).all()


def test_one_huge_column_keeps_the_variance_of_its_gaps():
    data = np.random.default_rng(5).standard_normal((40, 300)) * np.append(1e5, np.ones(299))
    gappy = with_gaps(data, 0.2)
    variances = fewdims.fit(gappy).explained_variance
    assert variances[0] == pytest.approx(np.nanvar(gappy[:, 0], ddof=1), rel=0.05)
    assert variances[1] == pytest.approx(fewdims.fit(data).explained_variance[1], rel=0.25)


@pytest.mark.parametrize("scale", [False, True])
def test_a_fraction_of_wide_data_is_really_kept(scale):
    data = three_factors(100, 1000, noise=1)
    gappy = with_gaps(data, 0.3)
    model = fewdims.fit(gappy, 0.9, scale=scale)
    assert model.shares[:-1].sum() <= 0.9 < model.shares.sum()
    assert model.n_components == pytest.approx(fewdims.fit(data, 0.9, scale=scale).n_components, rel=0.15)
    assert fewdims.fit(gappy, scale=scale).shares.sum() == pytest.approx(1, abs=1e-12)


def test_a_total_beside_gaps_gives_them_back():
    data = three_factors(500, 8)
    data = np.column_stack([data, data.sum(axis=1)])
    gappy = with_gaps(data, 0.05)
    single = np.isnan(gappy).sum(axis=1) == 1
    np.testing.assert_allclose(fewdims.fit(gappy).impute(gappy)[single], data[single], atol=1e-3)


def test_one_gap_in_ill_conditioned_data_loses_no_component_and_claims_nothing(tmp_path):
    sigma = np.geomspace(1, 1e-11, 20)
    data = planted(2000, 20, sigma)
    data[5, 3] = np.nan
    model = fewdims.fit(data)
    np.testing.assert_allclose(model.singular_values[:8], sigma[:8], rtol=1e-4)
    assert (model.singular_values > 0.9 * sigma).all()
    assert not model.diagnostics.meets_contract
    assert model.diagnostics.estimated_error >= 1 / data.size
    model.save(tmp_path / "model")
    json.loads(zipfile.ZipFile(tmp_path / "model").read("model.json"), parse_constant=pytest.fail)


@pytest.mark.parametrize("missing", ["impute", "mean", "drop"])
def test_sparse_data_stays_sparse(missing):
    rng = np.random.default_rng(0)
    data = sparse.random_array((8000, 4000), density=0.002, format="csr", rng=rng)
    data.data[rng.choice(data.nnz, 3000, replace=False)] = np.nan
    tracemalloc.start()
    model = fewdims.fit(data, 2, missing=missing)
    filled, scores = model.impute(data), model.transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 4000 * 8 / 8
    assert filled.nnz == data.nnz
    np.testing.assert_allclose(scores, model.transform(filled))


KINDS = {
    "array": np.asarray,
    "sparse": sparse.csr_array,
    "batches": lambda data: iter(np.array_split(data, [1, 3, 17])),
    "Dask": lambda data: da.from_array(data, (12, 200) if len(data) < 50 else (700, 5)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"scale": True, "weights": np.arange(31) % 3}, {"center": False}])
def test_wide_data_in_any_container(kind, options):
    gappy = with_gaps(three_factors(31, 300), 0.1)
    gappy[7], gappy[:, 9], gappy[8] = np.nan, np.nan, 1
    expected = fewdims.fit(gappy, 3, **options)
    assert_same_model(fewdims.fit(KINDS[kind](gappy), 3, **options), expected)


def test_wide_dask_data_needs_no_square_matrix():
    gappy = with_gaps(three_factors(12, 100_000), 0.001)
    found = fewdims.fit(da.from_array(gappy, (6, 50_000)), "kaiser", missing="mean")
    assert_same_model(found, fewdims.fit(gappy, "kaiser", missing="mean"))
    gappy = gappy[:, :30_000]
    assert_same_model(fewdims.fit(da.from_array(gappy, (6, -1)), "kaiser"), fewdims.fit(gappy, "kaiser"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(2000, 9), (30, 300)])
def test_mean_is_the_fit_of_the_mean_filled_rows(kind, shape):
    gappy, weights = with_gaps(three_factors(*shape), 0.2), np.arange(shape[0]) % 4 / 2
    gappy[: shape[0] // 2, 1] = np.nan
    filled = np.where(np.isnan(gappy), np.ma.average(np.ma.masked_invalid(gappy), 0, weights).data, gappy)
    model = fewdims.fit(KINDS[kind](gappy), 4, missing="mean", weights=weights, scale=True)
    assert_same_model(model, fewdims.fit(filled, 4, weights=weights, scale=True), 1e-10)
    np.testing.assert_allclose(model.impute(gappy), filled, rtol=1e-12)
    np.testing.assert_allclose(model.transform(gappy), model.transform(filled), atol=1e-10)
    assert model.diagnostics.filled_cells == np.isnan(gappy[weights > 0]).sum()
    assert not model.diagnostics.meets_contract
    assert model.diagnostics.passes == 1 or shape[0] < shape[1]


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e200, 0), (1e-200, 0), (1, 1e6)])
def test_mean_in_batches_equals_filling_with_the_final_means(size, offset):
    data = three_factors(900, 6) + np.linspace(0, 9, 900)[:, None]
    gappy = np.vstack([data[:50], with_gaps(data[50:], 0.2)])
    gappy[:400, 2], gappy[:, 4] = np.nan, gappy[:, 4] * 0 + 0.1
    expected = fewdims.fit(np.where(np.isnan(gappy), np.nanmean(gappy, axis=0), gappy), 3)
    first, *others = batches = np.array_split(gappy * size + offset, [60, 61, 70, 300, 850])
    in_turn = fewdims.PCA(3, missing="mean").fit(first)
    for batch in others:
        in_turn = pickle.loads(pickle.dumps(in_turn.partial_fit(batch)))
    merged = reduce(fewdims.PCA.merge, (fewdims.PCA(3, missing="mean").partial_fit(b) for b in batches[::-1]))
    for model in (in_turn.model_, merged.model_):
        np.testing.assert_allclose(model.singular_values / size, expected.singular_values, rtol=1e-9)
        np.testing.assert_allclose(model.components, expected.components, atol=1e-8)
        assert model.column_spread[4] == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning:numpy", "ignore:Too few cells")
@pytest.mark.parametrize("seed", range(40))
def test_small_awkward_tables_give_a_sane_model(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 14, 2) * [rng.choice([1, 6]), rng.choice([1, 3])]
    data = three_factors(n, d, rng.choice([0, 0.5]), seed)
    data = np.rint(data) if seed % 3 == 0 else data * 10.0 ** rng.integers(-3, 4, d)
    data[:, -1] = data[:, 0] if seed % 2 else 7
    gappy = with_gaps(data, rng.choice([0.05, 0.3, 0.6]), seed).astype(rng.choice(["f", "d"]))
    gappy[:2, 0] = 0, 1
    model = fewdims.fit(gappy, scale=seed % 4 < 2, center=seed % 5 > 0)
    known = ~np.isnan(gappy).all(axis=0)
    assert model.diagnostics.converged
    assert np.isfinite(model.impute(gappy)[:, known]).all()
    assert (model.column_spread[known] <= 10 * np.nanmax(np.abs(gappy[:, known]), axis=0)).all()


def corpus_table(shared, name):
    with zipfile.ZipFile(shared / "corpus.zip") as archive:
        frame = pd.read_csv(archive.open(f"{name}.csv"), index_col=0).select_dtypes("number")
    return frame.loc[:, frame.nunique() > 1].astype(float)


@pytest.mark.parametrize(
    "name",
    [
        "causaldata/nhefs",
        "wooldridge/vote2",
        "DAAG/antigua",
        "DAAG/bomregions2011",
        "stevedata/usa_chn_gdp_forecasts",
        "pharmaverseadam/advs_metabolic",
    ],
)
def test_hard_real_tables_converge_near_their_observed_spreads(shared, name):
    frame = corpus_table(shared, name)
    for count, scale in product((None, "auto"), (False, True)):
        model = fewdims.fit(frame.to_numpy(), count, scale=scale)
        assert model.diagnostics.converged
        assert (model.column_spread < 10 * frame.std()).all()


def test_columns_with_few_cells_do_not_blow_up(shared):
    model = fewdims.fit(shared.parent / "faults" / "gaps_blow_up.csv", 3)
    assert model.explained_variance[0] == pytest.approx(159, rel=0.15)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, lambda x: da.from_array(x, (150, -1))])
@pytest.mark.parametrize("cells", [20, 40])
def test_a_rarely_observed_column_keeps_its_correlations(kind, cells):
    data = three_factors(600, 25, noise=0.1)
    gappy = with_gaps(data, 0.05)
    gappy[cells:, 0] = np.nan
    model = fewdims.fit(kind(gappy), scale=True, solver="covariance")
    correlations = model.components.T * model.explained_variance @ model.components
    np.testing.assert_allclose(
        correlations, np.corrcoef(data.T), atol=0.5 / cells**0.5
    )  # half a standard error
    assert np.std(model.impute(gappy)[:, 0] - data[:, 0]) < 0.25 * data[:, 0].std()


@pytest.mark.parametrize("cells", [2, 3, 6])
def test_a_nearly_empty_column_does_not_spoil_the_other_fills(cells):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((1500, 12)) @ rng.standard_normal((12, 12))
    gappy, remark = with_gaps(data, 0.05), np.full(len(data), np.nan)
    remark[:cells] = rng.standard_normal(cells)
    wider = np.column_stack([gappy, remark])
    plain, model = (fewdims.fit(table, "auto", scale=True) for table in (gappy, wider))
    errors = plain.impute(gappy) - data, model.impute(wider)[:, :-1] - data
    assert np.std(errors[1]) < 1.05 * np.std(errors[0])


@pytest.mark.parametrize("kind", [np.asarray, lambda x: da.from_array(x, (700, -1))])
def test_rows_that_repeat_by_chance_do_not_drown_a_rare_column(kind):
    rng = np.random.default_rng(0)
    counts = rng.geometric(0.4, (5000, 3)).astype(float)
    data = np.column_stack([counts, counts[:, 0] + 0.3 * rng.standard_normal(len(counts))])
    gappy = data.copy()
    gappy[30:, 3] = np.nan
    model = fewdims.fit(kind(gappy), scale=True)
    correlations = model.components.T * model.explained_variance @ model.components
    assert correlations[0, 3] == pytest.approx(np.corrcoef(data.T)[0, 3], abs=0.15)


def test_more_rows_without_a_column_do_not_widen_it():
    data = three_factors(30_000, 6, noise=0.1)
    gappy = data.copy()
    gappy[30:, 0] = np.nan
    np.testing.assert_allclose(fewdims.fit(gappy).column_spread, data.std(axis=0, ddof=1), rtol=0.1)


@pytest.mark.parametrize("cells", [7, 10, 25])
def test_rare_columns_of_noise_make_no_component(cells):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        noise = rng.standard_normal((300, 8))
        for column in range(3):
            noise[rng.permutation(300)[cells:], column] = np.nan
        assert "no components" in fewdims.fit(noise, "parallel", scale=True).choice
