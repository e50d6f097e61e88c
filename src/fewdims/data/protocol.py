"""What may be asked of data, whatever holds it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fewdims.data.cells import Cells, bytes_of, take_columns, with_gaps_at
from fewdims.data.parts import LocalParts, Parts
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import HOST, Array, Backend, Floats, Numbers, Positions, Precision, to_host
from fewdims.machine.threads import spans

R = TypeVar("R")

# A tile by its rows and columns. Each call may overwrite the tile of the call before.
Tiles: TypeAlias = Callable[[slice, slice], Array]
# From a tile M, scores S and weights w to Z = w × (S + M·operand), and ZᵀM.
ThereAndBack: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
# From a block, and the number of its first row where that is known, to a result for each of its rows.
RowMap: TypeAlias = Callable[["Block", int | None], Array]

BLOCK_WIDTH = 16  # vectors that a product takes at once


class Rows(NamedTuple):
    """A bounded run of rows with NaN for a gap: a NumPy array or, from `stored_runs`, perhaps CSR."""

    values: Cells
    weights: Floats | None

    @property
    def nbytes(self) -> int:
        return bytes_of(self.values)


class Sums(NamedTuple):
    """Weighted sums over terms: of each variable, and of their products or only their squares."""

    totals: Floats
    products: Floats
    steps: Floats | None = None  # to which each variable was rounded, if any was


@dataclass(frozen=True)
class TileFormat:
    """A tile holds (cells − shift) / unit."""

    precision: Precision
    shift: Floats | None = None
    unit: Floats | None = None

    @property
    def dtype(self) -> type[np.floating]:
        return self.precision.dtype


@dataclass(frozen=True)
class Costs:
    """Work in units of one float64 operation in a large matrix product."""

    gram: float
    product: float  # one pass with `BLOCK_WIDTH` vectors
    moments: float
    width: int = BLOCK_WIDTH  # how many vectors a product takes at its best speed
    fast_by_rows: bool | None = None  # whether YYᵀ or YᵀY is much the faster to multiply by, if either is

    @classmethod
    def dense(cls, n_rows: int, n_columns: int, precision: Precision, fetching: float = 0.0) -> "Costs":
        """`fetching` is the cost of getting at one cell."""
        cells, speed = float(n_rows) * n_columns, 2 if precision is Precision.SINGLE else 1
        gram, product, moments = (
            cells * (each / speed + fetching) for each in (min(n_rows, n_columns) + 100, 140, 100)
        )
        return cls(gram, product, moments)


class Data(ABC):
    """Weighted rows of numbers. They can be reduced, mapped, cut to some columns, and weighted anew."""

    n_columns: int
    dtype: np.dtype[np.generic]  # of its cells on the host; in a stream, a later block may be wider
    nbytes = math.inf  # about what its cells would take as one matrix in memory, if that is known
    repeatable = True  # whether the rows can be visited again
    streamed = False  # whether a pass is so dear that the first should also look for gaps
    in_memory = False  # whether `cells` costs nothing
    sequential = False  # whether it lies in files or arrives later, so that it is best read a run at a time
    keeps_zeros = False  # whether subtracting a mean from the cells would cost memory
    memory = math.inf  # bytes of its rows that may be copied into memory
    backend: Backend = HOST
    takes_integers = False  # whether its Gram matrix can be summed in `Precision.INTEGER`

    @property
    @abstractmethod
    def n_rows(self) -> int | None:
        """None for rows that have not been counted."""

    @property
    def precision(self) -> Precision:
        """In which results are due."""
        return Precision.due_for(self.dtype)

    def within(self, memory: float) -> Self:
        """The same rows, of which at most so many bytes are kept in memory if they come from files."""
        if not self.sequential:
            return self
        limited = copy(self)
        limited.memory = memory
        return limited

    @abstractmethod
    def blocks(self) -> "Parts[Block]":
        """The blocks that lie one above another."""

    def reduce(self, work: "Callable[[Block], R]", merge: Callable[[R, R], R]) -> R:
        return self.blocks().reduce(work, merge)

    def rows(self) -> Parts[Rows]:
        return self.blocks().flat_map(lambda block: block.runs())

    def counted(self) -> "Data":
        """The same rows, counted, and kept where further passes and `slabs` are cheap."""
        return self

    def slabs(self) -> "Parts[tuple[slice, Block]]":
        """Blocks of whole columns, each with the span of columns that it holds."""
        return self.counted().slabs()

    @abstractmethod
    def map_rows(self, work: RowMap, width: int | None) -> Array:
        """`width` numbers for each row, or one: where the data is, and lazily if the data is lazy."""

    @abstractmethod
    def changed(self, change: Callable[[Rows], Rows]) -> "Data":
        """Data of the same kind, with the cells of its stored runs changed, or rows dropped."""

    @abstractmethod
    def reweighted(self, weights: Array) -> "Data":
        """The same rows with the caller's weights, which are checked."""

    @abstractmethod
    def take_columns(self, positions: Sequence[int]) -> "Data":
        """These columns, in this order."""

    @abstractmethod
    def transposed(self) -> "Data":
        """The columns as rows, without weights."""

    @abstractmethod
    def with_gaps_at(self, codes: Sequence[float]) -> "Data":
        """NaN in place of every cell that equals one of the codes."""

    @abstractmethod
    def host_runs(self, nbytes: int) -> Iterator[Cells]:
        """The cells in this process's memory, in row order, about `nbytes` of float64 at a time."""

    @abstractmethod
    def local(self) -> "Block":
        """The cells as one block in this process, gathered if they are none."""

    def cells(self) -> Cells:
        """All cells in this process's memory, fetched if they are not there."""
        return self.local().cells()

    def off_device(self, mapped: Array) -> Array:
        """A result of `map_rows` as an array that NumPy's operations apply to. A lazy one stays lazy."""
        return to_host(mapped)

    def costs(self, precision: Precision) -> Costs:
        # Every pass reads or computes the parts again, at about a gigabyte a second.
        return Costs.dense(self.n_rows or 0, self.n_columns, precision, fetching=500.0)

    def preview(self, count: int) -> Floats | None:
        """Evenly spaced cells of about `count` rows, if cheap to get. They only guide a choice."""
        return None


