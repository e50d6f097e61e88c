"""How large a job this machine, or the container that it runs in, can hold."""

from functools import cache

from fewdims.machine import cgroups

# Python and NumPy themselves take more, so the machine need not be asked.
_ALWAYS_FITS = 2**25


@cache
def total() -> int:
    import psutil

    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def usable() -> int:
    """Judged by installed memory and not by free memory, so that the same job always takes the same route."""
    return int(0.8 * total())


def fits(size: float) -> bool:
    return size <= _ALWAYS_FITS or size <= usable()


def exceeds_total(size: float) -> bool:
    return size > _ALWAYS_FITS and size > total()


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
