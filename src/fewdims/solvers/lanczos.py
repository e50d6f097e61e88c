"""Block Lanczos with full reorthogonalisation and thick restarts, for any symmetric operator."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewdims.data.protocol import BLOCK_WIDTH
from fewdims.errors import TooLargeError
from fewdims.machine import memory
from fewdims.machine.arrays import Floats, Precision
from fewdims.machine.threads import own_threads, run_sized, share, spans

# The projected matrix, its eigenvectors old and new, and the workspace for finding them.
_PROJECTION_COPIES = 5


@dataclass(frozen=True)
class Product:
    """Multiplies vectors, one a row, by a symmetric matrix that has no negative eigenvalue."""

    apply: Callable[[Floats], Floats]
    size: int
    precision: Precision
    cost: float  # of one product with `BLOCK_WIDTH` vectors
    width: int = BLOCK_WIDTH  # of the block to start with

    @property
    def dtype(self) -> type[np.floating]:
        return self.precision.dtype


@dataclass
class Budget:
    """The work left before another route would be the cheaper one."""

    alternative: float = math.inf
    spent: float = 0.0
    products: int = 0


@dataclass(frozen=True)
class Pairs:
    values: Floats
    vectors: Floats
    errors: Floats  # of the values
    known: Floats  # the next eigenvalues, as far as they have come out singly
    nodes: Floats  # points that stand for all later ones
    weights: Floats  # about how many each stands for


class Goal(Protocol):
    """How many pairs are wanted, which may depend on their values, and how exactly."""

    def slacks(self, values: Floats) -> tuple[Floats, Floats] | None:
        """From Ritz values to the slack in value and in residual of each pair; None if more are wanted."""

    def fewest(self, ceilings: Floats) -> int:
        """The least number wanted, if the leading values are under these and the rest under the last."""


def steps_to_converge(gap: float, reduction: float) -> float:
    """By Chebyshev's bound, for a gap relative to the first eigenvalue that the block does not hold."""
    return math.log(max(reduction, 1)) / (2 * math.asinh(math.sqrt(max(gap, 1e-6))))


def basis_cost(size: int, vectors: float, precision: Precision) -> float:
    """The work of orthogonalising one block."""
    return float(size * (170 * vectors + 3000) * np.dtype(precision.dtype).itemsize / 8 + 5e7)


def _capacity(product: Product, count: int, width: int) -> int:
    """The vectors that the basis holds before it is restarted."""
    long = product.size * np.dtype(product.dtype).itemsize >= 2**21
    return min(product.size, 3 * count + (8 if long else 24) * width)


def check_basis_fits(product: Product, count: int, width: int) -> None:
    capacity = _capacity(product, count, width)
    basis = capacity * product.size * np.dtype(product.dtype).itemsize
    needed = 1.5 * basis + _PROJECTION_COPIES * 8 * capacity**2
    if not memory.fits(needed):
        raise TooLargeError(
            f"Finding {count:,} or more components of this matrix takes over {memory.in_words(needed)} of "
            f"memory, and there is {memory.in_words(memory.total())}. Ask for fewer, by a count such as 50."
        )


def leading_pairs(product: Product, goal: Goal, locked: Floats, budget: Budget) -> Pairs | None:
    """The leading ones that are orthogonal to `locked`; None if the budget says to give up."""
    width = product.width
    with own_threads() as threads:
        while True:
            process = _Process(product, locked, width, threads)
            if not process.converge(goal, budget):
                return None
            if not process.may_miss_copies():
                return process.result()
            width *= 2


