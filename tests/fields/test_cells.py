"""AnnData, Zarr and 10x data, against NumPy doing what scanpy documents."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import fewdims
from fewdims import FewdimsError
from fewdims.cli import main

anndata, h5py = pytest.importorskip("anndata"), pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:The 'future.infer_string' option", "ignore:Writing zarr v2")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with anndata.settings.override(allow_write_nullable_strings=True):
        yield


def drawn(n=120, d=60):
    rng = np.random.default_rng(0)
    return rng.poisson(np.exp(rng.normal(-1, 1, (6, d)))[rng.integers(6, size=n)]).astype(np.float32)


def annotated(matrix):
    n, d = matrix.shape
    obs = pd.DataFrame({"batch": np.arange(n) % 2}, index=[f"cell{at}" for at in range(n)])
    var = pd.DataFrame({"highly_variable": np.arange(d) % 3 > 0}, index=[f"gene{at}" for at in range(d)])
    return anndata.AnnData(matrix, obs, var)


def assert_holds_the_pca(data, rows, mask, keys=("X_pca", "PCs", "pca")):
    scores, loadings, about = data.obsm[keys[0]], data.varm[keys[1]], data.uns[keys[2]]
    rows, count = rows - rows.mean(axis=0, dtype=float), scores.shape[1]
    _, sigma, axes = np.linalg.svd(rows, full_matrices=False)
    axes = axes[:count] * np.sign(axes[np.arange(count), np.abs(axes[:count]).argmax(axis=1)])[:, None]
    assert_allclose(about["variance"], sigma[:count] ** 2 / (len(rows) - 1), rtol=2e-5)
    assert_allclose(about["variance_ratio"], sigma[:count] ** 2 / (sigma**2).sum(), rtol=2e-5)
    assert_allclose(loadings[mask], axes.T, atol=2e-3)
    assert not loadings[~mask].any()
    assert_allclose(scores, rows @ loadings[mask], atol=1e-3)


def as_scanpy_prepares(counts, mask):
    totals = counts.sum(axis=1, keepdims=True, dtype=float)
    logs = np.log1p(counts / totals * np.median(totals))[:, mask]
    return np.clip((logs - logs.mean(axis=0)) / logs.std(axis=0, ddof=1), -3, 3)


RECIPE = {"prepare": ("total", "log1p"), "scale": True, "clip": 3}


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_pca_writes_what_scanpy_would(kind):
    counts = drawn()
    data = annotated(kind(counts))
    mask = data.var["highly_variable"].to_numpy()
    assert fewdims.pp.pca(data, 4) is None
    assert_holds_the_pca(data, counts[:, mask], mask)
    assert data.uns["pca"]["params"] == {
        "zero_center": True,
        "use_highly_variable": True,
        "mask_var": "highly_variable",
    }
    fewdims.pp.pca(data, 4, **RECIPE)
    assert_holds_the_pca(data, as_scanpy_prepares(counts, mask), mask)
    assert_array_equal(sparse.csr_array(data.X).toarray(), counts)
    data.write_h5ad("can_be_saved.h5ad")


def test_the_arguments_of_scanpy():
    counts = drawn()
    data, mask = annotated(counts), np.arange(60) < 20
    data.layers["roots"] = np.sqrt(counts)
    copy = fewdims.pp.pca(data, 3, layer="roots", mask_var=mask, key_added="mine", copy=True, random_state=1)
    assert_holds_the_pca(copy, np.sqrt(counts)[:, mask], mask, ["mine"] * 3)
    assert [*data.obsm, *data.varm, *data.uns] == []
    assert fewdims.pp.pca(data, mask_var=None, copy=True).obsm["X_pca"].shape == (120, 50)
    assert fewdims.pp.pca(data, copy=True).obsm["X_pca"].shape == (120, 39)
    assert_allclose(fewdims.pp.pca(counts, 3), fewdims.fit(counts, 3).transform(counts), atol=1e-5)
    for options, message in [
        ({"mask_var": "hv"}, "no column 'hv'"),
        ({"mask_var": mask[1:]}, "each of the 60 genes"),
        ({"mask_var": mask & False}, "False for every gene"),
        ({"layer": "raw"}, "no layer 'raw', only 'roots'"),
    ]:
        with pytest.raises(FewdimsError, match=message):
            fewdims.pp.pca(data, **options)


def test_fit_and_the_estimator_take_an_anndata_and_a_mask():
    counts = drawn()
    data = annotated(sparse.csr_matrix(counts))
    mask = data.var["highly_variable"]
    wanted = fewdims.fit(counts[:, mask], 3).singular_values
    for given in (data, counts):
        assert_allclose(fewdims.fit(given, 3, columns=mask).singular_values, wanted, rtol=1e-5)
        assert_allclose(fewdims.fit(given, 3, exclude=~mask).singular_values, wanted, rtol=1e-5)
    assert_allclose(fewdims.PCA(3).fit(data[:, mask]).singular_values_, wanted, rtol=1e-5)
    with pytest.raises(FewdimsError, match="the mask has 59 entries"):
        fewdims.fit(counts, columns=mask[1:])
    with pytest.raises(FewdimsError, match="is for AnnData"):
        fewdims.fit(counts, layer="counts")


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("shape", [(2500, 90), (90, 2400)])
def test_stored_matrices_give_the_same_in_pieces(kind, shape):
    counts = drawn(*shape)
    counts[0] += 1
    counts[1] = np.maximum(counts[1] - 1, 0)
    data = annotated(kind(counts))
    data.write_h5ad("a.h5ad")
    data.write_zarr("a.zarr")
    backed, mask = anndata.read_h5ad("a.h5ad", backed="r"), data.var["highly_variable"].to_numpy()
    wanted = fewdims.fit(counts, 3)
    for source in ("a.h5ad", "a.zarr", backed, backed.X):
        model = fewdims.fit(source, 3, memory="1MB")
        assert_allclose(model.singular_values, wanted.singular_values, rtol=2e-5)
    assert_allclose(model.transform("a.zarr", memory="1MB"), model.transform(counts), atol=1e-3)
    turned = fewdims.fit("a.h5ad", 3, transpose=True, memory="1MB")
    assert_allclose(turned.singular_values, fewdims.fit(counts.T, 3).singular_values, rtol=2e-5)
    weighted = fewdims.fit("a.h5ad", 3, weights="batch", solver="krylov", memory="1MB")
    assert_allclose(weighted.singular_values, fewdims.fit(counts[1::2], 3).singular_values, rtol=2e-5)
    fewdims.pp.pca(backed, 3, memory="1MB", **RECIPE)
    assert_holds_the_pca(backed, as_scanpy_prepares(counts, mask), mask)
    backed.file.close()


def test_a_backed_matrix_is_never_held_whole():
    matrix = sparse.vstack([sparse.csr_matrix(drawn(1000, 150))] * 40, format="csr")
    annotated(matrix).write_h5ad("a.h5ad")
    backed = anndata.read_h5ad("a.h5ad", backed="r")
    fewdims.pp.pca(backed, 2, memory="4MB", **RECIPE)  # imports what it needs
    tracemalloc.start()
    fewdims.pp.pca(backed, 2, memory="4MB", **RECIPE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    backed.file.close()
    assert peak < 8 * matrix.nnz / 4


def test_scores_replace_all_of_an_earlier_pca():
    counts = drawn()
    data = annotated(sparse.csr_matrix(counts))
    data.layers["roots"] = np.sqrt(counts)
    fewdims.pp.pca(data, 7)
    data.write_h5ad("a.h5ad")
    fit = "fit a.h5ad -k 3 --layer roots --columns gene5:gene24 --model m --scores"
    for line in (f"{fit} b.h5ad", "transform m a.h5ad --layer roots -o c.h5ad", f"{fit} b.csv"):
        assert main(line.split()) == 0
    mask = np.isin(np.arange(60), np.arange(5, 25))
    for name in ("b.h5ad", "c.h5ad"):
        assert_holds_the_pca(anndata.read_h5ad(name), np.sqrt(counts)[:, mask], mask)
    assert list(pd.read_csv("b.csv")) == ["row_name", "batch", "PC1", "PC2", "PC3"]


def write_tenx(counts, kinds):
    names, cells = (
        ["twin", "twin", *map(str, range(2, len(kinds)))],
        [f"AC{at}-1" for at in range(len(counts))],
    )
    matrix = sparse.csc_array(counts.T.astype(np.int32))
    with h5py.File("a.h5", "w") as file:
        arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        texts = {"barcodes": cells, "features/name": names, "features/feature_type": kinds}
        for name, values in (arrays | {name: np.array(text, "S") for name, text in texts.items()}).items():
            file[f"matrix/{name}"] = values
    Path("a").mkdir()
    io.mmwrite("a/GSM1_matrix.mtx", matrix)
    Path("a/GSM1_barcodes.tsv").write_text("\n".join(cells))
    lines = "".join(f"ENSG\t{name}\t{kind}\n" for name, kind in zip(names, kinds, strict=True))
    Path("a/GSM1_features.tsv.gz").write_bytes(gzip.compress(lines.encode()))


@pytest.mark.parametrize("path", ["a.h5", "a"])
def test_tenx_counts_have_cells_as_rows(path):
    counts = drawn()
    write_tenx(counts, ["Gene Expression"] * 50 + ["Antibody Capture"] * 10)
    analysis = fewdims.analyze(path, 3)
    assert_allclose(analysis.model.norms, fewdims.fit(counts[:, :50], 3).norms, rtol=1e-5)
    assert analysis.model.feature_names[:2] == ("twin", "twin.1")
    assert analysis.scores.index[1] == "AC1-1"
    antibodies = fewdims.fit(path, 3, layer="Antibody Capture")
    assert_allclose(antibodies.norms, fewdims.fit(counts[:, 50:], 3).norms, rtol=1e-5)


def test_the_layouts_before_version_3():
    counts = drawn()
    write_tenx(counts, ["Gene Expression"] * 60)
    Path("a/GSM1_features.tsv.gz").unlink()
    Path("a/GSM1_genes.tsv").write_text("".join(f"ENSG{at}\tgene{at}\n" for at in range(60)))
    with h5py.File("a.h5", "r+") as file:
        file.move("matrix/features/name", "matrix/gene_names")
        del file["matrix/features"]
        file.move("matrix", "hg19")
        file.copy("hg19", "mm10")
    with pytest.raises(FewdimsError, match="genomes 'hg19', 'mm10'"):
        fewdims.fit("a.h5")
    for model in (fewdims.fit("a", 3), fewdims.fit("a.h5", 3, layer="mm10")):
        assert_allclose(model.norms, fewdims.fit(counts, 3).norms, rtol=1e-5)


def test_damaged_tenx_counts_are_refused():
    write_tenx(drawn(), ["Gene Expression"] * 60)
    Path("a/GSM1_barcodes.tsv").write_text("AC0-1\n")
    with pytest.raises(FewdimsError, match="three files of one run"):
        fewdims.fit("a")
    with h5py.File("a.h5", "r+") as file:
        file["matrix/indices"][5] = 10**6
    with pytest.raises(FewdimsError, match="damaged"):
        fewdims.fit("a.h5")


def test_both_forms_of_real_counts_agree(shared):
    file, folder = (fewdims.fit(shared / "fields" / name, 5) for name in ("tenx.h5", "tenx_folder"))
    assert (file.n_samples, file.n_features, file.feature_names) == (1107, 507, folder.feature_names)
    assert_allclose(file.explained_variance, folder.explained_variance)


@pytest.mark.parametrize("prepare", [None, "sqrt"])
def test_a_model_reads_later_cells_from_its_own_layer(prepare):
    counts = drawn()
    data = annotated(np.log1p(counts))
    data.layers["counts"] = counts
    data.write_h5ad("a.h5ad")
    fewdims.fit("a.h5ad", 3, layer="counts", prepare=prepare).save("m.fewdims")
    model, rows = fewdims.load("m.fewdims"), np.sqrt(counts) if prepare else counts
    wanted = (rows - rows.mean(axis=0)) @ model.components.T
    for later in (data, "a.h5ad", counts):
        assert_allclose(model.transform(later), wanted, atol=1e-3)
    assert not main(["transform", "m.fewdims", "a.h5ad", "-o", "out.h5ad"])
    assert_allclose(anndata.read_h5ad("out.h5ad").obsm["X_pca"], wanted, atol=1e-3)
    with pytest.raises(FewdimsError, match="fitted on the layer 'counts'"):
        model.transform(annotated(counts))
    assert_allclose(model.transform(annotated(counts), layer="X"), wanted, atol=1e-3)
