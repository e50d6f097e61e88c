"""A progress bar for long work, on a terminal only."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fewdims.files import sources
from fewdims.model.printing import printable

_DELAY_SECONDS = 0.7


@contextmanager
def showing_progress(activity: str, *, unless: bool = False) -> Iterator[None]:
    """After a moment, show `activity`, or how much of a file has been read while one is."""
    if unless or not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()
    state: tuple[str, float] = activity, 1.0

    def watch(name: str, share: float) -> None:
        nonlocal state
        state = f"Reading {printable(name)}" if share < 1 else activity, share

    def show() -> None:
        if finished.wait(_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        console = Console(stderr=True)
        with Progress(
            *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task(activity, total=None)
            while not finished.wait(0.1):
                description, share = state
                bar.tasks[0].total = 1 if share < 1 else None
                bar.update(task, description=description, completed=share % 1)

    def show_while_possible() -> None:
        with suppress(OSError):  # the terminal was closed
            show()

    painter = threading.Thread(target=show_while_possible, daemon=True)
    sources.watchers.append(watch)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()
        sources.watchers.remove(watch)
