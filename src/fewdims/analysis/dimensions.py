"""Whether the data can be reduced, and to how many dimensions: each test where it applies and is cheap."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewdims.analysis.training import Training
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Floats, Precision
from fewdims.model import Model
from fewdims.rules import RULES, SPECTRUM_RULES, Choice, Evidence, by_rule, structure, whole_structure
from fewdims.rules.far_rows import far_share
from fewdims.rules.parallel import QUICK, noise_eigenvalues, parallel
from fewdims.rules.spectrum import levels_off

# The most that a side result may cost, as the smaller side of the data and as multiplications.
_SPECTRUM_BUDGET = (1500, 1e11)
_CV_BUDGET = (300, 1e9)
_FEWEST_BARS, _MOST_BARS = 15, 100


@dataclass(frozen=True)
class Adequacy:
    """Bartlett's test that the variables are uncorrelated, and the Kaiser–Meyer–Olkin measure."""

    bartlett_chi2: float
    bartlett_df: int
    bartlett_p: float
    kmo: float


class Dimensions:
    def __init__(self, model: Model, training: Training) -> None:
        self.model, self._training = model, training

    @property
    def _categorical(self) -> bool:
        """Whether some variables are indicators, which are tied to one another whatever the data."""
        return bool(self.model.preparation and self.model.preparation.categories)

    def affords(self, budget: tuple[int, float]) -> bool:
        short, long = sorted((self.model.n_samples, self.model.n_features))
        return short <= budget[0] and short * short * long <= budget[1]

    @cached_property
    def _evidence(self) -> Evidence:
        model = self.model
        if model.spectrum is None and (self.affords(_SPECTRUM_BUDGET) or not model.n_components):
            model = self._training.fit(n_components="auto", solver="auto").on_host()
        if self._training.has_rows and _ends_in_rounding(model) and self.affords(_SPECTRUM_BUDGET):
            # A fit by any rule but "auto" holds the smallest eigenvalues to the contract too.
            model = self._training.fit(n_components="kaiser", solver="auto").on_host()
        return replace(
            _evidence_of(model),
            axes=None if self._categorical else self._axes,
            far_share=self._far_share if self._training.has_rows else None,
        )

    def _far_share(self, axes: Floats) -> Floats:
        model, data = self.model, self._training.data()
        if model.diagnostics.filled_cells or np.isnan(model.origin).any():
            data = data.changed(model.projection.without_gaps)
        row_weight = model.totals.total_weight / model.sample_size
        return far_share(data, model.projection.standardizer, row_weight, axes)

    def _axes(self, count: int) -> Floats:
        enough = count <= self.model.n_components
        return (self.model if enough else self._training.fit(n_components=count, solver="auto")).axes[:count]

    @cached_property
    def scaled(self) -> "Dimensions":
        """The same for the analysis that `scale=True` would give."""
        training, chain = self._training, self.model.preparation
        if self.model.scaled or (chain and self.model.scaling == ("unit",) and chain.divisors is None):
            return self
        table = replace(training.table, preparation=chain and replace(chain, weights=None, divisors=None))
        training = replace(training, table=table, options={**training.options, "scale": True})
        return Dimensions(training.fit(solver="auto").on_host(), training)

    @cached_property
    def above_noise(self) -> int:
        """How many leading components stand above noise, counted up to one more than "auto" keeps."""
        return structure(self._evidence).count

    @cached_property
    def with_hidden(self) -> int:
        """The same with the weaker ones that stand out once those are taken away."""
        return whole_structure(self._evidence).count

    @property
    def even_noise(self) -> bool:
        return levels_off(self._evidence)

    @cached_property
    def cross_validation(self) -> Choice:
        if self._categorical:
            raise FewdimsError("Q² does not suit categories, whose indicators give one another away.")
        if not self._evidence.complete:
            raise FewdimsError(
                "Cross-validation needs the whole spectrum, and this data is too large for it."
            )
        return by_rule("cv", self._evidence, self._training.data())

    @cached_property
    def quick_q2(self) -> Floats:
        """The share that 1, 2, ... components predict of held-out cells, or nothing unless that is cheap."""
        return np.array(self.cross_validation.q2 if "cv" in self.choices and self.affords(_CV_BUDGET) else ())

    @property
    def _estimated(self) -> bool:
        """Whether gaps were filled from the other columns.

        That strengthens chance correlations too, so a test of whether there are any fills them with means.
        """
        return self.model.diagnostics.filled_cells > 0 and self.model.rows.missing == "impute"

    @cached_property
    def reducible(self) -> bool:
        """Judged on the correlations: in the data's units, one wide column can hide all structure."""
        if not (self.scaled.above_noise and self._estimated):
            return self.scaled.above_noise > 0
        observed = self.scaled._training.fit(n_components="auto", missing="mean", solver="auto")
        return structure(_evidence_of(observed.on_host())).count > 0

    @property
    def _own_choice(self) -> dict[str, Choice]:
        """The rule that the fit followed. Its answer stands, since it may have had more effort."""
        rule, model = self._training.options.get("n_components"), self.model
        return {rule: Choice(model.n_components, model.choice)} if rule in RULES and model.choice else {}

    @cached_property
    def quick_choices(self) -> dict[str, Choice]:
        """The rules that need only the spectrum, if there is one."""
        if not self._evidence.complete:
            return {}
        return {
            name: self._own_choice.get(name)
            or (parallel(self._evidence, QUICK) if rule is parallel else rule(self._evidence))
            for name, rule in SPECTRUM_RULES.items()
        }

    @cached_property
    def choices(self) -> dict[str, Choice]:
        """Every affordable rule, and "auto" if enough of the spectrum is known to decide it."""
        choices, evidence = dict(self.quick_choices), self._evidence
        if (
            evidence.complete
            and self.affords(_CV_BUDGET)
            and "cv" not in self._own_choice
            and not self._categorical
        ):
            with suppress(FewdimsError):  # too few distinct rows to hold any out
                choices["cv"] = self.cross_validation
        if "auto" not in self._own_choice and (
            evidence.complete or self.with_hidden < len(evidence.eigenvalues)
        ):
            choices["auto"] = by_rule("auto", evidence)
        choices |= self._own_choice
        return {name: choices[name] for name in (*SPECTRUM_RULES, "cv", "auto") if name in choices}

    @cached_property
    def scree(self) -> tuple[Floats, Floats]:
        """The shares of the variance of the leading components, and the shares that noise would reach."""
        evidence = self._evidence
        count = min(max(2 * self.model.n_components, _FEWEST_BARS), _MOST_BARS, evidence.possible_rank)
        total = evidence.column_variances.sum()
        return evidence.eigenvalues[:count] / total, noise_eigenvalues(evidence, QUICK, count) / total

    @cached_property
    def adequacy(self) -> Adequacy | None:
        model = self.model
        varying = model.column_spread > 0
        applies = model.centered and 2 <= varying.sum() < model.n_samples and not self._categorical
        if not (applies and self.affords(_SPECTRUM_BUDGET) and model.n_features <= _SPECTRUM_BUDGET[0]):
            return None
        both = np.ix_(varying, varying)
        found = _adequacy_of(self._training.correlations()[both], model.sample_size)
        if found is None or not self._estimated:
            return found
        observed = _adequacy_of(self._training.correlations(missing="mean")[both], model.sample_size)
        return observed and replace(observed, kmo=found.kmo)


