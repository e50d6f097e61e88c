import dataclasses
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_same_model, realistic

import fewdims
from fewdims import FewdimsError

DATA = realistic(120, 6)
FRAME = pd.DataFrame(DATA, columns=list("abcdef")).assign(kind="x")


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("whiten", [True, False])
@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("shape", [(120, 6), (9000, 70), (20, 9000)])
def test_scores_errors_and_the_way_back(center, scale, whiten, ddof, shape):
    data = realistic(*shape)
    model = fewdims.fit(data, 3, center=center, scale=scale, whiten=whiten, ddof=ddof)
    mean = data.mean(axis=0) * center
    spread = np.sqrt(np.square(data - mean).sum(axis=0) / (len(data) - ddof)) if scale else 1
    rows = (data - mean) / spread
    scores = rows @ model.components.T
    fitted = scores @ model.components
    np.testing.assert_allclose(model.explained_variance, np.square(scores).sum(axis=0) / (len(data) - ddof))
    np.testing.assert_allclose(
        model.explained_variance_ratio, np.square(scores).sum(axis=0) / np.square(rows).sum()
    )
    expected = scores / np.sqrt(model.explained_variance) if whiten else scores
    np.testing.assert_allclose(model.transform(data), expected, atol=1e-10)
    np.testing.assert_allclose(model.inverse_transform(expected), fitted * spread + mean, atol=1e-10)
    np.testing.assert_allclose(model.reconstruction_error(data), np.square(rows - fitted).sum(axis=1))


def test_a_tiny_reconstruction_error_keeps_its_digits():
    model = fewdims.fit(DATA)
    row = model.mean + 100 * model.components[0] + 1e-7 * model.components[5]
    assert model.truncate(2).reconstruction_error(row[None])[0] == pytest.approx(1e-14, rel=1e-5, abs=0)


def test_truncating_equals_fitting_fewer():
    assert_same_model(fewdims.fit(DATA).truncate(2), fewdims.fit(DATA, 2))
    with pytest.raises(FewdimsError, match="from 0 to 2"):
        fewdims.fit(DATA, 2).truncate(3)


def test_no_components_leaves_the_mean():
    model = fewdims.fit(DATA, 0)
    assert model.transform(DATA).shape == (120, 0)
    np.testing.assert_allclose(model.inverse_transform(np.empty((2, 0))), [DATA.mean(axis=0)] * 2)
    assert "0 components" in str(model)
    assert np.isnan(model.reconstruction_error(np.full((1, 6), np.nan))).all()


def test_a_model_is_frozen_also_after_pickling():
    for model in (fewdims.fit(DATA), pickle.loads(pickle.dumps(fewdims.fit(DATA)))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            model.whiten = True
        with pytest.raises(ValueError, match="read-only"):
            model.components[0, 0] = 1


def test_types_follow_the_input():
    single = fewdims.fit(DATA.astype(np.float32), 2, scale=True, whiten=True)
    arrays = [single.components, single.mean, single.scale, single.explained_variance, single.singular_values]
    scores = single.transform(DATA.astype(np.float32))
    assert {array.dtype.name for array in [*arrays, scores, single.inverse_transform(scores)]} == {"float32"}
    assert single.transform(DATA).dtype == np.float64


@pytest.mark.parametrize("kind", [pd.DataFrame, lambda frame: pl.DataFrame(frame.to_dict("list"))])
def test_named_columns_are_matched_by_name(kind):
    model = fewdims.fit(kind(FRAME), 2)
    assert model.feature_names == tuple("abcdef")
    shuffled = kind(FRAME.assign(extra=1.0).iloc[:, ::-1])
    np.testing.assert_allclose(model.transform(shuffled), model.transform(DATA))
    with pytest.raises(FewdimsError, match="'c'"):
        model.transform(kind(FRAME.drop(columns="c")))


def test_the_summary_names_columns_and_suggests_scaling():
    frame = FRAME.assign(b=FRAME.b * 1000).rename(columns={"a": "a\x1b[2J"})
    text = " ".join(str(fewdims.fit(frame, 2)).split())
    assert "Set aside: kind (text)" in text
    assert "PC1 +1.00 b" in text
    assert "'b' holds" in text
    assert "scale=True" in text
    assert "\x1b" not in text
    assert "scale=True" not in str(fewdims.fit(frame, scale=True)) + str(fewdims.fit(DATA))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.empty((0, 3)), {}, "empty"),
        (np.ones((1, 3)), {}, "at least 2 rows"),
        (np.full((5, 3), 0.1), {}, "no variance"),
        (np.zeros((5, 3)), {"center": False}, "no variance"),
        (DATA + 1j, {}, "Complex"),
        (np.where(DATA[7, 2] == DATA, -np.inf, DATA), {}, r"infinity at row 8, column 3 \(index \[7, 2\]\)"),
        (FRAME.replace(DATA[7, 2], np.inf), {}, "infinity at row 8, column 'c'"),
        (DATA, {"n_components": 7}, "between 0 and 6"),
        (DATA[:4], {"n_components": 5}, "between 0 and 4"),
        *((DATA, {"n_components": bad}, "is not valid") for bad in (-1, 1.0, 2.5, True, "most", np.nan)),
        (DATA, {"solver": "fast"}, "solver must be one of"),
        (DATA, {"scale": "no"}, "True or False"),
        (DATA, {"ddof": -1}, "ddof"),
        (DATA[:3], {"ddof": 3}, "too little for ddof=3"),
    ],
)
def test_bad_input_gets_a_clear_error(data, options, message):
    with pytest.raises(FewdimsError, match=message):
        fewdims.fit(data, **options)


