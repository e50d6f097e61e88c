"""The Gram matrix in 16-bit integers: the kernel at every lane width, its error model, and the contract."""

import dask.array as da
import numpy as np
import pytest
from oracle import assert_contract, planted, realistic
from random_cases import always_integers, awkward_case
from scipy import sparse

import fewdims
from fewdims.data import dense, tiles
from fewdims.data import sparse as sparse_matrices
from fewdims.machine import integer_gram, jit
from fewdims.machine.integer_gram import IntegerGram
from fewdims.solvers import policy

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["avx512", "avx2", "sse"])
def lanes(request, monkeypatch):
    """This machine, as if it lacked its wider instructions."""
    lacking = {"avx512": (), "avx2": ("avx512", "avx10", "evex"), "sse": ("avx", "evex", "fma", "f16c", "v")}
    allowed = frozenset(name for name in jit.features() if not name.startswith(lacking[request.param]))
    monkeypatch.setattr(jit, "features", lambda: allowed)


def summed(cells, shift, **options):
    gram = IntegerGram(cells.shape[1], shift, **options)
    gram.add(cells, np.zeros(len(cells)), np.ones(len(cells)), 0)
    return gram.result()


@pytest.mark.usefixtures("lanes")
@pytest.mark.parametrize(("dtype", "order"), [(np.uint8, "C"), (np.int8, "F"), (bool, "C"), (">i2", "C")])
def test_small_whole_numbers_are_summed_exactly(dtype, order):
    cells = np.asarray(RANDOM.integers(-128, 128, (1301, 75)).astype(dtype), order=order)[::-1]
    shift = np.arange(75.0)
    sums, gram, steps = summed(cells, shift, whole=True)
    np.testing.assert_array_equal(gram, (cells - shift).T @ (cells - shift))
    np.testing.assert_array_equal(sums, (cells - shift).sum(axis=0))
    assert not steps.any()


