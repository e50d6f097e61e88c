"""For two variables: the first axis and the least-squares line, each with the residuals that it minimises."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewdims.analysis.axes import Floats, column_scales, column_spreads, percent, variable_names
from fewdims.analysis.sample import Sample
from fewdims.errors import FewdimsError
from fewdims.model import Model

_MOST_RESIDUALS = 120


@dataclass(frozen=True)
class Line:
    title: str
    ends: Floats  # 2 × 2
    residuals: Floats  # rows × (the point, its foot on the line) × 2


@dataclass(frozen=True)
class TwoLines:
    """In scaled units if the fit was scaled, since only there is the right angle a right angle."""

    names: Sequence[str]
    unit: str
    rows: list[str]
    points: Floats
    axis: Line
    least_squares: Line
    statement: str


def two_lines(model: Model, sample: Sample) -> TwoLines:
    if model.n_features != 2 or not model.n_components:
        raise FewdimsError(
            f"This figure needs two variables and a component; the analysis has {model.n_features:,} and "
            f"{model.n_components:,}. Choose two variables with columns=."
        )
    names, scaled = variable_names(model), model.scaled
    points = np.column_stack([sample.columns[name] for name in names]) - model.origin
    complete = np.flatnonzero(~np.isnan(points).any(axis=1))
    points = points[complete] / column_scales(model)
    centre = np.zeros(2) if scaled else model.origin
    direction, share = model.axes[0].astype(np.float64), float(model.shares[0])
    spreads = column_spreads(model)
    # The covariance is (λ₁ - λ₂)·v₁·v₂, and the two eigenvalues sum to the two variances.
    slope = (2 * share - 1) * direction.prod() * (np.hypot(*spreads) / spreads[0]) ** 2 if spreads[0] else 0.0
    step = -(-len(points) // _MOST_RESIDUALS) or 1

    def line(title: str, along: Floats, heading: Floats) -> Line:
        ends = np.outer([along.min(initial=0), along.max(initial=0)], heading) * 1.05
        residuals = np.stack([points, np.outer(along, heading)], axis=1)[::step]
        return Line(title, ends + centre, residuals + centre)

    thinned = f"residuals of one point in {step}" if step > 1 else ""
    return TwoLines(
        names,
        " (standardised)" if scaled else "",
        [sample.names[at] for at in complete],
        points + centre,
        line(f"PC1 ({percent(share)}), with orthogonal residuals", points @ direction, direction),
        line("Least squares, with vertical residuals", points[:, 0], np.array([1.0, slope])),
        "; ".join(filter(None, [sample.statement, thinned])),
    )
