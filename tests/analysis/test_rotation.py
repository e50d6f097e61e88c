import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group

import fewdims
from fewdims.analysis import rotation


def normalised(loadings):
    return loadings / np.linalg.norm(loadings, axis=1, keepdims=True)


def criterion(loadings):
    return (normalised(loadings) ** 2).var(axis=0).sum()


def kaiser(loadings):
    """The textbook method: turn one pair of columns after another, in the complex plane."""
    rows = normalised(loadings)
    for _ in range(300):
        largest = 0
        for first, second in zip(*np.triu_indices(rows.shape[1], 1), strict=True):
            points = rows[:, first] + 1j * rows[:, second]
            angle = np.angle(((points**2 - (points**2).mean()) ** 2).sum()) / 4
            points *= np.exp(-1j * angle)
            rows[:, first], rows[:, second], largest = points.real, points.imag, max(largest, abs(angle))
        if largest < 1e-6:
            break
    return rows


def rotated(data, count):
    return fewdims.analyze(data, count, scale=True, rotation="varimax").loadings


def test_usarrests_matches_r(shared):
    expected = json.loads((shared / "reference.json").read_text())["usarrests_varimax"]["loadings"]
    found = rotated(shared / "tables/USArrests.csv", 3)
    np.testing.assert_allclose(found, -pd.DataFrame(expected).T * [1, 1, -1], atol=1e-5)


def test_three_factors_of_a_survey(shared):
    found = rotated(shared.parent / "faults/varimax_three_factors.csv", 3).loc["a1"]
    np.testing.assert_allclose(sorted(found), [-0.01, 0.15, 0.91], atol=0.005)


@pytest.mark.parametrize("count", range(2, 9))
def test_a_clean_survey_reaches_the_textbook_maximum(count):
    generator = np.random.default_rng(count)
    data = generator.normal(size=(200, count)).repeat(3, axis=1) + generator.normal(0, 0.6, (200, 3 * count))
    best = kaiser(fewdims.analyze(data, count, scale=True).loadings.to_numpy())
    assert criterion(rotated(data, count).to_numpy()) == pytest.approx(criterion(best), abs=1e-10)


def test_the_highest_of_several_maxima_is_found_from_any_orientation():
    loadings = np.random.default_rng(5).normal(size=(24, 5))
    turned = [loadings @ ortho_group.rvs(5, random_state=seed) for seed in range(12)]
    maxima = [criterion(kaiser(start)) for start in turned]
    assert np.ptp(maxima) > 1e-3
    first, second = (start @ rotation.varimax(start) for start in turned[:2])
    assert criterion(first) >= max(maxima) - 1e-10
    np.testing.assert_allclose(first, second, atol=1e-8)


def test_no_step_lowers_the_criterion_and_too_few_steps_warn(monkeypatch):
    loadings, heights = np.random.default_rng(0).normal(size=(30, 6)), []
    monkeypatch.setattr(rotation, "_MOST_STARTS", 1)
    for steps in range(6):
        monkeypatch.setattr(rotation, "_MOST_STEPS", steps)
        with pytest.warns(fewdims.AccuracyWarning, match="did not reach a maximum"):
            heights.append(criterion(loadings @ rotation.varimax(loadings)))
    assert (np.diff(heights) > 0).all()


@pytest.mark.parametrize("unit", [1e-6, 1e-13, 1e-30])
@pytest.mark.parametrize("seed", range(5))
def test_variables_in_small_units_count_like_the_rest(unit, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(80, 7)) @ rng.normal(size=(7, 7)) * rng.permutation([1] * 3 + [unit] * 4)
    centred = data - data.mean(axis=0)
    expected = kaiser(centred.T @ np.linalg.svd(centred, full_matrices=False)[0][:, :2])
    found = fewdims.analyze(np.c_[data, np.full(80, 0.1)], 2, rotation="varimax").loadings
    assert criterion(np.asarray(found)[:7]) == pytest.approx(criterion(expected), abs=1e-8)


@pytest.mark.parametrize("solver", ["covariance", "krylov", "svd"])
@pytest.mark.parametrize("shape", [(300, 60), (60, 300)])
@pytest.mark.parametrize("unit", [1e-10, 1e-14, 1e-30])
def test_variables_in_small_units_have_their_own_loadings(solver, shape, unit):
    rng = np.random.default_rng(0)
    data = rng.normal(size=shape) * rng.permutation([1, 2, 3] + [unit] * (shape[1] - 3))
    scores = fewdims.fit(data, 2, solver=solver).transform(data)
    expected = np.corrcoef(data.T, scores.T)[:-2, -2:]
    found = fewdims.analyze(data, 2, solver=solver).loadings / data.std(axis=0, ddof=1)[:, None]
    np.testing.assert_allclose(found, expected, atol=1e-6)
