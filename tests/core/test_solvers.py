import json

import numpy as np
import pandas as pd
import pytest
from oracle import assert_contract, planted, realistic
from scipy import sparse

import fewdims
from fewdims.linalg import lapack
from fewdims.machine import arrays, memory
from fewdims.solvers import krylov, policy
from fewdims.solvers.policy import SOLVERS

LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
}


def typed(data, dtype):
    if dtype is bool:
        return data > np.median(data)
    if np.dtype(dtype).kind in "iu":
        return np.clip(12 * data + 120, 0, 255).astype(dtype)
    return data.astype(dtype)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(2, 2), (9, 1), (200, 7), (12, 90), (40, 40), (1300, 230), (60, 6000)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8, np.int64])
def test_every_solver_agrees_with_the_svd(solver, shape, dtype):
    data = typed(realistic(*shape), dtype)
    count = max(1, min(shape) // 4)
    model = fewdims.fit(data, count, solver=solver)
    assert_contract(model, data)
    assert solver in ("auto", model.diagnostics.solver)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3000, 100), (30, 300)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, bool])
def test_memory_layout_makes_no_difference(solver, layout, shape, dtype):
    data = typed(realistic(*shape), dtype)
    laid_out = LAYOUTS[layout](data.copy())
    laid_out.setflags(write=False)
    assert_contract(fewdims.fit(laid_out, 5, solver=solver), data)
    assert np.array_equal(laid_out, data)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(80, 12), (12, 80)])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_all_components_under_every_option(solver, shape, center, scale, weighted):
    data = realistic(*shape)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(data)) if weighted else None
    options = {"center": center, "scale": scale, "ddof": int(weighted), "weights": weights}
    model = fewdims.fit(data, solver=solver, **options)
    assert model.n_components == 12
    assert_contract(model, data, **options)
    assert model.explained_variance_ratio.sum() == pytest.approx(1)


@pytest.mark.parametrize("solver", SOLVERS)
def test_usarrests_matches_r(shared, solver):
    reference = json.loads((shared / "reference.json").read_text())["usarrests"]
    frame = pd.read_csv(shared / "tables" / "USArrests.csv", index_col=0)
    model = fewdims.fit(frame, scale=True, solver=solver)
    axes = np.array(list(reference["axes"].values())).T
    signs = np.sign((axes * model.components).sum(axis=1))
    np.testing.assert_allclose(np.sqrt(model.explained_variance), reference["sdev"], rtol=1e-9)
    np.testing.assert_allclose(model.components * signs[:, None], axes, atol=1e-9)
    np.testing.assert_allclose(
        model.transform(frame)[:5] * signs, list(reference["scores"].values()), atol=1e-8
    )


@pytest.mark.parametrize("solver", ["covariance", "covariance_svd"])
def test_a_named_solver_says_when_it_misses_the_contract(solver):
    data = planted(300, 20, np.logspace(0, -9, 20))
    with pytest.warns(fewdims.AccuracyWarning, match="accuracy contract"):
        model = fewdims.fit(data, solver=solver)
    assert not model.diagnostics.meets_contract
    assert "accuracy contract" in " ".join(str(model).split())


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
@pytest.mark.parametrize(("retain", "power"), [("variance", 2), ("singular_values", 1)])
@pytest.mark.parametrize("fraction", [0.3, 0.9, 0.999])
def test_a_fraction_gives_the_fewest_components_that_exceed_it(solver, shape, retain, power, fraction):
    data = realistic(*shape)
    sizes = np.linalg.svd(data - data.mean(axis=0), compute_uv=False) ** power
    model = fewdims.fit(data, fraction, retain=retain, solver=solver)
    assert model.n_components == np.argmax(np.cumsum(sizes) > fraction * sizes.sum()) + 1
    assert_contract(model, data)


@pytest.mark.parametrize("solver", SOLVERS)
def test_signs_are_fixed_and_ties_go_to_the_first_entry(solver):
    data = np.random.default_rng(0).standard_normal((100, 2)) @ [[1, -0.8], [0, 0.6]]
    model = fewdims.fit(data, scale=True, solver=solver)
    np.testing.assert_allclose(model.components, np.array([[1, -1], [1, 1]]) / np.sqrt(2))


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_same_input_gives_the_same_bits(solver):
    data = realistic(3000, 220)
    first, second = (fewdims.fit(data, 8, solver=solver) for _ in range(2))
    assert first.components.tobytes() == second.components.tobytes()
    assert first.singular_values.tobytes() == second.singular_values.tobytes()


