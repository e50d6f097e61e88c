"""Rows over time, new rows against the limits, and the figures' second factor."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fewdims
from fewdims.views.charts import control_chart, over_time, time_axis

matplotlib.use("agg")
MIX = np.random.default_rng(1).normal(size=(2, 6))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        rng.normal(size=(count, 2)) @ MIX + rng.normal(0, 0.1, (count, 6)), columns=list("abcdef")
    )


@pytest.mark.parametrize("form", ["column", "index", "day and clock"])
def test_dated_rows_are_charted_in_order(form):
    moments, data = pd.date_range("2024-01-01", periods=60, freq="h")[::-1], rows(60)
    if form == "day and clock":
        data = data.assign(day=moments.normalize(), clock=moments.time)
    else:
        data = data.assign(when=moments) if form == "column" else data.set_index(moments)
    analysis = fewdims.analyze(data, 2)
    chart = over_time(analysis)
    assert (chart.axis.places.astype("M8[ms]") == moments[::-1]).all()
    expected = analysis.scores.join(analysis.outliers()[["t2", "spe"]])[::-1]
    assert_allclose(
        np.transpose([ax.lines[0].get_ydata() for ax in analysis.plot.over_time().figure.axes]), expected
    )


def test_other_rows_are_in_time_only_if_they_drift():
    assert time_axis(fewdims.analyze(rows(200), 2)) is None
    assert time_axis(fewdims.analyze(rows(200).assign(year=[2020, 2021] * 100), 2)) is None
    assert time_axis(fewdims.analyze(rows(200).cumsum(), 2)).title == "Row number"


def test_new_rows_with_the_contributions_of_one():
    analysis, new = fewdims.analyze(rows(200), 2), rows(40, seed=2).rename(index="r{}".format)
    new.loc["r20":, "c"] -= 3
    judged = analysis.outliers(new, contributions=True)
    for options, name in [
        ({"row": "r7"}, "r7"),
        ({"row": 8}, "r7"),
        ({"consecutive": 3}, "r22"),
        ({}, judged.spe.idxmax()),
    ]:
        t2, spe, _, bars = analysis.plot.outliers(new, **options).figure.axes
        for ax, column in ((t2, "t2"), (spe, "spe")):
            _, values, limit = (line.get_ydata() for line in ax.lines)
            assert_allclose([*values, limit[0]], [*judged[column], judged[f"{column}_limit"].iloc[0]])
        variables = [f"spe:{label.get_text()}" for label in bars.get_yticklabels()]
        assert_allclose(bars.containers[0].datavalues, judged.loc[name, variables].astype(float))
    assert variables[0] == "spe:c"
    assert bars.containers[0].datavalues[0] < 0
    with pytest.raises(fewdims.FewdimsError, match="no row 'r40'"):
        analysis.plot.outliers(new, row="r40")


def test_thinning_loses_no_excursion():
    new = rows(20_000, seed=3)
    new.loc[[11, 19_001], "a"] += 5
    chart = control_chart(*fewdims.analyze(rows(200), 2).monitoring(new), None).chart
    assert len(chart.names) <= 4000
    assert {"row 12", "row 19002"} <= set(chart.names)


def test_shape_is_a_second_factor():
    analysis = fewdims.analyze(rows(24).assign(dex=list("ct") * 12, cell=list("xyz") * 8), 2)
    ax = analysis.plot.scores(color="dex", shape="cell")
    assert [text.get_text() for text in ax.get_legend().texts] == ["c", "t", "", "cell", "x", "y", "z"]
    assert_allclose(ax.collections[4].get_offsets(), analysis.scores[1::6])
    corners = [len(dots.get_paths()[0].vertices) for dots in ax.collections]
    assert corners[:3] == corners[3:]
    assert len(set(corners)) == 3
    assert len(analysis.plot.scores(color="a", shape="cell").collections) == 3
    with pytest.raises(fewdims.FewdimsError, match="'a' is a measure"):
        analysis.plot.scores(shape="a")


def test_heatmap_and_categories():
    data = rows(30).assign(kind=["left", "right", "middle"] * 10)
    analysis = fewdims.analyze(data, 2, rotation="varimax", supplementary="kind")
    ax = analysis.plot.heatmap()
    loadings = analysis.loadings.loc[[label.get_text() for label in ax.get_yticklabels()]]
    assert_allclose(ax.images[0].get_array(), loadings)
    assert loadings.abs().idxmax(axis=1).is_monotonic_increasing
    centres = analysis.scores.groupby(data["kind"]).mean()
    for label in analysis.plot.categories().texts:
        assert_allclose(label.xy, centres.loc[label.get_text()])
