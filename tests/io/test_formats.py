import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import fewdims
from fewdims import FewdimsError
from fewdims.io import ReadOptions, RowStream, read
from fewdims.io.chunking import gather

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 6)) @ RNG.normal(size=(6, 6)) + 50
NAMES = list("abcdef")


def write_arrow_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=700)


WRITERS = {
    "x.csv": lambda frame, path: frame.to_csv(path, index=False),
    "x.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "x.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=5000),
    "x.feather": lambda frame, path: frame.to_feather(path),
    "x.arrows": write_arrow_stream,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_streamed_fit_with_gaps_and_weights_equals_the_one_in_memory(tmp_path, name):
    values, weights = X.copy(), RNG.integers(1, 4, len(X))
    values[:2000, 5] = values[::97, 1] = np.nan
    WRITERS[name](
        pd.DataFrame(values, columns=NAMES).assign(w=weights, kind="x", none=np.nan), tmp_path / name
    )
    assert isinstance(read(tmp_path / name, ReadOptions(memory="1MB")).values, RowStream)
    expected = fewdims.fit(values, 3, weights=weights)
    model = fewdims.fit(tmp_path / name, 3, weights="w", memory="1MB")
    assert model.feature_names == tuple(NAMES)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-6)
    assert_allclose(model.transform(tmp_path / name, memory="1MB"), expected.transform(values), atol=1e-4)


@pytest.mark.parametrize("shape", [(12_000, 30), (40, 9000)])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_npy_file_on_disk(tmp_path, shape, transpose):
    values = RNG.normal(size=shape)
    np.save(tmp_path / "x.npy", values.T if transpose else values)
    model = fewdims.fit(tmp_path / "x.npy", 3, memory="1MB", transpose=transpose, exclude=[0])
    assert_allclose(
        model.singular_values, np.linalg.svd((values - values.mean(0))[:, 1:], compute_uv=False)[:3]
    )


def test_parquet_keeps_types_its_index_and_embeddings(tmp_path):
    vectors = X[:5].astype("f4")
    pd.DataFrame({"v": list(vectors), "text": "x"}, pd.Index([9, 3, 7, 1, 2], name="doc")).to_parquet(
        tmp_path / "x"
    )
    table = read(tmp_path / "x")
    assert table.values.dtype == "f4"
    assert_array_equal(table.values, vectors)
    assert (table.names[1], list(table.row_names)) == ("v[1]", [9, 3, 7, 1, 2])


def test_parquet_nulls_in_any_type(tmp_path):
    columns = {"i": pa.array([1, None, 3], pa.int8()), "b": [True, False, None], "f": [None, 0.5, 1.0]}
    pq.write_table(pa.table(columns), tmp_path / "x.parquet")
    assert_array_equal(
        read(tmp_path / "x.parquet").values, [[1, 1, np.nan], [np.nan, 0, 0.5], [3, np.nan, 1]]
    )


def test_sparse_files(tmp_path):
    matrix = sparse.random_array((30, 8), density=0.3, rng=0, format="csr")
    sparse.save_npz(tmp_path / "x.npz", matrix)
    io.mmwrite(tmp_path / "x.mtx", matrix)
    (tmp_path / "x.mtx.gz").write_bytes(gzip.compress((tmp_path / "x.mtx").read_bytes()))
    for name in ("x.npz", "x.mtx", "x.mtx.gz"):
        assert_array_equal(read(tmp_path / name).values.toarray(), matrix.toarray())
    assert read([tmp_path / "x.npz", tmp_path / "x.mtx"]).values.nnz == 2 * matrix.nnz


def test_npz_of_several_arrays(tmp_path):
    np.savez(tmp_path / "x.npz", train=X[:4], test=X[4:9], y=np.arange(4))
    with pytest.raises(FewdimsError, match="--sheet"):
        read(tmp_path / "x.npz")
    assert_array_equal(read(tmp_path / "x.npz", ReadOptions(sheet="test")).values, X[4:9])


