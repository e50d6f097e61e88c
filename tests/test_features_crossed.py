"""Every feature, and every pair of features, on every kind of input: the dense answer or a clear refusal.

The dense answer, and the fits of wide and sparse tables from every kind of input, are held to a plain SVD.
"""

from functools import cache
from itertools import combinations

import array_api_strict
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracle import assert_contract, assert_same_model, realistic, standardized, with_gaps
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


def mostly_zeros(data):
    return np.where(np.random.default_rng(1).random(data.shape) < 0.1, data, 0)


def with_incomplete_rows(data):
    gappy = data.copy()
    gappy[1::7, 2] = np.nan
    return gappy


# Each is just too large to be held in a memory of 1MB.
SHAPES = {
    "wide": realistic(60, 1100),
    "tall and sparse": mostly_zeros(realistic(1650, 40)),
    "wide and sparse": mostly_zeros(realistic(60, 1100)),
}
TABLES = {("tall", False): DATA, ("tall", True): GAPPY}
TABLES |= {(shape, False): data for shape, data in SHAPES.items()}
TABLES |= {(shape, True): with_incomplete_rows(data) for shape, data in SHAPES.items()}


@pytest.fixture(scope="module")
def stems(tmp_path_factory):
    """For each table, a path that wants only the suffix of a format."""
    stems = {key: tmp_path_factory.mktemp("crossed") / "data" for key in TABLES}
    for key, stem in stems.items():
        pd.DataFrame(TABLES[key]).add_prefix("x").to_csv(stem.with_suffix(".csv"), index=False)
        np.save(stem, TABLES[key])
    return stems


KINDS = {
    "frame": lambda data, _: pd.DataFrame(data).add_prefix("x"),
    "sparse": lambda data, _: sparse.csc_array(data),
    "streamed CSV": lambda _, stem: stem.with_suffix(".csv"),
    "streamed .npy": lambda _, stem: stem.with_suffix(".npy"),
    "batches": lambda data, _: iter(np.array_split(data, [1, 3, 700])),
    "Dask": lambda data, _: da.from_array(data, (len(data) * 5 // 12, data.shape[1] * 7 // 12)),
    "device": lambda data, _: array_api_strict.asarray(data, device=array_api_strict.Device("device1")),
}


def in_memory(scores):
    return scores.compute() if isinstance(scores, da.Array) else to_host(scores)


def options_for(features):
    return {"n_components": 3} | {key: value for name in features for key, value in FEATURES[name].items()}


def assert_as_the_oracle(model, data, options):
    """The model meets the contract on the complete rows. Gives those, centred and scaled by the oracle."""
    kept = ~np.isnan(data).any(axis=1)
    asked = {name: options[name] for name in options.keys() & {"center", "scale"}}
    if "weights" in options:
        asked["weights"] = options["weights"][kept]
    assert_contract(model, data[kept], **asked)
    rows, unit = standardized(data[kept], **asked)
    return rows * unit


@cache
def dense_answer(features):
    options = options_for(features)
    data = GAPPY if "missing" in options else DATA
    answer = (fewdims.analyze if "rotation" in features else fewdims.fit)(data, **options)
    if "gaps" not in features:  # an estimate of gaps has oracles of its own
        assert_as_the_oracle(answer.model if "rotation" in features else answer, data, options)
    return answer


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("features", COMBINATIONS, ids="+".join)
def test_the_dense_answer(features, kind, stems):
    options = options_for(features)
    key = "tall", "missing" in options
    data, stem = TABLES[key], stems[key]
    reading = {"memory": "1MB"} if "streamed" in kind else {}
    run = fewdims.analyze if "rotation" in features else fewdims.fit
    given, expected = KINDS[kind](data, stem), dense_answer(features)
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


@pytest.mark.parametrize("kind", ["array", *KINDS])
@pytest.mark.parametrize(
    "features",
    [
        ("whiten", "auto"),
        ("scale", "fraction"),
        ("uncentred", "weights"),
        ("dropped gaps", "weights", "scale"),
    ],
    ids="+".join,
)
@pytest.mark.parametrize("shape", SHAPES)
def test_wide_and_sparse_shapes_against_the_oracle(shape, features, kind, stems):
    options = options_for(features)
    key = shape, "missing" in options
    data, stem, make = TABLES[key], stems[key], KINDS.get(kind, lambda data, _: data)
    if "weights" in options:
        options["weights"] = options["weights"][: len(data)]
    reading = {"memory": "1MB"} if "streamed" in kind else {}
    model = fewdims.fit(make(data, stem), **options, **reading)
    rows = assert_as_the_oracle(model, data, options)
    if "weights" not in options:  # the oracle's rows carry the roots of their weights
        expected = rows @ model.on_host().components.T
        expected /= expected.std(axis=0, ddof=1) if "whiten" in options else 1
        np.testing.assert_allclose(
            in_memory(model.transform(make(data, stem), **reading)), expected, atol=1e-6
        )
