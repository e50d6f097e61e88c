"""From a fraction or a rule's name to a number of components."""

from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.rules.cross_validation import cross_validation
from fewdims.rules.evidence import Choice, Evidence, components, leading_run
from fewdims.rules.minka import minka
from fewdims.rules.parallel import QUICK, parallel
from fewdims.rules.thresholds import broken_stick, gavish_donoho, kaiser

AUTO_FEWEST = 2
AUTO_MOST = 50

SPECTRUM_RULES = {
    "kaiser": kaiser,
    "broken-stick": broken_stick,
    "parallel": parallel,
    "gavish-donoho": gavish_donoho,
    "mle": minka,
}
RULES = ("auto", *SPECTRUM_RULES, "cv")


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
    count = leading_run(np.cumsum(sizes) <= fraction * total) + 1
    if count > len(sizes) and not evidence.complete:
        return None
    count = min(count, len(sizes))
    return Choice(count, f"It takes {components(count)} to exceed {100 * fraction:.10g}% of the {what}.")


def by_rule(name: str, evidence: Evidence, matrix: Any = None) -> Choice:
    """Choose by one of `RULES`. Only "auto" accepts part of the spectrum, and only "cv" reads `matrix`."""
    if name == "auto":
        return _automatic(evidence)
    if name == "cv":
        return cross_validation(evidence, matrix)
    if name not in SPECTRUM_RULES:
        raise FewdimsError(f"There is no rule {name!r} for the number of components. Use {', '.join(RULES)}.")
    return SPECTRUM_RULES[name](evidence)


def structure(evidence: Evidence) -> Choice:
    """Count the components that are more than noise, at little cost: "auto" before its bounds."""
    rank = len(evidence.nonzero)
    if rank < len(evidence.eigenvalues) and 2 * rank < evidence.possible_rank:
        return Choice(rank, f"The data has no variance beyond {components(rank)}.")
    return parallel(evidence, QUICK, most=AUTO_MOST + 1)


def _automatic(evidence: Evidence) -> Choice:
    found = structure(evidence)
    fewest = min(AUTO_FEWEST, len(evidence.eigenvalues))
    if found.count > AUTO_MOST:
        return Choice(
            AUTO_MOST,
            f'More than {AUTO_MOST} components stand above noise; "auto" keeps {AUTO_MOST} at most.',
        )
    if found.count == 0 and evidence.possible_rank > 1:
        verdict = "The data is not reducible: parallel analysis finds nothing above what noise would give"
        return Choice(fewest, f"{verdict}; keeping {fewest}, so that there is a picture.")
    if found.count < fewest:
        return Choice(fewest, f"{found.reason[:-1]}; keeping {fewest}, so that there is a picture.")
    return found
