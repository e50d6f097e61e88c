"""Files as people save them give the clean file's table, whether they are read whole or streamed."""

import bz2
import gzip
import io
import lzma
import shutil
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fewdims
from fewdims import FewdimsError
from fewdims.files import ReadOptions, RowStream, chunks, read
from fewdims.files.chunking import gather
from fewdims.files.names import as_text
from fewdims.files.text import delimited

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


def summary(values, title, statistic):
    return ",".join([title, *(f"{number:.2f}" for number in statistic(values, axis=0))])


def with_subtotals(values, size, title, *last):
    rows = lines(values)
    for end in range(len(values), 0, -size):
        rows.insert(end + 1, summary(values[end - size : end], title.format(end), np.sum))
    return text([*rows, *last])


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
    "end of file mark": lambda v: text(lines(v)) + "\x1a",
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
    "a unit of one": lambda v: text(inserted(lines(v), 1, ",kg,m,1")),
    "extremes": lambda v: text([*lines(v), summary(v, "Min", np.min), summary(v, "Max", np.max)]),
    "rule": lambda v: text(inserted(lines(v, " "), 1, "--- --- --- ---")),
    "footnotes": lambda v: text([*lines(v), "", "Source: a survey,,,", "* provisional, 2024"]),
    "totals": lambda v: text([*lines(v), "Total," + ",".join(map(str, v.sum(axis=0)))]),
    "empty rows": lambda v: text([*inserted(lines(v), 20, "", "  "), ",,,", ""]),
    "header again": lambda v: text(inserted(lines(v), 20, "who,a,b,c")),
    "trailing separators": lambda v: text(lines(v), ",\n"),
    "trailing separators in rows only": lambda v: text(lines(v), ",\n").replace(",\n", "\n", 1),
    "one unit": lambda v: text(inserted(lines(v), 1, ",,,$")),
    "codes below the names": lambda v: text(inserted(lines(v), 1, "Transform:,5,2,5")),
    "keys with numbers": lambda v: text(["Gain,1,2,4", "Offset,0.5,0.1,3", *lines(v)]),
    "keys below the names": lambda v: text(
        inserted(lines(v), 1, "Scale:,1,1,1", "Money:,NA,NA,NA", "t,x,y,z")
    ),
    "flags": lambda v: text(lines(v, "\t", lambda x: f"{x} {'pe'[x > 0] * (x < 900)}")),
    "stars": lambda v: text(lines(v, spell=lambda x: f"{x}{'*' * (x > 4000)}")),
    "units in cells": lambda v: text([lines(v)[0], *(f"{line} kg" for line in lines(v)[1:])]),
    "second table": lambda v: text([*lines(v), "", "By year", *lines(v[:20] * 2)]),
    "long second table": lambda v: text([*lines(v), ",,,", "By year,,,", *lines(v * 2)]),
    "second table of other names": lambda v: text([*lines(v), "", "x,y", *["1,2", "3,4"] * 4]),
    "second table of statistics": lambda v: text([*lines(v), "", "what,x,y,z", "Mean,1,2,3", "SD,1,1,1"]),
    "keys below": lambda v: text([*lines(v), "", "Gain,3", "Offset,4"]),
    "total and notes": lambda v: text([*lines(v), summary(v, "Total", np.sum), *["A note, too."] * 3000]),
    "statistics": lambda v: text([*lines(v), ",,,", summary(v, "Mean", np.mean), summary(v, "SD", np.std)]),
    "total first": lambda v: text(inserted(lines(v), 1, summary(v, "Total", np.sum))),
    "total in German": lambda v: text([*lines(v), summary(v, "Insgesamt", np.sum)]),
    "more statistics": lambda v: text(
        [*lines(v), summary(v, "Mean", np.mean), summary(v, "Std. Deviation", np.std), "CV (%),1,2,3"]
    ),
    "subtotals": lambda v: with_subtotals(v, 10, "Subtotal", summary(v, "Total", np.sum)),
    "groups that end in totals": lambda v: with_subtotals(v, len(v) // 3, "Total"),
    "named subtotals": lambda v: with_subtotals(v, len(v) // 2, "Total {}"),
    "subtotals of pairs": lambda v: with_subtotals(v, 2, "{} Total"),
    "margin of means": lambda v: text([*lines(v), summary(v, "All", np.mean)]),
    "gap below two header rows": lambda v: text([",x,x,x", *inserted(lines(v), 1, ",,,")]),
    "someone called Max": lambda v: text([*lines(v), summary(v, "Total", np.sum)]).replace(
        f"r{len(v) - 1},", "Max,"
    ),
    "a firm called Total": lambda v: text(lines(v)).replace("r0,", "Total,").replace("r20,", "Total SA,"),
    "total without a name": lambda v: text([*lines(v), summary(v, "", np.sum)]),
    "empty rows without end": lambda v: text([*lines(v), *[",,,"] * 20_000]),
    "pages": lambda v: text(["Survey", *inserted(lines(v), 20, "", "Survey", "who,a,b,c")]),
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
        return gather(table) if isinstance(table.data, RowStream) else table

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


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize("last", ["Total,1,2,3", "Average,0.9,100,2500", "Mean,1,2,3", "average"])
def test_only_true_totals_are_dropped(load, n_rows, last):
    rows = lines(VALUES[:n_rows])
    if last == "average":  # a group, which ends in a row that happens to be the mean
        rows[-n_rows // 3 :] = [f"average,{row.partition(',')[2]}" for row in rows[-n_rows // 3 :]]
        last = summary(VALUES[:n_rows], last, np.mean)
    table = load(text([*rows, last]))
    assert len(table.values) == n_rows + 1
    assert any("kept as data" in note for note in table.notes) == last[0].isupper()


@pytest.mark.parametrize("seed", range(12))
def test_every_line_is_a_row_or_is_counted_in_a_note(load, seed):
    """Whole or streamed, wherever the pieces are cut."""
    rng = np.random.default_rng(seed)
    values = VALUES[: rng.choice([40, 3000])].copy()
    values[2:-2][rng.random(len(values) - 4) < rng.choice([0.002, 0.2])] = np.nan
    header, *rows = [",,," if "nan" in row else row for row in lines(values)]
    comments, repeats, notes = rng.integers(2, 6, 3)
    for extra in ["# checked"] * comments + [header] * repeats:
        at = rng.choice([at for at in range(20, len(rows)) if rows[at - 1] != ",,,"])
        rows.insert(at, extra)
    table = load(text(["Title", "", header, *rows, summary(values, "Sum", np.nansum), *["Note: x"] * notes]))
    assert_array_equal(table.values, values)
    assert sorted(table.notes) == sorted(
        [
            "Skipped 1 line above the table, which starts in line 3.",
            f"Skipped {comments} comment lines in the table.",
            f"Skipped {repeats} repeated header lines in the table.",
            "Skipped 1 row of totals or statistics below the table: 'Sum'.",
            f"Skipped {notes} lines below the table as notes, from 'Note: x' in line {len(rows) + 5:,} on.",
        ]
    )


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_a_header_of_numbers_is_not_data_where_it_recurs(load, n_rows):
    rows = ["who,2001,2002,2003", *lines(VALUES[:n_rows])[1:]]
    assert_array_equal(load(text(rows * 2)).values, np.tile(VALUES[:n_rows], (2, 1)))
    later = load(text([*rows, "", "who,2004,2005,2006", *rows[1:]]))
    assert_array_equal(later.values, VALUES[:n_rows])
    assert f"--skip {n_rows + 2}" in later.notes[-1]


def test_a_mean_is_not_confirmed_by_a_small_sum(load):
    assert len(load("who,a,b\n" + "x,0.51,-0.25\ny,-0.49,0.27\n" * 8 + "Total,2,3\nMean,1,2\n").values) == 18


@pytest.mark.parametrize(("last", "samples"), [(6, "ab"), (60, ["a", "b", "Total"])])
def test_a_column_of_totals_is_no_sample(load, last, samples):
    table = load(f"who,a,b,Total\nx,1,2,3\ny,3,4,7\nz,5,1,{last}\n", transpose=True)
    assert list(table.row_names) == list(samples)


def test_a_small_table_above_a_large_one_needs_skip(load):
    content = text([*lines(VALUES[:3]), "", "Details", *lines(VALUES[:50])])
    with pytest.raises(FewdimsError, match="--skip 5 "):
        load(content)
    assert_array_equal(load(content, skip=5).values, VALUES[:50])


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_skip_and_header_rows_settle_what_cannot_be_told(load, n_rows):
    header, *rows = lines(VALUES[:n_rows])
    content = text(['"Run 4', "x,1,2,3", header, "limit,0.5,900,12.5", *rows])
    table = load(content, skip=2, header_rows=2)
    assert table.names == NAMES
    assert_array_equal(table.values, VALUES[:n_rows])
    assert_array_equal(load(content, skip=4, header_rows=0).values, VALUES[:n_rows])
    assert len(load(text(["Title", header, "limit,0.5,900,12.5", *rows]), header_rows=2).values) == n_rows
    with pytest.raises(FewdimsError, match="skip must be"):
        load(content, skip=-1)


def test_several_header_rows_give_the_names_that_pandas_gives(load):
    frame = pd.DataFrame(
        RNG.normal(size=(9, 4)), columns=pd.MultiIndex.from_product([["a", "b"], ["x", "y"]])
    )
    frame.index = pd.Index(list("pqrstuvwz"), name="who")
    merged = frame.to_csv().replace("a,a,b,b", "a,,b,")
    for content in (frame.to_csv(), merged):
        table = load(content)
        assert table.names == read(frame).names == ("a x", "a y", "b x", "b y")
        assert_array_equal(table.values, frame)


@pytest.mark.parametrize(
    "top",
    [
        ["nm,700,720,740,760,780", "1/cm (axis),14286,13889,13514,13158,12821"],
        ["who,700,720,740,760,780", "Label,lean,lean,fed,fed,fed"],
        ["who,700,720,740,760,780", "class,0,0,1,1,1"],
        ["!title,v,w,x,y,z", "!channels,1,1,1,1,1", "!begin", "who,700,720,740,760,780"],
    ],
)
def test_header_rows_become_labels_when_transposed(load, top):
    values = RNG.normal(size=(12, 5)).round(2)
    rows = [f"v{at},{','.join(map(str, row))}" for at, row in enumerate(values)]
    table = load(text([*top, *rows]), transpose=True)
    assert_array_equal(table.values, values.T)
    assert list(table.row_names) == ["700", "720", "740", "760", "780"]
    title, *cells = top[top[0][0] != "!"].split(",")
    assert [as_text(cell) for cell in table.labels[title.strip("!")].tolist()] == cells


@pytest.mark.parametrize("n_rows", [10, 3000])
@pytest.mark.parametrize(
    ("exclude", "samples", "first"),
    [(None, "pqr", 0), ("q", "pr", 0), ("p:q,900", "r", 1), ("Wavelength (nm)", "pqr", 0)],
)
def test_an_axis_names_the_transposed_variables(load, n_rows, exclude, samples, first):
    rows = [f"{at},{900 + at * at / 2},{row.partition(',')[2]}" for at, row in enumerate(lines(VALUES)[1:])]
    table = load(text([",Wavelength (nm),p,q,r", *rows[:n_rows]]), transpose=True, exclude=exclude)
    assert table.names[:2] == ("900", "900.5", "902")[first : first + 2]
    assert "".join(table.row_names) == samples
    assert_array_equal(
        np.asarray(table.values[:, :]).T, VALUES[first:n_rows, ["pqr".index(s) for s in samples]]
    )


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize(("code", "column"), [(-99.99, 0), (-999, 1), (-9999, 2), (999, 0)])
def test_a_code_for_gaps_stops_the_reading(load, n_rows, code, column):
    values = VALUES[:n_rows].copy()
    values[[3, -1], column] = values[9, column] = code
    content = text(lines(values))
    with pytest.raises(FewdimsError, match=f"3 times, in column '{NAMES[column]}'.*--na {code} .*--na none"):
        load(content)
    assert_array_equal(load(content, na="none").values, values)
    assert_array_equal(load(content, na=code).values, np.where(values == code, np.nan, values))
    assert load(content, exclude=NAMES[column]).n_columns == 2


@pytest.mark.parametrize(
    "column",
    [[*range(40, 100), 99, 99], [*range(-999, 999, 37), -999], [*range(20), 5000, 5000, 5000], [0, 99] * 20],
)
def test_ordinary_extremes_pass(load, column):
    assert load(text(["a,b", *(f"{value},1" for value in column)])).values[:, 0].tolist() == column


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d %Y", "%Y%m%d"]
)
def test_dates_in_text_are_dates(load, n_rows, spelling):
    days = pd.date_range("2020-01-01", periods=n_rows)
    content = text(
        ["date,a,b", *(f"{day},{at % 7},{at % 5}" for at, day in enumerate(days.strftime(spelling)))]
    )
    for table in (load(content), read(pd.read_csv(io.StringIO(content)))):
        assert table.set_aside == {"date": "dates or times"}
        assert table.row_names.dtype == "datetime64[D]"
        assert_array_equal(table.labels["date"], days)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1/13/2024 12:05 AM|1/13/2024 1:30:10 pm|", ["2024-01-13T00:05", "2024-01-13T13:30:10", "NaT"]),
        ("2024-03-31T01:30:00+01:00|2024-03-31T03:30:00+02:00", None),
        ("2024-01|2024-02", ["2024-01-01", "2024-02-01"]),
        ("2001-02|2002-03", None),
        ("01/02/2024|03/02/2024", None),
        ("2024-02-30|2024-03-01", None),
    ],
)
def test_dates_that_leave_a_doubt_stay_text(load, cells, expected):
    table = load(text(["t,a,b", *(f"{cell},{at},1.5" for at, cell in enumerate(cells.split("|")))]))
    assert_array_equal(table.labels["t"], np.array(expected, "M8[s]") if expected else cells.split("|"))
    assert any("day or the month first" in note for note in table.notes) == ("/02/" in cells)


