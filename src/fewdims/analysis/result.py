"""The `Analysis`: a model with its data, and the labelled tables that follow from the two."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import Components, ratio, variable_names
from fewdims.analysis.dimensions import Adequacy, Dimensions
from fewdims.analysis.outliers import RobustCheck, alarm_rate, monitored, robust_check
from fewdims.analysis.supplementary import Supplementary, relate
from fewdims.analysis.training import Training, plain_scores
from fewdims.analysis.uncertainty import (
    LEVEL,
    REPLICATES,
    Interval,
    Intervals,
    Uncertainty,
    bootstrap,
    check_request,
    quick_bootstrap,
)
from fewdims.files import Table, chunks
from fewdims.files.alignment import row_index
from fewdims.machine.arrays import Floats
from fewdims.model import Model
from fewdims.model.limits import CONFIDENCE, check_squares
from fewdims.model.outliers import Monitor, limits_of

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series

    from fewdims.views.plots import Plotter
    from fewdims.views.sample import Sampler


class Analysis:
    """A model together with its data. `fewdims.analyze` makes one.

    Every table is a pandas frame, made on first use. With a rotation, the tables and figures describe the
    rotated components RC1, RC2 and so on, while `model` stays as it was fitted.

    Attributes
    ----------
    model : Model
    rotation : str or None
    component_names : tuple of str
    options : mapping
        What `analyze` was given besides the data.
    """

    def __init__(
        self,
        model: Model,
        training: Training,
        supplementary: Mapping[str, bool],
        rotation: str | None,
        options: Mapping[str, object] | None = None,
        inputs: Sequence[str] = (),
    ) -> None:
        self.options, self._inputs = options or {}, inputs
        self.model, self.training, self.table, self.rotation = model, training, training.table, rotation
        self._host, self._categorical = model.on_host(), supplementary
        self.components = Components(self._host, rotation)
        self.dimensions = Dimensions(self._host, training)
        self.component_names = self.components.names
        self._bootstraps: dict[tuple[int, int], Uncertainty] = {}

    @cached_property
    def loadings(self) -> "DataFrame":
        """Components × √eigenvalue; for scaled data, each variable's correlation with each component.

        After promax or oblimin they are the pattern: the weights that rebuild the variables from `scores`.
        """
        return self._by_variable(self.components.loadings)

    @cached_property
    def communalities(self) -> "Series":
        """The share of each variable's variance that the components keep together."""
        return self._by_variable(self.components.communalities[:, None], ["communality"])["communality"]

    @cached_property
    def component_correlations(self) -> "DataFrame":
        """The correlations of the components with each other: none, except after promax or oblimin."""
        return _frame(self.components.mutual_correlations, list(self.component_names), self.component_names)

    @cached_property
    def variable_contributions(self) -> "DataFrame":
        """Each variable's part in each component, in percent."""
        return self._by_variable(self.components.contributions)

    @cached_property
    def variable_cos2(self) -> "DataFrame":
        """The share of each variable's variance that each component accounts for."""
        return self._by_variable(self.components.correlations**2)

    @cached_property
    def scores(self) -> "DataFrame":
        """The projected rows. Rotated scores have variance 1: `scores @ loadings.T` rebuilds the data."""
        return self._by_row(self.components.scores(self._rows[0]))

    @cached_property
    def row_contributions(self) -> "DataFrame":
        """Each row's part in the variance of each component, in percent."""
        plain, weights, _ = self._rows
        squares = self.components.weighted_squares(plain, weights)
        return self._by_row(ratio(squares, np.nansum(squares, axis=0) / 100))

    @cached_property
    def row_cos2(self) -> "DataFrame":
        """The squared cosine of the angle between each row and each component."""
        check_squares(self._host)
        errors = np.concatenate([self._host.reconstruction_error(chunk) for chunk in chunks(self.table)])
        return self._by_row(self.components.cos2(self._rows[0], errors))

    @cached_property
    def supplementary_correlations(self) -> "DataFrame":
        """The correlation of each supplementary numeric column with each component."""
        return self._by_key(self.related.correlations, None)

    @cached_property
    def category_centres(self) -> "DataFrame":
        """The mean scores of each category, of the columns that took part and of supplementary ones."""
        return self._by_key(self.centres, ("column", "category"))

    @cached_property
    def category_v_tests(self) -> "DataFrame":
        """Each category's distance from the centre of all rows, in standard errors."""
        return self._by_key(self.related.v_tests, ("column", "category"))

    @cached_property
    def rules(self) -> "DataFrame":
        """The `n_components` that each affordable rule chooses, and its `reason`."""
        choices = self.dimensions.choices
        columns = {
            "n_components": [choice.count for choice in choices.values()],
            "reason": [choice.reason for choice in choices.values()],
        }
        return _frame(columns, list(choices))

    @cached_property
    def q2(self) -> "Series":
        """For each number of components, the share of the variance of held-out cells that they predict."""
        q2 = self.dimensions.cross_validation.q2
        return _frame({"q2": q2}, range(1, len(q2) + 1)).rename_axis("n_components")["q2"]

    def intervals(
        self, confidence: float = LEVEL, *, replicates: int = REPLICATES, seed: int = 0
    ) -> Intervals:
        """Give bootstrap intervals for each component's variance and for `loadings`.

        Parameters
        ----------
        confidence : float, default 0.95
            For each interval by itself.
        replicates : int, default 200
        seed : int, default 0

        Returns
        -------
        Intervals
            `variances` and `loadings`, each with `low` and `high`, and the `close` components.
        """
        check_request(confidence, replicates, seed)
        found, names = self.bootstrapped(replicates, seed), list(self.component_names)
        variances, loadings = _frame(vars(found.variances(confidence)), names), found.loadings(confidence)
        return Intervals(
            Interval(variances["low"], variances["high"]),
            Interval(self._by_variable(loadings.low), self._by_variable(loadings.high)),
            [tuple(f"PC{at + 1}" for at in run) for run in found.close],
            confidence,
        )

    def bootstrapped(self, replicates: int = REPLICATES, seed: int = 0) -> Uncertainty:
        """The intervals as plain arrays."""
        if (key := (replicates, seed)) not in self._bootstraps:
            self._bootstraps[key] = bootstrap(self._host, self.components, self.training, *key)
        return self._bootstraps[key]

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """The same for the figures and sentences, unless it would be slow."""
        return quick_bootstrap(self._host, self.components, self.training)

    @property
    def reducible(self) -> bool:
        """Whether a component of the correlations stands above noise, whatever the variables' units."""
        return self.dimensions.reducible

    @property
    def adequacy(self) -> Adequacy | None:
        """Bartlett's test and KMO, or None unless the correlation matrix has an inverse."""
        return self.dimensions.adequacy

    def outliers(
        self,
        data: object = None,
        confidence: float = CONFIDENCE,
        *,
        normal: object = None,
        consecutive: int | None = None,
        contributions: bool = False,
    ) -> "DataFrame":
        """As `Model.outliers`, and by default for the training rows, whose limits allow for their own pull.

        For the training rows of a robust fit, the column `left_out` marks those that it left out.
        """
        monitor, rows = self.monitoring(data, confidence, normal, consecutive)
        table = replace(monitor, contributions=contributions).frame(rows)
        if data is None and self.training.whole is not None:
            table["left_out"] = np.isin(np.arange(len(table)), self.model.diagnostics.left_out)
        return table

    def monitoring(
        self,
        data: object = None,
        confidence: float = CONFIDENCE,
        normal: object = None,
        consecutive: int | None = None,
    ) -> tuple[Monitor, Table]:
        """The judge and the rows behind `outliers`."""
        if data is None:
            self.training.require_rows()
        model = self.monitored_model()
        limits = limits_of(
            model, confidence, None if normal is None else model.read(normal), training=data is None
        )
        return Monitor(model, limits, consecutive), self.table if data is None else model.read(data)

    def alarm_rate(self, confidence: float = CONFIDENCE) -> float:
        """Estimate the share of new normal rows that `outliers` will flag, from each half of the rows."""
        return alarm_rate(self._host, self.training, confidence)

    def monitored_model(self) -> Model:
        """Give the model with all that its outlier limits need, to be saved and used on new rows."""
        return self._monitored

    def project(self, data: object) -> NDArray[np.floating]:
        """Give the scores of any rows, rotated as `scores` are."""
        return self.components.scores(plain_scores(self._host, data))

    @property
    def plot(self) -> "Plotter":
        """The figures, each a method.

        They are `scree`, `scores`, `scores3d`, `biplot`, `circle`, `loadings`, `outliers`,
        `over_time`, `lines`.
        """
        from fewdims.views.plots import Plotter

        return Plotter(self)

    def to_html(
        self, path: str | os.PathLike[str], color: str | None = None, shape: str | None = None
    ) -> None:
        """Write the report: one self-contained page, whose rows start out marked by the columns given."""
        from fewdims.files.writers import check_page_name
        from fewdims.views.page import write_report

        check_page_name(path)
        self.training.require_rows()
        write_report(self, path, color, shape)

    def save(
        self, folder: str | os.PathLike[str], color: str | None = None, shape: str | None = None
    ) -> None:
        """Write the report, the model, every table and figure, and a paragraph of methods.

        Parameters
        ----------
        folder : path
            New, empty, or written by an earlier call. Only the files which that call wrote, and which
            are unchanged, are replaced. An error leaves the folder as it was.
        color, shape : str, optional
            The columns that give the rows their colours and their markers.
        """
        from fewdims.files.owned import refilling
        from fewdims.views.folder import fill

        with refilling(folder, self._inputs) as scratch:
            fill(scratch, self, color, shape)

    def summary(self, scale_hint: str = "scale=True") -> str:
        """Give the model's summary, then the rules for k, the rotation and the supplementary columns."""
        from fewdims.views.terminal import summary

        return summary(self, scale_hint)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<fewdims.Analysis of {self.model!r}>"

    def _repr_html_(self) -> str:
        from fewdims.views.page import compact_report

        return compact_report(self)

    @cached_property
    def sampler(self) -> "Sampler":
        """The rows that the figures and the report show."""
        from fewdims.views.sample import Sampler

        self.training.require_rows()
        return Sampler(self.monitored_model(), self.components, self.training)

    @property
    def centres(self) -> dict[tuple[str, str], Floats]:
        """`category_centres` as plain arrays."""
        return self.components.category_centres | self.related.centres

    @cached_property
    def related(self) -> Supplementary:
        """The supplementary results as plain arrays."""
        mean_weight = self.model.totals.total_weight / self.model.n_samples
        return relate(self.training, self._categorical, self.project, mean_weight)

    @cached_property
    def robust_check(self) -> RobustCheck | None:
        """What a robust fit would change, where that is affordable."""
        return robust_check(self.monitored_model(), self.training)

    @cached_property
    def _monitored(self) -> Model:
        return monitored(self._host, self.training)

    @cached_property
    def _rows(self) -> tuple[NDArray[np.floating], Floats, "Index | None"]:
        scores, weights, names = [], [], []
        for chunk in self.training.chunks(labels=True):
            scores.append(plain_scores(self._host, chunk))
            weights.append(chunk.weights)
            names.append(chunk.row_names)
        return np.concatenate(scores), np.concatenate(weights), row_index(names)

    def _by_row(self, values: NDArray[np.floating]) -> "DataFrame":
        return _frame(values.astype(self.model.axes.dtype), self._rows[2], self.component_names)

    def _by_variable(self, values: Floats, columns: Sequence[str] | None = None) -> "DataFrame":
        typed = values.astype(self.model.axes.dtype)
        return _frame(typed, list(variable_names(self.model)), columns or self.component_names)

    def _by_key(
        self, rows: Mapping[str, Floats] | Mapping[tuple[str, str], Floats], levels: Sequence[str] | None
    ) -> "DataFrame":
        import pandas as pd

        index = pd.MultiIndex.from_tuples(list(rows), names=levels) if levels else list(rows)
        values = np.array(list(rows.values())).reshape(len(rows), len(self.component_names))
        return _frame(values, index, self.component_names)


def _frame(values: object, index: object, columns: Sequence[str] | None = None) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(values, index=index, columns=None if columns is None else list(columns), copy=False)
