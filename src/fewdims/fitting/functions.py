"""The public functions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fewdims.files import ReadOptions, Table, read
from fewdims.files.alignment import aligned, frame_index
from fewdims.fitting.options import Options, with_defaults
from fewdims.fitting.preparing import prepared
from fewdims.fitting.steps import fit_table, read_rows
from fewdims.machine.arrays import Array, Precision
from fewdims.model import Model
from fewdims.solvers.policy import Plan, check_square_fits

Columns = Sequence[str | int] | str | None


def read_input(data: object, *, weights: Array = None, **read_options: Any) -> Table:
    """The reading step of `fit`. `weights` is an array or the name of a column."""
    if isinstance(weights, str):
        read_options["weights"], weights = weights, None
    table = read(data, ReadOptions(**read_options))
    if hasattr(weights, "reindex"):
        weights = aligned(
            weights, table, None if read_options.get("transpose") else frame_index(data), "weights"
        )
    return table if weights is None else replace(table, weights=weights)


def fit(
    data: object,
    n_components: int | float | str | None = None,
    *,
    center: bool = True,
    scale: bool | str | None = None,
    whiten: bool = False,
    ddof: float = 1,
    retain: str = "variance",
    solver: str = "auto",
    missing: str | None = None,
    weights: Array = None,
    counts: bool = False,
    prepare: Sequence[str] | str | None = None,
    top: int | None = None,
    clip: float | None = None,
    column_weights: Array = None,
    categorical: Columns = None,
    levels: Sequence[str] | str | bool | None = None,
    below_limit: Sequence[str | float] | str | float | None = None,
    robust: bool = False,
    columns: Columns = None,
    exclude: Columns = None,
    transpose: bool = False,
    sheet: str | int | None = None,
    layer: str | None = None,
    na: Sequence[str | float] | str | float | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    header_rows: int | None = None,
    memory: int | str | None = None,
) -> Model:
    """Fit a principal component analysis.

    Parameters
    ----------
    data : of shape (n, d)
        An array, a sparse matrix, a data frame, a path or a list of paths, an iterator of blocks of rows, a
        Dask collection, or an array on a device. Rows are observations. Text, dates and identifiers in a
        table are labels and not variables. The data is never changed.
    n_components : int, float, str or None
        A count; a fraction in (0, 1), for the fewest components that exceed it; None for all; or a rule:
        "auto", "parallel", "kaiser", "broken-stick", "gavish-donoho", "mle" or "cv".
    center : bool
        Whether to subtract each column's mean.
    scale : bool, "pareto" or "binomial"
        Whether to divide each column by its standard deviation, by the root of that, or by √(2p(1 − p)) for
        counts of an allele. By default False; True beside `categorical`, and "binomial" for a PLINK file.
    whiten : bool
        Whether `transform` gives scores of unit variance.
    ddof : float
        Variances divide by n − ddof.
    retain : {"variance", "singular_values"}
        What a fraction measures: Σσ² or Σσ.
    solver : {"auto", "covariance", "covariance_svd", "svd", "krylov"}
        "auto" takes the cheapest route that meets the accuracy contract. A named solver warns if it misses.
    missing : {"impute", "mean", "drop", "error"}
        Fit on the observed cells, fill gaps with the column's mean, use complete rows only, or name the
        first gap. By default "impute", and "mean" for a PLINK file.
    weights : array of shape (n,), or the name of a column
        Whole numbers give the variances of repeated rows. Of other weights only the ratios matter.
    counts : bool
        Whether the weights count independent rows. Otherwise rules, tests and limits go by Kish's
        effective sample size.
    robust : bool
        Whether to leave out the rows that lie far from the bulk, even if they are a quarter of all. The
        result is the exact fit of the others, and `diagnostics.left_out` lists them.
    prepare : sequence of str
        Steps for each row, in order: "log", "log1p", "sqrt", "total", "clr", "snv", "derivative1" and
        "derivative2". A derivative takes its window as in "derivative1:11".
    top : int
        Keep only so many columns: those that vary most after `prepare`.
    clip : float
        Bound the centred and scaled values on both sides. They are then centred again.
    column_weights : array of shape (d,), or a mapping from names
        Each column is multiplied by the root of its weight, after scaling.
    categorical : columns, given as for `columns`
        Words or codes that take part as indicators, each divided by the root of its share.
    levels : sequence of str, or True
        The words of an ordered scale, read as 1, 2, 3 and so on. True takes ordered pandas categories.
    below_limit : str or sequence
        A spelling such as "<LOD", read as half the column's least value. "<0.05" is then read as 0.025.
    columns, exclude : names, positions, ranges such as "a:f", patterns such as "wl*", or a Boolean mask
        The variables, or the columns that are not.
    transpose : bool
        Whether the observations are the columns.
    layer : str
        Of an AnnData, in place of `.X`; or the kind of feature in 10x data.
    sheet, na, sep, decimal, encoding, header, skip, header_rows
        How to read a file, where that cannot be told from the file itself.
    memory : int or str
        The budget for data read from files, in bytes or as text such as "2GB".

    Returns
    -------
    Model
    """
    options = Options(n_components, center, scale or False, whiten, ddof, retain, solver, missing or "impute")
    options = replace(options, counts=counts, robust=robust)
    options = replace(options, prepare=prepare, top=top, clip=clip, column_weights=column_weights)
    table = read_input(
        data,
        weights=weights,
        columns=columns,
        exclude=exclude,
        categorical=categorical,
        levels=levels,
        below_limit=below_limit,
        transpose=transpose,
        sheet=sheet,
        layer=layer,
        na=na,
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        header=header,
        skip=skip,
        header_rows=header_rows,
        memory=memory,
    )
    return fit_table(table, replace(options, **with_defaults(table, scale, missing)))[0]


def covariance(
    data: object,
    ddof: float = 1,
    scale: bool = False,
    *,
    center: bool = True,
    missing: str = "impute",
    weights: Array = None,
    counts: bool = False,
    **read_options: Any,
) -> Array:
    """The covariance matrix of the columns or, with `scale`, their correlation matrix.

    Takes the data and the options that `fit` takes, and returns an array of shape (d, d).
    A constant column has zeros, and a wholly empty one NaN.
    """
    options = Options(None, center, scale, ddof=ddof, missing=missing, counts=counts)
    table = read_input(data, weights=weights, **read_options)
    table, options = prepared(table, options) if table.preparation is None else (table, options)
    check_square_fits(table.n_columns)
    with np.errstate(all="ignore"):
        completed = read_rows(table.weighted(), Plan("covariance", "It was asked for."), options, table)
        operator = completed.operator.with_products(Precision.DOUBLE)
        gram = operator.gram(Precision.DOUBLE).matrix / operator.divisor / operator.gain / operator.gain
        matrix = operator.padded(operator.padded(gram / 2 + gram.T / 2).T)
        matrix[list(completed.empty)] = matrix[:, list(completed.empty)] = np.nan
        return operator.backend.put(matrix, operator.moments.due_in.dtype)


def from_covariance(
    matrix: object,
    n_components: int | float | str | None = None,
    *,
    n_samples: int,
    mean: Array = None,
    feature_names: Sequence[str] | None = None,
    scale: bool = False,
    whiten: bool = False,
    ddof: float = 1,
    retain: str = "variance",
    solver: str = "auto",
) -> Model:
    """Fit a PCA to a covariance or correlation matrix, without the data.

    Parameters
    ----------
    matrix : array, data frame or path, of shape (d, d)
        Symmetric; one triangle may be left blank. Negative eigenvalues that come from rounding a published
        matrix are set to 0 and noted.
    n_samples : int
        The number of rows behind the matrix.
    mean : array of shape (d,), optional
        For `transform`, which otherwise takes rows to be centred already.
    feature_names : sequence of str, optional
        By default a table's column names.
    n_components, scale, whiten, ddof, retain, solver
        As in `fit`. `scale` turns a covariance matrix into a correlation matrix.

    Returns
    -------
    Model
    """
    from fewdims.fitting.published import fit_published

    options = Options(n_components, True, scale, whiten, ddof, retain, solver)
    return fit_published(read(matrix), options, n_samples, mean, feature_names)
