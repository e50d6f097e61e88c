"""What the figures show, whether Matplotlib or the page draws them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.components import ratio, variable_names
from fewdims.analysis.dimensions import Dimensions
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats
from fewdims.model import Model
from fewdims.model.printing import percent
from fewdims.views.sample import Colouring, Sample

# Okabe and Ito's colours, then some of Paul Tol's, chosen for colour-blind readers. Markers differ too.
GROUP_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
    "#222222",
    "#44aa99",
    "#999999",
)
BLUE = GROUP_COLOURS[0]
GREEN = GROUP_COLOURS[2]
RED = GROUP_COLOURS[5]
DARK_RED = GROUP_COLOURS[8]
INK = "#1f2933"
MUTED = "#66727f"
PALE = "#c3ccd5"
GRID = "#e8ecf0"
GREY = "#aab3bc"  # for rows whose group is not known

MOST_ARROWS = 16
MOST_BARS = 25
MOST_NAMED_OUTLIERS = 8
LONGEST_LABEL = 28
_MOST_NAMED_ROWS = 60
_MOST_RESIDUALS = 120
_FEWEST_IN_A_SPECTRUM = 25
_FEWEST_IN_A_CURVE = 6
_FEWEST_IN_AN_ELLIPSE = 6
_MOST_ALIKE = 2  # arrows of a crowd in one direction
_CROWD = 60  # of variables, beyond which neighbours that point alike share one arrow
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(.*)", re.DOTALL)
_QUANTITIES = {
    "nm": "Wavelength",
    "µm": "Wavelength",
    "cm-1": "Wavenumber",
    "ppm": "Chemical shift",
    "Hz": "Frequency",
}
_ELLIPSE_CHI2 = 5.991464547107979  # the 95% point of χ² with two degrees of freedom
_FLATTEST_TRUE_SCALE = 2.5  # of one axis's spread to the other's; a flatter cloud is stretched
_ARROW_COSINE = 0.97  # of the angle within which two arrows point alike


def shortened(name: str) -> str:
    """Make a name fit a figure: one line, of printable characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in name)
    return line if len(line) <= LONGEST_LABEL else f"{line[: LONGEST_LABEL - 9]}…{line[-8:]}"


def group_colours(colouring: Colouring) -> list[str]:
    codes = range(len(colouring.levels or ()))
    return [GREY if code == colouring.gap else GROUP_COLOURS[code] for code in codes]


@dataclass(frozen=True)
class Curve:
    """The axis along which the variables lie."""

    places: Floats
    title: str
    names: Sequence[str] | None  # of the ticks, where the places are no more than an order


def curve_axis(model: Model, *, cube: bool = False) -> Curve | None:
    """Lay the variables along an axis, or give None if their order means nothing.

    The places are the numbers in their names, such as wavelengths or years, if those are in order.
    """
    if (
        model.n_features < _FEWEST_IN_A_CURVE
        or not model.n_components
        or model.rows.picture_shape is not None
    ):
        return None
    names = variable_names(model)
    if len(names) >= _FEWEST_IN_A_SPECTRUM and not _smooth(model.axes[:1], 0.3):
        return None
    parts = [found.groups() for found in map(_NUMBERED.match, names) if found]
    numbered = len(parts) == len(names) and len({prefix for prefix, _, _ in parts}) == 1
    numbers, order = np.array([float(number) for _, number, _ in parts]), np.arange(1.0, len(names) + 1)
    if len(names) < _FEWEST_IN_A_SPECTRUM:
        # A few loadings can be smooth by chance, so their names must measure something, and not just count.
        measured = numbered and not (numbers[0] <= 1 and (np.diff(numbers) == 1).all())
        if not measured or not _smooth(model.axes[:3] * model.deviations[:3, None], 0.6):
            return None
    span = f"Columns in order, {shortened(names[0])} to {shortened(names[-1])}"
    units = {unit.strip(" _()[]") for _, _, unit in parts}
    if not numbered or len(units) > 1 or abs(np.sign(np.diff(numbers)).sum()) < len(names) - 1:
        return Curve(order, span, [shortened(name) for name in names])
    if (unit := units.pop()) in _QUANTITIES:
        return Curve(numbers, f"{_QUANTITIES[unit]} ({unit})", None)
    if not unit and (abs(np.diff(numbers)) == 1).all() and 1800 <= numbers.min() < numbers.max() <= 2100:
        return Curve(numbers, "Year" if not parts[0][0] else span, None)
    return Curve(numbers, "Band" if cube else span, None)


