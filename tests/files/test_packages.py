"""The files of other programs: SPSS, Stata, SAS, MATLAB, Weka and JSON, and those that are only named."""

import gzip
import json
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

from fewdims import FewdimsError
from fewdims.files import ReadOptions, read

X = np.random.default_rng(0).normal(size=(8, 3)).round(5)
FRAME = pd.DataFrame(X, columns=list("abc"))
AGREE = {1: "no", 2: "unsure", 3: "yes"}


@pytest.fixture
def readstat():
    return pytest.importorskip("pyreadstat")


@pytest.mark.parametrize("name", ["x.sav", "x.zsav", "x"])
def test_spss_labels_and_declared_gaps(tmp_path, readstat, name):
    survey = FRAME.assign(
        sex=[1, 2] * 4, q1=[1, 2, 3, 99] * 2, q2=[3, 3, 1, 2] * 2, age=[30, -1, -5, 41] * 2, mood=[1, 2] * 4
    )
    readstat.write_sav(
        survey,
        tmp_path / name,
        compress=name == "x.zsav",
        variable_value_labels={"sex": {1: "m", 2: "f"}, "q1": AGREE, "q2": AGREE, "mood": {1: "a", 2: "b"}},
        missing_ranges={"q1": [99], "age": [{"lo": -9, "hi": -1}]},
        variable_measure={"sex": "nominal", "mood": "ordinal"},
    )
    table = read(tmp_path / name)
    assert_array_equal(table.values, survey.drop(columns="sex").replace([99, -1, -5], np.nan))
    assert list(table.labels["sex"][:2]) == ["m", "f"]
    assert "'sex'" in table.notes[0]
    assert_array_equal(read(tmp_path / name, ReadOptions(columns="a,sex")).values, survey[["a", "sex"]])


def test_a_labelled_code_that_is_not_declared_missing_is_named(tmp_path, readstat):
    labels = {"q": {1: "low", 4: "high", 9: "Refused"}}
    readstat.write_sav(
        FRAME.assign(q=[1, 2, 3, 4, 9, 1, 2, 3]), tmp_path / "x.sav", variable_value_labels=labels
    )
    assert "q: 9 = Refused" in read(tmp_path / "x.sav").notes[0]


@pytest.mark.parametrize("version", [114, 118])
def test_stata_as_pandas_writes_it(tmp_path, readstat, version):
    frame = FRAME.assign(
        a=FRAME["a"].where(FRAME.index > 0),
        kind=pd.Categorical(["x", "y"] * 4),
        seen=pd.date_range("2024-01-01", periods=8),
    )
    frame.to_stata(tmp_path / "x.dta", write_index=False, version=version, convert_dates={"seen": "td"})
    table = read(tmp_path / "x.dta")
    assert_array_equal(table.values, frame[list("abc")])
    assert list(table.labels["kind"][:2]) == ["x", "y"]
    assert str(table.labels["seen"][1]).startswith("2024-01-02")


def test_statas_lettered_gaps(tmp_path, readstat):
    frame = FRAME.assign(c=["a", *X[1:, 2].tolist()])
    readstat.write_dta(frame, tmp_path / "x.dta", missing_user_values={"c": ["a"]})
    assert_array_equal(read(tmp_path / "x.dta").values[:, 2], [np.nan, *X[1:, 2]])


@pytest.mark.parametrize(("name", "writer"), [("x.xpt", "write_xport"), ("x.por", "write_por")])
def test_transport_files(tmp_path, readstat, name, writer):
    frame = FRAME.assign(b=FRAME["b"].where(FRAME.index != 2))
    getattr(readstat, writer)(frame.assign(who="x"), tmp_path / name)
    assert_allclose(read(tmp_path / name).values, frame, rtol=1e-12)


