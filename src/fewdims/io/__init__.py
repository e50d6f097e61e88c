"""Tables, arrays and pictures in; files out, atomically."""

from fewdims.io.chunking import chunks
from fewdims.io.reading import read
from fewdims.io.table import ReadOptions, RowStream, Table

__all__ = ["ReadOptions", "RowStream", "Table", "chunks", "read"]
