"""The report's tables, as rows of text with a tint that shows each number's sign and size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import ratio, variable_names
from fewdims.analysis.uncertainty import LEVEL
from fewdims.machine.arrays import Floats, Mask
from fewdims.model.printing import percent, running_shares
from fewdims.views.figures import grouped_by_component, strongest

MOST_COMPONENTS = 10
_MOST_ROWS = 60
_MOST_OUTLIERS = 15
_SALIENT = 0.3  # of a variable's spread: the customary least loading that is read
_VARIABLE_FILES = ("loadings", "contributions", "cos2")
_SUPPLEMENTARY = {  # title, note and decimals
    "correlations": ("Correlations", "The correlation of each column with each component.", 2),
    "v-tests": (
        "Category v-tests",
        "Standard errors from the centre of all rows; chance alone takes one in twenty beyond ±2.",
        1,
    ),
    "centres": ("Category centres", "The mean scores of each category.", None),
}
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
    dim: bool = False


@dataclass(frozen=True)
class Grid:
    """The first cell of each row names it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    prose: bool = False  # whether the last column holds words
    file: str = ""  # the name under which the page saves all the rows that it holds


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
    variances = components.variances[:most]
    rows = [
        [
            Cell(name),
            Cell(_variance(variance)),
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
    header = ["Component", "Variance", "Share", "Cumulative"]
    if analysis.uncertainty:
        interval = analysis.uncertainty.variances()
        header.append(f"{LEVEL:.0%} interval of the variance")
        for row, low, high in zip(rows, interval.low, interval.high, strict=False):
            row.append(Cell(f"{_variance(low, 3)} to {_variance(high, 3)}"))
    if not components.rotation and 0 < len(rows) <= len(q2 := analysis.dimensions.quick_q2):
        header.append("Q²")
        note += " Q² is the share of held-out cells that the components so far predict."
        for row, share in zip(rows, q2, strict=False):
            row.append(Cell(percent(share) if share > 0 else "none"))
    return Grid("Variance", header, rows, note.strip())


def _variance(value: float, digits: int = 4) -> str:
    return f"{value:,.{digits}g}" if value < 10 ** (digits - 1) or value > 1e12 else f"{value:,.0f}"


def variable_tables(analysis: Analysis, most: int = _MOST_ROWS) -> list[Grid]:
    components, names = analysis.components, variable_names(analysis.model)
    shown = strongest(components.loadings[:, :MOST_COMPONENTS], most)
    cut = f" The {len(shown)} strongest of {len(names):,} variables." if len(shown) < len(names) else ""
    meaning = "Each component's entries times its spread."
    if components.oblique:
        meaning = "The pattern: what each component adds to a variable while the others are held still."
    elif analysis.model.scaled and analysis.model.centered:
        meaning = "The correlation of each variable with each component."
    sizes = np.abs(ratio(components.loadings, analysis.model.spreads[:, None]))
    if components.rotation:
        shown = grouped_by_component(sizes, shown)
        meaning += f" Sorted by component; entries under {_SALIENT} of the variable's spread are dimmed."
    grids = [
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
    grids = [replace(grid, file=name) for grid, name in zip(grids, _VARIABLE_FILES, strict=False)]
    if components.rotation:
        grids[0] = _as_pattern(grids[0], sizes[shown] < _SALIENT, components.communalities[shown])
    if components.oblique and len(components.names) > 1:
        first = components.names[:MOST_COMPONENTS]
        values = components.mutual_correlations[:MOST_COMPONENTS]
        grids.insert(
            1, _numbers(analysis, "Correlations of the components", "Component", first, values, "", 2)
        )
    return grids


def _as_pattern(grid: Grid, small: Mask, communalities: Floats) -> Grid:
    rows = [
        [name, *(replace(cell, dim=dim) for cell, dim in zip(cells, dims, strict=False)), Cell(f"{kept:.2f}")]
        for (name, *cells), dims, kept in zip(grid.rows, small, communalities, strict=True)
    ]
    return replace(grid, header=[*grid.header, "Communality"], rows=rows)


def supplementary_numbers(analysis: Analysis) -> dict[str, tuple[list[str], Floats]]:
    """The names and values of each supplementary table that has any, by the name of its file."""
    related = analysis.related
    entries: list[Mapping[str, Floats] | Mapping[tuple[str, str], Floats]]
    entries = [related.correlations, related.v_tests, analysis.centres]
    return {
        file: (
            [key if isinstance(key, str) else ": ".join(key) for key in rows],
            np.array(list(rows.values())),
        )
        for file, rows in zip(_SUPPLEMENTARY, entries, strict=True)
        if rows and analysis.component_names
    }


def supplementary_tables(analysis: Analysis) -> list[Grid]:
    grids = []
    for file, (names, values) in supplementary_numbers(analysis).items():
        title, note, decimals = _SUPPLEMENTARY[file]
        note += f" The first {_MOST_ROWS} of {len(names):,}." * (len(names) > _MOST_ROWS)
        grid = _numbers(analysis, title, "Column", names[:_MOST_ROWS], values[:_MOST_ROWS], note, decimals)
        grids.append(replace(grid, file=file))
    return grids


def scores_table(analysis: Analysis) -> Grid:
    sample = analysis.sampler.sample()
    shown = strongest(sample.scores[:, :MOST_COMPONENTS], _MOST_ROWS)
    note = f"The {len(shown)} plotted rows that lie farthest out." if len(shown) < sample.n_rows else ""
    grid = _numbers(analysis, "Scores", "Row", [sample.names[at] for at in shown], sample.scores[shown], note)
    return replace(grid, file="scores")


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
    return Grid("The outliers", ["Row", "T²", "Error", "Driven by"], rows, note, prose=True, file="outliers")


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
