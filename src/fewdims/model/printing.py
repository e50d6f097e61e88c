"""The printed summary of a model, and the wording that every other view shares with it."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fewdims.files.names import positional_name
from fewdims.machine.arrays import Floats

if TYPE_CHECKING:
    from fewdims.model.model import Model


_WIDTH = 100
_TABLE_ROWS = 12
_EXPLAINED = 5
_FEW_DOMINANT = 10
# As the first line of a summary says it, and as a sentence about each variable does.
_SCALINGS = {
    "unit": ("scaled", "divided by its spread"),
    "pareto": ("Pareto-scaled", "divided by the root of its spread (Pareto scaling)"),
    "binomial": ("binomially scaled", "divided by √(2p(1 − p)), p being half its mean"),
    "weights": ("columns weighted", "multiplied by the root of its weight"),
}


def printable(text: str) -> str:
    """Users' text with whatever a terminal would act on spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float) -> str:
    """Write a share so that neither a little reads as nothing nor most as all."""
    if 0 < share < 0.001:
        return f"{100 * share:.1g}%" if share >= 1e-5 else "<0.001%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 12) -> str:
    items = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def running_shares(model: "Model", shares: Floats) -> Floats:
    """Add up the components' shares. Whatever the rounding, the sum is 1 just where nothing is left out."""
    spreads = model.spreads[model.column_spread > 0]
    narrowest = float(spreads.min() / spreads.max())
    running = np.cumsum(shares)
    left = model.left_share + (running.max(initial=0) - running)
    whole = np.arange(1, len(shares) + 1) >= min(len(spreads), model.n_samples - model.centered)
    whole |= left <= min(1e-12, 1e-6 * narrowest**2)  # rounding, and not merely a column in small units
    return np.where(whole, 1.0, np.minimum(running, 1 - 1e-9))


def kept(model: "Model") -> str:
    """Say how much the components keep: "3 components keep 66.5%"."""
    count, share = model.n_components, running_shares(model, model.shares).max(initial=0)
    return f"{counted(count, 'component')} keep{'s' * (count == 1)} {percent(share)}"


def wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def describe(model: "Model", scale_hint: str, opening: Sequence[str] | None = None) -> str:
    """Give the summary. `opening` is what must be known before the numbers: by default, the cautions."""
    if opening is None:
        opening = [f"Caution: {text}" for text in cautions(model, scale_hint)]
    sections = [
        _header(model),
        map(wrapped, opening),
        _variance_table(model),
        _heaviest(model),
        _notes(model),
    ]
    return "\n\n".join(text for section in sections if (text := "\n".join(section)))


def _name(model: "Model", column: int) -> str:
    name = positional_name(column) if model.feature_names is None else model.feature_names[column]
    return name if len(name) <= 40 else f"{name[:39]}…"


def _some(items: Sequence[str], count: int) -> str:
    return ", ".join(items) + (f" and {count - len(items):,} more" if count > len(items) else "")


def scaling_words(model: "Model", *, in_full: bool = False) -> list[str]:
    kinds = model.scaling or ("unit",) * model.scaled
    if model.preparation and not model.preparation.width:  # only categories, which have their own scaling
        kinds = tuple(kind for kind in kinds if kind == "weights")
    elif not kinds:
        return ["not scaled"]
    return [words[in_full] for kind, words in _SCALINGS.items() if kind in kinds]


def _header(model: "Model") -> Iterator[str]:
    steps = ["centred" if model.centered else "not centred", *scaling_words(model)]
    if model.whiten:
        steps.append("whitened")
    if model.totals.total_weight != model.n_samples:
        steps.append(f"weights adding up to {model.totals.total_weight:,.6g}")
    if round(model.sample_size) not in (model.n_samples, round(model.totals.total_weight)):
        steps.append(f"worth {model.sample_size:,.0f} equal rows")
    yield f"PCA of {model.n_samples:,} rows × {model.n_features:,} variables ({', '.join(steps)})"
    if model.feature_names is not None:
        shown = range(model.n_features if model.n_features <= 30 else 12)
        yield wrapped(f"Variables: {_some([_name(model, at) for at in shown], model.n_features)}")
    if model.preparation and (sentences := " ".join(model.preparation.describe())):
        yield wrapped(f"Prepared: {sentences}")
    if aside := model.diagnostics.set_aside:
        reasons = [f"{name[:40]} ({why})" for name, why in list(aside.items())[:12]]
        yield wrapped(f"Set aside: {_some(reasons, len(aside))}")


