"""Learning a preparation from the training rows: their categories, median total, variances and bounds."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fewdims.data import Block, Data
from fewdims.data.cells import dense
from fewdims.data.protocol import TileFormat
from fewdims.errors import FewdimsError
from fewdims.files import Table, chunks
from fewdims.files.choice import CATEGORIES
from fewdims.files.chunking import gather
from fewdims.files.names import NameIndex, counted, listing, natural_key, positional_name
from fewdims.files.text.notation import is_number, loose_value
from fewdims.fitting.options import Options
from fewdims.linalg.moments import Moments, measure
from fewdims.linalg.operator import Operator
from fewdims.machine.arrays import Floats
from fewdims.missing.observed import survey
from fewdims.preparation import Preparation
from fewdims.preparation.steps import BelowLimit, Clip, Step, Top, Total
from fewdims.preparation.words import MOST_CATEGORIES, Answers, by_number

_FEW_CATEGORIES = 20  # allowed however few the rows are


@np.errstate(all="ignore")
def prepared(table: Table, options: Options) -> tuple[Table, Options]:
    """The table of variables, and the options with what the rows have settled. Done once only."""
    categorical = [name for name, why in table.set_aside.items() if why == CATEGORIES]
    if isinstance(table.preparation, Preparation):
        return table, replace(options, preparation=table.preparation)
    limits = list(table.reading.get("below_limit", ()))
    if not (options.prepares or categorical or table.levels or limits):
        return table, options
    if (options.learns or categorical or limits) and not table.data.repeatable:
        table = gather(table, on_disk=True)
    chain, answers = _with_words(table, categorical, options)
    table = replace(table, notes=(*table.notes, *_alike_codes(chain)))
    streamed = table.data.streamed
    so_far = chain.apply(table) if streamed else chain.holding(table, chain.encoded(table, 0, answers))

    def add(step: Step) -> None:
        nonlocal chain, so_far
        chain = replace(chain, steps=(*chain.steps, step))
        last = len(chain.steps) - 1
        so_far = chain.apply(table) if streamed else replace(table, data=chain.stepped(so_far.data, 0, last))

    if not chain.width and (options.steps or options.top or options.clip):
        raise FewdimsError("prepare, top and clip act on numbers, and all the columns here are categories.")
    if limits and chain.width:
        censoring, note = _below_limit(replace(so_far, halved=table.halved), chain.width, limits)
        table = replace(table, notes=(*table.notes, note))
        add(censoring)
    for step in options.steps:
        add(Total(_median_total(so_far.weighted(), chain.width)) if isinstance(step, Total) else step)
    cuts, scales = options.top is not None and options.top < chain.width, None
    if cuts or options.clip:
        scaling = replace(options.scaling, n_indicators=chain.n_indicators)
        columns = Operator(None, _column_moments(so_far.weighted(), chain, options.missing), scaling)
        if cuts:
            add(_most_varying(columns, chain.width, options.top or 0))
        if options.clip:
            scales = np.ones(chain.width) if columns.scales is None else columns.scales[: chain.width]
            mean, reach = columns.standardizer.mean[chain.kept], options.clip * scales[chain.kept]
            add(Clip(options.clip, mean - reach, mean + reach))
    weights = None if options.column_weights is None else _column_weights(options.column_weights, chain)
    divisors = scales[chain.kept] if scales is not None and options.scale else None
    chain = replace(chain, weights=weights, divisors=divisors)
    return chain.holding(table, so_far.data), replace(options, preparation=chain)


def _with_words(
    table: Table, categorical: list[str], options: Options
) -> tuple[Preparation, dict[str, Answers] | None]:
    """The chain without steps; and the answers, if the table is at hand whole."""
    names = table.names
    if table.levels:
        order = {name: at for at, name in enumerate(table.header)}
        names = tuple(sorted([*(names or ()), *table.levels], key=lambda name: order.get(name, len(order))))
    width, unknown = table.n_columns + len(table.levels), dict.fromkeys(categorical, ())
    chain = Preparation(names, width, dict(table.levels), unknown, drops_gaps=options.missing == "drop")
    if not categorical:
        return chain, None
    seen: dict[str, set[str]] = {name: set() for name in categorical}
    answers, rows = None, 0
    for part in chunks(table, labels=True) if table.data.streamed else [table]:
        answers = chain.answers(replace(part, reading=table.reading))
        rows += part.data.n_rows or 0
        for name, words in seen.items():
            words.update(filter(None, answers[name].texts))
            if len(words) > MOST_CATEGORIES:
                raise _too_many(name, MOST_CATEGORIES)
    for name, words in seen.items():
        if len(words) > (most := max(_FEW_CATEGORIES, rows // 2)):
            raise _too_many(name, most)
    if empty := [name for name, words in seen.items() if not words]:
        raise FewdimsError(f"categorical: {listing(empty)} holds nothing but gaps. Leave it out.")
    categories = {
        name: tuple(sorted(words, key=lambda word: (natural_key(word), word))) for name, words in seen.items()
    }
    return replace(chain, categories=categories), answers


def _alike_codes(chain: Preparation) -> Iterator[str]:
    for name, words in chain.categories.items():
        if alike := next((each for each in by_number(words).values() if len(each) > 1), None):
            yield (
                f"In column {name!r}, {listing(alike)} are different categories. "
                "If they are one, spell them alike."
            )


def _too_many(name: str, most: int) -> FewdimsError:
    return FewdimsError(
        f"categorical: {name!r} has more than {most:,} different values, so it names or measures rows, and "
        "does not group them. Leave it out."
    )


def _below_limit(table: Table, width: int, spellings: list[str]) -> tuple[BelowLimit, str]:
    """The step, and a note that counts the cells."""
    step = BelowLimit(tuple(loose_value(each) for each in spellings if is_number(each)), np.zeros(width))
    least, marked, halved = np.full(width, np.inf), 0, 0 if table.data.streamed else table.halved
    for chunk in chunks(table):
        cells = dense(chunk.values)[:, :width].astype(table.data.precision.dtype, copy=False)
        below = step.marked(cells)
        measured = (cells > 0) & ~below
        if chunk.weights is not None:
            measured &= chunk.weights[:, None] > 0
        least = np.minimum(least, cells.min(axis=0, where=measured, initial=np.inf))
        marked, halved = marked + int(below.sum()), halved + chunk.halved
    found = [
        f"{counted(marked, 'cell')} of {listing(spellings)} as half the least value of the column"
    ] * bool(marked)
    found += [f"{counted(halved, 'cell')} with a stated limit as half that limit"] * bool(halved)
    note = f"Below a limit of detection: read {', and '.join(found) or 'no such cell'}."
    return replace(step, halves=np.where(least < np.inf, least / 2, np.nan)), note


def _median_total(data: Data, width: int) -> float:
    """Whole weights give the median of repeated rows. Rows that cannot be rescaled are refused later."""
    ones = (np.arange(data.n_columns) < width)[None, :].astype(data.precision.dtype)

    def of_block(block: Block) -> list[Floats]:
        if block.n_columns > width:  # a gap among the indicators must not spoil the total
            totals = np.concatenate([rows.values[:, :width].sum(axis=1) for rows in block.stored_runs()])
        else:
            form = TileFormat(block.precision)
            operand, bias = (block.backend.put(each, form.dtype) for each in (ones.T, np.zeros(1)))
            totals = block.backend.get(block.times(form, operand, bias))[:, 0]
        return [np.array([totals, np.ones(len(totals)) if block.weights is None else block.weights], float)]

    parts: list[Floats] = data.reduce(of_block, operator.add)
    totals, weights = np.hstack(parts)
    usable = np.isfinite(totals) & (totals > 0) & (weights > 0)
    totals, weights = totals[usable], weights[usable]
    if not len(totals):
        return 1.0
    if weights.min() == weights.max():
        return float(np.median(totals))
    order = np.argsort(totals)
    running = np.cumsum(weights[order])
    middle = np.searchsorted(running, running[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(totals[order][middle].mean())


def _column_moments(data: Data, chain: Preparation, missing: str) -> Moments:
    """Of the columns as the fit will have them: for gaps that it estimates, those of the observed cells."""
    if (moments := measure(data, products=False)) is not None:
        return moments
    found = survey(data, "drop", full=False)[0]
    found.locations.check(chain.variable_names, missing == "error")
    if missing == "drop" and found.complete.count > 1:
        return found.complete
    observed = found.observed
    if missing == "mean":
        return observed.moments
    shares = np.where(observed.cells > 0, observed.weight / observed.moments.weight, 1)
    return replace(observed.moments, scatter=observed.moments.scatter / shares)


def _most_varying(columns: Operator, width: int, count: int) -> Top:
    """Spreads are compared to nine digits, so that rounding breaks no tie: the earlier column wins."""
    digits, exponents = np.frexp(columns.moments.spread[:width])
    kept = np.argsort(-np.ldexp(digits.round(9), exponents), kind="stable")[:count]
    return Top(tuple(np.sort(kept).tolist()), columns.moments.mean[:width])


def _column_weights(given: Mapping[str, float] | tuple[float, ...], chain: Preparation) -> Floats:
    """One for each variable. Given in order, those of the categorical columns come last."""
    names = [*(chain.names or map(positional_name, range(chain.width))), *chain.categories]
    if isinstance(given, Mapping):
        index, weights = NameIndex(names), np.ones(len(names))
        for name, weight in given.items():
            weights[index.select(name, "column_weights")] = weight
    elif len(given) == len(names):
        weights = np.array(given)
    else:
        raise FewdimsError(
            f"column_weights has {len(given):,} entries, but there are {len(names):,} columns: "
            f"{listing(names)}. Give one for each, or give them by name."
        )
    sizes = [len(words) for words in chain.categories.values()]
    weights = np.concatenate([weights[chain.kept], np.repeat(weights[chain.width :], sizes)])
    if not weights.any():
        raise FewdimsError("column_weights are all 0, which leaves nothing to fit.")
    return weights
