import json
import zipfile
from itertools import pairwise

import dask.array
import numpy as np
import pandas as pd
import pytest
from contamination import KINDS, angle, planted
from scipy import sparse
from sklearn.covariance import MinCovDet

import fewdims
from fewdims.cli import main
from fewdims.fitting.robpca import concentration_steps
from fewdims.views.findings import _outliers

KNOWN = {"octane": ("y", [24, 25, 35, 36, 37, 38]), "hbk": ("Y", list(range(14)))}


def left_out(model, rows):
    return np.isin(np.arange(rows), model.diagnostics.left_out)


def assert_found(model, bad):
    out = left_out(model, len(bad))
    assert out[bad].all()
    assert out[~bad].mean() < 0.05


def said(analysis):
    finding = _outliers(analysis)
    return " ".join([finding.lead, *finding.details])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(300, 12, 3), (60, 200, 2)])
def test_planted_outliers_are_left_out_and_the_subspace_is_found(kind, shape):
    for seed, (share, distance) in enumerate([(0, 1), (0.1, 1.5), (0.25, 1.5), (0.25, 1e6)]):
        data, axes, bad = planted(kind, *shape, share, distance, seed)
        model = fewdims.fit(data, shape[2], robust=True)
        assert_found(model, bad)
        best = np.linalg.svd(data[~bad] - data[~bad].mean(axis=0), full_matrices=False)[2][: shape[2]]
        assert angle(model.axes, axes) < 1.25 * angle(best, axes) + 0.5


@pytest.mark.parametrize("distance", [2, 1e12, 1e200])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}, {"solver": "krylov"}])
def test_the_result_is_the_exact_fit_of_the_rows_kept(options, distance):
    data, _, bad = planted("shifted", 200, 8, 2, 0.2, distance, 0)
    model = fewdims.fit(data, 2, robust=True, **options)
    assert_found(model, bad)
    kept = data[~left_out(model, 200)]
    kept = kept - kept.mean(axis=0) * options.get("center", True)
    _, values, axes = np.linalg.svd(kept / (kept.std(axis=0, ddof=1) if "scale" in options else 1))
    np.testing.assert_allclose(model.singular_values, values[:2], rtol=1e-9)
    np.testing.assert_allclose(np.abs(model.axes @ axes[:2].T), np.eye(2), atol=1e-7)
    assert model.n_samples == model.sample_size == len(kept)


@pytest.mark.parametrize("seed", range(10))
def test_concentration_steps_lower_the_determinant_to_a_fixed_point(seed):
    generator = np.random.default_rng(seed)
    scores = generator.standard_t(3, size=(120, 3))
    steps = list(concentration_steps(scores, generator.random(120), 84))
    determinants = [np.linalg.slogdet(np.cov(scores[subset].T, ddof=0))[1] for subset, _ in steps]
    np.testing.assert_allclose([objective for _, objective in steps], determinants, atol=1e-9)
    assert len(steps) > 1
    assert all(later < earlier for earlier, later in pairwise(determinants))
    last = steps[-1][0]
    centred = scores - scores[last].mean(axis=0)
    distances = (centred @ np.linalg.inv(np.cov(scores[last].T)) * centred).sum(axis=1)
    assert distances[last].max() <= distances[~last].min()


def test_with_every_component_the_rows_are_those_of_scikit_learns_mcd():
    data, _, bad = planted("leverage", 200, 4, 2, 0.2, 2, 0)
    far = MinCovDet(random_state=0).fit(data).mahalanobis(data) > 30
    np.testing.assert_array_equal(far, bad)
    assert (left_out(fewdims.fit(data, 4, robust=True), 200) != far).sum() <= 2


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("name", KNOWN)
def test_known_outliers_are_found_and_the_default_report_says_they_hide(shared, name, scale):
    response, known = KNOWN[name]
    options = {"exclude": response, "scale": scale}
    analysis = fewdims.analyze(shared / f"fields/{name}.csv", 2, robust=True, **options)
    table = analysis.outliers()
    assert list(analysis.model.diagnostics.left_out) == list(np.flatnonzero(table["left_out"])) == known
    assert table["outlier"].iloc[known].all()
    assert table["outlier"].sum() <= len(known) + 2
    assert f"left out {len(known)} rows" in said(analysis)
    text = said(fewdims.analyze(shared / f"fields/{name}.csv", 2, **options))
    assert f"hidden. A robust fit finds {len(known)} rows clearly apart" in text
    assert "Gaussian" not in text


def test_the_report_gives_the_angle_by_which_hidden_rows_turn_the_components():
    data, _, bad = planted("tight", 100, 10, 2, 0.2, 5, 1)
    first = [np.linalg.svd(rows - rows.mean(axis=0))[2][:1] for rows in (data, data[~bad])]
    for options in ({}, {"robust": True}):
        assert f"turns PC1 by {angle(*first):.0f}°" in said(fewdims.analyze(data, 2, **options))
    assert "finds none that are hidden" in said(fewdims.analyze(data[~bad], 2))