def test_bad_input_to_a_model():
    model = fewdims.fit(DATA, 2)
    with pytest.raises(FewdimsError, match=r"5 columns.* has 6"):
        model.transform(DATA[:, :5])
    with pytest.raises(FewdimsError, match="infinity at row 1, column 1"):
        model.transform(np.full((1, 6), np.inf))
    with pytest.raises(FewdimsError, match=r"3 columns.* 2 components"):
        model.inverse_transform(DATA[:, :3])


def test_a_result_too_large_for_memory_says_what_would_fit():
    huge = np.broadcast_to(np.arange(1e6), (10**6, 10**6))
    with pytest.raises(fewdims.TooLargeError, match=r"Up to about [\d,]+ would fit"):
        fewdims.fit(huge)
    with pytest.raises(fewdims.TooLargeError, match="holds up to"):
        fewdims.covariance(huge)


@pytest.mark.parametrize("shape", [(120, 6), (5, 30)])
@pytest.mark.parametrize("size", [1, 1e-9, 1e30])
def test_covariance_and_correlation_matrices(shape, size):
    data = realistic(*shape) * size
    counts = np.arange(len(data)) % 3
    np.testing.assert_allclose(fewdims.covariance(data), np.cov(data.T))
    np.testing.assert_allclose(
        fewdims.covariance(data, ddof=0, weights=counts), np.cov(data.T, ddof=0, fweights=counts)
    )
    np.testing.assert_allclose(fewdims.covariance(data, scale=True), np.corrcoef(data.T))
    assert not fewdims.covariance(np.full(shape, size)).any()


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("count", [2, None, 0.9, "mle", "auto"])
def test_a_published_matrix_gives_the_fit_of_its_data(scale, count):
    lower = FRAME.drop(columns="kind").cov().where(np.tri(6, dtype=bool))
    model = fewdims.from_covariance(lower, count, n_samples=120, mean=DATA.mean(axis=0), scale=scale)
    expected = fewdims.fit(FRAME, count, scale=scale)
    assert_same_model(model, expected)
    np.testing.assert_allclose(model.transform(FRAME), expected.transform(FRAME), atol=1e-9)
    assert (model.feature_names, model.n_samples) == (expected.feature_names, 120)


