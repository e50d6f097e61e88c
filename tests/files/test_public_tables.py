"""Other people's files, against eigenvalues of their correlation matrices from pandas and NumPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import fewdims
from fewdims.files import ReadOptions, read

# Options, variables, complete rows, and the first two eigenvalues.
TABLES = {
    "USArrests.csv": ({}, 4, 50, [2.480242, 0.989765]),
    "airquality.csv": ({}, 4, 111, [2.359899, 0.894676]),
    "bfi.csv": ({}, 28, 2236, [5.107359, 2.812008]),
    "iris.data": ({}, 4, 150, [2.910818, 0.921221]),
    "wine.data": ({}, 14, 178, [5.535948, 2.497076]),
    "wdbc_kaggle.csv": ({}, 30, 569, [13.281608, 5.691355]),
    "winequality-red.csv": ({}, 12, 1599, [3.121168, 2.241882]),
    "auto-mpg.data": ({}, 8, 392, [5.375872, 0.943663]),
    "penguins.csv": ({}, 4, 342, [2.753755, 0.772517]),
    "decathlon.csv": ({}, 12, 41, [4.758790, 1.740146]),
    "Temp_Tunisie.csv": ({}, 14, 16, [9.118565, 4.681036]),
    "worldbank_life_expectancy.csv": ({}, 63, 251, [56.788335, 3.920952]),
    "treasury_2022.csv": ({}, 13, 50, [9.450835, 2.400469]),
    "nir_peach_spectra_brix.csv": ({"exclude": "Brix"}, 600, 50, [479.366301, 87.386854]),
    "tep/d00.dat": ({"transpose": True}, 52, 500, [6.607444, 3.933236]),
}


@pytest.mark.parametrize("name", TABLES)
def test_complete_rows(shared, name):
    options, n_features, n_samples, eigenvalues = TABLES[name]
    model = fewdims.fit(shared / "tables" / name, 2, scale=True, missing="drop", **options)
    assert (model.n_samples, model.n_features) == (n_samples, n_features)
    assert model.explained_variance == pytest.approx(eigenvalues, abs=1e-6)


@pytest.mark.parametrize("name", TABLES)
def test_default_settings(shared, name):
    assert np.isfinite(fewdims.fit(shared / "tables" / name, "auto").components).all()


# Options, rows, variables, and the first eigenvalue.
LAYOUTS = {
    "rows_named_average.csv": ({}, 90, 3, 1.3301),
    "two_stacked_tables.csv": ({}, 24, 3, 1.5237),
    "two_numeric_header_rows.csv": ({}, 12, 8, 6.2103),
    "code_row_below_header.csv": ({}, 20, 4, 2.3001),
    "qualtrics_three_headers.csv": ({"columns": "Q1_1:Q1_4"}, 15, 4, 2.9631),
    "fed_h15_header_block.csv": ({}, 15, 3, 2.0638),
    "spectra_in_columns.csv": ({"transpose": True}, 8, 10, 4.9586),
    "featurecounts.txt": ({"transpose": True}, 4, 12, 6.3277),
    "geo_series_matrix.txt": ({"transpose": True}, 4, 12, 6.7517),
    "metaboanalyst_numeric_samples.csv": ({"transpose": True}, 6, 10, 3.8750),
    "eurostat_flags.tsv": ({}, 40, 5, 3.2669),
    "doubled_tabs.txt": ({}, 12, 4, 2.8422),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_like_those_that_people_publish(name):
    options, n_samples, n_features, eigenvalue = LAYOUTS[name]
    model = fewdims.fit(Path(__file__).with_name("layouts") / name, 1, scale=True, **options)
    assert (model.n_samples, model.n_features) == (n_samples, n_features)
    assert model.explained_variance[0] == pytest.approx(eigenvalue, abs=1e-4)


def test_a_sample_of_the_corpus_reads_as_its_data_frames_do(shared):
    sweep = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "corpus_files.py"))
    for path in sweep["tables"](shared / "corpus.zip", every=20):
        assert sweep["difference"](path, stopped=bool(sweep["refusal"](path))) is None, path.name


def test_the_air_quality_workbook_agrees_with_pandas(shared):
    import pandas as pd

    path = shared / "tables" / "AirQualityUCI.xlsx"
    expected = pd.read_excel(path).iloc[:, 2:].replace(-200, np.nan)
    table = read(path, ReadOptions(na=-200))
    assert table.names == tuple(expected.columns)
    np.testing.assert_array_equal(table.values, expected)
