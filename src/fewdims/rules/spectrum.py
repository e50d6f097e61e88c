"""The spectrum as evidence for a number of components, and the rules that judge it in closed form."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fewdims.machine.arrays import Floats, Precision

# The relative difference under which two variances are equal, so that rounding decides nothing.
_TIE = {Precision.SINGLE: 1e-5, Precision.DOUBLE: 1e-9}


@dataclass(frozen=True)
class Evidence:
    """The spectrum of the centred and scaled data, in units where its squares are safe to take."""

    eigenvalues: Floats  # descending: all min(rows, columns) of them, or only the leading ones
    column_variances: Floats  # in the same units; they sum to the total variance
    n_samples: float  # rows, or their effective number if they are weighted
    centered: bool
    complete: bool  # whether `eigenvalues` is the whole spectrum
    # For rules that read the data again: (row - mean) / scale is in the units above, up to one factor.
    mean: Floats | float = 0.0
    scale: Floats | float = 1.0
    precision: Precision = Precision.DOUBLE  # of the data
    axes: Callable[[int], Floats] | None = None  # gives so many leading components, where they can be had
    far_share: Callable[[Floats], Floats] | None = None  # of such axes, where the rows can be read again

    @property
    def tie(self) -> float:
        return _TIE[self.precision]

    @property
    def variances(self) -> Floats:
        """The variances of the columns that are not constant."""
        return self.column_variances[self.column_variances > 0]

    @property
    def freedom(self) -> float:
        """The rows' degrees of freedom."""
        return max(self.n_samples - self.centered, 1.0)

    @property
    def possible_rank(self) -> int:
        """How many eigenvalues the shape of the data lets differ from zero."""
        limit = min(math.ceil(self.freedom), len(self.variances))
        return min(limit, len(self.eigenvalues)) if self.complete else limit

    @property
    def rounding(self) -> float:
        """The size under which an eigenvalue is rounding error, and not merely a column in small units."""
        return float(min(1e-12 * self.eigenvalues[0], 1e-6 * self.variances.min(initial=np.inf)))

    @property
    def nonzero(self) -> Floats:
        """The eigenvalues that are more than rounding error."""
        leading = self.eigenvalues[: self.possible_rank]
        return leading[leading > self.rounding]

    @property
    def noiseless(self) -> bool:
        """Whether most directions are empty. A few are put down to totals and copies of columns."""
        rank = len(self.nonzero)
        return rank < len(self.eigenvalues) and 2 * rank < self.possible_rank


@dataclass(frozen=True)
class Choice:
    """A number of components, and one plain sentence that says why."""

    count: int
    reason: str
    q2: tuple[float, ...] = ()  # from cross-validation: the share that 1, 2, ... components predict


def leading_run(passes: NDArray[np.bool_]) -> int:
    """Count the components before the first one that fails."""
    return len(passes) if passes.all() else int(passes.argmin())


def components(count: int) -> str:
    """Write a count with its noun."""
    return f"{count or 'no'} component{'' if count == 1 else 's'}"


def exact_rank(evidence: Evidence) -> Choice:
    """Keep all that there is: the answer for data without noise."""
    rank = len(evidence.nonzero)
    return Choice(rank, f"The data has no variance beyond {components(rank)}.")


def share_to_exceed(fraction: float, precision: Precision) -> float:
    """The fraction plus a margin for rounding, which moves a share less the nearer it is to 0 or 1."""
    return fraction + _TIE[precision] * math.sqrt(fraction * (1 - fraction))


def by_fraction(evidence: Evidence, fraction: float, retain: str) -> Choice | None:
    """Choose the fewest components that exceed a fraction of the variance or of the singular values.

    Returns None if that takes more of the spectrum than the evidence holds.
    """
    sizes = np.maximum(evidence.eigenvalues, 0.0)
    if retain == "singular_values":
        if not evidence.complete:
            return None
        sizes, what = np.sqrt(sizes), "sum of the singular values"
    else:
        what = "variance"
    total = sizes.sum() if evidence.complete else evidence.column_variances.sum()
    count = leading_run(np.cumsum(sizes) <= share_to_exceed(fraction, evidence.precision) * total) + 1
    if count > len(sizes) and not evidence.complete:
        return None
    count = min(count, int(np.count_nonzero(sizes)))
    return Choice(count, f"It takes {components(count)} to exceed {100 * fraction:.10g}% of the {what}.")