def test_names_come_before_a_counter_and_an_empty_one_is_empty(load):
    names = [f"n{at}" * (at != 4) for at in range(30)]
    table = load(
        text([",name,year,a,b", *(f"{at},{name},2001,{at % 4},1.5" for at, name in enumerate(names))])
    )
    assert (list(table.row_names), table.names) == (names, ("a", "b"))


@pytest.mark.parametrize("title", ["key", "order"])
def test_long_keys_stay_exact_beside_a_gap(load, title):
    keys = [None if at == 2 else 2**62 + at for at in range(30)]
    frame = pd.DataFrame({title: pd.array(keys, "Int64"), "a": VALUES[:30, 0], "b": VALUES[:30, 2]})
    options = {} if title == "key" else {"exclude": title}
    for table in (load(frame.to_csv(index=False), **options), read(frame, ReadOptions(**options))):
        assert table.names == ("a", "b")
        assert [key and int(key) for key in table.labels[title]] == keys


def test_percentages_are_fractions_and_cannot_be_mixed_with_bare_numbers(load):
    assert load("a,b\n12.3%,1\n0,2\n7 %,4\n").values[:, 0].tolist() == [0.123, 0, 0.07]
    with pytest.raises(FewdimsError, match="line 3, column 'a': '15' stands among percentages"):
        load("a,b\n12%,1\n15,2\n7%,4\n")


