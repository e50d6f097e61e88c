"""Supplementary columns whose cells are not what they seem."""

import numpy as np
import pandas as pd
import pytest
from oracle import realistic

import fewdims

FRAME = pd.DataFrame(realistic(60, 4), columns=list("abcd"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_is_constant_but_for_rounding_correlates_with_nothing(dtype):
    total = np.where(FRAME["a"] > FRAME["a"].median(), 1, np.nextafter(dtype(1), dtype(0))).astype(dtype)
    frame = FRAME.assign(total=total, real=1e9 + FRAME["a"] / FRAME["a"].std() / 1000)
    analysis = fewdims.analyze(frame, 2, supplementary=["total", "real"])
    found = analysis.supplementary_correlations
    assert not found.loc["total"].any()
    np.testing.assert_allclose(found.loc["real"], analysis.scores.corrwith(FRAME["a"]), atol=1e-3)


def test_times_with_zones_are_one_measure(tmp_path):
    times = [f"2024-03-31T{1 + at % 2:02}:{at:02}:00+{1 + at % 2:02}:00" for at in range(60)]
    FRAME.assign(when=times).to_csv(tmp_path / "rows.csv", index=False)
    analysis = fewdims.analyze(tmp_path / "rows.csv", 2, supplementary="when")
    expected = [np.corrcoef(scores, np.arange(60))[0, 1] for scores in analysis.scores.to_numpy().T]
    np.testing.assert_allclose(analysis.supplementary_correlations.loc["when"], expected)
    assert analysis.sampler.colouring("when").times
