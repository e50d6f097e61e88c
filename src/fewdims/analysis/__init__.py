"""A model together with its data: loadings, rotation, outliers. `analyze` makes one."""

import glob
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from fewdims.analysis.oblique import ROTATIONS
from fewdims.analysis.published import published
from fewdims.analysis.result import Analysis
from fewdims.analysis.rotation import MOST_ROTATED
from fewdims.analysis.supplementary import SUPPLEMENTARY
from fewdims.analysis.training import Training
from fewdims.errors import FewdimsError
from fewdims.files.alignment import frame_index
from fewdims.files.choice import CATEGORIES, EXCLUDED
from fewdims.files.names import NameIndex, positional_name
from fewdims.files.sample_sheet import read_sheet, with_sheet
from fewdims.files.table import ReadOptions, Table
from fewdims.fitting import read_input
from fewdims.fitting.options import Options, with_defaults
from fewdims.fitting.preparing import prepared

__all__ = ["Analysis", "analyze"]

ColumnNames = Sequence[str | int] | str | int

_READ_OPTIONS = {field.name for field in fields(ReadOptions)} - {"expect"}


def analyze(
    data: object,
    n_components: int | float | str | None = "auto",
    *,
    supplementary: ColumnNames | None = (),
    rotation: str | None = None,
    labels: object = None,
    n_samples: int | None = None,
    **fit_options: Any,
) -> Analysis:
    """Fit a model and keep its data at hand, to explain the result.

    This costs no more than `fit`: every table and figure is made on first use, from the data as it is then.

    Parameters
    ----------
    data
        Anything that `fit` takes, except batches that can be read only once.
    n_components : int, float, str or None, default "auto"
        As for `fit`.
    supplementary : column names, optional
        Columns that take no part in the fit and are then related to its components: numbers by their
        correlations, categories by their centres and v-tests. They are given as for `exclude`.
        Codes are categories if `categorical` names them too.
    rotation : {None, "varimax", "promax", "oblimin"}
        Rotate the components that are kept, so that each variable loads on few of them. The last two let
        the components correlate.
    labels : path or data frame, optional
        A sample sheet, which is joined to the rows by their names. Its columns can colour the figures and
        be supplementary. Rows that it lacks are named in a warning.
    n_samples : int, optional
        Says that `data` is a correlation or covariance matrix of so many rows. A correlation matrix is
        refused without it, unless 0 says that its lines are to be taken as data.
    **fit_options
        The other options of `fit`. With `weights`, every test and limit counts Kish's effective sample size,
        unless `counts=True` says that the weights count independent rows.

    Returns
    -------
    Analysis
    """
    if rotation not in (None, *ROTATIONS):
        raise FewdimsError(
            f"There is no rotation {rotation!r}. Use one of {', '.join(map(repr, ROTATIONS))}."
        )
    given = {"n_components": n_components, **fit_options, "supplementary": supplementary or None}
    given |= {"rotation": rotation, "labels": labels, "n_samples": n_samples}
    reading = {name: fit_options.pop(name) for name in _READ_OPTIONS.intersection(fit_options)}
    wanted = _as_list(supplementary)
    table, related = (
        _read(data, wanted, reading) if labels is None else _joined(data, wanted, reading, labels)
    )
    if not table.data.repeatable:
        raise FewdimsError(
            "An analysis reads its rows several times, and these batches can be read only once. "
            "Pass a file or an array, or use fit."
        )
    index = None if reading.get("transpose") else frame_index(data)
    settled = with_defaults(table, fit_options.get("scale"), fit_options.get("missing"))
    fit_options, given = fit_options | settled, given | settled
    options = {**fit_options, "n_components": n_components}
    if n_samples and (Options(**options).prepares or table.levels or CATEGORIES in table.set_aside.values()):
        raise FewdimsError("A matrix has no rows to prepare. Leave out those options, or n_samples.")
    training = published(table, options, n_samples) or Training(table, options, index)
    if fit_options.get("robust"):  # the preparation is learnt along with the rows to leave out
        model = training.fit()
        if model.preparation and table.preparation is None:
            training = replace(training, table=model.preparation.apply(table))
        training = training.without(model.diagnostics.left_out)
    else:
        if training.has_rows:
            training = replace(training, table=prepared(table, Options(**options))[0])
        model = training.fit()
    if rotation and model.n_components > MOST_ROTATED:
        raise FewdimsError(
            f"Up to {MOST_ROTATED} components can be rotated, and this fit keeps {model.n_components:,}. "
            "Keep fewer."
        )
    return Analysis(model, training, related, rotation, given, _files_among(data, labels))


