"""Model files: an uncompressed ZIP of a JSON header and .npy arrays. docs/model-format.md specifies it."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.atomic import replacing
from fewdims.machine.arrays import Floats
from fewdims.missing.regression import Regression
from fewdims.missing.sample import Units
from fewdims.model.model import Diagnostics, Model, RowFormat, Totals
from fewdims.preparation import Preparation
from fewdims.preparation.steps import STEPS, Step, Top

T = TypeVar("T")

FORMAT = "fewdims-model"
VERSION = 2

_HEADER = "model.json"
_ARRAYS = {
    "components": "axes",
    "singular_values": "norms",
    "mean": "origin",
    "mean_remainder": "origin_remainder",
    "column_spread": "column_spread",
    "spectrum": "spectrum",
    "column_scale": "column_scale",
    "normal_distances": "normal_distances",
}


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    header = {"format": FORMAT, "version": VERSION, **vars(model.totals), **vars(model.rows)}
    header |= {
        name: getattr(model, name) for name in ("centered", "scaled", "whiten", "choice", "residual_moments")
    }
    header["diagnostics"] = asdict(model.diagnostics)
    del header["backend"]
    arrays = {name: getattr(model, field) for name, field in _ARRAYS.items()}
    if (learnt := model.regression) is not None:
        arrays["gap_units"] = np.array([learnt.units.mean, learnt.units.remainder, learnt.units.spread])
        arrays["gap_factors"] = learnt.shrunk
    header["scaling"] = model.scaling
    header["preparation"] = model.preparation and _described(model.preparation, arrays)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, default=np.generic.item))
        for name, array in arrays.items():
            if array is not None:
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _described(chain: Preparation, arrays: dict[str, Floats | None]) -> dict[str, object]:
    """For the header. The steps' arrays are added to `arrays`."""
    steps = []
    for at, step in enumerate(chain.steps):
        values = {each.name: getattr(step, each.name) for each in fields(step)}
        own = [name for name, value in values.items() if isinstance(value, np.ndarray)]
        arrays |= {f"step{at}_{name}": values.pop(name) for name in own}
        steps.append({"step": step.name, **values})
    stored = ("names", "width", "levels", "categories", "drops_gaps")
    return {name: getattr(chain, name) for name in stored} | {"steps": steps}


def _preparation(entry: Mapping[str, Any], archive: zipfile.ZipFile) -> Preparation:
    steps: list[Step] = []
    width = int(entry["width"])
    for at, stored in enumerate(entry["steps"]):
        kind = STEPS[stored["step"]]
        values = {
            each.name: stored[each.name] if each.name in stored else _array(archive, f"step{at}_{each.name}")
            for each in fields(kind)
        }
        if any(isinstance(value, np.ndarray) and value.shape != (width,) for value in values.values()):
            raise ValueError("a step does not fit the columns")
        if kind is Top:
            kept = values["kept"] = tuple(map(int, values["kept"]))
            if not 0 <= kept[0] <= kept[-1] < width or sorted(set(kept)) != list(kept):
                raise ValueError("a step does not fit the columns")
            width = len(kept)
        steps.append(kind(**values))
    levels, categories = (
        {name: tuple(map(str, words)) for name, words in entry[key].items()}
        for key in ("levels", "categories")
    )
    names = None if entry["names"] is None else tuple(map(str, entry["names"]))
    if (names is not None and len(names) != entry["width"]) or not set(levels) <= set(names or ()):
        raise ValueError("the names do not fit the columns")
    return Preparation(
        names, int(entry["width"]), levels, categories, tuple(steps), bool(entry["drops_gaps"])
    )


def _regression(archive: zipfile.ZipFile) -> Regression:
    units, shrunk = Units(*_array(archive, "gap_units")), _array(archive, "gap_factors")
    if shrunk.ndim != 2 or len(shrunk) != len(units.used):
        raise ValueError("the factors do not fit the columns")
    return Regression(units, shrunk)


