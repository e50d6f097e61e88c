"""What an analysis found, and what was done to the data, in plain sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fewdims.analysis import Analysis
from fewdims.analysis.components import variable_names
from fewdims.analysis.dimensions import Dimensions
from fewdims.analysis.outliers import RobustCheck, group_apart, turns
from fewdims.analysis.training import Training
from fewdims.fitting.robust import FEWEST_ROWS
from fewdims.machine.arrays import Floats, Positions
from fewdims.model.limits import CONFIDENCE
from fewdims.model.printing import cautions, counted, dominant, kept, listed, scaling_words
from fewdims.rules import AUTO_MOST
from fewdims.views.figures import curve_axis, shortened, weightiest
from fewdims.views.methods import ROTATIONS
from fewdims.views.preparing import hints, numeric_count
from fewdims.views.sample import Sample
from fewdims.views.stability import stability, which_rule

_MOST_DESCRIBED = 10
_MOST_ROWS_NAMED = 15
_NOTABLE_TURN = 5  # degrees
_ROBUST = "The option --robust (robust=True in Python)"
_KMO_WORDS = ((0.8, "well"), (0.7, "fairly well"), (0.5, "only moderately"), (0.0, "poorly"))


@dataclass(frozen=True)
class Finding:
    topic: str
    lead: str
    details: Sequence[str] = ()


def findings(analysis: Analysis) -> list[Finding]:
    found = [
        _caution(analysis),
        Finding("Hint", "", hinted) if (hinted := list(hints(analysis))) else None,
        _dimensions(analysis),
        _meaning(analysis),
        Finding("Stability", "", said) if (said := stability(analysis)) else None,
        _related(analysis),
        _outliers(analysis) if analysis.training.has_rows else None,
    ]
    return [finding for finding in found if finding]


def _caution(analysis: Analysis) -> Finding | None:
    scaled = analysis.dimensions.scaled.model if dominant(analysis.model) else None
    sentences = list(cautions(analysis.model, "--scale (scale=True in Python)", scaled))
    return Finding("Caution", "", sentences) if sentences else None


def verdict(dimensions: Dimensions) -> list[str]:
    """Say that the data is not reducible, or that its units hide that it is. Otherwise say nothing."""
    model, here, scaled = dimensions.model, dimensions.above_noise, dimensions.scaled.above_noise
    if np.count_nonzero(model.column_spread) < 2:
        return ["Only one variable varies, so there is nothing to reduce."]
    if not dimensions.reducible:
        lead = "The data is not reducible: no component of its correlations stands above noise."
        if scaled:
            return [
                lead,
                "One does once the gaps are estimated, but that strengthens chance correlations too.",
            ]
        if here:
            return [lead, "The call is close, since in the variables' own units the first component does."]
        alike = "Whatever its components keep, unrelated variables of these spreads would give about as much."
        return [lead, alike] if model.n_components else [lead]
    if here:
        return []
    scaled = dimensions.scaled.with_hidden
    standing = f"more than {AUTO_MOST} components" if scaled > AUTO_MOST else counted(scaled, "component")
    return [
        "The variables' unequal spreads hide their structure: once they are scaled, "
        f"{standing} stand{'s' * (scaled == 1)} above noise."
    ]


def _dimensions(analysis: Analysis) -> Finding:
    model, sentences = analysis.model, verdict(analysis.dimensions)
    share = [f"{kept(model)} of the variance of {counted(model.n_features, 'variable')}."]
    share += [model.choice] if model.choice else []
    lead, *details = share + sentences if analysis.reducible else sentences + share
    return Finding("Dimensions", lead, [*details, *_bartlett(analysis), *which_rule(analysis)])


def _bartlett(analysis: Analysis) -> Iterator[str]:
    """Bartlett's test weighs all correlations alike, and the verdict the first component. They can differ."""
    if (adequacy := analysis.adequacy) is None:
        return
    p = "p\xa0<\xa00.001" if adequacy.bartlett_p < 0.001 else f"p\xa0=\xa0{adequacy.bartlett_p:.3f}"
    correlated = adequacy.bartlett_p < 0.05
    if not analysis.reducible:
        found = "some correlation, but no component gathers enough of it" if correlated else "no correlation"
        yield f"Bartlett's test finds {found} ({p})."
    elif not correlated:
        yield f"The evidence is slight: Bartlett's test, which weighs all correlations alike, gives {p}."
    elif np.count_nonzero(analysis.model.column_spread) == 2:  # KMO is then always one half
        yield f"The variables are correlated (Bartlett's test, {p})."
    else:
        kmo = round(adequacy.kmo, 2)
        word = next(word for least, word in _KMO_WORDS if kmo >= least)
        yield (
            f"The variables are correlated (Bartlett's test, {p}), and common factors suit them {word} "
            f"(KMO {kmo:.2f})."
        )


