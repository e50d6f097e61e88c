"""`labels=`: a sample sheet joined by row name."""

import numpy as np
import pandas as pd
import pytest

import fewdims
from fewdims.files.chunking import gather

NAMES = [f"s{at}" for at in range(12)]
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), NAMES, list("abcd"))
SHEET = pd.DataFrame(
    {"dose": np.arange(12) * 1.5, "sample": NAMES, "group": list("xyz") * 4, "batch": [1, 2] * 6}
)
SHUFFLED = SHEET.sample(frac=1, random_state=1)


@pytest.mark.parametrize("form", ["frame", "index", "csv", "semicolons", "xlsx"])
def test_a_sheet_gives_what_its_columns_would_in_the_data(tmp_path, form):
    sheet = {"frame": SHUFFLED, "index": SHUFFLED.set_index("sample")}.get(form)
    if form == "xlsx":
        SHUFFLED.to_excel(sheet := tmp_path / "sheet.xlsx", index=False)
    elif sheet is None:
        marks = {"sep": ";", "decimal": ","} if form == "semicolons" else {}
        SHUFFLED.to_csv(sheet := tmp_path / "sheet.csv", index=False, **marks)
    options = {"supplementary": "group,dose,batch", "categorical": "batch"}
    joined = fewdims.analyze(DATA, 2, labels=sheet, **options)
    together = fewdims.analyze(DATA.join(SHEET.set_index("sample")), 2, **options)
    for table in ("scores", "supplementary_correlations", "category_v_tests"):
        pd.testing.assert_frame_equal(
            getattr(joined, table).sort_index(), getattr(together, table).sort_index()
        )


def test_rows_that_do_not_match_are_named():
    sheet = SHUFFLED.replace({"s3": "S03"})
    with pytest.warns(UserWarning, match=r"1 of 12 rows\): 's3'.*not in the data: 'S03'"):
        analysis = fewdims.analyze(DATA, 2, labels=sheet)
    colouring = analysis.sampler.colouring("group")
    assert [colouring.levels[int(code)] for code in colouring.values[2:5]] == ["z", "(missing)", "y"]


def test_a_streamed_file_keeps_its_own_labels(tmp_path):
    names = [f"s{at}" for at in range(30_000)]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 6)), names).add_prefix("v")
    data.assign(site="north").to_csv(tmp_path / "data.csv")
    sheet = pd.Series(np.arange(30_000), names, name="number")[::-1]
    table = fewdims.analyze(tmp_path / "data.csv", 2, labels=sheet, memory="1MB").table
    assert table.data.streamed
    labels = gather(table).labels
    assert (labels["number"].tolist(), set(labels["site"])) == (list(range(30_000)), {"north"})


def test_numbered_samples_and_excluded_columns():
    data, sheet = (
        DATA.reset_index(drop=True).assign(tube=np.arange(12) * 7),
        SHEET.assign(tube=np.arange(12) * 7),
    )
    analysis = fewdims.analyze(data, 2, labels=sheet[::-1], exclude=["tube", "sample"])
    assert analysis.table.labels["dose"].tolist() == SHEET["dose"].tolist()
    assert (analysis.model.n_features, analysis.sampler.labels) == (4, ["dose", "group", "batch"])


@pytest.mark.parametrize(
    ("data", "sheet", "message"),
    [
        (DATA.T, SHEET, "names none of the rows.*--transpose"),
        (DATA.to_numpy(), SHEET, "have no names"),
        (DATA, pd.concat([SHEET, SHEET[:1].assign(group="w")]), "'s0' twice, with different 'group'"),
        (DATA, list("xyz") * 4, "a file or a data frame"),
    ],
)
def test_what_cannot_be_joined(data, sheet, message):
    with pytest.raises(fewdims.FewdimsError, match=message):
        fewdims.analyze(data, 2, labels=sheet)


def saved(frame, path, first=None, **options):
    """As a file, with its lines numbered from `first` as pandas (0) and R (1) do."""
    if first is not None:
        frame = frame.set_axis(range(first, first + len(frame)))
    frame.to_csv(path, **options)
    return path


def groups(data, sheet):
    return gather(fewdims.analyze(data, 2, labels=sheet).table).labels["group"].tolist()


@pytest.mark.parametrize(
    ("first", "options"), [(0, {}), (1, {}), (1, {"index_label": False, "sep": "\t"})], ids=str
)
def test_numbered_lines_of_words_keep_their_header(tmp_path, first, options):
    sheet = saved(SHUFFLED[["sample", "group"]], tmp_path / "sheet.csv", first, **options)
    assert groups(DATA, sheet) == list("xyz") * 4
    survey = SHUFFLED[["group"]].assign(answer=list("ppqqpq") * 2)
    model = fewdims.fit(saved(survey, tmp_path / "survey.csv", first, **options), 2, categorical="*")
    assert (model.n_samples, model.n_features) == (12, 5)


def test_line_numbers_and_counts_are_not_taken_for_the_key(tmp_path):
    numbers = np.arange(1, 13)
    data = saved(DATA.set_axis(pd.Index(numbers, name="id")), tmp_path / "data.csv")
    sheet = SHUFFLED[["group"]].assign(sample=SHUFFLED.index + 1)
    assert groups(data, saved(sheet, tmp_path / "r.csv", 1)) == list("xyz") * 4
    sheet = sheet.assign(order=numbers, ID=sheet["sample"])[["order", "ID", "group"]]
    assert groups(data, saved(sheet, tmp_path / "order.csv", index=False)) == list("xyz") * 4


def test_sorted_frames_are_joined_by_the_column_that_they_share():
    data = DATA.reset_index(names="sample").sort_values("a")
    sheet = SHUFFLED.reset_index(drop=True).sort_values("batch")
    assert groups(data, sheet) == SHEET["group"][data.index].tolist()


def test_two_columns_that_could_be_the_key_are_refused():
    sheet = SHEET.assign(partner=NAMES[::-1])[["partner", "sample", "group"]]
    with pytest.raises(fewdims.FewdimsError, match="both 'partner' and 'sample'"):
        groups(DATA, sheet)
    assert groups(DATA.rename_axis("sample"), sheet) == list("xyz") * 4
    assert groups(DATA, sheet.assign(partner=NAMES)) == list("xyz") * 4


@pytest.mark.parametrize("title", ["My study\n\n", "My study,\n,\n"])
def test_a_sheet_of_words_below_a_title(tmp_path, title):
    (tmp_path / "sheet.csv").write_text(title + SHUFFLED[["sample", "group"]].to_csv(index=False))
    assert groups(DATA, tmp_path / "sheet.csv") == list("xyz") * 4
