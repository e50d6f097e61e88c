"""Kaiser's varimax rotation.

The criterion is the variance of the squared loadings, summed over the components. It has local maxima, so
it is climbed from many starts. No step lowers it, and a climb ends when no pair gains by a turn.
"""

import numpy as np

from fewdims.errors import AccuracyWarning, warn
from fewdims.machine.arrays import Floats
from fewdims.machine.threads import blas_threads_for
from fewdims.solvers.components import with_fixed_signs

MOST_ROTATED = 200
_MOST_STEPS = 5000
_MOST_STARTS = 100
_WORK_FOR_STARTS = 5e6  # starts × variables × components²
# A gain is about the square of an angle. The first tolerance ranks the starts, the second ends the best one.
_ROUGH, _FINE = 1e-9, 1e-22


def varimax(loadings: Floats) -> Floats:
    """Give the orthogonal k × k matrix that turns d × k loadings to their simplest structure.

    Rows count alike unless they are zero (Kaiser normalisation). The rotated columns come in order of
    variance, and are signed as components are.
    """
    loadings = loadings / np.abs(loadings).max()
    rows = _normalised(loadings)
    with blas_threads_for(rows.shape[1]):
        turn = _climb(rows, _best_start(rows), _FINE)
    if _pairwise_turns(rows @ turn)[1].max() > _ROUGH:
        message = f"Varimax did not reach a maximum in {_MOST_STEPS:,} steps. Rotate fewer components."
        warn(message, AccuracyWarning)
    return in_order(loadings, turn)


def nearest_varimax(loadings: Floats, start: Floats) -> Floats:
    """Give the turn to the maximum that is reached from this one."""
    return _climb(_normalised(loadings), start, 100 * _ROUGH)


def random_turns(count: int, size: int) -> Floats:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(count, size, size)))[0]


def turned_variances(loadings: Floats, turn: Floats) -> Floats:
    """Give the variances of the uncorrelated components that lie nearest to the turned ones.

    They keep their sum. The usual diagonal of ΦPᵀP does too, but can be negative or exceed the whole.
    """
    left, _, right = np.linalg.svd(turn)
    return np.asarray(np.square(loadings @ left @ right).sum(axis=-2))


def _normalised(loadings: Floats) -> Floats:
    lengths = np.hypot.reduce(loadings, axis=1, initial=0.0)
    present = lengths > 0
    return np.asarray(loadings[present] / lengths[present, None])


def in_order(loadings: Floats, turn: Floats) -> Floats:
    """Sort a turn's columns by their sums of squared loadings, and sign them as components are signed."""
    rotated = (loadings @ turn).T
    variances = (rotated**2).sum(axis=1)
    turn = turn * np.sign((with_fixed_signs(rotated.copy(), 1e-8) * rotated).sum(axis=1))
    return np.asarray(turn[:, np.argsort(-(variances / variances.max()).round(9), kind="stable")])


def _best_start(rows: Floats) -> Floats:
    """Climb from the unrotated components and from seeded random turns of them, and keep the highest."""
    count = rows.shape[1]
    # The best turn of two components is known in closed form.
    starts = 1 if count <= 2 else int(np.clip(_WORK_FOR_STARTS / (rows.size * count), 1, _MOST_STARTS))
    turns = [_climb(rows, start, _ROUGH) for start in (np.eye(count), *random_turns(starts - 1, count))]
    heights = np.array([((rows @ turn) ** 2).var(axis=0).sum() for turn in turns])
    return turns[int(np.argmax(heights >= heights.max() - 100 * _ROUGH))]  # the first of equals


def _climb(rows: Floats, turn: Floats, tolerance: float) -> Floats:
    """Turn all pairs at once, with momentum, or else by less, or else only the pair that gains most."""
    step, streak = np.zeros_like(turn), 0
    for _ in range(_MOST_STEPS):
        turned = rows @ turn
        angles, gains = _pairwise_turns(turned)
        if gains.max() <= tolerance:
            break
        best = np.zeros_like(angles)
        best.flat[gains.argmax()] = angles.flat[gains.argmax()]
        momentum = streak / (streak + 3) * step if np.vdot(step, angles) > 0 else 0.0
        for step in (angles + momentum, angles / 2, angles / 8, best):
            change = _cayley(step)
            if _gain(turned, turned @ change) > 0:
                break
            streak = 0
        else:
            break  # what is left to gain is lost in rounding
        turn, streak = turn + turn @ change, streak + 1
    return turn


def _pairwise_turns(rows: Floats) -> tuple[Floats, Floats]:
    """Give the best angle for each pair of columns alone, and what it gains, below the diagonal.

    Along such a turn the criterion is a constant plus (a·cos 4θ + b·sin 4θ) / 4 (Kaiser 1958).
    """
    squares = rows * rows
    second = rows.T @ rows / len(rows)
    fourth, mixed = squares.T @ squares / len(rows), rows.T @ (squares * rows) / len(rows)
    differences = second.diagonal() - second.diagonal()[:, None]
    a = fourth.diagonal() + fourth.diagonal()[:, None] - 6 * fourth - differences**2 + 4 * second**2
    b = 4 * (mixed - mixed.T - differences * second)
    angles = np.tril(np.arctan2(b, a), -1) / 4
    gains = np.hypot(a, b) * np.sin(2 * angles) ** 2 / 2
    return np.where(np.hypot(a, b) > 1e-12, angles, 0.0), np.where(np.hypot(a, b) > 1e-12, gains, 0.0)


def _cayley(angles: Floats) -> Floats:
    """Give R − I for the rotation R by these angles. Apart from I, a tiny turn keeps its digits."""
    half = np.tan((angles - angles.T) / 2)
    return np.asarray(2 * np.linalg.solve(np.eye(len(half)) - half, half))


def _gain(rows: Floats, change: Floats) -> float:
    """Give the criterion of `rows + change` less that of `rows`, without cancellation."""
    added = change * (2 * rows + change)
    return float(np.vdot(added - added.mean(axis=0), 2 * rows * rows + added)) / len(rows)
