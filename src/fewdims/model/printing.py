"""The printed summary of a model."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fewdims.io.names import positional_name

if TYPE_CHECKING:
    from fewdims.model.model import Model

_WIDTH = 100
_TABLE_ROWS = 12
_EXPLAINED = 5


def printable(text: str) -> str:
    """Users' text with whatever a terminal would act on spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def describe(model: "Model", scale_hint: str) -> str:
    sections = [_header(model), _variance_table(model), _heaviest(model), _notes(model, scale_hint)]
    return "\n\n".join(text for section in sections if (text := "\n".join(section)))


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _name(model: "Model", column: int) -> str:
    name = positional_name(column) if model.feature_names is None else model.feature_names[column]
    return name if len(name) <= 40 else f"{name[:39]}…"


def _some(items: Sequence[str], count: int) -> str:
    return ", ".join(items) + (f" and {count - len(items):,} more" if count > len(items) else "")


def _header(model: "Model") -> Iterator[str]:
    steps = ["centred" if model.centered else "not centred", "scaled" if model.scaled else "not scaled"]
    if model.whiten:
        steps.append("whitened")
    if model.total_weight != model.n_samples:
        steps.append(f"weights adding up to {model.total_weight:,.6g}")
    yield f"PCA of {model.n_samples:,} rows × {model.n_features:,} variables ({', '.join(steps)})"
    if model.feature_names is not None:
        shown = range(model.n_features if model.n_features <= 30 else 12)
        yield _wrapped(f"Variables: {_some([_name(model, at) for at in shown], model.n_features)}")
    if aside := model.diagnostics.set_aside:
        reasons = [f"{name[:40]} ({why})" for name, why in list(aside.items())[:12]]
        yield _wrapped(f"Set aside: {_some(reasons, len(aside))}")


def _variance_table(model: "Model") -> Iterator[str]:
    count, shares = model.n_components, model.shares
    kept = f"{count:,} component{' keeps' if count == 1 else 's keep'} {shares.sum():.1%} of the variance."
    yield _wrapped(f"{kept} {model.choice or ''}")
    if not count:
        return
    yield f"\n{'':8}{'variance':>12}{'share':>9}{'cumulative':>12}"
    cumulative = np.cumsum(shares)
    for at in range(count) if count <= _TABLE_ROWS else [*range(_TABLE_ROWS - 2), count - 1]:
        if at == count - 1 and count > _TABLE_ROWS:
            yield "  ..."
        variance = float(model.deviations[at]) * float(model.deviations[at])
        bar = "█" * round(30 * shares[at])
        yield f"  {f'PC{at + 1}':6}{variance:12.5g}{shares[at]:9.1%}{cumulative[at]:12.1%}  {bar}".rstrip()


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


def _notes(model: "Model", scale_hint: str) -> Iterator[str]:
    diagnostics = model.diagnostics
    for note in (*dominance(model, scale_hint), *diagnostics.notes):
        yield _wrapped(f"Note: {note}")
    passes = f"{diagnostics.passes:,} pass{'' if diagnostics.passes == 1 else 'es'} over the data"
    error = f"estimated relative error {diagnostics.estimated_error:.0e}"
    yield _wrapped(f"Solver: {diagnostics.solver}; {passes}; {error}. {diagnostics.reason}")


def dominance(model: "Model", scale_hint: str) -> Iterator[str]:
    """A sentence, if one or two unscaled columns hold nearly all the variance."""
    if model.scaled:
        return
    shares = np.square(model.column_spread / model.total_deviation)
    order, varying = np.argsort(-shares, kind="stable"), np.count_nonzero(model.column_spread)
    for count in (1, 2):
        held = shares[order[:count]].sum()
        if varying > count and held > max(0.9, 1 - 0.1 * (varying - count) / varying):
            names = " and ".join(repr(_name(model, at)) for at in order[:count])
            yield (
                f"{names} hold{'s' * (count == 1)} {min(held, 0.999):.1%} of the variance, so the result "
                f"says little about the other variables. If their units differ, use {scale_hint}."
            )
            return
