import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import fewdims

TABLES = ["scores", "loadings", "variable_contributions", "variable_cos2", "row_contributions", "row_cos2"]


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(120, 3)) @ generator.normal(size=(3, 7)) + generator.normal(size=(120, 7))
    return pd.DataFrame(values + 5, columns=list("abcdefg"), index=[f"r{at}" for at in range(120)])


@pytest.fixture
def extended(frame):
    return frame.assign(size=frame["a"] ** 2, kind=np.where(frame["b"] > 5, "high", "low"))


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference.json").read_text())


def test_decathlon_matches_factominer(shared, reference):
    extra = ["Rank", "Points", "Competition"]
    analysis = fewdims.analyze(shared / "tables/decathlon.csv", 3, scale=True, ddof=0, supplementary=extra)
    expected = {
        name: pd.DataFrame(table).T for name, table in reference["decathlon"].items() if type(table) is dict
    }
    signs = np.sign((analysis.loadings.to_numpy() * expected["loadings"].to_numpy()).sum(axis=0))
    found = {name: getattr(analysis, name) for name in [*TABLES, "supplementary_correlations"]}
    found["category_centres"] = analysis.category_centres.loc["Competition"]
    found["category_v_test"] = analysis.category_v_tests.loc["Competition"]
    assert found.keys() == expected.keys()
    for name, table in found.items():
        assert list(table.index) == list(expected[name].index)
        signed = table if name.endswith(("cos2", "contributions")) else table * signs
        np.testing.assert_allclose(signed, expected[name], atol=1e-8, err_msg=name)


def test_bfi_matches_r(shared, reference):
    analysis = fewdims.analyze(
        shared / "tables/bfi.csv", 5, columns="A1:O5", scale=True, missing="drop", rotation="varimax"
    )
    expected = pd.DataFrame(reference["bfi_varimax"]["loadings"]).T.to_numpy()
    signs = np.sign((analysis.loadings.to_numpy() * expected).sum(axis=0))
    np.testing.assert_allclose(analysis.loadings * signs, expected, atol=1e-5)
    assert analysis.adequacy.kmo == pytest.approx(reference["bfi_varimax"]["kmo"])
    assert analysis.adequacy.bartlett_chi2 == pytest.approx(reference["bfi_varimax"]["bartlett_chi2"])


def test_tables_follow_their_definitions(frame):
    analysis = fewdims.analyze(frame, 3)
    centred = (frame - frame.mean()).to_numpy()
    left, singular, right = np.linalg.svd(centred, full_matrices=False)
    signs = np.sign(right[np.arange(3), np.abs(right[:3]).argmax(axis=1)])
    scores, axes = left[:, :3] * singular[:3] * signs, right[:3].T * signs
    expected = {
        "scores": scores,
        "loadings": axes * singular[:3] / np.sqrt(119),
        "variable_contributions": 100 * axes**2,
        "variable_cos2": np.corrcoef(centred.T, scores.T)[:7, 7:] ** 2,
        "row_contributions": 100 * left[:, :3] ** 2,
        "row_cos2": scores**2 / (centred**2).sum(axis=1, keepdims=True),
    }
    for name, values in expected.items():
        index = frame.index if len(values) == 120 else frame.columns
        pd.testing.assert_frame_equal(
            getattr(analysis, name), pd.DataFrame(values, index, ["PC1", "PC2", "PC3"])
        )


def test_rotation_keeps_the_fit_and_its_scores_match(frame):
    plain, rotated = (fewdims.analyze(frame, 3, scale=True, rotation=how) for how in (None, "varimax"))
    assert list(rotated.scores) == ["RC1", "RC2", "RC3"]
    np.testing.assert_allclose(rotated.scores @ rotated.loadings.T, plain.scores @ plain.model.components)
    np.testing.assert_allclose(np.corrcoef(frame.T, rotated.scores.T)[:7, 7:], rotated.loadings)
    np.testing.assert_allclose(rotated.row_cos2.sum(axis=1), plain.row_cos2.sum(axis=1))
    np.testing.assert_allclose(rotated.project(frame[:5]), rotated.scores[:5])
    assert (rotated.loadings**2).sum().is_monotonic_decreasing
    assert "RC3" in rotated.summary()


