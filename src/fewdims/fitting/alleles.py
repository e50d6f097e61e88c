"""Genotypes whose gaps take the mean: a tally of each variant gives its moments, and no row is read whole."""

from dataclasses import replace

import numpy as np

from fewdims.data.genotypes import Genotypes
from fewdims.files import Table
from fewdims.files.names import counted
from fewdims.fitting.incomplete import Completed, with_means
from fewdims.fitting.options import Options
from fewdims.linalg.moments import Moments
from fewdims.linalg.operator import Operator
from fewdims.missing.observed import MeanFilled


def tallied(data: Genotypes, options: Options, table: Table, wide: bool) -> Completed:
    """For rows without weights."""
    counts, copies = data.tally(), np.arange(3.0)
    cells, zeros = counts.sum(axis=0), np.zeros(data.n_columns)
    mean = copies @ counts / np.maximum(cells, 1)
    scatter = (counts * np.square(copies[:, None] - mean)).sum(axis=0)
    data = data.filled(mean)
    if (empty := data.empty_rows()).any():
        data = data.reweighted(~empty)
    count = int(np.count_nonzero(~empty))
    moments = Moments(count, float(count), mean, zeros, scatter, zeros, due_in=data.precision)
    observed = MeanFilled(moments, cells, cells.astype(float), zeros)
    completed = with_means(Operator(data, moments, options.scaling, wide), observed, table)
    if empty.any():
        completed = completed.noting(f"Set aside {counted(int(empty.sum()), 'wholly empty row')}.")
    return replace(completed, as_planned=True)
