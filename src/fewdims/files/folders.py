"""From paths, patterns, folders and zips to the files of one table. Each file is used, or is in a note."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from fewdims.errors import FewdimsError
from fewdims.files.formats import PICTURE_SUFFIXES, TABLE_SUFFIXES, VAGUE_SUFFIXES, unread_format
from fewdims.files.names import listing
from fewdims.files.sources import (
    STANDARD_INPUT,
    NoRowsError,
    Source,
    ZipMember,
    decoding,
    files_in,
    natural_order,
    split_suffix,
)

PathLike = str | os.PathLike[str]

# Why a file is left out.
EMPTY_PART = "no rows"
_BACKUP = "backups"
_HIDDEN = "hidden, or a name that starts with _"
_NO_TABLE = "not named as tables"
_REPEATED = "given twice"

_BACKUP_ENDING = re.compile(r"(?i)(\.(bak|backup|old|orig|tmp|part|swp)\d*|~|\.~\d+~)$")
_BACKUP_NAME = re.compile(r"(?i)(^|/)(~\$|(backups?|bak|old)/)|[._-](bak|backup|orig)\.\w+$")
_PROSE = re.compile(r"(?i)read.?me|licen[cs]e|copying|citation|changelog|notes?$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Their folders keep the files of rows that were deleted or overwritten. Only their logs say which.
_VERSIONED_TABLES = {
    "a Delta Lake table": r"_delta_log/",
    "an Apache Hudi table": r"\.hoodie/",
    "an Apache Iceberg table": r"metadata/[^/]*\.metadata\.json",
}
ZARR_MARKS = frozenset({".zarray", ".zgroup", "zarr.json"})
_COMPARED_BYTES = 2**16


@dataclass
class Inputs:
    """The files to read, or else one folder of pictures, and an account of the other files."""

    sources: list[Source] = field(default_factory=list)
    pictures: str | None = None
    title: str | None = None  # the one folder or zip that holds them
    member_named: bool = False
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        return self.remarks + [
            f"Left out {counted_files(len(names))} ({why}): {listing([short_name(n) for n in names], 5)}."
            for why, names in self.left_out.items()
        ]


def counted_files(count: int) -> str:
    return f"{count:,} file{'' if count == 1 else 's'}"


def short_name(name: str) -> str:
    """The end of a long path, which is what tells files apart."""
    return name if len(name) <= 60 else f"…{name[-59:]}"


def expand_paths(paths: Sequence[PathLike]) -> list[str]:
    """Replace each pattern that names no file by its matches, in natural order."""
    found: list[str] = []
    for path in (os.path.expanduser(path) for path in paths):
        if path == STANDARD_INPUT or os.path.exists(path):
            found.append(path)
        elif matches := set(map(Path, glob.glob(path, recursive=True))):
            # A folder that matches stands for all that it holds.
            found += sorted(
                (str(match) for match in matches if matches.isdisjoint(match.parents)), key=natural_order
            )
        else:
            hint = " Download it first." if "://" in path else ""
            raise FewdimsError(f"There is no file {path!r}.{hint}")
    return found


def tables_in(path: PathLike) -> list[Path]:
    """The tables that a folder stands for; none if `path` is no folder."""
    if not os.path.isdir(path) or _are_pictures(names := files_in(path)):
        return []
    return [Path(path, name) for name, why in _reasons(names).items() if why is None]


def find_inputs(paths: Sequence[PathLike], member: str | int | None = None) -> Inputs:
    """`member` is the one file to take from a zip that has a file of that name."""
    given = [
        each for path in paths for each in ([path] if isinstance(path, Source) else expand_paths([path]))
    ]
    names = {os.fspath(path) for path in given}
    inputs = Inputs()
    for path in given:
        name = os.fspath(path)
        if not isinstance(path, Source) and os.path.isdir(path):
            _add_folder(inputs, name, alone=len(given) == 1)
        elif _BACKUP_ENDING.search(name) and _BACKUP_ENDING.sub("", name) in names:
            inputs.left_out[_BACKUP].append(name)
        elif len(given) > 1 and os.path.isfile(name) and not os.path.getsize(name):
            inputs.left_out[EMPTY_PART].append(name)
        elif (source := path if isinstance(path, Source) else Source(path)).suffix == ".zip":
            _add_zip(inputs, source, member)
        else:
            inputs.sources.append(source)
    if len(given) > 1:
        inputs.title = None
    if len(inputs.sources) > 1 or inputs.title:
        _refuse_parts_of_versioned(inputs.sources)
        _account_for_repeats(inputs)
    if len(inputs.sources) > 1 and inputs.title is None:
        _label_partitions(inputs.sources)
    if not inputs.sources and inputs.pictures is None:
        where = os.fspath(given[0]) + (" and the rest hold" if len(given) > 1 else " holds")
        raise FewdimsError(" ".join([f"{where} no tables and no pictures.", *inputs.notes()]))
    return inputs


def _add_folder(inputs: Inputs, folder: str, *, alone: bool) -> None:
    names = files_in(folder)
    if _are_pictures(names):
        if not alone:
            raise FewdimsError(f"{folder} holds pictures. Give one folder that has all of them, by itself.")
        inputs.pictures = folder
        return
    for name in _choose_tables(inputs, names, folder):
        path = os.path.join(folder, name)
        if not os.path.isfile(path):
            raise FewdimsError(f"{path} is a broken link, or not an ordinary file. Mend or remove it.")
        try:
            inputs.sources.append(Source(path))
            inputs.sources[-1].partition = _partition(PurePath(Path(folder).resolve().name, name))
        except NoRowsError:
            inputs.left_out[EMPTY_PART].append(name)
    inputs.title = Path(folder).resolve().name


def _add_zip(inputs: Inputs, source: Source, wanted: str | int | None) -> None:
    import weakref
    from zipfile import ZipFile

    source = source.unpacked()
    handle = source.raw()
    weakref.finalize(source, handle.close)
    with decoding(source.name, "a zip"):
        archive = ZipFile(handle)
        members = [member for member in archive.infolist() if not member.is_dir()]
        named = {member.filename: member for member in members}
        if len(named) < len(members):
            raise FewdimsError(f"{source.name} holds two files of one name. Unpack the one that you want.")
        asked = [name for name in named if wanted in (name, PurePosixPath(name).name)]
        inputs.member_named |= bool(asked)
        if not asked and _are_pictures(list(named)):
            raise FewdimsError(f"{source.name} holds pictures. Unpack it, and give the folder.")
        for name in asked or _choose_tables(inputs, sorted(named, key=natural_order), source.name):
            if named[name].flag_bits & 1:
                raise FewdimsError(f"{source.name} is locked by a password. Unpack it first.")
            try:
                inputs.sources.append(ZipMember(source, archive, named[name]))
                inputs.sources[-1].partition = _partition(PurePosixPath(name))
            except NoRowsError:
                inputs.left_out[EMPTY_PART].append(name)
            except NotImplementedError:
                raise FewdimsError(f"{source.name} is packed by a rare method. Unpack it first.") from None
    inputs.title = source.path.name


def _is_hidden(name: str) -> bool:
    """Spark and its like keep their own files under a leading _, but a partition's key may have one too."""
    return any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in PurePosixPath(name).parts)


