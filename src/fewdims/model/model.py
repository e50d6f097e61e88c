"""The model and what is derived from it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, read
from fewdims.files.names import refuse_shuffled_positions
from fewdims.machine.arrays import HOST, Array, Backend, Floats
from fewdims.model.limits import CONFIDENCE, moments_without
from fewdims.model.shrinkage import shrinkage
from fewdims.preparation import Preparation

if TYPE_CHECKING:
    from pandas import DataFrame

    from fewdims.missing.regression import Regression
    from fewdims.model.projection import Projection


@dataclass(frozen=True)
class Diagnostics:
    """What ran, why, and how well.

    Attributes
    ----------
    solver, reason : str
        The algorithm that gave the result, and why it ran.
    passes : int
        How often the data was read.
    estimated_error : float
        The largest estimated relative error of a singular value that is not null. Where cells were filled it
        is at least their share of all cells, which is a rough scale and no bound.
    meets_contract : bool
        Whether every component is estimated to be within the accuracy contract. Never where cells were
        filled, since the contract is about complete data.
    notes : tuple of str
        What a reader of the result should know.
    filled_cells : int
        Gaps that were estimated, or filled with the mean.
    converged : bool
        False if that estimate did not pass its test of optimality.
    set_aside : mapping
        For each column that is not a variable, why.
    left_out : tuple of int
        The positions, from 0, of the rows that a robust fit left out.
    enough_cells : bool
        False if too few cells were observed to support an estimate.
    """

    solver: str
    reason: str
    passes: int
    estimated_error: float
    meets_contract: bool = True
    notes: tuple[str, ...] = ()
    filled_cells: int = 0
    converged: bool = True
    set_aside: Mapping[str, str] = field(default_factory=dict)
    left_out: tuple[int, ...] = ()
    enough_cells: bool = True


@dataclass(frozen=True)
class Totals:
    """How much data a model rests on."""

    n_samples: int
    total_weight: float
    ddof: float
    divisor: float  # of the variances
    sample_size: float  # the number of independent rows that the fit is worth


@dataclass(frozen=True)
class RowFormat:
    """How rows come in and go out."""

    feature_names: tuple[str, ...] | None = None
    reading: Mapping[str, object] = field(default_factory=dict)  # reading options that later data inherits
    missing: str = "impute"  # how a gap in later rows is filled: "impute" or "mean"
    picture_shape: tuple[int, ...] | None = None
    picture_bits: int | None = None
    backend: Backend = HOST  # where a model's properties are


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted PCA. Make one with `fewdims.fit`, `fewdims.from_covariance` or `fewdims.load`.

    The fields are NumPy arrays. The properties give the same numbers in the data's type and, for a model
    fitted on a device, on that device.
    """

    axes: Floats  # k × d, in float32 if the data was
    norms: Floats  # the singular values
    origin: Floats  # what is subtracted from a row; NaN for a column that was wholly empty
    origin_remainder: Floats  # the digits of the mean that a float64 cannot hold
    column_spread: Floats  # standard deviations, or root mean squares if not centred
    centered: bool
    scaled: bool  # whether each column is divided by just its spread
    whiten: bool
    totals: Totals
    rows: RowFormat
    diagnostics: Diagnostics
    choice: str | None = None  # how the number of components was chosen
    spectrum: Floats | None = None  # every singular value, where the solver had them
    residual_moments: tuple[float, ...] | None = None  # for the limit of the prediction error
    preparation: Preparation | None = None  # from rows as they are read to the variables of the arrays above
    column_scale: Floats | None = None  # what each variable is divided by, if not just by its spread
    scaling: tuple[str, ...] = ()  # what went into that: "unit", "pareto" or "binomial", and "weights"
    regression: "Regression | None" = None  # what the estimate of gaps learnt, which fills later ones too
    normal_distances: Floats | None = None  # 2 × m: the sorted T² and errors of rows known to be normal

    def __post_init__(self) -> None:
        for array in (self.axes, self.norms, self.origin, self.origin_remainder, self.column_spread):
            array.setflags(write=False)
        for optional in (self.spectrum, self.column_scale, self.normal_distances):
            if optional is not None:
                optional.setflags(write=False)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, tuple(getattr(self, each.name) for each in fields(self))

    def _given(self, array: Floats) -> Array:
        if self.rows.backend != HOST:
            return self.rows.backend.put(array, self.axes.dtype)
        with np.errstate(over="ignore"):
            array = array.astype(self.axes.dtype, copy=False)
        array.setflags(write=False)
        return array

    @property
    def n_components(self) -> int:
        return len(self.axes)

    @property
    def n_samples(self) -> int:
        return self.totals.n_samples

    @property
    def sample_size(self) -> float:
        """The number of independent rows that the fit is worth: Kish's, if they were weighted."""
        return self.totals.sample_size

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.rows.feature_names

    @property
    def n_features(self) -> int:
        return int(self.axes.shape[1])

    @cached_property
    def components(self) -> Array:
        """Unit vectors of shape (k, d), one axis a row, in order of falling variance."""
        return self._given(self.axes)

    @cached_property
    def singular_values(self) -> Array:
        return self._given(self.norms)

    @cached_property
    def deviations(self) -> Floats:
        """The standard deviation of each component's scores, in float64 on the host."""
        deviations: Floats = self.norms / np.sqrt(self.totals.divisor)
        return deviations

    @cached_property
    def explained_variance(self) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            return self._given(np.square(self.deviations))

    @cached_property
    def explained_variance_ratio(self) -> Array:
        return self._given(self.shares)

    @cached_property
    def mean(self) -> Array:
        """Each column's mean, or zeros if the model is not centred."""
        return self._given(self.origin)

    @cached_property
    def scale(self) -> Array:
        """What each column is divided by (1 for a constant one), or None if the model is not scaled."""
        return self._given(self.divisors) if self.scaled or self.column_scale is not None else None

    @cached_property
    def divisors(self) -> Floats:
        """`scale` in float64 on the host, with ones if the model is not scaled."""
        if self.column_scale is not None:
            return self.column_scale
        return np.where(self.scaled & (self.column_spread > 0), self.column_spread, 1.0)

    @property
    def spreads(self) -> Floats:
        """Each variable's standard deviation as the fit saw it, after any scaling."""
        return self.column_spread / self.divisors

    @cached_property
    def total_deviation(self) -> float:
        """The root of the total variance, which exists even where its square overflows."""
        if self.scaled:
            return float(np.sqrt(np.count_nonzero(self.column_spread)))
        largest = self.spreads.max()
        return float(largest * np.linalg.norm(self.spreads / largest))

    @property
    def shares(self) -> Floats:
        """Each component's share of the variance, in float64 on the host."""
        shares: Floats = np.minimum(np.square(self.deviations / self.total_deviation), 1.0)
        return shares

    @property
    def total_variance(self) -> float:
        return self.total_deviation * self.total_deviation

    @property
    def left_share(self) -> float:
        """The share of the variance that the components leave out."""
        if self.spectrum is None:
            return max(0.0, 1 - float(self.shares.sum()))
        rest = self.spectrum[self.n_components :] / np.sqrt(self.totals.divisor)
        return float(np.square(rest / self.total_deviation).sum())

    @property
    def noise_variance(self) -> float:
        """The mean of the eigenvalues that were not kept."""
        left = min(self.n_samples, self.n_features) - self.n_components
        return self.left_share * self.total_variance / left if left > 0 else 0.0

    @cached_property
    def shrinkage(self) -> Floats:
        """For each component, the expected spread of new rows' scores as a share of the training rows'."""
        return shrinkage(self)

    def on_host(self) -> "Model":
        """The same model with NumPy arrays for its properties."""
        return self if self.rows.backend == HOST else replace(self, rows=replace(self.rows, backend=HOST))

    def truncate(self, n_components: int) -> "Model":
        """The model of the first `n_components` components."""
        if not isinstance(n_components, Integral) or not 0 <= int(n_components) <= self.n_components:
            raise FewdimsError(
                f"Cannot keep {n_components!r} components: give a whole number from 0 to {self.n_components}."
            )
        if n_components == self.n_components:
            return self
        axes, norms = self.axes[:n_components].copy(), self.norms[:n_components]
        moments = self.residual_moments and moments_without(self.residual_moments, self.shares[n_components:])
        return replace(
            self, axes=axes, norms=norms, choice=None, residual_moments=moments, normal_distances=None
        )

    def read(self, data: object, **read_options: Any) -> Table:
        """Read data as `fewdims.fit` would, with its columns matched to this model's and prepared alike."""
        if self.preparation is None:
            return self._matched(data, read_options)
        if isinstance(data, Table) and data.preparation is not None:
            return data
        return self.preparation.apply(self._matched(data, read_options))

    @property
    def expected(self) -> dict[str, Any]:
        """The `ReadOptions` that find this model's columns in other data."""
        if (chain := self.preparation) is None:
            return {"expect": self.feature_names}
        return chain.expected

    def _matched(self, data: object, read_options: Mapping[str, Any]) -> Table:
        chain, expected = self.preparation, self.expected
        n_columns = self.n_features if chain is None else chain.width - len(chain.levels)
        given = {name: value for name, value in read_options.items() if value is not None}
        read_options = {**self.rows.reading, **given}
        plain = expected["expect"] is None and not read_options
        table = read(data, None if plain else ReadOptions(**read_options | expected))
        if expected["expect"] is None:
            refuse_shuffled_positions(table.names)
        if (width := table.n_columns) != n_columns:
            raise FewdimsError(
                f"The data has {width:,} columns of numbers, but the model has {n_columns:,}. "
                "Give the same columns in the same order."
            )
        return table

    @cached_property
    def projection(self) -> "Projection":
        from fewdims.model.projection import Projection

        return Projection(self)

    def transform(self, data: object, *, unshrink: bool = False, **read_options: Any) -> Array:
        """Project rows on the components.

        Parameters
        ----------
        data : array, sparse matrix, data frame, path or Dask collection, of shape (n, d)
            Named columns are matched by name. Gaps are filled as `impute` fills them.
        unshrink : bool
            Divide the scores by `shrinkage`. For rows that took no part in the fit.

        Returns
        -------
        array of shape (n, k)
            The scores, whitened if the model is: on the data's device, or lazy for Dask.
            A wholly empty row gives NaN.
        """
        return self.projection.scores(self.read(data, **read_options), unshrink=unshrink)

    def inverse_transform(self, scores: Array) -> Array:
        """Map scores of shape (n, k) back to rows of shape (n, d) in the data's units.

        Steps of `prepare` are undone as far as they can be, and a warning says what cannot.
        """
        if self.preparation is not None:
            self.preparation.warn_of_losses()
        return self.projection.inverse(scores)

    def reconstruction_error(self, data: object, **read_options: Any) -> Array:
        """Each row's squared distance from the fitted subspace, in scaled units if the model is scaled."""
        return self.projection.over(self.read(data, **read_options), "residuals")

    def outliers(
        self,
        data: object,
        confidence: float = CONFIDENCE,
        *,
        normal: object = None,
        consecutive: int | None = None,
        contributions: bool = False,
        **read_options: Any,
    ) -> "DataFrame":
        """Judge new rows by Hotelling's T² and by their squared prediction error.

        Parameters
        ----------
        data
            Rows in any form that `transform` takes.
        confidence : float
            The share of normal rows that each limit lets pass.
        normal : optional
            Rows that are known to be normal and took no part in the fit, read as `data` is. They set the
            limits, which otherwise are those of `with_limits` or assume independent Gaussian rows.
        consecutive : int, optional
            Adds `alarm`, which marks a row that ends so many outliers in a row.
        contributions : bool
            Adds `t2:NAME` and `spe:NAME` for each variable. Their sizes add up to `t2` and `spe`, and they
            are negative where the variable is too low.

        Returns
        -------
        pandas.DataFrame
            `t2`, `t2_limit`, `spe`, `spe_limit`, `outlier` (beyond either limit) and `drivers` (the
            variables that add most to an outlier's excess), with one row for each row of the data.
        """
        from fewdims.model.outliers import Monitor, limits_of

        model = self.on_host()
        limits = limits_of(model, confidence, None if normal is None else self.read(normal, **read_options))
        return Monitor(model, limits, consecutive, contributions).frame(self.read(data, **read_options))

    def with_limits(self, normal: object, **read_options: Any) -> "Model":
        """The same model, with the limits of `outliers` set by `normal` rows. They are saved with it.

        The rows must have taken no part in the fit. `truncate` drops the limits, which no longer suit.
        """
        from fewdims.model.outliers import sorted_distances

        distances = sorted_distances(self.on_host(), self.read(normal, **read_options))
        return replace(self, normal_distances=distances)

    def impute(self, data: object, **read_options: Any) -> Array:
        """Fill each gap with its expected value, given the row's other cells.

        Returns a data frame for a data frame, with all its columns, and otherwise an array.
        Observed cells are untouched.
        """
        from fewdims.files.frames import like_input

        table = self._matched(data, read_options)
        if self.preparation is not None:
            return self.preparation.imputed(data, table, self.projection.filled)
        return like_input(data, table, self.projection.over(table, "filled"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically. `fewdims.load` restores it bit for bit."""
        from fewdims.model.storage import write_model

        write_model(self, path)

    def summary(self, scale_hint: str = "scale=True") -> str:
        """The columns used, the variance table, and what weighs most in each leading component."""
        from fewdims.model.printing import describe

        return describe(self, scale_hint)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return (
            f"<fewdims.Model: {self.n_components} components of {self.n_samples:,} × {self.n_features:,}, "
            f"{self.shares.sum():.1%} of the variance>"
        )


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is executed."""
    from fewdims.model.storage import read_model

    return read_model(path)
