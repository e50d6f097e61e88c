"""Lossy archives of pictures, cubes and matrices, and the classic reduction of one picture."""

from fewdims.compression.arrays import compress, restore
from fewdims.compression.reduction import ImageReduction, reduce_image

__all__ = ["ImageReduction", "compress", "reduce_image", "restore"]
