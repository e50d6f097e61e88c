import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from oracle import assert_contract, realistic
from scipy import sparse

import fewdims
from fewdims.data import dense
from fewdims.data import sparse as sparse_matrices
from fewdims.solvers.policy import SOLVERS


def thinned(n, d, share=0.1, dtype=np.float64):
    data = realistic(n, d, dtype=dtype) * (np.random.default_rng(1).random((n, d)) < share)
    data[::7], data[:, ::11] = 0, 0
    return data


@pytest.fixture(params=["scipy", "compiled"])
def kernels(request, monkeypatch):
    monkeypatch.setattr(sparse_matrices, "THREADED_CELLS", 50_000)
    if request.param == "compiled":
        monkeypatch.setattr(sparse_matrices, "COMPILED_FIT", 0)
        monkeypatch.setattr(sparse_matrices, "COMPILED_ONCE", 0)


@pytest.mark.parametrize(
    "kind", ["csr_array", "csr_matrix", "csc_array", "coo_matrix", "lil_array", "dok_array", "bsr_array"]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
def test_every_format(kind, dtype):
    data = thinned(90, 30).astype(dtype)
    matrix = getattr(sparse, kind)(data)
    fitted = fewdims.PCA(5).fit(matrix)
    assert_contract(fitted.model_, data)
    np.testing.assert_allclose(fitted.transform(matrix), fitted.transform(data), atol=1e-5)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(2500, 60), (70, 2500)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [False, True])
def test_dense_columns_with_large_offsets(solver, shape, dtype, scale):
    data = thinned(*shape, share=0.5, dtype=dtype)
    data[:, 3] = (1e5 if dtype == np.float32 else 1e12) + np.arange(len(data)) % 9
    data[:, 5] = 0.1
    weights = np.arange(len(data)) % 3 if scale else None
    matrix = sparse.csr_array(data)
    model = fewdims.fit(matrix, 20, solver=solver, scale=scale, weights=weights)
    assert_contract(model, data, scale=scale, weights=weights)
    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    np.testing.assert_allclose(model.transform(matrix), model.transform(data), atol=tolerance)
    np.testing.assert_allclose(
        model.reconstruction_error(matrix), model.reconstruction_error(data), rtol=tolerance
    )


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_duplicates_add_up_and_the_input_is_unchanged(index_type):
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(
        (rng.random(6000), rng.integers(40, size=6000), np.arange(0, 6001, 20)), (300, 40)
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    before = matrix.data.copy(), matrix.indices.copy()
    assert_contract(fewdims.fit(matrix, 5, scale=True, solver="krylov"), matrix.toarray(), scale=True)
    np.testing.assert_array_equal((matrix.data, matrix.indices), before)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("solver", ["covariance", "krylov"])
def test_long_float32_sums_of_one_value(solver):
    n, d = 200_000, 1000
    columns = np.random.default_rng(0).geometric(0.5, n) - 1
    matrix = sparse.csr_array((np.full(n, 0.3, np.float32), columns, np.arange(n + 1)), (n, d))
    counts = np.bincount(columns)
    exact = np.float32(0.3) * np.sqrt(
        np.linalg.eigvalsh(np.diag(counts) - np.outer(counts, counts) / n)[::-1][:4]
    )
    np.testing.assert_allclose(fewdims.fit(matrix, 4, solver=solver).singular_values, exact, rtol=1e-5)


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("solver", ["auto", "krylov"])
def test_extreme_sizes(size, solver):
    data = thinned(400, 300, 0.01) * size
    assert_contract(fewdims.fit(sparse.csr_array(data), 4, solver=solver), data)


def test_a_fraction_of_a_matrix_far_too_large_to_be_dense():
    n = 60_000
    strengths = sparse.diags_array(np.geomspace(1, 1e-3, n) * np.where(np.arange(n) < 5, 1e3, 1))
    matrix = sparse.random_array((n, n), density=1e-4, rng=0, format="csr") @ strengths
    tracemalloc.start()
    model = fewdims.fit(matrix, 0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.explained_variance_ratio[:-1].sum() <= 0.9 < model.explained_variance_ratio.sum()
    np.testing.assert_allclose(model.transform(matrix).var(axis=0, ddof=1), model.explained_variance)
    assert peak < 400e6


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1301, 1003), (1003, 1301)])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e6)])
def test_the_compiled_dense_kernel(monkeypatch, order, shape, dtype, offset):
    monkeypatch.setattr(dense, "COMPILED_BYTES", 0)
    data = np.asarray(realistic(*shape) + offset, dtype, order)
    options = {"scale": True, "weights": np.arange(len(data)) % 3}
    assert_contract(fewdims.fit(data, 5, solver="krylov", **options), data, **options)


def run(script, **environment):
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_small_job_loads_nothing_heavy():
    script = (
        "import sys, fewdims, numpy; fewdims.fit(numpy.eye(9)).transform(numpy.eye(9)); print(*sys.modules);"
        "import scipy.sparse; fewdims.fit(scipy.sparse.eye_array(300), 2, solver='krylov');"
        "print('llvmlite' in sys.modules)"
    )
    *modules, compiled = run(script)
    assert not {"scipy", "sklearn", "pandas", "polars", "llvmlite", "dask", "matplotlib"} & set(modules)
    assert compiled == "False"


@pytest.mark.parametrize("density", [0.01, 0.1, 0.3])
@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_small_sparse_matrix_and_its_dense_copy_agree_to_rounding(density, count):
    rng = np.random.default_rng(count)
    matrix = sparse.random_array((1000, 300), density=density, rng=rng).multiply(10 * rng.random(300))
    found, expected = fewdims.fit(matrix, count), fewdims.fit(matrix.toarray(), count)
    np.testing.assert_allclose(found.components, expected.components, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_arrays_in_the_other_byte_order(part, kernels):
    data = thinned(400, 300)
    matrix = sparse.csr_array(data)
    setattr(matrix, part, getattr(matrix, part).astype(getattr(matrix, part).dtype.newbyteorder()))
    assert_contract(fewdims.fit(matrix, 3, solver="krylov"), data)


def test_row_starts_that_go_back_are_refused():
    matrix = sparse.csr_array(thinned(400, 300))
    matrix.indptr[5] = 2**30
    with pytest.raises(fewdims.FewdimsError, match="damaged"):
        fewdims.fit(matrix, 3)