def test_opendocument(tmp_path):
    rows = "".join(
        "<table:table-row>"
        + "".join(f'<table:table-cell office:value-type="float" office:value="{cell}"/>' for cell in row)
        + "</table:table-row>"
        for row in X[:4]
    )
    with zipfile.ZipFile(tmp_path / "x.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<d><table:table table:name="S">{rows}</table:table></d>')
    assert_array_equal(read(tmp_path / "x.ods").values, X[:4])


@pytest.mark.parametrize("memory", ["1MB", None])
def test_several_files_are_one_table(tmp_path, memory):
    frame = pd.DataFrame(X, columns=NAMES).assign(id=np.arange(len(X)))
    frame.loc[:99, "c"] = np.nan
    frame[:100].to_csv(tmp_path / "part2.csv", index=False)
    frame[100:][frame.columns[::-1]].assign(kind="x").to_parquet(tmp_path / "part10.parquet", index=False)
    for data in (tmp_path / "part*", tmp_path):
        table = read(data, ReadOptions(memory=memory))
        table = gather(table) if memory else table
        assert_array_equal(table.values, frame[list(table.names)])
        assert sorted(table.names) == NAMES
        assert list(table.labels["kind"][99:101]) == [None, "x"]
    frame.drop(columns="b")[:9].to_csv(tmp_path / "part3.csv", index=False)
    with pytest.raises(FewdimsError, match=r"part3\.csv lacks .* 'b'"):
        read(tmp_path / "part*")


def claim_huge_npy(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
        )


def market(kind, sizes):
    return lambda path: path.write_text(f"%%MatrixMarket matrix {kind} real general\n{sizes}\n1 1 1\n")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("x.npy", claim_huge_npy, "cut short"),
        ("x.npy", lambda path: np.save(path, np.array([[None]])), "pickled"),
        ("x.npy", lambda path: np.save(path, X[0]), "1-D"),
        ("x.mtx", market("coordinate", "99999999999 99999999999 1"), "claims"),
        ("x.mtx", market("coordinate", "9 9 99999999999"), "claims"),
        ("x.mtx", market("array", "999999 999999"), "claims"),
        (
            "x.npz",
            lambda p: np.savez(p, format="csr", shape=[1, 2], data=[1], indices=[7], indptr=[0, 1]),
            "sound",
        ),
        *(
            (f"x.{end}", lambda path: path.write_text("a,b"), "x\\.")
            for end in ("npy", "npz", "parquet", "xlsx", "mtx")
        ),
        ("x.sqlite", lambda path: path.write_text("1,2"), "CSV or Parquet"),
        ("x.csv", lambda path: None, "no file"),
    ],
)
def test_refusals(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(FewdimsError, match=message):
        read(tmp_path / name)


def test_a_parquet_row_group_too_large_to_open_at_once(tmp_path):
    frame = pd.DataFrame(np.tile(X, 4), columns=[f"v{at}" for at in range(24)])
    frame.assign(kind=pd.Categorical(["x", "y"] * 6000)).to_parquet(tmp_path / "x.parquet")
    table = gather(read(tmp_path / "x.parquet", ReadOptions(memory="1MB")))
    assert_array_equal(table.values, frame)
    assert list(table.labels["kind"][-2:]) == ["x", "y"]


@pytest.mark.parametrize("kind", ["array", "sparse", "npy", "parquet"])
def test_a_number_can_stand_for_a_gap_in_any_input(tmp_path, kind):
    values = np.tile(np.where(X > 52, -999.9, X), 4).astype("f4")
    np.save(tmp_path / "npy", values)
    pd.DataFrame(values).rename(columns=str).to_parquet(tmp_path / "parquet.parquet")
    data = {"array": values, "sparse": sparse.csc_array(values)}.get(kind, tmp_path / f"{kind}.{kind}")
    found = gather(read(data, ReadOptions(na=-999.9, memory="1MB"))).values
    assert_array_equal(found.toarray() if kind == "sparse" else found, np.where(values < 0, np.nan, values))
