"""The same answers on array-api-strict's second device, and on PyTorch and CuPy where they are present."""

from contextlib import suppress
from importlib import import_module

import array_api_strict
import numpy as np
import pytest
from array_api_compat import device
from oracle import assert_contract, assert_same_model, planted, realistic, with_gaps

import fewdims
from fewdims.machine.arrays import Device, to_host
from fewdims.solvers.policy import SOLVERS

PLACES = {"strict": lambda array: array_api_strict.asarray(array, device=array_api_strict.Device("device1"))}
torch = None
with suppress(ImportError):
    torch = import_module("torch")
    PLACES["torch"] = torch.tensor
    if torch.cuda.is_available():
        PLACES["cuda"] = lambda array: torch.tensor(array, device="cuda")
with suppress(ImportError):
    PLACES["cupy"] = import_module("cupy").asarray

needs_torch = pytest.mark.skipif(torch is None, reason="PyTorch is absent")


@pytest.fixture(params=PLACES)
def put(request):
    return PLACES[request.param]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(9000, 70), (40, 15_000), (700, 300), (150, 400), (9, 2)])
@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float32, 0), (np.float32, 1e4), (np.float64, 0), (np.int64, 2**60)]
)
def test_the_solver_grid(put, solver, shape, dtype, offset):
    data = (10 * realistic(*shape)).astype(dtype) + dtype(offset)
    there = put(data)
    model = fewdims.fit(there, 2, solver=solver)
    assert_contract(model, data)
    scores, host = model.transform(there), model.on_host()
    pairs = [
        (scores, host.transform(data)),
        (model.inverse_transform(scores), host.inverse_transform(to_host(scores))),
        (model.reconstruction_error(there), host.reconstruction_error(data)),
        (model.components, host.components),
        (model.mean, host.mean),
    ]
    for found, expected in pairs:
        assert (type(found), device(found), to_host(found).dtype) == (
            type(there),
            device(there),
            expected.dtype,
        )
        np.testing.assert_allclose(to_host(found), expected, atol=1e-5 * max(1, np.abs(expected).max()))
    assert np.array_equal(to_host(there), data)


@pytest.mark.parametrize("solver", ["auto", "krylov"])
@pytest.mark.parametrize("shape", [(500, 20), (21, 500)])
@pytest.mark.parametrize("size", [1, 1e200])
def test_ill_conditioned_and_extreme(put, solver, shape, size):
    data = planted(*shape, np.geomspace(1, 1e-12, 20)) * size
    assert_contract(fewdims.fit(put(data), 20, solver=solver), data)


def test_a_saved_model_is_tied_to_no_device(put, tmp_path):
    data = with_gaps(realistic(200, 9), 0.05)
    data[3] = np.nan
    there, expected = put(data), fewdims.fit(data, 3)
    fewdims.fit(there, 3).save(tmp_path / "m")
    loaded = fewdims.load(tmp_path / "m")
    assert isinstance(loaded.components, np.ndarray)
    for method in ("transform", "impute"):
        found = getattr(loaded, method)(there)
        assert device(found) == device(there)
        np.testing.assert_allclose(to_host(found), getattr(expected, method)(data), atol=1e-8)


def test_the_estimator(put):
    data, weights = realistic(300, 9), np.arange(300.0) % 3
    there, expected = put(data), fewdims.PCA(3, whiten=True).fit(data, sample_weight=weights)
    for method in ("fit", "partial_fit"):
        fitted = getattr(fewdims.PCA(3, whiten=True), method)(there, sample_weight=put(weights))
        assert_same_model(fitted.model_, expected.model_)
        results = [
            fitted.components_,
            fitted.transform(there),
            fitted.get_covariance(),
            fitted.score_samples(there),
        ]
        assert all(device(result) == device(there) for result in results)
        assert fitted.score(there) == pytest.approx(expected.score(data))


def test_the_device_is_awaited_no_more_often_for_more_rows(put, monkeypatch):
    fetched, get = [], Device.get
    monkeypatch.setattr(Device, "get", lambda self, array: fetched.append(array.shape) or get(self, array))
    counts = []
    for rows in (5000, 200_000):
        fetched.clear()
        fewdims.fit(put(realistic(rows, 20)), 2)
        counts.append(len(fetched))
        assert max(np.prod(shape) for shape in fetched) < 20 * 1000
    assert counts[0] == counts[1]


@needs_torch
@pytest.mark.parametrize("place", [name for name in ("torch", "cuda") if name in PLACES])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("mode", ["plain", "medium", "autocast"])
def test_half_precision_gradients_and_reduced_precision_modes(place, dtype, mode):
    tensor = PLACES[place](realistic(6000, 100)).to(getattr(torch, dtype)).requires_grad_()
    data = to_host(tensor)
    torch.set_float32_matmul_precision("medium" if mode == "medium" else "highest")
    try:
        with torch.autocast(tensor.device.type, enabled=mode == "autocast"):
            model = fewdims.fit(tensor, 10)
            scores = model.transform(tensor)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_contract(model, data)
    assert scores.dtype == torch.float32
    np.testing.assert_allclose(to_host(scores), model.transform(data), atol=1e-4)
