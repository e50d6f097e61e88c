"""Connecting to a running Dask cluster, and letting its workers read files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.chunking import chunks, gather
from fewdims.files.files import JoinedFiles, read_part
from fewdims.files.folders import Inputs, find_inputs
from fewdims.files.formats import format_of
from fewdims.files.lazy import check_workers, lazy_table
from fewdims.files.sentinels import refuse_codes
from fewdims.files.sources import STANDARD_INPUT, Source
from fewdims.files.table import ReadOptions, Table

PATIENCE = 10  # seconds to wait for a scheduler, and then for a first worker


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


def read_on_workers(paths: Sequence[str | os.PathLike[str]], options: ReadOptions) -> Table:
    """Each file is one task. Patterns and folders are opened where the files are, by the same rules."""
    from dask import compute, delayed

    if options.transpose or STANDARD_INPUT in paths:
        raise FewdimsError("Workers cannot transpose a table or read standard input. Leave out --scheduler.")
    inputs = delayed(_find)([os.path.abspath(os.path.expanduser(path)) for path in paths]).compute()
    outlines = compute(*(delayed(partial(_outline, source, options))() for source in inputs.sources))
    joined = JoinedFiles(inputs, outlines, options)
    parts = [delayed(partial(_whole, joined.only(source), options))() for source in joined.sources]
    outline = replace(joined.table().outline(), labels=dict.fromkeys(joined.labels, np.empty(0)))
    if options.gap_spellings:
        outline.reading = {**outline.reading, "na": options.gap_spellings}
    return lazy_table(outline, parts, weighted=options.weights is not None)


def _find(paths: Sequence[str]) -> Inputs:
    try:
        inputs = find_inputs(paths)
    except FewdimsError as error:
        raise FewdimsError(f"{error} The workers need the files at the same path.") from None
    if inputs.pictures or not all(source.is_plain_file for source in inputs.sources):
        raise FewdimsError("Workers cannot share out a zip, a pipe or pictures. Leave out --scheduler.")
    for source in inputs.sources:
        source.forget_time()
    return inputs


def _outline(source: Source, options: ReadOptions) -> Table | None:
    table = read_part(source, options)
    if table is None:
        return None
    if table.data.streamed and format_of(source).is_text:  # what is skipped shows only on the way
        table.notes += tuple(note for chunk in chunks(table) for note in chunk.notes)
    return table.outline()


def _whole(part: JoinedFiles, options: ReadOptions) -> Table:
    table = replace(part.table(), source=part.sources[0].name)
    return refuse_codes(gather(table), options)