class _Process:
    def __init__(self, product: Product, locked: Floats, width: int, threads: int) -> None:
        self.product, self.width, self.threads = product, width, threads
        self.locked = locked.astype(product.dtype)
        self.room = product.size - len(locked)
        self.random = np.random.default_rng([len(locked), width])
        self.basis = np.empty((0, product.size), product.dtype)
        self.projection = np.empty((0, 0))  # the operator in the basis; only its lower half is kept
        self.used = 0
        self.block = self._orthonormal(self._noise(min(width, self.room)))
        self.coupling = np.empty((len(self.block), 0))  # of the next block to the last vectors of the basis
        self.before_restart: tuple[Floats, Floats] | None = None

    def converge(self, goal: Goal, budget: Budget) -> bool:
        self._make_room(0)
        # A few steps are needed before a small residual proves that no larger eigenvalue hides.
        wait = 4
        while True:
            self._step()
            cost = (self.product.cost + basis_cost(self.product.size, self.used, self.product.precision)) * (
                self.width / BLOCK_WIDTH
            )
            budget.spent += cost
            budget.products += 1
            wait -= 1
            full = self.used + len(self.block) > len(self.basis)
            if wait > 0 and len(self.block) and not full:
                continue
            remaining = self._assess(goal)
            if remaining == 0:
                return True
            # `remaining` is a guess on the low side, and most so on the flat spectra where it matters.
            if 1.6 * remaining * cost > budget.alternative or budget.spent > 4 * budget.alternative:
                return False
            # Assessing is an eigenproblem of its own, so the dearer it is beside a step, the longer it waits.
            wait = min(math.ceil(remaining) + 1 if 100 * self.used**3 > cost else int(0.7 * remaining), 12)
            if full:
                self._make_room(self.count)

    def _step(self) -> None:
        block, dtype = self.block, self.product.dtype
        start, stop = self.used, self.used + len(block)
        recent = slice(start - self.coupling.shape[1], start)
        self.basis[start:stop], self.used = block, stop
        image = np.ascontiguousarray(self.product.apply(block), dtype)
        for _ in range(2 * bool(len(self.locked))):
            self._remove(image, self.locked)
        image -= self.coupling.astype(dtype) @ self.basis[recent]
        own = self._remove(image, block).astype(np.float64)
        self.projection[start:stop, :stop] = 0
        self.projection[start:stop, recent] = self.coupling
        self.projection[start:stop, start:stop] = (own + own.T) / 2
        self.block = self._orthonormal(image)
        self.coupling = (self.block @ image.T).astype(np.float64)

    def _assess(self, goal: Goal) -> float:
        """Find the Ritz pairs, and guess (on the low side) how many more steps they need."""
        projection = self.projection[: self.used, : self.used]
        values, vectors = run_sized(self.used, lambda: np.linalg.eigh(projection))
        self.values, self.ritz = np.maximum(values[::-1], 0), vectors[:, ::-1]
        self.tails = self.coupling @ self.ritz[self.used - self.coupling.shape[1] :]
        self.residuals = np.linalg.norm(self.tails, axis=0)
        slacks = goal.slacks(self.values)
        if slacks is None:
            self.count = self.used
            if not len(self.block):
                return 0.0
            return max(2.0, (goal.fewest(self._ceilings()) - self.used) / self.width)
        self.slack, self.count = slacks[0], len(slacks[0])
        if not len(self.block):
            self.errors = np.zeros(self.count)
            return 0.0
        if self.count + 2 * self.width > self.used:
            return 1 + (self.count + 2 * self.width - self.used) / self.width
        # A value's error is its squared residual over the gap to what the block cannot tell it from.
        self.windows = self.values[: self.count] - self.values[self.width - 1 :][: self.count]
        padded = np.concatenate([np.full(self.width - 1, np.inf), self.windows])
        gaps = sliding_window_view(padded, self.width).min(axis=1)
        residuals = self.residuals[: self.count]
        self.errors = np.fmin(residuals, residuals**2 / gaps)
        needed = np.minimum(slacks[1], np.maximum(self.slack, np.sqrt(self.slack * gaps)))
        excess = float((residuals / needed).max())
        if not excess > 1:
            return 0.0
        last, beyond = self.values[self.count - 1], self.values[self.count + self.width - 1]
        return max(1.0, steps_to_converge((last - beyond) / (beyond - self.values[-1] + 1e-300), excess))

    def _ceilings(self) -> Floats:
        """Upper bounds on the leading eigenvalues, up to the first run in which others may still hide."""
        width = min(self.width, self.used)
        runs = sliding_window_view(self.values, width)
        rounding = 100 * np.finfo(self.product.dtype).eps * self.values[0]
        margin = sliding_window_view(self.residuals, width).max(axis=1) + rounding
        trusted = int(np.logical_and.accumulate(runs[:, 0] - runs[:, -1] > 4 * margin).sum())
        ceilings: Floats = (runs[:, 0] + margin)[: trusted + 1]
        return ceilings

    def may_miss_copies(self) -> bool:
        """A block finds no more copies of an eigenvalue than it is wide, so a full one proves nothing."""
        if self.used == self.room or self.count <= self.width:
            return False
        reach = self.count - self.width
        residuals = sliding_window_view(self.residuals, self.width)[:reach].max(axis=1)
        tight = self.windows[:reach] <= 4 * residuals + self.slack[:reach]
        return bool((tight & (self.values[:reach] - self.values[self.count - 1] > self.slack[:reach])).any())

    def result(self) -> Pairs:
        vectors = self.ritz[:, : self.count].T.astype(self.product.dtype) @ self.basis[: self.used]
        (nodes, weights), single = self.before_restart or self._quadrature(), max(self._single(), self.count)
        weights = np.diff(np.maximum(np.cumsum(weights) - single, 0), prepend=0)
        values, known = self.values[: self.count], self.values[self.count : single]
        nodes = np.minimum(nodes, self.values[single - 1])
        return Pairs(values, vectors.astype(np.float64, copy=False), self.errors, known, nodes, weights)

    def _single(self) -> int:
        """How many leading Ritz values have come so near that each is one eigenvalue."""
        if self.used == self.room:
            return self.used
        falls = self.values[: -self.width] - self.values[self.width :]
        return int(np.logical_and.accumulate(10 * self.residuals[: len(falls)] < falls).sum())

    def _quadrature(self) -> tuple[Floats, Floats]:
        """Ritz values, and how many eigenvalues each stands for: its part in the random first block.

        This is stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017).
        """
        weights = np.square(self.ritz[: self.width]).mean(axis=0) * self.room
        weights[: self._single()] = 1
        return self.values, weights

    def _make_room(self, count: int) -> None:
        """Enlarge the basis to suit the number of pairs wanted, or else restart from the best of them."""
        size, capacity = self.product.size, min(self.room, _capacity(self.product, count, self.width))
        if capacity >= min(self.room, self.used + 4 * self.width):
            check_basis_fits(self.product, count, self.width)
            basis, self.basis = self.basis, np.empty((capacity, size), self.product.dtype)
            self.basis[: self.used] = basis[: self.used]
            self.projection = np.pad(self.projection, (0, capacity - len(self.projection)))
            return
        self.before_restart = self.before_restart or self._quadrature()
        keep = count + (self.used - count) // 3
        mix = self.ritz[:, :keep].T.astype(self.product.dtype)
        for columns in spans(size, 8192):
            self.basis[:keep, columns] = mix @ self.basis[: self.used, columns]
        self.projection[:keep, :keep] = np.diag(self.values[:keep])
        self.coupling, self.used = self.tails[:, :keep], keep

    def _noise(self, count: int) -> Floats:
        noise: Floats = self.random.random((count, self.product.size), np.float32) - np.float32(0.5)
        return noise.astype(self.product.dtype, copy=False)

    def _remove(self, vectors: Floats, basis: Floats) -> Floats:
        """Take the basis's directions out of the vectors, in place, and return the amounts."""
        threads = self.threads if basis.nbytes > 2**23 else 1
        parts = spans(basis.shape[1], basis.shape[1], threads)

        def overlaps(own: Iterable[slice]) -> Floats:
            return reduce(np.add, (vectors[:, columns] @ basis[:, columns].T for columns in own))

        amounts: Floats = reduce(np.add, share(parts, overlaps, threads))

        def subtract(own: Iterable[slice]) -> None:
            for columns in own:
                vectors[:, columns] -= amounts @ basis[:, columns]

        share(parts, subtract, threads)
        return amounts

    def _orthonormal(self, vectors: Floats) -> Floats:
        """A block that spans the vectors outside the basis, with random ones where they fall short."""
        count = min(self.width, self.room - self.used)
        if not count:
            return vectors[:0]
        vectors, squares = _normalized(vectors, count)
        if squares[0] < 1e-12 * squares[-1]:  # the weakest directions are still short, and not yet lost
            vectors, _ = _normalized(vectors, count)
        while True:
            for basis in (self.locked, self.basis[: self.used]):
                if len(basis):
                    self._remove(vectors, basis)
            vectors, squares = _normalized(vectors, count)
            if squares[0] > 0.25:
                return vectors
            lost = squares < 1e-6
            vectors[lost] = self._noise(int(lost.sum())) / math.sqrt(self.product.size / 12)


def _normalized(vectors: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` strongest directions of a few vectors, nearly orthonormal, and their squared strengths."""
    wide = vectors.astype(np.float64, copy=False)
    squares, directions = np.linalg.eigh(wide @ wide.T)
    if not np.isfinite(squares).all():
        raise np.linalg.LinAlgError("The Lanczos iteration met a value that is not finite.")
    squares, directions = squares[-count:], directions[:, -count:]
    mix = directions.T / np.sqrt(np.maximum(squares, max(1e-15 * squares[-1], 1e-300)))[:, None]
    return (mix @ wide).astype(vectors.dtype, copy=False), squares
