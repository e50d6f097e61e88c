"""The report: one self-contained page with the numbers that its script draws, and its form for notebooks."""

import base64
import gzip
import json
import os
from collections.abc import Iterable
from importlib.metadata import version
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis import Analysis
from fewdims.analysis.components import variable_names
from fewdims.analysis.uncertainty import LEVEL, Interval
from fewdims.files.atomic import replacing
from fewdims.machine.arrays import Floats, Positions
from fewdims.model.limits import CONFIDENCE
from fewdims.model.printing import counted, percent, running_shares
from fewdims.views import figures, tables
from fewdims.views.charts import ERROR, T2, over_time, time_axis
from fewdims.views.figures import (
    FittedLine,
    biplot,
    choose_arrows,
    curve_axis,
    distance_range,
    group_colours,
    group_ellipses,
    names_rows,
    predicted_shares,
    shortened,
    strongest,
    two_lines,
)
from fewdims.views.findings import findings, treatment
from fewdims.views.preparing import category_points, numeric_count
from fewdims.views.sample import MOST_OUTLIERS, Colouring, Sample
from fewdims.views.tables import MOST_COMPONENTS
from fewdims.views.templates import templates

Json = dict[str, object]

_COMPACT_ROWS = 10
_MOST_VARIABLES = 2000
_MOST_ELLIPSES = 6  # more than these start out hidden
_LONGEST_NAME = 120
_FEW_ROWS = 3000
# Even steps of viridis, which the Matplotlib figures use, kept here so that the page need not import it.
_VIRIDIS = ("440154", "472d7b", "3b528b", "2c728e", "21918c", "28ae80", "5ec962", "addc30", "fde725")
_SHADES = 40


def write_report(
    analysis: Analysis, path: str | os.PathLike[str], color: str | None, shape: str | None = None
) -> None:
    """Write the whole report, which loads nothing from elsewhere."""
    model, table = analysis.monitored_model(), analysis.table
    data, pictures = _figure_data(analysis, color, shape), None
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
            cube=table.map_shape is not None,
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
            packed=_packed(data),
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


def _packed(data: Json) -> str:
    """Compress the data, which also leaves no character that could end its element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _figure_data(analysis: Analysis, color: str | None, shape: str | None) -> Json:
    """Give what the page's script draws, ready for JSON."""
    sampler, model, source = analysis.sampler, analysis.model, analysis.table.source
    color = sampler.first_colour(color, shape)
    sample, colourings = sampler.sample(color), sampler.colourings(color)
    shapes = None if shape is None else sampler.shapes(shape)
    if shapes and all(each.name != shapes.name for each in colourings):
        colourings.append(shapes)
    style = {name: value for name, value in vars(figures).items() if name.isupper() and name[0] != "_"}
    return {
        "style": style | {"GRADIENT": _gradient()},
        "stem": Path(source).stem if source else "pca",
        "components": analysis.component_names[:MOST_COMPONENTS],
        "titles": analysis.components.titles[:MOST_COMPONENTS],
        "interval": f"{LEVEL:.0%} interval",
        "limits": f"{CONFIDENCE:.0%} limit",
        "scree": _scree(analysis),
        "rows": _rows(sample),
        "color": color,
        "shape": shapes and shapes.name,
        "ellipses": numeric_count(analysis) == model.n_features
        and all(len(each.levels or ()) <= _MOST_ELLIPSES for each in colourings if each.name == color),
        "arrows": numeric_count(analysis) <= figures.MOST_ARROWS and curve_axis(model) is None,
        "colourings": [_colouring(each, sample) for each in colourings],
        "variables": _variables(analysis, sample),
        "supplementary": {
            file: {
                "names": _names(names[:_MOST_VARIABLES]),
                "values": _short(values[:_MOST_VARIABLES].T[:MOST_COMPONENTS]),
                "count": len(names),
            }
            for file, (names, values) in tables.supplementary_numbers(analysis).items()
        },
        "lines": _lines(analysis, sample),
        "time": _over_time(analysis) if time_axis(analysis) else None,
    }


def _gradient() -> list[str]:
    stops = np.array([list(bytes.fromhex(colour)) for colour in _VIRIDIS])
    places = np.linspace(0, len(stops) - 1, _SHADES)
    shades = np.column_stack([np.interp(places, np.arange(len(stops)), channel) for channel in stops.T])
    return [f"#{shade.tobytes().hex()}" for shade in shades.round().astype(np.uint8)]


def _scree(analysis: Analysis) -> Json:
    (shares, noise), uncertainty = analysis.dimensions.scree, analysis.uncertainty
    return {
        "shares": _short(shares),
        "running": _short(np.cumsum(shares)),
        "noise": _short(noise),
        "percents": [percent(share) for share in running_shares(analysis.model, shares)],
        "kept": analysis.model.n_components,
        "q2": _short(predicted_shares(analysis.dimensions)),
        "interval": _ends(uncertainty.shares(), slice(len(shares))) if uncertainty else None,
    }


