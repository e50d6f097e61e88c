"""Dense, sparse, streamed, Dask and device data behind one small protocol."""

from fewdims.matrices.containers import as_matrix, local_matrix
from fewdims.matrices.protocol import Block, Matrix, NotFinite

__all__ = ["Block", "Matrix", "NotFinite", "as_matrix", "local_matrix"]
