"""Rotations that let components correlate: promax (Hendrickson and White 1964) and direct oblimin.

A turn T takes loadings A to the pattern A·T, whose components have the correlations (TᵀT)⁻¹. Every function
here takes a stack of loadings or turns as well as one.
"""

import numpy as np

from fewdims.analysis.rotation import in_order, nearest_varimax, random_turns, varimax
from fewdims.errors import AccuracyWarning, FewdimsError, warn
from fewdims.machine.arrays import Floats
from fewdims.machine.threads import blas_threads_for

ROTATIONS = ("varimax", "promax", "oblimin")

_POWER = 4
_MOST_STEPS = 5000
_MOST_STARTS = 30
_WORK_FOR_STARTS = 1e6  # starts × variables × components²
# Steps in radians. The first ranks the starts and serves for replicates, the second ends the best start.
_ROUGH, _FINE = 1e-4, 1e-8
_WORST_CONDITION = 1e6


def best_turn(loadings: Floats, method: str) -> Floats:
    """Give the turn of d × k loadings by one of `ROTATIONS`, in order of size and with fixed signs."""
    turn = varimax(loadings)
    if method == "varimax" or len(turn) == 1:
        return turn
    loadings = loadings / np.abs(loadings).max()
    with blas_threads_for(len(turn)):
        turn = _promax(loadings, turn) if method == "promax" else _oblimin(loadings, turn)
    if not np.linalg.cond(turn) < _WORST_CONDITION:
        raise FewdimsError(
            f"After {method}, some of these {len(turn)} components are the same. "
            'Keep fewer, scale the variables, or use "varimax".'
        )
    return in_order(loadings, turn)


def nearest_turns(loadings: Floats, target: Floats, method: str) -> Floats:
    """Turn each of a stack of loadings to the optimum that lies nearest to a rotated pattern."""
    unit = np.abs(target).max()
    loadings, target = loadings / unit, target / unit
    turns = nearest_orthogonal(_transposed(loadings) @ target)
    if method == "oblimin":
        return _descend(loadings, turns, _ROUGH)[0]
    turns = np.array([nearest_varimax(*each) for each in zip(loadings, turns, strict=True)])
    return _promax(loadings, turns) if method == "promax" else turns


def nearest_orthogonal(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def _transposed(matrix: Floats) -> Floats:
    return np.swapaxes(matrix, -1, -2)


def _with_unit_variances(turn: Floats) -> Floats:
    return np.asarray(turn * np.linalg.norm(np.linalg.pinv(turn), axis=-1)[..., None, :])


def _promax(loadings: Floats, varimax_turn: Floats) -> Floats:
    """Fit the varimax loadings to their own fourth power, signs kept, by least squares."""
    simple = loadings @ varimax_turn
    simple = simple / np.abs(simple).max(axis=-2, keepdims=True).clip(1e-300)
    return _with_unit_variances(np.linalg.pinv(loadings) @ (simple * np.abs(simple) ** (_POWER - 1)))


def _oblimin(loadings: Floats, varimax_turn: Floats) -> Floats:
    """The criterion has local minima: descend from varimax, from no turn and from seeded random ones."""
    count = len(varimax_turn)
    extra = int(min(_WORK_FOR_STARTS / (loadings.size * count), _MOST_STARTS))
    turns, _ = _descend(
        loadings, np.array([varimax_turn, np.eye(count), *random_turns(extra, count)]), _ROUGH
    )
    best, left = _descend(loadings, turns[None, _quartimin(loadings @ turns).argmin()], _FINE)
    if left[0] > 10 * _ROUGH:
        message = "Oblimin did not reach a minimum. Rotate fewer components, or scale the variables."
        warn(message, AccuracyWarning)
    return np.asarray(best[0])


def _quartimin(pattern: Floats) -> Floats:
    """Oblimin's criterion for γ = 0: the products of each variable's squared loadings, pair by pair."""
    squares = pattern * pattern
    return np.asarray((squares * (squares @ (1 - np.eye(pattern.shape[-1])))).sum(axis=(-1, -2)))


def _descend(loadings: Floats, turns: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Lower the criterion from each turn, and give also the largest step that each is still short of.

    All pairs move at once, with momentum. A step that does not lower the criterion is dropped and halved.
    """
    loadings, turns = np.broadcast_to(loadings, (len(turns), *loadings.shape[-2:])), turns.copy()
    heights, left = _quartimin(loadings @ turns), np.full(len(turns), np.inf)
    last, rates, streaks = np.zeros_like(turns), np.ones(len(turns)), np.zeros(len(turns))
    for _ in range(_MOST_STEPS):
        at = np.flatnonzero((left > tolerance) & (rates > 1e-4))  # below that rate, rounding hides the gain
        if not len(at):
            break
        rows, factors = loadings[at], np.linalg.inv(turns[at])
        steps = _pairwise_steps(rows @ turns[at], factors @ _transposed(factors))
        left[at] = np.abs(steps).max(axis=(1, 2))
        steps = rates[at, None, None] * steps + (streaks / (streaks + 3))[at, None, None] * last[at]
        steps /= np.maximum(2 * np.abs(steps).sum(axis=2).max(axis=1), 1)[:, None, None]  # stay invertible
        factors += steps @ factors
        tried = np.linalg.inv(factors / np.linalg.norm(factors, axis=2, keepdims=True))
        reached = _quartimin(rows @ tried)
        lower = reached < heights[at]
        turns[at[lower]], heights[at[lower]], last[at] = tried[lower], reached[lower], steps
        rates[at] = np.where(lower, np.minimum(1.1 * rates[at], 1), rates[at] / 2)
        streaks[at] = (streaks[at] + 1) * lower
    return turns, left


def _pairwise_steps(pattern: Floats, correlations: Floats) -> Floats:
    """Give Gauss–Newton's step δ for adding δ × component j to component i (Jennrich and Sampson 1966)."""
    squares, apart = pattern * pattern, 1 - np.eye(pattern.shape[-1])
    others = squares @ apart
    overlaps = _transposed(squares) @ others
    own = np.diagonal(overlaps, axis1=-2, axis2=-1)[..., None]
    slopes = correlations * own - _transposed(pattern) @ (pattern * others)
    return np.asarray(-slopes / (own + overlaps).clip(1e-300) * apart)