def test_a_model_reads_a_later_file_of_its_kind_alike(tmp_path):
    first, later, other = (tmp_path / f"{name}.csv" for name in "abc")
    top = "id;7;3\nlimit;4,5;6\n"
    first.write_text(f"{top}p;1,5;2\nq;-999;3\nr;2,25;9\ns;4;1\n")
    later.write_text(f"{top}t;1,234;-999\n")
    other.write_text("id,7,3\nt,1.234,\nu,2,3\n")
    fewdims.fit(first, 1, header_rows=2, na=-999).save(tmp_path / "model")
    model = fewdims.load(tmp_path / "model")
    for data in (later, other, np.array([[1.234, -999]]), da.from_array(np.array([[1.234, -999]]))):
        assert_array_equal(np.asarray(model.read(data).values)[0], [1.234, np.nan])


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("sign", ["–", "°C", "µ", "€"])
def test_a_single_sign_shows_the_encoding(load, sign, encoding):
    content = f"a {sign},b\n" + "1.5,2\n" * 30
    assert load(content.encode(encoding)).names == (f"a {sign}", "b")


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize(
    ("first", "second"),
    [("", ["", ",2004,2005,2006"]), ("Men", ["", "Women,2001,2002,2003"]), ("Men", ["Women,2001,2002,2003"])],
)
def test_the_years_of_a_second_table_are_not_data(load, first, second, n_rows):
    rows = lines(VALUES[:n_rows])[1:]
    table = load(text([f"{first},2001,2002,2003", *rows, *second, *rows]))
    assert_array_equal(table.values, VALUES[:n_rows])
    assert "as a second table" in table.notes[-1]


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_years_among_the_data(load, n_rows):
    rows = [",2001,2002,2003", *lines(VALUES[:n_rows])[1:]]
    assert_array_equal(load(text(inserted(rows, n_rows - 9, rows[0]))).values, VALUES[:n_rows])
    by_chance = load(text(inserted(rows, n_rows - 9, "x,1990,1991,1995")))
    assert_array_equal(by_chance.values, np.insert(VALUES[:n_rows], n_rows - 10, [1990, 1991, 1995], axis=0))