@pytest.mark.usefixtures("lanes")
@pytest.mark.parametrize("kind", ["smooth", "two values", "one row repeated", "huge cells"])
def test_rounding_is_noise_of_half_a_step_on_any_data(kind):
    cells = RANDOM.normal(size=(20_001, 45))
    if kind == "two values":
        cells = 0.3 * (np.arange(20_001)[:, None] // np.arange(1, 46) % 2)
    elif kind == "one row repeated":
        cells[:] = cells[0]
    elif kind == "huge cells":
        cells[7] = 1e9
    _, gram, steps = summed(cells, np.zeros(45), whole=False)
    exact = cells.T @ cells
    deviations = np.outer(steps / 2, np.sqrt(exact.diagonal()))
    assert np.abs((gram - exact) / np.hypot(deviations, deviations.T)).max() < 4.5
    np.testing.assert_allclose(gram.diagonal(), exact.diagonal(), rtol=1e-12)


@pytest.mark.usefixtures("lanes")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_other_kernels_at_every_lane_width(monkeypatch, dtype):
    monkeypatch.setattr(dense, "COMPILED_BYTES", 0)
    monkeypatch.setattr(sparse_matrices, "COMPILED_FIT", 0)
    data = realistic(301, 1003, dtype=dtype) * (RANDOM.random((301, 1003)) < 0.3)
    for given in (data, sparse.csr_array(data)):
        assert_contract(fewdims.fit(given, 5, solver="krylov"), data)


def strained(kind, n, d):
    data = realistic(n, d)
    match kind:
        case "heavy tails":
            data *= np.abs(RANDOM.standard_t(2.5, (n, 1)))
        case "few values":
            data = 0.3 * (data > 1)
        case "a huge cell":
            data[n // 2, 3] = 1e6
        case "close at the cut":
            data = planted(n, d, np.r_[9, 8, 5 + 1e-6 * np.arange(6), np.linspace(2, 1, 24)], offset=0.1)
        case "a cluster past the spare vectors":
            data = planted(n, d, np.r_[9, 8, 5 + 1e-5 * np.arange(30)], offset=0.1)
        case "copied columns":
            data[:, 3:] = data[:, :1]
    return data


KINDS = ["smooth", "heavy tails", "few values", "a huge cell", "close at the cut", "copied columns"]


@pytest.mark.parametrize("kind", [*KINDS, "a cluster past the spare vectors"])
@pytest.mark.parametrize("shape", [(32_000, 40), (40, 32_000)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_contract_holds(kind, shape, dtype):
    data = strained(kind, *shape).astype(dtype)
    with always_integers():
        model = fewdims.fit(data, 4)
    assert_contract(model, data)
    assert "16-bit" in model.diagnostics.reason
    if kind in ("smooth", "few values"):
        assert "redone" not in model.diagnostics.reason


@pytest.mark.parametrize("by_lanczos", [False, True])
def test_noise_that_spreads_many_tied_eigenvalues_is_seen(by_lanczos, monkeypatch):
    monkeypatch.setattr(policy, "gram_budget", lambda *_: np.inf if by_lanczos else 0.0)
    whitened = planted(60_000, 100, np.full(100, 250.0)).astype(np.float32)
    with always_integers():
        assert_contract(fewdims.fit(whitened, 1), whitened)


def test_rounding_is_not_reported_as_the_variance_left_out():
    data = planted(32_000, 40, np.r_[np.linspace(300, 200, 6), np.full(34, 0.1)]).astype(np.float32)
    with always_integers():
        model = fewdims.fit(data, 6)
    assert model.noise_variance == pytest.approx(0.1**2 / 31_999, rel=0.05)


@pytest.mark.parametrize("by_lanczos", [False, True])
def test_the_outlier_limit_is_that_of_the_exact_spectrum(by_lanczos, monkeypatch):
    monkeypatch.setattr(policy, "gram_budget", lambda *_: np.inf if by_lanczos else 0.0)
    data = realistic(32_000, 80)
    with always_integers():
        model = fewdims.fit(data, 4)
    assert model.spectrum is None
    limits = [each.outliers(data[:1])["spe_limit"][0] for each in (model, fewdims.fit(data, 4, solver="svd"))]
    assert limits[0] == pytest.approx(limits[1], rel=0.01)


def test_a_fraction_near_one_is_not_decided_by_rounding(monkeypatch):
    monkeypatch.setattr(policy, "repays_integers", lambda *_: True)
    data = planted(90_000, 40, np.linspace(300, 200, 6)).astype(np.float32)
    assert "16-bit" in fewdims.fit(data, 0.9).diagnostics.reason
    assert fewdims.fit(data, 0.9999999).n_components == 6


@pytest.mark.parametrize("seed", range(60))
def test_awkward_cases(seed):
    data, count, options = awkward_case(seed, shortest=32)
    with always_integers():
        assert_contract(fewdims.fit(data, count, **options), data, **options)


@pytest.mark.parametrize("kind", ["array", "file", "Dask", "repeated Dask blocks"])
def test_containers_with_weights_and_scaling(kind, tmp_path):
    data = realistic(36_000, 40, dtype=np.float32)
    if kind == "repeated Dask blocks":
        data = np.tile(data[:1000], (36, 1))
    np.save(tmp_path / "x.npy", data)
    given = {"array": data, "file": tmp_path / "x.npy"}.get(kind, da.from_array(data, (1000, 40)))
    options = {"scale": True, "weights": np.arange(36_000) % 2 + 1}
    with always_integers():
        model = fewdims.fit(given, 3, memory="2MB", **options)
    assert_contract(model, data, **options)
    assert "16-bit" in model.diagnostics.reason
    assert model.diagnostics.passes == 1


def test_a_gap_shows_in_the_sums():
    data = realistic(3000, 40)
    data[1234, 5] = np.nan
    with always_integers(), pytest.raises(fewdims.FewdimsError, match="row 1235, column 6"):
        fewdims.fit(data, 3, missing="error")


def test_batches_of_bytes_are_exact_and_no_rounded_sums_are_continued(monkeypatch):
    monkeypatch.setattr(tiles, "INTEGER_WORK", 0)
    monkeypatch.setattr(integer_gram, "is_fast", lambda: True)
    data = np.clip(12 * realistic(2000, 130) + 120, 0, 255).astype(np.uint8)
    assert_contract(fewdims.PCA().partial_fit(data[:1200]).partial_fit(data[1200:]).model_, data)
    with always_integers(), pytest.raises(fewdims.FewdimsError, match="kept no covariance"):
        fewdims.PCA(3).fit(data / 7).partial_fit(data / 7)
