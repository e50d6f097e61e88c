"""How much of a component a few far rows make. Heavy tails give components that are little else."""

import numpy as np

from fewdims.data import Block, Data
from fewdims.linalg.products import project
from fewdims.linalg.standardizer import Standardizer
from fewdims.machine.arrays import Floats, Precision

_FEW = 3

_Summary = tuple[Floats, Floats, Floats]  # sums of squared scores; the largest of them, and their weights


def far_share(data: Data, standardizer: Standardizer, row_weight: float, axes: Floats) -> Floats:
    """The part of each axis's variance that its three farthest rows hold, if a row weighs `row_weight`."""

    def farthest(totals: Floats, squares: Floats, weights: Floats) -> _Summary:
        sizes = squares * np.minimum(weights, row_weight)
        rows = np.argpartition(sizes, -min(_FEW, len(sizes)), axis=0)[-_FEW:]
        return totals, np.take_along_axis(squares, rows, 0), np.take_along_axis(weights, rows, 0)

    def of_block(block: Block) -> _Summary:
        scores = block.backend.get(project(block, standardizer, axes, Precision.DOUBLE))
        squares = np.square(np.nan_to_num(scores))
        weights = np.ones(len(squares)) if block.weights is None else block.weights
        return farthest(weights @ squares, squares, np.broadcast_to(weights[:, None], squares.shape))

    def merged(one: _Summary, other: _Summary) -> _Summary:
        return farthest(one[0] + other[0], np.vstack([one[1], other[1]]), np.vstack([one[2], other[2]]))

    totals, squares, weights = data.reduce(of_block, merged)
    order = np.argsort(-squares, axis=0)
    squares, weights = (np.take_along_axis(each, order, 0) for each in (squares, weights))
    taken = np.diff(np.minimum(weights.cumsum(axis=0), _FEW * row_weight), axis=0, prepend=0)
    return np.asarray((taken * squares).sum(axis=0) / np.where(totals > 0, totals, 1))
