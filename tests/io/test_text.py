"""Files as people save them give the clean file's table, whether they are read whole or streamed."""

import bz2
import gzip
import io
import lzma
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fewdims
from fewdims import FewdimsError
from fewdims.io import ReadOptions, RowStream, chunks, read
from fewdims.io.chunking import gather
from fewdims.io.text import delimited

RNG = np.random.default_rng(0)
VALUES = np.column_stack(
    [RNG.normal(size=3000).round(2), RNG.integers(500, 90_000, 3000), RNG.uniform(0, 5000, 3000).round(1)]
)
NAMES = ("a", "b", "c")


def lines(values, sep=",", spell=repr, label="r{}"):
    rows = ([label.format(at), *map(spell, row)] for at, row in enumerate(values.tolist()))
    return [sep.join(row) for row in [["who", *NAMES], *rows]]


def text(rows, end="\n"):
    return end.join(rows) + end


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def inserted(rows, at, *extra):
    return [*rows[:at], *extra, *rows[at:]]


MESS = {
    "clean": lambda v: text(lines(v)),
    "semicolons": lambda v: text(lines(v, ";")),
    "tabs": lambda v: text(lines(v, "\t", label="r {}")),
    "bars": lambda v: text(lines(v, "|")),
    "aligned": lambda v: text(lines(v, " ", "{:>12}".format)),
    "aligned with quotes": lambda v: text(lines(v, " \t", label='"r {}"')),
    "space after comma": lambda v: text(lines(v, ", ")),
    "all quoted": lambda v: text(lines(v, spell='"{}"'.format, label='"r, ""{}"""')),
    "line breaks in labels": lambda v: text(lines(v, label='"r\n{}"')),
    "inch marks": lambda v: text(lines(v, label='{}" disk')),
    "windows": lambda v: text(lines(v), "\r\n"),
    "old mac": lambda v: text(lines(v), "\r"),
    "doubled returns": lambda v: text(lines(v), "\r\r\n"),
    "no last line end": lambda v: "\n".join(lines(v)),
    "sep line": lambda v: text(["sep=;", *lines(v, ";")]),
    "bom": lambda v: text(lines(v)).encode("utf-8-sig"),
    "utf-16": lambda v: text(lines(v, "\t", label="é{}"), "\r\n").encode("utf-16"),
    "latin-1": lambda v: text(lines(v, label="Größe {}")).encode("cp1252"),
    "gzip": lambda v: gzip.compress(text(lines(v)).encode()),
    "bzip2": lambda v: bz2.compress(text(lines(v)).encode()),
    "xz": lambda v: lzma.compress(text(lines(v)).encode()),
    "decimal commas": lambda v: text(lines(v, ";", lambda x: repr(x).replace(".", ","))),
    "thousands commas": lambda v: text(lines(v, spell='"{:,}"'.format)),
    "thousands points": lambda v: text(lines(v, ";", european)),
    "thousands spaces": lambda v: text(lines(v, ";", lambda x: european(x).replace(".", "\xa0"))),
    "currency and true minus": lambda v: text(lines(v, spell=lambda x: f"{x} €".replace("-", "−"))),
    "title": lambda v: text(["Survey of 2024,,,", ",,,", "Rows,3000,,", "", *lines(v)]),
    "comments": lambda v: text(["# made by: me, you", *inserted(lines(v), 20, "# 1, 2")]),
    "commented header": lambda v: "# " + text(lines(v, " ")),
    "group names": lambda v: text(["Details,Values,,", *lines(v)]),
    "units": lambda v: text(inserted(lines(v), 1, ",mm,kg,-")),
    "rule": lambda v: text(inserted(lines(v, " "), 1, "--- --- --- ---")),
    "footnotes": lambda v: text([*lines(v), "", "Source: a survey,,,", "* provisional, 2024"]),
    "totals": lambda v: text([*lines(v), "Total," + ",".join(map(str, v.sum(axis=0)))]),
    "empty rows": lambda v: text([*inserted(lines(v), 20, "", "  "), ",,,", ""]),
    "header again": lambda v: text(inserted(lines(v), 20, "who,a,b,c")),
    "trailing separators": lambda v: text(lines(v), ",\n"),
    "trailing separators in rows only": lambda v: text(lines(v), ",\n").replace(",\n", "\n", 1),
    "margin": lambda v: text("," + line for line in lines(v)),
    "header one short": lambda v: text(lines(v)).removeprefix("who,"),
    "empty named column": lambda v: text(lines(v), ",\n").replace(",\n", ",spare\n", 1),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Read text as a file. Its head is made small, so that a few thousand rows are streamed."""
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2048)
    monkeypatch.setattr(delimited, "_CAREFUL_BYTES", 4096)

    def load(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read(path, ReadOptions(memory="1MB", **options))
        return gather(table) if isinstance(table.values, RowStream) else table

    return load


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize("mess", MESS)
def test_mess_gives_the_clean_table(load, mess, n_rows):
    table = load(MESS[mess](VALUES[:n_rows]))
    assert table.names == NAMES
    assert_array_equal(table.values, VALUES[:n_rows])
    assert len(set(table.row_names)) == n_rows


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "NaN", "null", "?", ".", "-", "#N/A", " "])
@pytest.mark.parametrize("row", [1, 2000])
def test_spellings_of_a_gap(load, gap, row):
    rows, expected = lines(VALUES), VALUES.copy()
    rows[row], expected[row - 1] = f"x,1,{gap},3", [1, np.nan, 3]
    assert_array_equal(load(text(rows)).values, expected)


@pytest.mark.parametrize("row", [1, 25, 2000, 3000])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x,1,oops,3", "column 'b': 'oops' is not a number"),
        ("x,1,3", "3 cells, where the table has 4"),
        ("x,1,2,3,4", "5 cells, where the table has 4"),
        ('"x,1,2,3', "quote is never closed|cells"),
    ],
)
def test_a_bad_line_is_named(load, row, line, message):
    if row == 3000 and line.startswith('"'):
        row = 2999
    rows = lines(VALUES)
    rows[row] = line
    with pytest.raises(FewdimsError, match=f"line {row + 2:,}.*({message})"):
        load(text(["Title", *rows]))


def test_what_first_appears_late(load):
    rows = ["a;b;late;remark", *(f"{at};{at % 7};;" for at in range(9000)), "1,5;;2;café"]
    table = load(text([*rows, *rows[1:]]).encode("cp1252"))
    assert table.names == ("a", "b", "late")
    assert_array_equal(table.values[9000], [1.5, np.nan, 2])
    assert table.labels["remark"][9000] == "café"


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ("1.5,2\n3,4\n5,1\n", None, [1.5, 2]),
        ("1,2,3\n4,5,6\n7,8,9\n10,11,12\n", None, [1, 2, 3]),
        ("Ann,NA,NA\nBo,3,4\nCy,5,1\n", None, [np.nan, np.nan]),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", None, [5.1, 3.5]),
        ("x\n1\n2\n", ("x",), [1]),
        ("2001,2002\n3,4\n5,1\n", ("2001", "2002"), [3, 4]),
        ("Yield by year,in tonnes,\nx,2001,2002\ny,3,4\nz,5,1\n", ("2001", "2002"), [3, 4]),
        ("0,1\n.3,.4\n.5,.1\n", ("0", "1"), [0.3, 0.4]),
        (",0,1\n0,3,4\n1,5,1\n2,7,7\n", ("0", "1"), [3, 4]),
        ("400.5,402.5,404.5\n.1,.2,.4\n.3,.1,.2\n.2,.2,.1\n", ("400.5", "402.5", "404.5"), [0.1, 0.2, 0.4]),
        ("brix,400,402,404\n9,.1,.2,.4\n8,.3,.1,.2\n", ("brix", "400", "402", "404"), [9, 0.1, 0.2, 0.4]),
        ("sample,7,3\nA,1,2\nB,3,1\n", ("7", "3"), [1, 2]),
        ("born,died\n1901,1980\n1650,1690\n1500,1560\n", ("born", "died"), [1901, 1980]),
        ("Date,2024\nPoints,3\nx,y\n1,2\n3,5\n4,4\n", ("x", "y"), [1, 2]),
        ("#,name,a,b\n1,x,45,49\n2,y,60,62\n", ("a", "b"), [45, 49]),
        ("x,x,y\n1,2,3\n4,5,7\n", ("x", "x.1", "y"), [1, 2, 3]),
        ("a,b\n7,1.5,2\n9,3,4\n", ("a", "b"), [1.5, 2]),
        ("id,a,ok\n007,1,TRUE\n008,2,false\n", ("a", "ok"), [1, 1]),
        ("date,a,b\n20240101,1,2\n20240101,3,4\n", ("a", "b"), [1, 2]),
        ("ID,a\n1.25,1\n2.5,3\n", ("ID", "a"), [1.25, 1]),
        ("a,b\n1e3,1.5D+02\n12,１．５\n", ("a", "b"), [1000, 150]),
    ],
)
def test_headers_and_variables(load, content, names, first):
    table = load(content)
    assert table.names == names
    assert_array_equal(table.values[0], first)


def test_labels_are_kept_as_written(load):
    table = load("id,when,land,a,b\n007,2024-01-31,NA,1,2\n008,2024-02-01,FR,,\n009,2024-02-02,FR,3,4\n")
    assert table.set_aside == {"id": "identifier", "when": "dates or times", "land": "text"}
    assert list(table.row_names) == ["007", "008", "009"]
    assert list(table.labels["land"]) == ["NA", "FR", "FR"]
    assert_array_equal(table.values, [[1, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize("name", ["Total", "Max"])
def test_a_row_that_is_only_named_like_a_summary_is_data(load, name):
    assert len(load(f"who,a,b\nBP,10,20\nEni,30,45\nShell,7,1\n{name},3,4\n").values) == 4


def test_a_column_that_is_mostly_one_word_is_not_silently_a_label(load):
    content = "a,b\n" + "".join(f"{at},{'ND' if at % 4 else at / 8}\n" for at in range(40))
    with pytest.raises(FewdimsError, match="line 3, column 'b': 'ND'"):
        load(content)
    assert np.isnan(load(content, na="ND").values).sum() == 30


@pytest.mark.parametrize("mark", ".,")
def test_an_ambiguous_mark_needs_the_option(load, mark):
    content = f"a;b\n1{mark}234;5\n2{mark}500;7\n"
    with pytest.raises(FewdimsError, match="--decimal"):
        load(content)
    assert load(content, decimal=mark).values[0, 0] == 1.234
    assert load(content, decimal=".,".replace(mark, "")).values[0, 0] == 1234


def test_options(load):
    assert load("7,3\n1,2\n3,1\n", header=True).names == ("7", "3")
    assert len(load("2001,2002\n1,2\n3,1\n", header=False).values) == 3
    assert_array_equal(load("a:b\n1:-9.0\n3:1\n", sep=":", na=-9).values, [[1, np.nan], [3, 1]])
    assert load("рост,вес\n1,2\n3,1\n".encode("cp1251"), encoding="cp1251").names == ("рост", "вес")
    turned = load("gene,s1,s2,s3\ng1,1,2,3\ng2,4,5,7\ng3,0,0,1\n", transpose=True, exclude="g3")
    assert (turned.names, list(turned.row_names)) == (("g1", "g2"), ["s1", "s2", "s3"])
    assert_array_equal(turned.values, [[1, 4], [2, 5], [3, 7]])


def test_weights_and_chosen_columns_stream(load):
    table = load(text(lines(VALUES)), weights="b", columns=["c", "a"])
    assert_array_equal(table.values, VALUES[:, [2, 0]])
    assert_array_equal(table.weights, VALUES[:, 1])


def test_a_streamed_fit_notes_what_it_skipped_at_the_foot(tmp_path):
    values = np.tile(VALUES, (9, 1))
    total = "Total," + ",".join(f"{total:.1f}" for total in values.sum(axis=0))
    (tmp_path / "t.csv").write_text(text([*lines(values), total]))
    model = fewdims.fit(tmp_path / "t.csv", memory="1MB")
    assert model.n_samples == 27_000
    assert model.diagnostics.notes == ("Skipped 1 row of totals or statistics below the table: 'Total'.",)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="no extended precision")
def test_large_integers_are_not_rounded(load):
    table = load("t,x\n" + "".join(f"{2**60 + at},{at / 4}\n" for at in range(3000)))
    assert_array_equal(table.values[:, 0] - 2**60, np.arange(3000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\n", "no table of numbers"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
        (RNG.bytes(3000), "not text"),
        ("1.5,oops\n2,3\n4,5\n", "line 1, column 'column 2': 'oops'"),
        ("a,b\n1,2\n3,4\noops,\n", "line 4, column 'a': 'oops'"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "line 3: 2 cells"),
        ("sepal length  sepal width\n1 2\n3 5\n", "4 names for 2 columns"),
        ("a,b\n1,5,2,5\n3,5,1,0\n", "2 names for 4 columns"),
    ],
    ids=range(11),
)
def test_refusals(load, content, message):
    with pytest.raises(FewdimsError, match=message):
        load(content)


def test_standard_input_can_be_read_twice(monkeypatch):
    values = np.tile(VALUES, (10, 1))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text(lines(values)).encode())))
    table = read("-", ReadOptions(memory="1MB"))
    assert isinstance(table.values, RowStream)
    for _ in range(2):
        assert_array_equal(np.concatenate([chunk.values for chunk in chunks(table)]), values)


def test_very_many_columns(load):
    values = RNG.normal(size=(20, 5000)).round(3)
    assert_array_equal(load(text(",".join(map(str, row)) for row in values)).values, values)


@pytest.mark.parametrize("seed", range(60))
def test_any_table_that_pandas_writes_comes_back(load, seed):
    import pandas as pd

    rng = np.random.default_rng(seed)
    shape = rng.choice([4, 12, 60, 900]), rng.integers(2, 9)
    values = (rng.normal(size=shape) * 10.0 ** rng.integers(-2, 5, shape[1])).round(rng.choice([2, 6]))
    values[2:, 1:][rng.random((shape[0] - 2, shape[1] - 1)) < rng.choice([0, 0.3])] = np.nan
    frame = pd.DataFrame(values, columns=[f"v {at}" for at in range(shape[1])])
    if rng.random() < 0.5:
        frame.insert(rng.integers(shape[1]), "kind", rng.choice(["x, y", "z;", "a b"], shape[0]))
    header = bool(rng.random() < 0.7)
    content = frame.to_csv(
        sep=rng.choice(list(",;\t")),
        decimal=rng.choice(list(".,")),
        na_rep=rng.choice(["", "NA"]),
        header=header,
        index=header and bool(rng.random() < 0.5),
    )
    assert_array_equal(load(content).values, values)
