"""`fewdims fit`."""

import json
import re
import shlex
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cyclopts import Group, Parameter

from fewdims.analysis import Analysis, analyze
from fewdims.cli import typed
from fewdims.cli.arguments import check_folder, check_outputs, parse_count
from fewdims.cli.inputs import MAIN, Reading, opened, origin_of
from fewdims.cli.progress import showing_progress
from fewdims.errors import FewdimsError
from fewdims.files.atomic import replacing
from fewdims.files.chunking import chunks_to_project
from fewdims.files.folders import expand_paths
from fewdims.files.owned import refilling
from fewdims.files.writers import STANDARD_OUTPUT, Results, check_page_name, is_array_file, write_rows
from fewdims.files.writers.fields import Fitted, write_eigenvalues
from fewdims.model.printing import printable

_COLUMNS, _PREPARING, _METHOD, _OUTPUT = (
    Parameter(group=Group(title, sort_key=place))
    for place, title in enumerate(("Columns and rows", "Preparing the numbers", "Method", "More output"), 2)
)


def fit(
    data: list[str],
    /,
    *,
    output: Annotated[Path | None, MAIN, Parameter(name=["--output", "-o"])] = None,
    scale: Annotated[
        bool | Literal["pareto", "binomial"] | None, MAIN, Parameter(negative="--no-scale")
    ] = None,
    n_components: Annotated[str, MAIN, Parameter(name=["--n-components", "-k"])] = "auto",
    color: Annotated[str | None, MAIN] = None,
    columns: Annotated[list[str] | None, _COLUMNS] = None,
    labels: Annotated[Path | None, _COLUMNS] = None,
    supplementary: Annotated[list[str] | None, _COLUMNS] = None,
    weights: Annotated[str | None, _COLUMNS] = None,
    counts: Annotated[bool, _COLUMNS] = False,
    n_samples: Annotated[int | None, _COLUMNS] = None,
    prepare: Annotated[list[str] | None, _PREPARING] = None,
    top: Annotated[int | None, _PREPARING] = None,
    clip: Annotated[float | None, _PREPARING] = None,
    column_weights: Annotated[list[str] | None, _PREPARING] = None,
    categorical: Annotated[list[str] | None, _PREPARING] = None,
    levels: Annotated[list[str] | None, _PREPARING, Parameter(allow_leading_hyphen=True)] = None,
    below_limit: Annotated[list[str] | None, _PREPARING] = None,
    rotation: Annotated[Literal["varimax", "promax", "oblimin"] | None, _METHOD] = None,
    robust: Annotated[bool, _METHOD] = False,
    missing: Annotated[Literal["impute", "mean", "drop", "error"] | None, _METHOD] = None,
    center: Annotated[bool, _METHOD, Parameter(negative="--no-center")] = True,
    whiten: Annotated[bool, _METHOD] = False,
    ddof: Annotated[float, _METHOD] = 1,
    retain: Annotated[Literal["variance", "singular_values"], _METHOD] = "variance",
    solver: Annotated[Literal["auto", "covariance", "covariance_svd", "svd", "krylov"], _METHOD] = "auto",
    shape: Annotated[str | None, _OUTPUT] = None,
    model: Annotated[Path | None, _OUTPUT] = None,
    normal: Annotated[list[str] | None, _OUTPUT] = None,
    scores: Annotated[Path | None, _OUTPUT] = None,
    report: Annotated[Path | None, _OUTPUT] = None,
    as_json: Annotated[bool, _OUTPUT, Parameter(name="--json")] = False,
    reading: Reading | None = None,
) -> None:
    """Fit a PCA and say what it found.

    Parameters
    ----------
    data
        Files with the same columns, a pattern for them, a folder, or - for standard input.
    n_components
        A count, a fraction such as 0.9, "all", or a rule: auto, parallel, kaiser, broken-stick,
        gavish-donoho, mle or cv.
    center
        Subtract each column's mean.
    scale
        Divide each column by its standard deviation. Use it when the columns have different units.
        "--scale pareto" divides by the root of that, and "--scale binomial" suits counts of an allele:
        it is the default for a PLINK file. Numbers beside --categorical are scaled, but for --no-scale.
    whiten
        Give scores of unit variance.
    ddof
        Variances divide by the number of rows minus this.
    retain
        What a fraction for -k measures.
    solver
        The algorithm.
    missing
        Estimate the gaps, fill them with column means, use complete rows only, or stop at the first gap.
        By default impute, and mean for a PLINK file.
    weights
        The column of row weights.
    counts
        The weights count independent rows. Otherwise tests go by Kish's effective sample size.
    robust
        Leave out the rows that lie far from the bulk, even if they are a quarter of all, and list them.
    prepare
        Steps for each row, in order and joined by commas: log, log1p, sqrt, total, clr, snv, derivative1 and
        derivative2. A derivative takes its window as in derivative1:11.
    top
        Keep only so many columns: those that vary most after --prepare.
    clip
        Bound the centred and scaled values on both sides.
    column_weights
        A weight for each column (1,1,2), or for some (age=2,q*=0.5). It multiplies the column's variance.
    categorical
        Columns of words or codes that take part, given as for --columns.
    levels
        The words of an ordered scale, read as 1, 2, 3 and so on: never,sometimes,often. May be repeated.
    below_limit
        A spelling such as "<LOD", read as half the column's least value. "<0.05" is then read as 0.025.
    columns
        The variables, given as for --exclude. Both may be repeated.
    supplementary
        Columns that stay out of the fit and are then related to the components.
    rotation
        Rotate the components, so that each variable loads on few of them. The last two let them correlate.
    n_samples
        The file is a correlation or covariance matrix of so many rows.
    model
        Save the model, for "fewdims transform".
    normal
        Set that model's outlier limits from this file of normal rows, which take no part in the fit.
    scores
        Write the scores and labels: .csv, .tsv, .parquet, .xlsx, .npy, .h5ad, .tif, or - for standard output.
        With .eigenvec, PLINK's .eigenval is written beside it.
    report
        Write a report as one HTML page.
    color
        The column that colours the rows in the figures.
    shape
        A second column of groups, which gives the rows their markers.
    output
        A folder for everything: the report, every table and figure, the model and a paragraph of methods.
    labels
        A sample sheet, joined to the rows by name. Its columns serve --color, --shape and --supplementary.
    as_json
        Print one JSON object in place of the summary.
    """
    reading = reading or Reading()
    paths = data if reading.scheduler else expand_paths(data)
    eigenvalues = scores.with_suffix(".eigenval") if scores and scores.suffix.lower() == ".eigenvec" else None
    if eigenvalues and rotation:
        raise FewdimsError("Rotated scores are not eigenvectors. Write them as .tsv or .parquet.")
    if normal and model is None:
        raise FewdimsError("--normal sets the limits of the model that --model saves. Add it.")
    normal = expand_paths(normal) if normal else []
    check_outputs([*paths, labels, *normal], [model, scores, eigenvalues, report, output])
    if output is not None:
        check_folder(output, [*paths, labels, *normal])
    if report is not None:
        check_page_name(report)
    if folders := [path for path in (model, scores, eigenvalues, report) if path and path.is_dir()]:
        raise FewdimsError(f"{folders[0]} is a folder. Name a file.")
    piped = str(scores) == STANDARD_OUTPUT
    if STANDARD_OUTPUT in (str(model), str(report)) or (piped and as_json):
        raise FewdimsError("Standard output takes either --json or --scores. Name a file for the others.")
    if (color, shape) != (None, None) and report is None and output is None:
        raise FewdimsError(
            "--color and --shape mark the rows in figures. Add --output FOLDER or --report FILE.html."
        )
    labelled = scores is not None and not is_array_file(scores)
    options = reading.options() | {"columns": columns, "weights": weights}
    options |= {"categorical": categorical, "levels": levels, "below_limit": below_limit}

    # Every output is put in place only when all of them have been written.
    with ExitStack() as stack:
        folder = None if output is None else stack.enter_context(refilling(output))
        model_file, scores_file, report_file = (
            path if path is None or str(path) == STANDARD_OUTPUT else stack.enter_context(replacing(path))
            for path in (model, scores, report)
        )
        with showing_progress("Fitting"):
            analysis = analyze(
                stack.enter_context(opened(paths, reading.scheduler, options)),
                parse_count(n_components),
                supplementary=supplementary,
                rotation=rotation,
                labels=labels,
                n_samples=n_samples,
                center=center,
                scale=scale,
                prepare=prepare,
                top=top,
                clip=clip,
                column_weights=column_weights and _parse_weights(",".join(column_weights)),
                whiten=whiten,
                ddof=ddof,
                retain=retain,
                solver=solver,
                missing=missing,
                counts=counts,
                robust=robust,
                **options,
            )
            if report_file is not None:
                analysis.to_html(report_file, color=color, shape=shape)
            if model_file is not None:
                saved = analysis.monitored_model()
                if normal:
                    rows = stack.enter_context(opened(normal, None, reading.options()))
                    saved = saved.with_limits(rows, **reading.options())
                saved.save(model_file)
            text = _json(analysis) if as_json else analysis.summary(scale_hint="--scale")
        if folder is not None:
            from fewdims.views.folder import fill

            with showing_progress("Writing the tables and figures"):
                fill(folder, analysis, color, shape, _command_line())
        if scores_file is not None:
            analysis.training.require_rows()
            names = analysis.component_names
            pieces, fitted = chunks_to_project(analysis.table, labelled), _fitted(analysis)
            blocks = (Results(analysis.project(rows), names, rows) for rows in pieces)
            with showing_progress("Writing the scores", unless=piped):
                write_rows(scores_file, blocks, origin_of(analysis.table, paths, reading, fitted))
            if eigenvalues:
                write_eigenvalues(stack.enter_context(replacing(eigenvalues)), fitted)
    print(text, file=sys.stderr if piped else sys.stdout)
    if output is not None:
        print(printable(f"The report, tables, figures, model and methods are in {output}."), file=sys.stderr)
    if rotation and (model or output):
        print("The saved model is not rotated: `fewdims transform` gives PC1, PC2, ...", file=sys.stderr)