def _variance_table(model: "Model") -> Iterator[str]:
    count, shares = model.n_components, model.shares
    yield wrapped(f"{kept(model)} of the variance. {model.choice or ''}")
    if not count:
        return
    yield f"\n{'':8}{'variance':>12}{'share':>9}{'cumulative':>12}"
    cumulative = running_shares(model, shares)
    for at in range(count) if count <= _TABLE_ROWS else [*range(_TABLE_ROWS - 2), count - 1]:
        if at == count - 1 and count > _TABLE_ROWS:
            yield "  ..."
        variance = float(model.deviations[at]) * float(model.deviations[at])
        bar = "█" * round(30 * shares[at])
        share, running = percent(min(shares[at], cumulative[at])), percent(cumulative[at])
        yield f"  {f'PC{at + 1}':6}{variance:12.5g}{share:>9}{running:>12}  {bar}".rstrip()


def _heaviest(model: "Model") -> Iterator[str]:
    count = min(_EXPLAINED, int(np.count_nonzero(model.norms)))
    if count:
        yield "Heaviest variables (entries of each unit component)"
    for at, axis in enumerate(model.axes[:count]):
        order = np.argsort(-np.abs(axis), kind="stable")[:4]
        entries = [
            f"{axis[j]:+.2f} {_name(model, j)}" for j in order if abs(axis[j]) >= 0.2 * abs(axis[order[0]])
        ]
        yield f"  {f'PC{at + 1}':5}{printable('   '.join(entries))}"


def _notes(model: "Model") -> Iterator[str]:
    diagnostics = model.diagnostics
    for note in diagnostics.notes:
        yield wrapped(f"Note: {note}")
    passes = f"{diagnostics.passes:,} pass{'' if diagnostics.passes == 1 else 'es'} over the data"
    error = f"estimated relative error {diagnostics.estimated_error:.0e}"
    if diagnostics.filled_cells:
        error = f"an estimate, with {counted(diagnostics.filled_cells, 'cell')} filled"
    yield wrapped(f"Solver: {diagnostics.solver}; {passes}; {error}. {diagnostics.reason}")


def cautions(model: "Model", scale_hint: str, scaled: "Model | None" = None) -> Iterator[str]:
    """Say what makes the numbers misleading. `scaled` is the fit of the same data with scaling."""
    if widest := dominant(model):
        names, one = listed([repr(_name(model, at)) for at in widest], 5), len(widest) == 1
        held = min(float(np.square(model.spreads[widest] / model.total_deviation).sum()), 0.9999)
        others = np.count_nonzero(model.column_spread) - len(widest)
        yield (
            f"{names} hold{'s' * one} {percent(held)} of the variance, so the result says little about the "
            f"other {'variable' if others == 1 else f'{others:,} variables'}. If their units differ, use "
            f"{scale_hint}{f': then {kept(scaled)}' if scaled else ''}."
        )
    if not model.diagnostics.converged:
        yield "The estimate of the gaps did not converge, so every number here may be off."
    if not model.diagnostics.enough_cells:
        yield "Too few cells are observed to estimate the components: their variances may be far too small."


def dominant(model: "Model") -> list[int]:
    """Give the fewest unscaled columns that leave the others far less than their part of the variance.

    A few columns dominate if the others have under a tenth of their part. It takes a thousandth where the
    wide columns are many, or most.
    """
    only_categories = model.preparation and not model.preparation.width
    if model.scaled or model.scaling or only_categories or model.rows.picture_shape is not None:
        return []
    varying = np.count_nonzero(model.column_spread)
    order = np.argsort(-model.spreads, kind="stable")[:varying]
    left = np.cumsum(np.square(model.spreads[order[:0:-1]] / model.total_deviation))[::-1]
    counts = np.arange(1, varying)
    few = counts <= np.clip(varying / 2, 2, _FEW_DOMINANT)
    level = np.select([few, counts <= 0.75 * varying], [0.1, 0.001], 0.0)
    found = counts[left < level * (varying - counts) / varying]
    return [int(at) for at in order[: found[0]]] if len(found) else []
