"""The options of a fit, checked."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.linalg.operator import Scaling
from fewdims.rules import RULES
from fewdims.solvers.policy import SOLVERS

_CHOICES = {
    "retain": ("variance", "singular_values"),
    "solver": SOLVERS,
    "missing": ("impute", "mean", "drop", "error"),
}


@dataclass(slots=True)
class Options:
    """`fewdims.fit` documents each."""

    n_components: Any = None
    center: bool = True
    scale: bool = False
    whiten: bool = False
    ddof: float = 1
    retain: str = "variance"
    solver: str = "auto"
    missing: str = "impute"
    spectrum: bool = False  # whether the model must hold every singular value, whatever it keeps
    counts: bool = False
    robust: bool = False

    def __post_init__(self) -> None:
        self.n_components = _checked_count(self.n_components)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise FewdimsError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        for name in ("center", "scale", "whiten", "counts", "robust"):
            if type(value := getattr(self, name)) is not bool:
                if not isinstance(value, np.bool_ | Integral):
                    raise FewdimsError(f"{name} must be True or False, not {value!r}.")
                setattr(self, name, bool(value))
        if self.ddof != 1 and not (isinstance(self.ddof, Real) and 0 <= float(self.ddof) < math.inf):
            raise FewdimsError(f"ddof must be 0 or more (0 divides by n, 1 by n − 1), not {self.ddof!r}.")

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.center, self.scale, self.ddof, self.counts)

    @property
    def count(self) -> int | None:
        """The number of components, if it is known before the fit."""
        return self.n_components if isinstance(self.n_components, int) else None


def _checked_count(value: Any) -> int | float | str | None:
    if value is None or (isinstance(value, str) and value in RULES):
        return value
    if isinstance(value, str) and value == "all":
        return None
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= 0:
        return int(value)
    if isinstance(value, float | np.floating) and 0 < value < 1:
        return float(value)
    raise FewdimsError(
        f"n_components={value!r} is not valid. Give a count, a fraction between 0 and 1 (both excluded), "
        f"None or 'all' for all, or a rule: {', '.join(RULES)}."
    )
