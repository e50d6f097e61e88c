"""Columns of words as numbers: ordered levels as 1, 2, 3, and categories as indicators."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fewdims.data.derived import Slices
from fewdims.errors import FewdimsError
from fewdims.files.names import are_letter_codes, as_text, listing
from fewdims.files.table import Column
from fewdims.files.text.notation import GAPS
from fewdims.files.written import as_codes
from fewdims.machine.arrays import Floats, Numbers, Positions

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Vocabulary = Mapping[str, tuple[str, ...]]  # the words of each column

MOST_CATEGORIES = 1000
_GAPS = GAPS - {"none", "nil", "missing"}  # which are answers too
_MINUSES = {"-", "--", "---", "–"}  # answers where "+" is one
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def by_number(words: Sequence[str]) -> dict[Decimal, list[str]]:
    """The words that spell each number."""
    found: dict[Decimal, list[str]] = {}
    for word in filter(_DECIMAL.fullmatch, words):
        found.setdefault(Decimal(word), []).append(word)
    return found


@dataclass(frozen=True)
class Answers:
    """One column: its different texts, and which of them each row has."""

    name: str
    texts: list[str]  # "" for a gap
    codes: Positions
    values: Column  # that the texts spell

    @classmethod
    def of(cls, name: str, column: Column, gaps: Sequence[str], words: Sequence[str] = ()) -> "Answers":
        """`gaps` are the caller's own spellings of one. None of the known `words` is taken for a gap."""
        import pandas as pd

        codes, values = pd.factorize(as_codes(column))
        texts = [as_text(int(each) if isinstance(each, bool | np.bool_) else each).strip() for each in values]
        usual = _GAPS - _MINUSES if "+" in (*texts, *words) else _GAPS
        others = {text for text in texts if text.casefold() not in usual}
        if "NA" in texts and not words and "NA" not in gaps and are_letter_codes(others):
            if "none" in gaps:
                usual = usual - {"na"}
            elif others:
                raise FewdimsError(
                    f"In column {name!r}, NA stands beside codes such as {min(others)}. If it is a gap, use "
                    "--na NA (na='NA' in Python). If it is a code, use --na none."
                )
        blank = usual.union(map(str.casefold, gaps)).difference(map(str.casefold, words))
        return cls(name, ["" if text.casefold() in blank else text for text in texts] + [""], codes, values)

    def ranks(self, levels: Sequence[str], first_row: int) -> Floats:
        """1 for the first level, and so on, whatever the case of the letters."""
        known = {level.casefold(): rank for rank, level in enumerate(levels, 1)}
        known |= {level: rank for rank, level in enumerate(levels, 1)}
        each = [known.get(text, known.get(text.casefold(), 0)) if text else np.nan for text in self.texts]
        ranks = np.array(each, float)[self.codes]
        if 0 in each:
            row = int((ranks == 0).argmax())
            raise FewdimsError(
                f"Row {first_row + row + 1:,}, column {self.name!r}, holds "
                f"{self.texts[self.codes[row]][:60]!r}, which is none of the levels {listing(levels)}. "
                "Add it to them, or declare it a gap with --na (na= in Python)."
            )
        return ranks

    def filled(self, words: Sequence[str], places: Floats) -> Column | None:
        """The column with, in each gap, the word at that row's place; None if it has no gap."""
        gaps = np.array([not text for text in self.texts])[self.codes] & ~np.isnan(places)
        if not gaps.any():
            return None
        own = dict(zip(self.texts, self.values, strict=False))  # a code stays a number
        column = np.array([*self.values, None], object)[self.codes]
        column[gaps] = np.array([own.get(word, word) for word in words], object)[places[gaps].astype(int)]
        return column.astype(float) if self.values.dtype.kind == "f" else column

    def _respelled(self, categories: Sequence[str]) -> dict[str, str]:
        """The categories of codes that have lost or gained zeros, as in a data frame or a spreadsheet."""
        spellings = by_number(categories)
        found: dict[str, str] = {}
        for number, texts in by_number(self.texts).items():
            words = spellings.get(number, [])
            if len(words) == 1:
                found |= {text: words[0] for text in texts if text != words[0]}
        if found:
            text, word = min(found.items())
            warnings.warn(
                f"In column {self.name!r}, {listing(sorted(found))} was not seen in training, and was taken "
                f"for the same number there: {text!r} for {word!r}.",
                stacklevel=2,
            )
        return found

    def positions(self, categories: Sequence[str]) -> NDArray[np.int16]:
        """Each row's place among the categories; −1 for a gap, and for one that is not among them."""
        known = {category: at for at, category in enumerate(categories)}
        known |= {text: known[word] for text, word in self._respelled(categories).items()}
        if unseen := sorted({text for text in self.texts if text and text not in known}):
            warnings.warn(
                f"Not seen in training, and taken for a gap in column {self.name!r}: {listing(unseen)}.",
                stacklevel=2,
            )
        return np.array([known.get(text, -1) for text in self.texts], np.int16)[self.codes]


class Indicators:
    """Adds a column of ones and zeros for each category. A gap is one in all the columns of its kind."""

    def __init__(self, answers: Sequence[Answers], categories: Vocabulary) -> None:
        sizes = [len(categories[each.name]) for each in answers]
        self._positions = np.array([each.positions(categories[each.name]) for each in answers])
        self._owner = np.repeat(np.arange(len(sizes)), sizes)
        self._own = np.concatenate([np.arange(size, dtype=np.int16) for size in sizes])[:, None]
        self._gappy = bool(self._positions.min(initial=0) < 0)

    def _beside(self, cells: "Slices | csr_array", first_row: int | None) -> Slices:
        """The indicators of one block's rows."""
        assert first_row is not None
        of_block, dtype = self._positions[:, first_row : first_row + cells.shape[0]], cells.dtype

        def tile(rows: slice, columns: slice) -> Numbers:
            positions = of_block[self._owner[columns], rows]
            ones = (positions == self._own[columns]).astype(dtype)
            if self._gappy:
                ones[positions < 0] = np.nan
            return np.asarray(ones.T)

        return Slices((cells.shape[0], len(self._owner)), dtype, tile)

    def dense(self, cells: Slices, first_row: int | None) -> Slices:
        return cells.beside(self._beside(cells, first_row))

    def sparse(self, cells: "csr_array", first_row: int | None) -> "csr_array":
        from scipy.sparse import csr_array, hstack, vstack

        ones, step = self._beside(cells, first_row), max(1, 2**20 // len(self._owner))
        runs = [csr_array(ones[at : at + step, :]) for at in range(0, cells.shape[0], step)]
        return hstack([cells, vstack(runs)], format="csr")
