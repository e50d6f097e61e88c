"""An array as integer levels of a mean, components and scores, at the coarsest step that is good enough.

One step serves every score, which spends bits where they remove most error. Scores are least-squares
coordinates in the *quantised* components, so the components can be stored coarsely.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fewdims.compression.entropy import rough_bits
from fewdims.compression.ranges import Range
from fewdims.compression.tiles import Strip, TileGrid, evenly_spread
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import HOST, Floats, Numbers
from fewdims.machine.threads import blas_threads_for

T = TypeVar("T")

_COSINE_RUN = 64
_FINEST_FLOAT32_STEP = 2.0**-11
_FINEST_STEP = 2.0**-44
_COARSEST_STEP = 2.0**16
_PATIENCE = 6  # attempts after which any step within the budget will do
_DEAD_ZONE = 0.62  # in steps: smaller values become 0, which costs far fewer bits than 1
_ENTRY_COST = 0.15  # the squared error, in steps, that storing one entry of a component must save
_CODING_COST = 0.5  # the same for one score that is not 0
_COARSEST_ENTRY = 0.8  # a component's step times √k: any coarser, and they are far from orthogonal
_SAMPLE_VALUES = 2**19
_SAMPLE_ROWS = 2048
_MARGIN = 0.999  # of the error budget, against another machine's rounding
_QUANTISATION_SHARE = 0.04  # with a given k, of the truncation's error
_NEGLIGIBLE_ERROR = 1e-10  # 100 dB
_FIRST_GUESS = 64  # components to try before decomposing a large matrix in full


def working_type(step: float) -> type[np.floating]:
    """Return the float type whose rounding is far below a step of this size, in fractions of the range."""
    return np.float32 if step >= _FINEST_FLOAT32_STEP else np.float64


@dataclass(frozen=True)
class Basis:
    """The mean (first) and the components, each with a step of 2 ** (-fineness / 2)."""

    levels: Floats
    fineness: NDArray[np.int_]
    cosine_axes: tuple[int, ...]


@dataclass(frozen=True)
class Quantised:
    """Everything that an archive says about an array's values."""

    tiling: TileGrid
    range: Range
    basis: Basis
    step: float
    scores: Floats  # levels, one component a row

    @cached_property
    def vectors(self) -> Floats:
        """The mean, then the components multiplied by the step."""
        steps = 2.0 ** (-self.basis.fineness / 2)
        steps[1:] *= self.step
        scaled = np.multiply(self.basis.levels, steps[:, None], dtype=working_type(self.step))
        return _cosine_transform(scaled, self.tiling.tile, self.basis.cosine_axes, inverse=True)

    def fractions(self, scores: Floats) -> Floats:
        """Return the rows that have these levels."""
        rows: Floats = scores.astype(self.vectors.dtype, copy=False).T @ self.vectors[1:]
        rows += self.vectors[0]
        return rows

    def values(self, strip: Strip) -> Numbers:
        rows = self.fractions(self.scores[:, strip.of_rows])
        return self.range.from_fractions(self.tiling.from_rows(rows, strip))

    def array(self) -> Numbers:
        array = np.empty(self.tiling.shape, self.range.low.dtype)
        self.tiling.map_strips(lambda strip: np.copyto(array[strip.of_array], self.values(strip)))
        return array


def _cosine_transform(
    rows: Floats, tile: tuple[int, ...], axes: tuple[int, ...], *, inverse: bool = False
) -> Floats:
    """Apply the orthonormal DCT-II to runs along some axes of each row's tile."""
    if not axes:
        return rows
    from scipy.fft import dct, idct

    tiles = rows.reshape(len(rows), *tile)
    for axis in axes:
        runs = np.split(tiles, range(_COSINE_RUN, tile[axis], _COSINE_RUN), axis + 1)
        changed = [(idct if inverse else dct)(run, axis=axis + 1, norm="ortho") for run in runs]
        tiles = np.concatenate(changed, axis + 1)
    return tiles.reshape(rows.shape)


@dataclass(frozen=True)
class Truncation:
    """The leading part of a PCA of rows of fractions."""

    mean: Floats
    components: Floats
    singular_values: Floats


class TiledArray:
    """An array, and the same cut into rows of fractions of its range."""

    def __init__(
        self, array: Numbers, tile: tuple[int, ...], range_: Range, dtype: type[np.floating]
    ) -> None:
        self.array, self.range = array, range_
        self.tiling = tiling = TileGrid(array.shape, tile)
        self.rows = np.empty((tiling.n_rows, tiling.n_columns), dtype)

        def cut(strip: Strip) -> None:
            self.rows[strip.of_rows] = tiling.to_rows(range_.to_fractions(array[strip.of_array], dtype))

        tiling.map_strips(cut)

    def fit(self, n_components: int | float | str | None) -> Truncation:
        from fewdims.fitting import fit  # `restore` needs no solver

        if all_rows_equal(self.rows):
            return Truncation(self.rows[0], self.rows[:0], np.empty(0))
        model = fit(self.rows, n_components)
        return Truncation(model.mean, model.components, model.singular_values)