def _meaning(analysis: Analysis) -> Finding | None:
    model, components = analysis.model, analysis.components
    if not model.n_components or model.rows.picture_shape is not None:
        return None
    describe = _variables if curve_axis(model) is None else _stretches
    names, sentences, unsure = variable_names(model), [], []
    for at, title in enumerate(components.titles[:_MOST_DESCRIBED]):
        column = components.loadings[:, at]
        firm = np.abs(column) > np.abs(column).max() / 2
        if analysis.uncertainty:
            firm &= analysis.uncertainty.holds[:, at]
        rising, falling = describe(column * firm, names)
        parts = [f"{verb} with {listed(who)}" for verb, who in (("rises", rising), ("falls", falling)) if who]
        if parts or not column.any():
            sentences.append(f"{title} {', and '.join(parts) or 'holds no variance'}.")
        else:
            unsure.append(components.names[at])
    if unsure:
        sentences.append(f"No large loading holds up in {listed(unsure, len(unsure))}.")
    if (more := model.n_components - _MOST_DESCRIBED) > 0:
        sentences.append(f"Not described here: {counted(more, 'further component')}.")
    return Finding("Meaning", "", sentences)


def _variables(column: Floats, names: Sequence[str]) -> tuple[list[str], list[str]]:
    top = [(shortened(name), value) for name, value in weightiest(column, names, 5)]
    return [name for name, value in top if value > 0], [name for name, value in top if value < 0]


