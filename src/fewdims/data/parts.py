"""A collection that is visited part by part, wherever the parts are."""

import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Generic, Protocol, TypeVar

from fewdims.machine.threads import own_threads, share


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T")
U = TypeVar("U")
R = TypeVar("R")
K = TypeVar("K", bound=Sized)


class Parts(ABC, Generic[T]):
    """Parts in row order. A `merge` takes an earlier and a later result, and changes neither."""

    @abstractmethod
    def flat_map(self, split: Callable[[T], Iterable[U]]) -> "Parts[U]":
        """Lazily replace each part by any number of others."""

    @abstractmethod
    def reduce(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        """Merge the results of `work` on every part."""

    @abstractmethod
    def reduce_and_keep(
        self, work: Callable[[T], tuple[R, K | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Parts[K]]":
        """Merge the first results of `work`, and keep the second ones where they are cheap to visit again."""


class LocalParts(Parts[T]):
    """Parts in this process. Of those that are kept, `memory` bytes stay in memory."""

    def __init__(self, source: list[T] | Callable[[], Iterable[T]], memory: float = float("inf")) -> None:
        self._source = source
        self._memory = memory

    def __iter__(self) -> Iterator[T]:
        return iter(self._source if isinstance(self._source, list) else self._source())

    def flat_map(self, split: Callable[[T], Iterable[U]]) -> "LocalParts[U]":
        return LocalParts(lambda: chain.from_iterable(map(split, self)), self._memory)

    def reduce(self, work: Callable[[T], R], merge: Callable[[R, R], R]) -> R:
        def run(parts: Iterable[T]) -> R:
            return reduce(merge, map(work, parts))

        if not isinstance(self._source, list) or len(self._source) == 1:
            return run(self)
        with own_threads() as threads:
            return reduce(merge, share(self._source, run, threads))

    def reduce_and_keep(
        self, work: Callable[[T], tuple[R, K | None]], merge: Callable[[R, R], R]
    ) -> "tuple[R, Parts[K]]":
        store = _Store[K](self._memory)

        def run(part: T) -> R:
            result, kept = work(part)
            if kept is not None:
                store.add(kept)
            return result

        total = reduce(merge, map(run, self))
        return total, LocalParts(store.replay if store.spooled else store.held)


class _Store(Generic[K]):
    """Holds parts until the memory is used, then spools them to an anonymous file."""

    def __init__(self, memory: float) -> None:
        self.held: list[K] = []
        self.spooled = 0
        self._room = memory

    def add(self, part: K) -> None:
        self._room -= part.nbytes
        if self._room >= 0:
            self.held.append(part)
            return
        if not self.spooled:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
            weakref.finalize(self, self._file.close)
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
        self.spooled += 1

    def replay(self) -> Iterator[K]:
        yield from self.held
        self._file.seek(0)
        for _ in range(self.spooled):
            yield pickle.load(self._file)
