"""Refusing, before anything is allocated, what a file claims but memory could not hold."""

import os
from collections.abc import Sequence

from fewdims.errors import TooLargeError

MAX_EMPTY_SIDE = 100_000_000


def check_claim(nbytes: int, name: str) -> None:
    """For formats that must be loaded whole."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**40
    if nbytes > installed:
        raise TooLargeError(
            f"{name} needs {nbytes / 2**30:,.1f} GB, and the machine has {installed / 2**30:,.1f} GB. "
            "CSV, Parquet, Arrow and 2-D .npy files are read in pieces, at any size."
        )


def check_sparse_shape(shape: Sequence[int], entries: int, name: str) -> None:
    if max(shape) > max(MAX_EMPTY_SIDE, entries):
        raise TooLargeError(
            f"{name} claims a matrix of shape {tuple(shape)} with only {entries:,} entries. "
            f"A side may exceed the number of entries only up to {MAX_EMPTY_SIDE:,}."
        )
