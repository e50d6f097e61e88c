"""Run `fewdims fit --output` on each table of a zip of CSV files, and check the folder against itself.

python benchmarks/output.py ../shared/data/corpus.zip [--every 10] [--keep FOLDER]

The tables take turns among several sets of options. One that the reader refuses is counted apart.
"""

import argparse
import io
import sys
import tempfile
import traceback
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from PIL import Image

import fewdims
from fewdims import cli

OPTIONS = ("--scale", "", "--scale --rotation promax", "--scale -k 1", "--scale --robust --missing drop")


def faults(folder: Path, data: Path) -> Iterator[str]:
    model = fewdims.load(folder / "model.fewdims")
    tables = {file.stem: pd.read_csv(file) for file in folder.glob("*.csv")}
    names = list(tables["loadings"])[1:]
    scores, plain = tables["scores"][names].to_numpy(), np.asarray(model.transform(data))
    # A rotation changes the scores and the loadings, and not what they rebuild.
    rebuilt, expected = scores @ tables["loadings"][names].to_numpy().T, plain @ model.components
    if names[0] == "PC1":
        rebuilt, expected = scores, plain
    if not np.allclose(rebuilt, expected, atol=1e-7 * np.nanmax(np.abs(expected)), equal_nan=True):
        yield "the scores are not the saved model's"
    sums = tables["row_contributions"][names].sum()
    if not (np.isclose(sums, 100) | (sums == 0)).all():
        yield "the rows' contributions do not add up to 100"
    for name, sheet in pd.read_excel(folder / "tables.xlsx", sheet_name=None).items():
        if name != "contents" and sheet.columns.size != tables[name].columns.size:
            yield f"the sheet {name} differs from its file"
    paragraph = (folder / "methods.txt").read_text("utf-8").split("\n")[2]
    if f"{model.n_samples:,} observations" not in paragraph or {"nan", "None"} & set(paragraph.split()):
        yield f"the methods are wrong: {paragraph}"
    for drawing in folder.glob("*.svg"):
        ElementTree.parse(drawing)
        with Image.open(drawing.with_suffix(".png")) as picture:
            ink = np.asarray(picture.convert("L")) < 128
        if ink[[0, -1]].any() or ink[:, [0, -1]].any():
            yield f"{drawing.stem} runs off its edge"


def outcome(data: Path, options: str, folder: Path) -> tuple[str, list[str]]:
    def run(*more: str) -> int:
        return cli.main(["fit", str(data), *options.split(), *more])

    with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
        try:
            if run("--output", str(folder)):
                return ("refused", []) if run() else ("faulty", [said.getvalue()])
            found = list(faults(folder, data))
        except Exception:
            found = [traceback.format_exc()]
    return "faulty" if found else "sound", found + [
        f"(said) {line}" for line in said.getvalue().split("\n") if "warning" in line
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="leave the folders here, to be looked at")
    arguments, counts = parser.parse_args(), Counter[str]()
    with zipfile.ZipFile(arguments.corpus) as corpus:
        members = sorted(name for name in corpus.namelist() if name.endswith(".csv"))
        for member, options in zip(members[:: arguments.every], cycle(OPTIONS)):
            with tempfile.TemporaryDirectory() as scratch:
                data = Path(corpus.extract(member, scratch))
                verdict, remarks = outcome(data, options, Path(arguments.keep or scratch, f"{data.stem}-out"))
            counts[verdict] += 1
            for remark in remarks:
                print(f"{member} {options}: {remark}", flush=True)
    print(dict(counts))
    return int(counts["faulty"] > 0)


if __name__ == "__main__":
    sys.exit(main())
