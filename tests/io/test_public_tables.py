"""Other people's files, against eigenvalues of their correlation matrices from pandas and NumPy."""

import numpy as np
import pytest

import fewdims
from fewdims.io import ReadOptions, read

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


def test_the_air_quality_workbook_agrees_with_pandas(shared):
    import pandas as pd

    path = shared / "tables" / "AirQualityUCI.xlsx"
    expected = pd.read_excel(path).iloc[:, 2:].replace(-200, np.nan)
    table = read(path, ReadOptions(na=-200))
    assert table.names == tuple(expected.columns)
    np.testing.assert_array_equal(table.values, expected)
