"""What an analysis found, and what was done to the data, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.axes import Floats, percent, variable_names
from fewdims.analysis.sample import CONFIDENCE
from fewdims.analysis.variables import curve_positions, weightiest
from fewdims.model.printing import dominance
from fewdims.plots.style import shortened

_MOST_DESCRIBED = 5
_KMO_WORDS = ((0.8, "well"), (0.7, "fairly well"), (0.5, "only moderately"), (0.0, "poorly"))


@dataclass(frozen=True)
class Finding:
    topic: str
    lead: str
    details: Sequence[str] = ()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(items: Sequence[str], most: int = 12) -> str:
    items = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def findings(analysis: Analysis) -> list[Finding]:
    found = [
        _units(analysis),
        _dimensions(analysis),
        _meaning(analysis),
        _related(analysis),
        _outliers(analysis),
    ]
    return [finding for finding in found if finding]


def _units(analysis: Analysis) -> Finding | None:
    text = "".join(dominance(analysis.model, "--scale, or scale=True in Python"))
    return Finding("Caution", "", [text]) if text else None


def _dimensions(analysis: Analysis) -> Finding:
    model, share = analysis.model, percent(float(analysis.axes.shares.sum()))
    kept = (
        f"{counted(model.n_components, 'component')} {'keeps' if model.n_components == 1 else 'keep'} {share}"
    )
    details = [model.choice] if model.choice else []
    if not analysis.reducible:
        lead = "The data is not reducible: no component stands above what noise would give."
        details = [f"What follows may describe only noise. {kept} of the variance."]
    else:
        lead = f"{kept} of the variance of {counted(model.n_features, 'variable')}."
    if adequacy := analysis.adequacy:
        p = "p\xa0<\xa00.001" if adequacy.bartlett_p < 0.001 else f"p\xa0=\xa0{adequacy.bartlett_p:.3f}"
        if adequacy.bartlett_p >= 0.05:
            details.append(f"Bartlett's test finds no correlation among the variables ({p}).")
        elif model.n_features == 2:  # KMO is then always one half
            details.append(f"The variables are correlated (Bartlett's test, {p}).")
        else:
            word = next(word for least, word in _KMO_WORDS if adequacy.kmo >= least)
            details.append(
                f"The variables are correlated (Bartlett's test, {p}), and common factors suit them {word} "
                f"(KMO {adequacy.kmo:.2f})."
            )
    return Finding("Dimensions", lead, details)


def _meaning(analysis: Analysis) -> Finding | None:
    model, axes = analysis.model, analysis.axes
    if not model.n_components or model.picture_shape is not None:
        return None
    describe = _variables if curve_positions(model) is None else _stretches
    names, sentences = variable_names(model), []
    for title, column in zip(axes.titles[:_MOST_DESCRIBED], axes.loadings.T, strict=False):
        rising, falling = describe(column, names)
        parts = [
            f"{verb} with {_listed(who)}" for verb, who in (("rises", rising), ("falls", falling)) if who
        ]
        sentences.append(f"{title} {', and '.join(parts) or 'holds no variance'}.")
    return Finding("Meaning", "", sentences)


def _variables(column: Floats, names: Sequence[str]) -> tuple[list[str], list[str]]:
    top = [(shortened(name), value) for name, value in weightiest(column, names, 5)]
    return [name for name, value in top if value > 0], [name for name, value in top if value < 0]


def _stretches(column: Floats, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Name the two longest stretches of a curve above half its height, and likewise below."""

    def runs(inside: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]) -> list[str]:
        edges = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
        longest = edges[np.sort(np.argsort(edges[:, 0] - edges[:, 1], kind="stable")[:2])]
        return [" to ".join(dict.fromkeys(map(shortened, (names[a], names[b - 1])))) for a, b in longest]

    half = np.abs(column).max() / 2
    return runs(column > half), runs(column < -half)


