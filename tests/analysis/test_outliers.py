from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fewdims
from fewdims.cli import main
from fewdims.model.limits import residual_moments


def process(columns, rank, decay=0.0, seed=0):
    """Give a source of Gaussian rows: `rank` strong directions, and noise that falls off by `decay`."""
    generator = np.random.default_rng(seed)
    spreads = np.r_[np.linspace(3, 2, rank) * columns**0.5, np.arange(1.0, columns - rank + 1) ** -decay]
    mixing = spreads[:, None] * np.linalg.qr(generator.normal(size=(columns, columns)))[0]
    return lambda rows: generator.normal(size=(rows, columns)) @ mixing + 3


def with_an_empty_row(values):
    return np.pad(values, ((0, 1), (0, 0)), constant_values=np.nan)


def flagged(table):
    return [(table[name] > table[f"{name}_limit"]).mean() for name in ("t2", "spe")]


@pytest.mark.parametrize(
    ("rows", "columns", "rank", "decay"),
    [(2000, 20, 3, 0), (2000, 60, 5, 1.0), (3000, 4, 3, 0), (3000, 200, 2, 0.5)],
)
def test_each_limit_flags_one_percent_of_gaussian_rows(rows, columns, rank, decay):
    draw = process(columns, rank, decay)
    analysis = fewdims.analyze(draw(rows), rank)
    for share in flagged(analysis.outliers(draw(20_000))) + flagged(analysis.outliers()):
        assert 0.005 <= share <= 0.015


@pytest.mark.parametrize(("rows", "columns"), [(40, 10), (50, 200)])
def test_the_limits_allow_for_a_small_sample(rows, columns):
    draw = process(columns, 3)
    shares = [flagged(fewdims.analyze(draw(rows), 3).outliers(draw(500))) for _ in range(60)]
    assert np.mean(shares, axis=0) == pytest.approx([0.01, 0.01], abs=0.005)


def test_t2_is_the_mahalanobis_distance_whatever_the_options():
    data = process(5, 2)(80)
    centred = data - data.mean(axis=0)
    table = fewdims.analyze(data, None, scale=True, whiten=True, rotation="varimax").outliers(data, 0.95)
    np.testing.assert_allclose(table["t2"], (centred @ np.linalg.inv(np.cov(data.T)) * centred).sum(axis=1))
    assert table["t2_limit"][0] == pytest.approx(5 * (80**2 - 1) / (80 * 75) * stats.f.ppf(0.95, 5, 75))
    assert (table["spe"] <= table["spe_limit"]).all()


@pytest.mark.parametrize("options", [{"ddof": 0}, {"ddof": 0, "weights": np.full(300, 1 / 300)}])
def test_the_divisor_and_the_unit_of_the_weights_flag_the_same_rows(options):
    data = process(8, 2)(300)
    plain, other = (fewdims.analyze(data, 2, **given).outliers() for given in ({}, options))
    for name in ("t2", "spe"):
        np.testing.assert_allclose(other[name] / other[f"{name}_limit"], plain[name] / plain[f"{name}_limit"])


def test_tennessee_eastman(shared):
    plant = shared / "tables/tep"
    analysis = fewdims.analyze(plant / "d00.dat", 11, scale=True, transpose=True)
    for name, by_t2 in [("d01_te.dat", 794), ("d04_te.dat", 70)]:
        table = analysis.outliers(plant / name)[160:]
        assert table["t2_limit"].iloc[0] == pytest.approx(25.690, abs=5e-4)
        assert (table["t2"] > table["t2_limit"]).sum() == by_t2
        assert (table["spe"] > table["spe_limit"]).sum() >= 790
    assert table["drivers"].str.startswith("column 51").mean() > 0.9  # the reactor's cooling water flow
    normal = plant / "d00_te.dat"
    assert analysis.outliers(normal, consecutive=3)["alarm"].mean() < 0.01
    assert analysis.outliers(normal)["outlier"].mean() == pytest.approx(analysis.alarm_rate(), abs=0.02)
    flags = analysis.outliers(plant / "d04_te.dat", normal=normal)["outlier"]
    assert flags[:160].mean() < 0.02
    assert flags[160:].mean() > 0.95


def test_drivers_name_the_broken_variable_in_any_column_order():
    draw, names = process(12, 2), list("abcdefghijkl")
    analysis = fewdims.analyze(pd.DataFrame(draw(500), columns=names), 2)
    fresh = pd.DataFrame(draw(3), columns=names, index=list("xyz"))
    fresh.loc["y", "d"] += 30
    fresh.loc["y", "k"] = np.nan
    table = analysis.outliers(fresh[names[::-1]])
    assert table["drivers"].to_dict() == {"x": "", "y": "d", "z": ""}
    assert list(table) == ["t2", "t2_limit", "spe", "spe_limit", "outlier", "drivers"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_no_error_but_leaving_the_subspace_is(dtype):
    generator = np.random.default_rng(0)
    data = (generator.normal(size=(400, 2)) @ generator.normal(size=(2, 6)) + 100).astype(dtype)
    analysis = fewdims.analyze(data, 4)
    assert flagged(analysis.outliers())[1] == 0
    assert flagged(analysis.outliers())[0] < 0.03
    assert flagged(analysis.outliers(data + np.eye(6, dtype=dtype)[0] / 10))[1] == 1


def test_too_few_rows_flag_nothing():
    assert not fewdims.analyze(process(9, 2)(4), 3).outliers()["outlier"].any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, with_an_empty_row])
