"""Whether the data can be reduced, and to how many dimensions."""

import math
from dataclasses import dataclass

import numpy as np

from fewdims.analysis.axes import Floats, column_scales, column_spreads, sample_size
from fewdims.model import Model
from fewdims.rules import Evidence


@dataclass(frozen=True)
class Adequacy:
    """Bartlett's test that the variables are uncorrelated, and the Kaiser–Meyer–Olkin measure."""

    bartlett_chi2: float
    bartlett_df: int
    bartlett_p: float
    kmo: float


def evidence_of(model: Model) -> Evidence:
    """Give what the rules for k look at, in units of the widest column."""
    spreads = column_spreads(model)
    unit = float(spreads.max())
    singular = model.norms if model.spectrum is None else model.spectrum
    return Evidence(
        eigenvalues=(singular / unit) ** 2 / (model.total_weight - model.ddof),
        column_variances=(spreads / unit) ** 2,
        n_samples=sample_size(model),
        centered=model.centered,
        complete=model.spectrum is not None,
        mean=model.origin,
        scale=unit * column_scales(model),
    )


def adequacy_of(correlation: Floats, n_samples: float) -> Adequacy | None:
    """Test a correlation matrix, unless it is singular: both statistics need its inverse or determinant."""
    from scipy.special import chdtrc

    size = len(correlation)
    eigenvalues, vectors = np.linalg.eigh(correlation.astype(np.float64))
    if eigenvalues[0] <= max(1e-12, 2 * np.finfo(correlation.dtype).eps) * eigenvalues[-1]:
        return None
    chi2 = max(0.0, -(n_samples - 1 - (2 * size + 5) / 6) * float(np.log(eigenvalues).sum()))
    degrees = size * (size - 1) // 2
    precision = (vectors / eigenvalues) @ vectors.T
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    shared, unique = (float((np.triu(matrix, 1) ** 2).sum()) for matrix in (correlation, partial))
    return Adequacy(
        chi2, degrees, float(chdtrc(degrees, chi2)), shared / (shared + unique) if shared else math.nan
    )