def test_auto_follows_the_shape_and_the_count():
    data = realistic(2500, 2000, dtype=np.float32)
    few, many = fewdims.fit(data, 3), fewdims.fit(data, 800)
    assert (few.diagnostics.solver, many.diagnostics.solver) == ("krylov", "covariance")
    assert "2,000 × 2,000" in few.diagnostics.reason
    np.testing.assert_allclose(few.singular_values, many.singular_values[:3], rtol=1e-5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(300, 100), (100, 300)])
def test_a_wide_symmetric_product_is_made_in_bands(monkeypatch, order, shape):
    """The whole product would crash OpenBLAS, though only at a size that takes gigabytes."""
    data, matmul, sides = np.asarray(realistic(*shape), order=order), np.matmul, []

    def spy(left, right, out):
        if np.shares_memory(left, right):
            sides.append(len(left))
        return matmul(left, right, out=out)

    monkeypatch.setattr(arrays, "WIDEST_SYMMETRIC", 34)
    monkeypatch.setattr(np, "matmul", spy)
    assert_contract(fewdims.fit(data, 5), data)
    assert max(sides) == 34


def fail(*_, **__):
    raise np.linalg.LinAlgError


@pytest.mark.parametrize("shape", [(60, 9), (9, 60)])
def test_an_svd_that_does_not_converge_is_redone_by_qr_iteration(monkeypatch, shape):
    data = realistic(*shape)
    with monkeypatch.context() as patch:
        patch.setattr(np.linalg, "svd", fail)
        model = fewdims.fit(data, solver="svd")
    assert_contract(model, data)


@pytest.mark.parametrize("gap", [0, 1e-14, 1e-11, 1e-8, 1e-5, 1e-2])
@pytest.mark.parametrize("count", [5, 200])
def test_some_eigenvectors_of_a_large_matrix_however_close_their_values(gap, count):
    data = planted(500, 420, np.r_[3, 2 + gap * np.arange(12, 0, -1), np.geomspace(1.9, 0.01, 407)])
    assert_contract(fewdims.fit(data, count, solver="covariance"), data)


def test_a_failure_of_lapack_is_raised():
    form = lapack.tridiagonalize(np.full((30, 30), np.nan))
    with pytest.raises(np.linalg.LinAlgError, match=r"dsterf failed with info = [1-9]"):
        lapack.eigenvalues(form)


def test_a_fraction_that_cannot_fit_is_refused_after_a_few_passes(monkeypatch):
    data = sparse.random_array((6000, 5000), density=0.004, format="csr", rng=0)
    monkeypatch.setattr(memory, "total", lambda: 2**29)
    with pytest.raises(fewdims.TooLargeError, match=r"Finding 1,\d{3} or more components"):
        fewdims.fit(data, 0.9)


def test_a_fraction_that_will_take_long_says_so_once_and_goes_on(monkeypatch):
    data = realistic(400, 300)
    monkeypatch.setattr(policy, "LONG_WORK", 0)
    with pytest.warns(UserWarning, match="at least") as caught:
        model = fewdims.fit(data, 0.97, solver="krylov")
    assert len(caught) == 1
    assert model.n_components == fewdims.fit(data, 0.97).n_components


@pytest.mark.parametrize(
    "sigma",
    [
        np.ones(300),
        np.linspace(2, 1, 300),
        np.arange(1.0, 301) ** -0.3,
        np.geomspace(1, 1e-2, 300),
        np.r_[np.full(120, 5.0), np.ones(180)],
        np.r_[9, 8, np.full(100, 5.0), np.full(198, 1.0)],
    ],
)
def test_the_count_foretold_for_a_fraction_is_never_too_high(monkeypatch, sigma):
    foretold = []
    monkeypatch.setattr(krylov, "check_basis_fits", lambda _, count, __: foretold.append(count))
    model = fewdims.fit(planted(400, 300, sigma), 0.985, solver="krylov")
    assert model.n_components / 3 < max(foretold) <= model.n_components
