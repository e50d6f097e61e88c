"""Which columns of a table are its variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files.dates import DateOrder
from fewdims.files.names import NameIndex, flag, listing, positional_name
from fewdims.files.table import ReadOptions, Table

# Why a column is not a variable, as the summary prints it.
TEXT = "text"
DATES = "dates or times"
IDENTIFIER = "identifier"
ROW_NAMES = "row names"
EMPTY = "empty"
HEADER_ROW = "header row"  # of a table that was then transposed
EXCLUDED = "excluded"
NOT_CHOSEN = "not among the chosen columns"
NOT_IN_MODEL = "not in the model"
WEIGHTS = "row weights"
CATEGORIES = "categories"  # these two take part once their words have become numbers
LEVELS = "ordered levels"


@dataclass(frozen=True)
class ColumnChoice:
    """The part that each column plays, by position."""

    variables: list[int]
    names: tuple[str, ...] | None
    weights: int | None
    labels: dict[str, int]
    set_aside: dict[str, str]
    header: tuple[str, ...]
    naming: str | None = None  # the label that names the rows
    dates: Mapping[int, DateOrder] = field(default_factory=dict)  # the labels that are dates written as text
    notes: tuple[str, ...] = ()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the labels that are `LEVELS`
    below_limit: Sequence[str] = ()

    def outline(self, values: object) -> Table:
        """`values`, which are the chosen variables, as a table without labels."""
        data = as_data(values)
        return Table(
            data,
            self.names,
            set_aside=self.set_aside,
            notes=self.notes,
            header=self.header,
            levels=self.levels,
        )


def selects(options: ReadOptions) -> bool:
    """Whether the options ask for certain columns, a model's aside."""
    given = options.columns, options.exclude, options.weights, options.categorical
    return any(each is not None for each in given)


def choose_columns(
    names: Sequence[str] | None, n_columns: int, unfit: Mapping[int, str], options: ReadOptions
) -> ColumnChoice:
    """Apply `columns`, `categorical`, `exclude`, `weights` and `expect`.

    `names` must be unique. `unfit` gives, by position, why a column is no variable unless it is asked for:
    `TEXT`, `DATES`, `IDENTIFIER`, `ROW_NAMES` or `EMPTY`. The caller turns those asked for into numbers.
    """
    titles = names if names is not None else [positional_name(index) for index in range(n_columns)]
    index = NameIndex(titles)
    reasons = dict(unfit)
    asked = None if options.columns is None else index.select(options.columns, "columns")
    if asked is not None:
        reasons = {at: TEXT if why == LEVELS else why for at, why in unfit.items()}
        reasons = {at: reasons.get(at, NOT_CHOSEN) for at in range(n_columns)}
        for at in asked:
            del reasons[at]
        reasons |= {at: unfit[at] for at in asked if unfit.get(at) in (EMPTY, LEVELS)}
    if options.categorical is not None:
        passed_over = (ROW_NAMES, EMPTY) if options.expect is None else ()  # by a pattern or a range
        named = index.select(options.categorical, "categorical")
        reasons |= {at: CATEGORIES for at in named if unfit.get(at) not in passed_over}
    if options.exclude is not None and options.before_transposing:
        found = (index.find(item) for item in index.split(options.exclude) if isinstance(item, str))
        reasons = dict.fromkeys((at for at in found if at is not None), EXCLUDED) | reasons
    elif options.exclude is not None:
        reasons |= dict.fromkeys(index.select(options.exclude, "exclude"), EXCLUDED)
    weights = None
    if options.weights is not None:
        weights, *others = index.select(options.weights, "weights")
        if others:
            raise FewdimsError(f"weights: {options.weights!r} stands for several columns. Name one.")
        reasons[weights] = WEIGHTS
    variables = [at for at in (range(n_columns) if asked is None else asked) if at not in reasons]

    expect = options.expect
    if expect is not None and (names is not None or _by_positional_name(expect, index, variables)):
        variables = _expected(expect, index)
        reasons = {at: reasons.get(at, NOT_IN_MODEL) for at in set(range(n_columns)).difference(variables)}
        chosen: tuple[str, ...] | None = tuple(expect)
    elif names is None and (expect is not None or set(reasons.values()) <= {TEXT, DATES}) and asked is None:
        chosen = None
    else:
        # Unnamed columns are named once some are left out, so that a model finds the same ones again.
        chosen = tuple(titles[at] for at in variables)
    set_aside = {titles[at]: reasons[at] for at in sorted(reasons)}
    if not variables and {CATEGORIES, LEVELS}.isdisjoint(reasons.values()):
        why = ", ".join(f"{name[:40]!r} ({reason})" for name, reason in list(set_aside.items())[:6])
        advice = f" {using_words()}" if TEXT in reasons.values() else ""
        raise FewdimsError(
            f"No column of numbers is left to use{f'. Set aside: {why}' if why else ''}.{advice}"
        )
    labels = {titles[at]: at for at in sorted(reasons) if reasons[at] != EMPTY}
    return ColumnChoice(variables, chosen, weights, labels, set_aside, tuple(titles))


def using_words() -> str:
    return (
        f"To use columns of words, name them with {flag('categorical')} or, if they are answers on a scale, "
        f"list its words in order with {flag('levels')}."
    )


def _by_positional_name(expect: Sequence[str], index: NameIndex, variables: Sequence[int]) -> bool:
    return len(variables) != len(expect) and all(index.find(name) is not None for name in expect)


def _expected(expect: Sequence[str], index: NameIndex) -> list[int]:
    found: dict[int, str] = {}
    for name in expect:
        at = index.find(name)
        if at is not None and (at not in found or index.names[at] == name):
            found[at] = name
    position = {name: at for at, name in found.items()}
    if absent := [name for name in expect if name not in position]:
        raise FewdimsError(
            f"The data lacks {len(absent):,} of the model's {len(expect):,} columns: {listing(absent)}. "
            f"It has {listing(index.names)}."
        )
    return [position[name] for name in expect]
