"""The page of `fewdims transform --report`: new rows against a model's limits."""

from base64 import b64encode
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import numpy as np

from fewdims.files import Table
from fewdims.model.outliers import Monitor
from fewdims.model.printing import counted
from fewdims.views.canvas import export, offscreen
from fewdims.views.charts import ControlChart, control_chart
from fewdims.views.panels import draw_control_chart
from fewdims.views.templates import templates

_MOST_LISTED = 100


def write_control_report(
    path: Path, monitor: Monitor, table: Table, row: str | None, confidence: float, *, from_normal: bool
) -> None:
    control, picture, limits = control_chart(monitor, table, row), BytesIO(), monitor.limits
    with offscreen():
        export(draw_control_chart(control, confidence, None), {"svg": picture})
    multiples = np.column_stack([control.t2 / limits.t2, control.spe / limits.spe])
    worst = np.argsort(-np.nan_to_num(multiples).max(axis=1), kind="stable")
    listed = np.sort(worst[: min(control.outlier.sum(), _MOST_LISTED)])
    basis = "were set by rows known to be normal" if from_normal else "assume independent Gaussian rows"
    page = (
        templates()
        .get_template("control.html")
        .render(
            title=Path(table.source).name if table.source else "New rows",
            sentences=[*_verdict(control, monitor, confidence), f"The limits {basis}."],
            picture=b64encode(picture.getvalue()).decode(),
            rows=[(control.names[at], *multiples[at], control.drivers[at]) for at in listed],
            cut=len(listed) < control.outlier.sum(),
            notes=table.all_notes,
            version=version("fewdims"),
        )
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _verdict(control: ControlChart, monitor: Monitor, confidence: float) -> list[str]:
    if np.isinf(monitor.limits.spe):
        return ["The model rests on too few rows, for this many components, to set limits."]
    count, judged = int(control.outlier.sum()), int(np.count_nonzero(~np.isnan(control.spe)))
    sentences = [
        f"{count:,} of {counted(judged, 'row')} ({count / judged:.1%}) lie{'s' * (count == 1)} beyond a "
        f"{100 * confidence:.10g}% limit."
    ]
    if control.alarms is not None:
        run = f"{counted(monitor.consecutive or 1, 'outlier')} in a row"
        sentences.append(
            f"The first alarm, for {run}, is at {control.names[control.alarms[0]]}."
            if len(control.alarms)
            else f"There is no alarm for {run}."
        )
        if control.reordered:
            sentences.append(
                "Runs are counted in time here; the alarm column of --outliers follows the file's order."
            )
    return sentences
