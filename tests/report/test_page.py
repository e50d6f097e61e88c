import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reports import read_report

import fewdims
from fewdims.data import as_data
from fewdims.files.table import Table

WINE = Path(__file__).parents[2] / "examples/wine.csv"


@pytest.fixture
def report(tmp_path):
    def write(analysis, **options):
        analysis.to_html(tmp_path / "report.html", **options)
        return *read_report(tmp_path / "report.html"), (tmp_path / "report.html").stat().st_size

    return write


def test_the_findings_come_first(report):
    analysis = fewdims.analyze(WINE, scale=True)
    text, data, _ = report(analysis)
    opening = text[: text.index("The rows")]
    assert "3 components keep 66.5% of the variance of 13 variables" in opening
    assert "PC1 (36.2%) rises with flavanoids" in opening
    assert f"{analysis.outliers()['outlier'].sum()} of 178 rows lie beyond" in opening
    assert "Set aside: cultivar (text)" in text
    assert data["color"] == "cultivar"
    np.testing.assert_allclose(data["rows"]["scores"], analysis.scores.T, rtol=1e-4)


def test_cautions(report):
    assert "Caution 'proline' holds 99.8%" in report(fewdims.analyze(WINE))[0]
    noise = np.random.default_rng(0).normal(size=(300, 10))
    assert "The data is not reducible" in report(fewdims.analyze(noise, 4))[0]


def test_many_rows_are_sampled_and_the_outliers_kept(report, tmp_path):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(60_000, 2)) @ generator.normal(size=(2, 6)) + generator.normal(
        size=(60_000, 6)
    )
    values[[17, 59_990], [0, 3]] += 40
    np.save(tmp_path / "rows.npy", values)
    whole = fewdims.analyze(values, 2)
    text, data, size = report(fewdims.analyze(tmp_path / "rows.npy", 2, memory="1MB"))
    assert {data["rows"]["numbers"][at] for at in data["rows"]["worst"][:2]} == {18, 59_991}
    assert data["rows"]["numbers"] == report(whole)[1]["rows"]["numbers"]
    assert (
        data["rows"]["statement"] == "4,000 of 60,000 rows drawn at random, and the 500 most extreme outliers"
    )
    assert f"{whole.outliers()['outlier'].sum():,} of 60,000 rows lie beyond" in text
    assert size < 1.5e6


def test_many_variables_are_cut_to_the_strongest(report):
    values = np.random.default_rng(0).normal(size=(30, 20_000))
    values[:, 12_345] *= 30
    text, data, size = report(fewdims.analyze(values, 3), color="column 7")
    assert "column 12346" in data["variables"]["names"]
    assert "the 2,000 strongest of 20,000 variables" in text
    np.testing.assert_allclose(data["colourings"][0]["values"], values[:, 6])
    assert size < 1.5e6


@pytest.mark.parametrize("container", ["frame", "file"])
def test_excluded_columns_stay_out_of_the_page(report, tmp_path, container):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=list("abc"))
    data = data.assign(
        name=[f"secret{at}" for at in range(30)], ward=["secret", "x"] * 15, pay=np.arange(30.5, 60)
    )
    data.to_csv(tmp_path / "rows.csv", index=False)
    source = data if container == "frame" else tmp_path / "rows.csv"
    analysis = fewdims.analyze(source, exclude=["name", "ward", "pay"])
    assert report(analysis, color="pay")[1]["colourings"][-1]["values"][0] == 30.5
    text, figures, _ = report(analysis)
    assert [each["name"] for each in figures["colourings"]] == ["a", "b", "c"]
    assert "secret" not in text + json.dumps(figures)


def test_pictures_are_shown_as_pictures(report):
    table = Table(
        as_data(np.random.default_rng(0).integers(256, size=(20, 48), dtype=np.uint8)), picture_shape=(6, 8)
    )
    assert "The components as pictures" in report(fewdims.analyze(table))[0]


def test_a_wrong_colour_leaves_the_old_report(tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(fewdims.FewdimsError, match="no column 'grape'"):
        fewdims.analyze(WINE).to_html(tmp_path / "report.html", color="grape")
    assert (tmp_path / "report.html").read_text() == "old"


def test_the_notebook_form_is_small_and_has_no_script():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["<script>", "b", "c"])
    html = fewdims.analyze(data)._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert len(html) < 10_000
