"""The printed summary of an analysis: its model's, with what the data adds."""

from collections.abc import Iterator, Mapping

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import Components, variable_names
from fewdims.analysis.dimensions import Dimensions
from fewdims.analysis.supplementary import Supplementary
from fewdims.machine.arrays import Floats
from fewdims.model import Model
from fewdims.model.printing import cautions, describe, dominant, percent, printable, wrapped
from fewdims.views.figures import weightiest
from fewdims.views.findings import hidden_outliers, verdict
from fewdims.views.preparing import hints
from fewdims.views.stability import close_neighbours
from fewdims.views.tables import number_formats

_MOST_COMPONENTS = 8
_MOST_LINES = 30
_LARGEST_FOR_RULES = 200
_MOST_CELLS_TO_REFIT = 5e6
_MOST_CELLS_TO_SEARCH = 2e5
_MOST_WORK_TO_RESAMPLE = 2e7


def summary(analysis: Analysis, scale_hint: str) -> str:
    model, dimensions = analysis.model, analysis.dimensions
    # What needs a second fit is left to the report, unless it takes no time to speak of.
    small = model.n_samples * model.n_features <= _MOST_CELLS_TO_REFIT and dimensions.affords((500, np.inf))
    scaled = dimensions.scaled.model if small and dominant(model) else None
    opening = [f"Caution: {text}" for text in cautions(model, scale_hint, scaled)]
    if (small or (model.scaled and model.spectrum is not None)) and (sentences := verdict(dimensions)):
        opening.append(" ".join(sentences))
    if model.n_samples * model.n_features <= _MOST_CELLS_TO_SEARCH:
        opening += hidden_outliers(analysis)
    opening += [f"Hint: {text}" for text in hints(analysis)]
    parts = [describe(model, scale_hint, opening), *_rules(model, dimensions)]
    if model.n_samples * model.n_features**2 <= _MOST_WORK_TO_RESAMPLE and model.n_features <= 60:
        parts += filter(None, [wrapped(" ".join(close_neighbours(analysis)))])
    if analysis.component_names:
        parts += _rotation(model, analysis.components) if analysis.components.rotation else ()
        if centres := analysis.components.category_centres:
            named = {": ".join(key): values for key, values in centres.items()}
            parts.append(_table("Centres of the categories in the fit", analysis.components, named, None))
        parts += _supplementary(analysis.components, analysis.related)
    return "\n\n".join(parts)


def _rules(model: Model, dimensions: Dimensions) -> Iterator[str]:
    if model.spectrum is not None and 2 <= len(model.spectrum) <= _LARGEST_FOR_RULES:
        counts = ", ".join(f"{name} {choice.count}" for name, choice in dimensions.quick_choices.items())
        yield wrapped(f"Components that each rule would keep: {counts}.")


def _rotation(model: Model, components: Components) -> Iterator[str]:
    names = variable_names(model)
    lines = [f"After {components.rotation} rotation (share of the variance, largest loadings):"]
    forms = number_formats(components.loadings)
    for at, name in enumerate(components.names[:_MOST_LINES]):
        largest = weightiest(components.loadings[:, at], names, 5)
        top = ", ".join(f"{printable(variable)} {value:+{forms[at]}}" for variable, value in largest)
        lines.append(f"  {name:<5}{percent(components.shares[at]):>6}  {top}")
    yield "\n".join(lines)
    if components.oblique and len(components.names) > 1:
        rows = dict(zip(components.names, components.mutual_correlations, strict=True))
        yield _table("Correlations of the components", components, rows, "z.2f")


def _supplementary(components: Components, related: Supplementary) -> Iterator[str]:
    if related.correlations:
        yield _table("Correlations of supplementary columns", components, related.correlations, "z.2f")
    if related.centres:
        for title, entries, form in (
            ("centres", related.centres, None),
            ("v-tests", related.v_tests, "z.2f"),
        ):
            named = {": ".join(key): values for key, values in entries.items()}
            yield _table(f"Category {title}", components, named, form)


def _table(title: str, components: Components, entries: Mapping[str, Floats], form: str | None) -> str:
    rows = [
        (printable(name), values[:_MOST_COMPONENTS]) for name, values in list(entries.items())[:_MOST_LINES]
    ]
    width, table = max(len(name) for name, _ in rows), np.array([values for _, values in rows])
    forms = number_formats(table) if form is None else [form] * table.shape[1]
    lines = [
        f"{title}:",
        " " * (width + 2) + "".join(f" {name:>7}" for name in components.names[:_MOST_COMPONENTS]),
    ]
    lines += [
        f"  {name:<{width}}" + "".join(f" {text:>7}" for text in map(format, values, forms))
        for name, values in rows
    ]
    if len(entries) > len(rows):
        lines.append(f"  and {len(entries) - len(rows):,} more")
    return "\n".join(lines)
