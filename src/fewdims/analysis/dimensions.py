"""The rules for k side by side, and the tests of reducibility: each where it applies and is affordable."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from fewdims.analysis.axes import Floats, sample_size
from fewdims.analysis.reducibility import Adequacy, adequacy_of, evidence_of
from fewdims.analysis.rows import TrainingRows
from fewdims.errors import FewdimsError
from fewdims.fitting import covariance, fit
from fewdims.io.foreign import to_host
from fewdims.model import Model
from fewdims.rules import Choice, Evidence, by_rule
from fewdims.rules.choose import SPECTRUM_RULES, structure
from fewdims.rules.parallel import QUICK, noise_eigenvalues, parallel

# The most that a side result may cost, as the smaller side of the data and as multiplications.
_SPECTRUM_BUDGET = (1500, 1e11)
_CV_BUDGET = (300, 1e9)
_FEWEST_BARS, _MOST_BARS = 15, 100


class Dimensions:
    def __init__(self, model: Model, training: TrainingRows, fit_options: Mapping[str, Any]) -> None:
        self._model, self._training, self._fit_options = model, training, fit_options

    def _affords(self, budget: tuple[int, float]) -> bool:
        short, long = sorted((self._model.n_samples, self._model.n_features))
        return short <= budget[0] and short * short * long <= budget[1]

    @cached_property
    def _evidence(self) -> Evidence:
        if self._model.spectrum is None and self._affords(_SPECTRUM_BUDGET):
            # Every named rule is given the whole spectrum; this one keeps few components.
            return evidence_of(
                fit(self._training.table, "broken-stick", **{**self._fit_options, "solver": "auto"})
            )
        return evidence_of(self._model)

    @cached_property
    def quick_choices(self) -> dict[str, Choice]:
        """The rules that need only the spectrum, if there is one."""
        if not self._evidence.complete:
            return {}
        return {
            name: parallel(self._evidence, QUICK) if rule is parallel else rule(self._evidence)
            for name, rule in SPECTRUM_RULES.items()
        }

    @cached_property
    def choices(self) -> dict[str, Choice]:
        """Every affordable rule, and "auto" if enough of the spectrum is known to decide it."""
        choices, evidence = dict(self.quick_choices), self._evidence
        if evidence.complete and self._affords(_CV_BUDGET):
            with suppress(FewdimsError):  # too few distinct rows to hold any out
                choices["cv"] = by_rule("cv", evidence, self._training.matrix())
        if evidence.complete or structure(evidence).count < len(evidence.eigenvalues):
            choices["auto"] = by_rule("auto", evidence)
        return choices

    @cached_property
    def reducible(self) -> bool:
        """Whether a component stands above noise.

        In unscaled data, one wide column can fill the first component without being related to any other,
        and hide what follows. So a later component counts too, if it is far beyond doubt.
        """
        shares, noise = self.scree
        return structure(self._evidence).count > 0 or bool((shares[: len(noise)] > 1.25 * noise).any())

    @cached_property
    def scree(self) -> tuple[Floats, Floats]:
        """The shares of the variance of the leading components, and the shares that noise would reach."""
        evidence = self._evidence
        count = min(max(2 * self._model.n_components, _FEWEST_BARS), _MOST_BARS, evidence.possible_rank)
        total = evidence.column_variances.sum()
        return evidence.eigenvalues[:count] / total, noise_eigenvalues(evidence, QUICK, count) / total

    @cached_property
    def adequacy(self) -> Adequacy | None:
        model = self._model
        varying = model.column_spread > 0
        applies = model.centered and 2 <= varying.sum() < model.n_samples
        if not (applies and self._affords(_SPECTRUM_BUDGET) and model.n_features <= _SPECTRUM_BUDGET[0]):
            return None
        missing = self._fit_options.get("missing", "impute")
        correlation = to_host(covariance(self._training.table, model.ddof, scale=True, missing=missing))
        return adequacy_of(correlation[np.ix_(varying, varying)], sample_size(model))
