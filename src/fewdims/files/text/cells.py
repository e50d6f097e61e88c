"""Rows of text as columns of numbers and labels."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.arrays import side_by_side
from fewdims.files.choice import EMPTY, IDENTIFIER, ROW_NAMES, TEXT, ColumnChoice
from fewdims.files.columns import SAMPLE_ROWS, Columns, classify, common_unit, extract, plan_columns
from fewdims.files.names import counted, flag, limit_advice, positional_name
from fewdims.files.sources import FileError, NoRowsError
from fewdims.files.table import Column, Precedent, ReadOptions, Table
from fewdims.files.text.body import Body
from fewdims.files.text.layout import Layout, Row, extent, find_layout, signature
from fewdims.files.text.notation import (
    NO_MEASUREMENT,
    NUMBER,
    TRUTH,
    WORD,
    Notation,
    is_flagged,
    is_number,
    loose_value,
)
from fewdims.files.text.totals import SUMMARY, ColumnSums, RunningSums
from fewdims.files.written import with_spellings
from fewdims.machine.arrays import Numbers

_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\D{1,8}")
_ACCOUNTING = re.compile(r"\(\W?\d[\d.,]*\)|\d[\d.,]*-")
_CURRENCY = re.compile("[$€£¥₹]")
_LONG_KEY = re.compile(r"-?\d{16,}")


@dataclass
class Context:
    """What is known of one file, for reading any part of it."""

    source: str
    layout: Layout
    notation: Notation
    options: ReadOptions
    unfit: dict[int, str] = field(default_factory=dict)
    truths: set[int] = field(default_factory=set)  # columns of TRUE and FALSE
    dressed: set[int] = field(default_factory=set)  # columns whose numbers a plain parser would not read
    units: dict[int, str] = field(default_factory=dict)  # what follows every number of a column
    verbatim: set[int] = field(default_factory=set)  # labels whose text is kept even if it spells a number
    notes: list[str] = field(default_factory=list)

    def name(self, at: int) -> str:
        return self.layout.names[at] if self.layout.names else positional_name(at)

    def new_body(self) -> Body:
        return Body(self.layout, self.notation, self.source)

    def new_totals(self, choice: ColumnChoice) -> RunningSums:
        return RunningSums(self.layout, self.notation, choice.variables)

    def skip_leading_total(self, rows: Sequence[Row], sum_rest: Callable[[], RunningSums]) -> bool:
        """Start the body a row later if the first of `rows` is named as a total, and sums up the rest."""
        layout, filled = self.layout, (row for row in rows[1:] if row.title)
        title = rows[0].title
        if len(rows) < 4 or not SUMMARY.fullmatch(title) or any(row.title == title for row in rows[1:]):
            return False
        self.layout = replace(layout, first=next(filled, rows[-1])._replace(empty_above=0))
        if not sum_rest().are_in(rows[0]):
            self.layout = layout
            return False
        self.notes.append(
            f"Skipped {title!r} in {self.notation.unit} {rows[0].line:,}, which sums up the rows below."
        )
        return True

    def describe(self, table: Table) -> Table:
        """`table` with all that was learned about its file."""
        precedent = Precedent(sep=self.notation.separator or "")
        if self.notation.decimal:
            precedent["decimal"] = self.notation.decimal
        if self.layout.header or self.options.header is False or self.options.header_rows == 0:
            precedent["header"] = list(map(signature, self.layout.header))
        notes = (*self.layout.notes, *self.notes, *self.notation.notes, *table.notes)
        return replace(
            table, notes=notes, column_labels=self.layout.column_labels, reading={"precedent": precedent}
        )


def read_rows(rows: Sequence[Row], options: ReadOptions, source: str, separator: str | None) -> Table:
    """The table in a file or a sheet whose rows are all at hand."""
    context = find_context(rows, options, source, separator)
    body = context.new_body()
    data = body.take(rows_of_body(rows, context.layout)) + body.close()
    columns = CellColumns(data, context)
    table = extract(columns, choice := choose_variables(columns))

    def sum_rest() -> RunningSums:
        rest = context.new_totals(choice)
        rest.add(ColumnSums.of(table.values[1:]))
        return rest

    first = int(context.skip_leading_total(data, sum_rest))
    totals = context.new_totals(choice)
    kept = totals.without_subtotals(data[first:], table.values[first:])
    if last := body.as_data(totals.without_summary(body.summaries)):
        kept += totals.without_subtotals(last, CellColumns(last, context).numbers(choice.variables))
    if kept != data:
        table = extract(columns := CellColumns(kept, context), with_row_names(choice, columns))
    table = totals.without_last_sum(table)
    return context.describe(replace(table, notes=(*table.notes, *body.notes(), *totals.notes())))


def find_context(rows: Sequence[Row], options: ReadOptions, source: str, separator: str | None) -> Context:
    notation = Notation(options, separator)
    if options.skip and not any(row.cells for row in rows):
        raise NoRowsError(f"{source} has nothing below {notation.unit} {options.skip:,}. Skip fewer.")
    context = Context(source, find_layout(rows, notation, options, source), notation, options)
    if options.skip:
        context.notes.append(f"Skipped the first {options.skip:,} of the {notation.unit}s, as asked.")
    return context


def rows_of_body(rows: Sequence[Row], layout: Layout) -> list[Row]:
    return [
        Row(layout.first.line, layout.first.cells),
        *(row for row in rows if row.line > layout.first.line),
    ]


def choose_variables(columns: "CellColumns", look_further: Callable[[], None] | None = None) -> ColumnChoice:
    """Judge each column by these rows. `look_further` surveys the rest of the file for those still empty."""
    context, layout = columns.context, columns.context.layout
    if not len(columns):
        raise NoRowsError(f"{context.source} has a header but no rows of data.")
    columns.settle([at for at in layout.numeric if at < layout.width])
    columns.survey(range(layout.width))
    if look_further is not None and EMPTY in context.unfit.values():
        look_further()
    context.verbatim.update(at for at, why in classify(columns).items() if why in (IDENTIFIER, ROW_NAMES))
    choice = plan_columns(columns, context.options)
    margins = {context.name(at) for at in layout.unnamed if context.unfit.get(at) == EMPTY}
    return replace(
        choice,
        set_aside={name: why for name, why in choice.set_aside.items() if name not in margins},
        header=tuple(name for name in choice.header if name not in margins),
    )


def with_row_names(choice: ColumnChoice, columns: "CellColumns") -> ColumnChoice:
    """Look for the names again once subtotals are gone, since their titles repeat."""
    return replace(choice, naming=plan_columns(columns, columns.context.options).naming)


def _are_categories(numbers: list[str], words: list[str], n_numbers: int, n_words: int) -> bool:
    """Whether a column that mixes these is a label, rather than a variable with strays that need mending."""
    if len(words) > 20 and (10 * n_words > n_numbers or 5 * len(words) > len(numbers)):
        return True
    if n_words > n_numbers and len(words) > len(numbers):
        return True
    if any(map(NO_MEASUREMENT.match, words)):
        return False
    few_levels = len(numbers) <= 10 < n_numbers and all(map(str.isdecimal, numbers))
    padded = any(number.isdecimal() and number[0] == "0" and len(number) > 2 for number in numbers)
    return padded or (len(numbers) == 1 and n_words > 5) or (few_levels and n_words > n_numbers)


class TextColumns(Columns):
    """Columns whose cells are text."""

    def __init__(self, context: Context) -> None:
        self.context, self.names, self.n_columns = context, context.layout.names, context.layout.width

    @abstractmethod
    def text(self, at: int) -> Column:
        """One column's cells, as they are written."""

    def unfit(self) -> dict[int, str]:
        return dict(self.context.unfit)

    def with_limits(self, spellings: Sequence[str]) -> Columns:
        return self  # the notation knows them

    def count_halved(self, positions: Sequence[int]) -> None:
        if self.context.options.limit_spellings:
            texts = Counter(cell for at in positions for cell in self.text(at).tolist())
            limit = self.context.notation.below_limit
            self.halved += sum(count for cell, count in texts.items() if (limit(cell) or 0) > 0)

    def parsed(self, at: int) -> Numbers | int:
        """A column as numbers, or the position of its first cell that is none."""
        cells = self.text(at)
        if unit := self.context.units.get(at):
            cells = np.array([cell.strip().removesuffix(unit) for cell in cells], dtype=object)
        numbers = self.context.notation.parse(cells, truth=at in self.context.truths)
        return numbers if isinstance(numbers, int) else self.without_gap_values(numbers)

    def without_gap_values(self, numbers: Numbers) -> Numbers:
        values = self.context.notation.gap_values
        return np.where(np.isin(numbers, values), np.nan, numbers) if values else numbers

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        texts = list(map(str.strip, self.text(at)[rows].tolist()))
        is_text = at in self.context.unfit or at in self.context.verbatim
        if is_text or any(map(_LONG_KEY.fullmatch, texts)) or isinstance(numbers := self.parsed(at), int):
            return np.array([text or None for text in texts] if "" in texts else texts, dtype=object)
        if self.context.notation.decimal == ",":  # the output has decimal points
            texts = [text if "." in text else text.replace(",", ".") for text in texts]
        return with_spellings(numbers[rows], texts)

    def sample(self, at: int) -> list[float]:
        cells = [cell for cell in map(str.strip, self.text(at)[:SAMPLE_ROWS]) if is_number(cell)]
        values = (int(cell[:100]) if _LONG_KEY.fullmatch(cell) else loose_value(cell) for cell in cells)
        return [value for value in values if abs(value) != np.inf]


