"""The one rule for threads.

Work uses as many threads as the caller allows BLAS, and no more than the cores that the process may use.
They are either our own, over blocks of rows with BLAS at one thread in each, or BLAS's, in one large call.
Afterwards BLAS is as it was.
"""

import atexit
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, takewhile
from typing import Protocol, TypeVar

from fewdims.machine import cgroups

T = TypeVar("T")
R = TypeVar("R")

# Up to this side, matrices gain less from BLAS's threads than their spinning afterwards costs.
_SHORT_SIDE = 800
# Up to this side, a call takes less time than setting those threads.
_TINY_SIDE = 32
# From this side, a decomposition takes longer than one would wait after Ctrl-C.
_LONG_SIDE = 2000

_alone: ContextVar[bool] = ContextVar("alone", default=False)


class _Library(Protocol):
    """A BLAS, as threadpoolctl shows it."""

    filepath: str
    internal_api: str
    threading_layer: str

    def get_num_threads(self) -> int: ...
    def set_num_threads(self, num_threads: int) -> None: ...


def _libraries() -> Sequence[_Library]:
    return _loaded_libraries("scipy.linalg" in sys.modules)


@cache
def _loaded_libraries(with_scipy: bool) -> Sequence[_Library]:
    """Looked for again once SciPy has brought a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _cpu_limit() -> float:
    return cgroups.cpu_limit()


def cores() -> int:
    """How many this process may keep busy."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, _cpu_limit()))


def _counts_in_environment() -> list[int]:
    """For a BLAS that threadpoolctl cannot see, such as Apple's Accelerate."""
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    outermost = (setting.split(",")[0].strip() for setting in settings)
    return [int(count) for count in outermost if count.isdecimal() and int(count)]


@dataclass
class _Setting:
    """One thread count of one library: the least of what it was and of what each holder asks."""

    library: _Library
    original: int
    asked: dict[object, int] = field(default_factory=dict)

    def change(self, asked: dict[object, int]) -> None:
        before, after = (min([self.original, *limits.values()]) for limits in (self.asked, asked))
        self.asked = asked
        if after == before or self.library.get_num_threads() != before:  # another's change is left to stand
            return
        # From threadpoolctl 3.8 the thread that sets OpenBLAS's count owns it, and all others are ignored.
        # The last holder to leave is seldom the first that came, so no thread may own it.
        disown = getattr(self.library, "clear_controlling_thread", lambda force: None)
        disown(force=True)
        self.library.set_num_threads(after)
        disown(force=True)


# The settings now held, by the library's file and the thread that they apply to, or None for all threads.
_settings: dict[tuple[str, int | None], _Setting] = {}
_lock = threading.RLock()


def _scope(library: _Library) -> tuple[str, int | None]:
    """OpenBLAS's own pool has one count for the process. MKL and OpenMP have one for each thread."""
    shared = library.internal_api == "openblas" and library.threading_layer != "openmp"
    return library.filepath, None if shared else threading.get_ident()


def _release(leaves: Callable[[object], bool]) -> None:
    with _lock:
        for scope, setting in list(_settings.items()):
            if scope == _scope(setting.library):
                setting.change({holder: most for holder, most in setting.asked.items() if not leaves(holder)})
                if not setting.asked:
                    del _settings[scope]


def _forget_holders() -> None:
    """A forked child has none of the threads that would have restored the counts."""
    _release(lambda _: True)
    _settings.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_holders)


@contextmanager
def _blas_at_most(most: int) -> Iterator[int]:
    """Limit BLAS, and yield how many threads the caller allows."""
    holder, counts = object(), []
    try:
        with _lock:
            for library in _libraries():
                setting = _settings.setdefault(_scope(library), _Setting(library, library.get_num_threads()))
                setting.change({**setting.asked, holder: most})
                counts.append(setting.original)
        yield 1 if _alone.get() else min([cores(), *(counts or _counts_in_environment())])
    finally:
        _release(lambda each: each is holder)


def own_threads() -> AbstractContextManager[int]:
    """Hold BLAS at one thread, and yield how many threads of our own may run in its place."""
    return _blas_at_most(1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task that is already one of several running side by side."""
    token = _alone.set(True)
    try:
        with own_threads():
            yield
    finally:
        _alone.reset(token)


def blas_threads() -> AbstractContextManager[int]:
    """Leave the threads to BLAS, which knows nothing of a container's share of the cores."""
    return _blas_at_most(cores())


def blas_threads_for(side: int) -> AbstractContextManager[int]:
    """Give BLAS the threads that pay for products and decompositions of matrices with this shorter side."""
    return own_threads() if side <= _SHORT_SIDE else blas_threads()


def run_sized(side: int, call: Callable[[], R]) -> R:
    """Make one call under `blas_threads_for`. Ctrl-C need not wait for one that frees the GIL."""
    if side <= _TINY_SIDE:
        return call()
    with blas_threads_for(side) as threads:
        return call() if side < _LONG_SIDE else _run_aside(call, threads)


def _run_aside(call: Callable[[], R], threads: int) -> R:
    """A library call cannot be stopped, so Ctrl-C abandons it to a thread of its own."""
    from concurrent.futures import Future

    future: Future[R] = Future()

    def run() -> None:
        try:
            with _blas_at_most(threads):
                result = call()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    try:
        thread.start()
        return future.result()
    finally:
        if not future.done():
            atexit.register(_await_before_unloading, thread)


def _await_before_unloading(thread: threading.Thread) -> None:
    """BLAS hangs or crashes if unloaded in mid-call. A program that dies of Ctrl-C never unloads it."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    interactive = hasattr(sys, "ps1")
    if thread.is_alive() and (interactive or not interrupted):
        thread.join()


def spans(length: int, most: int, multiple: int = 1) -> list[slice]:
    """Cut a range into near-equal slices no longer than `most`, a multiple of `multiple` in number."""
    if length <= most and multiple == 1:
        return [slice(0, length)]
    count = max(1, min(length, -(-length // (most * multiple)) * multiple))
    return [slice(start, stop) for start, stop in pairwise(length * i // count for i in range(count + 1))]


def share(items: Sequence[T], work: Callable[[Iterable[T]], R], threads: int) -> list[R]:
    """Give each thread a fixed run of the items, so that the same input always sums in the same order."""
    if threads == 1 or len(items) <= 1:
        return [work(items)]
    from concurrent.futures import ThreadPoolExecutor

    stopped = threading.Event()

    def run(part: slice) -> R:
        with one_thread():
            return work(takewhile(lambda _: not stopped.is_set(), items[part]))

    first, *others = spans(len(items), len(items), threads)
    with ThreadPoolExecutor(len(others)) as pool:
        try:
            futures = [pool.submit(copy_context().run, run, part) for part in others]
            return [run(first), *(future.result() for future in futures)]
        finally:
            stopped.set()  # after Ctrl-C or an error, the others end at their next block
