"""How many components: what to ask the solver for, and what to keep of its answer."""

import numpy as np

from fewdims.errors import FewdimsError, TooLargeError
from fewdims.fitting.options import Options
from fewdims.matrices import Matrix, memory
from fewdims.matrices.standardized import Standardized
from fewdims.matrices.summary import Floats
from fewdims.rules import AUTO_MOST, Choice, Evidence, by_fraction, by_rule
from fewdims.solvers.choice import shorter_side
from fewdims.solvers.solution import Request, Solution

# Past this size the whole spectrum costs much more than the leading eigenvalues that "auto" can do with.
_SPECTRUM_AFFORDABLE = 2000
# Copies of the components that exist at once while they are made.
_RESULT_COPIES = 3


class Counter:
    """`rows` are the raw ones, for a rule that reads them again."""

    def __init__(self, data: Standardized, options: Options, rows: Matrix | None, n_empty: int = 0) -> None:
        self._data, self._options, self._rows = data, options, rows
        self._n_columns = data.matrix.n_columns - n_empty
        self._choice: Choice | None = None

    def request(self) -> Request:
        wanted, matrix = self._options.n_components, self._data.matrix
        everything = min(matrix.n_rows, self._n_columns)
        if wanted is None or isinstance(wanted, int):
            count = everything if wanted is None else wanted
            if count > everything:
                self._data.measure()  # too few rows, and the like, are the more basic faults
                self._check_count(count)
            self._check_memory(count)
            return Request(count, whole_spectrum=self._options.spectrum)
        if wanted == "auto" and shorter_side(self._data) > _SPECTRUM_AFFORDABLE:
            return Request(AUTO_MOST + 1)
        if wanted == "auto":
            return Request(everything, self._choose_from_all, whole_spectrum=True)
        if isinstance(wanted, float):
            whole = self._options.spectrum or self._options.retain != "variance"
            return Request(everything, self._choose, whole)
        # The named rules weigh the smallest eigenvalues too, so these must be as exact as the largest.
        return Request(everything, whole_spectrum=True)

    def final(self, solution: Solution) -> tuple[int, str | None]:
        """The number of components to keep, and why."""
        wanted = self._options.n_components
        if wanted is None:
            return self._possible, None
        if isinstance(wanted, int):
            self._check_count(wanted)
            return wanted, None
        if self._choice is None:
            self._choose(solution.values, len(solution.values) >= self._data.rank_bound)
        assert self._choice is not None
        self._check_memory(self._choice.count)
        return min(self._choice.count, self._possible), self._choice.reason

    @property
    def _possible(self) -> int:
        return min(self._data.summary.count, self._n_columns)

    def _choose_from_all(self, values: Floats, complete: bool) -> int | None:
        return self._choose(values, complete) if complete else None

    def _choose(self, values: Floats, complete: bool) -> int | None:
        data, options = self._data, self._options
        values = np.maximum(values[: data.rank_bound], 0)
        if complete:
            values = np.pad(values, (0, self._possible - len(values)))
        divisor, standardizer = data.divisor, data.standardizer
        factor = standardizer.factor
        scale = 1.0 if factor is None else np.divide(1, factor, out=np.ones_like(factor), where=factor > 0)
        variances = data.column_squares / divisor
        sample_size = data.summary.sample_size(options.counts)
        evidence = Evidence(
            values / divisor,
            variances,
            sample_size,
            data.center,
            complete,
            standardizer.mean,
            scale,
            float32=data.matrix.float32,
        )
        if isinstance(options.n_components, float):
            self._choice = by_fraction(evidence, options.n_components, options.retain)
        else:
            self._choice = by_rule(options.n_components, evidence, self._rows)
        return None if self._choice is None else self._choice.count

    def _check_count(self, count: int) -> None:
        if count > self._possible:
            raise FewdimsError(
                f"n_components={count} must be between 0 and {self._possible}: the data has "
                f"{self._data.summary.count:,} rows and {self._n_columns:,} columns, and the smaller number "
                "is the most."
            )

    def _check_memory(self, count: int) -> None:
        each = _RESULT_COPIES * 8 * self._data.matrix.n_columns
        if not memory.fits(count * each):
            raise TooLargeError(
                f"{count:,} components of {self._data.matrix.n_columns:,} columns need "
                f"{memory.in_words(count * each)} of memory, and there is {memory.in_words(memory.total())}. "
                f"Up to about {int(0.2 * memory.total() / each):,} would fit: set n_components."
            )
