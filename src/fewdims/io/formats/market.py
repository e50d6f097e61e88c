"""Matrix Market files."""

from types import SimpleNamespace
from typing import IO

from scipy.io import mminfo, mmread

from fewdims.errors import FewdimsError
from fewdims.io.formats.limits import check_claim, check_sparse_shape
from fewdims.io.reading import read
from fewdims.io.sources import Source
from fewdims.io.table import ReadOptions, Table


def _forward_only(handle: IO[bytes]) -> SimpleNamespace:
    """SciPy rewinds a file that can seek when it has done, and aborts the process if that fails."""
    return SimpleNamespace(read=handle.read)


def read_market(source: Source, options: ReadOptions, memory: int) -> Table:
    source.unpacked()
    try:
        with source.raw() as handle:
            n_rows, n_columns, entries, layout, *_ = mminfo(_forward_only(handle))
        # An entry takes two bytes at least, and a symmetric matrix stores half of them.
        if (entries if layout == "coordinate" else n_rows * n_columns) > source.size:
            raise ValueError(f"it claims {n_rows:,} × {n_columns:,} with more entries than it has bytes")
        check_sparse_shape((n_rows, n_columns), entries, source.name)
        check_claim(16 * entries, source.name)
        with source.raw() as handle:
            matrix = mmread(_forward_only(handle), spmatrix=False)
    except FewdimsError:
        raise
    except (ValueError, OverflowError) as error:
        raise FewdimsError(f"{source.name} is not a sound Matrix Market file: {error}") from None
    return read(matrix.tocsr() if layout == "coordinate" else matrix, options)