@pytest.mark.parametrize(
    ("variables", "sheet"),
    [
        ({"X": X, "y": np.arange(8), "title": "text"}, None),
        ({"X": X, "Y": 2 * X}, "X"),
        ({"data": {"X": X, "n": 8}}, None),
        ({"X": sparse.csc_array(X)}, None),
        (dict(zip("abc", X.T, strict=True)), None),
    ],
)
def test_matlab(tmp_path, variables, sheet):
    io.savemat(tmp_path / "x.mat", variables, do_compression=True)
    values = read(tmp_path / "x.mat", ReadOptions(sheet=sheet)).values
    assert_array_equal(values.toarray() if sparse.issparse(values) else values, X)


def test_matlab_as_hdf5(tmp_path):
    h5py, matrix = pytest.importorskip("h5py"), sparse.csc_array(X)
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["data/X"], file["title"] = X.T, np.full((4, 2), 65, "u2")
        file["S/data"], file["S/ir"], file["S/jc"] = (
            matrix.data,
            matrix.indices.astype("u8"),
            matrix.indptr.astype("u8"),
        )
        file["S"].attrs["MATLAB_sparse"] = len(X)
        for name, kind in {"data": "struct", "data/X": "double", "title": "char", "S": "double"}.items():
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with (tmp_path / "x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    assert_array_equal(read(tmp_path / "x.mat", ReadOptions(sheet="data.X")).values, X)
    assert_array_equal(read(tmp_path / "x.mat", ReadOptions(sheet="S")).values.toarray(), X)
    with pytest.raises(FewdimsError, match="not an array of numbers"):
        read(tmp_path / "x.mat", ReadOptions(sheet="title"))


ARFF = """% made up
@RELATION toy
@attribute 'petal length' REAL
@attribute\tcount\tinteger
@attribute kind {0,1}
@attribute seen date "yyyy-MM-dd"
@attribute remark string
@data
1.5,2.5,0,2024-01-01,'a, b'
% a comment
?,3,1,2024-01-02,é
{1 4, 2 1, 3 2024-01-03, 4 c}
"""


@pytest.mark.parametrize("name", ["x.arff", "x.txt"])
def test_arff(tmp_path, name):
    pytest.importorskip("arff")
    (tmp_path / name).write_text(ARFF, encoding="utf-8")
    table = read(tmp_path / name)
    assert table.names == ("petal length", "count")
    assert_array_equal(table.values, [[1.5, 2.5], [np.nan, 3], [0, 4]])
    assert list(table.labels["kind"]) == ["0", "1", "1"]
    assert list(table.labels["remark"]) == ["a, b", "é", "c"]


GAPPY = FRAME.assign(b=FRAME["b"].where(FRAME.index > 1))


@pytest.mark.parametrize(
    "text",
    [
        *(GAPPY.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "values")),
        GAPPY.to_json(orient="records", lines=True),
        GAPPY.set_axis(list("stuvwxyz")).to_json(),
        GAPPY.set_axis(list("stuvwxyz")).to_json(orient="split"),
        GAPPY.to_json(orient="table", index=False),
        json.dumps(GAPPY.to_dict("list"), indent=2),
        json.dumps([list(GAPPY), *GAPPY.to_numpy().tolist()]),
        json.dumps({"status": "ok", "answer": {"rows": GAPPY.to_dict("records")}}),
        json.dumps(GAPPY.astype(str).replace("nan", "N/A").to_dict("records")),
    ],
    ids=range(13),
)
@pytest.mark.parametrize("name", ["x.json", "x"])
def test_json_layouts(tmp_path, text, name):
    (tmp_path / name).write_text(text)
    assert_array_equal(read(tmp_path / name).values, GAPPY)


