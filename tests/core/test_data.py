"""Every container answers the questions of `Data` as NumPy does."""

import array_api_strict
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fewdims
from fewdims.data import as_data
from fewdims.data.cells import dense
from fewdims.data.disk import spool
from fewdims.files import ReadOptions, read

CELLS = np.random.default_rng(0).integers(-1, 4, (50, 6))
CONTAINERS = {
    "array": as_data,
    "CSC": lambda cells: as_data(sparse.csc_array(cells)),
    "COO": lambda cells: as_data(sparse.coo_matrix(cells)),
    "disk": lambda cells: as_data(spool([cells])),
    "Dask": lambda cells: as_data(da.from_array(cells, (20, 4))),
    "device": lambda cells: as_data(array_api_strict.asarray(cells)),
    "stream": lambda cells: read(np.array_split(cells, [1, 30])).data,
}
QUESTIONS = {
    "cells": (lambda data: data, CELLS),
    "columns": (lambda data: data.take_columns([4, 0, 1]), CELLS[:, [4, 0, 1]]),
    "adjacent columns": (lambda data: data.take_columns(range(1, 6)), CELLS[:, 1:]),
    "transposed": (lambda data: data.transposed(), CELLS.T),
    "gaps": (lambda data: data.with_gaps_at([-1, 3]), np.where(np.isin(CELLS, [-1, 3]), np.nan, CELLS)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("question", QUESTIONS)
def test_the_answer_of_numpy(question, container):
    ask, expected = QUESTIONS[question]
    whole, in_runs = (ask(CONTAINERS[container](CELLS)) for _ in range(2))
    assert whole.n_columns == expected.shape[1]
    assert_array_equal(dense(whole.cells()), expected)
    runs = list(map(dense, in_runs.host_runs(800)))
    assert len(runs) > 1
    assert_array_equal(np.concatenate(runs), expected)


def test_a_pass_over_a_stream_leaves_its_table_alone(tmp_path):
    rows = np.random.default_rng(0).normal(size=(30_000, 3))
    np.savetxt(tmp_path / "x.csv", rows, delimiter=",", header="a,b,c", footer="\nSource: us", comments="")
    table = read(tmp_path / "x.csv", ReadOptions(memory="1MB"))
    notes = table.notes
    first, again = (fewdims.fit(table).diagnostics.notes for _ in range(2))
    assert table.data.streamed
    assert table.notes == notes
    assert first == again
    assert len(first) == len(notes) + 1
