"""From data, through a solver, to a model."""

from fewdims.fitting.functions import covariance, fit, from_covariance, read_input

__all__ = ["covariance", "fit", "from_covariance", "read_input"]
