"""`fewdims transform`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
from cyclopts import Group, Parameter

from fewdims.cli import complain
from fewdims.cli.arguments import check_outputs
from fewdims.cli.inputs import MAIN, Reading, opened, origin_of
from fewdims.cli.progress import showing_progress
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, chunks, read
from fewdims.files.atomic import replacing
from fewdims.files.chunking import chunks_to_project, gather
from fewdims.files.folders import expand_paths
from fewdims.files.names import positional_name
from fewdims.files.writers import STANDARD_OUTPUT, Results, check_page_name, is_array_file, write_rows
from fewdims.model import Model, load
from fewdims.model.limits import CONFIDENCE
from fewdims.model.outliers import Monitor, limits_of
from fewdims.model.projection import refuse_rotated

_JUDGING = Parameter(group=Group("Judging the rows", sort_key=2))


def transform(
    model: Path,
    data: list[str],
    /,
    *,
    output: Annotated[Path | None, MAIN, Parameter(name=["--output", "-o"])] = None,
    report: Annotated[Path | None, MAIN] = None,
    inverse: Annotated[bool, MAIN] = False,
    unshrink: Annotated[bool, MAIN] = False,
    outliers: Annotated[bool, _JUDGING] = False,
    confidence: Annotated[float, _JUDGING] = CONFIDENCE,
    normal: Annotated[list[str] | None, _JUDGING] = None,
    consecutive: Annotated[int | None, _JUDGING] = None,
    contributions: Annotated[bool, _JUDGING] = False,
    row: Annotated[str | None, _JUDGING] = None,
    reading: Reading | None = None,
) -> None:
    """Apply a saved model to new rows.

    Parameters
    ----------
    model
        A file that "fewdims fit --model" wrote.
    data
        Files with the model's columns in any order, a pattern, a folder, or - for standard input.
    output
        Where to write: .csv, .tsv, .parquet, .xlsx, .npy, .h5ad, .tif, .eigenvec, or - for standard output.
        With --inverse and a model of pictures, also a new folder.
    report
        Chart the rows against the model's limits, as one HTML page.
    inverse
        Take scores, and give the rows that they stand for.
    unshrink
        Undo the pull towards 0 that new rows suffer when columns far outnumber the training rows.
    outliers
        Add each row's T² and prediction error, their limits, a verdict, and the variables behind it.
    confidence
        The share of ordinary rows that each limit lets pass.
    normal
        Set those limits from this file of normal rows, which took no part in the fit. May be repeated.
    consecutive
        Add an alarm for each row that ends so many outliers in a row.
    contributions
        Add each variable's signed part in the T² and in the prediction error.
    row
        The row that --report explains, by name or number. By default the first alarm, or the most extreme.
    """
    reading = reading or Reading()
    paths = data if reading.scheduler else expand_paths(data)
    normal = expand_paths(normal) if normal else []
    check_outputs([model, *paths, *normal], [output, report])
    if output is None and report is None:
        raise FewdimsError(
            "Say what to write: --output FILE for the rows, --report FILE.html for a chart, or both."
        )
    if report is not None:
        check_page_name(report)
    elif row is not None:
        raise FewdimsError("--row goes with --report. Add it.")
    if output is None and (outliers or contributions):
        raise FewdimsError("--outliers and --contributions add columns to --output. Add it.")
    fitted = load(model)
    piped = str(output) == STANDARD_OUTPUT
    as_pictures = (
        output
        and inverse
        and fitted.rows.picture_shape
        and not piped
        and (output.is_dir() or not output.suffix)
    )
    labelled = as_pictures or output is None or not is_array_file(output)
    if not outliers and (contributions or (report is None and (normal or consecutive is not None))):
        raise FewdimsError("--normal, --consecutive and --contributions go with --outliers. Add it.")
    if (outliers or report) and inverse:
        raise FewdimsError(
            "--outliers and --report judge rows of data, and --inverse takes scores. Use one at a time."
        )
    if unshrink and (inverse or output is None):
        raise FewdimsError("--unshrink corrects the scores in --output, and there are none. Leave it out.")
    if outliers and not labelled:
        raise FewdimsError("--outliers adds columns, so it needs a table such as .csv, .parquet or .xlsx.")
    options, notes = reading.options(), list[str]()
    monitor = None
    if outliers or report:
        with opened(normal, None, options) if normal else nullcontext() as source:
            limits = limits_of(fitted, confidence, fitted.read(source, **options) if normal else None)
        monitor = Monitor(fitted, limits, consecutive, contributions)
    if reading.scheduler and not inverse:  # the workers read the files before the model sees them
        given = {name: value for name, value in options.items() if value is not None}
        options = {**fitted.rows.reading, **given, **fitted.expected}
    with ExitStack() as stack:
        stack.enter_context(showing_progress("Transforming", unless=piped))
        source = stack.enter_context(opened(paths, reading.scheduler, options))
        if output is None or not inverse:
            table = fitted.read(source, **options)
            if report and monitor:
                from fewdims.views.monitoring import write_control_report

                scratch = stack.enter_context(
                    replacing(report)
                )  # in place only once the rows are written too
                from_normal = bool(normal) or fitted.normal_distances is not None
                write_control_report(scratch, monitor, table, row, confidence, from_normal=from_normal)
                notes += table.all_notes
            if output is not None:
                pieces = _noting((chunks if outliers else chunks_to_project)(table, bool(labelled)), notes)
                blocks = _scores(fitted, pieces, monitor if outliers else None, unshrink)
                write_rows(output, blocks, origin_of(table, paths, reading, fitted.projection.fitted))
        elif as_pictures:
            table = gather(_read_scores(fitted, source, options))
            _write_pictures(fitted, table, output)
        else:
            table = _read_scores(fitted, source, options)
            blocks = _rows(
                fitted, _noting(chunks(table, bool(labelled)), notes), table.memory, bool(labelled)
            )
            # A map keeps its place, but an .h5ad file of scores is not one to add the rows to.
            write_rows(output, blocks, origin_of(table, paths, reading) if table.map_shape else None)
    for note in dict.fromkeys([*table.notes, *notes]):
        complain(f"note: {note}")


def _noting(pieces: Iterable[Table], notes: list[str]) -> Iterator[Table]:
    """The table's pieces. What a streamed file skips is known only on the way, and goes to `notes`."""
    for piece in pieces:
        notes += piece.notes
        yield piece


