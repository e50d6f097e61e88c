"""How large a job this machine can hold."""

from functools import cache

_ALWAYS_FITS = 2**28


@cache
def total() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def fits(size: float) -> bool:
    """Judged by installed memory and not by free memory, so that the same job always takes the same route."""
    return size <= _ALWAYS_FITS or size <= 0.8 * total()


def in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