@pytest.mark.parametrize(("columns", "count"), [(2, 2), (7, 2), (7, 3), (7, 7)])
def test_no_turn_of_two_columns_improves_on_varimax(frame, columns, count):
    loadings = fewdims.analyze(
        frame.iloc[:, :columns], count, scale=True, rotation="varimax"
    ).loadings.to_numpy()
    rows = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    for first, second in zip(*np.triu_indices(count, 1), strict=True):
        turned = np.outer(rows[:, first] + 1j * rows[:, second], np.exp(1j * np.linspace(0, np.pi / 2, 500)))
        criterion = (turned.real**2).var(axis=0) + (turned.imag**2).var(axis=0)
        assert criterion.max() <= criterion[0] + 1e-9


def test_supplementary_columns(extended):
    extended.loc[["r3", "r9"], ["size", "kind"]] = None
    extended["size"] += 1e9
    analysis = fewdims.analyze(extended, 2, supplementary=["size", "kind"], exclude="g")
    assert analysis.model.feature_names == tuple("abcdef")
    scores = analysis.scores
    np.testing.assert_allclose(
        analysis.supplementary_correlations.loc["size"], scores.corrwith(extended["size"])
    )
    groups = scores.groupby(extended["kind"].fillna("(missing)"))
    centres, sizes = groups.mean().loc[["high", "low", "(missing)"]], groups.size()
    np.testing.assert_allclose(analysis.category_centres.loc["kind"], centres)
    error = np.sqrt(scores.var(ddof=0) / sizes["low"] * (120 - sizes["low"]) / 119)
    np.testing.assert_allclose(analysis.category_v_tests.loc["kind", "low"], centres.loc["low"] / error)
    assert "kind: high" in analysis.summary()


def test_a_pandas_category_of_numbers_is_a_category(frame):
    data = frame.assign(grade=pd.Categorical(np.resize([10, 2, 1], 120)))
    assert list(fewdims.analyze(data, supplementary="grade").category_centres.loc["grade"].index) == [
        "1",
        "2",
        "10",
    ]


def test_counts_act_as_repeated_rows(extended):
    weights = np.resize([1, 2, 0, 4], 120)
    options = {"scale": True, "supplementary": ["size", "kind"], "rotation": "varimax"}
    weighted = fewdims.analyze(extended, 3, weights=weights, counts=True, **options)
    repeated = fewdims.analyze(extended.loc[extended.index.repeat(weights)], 3, **options)
    for name in ["loadings", "supplementary_correlations", "category_v_tests", "rules"]:
        pd.testing.assert_frame_equal(getattr(weighted, name), getattr(repeated, name))
    summed = repeated.row_contributions.groupby(level=0).sum().reindex(extended.index, fill_value=0)
    np.testing.assert_allclose(weighted.row_contributions, summed)


def test_dropped_rows_get_scores_but_contribute_nothing(extended):
    extended.iloc[:10, 2] = np.nan
    dropping = fewdims.analyze(extended, 2, missing="drop", supplementary=["size", "kind"])
    complete = fewdims.analyze(extended[10:], 2, supplementary=["size", "kind"])
    assert dropping.scores.notna().all(axis=None)
    np.testing.assert_allclose(dropping.row_contributions[10:], complete.row_contributions)
    np.testing.assert_allclose(dropping.category_v_tests, complete.category_v_tests)


def test_an_empty_row_and_an_empty_column_spoil_nothing(frame):
    values = np.pad(frame.to_numpy(), ((0, 1), (0, 1)), constant_values=np.nan)
    padded, plain = fewdims.analyze(values, 2, scale=True), fewdims.analyze(frame, 2, scale=True)
    for name in TABLES:
        np.testing.assert_allclose(getattr(padded, name)[:-1], getattr(plain, name), atol=1e-6, err_msg=name)
    assert padded.scores.iloc[-1].isna().all()
    assert list(padded.outliers()["outlier"]) == [*plain.outliers()["outlier"], False]


