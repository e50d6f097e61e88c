"""The numbers alone, as a matrix or, for the pixels of a cube, as a cube."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from fewdims.errors import FewdimsError
from fewdims.io.writers.block import Block, Origin


def write_npy(path: Path, blocks: Iterable[Block], origin: Origin) -> None:
    rest = (block.values for block in blocks)
    first = next(rest)
    with path.open("wb") as file:

        def write_header(n_rows: int) -> None:
            shape = (*(origin.map_shape or (n_rows,)), first.shape[1])
            npy.write_array_header_1_0(
                file, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            )

        # NumPy pads the header so that the number of rows can be filled in afterwards.
        write_header(n_rows := 0)
        for values in chain([first], rest):
            file.write(np.ascontiguousarray(values, first.dtype).tobytes())
            n_rows += len(values)
        file.seek(0)
        write_header(n_rows)


def write_raster(path: Path, blocks: Iterable[Block], origin: Origin) -> None:
    from fewdims.io.pictures import write_tiff

    if origin.map_shape is None:
        raise FewdimsError("Only the pixels of a cube can be written as TIFF. Use .csv, .parquet or .npy.")
    write_tiff(path, np.concatenate([block.values for block in blocks]).reshape(*origin.map_shape, -1))
