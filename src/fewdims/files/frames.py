"""Data in memory. pandas is read directly, for its index and its views, and other frames by Narwhals."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fewdims.data import as_data
from fewdims.data.cells import as_slice, take_columns
from fewdims.data.local import is_sparse
from fewdims.errors import FewdimsError
from fewdims.files.arrays import (
    COMPLEX,
    TypedColumns,
    as_array,
    as_numbers,
    check_shape,
    kind_of,
    label_with_gaps,
    read_mapping,
    read_objects,
    side_by_side,
)
from fewdims.files.choice import DATES, EMPTY, TEXT
from fewdims.files.columns import Columns, tabulate
from fewdims.files.names import NameIndex, positional_name, unique_names
from fewdims.files.selection import select
from fewdims.files.table import Column, ReadOptions, Table
from fewdims.machine.arrays import Numbers, is_dask


def read_in_memory(data: Any, options: ReadOptions) -> Table:
    """An array, a cube, a sparse matrix, a data frame or a dictionary of columns."""
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return read_mapping(data, options)
    if (columns := frame_columns(data)) is not None:
        if columns.names is None and options.expect:  # pandas' 0, 1, 2 are names if the model has those
            numbers = tuple(map(str, range(columns.n_columns)))
            columns.names = numbers if set(options.expect) <= set(numbers) else None
        return tabulate(columns, options)
    array = data if is_sparse(data) else as_array(data)
    if array.dtype.kind == "c":
        raise FewdimsError(COMPLEX)
    if isinstance(array, np.ndarray) and array.ndim == 3 and array.size and array.dtype.kind in "fiub":
        from fewdims.files.pictures import cube_table

        return select(cube_table(array), options)
    check_shape(array.shape)
    return (
        select(Table(as_data(array)), options) if array.dtype.kind in "fiub" else read_objects(array, options)
    )


def frame_columns(data: Any) -> Columns | None:
    """The columns of `data`, or None if it is no data frame."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.DataFrame):
        return PandasColumns(data)
    if not hasattr(type(data), "columns") and not hasattr(data, "__narwhals_dataframe__"):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return NarwhalsColumns(frame) if isinstance(frame, narwhals.DataFrame) else None


