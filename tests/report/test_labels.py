"""Colours that come with row names, dates, and the names of rows."""

import datetime

import numpy as np
import pandas as pd
import pytest

import fewdims

NAMES = [f"s{at}" for at in range(40)]
DAYS = pd.date_range("2021-03-01", periods=40)
GROUPS = np.resize(["a", "b", "b"], 40)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(40, 3)) + np.arange(40)[:, None]
    return pd.DataFrame(values, columns=list("xyz"))


def groups(data, color, **options):
    colouring = fewdims.analyze(data, 2, **options).sampler.colouring(color)
    return [colouring.levels[int(code)] for code in colouring.values]


@pytest.mark.parametrize(
    "index", [NAMES, DAYS, range(40), range(101, 141)], ids=["text", "dates", "0", "101"]
)
@pytest.mark.parametrize("container", ["frame", "file"])
def test_a_sorted_sample_sheet_is_matched_by_name(frame, tmp_path, index, container):
    data, sheet = frame.set_axis(index), pd.Series(GROUPS, index).sort_values()
    if container == "file":
        data.to_csv(data := tmp_path / "rows.csv")
    assert groups(data, sheet) == groups(data, sheet.to_dict()) == list(GROUPS)


def test_a_sheet_may_hold_more_rows_and_name_transposed_ones(frame):
    sheet = pd.Series(GROUPS, NAMES)[::-1]
    assert groups(frame.set_axis(NAMES)[5:], sheet) == list(GROUPS[5:])
    assert groups(frame.set_axis(NAMES).T, sheet, transpose=True) == list(GROUPS)


def test_a_column_of_the_same_frame_is_matched_whatever_names_the_rows(frame, tmp_path):
    data = frame.assign(name=NAMES, group=GROUPS)
    data.to_csv(tmp_path / "rows.csv", index=False)
    assert groups(data, data["group"].sort_values()) == list(GROUPS)
    assert groups(tmp_path / "rows.csv", data["group"].sort_values()) == list(GROUPS)


@pytest.mark.parametrize("container", ["frame", "file"])
def test_a_named_index_is_matched_to_the_column_of_that_name(frame, tmp_path, container):
    sites = np.resize([7, 3, 5], 40)
    data = frame.assign(name=NAMES, code=NAMES[::-1], site=sites)
    if container == "file":
        data.to_csv(data := tmp_path / "rows.csv", index=False)
    by_code = pd.Series(GROUPS, pd.Index(NAMES[::-1], name="code")).sort_values()
    assert groups(data, by_code) == list(GROUPS)
    by_site = pd.Series({3: "x3", 5: "x5", 7: "x7"}).rename_axis("site")
    assert groups(data, by_site, exclude="site") == [f"x{site}" for site in sites]
    with pytest.raises(fewdims.FewdimsError, match="repeats"):
        groups(data, by_site[np.sort(sites)], exclude="site")


def test_shuffled_row_numbers_that_a_file_lacks_are_refused(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(fewdims.FewdimsError, match="out of order"):
        groups(tmp_path / "rows.csv", pd.Series(GROUPS, range(1, 41)).sort_values())


def test_a_joined_frame_is_coloured_by_position(frame):
    assert (
        groups(
            frame.set_axis([*range(25), *range(15)]), pd.Series(NAMES[:2]).repeat(20).reset_index(drop=True)
        )
        == [NAMES[0]] * 20 + [NAMES[1]] * 20
    )


def test_what_has_no_names_goes_by_position(frame):
    assert groups(frame.set_axis(NAMES), pd.Series(GROUPS)) == list(GROUPS)
    assert groups(frame.to_numpy(), pd.Series(GROUPS, range(39, -1, -1))) == list(GROUPS)
    assert groups(frame.set_axis(["same"] * 40), pd.Series(GROUPS, ["same"] * 40)) == list(GROUPS)


def test_a_sheet_that_does_not_match_is_refused(frame):
    with pytest.raises(fewdims.FewdimsError, match="lacks 1 of their 40 names: 's0'"):
        groups(frame.set_axis(NAMES), pd.Series(GROUPS, ["S-0", *NAMES[1:]]))
    with pytest.raises(fewdims.FewdimsError, match="repeats 's1'"):
        groups(frame.set_axis(NAMES), pd.Series(GROUPS, ["s1", *NAMES[1:]]))


@pytest.mark.parametrize(
    "dates",
    [DAYS, DAYS.date, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period(), DAYS.strftime("%Y-%m-%d")],
    ids=["datetime64", "date", "zoned", "period", "text"],
)
def test_dates_of_any_type_are_a_measure(frame, dates):
    when = pd.Series(dates).where(np.arange(40) != 3)
    analysis = fewdims.analyze(frame.assign(when=when), 2, supplementary="when")
    expected = analysis.scores.drop(index=analysis.scores.index[3]).reset_index(drop=True)
    expected = expected.corrwith(pd.Series(np.delete(np.arange(40), 3)))
    np.testing.assert_allclose(analysis.supplementary_correlations.loc["when"], expected)
    assert analysis.category_centres.empty
    for color in ("when", when):
        colouring = analysis.sampler.colouring(color)
        assert colouring.times
        assert colouring.values[1] == DAYS[1].timestamp() * 1000
        assert np.isnan(colouring.values[3])


def test_a_few_dates_years_or_times_are_a_gradient(frame):
    data = frame.assign(when=DAYS[:2].repeat(20), year=np.resize([2007, 2008, 2009], 40))
    analysis = fewdims.analyze(data.assign(clock=[datetime.time(at % 24, 30) for at in range(40)]), 2)
    for name in ("when", "year", "clock"):
        assert analysis.sampler.colouring(name).levels is None
    assert analysis.sampler.colouring(["6:30", "18:15:00"] * 20).values[:2].tolist() == [6.5, 18.25]


def test_the_dates_of_a_file_name_and_colour_its_rows_and_are_one_measure(shared):
    analysis = fewdims.analyze(shared / "tables/treasury_2022.csv", 2, supplementary="Date")
    assert analysis.supplementary_correlations.loc["Date", "PC1"] > 0.95
    assert analysis.category_centres.empty
    assert analysis.sampler.colouring("Date").times
    assert analysis.sampler.sample().names[0] == "2022-12-30"


def test_a_header_row_of_groups_is_offered_as_a_colour(shared):
    analysis = fewdims.analyze(shared.parent / "faults/metaboanalyst_numeric_samples.csv", 2, transpose=True)
    assert analysis.sampler.colourings(None)[0].name == "Label"


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (DAYS, ["2021-03-01", "2021-03-02"]),
        (DAYS.tz_localize("Asia/Tokyo") + pd.Timedelta("90min"), ["2021-03-01 01:30", "2021-03-02 01:30"]),
        ([pd.NaT, *DAYS[1:]], ["row 1", "2021-03-02"]),
        *(([gap, *NAMES[1:]], ["row 1", "s1"]) for gap in (None, np.nan, pd.NA, "")),
    ],
)
def test_row_names_read_as_typed(frame, index, names):
    assert fewdims.analyze(frame.set_axis(index), 2).sampler.sample().names[:2] == names


def test_empty_labels_are_one_category(frame):
    assert set(groups(frame, np.resize(["a", "", None, " "], 40))) == {"a", "(missing)"}