def all_rows_equal(rows: Numbers) -> bool:
    """Say whether the mean is all there is, which `fit` would refuse."""
    return all((some == rows[0]).all() for some in (rows[:: 1 + len(rows) // 16], rows))


def quantise_within(source: TiledArray, budget: float, loosest: float) -> Quantised:
    """Quantise with a mean squared error of at most `budget`, in fractions of the range.

    The step is at most `loosest` times the one that would give that error if no score were near 0.
    """
    step = math.sqrt(12 * budget)
    if min(source.rows.shape) > 16 * _FIRST_GUESS:
        few = _Quantiser(source, source.fit(_FIRST_GUESS))
        if few.worth_keeping(step) < _FIRST_GUESS and few.truncation_error() < budget * 0.9:
            return few.search(budget, step, loosest * step)
    return _Quantiser(source, source.fit(None)).search(budget, step, loosest * step)


def quantise_axes(source: TiledArray, axes: Truncation) -> Quantised:
    """Quantise so finely that nearly all the error comes from keeping only these axes."""
    quantiser = _Quantiser(source, axes)
    truncation = quantiser.truncation_error()
    spare = _QUANTISATION_SHARE * truncation + _NEGLIGIBLE_ERROR
    share_kept = max(1, len(axes.components)) / min(source.rows.shape)
    return quantiser.search(truncation + spare, math.sqrt(12 * spare / share_kept))


class _Quantiser:
    """One PCA of one source, to be tried at different steps."""

    def __init__(self, source: TiledArray, axes: Truncation) -> None:
        self._source, self._singular_values = source, axes.singular_values.astype(float)
        n_rows, n_columns = source.rows.shape
        wanted = max(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns)
        self._sample = source.rows[evenly_spread(n_rows, wanted)] if n_rows > 2 * wanted else source.rows
        self._sample_squares = np.square((self._sample - axes.mean) @ axes.components.T)
        self._cosine_axes = self._best_cosine_axes(axes)
        self._vectors = _cosine_transform(
            np.vstack([axes.mean, axes.components]), source.tiling.tile, self._cosine_axes
        )

    def search(self, budget: float, step: float, most: float = math.inf) -> Quantised:
        budget *= _MARGIN
        with blas_threads_for(len(self._vectors)):
            if self._sample is not self._source.rows:
                step, _ = _coarsest_step(self._attempt_on_sample, budget * 0.99, step, most, slack=0.01)
            return _coarsest_step(self._attempt, budget, step, most, slack=0.025)[1]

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

    def _prepare(self, step: float, n_rows: int) -> tuple[Quantised, Callable[[Floats, Floats], None]]:
        """Return a quantised array with room for its scores, and the function that fills them in."""
        source = self._source
        basis = self._basis(step)
        scores = np.empty((len(basis.levels) - 1, n_rows), source.rows.dtype)
        quantised = Quantised(source.tiling, source.range, basis, step, scores)
        mean, components = quantised.vectors[0], quantised.vectors[1:]
        gram = HOST.gram(components.T)
        gram[np.diag_indices_from(gram)] += 8 * np.finfo(gram.dtype).eps * step**2  # one may round to 0
        dual = np.linalg.inv(gram).astype(components.dtype) @ components

        def score(rows: Floats, levels: Floats) -> None:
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

    def _best_cosine_axes(self, axes: Truncation) -> tuple[int, ...]:
        tile = self._source.tiling.tile
        leading = axes.components[: 1 + len(axes.components) // 2]
        probe = leading[:: 1 + len(leading) // 24] * math.sqrt(math.prod(tile)) * 4
        long_axes = tuple(axis for axis, side in enumerate(tile) if side > 1)
        choices = dict.fromkeys([(), long_axes[:-1], long_axes])
        return min(choices, key=lambda chosen: rough_bits(_cosine_transform(probe, tile, chosen)))


def _round(values: Floats) -> Floats:
    values *= np.abs(values) > _DEAD_ZONE
    np.rint(values, out=values)
    return values


def _sum_of_squares(values: Floats) -> float:
    flat = values.ravel()
    return float(np.square(flat, out=flat).sum())


def _coarsest_step(
    attempt: Callable[[float], tuple[float, T]], budget: float, step: float, most: float, slack: float
) -> tuple[float, T]:
    """Return a step up to `most` and its result, whose error is below `budget` by no more than `slack`.

    `attempt(step)` gives the error and the result. Secant steps on logarithmic scales find the step; the
    error is only roughly monotonic, so the answer is always one that was tried, and may have more to spare.
    """
    most = min(most, _COARSEST_STEP)
    best: tuple[float, T] | None = None
    too_coarse, slope, attempts = math.inf, 1.4, 0
    last: tuple[float, float] | None = None
    while True:
        error, result = attempt(step)
        attempts += 1
        if error <= budget:
            best = step, result
        else:
            too_coarse = step
        if best and (budget * (1 - slack) <= error <= budget or attempts >= _PATIENCE or step >= most):
            return best
        if step < _FINEST_STEP:
            raise FewdimsError("That PSNR is beyond the precision of this data's type. Ask for a lower one.")
        here = math.log(step), math.log(max(error / budget, 1e-3) / (1 - slack / 2))
        if last and here[0] != last[0]:
            slope = min(max((here[1] - last[1]) / (here[0] - last[0]), 0.3), 20)
        last = here
        move = min(max(-here[1] / slope, -1), 1)
        step *= math.exp(min(move, -0.01 * 2 ** (attempts - _PATIENCE)) if attempts >= _PATIENCE else move)
        step = min(step, most)
        if best and not best[0] < step < too_coarse:
            step = math.sqrt(best[0] * too_coarse)
