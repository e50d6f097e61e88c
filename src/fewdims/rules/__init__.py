"""Rules for the number of components."""

from fewdims.rules.choose import AUTO_MOST, RULES, by_rule
from fewdims.rules.spectrum import Choice, Evidence, by_fraction, share_to_exceed

__all__ = ["AUTO_MOST", "RULES", "Choice", "Evidence", "by_fraction", "by_rule", "share_to_exceed"]
