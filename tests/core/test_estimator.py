import copy
import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from oracle import assert_contract, assert_same_model, planted, realistic, with_gaps
from scipy import sparse, stats
from sklearn import config_context, decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fewdims
from fewdims import PCA, FewdimsError

DATA = realistic(300, 8)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks([PCA(2), PCA(2, missing="impute", scale=True, whiten=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_scikit_learn_checks_on_frames(name):
    getattr(estimator_checks, name)("PCA", PCA(2))


@pytest.mark.parametrize("count", [None, 0, 3, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_every_attribute_and_method_equals_scikit_learn(count, whiten):
    ours, theirs = (
        kind(count, whiten=whiten, svd_solver="full").fit(DATA) for kind in (PCA, decomposition.PCA)
    )
    for name in vars(theirs):
        if name.endswith("_") and not name.startswith("_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    scores = theirs.transform(DATA)
    np.testing.assert_allclose(ours.transform(DATA), scores, atol=1e-10)
    if count != 0:
        np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    theirs.set_params(whiten=False)  # whitening changes the scores, and not the distribution of the data
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-10)
    np.testing.assert_allclose(ours.score_samples(DATA), theirs.score_samples(DATA))
    assert ours.score(DATA) == pytest.approx(theirs.score(DATA))


def test_options_have_one_name_and_one_default():
    ours, function = PCA().get_params(), inspect.signature(fewdims.fit).parameters
    assert decomposition.PCA().get_params().items() <= ours.items()
    assert {name for name in ours.keys() & function.keys() if ours[name] != function[name].default} == {
        "missing"
    }


def test_the_likelihood_of_a_scaled_model_is_in_the_data_units():
    fitted = PCA(3, scale=True).fit(DATA)
    expected = stats.multivariate_normal(fitted.mean_, fitted.get_covariance()).logpdf(DATA)
    np.testing.assert_allclose(fitted.score_samples(DATA), expected)
    np.testing.assert_allclose(fitted.get_precision() @ fitted.get_covariance(), np.eye(8), atol=1e-10)
    np.testing.assert_allclose(PCA(scale=True).fit(DATA).get_covariance(), np.cov(DATA.T))


@pytest.mark.parametrize("hint", ["auto", "full", "covariance_eigh", "arpack", "randomized"])
def test_every_hint_meets_the_contract(hint):
    data = planted(400, 60, np.geomspace(1, 1e-10, 60))
    assert_contract(PCA(50, svd_solver=hint).fit(data).model_, data)


def test_fit_transform_equals_fit_then_transform():
    data = (DATA + 1e4).astype(np.float32)
    assert np.array_equal(
        PCA(3, whiten=True).fit_transform(data), PCA(3, whiten=True).fit(data).transform(data)
    )


def test_pipeline_search_and_pickle():
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(PCA().set_output(transform="pandas"), RidgeClassifier())
    search = GridSearchCV(pipeline, {"pca__n_components": [2, 30]}, cv=2).fit(pixels, digits)
    assert search.best_params_ == {"pca__n_components": 30}
    assert (pickle.loads(pickle.dumps(search)).predict(pixels) == digits).mean() > 0.9


def test_edited_attributes_take_effect_as_in_scikit_learn():
    ours, theirs = PCA(3).fit(DATA), decomposition.PCA(3).fit(DATA)
    for fitted in (ours, theirs):
        fitted.components_[1] *= -1
        fitted.mean_ = np.zeros(8)
        fitted.set_params(whiten=True)
    np.testing.assert_allclose(ours.transform(DATA), theirs.transform(DATA))


def test_gaps_are_refused_unless_asked_for():
    gappy = with_gaps(DATA, 0.1)
    for call in (PCA(2).fit, PCA(2).fit(DATA).transform):
        with pytest.raises(FewdimsError, match="NaN"):
            call(gappy)
    assert_same_model(PCA(2, missing="impute").fit(gappy).model_, fewdims.fit(gappy, 2))


def test_every_column_of_a_frame_is_a_variable():
    frame = pd.DataFrame(DATA[:, :2], columns=["a", "b"]).assign(id=np.arange(300))
    assert PCA().fit(frame).feature_names_in_.tolist() == ["a", "b", "id"]
    with pytest.raises(FewdimsError, match="'name'"):
        PCA().fit(frame.assign(name="x"))


@pytest.mark.parametrize("sizes", [[1] * 300, [2, 1, 200, 97], [299, 1], [0.5]])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_batches_of_any_size_equal_one_fit(sizes, offset):
    data = DATA if len(sizes) > 1 else realistic(5000, 8)
    data = data[np.argsort(data[:, 0])] + offset
    batches = np.split(data, np.cumsum(sizes)[:-1]) if len(sizes) > 1 else np.array_split(data, 7)
    fitted = PCA(4, scale=True)
    for batch in batches:
        fitted.partial_fit(batch)
    assert_contract(fitted.model_, data, scale=True)
    assert_contract(fewdims.fit(iter(batches), 4, scale=True), data, scale=True)
    assert fitted.n_samples_ == len(data)


def test_a_buffer_may_be_reused_between_batches():
    def batches(buffer=np.empty((10, 8))):  # noqa: B008
        for start in range(0, 300, 10):
            buffer[:] = DATA[start : start + 10]
            yield buffer

    assert_same_model(fewdims.fit(batches()), fewdims.fit(DATA))


def test_more_rows_than_fit_in_32_bits():
    fitted = PCA(3, ddof=0).partial_fit(DATA)
    for _ in range(24):
        fitted.merge(pickle.loads(pickle.dumps(fitted)))
    assert fitted.n_samples_ == 300 * 2**24 > 2**32
    assert_same_model(fitted.model_, fewdims.fit(DATA, 3, ddof=0))


def test_states_pickle_merge_and_hold_no_rows():
    first, second = PCA(3).partial_fit(DATA[:100]), PCA(3).partial_fit(sparse.csr_array(DATA[100:250]))
    stored = pickle.dumps(first)
    assert DATA[50].tobytes() not in stored
    assert_same_model(pickle.loads(stored).merge(second).partial_fit(DATA[250:]).model_, fewdims.fit(DATA, 3))
    assert second.n_samples_ == 150
    with pytest.raises(FewdimsError, match="same columns"):
        first.merge(PCA().partial_fit(DATA[:, :5]))


def test_partial_fit_after_fit_continues_or_refuses():
    assert_same_model(PCA(3).fit(DATA[:200]).partial_fit(DATA[200:]).model_, fewdims.fit(DATA, 3))
    with pytest.raises(FewdimsError, match="kept no covariance"):
        PCA(3).fit(DATA[:5]).partial_fit(DATA[5:])


@pytest.mark.parametrize("rows", [3, 600])
def test_a_bad_batch_leaves_the_state_as_it_was(rows):
    fitted, fresh, batch = PCA(3).partial_fit(DATA), PCA(3), realistic(rows, 8)
    for bad in (batch[:, :7], batch * np.nan, batch * np.inf):
        with pytest.raises(FewdimsError):
            fitted.partial_fit(bad)
    with pytest.raises(FewdimsError, match="weight -1"):
        fresh.partial_fit(batch, sample_weight=-np.ones(rows))
    assert_same_model(fitted.model_, fewdims.fit(DATA, 3))
    with pytest.raises(NotFittedError):
        fresh.transform(DATA)


def test_batches_say_when_they_miss_the_contract():
    data = planted(600, 10, np.geomspace(1, 1e-10, 10))
    for solve in (lambda: PCA().partial_fit(data).model_, lambda: fewdims.fit(iter([data]))):
        with pytest.warns(fewdims.AccuracyWarning, match="read twice"):
            assert not solve().diagnostics.meets_contract


def test_batches_with_too_many_columns_are_refused_early():
    wide = sparse.eye_array(3, 10**6, format="csr")
    for call in (lambda: PCA(2).partial_fit(wide), lambda: fewdims.fit(iter([wide]), 2)):
        with pytest.raises(fewdims.TooLargeError, match="a file or a Dask collection"):
            call()


def test_the_model_follows_later_changes_to_the_estimator():
    data = realistic(50, 6)
    fitted = PCA(3).fit(data).set_params(whiten=True)
    fitted.components_ = -fitted.components_
    np.testing.assert_allclose(fitted.model_.transform(data), -PCA(3, whiten=True).fit_transform(data))


def test_too_few_rows_so_far_leave_the_attributes_absent():
    fitted = PCA(3).partial_fit(np.ones((1, 6)))
    assert not hasattr(fitted, "components_")
    assert "PCA" in fitted._repr_html_()


FITTED = [name for name in vars(decomposition.PCA(2).fit(DATA)) if name.endswith("_")]


def test_the_fitted_attributes_are_plain():
    fitted = PCA(3).fit(DATA)
    assert set(FITTED) <= set(vars(fitted))
    before = fitted.model_
    fitted.components_ *= 2
    np.testing.assert_allclose(fitted.transform(DATA), 2 * before.transform(DATA))
    del fitted.singular_values_
    assert not hasattr(fitted, "singular_values_")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("data", [DATA + 1e9, (DATA * 1e-25).astype(np.float32)])
def test_use_leaves_no_trace(method, data):
    used, unused = (getattr(PCA(3, whiten=True), method)(data) for _ in range(2))
    scores = used.transform(data)
    assert all(hasattr(used, name) for name in [*FITTED, "model_"])
    assert joblib.hash(used) == joblib.hash(unused)
    for twin in (pickle.loads(pickle.dumps(used)), copy.copy(used), copy.deepcopy(used), unused):
        assert np.array_equal(twin.transform(data), scores)
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), 1, rtol=1e-4)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_copy_goes_its_own_way(method):
    original = getattr(PCA(3), method)(DATA[:100])
    twin = copy.copy(original)
    twin.components_ = -twin.components_
    np.testing.assert_allclose(twin.transform(DATA), -original.transform(DATA))
    twin.partial_fit(DATA[100:])
    assert_same_model(original.partial_fit(DATA[100:150]).model_, fewdims.fit(DATA[:150], 3))
    assert_same_model(twin.model_, fewdims.fit(DATA, 3))


def test_an_assignment_before_the_batches_are_solved_stays():
    fitted = PCA(3).partial_fit(DATA)
    fitted.mean_ = np.zeros(8)
    np.testing.assert_allclose(fitted.transform(DATA), DATA @ fitted.components_.T)


@pytest.mark.parametrize("read_first", [False, True])
def test_parameters_set_after_partial_fit_apply(read_first):
    fitted = PCA(3).partial_fit(DATA)
    assert not read_first or fitted.n_components_ == 3
    assert_same_model(fitted.set_params(n_components=2, scale=True).model_, fewdims.fit(DATA, 2, scale=True))
    assert PCA(3).fit(DATA).set_params(n_components=2).n_components_ == 3  # as in scikit-learn


def test_edits_to_attributes_on_a_device_take_effect():
    xp = pytest.importorskip("array_api_strict")
    there = xp.asarray(DATA)
    fitted = PCA(3).fit(there)
    fitted.components_[...] = -fitted.components_
    np.testing.assert_allclose(np.asarray(fitted.transform(there)), -PCA(3).fit_transform(DATA), atol=1e-9)


def test_weights_are_routed_only_on_request():
    weights, target = np.arange(300) % 4, DATA[:, 0]
    with config_context(enable_metadata_routing=True):
        for step, given in [(PCA(2), None), (PCA(2).set_fit_request(sample_weight=True), weights)]:
            pipeline = make_pipeline(step, Ridge().set_fit_request(sample_weight=True))
            pipeline.fit(DATA, target, sample_weight=weights)
            np.testing.assert_allclose(step.mean_, np.average(DATA, axis=0, weights=given))


def test_subclasses_behave_as_those_of_scikit_learn():
    def results(base):
        class WithoutFirst(base):
            def fit(self, X, y):
                return super().fit(X, y)

            def transform(self, X):
                return super().transform(X)[:, 1:]

            def fit_transform(self, X, y=None):
                return super().fit_transform(X, y)[:, 1:]

        return make_pipeline(WithoutFirst(3), Ridge()).fit(DATA, DATA[:, 0]).predict(DATA)

    np.testing.assert_allclose(results(PCA), results(decomposition.PCA))


@pytest.mark.parametrize("whiten", [False, True])
def test_attributes_may_be_assigned_to_a_new_estimator(whiten):
    theirs, ours = decomposition.PCA(3, whiten=whiten).fit(DATA), PCA(whiten=whiten)
    ours.components_ = theirs.components_
    with pytest.raises(NotFittedError, match="assign mean_"):
        ours.transform(DATA)
    for name in ["mean_", "explained_variance_"][: 1 + whiten]:
        setattr(ours, name, getattr(theirs, name))
    scores = theirs.transform(DATA)
    np.testing.assert_allclose(ours.transform(DATA), scores, atol=1e-10)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    assert theirs.components_.flags.writeable
    ours.explained_variance_, ours.noise_variance_ = theirs.explained_variance_, theirs.noise_variance_
    assert ours.score(DATA) == pytest.approx(theirs.set_params(whiten=False).score(DATA))


def test_truncated_components_name_their_output():
    ours, theirs = (kind(5).set_output(transform="pandas").fit(DATA) for kind in (PCA, decomposition.PCA))
    for fitted in (ours, theirs):
        fitted.components_ = fitted.components_[:2]
    pd.testing.assert_frame_equal(ours.transform(DATA), theirs.transform(DATA))
    with pytest.raises(FewdimsError, match="one value for each row"):
        ours.set_params(whiten=True).transform(DATA)


def test_every_column_of_a_dask_frame_is_a_variable():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(DATA[:, :2], columns=["a", "b"]).assign(id=np.arange(300))
    lazy = dd.from_pandas(frame, npartitions=2)
    fitted = PCA().fit(lazy)
    assert_same_model(fitted.model_, PCA().fit(frame).model_)
    np.testing.assert_allclose(fitted.transform(lazy).compute(), fitted.transform(frame))
    with pytest.raises(FewdimsError, match="NaN"):
        PCA().fit(lazy.assign(empty=np.nan))


def test_counts_reach_the_rules():
    noise, weights = np.random.default_rng(0).normal(size=(60, 8)), np.full(60, 10_000)
    assert PCA("parallel").fit(noise, sample_weight=weights).n_components_ == 0
    assert PCA("parallel", counts=True).fit(noise, sample_weight=weights).n_components_ > 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.insert(DATA, 2, 5.0, axis=1), "8 of 9 directions, because 1 of the columns is constant"),
        (np.insert(DATA, 2, DATA[:, 0], axis=1), "8 of 9 directions, because some columns are copies"),
        (DATA[:5], "4 of 8 directions, because there are only 5 rows"),
    ],
)
def test_a_score_of_minus_infinity_says_why(data, cause):
    rank = int(cause[0])
    for count in (None, rank):
        with pytest.warns(RuntimeWarning, match=f"{cause}.*fewer than {rank}"):
            assert PCA(count).fit(data).score(data) == -np.inf
    assert np.isfinite(PCA(rank - 1).fit(data).score(data))


