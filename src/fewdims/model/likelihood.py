"""A model read as a Gaussian: probabilistic PCA (Tipping and Bishop), in the data's units."""

from dataclasses import dataclass, replace

import numpy as np

from fewdims.errors import warn
from fewdims.files import Table
from fewdims.linalg.moments import scale_both_sides
from fewdims.machine.arrays import Array, Floats
from fewdims.model.model import Model


@dataclass(frozen=True)
class ProbabilisticPCA:
    """The model's variance along each component, and `noise` in every other direction."""

    model: Model
    noise: float

    def covariance(self) -> object:
        return self._with_eigenvalues(self._variances, self.noise, self._scale)

    def precision(self) -> object:
        """The inverse of the covariance, or its pseudo-inverse where some direction has no variance."""
        variances = self._variances
        inverses = np.divide(1, variances, out=np.zeros_like(variances), where=variances > 0)
        return self._with_eigenvalues(inverses, 1 / self.noise if self.noise else 0.0, 1 / self._scale)

    def log_density(self, table: Table, *, refuse_gaps: bool) -> object:
        """Each row's log density; −∞ throughout, with a warning, if the covariance is singular."""
        model, variances, noise, scale = self.model, self._variances, self.noise, self._scale
        left = model.n_features - model.n_components
        projection = (replace(model, whiten=False) if model.whiten else model).projection

        def local(what: str) -> Array:
            return table.data.off_device(projection.over(table, what, refuse_gaps=refuse_gaps))

        scores = local("scores")
        if not variances.all() or (left and not noise):
            warn(_why_singular(model), RuntimeWarning)
            density = scores.sum(axis=1) * 0 - np.inf
        else:
            distances = (scores * scores) @ (1 / variances)
            volume = np.log(variances).sum() + 2 * np.log(scale).sum() + model.n_features * np.log(2 * np.pi)
            if left:
                distances, volume = distances + local("residuals") / noise, volume + left * np.log(noise)
            density = (-0.5 * (distances + volume)).astype(scores.dtype)
        return table.data.backend.put(density)

    @property
    def _variances(self) -> Floats:
        return np.maximum(np.square(self.model.deviations), self.noise)

    @property
    def _scale(self) -> Floats:
        """A column without weight counts as a constant one does."""
        scale = self.model.on_host().scale
        return np.ones(self.model.n_features) if scale is None else np.nan_to_num(scale, posinf=1)

    def _with_eigenvalues(self, leading: Floats, others: float, stretch: Floats) -> object:
        model = self.model
        matrix = (model.axes.T * (leading - others)) @ model.axes
        matrix[np.diag_indices_from(matrix)] += others
        matrix = scale_both_sides(matrix, stretch).astype(model.axes.dtype, copy=False)
        return model.rows.backend.put(matrix)


def _why_singular(model: Model) -> str:
    rank, constant = int(np.count_nonzero(model.deviations)), int(np.count_nonzero(model.column_spread == 0))
    if rank + constant == model.n_features:
        cause = f"{constant:,} of the columns {'is' if constant == 1 else 'are'} constant"
    elif rank >= model.n_samples - model.centered:
        cause = f"there are only {model.n_samples:,} rows"
    elif np.count_nonzero(model.spreads > 1e-12 * model.spreads.max()) + constant < model.n_features:
        cause = "some columns are too small to tell from rounding beside the largest (scale=True keeps them)"
    else:
        cause = "some columns are copies or sums of others"
    remedy = f" Keep fewer than {rank:,} components." if rank > 1 else ""
    return (
        f"The log-likelihood is −∞: the fitted rows vary in only {rank:,} of {model.n_features:,} "
        f"directions, because {cause}, and the components leave no variance for the others.{remedy}"
    )
