import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

import fewdims
from fewdims.rules import RULES, Evidence, by_fraction, by_rule
from fewdims.rules.cross_validation import _held_out_errors
from fewdims.rules.parallel import THOROUGH, noise_eigenvalues

RECOVERING = ["auto", "parallel", "gavish-donoho", "mle", "cv"]


def planted(rows, columns, rank, noise=0.5, seed=0):
    generator = np.random.default_rng(seed)
    axes = np.linalg.qr(generator.normal(size=(columns, rank)))[0].T
    signal = generator.normal(size=(rows, rank)) * np.linspace(1, 0.7, rank) @ axes * columns**0.5
    return signal + noise * generator.normal(size=(rows, columns)) + 10


def evidence(data):
    values = np.linalg.svd(data - data.mean(axis=0), compute_uv=False) ** 2 / (len(data) - 1)
    return Evidence(values, data.var(axis=0, ddof=1), len(data), centered=True, complete=True)


def spectrum(values, n_samples=100):
    values = np.array(values, dtype=float)
    return Evidence(values, np.full(len(values), values.mean()), n_samples, centered=True, complete=True)


@pytest.mark.parametrize("rule", RECOVERING)
@pytest.mark.parametrize(
    ("rows", "columns", "rank"), [(300, 20, 3), (2000, 150, 9), (60, 500, 4), (80, 81, 5)]
)
def test_a_planted_rank_is_recovered(rule, rows, columns, rank):
    assert fewdims.fit(planted(rows, columns, rank), rule).n_components == rank


@pytest.mark.parametrize("rule", RECOVERING)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_data_without_noise_gives_its_rank(rule, dtype):
    assert fewdims.fit(planted(200, 20, 3, noise=0).astype(dtype), rule).n_components == 3


def test_auto_keeps_weak_components_of_data_without_noise():
    generator = np.random.default_rng(0)
    data = generator.normal(size=(200, 3)) * [100, 3, 0.1] @ generator.normal(size=(3, 20))
    assert fewdims.fit(data, "auto").n_components == 3


@pytest.mark.parametrize("rule", ["parallel", "gavish-donoho", "cv"])
@pytest.mark.parametrize("shape", [(500, 30), (40, 300)])
def test_noise_has_no_components(rule, shape):
    assert fewdims.fit(np.random.default_rng(1).normal(size=shape), rule).n_components == 0


@pytest.mark.parametrize("shape", [(100, 8), (400, 150)])
def test_auto_is_seldom_fooled_by_independent_columns_of_unequal_variance(shape):
    generator = np.random.default_rng(2)
    tables = (generator.normal(size=shape) * np.geomspace(1, 5, shape[1]) for _ in range(40))
    choices = [by_rule("auto", evidence(table)) for table in tables]
    assert {choice.count for choice in choices} == {2}
    assert sum("finds no components above" in choice.reason for choice in choices) >= 34
    assert not any("reducible" in choice.reason for choice in choices)  # which takes correlations to judge


def test_simulated_noise_matches_shuffled_columns():
    generator = np.random.default_rng(3)
    data = generator.normal(size=(60, 6)) * [1, 1, 1.2, 1.5, 2, 2]
    shuffled = [evidence(generator.permuted(data, axis=0)).eigenvalues for _ in range(500)]
    limits = noise_eigenvalues(evidence(data), THOROUGH, None)
    np.testing.assert_allclose(limits, np.quantile(shuffled, 0.95, axis=0), rtol=0.05)


def test_the_limiting_law_lies_just_above_the_simulation():
    found = evidence(np.random.default_rng(4).normal(size=(800, 200)) * np.linspace(1, 2, 200))
    limit, simulated = (noise_eigenvalues(found, effort, 10) for effort in (0, THOROUGH))
    assert (limit > 0.995 * simulated).all()
    assert limit[0] < 1.05 * simulated[0]


def test_auto_decides_from_the_leading_eigenvalues_and_stops_at_fifty():
    for rank, kept in [(7, 7), (70, 50)]:
        whole = evidence(planted(1000, 300, rank))
        leading = replace(whole, eigenvalues=whole.eigenvalues[:51], complete=False)
        assert by_rule("auto", leading) == by_rule("auto", whole)
        assert by_rule("auto", leading).count == kept


