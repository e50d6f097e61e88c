"""Rules for the number of components, and the way from a rule's name to its number."""

from fewdims.data import Data
from fewdims.errors import FewdimsError
from fewdims.rules.cross_validation import cross_validation
from fewdims.rules.parallel import QUICK, parallel, with_hidden
from fewdims.rules.spectrum import (
    Choice,
    Evidence,
    broken_stick,
    by_fraction,
    exact_rank,
    gavish_donoho,
    kaiser,
    minka,
    share_to_exceed,
)

__all__ = ["AUTO_MOST", "RULES", "Choice", "Evidence", "by_fraction", "by_rule", "share_to_exceed"]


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


def by_rule(name: str, evidence: Evidence, data: Data | None = None) -> Choice:
    """Choose by one of `RULES`. Only "auto" accepts part of the spectrum, and only "cv" reads `data`."""
    if name == "auto":
        return _automatic(evidence)
    if name == "cv":
        return cross_validation(evidence, data)
    if name not in SPECTRUM_RULES:
        raise FewdimsError(f"There is no rule {name!r} for the number of components. Use {', '.join(RULES)}.")
    return SPECTRUM_RULES[name](evidence)


def structure(evidence: Evidence) -> Choice:
    """Count the components that are more than noise, at little cost."""
    return exact_rank(evidence) if evidence.noiseless else parallel(evidence, QUICK, most=AUTO_MOST + 1)


def whole_structure(evidence: Evidence) -> Choice:
    """Count also those that stronger ones hide: "auto" before its bounds."""
    found = structure(evidence)
    count = with_hidden(evidence, found.count, AUTO_MOST + 1)
    if not (more := count - found.count):
        return found
    stronger = "that one is" if found.count == 1 else "those are"
    hidden = f"{more} more stand{'s' * (more == 1)} out once {stronger} taken away"
    return Choice(count, f"{found.reason[:-1]}, and {hidden}.")


def _automatic(evidence: Evidence) -> Choice:
    found = whole_structure(evidence)
    fewest = min(AUTO_FEWEST, len(evidence.eigenvalues), len(evidence.variances))
    if found.count > AUTO_MOST:
        return Choice(
            AUTO_MOST,
            f'More than {AUTO_MOST} components stand above noise; "auto" keeps {AUTO_MOST} at most.',
        )
    if found.count < fewest:
        return Choice(fewest, f"{found.reason[:-1]}; keeping {fewest}, so that there is a picture.")
    return found