@pytest.mark.parametrize("line", ["blank,ND,ND,<0.1", "r99,error,error,error"])
def test_a_first_row_without_measurements_is_no_header(load, line):
    with pytest.raises(FewdimsError, match=r"line 2, column 'a'.* is not a number"):
        load(text(inserted(lines(VALUES[:30]), 1, line)))


@pytest.mark.parametrize("spellings", [("${}", "{} €"), ("{} s", "{} d")])
def test_numbers_in_different_units_are_no_variable(load, spellings):
    rows = [f"r{at},{at / 2},{spellings[at % 2].format(at)}" for at in range(30)]
    table = load(text(["who,a,b", *rows]))
    assert table.names == ("a",)
    assert "'b'" in table.notes[0]


def test_a_line_of_sizes_does_not_cost_the_first_column(load):
    content = "30 3\n" + text(" ".join(map(str, row)) for row in VALUES[:30].tolist())
    with pytest.raises(FewdimsError, match=r"line 1: 2 cells.*--skip"):
        load(content)
    assert_array_equal(load(content, skip=1).values, VALUES[:30])


@pytest.mark.parametrize("codes", [(-999, -998), (99, 88), (9999, 7777)])
def test_one_code_does_not_hide_another(load, codes):
    answers = [*range(1, 6)] * 6 + [codes[0]] * 3 + [codes[1]]
    with pytest.raises(FewdimsError, match=f"{codes[0]} may be a code"):
        load(text(["a,b", *(f"{answer},{at}" for at, answer in enumerate(answers))]))


