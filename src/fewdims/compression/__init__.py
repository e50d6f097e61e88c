"""Lossy archives of pictures, cubes and tables, and the classic reduction of one picture."""

from fewdims.compression.api import compress, restore
from fewdims.compression.reduction import ImageReduction, reduce_image

__all__ = ["ImageReduction", "compress", "reduce_image", "restore"]