@pytest.mark.parametrize("seed", range(12))
def test_mle_agrees_with_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    columns = generator.integers(2, 25)
    data = generator.normal(size=(columns + generator.integers(1, 200), columns))
    data *= 1 + 4 * generator.random(columns) ** 4
    assert by_rule("mle", evidence(data)).count == PCA("mle").fit(data).n_components_


def test_kaiser_and_broken_stick_by_hand():
    assert by_rule("kaiser", spectrum([2.0, 1.1, 0.6, 0.3])).count == 2
    assert by_rule("kaiser", spectrum([1, 1, 1, 1])).count == 0
    # The pieces of a stick of length 4 are 2.083, 1.083, 0.583 and 0.25.
    assert by_rule("broken-stick", spectrum([2.2, 1.1, 0.4, 0.3])).count == 2
    assert by_rule("broken-stick", spectrum([2.0, 1.1, 0.6, 0.3])).count == 0


def test_gavish_donoho_has_the_published_threshold_for_a_square_matrix():
    for leading, count in [(2.86, 1), (2.856, 0)]:
        assert by_rule("gavish-donoho", spectrum([leading**2] + [1] * 98)).count == count


def test_fractions():
    found = spectrum([16, 9, 4, 1, 1, 1])
    assert by_fraction(found, 0.5, "variance").count == 2  # one component reaches a half, but no more
    assert by_fraction(found, 0.6, "singular_values").count == 3
    assert by_fraction(found, 1 - 1e-16, "variance").count == 6
    leading = replace(found, eigenvalues=found.eigenvalues[:2], complete=False)
    assert by_fraction(leading, 0.7, "variance").count == 2
    assert by_fraction(leading, 0.8, "variance") is None
    assert by_fraction(leading, 0.1, "singular_values") is None


@pytest.mark.parametrize("rule", RULES)
def test_the_choice_depends_on_the_data_alone(rule):
    data = planted(90, 12, 3, noise=2.0)
    weights = np.random.default_rng(0).integers(1, 4, len(data))
    repeated = np.repeat(data, weights, axis=0)
    expected = fewdims.fit(repeated, rule).n_components
    assert fewdims.fit(data, rule, weights=weights, counts=True).n_components == expected
    assert fewdims.fit(repeated[::-1], rule).n_components == expected


@pytest.mark.parametrize("rule", RECOVERING)
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_do_not_matter(rule, unit):
    assert fewdims.fit(planted(300, 20, 3) * unit, rule).n_components == 3


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("constants", [1, 30, 400])
def test_constant_columns_do_not_count(rule, constants):
    data = np.column_stack([planted(300, 20, 3), np.ones((300, constants))])
    assert fewdims.fit(data, rule).n_components == 3


@pytest.mark.parametrize("rule", [*RULES, 0.9, 1 - 1e-16])
@pytest.mark.parametrize("shape", [(40, 8), (9, 8), (8, 8), (12, 30), (30, 1)])
def test_a_constant_column_does_not_tip_a_close_call(rule, shape):
    for seed in range(5):
        data = planted(*shape, 1, seed=seed) + planted(*shape, 1, noise=1.5, seed=seed + 9)
        padded = np.insert(data, 0, 7.0, axis=1)
        assert fewdims.fit(padded, rule).choice == fewdims.fit(data, rule).choice


