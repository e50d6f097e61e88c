"""Rows of results to a file of the format that its name shows, a block at a time."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from fewdims.errors import FewdimsError
from fewdims.io.atomic import replacing
from fewdims.io.writers.block import Block, Origin

__all__ = ["STANDARD_OUTPUT", "Block", "Origin", "is_array_file", "write_rows"]

STANDARD_OUTPUT = "-"
_WRITERS = {
    ".csv": "tables:write_text",
    ".tsv": "tables:write_text",
    ".txt": "tables:write_text",
    ".csv.gz": "tables:write_text",
    ".tsv.gz": "tables:write_text",
    ".parquet": "tables:write_parquet",
    ".xlsx": "excel:write_excel",
    ".h5ad": "annotated:write_annotated",
    ".npy": "arrays:write_npy",
    ".tif": "arrays:write_raster",
    ".tiff": "arrays:write_raster",
}


def _writer_for(path: str | os.PathLike[str]) -> str:
    """The writer's module and function; an error if the name shows no format."""
    name = Path(path).name.lower()
    for suffix, writer in _WRITERS.items():
        if name.endswith(suffix) or name == STANDARD_OUTPUT:
            return writer
    raise FewdimsError(f"Cannot tell the format of {os.fspath(path)!r}. End it in {', '.join(_WRITERS)}.")


def is_array_file(path: str | os.PathLike[str]) -> bool:
    """Whether the format holds one array, with no labels or other columns."""
    return _writer_for(path).startswith("arrays")


def write_rows(path: str | os.PathLike[str], blocks: Iterable[Block], origin: Origin | None = None) -> None:
    """Write the blocks as one table. The file appears whole or not at all; "-" is CSV on standard output."""
    module, function = _writer_for(path).split(":")
    write = getattr(import_module(f"{__name__}.{module}"), function)
    if os.fspath(path) == STANDARD_OUTPUT:
        write(None, blocks, origin)
        return
    with replacing(path) as scratch:
        write(scratch, blocks, origin or Origin())
