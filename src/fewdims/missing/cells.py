"""The gaps of one block, dense or sparse: where they are, and the block without them.

Whatever has one entry for each gap lists them row by row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fewdims.errors import FewdimsError
from fewdims.matrices import Block, Matrix
from fewdims.matrices.summary import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Cells: TypeAlias = "NDArray[Any] | csr_array"
Indices = NDArray[np.intp]
Cell = tuple[int, int]


def stored(cells: Cells) -> NDArray[Any]:
    """The numbers that a block holds, as a view."""
    return cells if isinstance(cells, np.ndarray) else cells.data


def bytes_of(cells: Cells) -> int:
    return cells.nbytes if isinstance(cells, np.ndarray) else int(cells.data.nbytes + cells.indices.nbytes)


def dense(cells: Cells) -> NDArray[Any]:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def marked(cells: Cells, test: np.ufunc = np.isnan) -> Cells:
    """A mask of the same kind as the block."""
    if isinstance(cells, np.ndarray):
        return test(cells)
    mask = type(cells)((test(cells.data), cells.indices.copy(), cells.indptr.copy()), cells.shape)
    mask.eliminate_zeros()
    return mask


def count_by_row(mask: Cells) -> Indices:
    return np.asarray(
        np.count_nonzero(mask, axis=1) if isinstance(mask, np.ndarray) else np.diff(mask.indptr)
    )


def columns_of(mask: Cells) -> Indices:
    """The column of each marked cell."""
    return np.asarray(np.flatnonzero(mask) % mask.shape[1] if isinstance(mask, np.ndarray) else mask.indices)


def with_gaps_set(cells: Cells, fills: Floats) -> Cells:
    """A copy with one number in each gap."""
    cells = cells.astype(np.float64) if cells.dtype.char == "e" else cells.copy()
    numbers = stored(cells)
    numbers[np.isnan(numbers)] = fills
    return cells


def filled_with(block: Block, fills: Floats) -> Block:
    """The block with one number for each column in its gaps."""
    return Block(with_gaps_set(block.values, fills[columns_of(marked(block.values))]), block.weights)


def complete_rows(block: Block) -> Block:
    return take_rows(block, count_by_row(marked(block.values)) == 0)


def rows_that_count(block: Block) -> Block:
    """Those that have a cell and a weight."""
    has_cells = count_by_row(marked(block.values)) < block.values.shape[1]
    return take_rows(block, has_cells & (weights_of(block) > 0))


def without_columns(block: Block, columns: Sequence[int]) -> Block:
    """The block with 0 in some empty columns, and without the rows that have no cell."""
    fills = np.full(block.values.shape[1], np.nan)
    fills[list(columns)] = 0
    return filled_with(rows_that_count(block), fills)


def weights_of(block: Block) -> Floats:
    return np.ones(block.values.shape[0]) if block.weights is None else block.weights


def take_rows(block: Block, kept: NDArray[np.bool_]) -> Block:
    if kept.all():
        return block
    return Block(block.values[kept], None if block.weights is None else block.weights[kept])


def row_hashes(cells: Cells) -> NDArray[np.uint64]:
    """Equal for equal rows, whatever holds them."""
    bits = (stored(cells).astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
    keys = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64) | np.uint64(1)
    rows = (
        bits
        if isinstance(cells, np.ndarray)
        else type(cells)((bits, cells.indices, cells.indptr), cells.shape)
    )
    hashes: NDArray[np.uint64] = rows @ keys
    return hashes


@dataclass(frozen=True)
class Locations:
    """Where the gaps and infinities of some rows are. Like summaries, locations merge."""

    rows: int
    gaps: Indices  # how many each column has
    first_gap: Cell | None = None
    first_infinity: Cell | None = None
    empty_rows: tuple[int, ...] = ()

    @classmethod
    def of(cls, block: Block) -> "Locations":
        (height, width), gaps = block.values.shape, marked(block.values)
        counts, infinite = count_by_row(gaps), marked(block.values, np.isinf)
        empty = tuple(np.flatnonzero(counts == width).tolist())
        return cls(
            height, np.bincount(columns_of(gaps), minlength=width), _first(gaps), _first(infinite), empty
        )

    def merge(self, later: "Locations") -> "Locations":
        def moved(cell: Cell | None) -> Cell | None:
            return None if cell is None else (self.rows + cell[0], cell[1])

        return Locations(
            self.rows + later.rows,
            self.gaps + later.gaps,
            self.first_gap or moved(later.first_gap),
            self.first_infinity or moved(later.first_infinity),
            self.empty_rows + tuple(self.rows + row for row in later.empty_rows),
        )

    def only_empty_columns(self) -> tuple[int, ...]:
        """The wholly empty columns, if all other cells are finite and there are some."""
        empty = self.gaps == self.rows
        if self.first_infinity or empty.all() or self.gaps[~empty].any():
            return ()
        return tuple(np.flatnonzero(empty).tolist())

    def check(self, names: Sequence[str] | None, refuse_gaps: bool, first_row: int | None = 0) -> None:
        """Refuse an infinity, and a gap if asked to. `first_row` is None where the rows' place is unknown."""
        if self.first_infinity:
            raise FewdimsError(
                f"The data contains infinity at {_place(self.first_infinity, names, first_row)}. "
                "Correct the value, or make it NaN to treat it as missing."
            )
        if self.first_gap and refuse_gaps:
            raise FewdimsError(
                f"The data contains a missing value (NaN) at {_place(self.first_gap, names, first_row)}. "
                'Set missing to "impute" to estimate such cells, or to "drop" to use complete rows only.'
            )


def locate(matrix: Matrix) -> Locations:
    return matrix.stored_pieces().fold(Locations.of, Locations.merge)


def _first(mask: Cells) -> Cell | None:
    if not stored(mask).any():
        return None
    row, column = divmod(int(mask.argmax()), mask.shape[1])
    return row, column


def _place(cell: Cell, names: Sequence[str] | None, first_row: int | None) -> str:
    column = f"column {cell[1] + 1 if names is None else repr(names[cell[1]])}"
    if first_row is None:
        return f"{column}, row {cell[0] + 1} of one partition"
    row = first_row + cell[0]
    return f"row {row + 1}, {column} (index [{row}, {cell[1]}])"