def kaiser(evidence: Evidence) -> Choice:
    """Keep what holds more variance than the average column: eigenvalues above 1, for scaled data."""
    count = leading_run(evidence.nonzero > evidence.variances.mean() * (1 + evidence.tie))
    return Choice(
        count, f"Kaiser's rule finds {components(count)} with more variance than the average column."
    )


def broken_stick(evidence: Evidence) -> Choice:
    """Keep what exceeds its piece of a stick, as long as the total variance, broken at random."""
    pieces, eigenvalues = evidence.possible_rank, evidence.nonzero
    shares = np.cumsum(1 / np.arange(pieces, 0, -1))[::-1] / pieces
    count = leading_run(eigenvalues > shares[: len(eigenvalues)] * eigenvalues.sum() * (1 + evidence.tie))
    return Choice(
        count, f"The broken-stick rule finds {components(count)} above a random split of the variance."
    )


def gavish_donoho(evidence: Evidence) -> Choice:
    """Keep what exceeds the optimal hard threshold, with the noise level taken from the median."""
    if evidence.noiseless:
        return exact_rank(evidence)
    spectrum = evidence.nonzero
    aspect = _aspect(evidence)
    optimal = 2 * (aspect + 1) + 8 * aspect / (aspect + 1 + np.sqrt(aspect**2 + 14 * aspect + 1))
    median = np.median(np.sqrt(spectrum)) ** 2
    count = leading_run(spectrum > optimal * median / _marchenko_pastur_quantile(aspect, 0.5))
    return Choice(count, f"The Gavish–Donoho threshold leaves {components(count)} above the noise.")


def levels_off(evidence: Evidence) -> bool:
    """Whether the small eigenvalues lie as close together as noise of one size would put them."""
    aspect, (low, middle) = _aspect(evidence), np.quantile(evidence.nonzero, [0.15, 0.5])
    expected = _marchenko_pastur_quantile(aspect, 0.5) / _marchenko_pastur_quantile(aspect, 0.15)
    return bool(middle <= 1.25 * expected * low)


def _aspect(evidence: Evidence) -> float:
    return min(len(evidence.nonzero), evidence.freedom) / max(evidence.freedom, len(evidence.variances))


def _marchenko_pastur_quantile(aspect: float, share: float) -> float:
    # As a function of this angle the density is smooth, even where it is infinite at an eigenvalue of 0.
    edges = np.linspace(0, np.pi, 401)
    angles = (edges[1:] + edges[:-1]) / 2
    cosines = np.cos(angles)
    mass = np.cumsum((1 - cosines**2) / (1 + aspect - 2 * np.sqrt(aspect) * cosines))
    return float(1 + aspect - 2 * np.sqrt(aspect) * np.cos(np.interp(mass[-1] * share, mass, edges[1:])))


def minka(evidence: Evidence) -> Choice:
    """Choose the most probable rank of probabilistic PCA, from 1 up, by Minka's Laplace approximation.

    It is judged within the span of the data. Otherwise one constant, copied or total column would make a
    model without noise fit exactly, and no other could compete.
    """
    if evidence.noiseless:
        return exact_rank(evidence)
    spectrum, count = evidence.nonzero, 1
    # The approximation needs more samples than dimensions, which wide data has when transposed.
    samples = max(evidence.n_samples, len(evidence.variances))
    if len(spectrum) > 1:
        count += int(_log_evidence(spectrum / spectrum[0], samples, evidence.tie).argmax())
    return Choice(count, f"Minka's rule finds the data most probable with {components(count)}.")


def _log_evidence(spectrum: Floats, samples: float, tie: float) -> Floats:
    """Score ranks 1 to d - 1 in O(d²), by running sums over the pairs of eigenvalues."""
    size = len(spectrum)
    ranks = np.arange(1, size)
    dropped = size - ranks
    noise = np.cumsum(spectrum[::-1])[-2::-1] / dropped
    inverse = 1 / spectrum
    # Between equal eigenvalues the likelihood is flat, and its integral over their angle is π. This relative
    # gap makes Laplace's approximation give that, where the true gap of 0 would give infinity.
    flat = math.sqrt(2 / (math.pi * samples))

    def log_sum(gaps: Floats, scale: float) -> float:
        return float(np.log(np.where(gaps > tie * scale, gaps, flat * scale)).sum())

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
    splits_a_tie = spectrum[:-1] - spectrum[1:] <= tie * spectrum[:-1]  # such a rank names no one subspace
    return np.where(splits_a_tie, -np.inf, prior + likelihood + volume / 2)
