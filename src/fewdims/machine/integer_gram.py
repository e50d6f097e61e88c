"""A Gram matrix summed in 16-bit integers, which x86 multiplies twice as fast as float32.

In each tile every variable is scaled to a norm of 32,000, so that by Cauchy–Schwarz no 32-bit sum can
overflow, and rounded up or down at random. Such stochastic rounding makes the error independent noise on any
data, of mean 0 and a standard deviation of at most half a step. Small whole numbers are not rounded at all.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np

from fewdims.machine import jit
from fewdims.machine.arrays import Floats, Numbers
from fewdims.machine.jit import Memory, Value, aligned_zeros, loop

TILE = 512  # terms; the noise grows with its root, and the cost of adding each tile to the total falls
_NORM = 32_000
_DITHER = 4096
_LIFT = 2**15  # makes every cell positive, so that cutting off its fraction rounds down


def is_fast() -> bool:
    """It runs wherever LLVM does, but is known to beat BLAS only with these instructions."""
    return "avx2" in jit.features()


class IntegerGram:
    """Σ zzᵀ over terms z = (cells − shift − a term's own shift) × its factor, with `side` ≥ 32 variables."""

    def __init__(self, side: int, shift: Floats, *, whole: bool) -> None:
        """`whole` promises that every z is a whole number."""
        self._lanes, self._least_step = jit.vector_bytes() // 4, 1.0 if whole else 1e-300
        # Variables lie in panels two vectors wide. The last panel overlaps the one before, to be full.
        width = 2 * self._lanes
        self._starts = np.minimum(np.arange(0, side, width), side - width)
        variables = (self._starts[:, None] + np.arange(width)).ravel()
        self._places, self._shift = np.unique(variables, return_index=True)[1], shift[variables].astype(float)
        self._totals = aligned_zeros((3, len(variables)), np.float64)  # sums, squares and the largest steps
        self._gram = aligned_zeros((len(variables), len(variables)), np.float64)
        self._words = aligned_zeros((TILE // 2, len(variables)), np.int32)
        self._scratch = aligned_zeros((2, len(variables)), np.float64)

    def add(self, cells: Numbers, shifts: Floats, factors: Floats, position: int) -> None:
        """`cells` has a term in each row. Their `position` among all terms sets the dither."""
        cells = np.require(cells, np.uint8 if cells.dtype == bool else cells.dtype.newbyteorder("="), "A")
        term_stride, stride = (each // cells.itemsize for each in cells.strides)
        # A spare term of zeros completes the last pair.
        terms = np.zeros((len(cells) + 1, 2))
        terms[:-1, 0], terms[:-1, 1] = shifts, factors
        jit.run(
            _kernel,
            *(cells, len(cells), term_stride, stride, terms, position),
            *(self._starts, len(self._starts), self._shift, _dither(), np.array([self._least_step])),
            *(self._words, self._scratch, self._totals, self._gram),
            lanes=self._lanes,
            adjacent=stride == 1,
        )

    def merge(self, other: "IntegerGram") -> "IntegerGram":
        self._gram += other._gram
        self._totals[:2] += other._totals[:2]
        np.maximum(self._totals[2], other._totals[2], out=self._totals[2])
        return self

    def result(self) -> tuple[Floats, Floats, Floats]:
        """Σ factor × z; the Gram matrix, with its exact diagonal; and each variable's largest step, or 0."""
        places, gram = self._places, np.empty((len(self._places),) * 2)
        sums, squares, steps = self._totals[:, places]
        jit.run(_mirror, self._gram, len(self._gram), places, gram, len(gram))
        np.fill_diagonal(gram, squares)
        return sums, gram, np.where(steps > self._least_step, steps, 0)


@cache
def _dither() -> Floats:
    """Evenly spaced fractions in random order, and round again for the length of a panel."""
    fractions = (np.random.default_rng(0).permutation(_DITHER) + 0.5) / _DITHER
    return np.resize(fractions + _LIFT, _DITHER + 64)


def _kernel(
    cells: Memory,
    n_terms: Value,
    term_stride: Value,
    stride: Value,
    terms: Memory,
    position: Value,
    starts: Memory,
    n_panels: Value,
    shift: Memory,
    dither: Memory,
    least_step: Memory,
    words: Memory,
    scratch: Memory,
    totals: Memory,
    gram: Memory,
    *,
    lanes: int,
    adjacent: bool,
) -> None:
    width = 2 * lanes
    side = n_panels * width

    def over_tile(first: Value, stop: Value, visit: Callable[[Value, Value, Value, Value], None]) -> None:
        """Visit each vector of variables with runs of terms, in the order in which the cells lie."""
        run = 16 if adjacent else TILE

        def of_run(top: Value) -> None:
            def of_vector(at: Value) -> None:
                column = starts.load(at // width) + (at & (width - 1))
                visit(at, column, top, (top + run).least(stop))

            loop(0, side, lanes, of_vector)

        loop(first, stop, run, of_run)

    def centred(term: Value, at: Value, column: Value) -> Value:
        place = term.least(n_terms - 1) * term_stride + column * stride
        raw = cells.load(place, lanes) if adjacent else cells.gather(place, stride, lanes)
        return (raw.to(np.float64) - shift.load(at, lanes) - terms.load(term * 2)) * terms.load(term * 2 + 1)

    def measure(at: Value, column: Value, top: Value, bottom: Value) -> None:
        def of_term(term: Value, sums: Value, squares: Value) -> Sequence[Value]:
            if adjacent:
                cells.prefetch((term + 16) * term_stride + column)
            cell = centred(term, at, column)
            return sums + cell * terms.load(term * 2 + 1), squares + cell * cell

        sums, squares = loop(top, bottom, 1, of_term, totals.zeros(lanes), totals.zeros(lanes))
        totals.add(at, sums)
        scratch.add(at, squares)

    def choose_steps(at: Value) -> None:
        squares = scratch.load(at, lanes)
        steps = (squares.sqrt() * (1 / _NORM)).most(least_step.load(0))
        scratch.store(at, scratch.zeros(lanes))
        scratch.store(side + at, steps)
        totals.add(side + at, squares)
        totals.store(side * 2 + at, totals.load(side * 2 + at, lanes).most(steps))

    def of_tile(first: Value) -> None:
        stop = (first + TILE).least(n_terms)

        def quantise(at: Value, column: Value, top: Value, bottom: Value) -> None:
            scale = (scratch.zeros(lanes) + 1) / scratch.load(side + at, lanes)
            place = (at & -width) * (TILE // 2) + (at & (width - 1))

            def rounded(term: Value) -> Value:
                hashed = ((position + term) * 0x9E3779B1 >> 16) + at
                noise = dither.load(hashed & (_DITHER - 1), lanes)
                return (centred(term, at, column) * scale + noise).to(np.int32) - _LIFT

            def of_pair(term: Value) -> None:
                words.store(
                    place + (term - first) * lanes, (rounded(term) & 0xFFFF) + (rounded(term + 1) << 16)
                )

            loop(top, bottom, 2, of_pair)

        over_tile(first, stop, measure)
        loop(0, side, lanes, choose_steps)
        over_tile(first, stop, quantise)
        _multiply(words, (stop - first + 1) >> 1, scratch, gram, side, lanes)

    loop(0, n_terms, TILE, of_tile)


def _multiply(words: Memory, pairs: Value, scratch: Memory, gram: Memory, side: Value, lanes: int) -> None:
    """Add a tile's products to the panels of `gram` on and below the diagonal. A word holds two terms."""
    width, height = 2 * lanes, 8 if lanes == 16 else 4  # the sums of a strip must stay in registers

    def dot(left: Value, right: Value) -> Value:
        products = left.view(np.int16).to(np.int32) * right.view(np.int16).to(np.int32)
        return products.pick(range(0, width, 2)) + products.pick(range(1, width, 2))

    def of_panel(left: Value) -> None:
        def of_strip(top: Value) -> None:
            own = (top & -width) * (TILE // 2) + (top & (width - 1))

            def of_pair(pair: Value, *sums: Value) -> Sequence[Value]:
                across = [words.load(left * (TILE // 2) + pair * width + half, lanes) for half in (0, lanes)]
                down = [words.load(own + pair * width + row).spread(lanes) for row in range(height)]
                return [total + dot(down[at // 2], across[at % 2]) for at, total in enumerate(sums)]

            for down, across in product(range(height), range(0, width, 8)):
                gram.prefetch((top + down) * side + left + across)
            for at, total in enumerate(loop(0, pairs, 1, of_pair, *[words.zeros(lanes)] * (2 * height))):
                row, column = top + at // 2, left + at % 2 * lanes
                steps = scratch.load(side + column, lanes) * scratch.load(side + row)
                gram.add(row * side + column, total.to(np.float64) * steps)

        loop(left, side, height, of_strip)

    loop(0, side, width, of_panel)


def _mirror(lower: Memory, side: Value, places: Memory, out: Memory, size: Value) -> None:
    """The symmetric matrix with these rows and columns of a lower triangle, in bands that stay in cache."""

    def of_band(top: Value) -> None:
        bottom = (top + 16).least(size)

        def of_column(column: Value) -> None:
            def of_row(row: Value) -> None:
                cell = lower.load(places.load(row) * side + places.load(column))
                out.store(row * size + column, cell)
                out.store(column * size + row, cell)

            loop(top.most(column), bottom, 1, of_row)

        loop(0, bottom, 1, of_column)

    loop(0, size, 16, of_band)
