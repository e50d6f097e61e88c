"""Files of statistical packages, whose columns declare their types: SPSS, Stata, SAS and Weka's ARFF."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fewdims.files.arrays import ArrayColumns
from fewdims.files.choice import TEXT
from fewdims.files.columns import tabulate
from fewdims.files.formats import import_extra
from fewdims.files.names import flag, listing, unique_names
from fewdims.files.sources import FileError, NoRowsError, Source, check_claim, decoding
from fewdims.files.table import Column, ReadOptions, Table

if TYPE_CHECKING:
    from pyreadstat import metadata_container

ValueLabels = Mapping[float, str]

_BYTES_A_CELL = 48  # the libraries hand over Python objects
_XPORT_RECORD = 80
_STATA_PERIOD = re.compile(r"%-?t?([wmqhy])")
_ARFF_TYPE = re.compile(r"""(?im)^(\s*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)(?:(integer)|date)\b.*$""")


class _CodedColumns(ArrayColumns):
    """Columns of which some are categories: words as labels, and their codes if asked for as variables."""

    def __init__(
        self, arrays: Sequence[Column], names: Sequence[str], categories: Mapping[int, ValueLabels]
    ) -> None:
        super().__init__(arrays, unique_names(names))
        self._categories = categories

    def unfit(self) -> dict[int, str]:
        return dict.fromkeys(self._categories, TEXT) | super().unfit()

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        column = super().label(at, rows)
        if at not in self._categories:
            return column
        return np.array([self._categories[at].get(code) for code in column.tolist()], dtype=object)


def _column(cells: Sequence[object]) -> Column:
    if set(map(type, cells)) <= {float, int, type(None)}:
        return np.array(cells, dtype=float)
    return np.array([None if cell == "" else cell for cell in cells], dtype=object)


def _first_days(counts: NDArray[np.float64], period: str) -> Column:
    """Stata counts weeks, months, quarters and halves from 1960. ReadStat makes dates only of its days."""
    per_year = {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}[period]
    years, part = np.divmod(np.nan_to_num(counts).astype(int), per_year)
    starts = np.datetime64("0000" if period == "y" else "1960") + years
    step = np.timedelta64(7, "D") if period == "w" else np.timedelta64(12 // per_year, "M")
    return np.where(np.isnan(counts), np.datetime64("NaT", "D"), starts + part * step)


def _read_package(function: str, kind: str, source: Source, options: ReadOptions, memory: int) -> Table:
    """ReadStat makes gaps of the values that the file declares missing."""
    read = getattr(import_extra("pyreadstat", "stats", "SPSS, Stata and SAS files"), function)
    keywords: dict[str, object] = {"output_format": "dict"}
    if options.encoding is not None and function != "read_por":
        keywords["encoding"] = options.encoding
    source = source.unpacked()
    with source.raw() as handle, decoding(source.name, kind):
        if function == "read_xport" and source.size % _XPORT_RECORD:  # it does not say how many rows it has
            raise ValueError("it is cut short")
        declared = read(handle, metadataonly=True, **keywords)[1]
        check_claim(_BYTES_A_CELL * (declared.number_rows or 0) * declared.number_columns, source.name)
        handle.seek(0)
        cells, about = read(handle, **keywords)
        value_labels = about.variable_value_labels or _catalogue_labels(source, about)
    names, arrays = list(cells), [_column(cells.pop(name)) for name in list(cells)]
    if not arrays or not len(arrays[0]):
        raise NoRowsError(f"{source.name} has no rows.")
    for at, name in enumerate(names):
        period = _STATA_PERIOD.match(about.original_variable_types.get(name) or "")
        if period and arrays[at].dtype.kind == "f":
            arrays[at] = _first_days(arrays[at], period[1])
    labelled = {
        at: value_labels[name]
        for at, name in enumerate(names)
        if value_labels.get(name) and arrays[at].dtype.kind == "f"
    }
    observed = {at: np.unique(arrays[at][~np.isnan(arrays[at])]) for at in labelled}
    uses = Counter(frozenset(labels.items()) for labels in labelled.values())
    categories = {
        at: labels
        for at, labels in labelled.items()
        if set(observed[at].tolist()) <= labels.keys()
        and about.variable_measure.get(names[at]) not in ("ordinal", "scale")
        # The items of a questionnaire share their scale of answers, and often lack their level.
        and not (len(labels) > 2 and uses[frozenset(labels.items())] > 1)
    }
    table = tabulate(_CodedColumns(arrays, names, categories), options)
    used = set(table.names or ())
    notes = []
    if worded := [names[at] for at in categories if table.set_aside.get(names[at]) == TEXT]:
        notes.append(
            f"Every value has a label in {listing(worded)}, so these are categories. "
            f"To use their codes as numbers, name them in {flag('columns')}."
        )
    apart = [
        f"{names[at]}: {code:g} = {labelled[at][code]}"
        for at in labelled
        for code in _codes_apart(observed[at], labelled[at])
        if names[at] in used and not options.gap_spellings
    ]
    if apart:
        notes.append(
            f"Codes that stand apart are not declared missing, and count as numbers: {listing(apart, 3)}. "
            f"If they are gaps, use {flag('na')}."
        )
    return replace(table, notes=(*table.notes, *notes))


def _codes_apart(observed: NDArray[np.float64], labels: ValueLabels) -> list[float]:
    """A lowest or highest value with a label and no neighbour, such as 9 = "Refused" on a scale of 1 to 5."""
    known = {*observed.tolist(), *labels}
    ends = observed[[0, -1]].tolist() if len(observed) > 2 else []
    return [code for code in ends if code in labels and known.isdisjoint((code - 1, code + 1))]


def _catalogue_labels(source: Source, about: "metadata_container") -> dict[str, ValueLabels]:
    """SAS keeps value labels in a file beside the data."""
    import pyreadstat

    if source.suffix == ".sas7bdat" and source.is_plain_file:
        for path in (source.path.with_suffix(".sas7bcat"), source.path.with_name("formats.sas7bcat")):
            if path.is_file():
                with decoding(str(path), "a SAS catalogue"):
                    formats: Any = pyreadstat.read_sas7bcat(path, output_format="dict")[1].value_labels
                return {name: formats.get(key, {}) for name, key in about.variable_to_label.items()}
    return {}


read_spss = partial(_read_package, "read_sav", "an SPSS file")
read_spss_portable = partial(_read_package, "read_por", "an SPSS portable file")
read_stata = partial(_read_package, "read_dta", "a Stata file")
read_sas = partial(_read_package, "read_sas7bdat", "a SAS file")
read_sas_transport = partial(_read_package, "read_xport", "a SAS transport file")


def read_arff(source: Source, options: ReadOptions, memory: int) -> Table:
    """Nominal, string and date attributes are labels."""
    arff = import_extra("arff", "arff", "ARFF files")
    with source.open() as (handle, _):
        stored = handle.read()
    try:
        text = stored.decode(options.encoding or "utf-8-sig")
    except (UnicodeError, LookupError) as error:
        raise FileError(f"{source.name}: {error}. Name its encoding with {flag('encoding')}.") from None
    # Sparse rows are filled in.
    check_claim(_BYTES_A_CELL * text.count("\n") * len(re.findall("(?i)@attribute", text)), source.name)
    # The library knows no dates, and would cut the fraction off an "integer", which to Weka is any number.
    text = _ARFF_TYPE.sub(lambda match: match[1] + ("numeric" if match[2] else "string"), text)
    text = re.sub(r"(?im)^(\s*@(?:attribute|relation))\t", r"\1 ", text)
    try:
        content = arff.loads(text)
    except (arff.ArffException, ValueError) as error:
        raise FileError(f"{source.name} is not a sound ARFF file: {error}") from None
    if not content["data"]:
        raise NoRowsError(f"{source.name} has no rows.")
    arrays = [_column(cells) for cells in zip(*content["data"], strict=True)]
    return tabulate(ArrayColumns(arrays, unique_names(name for name, _ in content["attributes"])), options)
