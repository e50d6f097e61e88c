"""The result of a fit: a frozen value that holds no training rows."""

from fewdims.model.model import Diagnostics, Model, RowFormat, Totals, load

__all__ = ["Diagnostics", "Model", "RowFormat", "Totals", "load"]