def _stretches(column: Floats, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Name the two highest stretches of a curve above 0, and likewise below."""

    def runs(heights: Floats) -> list[str]:
        edges = np.flatnonzero(np.diff(heights > 0, prepend=False, append=False)).reshape(-1, 2)
        peaks = np.array([heights[start:stop].max() for start, stop in edges])
        highest = edges[np.sort(np.argsort(-peaks, kind="stable")[:2])]
        return [" to ".join(dict.fromkeys(map(shortened, (names[a], names[b - 1])))) for a, b in highest]

    return runs(column), runs(-column)


def _related(analysis: Analysis) -> Finding | None:
    related, names, sentences = analysis.related, analysis.component_names, []
    if not names:
        return None
    for column, values in related.correlations.items():
        best = int(np.abs(values).argmax())
        r, name = float(values[best]), shortened(column)
        # Fisher's z has a standard error of 1 / √(n − 3).
        z = math.atanh(min(abs(r), 1 - 1e-15)) * math.sqrt(max(related.sample_sizes[column] - 3, 0))
        if z <= _beyond_chance(len(names)):
            sentences.append(
                f"{name} follows no component beyond chance (at most r = {r:z.2f}, with {names[best]})."
            )
        else:
            verb = "correlates most with" if abs(r) >= 0.2 else "correlates only weakly, and most with"
            sentences.append(f"{name} {verb} {names[best]} (r = {r:z.2f}).")
    for column in dict.fromkeys(column for column, _ in related.v_tests):
        tests = {level: values for (owner, level), values in related.v_tests.items() if owner == column}
        level = max(tests, key=lambda level: round(np.abs(tests[level]).max(), 9))
        best = int(np.abs(tests[level]).argmax())
        value = tests[level][best]
        tried = len(names) * (1 if len(tests) == 2 else len(tests))  # two categories mirror each other
        sentences.append(
            f"Of {shortened(column)}, {shortened(level)} stands out most: "
            f"{'high' if value > 0 else 'low'} on {names[best]} (v = {value:.1f})."
            if abs(value) > _beyond_chance(tried)
            else f"No category of {shortened(column)} stands out beyond chance on these components."
        )
    return Finding("Supplementary", "", sentences[:_MOST_DESCRIBED]) if sentences else None


def _beyond_chance(tests: int) -> float:
    """Give the size that the largest of so many standard normal values passes 5% of the time (Bonferroni)."""
    return NormalDist().inv_cdf(1 - 0.025 / tests)


def _outliers(analysis: Analysis) -> Finding:
    sample, whole = analysis.sampler.sample(), analysis.training.whole
    if np.isinf(sample.limits.spe):
        return Finding("Outliers", "There are too few rows, for this many components, to tell outliers.")
    lead = f"No row lies beyond the {CONFIDENCE:.0%} limits."
    if count := sample.n_outliers:
        lead = f"{count:,} of {sample.n_rows:,} rows lie{'s' * (count == 1)} beyond a {CONFIDENCE:.0%} limit."
    if whole is not None:
        return Finding("Outliers", lead, [*_left_out(analysis, whole), *_most_extreme(analysis)])
    check = analysis.robust_check
    if check is not None and (masked := _masked(sample, check)):
        return Finding(
            "Outliers", f"{lead} Others are hidden." if count else f"{lead} But some are hidden.", masked
        )
    return Finding(
        "Outliers", lead, [*_by_chance(analysis), *_most_extreme(analysis), *_checked(sample, check)]
    )


def _by_chance(analysis: Analysis) -> Iterator[str]:
    sample = analysis.sampler.sample()
    tests = int(analysis.model.n_components > 0) + int(not sample.limits.complete)
    nominal, count = 1 - CONFIDENCE**tests, sample.n_outliers
    expected = sample.n_rows * nominal
    if count:
        chance = f"about {expected:,.0f}" if expected >= 0.5 else "most likely none"
        yield f"Of Gaussian rows, {chance} would."
    if count > expected + 4 * math.sqrt(expected) + 2 and count > 1.5 * expected:
        yield (
            f"Expect alarms for about {count / sample.n_rows:.1%} of new rows like these, not "
            f"{nominal:.0%}: trust the ranking, or set the limits from normal rows (--normal)."
        )


def _most_extreme(analysis: Analysis) -> Iterator[str]:
    sample = analysis.sampler.sample()
    if worst := [shortened(sample.name_of(row)) for row in sample.positions[sample.worst[:3]]]:
        if analysis.model.rows.picture_shape is None:
            worst[0] += f" (mostly through {sample.drivers[sample.worst[0]][:90]})"
        yield f"The most extreme {'are' if len(worst) > 1 else 'is'} {listed(worst)}."


def _left_out(analysis: Analysis, whole: Training) -> Iterator[str]:
    if not (rows := analysis.model.diagnostics.left_out):
        yield "The robust fit found no row to leave out."
        return
    yield f"The robust fit left out {counted(len(rows), 'row')}: {_rows(analysis.sampler.sample(), rows)}."
    if len(angles := turns(analysis.model, whole)):
        yield f"Putting {'it' if len(rows) == 1 else 'them'} back {_turning(angles)}."


def _masked(sample: Sample, check: RobustCheck) -> list[str]:
    """Only rows beyond a gap are called hidden: a robust fit cuts off the tail of any skewed variable too."""
    hidden = np.intersect1d(check.apart, check.hidden)
    if not len(hidden):
        return []
    return [
        f"A robust fit finds {counted(len(check.apart), 'row')} clearly apart from the rest: "
        f"{_rows(sample, check.apart)}.",
        f"{'All' if len(hidden) == len(check.apart) else f'{len(hidden):,}'} of them "
        f"stay{'s' * (len(hidden) == 1)} within the limits, which they widen.",
        *_advice(check),
    ]


def hidden_outliers(analysis: Analysis) -> list[str]:
    """For a summary, which makes the robust check only where the leading scores give cause."""
    if analysis.training.whole or not analysis.training.has_rows:
        return []
    if not group_apart(analysis.model.on_host(), analysis.training) or not (check := analysis.robust_check):
        return []
    if not (said := _masked(analysis.sampler.sample(), check)) or check.turns.max(initial=0) < _NOTABLE_TURN:
        return []
    return [f"Caution: outliers hide each other. {said[0]} {said[-1]}"]


def _checked(sample: Sample, check: RobustCheck | None) -> Iterator[str]:
    if check is None:
        if sample.n_rows >= FEWEST_ROWS:
            yield f"Outliers can hide each other, and at this size that was not checked. {_ROBUST} does so."
    elif not len(check.left_out):
        yield "A robust fit finds none that are hidden."
    elif len(check.turns) and check.turns.max() < _NOTABLE_TURN:
        yield f"A robust fit changes little: it {_change(check)}."
    else:
        if len(check.hidden):
            yield (
                f"A robust fit would also leave out {counted(len(check.hidden), 'row')} within the limits. "
                "With no clear gap to the rest, these may be outliers or the tail of skewed variables."
            )
        yield from _advice(check)


def _advice(check: RobustCheck) -> Iterator[str]:
    if len(check.turns):
        yield f"{_ROBUST} {_change(check)}."


def _change(check: RobustCheck) -> str:
    return f"leaves out {counted(len(check.left_out), 'row')}, which {_turning(check.turns)}"


def _turning(angles: Floats) -> str:
    if angles.max() < 1:
        return f"turns {listed([f'PC{at + 1}' for at in range(len(angles))])} by less than 1°"
    return "turns " + listed([f"PC{at + 1} by {angle:.0f}°" for at, angle in enumerate(angles)])


def _rows(sample: Sample, positions: Sequence[int] | Positions) -> str:
    names = [shortened(sample.name_of(row)) for row in sorted(positions[:_MOST_ROWS_NAMED])]
    numbered = all(name.startswith("row ") for name in names)
    names = [name.removeprefix("row ") for name in names] if numbered else names
    names += [f"{len(positions) - len(names):,} more"] * (len(positions) > len(names))
    return listed(names, len(names))


def treatment(analysis: Analysis) -> list[str]:
    """Say what was done to the data."""
    model, diagnostics = analysis.model, analysis.model.diagnostics
    used = listed([shortened(name) for name in variable_names(model)], 40 if model.n_features <= 40 else 3)
    steps = [
        f"The fit used {counted(model.n_samples, 'row')} and {counted(model.n_features, 'variable')}: {used}."
    ]
    if aside := [f"{shortened(name)} ({why})" for name, why in diagnostics.set_aside.items()]:
        steps.append(f"Set aside: {listed(aside, 30)}.")
    centred = "centred on its mean" if model.centered else "left uncentred"
    steps += model.preparation.describe() if model.preparation else ()
    done = listed([centred, *scaling_words(model, in_full=True)])
    each = "variable" if numeric_count(analysis) in (0, model.n_features) else "column of numbers"
    divisor = f"n − {model.totals.ddof:g}" if model.totals.ddof else "n"
    if not math.isclose(model.totals.divisor, model.n_samples - model.totals.ddof):
        divisor = f"{model.totals.divisor:,.6g}"
    steps.append(f"Each {each} was {done}. Variances have the divisor {divisor}.")
    if analysis.table.weights is not None or model.totals.total_weight != model.n_samples:
        basis = (
            "that many rows"
            if analysis.training.counts
            else f"an effective {model.sample_size:,.0f} rows (Kish)"
        )
        steps.append(
            f"Rows count by their weights, which sum to {model.totals.total_weight:,.6g}. "
            f"Tests and limits go by {basis}."
        )
    elif round(model.sample_size) < model.n_samples:
        steps.append(f"For the gaps, tests and limits go by an effective {model.sample_size:,.0f} rows.")
    if analysis.rotation:
        method = ROTATIONS[analysis.rotation]
        steps.append(f"The components were rotated by {method}; their scores have variance 1.")
    elif model.whiten:
        steps.append("The scores are whitened to variance 1.")
    steps += diagnostics.notes
    accuracy = f"{'meets' if diagnostics.meets_contract else 'misses'} the accuracy contract"
    if diagnostics.filled_cells:
        accuracy = "is an estimate: the accuracy contract covers complete data only"
    steps.append(f"The solver was “{diagnostics.solver}”, and the result {accuracy}.")
    return steps
