"""What was done, as a paragraph for a paper, and the options that repeat it."""

import inspect
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fewdims.analysis import Analysis, analyze
from fewdims.analysis.uncertainty import LEVEL, REPLICATES
from fewdims.files.choice import EXCLUDED
from fewdims.fitting import fit
from fewdims.machine.arrays import Floats
from fewdims.model.limits import CONFIDENCE
from fewdims.model.printing import (
    cautions,
    counted,
    listed,
    percent,
    printable,
    running_shares,
    scaling_words,
)
from fewdims.views.preparing import numeric_count

_MOST_SHARES = 6
_MOST_VALUES = 200
_SOURCES = {
    "auto": "fewdims's automatic choice, which rests on Horn 1965",
    "parallel": "Horn 1965",
    "gavish-donoho": "Gavish and Donoho 2014",
    "mle": "Minka 2000",
    "cv": "Bro et al. 2008",
}
ROTATIONS = {
    "varimax": "varimax with Kaiser normalisation",
    "promax": "promax (the fourth power of normalised varimax), which lets them correlate",
    "oblimin": "direct oblimin (γ = 0, not normalised), which lets them correlate",
}


def methods(analysis: Analysis, command: str | None = None) -> str:
    """Give the paragraph, then the exact options. `command` is what was typed, if anything was."""
    steps = (_data, _treatment, _components, _checks)
    paragraph = " ".join(sentence for step in steps for sentence in step(analysis))
    libraries = ", ".join(f"{name} {_version(name)}" for name in ("fewdims", "numpy", "scipy"))
    sections = {
        "Methods": [paragraph],
        "Notes on the data": [*cautions(analysis.model, "--scale"), *analysis.model.diagnostics.notes],
        "Command": [command] if command else [],
        "In Python, with every option that shapes the result": list(_call(analysis)),
        "Versions": [f"{libraries}, Python {platform.python_version()}"],
    }
    texts = ("\n".join([title, "", *map(printable, lines)]) for title, lines in sections.items() if lines)
    return "\n\n\n".join(texts) + "\n"


def _data(analysis: Analysis) -> Iterator[str]:
    model, training = analysis.model, analysis.training
    rows = counted(model.n_samples, "observation")
    yield (
        f"Principal component analysis was performed with fewdims {_version('fewdims')} on "
        f"{counted(model.n_features, 'variable')}"
        + (f" and {rows}." if training.has_rows else f", from their matrix over {rows}.")
    )
    if excluded := [name for name, why in model.diagnostics.set_aside.items() if why == EXCLUDED]:
        yield f"The analysis excluded {listed(excluded)}."
    if model.preparation:
        yield from model.preparation.describe()
    if cells := model.diagnostics.filled_cells:
        how = "their variable's mean"
        if model.rows.missing == "impute":
            how = "their expected values under a Gaussian model, fitted by expectation–maximisation"
        yield f"Missing values ({counted(cells, 'cell')}) were replaced by {how}."
    elif training.options.get("missing") == "drop":
        yield "Only complete observations were used."
    if training.whole is not None:
        count = len(model.diagnostics.left_out)
        yield (
            "Outliers were sought by ROBPCA (Hubert, Rousseeuw and Vanden Branden 2005), "
            f"and {count or 'none'} {'was' if count < 2 else 'were'} left out{' beforehand' * bool(count)}."
        )


def _treatment(analysis: Analysis) -> Iterator[str]:
    model = analysis.model
    steps = [
        "centred on its mean" if model.centered else "left uncentred",
        *scaling_words(model, in_full=True),
    ]
    spread = "standard deviation" if model.centered else "root mean square"
    each = "variable" if numeric_count(analysis) in (0, model.n_features) else "numeric variable"
    yield f"Each {each} was {listed(steps).replace('spread', spread)}."
    if analysis.options.get("weights") is not None:
        yield (
            "Observations were weighted by their counts."
            if analysis.training.counts
            else f"Observations were weighted, and worth {model.sample_size:,.0f} equal ones (Kish 1965)."
        )
    elif model.totals.ddof != 1:
        yield f"Variances have the divisor n{f' − {model.totals.ddof:g}' * bool(model.totals.ddof)}."