def test_rounded_and_wrong_published_matrices():
    rounded = np.corrcoef(realistic(4, 8).T).round(2)
    model = fewdims.from_covariance(rounded, n_samples=4)
    np.testing.assert_allclose(
        model.explained_variance, np.linalg.eigvalsh(rounded)[::-1].clip(0), atol=1e-12
    )
    assert "negative eigenvalues" in model.diagnostics.notes[0]
    for matrix, message in [
        (DATA, "square"),
        ([[1, 0.5], [0.4, 1]], "row 1, column 2"),
        ([[1, 2], [2, 1]], "-1"),
    ]:
        with pytest.raises(FewdimsError, match=message):
            fewdims.from_covariance(matrix, n_samples=50)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_saved_model_restores_bit_for_bit(tmp_path, dtype):
    frame = pd.DataFrame((DATA + 1e4).astype(dtype), columns=[*"abcde", "größe"]).assign(kind="x")
    model = fewdims.fit(frame, "auto", scale=True, whiten=True, ddof=0)
    model.save(tmp_path / "m")
    loaded = fewdims.load(tmp_path / "m")
    for field in dataclasses.fields(model):
        np.testing.assert_array_equal(
            getattr(loaded, field.name), getattr(model, field.name), strict=field.name != "ddof"
        )
    assert loaded.transform(frame).tobytes() == model.transform(frame).tobytes()
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_model_of_format_1_still_opens():
    model = fewdims.load(Path(__file__).with_name("format-1.fewdims"))
    assert model.feature_names == ("x", "y")
    np.testing.assert_allclose(model.explained_variance, [50 / 3])
    np.testing.assert_allclose(model.transform([[4.0, 6.0]]), [[5.0]])


def test_damaged_foreign_and_newer_files(tmp_path):
    path = tmp_path / "m"
    model = fewdims.fit(DATA, 2)
    model.save(path)
    whole = path.read_bytes()
    at = whole.index(model.components.tobytes())
    for content, message in [
        (whole[:-30], "truncated or damaged"),
        (whole[:at] + b"\1\2" + whole[at + 2 :], "truncated or damaged"),
        (b"", "not a fewdims model"),
        (pickle.dumps(model), "not a fewdims model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(FewdimsError, match=message):
            fewdims.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "fewdims-model", "version": 3}))
    with pytest.raises(FewdimsError, match="Upgrade fewdims"):
        fewdims.load(path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(60, 4), (3000, 40), (20, 200)])
@pytest.mark.parametrize("batched", [False, True])
def test_a_total_of_shares_is_constant(dtype, shape, batched):
    shares = np.random.default_rng(0).random(shape, dtype)
    shares /= shares.sum(axis=1, keepdims=True) / 100
    data = np.column_stack([shares, shares.sum(axis=1)])
    assert np.ptp(data[:, -1]) > 0
    model = fewdims.fit(iter(np.array_split(data, 3)) if batched else data, 3, scale=True)
    expected = np.linalg.eigvalsh(np.corrcoef(shares.T))[:-4:-1]
    np.testing.assert_allclose(model.explained_variance, expected, rtol=1e-5)
    assert f"Constant, and kept with scale 1 though adding no variance: 'column {shape[1] + 1}'" in str(model)
    assert not fewdims.covariance(data, scale=True)[-1].any()


def test_a_model_remembers_how_its_gaps_were_spelled(tmp_path):
    coded = FRAME.assign(b=FRAME.b.mask(FRAME.index < 9, -999))
    coded.to_csv(tmp_path / "coded.csv", index=False)
    fewdims.fit(tmp_path / "coded.csv", 2, na=-999).save(tmp_path / "m")
    model = fewdims.load(tmp_path / "m")
    expected = model.transform(coded.replace(-999, np.nan))
    assert np.abs(expected).max() < 100
    for data in (tmp_path / "coded.csv", coded):
        np.testing.assert_allclose(model.transform(data), expected)


def test_a_float32_total_among_float64_columns_is_constant():
    shares = np.random.default_rng(0).random((200, 5), np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    frame = pd.DataFrame(shares.astype(float), columns=list("abcde")).assign(total=shares.sum(axis=1))
    frame["fine"] = 1000 + 1e-6 * np.sin(np.arange(200))
    assert frame.total.std() > 0
    expected = np.linalg.eigvalsh(frame.drop(columns="total").corr())[:-4:-1]
    np.testing.assert_allclose(fewdims.fit(frame, 3, scale=True).explained_variance, expected, rtol=1e-6)
