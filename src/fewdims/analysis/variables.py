"""Which variables to show, and along what."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.axes import Floats, ratio, variable_names
from fewdims.model import Model

_FEWEST_IN_A_CURVE = 25


def curve_positions(model: Model) -> Floats | None:
    """Give each variable's place along a spectrum, or None if the variables do not form one.

    They do if there are many and the first component changes little from each to the next. The places are
    the numbers in their names, such as wavelengths or years, if those are in order.
    """
    if model.n_features < _FEWEST_IN_A_CURVE or not model.n_components or model.picture_shape is not None:
        return None
    first = model.axes[0] - model.axes[0].mean()
    if 2 * (first[1:] @ first[:-1]) + first[0] ** 2 + first[-1] ** 2 <= 1.7 * (first @ first):
        return None
    numbers = [re.search(r"\d+(\.\d+)?", name) for name in variable_names(model)]
    places = np.array([float(number[0]) if number else np.nan for number in numbers])
    steps = np.diff(places)
    return places if (steps > 0).all() or (steps < 0).all() else np.arange(1.0, len(places) + 1)


def strongest(values: Floats, most: int) -> NDArray[np.intp]:
    """Pick, in their own order, up to `most` rows: the largest in magnitude of each column in turn."""
    ranked = np.argsort(-np.abs(values), axis=0, kind="stable")[:most].ravel()
    return np.sort(np.array(list(dict.fromkeys(ranked.tolist()))[:most], dtype=np.intp))


def spread_out(points: Floats, most: int, cosine: float) -> list[int]:
    """Pick arrows, longest first: all of a few, or else the longest that point in different directions."""
    lengths = np.hypot(*points.T)
    if len(points) <= most:
        return [int(at) for at in np.argsort(-lengths)]
    directions, picked = ratio(points, lengths[:, None]), list[int]()
    while len(picked) < most and lengths.max() > 0:
        picked.append(int(lengths.argmax()))
        lengths[directions @ directions[picked[-1]] > cosine] = 0
    return picked


def weightiest(column: Floats, names: Sequence[str], most: int) -> list[tuple[str, float]]:
    """Give the names and values of the entries that are largest in magnitude, down to half the largest."""
    order = np.argsort(-np.abs(column), kind="stable")[:most]
    return [(names[at], float(column[at])) for at in order if abs(column[at]) > abs(column[order[0]]) / 2]
