"""`fewdims.PCA`, a scikit-learn estimator."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, validate_data

from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, read
from fewdims.files.alignment import aligned, frame_index
from fewdims.files.frames import frame_columns
from fewdims.fitting.batches import Batches
from fewdims.fitting.options import Options, with_defaults
from fewdims.fitting.steps import fit_table
from fewdims.machine.arrays import HOST, Array, Floats, Precision, device_of, is_dask, is_on_device, to_host
from fewdims.model import Diagnostics, Model, RowFormat, Totals, likelihood

if TYPE_CHECKING:
    from pandas import Index
    from sklearn.utils import Tags


_SVD_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")
_OPTIONS: tuple[str, ...] = (
    "n_components",
    "center",
    "scale",
    "ddof",
    "retain",
    "solver",
    "missing",
    "counts",
    "robust",
)
_OPTIONS += ("prepare", "top", "clip", "column_weights")
_WORDS = ("categorical", "levels", "below_limit")
_ARRAYS = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "scale_",
)
_SOLVED = (*_ARRAYS, "noise_variance_", "n_components_", "n_samples_")
# After `fit`, the d × d moments is kept for `partial_fit` only while it adds little to a pickle.
_KEPT_MOMENTS_COLUMNS = 1024


class _UnsolvedError(FewdimsError, NotFittedError):  # type: ignore[misc]
    """The batches so far have no solution, such as too few rows. To `hasattr`, the attributes are absent."""


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Exact principal component analysis, with the interface of `sklearn.decomposition.PCA`.

    Parameters
    ----------
    n_components, center, scale, whiten, ddof, retain, solver, counts, robust
    prepare, top, clip, column_weights, categorical, levels, below_limit
        As in `fewdims.fit`.
    missing : {"error", "impute", "mean", "drop"}
        As in `fewdims.fit`, but gaps are refused unless asked for.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}
        Every value gives the result of `solver`, which by default meets the accuracy contract.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted and not needed: the data is never changed, and nothing is approximate or random.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its `diagnostics` and `save`.
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_, noise_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn: plain attributes, which may be edited or assigned.
    scale_ : array of shape (d,) or None
        What each column is divided by.
    """

    # scikit-learn's PCA takes no weights, so a pipeline that routes them to its other steps must not fail.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    _model: Model | None = None  # all of the result but its components, which `components_` alone holds
    _batches: Batches | None = None
    _batch_options: Options | None = None  # those that the batches are solved with
    _default_scale: bool | str = False  # that of the first rows' field

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: object = None,
        center: bool = True,
        scale: bool | str | None = None,
        ddof: float = 1,
        retain: str = "variance",
        solver: str = "auto",
        missing: str = "error",
        counts: bool = False,
        robust: bool = False,
        prepare: Sequence[str] | str | None = None,
        top: int | None = None,
        clip: float | None = None,
        column_weights: Array = None,
        categorical: Sequence[str | int] | str | None = None,
        levels: Sequence[str] | str | bool | None = None,
        below_limit: Sequence[str | float] | str | float | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.center = center
        self.scale = scale
        self.ddof = ddof
        self.retain = retain
        self.solver = solver
        self.missing = missing
        self.counts = counts
        self.robust = robust
        self.prepare = prepare
        self.top = top
        self.clip = clip
        self.column_weights = column_weights
        self.categorical = categorical
        self.levels = levels
        self.below_limit = below_limit

    def fit(self, X: Array, y: object = None, sample_weight: Array = None) -> Self:
        """Fit on X of shape (n, d), forgetting any earlier rows."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(self, X: Array, y: object = None, sample_weight: Array = None) -> Array:
        """Fit, and return the scores of X. As in scikit-learn, no method of a subclass is called."""
        return self._scores(self._fit(X, sample_weight))

    # Which rows are odd shows only among all of them.
    @available_if(lambda self: not self.robust)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Array, y: object = None, sample_weight: Array = None) -> Self:
        """Add a batch of any size. The result is that of one fit on all rows, solved when first asked for."""
        options, first = self._options(), not self.__sklearn_is_fitted__()
        if self._words:
            raise FewdimsError(
                f"partial_fit keeps no rows, and {next(iter(self._words))} needs to see all of them. Use fit."
            )
        table = self._table(X, sample_weight) if first else self._matched(X, sample_weight)
        width = table.n_columns
        if (options.count or 0) > width:
            raise FewdimsError(f"n_components={options.count} must be at most the {width} columns.")
        batches = Batches.empty(width, options) if first else self._kept_batches()
        batches.add(table, options)
        if first:
            self._remember_columns(X, table)
        self._start_over(batches, self._options())
        return self

    def merge(self, other: "PCA") -> Self:
        """Add the rows that another estimator has seen, as if they had been given to `partial_fit` here."""
        mine, theirs = self._kept_batches(), other._kept_batches()
        if (self.n_features_in_, self._names) != (other.n_features_in_, other._names):
            raise FewdimsError("Only estimators that have seen the same columns in the same order can merge.")
        self._start_over(mine.merged(theirs), self._options())
        return self

    def set_params(self, **params: object) -> Self:
        """Set parameters. After `partial_fit` they apply at once, to all the rows seen so far."""
        super().set_params(**params)
        if self._batch_options is not None and (options := self._options()) != self._batch_options:
            self._start_over(self._batches, options)
        return self

    def transform(self, X: Array) -> Array:
        """The scores of X, of shape (n, k)."""
        self._check_fitted()
        return self._scores(self._matched(X))

    def inverse_transform(self, X: Array) -> Array:
        """Scores of shape (n, k) as rows in the data's units."""
        model = self._current()
        return model.inverse_transform(_promoted(X, model))

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic PCA model, of shape (d, d)."""
        return self._likelihood().covariance()

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return self._likelihood().precision()

    def score_samples(self, X: Array) -> Array:
        """Each row's log-likelihood under the probabilistic PCA model."""
        return self._likelihood().log_density(
            self._variables(self._matched(X)), refuse_gaps=self.missing == "error"
        )

    def score(self, X: Array, y: object = None) -> float:
        """The mean of `score_samples`."""
        fitted, table = self._likelihood(), self._variables(self._matched(X))
        densities = fitted.log_density(table, refuse_gaps=self.missing == "error")
        return float(table.data.off_device(densities).mean())

    @property
    def model_(self) -> Model:
        """The model, with whatever the caller has since done to `whiten` or to the fitted attributes."""
        model = self._current()
        return replace(model, axes=model.axes.copy())

    # Solving after every batch would cost d³ each time. So the attributes are filled in when one is first
    # asked for, or when the estimator is pickled, copied or hashed: none of these can tell which came first.

    def __getattr__(self, name: str) -> Array:
        if name in _SOLVED or name == "model_":
            self._check_fitted()
            self._solve_batches()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, object]:
        with suppress(_UnsolvedError):
            self._solve_batches()
        state = dict(super().__getstate__())
        if self._batches is not None:
            state["_batches"] = copy.deepcopy(self._batches)  # or a shallow copy would add rows to both
        return state

    def _solve_batches(self) -> None:
        if self._model is None and self._batch_options is not None:
            try:
                if self._batch_options.robust:
                    raise FewdimsError(
                        "A robust fit needs all rows at once, and partial_fit keeps none. Use fit."
                    )
                self._adopt(self._kept_batches().model(self._batch_options, self._names))
            except FewdimsError as error:
                raise _UnsolvedError(str(error)) from None

    def _fit(self, X: Array, weights: Array) -> Table:
        options, table = self._options(), self._table(X, weights)
        options = replace(options, **with_defaults(table, self.scale, self.missing))
        model, moments = fit_table(table, options)
        batches = None
        if (
            moments is not None
            and model.n_features <= _KEPT_MOMENTS_COLUMNS
            and not (options.learns or self._words)
        ):
            batches = Batches(moments, model.rows.backend, steps=tuple(options.prepare or ()))
        self._remember_columns(X, table)
        self._start_over(batches, None)
        self._adopt(model)
        return table

    def _start_over(self, batches: Batches | None, options: Options | None) -> None:
        for name in _SOLVED:
            self.__dict__.pop(name, None)
        self._model, self._batches, self._batch_options = None, batches, options

    def _adopt(self, model: Model) -> None:
        """Give each fitted attribute its own copy of the model's value, unless the caller has assigned it."""
        host = model.on_host()
        for name in _SOLVED:
            value = getattr(host, name.removesuffix("_"))
            if isinstance(value, np.ndarray):
                value = model.rows.backend.put(value.copy())
            elif isinstance(value, float):
                value = np.float64(value)
            self.__dict__.setdefault(name, value)
        self._model = replace(model, axes=model.axes[:0].copy())

    def _current(self) -> Model:
        """The model that the fitted attributes describe now. It shares the memory of `components_`."""
        axes = to_host(self.components_)
        self._solve_batches()
        if axes.ndim != 2:
            raise FewdimsError(f"components_ must have the shape (k, d), not {axes.shape}.")
        axes = np.asarray(axes, Precision.due_for(axes.dtype).dtype).view()
        fitted = self._model or self._blank_model(axes)
        model = replace(
            fitted,
            axes=axes,
            whiten=bool(self.whiten),
            rows=replace(fitted.rows, missing="mean" if self.missing == "mean" else "impute"),
        )
        if vars(self).get("mean_") is None:
            raise FewdimsError("mean_ must have a number for each column. To subtract nothing, assign zeros.")
        if vars(self).get("scale_") is None:
            model = replace(model, scaled=False, column_scale=None, scaling=())
        if (mean := self._edited("mean_", fitted)) is not None:
            model = replace(model, origin=mean, origin_remainder=np.zeros_like(mean), regression=None)
        if (scale := self._edited("scale_", fitted)) is not None:
            model = replace(
                model, column_spread=scale, scaled=True, column_scale=None, scaling=(), regression=None
            )
        if (variances := self._edited("explained_variance_", fitted)) is not None:
            model = replace(model, norms=np.sqrt(variances * model.totals.divisor))
        if {model.origin.shape, model.column_spread.shape} != {axes.shape[1:]}:
            raise FewdimsError(
                f"components_ has {axes.shape[1]:,} columns, which the other fitted attributes do not. "
                "To use other columns, assign components_ and mean_ to a new estimator."
            )
        if len(model.norms) != len(axes) and self.whiten:
            raise FewdimsError("To whiten, explained_variance_ needs one value for each row of components_.")
        if len(model.norms) != len(axes) or len(fitted.norms) != len(axes):
            model = replace(
                model, norms=np.resize(model.norms, len(axes)), choice=None, residual_moments=None
            )
        return model

    def _edited(self, name: str, fitted: Model) -> Floats | None:
        """An attribute's value if it is no longer the model's, which has more digits."""
        if (value := vars(self).get(name)) is None:
            return None
        value, original = to_host(value), getattr(fitted.on_host(), name.removesuffix("_"))
        same = original is not None and np.array_equal(value, original, equal_nan=True)
        return None if same else np.array(value, np.float64)

    def _blank_model(self, axes: Floats) -> Model:
        """What stands in for a fit where the attributes were assigned to a new estimator."""
        self._require("mean_", *(["explained_variance_"] if self.whiten else []))
        count, width = axes.shape
        rows = vars(self).get("n_samples_", width + 1)
        return Model(
            axes=axes[:0],
            norms=np.full(count, np.sqrt(rows - 1)),
            origin=np.zeros(width),
            origin_remainder=np.zeros(width),
            column_spread=np.ones(width),
            totals=Totals(rows, rows, 1, rows - 1, rows),
            centered=True,
            scaled=False,
            whiten=False,
            diagnostics=Diagnostics("none", "The components were assigned.", 0, 0.0),
            rows=RowFormat(backend=device_of(self.components_) if is_on_device(self.components_) else HOST),
        )

    def _require(self, *names: str) -> None:
        if absent := [name for name in names if name not in vars(self)]:
            raise NotFittedError(f"Beside components_, assign {' and '.join(absent)} too, or call fit.")

    def _scores(self, table: Table) -> Array:
        model = self._current()
        if table.data.in_memory and table.n_columns:
            table = replace(table, data=as_data(_promoted(table.values, model)))
        return model.projection.over(self._variables(table), "scores", refuse_gaps=self.missing == "error")

    def _variables(self, table: Table) -> Table:
        chain = self._model and self._model.preparation
        return chain.apply(table) if chain and table.preparation is None else table

    @property
    def _words(self) -> dict[str, Array]:
        """The options in use that make numbers of text."""
        return {name: value for name in _WORDS if (value := getattr(self, name)) is not None}

    def _likelihood(self) -> likelihood.ProbabilisticPCA:
        model = self._current()
        self._require("explained_variance_", "noise_variance_")
        return likelihood.ProbabilisticPCA(model, float(self.noise_variance_))

    @property
    def _n_features_out(self) -> int:
        return int(self.components_.shape[0])

    @property
    def _names(self) -> tuple[str, ...] | None:
        names = vars(self).get("feature_names_in_")
        return None if names is None else tuple(names)

    def __sklearn_is_fitted__(self) -> bool:
        return self._batches is not None or "components_" in vars(self)

    def __sklearn_tags__(self) -> "Tags":
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )

    def _options(self) -> Options:
        """The options of a fit. Whitening is none of them, since it is applied to the result."""
        if self.svd_solver not in _SVD_SOLVERS:
            raise FewdimsError(f"svd_solver must be one of {_SVD_SOLVERS}, not {self.svd_solver!r}.")
        given = {name: getattr(self, name) for name in _OPTIONS}
        given["scale"] = self._default_scale if self.scale is None else self.scale
        checked = Options(whiten=self.whiten, **given)
        return replace(checked, whiten=False)

    def _kept_batches(self) -> Batches:
        self._check_fitted()
        if self._batches is None:
            raise FewdimsError(
                "The earlier fit kept no covariance matrix, so more rows cannot be added to it. Give all "
                "batches, the first too, to partial_fit of a new estimator."
            )
        return self._batches

    def _table(self, X: Array, weights: Array = None) -> Table:
        """Every column is a variable, as in scikit-learn."""
        if self._words:
            table = read(X, ReadOptions(columns=None if _is_read(X) else "*", **self._words))
        elif type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
            table = Table(as_data(X))
        elif is_dask(X) and hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            table = read(X, ReadOptions(expect=tuple(X.columns)))
        elif _is_read(X) or isinstance(X, np.ma.MaskedArray) or is_on_device(X):
            table = read(X)
        elif (columns := frame_columns(X)) is not None:
            table = Table(
                as_data(columns.numbers(list(range(columns.n_columns)))), columns.names, columns.row_names
            )
        else:
            X = check_array(X, accept_sparse=True, dtype=_dtypes(X), ensure_all_finite=False, estimator=self)
            table = Table(as_data(X))
        if hasattr(weights, "reindex") and _names_rows(weights.index, X):
            weights = aligned(weights, table, frame_index(X), "sample_weight")
        if weights is not None:
            table.weights = weights
        return table

    def _remember_columns(self, X: Array, table: Table) -> None:
        self._default_scale = table.defaults.get("scale", False)
        if self._words and not _is_read(X):
            validate_data(self, X, skip_check_array=True)
            return
        if table.names is None:
            self.__dict__.pop("feature_names_in_", None)
        elif _is_read(X):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        else:
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = table.n_columns

    def _matched(self, X: Array, weights: Array = None) -> Table:
        """Later data, which must have the same columns in the same order."""
        if self._words and self._model is not None:
            if not _is_read(X):
                validate_data(self, X, reset=False, skip_check_array=True)
            return self._model.read(X)
        table, names = self._table(X, weights), vars(self).get("feature_names_in_")
        same = table.names is None if names is None else list(table.names or ()) == names.tolist()
        if not same and not _is_read(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif not same and names is not None and table.names is not None:
            raise FewdimsError("The feature names should match those that were passed during fit, in order.")
        expected = vars(self).get("n_features_in_") or np.shape(self.components_)[-1]
        if (width := table.n_columns) != expected:
            raise FewdimsError(
                f"X has {width} features, but {type(self).__name__} is expecting {expected} "
                "features as input."
            )
        return table


def _names_rows(index: "Index", X: object) -> bool:
    """Whether weights with this index are matched by it. Searches cut them by position, so mere row numbers
    count only if they are not the default and cover the frame's own.
    """
    if index.dtype.kind != "i" or index.name:
        return True
    rows = None if is_dask(X) else frame_index(X)
    if rows is None or not (rows.is_unique and index.is_unique):
        return False
    return not np.array_equal(index, np.arange(len(index))) and bool(rows.isin(index).all())


def _promoted(X: Array, model: Model) -> Array:
    """A float64 model gives float64 results for float32 rows too, as in scikit-learn."""
    if (isinstance(X, np.ndarray) or issparse(X)) and X.dtype == np.float32:
        return X.astype(model.axes.dtype, copy=False)
    return X


def _is_read(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or is_dask(X) or type(X).__module__.startswith("anndata.")


def _dtypes(X: object) -> str | list[type]:
    return (
        "numeric" if getattr(getattr(X, "dtype", None), "kind", "O") in "fiubc" else [np.float64, np.float32]
    )
