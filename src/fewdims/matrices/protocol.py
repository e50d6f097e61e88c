"""What the solvers may ask of data, whatever holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewdims.matrices.panels import LANES
from fewdims.matrices.pieces import Pieces
from fewdims.matrices.placement import Placement
from fewdims.matrices.standardizer import Standardizer
from fewdims.matrices.summary import Floats, Summary


class NotFinite(Exception):
    """A gap or an infinity showed in a result. The catcher looks for the cell."""


class Block(NamedTuple):
    """A bounded run of rows in memory, with NaN for a gap."""

    values: NDArray[Any]
    weights: Floats | None

    @property
    def nbytes(self) -> int:
        cells = self.values if isinstance(self.values, np.ndarray) else self.values.data
        return cells.nbytes


@dataclass(frozen=True)
class Costs:
    """Work in units of one float64 operation in a large matrix product."""

    gram: float
    product: float  # one pass with a block of 16 vectors
    moments: float


class Matrix(ABC):
    """Weighted rows. Y stands for the standardised rows, each times the root of its weight.

    Vectors go in and come out as the rows of NumPy arrays. `single` allows float32 arithmetic.
    """

    n_rows: int  # for rows that have not been counted yet, any number that makes the matrix tall
    n_columns: int
    float32: bool  # whether results are due in float32, under the looser contract
    repeatable = True  # whether the rows can be visited again
    streamed = False  # whether a pass is so dear that the first should also look for gaps
    memory = float("inf")  # bytes of its rows that may be copied into memory
    placement: Placement | None = None  # the device that holds the data

    @abstractmethod
    def summarize(self, *, full: bool, single: bool = False) -> Summary:
        """The mean, and the scatter matrix or only its diagonal. Raises `NotFinite`."""

    @abstractmethod
    def normal_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        """Each vector times YᵀY."""

    @abstractmethod
    def projected_gram(self, standardizer: Standardizer, vectors: Floats) -> Floats:
        """ZᵀZ, where Z holds the rows of Y projected on the vectors."""

    @abstractmethod
    def triangle(self, standardizer: Standardizer) -> Floats:
        """R of the QR decomposition of Y."""

    @abstractmethod
    def parts(self) -> Pieces[Any]:
        """The `Tiled` matrices that this one is made of."""

    def pieces(self) -> Pieces[Block]:
        """The raw rows."""
        return self.parts().expand(methodcaller("blocks"))

    def stored_pieces(self) -> Pieces[Block]:
        """The same, but in CSR form where the data is sparse."""
        return self.parts().expand(methodcaller("stored_blocks"))

    @abstractmethod
    def rebuilt(self, change: Callable[[Block], Block]) -> "Matrix":
        """A matrix of the same kind, with each stored block's gaps filled or some of its rows dropped."""

    def transposable(self) -> "Transposable | None":
        """The same data cut by columns, if it can be."""
        return None

    def compiled_side(self, single: bool) -> str | None:
        """Gives "rows" if `normal_product` has a compiled form, and "columns" if `row_product` has."""
        return None

    def glimpse(self, count: int) -> Floats | None:
        """Evenly spaced cells of about `count` rows, if cheap to get. They only guide a choice."""
        return None

    def block_width(self, single: bool) -> int:
        """How many vectors a product takes at its best speed."""
        return LANES

    def costs(self, single: bool) -> Costs:
        cells = float(self.n_rows) * self.n_columns * (0.5 if single else 1)
        return Costs(cells * (min(self.n_rows, self.n_columns) + 100), cells * 140, cells * 100)


class Transposable(ABC):
    """What wide data needs: the same operations from the side of the rows."""

    @abstractmethod
    def summarize(self, *, full: bool, single: bool = False) -> Summary: ...

    @abstractmethod
    def row_gram(self, standardizer: Standardizer, single: bool) -> Floats:
        """YYᵀ."""

    @abstractmethod
    def row_product(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        """Each vector times YYᵀ."""

    @abstractmethod
    def row_triangle(self, standardizer: Standardizer) -> Floats:
        """R of the QR decomposition of Yᵀ."""

    @abstractmethod
    def back_project(self, standardizer: Standardizer, vectors: Floats, single: bool) -> Floats:
        """Each vector times Y."""


def stack_triangles(upper: Floats, lower: Floats) -> Floats:
    """Merge the R factors of two blocks of rows."""
    return np.asarray(np.linalg.qr(np.concatenate([upper, lower]), mode="r"))
