"""A Series whose index is named after columns of a file is matched by them, or refused."""

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.files.alignment import aligned
from fewdims.fitting.functions import read_input


@pytest.fixture
def panel(tmp_path):
    """A file, its numbers, and weights that are named after their rows."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["north", "south"], [0.5, 2.5, 7.5]], names=["site", "depth"])
    frame = pd.DataFrame(rng.standard_normal((6, 3)), index, list("abc"))
    frame.to_csv(tmp_path / "panel.csv")
    return tmp_path / "panel.csv", frame, pd.Series(np.arange(1.0, 7), index)


@pytest.mark.parametrize("levels", [["site", "depth"], ["depth", "site"]])
def test_several_label_columns_name_the_rows(panel, levels):
    path, frame, weights = panel
    model = fewdims.fit(path, 2, exclude="depth", weights=weights[::-1].reorder_levels(levels))
    np.testing.assert_allclose(model.mean, np.average(frame, 0, weights))


def test_an_index_that_is_a_variable_is_refused(panel):
    path, frame, weights = panel
    for data in (path, frame.reset_index()):
        with pytest.raises(fewdims.FewdimsError, match=r"depth.* takes as a variable"):
            fewdims.fit(data, 2, weights=weights[::-1])


def test_a_frame_may_keep_its_index_as_a_variable(panel):
    _, frame, weights = panel
    both = frame.reset_index().set_index(["site", "depth"], drop=False)
    model = fewdims.fit(both, 2, weights=weights[::-1])
    np.testing.assert_allclose(model.mean[-3:], np.average(frame, 0, weights))


def test_a_mapping_never_goes_by_position():
    with pytest.raises(fewdims.FewdimsError, match="no names to match"):
        aligned({"c": 1, "a": 2, "b": 3}, read_input(np.eye(3)), None, "color")
