"""`fewdims.PCA`, a scikit-learn estimator."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from fewdims.errors import FewdimsError
from fewdims.fitting.batches import Batches
from fewdims.fitting.options import Options
from fewdims.fitting.pipeline import fit_table
from fewdims.io import Table, read
from fewdims.io.foreign import is_dask, is_on_device, to_host
from fewdims.io.frames import frame_columns
from fewdims.matrices.summary import Summary
from fewdims.model import Model, likelihood

_SVD_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")
# After `fit`, the d × d summary is kept for `partial_fit` only while it adds little to a pickle.
_KEPT_SUMMARY_COLUMNS = 1024
# The fitted attributes that `transform` reads, so that editing them works as it does in scikit-learn.
_EDITABLE = ("components", "mean", "explained_variance")


class _UnsolvedError(FewdimsError, NotFittedError):  # type: ignore[misc]
    """The batches so far have no solution, such as too few rows. To `hasattr`, the attributes are absent."""


@dataclass
class _Fitted:
    model: Model | None
    batches: Batches | None
    attributes: dict[str, Any] = field(default_factory=dict)  # those handed out or set so far


def _attribute(name: str) -> Any:
    """A fitted attribute: a writable copy of the model's, made on first use."""

    def get(self: "PCA") -> Any:
        value, attributes = getattr(self._solved(), name), self._fitted.attributes
        if name not in attributes:
            attributes[name] = value.copy() if isinstance(value, np.ndarray) else value
        return attributes[name]

    def put(self: "PCA", value: Any) -> None:
        get(self)
        self._fitted.attributes[name] = value

    return property(get, put, doc=f"`model_.{name}`.")


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Exact principal component analysis, with the interface of `sklearn.decomposition.PCA`.

    Parameters
    ----------
    n_components, center, scale, whiten, ddof, retain, solver
        As in `fewdims.fit`.
    missing : {"error", "impute", "drop"}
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
        As in scikit-learn.
    scale_ : array of shape (d,) or None
        What each column is divided by.
    """

    components_ = _attribute("components")
    explained_variance_ = _attribute("explained_variance")
    explained_variance_ratio_ = _attribute("explained_variance_ratio")
    singular_values_ = _attribute("singular_values")
    mean_ = _attribute("mean")
    scale_ = _attribute("scale")
    noise_variance_ = _attribute("noise_variance")
    n_components_ = _attribute("n_components")
    n_samples_ = _attribute("n_samples")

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
        random_state: Any = None,
        center: bool = True,
        scale: bool = False,
        ddof: float = 1,
        retain: str = "variance",
        solver: str = "auto",
        missing: str = "error",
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on X of shape (n, d), forgetting any earlier rows. Whole-number weights act as repeats."""
        options, table = self._options(), self._table(X, sample_weight)
        model, summary = fit_table(table, options)
        batches = None
        if summary is not None and model.n_features <= _KEPT_SUMMARY_COLUMNS:
            batches = Batches(summary, model.axes.dtype == np.float32, model.placement)
        self._remember_columns(X, table)
        self._fitted = _Fitted(model, batches)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of any size. The result is that of one fit on all rows, solved when first asked for."""
        options, first = self._options(), not self.__sklearn_is_fitted__()
        table = self._table(X, sample_weight) if first else self._matched(X, sample_weight)
        width = table.n_columns
        if (options.count or 0) > width:
            raise FewdimsError(f"n_components={options.count} must be at most the {width} columns.")
        batches = Batches(Summary.empty(width)) if first else self._batches()
        batches.add(table, options.missing)
        if first:
            self._remember_columns(X, table)
        self._fitted = _Fitted(None, batches)
        return self

    def merge(self, other: "PCA") -> Self:
        """Add the rows that another estimator has seen, as if they had been given to `partial_fit` here."""
        mine, theirs = self._batches(), other._batches()
        if (self.n_features_in_, self._names) != (other.n_features_in_, other._names):
            raise FewdimsError("Only estimators that have seen the same columns in the same order can merge.")
        self._fitted = _Fitted(None, mine.merged(theirs))
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any) -> Any:
        """The scores of X, of shape (n, k)."""
        projection = self.model_.projection
        return projection.over(self._matched(X), "scores", refuse_gaps=self.missing == "error")

    def inverse_transform(self, X: Any) -> Any:
        """Scores of shape (n, k) as rows in the data's units."""
        return self.model_.inverse_transform(X)

    def get_covariance(self) -> Any:
        """The covariance of the probabilistic PCA model, of shape (d, d)."""
        return likelihood.covariance(self.model_)

    def get_precision(self) -> Any:
        """The inverse of `get_covariance`."""
        return likelihood.precision(self.model_)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under the probabilistic PCA model."""
        return likelihood.log_likelihood(self.model_, self._matched(X), refuse_gaps=self.missing == "error")

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        scores = self.score_samples(X)
        return float((scores if is_dask(scores) else to_host(scores)).mean())

    def _solved(self) -> Model:
        self._check_fitted()
        fitted = self._fitted
        if fitted.model is None:
            try:
                fitted.model = self._batches().model(self._options(), self._names)
            except FewdimsError as error:
                raise _UnsolvedError(str(error)) from None
        return fitted.model

    @property
    def _n_features_out(self) -> int:
        return self._solved().n_components

    @property
    def _names(self) -> tuple[str, ...] | None:
        names = vars(self).get("feature_names_in_")
        return None if names is None else tuple(names)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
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
        if self.svd_solver not in _SVD_SOLVERS:
            raise FewdimsError(f"svd_solver must be one of {_SVD_SOLVERS}, not {self.svd_solver!r}.")
        return Options(
            self.n_components,
            self.center,
            self.scale,
            self.whiten,
            self.ddof,
            self.retain,
            self.solver,
            self.missing,
        )

    def _batches(self) -> Batches:
        self._check_fitted()
        if self._fitted.batches is None:
            raise FewdimsError(
                "The earlier fit kept no covariance matrix, so more rows cannot be added to it. Give all "
                "batches, the first too, to partial_fit of a new estimator."
            )
        return self._fitted.batches

    @property
    def model_(self) -> Model:
        """The model, with whatever the caller has since done to `whiten` or to the fitted attributes."""
        model = self._solved()
        changes: dict[str, Any] = {}
        if self.whiten != model.whiten:
            changes["whiten"] = self.whiten
        for name in _EDITABLE:
            value, original = self._fitted.attributes.get(name), vars(model).get(name)
            if value is not original and value is not None:
                value = to_host(value)
                if not np.array_equal(value, to_host(original), equal_nan=name == "mean"):
                    changes |= _edited(model, name, value)
        return replace(model, **changes) if changes else model

    def _table(self, X: Any, weights: Any = None) -> Table:
        """Every column is a variable, as in scikit-learn."""
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
            table = Table(X)
        elif isinstance(X, str | os.PathLike | np.ma.MaskedArray) or is_dask(X) or is_on_device(X):
            table = read(X)
        elif (columns := frame_columns(X)) is not None:
            table = Table(columns.numbers(list(range(columns.n_columns))), columns.names)
        else:
            table = Table(
                check_array(X, accept_sparse=True, dtype=_dtypes(X), ensure_all_finite=False, estimator=self)
            )
        if weights is not None:
            table.weights = weights
        return table

    def _remember_columns(self, X: Any, table: Table) -> None:
        if table.names is None:
            self.__dict__.pop("feature_names_in_", None)
        elif _is_read(X):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        else:
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = table.n_columns

    def _matched(self, X: Any, weights: Any = None) -> Table:
        """Later data, which must have the same columns in the same order."""
        table, names = self._table(X, weights), vars(self).get("feature_names_in_")
        same = table.names is None if names is None else list(table.names or ()) == names.tolist()
        if not same and not _is_read(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif not same and names is not None and table.names is not None:
            raise FewdimsError("The feature names should match those that were passed during fit, in order.")
        if (width := table.n_columns) != self.n_features_in_:
            raise FewdimsError(
                f"X has {width} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return table


def _is_read(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or is_dask(X)


def _dtypes(X: Any) -> Any:
    return (
        "numeric" if getattr(getattr(X, "dtype", None), "kind", "O") in "fiubc" else [np.float64, np.float32]
    )


def _edited(model: Model, name: str, value: Any) -> dict[str, Any]:
    if name == "components":
        return {"axes": value.astype(model.axes.dtype)}
    if name == "mean":
        return {"origin": value.astype(np.float64), "origin_remainder": np.zeros(len(value))}
    return {"norms": np.sqrt(value.astype(np.float64) * (model.total_weight - model.ddof))}