def _ends_in_rounding(model: Model) -> bool:
    """Whether a value that was not kept is too small for a Gram matrix to tell it from 0."""
    if model.spectrum is None or model.diagnostics.filled_cells:
        return False
    rest, resolved = model.spectrum[model.n_components :], 1e-3 if model.axes.dtype == np.float32 else 1e-6
    return bool(rest[rest < resolved * model.spectrum[0]].any())


def _evidence_of(model: Model) -> Evidence:
    """Give what the rules for k look at, in units of the widest column."""
    spreads = model.spreads
    unit = float(spreads.max())
    variances = (spreads / unit) ** 2
    singular = model.norms if model.spectrum is None else model.spectrum
    return Evidence(
        eigenvalues=(singular / unit) ** 2 / model.totals.divisor,
        column_variances=model.preparation.free_variances(variances) if model.preparation else variances,
        n_samples=model.sample_size,
        centered=model.centered,
        complete=model.spectrum is not None,
        mean=model.origin,
        scale=unit * model.divisors,
        precision=Precision.due_for(model.axes.dtype),
    )


def _adequacy_of(correlation: NDArray[np.floating], n_samples: float) -> Adequacy | None:
    """Test a correlation matrix, unless it is singular: both statistics need its inverse or determinant."""
    from scipy.special import chdtrc

    size = len(correlation)
    eigenvalues, vectors = np.linalg.eigh(correlation.astype(np.float64))
    if eigenvalues[0] <= max(1e-12, 2 * np.finfo(correlation.dtype).eps) * eigenvalues[-1]:
        return None
    chi2 = max(0.0, -(n_samples - 1 - (2 * size + 5) / 6) * float(np.log(eigenvalues).sum()))
    degrees = size * (size - 1) // 2
    precision = (vectors / eigenvalues) @ vectors.T
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    shared, unique = (float((np.triu(matrix, 1) ** 2).sum()) for matrix in (correlation, partial))
    return Adequacy(
        chi2, degrees, float(chdtrc(degrees, chi2)), shared / (shared + unique) if shared else math.nan
    )
