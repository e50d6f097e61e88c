"""Every file of a folder, a pattern or a zip is used or named, and no file may change between passes."""

import gzip
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal

import fewdims
from fewdims import FewdimsError
from fewdims.cli import main
from fewdims.data.dense import Dense
from fewdims.files import ReadOptions, chunks, read
from fewdims.files.chunking import gather
from fewdims.files.folders import find_inputs

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)).round(4), columns=list("abc"))
PARTS = [FRAME[start : start + 10] for start in range(0, 60, 10)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".parquet":
        content.to_parquet(path, index=False)
    elif path.suffix == ".xlsx":
        content.to_excel(path, index=False)
    else:
        content.to_csv(path, index=False)


USED = ["1.csv", "2.CSV", "3.xlsx", "4.csv.gz", "more/5.parquet", "more/deeper/6.csv"]
LEFT_OUT = {
    "1.csv.bak": PARTS[0],
    "1.csv~": PARTS[0],
    "backup/2.csv": PARTS[1],
    "~$3.xlsx": "lock",
    ".hidden.csv": PARTS[0],
    "_temporary/0.csv": PARTS[0],
    "empty.csv": "",
    "header.csv": FRAME[:0],
    "none.parquet": FRAME[:0],
    "README.txt": "1 2 3",
    "plot.png": "a picture",
}


def untidy_folder():
    for name, content in [*zip(USED, PARTS, strict=True), *LEFT_OUT.items()]:
        save(f"d/{name}", content)


@pytest.mark.parametrize("packed", [False, True])
def test_every_file_is_used_or_named(packed):
    untidy_folder()
    table = read(shutil.make_archive("d", "zip", "d") if packed else "d")
    assert_array_equal(table.values, FRAME)
    notes = " ".join(table.notes)
    assert [name for name in LEFT_OUT if f"{name}'" not in notes] == []
    assert "4 files (backups)" in notes
    assert "3 files (no rows)" in notes


@pytest.mark.parametrize("data", ["d/*", "d/**", ["d", "d/1.csv"], ["d/1.csv", "d/link.csv", "d/sub"]])
def test_no_file_is_read_twice(data):
    for name, part in [("1.csv", PARTS[0]), ("1.csv.bak", PARTS[0]), ("sub/2.csv", PARTS[1])]:
        save(f"d/{name}", part)
    os.symlink("1.csv", "d/link.csv")
    if data == ["d", "d/1.csv"]:
        os.symlink("..", "d/sub/up")
    table = read(data)
    assert_array_equal(table.values, FRAME[:20])
    assert "(given twice)" in " ".join(table.notes)


@pytest.mark.parametrize("suffix", ["parquet", "json"])
def test_a_zip_of_many_parts_keeps_few_files_open(suffix):
    with zipfile.ZipFile("d.zip", "w") as archive:
        for row in range(60):
            part = FRAME[row : row + 1]
            content = part.to_parquet(index=False) if suffix == "parquet" else part.to_json(orient="records")
            archive.writestr(f"{row}.{suffix}", content)
    process = psutil.Process()
    count = getattr(process, "num_fds", None) or process.num_handles
    before, inputs = count(), find_inputs(["d.zip"])
    assert_array_equal(read(inputs.sources).values, FRAME)
    assert count() < before + 20


def test_one_file_of_a_zip():
    untidy_folder()
    assert_array_equal(
        read(shutil.make_archive("d", "zip", "d"), ReadOptions(sheet="3.xlsx")).values, PARTS[2]
    )


def test_a_copy_is_named_and_one_table_in_two_formats_is_refused():
    save("d/jan.csv", PARTS[0])
    save("d/jan (1).csv", PARTS[0])
    assert "count twice" in " ".join(read("d").notes)
    save("d/jan.xlsx", PARTS[0])
    with pytest.raises(FewdimsError, match=r"both jan\.csv and jan\.xlsx"):
        read("d")


def test_text_files_count_where_nothing_else_is_a_table():
    save("d/README.txt", "About this")
    with pytest.raises(FewdimsError, match=r"no tables and no pictures.*README"):
        read("d")
    save("d/1.txt", PARTS[0])
    save("d/2.dat", PARTS[1])
    assert_array_equal(read("d").values, FRAME[:20])
    for suffix in ("bed", "bim", "fam"):
        save(f"d/genotypes.{suffix}", "1 2 3")
    with pytest.raises(FewdimsError, match="no tables"):
        read("d")


def hive(with_key=False):
    for part, year, site in zip(
        PARTS, [2023, 2023, 2024], ["a%2Fb", "c", "__HIVE_DEFAULT_PARTITION__"], strict=False
    ):
        save(f"d/batch={year}/site={site}/part-0.parquet", part.assign(batch=year) if with_key else part)
    save("d/_SUCCESS", "")


@pytest.mark.parametrize("with_key", [False, True])
@pytest.mark.parametrize("data", ["d", "d/**/*.parquet"])
@pytest.mark.parametrize("exclude", [None, "site,c"])
def test_hive_partitions_are_labels(data, with_key, exclude):
    hive(with_key)
    table = read(data, ReadOptions(exclude=exclude))
    assert_array_equal(table.values, FRAME[:30][["a", "b"] if exclude else ["a", "b", "c"]])
    assert list(map(int, table.labels["batch"][::10])) == [2023, 2023, 2024]
    assert list(table.labels["site"][::10]) == ["a/b", "c", None]


@pytest.mark.parametrize("data", ["t", "t/data", "t/**/*.parquet", ".", "t.zip"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_overwritten_rows_is_refused(data, log, kind):
    save("t/data/1.parquet", PARTS[0])
    save("t/data/2.parquet", PARTS[1])
    save(f"t/{log}", "{}")
    shutil.make_archive("t", "zip", "t")
    with pytest.raises(FewdimsError, match=kind):
        read(data)


def test_an_output_may_not_be_a_table_of_the_input_folder(capsys):
    untidy_folder()
    assert main(["fit", "d", "--scores", "d/more/5.parquet"]) == 1
    assert "is an input" in capsys.readouterr().err


LARGE = pd.DataFrame(np.random.default_rng(1).normal(size=(30_000, 3)).round(4), columns=list("abc"))


@pytest.mark.parametrize("change", ["cut", "grown", "rewritten"])
@pytest.mark.parametrize("moment", ["between passes", "in a pass"])
@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.npy"])
def test_a_file_that_changes_is_an_error(name, moment, change):
    np.save(name, LARGE) if name == "x.npy" else save(name, LARGE)
    os.utime(name, (0, 0))
    table = read(name, ReadOptions(memory="1MB"))
    pieces = chunks(table)
    if moment == "in a pass":
        next(pieces)
    stored = Path(name).read_bytes()
    half = stored[: stored.index(b"\n", len(stored) // 2) + 1]
    Path(name).write_bytes({"cut": half, "grown": stored + b"1,2,3\n", "rewritten": stored}[change])
    with pytest.raises(FewdimsError, match=f"{name} changed while"):
        list(pieces)


def test_a_large_table_in_a_zip_is_streamed():
    save("d/x.csv", LARGE)
    Path("d/y.csv.gz").write_bytes(gzip.compress(FRAME.to_csv(index=False).encode()))
    table = read(shutil.make_archive("d", "zip", "d"), ReadOptions(memory="1MB"))
    assert not isinstance(table.data, Dense)
    assert_array_equal(gather(table).values, pd.concat([LARGE, FRAME]))


@pytest.mark.parametrize("frame", [FRAME, LARGE])
def test_transform_prints_what_was_left_out(frame, capsys):
    fewdims.fit(FRAME, 2).save("m")
    save("d/x.csv", frame.to_csv(index=False) + "Source: made up\n")
    save("d/y.csv", FRAME[:5])
    save("d/x.csv.bak", FRAME)
    assert main(["transform", "m", "d", "-o", "-", "--memory", "1MB"]) == 0
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 1 + len(frame) + 5
    assert "x.csv.bak" in err
    assert "x.csv: " in err
    assert "Source: made up" in err


@pytest.fixture(scope="module")
def client():
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        yield client


@pytest.mark.parametrize("data", ["d/**/*.parquet", "d", "d/**"])
def test_workers_read_the_rows_and_labels_that_are_read_here(client, data):
    from fewdims.files.cluster import read_on_workers

    hive()
    save("d/top.parquet", PARTS[3])
    save("d/none.parquet", FRAME[:0])
    data = os.path.abspath(data)
    here, there = read(data), read_on_workers([data], ReadOptions())
    assert here.values.shape == (40, 3)
    assert_array_equal(there.data.values.compute(), here.values)
    assert (there.notes, there.set_aside) == (here.notes, here.set_aside)
    assert_array_equal(there.labels["site"], here.labels["site"])


def test_workers_read_gaps_as_the_model_remembers_them(client):
    save("d/1.csv", FRAME.assign(a=FRAME["a"].mask(FRAME.index < 4, -999)))
    for name, where in (("here", []), ("there", ["--scheduler", client.scheduler.address])):
        assert main(["fit", "d", "-k", "2", "--na", "-999", "--model", name, *where]) == 0
        assert main(["transform", name, "d", "-o", f"{name}.npy", *where]) == 0
    np.testing.assert_allclose(np.load("there.npy"), np.load("here.npy"), atol=1e-6)
    assert np.abs(np.load("there.npy")).max() < 9


def test_a_worker_with_another_version_is_named(client):
    from fewdims.files.cluster import connected

    def claim(version):
        __import__("fewdims").__version__ = version

    client.run(claim, "0.0.7")
    try:
        with pytest.raises(FewdimsError, match=r"another version: 0\.0\.7 on tcp"):
            connected(client.scheduler.address).__enter__()
    finally:
        client.run(claim, fewdims.__version__)
