"""The options of a fit, checked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.files.choice import CATEGORIES
from fewdims.linalg.operator import Scaling
from fewdims.machine.arrays import Array, to_host
from fewdims.preparation import Preparation
from fewdims.preparation.steps import Step, Total, step_named
from fewdims.rules import RULES
from fewdims.solvers.policy import SOLVERS

SCALES = ("pareto", "binomial")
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
    scale: bool | str = False
    whiten: bool = False
    ddof: float = 1
    retain: str = "variance"
    solver: str = "auto"
    missing: str = "impute"
    spectrum: bool = False  # whether the model must hold every singular value, whatever it keeps
    counts: bool = False
    robust: bool = False
    prepare: Sequence[str] | str | None = None
    clip: float | None = None
    column_weights: Array = None
    top: int | None = None
    preparation: Preparation | None = None  # what the last four came to, once the rows have been seen

    def __post_init__(self) -> None:
        self.n_components = _checked_count(self.n_components)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise FewdimsError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        if isinstance(self.scale, str) and self.scale not in SCALES:
            raise FewdimsError(f"scale must be True or False, 'pareto' or 'binomial', not {self.scale!r}.")
        self._check_preparing()
        for name in ("center", "scale", "whiten", "counts", "robust"):
            if type(value := getattr(self, name)) is not bool and not (name == "scale" and value in SCALES):
                if not isinstance(value, np.bool_ | Integral):
                    raise FewdimsError(f"{name} must be True or False, not {value!r}.")
                setattr(self, name, bool(value))
        if self.ddof != 1 and not (isinstance(self.ddof, Real) and 0 <= float(self.ddof) < math.inf):
            raise FewdimsError(f"ddof must be 0 or more (0 divides by n, 1 by n − 1), not {self.ddof!r}.")

    def _check_preparing(self) -> None:
        if self.prepare is not None:
            many = isinstance(self.prepare, Iterable) and not isinstance(self.prepare, str)
            if isinstance(self.prepare, set | frozenset):
                raise FewdimsError("prepare takes its steps in order: give a list, and not a set.")
            items = ",".join(map(str, self.prepare if many else [self.prepare])).split(",")
            self.prepare = tuple(str(step_named(item)) for item in items if item)
        if self.clip is not None:
            if isinstance(self.clip, bool) or not (isinstance(self.clip, Real) and 0 < self.clip < math.inf):
                raise FewdimsError(f"clip must be a number above 0, such as 10, not {self.clip!r}.")
            self.clip = float(self.clip)
        if self.top is not None:
            if isinstance(self.top, bool) or not (isinstance(self.top, Integral) and self.top > 0):
                raise FewdimsError(f"top must be a number of columns from 1 up, not {self.top!r}.")
            self.top = int(self.top)
        if self.column_weights is not None:
            self.column_weights = _checked_column_weights(self.column_weights)

    @property
    def steps(self) -> list[Step]:
        return list(map(step_named, self.prepare or ()))

    @property
    def prepares(self) -> bool:
        return bool(self.prepare or self.learns or self.column_weights is not None)

    @property
    def learns(self) -> bool:
        """Whether preparing the rows takes a pass over all of them first."""
        return bool(self.clip or self.top or Total.name in (self.prepare or ()))

    @property
    def scaling(self) -> Scaling:
        plain = self.center, self.scale, self.ddof, self.counts
        rounded_like = max((step.rounded_like for step in self.steps), default=0.0)
        if (chain := self.preparation) is None:
            return Scaling(*plain, rounded_like=rounded_like)
        return Scaling(*plain, chain.weights, chain.divisors, chain.n_indicators, rounded_like)

    @property
    def count(self) -> int | None:
        """The number of components, if it is known before the fit."""
        return self.n_components if isinstance(self.n_components, int) else None


def with_defaults(table: Table, scale: bool | str | None, missing: str | None) -> dict[str, Any]:
    """The two options whose default depends on the data: genotypes have their field's.

    Indicators have no unit, so numbers beside them are scaled: otherwise their units would weigh the two.
    """
    mixed = CATEGORIES in table.set_aside.values()
    return {
        "scale": table.defaults.get("scale", mixed) if scale is None else scale,
        "missing": table.defaults.get("missing", "impute") if missing is None else missing,
    }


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


def _checked_column_weights(given: Array) -> Mapping[str, float] | tuple[float, ...]:
    """By name from a mapping, or a series that has names; otherwise in order."""
    pairs = dict(given.items()) if hasattr(given, "items") else {}
    named = pairs and (isinstance(given, Mapping) or list(pairs) != list(range(len(pairs))))
    try:
        values = list(pairs.values()) or given
        weights = np.array(values if isinstance(values, list | tuple) else to_host(values), float)
    except (TypeError, ValueError):
        weights = np.array(np.nan)
    if weights.ndim != 1 or not ((weights >= 0) & (weights < np.inf)).all():
        raise FewdimsError(
            "column_weights must be finite numbers from 0 up: one for each column, or a mapping from names."
        )
    return dict(zip(pairs, weights.tolist(), strict=True)) if named else tuple(weights.tolist())
