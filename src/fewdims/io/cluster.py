"""Connecting to a running Dask cluster, and letting its workers read files."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import glob
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

from fewdims.errors import FewdimsError
from fewdims.io.names import natural_key
from fewdims.io.table import ReadOptions, Table

PATIENCE = 10  # seconds to wait for a scheduler, and then for a first worker

_checked: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Make the cluster at `address` the one on which Dask computes."""
    if not find_spec("distributed"):
        raise FewdimsError('A cluster needs Dask. Install fewdims with its extra "dask".')
    from distributed import Client

    try:
        client = Client(address, timeout=PATIENCE)
    except (OSError, ValueError) as error:
        raise FewdimsError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise FewdimsError(
                f"The cluster has no workers. Start some with `dask worker {address}`."
            ) from None
        check_workers()
        yield


def check_workers() -> None:
    """Fail now if a machine lacks the package: a task that cannot be unpickled gives no useful error."""
    try:
        client = sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return
    workers, known = set(client.nthreads()), _checked.get(client)
    if known is not None and workers <= known:
        return

    def has_package() -> bool:  # a nested function travels by value, so it runs where the package is absent
        import importlib.util

        return importlib.util.find_spec("fewdims") is not None

    answers = client.run(has_package, on_error="ignore") | {
        "the scheduler": client.run_on_scheduler(has_package)
    }
    if lacking := [where for where, found in answers.items() if not found]:
        raise FewdimsError(
            f"fewdims is not installed on {', '.join(lacking[:5])}. Install the same version for the "
            "scheduler and for every worker, and start them again."
        )
    _checked[client] = workers


def read_on_workers(paths: Sequence[str | os.PathLike[str]], options: ReadOptions) -> Table:
    """Each file is one task. Patterns are expanded where the files are."""
    from dask import delayed

    from fewdims.io.lazy import read_parts

    if options.transpose or "-" in paths:
        raise FewdimsError("Workers cannot transpose a table or read standard input. Leave out --scheduler.")
    files = delayed(_matching)([os.path.abspath(path) for path in paths]).compute()
    return read_parts(files, options)


def _matching(patterns: Sequence[str]) -> list[str]:
    files = []
    for pattern in patterns:
        if not (found := [pattern] if os.path.exists(pattern) else sorted(glob(pattern), key=natural_key)):
            raise FewdimsError(f"The workers find no file {pattern}. They need the files at the same path.")
        files += found
    return files
