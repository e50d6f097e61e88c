"""Pictures in HTML: the report's section on pictures and cubes, and the page that compares several k."""

import base64
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from fewdims.compression.reduction import ImageReduction, percent, reduce_image
from fewdims.files import chunks
from fewdims.files.names import as_text
from fewdims.files.pictures.colour import split_alpha
from fewdims.files.table import Table
from fewdims.model import Model
from fewdims.views.templates import templates

_MOST_COMPONENTS = 12
_MOST_MAPS = 8
_MOST_EXAMPLES = 6
_LONGEST_SIDE = 320
_COMPARED_SIDE = 640
_LOSSLESS_PIXELS = 160**2
_COMPARED_COUNTS = 5
_BLUE_WHITE_RED = np.array([(33, 102, 172), (247, 247, 247), (178, 24, 43)])


@dataclass(frozen=True)
class _Figure:
    uri: str
    caption: str


@dataclass(frozen=True)
class _Gallery:
    title: str
    text: str
    figures: list[_Figure]
    width: int  # of each figure, in CSS pixels


def picture_section(model: Model, table: Table) -> Markup:
    """Return HTML that shows a model of pictures or of a cube, and nothing for any other table."""
    if table.map_shape is not None and model.n_components:
        galleries = list(_cube_galleries(model, table, table.map_shape))
    elif table.picture_shape is not None:
        galleries = list(_picture_galleries(model, table, table.picture_shape))
    else:
        return Markup()
    return Markup(templates().get_template("picture_galleries.html").render(galleries=galleries))


