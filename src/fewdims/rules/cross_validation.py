"""Cross-validation on held-out cells: the eigenvector method of Bro, Kjeldahl, Smilde and Kiers (2008).

Axes are fitted without a fold of rows. Each cell of those rows is then left out in turn and predicted from
the rest of its row. The error has a closed form in each fold's Gram matrix, so one pass serves every rank.
"""

import operator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fewdims.data import Data, Rows
from fewdims.data.cells import row_hashes
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.machine.arrays import Floats
from fewdims.rules.spectrum import Choice, Evidence, components, leading_run

_Dealt = tuple[Floats, Floats, NDArray[np.uint64]]  # standardised values, weights, the fold of each row

_FOLDS = 7
_MOST_CELLS = 2**25


def cross_validation(evidence: Evidence, data: Data | None) -> Choice:
    """Choose the rank that best predicts cells which took no part in the fit."""
    if data is None:
        raise FewdimsError(
            'The rule "cv" has to read the rows again, and these cannot be. '
            'Pass the data itself, or use "parallel" or "mle", which need only the spectrum.'
        )
    width, height = len(evidence.variances), len(evidence.eigenvalues)
    if width * min(width, height) > _MOST_CELLS:
        raise TooLargeError(
            f'The rule "cv" holds {min(width, height):,} × {width:,} numbers for each fold, and its limit is '
            f'{_MOST_CELLS:,}. Use "parallel" or "gavish-donoho", which need only the spectrum.'
        )
    if height >= width:
        basis, grams = None, data.rows().reduce(partial(_block_grams, evidence), operator.add)
        grams = _without_repeats(grams, evidence)
    else:  # wide data lies in the span of its few rows
        blocks = data.rows().reduce(lambda block: [_standardise(evidence, block)], list.__add__)
        values, weights, folds = (np.concatenate(part) for part in zip(*blocks, strict=True))
        basis, triangle = np.linalg.qr(values.T)
        grams = _fold_grams((triangle.T, weights, folds))
    grams = grams[grams[:, 0, 0] > 0]
    if len(grams) < 2:
        raise FewdimsError('The rule "cv" needs more distinct rows than these. Give a number of components.')
    whole = grams.sum(axis=0)
    errors = sum(_held_out_errors(whole - gram, gram, basis, evidence.centered) for gram in grams)
    errors = np.asarray(errors)[: len(evidence.nonzero) + 1]
    count = leading_run(errors > errors.min() * (1 + evidence.tie))
    q2 = tuple(1 - float(error / errors[0]) for error in errors[1:] if error < np.inf)
    return Choice(count, f"Cross-validation predicts held-out cells best with {components(count)}.", q2)


def _standardise(evidence: Evidence, block: Rows) -> _Dealt:
    """Centre and scale a block's varying columns, with gaps at the mean, and deal its rows into folds."""
    varying = evidence.column_variances > 0
    cells = np.asarray(block.values, dtype=np.float64)
    gaps = np.isnan(cells[:, varying])
    # By a hash of the row itself, so that neither the order of the rows nor their partitioning matters.
    folds = (row_hashes(np.where(gaps, 0.0, cells[:, varying])) >> np.uint64(32)) % np.uint64(_FOLDS)
    values = np.where(gaps, 0.0, ((cells - evidence.mean) / evidence.scale)[:, varying])
    weights = np.ones(len(values)) if block.weights is None else np.asarray(block.weights, dtype=np.float64)
    return values, weights * ~gaps.all(axis=1), folds


def _without_repeats(grams: Floats, evidence: Evidence) -> Floats:
    """Leave out totals and copies of other columns, which would give every held-out cell away."""
    repeats = evidence.possible_rank - len(evidence.nonzero)
    if evidence.noiseless or not repeats:
        return grams
    scatter = grams.sum(axis=0)[1:, 1:]
    spreads = np.sqrt(scatter.diagonal())
    relations = np.linalg.eigh(scatter / np.outer(spreads, spreads))[1][:, :repeats]
    kept = np.ones(len(scatter) + 1, bool)
    for _ in range(
        repeats
    ):  # pivoted Gram–Schmidt: a total weighs more in its relation than any of its parts
        weights = np.linalg.norm(relations, axis=1)
        column = np.flatnonzero(weights >= weights.max() * (1 - evidence.tie))[-1]
        pivot = relations[column] / weights[column]
        relations = relations - np.outer(relations @ pivot, pivot)
        kept[1 + column] = False
    return grams[:, kept][:, :, kept]


def _block_grams(evidence: Evidence, block: Rows) -> Floats:
    return _fold_grams(_standardise(evidence, block))


def _fold_grams(rows: _Dealt) -> Floats:
    """Give each fold's Gram matrix of [1, values], which also holds its weight and its column sums."""
    values, weights, folds = rows
    grams = np.empty((_FOLDS, values.shape[1] + 1, values.shape[1] + 1))
    for fold, gram in enumerate(grams):
        roots = np.sqrt(weights[folds == fold])[:, None]
        weighted = np.hstack([roots, values[folds == fold] * roots])
        np.matmul(weighted.T, weighted, out=gram)
    return grams


def _held_out_errors(train: Floats, test: Floats, basis: Floats | None, centered: bool) -> Floats:
    """Give the squared error over the test cells for ranks 0, 1, 2 and so on."""
    mean = train[0, 1:] / train[0, 0] * centered

    def scatter(gram: Floats) -> Floats:
        cross = np.outer(gram[0, 1:] - gram[0, 0] * mean / 2, mean)
        return np.asarray(gram[1:, 1:] - cross - cross.T)

    sizes, axes = np.linalg.eigh(scatter(train))  # ascending, so running sums cover the dropped components
    tested = axes.T @ scatter(test) @ axes
    if basis is not None:
        axes = basis @ axes
    residual = np.cumsum(axes * (axes @ (np.triu(tested) + np.triu(tested, 1))), axis=1)[:, ::-1]
    # 1 − leverage, summed over what is dropped: it can be far too small to be found as a difference.
    free, least = np.cumsum(axes**2, axis=1)[:, ::-1], 1e-24
    if basis is not None:
        free, least = free + (1 - free[:, :1]), 1e-12
    # The other cells say nothing of a column that lies within the components, so its mean is the guess.
    by_column = np.where(free > least, np.abs(residual) / np.maximum(free, least) ** 2, residual[:, :1])
    errors: Floats = by_column.sum(axis=0)
    determined = np.count_nonzero(sizes > 1e-14 * sizes[-1])
    errors[1 + determined :] = np.inf
    return errors
