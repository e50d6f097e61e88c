"""Hints that preparing the data would help, and categories at their centres."""

from collections.abc import Iterator, Sequence

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import ratio
from fewdims.data.cells import dense
from fewdims.files.choice import TEXT, using_words
from fewdims.files.names import flag
from fewdims.machine.arrays import Floats

MOST_CENTRES = 30
_NEAR_THE_ORIGIN = 0.4  # standard deviations of the scores
_SKEWED = 1.5  # a little less than an exponential distribution
_FEWEST_ROWS = 20
_MOST_CELLS = 2**21


def hints(analysis: Analysis) -> Iterator[str]:
    model, chain = analysis.model, analysis.model.preparation
    words = sum(why == TEXT for why in model.diagnostics.set_aside.values())
    if words > max(model.n_features, 2) and not (chain and chain.worded):
        yield f"Most of the table is words: {words:,} such columns were set aside. {using_words()}"
    small = model.n_samples >= _FEWEST_ROWS and model.n_samples * model.n_features <= _MOST_CELLS
    untouched = chain is None or not (chain.steps or chain.worded)
    if small and untouched and analysis.training.has_rows and model.rows.picture_shape is None:
        yield from _skew_hint(analysis)


def _skew_hint(analysis: Analysis) -> Iterator[str]:
    """Where most columns are skewed to the right, and their logarithms much less so."""
    parts = [dense(chunk.values)[chunk.weights > 0] for chunk in analysis.training.chunks()]
    cells = np.concatenate(parts, dtype=np.float64)
    if (cells < 0).any() or "binomial" in analysis.model.scaling:
        return
    before, needed = _skewness(cells), max(2, cells.shape[1] / 2)
    if np.count_nonzero(before > _SKEWED) < needed:
        return
    step, function = ("log1p", np.log1p) if (cells == 0).any() else ("log", np.log)
    after = _skewness(function(cells))
    count = np.count_nonzero((before > _SKEWED) & (np.abs(after) < before / 2))
    if count >= needed:
        yield (
            f"{count:,} of the {cells.shape[1]:,} variables are skewed, so a few large values weigh heavily. "
            f"Their logarithms are far more even: try {flag('prepare', step)}."
        )


@np.errstate(all="ignore")
def _skewness(cells: Floats) -> Floats:
    counts = np.count_nonzero(~np.isnan(cells), axis=0)
    deviations = np.nan_to_num(cells - np.nansum(cells, axis=0) / counts)
    squares = np.square(deviations)
    return np.asarray((squares * deviations).sum(axis=0) / squares.sum(axis=0) ** 1.5 * np.sqrt(counts))


def category_points(
    analysis: Analysis, pair: Sequence[int], *, alone: bool = False
) -> tuple[list[str], Floats]:
    """The names and places of the categories that lie farthest out on two components, the farthest first.

    Unless they are drawn `alone`, those by the origin are left out: they would only hide the other marks.
    """
    centres = analysis.centres
    places = np.array([centre[list(pair)] for centre in centres.values()]).reshape(-1, 2)
    words = [word.casefold() for _, word in centres]
    names = [
        word
        if words.count(word.casefold()) == 1 and word[:1].isalpha() and len(word) > 3
        else f"{column}={word}"
        for column, word in centres
    ]
    order = np.argsort(-np.hypot(*places.T), kind="stable")[:MOST_CENTRES]
    if not alone:
        components = analysis.components
        spreads = np.linalg.norm(components.scores(np.diag(components.spreads)), axis=0)[list(pair)]
        order = order[np.hypot(*ratio(places[order], spreads).T) >= _NEAR_THE_ORIGIN]
    return [names[at] for at in order], places[order]


def numeric_count(analysis: Analysis) -> int:
    """How many of the first variables get arrows. The others are indicators."""
    chain = analysis.model.preparation
    return analysis.model.n_features - (chain.n_indicators if chain else 0)
