"""What an analysis adds to its model's printed summary."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from fewdims.analysis.axes import Axes, Floats, percent, variable_names
from fewdims.analysis.dimensions import Dimensions
from fewdims.analysis.supplementary import Supplementary
from fewdims.analysis.variables import weightiest
from fewdims.model import Model
from fewdims.model.printing import printable

_MOST_COMPONENTS = 8
_MOST_LINES = 30
_LARGEST_FOR_RULES = 200


def number_format(values: Floats) -> str:
    """Give one format for a table, in which its largest number has two or three digits that count."""
    largest = float(np.abs(values).max(initial=0.0))
    if not 1e-4 <= largest < 1e7:
        return "z.2g"
    return f"z,.{max(0, min(2, 2 - math.floor(math.log10(largest))), 1 - math.floor(math.log10(largest)))}f"


def rules_text(model: Model, dimensions: Dimensions) -> Iterator[str]:
    """Compare the rules for k, where that takes no time to speak of."""
    if model.spectrum is None or not 2 <= len(model.spectrum) <= _LARGEST_FOR_RULES:
        return
    counts = ", ".join(f"{name} {choice.count}" for name, choice in dimensions.quick_choices.items())
    text = f"Components that each rule would keep: {counts}."
    if not dimensions.reducible:
        text += "\nThe data is not reducible: no component holds more variance than noise would give it."
    yield text


def rotation_text(model: Model, axes: Axes) -> Iterator[str]:
    names, lines = (
        variable_names(model),
        ["After varimax rotation (share of the variance, largest loadings):"],
    )
    form = "+" + number_format(axes.loadings)
    for name, share, column in zip(axes.names[:_MOST_LINES], axes.shares, axes.loadings.T, strict=False):
        top = ", ".join(
            f"{printable(variable)} {value:{form}}" for variable, value in weightiest(column, names, 5)
        )
        lines.append(f"  {name:<5}{percent(share):>6}  {top}")
    yield "\n".join(lines)


def supplementary_text(axes: Axes, related: Supplementary) -> Iterator[str]:
    if related.correlations:
        yield _table("Correlations of supplementary columns", axes, related.correlations)
    if related.centres:
        for title, entries in (("Category centres", related.centres), ("Category v-tests", related.v_tests)):
            yield _table(title, axes, {": ".join(key): values for key, values in entries.items()})


def _table(title: str, axes: Axes, entries: Mapping[str, Floats]) -> str:
    rows = [
        (printable(name), values[:_MOST_COMPONENTS]) for name, values in list(entries.items())[:_MOST_LINES]
    ]
    width, form = max(len(name) for name, _ in rows), number_format(np.array([values for _, values in rows]))
    lines = [
        f"{title}:",
        " " * (width + 2) + "".join(f" {name:>7}" for name in axes.names[:_MOST_COMPONENTS]),
    ]
    lines += [
        f"  {name:<{width}}" + "".join(f" {format(value, form):>7}" for value in values)
        for name, values in rows
    ]
    if len(entries) > len(rows):
        lines.append(f"  and {len(entries) - len(rows):,} more")
    return "\n".join(lines)
