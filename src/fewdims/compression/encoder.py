"""From an array to its quantised form: fit, then search for the coarsest step that is good enough.

One step serves every score, which spends bits where they remove most error. Scores are least-squares
coordinates in the *quantised* components, so the components can be stored coarsely.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.cosine import cosine_transform
from fewdims.compression.entropy import rough_bits
from fewdims.compression.quantised import Basis, Quantised
from fewdims.compression.ranges import Range
from fewdims.compression.search import coarsest_step
from fewdims.compression.tiling import Strip, Tiling, evenly_spread
from fewdims.matrices.threads import own_threads

_DEAD_ZONE = 0.62  # in steps: smaller values become 0, which costs far fewer bits than 1
_ENTRY_COST = 0.15  # the squared error, in steps, that storing one entry of a component must save
_CODING_COST = 0.5  # the same for one score that is not 0
_COARSEST_ENTRY = 0.8  # a component's step times √k: any coarser, and they are far from orthogonal
_SAMPLE_VALUES = 2**19
_SAMPLE_ROWS = 2048
_MARGIN = 0.999  # of the error budget, against another machine's rounding
_QUANTISATION_SHARE = 0.04  # with a given k, of the truncation's error
_NEGLIGIBLE_ERROR = 1e-10  # 100 dB
_SMALL_BASIS = 500
_FIRST_GUESS = 64  # components to try before decomposing a large matrix in full


@dataclass(frozen=True)
class Axes:
    """A PCA of rows of fractions."""

    mean: NDArray[Any]
    components: NDArray[Any]
    singular_values: NDArray[Any]


class Source:
    """An array, and the same cut into rows of fractions of its range."""

    def __init__(
        self, array: NDArray[Any], tile: tuple[int, ...], range_: Range, dtype: type[np.floating]
    ) -> None:
        self.array, self.range = array, range_
        self.tiling = tiling = Tiling(array.shape, tile)
        self.rows = np.empty((tiling.n_rows, tiling.n_columns), dtype)

        def cut(strip: Strip) -> None:
            self.rows[strip.of_rows] = tiling.to_rows(range_.to_fractions(array[strip.of_array], dtype))

        tiling.map_strips(cut)

    def fit(self, n_components: Any) -> Axes:
        from fewdims.fitting import fit  # `restore` needs no solver

        if all_rows_equal(self.rows):
            return Axes(self.rows[0], self.rows[:0], np.empty(0))
        model = fit(self.rows, n_components)
        return Axes(model.mean, model.components, model.singular_values)


def all_rows_equal(rows: NDArray[Any]) -> bool:
    """Say whether the mean is all there is, which `fit` would refuse."""
    return all((some == rows[0]).all() for some in (rows[:: 1 + len(rows) // 16], rows))


def quantise_within(source: Source, budget: float, loosest: float) -> Quantised:
    """Quantise with a mean squared error of at most `budget`, in fractions of the range.

    The step is at most `loosest` times the one that would give that error if no score were near 0.
    """
    step = math.sqrt(12 * budget)
    if min(source.rows.shape) > 16 * _FIRST_GUESS:
        few = _Quantiser(source, source.fit(_FIRST_GUESS))
        if few.worth_keeping(step) < _FIRST_GUESS and few.truncation_error() < budget * 0.9:
            return few.search(budget, step, loosest * step)
    return _Quantiser(source, source.fit(None)).search(budget, step, loosest * step)


def quantise_axes(source: Source, axes: Axes) -> Quantised:
    """Quantise so finely that nearly all the error comes from keeping only these axes."""
    quantiser = _Quantiser(source, axes)
    truncation = quantiser.truncation_error()
    spare = _QUANTISATION_SHARE * truncation + _NEGLIGIBLE_ERROR
    share_kept = max(1, len(axes.components)) / min(source.rows.shape)
    return quantiser.search(truncation + spare, math.sqrt(12 * spare / share_kept))


class _Quantiser:
    """One PCA of one source, to be tried at different steps."""

    def __init__(self, source: Source, axes: Axes) -> None:
        self._source, self._singular_values = source, axes.singular_values.astype(float)
        n_rows, n_columns = source.rows.shape
        wanted = max(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns)
        self._sample = source.rows[evenly_spread(n_rows, wanted)] if n_rows > 2 * wanted else source.rows
        self._sample_squares = np.square((self._sample - axes.mean) @ axes.components.T)
        self._cosine_axes = self._best_cosine_axes(axes)
        self._vectors = cosine_transform(
            np.vstack([axes.mean, axes.components]), source.tiling.tile, self._cosine_axes
        )

    def search(self, budget: float, step: float, most: float = math.inf) -> Quantised:
        budget *= _MARGIN
        # Between the strips' threads, BLAS's own would spin, and gain nothing on a small basis.
        with own_threads() if len(self._vectors) <= _SMALL_BASIS else nullcontext():
            if self._sample is not self._source.rows:
                step, _ = coarsest_step(self._attempt_on_sample, budget * 0.99, step, most, slack=0.01)
            return coarsest_step(self._attempt, budget, step, most, slack=0.025)[1]

    def truncation_error(self) -> float:
        return self._attempt(math.sqrt(_NEGLIGIBLE_ERROR) / 100)[0]

    def worth_keeping(self, step: float) -> int:
        """Count the leading components that remove more error than their own entries cost."""
        n_rows, n_columns = self._source.rows.shape
        squares, per_sample = self._sample_squares, n_rows / len(self._sample)
        seen = np.maximum(squares - _CODING_COST * step**2, 0).sum(axis=0) * per_sample
        unseen = np.maximum(self._singular_values**2 - 2 * per_sample * squares.sum(axis=0), 0)
        gains = (seen + unseen) / step**2 - _ENTRY_COST * n_columns
        forgone = np.cumsum(gains[::-1])[::-1]  # from the small end, or the large gains would swallow them
        return int(np.argmin([*forgone, 0]))

    def _attempt(self, step: float) -> tuple[float, Quantised]:
        """Quantise everything, and measure the error of the very values that `restore` will return."""
        source = self._source
        quantised, score = self._prepare(step, len(source.rows))

        def squared_error(strip: Strip) -> float:
            rows = source.rows[strip.of_rows]
            score(rows, quantised.scores[:, strip.of_rows])
            restored = source.range.to_fractions(quantised.values(strip), rows.dtype)
            restored -= source.range.to_fractions(source.array[strip.of_array], rows.dtype)
            return _sum_of_squares(restored)

        return sum(source.tiling.map_strips(squared_error)) / source.array.size, quantised

    def _attempt_on_sample(self, step: float) -> tuple[float, None]:
        sample, range_ = self._sample, self._source.range
        quantised, score = self._prepare(step, len(sample))
        score(sample, quantised.scores)
        restored = quantised.fractions(quantised.scores)
        if len(range_.low) == 1:
            restored = range_.to_fractions(range_.from_fractions(restored), sample.dtype)
        return _sum_of_squares(restored - sample) / sample.size, None

    def _prepare(
        self, step: float, n_rows: int
    ) -> tuple[Quantised, Callable[[NDArray[Any], NDArray[Any]], None]]:
        """Return a quantised array with room for its scores, and the function that fills them in."""
        source = self._source
        basis = self._basis(step)
        scores = np.empty((len(basis.levels) - 1, n_rows), source.rows.dtype)
        quantised = Quantised(source.tiling, source.range, basis, step, scores)
        mean, components = quantised.vectors[0], quantised.vectors[1:]
        gram = components @ components.T
        gram[np.diag_indices_from(gram)] += 8 * np.finfo(gram.dtype).eps * step**2  # one may round to 0
        dual = np.linalg.inv(gram).astype(components.dtype) @ components

        def score(rows: NDArray[Any], levels: NDArray[Any]) -> None:
            levels[...] = _round(dual @ (rows - mean).T)

        return quantised, score

    def _basis(self, step: float) -> Basis:
        n_rows, n_columns = self._source.rows.shape
        k = self.worth_keeping(step)
        # An error in a component counts by its singular value, and only where the others cannot absorb it.
        weights = np.append(math.sqrt(n_rows), self._singular_values[:k]) * math.sqrt(
            max(1 - k / n_columns, 0.25)
        )
        finest = weights / step
        finest[1:] = np.maximum(finest[1:], math.sqrt(k) / _COARSEST_ENTRY)
        fineness = np.rint(2 * np.log2(finest)).astype(int)
        scaled = np.multiply(
            self._vectors[: k + 1], 2.0 ** (fineness[:, None] / 2), dtype=self._vectors.dtype
        )
        return Basis(_round(scaled), fineness, self._cosine_axes)

    def _best_cosine_axes(self, axes: Axes) -> tuple[int, ...]:
        tile = self._source.tiling.tile
        leading = axes.components[: 1 + len(axes.components) // 2]
        probe = leading[:: 1 + len(leading) // 24] * math.sqrt(math.prod(tile)) * 4
        long_axes = tuple(axis for axis, side in enumerate(tile) if side > 1)
        choices = dict.fromkeys([(), long_axes[:-1], long_axes])
        return min(choices, key=lambda chosen: rough_bits(cosine_transform(probe, tile, chosen)))


def _round(values: NDArray[Any]) -> NDArray[Any]:
    values *= np.abs(values) > _DEAD_ZONE
    np.rint(values, out=values)
    return values


def _sum_of_squares(values: NDArray[Any]) -> float:
    flat = values.ravel()
    return float(np.square(flat, out=flat).sum())
