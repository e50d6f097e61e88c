"""`fewdims fit` and `fewdims transform`."""

import inspect
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reports import read_report

import fewdims
from fewdims.cli import main
from fewdims.cli.fit import fit
from fewdims.cli.inputs import Reading

WINE = pd.read_csv(Path(__file__).parents[2] / "examples" / "wine.csv")
X = WINE.iloc[:, 1:].to_numpy()
COMMAND = [sys.executable, "-m", "fewdims"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits or a pseudo-terminal")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WINE.to_csv("wine.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        result = main(line.split())
        out, err = capsys.readouterr()
        assert result == status, err
        return err if status else out

    return run


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_option_of_fit_has_its_name_and_default():
    offered = inspect.signature(fit).parameters | inspect.signature(Reading).parameters
    for name, parameter in inspect.signature(fewdims.fit).parameters.items():
        assert offered[name].default == ("auto" if name == "n_components" else parameter.default)


def test_json_agrees_with_numpy(run):
    result = json.loads(run("fit wine.csv --scale -k all --json"))
    assert_allclose(result["explained_variance"], np.linalg.eigvalsh(np.corrcoef(X.T))[::-1])
    assert result["feature_names"] == list(WINE.columns[1:])
    assert {"n_samples", "n_components", "explained_variance_ratio", "components", "solver", "notes"} <= set(
        result
    )


def test_weights_gaps_and_columns(run):
    weights = np.arange(len(X)) % 3 + 1
    WINE.assign(w=weights, ash=WINE["ash"].mask(WINE.index < 5, -200)).to_csv("w.csv", index=False)
    line = "fit w.csv --weights w --na -200 --missing drop --columns alcohol:ash --ddof 0 -k 3 --json"
    expected = np.linalg.eigvalsh(np.cov(X[5:, :3].T, fweights=weights[5:], ddof=0))[::-1]
    assert_allclose(json.loads(run(line))["explained_variance"], expected)


def test_the_summary_names_the_flag_for_scaling(run):
    summary = run("fit wine.csv")
    assert "--scale" in summary
    assert "cultivar (text)" in summary


def test_scores_and_back(run):
    run("fit wine.csv --scale -k all --model m --scores s.parquet")
    WINE[WINE.columns[::-1]].to_csv("reversed.csv", index=False)
    run("transform m reversed.csv -o t.csv --outliers")
    scores, again = pd.read_parquet("s.parquet"), pd.read_csv("t.csv")
    assert_allclose(scores["PC1"].var(), np.linalg.eigvalsh(np.corrcoef(X.T))[-1])
    pd.testing.assert_frame_equal(again[scores.columns], scores)
    assert {"t2", "t2_limit", "spe", "spe_limit", "outlier"} <= set(again)
    run("transform m t.csv --inverse -o back.csv")
    pd.testing.assert_frame_equal(pd.read_csv("back.csv")[WINE.columns], WINE, check_dtype=False, rtol=1e-9)


def test_a_row_without_numbers_keeps_its_place(run):
    Path("x.csv").write_text("id,a,b\n01,1,2\n02,,\n03,2,5\n04,4,4\n")
    lines = run("fit x.csv -k 1 --scores -").splitlines()
    assert [line.split(",")[0] for line in lines] == ["id", "01", "02", "03", "04"]
    assert lines[2] == "02,"


def test_rotation_supplementary_and_report(run):
    run("fit wine.csv --scale -k 3 --rotation varimax --supplementary proline --scores s.csv --model m")
    assert list(pd.read_csv("s.csv")) == ["cultivar", "proline", "RC1", "RC2", "RC3"]
    assert "rotated" in run("transform m s.csv --inverse -o x.csv", 1)
    run("fit wine.csv --scale --report r.html --color cultivar")
    shown = read_report(Path("r.html"))[1]
    assert (shown["color"], shown["colourings"][0]["levels"][0]) == ("cultivar", "class_0")


@pytest.mark.parametrize("suffix", ["npy", "tif"])
def test_a_cube_comes_back_as_a_cube(run, suffix):
    cube = np.random.default_rng(0).normal(size=(170, 90, 6))
    np.save("cube.npy", cube)
    run(f"fit cube.npy -k all --model m --scores s.{suffix} --memory 1MB")
    run(f"transform m s.{suffix} --inverse -o back.npy")
    assert_allclose(np.load("back.npy"), cube, atol=1e-12)


def test_pictures_come_back_as_pictures(run):
    from PIL import Image

    pictures = np.random.default_rng(0).integers(0, 256, (4, 5, 6), dtype=np.uint8)
    Path("faces").mkdir()
    for name, picture in zip("abcd", pictures, strict=True):
        Image.fromarray(picture).save(f"faces/{name}.png")
    run("fit faces -k 3 --model m --scores s.csv")
    assert "in use" in run("transform m s.csv --inverse -o faces", 1)
    run("transform m s.csv --inverse -o again")
    with Image.open("again/c.png") as image:
        assert (np.asarray(image) == pictures[2]).all()


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")  # set by anndata itself
def test_scores_go_into_a_copy_of_an_anndata_file(run):
    anndata = pytest.importorskip("anndata")
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(X, obs=WINE[["cultivar"]].rename(index=str)).write_h5ad("cells.h5ad")
    run("fit cells.h5ad -k 2 --scores out.h5ad")
    result = anndata.read_h5ad("out.h5ad")
    assert_allclose(result.X, X)
    assert_allclose(result.obsm["X_pca"].var(axis=0, ddof=1), np.linalg.eigvalsh(np.cov(X.T))[:-3:-1])
    assert run("fit cells.h5ad -k 2 --scores -").startswith("row_name,cultivar,PC1,PC2\n0,class_0,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit wine.csv --scores ./wine.csv", "is an input"),
        ("fit w*.csv --model link", "is an input"),
        ("fit wine.csv --scores old.csv --model old.csv", "two outputs"),
        ("fit wine.csv --model m --scores s.doc", "format"),
        ("fit wine.csv --model m --scores s.tif", "cube"),
        ("fit wine.csv --model m --scores absent/s.csv", "absent/s.csv"),
        ("fit wine.csv --scores old.csv --model sub", "folder"),
        ("fit wine.csv -k 99 --model m --scores old.csv", "99"),
        ("fit wine.csv -k many", "many"),
        ("fit wine.csv --memory lots", "2GB"),
        ("fit wine.csv --scores old.csv --report r.html --color nope", "nope"),
        ("fit \x1b[2J.csv", "\\x1b[2J"),
        ("transform m wine.csv -o m", "is an input"),
        ("transform wine.csv m -o old.csv", "model"),
        ("transform m old.csv -o x.csv", "lacks 13"),
        ("transform m wine.csv -o x.npy --outliers", "table"),
    ],
)
def test_an_error_changes_no_file(run, line, message):
    run("fit wine.csv -k 2 --model m")
    Path("old.csv").write_text("a,b\n1,2\n3,5\n")
    Path("sub").mkdir()
    os.link("wine.csv", "link")
    before = contents()
    assert message in run(line, 1)
    assert contents() == before


