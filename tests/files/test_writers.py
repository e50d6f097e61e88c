import csv
import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fewdims import FewdimsError
from fewdims.data import as_data
from fewdims.files import Table, read
from fewdims.files.writers import Results, write_rows

SCORES = np.array([[0.1, -2.5], [np.nan, np.nan], [1e-30, 4.0], [3.0, 1 / 3]])
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "-A1", "\t1", "-1|x!A0"]
HARMLESS = ["-80C", "+5", "-1.5e-3", "+/-", "a=b", "-", "http://x", 'é, "x"\ny']


def blocks(*labels):
    for values, label in zip(np.split(SCORES, len(labels)), labels, strict=True):
        yield Results(values, ["PC1", "PC2"], Table(as_data(values), labels={"who": np.array(label)}))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "CSV.gz", "parquet", "xlsx", "npy", "h5ad"])
@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")  # set by anndata itself
def test_what_is_written_reads_back(tmp_path, suffix):
    if suffix == "h5ad":
        pytest.importorskip("anndata")
    write_rows(tmp_path / f"x.{suffix}", blocks([None, "b"], ["c", "d"]))
    table = read(tmp_path / f"x.{suffix}")
    assert_allclose(table.values, SCORES, rtol=1e-15)
    assert suffix == "npy" or list(table.labels["who"][1:]) == ["b", "c", "d"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("first", "expected"), [([None, None], [None, None, "c", "d"]), ([1, 2], ["1", "2", "c", "d"])]
)
def test_a_parquet_label_may_change_type(tmp_path, first, expected):
    write_rows(tmp_path / "x.parquet", blocks(first, ["c", "d"]))
    assert [
        None if pd.isna(cell) else cell for cell in pd.read_parquet(tmp_path / "x.parquet")["who"]
    ] == expected


def test_dates_stay_dates(tmp_path):
    days = np.array(["2024-01-31", "NaT", "1850-01-01", "2024-02-01"], "datetime64[D]")
    moments = (days + np.timedelta64(10, "h")).astype("datetime64[ns]")
    block = Results(SCORES, ["PC1", "PC2"], Table(as_data(SCORES), labels={"day": days, "moment": moments}))
    for suffix in ("csv", "parquet", "xlsx"):
        write_rows(tmp_path / f"x.{suffix}", [block])
    lines = (tmp_path / "x.csv").read_text().splitlines()
    assert lines[1:3] == ["2024-01-31,2024-01-31 10:00:00,0.1,-2.5", ",,,"]
    assert pd.read_parquet(tmp_path / "x.parquet")["moment"][0] == datetime.datetime(2024, 1, 31, 10)
    cells = openpyxl.load_workbook(tmp_path / "x.xlsx").active["A"]
    assert [cell.value for cell in cells[1:4]] == [datetime.datetime(2024, 1, 31), None, "1850-01-01"]


def test_too_many_rows_for_excel_are_refused_before_a_cell_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr("xlsxwriter.worksheet.Worksheet.write_number", lambda *_: pytest.fail("too late"))
    values = np.zeros((2**18, 1))
    with pytest.raises(FewdimsError, match="1,048,575 rows"):
        write_rows(tmp_path / "x.xlsx", [Results(values, ["PC1"], Table(as_data(values)))] * 4)
    assert not list(tmp_path.iterdir())


def test_a_sheet_may_pass_the_size_of_an_ordinary_zip(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    write_rows(tmp_path / "x.xlsx", blocks(list("abcd")))
    assert openpyxl.load_workbook(tmp_path / "x.xlsx").active["C2"].value == -2.5


def test_text_stays_text(tmp_path):
    texts = FORMULAS + HARMLESS
    values = -np.ones((len(texts), 1))
    block = Results(
        values, ["PC1"], Table(as_data(values), labels={"=title": np.array(texts), "PC1": np.array(texts)})
    )
    write_rows(tmp_path / "x.csv", [block])
    with (tmp_path / "x.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=title", "PC1.1", "PC1"]
    assert [row[0] for row in rows] == [f"'{text}" for text in FORMULAS] + HARMLESS
    assert {row[2] for row in rows} == {"-1.0"}
    write_rows(tmp_path / "x.xlsx", [block])
    cells = openpyxl.load_workbook(tmp_path / "x.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=title", *texts]]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npy"])
def test_an_interruption_leaves_the_old_file(tmp_path, suffix):
    def interrupted():
        yield from blocks(list("abcd"))
        raise KeyboardInterrupt

    path = tmp_path / f"x.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, interrupted())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
