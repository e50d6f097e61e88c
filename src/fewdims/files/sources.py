"""Files, members of a zip and standard input, as things that can be opened any number of times."""

import errno
import io
import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import copy
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

from fewdims.data.disk import SharedFile, changed, stamp
from fewdims.errors import FewdimsError, TooLargeError
from fewdims.files.chunking import chunk_bytes
from fewdims.files.names import natural_key
from fewdims.machine.memory import exceeds_total, in_words, total
from fewdims.machine.threads import cores

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

    from _typeshed import WriteableBuffer

Item = TypeVar("Item")
Result = TypeVar("Result")

STANDARD_INPUT = "-"
_COMPRESSION = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")

# Called with a file's name and the share of it that has been read. The command shows a bar with them.
watchers: list[Callable[[str, float], None]] = []


def report_progress(name: str, share: float) -> None:
    for watcher in watchers:
        watcher(name, share)


class FileError(FewdimsError):
    """The message names its file. Any other that arises in reading one gets the name put before it."""


class NoRowsError(FileError):
    """A file is empty, or has a header alone. As one part of several, it is left out."""


def check_claim(nbytes: int, name: str) -> None:
    """For formats that must be loaded whole."""
    if exceeds_total(nbytes):
        raise TooLargeError(
            f"{name} needs {in_words(nbytes)}, and the machine has {in_words(total())}. "
            "CSV, Parquet, Arrow and 2-D .npy files are read in pieces, at any size."
        )


def natural_order(name: str) -> tuple[list[int | str], str]:
    return natural_key(name), name


def files_in(folder: str | os.PathLike[str]) -> list[str]:
    """All files below a folder, relative to it and in natural order. Links are followed once."""

    def refuse(error: OSError) -> None:
        raise error

    names, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort(key=lambda name: (os.path.islink(os.path.join(parent, name)), name))
        inside = Path(parent).relative_to(folder)
        names += [(inside / file).as_posix() for file in files]
    return sorted(names, key=natural_order)


def split_suffix(name: str) -> tuple[str, str]:
    """A file's name without its endings, and the ending that shows its format: ".csv" for A.CSV.GZ."""
    stem, suffix = os.path.splitext(name)
    if suffix.lower() in _COMPRESSED_SUFFIXES:
        stem, suffix = os.path.splitext(stem)
    return stem, suffix.lower()


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """Around a library's reader, which raises any of a dozen unrelated types for a damaged file."""
    try:
        yield
    except FewdimsError:
        raise
    except MemoryError:
        raise TooLargeError(
            f"{name} asks for more memory than there is: it is too large or damaged."
        ) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise FileError(f"{name} is damaged, or is not {kind} ({cause}). Copy or save it again.") from error


class Source:
    """One input. A pipe is copied to a temporary file first, since its start is read more than once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        piped = os.fspath(path) == STANDARD_INPUT
        self.name = "standard input" if piped else os.fspath(path)
        self._copy: SharedFile | None = None
        self._stamp: tuple[int, ...] = ()
        if piped:
            self._keep(sys.stdin.buffer)
        elif self.path.is_file():
            self.path = self.path.absolute()
            status = self.path.stat()
            self.size, self._stamp = status.st_size, stamp(status)
        else:
            with self.path.open("rb") as pipe:
                self._keep(pipe)
        self._identify()

    def _identify(self) -> None:
        if not self.size:
            raise NoRowsError(f"{self.name} is empty.")
        with self.raw() as handle:
            start = handle.read(10)
        self.compression = next(
            (name for magic, name in _COMPRESSION.items() if start.startswith(magic)), None
        )
        self.suffix = split_suffix(self.name)[1]
        self.partition: Mapping[str, str | None] = {}  # what its folders, named key=value, say of its rows

    def __fspath__(self) -> str:
        return self.name

    def _keep(self, pipe: IO[bytes]) -> None:
        from tempfile import TemporaryFile

        handle = TemporaryFile()  # noqa: SIM115  (the shared file closes it)
        shared = SharedFile(handle)
        shutil.copyfileobj(pipe, handle, 2**20)
        self._copy, self.size = shared, handle.tell()

    @property
    def is_plain_file(self) -> bool:
        """Whether `path` holds the very bytes that `raw` gives."""
        return self._copy is None and bool(self._stamp)

    def forget_time(self) -> None:
        """Know the file by its size alone, since each machine of a cluster may have its own copy."""
        self._stamp = self._stamp[:1]

    def check_unchanged(self) -> None:
        """Every pass must see the same rows."""
        try:
            same = not self.is_plain_file or stamp(self.path.stat())[: len(self._stamp)] == self._stamp
        except (FileNotFoundError, NotADirectoryError):
            same = False
        if not same:
            raise changed(self.name)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a pass. A change also explains any error that the pass ends in."""
        self.check_unchanged()
        try:
            yield
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def raw(self) -> IO[bytes]:
        """The bytes as they are stored."""
        return (
            self.path.open("rb") if self._copy is None else io.BufferedReader(_Cursor(self._copy, self.size))
        )

    def unpacked(self) -> "Source":
        """The same input without compression, for formats that are not read from start to end."""
        if not self.compression and (self._copy or self.is_plain_file):
            return self
        plain = copy(self)  # so that its temporary file is closed once it has been read
        with self.open() as (handle, _):
            plain._keep(handle)
        plain.compression = None
        return plain

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """The decompressed bytes, and a function that gives the position in the stored ones."""
        with self.unchanged(), ExitStack() as stack:
            raw = handle = stack.enter_context(self.raw())
            if self.compression:
                handle = stack.enter_context(import_module(self.compression).open(raw))
            try:
                yield handle, raw.tell
            except Exception as error:
                library = type(error).__module__
                damaged = isinstance(error, EOFError) or library in ("gzip", "zlib", "_lzma", "zipfile")
                if damaged or (type(error) is OSError and not error.errno):  # the last is bzip2's
                    raise FileError(f"{self.name} is damaged or cut short: {error}.") from None
                raise


class ZipMember(Source):
    def __init__(self, outer: Source, archive: "ZipFile", member: "ZipInfo") -> None:
        self._outer, self._archive, self._member = outer, archive, member
        self.name, self.size = f"{outer.name}/{member.filename}", member.file_size
        self.path, self._copy, self._stamp = outer.path / member.filename, None, ()
        self._identify()

    def check_unchanged(self) -> None:
        self._outer.check_unchanged()

    def raw(self) -> IO[bytes]:
        return super().raw() if self._copy else self._archive.open(self._member)


class _Cursor(io.RawIOBase):
    """A position of one's own in a shared file."""

    def __init__(self, file: SharedFile, size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        with self._file.lock:
            self._file.read_into(view, self._position)
        self._position += len(view)
        return len(view)


def read_ahead(work: Callable[[Item], Result], items: Iterable[Item], memory: int) -> Iterator[Result]:
    """`map` on threads, in order, only as far ahead as the memory budget allows."""
    from concurrent.futures import Future, ThreadPoolExecutor

    workers = max(1, min(cores(), memory // (2 * chunk_bytes(memory))))
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
