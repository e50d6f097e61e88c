"""The rules that an analysis lists agree with a fit by each, also where totals leave directions empty."""

import numpy as np
import pytest
from oracle import realistic

import fewdims


@pytest.mark.parametrize("rule", ["mle", "gavish-donoho"])
def test_rounding_in_the_spectrum_is_not_taken_for_variance(rule):
    parts = realistic(3000, 60, dtype=np.float32)
    data = np.hstack([parts, parts[:, :30] + parts[:, 30:]])
    listed = fewdims.analyze(data, 15).dimensions.quick_choices[rule].count
    assert listed == fewdims.fit(data, rule).n_components <= 60