def comparison_page(reduction: ImageReduction, title: str) -> str:
    """Return a self-contained page with the picture recovered from several k, beside the error curve."""
    chosen, grey = reduction.n_components, reduction.grey
    counts = _counts_around(chosen, len(reduction.spectrum))
    widest = reduce_image(grey, max(1, counts[-1]), rgb=True)
    shown = [(_eight_bits(reduction.for_png(grey)), "Original")]
    for k in counts:
        part = widest.truncate(k)
        caption = f"k = {k}: {part.psnr:.1f} dB, {percent(part.variance_kept)} of the variance"
        shown.append((_eight_bits(part.for_png(part.recovered)), caption))
    galleries = [_Gallery("Recovered", "", [_figure(p, text, _COMPARED_SIDE) for p, text in shown], 300)]
    if max(grey.shape[:2]) > _LONGEST_SIDE:
        middle = tuple(slice(max(0, n // 2 - 150), n // 2 + 150) for n in grey.shape[:2])
        details = [_figure(p[middle], text.partition(":")[0], lossless=True) for p, text in shown]
        galleries.append(_Gallery("The middle, pixel for pixel", "", details, 300))
    return (
        templates()
        .get_template("picture_comparison.html")
        .render(
            title=title, summary=str(reduction), curve=_error_curve(reduction, counts), galleries=galleries
        )
    )


def _counts_around(chosen: int, most: int) -> list[int]:
    """Return a ladder of counts that has the chosen one, and starts low enough to show some harm."""
    top = min(max(4 * chosen, 16), most)
    ladder = np.geomspace(max(1, min(top / 16, most / 50)), top, _COMPARED_COUNTS).round().astype(int)
    ladder[np.abs(ladder - chosen).argmin()] = chosen
    return sorted(set(ladder.tolist()))


def _picture_galleries(model: Model, table: Table, shape: tuple[int, ...]) -> Iterator[_Gallery]:
    picks = np.unique(np.linspace(0, table.values.shape[0] - 1, _MOST_EXAMPLES).astype(int))
    rows = np.asarray(table.values[picks])
    black, white = (0, 255) if rows.dtype == np.uint8 else (min(0, np.nanmin(rows)), np.nanmax(rows))

    def figure(row: NDArray[np.number], caption: str) -> _Figure:
        return _figure(_stretch(row.reshape(shape), black, white), caption)

    figures = [figure(model.mean, "Mean")] if model.centered else []
    for number, component in enumerate(model.components[:_MOST_COMPONENTS]):
        colours = split_alpha(component.reshape(shape))[0]
        reach = np.abs(colours).max()
        figures.append(_figure(_stretch(colours, -reach, reach), _component_caption(model, number)))
    text = "In a component, mid-grey is 0: a positive score adds the light parts and takes away the dark."
    yield _Gallery("The mean and the components", text, figures, 128)

    if model.n_components:
        names = picks + 1 if table.row_names is None else np.asarray(table.row_names)[picks]
        figures = []
        for name, row, rebuilt in zip(
            names, rows, model.inverse_transform(model.transform(rows)), strict=True
        ):
            pair = np.hstack([row.reshape(shape), rebuilt.reshape(shape)])
            figures.append(_figure(_stretch(pair, black, white), as_text(name), 2 * _LONGEST_SIDE))
        text = f"Each picture, and on its right what {model.n_components} components keep of it."
        yield _Gallery("Reconstructions", text, figures, 268)


def _cube_galleries(model: Model, table: Table, shape: tuple[int, int]) -> Iterator[_Gallery]:
    leading = model.truncate(min(model.n_components, _MOST_MAPS))
    scores = np.concatenate([leading.transform(chunk).astype(np.float32) for chunk in chunks(table)])
    maps = scores.T.reshape(-1, *shape)
    limits = np.nanpercentile(scores[:: 1 + len(scores) // 100_000], [1, 99], axis=0).T
    if len(maps) > 1:
        channels = [_stretch(scores_map, *ends) for scores_map, ends in zip(maps[:3], limits, strict=False)]
        colours = np.dstack([*channels, np.zeros_like(channels[0])][:3])
        key = ", ".join(f"PC{n} {hue}" for n, hue in enumerate(("red", "green", "blue")[: len(channels)], 1))
        text = "Pixels of one colour have similar spectra."
        yield _Gallery("False colour", text, [_figure(colours, key, _COMPARED_SIDE)], 440)
    palette = np.transpose([np.interp(np.arange(256), (0, 127.5, 255), hue) for hue in _BLUE_WHITE_RED.T])
    figures = []
    for number, (scores_map, reach) in enumerate(zip(maps, np.abs(limits).max(axis=1), strict=True)):
        levels = _stretch(np.nan_to_num(scores_map), -reach, reach)
        figures.append(_figure(palette.astype(np.uint8)[levels], _component_caption(model, number)))
    yield _Gallery("The components as maps", "Each pixel's score: blue below 0, red above.", figures, 214)


def _component_caption(model: Model, index: int) -> str:
    return f"PC{index + 1} ({model.explained_variance_ratio[index]:.1%})"


def _error_curve(reduction: ImageReduction, marked: list[int]) -> dict[str, object]:
    """Place the root-mean-square error for each k in a unit square, with k on a logarithmic scale."""
    left_out = np.append(np.cumsum(reduction.spectrum[::-1] ** 2)[::-1], 0)
    errors = np.sqrt(left_out / reduction.grey.size)
    most = len(errors) - 1
    unit = 10 ** math.floor(math.log10(errors[1] or 1))
    top = unit * (errors[1] // unit + 1)

    def across(k: int) -> float:
        return math.log(k) / math.log(max(most, 2))

    counts = np.unique(np.geomspace(1, most, 200).round().astype(int))
    return {
        "line": [(across(k), errors[k] / top) for k in counts],
        "marks": [(across(k), errors[k] / top, k) for k in marked if k],
        "across": [(across(k), k) for k in (10**power for power in range(len(str(most))))],
        "up": [(share, f"{share * top:g}") for share in (0, 0.5, 1)],
    }


def _stretch(values: NDArray[np.number], black: float, white: float) -> NDArray[np.uint8]:
    levels = (np.asarray(values, float) - black) * (255 / (float(white) - float(black) or 1))
    return np.asarray(np.rint(np.nan_to_num(levels).clip(0, 255)), np.uint8)


def _eight_bits(picture: NDArray[np.number]) -> NDArray[np.uint8]:
    return (picture if picture.dtype == np.uint8 else picture.astype(np.uint16) >> 8).astype(np.uint8)


def _figure(
    picture: NDArray[np.uint8], caption: str, longest_side: int = _LONGEST_SIDE, *, lossless: bool = False
) -> _Figure:
    image = Image.fromarray(picture)
    image.thumbnail((longest_side, longest_side))
    file = io.BytesIO()
    image.save(
        file, "WEBP", quality=90, method=2, lossless=lossless or math.prod(image.size) <= _LOSSLESS_PIXELS
    )
    return _Figure(f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}", caption)
