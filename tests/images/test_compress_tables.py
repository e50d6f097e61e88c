import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from images.samples import MEASUREMENTS, low_rank, mixed_table, psnr

from fewdims import FewdimsError, compress, restore
from fewdims.cli import main

FORMATS = {
    "csv": (pd.DataFrame.to_csv, lambda path: pd.read_csv(path, dtype={"zip": str})),
    "xlsx": (pd.DataFrame.to_excel, lambda path: pd.read_excel(path, dtype={"zip": str})),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def assert_restored(original, restored, lossy, least):
    """Return the PSNR of the worst lossy column. All others must be exact."""
    pd.testing.assert_series_equal(restored.dtypes, original.dtypes)
    pd.testing.assert_frame_equal(
        restored.drop(columns=lossy), original.drop(columns=lossy), check_exact=True
    )
    worst = min(psnr(original[name].to_numpy(), restored[name].to_numpy()) for name in lossy)
    assert least <= worst < np.inf
    return worst


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_keeps_its_columns_and_their_types(run, suffix):
    write, read = FORMATS[suffix]
    write(mixed_table(), f"in.{suffix}", index=False)
    printed = run(f"compress in.{suffix} -o a.fewz")
    run(f"restore a.fewz -o out.{suffix}")
    worst = assert_restored(read(f"in.{suffix}"), read(f"out.{suffix}"), MEASUREMENTS, 50)
    assert f"PSNR: {worst:.2f} dB in the worst column" in printed
    assert "Kept exactly: 'year', 'city'" in printed


def test_parquet_keeps_its_schema_and_index(run):
    frame = mixed_table().astype({"m1": "float32", "count": "UInt8", "city": "category"})
    frame.loc[3, "count"] = None
    frame.index = pd.date_range("2024-01-01", periods=len(frame), freq="h", tz="Europe/Oslo", name="at")
    frame.assign(key=2**62 + np.arange(400) % 7).to_parquet("in.parquet")
    run("compress in.parquet -o a.fewz")
    run("restore a.fewz -o out.parquet")
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.parquet"), check_metadata=True)
    assert_restored(pd.read_parquet("in.parquet"), pd.read_parquet("out.parquet"), MEASUREMENTS, 50)


def test_a_data_frame_comes_back_as_one():
    frame = mixed_table().set_index("zip")
    assert_restored(frame, restore(compress(frame)), MEASUREMENTS, 50)
    frame = frame.reset_index()
    assert_restored(
        frame,
        restore(compress(pl.from_pandas(frame.drop(columns="day")))).assign(day=frame.day)[frame.columns],
        MEASUREMENTS,
        50,
    )


@pytest.mark.parametrize("target", [15, 30, 60])
def test_with_a_psnr_whole_numbers_lose_too_but_stay_whole(target):
    frame = mixed_table().assign(
        customer_id=np.arange(400)[::-1] * 977, tally=lambda frame: frame["count"] * 1.0
    )
    restored = restore(compress(frame, psnr=target))
    assert_restored(frame, restored, [*MEASUREMENTS, "year", "stamp", "count", "tally"], target)
    assert (restored["tally"] % 1 == 0).all()
    assert not restored["stamp"].equals(frame["stamp"])


def test_a_count_of_components():
    frame = pd.DataFrame(low_rank(200, 6), columns=list("abcdef")).assign(name="x")
    restored = restore(compress(frame, n_components=2))
    values = restored.drop(columns="name").to_numpy()
    assert np.linalg.matrix_rank(values - values.mean(axis=0), rtol=0.02) == 2
    with pytest.raises(FewdimsError, match="no measurements"):
        compress(frame.mask(np.eye(200, 7, dtype=bool)), n_components=2)


@pytest.mark.parametrize(
    "text",
    [
        "city,a,b\nOslo,1.5,2\nRome,3.25,4.5\nLima,2.5,\n",
        "n,code,ok,key\n3,007,true,9007199254740993\n,012,false,9007199254740995\n-5,100,true,17\n",
        "a,none,b,when\n1,,2,2024-01-31 10:00:00\n3,,4,2024-02-01 00:00:00\n5,,7,\n",
    ],
)
def test_a_table_that_would_gain_nothing_is_kept_exactly(run, text):
    Path("in.csv").write_text(text)
    assert "kept exactly" in run("compress in.csv -o a.fewz")
    run("restore a.fewz -o out.csv")
    assert Path("out.csv").read_text() == text


def test_the_reading_options_apply_and_excluded_columns_are_exact(run):
    frame = mixed_table().assign(grade=["rotary", *map(str, range(399))])
    frame.to_csv("in.csv", index=False)
    assert "--exclude" in run("compress in.csv -o a.fewz", 1)
    run("compress in.csv -o a.fewz --exclude grade --exclude m3")
    run("restore a.fewz -o out.csv")
    assert_restored(pd.read_csv("in.csv"), pd.read_csv("out.csv"), MEASUREMENTS[:3], 50)


def test_values_too_far_apart_for_any_psnr_are_kept_exactly():
    frame = pd.DataFrame(low_rank(100, 2))
    frame.iloc[3] = 1e50
    pd.testing.assert_frame_equal(restore(compress(frame)), frame, check_exact=True)


def test_restored_text_stays_text(run):
    Path("in.csv").write_text("note,a,b\n=1+1,1.5,2\nok,3,4.5\nfine,2,2\n")
    run("compress in.csv -o a.fewz")
    run("restore a.fewz -o out.csv")
    assert "'=1+1" in Path("out.csv").read_text()
    assert "'note'" in run("restore a.fewz -o out.npy", 1)


def test_a_workbook_s_other_sheets_are_not_dropped(run):
    frame = pd.DataFrame(low_rank(9, 3), columns=["a", "b", "c"])
    for name, second in [("two.xlsx", frame + 1), ("one.xlsx", pd.DataFrame())]:
        with pd.ExcelWriter(name) as book:
            frame.to_excel(book, sheet_name="May", index=False)
            second.to_excel(book, sheet_name="June", index=False)
    assert "'May', 'June'" in run("compress two.xlsx -o a.fewz", 1).replace(" and ", ", ")
    assert not Path("a.fewz").exists()
    assert "9 × 3 table" in run("compress one.xlsx -o a.fewz")
    run("compress two.xlsx -o a.fewz --sheet June")
    run("restore a.fewz -o out.npy")
    assert psnr(frame.to_numpy() + 1, np.load("out.npy")) >= 50


def test_a_column_of_several_types_is_refused():
    with pytest.raises(FewdimsError, match="one type"):
        compress(pd.DataFrame({"a": [1.5, 2.5, 3], "b": ["x", "y", 2]}))


@pytest.mark.parametrize("options", [{}, {"psnr": 30}, {"n_components": 2}])
@pytest.mark.parametrize("kind", ["fractions", "whole", "both"])
def test_row_names_are_kept_exactly(run, kind, options):
    rng = np.random.default_rng(0)
    levels = {"fractions": rng.normal(size=400), "whole": 7 * rng.permutation(400)}
    index = pd.MultiIndex.from_frame(pd.DataFrame(levels)) if kind == "both" else pd.Index(levels[kind])
    frame = pd.DataFrame(rng.normal(size=(400, 6)), index).add_prefix("x")
    pd.testing.assert_index_equal(restore(compress(frame, **options)).index, index, check_exact=True)
    frame.to_parquet("in.parquet")
    run("compress in.parquet -o a.fewz --psnr 30")
    pd.testing.assert_index_equal(restore("a.fewz").index, index, check_exact=True)


@pytest.mark.parametrize("options", [{}, {"n_components": 2}])
def test_columns_in_order_and_constant_ones_are_kept_exactly(options):
    times = 1.6e9 + np.arange(400) // 3 * 0.25
    exact = pd.DataFrame({"repeating": times, "falling": times[::-1], "constant": 0.1})
    frame = exact.join(pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6))).add_prefix("x"))
    pd.testing.assert_frame_equal(restore(compress(frame, **options))[exact.columns], exact, check_exact=True)