class Block(Data):
    """Rows in this process, which it cuts into tiles that stay in cache."""

    tile_cells = 2**18
    panel = 4096  # the widest tile, where a tile need not span whole rows
    threaded = True  # whether tiles are to be shared among threads
    position = 0  # differs between the blocks of one data set, so that they are not rounded alike

    def __init__(self, values: Array, weights: Floats | None = None) -> None:
        self.values, self.weights = values, weights
        self.n_columns = values.shape[1]

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[0])

    def like(self, values: Array, weights: Floats | None) -> Self:
        block = type(self)(values, weights)
        block.memory = self.memory
        return block

    def blocks(self) -> "LocalParts[Block]":
        return LocalParts([self], self.memory)

    def slabs(self) -> "LocalParts[tuple[slice, Block]]":
        return LocalParts([(slice(0, self.n_columns), self)])

    def map_rows(self, work: RowMap, width: int | None) -> Array:
        return work(self, 0)

    def changed(self, change: Callable[[Rows], Rows]) -> Self:
        weights = []

        def runs() -> Iterator[Numbers]:
            for rows in map(change, self.stored_runs()):
                if rows.weights is not None:
                    weights.append(rows.weights)
                yield rows.values

        values = self.stack(runs())
        return self.like(values, np.concatenate(weights) if weights else None)

    def reweighted(self, weights: Array) -> Self:
        return self.like(self.values, checked_weights(weights, self.n_rows))

    def take_columns(self, positions: Sequence[int]) -> Self:
        return self.like(take_columns(self.values, positions), self.weights)

    def transposed(self) -> Self:
        return self.like(self.values.T, None)

    def with_gaps_at(self, codes: Sequence[float]) -> Self:
        return self.changed(lambda rows: Rows(with_gaps_at(rows.values, codes), rows.weights))

    def host_runs(self, nbytes: int) -> Iterator[Cells]:
        step = max(1, nbytes // (8 * max(1, self.n_columns)))
        return (self.read(slice(at, min(at + step, self.n_rows))) for at in range(0, self.n_rows, step))

    def local(self) -> Self:
        return self

    def cells(self) -> Cells:
        return self.values if self.in_memory else self.read(slice(0, self.n_rows))

    def costs(self, precision: Precision) -> Costs:
        return Costs.dense(self.n_rows, self.n_columns, precision)

    def runs(self) -> Iterator[Rows]:
        width = self.n_columns
        for rows in spans(self.n_rows, max(16, 2**19 // width, min(width, 256, 2**21 // width))):
            yield Rows(self.read(rows), None if self.weights is None else self.weights[rows])

    def stored_runs(self) -> Iterator[Rows]:
        """The same rows, in CSR form where they are sparse."""
        return self.runs()

    # What each container provides

    @abstractmethod
    def read(self, rows: slice) -> Numbers:
        """Raw rows as a NumPy array."""

    @abstractmethod
    def sample(self, rows: Positions) -> Numbers:
        """These rows, or an even share of them, as a new NumPy array."""

    @abstractmethod
    def stack(self, runs: Iterator[Numbers]) -> Array:
        """Runs of rows as one container of this kind."""

    @abstractmethod
    def tiles(self, form: TileFormat) -> Tiles:
        """A source of tiles for one thread."""

    @abstractmethod
    def sums(self, form: TileFormat, products: bool) -> Sums:
        """Over the rows of the tiles."""

    @abstractmethod
    def times(self, form: TileFormat, operand: Array, bias: Array) -> Array:
        """tiles @ operand − bias"""

    # What a container may do in its own way

    def kernel(self, form: TileFormat, operand: Array, transposed: bool) -> tuple[ThereAndBack, int] | None:
        """A compiled product that beats BLAS here, and the length of tile that suits it."""
        return None

    def for_sums(self, products: bool, allowed: Precision) -> "tuple[Block, Precision]":
        """The form of these rows whose `sums` are the cheapest, and the precision to take them in."""
        return self, self.arithmetic(allowed)

    def densified(self, *, by_columns: bool = False) -> "Block":
        """The same rows with dense tiles, for work that needs every cell."""
        return self

    def reach(self, shift: Floats) -> Floats:
        """Half the largest distance of each column from the shift; not finite if any cell is not."""
        reach = np.zeros(self.n_columns)
        for values, weights in self.runs():
            distances = np.abs(values.astype(np.float64) / 2 - shift / 2)
            if not np.isfinite(distances.max()):
                return np.full(self.n_columns, np.nan)
            counted = distances if weights is None else distances[weights > 0]
            reach = np.maximum(reach, counted.max(axis=0, initial=0))
        return reach

    def as_result(self, result: Array) -> Array:
        return result

    def height(self, width: int) -> int:
        return max(128, self.tile_cells // width)

    def gram_height(self, side: int, length: int) -> int:
        """Each tile costs a few sweeps of the side² sum, so it must be long beside them."""
        return max(self.height(side), min(max(2 * side, length // 40), 8192))

    def slab_width(self) -> int:
        return max(512, self.tile_cells // self.n_rows)

    def arithmetic(self, allowed: Precision) -> Precision:
        """float32 where it is allowed, the weights' roots fit it, and the hardware keeps all its bits."""
        if allowed is Precision.INTEGER:
            return allowed if self.takes_integers else self.arithmetic(self.precision)
        if allowed is Precision.DOUBLE or not self.backend.has_true_float32:
            return Precision.DOUBLE
        return allowed if self.weights is None or 1e-10 < self.weights.max() < 1e10 else Precision.DOUBLE

    def root_weights(self, dtype: DTypeLike) -> Array | None:
        """As a column, where the data is."""
        return None if self.weights is None else self.backend.put(np.sqrt(self.weights)[:, None], dtype)


def checked_weights(weights: Array, n_rows: int | None, first_row: int | None = 0) -> Floats | None:
    """Weights as float64. `first_row` numbers the rows in messages, where their position is known."""
    if weights is None:
        return None
    try:
        given = np.where(weights.mask, np.nan, weights) if hasattr(weights, "filled") else to_host(weights)
        checked = given.astype(np.float64, casting="unsafe" if given.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise FewdimsError("weights must be numbers, one for each row, or the name of a column.") from None
    if checked.ndim == 0 and n_rows is not None:
        checked = np.full(n_rows, checked)
    if checked.ndim != 1 or n_rows not in (None, len(checked)):
        rows = "" if n_rows is None else f", but there are {n_rows:,} rows"
        raise FewdimsError(f"weights has shape {checked.shape}{rows}. Give one weight for each row.")
    bad = ~((checked >= 0) & (checked < np.inf))
    if bad.any():
        row = int(bad.argmax())
        where = "A row" if first_row is None else f"Row {first_row + row + 1:,}"
        raise FewdimsError(
            f"{where} has the weight {checked[row]:g}. Weights must be finite and not negative; "
            "0 leaves a row out."
        )
    return checked