def test_the_printed_summary_names_outliers_that_hide_each_other():
    data = np.random.default_rng(0).normal(size=(80, 4)) * [4, 2, 1, 1]
    assert "hide each other" not in fewdims.analyze(data, 2).summary()
    data[:12, 3] += 40
    text = " ".join(fewdims.analyze(data, 2).summary().split())
    assert (
        "outliers hide each other. A robust fit finds 12 rows clearly apart from the rest: 1, 2, 3," in text
    )
    assert "hide each other" not in fewdims.analyze(data, 2, robust=True).summary()


@pytest.mark.parametrize("seed", range(8))
def test_a_skewed_tail_is_not_called_hidden_outliers(seed):
    generator = np.random.default_rng(seed)
    logs = generator.normal(size=(200, 2)) @ generator.normal(size=(2, 8)) + generator.normal(size=(200, 8))
    text = said(fewdims.analyze(np.exp(logs / 1.7), scale=True))
    assert "clearly apart" not in text
    assert "skewed" in text or "changes little" in text


@pytest.mark.parametrize("wanted", ["auto", "parallel", "mle", "cv", 0.8, None])
def test_rules_count_the_components_of_the_rows_kept(wanted):
    data, _, bad = planted("two clusters", 300, 20, 3, 0.2, 8, 0)
    model = fewdims.fit(data, wanted, robust=True)
    assert_found(model, bad)
    assert model.n_components == fewdims.fit(data[~bad], wanted).n_components


@pytest.mark.parametrize("missing", ["impute", "mean", "drop"])
@pytest.mark.parametrize("shape", [(400, 10, 2), (60, 200, 2)])
def test_gaps_make_no_outliers_and_hide_none(shape, missing):
    data, _, bad = planted("shifted", *shape, 0.2, 3, 0)
    data[np.random.default_rng(0).random(data.shape) < (0.5 / shape[1] if missing == "drop" else 0.1)] = (
        np.nan
    )
    data[np.flatnonzero(~bad)[0]] = np.nan
    model = fewdims.fit(data, 2, robust=True, missing=missing)
    assert_found(model, bad & ~(np.isnan(data).any(axis=1) & (missing == "drop")))
    plain = fewdims.fit(data[~left_out(model, len(data))], 2, missing=missing)
    np.testing.assert_allclose(model.singular_values, plain.singular_values, rtol=1e-4)


def test_the_units_of_scaled_columns_and_the_order_of_rows_change_nothing():
    data, _, bad = planted("leverage", 150, 8, 2, 0.15, 2, 0)
    model = fewdims.fit(data, 2, robust=True, scale=True)
    assert_found(model, bad)
    other = fewdims.fit(data[::-1] * np.logspace(-100, 100, 8), 2, robust=True, scale=True)
    np.testing.assert_array_equal(left_out(other, 150)[::-1], left_out(model, 150))


def test_weights_stay_with_the_rows_kept_and_counts_are_repeats():
    data, _, bad = planted("scattered", 150, 8, 2, 0.2, 3, 0)
    weights = np.random.default_rng(0).integers(0, 5, 150)
    model = fewdims.fit(data, 2, robust=True, weights=weights / 7)
    assert_found(model, bad & (weights > 0))
    plain = fewdims.fit(data, 2, weights=weights / 7 * ~left_out(model, 150))
    np.testing.assert_allclose(model.explained_variance, plain.explained_variance)
    counted = fewdims.fit(data, 2, robust=True, weights=weights, counts=True)
    repeated = fewdims.fit(data.repeat(weights, axis=0), 2, robust=True)
    np.testing.assert_allclose(counted.explained_variance, repeated.explained_variance)


def test_every_container_leaves_out_the_same_rows_of_many(tmp_path):
    data, _, bad = planted("mixed", 5000, 6, 2, 0.2, 2, 0)
    data = data[np.argsort(bad)]  # the bad rows come last
    model = fewdims.fit(data, 2, robust=True)
    assert_found(model, np.sort(bad))
    np.save(tmp_path / "rows.npy", data)
    pd.DataFrame(data, columns=list("abcdef")).to_csv(tmp_path / "rows.csv", index=False)
    batches, lazy = iter(np.array_split(data, 7)), dask.array.from_array(data, (1300, 6))
    for given in (sparse.csr_array(data), batches, lazy, tmp_path / "rows.npy", tmp_path / "rows.csv"):
        other = fewdims.fit(given, 2, robust=True, memory="1MB")
        assert other.diagnostics.left_out == model.diagnostics.left_out
        np.testing.assert_allclose(other.singular_values, model.singular_values, rtol=1e-9)


@pytest.mark.parametrize("period", [4, 5, 10])
def test_the_sample_falls_in_with_no_period(period):
    data, axes, _ = planted("shifted", 2000 * period, 5, 2, 0, 1, 0)
    data[::period] += 100 * axes[0]
    assert_found(fewdims.fit(data, 2, robust=True), np.arange(len(data)) % period == 0)


@pytest.mark.parametrize("scale", [False, True])
def test_a_less_common_category_and_rounding_are_no_outliers(scale):
    generator = np.random.default_rng(0)
    flat = generator.normal(size=(300, 2)) @ generator.normal(size=(2, 6)) + 100
    dummies = generator.random((300, 3)) < [0.15, 0.25, 0.5]
    for data in (flat, flat.astype(np.float32), np.c_[flat, np.ones(300), dummies], dummies):
        assert len(fewdims.fit(data, 2, robust=True, scale=scale).diagnostics.left_out) <= 6


