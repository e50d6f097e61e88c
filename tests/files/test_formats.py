import gzip
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import fewdims
from fewdims import FewdimsError
from fewdims.cli import main
from fewdims.files import ReadOptions, RowStream, read
from fewdims.files.chunking import gather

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
    assert isinstance(read(tmp_path / name, ReadOptions(memory="1MB")).data, RowStream)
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


@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_matrix_market_as_fortran_writes_it(tmp_path, end):
    numbers = ["1.5D+02", "-2.5d-1", "+3.", "1.5+100", "2.0-101", "4E+00"]
    lines = ["%%MatrixMarket matrix array real general", "% D: made-up, 1,5", "3 2", *numbers]
    (tmp_path / "x.mtx").write_text("\n".join(lines) + end)
    assert_array_equal(read(tmp_path / "x.mtx").values.T.ravel(), [150, -0.25, 3, 1.5e100, 2e-101, 4])


@pytest.mark.parametrize(("field", "number"), [("real", "1,5"), ("real", "1.5x"), ("integer", "1.5")])
def test_matrix_market_numbers_are_not_read_in_part(tmp_path, field, number):
    (tmp_path / "x.mtx").write_text(
        f"%%MatrixMarket matrix coordinate {field} general\n2 2 1\n1 1 {number}\n"
    )
    with pytest.raises(FewdimsError, match=f"1 1 {number}"):
        read(tmp_path / "x.mtx")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(("kind", "short_rows"), [("int64", 0), ("uint64", 0), ("int64", 20_000)])
def test_long_parquet_keys_survive_a_null(tmp_path, monkeypatch, suffix, kind, short_rows):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(np, "longdouble", np.float64)  # as on Windows and Apple's processors
    top = int(np.iinfo(kind).max)
    keys = [7, None] * (short_rows // (200 if suffix == "xlsx" else 2)) + [top - 2, None, top - 1, top]
    a, b = RNG.normal(size=(2, len(keys)))
    pq.write_table(pa.table({"id": pa.array(keys, kind), "a": a, "b": b}), "x.parquet")
    assert main(["fit", "x.parquet", "-k", "1", "--scores", f"s.{suffix}", "--memory", "1MB"]) == 0
    if suffix == "parquet":
        assert pq.read_table("s.parquet")["id"].to_pylist() == keys
    else:
        written = (pd.read_csv if suffix == "csv" else pd.read_excel)(f"s.{suffix}", dtype=str)["id"]
        assert written.fillna("None").tolist() == list(map(str, keys))


DAMAGEABLE = WRITERS | {
    "x.npz": lambda frame, path: np.savez_compressed(path, frame.select_dtypes(float)),
    "x.mat": lambda frame, path: io.savemat(path, {"X": X[:40]}, do_compression=True),
    "x.zip": lambda frame, path: frame.to_csv(path, compression={"method": "zip", "archive_name": "x.csv"}),
    "x.xlsx": lambda frame, path: frame.to_excel(path),
    "x.dta": lambda frame, path: frame.to_stata(path),
}


@pytest.mark.parametrize("name", [name for name in DAMAGEABLE if name != "x.csv"])
def test_a_cut_file_is_refused_and_a_garbled_one_never_ends_in_a_traceback(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    DAMAGEABLE[name](pd.DataFrame(X[:40], columns=NAMES).assign(kind="text"), path)
    sound = np.fromfile(path, np.uint8)
    for share in (0.3, 0.6, 0.9):
        sound[: int(share * len(sound))].tofile(path)
        with pytest.raises(FewdimsError, match=name):
            read(path)
    for _ in range(15):
        np.where(rng.random(len(sound)) < 3 / len(sound), ~sound, sound).tofile(path)
        with suppress(FewdimsError):
            read(path)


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
