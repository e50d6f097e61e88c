import json

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.analysis import oblique
from fewdims.views.tables import variable_tables

METHODS = ["promax", "oblimin"]


def survey(rows=300, count=3, seed=0):
    """Three questions for each of some factors that correlate by 0.4."""
    generator = np.random.default_rng(seed)
    factors = generator.multivariate_normal(np.zeros(count), 0.4 + 0.6 * np.eye(count), rows)
    return np.tile(factors, 3) + generator.normal(0, 0.6, (rows, 3 * count))


@pytest.mark.parametrize("method", METHODS)
def test_bfi_matches_r(shared, method):
    expected = json.loads((shared / "reference.json").read_text())[f"bfi_{method}"]
    pattern = pd.DataFrame(expected["loadings"]).T
    items = pd.read_csv(shared / "tables/bfi.csv")[pattern.index].dropna()
    analysis = fewdims.analyze(items, 5, scale=True, rotation=method)
    signs = np.sign((analysis.loadings.to_numpy() * pattern.to_numpy()).sum(axis=0))
    np.testing.assert_allclose(analysis.loadings * signs, pattern, atol=1e-4)
    correlations = analysis.component_correlations * np.outer(signs, signs)
    np.testing.assert_allclose(correlations, expected["correlations"], atol=1e-4)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("method", ["varimax", *METHODS])
def test_the_tables_agree_with_the_scores(method, scale):
    data, weights = survey() * np.arange(1, 10), np.random.default_rng(1).integers(1, 4, 300)
    analysis = fewdims.analyze(data, 3, scale=scale, rotation=method, weights=weights, counts=True)
    model, scores = analysis.model, analysis.scores.to_numpy()
    rebuilt = model.transform(data) @ model.components
    np.testing.assert_allclose(scores @ analysis.loadings.to_numpy().T, rebuilt, atol=1e-9)
    both = np.corrcoef(np.hstack([scores, data, rebuilt]).repeat(weights, axis=0).T)
    np.testing.assert_allclose(analysis.component_correlations, both[:3, :3], atol=1e-9)
    np.testing.assert_allclose(analysis.variable_cos2, both[3:12, :3] ** 2, atol=1e-9)
    np.testing.assert_allclose(analysis.communalities, both[3:12, 12:].diagonal() ** 2, atol=1e-9)
    shares = analysis.components.shares
    assert shares.sum() == pytest.approx(model.shares.sum())
    plain = fewdims.analyze(data, 3, scale=scale, weights=weights, counts=True)
    np.testing.assert_allclose(analysis.row_cos2.sum(axis=1), plain.row_cos2.sum(axis=1))


@pytest.mark.parametrize("count", [2, 4, 7])
def test_no_small_move_of_one_component_lowers_the_oblimin_criterion(count):
    def criterion(pattern):
        squares = pattern**2
        return (squares.sum(axis=1) ** 2).sum() - (squares**2).sum()

    analysis = fewdims.analyze(survey(count=count), count, scale=True, rotation="oblimin")
    pattern, root = analysis.loadings.to_numpy(), np.linalg.cholesky(analysis.component_correlations)
    for move in np.random.default_rng(0).normal(0, 1e-5, (50, count, count)):
        moved = (root + move) / np.linalg.norm(root + move, axis=1, keepdims=True)
        assert criterion(pattern @ root @ np.linalg.inv(moved)) > criterion(pattern)


def test_components_that_are_nearly_the_same_keep_true_shares_and_are_named():
    data = np.random.default_rng(0).normal(size=(300, 3)) @ [[10, 10, 1], [0, 3.3, 0], [0, 0, 1]]
    analysis = fewdims.analyze(data, 3, rotation="promax")
    assert (analysis.components.shares >= 0).all()
    assert analysis.components.shares.sum() == pytest.approx(1)
    assert "are nearly the same" in str(analysis)


def test_too_few_steps_warn(monkeypatch):
    monkeypatch.setattr(oblique, "_MOST_STEPS", 1)
    with pytest.warns(fewdims.AccuracyWarning, match="did not reach a minimum"):
        oblique.best_turn(np.random.default_rng(0).normal(size=(30, 6)), "oblimin")


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_and_null_components_stay_zero(method):
    data = survey(count=2)[:, [0, 1, 2, 3, 3, 3]] * [1, 1, 1, 1, 1, 0]
    analysis = fewdims.analyze(data, 6, scale=True, rotation=method)
    assert not analysis.loadings.iloc[5].any()
    assert not analysis.loadings.iloc[:, 4:].any(axis=None)
    np.testing.assert_allclose(analysis.communalities, [1, 1, 1, 1, 1, 0])
    assert fewdims.analyze(data, 1, rotation=method).component_correlations.to_numpy().tolist() == [[1]]


def test_the_table_is_sorted_by_component_and_dims_the_rest():
    analysis = fewdims.analyze(survey(), 3, scale=True, rotation="promax")
    loadings, correlations, *_ = variable_tables(analysis)
    assert [[not cell.dim for cell in row[1:4]] for row in loadings.rows] == np.eye(3).repeat(3, 0).tolist()
    assert loadings.header[-1] == "Communality"
    assert len(correlations.rows) == 3
    assert "After promax" in str(analysis)
    assert "Correlations of the components" in str(analysis)
