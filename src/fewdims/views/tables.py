"""The report's tables, as rows of text with a tint that shows each number's sign and size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import ratio, variable_names
from fewdims.machine.arrays import Floats
from fewdims.model.printing import percent, running_shares
from fewdims.views.figures import strongest

MOST_COMPONENTS = 10
_MOST_ROWS = 60
_MOST_OUTLIERS = 15
_RULE_NAMES = {
    "kaiser": "Kaiser",
    "broken-stick": "Broken stick",
    "parallel": "Parallel analysis",
    "gavish-donoho": "Gavish–Donoho",
    "mle": "Minka's MLE",
    "cv": "Cross-validation",
    "auto": "Automatic choice",
}


@dataclass(frozen=True)
class Cell:
    text: str
    tint: float = 0.0  # from -1 to 1


@dataclass(frozen=True)
class Grid:
    """The first cell of each row names it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    prose: bool = False  # whether the last column holds words


def number_formats(values: Floats) -> list[str]:
    """Give each column a format in which the table's largest number has two or three digits that count.

    A column that is ten times smaller goes by its own largest, or it would read as zeros.
    """
    largest = np.abs(values).max(axis=0, initial=0.0)
    small = (largest > 0) & (10 * largest < largest.max(initial=0.0))
    return [_number_format(size) for size in np.where(small, largest, largest.max(initial=0.0))]


def _number_format(largest: float) -> str:
    if not 1e-4 <= largest < 1e7:
        return "z.2g"
    exponent = math.floor(math.log10(largest))
    return f"z,.{max(0, min(2, 2 - exponent), 1 - exponent)}f"


def rules_table(analysis: Analysis) -> Grid:
    choices = analysis.dimensions.choices
    rows = [[Cell(_RULE_NAMES[name]), Cell(f"{choice.count:,}")] for name, choice in choices.items()]
    rows.append([Cell("Kept here"), Cell(f"{analysis.model.n_components:,}", 0.4)])
    note = (
        "" if "cv" in choices else "Rules that do not suit this data, or would be slow on it, are left out."
    )
    return Grid("What each rule would keep", ["Rule", "Components"], rows, note)


def variance_table(analysis: Analysis, most: int = _MOST_ROWS) -> Grid:
    components = analysis.components
    variances = (components.loadings[:, :most] ** 2).sum(axis=0)
    rows = [
        [
            Cell(name),
            Cell(f"{variance:,.4g}" if variance < 1e3 or variance > 1e12 else f"{variance:,.0f}"),
            Cell(percent(share)),
            Cell(percent(running)),
        ]
        for name, variance, share, running in zip(
            components.names,
            variances,
            components.shares,
            running_shares(analysis.model, components.shares),
            strict=False,
        )
    ]
    note = (
        f"The first {most} of {len(components.names):,} components." if len(components.names) > most else ""
    )
    return Grid("Variance", ["Component", "Variance", "Share", "Cumulative"], rows, note)


def variable_tables(analysis: Analysis, most: int = _MOST_ROWS) -> list[Grid]:
    components, names = analysis.components, variable_names(analysis.model)
    shown = strongest(components.loadings[:, :MOST_COMPONENTS], most)
    cut = f" The {len(shown)} strongest of {len(names):,} variables." if len(shown) < len(names) else ""
    meaning = (
        "Each component's entries times its spread."
        if not (analysis.model.scaled and analysis.model.centered)
        else "The correlation of each variable with each component."
    )
    return [
        _numbers(
            analysis, title, "Variable", [names[at] for at in shown], values[shown], note + cut, decimals
        )
        for title, values, note, decimals in (
            ("Loadings", components.loadings, meaning, None),
            (
                "Contributions",
                components.contributions,
                "Each variable's part in each component, in percent.",
                None,
            ),
            (
                "cos²",
                components.correlations**2,
                "The share of each variable that each component accounts for.",
                2,
            ),
        )
        if len(shown)
    ]


def supplementary_tables(analysis: Analysis) -> list[Grid]:
    related, grids = analysis.related, []
    for title, entries, note, decimals in (
        ("Correlations", related.correlations, "The correlation of each column with each component.", 2),
        (
            "Category v-tests",
            related.v_tests,
            "Standard errors from the centre of all rows; chance alone takes one in twenty beyond ±2.",
            1,
        ),
        ("Category centres", related.centres, "The mean scores of each category.", None),
    ):
        names = [key if isinstance(key, str) else ": ".join(key) for key in entries]
        if names and analysis.component_names:
            cut = f" The first {_MOST_ROWS} of {len(names):,}." if len(names) > _MOST_ROWS else ""
            values = np.array(list(entries.values()))[:_MOST_ROWS]
            grids.append(
                _numbers(analysis, title, "Column", names[:_MOST_ROWS], values, note + cut, decimals)
            )
    return grids


def scores_table(analysis: Analysis) -> Grid:
    sample = analysis.sampler.sample()
    shown = strongest(sample.scores[:, :MOST_COMPONENTS], _MOST_ROWS)
    note = f"The {len(shown)} plotted rows that lie farthest out." if len(shown) < sample.n_rows else ""
    return _numbers(analysis, "Scores", "Row", [sample.names[at] for at in shown], sample.scores[shown], note)


def outliers_table(analysis: Analysis) -> Grid:
    sample = analysis.sampler.sample()
    multiples = np.column_stack([sample.t2 / sample.limits.t2, ratio(sample.spe, sample.limits.spe)])
    rows = [
        [
            Cell(sample.names[at]),
            *(Cell(f"{multiple:,.2f}", -0.5 * (multiple > 1)) for multiple in multiples[at]),
            Cell(sample.drivers[at]),
        ]
        for at in sample.worst[:_MOST_OUTLIERS]
    ]
    note = "Both distances are multiples of their limits."
    if len(rows) < sample.n_outliers:
        note += f" The {len(rows)} most extreme of {sample.n_outliers:,}."
    return Grid("The outliers", ["Row", "T²", "Error", "Driven by"], rows, note, prose=True)


def _numbers(
    analysis: Analysis,
    title: str,
    corner: str,
    names: Sequence[str],
    values: Floats,
    note: str,
    decimals: int | None = None,
) -> Grid:
    values = values[:, :MOST_COMPONENTS]
    forms = number_formats(values) if decimals is None else [f"z.{decimals}f"] * values.shape[1]
    # Correlations (two decimals) and v-tests (one) have fixed scales, so that weak ones look weak.
    full = {None: 0.0, 2: 1.0, 1: 5.0}[decimals]
    tints = ratio(values, np.abs(values).max(initial=full))
    rows = [
        [
            Cell(name),
            *(
                Cell(format(value, form).replace("-", "−"), tint)
                for value, form, tint in zip(row, forms, shades, strict=True)
            ),
        ]
        for name, row, shades in zip(names, values, tints, strict=True)
    ]
    if len(analysis.component_names) > MOST_COMPONENTS:
        note += f" The first {MOST_COMPONENTS} components."
    return Grid(title, [corner, *analysis.component_names[:MOST_COMPONENTS]], rows, note.strip())