@pytest.mark.parametrize("decay", [0, 0.5, 3])
def test_moments_from_lanczos_are_those_of_the_spectrum(container, decay):
    data = container(process(120, 3, decay)(600))
    whole, found = (fewdims.fit(data, 3, scale=True, solver=solver) for solver in ("covariance", "krylov"))
    assert found.spectrum is None
    np.testing.assert_allclose(residual_moments(found)[0], residual_moments(whole)[0], rtol=1e-6)
    limits = [model.outliers(data)["spe_limit"][0] for model in (found, whole)]
    assert limits[0] == pytest.approx(limits[1], rel=0.02)


@pytest.mark.parametrize(
    ("rows", "rank", "decay"), [(200, 3, 0), (1500, 3, 0), (1500, 40, 0.5), (1500, 3, 1)]
)
def test_a_fit_without_a_spectrum_has_the_limit_of_one_with_it(rows, rank, decay):
    data = process(500, 3, decay)(rows)
    whole, found = (fewdims.fit(data, rank, solver=solver) for solver in ("covariance", "krylov"))
    for count in (rank, 2):
        limits = [model.truncate(count).outliers(data[:1])["spe_limit"][0] for model in (found, whole)]
        assert limits[0] == pytest.approx(limits[1], rel=0.01)


def test_an_analysis_measures_an_error_too_small_for_float32_products():
    generator = np.random.default_rng(0)
    data = generator.normal(size=(300, 3)) @ generator.normal(size=(3, 1500))
    data = (data + generator.normal(0, 1e-3, data.shape)).astype(np.float32)
    limits = [fewdims.analyze(data, 3, solver=each).outliers()["spe_limit"][0] for each in ("krylov", "svd")]
    assert limits[0] == pytest.approx(limits[1], rel=0.02)


def test_limits_from_normal_rows_are_saved_with_the_model(tmp_path):
    draw = process(8, 2)
    model, normal, fresh = fewdims.fit(draw(100), 2), draw(300) * 2, draw(50)
    model.with_limits(normal).save(tmp_path / "model.fewdims")
    restored = fewdims.load(tmp_path / "model.fewdims")
    for confidence in (0.9, 0.99):
        expected = model.outliers(fresh, confidence, normal=normal)
        pd.testing.assert_frame_equal(restored.outliers(fresh, confidence), expected)
    pd.testing.assert_frame_equal(restored.truncate(1).outliers(fresh), model.truncate(1).outliers(fresh))


def test_the_command_saves_limits_from_normal_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw = process(8, 2)
    rows = {"train": draw(100), "normal": draw(300) * 2, "fresh": draw(50)}
    for name, values in rows.items():
        pd.DataFrame(values).add_prefix("v").to_csv(f"{name}.csv", index=False)
    assert not main(["fit", "train.csv", "-k", "2", "--model", "m.fewdims", "--normal", "normal.csv"])
    assert not main(["transform", "m.fewdims", "fresh.csv", "-o", "out.csv", "--outliers"])
    expected = fewdims.fit(rows["train"], 2).outliers(rows["fresh"], normal=rows["normal"])
    limits = ["t2_limit", "spe_limit"]
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[limits], expected[limits])


@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_limits_carry_over_to_a_saved_model(tmp_path, solver):
    draw = process(250, 3)
    analysis, fresh = fewdims.analyze(draw(600), 3, solver=solver), draw(200)
    analysis.model.save(tmp_path / "model.fewdims")
    restored = fewdims.load(tmp_path / "model.fewdims")
    pd.testing.assert_frame_equal(restored.outliers(fresh), analysis.outliers(fresh))