@pytest.mark.parametrize("scale", [False, True])
def test_the_search_sees_prepared_rows_and_weighted_columns(scale):
    data, _, bad = planted("shifted", 200, 8, 2, 0.2, 3, 0)
    wild = 10 * np.random.default_rng(0).standard_t(2, 200)
    weights = np.r_[np.ones(8), 1e-12]
    model = fewdims.fit(
        np.exp(np.c_[data, wild] / 5), 2, prepare="log", scale=scale, column_weights=weights, robust=True
    )
    assert_found(model, bad)


def test_the_estimator_the_command_and_the_file_agree(tmp_path, capsys):
    data, _, bad = planted("tight", 80, 6, 2, 0.2, 3, 0)
    table, saved, page = (str(tmp_path / name) for name in ("rows.csv", "model.fewdims", "report.html"))
    frame = pd.DataFrame(data, columns=list("abcdef")).assign(group=np.where(bad, "bad", "good"))
    frame.to_csv(table, index=False)
    assert not main(["fit", table, "-k", "2", "--robust", "--json", "--model", saved, "--report", page])
    estimator = fewdims.PCA(2, robust=True).fit(data)
    assert_found(estimator.model_, bad)
    rows = estimator.model_.diagnostics.left_out
    assert (
        tuple(json.loads(capsys.readouterr().out)["left_out"])
        == fewdims.load(saved).diagnostics.left_out
        == rows
    )
    assert f"left out {len(rows)} rows, counted from 1: {rows[0] + 1}, " in str(estimator.model_)
    assert not hasattr(estimator, "partial_fit")
    with pytest.raises(fewdims.FewdimsError, match="all rows at once"):
        fewdims.PCA(2).partial_fit(data).set_params(robust=True).transform(data)


def test_the_tables_of_an_analysis_rest_on_the_rows_kept():
    data, _, _ = planted("leverage", 120, 6, 2, 0.2, 3, 0)
    robust = fewdims.analyze(data, 2, robust=True, scale=True)
    out = left_out(robust.model, 120)
    plain = fewdims.analyze(data[~out], 2, scale=True)
    assert robust.adequacy.kmo == pytest.approx(plain.adequacy.kmo)
    pd.testing.assert_frame_equal(robust.rules, plain.rules)
    np.testing.assert_allclose(robust.row_contributions[~out], plain.row_contributions)
    assert len(robust.scores) == len(robust.sampler.sample().positions) == 120


def test_bad_input():
    data = planted("shifted", 50, 5, 2, 0, 1, 0)[0]
    with pytest.raises(fewdims.FewdimsError, match="at least 10 rows"):
        fewdims.fit(data[:9], robust=True)
    with pytest.raises(fewdims.FewdimsError, match="True or False"):
        fewdims.fit(data, robust="yes")
    with pytest.raises(fewdims.FewdimsError, match="no variance"):
        fewdims.fit(np.ones((20, 3)), robust=True)
    for cell, missing in ((np.inf, "impute"), (np.nan, "error")):
        data[7, :2] = cell, 1e6
        with pytest.raises(fewdims.FewdimsError, match=r"[Rr]ow 8\b"):
            fewdims.fit(data, robust=True, missing=missing)


def test_real_tables_keep_most_of_their_rows(shared, tmp_path):
    with zipfile.ZipFile(shared / "corpus.zip") as corpus:
        for name in corpus.namelist()[::40]:
            analysis = fewdims.analyze(corpus.extract(name, tmp_path), scale=True, robust=True)
            assert len(analysis.model.diagnostics.left_out) <= 0.3 * len(analysis.scores)
            assert "robust fit" in said(analysis)


@pytest.mark.parametrize(
    "options",
    [{"top": 10}, {"clip": 3, "scale": True}, {"prepare": "total"}, {"prepare": "total", "top": 10}],
)
def test_a_preparation_learns_from_the_rows_kept_alone(options, tmp_path):
    generator = np.random.default_rng(0)
    data = generator.normal(50, 0.3, (200, 30))
    data[:, :10] += generator.normal(size=(200, 2)) @ generator.normal(0, 2, (2, 10))
    data[:20, 20:] += generator.uniform(0, 200, (20, 10))
    data[20:25, :10] += generator.normal(0, 12, (5, 10))  # only in the columns that should be kept
    frame = pd.DataFrame(data).add_prefix("v")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = fewdims.fit(frame, 2, robust=True, **options)
    assert_found(model, np.arange(200) < 25)
    exact = fewdims.fit(frame[~left_out(model, 200)], 2, **options)
    assert model.feature_names == exact.feature_names
    np.testing.assert_allclose(model.transform(frame), exact.transform(frame), atol=1e-8)
    analysis = fewdims.analyze(tmp_path / "rows.csv", 2, robust=True, **options)
    np.testing.assert_allclose(analysis.scores, exact.transform(frame), atol=1e-8)