def _component_names(model: Model) -> tuple[str, ...]:
    return tuple(f"PC{number}" for number in range(1, model.n_components + 1))


def _scores(
    model: Model, pieces: Iterable[Table], monitor: Monitor | None, unshrink: bool
) -> Iterator[Results]:
    done = 0
    for rows in pieces:
        scores = model.projection.scores(rows, unshrink=unshrink, first_row=done)
        done += len(scores)
        yield Results(scores, _component_names(model), rows, monitor.columns(rows) if monitor else {})


def _read_scores(model: Model, source: object, options: dict[str, Any]) -> Table:
    """By the names PC1, PC2, ... where the file has them, else by position."""
    table = read(source, ReadOptions(**options))
    refuse_rotated(table)
    if "PC1" in (table.names or ()):
        table = read(source, ReadOptions(**options, expect=_component_names(model)))
    return replace(table, names=None)


def _rows(model: Model, scores: Iterable[Table], memory: int, labelled: bool) -> Iterator[Results]:
    names = model.feature_names or [positional_name(at) for at in range(model.n_features)]
    if chain := model.preparation:
        names = chain.with_indicators(chain.names or list(map(positional_name, range(chain.width)))) or ()
    # A row of data is wider than its scores, so the pieces are cut smaller in proportion.
    memory = memory * model.n_components // len(names)
    for piece in scores:
        for rows in chunks(replace(piece, memory=memory), labelled):
            yield Results(model.inverse_transform(rows.values), names, rows)


def _write_pictures(model: Model, scores: Table, folder: Path) -> None:
    from fewdims.files.pictures import write_pictures

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FewdimsError(
            f"{folder} is in use, and pictures there could be written over. Name a new folder."
        )
    rows = np.asarray(model.inverse_transform(scores.values))
    folder = folder.resolve()
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        pictures = Path(scratch, "pictures")
        write_pictures(
            pictures, rows, scores.row_names, model.rows.picture_shape or (), model.rows.picture_bits
        )
        os.replace(pictures, folder)
