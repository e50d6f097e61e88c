"""Model files: an uncompressed ZIP of a JSON header and .npy arrays. docs/model-format.md specifies it."""

import json
import os
import zipfile
from dataclasses import asdict
from typing import Any

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.io.atomic import replacing
from fewdims.model.diagnostics import Diagnostics
from fewdims.model.model import Model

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
}
_VALUES: dict[str, Any] = {
    "n_samples": int,
    "total_weight": float,
    "ddof": float,
    "divisor": float,
    "sample_size": float,
    "missing": str,
    "reading": dict,
    "centered": bool,
    "scaled": bool,
    "whiten": bool,
}
_OPTIONAL: dict[str, Any] = {"feature_names": str, "residual_moments": float, "picture_shape": int}


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    header = {"format": FORMAT, "version": VERSION, "choice": model.choice}
    header["picture_bits"] = model.picture_bits
    header |= {name: kind(getattr(model, name)) for name, kind in _VALUES.items()}
    for name, kind in _OPTIONAL.items():
        items = getattr(model, name)
        header[name] = None if items is None else [kind(item) for item in items]
    header["diagnostics"] = asdict(model.diagnostics)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for name, field in _ARRAYS.items():
            if (array := getattr(model, field)) is not None:
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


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
        header |= _absent_from_format_1(header)
    values = {name: kind(header[name]) for name, kind in _VALUES.items()}
    for name, kind in _OPTIONAL.items():
        values[name] = None if header[name] is None else tuple(map(kind, header[name]))
    for name, field in _ARRAYS.items():
        absent = name == "spectrum" and "spectrum.npy" not in archive.namelist()
        values[field] = None if absent else _array(archive, f"{name}.npy")
    diagnostics = Diagnostics(**header["diagnostics"] | {"notes": tuple(header["diagnostics"]["notes"])})
    bits = {None: None, 8: 8, 16: 16}[header["picture_bits"]]
    model = Model(**values, choice=header["choice"], diagnostics=diagnostics, picture_bits=bits)
    count, width = model.axes.shape
    columns = [model.origin, model.origin_remainder, model.column_spread]
    if model.norms.shape != (count,) or any(array.shape != (width,) for array in columns):
        raise ValueError("the arrays do not fit together")
    if len(model.feature_names or model.origin) != width or not model.divisor > 0:
        raise ValueError("the header does not fit the arrays")
    return model


def _absent_from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 took all weights for repeats, and did not store what Kish's sample size needs."""
    divisor = header["total_weight"] - header["ddof"]
    return {"divisor": divisor, "sample_size": header["n_samples"], "missing": "impute", "reading": {}}


def _array(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:  # so a small file cannot fill memory
        raise ValueError("an array is compressed")
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1) or array.dtype.kind != "f":  # reading to the end verifies the checksum
            raise ValueError("an array is not what its header says")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