def _are_pictures(names: Sequence[str]) -> bool:
    """Whether tables, if there are any, only go with the pictures."""
    visible = [name for name in names if not any(part.startswith(".") for part in name.split("/"))]
    pictures = [name for name in visible if split_suffix(name)[1] in PICTURE_SUFFIXES]
    tables = [name for name in visible if split_suffix(name)[1] in TABLE_SUFFIXES]
    tables_on_top, on_top = sum("/" not in name for name in tables), {name.split("/")[0] for name in visible}
    return len(pictures) >= max(1, len(tables)) and 2 * tables_on_top <= len(on_top)


def _reasons(names: Sequence[str]) -> dict[str, str | None]:
    """Why each file of a folder is left out; None for a table."""
    reasons: dict[str, str | None] = {}
    vague, n_others = [], 0
    for name in names:
        stem, suffix = split_suffix(PurePosixPath(name).name)
        if _is_hidden(name):
            reasons[name] = _HIDDEN
        elif _BACKUP_ENDING.search(name) or _BACKUP_NAME.search(name):
            reasons[name] = _BACKUP
        else:
            reasons[name] = None if suffix in TABLE_SUFFIXES else _NO_TABLE
            if _PROSE.match(stem):
                continue
            if suffix in VAGUE_SUFFIXES or (not suffix and stem[-1].isdigit()):  # as Hadoop's part-00000
                vague.append(name)
            else:
                n_others += 1
    # Beside sure tables, or among many other files, a .txt or a .json is more often their description.
    return reasons if None in reasons.values() or len(vague) < n_others else reasons | dict.fromkeys(vague)


