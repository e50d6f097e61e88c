"""What fewdims raises and warns of."""


class FewdimsError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class TooLargeError(FewdimsError, MemoryError):
    """The job would not fit in memory. The message says what would."""


class AccuracyWarning(UserWarning):
    """A result misses the accuracy contract, or an iteration did not converge."""
