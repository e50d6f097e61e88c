"""Weights set the variances, and never count as more evidence than there are rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracle import realistic
from scipy import sparse

import fewdims

CONTAINERS = {
    "array": lambda data: data,
    "sparse": sparse.csr_array,
    "batches": lambda data: iter(np.array_split(data, [1, 3, 20])),
    "Dask": lambda data: da.from_array(data, (11, 7)),
}


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("shape", [(200, 6), (25, 60)])
@pytest.mark.parametrize("total", [1e-12, 1, 1.01, 200, 1e9])
def test_only_the_ratios_of_fractional_weights_matter(kind, shape, total):
    data, weights = realistic(*shape), np.random.default_rng(0).lognormal(size=shape[0])
    weights *= total / weights.sum()
    model = fewdims.fit(CONTAINERS[kind](data), 4, weights=weights)
    expected = np.cov(data.T, aweights=weights)
    np.testing.assert_allclose(model.explained_variance, np.linalg.eigvalsh(expected)[:-5:-1])
    np.testing.assert_allclose(fewdims.covariance(CONTAINERS[kind](data), weights=weights), expected)
    assert model.sample_size == pytest.approx(weights.sum() ** 2 / np.square(weights).sum())


def test_counts_make_the_sum_of_the_weights_the_sample_size():
    data, weights = realistic(90, 5), np.resize([0.5, 2, 3.5], 90)
    model = fewdims.fit(data, weights=weights, counts=True)
    expected = np.cov(data.T, aweights=weights, ddof=0) * 180 / 179
    np.testing.assert_allclose(model.explained_variance, np.linalg.eigvalsh(expected)[::-1])
    assert model.sample_size == 180


@pytest.mark.parametrize("rule", ["parallel", "mle", "gavish-donoho"])
@pytest.mark.parametrize("seed", range(5))
def test_population_weights_invent_no_components(rule, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(400, 2)) @ rng.normal(size=(2, 15)) + rng.normal(size=(400, 15))
    weights = rng.integers(5000, 15000, 400)
    assert fewdims.fit(data, rule, weights=weights).n_components == fewdims.fit(data, rule).n_components


def test_one_row_with_all_the_weight_is_refused():
    with pytest.raises(fewdims.FewdimsError, match="counts as 1 rows"):
        fewdims.fit(realistic(3, 2), weights=[1, 1e-14, 1e-14])


FRAME = pd.DataFrame(realistic(40, 4), [f"s{at}" for at in range(40)], list("abcd"))
WEIGHTS = pd.Series(np.random.default_rng(0).lognormal(size=40), FRAME.index)
FITS = {
    "fit": lambda data, weights: fewdims.fit(data, weights=weights),
    "analyze": lambda data, weights: fewdims.analyze(data, None, weights=weights).model,
    "Dask": lambda data, weights: fewdims.fit(dd.from_pandas(data, 3, sort=False), weights=weights),
}


def assert_weighted_rightly(model):
    expected = np.linalg.eigvalsh(np.cov(FRAME.T, aweights=WEIGHTS))[::-1]
    np.testing.assert_allclose(model.explained_variance, expected)


@pytest.mark.parametrize("how", FITS)
@pytest.mark.parametrize("index", [FRAME.index, range(40), range(500, 100, -10)], ids=["text", "0", "500"])
def test_a_series_of_weights_is_matched_by_name(how, index):
    assert_weighted_rightly(FITS[how](FRAME.set_axis(index), WEIGHTS.set_axis(index).sort_values()))


def test_a_series_of_weights_is_matched_to_the_names_in_a_file(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv")
    assert_weighted_rightly(fewdims.fit(tmp_path / "rows.csv", weights=WEIGHTS.sort_values()))


@pytest.mark.parametrize("how", FITS)
@pytest.mark.parametrize("index", [FRAME.index, range(100, 140)], ids=["text", "numbers"])
def test_weights_that_lack_a_name_are_refused(how, index):
    with pytest.raises(fewdims.FewdimsError, match="lacks 1 of their 40 names"):
        FITS[how](FRAME.set_axis(index), WEIGHTS.set_axis([7, *index[1:]]))


@pytest.mark.parametrize("how", FITS)
def test_the_row_numbers_of_joined_frames_are_no_names(how):
    joined, numbered = FRAME.set_axis([*range(25), *range(15)]), WEIGHTS.reset_index(drop=True)
    assert_weighted_rightly(FITS[how](joined, numbered))
    assert_weighted_rightly(FITS[how](joined, WEIGHTS.set_axis(joined.index)))
    with pytest.raises(fewdims.FewdimsError, match="their numbers repeat"):
        FITS[how](joined, numbered.sort_values())


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_estimator_matches_names_and_takes_row_numbers_by_position(method):
    def fitted(data, weights):
        return getattr(fewdims.PCA(), method)(data, sample_weight=weights).model_

    assert_weighted_rightly(fitted(FRAME, WEIGHTS.sort_values()))
    for numbers in (range(40), range(0, 80, 2)):  # the second as a search cuts them
        assert_weighted_rightly(fitted(FRAME.set_axis(range(39, -1, -1)), WEIGHTS.set_axis(numbers)))
    with pytest.raises(fewdims.FewdimsError, match="lacks 1 of their 40 names"):
        fitted(FRAME, WEIGHTS.rename({"s0": "other"}))


@pytest.mark.parametrize("how", FITS)
def test_the_default_index_beside_sorted_rows_is_ambiguous(how):
    rows, weights = FRAME.reset_index(drop=True).sort_values("a"), WEIGHTS.reset_index(drop=True)
    with pytest.raises(fewdims.FewdimsError, match="another order"):
        FITS[how](rows, weights)
    assert_weighted_rightly(FITS[how](rows, weights.loc[rows.index]))


def test_batches_take_weights_only_by_position():
    assert_weighted_rightly(fewdims.fit([FRAME[:9], FRAME[9:]], weights=WEIGHTS.reset_index(drop=True)))
    with pytest.raises(fewdims.FewdimsError, match="cannot be matched"):
        fewdims.fit([FRAME[:9], FRAME[9:]], weights=WEIGHTS.sort_values())
