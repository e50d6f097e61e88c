"""Minka's Laplace approximation to the evidence for probabilistic PCA of each rank."""

import math

import numpy as np
from numpy.typing import NDArray

from fewdims.rules.evidence import Choice, Evidence, components


def minka(evidence: Evidence) -> Choice:
    """Choose the most probable rank, from 1 up, as scikit-learn does."""
    spectrum, samples = evidence.eigenvalues, evidence.n_samples
    if samples < len(evidence.column_variances):
        # The approximation needs more samples than dimensions, which the transposed data has.
        spectrum, samples = spectrum[: evidence.possible_rank], len(evidence.variances)
    count = len(evidence.nonzero)
    if count == len(spectrum):  # otherwise a model without noise fits exactly, and no other can compete
        count = 1 + int(_log_evidence(spectrum / spectrum[0], samples).argmax()) if count > 1 else count
    return Choice(count, f"Minka's rule finds the data most probable with {components(count)}.")


def _log_evidence(spectrum: NDArray[np.float64], samples: float) -> NDArray[np.float64]:
    """Score ranks 1 to d - 1 in O(d²), by running sums over the pairs of eigenvalues."""
    size = len(spectrum)
    ranks = np.arange(1, size)
    dropped = size - ranks
    noise = np.cumsum(spectrum[::-1])[-2::-1] / dropped
    inverse = 1 / spectrum

    def log_sum(gaps: NDArray[np.float64], scale: float) -> float:
        return float(np.log(np.maximum(gaps, 1e-16 * scale)).sum())  # equal eigenvalues differ by rounding

    kept_pairs = [
        log_sum(spectrum[i] - spectrum[i + 1 :], spectrum[i]) + log_sum(inverse[i] - inverse[:i], inverse[i])
        for i in range(size - 1)
    ]
    noise_pairs = [log_sum(1 / noise[rank - 1] - inverse[:rank], inverse[rank - 1]) for rank in ranks]
    parameters = size * ranks - ranks * (ranks + 1) / 2
    curvature = np.cumsum(kept_pairs) + dropped * noise_pairs + parameters * math.log(samples)
    halves = (dropped + 1) / 2
    prior = np.cumsum([math.lgamma(half) for half in halves] - halves * math.log(math.pi) - math.log(2))
    likelihood = -samples / 2 * (np.cumsum(np.log(spectrum[:-1])) + dropped * np.log(noise))
    volume = (parameters + ranks) * math.log(2 * math.pi) - curvature - ranks * math.log(samples)
    return np.asarray(prior + likelihood + volume / 2)
