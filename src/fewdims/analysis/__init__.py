"""A model together with its data: loadings, rotation, outliers."""

from fewdims.analysis.opening import analyze
from fewdims.analysis.result import Analysis

__all__ = ["Analysis", "analyze"]
