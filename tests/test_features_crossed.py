"""Every feature, and every pair of features, on every kind of input: the dense answer or a clear refusal."""

from itertools import combinations

import array_api_strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracle import assert_same_model, with_gaps
from scipy import sparse

import fewdims
from fewdims.machine.arrays import to_host

RANDOM = np.random.default_rng(0)
DATA = RANDOM.normal(size=(6000, 3)) @ RANDOM.normal(size=(3, 12)) + RANDOM.normal(0, 0.4, (6000, 12)) + 5
DATA[RANDOM.random(DATA.shape) < 0.02] = 0
GAPPY = with_gaps(DATA, 0.03)
RULES = ["auto", "parallel", "kaiser", "broken-stick", "gavish-donoho", "mle", "cv"]
FEATURES = {
    "gaps": {"missing": "impute"},
    "dropped gaps": {"missing": "drop"},
    "weights": {"weights": RANDOM.integers(4, size=6000)},
    "scale": {"scale": True},
    "uncentred": {"center": False},
    "whiten": {"whiten": True},
    "rotation": {"rotation": "varimax"},
    "fraction": {"n_components": 0.9},
    **{rule: {"n_components": rule} for rule in RULES},
}
COMBINATIONS = [(name,) for name in FEATURES] + [
    (first, second)
    for first, second in combinations(FEATURES, 2)
    if FEATURES[first].keys() != FEATURES[second].keys()
]


@pytest.fixture(scope="module")
def stems(tmp_path_factory):
    """For complete data and for data with gaps, a path that wants only the suffix of a format."""
    stems = [tmp_path_factory.mktemp("crossed") / "data" for _ in range(2)]
    for stem, data in zip(stems, (DATA, GAPPY), strict=True):
        pd.DataFrame(data).add_prefix("x").to_csv(stem.with_suffix(".csv"), index=False)
        np.save(stem, data)
    return stems


KINDS = {
    "frame": lambda data, _: pd.DataFrame(data).add_prefix("x"),
    "sparse": lambda data, _: sparse.csc_array(data),
    "streamed CSV": lambda _, stem: stem.with_suffix(".csv"),
    "streamed .npy": lambda _, stem: stem.with_suffix(".npy"),
    "batches": lambda data, _: iter(np.array_split(data, [1, 3, 700])),
    "Dask": lambda data, _: da.from_array(data, (2500, 7)),
    "device": lambda data, _: array_api_strict.asarray(data, device=array_api_strict.Device("device1")),
}


def in_memory(scores):
    return scores.compute() if isinstance(scores, da.Array) else to_host(scores)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", COMBINATIONS, ids="+".join)
def test_the_dense_answer(features, kind, stems):
    options = {"n_components": 3} | {key: value for name in features for key, value in FEATURES[name].items()}
    data, stem = (GAPPY, stems[1]) if "missing" in options else (DATA, stems[0])
    reading = {"memory": "1MB"} if "streamed" in kind else {}
    run = fewdims.analyze if "rotation" in features else fewdims.fit
    given, expected = KINDS[kind](data, stem), run(data, **options)
    if kind == "batches" and {"rotation", "cv"}.intersection(features):
        with pytest.raises(fewdims.FewdimsError, match=r"only once|rows again"):
            run(given, **options)
        return
    found = run(given, **options, **reading)
    if "rotation" in features:
        np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-6)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6)
        found, expected = found.model, expected.model
    assert_same_model(found, expected)
    scores = found.transform(KINDS[kind](data, stem), **reading)
    np.testing.assert_allclose(in_memory(scores), expected.transform(data), atol=1e-6)