@pytest.mark.parametrize("rule", ["gavish-donoho", "mle", "cv"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_copied_or_total_column_adds_one_component_at_most(rule, scale, dtype):
    data = planted(300, 20, 3)
    plain = fewdims.fit(data, rule, scale=scale).n_components
    for extra in (data[:, 0], data.sum(axis=1)):
        for at in (0, 20):
            longer = np.insert(data, at, extra, axis=1).astype(dtype)
            assert 3 <= fewdims.fit(longer, rule, scale=scale).n_components <= plain + 1


@pytest.mark.parametrize("rule", ["gavish-donoho", "mle", "cv"])
def test_every_column_twice(rule):
    assert fewdims.fit(np.tile(planted(300, 20, 3), 2), rule).n_components == 3


def rotated(variances, seed, dtype):
    """Rows whose covariance has exactly these eigenvalues, along random axes."""
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(60, len(variances)))
    scores = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(variances)
    return (scores @ np.linalg.qr(generator.normal(size=(len(variances),) * 2))[0]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("variances", "rule", "count"),
    [
        ([1, 1, 1, 1], 0.5, 3),
        ([90, 9, 0.6, 0.4], 0.9, 2),
        ([90, 9, 0.6, 0.4], 0.99, 3),
        ([90, 9, 0.6, 0.4], 0.8999, 1),
        ([2, 1, 0.7, 0.3], "kaiser", 1),
        ([1, 1, 1, 1], "kaiser", 0),
        ([3, 1], "broken-stick", 0),
        ([5], "parallel", 0),
        ([1, 1, 1, 1, 1, 1], "mle", 1),
        ([50, 50, 1, 1, 1, 1], "mle", 2),
    ],
)
def test_rounding_decides_no_tie(variances, rule, count, dtype):
    assert {fewdims.fit(rotated(variances, seed, dtype), rule).n_components for seed in range(40)} == {count}


def test_a_tie_in_the_singular_values():
    tables = (rotated([9, 4, 1], seed, np.float64) for seed in range(40))
    assert {fewdims.fit(table, 0.5, retain="singular_values").n_components for table in tables} == {2}


@pytest.mark.parametrize("rule", RULES[:-1])
@pytest.mark.parametrize("shape", [(2, 1), (2, 2), (2, 9), (3, 2), (30, 1)])
def test_tiny_tables(rule, shape):
    assert 0 <= fewdims.fit(np.random.default_rng(0).normal(size=shape), rule).n_components <= min(shape)


def test_cv_with_gaps():
    data = planted(400, 20, 3)
    data[np.random.default_rng(0).random(data.shape) < 0.1] = np.nan
    assert fewdims.fit(data, "cv").n_components == 3


@pytest.mark.parametrize("kind", ["a near copy", "a column in large units", "wide"])
def test_held_out_errors_are_those_of_predicting_each_cell(kind):
    generator, width = np.random.default_rng(0), 60 if kind == "wide" else 8
    data = generator.normal(size=(50, 2)) @ generator.normal(size=(2, width))
    data += generator.normal(size=data.shape)
    if kind == "a near copy":
        data[:, 0] = data[:, 1] + generator.normal(0, 1e-4, 50)
    else:
        data[:, 0] *= 1e5
    train, test = data[:40], data[40:] - data[:40].mean(axis=0)
    axes, expected = np.linalg.svd(train - train.mean(axis=0))[2], []
    for rank in range(1, 8):
        kept = axes[:rank]
        guesses = [
            np.delete(test, at, 1) @ np.linalg.pinv(np.delete(kept, at, 1)) @ kept[:, at]
            for at in range(width)
        ]
        expected.append(np.square(test - np.transpose(guesses)).sum())
    basis, cells = np.linalg.qr(data.T) if kind == "wide" else (None, data.T)
    grams = [part.T @ part for part in np.split(np.column_stack([np.ones(50), cells.T]), [40])]
    np.testing.assert_allclose(_held_out_errors(*grams, basis, centered=True)[1:8], expected, rtol=1e-3)


def test_cv_refuses_without_rows():
    with pytest.raises(fewdims.FewdimsError, match="read the rows again"):
        fewdims.from_covariance(np.eye(3), "cv", n_samples=50)


def test_the_rules_load_only_numpy():
    code = "import sys, fewdims.rules; assert not {'scipy', 'pandas', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [False, True])
def test_a_column_that_is_constant_but_for_rounding_does_not_count(rule, scale):
    data = planted(300, 20, 3)
    total = (data / data.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(total) > 0
    assert (
        fewdims.fit(np.column_stack([data, total]), rule, scale=scale).choice
        == fewdims.fit(data, rule, scale=scale).choice
    )
