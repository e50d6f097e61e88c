"""The components as an analysis shows them: with their lengths, and rotated if asked."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.oblique import best_turn, nearest_orthogonal
from fewdims.analysis.rotation import turned_variances
from fewdims.files.names import positional_name
from fewdims.machine.arrays import Floats
from fewdims.model import Model
from fewdims.model.printing import percent


def variable_names(model: Model) -> Sequence[str]:
    names = model.feature_names
    return [positional_name(at) for at in range(model.n_features)] if names is None else names


def score_spreads(model: Model) -> Floats:
    """Give each component's standard deviation, and 0 for one that is only rounding error."""
    return np.where(model.projection.null, 0.0, model.deviations)


def ratio(top: NDArray[np.floating], bottom: NDArray[np.floating] | float) -> Floats:
    """Divide, with 0 for a quotient by zero."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


class Components:
    """Everything about the variables and components that needs no row of the data."""

    def __init__(self, model: Model, rotation: str | None) -> None:
        self._model, self.spreads = model, score_spreads(model)
        self.rotation = rotation if self.spreads.any() else None
        self.oblique = self.rotation not in (None, "varimax")
        self.names = tuple(f"{'RC' if rotation else 'PC'}{at + 1}" for at in range(model.n_components))

    @cached_property
    def _turn(self) -> Floats:
        turn, real = np.eye(len(self.spreads)), np.flatnonzero(self.spreads)
        if self.rotation:
            turn[np.ix_(real, real)] = best_turn(
                self.without_rounding(self.unrotated[:, real]), self.rotation
            )
        return turn

    def without_rounding(self, loadings: Floats) -> Floats:
        """Zero the loadings that are mere rounding beside their variable's own spread, whatever its unit."""
        return np.where(self.communalities[:, None] > 1e-24, loadings, 0.0)

    @cached_property
    def _score_turn(self) -> Floats:
        return np.asarray(np.linalg.inv(self._turn).T)

    @property
    def unrotated(self) -> Floats:
        return self._model.axes.T * self.spreads

    @cached_property
    def loadings(self) -> Floats:
        """Variables × components: the pattern, if the components are correlated."""
        return self.unrotated @ self._turn if self.rotation else self.unrotated

    @cached_property
    def shares(self) -> Floats:
        """Each component's share of the total variance."""
        shares = self._model.shares
        return turned_variances(np.diag(np.sqrt(shares)), self._turn) if self.rotation else shares

    @property
    def variances(self) -> Floats:
        return turned_variances(np.diag(self.spreads), self._turn) if self.rotation else self.spreads**2

    @property
    def mutual_correlations(self) -> Floats:
        if not self.oblique:
            return np.eye(len(self.names))
        correlations = self._score_turn.T @ self._score_turn
        np.fill_diagonal(correlations, 1.0)
        return correlations

    @property
    def communalities(self) -> Floats:
        """The share of each variable's variance that the components keep. No rotation changes it."""
        squares = ratio(self.unrotated, self._model.spreads[:, None]) ** 2
        return np.asarray(np.minimum(squares.sum(axis=1), 1.0))

    @cached_property
    def correlations(self) -> Floats:
        """The correlation of each variable with each component; a cosine, if the data was not centred."""
        structure = self.unrotated @ self._score_turn if self.oblique else self.loadings
        return np.clip(ratio(structure, self._model.spreads[:, None]), -1, 1)

    @property
    def contributions(self) -> Floats:
        squares = ratio(self.loadings, self.spreads[:1]) ** 2
        return 100 * ratio(squares, squares.sum(axis=0))

    @property
    def titles(self) -> list[str]:
        """The names with their shares of the variance, for the axes of a figure."""
        return [f"{name} ({percent(share)})" for name, share in zip(self.names, self.shares, strict=True)]

    @cached_property
    def category_centres(self) -> dict[tuple[str, str], Floats]:
        """The mean scores of each category in the fit: its indicator's covariance with them, by its share."""
        model, chain = self._model, self._model.preparation
        if chain is None or not chain.categories:
            return {}
        own, totals = slice(len(chain.kept), None), model.totals
        per_row = totals.divisor / totals.total_weight
        shares = model.origin[own] if model.centered else np.square(model.column_spread[own]) * per_row
        known = (shares > 0) & np.isfinite(model.divisors[own])
        stretch = ratio(np.where(known, model.divisors[own], 0) * per_row, shares)
        centres = self.scores(model.axes[:, own].T * np.square(self.spreads) * stretch[:, None])
        keys = [(name, word) for name, words in chain.categories.items() for word in words]
        return {key: centre for key, centre, shown in zip(keys, centres, known, strict=True) if shown}

    def scores(self, plain: NDArray[np.floating]) -> NDArray[np.floating]:
        """Turn plain projections into the scores that go with `loadings`."""
        if not (self.rotation or self._model.whiten):
            return plain
        return self.standard(plain).astype(plain.dtype, copy=False)

    def standard(self, plain: NDArray[np.floating]) -> Floats:
        """Turn plain projections into scores of variance 1."""
        whitened = ratio(plain, self.spreads)
        return whitened @ self._score_turn if self.rotation else whitened

    def weighted_squares(self, plain: NDArray[np.floating], weights: Floats) -> Floats:
        """Give what each row adds to each component's sum of squares."""
        return self.standard(plain) ** 2 * weights[:, None]

    def cos2(self, plain: NDArray[np.floating], errors: NDArray[np.floating]) -> Floats:
        """Give the rows' squared cosines, from their projections and their squared prediction errors."""
        lengths = np.sqrt(np.einsum("ij,ij->i", plain, plain, dtype=np.float64) + errors)
        return ratio(self.along(plain), lengths[:, None]) ** 2

    def along(self, plain: NDArray[np.floating]) -> NDArray[np.floating]:
        """Give the rows' coordinates on the perpendicular axes that are nearest to `loadings`."""
        if self.oblique:
            return plain @ nearest_orthogonal(self.spreads[:, None] * self._turn)
        return plain @ self._turn if self.rotation else plain