def _is_default(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and index.start == 0 and index.step == 1


class PandasColumns(TypedColumns):
    def __init__(self, frame: Any) -> None:
        check_shape(frame.shape)
        self._frame, self.n_columns = frame, frame.shape[1]
        self._dtypes = frame.dtypes.tolist()
        self._plain = [isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in self._dtypes]
        self._whole = frame.to_numpy() if self._plain[0] and len(set(self._dtypes)) == 1 else None
        self.row_names = None if _is_default(frame.index) else frame.index
        titles = frame.columns.tolist()
        self.names = (
            None
            if titles == list(range(self.n_columns))
            else unique_names(" ".join(map(str, t)).strip() if isinstance(t, tuple) else t for t in titles)
        )

    def unfit(self) -> dict[int, str]:
        if self._whole is None:
            suspects = [at for at, dtype in enumerate(self._dtypes) if not self._plain[at]]
            first_row = self._frame.iloc[:1].isna().to_numpy(dtype=bool)[0]
        else:
            suspects, first_row = [], self._whole[0] != self._whole[0]
        kinds = {at: self._kind(at) for at in {*suspects, *np.flatnonzero(first_row).tolist()}}
        return {at: kind for at, kind in kinds.items() if kind and (self.names or kind != EMPTY)}

    def _kind(self, at: int) -> str | None:
        dtype = self._dtypes[at]
        if dtype.kind in "mM" or dtype.name.startswith("period"):
            return DATES
        if dtype.name == "category" or dtype.name.startswith(("str", "large_string")):
            return TEXT
        return kind_of(self.label(at))

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        if self._whole is not None:
            return np.asarray(self._whole[rows, at])
        series, dtype = self._frame.iloc[rows, at], self._dtypes[at]
        if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
            values = series.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return label_with_gaps(values, series.isna().to_numpy())
        return np.asarray(series)

    def order(self, at: int) -> list[object] | None:
        dtype = self._dtypes[at]
        return dtype.categories.tolist() if getattr(dtype, "ordered", False) else None

    def numbers(self, positions: Sequence[int]) -> Any:
        if self._whole is not None:
            return take_columns(self._whole, positions)
        if all(self._plain[at] for at in positions) and len({self._dtypes[at] for at in positions}) == 1:
            return self._frame.iloc[:, as_slice(positions)].to_numpy()
        if all(getattr(self._dtypes[at], "fill_value", None) == 0 for at in positions):
            return self._frame.iloc[:, list(positions)].sparse.to_coo().tocsr()
        name = self.names.__getitem__ if self.names else positional_name
        return side_by_side([as_numbers(self.label(at), name(at)) for at in positions])


class NarwhalsColumns(TypedColumns):
    def __init__(self, frame: Any) -> None:
        check_shape(frame.shape)
        self._frame, self._titles = frame, frame.columns
        self.names: tuple[str, ...] = unique_names(self._titles)
        self.n_columns = len(self.names)

    def unfit(self) -> dict[int, str]:
        import narwhals

        kinds: dict[int, str | None] = {}
        for at, (dtype, first) in enumerate(
            zip(self._frame.schema.dtypes(), self._frame.row(0), strict=True)
        ):
            if dtype.is_numeric() or dtype in (narwhals.Boolean, narwhals.Object, narwhals.Unknown):
                if first is None or first != first or not dtype.is_numeric():
                    kinds[at] = kind_of(self.label(at))
            elif first is None and self._series(at).null_count() == len(self._frame):
                kinds[at] = EMPTY
            else:
                kinds[at] = DATES if dtype.is_temporal() else TEXT
        return {at: kind for at, kind in kinds.items() if kind}

    def _series(self, at: int) -> Any:
        return self._frame.get_column(self._titles[at])

    def label(self, at: int, rows: slice = slice(None)) -> Column:
        series = self._series(at) if rows == slice(None) else self._series(at)[rows]
        if series.null_count() and series.dtype.is_integer():
            return label_with_gaps(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
        return np.asarray(series.to_numpy())

    def numbers(self, positions: Sequence[int]) -> Numbers:
        import narwhals

        schema = self._frame.schema.dtypes()
        dtypes = {schema[at] for at in positions}
        if len(dtypes) == 1 and dtypes <= {narwhals.Float32(), narwhals.Float64()}:
            frame = (
                self._frame if positions == list(range(self.n_columns)) else self._frame[:, list(positions)]
            )
            return np.asarray(frame.to_numpy())
        for at in positions:
            if schema[at].is_nested():
                raise FewdimsError(f"Column {self.names[at]!r} holds lists. Spread it over columns first.")
        return side_by_side([as_numbers(self.label(at), self.names[at]) for at in positions])


def like_input(data: Any, table: Table, filled: Any, others: Mapping[str, Column] | None = None) -> Any:
    """For a data frame, a copy in which only the columns that had gaps are replaced; else `filled`.

    `others` replace labels. `filled` may have further columns, which a frame does not get.
    """
    if is_sparse(data):
        return type(data)(filled)
    source = None if is_dask(data) or is_sparse(filled) else frame_columns(data)
    if source is None:
        return filled
    titles = source.names or [positional_name(at) for at in range(source.n_columns)]
    index = NameIndex(titles)
    names = (
        table.names
        if table.names is not None
        else [title for title in titles if title not in table.set_aside]
    )
    gappy = np.flatnonzero(np.isnan(table.values).any(axis=0))
    columns = {index.select(names[at], "columns")[0]: filled[:, at] for at in gappy}
    columns |= {index.select(name, "columns")[0]: column for name, column in (others or {}).items()}
    if isinstance(source, PandasColumns):
        frame = data.copy()
        for at, column in columns.items():
            series, dtype = sys.modules["pandas"].Series(column, index=data.index), data.dtypes.iloc[at]
            fits = dtype.name == "category" and series.dropna().isin(dtype.categories).all()
            frame.isetitem(at, series.astype(dtype) if fits else series)
        return frame
    import narwhals

    frame = narwhals.from_native(data).lazy().collect()
    backend = frame.implementation
    series = [
        narwhals.new_series(frame.columns[at], column, backend=backend) for at, column in columns.items()
    ]
    return frame.with_columns(series).to_native()
