"""The accuracy contract under default settings, on the kinds of input that break other methods."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_contract, contract_excess, planted, realistic, standardized
from random_cases import awkward_case

import fewdims
from fewdims.data import as_block
from fewdims.linalg.moments import measure
from fewdims.linalg.operator import Operator, Scaling
from fewdims.machine.arrays import Precision
from fewdims.solvers.contract import gram_noise

SHAPES = [(4000, 30), (30, 2000), (1500, 260)]
CAREFUL = ["auto", "svd", "krylov"]


@pytest.mark.parametrize("solver", CAREFUL)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float32, 3e5), (np.float64, 1.7e12)])
def test_a_mean_far_larger_than_the_spread(solver, shape, dtype, offset):
    data = (realistic(*shape) + offset).astype(dtype)
    model = fewdims.fit(data, 10, solver=solver)
    assert_contract(model, data)
    rows, unit = standardized(data)
    expected = unit * rows @ model.components.T.astype(float)
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    np.testing.assert_allclose(model.transform(data), expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("dtype", "base"), [(np.int64, 17 * 10**17), (np.int64, -(2**62)), (np.uint64, 2**63 + 5)]
)
@pytest.mark.parametrize("scale", [False, True])
def test_integers_too_long_for_float64(shape, dtype, base, scale):
    data = (50 * realistic(*shape) + 5000).astype(dtype) + dtype(base)
    data[:, 1] = base + 1
    assert_contract(fewdims.fit(data, 8, scale=scale), data, scale=scale)


def test_integers_that_span_their_whole_range():
    data = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, (700, 70))
    assert_contract(fewdims.fit(data), data)


def test_nanosecond_timestamps_beside_floats_in_a_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": rng.integers(0, 1000, 500), "x": 100 * rng.standard_normal(500)})
    near_zero = frame.to_numpy()
    frame["t"] += 17 * 10**17
    assert_contract(fewdims.fit(frame), near_zero)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "rows", [slice(1), slice(300), slice(-1, None), slice(-300, None), slice(None, None, 99)]
)
@pytest.mark.parametrize("distance", [1e3, 1e7])
def test_some_rows_far_from_the_rest(dtype, rows, distance):
    data = realistic(10_000, 50, dtype=dtype)
    data[rows] += distance
    assert_contract(fewdims.fit(data, 10), data)


@pytest.mark.parametrize("solver", CAREFUL)
def test_wide_data_with_one_row_far_larger_than_the_rest(solver):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = rng.standard_normal((10, 40))
        data[0] *= 10 ** rng.uniform(3, 5)
        assert_contract(fewdims.fit(data, 3, solver=solver), data)


def test_small_integers_with_rows_that_the_sample_misses():
    data = np.random.default_rng(0).integers(0, 4, (6000, 80), dtype=np.int32)
    data[[5, 4001], 3] = 5001, 2**25 + 1
    assert_contract(fewdims.fit(data), data)


@pytest.mark.parametrize("solver", ["auto", "krylov"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pure_noise(solver, dtype):
    data = np.random.default_rng(0).standard_normal((3000, 1500)).astype(dtype)
    assert_contract(fewdims.fit(data, 20, solver=solver), data)


@pytest.mark.parametrize("solver", ["auto", "krylov"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("leading", "count"),
    [
        (np.full(40, 5.0), 50),
        (np.full(70, 5.0), 30),
        (np.r_[9, 8, np.full(35, 5.0), np.full(20, 3.0)], 60),
        (5 + 1e-7 * np.arange(45), 50),
        (5 + 1e-3 * np.arange(45), 40),
        (np.r_[1.001, np.ones(499)], 3),
    ],
)
def test_many_equal_eigenvalues(solver, dtype, leading, count):
    data = planted(700, 500, np.r_[leading, np.linspace(2, 0.1, 500 - len(leading))]).astype(dtype)
    assert_contract(fewdims.fit(data, count, solver=solver), data)


@pytest.mark.parametrize("solver", CAREFUL)
@pytest.mark.parametrize("shape", [(2000, 40), (41, 2000), (1200, 450)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("condition", [1e3, 1e5, 1e8, 1e12, 1e16])
def test_ill_conditioned(solver, shape, dtype, condition):
    data = planted(*shape, np.geomspace(1, 1 / condition, 40)).astype(dtype)
    assert_contract(fewdims.fit(data, 40, solver=solver), data)


@pytest.mark.parametrize("shape", [(500, 20), (20, 500), (3000, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_in_wildly_different_units(shape, dtype):
    data = (realistic(*shape) * np.random.default_rng(0).permutation(np.logspace(-5, 6, shape[1]))).astype(
        dtype
    )
    model = fewdims.fit(data)
    assert_contract(model, data)


def test_different_units_need_no_second_pass():
    assert fewdims.fit(realistic(500, 20) * np.logspace(-3, 4, 20)).diagnostics.passes == 1


@pytest.mark.parametrize("solver", CAREFUL)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(400, 6), (20_000, 40)])
def test_a_column_repeated_in_other_units_whitens_to_zero(solver, dtype, scale, shape):
    data = realistic(*shape, dtype=dtype)
    data[:, -1] = 1.8 * data[:, 0] + 273.15
    model = fewdims.fit(data, scale=scale, whiten=True, solver=solver)
    assert_contract(model, data, scale=scale)
    scores = model.transform(data)
    assert not scores[:, -1].any()
    np.testing.assert_allclose(scores[:, :-1].std(axis=0, ddof=1, dtype=float), 1, rtol=1e-4)


@pytest.mark.parametrize("solver", [*CAREFUL, "covariance"])
@pytest.mark.parametrize("shape", [(300, 8), (8, 300)])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_columns(solver, shape, scale, dtype):
    data = realistic(*shape, dtype=dtype)
    data[:, [1, 4, 5]] = 0.1, 0, 7e20
    model = fewdims.fit(data, scale=scale, whiten=True, solver=solver)
    assert_contract(model, data, scale=scale)
    assert "'column 2', 'column 5', 'column 6'" in model.diagnostics.notes[0]
    assert not scale or (model.scale[[1, 4, 5]] == 1).all()
    scores, rank = model.transform(data), min(len(data) - 1, data.shape[1] - 3)
    assert not scores[:, rank:].any()
    np.testing.assert_allclose(scores[:, :rank].std(axis=0, ddof=1), 1, rtol=1e-4)


@pytest.mark.parametrize("solver", CAREFUL)
@pytest.mark.parametrize("shape", [(300, 8), (8, 300), (3000, 120)])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float64, 1e300), (np.float64, 1e160), (np.float64, 1e-160), (np.float64, 1e-300),
     (np.float64, 1e100),
     (np.float32, 1e30), (np.float32, 1e17), (np.float32, 1e-22), (np.float32, 1e-33)],
)  # fmt: skip
def test_values_whose_squares_overflow_or_underflow(solver, shape, center, dtype, size):
    plain = realistic(*shape)
    data = (plain * size).astype(dtype)
    model, expected = (fewdims.fit(x, 5, solver=solver, center=center, whiten=True) for x in (data, plain))
    assert_contract(model, data, center=center)
    np.testing.assert_allclose(model.explained_variance_ratio, expected.explained_variance_ratio, rtol=1e-4)
    np.testing.assert_allclose(model.transform(data), expected.transform(plain), atol=1e-2)


@pytest.mark.parametrize("solver", CAREFUL)
@pytest.mark.parametrize("shape", [(300, 6), (5, 6)])
def test_scaling_columns_of_every_size(solver, shape):
    plain = realistic(*shape)
    plain[:, 0] = np.linspace(-1, 1, len(plain))
    data = plain * [1e-200, 1e250, 1, 1e-290, 1e150, 1e-30]
    model = fewdims.fit(data, 4, scale=True, solver=solver)
    assert_contract(model, data, scale=True)
    np.testing.assert_allclose(
        model.transform(data), fewdims.fit(plain, 4, scale=True).transform(plain), atol=1e-9
    )


def test_very_wide():
    data = (
        np.random.default_rng(0).random((100, 200_000), np.float32)
        * np.geomspace(1, 0.1, 100, dtype="f")[:, None]
    )
    assert_contract(fewdims.fit(data, 10), data)


@pytest.mark.parametrize("shape", [(1500, 1100), (1100, 1500)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_more_components_than_the_rank(shape, dtype):
    data = planted(*shape, [5.0, 4, 3], offset=0.01).astype(dtype)
    model = fewdims.fit(data, 8, whiten=True)
    assert_contract(model, data)
    assert not model.transform(data)[:, 3:].any()


def random_case(seed):
    rng = np.random.default_rng(seed)
    n, d = (int(np.exp(rng.uniform(np.log(3), np.log(most)))) for most in (4000, 700))
    rank = min(n - 1, d)
    sigma = [
        np.ones(rank),
        np.arange(1.0, rank + 1) ** -rng.uniform(0.1, 3),
        np.geomspace(1, 10 ** -rng.uniform(1, 15), rank),
        10.0 ** -np.sort(rng.integers(0, 9, rank)),
        np.arange(rank) <= rng.integers(rank),
    ][seed % 5]
    data = planted(n, d, sigma * np.sqrt(n * d), seed) + rng.choice([0, 1, 30, 1e4]) * rng.random(d)
    if rng.random() < 0.3:
        data *= 10 ** rng.uniform(-3, 3, d)
    if rng.random() < 0.2:
        data = np.round(data / data.std(axis=0))
    if rng.random() < 0.3:
        data = data[np.argsort(data[:, 0])]
    options = {"scale": rng.random() < 0.3, "center": rng.random() < 0.85}
    if rng.random() < 0.25:
        options["weights"] = rng.integers(0, 4, n) + 2 * (np.arange(n) < 3)
    most = min(np.count_nonzero(options.get("weights", np.ones(n))), d)
    return (
        data.astype(rng.choice([np.float32, np.float64])),
        int(rng.choice([most, rng.integers(most) + 1])),
        options,
    )


@pytest.mark.parametrize("seed", range(150))
def test_random_spectra_shapes_and_options(seed):
    data, count, options = random_case(seed)
    assert_contract(fewdims.fit(data, count, **options), data, **options)
    assert_contract(fewdims.fit(data, min(count, 25), solver="krylov", **options), data, **options)


@pytest.mark.parametrize("solver", CAREFUL)
def test_random_outlying_rows_columns_and_cells(solver):
    for seed in range(150):
        data, count, options = awkward_case(seed)
        assert_contract(fewdims.fit(data, count, solver=solver, **options), data, **options)


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize("kind", ["smooth", "binary", "one-hot", "spiked", "skewed"])
def test_the_error_estimate_of_a_gram_matrix_is_calibrated(single, kind):
    rng = np.random.default_rng(0)
    base = realistic(20_000, 100)
    data = {
        "smooth": base,
        "binary": (base > 1) * 0.3,
        "one-hot": np.eye(100)[rng.integers(100, size=len(base))],
        "spiked": base + 30 * rng.standard_normal((len(base), 1)),
        "skewed": np.exp(base / 2),
    }[kind].astype(np.float32)
    precision = Precision.SINGLE if single else Precision.DOUBLE
    moments = measure(as_block(data), products=True, allowed=precision)
    gram = Operator(None, moments, Scaling()).gram(precision)
    values, vectors = np.linalg.eigh(gram.matrix)
    rows, unit = standardized(data)
    exact = np.square(unit * np.linalg.svd(rows, compute_uv=False))[::-1]
    # Errors in proportion to the eigenvalue itself, up to a quarter of the contract's, need no estimate.
    errors = np.abs(values - exact) - (5e-6 if single else 5e-10) * exact
    assert (errors <= gram_noise(gram, values[-1], vectors.T)).all()


def test_the_oracle_rejects_an_inexact_result():
    data = realistic(300, 20)
    nearly = fewdims.fit(data + 1e-5 * np.random.default_rng(1).standard_normal(data.shape), 5)
    assert contract_excess(nearly, data)["singular value"] > 1
