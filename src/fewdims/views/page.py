"""The report: one self-contained page with the numbers that its script draws, and its form for notebooks."""

import os
from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from fewdims.analysis import Analysis
from fewdims.analysis.components import variable_names
from fewdims.analysis.uncertainty import Interval
from fewdims.files.atomic import replacing
from fewdims.machine.arrays import Floats, Positions
from fewdims.model.printing import counted
from fewdims.views import figures, tables
from fewdims.views.figures import (
    FittedLine,
    biplot,
    choose_arrows,
    curve_positions,
    group_ellipses,
    names_rows,
    predicted_shares,
    shortened,
    strongest,
    two_lines,
)
from fewdims.views.findings import findings, treatment
from fewdims.views.sample import MOST_OUTLIERS, Colouring, Sample
from fewdims.views.tables import MOST_COMPONENTS
from fewdims.views.templates import templates

Json = dict[str, object]

_COMPACT_ROWS = 10
_MOST_VARIABLES = 2000
_MOST_ELLIPSES = 6  # more than these start out hidden
_LONGEST_NAME = 120


def write_report(analysis: Analysis, path: str | os.PathLike[str], color: str | None) -> None:
    """Write the whole report, which loads nothing from elsewhere."""
    model, table = analysis.monitored_model(), analysis.table
    data, pictures = _figure_data(analysis, color), None
    if model.n_components and (table.picture_shape is not None or table.map_shape is not None):
        from fewdims.views.pictures import picture_section

        pictures = picture_section(model, table)
    page = (
        templates()
        .get_template("report.html")
        .render(
            title=Path(table.source).name if table.source else "Principal components",
            shape=f"{counted(model.n_samples, 'row')} × {counted(model.n_features, 'variable')}",
            model=model,
            rotated=analysis.rotation is not None,
            oblique=analysis.components.oblique,
            findings=findings(analysis),
            data=data,
            selection=analysis.sampler.sample().statement,
            rules=tables.rules_table(analysis),
            variance=tables.variance_table(analysis),
            variables=tables.variable_tables(analysis),
            scores=tables.scores_table(analysis),
            supplementary=tables.supplementary_tables(analysis),
            outliers=tables.outliers_table(analysis),
            pictures=pictures,
            treatment=treatment(analysis),
            plotly=_plotly(),
            version=version("fewdims"),
        )
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def compact_report(analysis: Analysis) -> str:
    """Give the findings and the two main tables, without any script."""
    grids = [
        tables.variance_table(analysis, _COMPACT_ROWS),
        *tables.variable_tables(analysis, _COMPACT_ROWS)[:1],
    ]
    return templates().get_template("compact.html").render(findings=findings(analysis), grids=grids)


def _plotly() -> Markup:
    """Read plotly.js from the Python package, which is not worth importing for it."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The report needs the package plotly.", name="plotly")
    return Markup(Path(package.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8"))


def _figure_data(analysis: Analysis, color: str | None) -> Json:
    """Give what the page's script draws, ready for JSON."""
    color = None if color is None else analysis.sampler.column_name(color)
    sample = analysis.sampler.sample(color)
    shares, noise = analysis.dimensions.scree
    colourings = analysis.sampler.colourings(color)
    groups = (each.name for each in colourings if each.levels and each.name in analysis.sampler.labels)
    color = color or next(groups, None)
    return {
        "style": {name: value for name, value in vars(figures).items() if name.isupper() and name[0] != "_"},
        "titles": analysis.components.titles[:MOST_COMPONENTS],
        "scree": {
            "shares": _short(shares),
            "noise": _short(noise),
            "kept": analysis.model.n_components,
            "q2": _short(predicted_shares(analysis.dimensions)),
            "interval": _ends(analysis.uncertainty.shares(), slice(len(shares)))
            if analysis.uncertainty
            else None,
        },
        "rows": _rows(sample),
        "color": color,
        "ellipses": all(
            len(each.levels or ()) <= _MOST_ELLIPSES for each in colourings if each.name == color
        ),
        "colourings": [_colouring(each, sample) for each in colourings],
        "variables": _variables(analysis, sample),
        "lines": _lines(analysis, sample),
    }


def _short(values: NDArray[np.floating], digits: int = 5) -> list[object]:
    if values.ndim > 1:
        return [_short(row, digits) for row in values]
    known = np.isfinite(values).tolist()
    return [
        float(f"{value:.{digits}g}") if ok else None for value, ok in zip(values.tolist(), known, strict=True)
    ]


def _ends(interval: Interval[Floats], shown: slice | tuple[Positions, slice]) -> Json:
    return {"low": _short(interval.low[shown].T), "high": _short(interval.high[shown].T)}


def _names(names: Iterable[str]) -> list[str]:
    return [name[:_LONGEST_NAME] for name in names]


def _rows(sample: Sample) -> Json:
    return {
        "names": _names(sample.names),
        "named": sample.named,
        "numbers": (sample.positions + 1).tolist(),
        "labelled": names_rows(sample),
        "scores": _short(sample.scores.T[:MOST_COMPONENTS]),
        "map": [
            {"title": title, "values": _short(values, 9), "limit": limit if np.isfinite(limit) else None}
            for title, values, limit in sample.outlier_map
        ],
        "worst": sample.worst.tolist(),
        "extreme": MOST_OUTLIERS if sample.n_outliers > MOST_OUTLIERS else 0,
        "drivers": _names(sample.drivers),
    }


def _colouring(colouring: Colouring, sample: Sample) -> Json:
    ellipses = group_ellipses(sample, colouring, range(min(sample.scores.shape[1], MOST_COMPONENTS)))
    return vars(colouring) | {
        "values": _short(colouring.values, 13),
        "levels": colouring.levels and _names(colouring.levels),
        "ellipses": [
            {"code": code, "centre": _short(each.centre), "shape": _short(each.shape, 4)}
            for code, each in ellipses.items()
        ],
    }


def _variables(analysis: Analysis, sample: Sample) -> Json:
    names, places = variable_names(analysis.model), curve_positions(analysis.model)
    loadings = analysis.components.loadings[:, :MOST_COMPONENTS]
    if places is None:
        shown = strongest(loadings, _MOST_VARIABLES)
        statement = f"the {len(shown):,} strongest of {len(names):,} variables"
    else:
        shown = np.linspace(0, len(names) - 1, min(len(names), _MOST_VARIABLES)).round().astype(np.intp)
        statement = f"{len(shown):,} of {len(names):,} variables, evenly spaced"
    loadings, correlations = loadings[shown], analysis.components.correlations[shown, :MOST_COMPONENTS]
    return {
        "names": _names(names[at] for at in shown),
        "statement": statement if len(shown) < len(names) else "",
        "places": None if places is None else places[shown].tolist(),
        "loadings": _short(loadings.T),
        "interval": _ends(analysis.uncertainty.loadings(), (shown, slice(MOST_COMPONENTS)))
        if analysis.uncertainty
        else None,
        "correlations": _short(correlations.T),
        "planes": {
            f"{first},{second}": {
                "biplot": vars(biplot(sample, loadings, [first, second])),
                "circle": choose_arrows(correlations[:, [first, second]]),
                "bars": strongest(loadings[:, [first, second]], figures.MOST_BARS).tolist(),
            }
            for first, second in combinations_with_replacement(range(loadings.shape[1]), 2)
        },
        "supplementary": [
            {"name": name, "correlations": _short(values[:MOST_COMPONENTS])}
            for name, values in analysis.related.correlations.items()
        ],
    }


def _lines(analysis: Analysis, sample: Sample) -> Json | None:
    if analysis.model.n_features != 2 or not analysis.model.n_components:
        return None
    lines = two_lines(analysis.model, sample)

    def plain(line: FittedLine) -> Json:
        return {"title": line.title, "ends": _short(line.ends.T, 15), "residuals": _short(line.residuals, 15)}

    return {
        "titles": [shortened(name) + lines.unit for name in lines.names],
        "rows": _names(lines.rows),
        "points": _short(lines.points.T, 15),
        "fits": [plain(lines.axis), plain(lines.least_squares)],
        "statement": lines.statement,
    }
