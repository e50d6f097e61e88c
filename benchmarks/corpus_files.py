"""Each table of a zip of CSV files must give the same variables from its file as from its data frame.

python benchmarks/corpus_files.py ../shared/data/corpus.zip [--every 10]

A file that is stopped, for a code such as -999 or for words among a column's numbers, is listed. It is
then compared as its message advises: with na="none", and without the columns that mix words and numbers.
A last row labelled "Grand Total" must be missing from the file's table.
"""

import argparse
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fewdims import FewdimsError
from fewdims.files import ReadOptions, RowStream, Table, read
from fewdims.files.chunking import gather


def _read(data: object, options: ReadOptions) -> Table | None:
    try:
        table = read(data, options)
        return gather(table) if isinstance(table.data, RowStream) else table
    except FewdimsError as error:
        if "No column of numbers" in str(error) or "no table of numbers" in str(error):
            return None
        raise


def difference(path: Path, *, stopped: bool) -> str | None:
    """How the file's table differs from that of the frame that pandas reads."""
    frame = pd.read_csv(path, float_precision="round_trip", low_memory=False, na_values=["?"])
    frame.columns = [" ".join(name.split()) for name in frame.columns]
    if (frame.iloc[-1:] == "Grand Total").any(axis=None):
        frame = frame.iloc[:-1]
    texts = frame.select_dtypes(exclude=["number", "bool"])
    mixed = [name for name in texts if pd.to_numeric(texts[name].astype(str), errors="coerce").notna().any()]
    options = ReadOptions(na="none", exclude=mixed or None) if stopped else ReadOptions()
    expected, table = _read(frame, options), _read(path, options)
    if table is None or expected is None:
        return None if table is expected else "only one of the two has variables"
    if table.names != expected.names:
        return f"the variables differ in {sorted(set(table.names or ()) ^ set(expected.names or ()))}"
    if not np.array_equal(table.values, expected.values, equal_nan=True):
        return f"the values differ: {table.values.shape} and {expected.values.shape}; {table.notes}"
    return None


def refusal(path: Path) -> str | None:
    try:
        _read(path, ReadOptions())
    except FewdimsError as error:
        return str(error)
    return None


def tables(archive: Path, every: int) -> Iterator[Path]:
    with zipfile.ZipFile(archive) as members, tempfile.TemporaryDirectory() as folder:
        for name in sorted(name for name in members.namelist() if name.endswith(".csv"))[::every]:
            yield Path(members.extract(name, folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    count = stopped = different = 0
    for path in tables(arguments.archive, arguments.every):
        count += 1
        if message := refusal(path):
            stopped += 1
            print(f"stopped   {message.removeprefix(str(path.parent.parent))}")
        if found := difference(path, stopped=bool(message)):
            different += 1
            print(f"DIFFERENT {path.parent.name}/{path.name}: {found}")
    print(f"{count} tables: {stopped} are stopped, and {different} differ.")
    return int(different > 0)


if __name__ == "__main__":
    sys.exit(main())