def _files_among(data: object, labels: object) -> list[str]:
    """The files that are named, alone, in a list or by a pattern, which saving must not replace."""
    given = [*data, labels] if isinstance(data, list | tuple) else [data, labels]
    paths = [os.path.expanduser(each) for each in given if isinstance(each, str | os.PathLike)]
    return [os.path.abspath(file) for path in paths for file in (path, *glob.glob(path))]


def _read(data: object, wanted: list[str | int], reading: dict[str, Any]) -> tuple[Table, dict[str, bool]]:
    """Give the table, and for each supplementary column whether it is categorical whatever it holds."""
    if not wanted:
        return read_input(data, **reading), {}
    table, names = _read_apart(data, wanted, reading)
    categorical = _pandas_categories(data)
    if reading.get("categorical") is not None:
        everything = read_input(data, **reading | {"exclude": None}).set_aside
        categorical |= {name for name, why in everything.items() if why == CATEGORIES}
    return table, {name: name in categorical for name in names}


def _pandas_categories(data: object) -> set[str]:
    """A pandas category is a category even if its levels are numbers."""
    dtypes = getattr(data, "dtypes", None)
    pairs = dtypes.items() if dtypes is not None and hasattr(dtypes, "items") else ()
    return {str(name) for name, dtype in pairs if str(dtype) == "category"}


def _joined(
    data: object, wanted: list[str | int], reading: dict[str, Any], labels: object
) -> tuple[Table, dict[str, bool]]:
    """The same with a sample sheet. A name in an option stands for its column if the data has none such."""
    sheet = read_sheet(labels)
    index = NameIndex(list(sheet.columns))
    asked = {"supplementary": wanted} | {
        name: _as_list(reading.get(name)) for name in ("exclude", "categorical")
    }
    asked = {option: index.split(items) for option, items in asked.items()}
    found = {
        item: index.names[at]
        for items in asked.values()
        for item in items
        if isinstance(item, str) and (at := index.find(item)) is not None
    }

    def of_data() -> dict[str, list[str | int] | None]:
        options = (name for name in ("exclude", "categorical") if not found.keys().isdisjoint(asked[name]))
        return {name: [item for item in asked[name] if item not in found] or None for name in options}

    if found:
        plain = read_input(data, **reading | of_data())
        own = NameIndex([*(plain.names or ()), *plain.set_aside])
        found = {item: name for item, name in found.items() if own.find(item) is None}
    if found:
        wanted = [item for item in asked["supplementary"] if item not in found]
    table, related = _read(data, wanted, reading | of_data())
    of_sheet = {option: [found[item] for item in items if item in found] for option, items in asked.items()}
    if fitted := [name for name in of_sheet["categorical"] if name not in of_sheet["supplementary"]]:
        raise FewdimsError(
            f"categorical: {fitted[0]!r} is in {sheet.title}, so it can only be supplementary."
        )
    table, categorical = with_sheet(table, sheet), _pandas_categories(labels).union(of_sheet["categorical"])
    if keys := [name for name in of_sheet["supplementary"] if name not in table.labels]:
        raise FewdimsError(
            f"supplementary: {keys[0]!r} names the rows, and not groups of them. Leave it out."
        )
    reasons = dict.fromkeys(of_sheet["exclude"], EXCLUDED) | dict.fromkeys(
        of_sheet["supplementary"], SUPPLEMENTARY
    )
    related |= {name: name in categorical for name in of_sheet["supplementary"]}
    return replace(table, set_aside={**table.set_aside, **reasons}), related


def _as_list(columns: ColumnNames | None) -> list[str | int]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else list(columns)


def _read_apart(data: object, wanted: list[str | int], reading: dict[str, Any]) -> tuple[Table, list[str]]:
    """Read the table with the supplementary columns among its labels, and give their names."""
    try:
        table = read_input(data, **reading | {"exclude": wanted})
    except FewdimsError:
        _find(wanted, read_input(data, **reading | {"exclude": None, "columns": None}))  # may name the cause
        raise
    names = [name for name, why in table.set_aside.items() if why == EXCLUDED]
    if isinstance(data, Table) and EXCLUDED in data.set_aside.values():
        names = _find(wanted, data)
    if excluded := _as_list(reading.get("exclude")):
        table = read_input(data, **reading | {"exclude": [*excluded, *wanted]})
    return replace(table, set_aside={**table.set_aside, **dict.fromkeys(names, SUPPLEMENTARY)}), names


def _find(wanted: list[str | int], table: Table) -> list[str]:
    titles = [*(table.names or map(positional_name, range(table.n_columns))), *table.set_aside]
    return [titles[at] for at in NameIndex(titles).select(wanted, "supplementary")]