def test_subtotals_beside_a_rate(load):
    rows = lines(VALUES[:30])
    for end in (30, 15):
        rows.insert(end + 1, summary(VALUES[end - 15 : end, :2], "Subtotal", np.sum) + ",0.5")
    assert_array_equal(load(text(rows)).values, VALUES[:30])


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_unnamed_subtotals_are_refused(load, n_rows):
    values = VALUES[:n_rows]
    rows = inserted(lines(values), 11, summary(values[10:], "South", np.sum))
    rows = inserted(rows, 1, summary(values[:10], "North", np.sum))
    with pytest.raises(FewdimsError, match="add up to 2 times its numbers"):
        load(text([*rows, summary(values, "Grand Total", np.sum)]))


def test_a_total_among_transposed_variables_stays(load):
    rows = inserted(lines(VALUES[:9]), 5, summary(VALUES[:4], "Total assets", np.sum))
    assert load(text(rows), transpose=True).names[4] == "Total assets"


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("title", ["Total", "Total knee", "ALL", "average"])
def test_small_counts_are_not_totals_by_chance(load, seed, title):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 2, (20, 3)) if seed % 2 else rng.integers(-3, 4, (20, 3))
    rows = lines(values)
    for at in (1, 20) if seed % 4 < 2 else range(2, 20, 3):
        rows[at] = rows[at].replace(f"r{at - 1}", title if at != 1 else "Sum")
    assert_array_equal(load(text(rows)).values, values)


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
        ("land,2001,2002\n", "no rows"),
        ("a,b\nx,y\n", "no table of numbers"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
        (RNG.bytes(3000), "not text"),
        ("1.5,oops\n2,3\n4,5\n", "line 1, column 'column 2': 'oops'"),
        ("a,b\n1,2\n3,4\noops,\n", "line 4, column 'a': 'oops'"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "line 3: 2 cells"),
        ("sepal length  sepal width\n1 2\n3 5\n", "4 names for 2 columns"),
        ("a,b\n1,5,2,5\n3,5,1,0\n", "2 names for 4 columns"),
        ('"a,b"\n"1.5,2.5"\n"3.5,4.5"\n', "each line is one quoted cell"),
        ("a\tb\n950\t1.200\n1.234\t870\n", "--decimal"),
        ("a,b\n" + "".join(f"({at}.5),1\n" for at in range(9)), "minus sign"),
    ],
    ids=range(15),
)
def test_refusals(load, content, message):
    with pytest.raises(FewdimsError, match=message):
        load(content)


def test_standard_input_can_be_read_twice(monkeypatch):
    values = np.tile(VALUES, (10, 1))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text(lines(values)).encode())))
    table = read("-", ReadOptions(memory="1MB"))
    assert isinstance(table.data, RowStream)
    for _ in range(2):
        assert_array_equal(np.concatenate([chunk.values for chunk in chunks(table)]), values)