def _fitted(analysis: Analysis) -> Fitted:
    fitted, components = analysis.model.projection.fitted, analysis.components
    if not analysis.rotation:
        return fitted
    variances = components.shares * analysis.model.total_variance
    return replace(fitted, axes=components.loadings.T, variances=variances, shares=components.shares)


def _command_line() -> str:
    """What was typed, quoted for this system's shell."""
    words = ["fewdims", *typed.get()]
    if sys.platform == "win32":
        return " ".join(word if re.fullmatch(r"[-\w.:/\\=]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def _parse_weights(text: str) -> list[float] | dict[str, float]:
    try:
        if "=" not in text:
            return [float(item) for item in text.split(",")]
        if not re.fullmatch(r"([^=]+=[^,=]+(,|$))+", text):
            raise ValueError(text)
        return {name.strip(): float(weight) for name, weight in re.findall(r"([^=]+)=([^,]+),?", text)}
    except ValueError:
        raise FewdimsError(f"--column-weights takes 1,1,2 or age=2,height=0.5, not {text!r}.") from None


def _json(analysis: Analysis) -> str:
    model, diagnostics = analysis.model, analysis.model.diagnostics
    result = {
        "n_samples": model.n_samples,
        "sample_size": model.sample_size,
        "n_features": model.n_features,
        "n_components": model.n_components,
        "feature_names": model.feature_names,
        "explained_variance": _numbers(model.explained_variance),
        "explained_variance_ratio": _numbers(model.explained_variance_ratio),
        "singular_values": _numbers(model.singular_values),
        "components": _numbers(model.components),
        "mean": _numbers(model.mean),
        "scale": None if model.scale is None else _numbers(model.scale),
        "prepared": list(model.preparation.describe()) if model.preparation else [],
        "choice": model.choice,
        **vars(diagnostics),
        "estimated_error": _numbers(diagnostics.estimated_error),
        "set_aside": dict(diagnostics.set_aside),
    }
    if analysis.rotation:
        result["rotated_loadings"] = _numbers(analysis.components.loadings.T)
        result["component_correlations"] = _numbers(analysis.components.mutual_correlations)
        result["communalities"] = _numbers(analysis.components.communalities)
    return json.dumps(result, allow_nan=False, default=lambda scalar: scalar.item())


def _numbers(values: object) -> object:
    """As nested lists, with null for what JSON cannot spell."""
    array = np.asarray(values, dtype=float)
    finite = np.isfinite(array)
    return (array if finite.all() else np.where(finite, array.astype(object), None)).tolist()  # type: ignore[call-overload]
