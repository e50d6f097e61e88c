import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import fewdims
from fewdims.analysis import replicates
from fewdims.views.findings import findings

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/intervals.py"))


def sample(rows, columns=12, seed=0):
    root = np.linalg.cholesky(BENCHMARK["population"](columns))
    return np.random.default_rng(seed).normal(size=(rows, columns)) @ root.T + 5


def widths(found):
    return found.variances.high - found.variances.low, found.loadings.high - found.loadings.low


def said(analysis, topic):
    return " ".join(next([each.lead, *each.details] for each in findings(analysis) if each.topic == topic))


@pytest.mark.parametrize("name", ["200 rows, t5", "200 rows, Gaussian, scaled", "500 rows, weighted"])
def test_intervals_cover_the_truth(name):
    shares = BENCHMARK["coverage"](BENCHMARK["CASES"][name], 60)
    assert 0.9 <= shares[:3].mean() <= 0.98
    assert 0.9 <= shares[3:].mean() <= 0.98


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_widths_match_the_gaussian_formula_in_any_order_of_the_rows(order):
    data = sample(20_000)
    analysis = fewdims.analyze(data[np.argsort(data[:, 0])] if order == "sorted" else data, 3)
    expected = 2 * 1.96 * analysis.model.explained_variance * np.sqrt(2 / len(data))  # Anderson 1963
    np.testing.assert_allclose(widths(analysis.intervals())[0], expected, rtol=0.2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": True},
        {"center": False},
        {"rotation": "promax"},
        {"scale": "pareto", "prepare": "log1p", "top": 6},
    ],
)
@pytest.mark.parametrize("shape", [(60, 8), (20, 40)])
def test_a_summary_gives_what_whole_fits_give(shape, options, monkeypatch):
    data, weights = sample(*shape), np.random.default_rng(1).uniform(0.5, 2, shape[0])
    quick = fewdims.analyze(data, 2, weights=weights, **options).intervals(replicates=20)
    monkeypatch.setattr(replicates, "_LONGEST_SIDE", 0)
    slow = fewdims.analyze(data, 2, weights=weights, **options).intervals(replicates=20)
    for ours, theirs in zip(widths(quick), widths(slow), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize("rows", [100, 1000])
def test_counts_act_as_repeated_rows(rows):
    data, counts = sample(rows), np.random.default_rng(1).integers(0, 20, rows)
    counted = fewdims.analyze(data, 2, weights=counts, counts=True).intervals(replicates=600)
    repeated = fewdims.analyze(data.repeat(counts, axis=0), 2).intervals(replicates=600)
    np.testing.assert_allclose(widths(counted)[0], widths(repeated)[0], rtol=0.2)


def test_every_container_and_unit_gives_the_same(tmp_path):
    data = sample(30_000, 6).round(3)
    pd.DataFrame(data, columns=list("abcdef")).to_csv(tmp_path / "rows.csv", index=False)
    expected = widths(fewdims.analyze(data, 2).intervals())[1].to_numpy()
    for given, unit, options in (
        (tmp_path / "rows.csv", 1, {"memory": "1MB"}),
        (sparse.csr_array(data), 1, {"whiten": True}),
        (data.astype(np.float32), 1, {}),
        (data * 1e-100, 1e-100, {}),
        (np.vstack([data, np.full(6, np.nan)]), 1, {"missing": "drop"}),
    ):
        found = widths(fewdims.analyze(given, 2, **options).intervals())[1]
        np.testing.assert_allclose(found / unit, expected, rtol=1e-3)


@pytest.mark.parametrize("share", [0.15, 0.7])
def test_gaps_widen_the_intervals_of_their_variable(share):
    data = sample(300, 6)
    whole = widths(fewdims.analyze(data, 1).intervals(replicates=40))[1]
    data[: int(300 * share), 5] = np.nan
    analysis = fewdims.analyze(data, 1)
    assert widths(analysis.intervals(replicates=40))[1].iloc[5, 0] > whole.iloc[5, 0]
    assert ("was not checked" in said(analysis, "Stability")) == (share > 0.2)


def test_a_robust_fit_has_the_intervals_of_the_rows_that_it_kept():
    data = sample(200)
    data[:20] += 30
    robust = fewdims.analyze(data, 2, robust=True)
    kept = fewdims.analyze(np.delete(data, robust.model.diagnostics.left_out, axis=0), 2)
    pd.testing.assert_frame_equal(robust.intervals().loadings.low, kept.intervals().loadings.low)


def test_null_components_constant_columns_and_tiny_units():
    data = sample(50, 4)[:, [0, 1, 2, 3, 3]] * [1, 1, 1e-9, 1, 0]
    analysis = fewdims.analyze(data, 5)
    found, variances = analysis.intervals(replicates=20), analysis.model.explained_variance
    assert found.variances.high.iloc[4] == 0
    assert not found.loadings.high.iloc[4].any()
    np.testing.assert_allclose(found.variances.high.iloc[:4] / variances[:4], 1.6, rtol=0.3)


def test_a_seed_repeats_and_confidence_widens():
    first, second = (fewdims.analyze(sample(100), 2) for _ in range(2))
    assert first.intervals().loadings.low.equals(second.intervals().loadings.low)
    assert not first.intervals(seed=1).loadings.low.equals(second.intervals().loadings.low)
    assert (widths(first.intervals(0.99))[1] > widths(first.intervals())[1]).all(axis=None)


def test_bad_requests():
    analysis = fewdims.analyze(sample(100), 2)
    for options in ({"confidence": 95}, {"replicates": 3}, {"seed": -1}):
        with pytest.raises(fewdims.FewdimsError, match=next(iter(options))):
            analysis.intervals(**options)
    with pytest.raises(fewdims.FewdimsError, match="at least 10 rows"):
        fewdims.analyze(sample(6), 2).intervals()
    with pytest.raises(fewdims.FewdimsError, match="no component"):
        fewdims.analyze(sample(100), 0).intervals()


def test_close_neighbours_are_named():
    data = np.random.default_rng(0).normal(size=(1000, 7)) * [8, 4, 4, 2, 1, 1, 0.5]
    analysis = fewdims.analyze(data, 5)
    assert analysis.intervals().close == [("PC2", "PC3"), ("PC5", "PC6")]
    for text in (said(analysis, "Stability"), " ".join(str(analysis).split())):
        assert "PC2 and PC3 are too close" in text
        assert "PC5 is too close to PC6, which is left out" in text
    assert "Each component stands apart" in said(fewdims.analyze(data, 1), "Stability")


def test_sentences_name_no_variable_of_mere_noise():
    analysis = fewdims.analyze(np.random.default_rng(3).normal(size=(60, 12)), 2, scale=True)
    assert "No large loading holds up in PC1 and PC2." in said(analysis, "Meaning")


def test_q2_matches_predicting_each_cell_by_least_squares():
    data, fresh = sample(3000), sample(3000, seed=1)
    analysis = fewdims.analyze(data)
    fresh -= analysis.model.mean
    for count in (1, 2, 3):
        axes, errors = fewdims.fit(data, count).components.T, 0
        for column in range(12):
            rest = np.arange(12) != column
            errors += (
                (fresh[:, rest] @ np.linalg.pinv(axes[rest]).T @ axes[column] - fresh[:, column]) ** 2
            ).sum()
        assert analysis.q2[count] == pytest.approx(1 - errors / (fresh**2).sum(), abs=0.03)
    assert analysis.q2.idxmax() == analysis.rules.loc["cv", "n_components"] == 3


def test_the_report_says_which_rule_suits():
    generator = np.random.default_rng(0)
    even = generator.normal(size=(300, 8)) * np.r_[100, [2] * 7] @ generator.normal(size=(8, 60))
    text = said(fewdims.analyze(even + generator.normal(size=even.shape)), "Dimensions")
    assert "the Gavish–Donoho threshold suits this data: 8 components" in text
    curves = generator.normal(size=(50, 200)).cumsum(axis=1).cumsum(axis=1) + 100 * generator.normal(
        size=(50, 1)
    )
    assert "Cross-validation suits this data best" in said(fewdims.analyze(curves, scale=True), "Dimensions")


def test_the_figures_draw_the_intervals():
    analysis = fewdims.analyze(sample(100), 3, scale=True)
    found = analysis.intervals()
    whiskers = np.array(analysis.plot.loadings(2, ax=Figure().subplots()).collections[0].get_segments())[
        :, :, 0
    ]
    np.testing.assert_allclose(whiskers.T, [found.loadings.low["PC2"], found.loadings.high["PC2"]])
    axes = analysis.plot.scree(ax=Figure().subplots())
    assert len(axes.collections[0].get_segments()) == 3
    assert not analysis.plot.scree(intervals=False, ax=Figure().subplots()).collections
    q2 = next(line for line in axes.lines if "Q²" in line.get_label()).get_ydata()
    np.testing.assert_allclose(q2[:3], analysis.q2[:3])
