"""Each step against its plain NumPy or SciPy definition, through every container."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import savgol_filter

import fewdims
from fewdims import FewdimsError

pytestmark = pytest.mark.filterwarnings("ignore:Not all can be undone")

BY_HAND = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "total": lambda x: x / x.sum(1, keepdims=True) * np.median(x.sum(1)),
    "clr": lambda x: np.log(x) - np.log(x).mean(1, keepdims=True),
    "snv": lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, ddof=1, keepdims=True),
    "derivative1": lambda x: savgol_filter(x, 11, 2, deriv=1),
    "derivative2:5": lambda x: savgol_filter(x, 5, 2, deriv=2),
}
CASES = [
    *({"prepare": [name]} for name in BY_HAND),
    {"scale": "pareto"},
    {"scale": "pareto", "clip": 0.4},
    {"clip": 2},
    {"top": 7},
    {"scale": True, "column_weights": "rising"},
    {"prepare": ["total", "log1p"], "top": 9, "scale": True, "clip": 1.5, "column_weights": "rising"},
    {"prepare": ["snv", "derivative1"], "top": 9},
]


def positive(n=80, d=40, seed=0):
    generator = np.random.default_rng(seed)
    signal = generator.normal(size=(n, 3)) @ generator.normal(size=(3, d)) / 3
    return np.exp(signal + generator.normal(size=(n, d)) / 4 + generator.normal(size=d) / 2)


def by_hand(x, prepare=(), top=None, scale=False, clip=None, column_weights=None):
    for name in prepare:
        x = BY_HAND[name](x)
    kept = np.sort(np.argsort(-x.var(0))[:top])
    x = x[:, kept]
    spread, p = x.std(0, ddof=1), x.mean(0) / 2
    divisor = (
        np.sqrt(2 * p * (1 - p))
        if scale == "binomial"
        else spread ** {False: 0, True: 1, "pareto": 0.5}[scale]
    )
    x = (x - x.mean(0)) / divisor
    x = x if clip is None else np.clip(x, -clip, clip)
    return (x - x.mean(0)) * (1 if column_weights is None else np.sqrt(column_weights[kept]))


def settled(options, width):
    return options | ({"column_weights": np.arange(width) / 3} if "column_weights" in options else {})


def assert_is_pca_of(model, scores, expected, tolerance=1e-9):
    left, sigma, _ = np.linalg.svd(expected, full_matrices=False)
    k = model.n_components
    assert_allclose(model.on_host().singular_values, sigma[:k], rtol=tolerance)
    assert_allclose(model.shares, sigma[:k] ** 2 / (sigma**2).sum(), rtol=10 * tolerance)
    assert_allclose(np.abs(np.asarray(scores)), np.abs(left * sigma)[:, :k], atol=1e3 * tolerance)


def held(x, container, folder):
    if container == "dask":
        return pytest.importorskip("dask.array").from_array(x, chunks=(30, 25))
    if container == "device":
        return pytest.importorskip("array_api_strict").asarray(x)
    if container == "disk":
        from fewdims.data import as_block
        from fewdims.data.disk import spool
        from fewdims.files import Table

        return Table(as_block(spool([x])))
    return {"array": np.array, "sparse": sparse.csc_array, "frame": pd.DataFrame}.get(container, np.array)(x)


@pytest.mark.parametrize("container", ["array", "frame", "sparse", "disk", "batches", "dask", "device"])
@pytest.mark.parametrize("options", CASES, ids=str)
def test_steps_match_their_definitions(options, container, tmp_path):
    x = positive()
    if not {"log", "clr"} & set(options.get("prepare", ())):
        x[x < 0.6] = 0
    options, data = settled(options, 40), held(x, container, tmp_path)
    model = fewdims.fit(iter(np.array_split(x, 3)) if container == "batches" else data, 3, **options)
    assert_is_pca_of(model, model.transform(data), by_hand(x, **options))


@pytest.mark.parametrize("solver", ["auto", "svd", "krylov"])
@pytest.mark.parametrize("options", [*CASES[3:7], CASES[-2] | {"top": 4500}], ids=str)
def test_tiles_narrower_than_a_row(options, solver):
    x = positive(70, 5000)
    options = settled(options, 5000)
    model = fewdims.fit(x, 2, solver=solver, **options)
    assert_is_pca_of(model, model.transform(x), by_hand(x, **options), 1e-8)


@pytest.mark.parametrize("options", CASES, ids=str)
def test_a_stored_model_prepares_new_rows_alike(options, tmp_path):
    x = positive()
    model = fewdims.fit(x, 3, **settled(options, 40))
    model.save(tmp_path / "m")
    for copy in (fewdims.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.transform(x[5:7]), model.transform(x)[5:7], atol=1e-12)
        assert_array_equal(copy.inverse_transform(np.eye(3)), model.inverse_transform(np.eye(3)))
        assert copy.summary() == model.summary()


@pytest.mark.parametrize("order", [1, 2])
def test_a_flat_stretch_of_a_spectrum_is_not_scaled_into_noise(order):
    x = positive()
    x[:, 20:] = x[:, [20]]  # a saturated detector
    slopes = savgol_filter(x, 5, 2, deriv=order)[:, :22]
    model = fewdims.fit(x, 3, prepare=f"derivative{order}:5", scale=True)
    assert_allclose(model.explained_variance, np.linalg.eigvalsh(np.corrcoef(slopes.T))[:-4:-1])


def test_a_column_without_weight_counts_as_a_constant_one():
    x = positive(d=5)
    weighted, constant = fewdims.PCA(2, column_weights=[0, 1, 1, 1, 1]).fit(x), x * [0, 1, 1, 1, 1]
    plain = fewdims.PCA(2).fit(constant)
    assert_allclose(weighted.score(x), plain.score(constant))
    assert_allclose(weighted.get_covariance(), plain.get_covariance(), atol=1e-12)


def test_prepared_rows_are_summed_in_integers_where_plain_ones_are():
    generator = np.random.default_rng(0)
    logs = generator.normal(size=(23_000, 4)) @ generator.normal(size=(4, 600))
    logs += generator.normal(size=logs.shape)
    model, plain = fewdims.fit(np.exp(logs), 3, prepare="log"), fewdims.fit(logs, 3)
    assert ("integers" in model.diagnostics.reason) == ("integers" in plain.diagnostics.reason)
    assert_allclose(model.explained_variance, np.linalg.eigvalsh(np.cov(logs.T))[:-4:-1], rtol=1e-9)


def test_float32_stays_float32():
    x = positive().astype(np.float32)
    model = fewdims.fit(x, 2, prepare="total,log1p,derivative1", clip=3, scale=True, top=20)
    assert model.components.dtype == model.transform(x).dtype == np.float32


def test_genotypes_with_gaps():
    generator = np.random.default_rng(1)
    x = generator.binomial(2, generator.uniform(0.1, 0.9, 300), (40, 300)).astype(float)
    x[generator.random(x.shape) < 0.02] = np.nan
    model = fewdims.fit(x, 3, scale="binomial", missing="mean")
    expected = by_hand(np.where(np.isnan(x), np.nanmean(x, 0), x), scale="binomial")
    assert_is_pca_of(model, model.transform(x), expected)
    with pytest.raises(FewdimsError, match="from 0 to 2"):
        fewdims.fit(x * 2, scale="binomial", missing="mean")


def test_whole_row_weights_are_repeated_rows():
    x, weights = positive(), np.arange(80) % 4
    options = {"prepare": "total", "top": 9, "scale": "pareto", "clip": 1}
    weighted, repeated = (
        fewdims.fit(x, 3, weights=weights, **options),
        fewdims.fit(x.repeat(weights, 0), 3, **options),
    )
    assert_allclose(weighted.transform(x), repeated.transform(x), atol=1e-9)


def test_neither_dense_nor_sparse_data_is_copied_whole():
    counts = sparse.random_array((20_000, 400), density=0.03, format="csr", rng=0)
    for data, prepare in ((positive(40_000, 200), "clr"), (counts, "log1p")):
        fewdims.fit(data[:500], 2, prepare=prepare, scale=True, clip=5)
        tracemalloc.start()
        fewdims.fit(data, 2, prepare=prepare, scale=True, clip=5)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * data.shape[0] * data.shape[1] / 2


@pytest.mark.parametrize(
    ("options", "undone"),
    [
        ({"prepare": "sqrt,log1p,log", "scale": "pareto", "column_weights": np.arange(1, 41)}, lambda x: x),
        ({"prepare": "total,log1p"}, BY_HAND["total"]),
        ({"prepare": "clr"}, lambda x: x / x.sum(1, keepdims=True)),
        ({"prepare": "log,snv"}, lambda x: BY_HAND["snv"](np.log(x))),
    ],
)
def test_inverse_undoes_what_it_can_and_says_so(options, undone):
    x = positive()
    model = fewdims.fit(x, **options)
    with warnings.catch_warnings(record=True, action="always") as said:
        assert_allclose(model.inverse_transform(model.transform(x)), undone(x), atol=1e-9)
    assert len(said) == ("scale" not in options)


def test_columns_that_take_no_part_come_back_as_their_means():
    x = positive(d=4) * [1, 1e-3, 1, 1]
    model = fewdims.fit(x, top=3, column_weights=[1, 1, 0, 2])
    expected = np.where([True, False, False, True], x, x.mean(0))
    assert_allclose(model.inverse_transform(model.transform(x)), expected, atol=1e-12)
    assert model.feature_names == ("column 1", "column 3", "column 4")
    assert_allclose(model.reconstruction_error(x), 0, atol=1e-20)
    assert not model.diagnostics.notes


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, sparse.csr_array])
def test_gaps_are_filled_in_the_units_of_the_data(kind):
    x = positive()
    x[3, 5] = x[9, 0] = np.nan
    filled = fewdims.fit(kind(x), 3, prepare="log").impute(kind(x))
    filled = filled.toarray() if sparse.issparse(filled) else np.asarray(filled)
    assert_allclose(filled, np.exp(fewdims.fit(np.log(x), 3).impute(np.log(x))), rtol=1e-7)
    assert_array_equal(filled[~np.isnan(x)], x[~np.isnan(x)])


def test_steps_on_whole_rows_refuse_gaps_or_drop_their_rows():
    x = positive()
    x[3, 5] = np.nan
    with pytest.raises(FewdimsError, match="Row 4, column 6, is missing, and total needs whole rows"):
        fewdims.fit(x, prepare="total")
    for name in ("total", "clr", "snv", "derivative1"):
        model = fewdims.fit(x, 2, prepare=name, missing="drop")
        scores = model.transform(x)
        assert np.isnan(scores[3]).all()
        assert_is_pca_of(model, np.delete(scores, 3, 0), by_hand(np.delete(x, 3, 0), [name]))


@pytest.mark.parametrize("container", ["frame", "sparse", "batches"])
@pytest.mark.parametrize(
    ("step", "cells", "value", "message"),
    [
        ("log", 2, 0, "Row 71, column 3, holds 0"),
        ("clr", 2, 0, "Row 71, column 3, holds 0"),
        ("sqrt", 2, -4, "Row 71, column 3, holds -4"),
        ("total", slice(None), 0, "Row 71 adds up to 0"),
        ("snv", slice(None), 0.1, "Row 71 holds one value"),
        ("snv", 2, np.inf, "Row 71, column 3, is infinite"),
    ],
)
def test_errors_name_the_place(step, cells, value, message, container, tmp_path):
    x = positive()
    x[70, cells] = value
    with pytest.raises(FewdimsError, match=message):
        fewdims.fit(
            iter(np.array_split(x, 3)) if container == "batches" else held(x, container, tmp_path),
            prepare=step,
        )


@pytest.mark.parametrize(
    "options",
    [
        {"prepare": "ln"},
        {"prepare": "derivative1:4"},
        {"prepare": "derivative1:41"},
        {"scale": "range"},
        {"clip": 0},
        {"top": 0.5},
        {"column_weights": [1, 2]},
        {"column_weights": [-1] * 40},
        {"column_weights": [0] * 40},
        {"column_weights": {"absent": 2}},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(FewdimsError, match=next(iter(options))):
        fewdims.fit(positive(), **options)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_clipping_hides_no_infinity(kind):
    x = positive()
    model = fewdims.fit(x, 2, clip=2)
    x[4, 1] = np.inf
    with pytest.raises(FewdimsError, match="infinity at row 5"):
        model.transform(kind(x))


@pytest.mark.parametrize("container", ["array", "frame", "sparse", "disk", "batches", "dask", "device"])
@pytest.mark.parametrize("options", [{"clip": 1.5}, {"clip": 0.3, "scale": True}], ids=str)
def test_bounds_that_float32_cannot_hold(options, container, tmp_path):
    x = (5e7 + 100 * positive()).astype(np.float32)  # cells 4 apart
    data, batches = held(x, container, tmp_path), lambda: iter(np.array_split(x, 3))
    model = fewdims.fit(batches() if container == "batches" else data, 3, **options)
    scores = model.transform(batches() if container == "batches" else data)
    assert_is_pca_of(model, scores, by_hand(x.astype(float), **options), 1e-6)


def test_ordinary_bounds_keep_float32():
    x = positive().astype(np.float32)
    assert fewdims.fit(x, 2, scale=True, clip=3).transform(x).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("options", [{}, {"clip": 2}, {"center": False}, {"robust": True}], ids=str)
@pytest.mark.parametrize("step", ["log", "clr", "snv"])
def test_a_column_that_a_step_leaves_at_0_is_not_scaled_into_noise(step, options, dtype):
    x = (positive(d=6) * (1 if step == "snv" else 1e4)).astype(dtype)
    last = {
        "log": (x / x.sum(1, keepdims=True)).sum(1),
        "clr": np.exp(np.log(x.astype(float)).mean(1)),
        "snv": x.mean(1),
    }[step]
    x = np.column_stack([x, last.astype(dtype)])
    exact = BY_HAND[step](x.astype(float))
    exact[:, -1] = 0
    model = fewdims.fit(x, 3, prepare=step, scale=True, **options)
    expected = fewdims.fit(exact, 3, scale=True, **options)
    assert model.diagnostics.left_out == expected.diagnostics.left_out
    assert_allclose(model.shares, expected.shares, rtol=1e-4)
    assert_allclose(model.components[:, -1], 0, atol=1e-5)


def test_a_faint_column_near_1_still_counts_after_log():
    x = positive(d=6)
    x[:, -1] = 1 + 1e-12 * x[:, -1]
    model = fewdims.fit(x, 3, prepare="log", scale=True)
    assert_is_pca_of(model, model.transform(x), by_hand(x, ["log"], scale=True))