def test_standard_input_through_the_real_command():
    options = ["--supplementary", "ash", "--exclude", "hue", "--json"]
    done = subprocess.run(
        [*COMMAND, "fit", "-", *options], input=Path("wine.csv").read_bytes(), capture_output=True
    )
    assert (json.loads(done.stdout)["n_features"], done.stderr) == (11, b"")


@posix
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npy", "h5ad"])
def test_a_disk_that_fills_up(suffix):
    import resource

    before = contents()
    done = subprocess.run(
        [*COMMAND, "fit", "wine.csv", "-k", "all", "--scores", f"s.{suffix}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "fewdims: error: File too large.\n")
    assert contents() == before


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_terminal_shows_progress_and_a_signal_leaves_nothing(name, status):
    import pty

    before = contents()
    reader, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "fit", "-", "--scores", "s.csv"],
        stdin=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(getattr(signal, name), signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while b"Fitting" not in shown:
            assert time.monotonic() < deadline
            shown += os.read(reader, 4096)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == status
    os.close(reader)
    assert contents() == before


@pytest.mark.parametrize("plain_rows", [0, 60_000])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_labels_that_look_like_numbers_come_out_as_they_went_in(run, plain_rows, suffix):
    odd = [
        ["1234567890123456789", "00123", "250.10", "1.50"],
        ["1234567890123456790", "456", "250.1", "2.25"],
    ]
    rows = [["7", "8", "9", "0.5"]] * plain_rows + odd
    lines = [f"{','.join(row)},{at % 3},{at % 7}" for at, row in enumerate(rows)]
    Path("new.csv").write_text("\n".join(["order,account,code,price,a,b", *lines]))
    fewdims.fit({"a": [1, 2, 4], "b": [2, 1, 5]}, 1).save("m")
    run(f"transform m new.csv --memory 1MB -o out.{suffix}")
    if suffix == "csv":
        assert pd.read_csv("out.csv", dtype=str).iloc[:, :4].to_numpy().tolist() == rows
    else:
        expected = [[*row[:3], float(row[3])] for row in rows]
        assert pd.read_parquet("out.parquet").iloc[:, :4].to_numpy().tolist() == expected
