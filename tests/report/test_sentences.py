"""What the summary and the findings say, held against the numbers."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.views.findings import findings, treatment

ROOT = Path(__file__).parents[2]


def said(analysis):
    """Give the summary, and the findings by topic."""
    found = {each.topic: " ".join([each.lead, *each.details]) for each in findings(analysis)}
    return " ".join(analysis.summary().split()), found


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def test_a_sample_of_the_corpus_has_no_contradiction(shared):
    sweep = runpy.run_path(str(ROOT / "benchmarks/sentences.py"))["sweep"]
    names = ["ISLR/College.csv", "Ecdat/Caschool.csv", "AER/CigarettesSW.csv", "Stat2Data/Election08.csv"]
    assert dict(sweep(shared / "corpus.zip", names)) == {name: [] for name in names}


def test_units_do_not_decide_whether_data_is_reducible():
    related = noise(300, 1, seed=1) + 0.3 * noise(300, 3)
    analysis = fewdims.analyze(np.column_stack([related, noise(300, 2, seed=2) * [1e6, 1e3]]))
    summary, found = said(analysis)
    assert analysis.reducible
    assert analysis.rules.loc["parallel", "n_components"] == 0
    for text in (summary, found["Dimensions"]):
        assert "not reducible" not in text
        assert "once they are scaled, 1 component stands above noise" in text
        assert "keep >99.9%" in text


def test_noise_in_any_units_is_not_reducible_and_its_large_share_is_explained():
    summary, found = said(fewdims.analyze(noise(300, 6) * [1e4, 1, 1, 1, 1, 1]))
    for text in (summary, found["Dimensions"]):
        assert "The data is not reducible" in text
        assert "unrelated variables of these spreads" in text


def test_dominant_units_lead_and_show_what_scaling_keeps():
    summary, found = said(fewdims.analyze(ROOT / "examples/wine.csv"))
    assert next(iter(found)) == "Caution"
    assert found["Caution"].endswith("then 3 components keep 66.5%.")
    assert summary.index("then 3 components keep 66.5%") < summary.index("2 components keep")


@pytest.mark.parametrize(
    ("spreads", "others"),
    [
        ([50, 48, 40, 38, 25, 15, 11, 9, 7, 2, *[0.2] * 7], 12),  # fees and head counts beside percentages
        ([8.8, 3.5, 2.9, 0.02, 0.01, 0.01, 0.01], 4),  # day, month and year beside returns
        ([1000] * 30 + [1] * 20, 20),
        ([3, 2.5, 2, 1.5, 1, 1], None),
        (np.linspace(3, 0.3, 100), None),
    ],
)
def test_the_caution_catches_any_number_of_wide_columns(spreads, others):
    text = " ".join(fewdims.fit(noise(2000, len(spreads)) * spreads, 2).summary().split())
    assert f"the other {others} variables" in text if others else "Caution" not in text


def test_all_of_the_variance_means_all():
    data = noise(100, 3) * [1e7, 1, 1]
    assert "keep >99.9% of" in fewdims.fit(data, 2).summary()
    assert "keep 100.0% of" in fewdims.fit(data.astype(np.float32), 3).summary()
    assert "keep 100.0% of" in fewdims.fit(noise(100, 2) @ noise(2, 5), 2).summary()


def test_an_estimate_is_called_one_and_says_if_it_did_not_converge():
    data = noise(60, 2) @ noise(2, 5) + noise(60, 5, seed=1)
    data[::7, 2] = np.nan
    analysis = fewdims.analyze(data, 2, scale=True)
    summary, found = said(analysis)
    assert "an estimate, with 9 cells filled" in summary
    assert "relative error" not in summary
    assert "is an estimate" in treatment(analysis)[-1]
    assert "Caution" not in found
    model = replace(analysis.model, diagnostics=replace(analysis.model.diagnostics, converged=False))
    summary, found = said(fewdims.Analysis(model, analysis.training, {}, None))
    assert "did not converge" in found["Caution"]
    assert summary.index("did not converge") < summary.index("2 components keep")


def test_chance_among_many_categories_or_few_rows_is_no_finding():
    data = pd.DataFrame(noise(400, 5), columns=list("abcde")).assign(
        ward=[f"w{at % 80}" for at in range(400)]
    )
    analysis = fewdims.analyze(data, 3, supplementary="ward")
    assert analysis.category_v_tests.abs().max(axis=None) > 2.5
    assert "No category of ward stands out" in said(analysis)[1]["Supplementary"]
    analysis = fewdims.analyze(data[:12], 3, supplementary="e")
    assert analysis.supplementary_correlations.abs().max(axis=None) > 0.2
    assert "e follows no component beyond chance" in said(analysis)[1]["Supplementary"]
    data["side"] = np.where(data["a"] > 0, "up", "down")
    assert "stands out most" in said(fewdims.analyze(data, 5, supplementary="side"))[1]["Supplementary"]


def with_gaps(values, share, seed):
    return np.where(np.random.default_rng(seed + 100).random(values.shape) < share, np.nan, values)


def test_estimated_gaps_do_not_make_noise_reducible():
    analyses = [fewdims.analyze(with_gaps(noise(150, 6, seed), 0.4, seed), scale=True) for seed in range(10)]
    assert sum(analysis.reducible for analysis in analyses) <= 2
    assert sum(analysis.adequacy.bartlett_p < 0.05 for analysis in analyses) <= 2


@pytest.mark.parametrize(("rows", "columns", "share"), [(100, 20, 0.7), (100, 1000, 0.8)])
def test_strong_factors_show_through_many_gaps(rows, columns, share):
    values = noise(rows, 3, seed=1) @ noise(3, columns, seed=2) + 0.3 * noise(rows, columns)
    assert fewdims.analyze(with_gaps(values, share, 0)).reducible