def test_a_score_of_minus_infinity_does_not_call_small_columns_copies():
    data = DATA * [1, 1, 1, 1, 1, 1, 1e-20, 1e-20]
    with pytest.warns(RuntimeWarning, match="some columns are too small.*scale=True"):
        PCA().fit(data).score(data)


@pytest.mark.parametrize("seed", range(10))
def test_the_noise_variance_of_small_columns_beside_large_ones(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 5)) * rng.permutation([1e8, 1e8, 1e8, 10, 1])
    expected = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)[3:] ** 2 / 39
    assert PCA(3).fit(data).noise_variance_ == pytest.approx(expected.mean(), rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_a_redundant_column_leaves_no_noise_however_it_is_rounded(seed):
    data = np.random.default_rng(seed).normal(size=(100, 6)) * np.arange(1, 7) ** (1 + seed % 3)
    assert PCA(6).fit(np.c_[data, data[:, 0] + data[:, seed % 6]]).noise_variance_ == 0


@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64, np.int32])
def test_results_have_the_types_of_scikit_learn(fitted_on, given):
    ours, theirs = (kind(3).fit(DATA.astype(fitted_on)) for kind in (PCA, decomposition.PCA))
    rows = DATA.astype(given)
    assert ours.transform(rows).dtype == theirs.transform(rows).dtype
    assert ours.inverse_transform(rows[:, :3]).dtype == theirs.inverse_transform(rows[:, :3]).dtype


