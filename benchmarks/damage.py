"""Cut and garble a file of every format, and count how each reading ends. Needs Linux or macOS.

python benchmarks/damage.py [TRIALS]

A reading may succeed, since many formats have no checksum, or be refused. It may not crash, hang, or end in
a traceback.
"""

import os
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import tifffile
from scipy import io, sparse

from fewdims import FewdimsError
from fewdims.files import chunks, read

X = np.random.default_rng(0).normal(size=(60, 4)).round(3)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(who=[f"n{row}" for row in range(60)])
SPARSE = sparse.csr_array(X * (X > 0))
SECONDS = 20


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.csv", FRAME[:30].to_csv())
        archive.writestr("2.parquet", FRAME[30:].to_parquet(index=False))


def write_arrow_stream(path):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def write_h5ad(path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(sparse.csr_matrix(SPARSE)).write_h5ad(path)


ARFF_HEADER = "@relation r\n" + "".join(f"@attribute {name} real\n" for name in "abcd") + "@data\n"
WRITERS = {
    "x.csv.gz": FRAME.to_csv,
    "x.csv.bz2": FRAME.to_csv,
    "x.csv.xz": FRAME.to_csv,
    "x.zip": write_zip,
    "x.xlsx": FRAME.to_excel,
    "x.parquet": FRAME.to_parquet,
    "x.feather": FRAME.to_feather,
    "x.arrows": write_arrow_stream,
    "x.npy": lambda path: np.save(path, X),
    "x.npz": lambda path: np.savez_compressed(path, X),
    "sparse.npz": lambda path: sparse.save_npz(path, SPARSE),
    "x.mtx": lambda path: io.mmwrite(path, SPARSE),
    "x.mat": lambda path: io.savemat(path, {"X": X, "s": {"a": "text"}}),
    "packed.mat": lambda path: io.savemat(path, {"X": X}, do_compression=True),
    "sparse.mat": lambda path: io.savemat(path, {"X": SPARSE}),
    "x.h5ad": write_h5ad,
    "x.tif": lambda path: tifffile.imwrite(path, X.reshape(6, 10, 4), photometric="minisblack"),
    "x.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "x.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "x.por": lambda path: pyreadstat.write_por(FRAME, path),
    "x.dta": lambda path: pyreadstat.write_dta(FRAME, path),
    "x.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "x.arff": lambda path: path.write_text(ARFF_HEADER + pd.DataFrame(X).to_csv(header=False, index=False)),
    "x.json": lambda path: FRAME.to_json(path, orient="records"),
    "x.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
}
ENDINGS = {0: "read", 1: "refused", 2: "traceback", 3: "read in part", -signal.SIGALRM: "hang"}


def count_rows(path):
    return sum(piece.values.shape[0] for piece in chunks(read(path), labels=True))


def ending(path):
    """In a process of its own, which a library may bring down."""
    if child := os.fork():
        return ENDINGS.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), "crash")
    signal.alarm(SECONDS)
    try:
        os._exit(0 if count_rows(path) >= len(X) else 3)
    except (FewdimsError, MemoryError):
        os._exit(1)
    except BaseException:
        traceback.print_exc(-2)
        os._exit(2)


def main():
    warnings.simplefilter("ignore")
    trials, rng, failed = int(sys.argv[1]) if sys.argv[1:] else 40, np.random.default_rng(0), False
    with tempfile.TemporaryDirectory() as folder:
        for name, write in WRITERS.items():
            write(path := Path(folder, name))
            assert count_rows(path) == len(X)
            sound, endings = np.fromfile(path, np.uint8), Counter()
            for trial in range(trials):
                damaged = sound[: rng.integers(1, len(sound))] if trial % 4 == 0 else sound.copy()
                if trial % 4:
                    damaged[rng.integers(len(sound), size=3)] = rng.integers(256, size=3)
                damaged.tofile(path)
                endings[ending(path)] += 1
            print(f"{name:12}", dict(endings), flush=True)
            failed |= not endings.keys().isdisjoint({"traceback", "crash", "hang"})
    return failed


if __name__ == "__main__":
    sys.exit(main())
