"""The numbers behind the report's figures, cut to a size that a browser opens at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis import Analysis
from fewdims.analysis.axes import variable_names
from fewdims.analysis.lines import Line, two_lines
from fewdims.analysis.sample import MOST_OUTLIERS, Sample
from fewdims.analysis.variables import curve_positions, strongest
from fewdims.plots import style

MOST_COMPONENTS = 10
_MOST_VARIABLES = 2000
_MOST_ELLIPSES = 6  # more than these start out hidden
_LONGEST_NAME = 120


def figure_data(analysis: Analysis, color: str | None) -> dict[str, Any]:
    """Give what the page's script draws, ready for JSON."""
    color = None if color is None else analysis.shown.column_name(color)
    sample = analysis.shown.sample(color)
    shares, noise = analysis.dimensions.scree
    colourings = analysis.shown.colourings(color)
    groups = (each.name for each in colourings if each.levels and each.name in analysis.shown.labels)
    color = color or next(groups, None)
    return {
        "style": {name: value for name, value in vars(style).items() if name.isupper()},
        "titles": analysis.axes.titles[:MOST_COMPONENTS],
        "scree": {"shares": _short(shares), "noise": _short(noise), "kept": analysis.model.n_components},
        "rows": _rows(sample),
        "color": color,
        "ellipses": all(
            len(each.levels or ()) <= _MOST_ELLIPSES for each in colourings if each.name == color
        ),
        "colourings": [
            vars(each) | {"values": _short(each.values, 12), "levels": each.levels and _names(each.levels)}
            for each in colourings
        ],
        "variables": _variables(analysis),
        "lines": _lines(analysis, sample),
    }


def _short(values: NDArray[Any], digits: int = 5) -> list[Any]:
    if values.ndim > 1:
        return [_short(row, digits) for row in values]
    known = np.isfinite(values).tolist()
    return [
        float(f"{value:.{digits}g}") if ok else None for value, ok in zip(values.tolist(), known, strict=True)
    ]


def _names(names: Any) -> list[str]:
    return [name[:_LONGEST_NAME] for name in names]


def _rows(sample: Sample) -> dict[str, Any]:
    return {
        "names": _names(sample.names),
        "named": sample.named,
        "numbers": (sample.positions + 1).tolist(),
        "weights": _short(sample.weights * sample.random),
        "scores": _short(sample.scores.T[:MOST_COMPONENTS]),
        "map": [
            {"title": title, "values": _short(values, 9), "limit": limit if np.isfinite(limit) else None}
            for title, values, limit in sample.outlier_map
        ],
        "worst": sample.worst.tolist(),
        "extreme": MOST_OUTLIERS if sample.n_outliers > MOST_OUTLIERS else 0,
        "drivers": _names(sample.drivers),
    }


def _variables(analysis: Analysis) -> dict[str, Any]:
    names, places = variable_names(analysis.model), curve_positions(analysis.model)
    loadings = analysis.axes.loadings[:, :MOST_COMPONENTS]
    if places is None:
        shown = strongest(loadings, _MOST_VARIABLES)
        statement = f"the {len(shown):,} strongest of {len(names):,} variables"
    else:
        shown = np.linspace(0, len(names) - 1, min(len(names), _MOST_VARIABLES)).round().astype(np.intp)
        statement = f"{len(shown):,} of {len(names):,} variables, evenly spaced"
    return {
        "names": _names(names[at] for at in shown),
        "statement": statement if len(shown) < len(names) else "",
        "places": None if places is None else places[shown].tolist(),
        "loadings": _short(loadings[shown].T),
        "correlations": _short(analysis.axes.correlations[shown, :MOST_COMPONENTS].T),
        "supplementary": [
            {"name": name, "correlations": _short(values[:MOST_COMPONENTS])}
            for name, values in analysis.related.correlations.items()
        ],
    }


def _lines(analysis: Analysis, sample: Sample) -> dict[str, Any] | None:
    if analysis.model.n_features != 2 or not analysis.model.n_components:
        return None
    lines = two_lines(analysis.model, sample)

    def plain(line: Line) -> dict[str, Any]:
        return {"title": line.title, "ends": _short(line.ends.T, 15), "residuals": _short(line.residuals, 15)}

    return {
        "titles": [style.shortened(name) + lines.unit for name in lines.names],
        "rows": _names(lines.rows),
        "points": _short(lines.points.T, 15),
        "fits": [plain(lines.axis), plain(lines.least_squares)],
        "statement": lines.statement,
    }