def _smooth(curves: NDArray[np.floating], most: float) -> bool:
    """Whether von Neumann's ratio, of squared steps to squared deviations, is under `most`. Noise has 2."""
    deviations = curves - curves.mean(axis=1, keepdims=True)
    return bool((np.diff(curves) ** 2).sum() < most * (deviations**2).sum())


def predicted_shares(dimensions: Dimensions) -> Floats:
    """Give Q² for the bars of the scree plot, with NaN where the mean predicts as well, or none at all."""
    q2 = dimensions.quick_q2[: len(dimensions.scree[0])]
    return np.where(q2 > 0, q2, np.nan) if (q2 > 0).any() else q2[:0]


def strongest(values: Floats, most: int) -> NDArray[np.intp]:
    """Pick, in their own order, up to `most` rows: the largest in magnitude of each column in turn."""
    ranked = np.argsort(-np.abs(values), axis=0, kind="stable")[:most].ravel()
    return np.sort(np.array(list(dict.fromkeys(ranked.tolist()))[:most], dtype=np.intp))


def choose_arrows(points: Floats) -> list[int]:
    """Pick the longest arrows, longest first.

    In a crowd, such as a spectrum, one arrow stands for its whole run of neighbours that point alike, no
    direction has more than two, and none is under a third of the longest.
    """
    lengths = np.hypot(*points.T)
    if len(points) <= _CROWD:
        return [int(at) for at in np.argsort(-lengths, kind="stable")[:MOST_ARROWS]]
    directions, least, picked = ratio(points, lengths[:, None]), lengths.max() / 3, list[int]()
    while len(picked) < MOST_ARROWS and lengths.max() > least:
        picked.append(best := int(lengths.argmax()))
        runs = np.cumsum(unlike := directions @ directions[best] <= _ARROW_COSINE)
        taken = np.count_nonzero(~unlike[picked]) >= _MOST_ALIKE
        lengths[((runs == runs[best]) | taken) & ~unlike] = 0
    return picked


def grouped_by_component(loadings: Floats, shown: NDArray[np.intp]) -> NDArray[np.intp]:
    """Sort variables by the component on which each loads most, and there by size."""
    sizes = np.abs(loadings[shown])
    return shown[np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))]


def distance_range(values: Floats, limit: float) -> tuple[float, float | None]:
    """Give the top of an axis of the outlier map, and the value beyond which it is logarithmic, if any."""
    top = float(max(values.max(), limit if np.isfinite(limit) else 0)) or 1.0
    if top > 8 * limit > 0:  # a far outlier would press all other rows into a corner
        return 2 * top, float(10 ** np.ceil(np.log10(limit)))
    return 1.1 * top, None


def weightiest(column: Floats, names: Sequence[str], most: int) -> list[tuple[str, float]]:
    """Give the names and values of the entries that are largest in magnitude, down to half the largest."""
    order = np.argsort(-np.abs(column), kind="stable")[:most]
    return [(names[at], float(column[at])) for at in order if abs(column[at]) > abs(column[order[0]]) / 2]


@dataclass(frozen=True)
class Biplot:
    """The rows and the variables on two components."""

    true_scale: bool  # whether a unit is as long on both axes
    arrows: list[int]  # variables
    stretch: float  # of their loadings, so that the longest arrow reaches the rim of the cloud
    named: list[int]  # rows, the most important first


