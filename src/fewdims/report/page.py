"""The report as a file, and its compact form for notebooks."""

import os
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from markupsafe import Markup

from fewdims.analysis import Analysis
from fewdims.io.atomic import replacing
from fewdims.report import tables
from fewdims.report.figures import figure_data
from fewdims.report.findings import counted, findings, treatment
from fewdims.report.templating import templates

_COMPACT_ROWS = 10


def write_report(analysis: Analysis, path: str | os.PathLike[str], color: str | None) -> None:
    """Write the whole report, which loads nothing from elsewhere."""
    model, table = analysis.monitored_model(), analysis.table
    data, pictures = figure_data(analysis, color), None
    if model.n_components and (table.picture_shape is not None or table.map_shape is not None):
        from fewdims.report.pictures import picture_section

        pictures = picture_section(model, table)
    page = (
        templates()
        .get_template("report.html")
        .render(
            title=Path(table.source).name if table.source else "Principal components",
            shape=f"{counted(model.n_samples, 'row')} × {counted(model.n_features, 'variable')}",
            model=model,
            rotated=analysis.rotation is not None,
            findings=findings(analysis),
            data=data,
            selection=analysis.shown.sample().statement,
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
