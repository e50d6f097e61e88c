"""`fewdims fit --output`, `Analysis.save` and `fewdims transform --report`."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import fewdims
from fewdims.cli import main
from fewdims.files.owned import refilling
from fewdims.views import folder
from fewdims.views.charts import control_chart
from fewdims.views.methods import methods

WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
X = pd.read_csv(WINE).iloc[:, 1:]


@pytest.fixture(autouse=True)
def beside_the_wine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WINE, tmp_path)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(folder, "_figures", lambda *_: {})


def test_one_command_gives_everything():
    line, open_figures = "fit wine.csv --scale -k 2 --output out --scores scores.csv", plt.get_fignums()
    assert main(line.split()) == 0
    standard = (X - X.mean()) / X.std()
    tables = {file.stem: pd.read_csv(file) for file in Path("out").glob("*.csv")}
    assert_allclose(tables["variance"]["variance"], np.linalg.eigvalsh(X.corr())[:-3:-1])
    for name in ("PC1", "PC2"):
        scores = tables["scores"][name]
        assert_allclose(tables["loadings"][name], X.corrwith(scores))
        assert_allclose(tables["row_cos2"][name], scores**2 / (standard**2).sum(axis=1))
        assert_allclose(tables["row_contributions"][name], 100 * scores**2 / (scores**2).sum())
    assert Path("out/scores.csv").read_bytes() == Path("scores.csv").read_bytes()
    assert_allclose(fewdims.load("out/model.fewdims").transform(X), tables["scores"][["PC1", "PC2"]])
    sheets = pd.read_excel("out/tables.xlsx", sheet_name=None)
    assert set(sheets.pop("contents")["table"]) == set(tables) == set(sheets)
    for name, sheet in sheets.items():
        pd.testing.assert_frame_equal(sheet, tables[name], check_dtype=False)
    for name in ("scree", "scores", "biplot", "circle", "loadings", "heatmap", "outliers"):
        with Image.open(f"out/{name}.png") as picture:
            assert round(picture.info["dpi"][0]) == 300
            assert picture.width > 1000
    assert {"proline", "class_0"} <= set(ElementTree.parse("out/biplot.svg").getroot().itertext())
    assert f"fewdims {line}\n" in Path("out/methods.txt").read_text("utf-8")
    assert Path("out/report.html").exists()
    assert plt.get_fignums() == open_figures


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"scale": True}, ["13 variables and 178 obs", "standard deviation", "66.5%", "Horn", "was 0.78"]),
        (
            {"n_components": 2, "prepare": "log", "scale": "pareto", "rotation": "promax"},
            ["log", "Pareto", "pattern"],
        ),
        ({"n_components": 2, "scale": True, "robust": True, "exclude": ["ash"]}, ["ROBPCA", "excluded ash"]),
        ({"n_components": None, "center": False, "weights": "hue", "ddof": 0}, ["uncentred", "Kish"]),
    ],
)
def test_the_methods_say_what_was_done_and_repeat_it(options, said):
    analysis = fewdims.analyze(X, **options)
    text = methods(analysis)
    assert [words for words in said if words not in text.split("\n")[2]] == []
    again = eval(
        text[text.index("fewdims.analyze(") : text.index("Versions")], {"fewdims": fewdims, "data": X}
    )
    pd.testing.assert_frame_equal(again.loadings, analysis.loadings)


@pytest.mark.usefixtures("no_figures")
def test_names_stay_text_and_a_second_result_replaces_the_first():
    data = X.rename(columns={"ash": "=1+1"})
    fewdims.analyze(data, 2, scale=True, rotation="oblimin").save("out")
    assert "\n'=1+1," in Path("out/loadings.csv").read_text("utf-8")
    assert pd.read_excel("out/tables.xlsx", "loadings")["variable"][2] == "=1+1"
    assert Path("out/structure.csv").exists()
    fewdims.analyze(data.corr(), 3, n_samples=178).save("out")
    assert not {"structure.csv", "scores.csv", "report.html"} & set(os.listdir("out"))
    assert list(pd.read_csv("out/loadings.csv")) == ["variable", "PC1", "PC2", "PC3"]


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit wine.csv -o .", "did not make it"),
        ("fit wine.csv -o scores.csv", "takes a folder"),
        ("fit out/scores.csv -o out", "is an input"),
        ("fit out -o out/again", "would be read as data"),
        ("fit wine.csv -o out --color grape", "no column 'grape'"),
        ("fit wine.csv -o new --shape proline", "is a measure"),
        ("fit wine.csv --shape cultivar", "Add --output"),
        ("fit wine.csv --report figure.PNG", "is a web page"),
        ("transform out/model.fewdims wine.csv --report chart.pdf", "is a web page"),
        ("transform out/model.fewdims wine.csv --report r.html -o s.csv --row 179", "no row '179'"),
        ("transform out/model.fewdims wine.csv", "Say what to write"),
    ],
)
def test_a_refusal_changes_nothing(line, message, capsys):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    with refilling("out") as scratch:
        fewdims.fit(X, 2).save(scratch / "model.fewdims")
        X.to_csv(scratch / "scores.csv")
    before = contents()
    assert main(line.split()) == 1
    assert message in capsys.readouterr().err
    assert contents() == before


def test_the_report_of_new_rows():
    model, new = fewdims.fit(X, 3, scale=True), X.rename(index="<b>{}".format)
    model.save("model")
    new.loc["<b>100":, "hue"] += 3
    new.to_csv("new.csv")
    assert (
        main(
            [
                "transform",
                "model",
                "new.csv",
                "--report",
                "r.html",
                "--consecutive",
                "3",
                "-o",
                "s.csv",
                "--outliers",
            ]
        )
        == 0
    )
    judged, page = pd.read_csv("s.csv"), Path("r.html").read_text("utf-8")
    assert f"{judged['outlier'].sum()} of 178 rows" in page
    assert "is at &lt;b&gt;102." in page
    assert judged["alarm"].idxmax() == 102
    assert "<b>" not in page


def test_the_help_starts_with_the_few_options_that_matter(capsys):
    main(["fit", "--help"])
    first = capsys.readouterr().out.partition("Main options")[2].partition("Columns and rows")[0]
    assert [name in first for name in ("--output", "--scale", "--exclude", "--solver")] == [True] * 3 + [
        False
    ]


def test_letters_that_the_font_lacks_are_named_once(monkeypatch):
    monkeypatch.setattr(folder, "_figures", lambda analysis, *_: {"circle": analysis.plot.circle})
    with pytest.warns(UserWarning, match="lacks '灰'") as said:
        fewdims.analyze(X.rename(columns={"ash": "灰"}), 2, scale=True).save("out")
    assert len(said) == 1
    assert ">灰<" in Path("out/circle.svg").read_text("utf-8")


def test_saving_does_not_replace_the_file_that_was_analysed(tmp_path):
    with refilling(tmp_path / "out") as scratch:
        (scratch / "scores.csv").write_text(rows := "a,b\n1,2\n3,5\n4,4\n")
    with pytest.raises(fewdims.FewdimsError, match="is an input"):
        fewdims.analyze(tmp_path / "out/scores.csv", 1).save(tmp_path / "out")
    assert (tmp_path / "out/scores.csv").read_text() == rows


def test_a_cubes_rows_have_their_pixels(tmp_path):
    cube = np.random.default_rng(0).normal(size=(9, 14, 5)) * [9, 1, 1, 1, 1]
    cube[2, 10, 3] = 25
    np.save(tmp_path / "cube.npy", cube)
    analysis = fewdims.analyze(tmp_path / "cube.npy", 1)
    analysis.save(tmp_path / "out")
    outliers = pd.read_csv(tmp_path / "out/outliers.csv")
    assert outliers.loc[outliers["spe"].idxmax(), ["row", "down", "across"]].tolist() == [39, 3, 11]
    assert control_chart(*analysis.monitoring(), None).chosen.name == "pixel (3, 11)"


def test_the_methods_do_not_say_that_indicators_were_standardised():
    paragraph = methods(fewdims.analyze(WINE, 2, categorical="cultivar"))
    assert "Each numeric variable was centred on its mean and divided by its standard deviation" in paragraph


def test_the_first_alarm_is_the_first_in_time(tmp_path):
    analysis = fewdims.analyze(X, 3, scale=True)
    new = pd.DataFrame([X.mean()] * 40, pd.date_range("2024-01-01", periods=40))
    new.iloc[[10, 11, 12, 13, 30, 31, 32], 2] += np.arange(3, 10)
    forward, backward = (
        control_chart(*analysis.monitoring(rows, consecutive=3), None).chosen for rows in (new, new[::-1])
    )
    assert (forward.position, backward.position, backward.why) == (12, 27, "the first alarm")
    for title, terms in forward.contributions.items():
        assert backward.contributions[title] == pytest.approx(terms)
    analysis.monitored_model().save(model := tmp_path / "model.fewdims")
    new[::-1].to_csv(rows := tmp_path / "new.csv", index_label="day")
    main(["transform", str(model), str(rows), "--consecutive", "3", "--report", str(tmp_path / "new.html")])
    assert "is at 2024-01-13." in (tmp_path / "new.html").read_text("utf-8")