def _short(values: NDArray[np.floating], digits: int = 6) -> list[object]:
    if values.ndim > 1:
        return [_short(row, digits) for row in values]
    known = np.isfinite(values).tolist()
    return [
        float(f"{value:.{digits}g}") if ok else None for value, ok in zip(values.tolist(), known, strict=True)
    ]


def _cells(values: Floats) -> list[object]:
    """Keep whole numbers whole, and of others some digits beyond those that they all share."""
    known = values[np.isfinite(values)]
    if (known == known.round()).all() or not np.ptp(known):
        return _short(values, 17)
    digits = 8 if len(values) <= _FEW_ROWS else 6  # the cells of many rows are most of a page
    return _short(values, digits + max(0, round(np.log10(np.abs(known).max() / np.ptp(known)))))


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
        "t2": _short(sample.t2),
        "spe": _short(sample.spe),
        "map": [_distances(*side) for side in sample.outlier_map],
        "count": sample.n_rows,
        "statement": sample.statement,
        "outliers": sample.n_outliers,
        "worst": sample.worst.tolist(),
        "extreme": MOST_OUTLIERS if sample.n_outliers > MOST_OUTLIERS else 0,
        "drivers": _names(np.where(sample.excess > 1, sample.drivers, "")),
    }


def _distances(title: str, values: Floats, limit: float) -> Json:
    top, linear = distance_range(values, limit)
    finite = limit if np.isfinite(limit) else None
    return {"title": title, "values": _short(values, 4), "limit": finite, "top": top, "linear": linear}


def _colouring(colouring: Colouring, sample: Sample) -> Json:
    ellipses = group_ellipses(sample, colouring, range(min(sample.scores.shape[1], MOST_COMPONENTS)))
    return vars(colouring) | {
        "values": _cells(colouring.values),
        "colours": group_colours(colouring),
        "levels": colouring.levels and _names(colouring.levels),
        "ellipses": [
            {"code": code, "centre": _short(each.centre), "shape": _short(each.shape, 4)}
            for code, each in ellipses.items()
        ],
    }


def _variables(analysis: Analysis, sample: Sample) -> Json:
    names = variable_names(analysis.model)
    curve = curve_axis(analysis.model, cube=analysis.table.map_shape is not None)
    loadings = analysis.components.loadings[:, :MOST_COMPONENTS]
    if curve is None:
        shown = strongest(loadings, _MOST_VARIABLES)
        statement = f"the {len(shown):,} strongest of {len(names):,} variables"
    else:
        shown = np.linspace(0, len(names) - 1, min(len(names), _MOST_VARIABLES)).round().astype(np.intp)
        statement = f"{len(shown):,} of {len(names):,} variables, evenly spaced"
    loadings, correlations = loadings[shown], analysis.components.correlations[shown, :MOST_COMPONENTS]
    return {
        "names": _names(names[at] for at in shown),
        "statement": statement if len(shown) < len(names) else "",
        "count": len(names),
        "numeric": numeric_count(analysis),
        "curve": curve
        and {
            "title": curve.title,
            "places": curve.places[shown].tolist(),
            "names": curve.names and [curve.names[at] for at in shown],
        },
        "contributions": _short(analysis.components.contributions[shown, :MOST_COMPONENTS].T),
        "loadings": _short(loadings.T),
        "interval": _ends(analysis.uncertainty.loadings(), (shown, slice(MOST_COMPONENTS)))
        if analysis.uncertainty
        else None,
        "correlations": _short(correlations.T),
        "planes": {
            f"{first},{second}": {
                "biplot": vars(biplot(sample, loadings[shown < numeric_count(analysis)], [first, second])),
                "categories": category_points(analysis, [first, second])[0],
                "centres": _short(category_points(analysis, [first, second])[1]),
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


def _over_time(analysis: Analysis) -> Json:
    """The page has the scores already, and charts those of the components that the reader chooses."""
    chart = over_time(analysis)
    return {
        "axis": {"title": chart.axis.title, "times": chart.axis.dated},
        "places": _cells(chart.axis.places),
        "rows": chart.rows.tolist(),
        "distances": [
            {"title": panel.title, "values": _short(panel.lines[panel.title], 4), "limit": panel.limit}
            for panel in chart.panels
            if panel.title in (T2, ERROR)
        ],
    }


def _lines(analysis: Analysis, sample: Sample) -> Json | None:
    if analysis.model.n_features != 2 or not analysis.model.n_components:
        return None
    lines = two_lines(analysis.model, sample)

    def plain(line: FittedLine) -> Json:
        return {"title": line.title, "ends": _short(line.ends, 15), "residuals": _short(line.residuals, 15)}

    return {
        "titles": [shortened(name) + lines.unit for name in lines.names],
        "rows": lines.rows.tolist(),
        "points": [_cells(column) for column in lines.points.T],
        "fits": [plain(lines.axis), plain(lines.least_squares)],
        "statement": lines.statement,
    }