def read_model(path: str | os.PathLike[str]) -> Model:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _model(archive, os.fspath(path))
        except FewdimsError:
            raise
        except Exception as error:  # zipfile, json and NumPy each have many ways to reject bad bytes
            file.seek(0)
            if file.read(64)[30:].startswith(_HEADER.encode()):
                problem = "is truncated or damaged. Copy it again, or fit the model again"
            else:
                problem = "is not a fewdims model. Make one with Model.save or `fewdims fit --model`"
            raise FewdimsError(f"{os.fspath(path)} {problem}.") from error


def _model(archive: zipfile.ZipFile, path: str) -> Model:
    if archive.getinfo(_HEADER).compress_type != zipfile.ZIP_STORED:
        raise ValueError("the header is compressed")
    header = json.loads(archive.read(_HEADER))
    if header["format"] != FORMAT:
        raise FewdimsError(f"{path} is not a fewdims model.")
    if header["version"] > VERSION:
        raise FewdimsError(
            f"{path} has model format {header['version']:d}, and this release reads up to {VERSION}. "
            "Upgrade fewdims to open it."
        )
    if header["version"] == 1:
        # It took all weights for repeats, and did not store what Kish's sample size needs.
        divisor, sample_size = header["total_weight"] - header["ddof"], header["n_samples"]
        header |= {"divisor": divisor, "sample_size": sample_size, "missing": "impute", "reading": {}}

    def listed(name: str, kind: Callable[..., T]) -> tuple[T, ...] | None:
        return None if header[name] is None else tuple(map(kind, header[name]))

    def optional(name: str) -> Floats | None:
        return _array(archive, name) if f"{name}.npy" in archive.namelist() else None

    sequences = {name: tuple(header["diagnostics"].get(name, ())) for name in ("notes", "left_out")}
    model = Model(
        axes=_array(archive, "components"),
        norms=_array(archive, "singular_values"),
        origin=_array(archive, "mean"),
        origin_remainder=_array(archive, "mean_remainder"),
        column_spread=_array(archive, "column_spread"),
        centered=bool(header["centered"]),
        scaled=bool(header["scaled"]),
        whiten=bool(header["whiten"]),
        totals=Totals(
            int(header["n_samples"]),
            *(float(header[name]) for name in ("total_weight", "ddof", "divisor", "sample_size")),
        ),
        rows=RowFormat(
            feature_names=listed("feature_names", str),
            reading=dict(header["reading"]),
            missing=str(header["missing"]),
            picture_shape=listed("picture_shape", int),
            picture_bits={None: None, 8: 8, 16: 16}[header["picture_bits"]],
        ),
        diagnostics=Diagnostics(**header["diagnostics"] | sequences),
        choice=header["choice"],
        spectrum=optional("spectrum"),
        residual_moments=listed("residual_moments", float),
        preparation=_preparation(header["preparation"], archive) if header.get("preparation") else None,
        column_scale=optional("column_scale"),
        normal_distances=optional("normal_distances"),
        scaling=tuple(map(str, header.get("scaling", ()))),
        regression=_regression(archive) if "gap_units.npy" in archive.namelist() else None,
    )
    count, width = model.axes.shape
    columns = [model.origin, model.origin_remainder, model.column_spread]
    columns += [] if model.column_scale is None else [model.column_scale]
    columns += [] if model.regression is None else [model.regression.units.mean]
    if (chain := model.preparation) and chain.n_variables != width:
        raise ValueError("the preparation does not fit the arrays")
    if model.norms.shape != (count,) or any(array.shape != (width,) for array in columns):
        raise ValueError("the arrays do not fit together")
    if model.normal_distances is not None and model.normal_distances.shape[:-1] != (2,):
        raise ValueError("the distances do not come in pairs")
    if len(model.feature_names or model.origin) != width or not model.totals.divisor > 0:
        raise ValueError("the header does not fit the arrays")
    return model


def _array(archive: zipfile.ZipFile, name: str) -> Floats:
    name += ".npy"
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:  # so a small file cannot fill memory
        raise ValueError("an array is compressed")
    with archive.open(name) as member:
        array: Floats = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1) or array.dtype.kind != "f":  # reading to the end verifies the checksum
            raise ValueError("an array is not what its header says")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
