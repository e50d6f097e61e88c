import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fewdims import FewdimsError
from fewdims.data import as_data
from fewdims.files import ReadOptions, Table, chunks, read

X = np.arange(12.0).reshape(4, 3) ** 2
GAPPY = np.where(X == 1, np.nan, X)
LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pl.from_pandas(frame).to_arrow(),
    "dictionary": lambda frame: {name: frame[name].to_numpy() for name in frame},
}


def frame():
    labels = {
        "id": [5, 6, 7, 8],
        "kind": list("xyxy"),
        "day": pd.date_range("2024", periods=4),
        "none": np.nan,
    }
    return pd.DataFrame(GAPPY, columns=list("abc")).assign(**labels)


def test_importing_loads_only_numpy():
    code = "import sys, fewdims.files; print({'pandas', 'polars', 'scipy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("data", [X, X.astype("f2", order="F"), X.astype("u1"), sparse.coo_array(X)])
def test_matrices_pass_untouched(data):
    assert read(data).values is data


def test_a_frame_of_one_block_is_not_copied():
    data = pd.DataFrame(X, columns=list("abc"), index=list("wxyz"))
    table = read(data)
    assert np.shares_memory(table.values, data.to_numpy())
    assert list(table.row_names) == list("wxyz")
    assert read(pd.DataFrame(X)).names is None


@pytest.mark.parametrize(
    "data",
    [
        np.ma.masked_equal(X.astype(int), 1),
        np.where(X == 1, None, X),
        np.where(X == 1, pd.NA, X),
        [[None if cell == 1 else Decimal(cell) for cell in row] for row in X],
        GAPPY.astype(str),
    ],
)
def test_kinds_of_gap(data):
    assert_array_equal(read(data).values, GAPPY)


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames(library):
    table = read(LIBRARIES[library](frame()))
    assert_array_equal(table.values, GAPPY)
    assert table.set_aside == {"id": "identifier", "kind": "text", "day": "dates or times", "none": "empty"}
    assert list(table.row_names) == [5, 6, 7, 8]
    assert list(table.labels["kind"]) == list("xyxy")


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    ("types", "expected"),
    [("f4 f4", "f4"), ("f4 f8", "f8"), ("f4 i2", "f8"), ("u1 i2", "i2"), ("? f8", "f8")],
)
def test_common_type(library, types, expected):
    data = pd.DataFrame({f"v{at}": X[:, at].astype(dtype) for at, dtype in enumerate(types.split())})
    assert read(LIBRARIES[library](data)).values.dtype == expected


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="no extended precision")
@pytest.mark.parametrize("library", LIBRARIES)
def test_large_integers_beside_floats_are_not_rounded(library):
    data = pd.DataFrame({"t": 2**60 + np.arange(4), "x": X[:, 0] / 7})
    assert_array_equal(read(LIBRARIES[library](data)).values[:, 0] - 2**60, np.arange(4))


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"columns": ["c", "A "]}, "c a"),
        ({"columns": "c,a"}, "c a"),
        ({"columns": "b:c"}, "b c"),
        ({"columns": "1-2"}, "a b"),
        ({"columns": "[ac]"}, "a c"),
        ({"columns": ["a", "id"]}, "a id"),
        ({"exclude": [0]}, "b c"),
        ({"exclude": "1"}, "b c"),
        ({"weights": "c"}, "a b"),
        ({"expect": ("none", "id", "b")}, "none id b"),
    ],
)
def test_choosing_columns(options, names, again):
    table = read(read(frame()) if again else frame(), ReadOptions(**options))
    assert table.names == tuple(names.split())
    assert_array_equal(table.values, frame()[names.split()])


def test_a_choice_among_unnamed_columns_can_be_made_again():
    names = read(X, ReadOptions(exclude=[1])).names
    assert_array_equal(read(X, ReadOptions(expect=names)).values, X[:, [0, 2]])
    assert read(X[:, :2], ReadOptions(expect=names)).names is None


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X + 1j, {}, "Complex"),
        (pd.DataFrame(X + 1j), {}, "Complex"),
        (X[0], {}, "1-D"),
        ([[1, 2], [3]], {}, "row 2 has 1"),
        (X[:0], {}, "empty"),
        (pd.DataFrame(), {}, "empty"),
        (None, {}, "NoneType"),
        (pd.DataFrame({"a": [1, 2, "oops"]}), {}, "Row 3 of column 'a' holds 'oops'"),
        (frame()[["kind"]], {}, "No column of numbers"),
        (frame(), {"columns": "kinds"}, "Did you mean 'kind'"),
        (frame(), {"expect": ("a", "z")}, "lacks 1 .* 'z'"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(FewdimsError, match=message):
        read(data, ReadOptions(**options))


def test_chunks_share_out_labels_and_weights():
    table = Table(
        as_data(X),
        row_names=np.arange(4),
        labels={"k": np.array(list("wxyz"))},
        weights=[1, 2, 3, 4],
        memory=1,
    )
    pieces = [(p.values[0, 0], p.row_names[0], p.labels["k"][0], p.weights[0]) for p in chunks(table, True)]
    assert pieces == list(zip(X[:, 0], range(4), "wxyz", [1, 2, 3, 4], strict=True))
