"""The one pass that reduces rows to their summary, about a guess at the mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewdims.matrices.protocol import NotFinite
from fewdims.matrices.standardizer import Reading
from fewdims.matrices.summary import SAFE_RANGE, Floats, Summary, scale_both_sides, units_for
from fewdims.matrices.threads import spans
from fewdims.matrices.tiling import Tiles, Tiling

# A shift further than 4 spreads from the mean cancels too many digits.
_MOST_DRIFT = 16.0


class Summarizing(Tiling):
    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        count = self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))
        if not count:
            return Summary.empty(self.n_columns)
        weight = float(count if self.weights is None else self.weights.sum())
        shift, reach = self._first_guess(count)
        reading = Reading(self._precision(single), shift)
        for attempts_left in range(4, -1, -1):
            reading.shift = shift = shift.astype(reading.dtype, copy=False)
            sums, scatter = self._shifted_sums(reading, full)
            squares = scatter.diagonal() if full else scatter
            if reading.unit is None and _out_of_range(squares, sums, reach, reading.dtype):
                reach = self._reach(shift.astype(np.float64))
                unit = units_for(reach)
                if unit is not None or reading.dtype is np.float32:
                    reading = Reading(np.float64, shift, unit)
                    continue
            offset = sums / weight
            drift = offset * sums
            if reading.unit is not None:
                offset = offset * reading.unit
            far = drift > squares * (_MOST_DRIFT / (_MOST_DRIFT + 1))
            drifted = np.count_nonzero(far)
            if not (drifted and attempts_left):
                break
            moved = np.where(far, shift + offset, shift).astype(reading.dtype)
            if (moved == shift).all():
                break
            shift = moved
        if full:
            _subtract_outer(scatter, sums, weight)
        else:
            scatter -= drift
        if drifted:  # a constant that no shift can equal leaves only rounding behind
            varies = (scatter.diagonal() if full else scatter) > 1e-13 * drift
            scatter = scale_both_sides(scatter, varies.astype(np.float64))
        shift = shift.astype(np.float64, copy=False)
        summary = Summary(
            count, weight, shift, offset, scatter, drift, reading.unit, reading.dtype is np.float32
        )
        summary.resolution = self._resolution()
        if self.weights is not None:
            summary.mean_weight = float((self.weights / weight) @ self.weights)
            summary.whole_weights = bool((self.weights == np.rint(self.weights)).all())
        return summary

    def _resolution(self) -> float:
        """A few steps of arithmetic, and for float64 also the 15 digits that R and spreadsheets write."""
        if not self.xp.isdtype(self.values.dtype, "real floating"):
            return 0.0
        precision = self.xp.finfo(self.values.dtype)
        return float(precision.eps) * {16: 0, 32: 3}.get(precision.bits, 32)

    def _first_guess(self, count: int) -> tuple[Floats, Floats]:
        """A shift near the mean, exact for a constant column, and rows that are 0 where none varies."""
        size = min(max(8, count // 32), max(64, 2 * int(count**0.5)))
        rows = np.arange(0, count, max(1, count // size))
        if self.weights is not None:
            rows = np.flatnonzero(self.weights)[rows]
        sample = self._sample(rows).astype(np.float64, copy=False)
        first = sample[0].copy()
        sample *= 0.5 / len(rows)  # so that no difference or sum overflows
        sample -= first * (0.5 / len(rows))
        half_way = np.add.reduce(sample)
        shift = first + half_way + half_way
        if not np.isfinite(shift).all():
            raise NotFinite
        return shift, sample

    def _shifted_sums(self, reading: Reading, full: bool) -> Sequence[Floats]:
        """The weighted sums of the tiles' columns, and of their products or squares."""
        roots, width = self._root_column(reading.dtype), self.n_columns
        height = self._gram_height(width, self.n_rows) if full else self._height(min(width, self.panel))
        ones = self._put(np.ones(min(height, self.n_rows)), reading.dtype)

        def sums(tiles: Tiles, rows: slice, columns: slice) -> tuple[Any, Any]:
            tile = tiles(rows, columns)
            if roots is None:
                return ones[: tile.shape[0]] @ tile, tile
            tile *= roots[rows, :]
            return roots[rows, 0] @ tile, tile

        def products(tiles: Tiles, rows: slice) -> tuple[Any, Any]:
            total, tile = sums(tiles, rows, self._columns)
            return total, self._squared(tile)

        def squares(tiles: Tiles, rows: slice) -> list[Any]:
            panels = []
            for columns in spans(width, self.panel):
                total, tile = sums(tiles, rows, columns)
                tile *= tile
                panels.append((total, ones[: tile.shape[0]] @ tile))
            return [self.xp.concat(parts) for parts in zip(*panels, strict=True)]

        return self._sum(reading, self.n_rows, height, products if full else squares, width * full)

    def _reach(self, shift: Floats) -> Floats:
        """Half the largest distance of each column from the shift."""
        reach = np.zeros(self.n_columns)
        for values, weights in self.blocks():
            distances = np.abs(values.astype(np.float64) / 2 - shift / 2)
            if not np.isfinite(distances.max()):
                raise NotFinite
            counted = distances if weights is None else distances[weights > 0]
            reach = np.maximum(reach, counted.max(axis=0, initial=0))
        return reach


def _subtract_outer(scatter: Floats, sums: Floats, weight: float) -> None:
    """Centre a sum of products in place, without a second matrix of its size."""
    for rows in spans(len(sums), 64):
        scatter[rows] -= sums[rows, None] * sums / weight


def _out_of_range(squares: Floats, sums: Floats, reach: Floats, dtype: Any) -> bool:
    """Whether a sum of squares is not finite, or too small for a column that is seen to vary."""
    least, most = (1e-24, 1e36) if dtype is np.float32 else (SAFE_RANGE[0] ** 2, SAFE_RANGE[1] ** 2)
    if not np.maximum.reduce(squares) <= most:
        return True
    if np.minimum.reduce(squares) >= least:
        return False
    faint = squares < least
    return bool(faint.all() or sums[faint].any() or reach[..., faint].any())
