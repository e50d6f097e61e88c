"""A collection that is visited piece by piece, wherever the pieces are."""

import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Any, Generic, TypeVar

from fewdims.matrices.threads import own_threads, share

T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")


class Pieces(ABC, Generic[T]):
    """Pieces in row order. A `merge` takes an earlier and a later result, and changes neither."""

    @abstractmethod
    def expand(self, split: Callable[[T], Iterable[U]]) -> "Pieces[U]":
        """Lazily replace each piece by any number of others."""

    @abstractmethod
    def fold(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        """Merge the results of `work` on every piece."""

    @abstractmethod
    def sift(
        self, work: Callable[[T], tuple[R, U | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Pieces[U]]":
        """Fold the first results of `work`, and keep the second ones where they are cheap to visit again."""


class LocalPieces(Pieces[T]):
    """Pieces in this process. Of those that `sift` keeps, `memory` bytes stay in memory."""

    def __init__(self, source: list[T] | Callable[[], Iterable[T]], memory: float = float("inf")) -> None:
        self._source = source
        self._memory = memory

    def __iter__(self) -> Iterator[T]:
        return iter(self._source if isinstance(self._source, list) else self._source())

    def expand(self, split: Callable[[T], Iterable[U]]) -> "LocalPieces[U]":
        return LocalPieces(lambda: chain.from_iterable(map(split, self)), self._memory)

    def fold(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        def run(pieces: Iterable[T]) -> R:
            return reduce(merge, map(work, pieces))

        if not isinstance(self._source, list) or len(self._source) == 1:
            return run(self)
        with own_threads() as threads:
            return reduce(merge, share(self._source, run, threads))

    def sift(
        self, work: Callable[[T], tuple[R, U | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Pieces[U]]":
        store = _Store(self._memory)

        def run(piece: T) -> R:
            result, kept = work(piece)
            if kept is not None:
                store.add(kept)
            return result

        total = reduce(merge, map(run, self))
        return total, LocalPieces(store.replay if store.spooled else store.held)


class _Store:
    """Holds objects that have `nbytes` until the memory is used, then spools them to an anonymous file."""

    def __init__(self, memory: float) -> None:
        self.held: list[Any] = []
        self.spooled = 0
        self._room = memory

    def add(self, piece: Any) -> None:
        self._room -= piece.nbytes
        if self._room >= 0:
            self.held.append(piece)
            return
        if not self.spooled:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
            weakref.finalize(self, self._file.close)
        pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
        self.spooled += 1

    def replay(self) -> Iterator[Any]:
        yield from self.held
        self._file.seek(0)
        for _ in range(self.spooled):
            yield pickle.load(self._file)
