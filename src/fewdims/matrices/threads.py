"""Threads over blocks of rows, each running BLAS on its own."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise, takewhile
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_alone: ContextVar[bool] = ContextVar("alone", default=False)


def _blas() -> Any:
    return _loaded_blas("scipy.linalg" in sys.modules)


@cache
def _loaded_blas(with_scipy: bool) -> Any:
    """Looked for again once SciPy has brought a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """BLAS's thread count is process-wide: the first fit to arrive lowers it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.threads = 1
        self.limiter: Any = None

    def acquire(self) -> int:
        with self.lock:
            if not self.holders:
                counts = [library.num_threads for library in _blas().lib_controllers]
                self.threads = min(counts, default=os.cpu_count() or 1)
                self.limiter = _blas().limit(limits=1)
            self.holders += 1
            return self.threads

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.limiter.restore_original_limits()


_limit = _Limit()


def _forget_other_threads() -> None:
    global _limit
    if _limit.holders:
        _limit.limiter.restore_original_limits()
    _limit = _Limit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS at one thread, and yield how many threads the caller had allowed it."""
    limit = _limit
    threads = limit.acquire()
    try:
        yield 1 if _alone.get() else threads
    finally:
        limit.release()


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task that is already one of several running side by side."""
    token = _alone.set(True)
    try:
        with own_threads():
            yield
    finally:
        _alone.reset(token)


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
        _alone.set(True)
        return work(takewhile(lambda _: not stopped.is_set(), items[part]))

    first, *others = spans(len(items), len(items), threads)
    with ThreadPoolExecutor(len(others)) as pool:
        try:
            futures = [pool.submit(copy_context().run, run, part) for part in others]
            return [copy_context().run(run, first), *(future.result() for future in futures)]
        finally:
            stopped.set()  # after Ctrl-C or an error, the others end at their next block


def interruptibly(call: Callable[[], R]) -> R:
    """Run one long library call aside, so that Ctrl-C need not wait for it."""
    from concurrent.futures import Future

    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future.result()