def test_looking_between_batches_leaves_no_trace():
    watched, unwatched = PCA(3), PCA(3)
    for batch in np.array_split(DATA, 7):
        unwatched.partial_fit(batch)
        pickle.dumps(watched.partial_fit(batch))
    assert joblib.hash(watched) == joblib.hash(unwatched)


def test_gaps_may_be_filled_with_the_mean():
    gappy = with_gaps(DATA, 0.1)
    filled = np.where(np.isnan(gappy), np.nanmean(gappy, axis=0), gappy)
    np.testing.assert_allclose(PCA(2, missing="mean").fit_transform(gappy), PCA(2).fit_transform(filled))


def test_assigning_none_to_the_mean_or_the_scale_is_not_ignored():
    pca = PCA(3, scale=True).fit(DATA)
    pca.scale_ = None
    np.testing.assert_allclose(pca.transform(DATA), (DATA - pca.mean_) @ pca.components_.T)
    pca.mean_ = None
    with pytest.raises(FewdimsError, match="assign zeros"):
        pca.transform(DATA)


def test_a_warning_names_the_line_of_the_caller():
    data = np.c_[DATA, DATA[:, 0] + 1e-7 * np.random.default_rng(0).normal(size=300)]
    for call in (
        lambda: fewdims.fit(data, solver="covariance"),
        lambda: fewdims.analyze(data, None, solver="covariance"),
        lambda: PCA(solver="covariance").fit(data),
        lambda: make_pipeline(PCA(solver="covariance")).fit_transform(data),
        lambda: PCA().partial_fit(data).components_,
        lambda: PCA(1).fit(data[:, [0, 0]]).score(data[:, :2]),
    ):
        with pytest.warns((fewdims.AccuracyWarning, RuntimeWarning)) as caught:
            call()
        assert (caught[0].filename, caught[0].lineno) == (__file__, call.__code__.co_firstlineno)
