"""A table given in parts has the whole table's variables, and columns are never matched by a guess."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracle import assert_same_model, realistic

import fewdims
from fewdims import FewdimsError

DATA = realistic(90, 5)
FRAME = pd.DataFrame(DATA, columns=list("abcde"))
LATE = FRAME.assign(
    b=FRAME["b"].where(FRAME.index >= 60), d=FRAME["d"].where(FRAME.index < 60), no_use=np.nan
)
THIRDS = [LATE[start : start + 30] for start in (0, 30, 60)]


def as_files(folder):
    for number, part in enumerate(THIRDS):
        part.to_csv(folder / f"{number}.csv", index=False)
    return folder


@pytest.mark.parametrize(
    "split",
    [
        as_files,
        lambda _: THIRDS,
        lambda _: iter(THIRDS),
        lambda _: dd.from_pandas(LATE, npartitions=3),
        lambda _: pd.read_csv(io.StringIO(LATE.to_csv(index=False)), chunksize=7),
    ],
)
def test_a_column_that_starts_late_keeps_its_place(split, tmp_path):
    model = fewdims.fit(split(tmp_path), 2)
    assert (model.feature_names, model.diagnostics.set_aside) == (tuple("abcde"), {"no_use": "empty"})
    assert_same_model(model, fewdims.fit(LATE, 2))


def test_a_variable_that_only_later_batches_have_is_refused():
    with pytest.raises(FewdimsError, match="Batch 2 has numbers in column 'z'"):
        fewdims.fit(iter([FRAME[:40], FRAME[40:].assign(z=0.5)]))


def test_batches_in_tuples():
    assert_same_model(fewdims.fit(iter([(DATA[:40],), [DATA[40:]]])), fewdims.fit(DATA))
    with pytest.raises(FewdimsError, match="several arrays"):
        fewdims.fit(iter([(DATA, 2 * DATA)]))


@pytest.mark.parametrize("types", ["fd", "df", "ff"])
def test_results_are_float32_only_if_every_batch_is(types):
    model = fewdims.fit(DATA.astype(kind) for kind in types)
    assert model.components.dtype == np.result_type(*types)


def test_numbered_columns():
    frame = pd.DataFrame(DATA)
    model = fewdims.fit(frame[[2, 0, 1]], 2)
    np.testing.assert_allclose(model.transform(frame), model.transform(DATA[:, [2, 0, 1]]))
    shuffled = frame[[1, 0, 2, 3, 4]]
    for call in (lambda: fewdims.fit(frame).transform(shuffled), lambda: fewdims.fit([frame, shuffled])):
        with pytest.raises(FewdimsError, match="out of order"):
            call()


def test_the_index_of_a_series_is_not_ignored():
    model = fewdims.from_covariance(FRAME.cov(), n_samples=90, mean=FRAME.mean()[::-1])
    np.testing.assert_allclose(model.mean, DATA.mean(axis=0))
    with pytest.raises(FewdimsError, match="another order"):
        fewdims.fit(FRAME[::-1], weights=pd.Series(np.arange(90)))


def test_a_list_of_masked_rows():
    masked = np.ma.masked_greater(DATA, 8)
    assert masked.mask.any()
    assert_same_model(fewdims.fit(list(masked), 2), fewdims.fit(masked.filled(np.nan), 2))