def _choose_tables(inputs: Inputs, names: Sequence[str], holder: str) -> list[str]:
    _refuse_versioned(names, holder)
    if not ZARR_MARKS.isdisjoint(names):
        raise unread_format(holder, ".zarr")
    tables: dict[str, str] = {}
    for name, why in _reasons(names).items():
        if why is not None:
            inputs.left_out[why].append(name)
        elif (twin := tables.setdefault(split_suffix(name)[0], name)) != name:
            raise FewdimsError(
                f"{holder} has both {twin} and {name}, which may be one table saved twice. "
                f"Name the files that you want, or give a pattern such as '*{split_suffix(name)[1]}'."
            )
    nested = sum("/" in name for name in tables.values())
    if len(names) > 1 and tables:
        where = f", {nested:,} of them in subfolders" if nested else ""
        inputs.remarks.append(f"Found {counted_files(len(tables))} to read in {holder}{where}.")
    return list(tables.values())


def _refuse_versioned(names: Sequence[str], holder: PathLike) -> None:
    for kind, log in _VERSIONED_TABLES.items():
        if match := re.search(f"(?m)^(.*/)?{log}", "\n".join(names)):
            raise FewdimsError(
                f"{Path(holder, match[1] or '')} is {kind}, whose files also hold rows that were deleted or "
                "overwritten. Export its current rows to Parquet with its own library, or pass a data frame."
            )


def _refuse_parts_of_versioned(sources: Sequence[Source]) -> None:
    """The Parquet files of such a table may lie several folders below its log."""
    folders = {
        source.path.parent for source in sources if source.is_plain_file and source.suffix == ".parquet"
    }
    for parent in {parent for folder in map(Path.resolve, folders) for parent in (folder, *folder.parents)}:
        logs = [f"{name}/" for name in ("_delta_log", ".hoodie") if (parent / name).is_dir()]
        logs += [f"metadata/{file.name}" for file in parent.glob("metadata/*.metadata.json")]
        _refuse_versioned(logs, parent)


def _partition(path: PurePath) -> dict[str, str | None]:
    """Hive's layout, in which a column's value is the name of a folder: year=2024/site=a/part-0.parquet."""
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _label_partitions(sources: Sequence[Source]) -> None:
    """For files that were named or matched: the folders in which their paths differ."""
    files = [source for source in sources if source.is_plain_file]
    shared = len(os.path.commonprefix([source.path.parent.parts for source in files]))  # noqa: RUF071
    for source in files:
        source.partition = {**_partition(PurePath(*source.path.parts[shared:])), **source.partition}


def _account_for_repeats(inputs: Inputs) -> None:
    """A file counts once, under however many names. A copy of it may be meant, so it is used and named."""
    distinct: dict[object, Source] = {}
    for source in inputs.sources:
        if distinct.setdefault(os.path.realpath(source.path), source) is not source:
            inputs.left_out[_REPEATED].append(source.name)
    inputs.sources = list(distinct.values())
    if copies := list(_copies(inputs.sources)):
        copy, original = (short_name(source.name) for source in copies[0])
        inputs.remarks.append(
            f"The rows of {counted_files(len(copies))} count twice: {copy!r} is a copy of {original!r}."
        )


def _copies(sources: Sequence[Source]) -> Iterator[tuple[Source, Source]]:
    """Each file that has the bytes of an earlier one, with that one. Few are read beyond their start."""
    from hashlib import blake2b, file_digest

    by_size, by_start, by_bytes = defaultdict(list), defaultdict(list), dict[bytes, Source]()
    for source in sources:
        by_size[source.size, *source.partition.items()].append(source)
    for key, alike in by_size.items():
        for source in alike if len(alike) > 1 else ():
            with decoding(source.name, "whole"), source.raw() as handle:
                by_start[key, blake2b(handle.read(_COMPARED_BYTES)).digest()].append(source)
    for alike in by_start.values():
        by_bytes.clear()
        for source in alike if len(alike) > 1 else ():
            with decoding(source.name, "whole"), source.raw() as handle:
                original = by_bytes.setdefault(file_digest(handle, blake2b).digest(), source)  # type: ignore[call-overload]
            if original is not source:
                yield source, original