def test_json_lines_with_nesting_late_keys_and_long_keys(tmp_path):
    records = [
        {"id": 2**62 + 1, "at": {"x": 1}, "v": [0.5, 1], "tags": [1, 2], "code": "007"},
        {"id": None, "at": {"x": 2}, "late": 3, "v": [1.5, 2], "tags": [], "code": "008"},
    ]
    (tmp_path / "x.jsonl.gz").write_bytes(gzip.compress("\n\n".join(map(json.dumps, records)).encode()))
    table = read(tmp_path / "x.jsonl.gz")
    assert table.names == ("at.x", "v[0]", "v[1]", "late")
    assert_array_equal(table.values, [[1, 0.5, 1, np.nan], [2, 1.5, 2, 3]])
    assert (list(table.labels["id"]), list(table.labels["code"])) == ([2**62 + 1, None], ["007", "008"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "b": 2}\n{"a": 1, "b"\n', "line 3"),
        ('{"name": "settings", "size": 2}', "holds no table"),
        ("[[1, 2], [3]]", "row 2 has 1"),
        ('{"x": [[1, 2]], "y": [[3, 4]]}', "--sheet"),
        ("[" * 100_000, "not JSON"),
        ("[" + '{"a":' * 40 + "1" + "}" * 40 + "]", "nested"),
    ],
    ids=range(6),
)
def test_json_that_is_no_table(tmp_path, text, message):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(FewdimsError, match=message):
        read(tmp_path / "x.json")


def test_json_records_under_their_names(tmp_path):
    path = tmp_path / "x.json"
    path.write_text('{"Ann": {"a": 1, "b": 2, "town": "X"}, "Bo": {"a": 3, "b": 5, "town": "Y"}}')
    assert (read(path).names, list(read(path).row_names)) == (("a", "b"), ["Ann", "Bo"])
    path.write_text('{"Ann": {"a": 1, "b": 2}, "Bo": {"a": 3, "b": 5}}')
    assert "--transpose" in read(path).notes[0]
    assert_array_equal(read(path, ReadOptions(transpose=True)).values, [[1, 2], [3, 5]])
    path.write_text('{"Ann": {"a": 1, "b": 2}, "Ann": {"a": 3, "b": 5}}')
    with pytest.raises(FewdimsError, match="'Ann' more than once"):
        read(path)


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("t", connection)


NUMBERS = b"1\t2\t3\n4\t5\t7\n" * 9


@pytest.mark.parametrize(
    ("suffix", "content", "kind"),
    [
        (".vcf", b"##fileformat=VCFv4.2\n#CHROM\tPOS\tQUAL\n" + NUMBERS, "VCF"),
        (".vcf.gz", gzip.compress(b"##fileformat=VCFv4.2\n" + NUMBERS), "VCF"),
        (".nc", lambda path: io.netcdf_file(path, "w").close(), "NetCDF"),
        (".h5", b"\x89HDF\r\n\x1a\n", "HDF"),
        (".rds", gzip.compress(b"X\n\0\0\0\x03"), "R data"),
        (".pdf", b"%PDF-1.4\n" + NUMBERS, "PDF"),
        (".db", write_sqlite, "database"),
        (".pkl", pickle.dumps(X), "pickle"),
        (".html", b"<!DOCTYPE html>\n" + NUMBERS, "HTML"),
        (".asc", b"ncols 3\nnrows 18\ncellsize 1\n" + NUMBERS, "Esri"),
        (".svm", b"1 1:0.5 3:2\n0 1:1 2:4\n", "LIBSVM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("misnamed", [False, True])
def test_a_known_format_is_never_fitted_as_text(tmp_path, suffix, content, kind, misnamed):
    path = tmp_path / f"x{'.csv' if misnamed else suffix}"
    content(path) if callable(content) else path.write_bytes(content)
    with pytest.raises(FewdimsError) as refusal:
        read(path)
    assert kind in str(refusal.value).replace(str(path), "")


@pytest.mark.parametrize("period", ["tw", "tm", "tq", "th", "ty"])
def test_statas_periods_are_dates(tmp_path, readstat, period):
    when = pd.to_datetime(["1959-08-20", None, "2020-12-31", "2021-05-01"])
    frame = pd.DataFrame({"when": when, "a": [1.5, 2, 7, 3], "b": [4.5, 1, 0, 2]})
    frame.to_stata(path := tmp_path / "panel.dta", convert_dates={"when": period}, write_index=False)
    table = read(path)
    assert table.names == ("a", "b")
    assert_array_equal(table.labels["when"], pd.to_datetime(pd.read_stata(path)["when"]))