def test_very_many_columns(load):
    values = RNG.normal(size=(20, 5000)).round(3)
    assert_array_equal(load(text(",".join(map(str, row)) for row in values)).values, values)


@pytest.mark.parametrize("seed", range(60))
def test_any_table_that_pandas_writes_comes_back(load, seed):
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


@pytest.mark.parametrize("n_rows", [30, 9000])
@pytest.mark.parametrize("options", [{}, {"transpose": True}, {"exclude": "a"}, {"copies": 2}])
def test_the_reading_is_recorded_on_every_route(tmp_path, n_rows, options):
    path, options = tmp_path / "t.csv", dict(options)
    path.write_text(text(lines(np.tile(VALUES, (3, 1))[:n_rows], ";")))
    paths = [path, shutil.copy(path, tmp_path / "u.csv")][: options.pop("copies", 1)]
    table = read(paths, ReadOptions(na=[-999, "ND"], memory="1MB", **options))
    expected = {"na": ["-999", "ND"], "precedent": {"sep": ";", "decimal": ".", "header": ["who|a|b|c"]}}
    assert table.reading == read(table, ReadOptions(exclude=[0])).reading == expected


def over_dates(first):
    rows = [f"2024-01-{at + 1:02},{a},{b / 7:.2f},{c}" for at, (a, b, c) in enumerate(VALUES[:30].tolist())]
    return text(["when,a,b,c", first, *rows])


@pytest.mark.parametrize("title", ["Control:", "Treatment", "Baseline"])
def test_a_first_row_is_not_dropped_for_its_title(load, title):
    assert_array_equal(load(over_dates(f"{title},1,700,20")).values[0], [1, 700, 20])
    with pytest.raises(FewdimsError, match=r"line 2.*--header-rows 1.*--header-rows 2"):
        load(doubtful := over_dates(f"{title},0,1,2"))
    assert [len(load(doubtful, header_rows=count).values) for count in (1, 2)] == [31, 30]


def test_numbered_groups_are_a_header(load):
    rows = [f"g{at},{a},{a + 0.013},{c},{c + 0.013}" for at, (a, _, c) in enumerate(VALUES[:30].tolist())]
    assert len(load(text(["gene,p,q,r,s", "Treatment,1,1,2,2", *rows])).values) == 30


@pytest.mark.parametrize("first", ["100,205,300", "50,61,90,95,170,171"])
def test_a_far_first_row_in_order_is_not_taken_for_names(load, first):
    values = VALUES[:180, 0].reshape(30, 6)[:, : first.count(",") + 1]
    content = text([first, *(",".join(map(str, row)) for row in values.tolist())])
    with pytest.raises(FewdimsError, match=r"line 1.*--header-rows 0.*--header-rows 1"):
        load(content)
    assert [len(load(content, header_rows=count).values) for count in (0, 1)] == [31, 30]


@pytest.mark.parametrize(
    ("word", "is_unit"), [("Broadway", 0), ("Elm", 0), ("mg/dL", 1), ("°C", 1), ("years", 1)]
)
def test_only_a_unit_makes_text_a_variable(load, word, is_unit):
    table = load(text(["who,a,b", *(f"r{at},{at / 2},{at + 3} {word}" for at in range(30))]))
    assert table.names == ("a", "b")[: 1 + is_unit]


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_a_last_sum_is_dropped_whatever_its_name(load, n_rows):
    values = VALUES[:n_rows]
    table = load(text([*lines(values), summary(values, "World", np.sum)]))
    assert_array_equal(table.values, values)
    assert table.row_names[-1] == f"r{n_rows - 1}"
    assert "exactly the sum" in table.notes[-1]


@pytest.mark.parametrize(
    "values",
    [
        np.outer([1, *2 ** np.arange(12)], [137, 211, 23]),
        np.array([[1, 0, 10], [0, 2, 10], [1, 1, 0], [2, 3, 20]]),
    ],
)
def test_a_sum_by_chance_is_data(load, values):
    assert_array_equal(load(text(lines(values))).values, values)


def test_max_with_full_marks_is_a_person(load):
    assert len(load("who,a,b,c\nAl,100,20,70\nBo,30,100,9\nCy,7,1,100\nMax,100,100,100\n").values) == 4
