"""Kaiser's varimax rotation."""

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices.threads import own_threads

MOST_ROTATED = 200
_MOST_STEPS = 2000


def varimax(loadings: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give the orthogonal k × k matrix that turns d × k loadings to their simplest structure.

    Rows count alike (Kaiser normalisation). The rotated columns come in order of variance, each with its
    largest entry positive.
    """
    loadings = loadings / np.abs(loadings).max()
    lengths = np.linalg.norm(loadings, axis=1)
    present = lengths > 1e-12
    rows = loadings[present] / lengths[present, None]
    # Symmetric loadings, such as those of any two scaled variables, start on the criterion's minimum.
    # The closed form for a pair of columns gets off it, and the iteration does the rest.
    with own_threads():  # BLAS's threads only get in each other's way on thousands of small products
        turn = _climb(rows, _turn_pairs(rows))
    rotated = loadings @ turn
    sizes = np.abs(rotated)
    largest = (sizes >= sizes.max(axis=0) * (1 - 1e-8)).argmax(axis=0)
    turn = turn * np.where(rotated[largest, np.arange(len(turn))] < 0, -1, 1)
    return np.asarray(turn[:, np.argsort(-(rotated**2).sum(axis=0), kind="stable")])


def _climb(rows: NDArray[np.float64], turn: NDArray[np.float64]) -> NDArray[np.float64]:
    """Step to the rotation nearest the gradient, with Nesterov's momentum for as long as that helps."""
    before, streak = turn, 0
    for _ in range(_MOST_STEPS):
        ahead = _nearest_rotation(turn + streak / (streak + 3) * (turn - before))
        turned = rows @ ahead
        squares = turned * turned
        squares -= squares.mean(axis=0)
        turned *= squares
        gradient = rows.T @ turned
        # A share of the present rotation keeps the steps from swinging about the maximum.
        before, turn = turn, _nearest_rotation(gradient + (0.05 * np.abs(gradient).max() + 1e-6) * ahead)
        if np.abs(turn - ahead).max() < 1e-10:
            break
        streak = streak + 1 if np.vdot(turn - ahead, turn - before) > 0 else 0
    return turn


def _nearest_rotation(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def _turn_pairs(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn each pair of neighbouring columns by its best angle."""
    turn = np.eye(rows.shape[1])
    for first in range(len(turn) - 1):
        pair = slice(first, first + 2)
        squares = (rows @ turn[:, pair] @ [1, 1j]) ** 2
        angle = np.angle(((squares - squares.mean()) ** 2).sum()) / 4
        turn[:, pair] = turn[:, pair] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return turn