@pytest.mark.parametrize("container", ["sparse", "file", "dask", "device"])
def test_every_container_gives_the_dense_answer(frame, tmp_path, container):
    values, options = np.tile(frame.to_numpy(), (170, 1)), {}
    if container == "file":
        data, options = tmp_path / "rows.npy", {"memory": "1MB"}
        np.save(data, values)
    elif container == "dask":
        data = pytest.importorskip("dask.array").from_array(values, chunks=(6000, 7))
    elif container == "device":
        library = pytest.importorskip("array_api_strict")
        data = library.asarray(values, device=library.Device("device1"))
    else:
        data = sparse.csc_array(values)
    weights = np.resize([1.0, 2.0, 3.0], len(values))
    other = fewdims.analyze(data, 3, scale=True, rotation="varimax", weights=weights, **options)
    dense = fewdims.analyze(values, 3, scale=True, rotation="varimax", weights=weights)
    for name in [*TABLES, "rules"]:
        pd.testing.assert_frame_equal(getattr(other, name), getattr(dense, name), atol=1e-8)
    pd.testing.assert_frame_equal(other.outliers(), dense.outliers())
    assert other.adequacy.kmo == pytest.approx(dense.adequacy.kmo)


def test_a_streamed_table_keeps_its_labels(extended, tmp_path):
    extended = pd.concat([extended] * 170).set_axis([f"r{at}" for at in range(120 * 170)])
    extended.to_csv(tmp_path / "rows.csv")
    streamed = fewdims.analyze(tmp_path / "rows.csv", 2, supplementary="size,kind", memory="1MB")
    whole = fewdims.analyze(extended, 2, supplementary=["size", "kind"])
    for name in ["scores", "supplementary_correlations", "category_v_tests"]:
        pd.testing.assert_frame_equal(getattr(streamed, name), getattr(whole, name))


def test_whitening_changes_only_the_scores(frame):
    white, plain = fewdims.analyze(frame, 3, whiten=True), fewdims.analyze(frame, 3)
    np.testing.assert_allclose(white.scores, white.model.transform(frame))
    for name in TABLES[1:]:
        pd.testing.assert_frame_equal(getattr(white, name), getattr(plain, name))


def test_float32_stays_float32(frame):
    analysis = fewdims.analyze(frame.astype(np.float32), 3, rotation="varimax")
    assert {getattr(analysis, name).to_numpy().dtype for name in TABLES} == {np.dtype(np.float32)}


def test_noise_is_not_reducible(frame):
    noise = fewdims.analyze(np.random.default_rng(0).normal(size=(300, 10)), scale=True)
    assert not noise.reducible
    assert "not reducible" in noise.summary()
    assert noise.rules.loc[["parallel", "cv", "auto"], "n_components"].tolist() == [0, 0, 2]
    assert noise.adequacy.bartlett_p == pytest.approx(stats.chi2.sf(noise.adequacy.bartlett_chi2, 45))
    assert noise.adequacy.bartlett_p > 0.05
    assert fewdims.analyze(frame).reducible


def test_one_wide_unrelated_column_does_not_hide_the_structure(frame):
    assert fewdims.analyze(frame.assign(wide=1e4 * np.random.default_rng(5).normal(size=120))).reducible


def test_adequacy_does_not_apply_to_a_singular_matrix(frame):
    assert fewdims.analyze(frame.assign(h=frame["a"] + frame["b"])).adequacy is None
    assert fewdims.analyze(frame[:6]).adequacy is None


def test_bad_input(frame):
    with pytest.raises(fewdims.FewdimsError, match="supplementary: there is no column 'z'"):
        fewdims.analyze(frame, supplementary="z")
    with pytest.raises(fewdims.FewdimsError, match="no rotation 'quartimax'"):
        fewdims.analyze(frame, rotation="quartimax")
    with pytest.raises(fewdims.FewdimsError, match="Up to 200 components"):
        fewdims.analyze(np.eye(210), None, rotation="varimax")
    with pytest.raises(fewdims.FewdimsError, match="only once"):
        fewdims.analyze(iter([frame.to_numpy()]))


def test_nothing_heavy_loads_before_a_table_is_asked_for():
    code = (
        "import sys, numpy, fewdims\n"
        "analysis = fewdims.analyze(numpy.random.default_rng(0).normal(size=(50, 4)), rotation='varimax')\n"
        "analysis.summary(), analysis.monitored_model()\n"
        "assert not {'pandas', 'scipy', 'matplotlib', 'jinja2'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_rotated_scores_are_not_taken_for_the_model_s_own():
    analysis = fewdims.analyze(np.random.default_rng(0).normal(size=(30, 5)), 2, rotation="varimax")
    with pytest.raises(fewdims.FewdimsError, match="rotated"):
        analysis.model.inverse_transform(analysis.scores)
