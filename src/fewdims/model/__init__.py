"""The result of a fit: a frozen value that holds no training rows."""

from fewdims.model.diagnostics import Diagnostics
from fewdims.model.model import Model, load

__all__ = ["Diagnostics", "Model", "load"]