def test_bad_input():
    data = process(6, 2)(50)
    with pytest.raises(fewdims.FewdimsError, match="between 0 and 1"):
        fewdims.analyze(data).outliers(confidence=99)
    for unit in (1e-170, 1e170):
        with pytest.raises(fewdims.FewdimsError, match="other units"):
            fewdims.analyze(data * unit).outliers()
    with pytest.raises(fewdims.FewdimsError, match="at least 99 normal rows, and there are 50"):
        fewdims.fit(data, 2).outliers(data, normal=data)
    with pytest.raises(fewdims.FewdimsError, match="consecutive"):
        fewdims.fit(data, 2).outliers(data, consecutive=0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_contributions_are_the_signed_terms_of_both_distances(container):
    draw = process(7, 2)
    data, fresh = draw(300), draw(20)
    fresh[0, 3] -= 50
    table = fewdims.fit(data, 2, scale=True, whiten=True).outliers(container(fresh), contributions=True)
    rows = (fresh - data.mean(axis=0)) / data.std(axis=0, ddof=1)
    values, vectors = (part[..., -2:] for part in np.linalg.eigh(np.corrcoef(data.T)))
    roots = {"t2": rows @ (vectors / values**0.5) @ vectors.T, "spe": rows - rows @ vectors @ vectors.T}
    for name, root in roots.items():
        terms = table.filter(like=f"{name}:")
        np.testing.assert_allclose(terms, root * np.abs(root), atol=1e-9)
        np.testing.assert_allclose(terms.abs().sum(axis=1), table[name])
    assert table.filter(like="spe:").iloc[0].idxmin() == "spe:column 4"


def test_contributions_add_up_in_rows_with_gaps():
    draw = process(7, 2)
    fresh = with_an_empty_row(draw(5))
    fresh[1, :2] = np.nan
    table = fewdims.fit(draw(300), 2).outliers(fresh, contributions=True)
    np.testing.assert_allclose(table.filter(like="spe:").abs().sum(axis=1, skipna=False), table["spe"])
    assert table["spe"].isna().tolist() == [False] * 5 + [True]


def test_normal_rows_set_limits_that_hold_for_heavy_tails():
    generator, gaussian = np.random.default_rng(0), process(10, 2)

    def draw(rows):
        return gaussian(rows) * generator.lognormal(0, 0.5, (rows, 1))

    model, fresh = fewdims.fit(draw(1000), 2), draw(2000)
    assert min(flagged(model.outliers(fresh))) > 0.03
    shares = [flagged(model.outliers(fresh, normal=draw(199))) for _ in range(60)]
    assert np.mean(shares, axis=0) == pytest.approx([0.01, 0.01], abs=0.005)
    table = model.outliers(fresh[:199], normal=with_an_empty_row(fresh[:199]))
    assert table["spe_limit"][0] == pytest.approx(np.sort(table["spe"])[197])


def test_the_command_sets_limits_and_counts_runs_across_chunks(tmp_path):
    draw, names = process(40, 2), [f"v{at}" for at in range(40)]
    model, normal, fresh = fewdims.fit(pd.DataFrame(draw(500), columns=names), 2), draw(200), draw(3000)
    fresh[np.random.default_rng(0).random(3000) < 0.8, 0] += 20
    model.save(tmp_path / "model.fewdims")
    for name, rows in (("normal", normal), ("fresh", fresh)):
        pd.DataFrame(rows, columns=names).to_csv(tmp_path / f"{name}.csv", index=False)
    words = "transform @model.fewdims @fresh.csv -o @out.csv --outliers --normal @normal.csv --consecutive 4"
    words = [str(tmp_path / word[1:]) if word[0] == "@" else word for word in words.split()]
    assert not main([*words, "--contributions", "--memory", "1MB"])
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["alarm"].equals(written["outlier"].rolling(4).sum() == 4)
    table = model.outliers(fresh, normal=normal, consecutive=4, contributions=True).drop(columns="drivers")
    pd.testing.assert_frame_equal(written[table.columns], table)


@pytest.mark.parametrize("decay", [0, 0.5, 3])
def test_a_stored_model_without_moments_bounds_its_limit(decay):
    data = process(120, 3, decay)(600)
    whole = fewdims.fit(data, 5)
    with pytest.warns(fewdims.AccuracyWarning, match="upper bound"):
        bound = replace(whole, spectrum=None).outliers(data)["spe_limit"][0]
    assert 1 <= bound / whole.outliers(data)["spe_limit"][0] < 2


def test_the_alarm_rate_is_nominal_for_gaussian_rows_and_shows_drift():
    data = process(10, 2)(6000)
    assert fewdims.analyze(data, 2).alarm_rate() == pytest.approx(0.02, abs=0.006)
    data[3000:, 0] += 3
    assert fewdims.analyze(data, 2).alarm_rate() > 0.1


def test_a_loaded_model_prepares_the_rows_that_it_judges(tmp_path):
    logs = pd.DataFrame(process(8, 2)(300) / 5, columns=list("abcdefgh"))
    fewdims.fit(np.exp(logs), 2, prepare="log", top=6).save(tmp_path / "model.fewdims")
    found = fewdims.load(tmp_path / "model.fewdims").outliers(np.exp(logs), contributions=True)
    kept = logs.loc[:, logs.var().rank() > 2]
    pd.testing.assert_frame_equal(found, fewdims.fit(kept, 2).outliers(kept, contributions=True))
