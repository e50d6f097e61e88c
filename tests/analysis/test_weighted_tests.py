"""Weights must not invent evidence."""

import numpy as np
import pandas as pd
import pytest

import fewdims


def survey(seed, rows=300, tosses=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(rows, 6)), columns=list("abcdef"))
    coins = {f"coin{at}": generator.choice(["heads", "tails"], rows, p=[0.3, 0.7]) for at in range(tosses)}
    return pd.concat([frame, pd.DataFrame(coins)], axis=1), np.ceil(1e4 * generator.lognormal(size=rows))


@pytest.mark.parametrize("heavy_rows_lie_far_out", [False, True])
def test_coin_tosses_get_v_tests_of_about_one(heavy_rows_lie_far_out):
    data, weights = survey(0, tosses=300)
    if heavy_rows_lie_far_out:
        data["a"] *= weights / weights.mean()
    tests = fewdims.analyze(data, 2, weights=weights, supplementary="coin*").category_v_tests
    np.testing.assert_allclose(tests.std(), 1, atol=0.15)


def test_the_unit_of_the_weights_changes_no_test():
    data, weights = survey(1, tosses=1)
    first, second = (
        fewdims.analyze(data, 2, scale=True, weights=weights * unit, supplementary="coin0")
        for unit in (1, 1e-9)
    )
    pd.testing.assert_frame_equal(first.category_v_tests, second.category_v_tests)
    assert first.adequacy.bartlett_chi2 == pytest.approx(second.adequacy.bartlett_chi2)
    assert first.outliers()["outlier"].equals(second.outliers()["outlier"])


def test_bartlett_goes_by_kish_or_by_counts():
    data, weights = survey(2)
    covariance = np.cov(data.T, aweights=weights)
    logarithm = np.log(np.linalg.det(covariance) / covariance.diagonal().prod())
    for counts, size in [(False, weights.sum() ** 2 / (weights**2).sum()), (True, weights.sum())]:
        analysis = fewdims.analyze(data, weights=weights, counts=counts)
        assert analysis.adequacy.bartlett_chi2 == pytest.approx(-(size - 1 - 17 / 6) * logarithm)
        assert analysis.reducible == counts


def test_the_limits_flag_one_percent_of_unevenly_weighted_rows():
    shares = []
    for seed in range(40):
        data, weights = survey(seed, rows=150)
        analysis = fewdims.analyze(data * [9, 6, 1, 1, 1, 1], 2, weights=weights)
        tables = analysis.outliers(), analysis.outliers(survey(seed + 100)[0] * [9, 6, 1, 1, 1, 1])
        shares.append(
            [(each[name] > each[f"{name}_limit"]).mean() for each in tables for name in ("t2", "spe")]
        )
    np.testing.assert_allclose(np.mean(shares, axis=0), 0.01, atol=0.005)
