"""Rules for the number of components."""

from fewdims.rules.choose import AUTO_MOST, RULES, by_fraction, by_rule
from fewdims.rules.evidence import Choice, Evidence

__all__ = ["AUTO_MOST", "RULES", "Choice", "Evidence", "by_fraction", "by_rule"]
