import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import assert_contract, assert_same_model, planted, realistic, with_gaps
from scipy import sparse, stats
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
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