def _components(analysis: Analysis) -> Iterator[str]:
    model, components, count = analysis.model, analysis.components, analysis.model.n_components
    rule = analysis.options.get("n_components")
    if model.choice:
        source = _SOURCES.get(rule) if isinstance(rule, str) else None
        yield f"{model.choice[:-1]} ({source})." if source else model.choice
    if not count:
        return
    total = percent(running_shares(model, model.shares)[-1])
    kept = f"The {count:,} retained components account" if count > 1 else "The retained component accounts"
    yield f"{kept} for {total} of the variance{_shares('PC', model.shares)}."
    if components.rotation and count > 1:
        yield f"They were rotated by {ROTATIONS[components.rotation]}{_shares('RC', components.shares)}."
    if components.oblique:
        yield "Loadings are the pattern coefficients."
    elif model.scaled and model.centered:
        yield "Loadings are the correlations of the variables with the components."
    else:
        rotated = ", then rotated" * bool(components.rotation)
        yield f"Loadings are the eigenvectors times the roots of their eigenvalues{rotated}."
    if components.rotation or model.whiten:
        yield "Scores have unit variance."


def _shares(prefix: str, shares: Floats) -> str:
    each = [f"{prefix}{at} {percent(share)}" for at, share in enumerate(shares[:_MOST_SHARES], 1)]
    return f" ({', '.join(each + ['…'] * (len(shares) > len(each)))})" if len(each) > 1 else ""


def _checks(analysis: Analysis) -> Iterator[str]:
    model = analysis.model
    if (adequacy := analysis.adequacy) is not None and np.isfinite(adequacy.kmo):
        p = "p < 0.001" if adequacy.bartlett_p < 0.001 else f"p = {adequacy.bartlett_p:.3f}"
        yield (
            f"The Kaiser–Meyer–Olkin measure was {adequacy.kmo:.2f}, and Bartlett's test of sphericity gave "
            f"χ²({adequacy.bartlett_df:,}) = {adequacy.bartlett_chi2:,.1f}, {p}."
        )
    if not analysis.training.has_rows:
        return
    related = analysis.related
    if extra := list(dict.fromkeys([*related.correlations, *(name for name, _ in related.centres)])):
        yield f"Supplementary, outside the fit, {'was' if len(extra) == 1 else 'were'} {listed(extra)}."
    if analysis.uncertainty:
        yield f"The {LEVEL:.0%} intervals come from {REPLICATES} Bayesian bootstrap replicates (Rubin 1981)."
    sample = analysis.sampler.sample()
    if np.isfinite(sample.limits.spe) and model.n_components:
        limits = "Hotelling's T²" + " or of the squared prediction error" * (not sample.limits.complete)
        count = f"{sample.n_outliers:,}" if sample.n_outliers else "none"
        stayed = "; no outlier was removed" if sample.n_outliers and analysis.training.whole is None else ""
        rows = counted(sample.n_rows, "observation")
        yield f"Of all {rows}, {count} lay beyond the {CONFIDENCE:.0%} limit of {limits}{stayed}."
    if not model.diagnostics.converged:
        yield "The estimate of the missing values did not converge."


def _call(analysis: Analysis) -> Iterator[str]:
    """The options that were given, and the defaults of all others that are not None."""
    defaults = {
        name: parameter.default
        for function in (fit, analyze)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default not in (parameter.empty, None, ())
    }
    given = {name: value for name, value in analysis.options.items() if value is not None}
    options = (
        {"n_components": None} | defaults | given | {"n_components": analysis.options.get("n_components")}
    )
    source = analysis.table.source
    yield "fewdims.analyze("
    yield f"    data,{f'  # {Path(source).name}' if source else ''}"
    yield from (f"    {name}={_literal(value, name)}," for name, value in options.items())
    yield ")"


def _literal(value: object, name: str) -> str:
    """A value as Python reads it. An array or a frame stands as the option's own name."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= _MOST_VALUES):
        value = value.tolist()
    if isinstance(value, Mapping) and name == "column_weights":
        return repr({str(key): float(weight) for key, weight in value.items()})
    if isinstance(value, list | tuple | range) and (name != "weights" or len(value) <= _MOST_VALUES):
        return f"[{', '.join(_literal(item, name) for item in value)}]"
    return repr(value) if isinstance(value, str | int | float | None) else name


def _version(package: str) -> str:
    from importlib.metadata import version  # slow to import, and a summary in the terminal needs none

    return version(package)
