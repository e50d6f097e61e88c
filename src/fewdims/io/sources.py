"""Files and standard input as things that can be opened any number of times."""

import io
import os
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeVar

from fewdims.errors import FewdimsError
from fewdims.io.chunking import chunk_bytes
from fewdims.io.disk import SharedFile
from fewdims.io.table import RowStream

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


class FileStream(RowStream):
    nbytes: int  # of its variables as one matrix; an estimate


class Source:
    """One input. A pipe is copied to a temporary file first, since its start is read more than once."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        piped = os.fspath(path) == STANDARD_INPUT
        self.name = "standard input" if piped else os.fspath(path)
        self._copy: SharedFile | None = None
        if piped:
            self._keep(sys.stdin.buffer)
        elif self.path.is_file():
            self.path = self.path.absolute()
            self.size = self.path.stat().st_size
        else:
            with self.path.open("rb") as pipe:
                self._keep(pipe)
        if not self.size:
            raise FewdimsError(f"{self.name} is empty.")
        with self.raw() as handle:
            start = handle.read(10)
        self.compression = next(
            (name for magic, name in _COMPRESSION.items() if start.startswith(magic)), None
        )
        stem = Path(self.path.stem) if self.path.suffix.lower() in _COMPRESSED_SUFFIXES else self.path
        self.suffix = stem.suffix.lower()

    def __fspath__(self) -> str:
        return self.name

    def _keep(self, pipe: IO[bytes]) -> None:
        from tempfile import TemporaryFile

        handle = TemporaryFile()  # noqa: SIM115  (the shared file closes it)
        self._copy = SharedFile(handle)
        shutil.copyfileobj(pipe, handle, 2**20)
        self.size = handle.tell()

    def raw(self) -> IO[bytes]:
        """The bytes as they are stored."""
        return (
            self.path.open("rb") if self._copy is None else io.BufferedReader(_Cursor(self._copy, self.size))
        )

    def unpacked(self) -> "Source":
        """The same input without compression, for formats that are not read from start to end."""
        if self.compression:
            with self.open() as (handle, _):
                self._keep(handle)
            self.compression = None
        return self

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """The decompressed bytes, and a function that gives the position in the stored ones."""
        with ExitStack() as stack:
            raw = handle = stack.enter_context(self.raw())
            if self.compression:
                handle = stack.enter_context(import_module(self.compression).open(raw))
            try:
                yield handle, raw.tell
            except Exception as error:
                damaged = isinstance(error, EOFError) or type(error).__module__ in ("gzip", "zlib", "_lzma")
                if damaged or (self.compression == "bz2" and type(error) is OSError and not error.errno):
                    raise FewdimsError(f"{self.name} is damaged or cut short: {error}.") from None
                raise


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

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        with self._file.lock:
            self._file.read_into(view, self._position)
        self._position += len(view)
        return len(view)


def read_ahead(work: Callable[[Item], Result], items: Iterable[Item], memory: int) -> Iterator[Result]:
    """`map` on threads, in order, only as far ahead as the memory budget allows."""
    from concurrent.futures import Future, ThreadPoolExecutor

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = max(1, min(cores, memory // (2 * chunk_bytes(memory))))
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
