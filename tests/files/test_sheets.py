"""Workbooks, which are read under the rules for text."""

import datetime

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from fewdims import FewdimsError
from fewdims.files import ReadOptions, read

VALUES = [[1 / 3, 1234.5], [1.234, np.nan], [1e-12, 7], [2, 3]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["About this survey"])
    book.active.append(["Version", 2])
    sheet = book.create_sheet("Data")
    for row in ([], [None, "Results"], [], [None, "day", 2001, 2002]):
        sheet.append(row)
    for day, row in enumerate([[1 / 3, "1.234,5"], [1.234, "n/a"], [1e-12, 7], [2, 3]], 1):
        sheet.append([None, datetime.datetime(2024, 1, day), *row])
    return book


@pytest.fixture
def load(tmp_path):
    def load(book, **options):
        book.save(tmp_path / "x.xlsx")
        return read(tmp_path / "x.xlsx", ReadOptions(**options))

    return load


def test_a_workbook_whose_first_sheet_is_prose(book, load):
    table = load(book)
    assert table.names == ("2001", "2002")
    assert_array_equal(table.values, VALUES)
    assert table.labels["day"][0] == np.datetime64("2024-01-01")
    assert "Read the sheet 'Data', and not 1 other ('Sheet')" in table.notes[-1]
    assert_array_equal(load(book, skip=5, header_rows=0).values, VALUES[1:])
    with pytest.raises(FewdimsError, match="only 'Sheet', 'Data'"):
        load(book, sheet="Other")


def test_a_word_among_numbers_is_named(book, load):
    book["Data"]["C6"] = "oops"
    with pytest.raises(FewdimsError, match="row 6, column '2001': 'oops'"):
        load(book)


@pytest.mark.parametrize(("cell", "value"), [("B1000001", "x"), ("D1000001", 5), ("XFD999999", "x")])
def test_a_far_stray_cell_is_noted_and_costs_little(book, load, cell, value):
    book["Data"][cell] = value
    table = load(book)
    assert_array_equal(table.values, VALUES)
    assert any(f"Skipped 1 row below the table as notes, from '{value}'" in note for note in table.notes)


def test_a_sheet_past_the_limit_is_refused(book, load):
    for row in range(10, 3100):
        book["Data"][f"XFD{row}"] = 1
    with pytest.raises(FewdimsError, match="limit"):
        load(book)


def test_an_empty_row_keeps_its_place_and_a_total_goes(book, load):
    book["Data"].insert_rows(7)
    book["Data"].append([None, "Total", *np.nansum(VALUES, axis=0)])
    assert_array_equal(load(book).values, [*VALUES[:2], [np.nan, np.nan], *VALUES[2:]])


def test_a_row_that_is_only_called_total_stays(book, load):
    book["Data"].append([None, "Total", 81.25, 17.5])
    assert_array_equal(load(book).values, [*VALUES, [81.25, 17.5]])


def test_a_workbook_and_its_csv_agree_on_percentages_and_errors(load, tmp_path):
    book = openpyxl.Workbook()
    for row in (["share", "n"], [0.123, 4], [0.07, "#DIV/0!"], [1.5, 6]):
        book.active.append(row)
    (tmp_path / "x.csv").write_text("share,n\n12.3%,4\n7%,#DIV/0!\n150%,6\n")
    assert_array_equal(load(book).values, read(tmp_path / "x.csv").values)
