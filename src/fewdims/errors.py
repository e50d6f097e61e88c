"""What fewdims raises and warns of."""

import inspect
import warnings

# What may stand between a caller's line and a warning: our own code, and what wraps or calls it.
_PASSED_OVER = {"fewdims", "contextlib", "functools", "numpy", "sklearn"}


class FewdimsError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class TooLargeError(FewdimsError, MemoryError):
    """The job would not fit in memory. The message says what would."""


class AccuracyWarning(UserWarning):
    """A result misses the accuracy contract, or an iteration did not converge."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's line. Python shows a warning once a line, so one of ours would hide most."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_OVER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
