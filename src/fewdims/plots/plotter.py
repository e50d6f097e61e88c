"""`analysis.plot`: the figures by name."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from fewdims.analysis import Analysis
from fewdims.analysis.colouring import Colouring
from fewdims.errors import FewdimsError
from fewdims.plots.rows import draw_lines, draw_outliers, draw_scores, draw_scores3d
from fewdims.plots.spectrum import draw_scree
from fewdims.plots.variables import draw_circle, draw_loadings

Components = Sequence[int | str] | int | str


class Plotter:
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    `components` are names such as "PC2", or numbers counted from 1. `color` is the name of a column, or
    holds one entry for each row.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis

    def scree(self, *, ax: Axes | None = None) -> Axes:
        """Draw each component's share of the variance, their running sum, and what noise would reach."""
        return draw_scree(self._analysis, ax)

    def scores(
        self,
        components: Components = (1, 2),
        *,
        color: Any = None,
        ellipses: bool = True,
        names: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows on two components.

        Parameters
        ----------
        components : pair of int or str
        color : str or array, optional
        ellipses : bool
            Whether to draw around each group the ellipse that would hold 95% of it.
        names : bool, optional
            Whether to write the rows' names where there is room. By default, if there are at most 60.
        ax : matplotlib.axes.Axes, optional
        """
        pair, colouring = self._positions(components, 2), self._colouring(color)
        return draw_scores(self._analysis, pair, colouring, ax, ellipses=ellipses, names=names, arrows=False)

    def scores3d(self, components: Components = (1, 2, 3), *, color: Any = None, ax: Any = None) -> Any:
        """Draw the rows on three components. `ax` must have `projection="3d"`."""
        return draw_scores3d(self._analysis, self._positions(components, 3), self._colouring(color), ax)

    def biplot(
        self,
        components: Components = (1, 2),
        *,
        color: Any = None,
        ellipses: bool = False,
        names: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw `scores` with the loadings as arrows, all stretched alike to fill the figure."""
        pair, colouring = self._positions(components, 2), self._colouring(color)
        return draw_scores(self._analysis, pair, colouring, ax, ellipses=ellipses, names=names, arrows=True)

    def circle(self, components: Components = (1, 2), *, ax: Axes | None = None) -> Axes:
        """Draw the correlations of the variables and supplementary columns with two components."""
        return draw_circle(self._analysis, self._positions(components, 2), ax)

    def loadings(self, components: Components | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the loadings, by default of up to three components: curves for spectra, else bars."""
        if components is None:
            components = (1, 2, 3)[: max(1, self._analysis.model.n_components)]
        return draw_loadings(self._analysis, self._positions(components, None), ax)

    def outliers(self, *, ax: Axes | None = None) -> Axes:
        """Draw each row's T² against its squared prediction error, with the 99% limits."""
        return draw_outliers(self._analysis, ax)

    def lines(self, *, ax: Axes | None = None) -> Axes:
        """For two variables, draw the first axis and the least-squares line, each with its residuals."""
        return draw_lines(self._analysis, ax)

    def _colouring(self, color: Any) -> Colouring | None:
        return None if color is None else self._analysis.shown.colouring(color)

    def _positions(self, components: Components, count: int | None) -> list[int]:
        names = self._analysis.component_names
        wanted = [components] if isinstance(components, int | str) else list(components)
        if not wanted or count not in (None, len(wanted)):
            raise FewdimsError(f"This figure shows {count or 'one or more'} components, not {len(wanted)}.")
        known: dict[int | str, int] = {key: at for at, name in enumerate(names) for key in (name, at + 1)}
        for component in wanted:
            if component not in known:
                raise FewdimsError(
                    f"There is no component {component!r}: the analysis keeps {len(names)}, counted from 1. "
                    "Choose among those, or give analyze a larger n_components."
                )
        return [known[component] for component in wanted]