class CellColumns(TextColumns):
    """Some rows of data, cell by cell."""

    def __init__(self, rows: Sequence[Row], context: Context) -> None:
        super().__init__(context)
        self._lines = [row.line for row in rows]
        self._cells = np.empty((len(rows), self.n_columns), dtype=object)
        for at, row in enumerate(rows):
            self._cells[at] = row.cells if len(row.cells) == self.n_columns else self._fitted(row)

    def __len__(self) -> int:
        return len(self._lines)

    def _fitted(self, row: Row) -> list[str]:
        """A row of another length, where no number can have moved to another column."""
        cells, width, context = row.cells, self.n_columns, self.context
        count = extent(cells) if len(cells) > width else len(cells)
        if len(cells) > width:
            fits, remedy = count <= width, "Put quotes round text that holds the separator."
            if sum(map(bool, cells)) == width and context.notation.separator == "\t":
                remedy = f"If several tabs in a row are one separator, use {flag('sep', 'space')}."
        else:
            numbers = (cells[at] for at in context.layout.numeric if at < count)
            fits = count > max(context.layout.numeric, default=0) or NUMBER not in map(
                context.notation.shape, numbers
            )
            remedy = "Leave a gap as an empty cell or NA."
        if not fits:
            raise FileError(
                f"{self._place(row.line)}: {counted(count, 'cell')}, where the table has {width:,} columns. "
                f"{remedy} If the table was misjudged, use {flag('sep')} or {flag('skip')}."
            )
        return (cells + [""] * width)[:width]

    def _place(self, line: int) -> str:
        return f"{self.context.source}, {self.context.notation.unit} {line:,}"

    def text(self, at: int) -> Column:
        return self._cells[:, at]

    def survey(self, positions: Sequence[int]) -> None:
        """Record in the context what these columns hold."""
        all_plain = self._are_plain(self._cells[:, positions])
        for at in positions if len(self) else ():
            self.context.unfit.pop(at, None)
            if (
                not all_plain
                and not self._are_plain(self._cells[:, at : at + 1])
                and (kind := self._kind(at))
            ):
                self.context.unfit[at] = kind

    def _are_plain(self, cells: Column) -> bool:
        # Python reads 1_2 as twelve.
        numbers = self.context.notation.plain(cells) if cells.size and "_" not in "".join(cells[0]) else None
        return numbers is not None and bool((np.abs(numbers) < 2**53).all())

    def _kind(self, at: int) -> str | None:
        context, cells = self.context, self.text(at).tolist()
        shapes = {cell: context.notation.shape(cell) for cell in set(cells)}
        shapes |= {
            cell: NUMBER
            for cell in shapes
            if shapes[cell] == WORD and _ACCOUNTING.fullmatch(cell) and "." in cell
        }
        numbers = [cell.strip() for cell, shape in shapes.items() if shape == NUMBER]
        words = [cell.strip() for cell, shape in shapes.items() if shape == WORD]
        if not numbers:
            self._note_units(at, words)
            return TEXT if words else EMPTY
        if all(map(is_flagged, numbers)) and (at == 0 or len(numbers) <= 5 < len(cells)):
            return TEXT  # such as "7 d" and "14 d"
        if (
            len(signs := set(_CURRENCY.findall("".join(numbers)))) > 1
            and not context.options.before_transposing
        ):
            context.notes.append(
                f"Column {context.name(at)!r} mixes the currencies {' '.join(sorted(signs))}, "
                "and was taken as a label."
            )
            return TEXT
        if self._has_units_like_flags(at, numbers):
            self._note_units(at, numbers)
            return TEXT
        n_numbers, n_words = (sum(shapes[cell] == shape for cell in cells) for shape in (NUMBER, WORD))
        if words and _are_categories(numbers, words, n_numbers, n_words):
            if 5 * n_numbers >= n_words and not context.options.before_transposing:
                context.notes.append(
                    f"Column {context.name(at)!r} mixes numbers with text such as {min(words)[:40]!r}, "
                    "and was taken as a label."
                )
            return TEXT
        if all(cell.casefold() in TRUTH for cell in numbers):
            context.truths.add(at)
        plain = re.compile(
            rf"[-+]?\d{{0,15}}([{context.notation.decimal or '.'}]\d*)?([eE][-+]?\d+)?", re.ASCII
        )
        if not all(map(plain.fullmatch, numbers)):
            context.dressed.add(at)
        return None

    def _has_units_like_flags(self, at: int, numbers: list[str]) -> bool:
        """As in "40 s" and "3 d": every number has a letter, they differ, and no other column has flags."""
        if not all(number[-1].isalpha() and is_flagged(number) for number in numbers):
            return False
        others = np.delete(self._cells, at, axis=1).flat
        return len({number[-1] for number in numbers}) > 1 and not any(
            map(is_flagged, map(str.strip, others))
        )

    def _note_units(self, at: int, words: list[str]) -> None:
        """Numbers with one unit can be a variable. With several, such as g and kg, they cannot."""
        context = self.context
        if unit := common_unit(words):
            context.units[at] = unit
            context.dressed.add(at)
        elif at and len(words) > 5 and all(map(_WITH_UNIT.fullmatch, words)):
            context.notes.append(
                f"Column {context.name(at)!r} holds numbers with text, such as {min(words)!r}, and was "
                "taken as a label. If that is a unit, move it to the header."
            )

    def settle(self, positions: Sequence[int]) -> None:
        if self.context.notation.decimal is None:
            self.context.notation.settle(self._cells[:, positions], self.context.source)

    def numbers(self, positions: Sequence[int]) -> Numbers:
        self.settle(positions)
        matrix = self.context.notation.plain(self._cells[:, positions])
        if matrix is not None and not (np.abs(matrix) >= 2**53).any():
            return self.without_gap_values(matrix)
        columns = [self.parsed(at) for at in positions]
        strays = [(row, at) for row, at in zip(columns, positions, strict=True) if isinstance(row, int)]
        if strays:
            raise self._stray(*min(strays))
        self.count_halved(positions)
        return side_by_side([column for column in columns if not isinstance(column, int)])

    def _stray(self, row: int, at: int) -> FewdimsError:
        context, cell = self.context, self._cells[row, at].strip()
        fault = "is not a number"
        remedy = f"Correct it, declare it a gap with {flag('na')}, or leave the column out with --exclude."
        if context.notation.value(cell) is not None:
            fault, remedy = "stands among percentages", "Write % after all of them, or after none."
        elif advice := limit_advice(cell):
            remedy = advice
        elif is_number(cell):
            remedy = f"The decimal mark is {context.notation.decimal!r}; {flag('decimal')} sets it."
        elif _ACCOUNTING.fullmatch(cell):
            remedy = "If it is negative, write it with a minus sign in front."
        elif self._lines[row] - context.layout.first.line < 5:
            remedy += f" If the data starts further down, use {flag('skip')} or {flag('header_rows')}."
        return FileError(
            f"{self._place(self._lines[row])}, column {context.name(at)!r}: {cell[:60]!r} {fault}. {remedy}"
        )
