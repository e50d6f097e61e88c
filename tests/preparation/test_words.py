"""Categories, ordered levels and cells below a limit, and the three doors that lead to them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fewdims
from fewdims import FewdimsError
from fewdims.cli import main

SHARED = Path(__file__).parents[2].parent / "shared" / "data"
real = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public data")
OFTEN = ["none", "now and then", "often"]


def mixed(n=200, seed=0):
    generator = np.random.default_rng(seed)
    hidden = generator.normal(size=n)

    def noisy():
        return hidden + generator.normal(size=n) / 2

    def words(choices):
        return np.array(choices, object)[np.digitize(noisy(), [-0.5, 0.5])]

    columns = {"a": np.exp(noisy()), "kind": words(["x", "y", "z"]), "b": np.exp(noisy()) * 50}
    return pd.DataFrame(columns | {"code": words([1, 2, 10]).astype(int), "q": words(OFTEN)})


def famd(numbers, categories):
    ones = pd.get_dummies(categories.astype(str)).to_numpy(float)
    x = np.hstack([numbers / numbers.std(axis=0), ones / np.sqrt(ones.mean(axis=0))])
    return np.linalg.eigvalsh(np.cov(x.T, ddof=0))[::-1]


def saved(frame, kind, folder):
    if kind == "frame":
        return frame
    if kind == "polars":
        return pytest.importorskip("polars").DataFrame({name: frame[name].tolist() for name in frame})
    path = folder / f"data.{kind}"
    if kind == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, sep="\t" if kind == "tsv" else ",")
    return path


@pytest.mark.parametrize(
    ("kind", "rows"), [("frame", 200), ("polars", 200), ("csv", 200), ("csv", 20_000), ("parquet", 20_000)]
)
def test_mixed_data_matches_the_definition(kind, rows, tmp_path):
    frame = mixed(rows)
    data = saved(frame, kind, tmp_path)
    model = fewdims.fit(
        data, 3, categorical="kind,code", levels=OFTEN, prepare="log", scale=True, memory="1MB"
    )
    numbers = np.log(np.column_stack([frame.a, frame.b, frame.q.map(OFTEN.index) + 1]))
    assert_allclose(model.explained_variance, famd(numbers, frame[["kind", "code"]])[:3], rtol=1e-9)
    assert model.feature_names[:4] + model.feature_names[-1:] == ("a", "b", "q", "kind=x", "code=10")
    model.save(tmp_path / "model")
    scores = fewdims.load(tmp_path / "model").transform(data)
    assert_allclose(scores.var(axis=0, ddof=1), model.explained_variance, rtol=1e-9)
    assert_allclose(model.transform(frame.iloc[7:9, ::-1]), scores[7:9], atol=1e-9)


@pytest.mark.parametrize(("kind", "rows"), [("frame", 200), ("tsv", 200), ("csv", 30_000), ("parquet", 200)])
def test_tables_of_words_alone(kind, rows, tmp_path):
    frame = mixed(rows)[["kind", "q"]]
    data = saved(frame, kind, tmp_path)
    with pytest.raises(FewdimsError, match="--categorical"):
        fewdims.fit(data)
    analysis = fewdims.analyze(data, 2, categorical="*")
    assert_allclose(analysis.model.explained_variance, famd(np.empty((rows, 0)), frame)[:2], rtol=1e-9)
    assert analysis.scores.shape == (rows, 2)
    assert fewdims.fit(data, levels=OFTEN).mean == pytest.approx([frame.q.map(OFTEN.index).mean() + 1])


def test_codes_in_an_array():
    frame = mixed()[["a", "code", "b"]]
    x = frame.to_numpy()
    model = fewdims.fit(x, 2, categorical=[1], scale=True)
    assert_allclose(model.explained_variance, famd(x[:, ::2], frame[["code"]])[:2])
    assert_allclose(model.transform(x).var(axis=0, ddof=1), model.explained_variance)


@real
def test_factominer():
    reference = json.loads((SHARED / "reference.json").read_text())
    options = {"categorical": "species,island,sex", "scale": True, "missing": "drop", "ddof": 0}
    model = fewdims.fit(SHARED / "tables" / "penguins.csv", 5, **options)
    assert_allclose(model.explained_variance, reference["penguins_mixed"]["eigenvalues"], rtol=1e-9)
    scores = model.transform(SHARED / "tables" / "penguins.csv")[:3]
    assert_allclose(np.abs(scores), np.abs(reference["penguins_mixed"]["scores"]), atol=1e-8)
    tea = fewdims.fit(SHARED / "fields" / "tea.csv", 5, categorical="1:18", exclude="age")
    assert_allclose(tea.explained_variance / 18, reference["tea_categories"]["eigenvalues"], rtol=1e-9)


def test_unrelated_categories_are_not_structure():
    found = 0
    for seed in range(10):
        codes = np.random.default_rng(seed).integers(0, [2, 2, 3, 3, 4, 6], (300, 6))
        found += fewdims.fit(codes, "parallel", categorical="*").n_components > 0
    assert found <= 2


def test_unseen_categories_are_gaps_and_gaps_get_words():
    frame = mixed()
    model = fewdims.fit(frame, 2, categorical="kind,code", levels=OFTEN, scale=True, prepare="log")
    rows = frame.loc[[frame.a.idxmin(), frame.a.idxmax()]]
    with pytest.warns(UserWarning, match="'kind': 'new'"):
        assert_allclose(model.transform(rows.assign(kind="new")), model.transform(rows.assign(kind=None)))
    filled = model.impute(rows.assign(kind=None, q=[None, "often"], b=[np.nan, 3.0]))
    assert (filled.kind.tolist(), filled.q.tolist()) == (["x", "z"], ["none", "often"])
    assert 0 < filled.b.iloc[0] < frame.b.median()
    assert filled.code.equals(rows.code)


def test_levels():
    frame = mixed()[["a", "q"]]
    expected = fewdims.fit(frame.assign(q=frame.q.map(OFTEN.index) + 1)).explained_variance
    ordered = frame.assign(q=pd.Categorical(frame.q, OFTEN, ordered=True))
    assert_allclose(fewdims.fit(ordered, levels=True).explained_variance, expected)
    assert_allclose(fewdims.fit(ordered, columns="a,q").explained_variance, expected)
    assert fewdims.fit(ordered).feature_names == ("a",)
    assert_allclose(fewdims.fit(frame, levels="None,Now and then,Often").explained_variance, expected)
    frame.loc[11, "q"] = "oftn"
    with pytest.raises(FewdimsError, match="Row 12, column 'q', holds 'oftn'"):
        fewdims.fit(frame, levels=OFTEN)
    with pytest.raises(FewdimsError, match="none of the columns"):
        fewdims.fit(frame, levels=["low", "high"])


@pytest.mark.parametrize(("kind", "rows"), [("frame", 200), ("csv", 200), ("csv", 20_000), ("parquet", 200)])
def test_cells_below_a_limit(kind, rows, tmp_path):
    frame = mixed(rows)[["a", "b"]]
    low, lower = frame.a < 0.5, frame.b < 10
    texts = frame.astype(str).assign(a=lambda f: f.a.mask(low, "<LOD"), b=lambda f: f.b.mask(lower, "< 10"))
    data = saved(texts, kind, tmp_path)
    if kind == "csv":
        with pytest.raises(FewdimsError, match="--below-limit") as refusal:
            fewdims.fit(data)
        assert "--na" not in str(refusal.value)
    model = fewdims.fit(data, below_limit="<LOD", prepare="log", memory="1MB")
    clean = np.log(frame.assign(a=frame.a.mask(low, frame.a[~low].min() / 2), b=frame.b.mask(lower, 5)))
    assert_allclose(model.transform(data), fewdims.fit(clean).transform(clean), atol=1e-9)
    assert f"{low.sum():,} cells of '<LOD'" in model.diagnostics.notes[-1]
    assert f"{lower.sum():,} cells with a stated" in model.diagnostics.notes[-1]


def test_zero_as_the_spelling_of_a_limit():
    x = np.array([[0.0, 2], [4, 3], [8, 9]])
    assert_allclose(fewdims.fit(x, below_limit=0, prepare="log").mean, np.log([4, 54 ** (1 / 3)]))


def test_an_analysis_sees_the_prepared_rows():
    frame = mixed()[["a", "b"]].assign(c=lambda f: f.a * f.b + 1, d=lambda f: f.a + f.b)
    ours, theirs = fewdims.analyze(frame, 2, prepare="log"), fewdims.analyze(np.log(frame), 2)
    for table in ("scores", "loadings", "row_cos2", "variable_cos2", "rules"):
        pd.testing.assert_frame_equal(getattr(ours, table), getattr(theirs, table))
    pd.testing.assert_frame_equal(ours.outliers(), theirs.outliers())
    pd.testing.assert_frame_equal(ours.model.outliers(frame), theirs.model.outliers(np.log(frame)))
    pareto = fewdims.analyze(frame, 2, scale="pareto", column_weights={"a": 4})
    by_hand = fewdims.analyze(frame / frame.std() ** 0.5 * [2, 1, 1, 1], 2)
    pd.testing.assert_frame_equal(pareto.variable_cos2, by_hand.variable_cos2)
    pd.testing.assert_frame_equal(pareto.outliers(), by_hand.outliers())


def test_codes_as_supplementary_categories():
    analysis = fewdims.analyze(mixed(), 2, supplementary="code", categorical="code")
    assert analysis.category_centres.loc["code"].index.tolist() == ["1", "2", "10"]
    assert analysis.model.feature_names == ("a", "b")


def test_the_estimator():
    frame = mixed()
    options = {
        "categorical": ["kind", "code"],
        "levels": OFTEN,
        "scale": True,
        "prepare": ["sqrt"],
        "clip": 2,
    }
    estimator, expected = fewdims.PCA(2, **options), fewdims.fit(frame, 2, **options).transform(frame)
    assert_allclose(estimator.fit_transform(frame), expected)
    assert_allclose(estimator.transform(frame), expected)
    assert estimator.feature_names_in_.tolist() == list(frame)
    with pytest.raises(FewdimsError, match="partial_fit"):
        estimator.partial_fit(frame)


def test_batches_take_the_steps_that_need_no_other_rows():
    x, options = mixed()[["a", "b", "code"]].to_numpy(), {"prepare": "clr", "scale": "pareto"}
    estimator = fewdims.PCA(2, column_weights=[1, 2, 3], **options).partial_fit(x[:50]).partial_fit(x[50:])
    assert_allclose(
        estimator.transform(x), fewdims.fit(x, 2, column_weights=[1, 2, 3], **options).transform(x)
    )
    with pytest.raises(FewdimsError, match="cannot change"):
        estimator.set_params(prepare="log").partial_fit(x)
    with pytest.raises(FewdimsError, match="partial_fit"):
        fewdims.PCA(top=2).partial_fit(x)


@pytest.mark.parametrize(
    ("before", "after", "scale"),
    [
        (["--scale"], [], True),
        ([], ["--scale"], True),
        (["--scale", "pareto"], [], "pareto"),
        ([], ["--scale=false"], False),
    ],
)
def test_the_command(before, after, scale, tmp_path, capsys):
    frame, model, scores, rows = mixed(), *(str(tmp_path / name) for name in ("m", "s.csv", "r.csv"))
    path = str(saved(frame, "csv", tmp_path))
    flags = ["--prepare", "log", "--categorical", "kind", "--levels", ",".join(OFTEN), "--top", "3"]
    flags += ["--clip", "3", "--column-weights", "a=2,kind=0.5", "-k", "2", "--model", model]
    assert main(["fit", *before, path, *after, *flags]) == 0
    assert "natural logarithms" in capsys.readouterr().out
    options = {"prepare": "log", "categorical": "kind", "levels": OFTEN, "top": 3, "clip": 3, "scale": scale}
    expected = fewdims.fit(frame, 2, column_weights={"a": 2, "kind": 0.5}, **options).transform(frame)
    assert main(["transform", model, path, "-o", scores, "--outliers"]) == 0
    assert_allclose(pd.read_csv(scores)[["PC1", "PC2"]], expected, atol=1e-9)
    with warnings.catch_warnings(action="default"):
        assert main(["transform", model, scores, "--inverse", "-o", rows]) == 0
    assert "Not all can be undone" in capsys.readouterr().err
    assert {"a", "b", "code", "kind=x"} <= set(pd.read_csv(rows))


@pytest.mark.parametrize(
    "options",
    [{}, {"rotation": "promax"}, {"center": False}, {"weights": np.arange(200) % 3 + 0.5, "whiten": True}],
)
def test_categories_lie_at_the_mean_scores_of_their_rows(options):
    frame = mixed()
    analysis = fewdims.analyze(frame, 3, categorical="kind,q", scale=True, **options)
    weights = options.get("weights", np.ones(200))
    assert len(analysis.category_centres) == 6
    for (name, word), centre in analysis.category_centres.iterrows():
        assert_allclose(centre, np.average(analysis.scores, 0, weights * (frame[name] == word)), atol=1e-9)


def test_hints():
    frame = mixed()
    skewed = frame[["a", "b"]] ** 1.5
    assert "--prepare log " in " ".join(fewdims.analyze(skewed).summary().split())
    for data, options in (
        (skewed, {"prepare": "log"}),
        (np.log(skewed) + 20, {}),
        (frame[["a", "b"]] > 9, {}),
    ):
        assert "Hint" not in fewdims.analyze(data, **options).summary()
    wordy = frame[["a", "kind", "q"]].assign(again=frame.kind)
    assert "--categorical" in fewdims.analyze(wordy).summary()
    assert "Hint" not in fewdims.analyze(wordy, categorical="kind").summary()


def test_phrases_with_numbers_do_not_make_spaces_the_separator(tmp_path):
    frame = mixed()[["kind"]].assign(
        tea=lambda f: f.kind.map({"x": "1 to 2 a week", "y": "3 a day", "z": "no"})
    )
    assert "tea=1 to 2 a week" in fewdims.fit(saved(frame, "csv", tmp_path), categorical="*").feature_names


def test_batches_of_frames():
    frame, options = mixed().iloc[:, ::-1], {"categorical": "kind", "levels": OFTEN, "scale": True}
    batched, whole = (
        fewdims.fit(iter([frame[:90], frame[90:]]), 2, **options),
        fewdims.fit(frame, 2, **options),
    )
    assert batched.feature_names == whole.feature_names
    assert_allclose(batched.transform(iter([frame[:9], frame[9:]])), whole.transform(frame), atol=1e-9)


def test_a_key_is_no_category():
    with pytest.raises(FewdimsError, match="'id' has more than 100 different values"):
        fewdims.fit(mixed()[["kind", "q"]].assign(id=range(200)), categorical="*")


def test_impute_keeps_pandas_categories():
    frame = mixed().astype({"kind": "category"})
    filled = fewdims.fit(frame, 2, categorical="kind").impute(
        frame.assign(kind=frame.kind.where(frame.a > 1))
    )
    assert filled.kind.dtype == frame.kind.dtype
    assert filled.kind.notna().all()


@pytest.mark.parametrize("options", [{"missing": "drop"}, {"missing": "mean"}, {}])
def test_top_and_clip_go_by_the_cells_that_the_fit_uses(options):
    x = np.random.default_rng(0).normal(size=(300, 3)) * [1, 1.2, 3]
    x[::2, 1] = np.nan
    seen = {"drop": x[1::2], "mean": np.where(np.isnan(x), np.nanmean(x, 0), x)}.get(
        options.get("missing"), x
    )
    kept = np.sort(np.argsort(-np.nanstd(seen, 0))[:2])
    model = fewdims.fit(x, top=2, clip=2, scale=True, **options)
    assert model.feature_names == tuple(f"column {at + 1}" for at in kept)
    assert_allclose(model.scale, np.nanstd(seen, 0, ddof=1)[kept], rtol=5e-3)


def assert_is_famd(model, frame, scores):
    expected = famd(frame[["a", "b"]].to_numpy(), frame[["kind"]])[:3]
    assert_allclose(model.explained_variance, expected)
    assert_allclose(np.asarray(scores), model.transform(frame), atol=1e-9)


def test_each_partition_has_its_own_categories():
    frame = mixed()[["a", "b", "kind"]].sort_values("kind", ignore_index=True)
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    model = fewdims.fit(parts, 3, categorical="kind")
    assert_is_famd(model, frame, model.transform(parts))
    assert_allclose(np.asarray(model.impute(parts))[:, 2:], pd.get_dummies(frame.kind))


def test_numbers_beside_categories_are_scaled_by_default(tmp_path):
    frame, path = mixed()[["a", "b", "kind"]], str(tmp_path / "model.npz")
    file = str(saved(frame, "csv", tmp_path))
    assert not main(["fit", file, "-k", "3", "--categorical", "kind", "--model", path])
    estimator = fewdims.PCA(3, categorical="kind").fit(frame)
    for model in (fewdims.load(path), fewdims.analyze(frame, 3, categorical="kind").model, estimator.model_):
        assert_is_famd(model, frame, estimator.transform(frame))
    assert not main(["fit", "--no-scale", file, "--categorical", "kind", "--model", path])
    assert_allclose(fewdims.load(path).scale[:2], 1)
    assert fewdims.analyze(frame, categorical="kind", supplementary="kind").model.scale is None


@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_a_minus_is_an_answer_beside_a_plus(kind, tmp_path):
    frame = mixed()[["a", "b", "kind"]].replace({"x": "-", "y": "+", "z": "++"})
    data = saved(frame, kind, tmp_path)
    model = fewdims.fit(data, 3, categorical="kind")
    assert_is_famd(model, frame, model.transform(data))
    ranks = frame.kind.map({"-": 1, "+": 2, "++": 3})
    assert_allclose(fewdims.fit(data, 2, levels="-,+,++").mean[2], ranks.mean())


@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_a_question_that_was_added_later_has_levels(kind, tmp_path):
    frame = mixed(1500)[["a", "b", "q"]].replace("none", "never")
    frame["late"] = frame.q.where(frame.index >= 1200)
    model = fewdims.fit(saved(frame, kind, tmp_path), 2, levels=["never", *OFTEN[1:]], missing="mean")
    assert model.feature_names == ("a", "b", "q", "late")


CENSORED = {"a": ["<LOD", "2", "4", "<1"], "b": ["1", "3", "<0.5", "<LOD"], "c": [1.0, 5, 2, 3]}


def test_a_frame_does_not_lose_its_columns_to_a_cell_below_a_limit():
    with pytest.raises(FewdimsError, match=r"Row 1 of column 'a' holds '<LOD'.*below_limit"):
        fewdims.fit(pd.DataFrame(CENSORED), 1)
    bands = pd.DataFrame(CENSORED).assign(a=["<1", "1-5", "6", ">6"], b=["ND", "SD", "ND", "NE"])
    assert fewdims.fit(bands, 1).feature_names == ("c",)


def test_limits_in_any_partition():
    frame = pd.DataFrame(CENSORED | {"d": ["<2", "1", "3", "5"]})
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    model = fewdims.fit(parts, 2, below_limit="<LOD")
    assert_allclose(model.mean, np.array([6.75, 4.375, 11, 10]) / 4)
    assert "3 cells with a stated limit" in model.diagnostics.notes[0]


def test_a_limit_may_be_spelled_as_a_usual_code_and_rows_without_weight_do_not_set_it(tmp_path):
    frame = pd.DataFrame({"a": [-999, 2, 4, -999, 0.1], "b": [1, 5, 2, 3, 4]})
    model = fewdims.fit(saved(frame, "csv", tmp_path), below_limit=-999, weights=[1, 1, 1, 1, 0])
    assert_allclose(model.mean, [2, 2.75])
    with pytest.raises(FewdimsError, match="needs a spelling"):
        fewdims.fit(frame, below_limit="")


def coded(codes, path, n=60):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)).round(4), columns=["x", "y"])
    table["code"] = np.repeat(codes, n // len(codes))
    table.to_csv(path, index=False)
    return table


@pytest.mark.parametrize("n", [60, 12_000])
@pytest.mark.parametrize("codes", [["1.1", "1.10", "2.2"], ["01", "1", "2"]])
def test_codes_that_are_one_number_stay_apart(codes, n, tmp_path):
    table = coded(codes, path := tmp_path / "a.csv", n)
    model = fewdims.fit(path, 3, categorical="code")
    assert model.feature_names[2:] == tuple(f"code={code}" for code in codes)
    ones = pd.get_dummies(table.code).to_numpy(float)
    columns = np.column_stack([table[["x", "y"]] / table[["x", "y"]].std(ddof=0), ones / ones.mean(0) ** 0.5])
    assert_allclose(model.explained_variance, np.linalg.eigvalsh(np.cov(columns.T, ddof=0))[:-4:-1])
    assert_allclose(model.transform(path), model.transform(table), atol=1e-12)
    assert "are different categories" in " ".join(model.diagnostics.notes)
    related = fewdims.analyze(path, 2, categorical="code", supplementary="code").category_centres
    assert len(related) == 3


def test_codes_that_lose_or_gain_zeros_are_found_again(tmp_path):
    coded(["01", "02", "2.50"], path := tmp_path / "a.csv")
    numbers = pd.read_csv(path)
    from_file, from_frame = (fewdims.fit(each, 2, categorical="code") for each in (path, numbers))
    with pytest.warns(UserWarning, match="'1' for '01'"):
        assert_allclose(from_file.transform(numbers), from_file.transform(path))
    with pytest.warns(UserWarning, match="'01' for '1'"):
        assert_allclose(from_frame.transform(path), from_frame.transform(numbers))


def test_a_whole_code_may_be_written_with_a_point(tmp_path):
    coded(["1", "1.0", "2.0"], path := tmp_path / "a.csv")
    assert fewdims.fit(path, 2, categorical="code").feature_names[2:] == ("code=1", "code=2")


def test_na_beside_two_letter_codes_must_be_settled(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=90), "region": rng.choice(["EU", "NA", "AS"], 90)})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(FewdimsError, match=r"'region', NA stands beside codes such as AS"):
        fewdims.fit(path, categorical="region")
    for na, meaning in (("none", "NN"), ("NA", None)):
        meant = frame.assign(region=frame.region.where(frame.region != "NA", meaning))
        model, expected = (
            fewdims.fit(path, 2, categorical="region", na=na),
            fewdims.fit(meant, 2, categorical="region"),
        )
        assert_allclose(model.explained_variance, expected.explained_variance)
        assert_allclose(np.abs(model.transform(path)), np.abs(expected.transform(meant)), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_second_derivative_of_an_interpolated_stretch_is_constant(dtype):
    spectra = 1 + np.random.default_rng(0).random((40, 90))
    spectra[:, 30:60] = np.linspace(spectra[:, 30], spectra[:, 59], 30).T
    model = fewdims.fit(spectra.astype(dtype), 3, prepare="derivative2:5", scale=True)
    assert model.total_variance == pytest.approx(90 - 26)