def test_long_keys_beside_a_gap_are_restored_exactly():
    frame = pl.DataFrame({"key": [2**60 + 1, None, 3], "a": [0.5, 1.5, 0.25]})
    assert restore(compress(frame))["key"].tolist() == [2**60 + 1, pd.NA, 3]


@pytest.mark.parametrize("zone", ["Z", "+02:00", "-0800", " UTC"])
def test_a_time_keeps_its_zone(run, zone):
    times = [f"2020-01-01T00:{minute:02}:00{zone}" for minute in range(60)]
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
    values.assign(when=times).to_csv("in.csv", index=False)
    run("compress in.csv -o a.fewz")
    run("restore a.fewz -o out.csv")
    run("fit in.csv --scores scores.csv")
    assert list(pd.read_csv("out.csv")["when"]) == list(pd.read_csv("scores.csv")["when"]) == times


def test_a_sheet_keeps_its_times_of_day_and_durations(run):
    book = openpyxl.Workbook()
    book.active.append(["clock", "took", "score", "a", "b"])
    for at in range(30):
        clock = datetime.time(at % 24) if at != 5 else None
        book.active.append([clock, datetime.timedelta(hours=70 * at), f"{at % 3}:1", at % 4, at % 7])
    book.save("in.xlsx")
    run("compress in.xlsx -o a.fewz")
    run("restore a.fewz -o out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values) == list(book.active.values)
