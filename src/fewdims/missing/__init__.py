"""Missing values: finding them, estimating the covariance in spite of them, and filling them."""

from fewdims.missing.locations import complete_rows

__all__ = ["complete_rows"]
