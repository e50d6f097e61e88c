"""Sentences on what would hold in another sample, and on which rule for k to follow."""

from collections.abc import Iterator

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.uncertainty import FEWEST_ROWS, REPLICATES
from fewdims.model.printing import counted, dominant, percent

_MOST_RUNS = 4
_NEARLY_THE_SAME = 0.9  # as a correlation of two components
_GOOD_Q2 = 0.01  # how far short of the best prediction a smaller model may fall


def stability(analysis: Analysis) -> list[str]:
    return [*close_neighbours(analysis), *_extent_of_the_check(analysis)]


def _extent_of_the_check(analysis: Analysis) -> list[str]:
    if not analysis.components.spreads.any() or not analysis.training.has_rows:
        return []
    if analysis.model.sample_size < FEWEST_ROWS:
        return [f"Under {FEWEST_ROWS} rows cannot show what would hold in another sample."]
    if (uncertainty := analysis.uncertainty) is None:
        return [
            "What would hold in another sample was not checked, since that is slow for this size or these "
            "gaps. In Python, analysis.intervals() checks it."
        ]
    sentences = []
    if len(uncertainty.mixes) and not any(close_neighbours(analysis)):
        kept = "Together the components stand" if analysis.components.rotation else "Each component stands"
        sentences.append(
            f"{kept} apart from {'the rest' if analysis.components.rotation else 'its neighbours'}."
        )
    if analysis.model.rows.picture_shape is None:
        sentences.append(
            f"Above, a variable is named only if {REPLICATES} resamples of the rows set its loading clearly "
            "off from 0."
        )
    return sentences


def close_neighbours(analysis: Analysis) -> Iterator[str]:
    """A rotation mixes the kept components anyway, so then only the cut after the last one matters."""
    yield from _nearly_the_same(analysis)
    runs, kept = analysis.uncertainty.close if analysis.uncertainty else [], analysis.model.n_components
    inside = [_span(run.start, min(run.stop, kept)) for run in runs if min(run.stop, kept) - run.start > 1]
    if inside and not analysis.components.rotation:
        others = f" So are {'; '.join(inside[1:_MOST_RUNS])}{'; and more' * (len(inside) > _MOST_RUNS)}."
        yield (
            f"{inside[0]} are too close to be read one by one: another sample could mix or swap them."
            + others * (len(inside) > 1)
        )
    if runs and runs[-1].stop > kept:
        yield (
            f"PC{kept} is too close to PC{kept + 1}, which is left out: "
            "another sample could keep other directions."
        )


def _nearly_the_same(analysis: Analysis) -> Iterator[str]:
    correlations = np.triu(analysis.components.mutual_correlations, 1)
    if np.abs(correlations).max(initial=0) > _NEARLY_THE_SAME:
        first, second = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        yield (
            f"{analysis.component_names[first]} and {analysis.component_names[second]} are nearly the same "
            f"(r = {correlations[first, second]:.2f}), so their loadings say little: keep fewer components"
            f"{'' if analysis.model.scaled else ', or scale the variables'}."
        )


def _span(start: int, stop: int) -> str:
    return f"PC{start + 1} {'and' if stop - start == 2 else 'to'} PC{stop}"


def which_rule(analysis: Analysis) -> list[str]:
    """Where the rules disagree widely, say which assumptions this data breaks, and what to follow."""
    model, dimensions = analysis.model, analysis.dimensions
    counts = {name: choice.count for name, choice in dimensions.choices.items()}
    if "mle" not in counts or not analysis.reducible:
        return []
    fewest, most = min(counts.values()), max(counts.values())
    if most < max(3 * fewest, fewest + 5):
        return []
    sentences = [f"The rules disagree widely, from {fewest:,} to {most:,}."]
    if dominant(model):
        return [*sentences, "No rule suits columns of such unequal spreads: settle the scaling first."]
    if (first := dimensions.scree[0][0]) > 0.5:
        sentences.append(
            f"The first component holds {percent(first)}, which raises the bar of Kaiser's rule, the broken "
            "stick and parallel analysis."
        )
    if dimensions.even_noise:
        return [
            *sentences,
            "The small eigenvalues level off as even noise does, so the Gavish–Donoho threshold suits this "
            f"data: {counted(counts['gavish-donoho'], 'component')}.",
        ]
    sentences.append(
        "The small eigenvalues do not level off to the even noise that Gavish–Donoho and Minka assume."
    )
    q2 = dimensions.quick_q2[: counts.get("cv", 0)]
    if not len(q2):
        return [
            *sentences,
            f"The automatic choice allows for uneven noise, and suits it best: {counts['auto']}.",
        ]
    enough = int(np.argmax(q2 >= q2[-1] - _GOOD_Q2 * q2[-1])) + 1
    fewer = (
        f", and {counted(enough, 'component')} already reach{'es' * (enough == 1)} {percent(q2[enough - 1])}"
    )
    advice = f"Cross-validation suits this data best: Q² peaks at {len(q2)} ({percent(q2[-1])})"
    return [*sentences, f"{advice}{fewer * (enough < len(q2))}."]
