"""Tables, arrays and pictures in; files out, atomically."""

from fewdims.files.chunking import chunks
from fewdims.files.reading import read
from fewdims.files.table import ReadOptions, RowStream, Table

__all__ = ["ReadOptions", "RowStream", "Table", "chunks", "read"]
