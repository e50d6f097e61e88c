"""The classic demonstration: PCA of one picture, with its rows of pixels as observations."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewdims.compression.archive import Extras, pack_array
from fewdims.compression.arrays import check_count, checked_array
from fewdims.compression.codec import TiledArray, Truncation, all_rows_equal, quantise_axes
from fewdims.compression.ranges import Range, measure_psnr
from fewdims.compression.tiles import TileGrid
from fewdims.data import as_data
from fewdims.errors import FewdimsError
from fewdims.files import Table
from fewdims.files.pictures.codecs import read_picture, write_png
from fewdims.files.pictures.colour import is_picture, on_white, split_alpha, to_grey
from fewdims.machine.arrays import Floats, Numbers

PICTURE_FILES = ("grey.png", "reduced.png", "recovered.png")


@dataclass(frozen=True, eq=False)
class ImageReduction:
    """One picture, reduced to k components and recovered from them.

    Attributes
    ----------
    grey : ndarray of shape (height, width), or (height, width, 3) with `rgb`
        The picture that was reduced.
    mean : ndarray of shape (d,)
        The column means; d is the width times the channels.
    components : ndarray of shape (k, d)
    scores : ndarray of shape (height, k)
    spectrum : ndarray
        Every singular value of the centred picture.
    notes : tuple of str
    """

    grey: Numbers = field(repr=False)
    mean: Floats = field(repr=False)
    components: Floats = field(repr=False)
    scores: Floats = field(repr=False)
    spectrum: Floats = field(repr=False)
    notes: tuple[str, ...] = ()

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def variance_kept(self) -> float:
        """The share of Σσ² that the components keep."""
        return self._share(self.spectrum**2)

    @property
    def singular_values_kept(self) -> float:
        """The share of Σσ that the components keep."""
        return self._share(self.spectrum)

    @cached_property
    def reduced(self) -> NDArray[np.uint8]:
        """The scores as a picture of height × k, each column stretched from black to white."""
        scores = self.scores if self.n_components else np.zeros((len(self.scores), 1))
        fractions = Range.of(scores, each_column=True).to_fractions(scores, float)
        return np.asarray(np.rint(255 * fractions), np.uint8)

    @cached_property
    def recovered(self) -> Numbers:
        """The picture that the scores give back, in the shape and dtype of `grey`."""
        rows = self.scores @ self.components
        rows += self.mean
        if self.grey.dtype.kind != "f":
            limits = np.iinfo(self.grey.dtype.name)
            np.clip(np.rint(rows, out=rows), limits.min, limits.max, out=rows)
        return np.asarray(rows, self.grey.dtype).reshape(self.grey.shape)

    @cached_property
    def psnr(self) -> float:
        """The PSNR of `recovered` against `grey`, in dB."""
        return measure_psnr(self.grey, self.recovered)

    def truncate(self, k: int) -> "ImageReduction":
        """Return the reduction to the first k of these components."""
        return replace(self, components=self.components[:k], scores=self.scores[:, :k])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write grey.png, reduced.png and recovered.png."""
        pictures = (self.for_png(self.grey), self.reduced, self.for_png(self.recovered))
        Path(folder).mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:
            list(pool.map(write_png, [Path(folder, name) for name in PICTURE_FILES], pictures))

    def for_png(self, picture: Numbers) -> Numbers:
        """Return `grey` or `recovered` in 8 or 16 bits; other types are stretched to fill 16."""
        if picture.dtype in (np.uint8, np.uint16):
            return picture
        range_ = Range.of(self.grey)
        fractions = range_.to_fractions(picture.clip(range_.low, range_.high), float)
        return np.asarray(np.rint(65535 * fractions), np.uint16)

    def archive(self) -> bytes:
        """Return the mean, components and scores as an archive, which `fewdims.restore` reads."""
        grey, range_ = self.grey, Range.of(self.grey)
        low = float(range_.low[0])
        span = float(range_.high[0]) - low or 1.0
        axes = Truncation(
            (self.mean - low) / span, self.components, self.spectrum[: self.n_components] / span
        )
        source = TiledArray(grey, (1, *grey.shape[1:]), range_, np.float64)
        return pack_array(quantise_axes(source, axes), grey.dtype, Extras())

    def __str__(self) -> str:
        height, width = self.grey.shape[:2]
        return "\n".join(
            [
                f"{width:,} × {height:,} pixels, k = {self.n_components:,} of {len(self.spectrum):,}",
                f"Kept: {percent(self.variance_kept)} of the variance, "
                f"{percent(self.singular_values_kept)} of the singular values",
                f"PSNR: {self.psnr:.2f} dB",
                *self.notes,
            ]
        )

    def _share(self, amounts: Floats) -> float:
        return float(amounts[: self.n_components].sum() / amounts.sum()) if amounts.any() else 1.0


def percent(share: float) -> str:
    """Write a share with the digits that it takes to tell it from 100%."""
    return f"{share:.2%}" if share < 0.9995 or share >= 1 else f"{share:.4%}"


def reduce_image(
    picture: str | os.PathLike[str] | ArrayLike,
    n_components: int | float | str | None,
    *,
    retain: Literal["variance", "singular_values"] = "variance",
    rgb: bool = False,
) -> ImageReduction:
    """Take a picture's rows as observations, project them on k components, and project them back.

    Parameters
    ----------
    picture : path or array_like of shape (height, width) or (height, width, channels)
    n_components : int, float, str or None
        A count, a fraction or a rule, as in `fit`.
    retain : {"variance", "singular_values"}
        What a fraction measures. 0.99 of the singular values is the classic rule.
    rgb : bool
        Keep the colours: a row is then every channel of every pixel in it.

    Returns
    -------
    ImageReduction
        `print` it for the figures, or call its `save(folder)`.
    """
    from fewdims.fitting.options import Options  # `restore` needs no solver
    from fewdims.fitting.steps import fit_table

    options = Options(n_components, retain=retain, spectrum=True)
    pixels, _ = checked_array(read_picture(picture) if isinstance(picture, str | os.PathLike) else picture)
    if not is_picture(pixels):
        raise FewdimsError(f"An array of shape {pixels.shape} is not a picture. For a cube, use `fit`.")
    colours, alpha = split_alpha(pixels)
    shown = colours if alpha is None else on_white(colours, alpha)
    notes: tuple[str, ...] = (
        () if shown is colours else ("The picture is partly transparent, and was put on white.",)
    )
    grey = np.array(shown if rgb else to_grey(shown), order="C")
    rows = grey.reshape(len(grey), -1)
    if all_rows_equal(rows):
        nothing = np.zeros((0, rows.shape[1]))
        notes += ("All rows are the same, so the mean is the whole picture.",)
        spectrum = np.zeros(min(rows.shape))
        return ImageReduction(grey, rows[0].astype(float), nothing, rows @ nothing.T, spectrum, notes)
    check_count(n_components, TileGrid(grey.shape, (1, *grey.shape[1:])))
    # float32 holds up to 16 bits exactly, and its contract, ample for pixels, never calls for a second pass.
    rows = rows.astype(np.float32 if rows.itemsize <= 2 else np.float64)
    model, _ = fit_table(Table(as_data(rows)), options)
    assert model.spectrum is not None
    return ImageReduction(grey, model.mean, model.components, model.transform(rows), model.spectrum, notes)
