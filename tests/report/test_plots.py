import io
from itertools import combinations
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Ellipse
from matplotlib.text import Text

import fewdims

matplotlib.use("agg")
FIGURES = ["scree", "scores", "biplot", "circle", "loadings", "outliers"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def wine():
    return fewdims.analyze(Path(__file__).parents[2] / "examples/wine.csv", scale=True)


def drawn(ax):
    ax.figure.canvas.draw()
    return ax


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_draws_on_the_callers_axes(wine, name):
    settings = dict(matplotlib.rcParams)
    ax = plt.subplots(1, 2, sharex=True, sharey=True)[1][0]
    assert drawn(getattr(wine.plot, name)(ax=ax)) is ax
    assert len(plt.get_fignums()) == 1
    assert ax.has_data()
    assert dict(matplotlib.rcParams) == settings


def test_scores_by_group(wine):
    ax = wine.plot.scores((3, "PC1"), color="Cultivar")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC3 (11.1%)", "PC1 (36.2%)")
    first = wine.scores[["PC3", "PC1"]][:59]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), first)
    ellipse = next(patch for patch in ax.patches if isinstance(patch, Ellipse))
    np.testing.assert_allclose(ellipse.center, first.mean())
    assert ellipse.width * ellipse.height / 4 == pytest.approx(5.991465 * np.linalg.det(first.cov()) ** 0.5)
    assert [text.get_text() for text in ax.get_legend().texts] == ["class_0", "class_1", "class_2"]


def test_colour_by_a_variable_an_array_or_dates(wine):
    assert wine.plot.scores(color="proline").collections[0].get_array()[0] == 1065
    assert len(wine.plot.scores(color=np.arange(178) % 4).get_legend().texts) == 4
    assert len(drawn(wine.plot.scores(color=pd.date_range("2020", periods=178))).figure.axes) == 2
    assert drawn(wine.plot.scores3d(color="cultivar")).get_zlabel() == "PC3 (11.1%)"


def test_scree(wine):
    ax = wine.plot.scree()
    shares = fewdims.fit(wine.table, scale=True).explained_variance_ratio
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.cumsum(shares))


@pytest.mark.parametrize("name", ["biplot", "circle", "outliers"])
def test_labels_do_not_overlap_at_any_size(wine, name):
    ax = getattr(wine.plot, name)()
    assert all(text.get_visible() for text in drawn(ax).texts)
    for size in [(7, 6), (3.5, 3)]:
        ax.figure.set_size_inches(size)
        boxes = [Text.get_window_extent(text) for text in drawn(ax).texts if text.get_visible()]
        assert len(boxes) > 4
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_loadings_are_curves_for_spectra_and_bars_otherwise(wine):
    waves = np.arange(1100, 1300, 2)
    peaks = np.exp(-(((waves - [[1150], [1240]]) / 30) ** 2))
    spectra = pd.DataFrame(
        np.random.default_rng(0).normal(size=(40, 2)) @ peaks, columns=[f"{w} nm" for w in waves]
    )
    analysis = fewdims.analyze(spectra, 2)
    np.testing.assert_allclose(
        analysis.plot.loadings().lines[1].get_xydata().T, [waves, analysis.loadings["PC1"]]
    )
    np.testing.assert_allclose(wine.plot.loadings(2).containers[0].datavalues, wine.loadings["PC2"])


def test_the_two_lines():
    data = np.random.default_rng(0).normal(size=(50, 2)) @ [[2, 1], [0, 1]] + [10, -4]
    ax = fewdims.analyze(data, 1).plot.lines()
    (x0, y0), (x1, y1) = ax.lines[1].get_xydata()
    assert np.polyval(np.polyfit(*data.T, 1), [x0, x1]) == pytest.approx([y0, y1])
    orthogonal, vertical = (np.diff(lines.get_segments(), axis=1)[:, 0] for lines in ax.collections[1:])
    np.testing.assert_allclose(orthogonal @ np.linalg.eigh(np.cov(data.T))[1][:, 1], 0, atol=1e-12)
    np.testing.assert_allclose(vertical[:, 0], 0, atol=1e-12)


def test_names_stay_text():
    names = [r"$\broken{$", "$x$", "_under", "<b>two\nlines"]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=names, index=names * 3)
    analysis = fewdims.analyze(data.assign(**{"$a^$": names * 3}), 2)
    for ax in (analysis.plot.biplot(color="$a^$"), analysis.plot.loadings()):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.StringIO(), format="svg")
        assert ">$x$<" in svg.getvalue()
        assert "_under<" in svg.getvalue()


def test_bad_input(wine):
    for call, message in [
        (lambda: wine.plot.scores((0, 1)), "counted from 1"),
        (lambda: wine.plot.circle((1, 2, 3)), "shows 2 components"),
        (lambda: wine.plot.scores(color="grape"), "no column 'grape'"),
        (lambda: wine.plot.scores(color=[1, 2]), "each of the 178 rows"),
        (lambda: wine.plot.scores3d(ax=plt.gca()), "3d"),
        (wine.plot.lines, "two variables"),
    ]:
        with pytest.raises(fewdims.FewdimsError, match=message):
            call()


@pytest.mark.parametrize("seed", range(4))
def test_a_name_lies_nearest_its_own_point_or_has_a_line_to_it(seed):
    generator = np.random.default_rng(seed)
    pairs = np.repeat(generator.normal(size=(5, 2)), 2, axis=0) + generator.normal(0, 0.07, (10, 2))
    frame = pd.DataFrame(pairs, [f"sample {at:04}" for at in range(10)])
    ax = drawn(fewdims.analyze(frame, 2).plot.scores())
    labels = [text for text in ax.texts if text.get_text().startswith("sample")]
    points = ax.transData.transform([label.xy for label in labels])
    assert [label.get_visible() for label in labels] == [True] * 10
    for own, label in enumerate(labels):
        box = Text.get_window_extent(label)
        gaps = np.hypot(*(points - np.clip(points, box.min, box.max)).T)
        assert gaps.argmin() == own or label.arrow_patch.get_visible()


def test_the_heatmap_says_that_it_leaves_components_out():
    analysis = fewdims.analyze(np.random.default_rng(0).normal(size=(30, 13)), 12)
    assert analysis.plot.heatmap().texts[-1].get_text() == "10 of 12 components"