def biplot(sample: Sample, loadings: Floats, pair: Sequence[int], names: bool | None = None) -> Biplot:
    """Lay out two components. By default the rows get their names if they have any and are few."""
    points = sample.scores[:, pair]
    spreads = points[sample.random].std(axis=0)
    true_scale = bool(spreads.max() <= _FLATTEST_TRUE_SCALE * spreads.min() or not spreads.all())
    units = np.ones(2) if true_scale else spreads
    as_seen, radii = loadings[:, pair] / units, np.hypot(*(points / units).T)
    stretch = np.quantile(radii[sample.random], 0.99) / (np.hypot(*as_seen.T).max(initial=0) or 1)
    named = np.argsort(-radii)[: 5 * _MOST_NAMED_ROWS] if names_rows(sample, names) else ()
    return Biplot(true_scale, choose_arrows(as_seen), float(stretch), [int(at) for at in named])


def names_rows(sample: Sample, wanted: bool | None = None) -> bool:
    return sample.named and len(sample.names) <= _MOST_NAMED_ROWS if wanted is None else wanted


@dataclass(frozen=True)
class GroupEllipse:
    """On any two components, the points x with (x − centre)ᵀ shape⁻¹ (x − centre) = 1."""

    centre: Floats
    shape: Floats


def group_ellipses(
    sample: Sample, colouring: Colouring, components: Sequence[int]
) -> dict[int, GroupEllipse]:
    """Give, by its code, the ellipse that would hold 95% of each group if it were Gaussian."""
    found = {}
    for code in range(len(colouring.levels or ()) - colouring.lumped):
        members = (colouring.values == code) & sample.random
        if code != colouring.gap and members.sum() >= _FEWEST_IN_AN_ELLIPSE and len(components) > 1:
            group, weights = sample.scores[members][:, components], sample.weights[members]
            shape = _ELLIPSE_CHI2 * np.cov(group.T, aweights=weights / weights.max())
            found[code] = GroupEllipse(np.average(group, axis=0, weights=weights), shape)
    return found


@dataclass(frozen=True)
class FittedLine:
    title: str
    ends: Floats  # 2 × 2
    residuals: Floats  # rows × (the point, its foot on the line) × 2


@dataclass(frozen=True)
class TwoLines:
    """In scaled units if the fit was scaled, since only there is the right angle a right angle."""

    names: Sequence[str]
    unit: str
    rows: NDArray[np.intp]  # of the sample
    points: Floats
    axis: FittedLine
    least_squares: FittedLine
    statement: str


def two_lines(model: Model, sample: Sample) -> TwoLines:
    if model.n_features != 2 or not model.n_components:
        raise FewdimsError(
            f"This figure needs two variables and a component; the analysis has {model.n_features:,} and "
            f"{model.n_components:,}. Choose two variables with columns=."
        )
    names, scaled = variable_names(model), model.scale is not None
    points = np.column_stack([sample.columns[name] for name in names]) - model.origin
    complete = np.flatnonzero(~np.isnan(points).any(axis=1))
    points = points[complete] / model.divisors
    centre = np.zeros(2) if scaled else model.origin
    direction, share = model.axes[0].astype(np.float64), float(model.shares[0])
    spreads = model.spreads
    # The covariance is (λ₁ - λ₂)·v₁·v₂, and the two eigenvalues sum to the two variances.
    slope = (2 * share - 1) * direction.prod() * (np.hypot(*spreads) / spreads[0]) ** 2 if spreads[0] else 0.0
    step = -(-len(points) // _MOST_RESIDUALS) or 1

    def line(title: str, along: Floats, heading: Floats) -> FittedLine:
        ends = np.outer([along.min(initial=0), along.max(initial=0)], heading) * 1.05
        residuals = np.stack([points, np.outer(along, heading)], axis=1)[::step]
        return FittedLine(title, ends + centre, residuals + centre)

    thinned = f"residuals of one point in {step}" if step > 1 else ""
    return TwoLines(
        names,
        " (standardised)" if model.scaled else " (prepared)" if scaled or model.preparation else "",
        complete,
        points + centre,
        line(f"PC1 ({percent(share)}), with orthogonal residuals", points @ direction, direction),
        line("Least squares, with vertical residuals", points[:, 0], np.array([1.0, slope])),
        "; ".join(filter(None, [sample.statement, thinned])),
    )
