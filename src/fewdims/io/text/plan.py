"""From the first rows of a file to the choice of its variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fewdims.errors import FewdimsError
from fewdims.io.choice import EMPTY, Choice, choose_columns
from fewdims.io.columns import Columns, classify, extract, row_name_column
from fewdims.io.table import ReadOptions, Table
from fewdims.io.text.cells import CellColumns, Context
from fewdims.io.text.layout import Row, find_layout
from fewdims.io.text.notation import Notation


@dataclass(frozen=True)
class Plan:
    context: Context
    choice: Choice
    naming: str | None

    def table(self, columns: Columns, *, labels: bool = True) -> Table:
        return extract(columns, self.choice, self.naming, labels=labels)

    def describe(self, table: Table) -> Table:
        notes = (*self.context.layout.notes, *self.context.notation.notes, *self.context.notes)
        return replace(table, names=self.choice.names, set_aside=self.choice.set_aside, notes=notes)


def plan_table(
    rows: Sequence[Row],
    options: ReadOptions,
    source: str,
    separator: str | None,
    look_further: Callable[[Context], None] | None = None,
) -> tuple[Plan, CellColumns]:
    """Plan from `rows`, which are the whole file unless `look_further` can survey its still empty columns."""
    notation = Notation(options, separator)
    layout = find_layout(rows, notation, options.header, source)
    context = Context(source, layout, notation, "line" if separator else "row")
    whole = look_further is None
    columns = CellColumns(rows[layout.start :], context, last=whole, whole=whole)
    if not len(columns):
        raise FewdimsError(f"{source} has a header but no rows of data.")
    columns.settle([at for at in layout.numeric if at < layout.width])
    columns.survey(range(layout.width))
    if look_further is not None and EMPTY in context.unfit.values():
        look_further(context)
    unfit = classify(columns)
    context.verbatim.update(unfit)
    choice = choose_columns(layout.names, layout.width, unfit, options)
    margins = {context.name(at) for at in layout.unnamed if unfit.get(at) == EMPTY}
    choice = replace(
        choice, set_aside={name: why for name, why in choice.set_aside.items() if name not in margins}
    )
    return Plan(context, choice, row_name_column(columns, choice, unfit)), columns
