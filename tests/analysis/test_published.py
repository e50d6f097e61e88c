import json

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.cli import main

MATRIX = np.array([[1, 0.5, 0.1, -0.12], [0.5, 1, 0.2, 0.05], [0.1, 0.2, 1, 0.6], [-0.12, 0.05, 0.6, 1]])
PRINTED = {
    "whole": pd.DataFrame(MATRIX, list("abcd"), list("abcd")).to_csv(),
    "lower": ",a,b,c,d\na,1,,,\nb,.5,1,,\nc,.1,.2,1,\nd,-.12,.05,.6,1\n",
    "upper": "a,b,c,d\n1,.5,.1,-.12\n,1,.2,.05\n,,1,.6\n,,,1\n",
    "numbered": "Variable,1,2,3,4\na,1,,,\nb,.5,1,,\nc,.1,.2,1,\nd,-.12,.05,.6,1\n",
    "starred": "Variable,1,2,3,4\na,-,,,\nb,.5**,-,,\nc,.1,.2*,-,\nd,-.12,.05,.6**,-\n",
}


@pytest.fixture
def rows():
    """100 rows whose correlations are exactly the matrix."""
    noise = np.random.default_rng(0).normal(size=(100, 4))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0]
    return pd.DataFrame(white @ np.linalg.cholesky(MATRIX).T * [1, 2, 3, 4], columns=list("abcd"))


@pytest.mark.parametrize("form", PRINTED)
def test_a_printed_matrix_gives_what_its_rows_give(form, rows, tmp_path):
    (path := tmp_path / "matrix.csv").write_text(PRINTED[form])
    with pytest.raises(fewdims.FewdimsError, match=r"correlation matrix of 4 variables.*--n-samples"):
        fewdims.analyze(path)
    found = fewdims.analyze(path, n_samples=100, rotation="oblimin")
    expected = fewdims.analyze(rows, scale=True, rotation="oblimin")
    for table in ("loadings", "component_correlations", "variable_cos2"):
        pd.testing.assert_frame_equal(getattr(found, table), getattr(expected, table), atol=1e-6)
    assert vars(found.adequacy) == pytest.approx(vars(expected.adequacy))
    assert found.rules.equals(expected.rules.drop("cv"))


def test_a_covariance_matrix_keeps_its_units(rows):
    found = fewdims.analyze(rows.cov(), 2, n_samples=100, rotation="promax")
    pd.testing.assert_frame_equal(found.loadings, fewdims.analyze(rows, 2, rotation="promax").loadings)


def test_what_needs_rows_is_refused(tmp_path):
    analysis = fewdims.analyze(MATRIX, 2, n_samples=100)
    assert "100 rows" in str(analysis)
    assert "Meaning" in analysis._repr_html_()
    for call in (
        analysis.intervals,
        analysis.outliers,
        analysis.plot.biplot,
        lambda: analysis.scores,
        lambda: analysis.q2,
        lambda: analysis.to_html(tmp_path / "report.html"),
    ):
        with pytest.raises(fewdims.FewdimsError, match="has no rows"):
            call()
    for options in ({"weights": np.ones(4)}, {"top": 3}, {"prepare": "log1p"}, {"robust": True}):
        with pytest.raises(fewdims.FewdimsError, match=r"no rows to (weigh|prepare)"):
            fewdims.analyze(MATRIX, n_samples=100, **options)


def test_other_square_tables_are_data():
    for table in (np.eye(4), np.random.default_rng(0).random((4, 4)), 1 - MATRIX):
        assert fewdims.analyze(table, 2).model.n_samples == 4
    assert fewdims.analyze(MATRIX, 2, n_samples=0).model.n_samples == 4


def test_the_command_rotates_a_matrix_and_writes_no_scores(rows, tmp_path, capsys):
    (path := tmp_path / "matrix.csv").write_text(PRINTED["lower"])
    command = ["fit", str(path), "--n-samples", "100", "--rotation", "promax"]
    assert not main([*command, "--json"])
    expected = fewdims.analyze(rows, 2, scale=True, rotation="promax").loadings.T
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["rotated_loadings"], expected, atol=1e-8)
    assert main([*command, "--scores", str(tmp_path / "scores.csv")])
    assert "has no rows" in capsys.readouterr().err
    assert not (tmp_path / "scores.csv").exists()
