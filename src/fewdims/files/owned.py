"""A folder of outputs that can be written again and again, and never loses a file of its user's.

A hidden record holds the digest of each file that was written. Only a file that still has its digest is ever
replaced or removed. The folder itself stays where it is: Windows cannot rename one over another, nor move one
in which a file or a terminal is open.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from fewdims.errors import FewdimsError, warn
from fewdims.files.atomic import replacing

RECORD = ".fewdims-output.json"
_LEFT_BY_WINDOWS = ("desktop.ini", "thumbs.db")

Digests = Mapping[str, list[str]]  # two for a name while its file is being exchanged


def own_files(folder: Path) -> list[Path]:
    """The files that the next writing replaces or removes. Refuses a folder that is someone else's."""
    record = _record(folder)
    return [file for file in _entries(folder) if file.name in record and _digest(file) in record[file.name]]


@contextmanager
def refilling(path: str | os.PathLike[str], inputs: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of the earlier outputs if the block ends well."""
    folder = Path(path).expanduser()
    _record(folder)
    read = [file for file in inputs if os.path.isfile(file)]
    for file in own_files(folder) if read else ():
        if any(map(file.samefile, read)):
            raise FewdimsError(f"{file} is an input, and is never written over. Name another folder.")
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    scratch = folder / f".fewdims-{os.urandom(6).hex()}"
    try:
        for part in ("new", "old"):
            (scratch / part).mkdir(parents=True)
        yield scratch / "new"
        _exchange(folder, scratch / "new", scratch / "old")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):  # they go only if they stayed empty
            for each in made:
                each.rmdir()


def _exchange(folder: Path, new: Path, old: Path) -> None:
    """Move the old files out and the new ones in. If one cannot be moved, as when Excel has it, undo all."""
    before = {file.name: _record(folder)[file.name] for file in own_files(folder)}
    after = {file.name: [_digest(file)] for file in _entries(new)}
    renamed = []
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            os.rename(source, target)
            undo.callback(os.rename, target, source)

        # A process that is killed half way leaves both kinds of file, and the next must know both.
        _write_record(folder, {name: before.get(name, []) + after.get(name, []) for name in before | after})
        for name in before:
            try:
                move(folder / name, old / name)
            except PermissionError:
                raise FewdimsError(
                    f"{folder / name} cannot be replaced, so nothing was. Close it in any other program."
                ) from None
        for name in after:
            if os.path.lexists(target := folder / name):
                move(target, aside := _free_name(target))
                renamed.append(f"{target} was not as fewdims wrote it, and is kept as {aside.name}.")
            move(new / name, target)
        _write_record(folder, after)
        undo.pop_all()
    for message in renamed:
        warn(message, UserWarning)


def _record(folder: Path) -> Digests:
    if os.path.lexists(folder) and not folder.is_dir():
        raise FewdimsError(f"{folder} is a file. Name a folder.")
    with suppress(FileNotFoundError, ValueError):
        record = json.loads((folder / RECORD).read_bytes())
        if isinstance(record, dict) and all(isinstance(digests, list) for digests in record.values()):
            return record
    if any(file.name[0] != "." and file.name.lower() not in _LEFT_BY_WINDOWS for file in _entries(folder)):
        raise FewdimsError(f"{folder} holds files, and fewdims did not make it. Name a new or empty folder.")
    return {}


def _write_record(folder: Path, digests: Digests) -> None:
    with replacing(folder / RECORD) as scratch:
        scratch.write_text(json.dumps(digests, indent=1), encoding="utf-8")


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _digest(file: Path) -> str:
    if file.is_symlink() or not file.is_file():
        return ""
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _free_name(file: Path) -> Path:
    names = (file.with_stem(f"{file.stem}-yours{f'-{at}' * (at > 1)}") for at in count(1))
    return next(name for name in names if not os.path.lexists(name))
