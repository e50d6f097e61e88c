"""The rows and columns that figures and the report may show."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fewdims.analysis.axes import Axes, variable_names
from fewdims.analysis.colouring import Colouring, colouring
from fewdims.analysis.rows import TrainingRows
from fewdims.analysis.sample import Sample, draw_sample
from fewdims.analysis.supplementary import SUPPLEMENTARY
from fewdims.errors import FewdimsError
from fewdims.io.choice import DATES, EMPTY, TEXT
from fewdims.io.names import NameIndex, listing, positional_name
from fewdims.model import Model

_MOST_COLUMNS = 40


class Shown:
    def __init__(self, monitored_model: Callable[[], Model], axes: Axes, training: TrainingRows) -> None:
        self._model, self._axes, self._training = monitored_model, axes, training
        self._samples: dict[tuple[str, ...], Sample] = {}

    @property
    def _reasons(self) -> dict[str, str]:
        table = self._training.table
        return dict.fromkeys(table.labels, TEXT) | dict(table.set_aside)

    @property
    def labels(self) -> list[str]:
        """The labels that are shown unasked. A report gets passed on, so excluded columns stay out of it."""
        reasons = self._reasons
        return [name for why in (SUPPLEMENTARY, TEXT, DATES) for name in reasons if reasons[name] == why]

    def column_name(self, wanted: str | int) -> str:
        """Find a label or a variable, forgiving case and spacing. Unnamed columns go by their numbers."""
        names = [
            *(name for name, why in self._reasons.items() if why != EMPTY),
            *variable_names(self._model()),
        ]
        index, text = NameIndex(names), str(wanted)
        at = index.find(text)
        if at is None and text.isdecimal():
            at = index.find(positional_name(int(text) - 1))
        if at is None:
            raise FewdimsError(f"color: there is no column {text!r}. The columns are {listing(names, 20)}.")
        return names[at]

    def sample(self, column: str | None = None) -> Sample:
        """Give the rows to draw, with their labels, their variables if those are few, and `column`."""
        model, columns = self._model(), self.labels[:_MOST_COLUMNS]
        if model.n_features <= _MOST_COLUMNS:
            columns += variable_names(model)
        if column is None and self._samples:  # the same rows are drawn each time
            return next(iter(self._samples.values()))
        key = tuple(dict.fromkeys(columns if column is None else [*columns, column]))
        if key not in self._samples:
            self._samples[key] = draw_sample(model, self._axes, self._training, key)
        return self._samples[key]

    def colouring(self, color: Any) -> Colouring:
        """Colour the rows of `sample` by a column, or by an array with one entry for each row."""
        if isinstance(color, str):
            name = self.column_name(color)
            return colouring(name, self.sample(name).columns[name])
        values, sample = np.asarray(color), self.sample()
        if values.shape != (sample.n_read,):
            raise FewdimsError(
                f"color must be a column's name or hold one entry for each of the {sample.n_read:,} rows, "
                f"and has shape {values.shape}."
            )
        return colouring(str(getattr(color, "name", None) or ""), values[sample.positions])

    def colourings(self, color: str | None) -> list[Colouring]:
        """Give `color`, and each column shown unasked unless it is constant or text that hardly repeats."""
        unasked = {*self.labels, *variable_names(self._model())}
        offered = []
        for name, column in self.sample(color).columns.items():
            each = colouring(name, column)
            scattered = each.lumped and np.mean(each.values == each.values.max()) > 0.6
            constant = each.levels is not None and len(each.levels) < 2
            if name == color or (name in unasked and not scattered and not constant):
                offered.append(each)
        return offered