def _related(analysis: Analysis) -> Finding | None:
    related, names, sentences = analysis.related, analysis.component_names, []
    if not names:
        return None
    for column, values in related.correlations.items():
        best = int(np.abs(values).argmax())
        verb = (
            "correlates most with" if abs(values[best]) >= 0.2 else "is hardly related to any component, even"
        )
        sentences.append(f"{shortened(column)} {verb} {names[best]} (r = {values[best]:.2f}).")
    for column in dict.fromkeys(column for column, _ in related.v_tests):
        tests = {level: values for (owner, level), values in related.v_tests.items() if owner == column}
        level = max(tests, key=lambda level: round(np.abs(tests[level]).max(), 9))
        best = int(np.abs(tests[level]).argmax())
        value = tests[level][best]
        sentences.append(
            f"Of {shortened(column)}, {shortened(level)} stands out most: "
            f"{'high' if value > 0 else 'low'} on {names[best]} (v = {value:.1f})."
            if abs(value) > 2
            else f"No category of {shortened(column)} stands out on these components."
        )
    return Finding("Supplementary", "", sentences[: 2 * _MOST_DESCRIBED]) if sentences else None


def _outliers(analysis: Analysis) -> Finding:
    sample = analysis.shown.sample()
    if np.isinf(sample.limits.spe):
        return Finding("Outliers", "There are too few rows, for this many components, to tell outliers.")
    if not sample.n_outliers:
        return Finding("Outliers", f"No row lies beyond the {CONFIDENCE:.0%} limits.")
    tests = int(analysis.model.n_components > 0) + int(not sample.limits.complete)
    expected = sample.n_rows * (1 - CONFIDENCE**tests)
    chance = f"about {expected:,.0f}" if expected >= 0.5 else "most likely none"
    details = [f"Of Gaussian rows, {chance} would."]
    if sample.n_outliers > 3 * expected + 10:
        details[0] += " These have heavier tails: trust the ranking more than the count."
    worst = [shortened(sample.names[at]) for at in sample.worst[:3]]
    if analysis.model.picture_shape is None:
        worst[0] += f" (mostly through {sample.drivers[sample.worst[0]][:90]})"
    details.append(f"The most extreme {'are' if len(worst) > 1 else 'is'} {_listed(worst)}.")
    verb = "lies" if sample.n_outliers == 1 else "lie"
    return Finding(
        "Outliers",
        f"{sample.n_outliers:,} of {sample.n_rows:,} rows {verb} beyond a {CONFIDENCE:.0%} limit.",
        details,
    )


def treatment(analysis: Analysis) -> list[str]:
    """Say what was done to the data."""
    model, diagnostics = analysis.model, analysis.model.diagnostics
    used = _listed([shortened(name) for name in variable_names(model)], 40 if model.n_features <= 40 else 3)
    steps = [
        f"The fit used {counted(model.n_samples, 'row')} and {counted(model.n_features, 'variable')}: {used}."
    ]
    if aside := [f"{shortened(name)} ({why})" for name, why in diagnostics.set_aside.items()]:
        steps.append(f"Set aside: {_listed(aside, 30)}.")
    centred = "centred on its mean" if model.centered else "left uncentred"
    scaled = "divided by its spread" if model.scaled else "not scaled"
    divisor = f"n − {model.ddof:g}" if model.ddof else "n"
    steps.append(f"Each variable was {centred} and {scaled}. Variances have the divisor {divisor}.")
    if model.total_weight != model.n_samples:
        steps.append(f"Rows count by their weights, which sum to {model.total_weight:,.6g}.")
    if analysis.rotation:
        steps.append(
            "The components were rotated by varimax with Kaiser normalisation; their scores have variance 1."
        )
    elif model.whiten:
        steps.append("The scores are whitened to variance 1.")
    steps += diagnostics.notes
    contract = "meets" if diagnostics.meets_contract else "misses"
    steps.append(f"The solver was “{diagnostics.solver}”, and the result {contract} the accuracy contract.")
    return steps
