"""The arguments that every command checks before any work: -k, and outputs that must destroy no file."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewdims.errors import FewdimsError
from fewdims.files.folders import PathLike, tables_in
from fewdims.files.formats import TABLE_SUFFIXES
from fewdims.files.formats.plink import companions
from fewdims.files.owned import own_files
from fewdims.files.sources import split_suffix


def parse_count(text: str) -> int | float | str:
    """A count, a fraction, or else the text, which may name a rule."""
    try:
        return int(text) if text.lstrip("-+").isdecimal() else float(text)
    except ValueError:
        return text


def check_outputs(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, an output that is an input, another output, or not an ordinary file."""
    read = {_identity(file) for path in inputs if path is not None for file in _files_of(path)}
    written = set()
    for path in outputs:
        if path is None or os.fspath(path) == "-":
            continue
        identity = _identity(path)
        if identity in read:
            raise FewdimsError(f"{path} is an input, and is never written over. Choose another name.")
        if identity in written:
            raise FewdimsError(f"{path} is named for two outputs. Give each its own name.")
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise FewdimsError(f"{path} is a device or a pipe. Name an ordinary file.")
        written.add(identity)


def check_folder(folder: Path, inputs: Sequence[PathLike | None]) -> None:
    """Refuse a folder for all outputs that is someone else's, or whose files would be read or lost."""
    if os.fspath(folder) == "-" or split_suffix(folder.name)[1] in (*TABLE_SUFFIXES, ".html", ".fewdims"):
        raise FewdimsError(
            f"--output takes a folder, not {folder}. For one file, use --scores, --report or --model."
        )
    for path in inputs:
        if path and os.path.isdir(path) and folder.resolve().is_relative_to(Path(path).resolve()):
            raise FewdimsError(
                f"{folder} lies within {path}, where it would be read as data. Name another folder."
            )
    check_outputs(inputs, own_files(folder))


def _files_of(path: PathLike) -> list[PathLike]:
    return [path, *tables_in(path), *companions(Path(path))]


def _identity(path: PathLike) -> object:
    """The same for every name of one file: links, other case, and a file redirected to standard input."""
    try:
        status = os.fstat(0) if os.fspath(path) == "-" else os.stat(path)
    except OSError:
        return os.path.normcase(Path(path).resolve())
    return status.st_dev, status.st_ino
