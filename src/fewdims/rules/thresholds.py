"""Rules that hold the spectrum against a threshold known in closed form."""

import numpy as np

from fewdims.rules.evidence import Choice, Evidence, components, leading_run


def kaiser(evidence: Evidence) -> Choice:
    """Keep what holds more variance than the average column: eigenvalues above 1, for scaled data."""
    count = leading_run(evidence.nonzero > evidence.variances.mean() * (1 + 1e-9))
    return Choice(
        count, f"Kaiser's rule finds {components(count)} with more variance than the average column."
    )


def broken_stick(evidence: Evidence) -> Choice:
    """Keep what exceeds its piece of a stick, as long as the total variance, broken at random."""
    pieces, eigenvalues = evidence.possible_rank, evidence.nonzero
    shares = np.cumsum(1 / np.arange(pieces, 0, -1))[::-1] / pieces
    count = leading_run(eigenvalues > shares[: len(eigenvalues)] * eigenvalues.sum() * (1 + 1e-9))
    return Choice(
        count, f"The broken-stick rule finds {components(count)} above a random split of the variance."
    )


def gavish_donoho(evidence: Evidence) -> Choice:
    """Keep what exceeds the optimal hard threshold, with the noise level taken from the median."""
    short, long = sorted((evidence.freedom, len(evidence.variances)))
    aspect = short / long
    optimal = 2 * (aspect + 1) + 8 * aspect / (aspect + 1 + np.sqrt(aspect**2 + 14 * aspect + 1))
    median = np.median(np.sqrt(np.maximum(evidence.eigenvalues[: evidence.possible_rank], 0.0))) ** 2
    count = leading_run(evidence.nonzero > optimal * median / _marchenko_pastur_median(aspect))
    return Choice(count, f"The Gavish–Donoho threshold leaves {components(count)} above the noise.")


def _marchenko_pastur_median(aspect: float) -> float:
    # As a function of this angle the density is smooth, even where it is infinite at an eigenvalue of 0.
    edges = np.linspace(0, np.pi, 401)
    angles = (edges[1:] + edges[:-1]) / 2
    cosines = np.cos(angles)
    mass = np.cumsum((1 - cosines**2) / (1 + aspect - 2 * np.sqrt(aspect) * cosines))
    return float(1 + aspect - 2 * np.sqrt(aspect) * np.cos(np.interp(mass[-1] / 2, mass, edges[1:])))
