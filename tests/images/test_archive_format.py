import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from images.reference_reader import read_archive, read_table, split
from images.samples import low_rank, mixed_table, picture

from fewdims import FewdimsError, compress, restore
from fewdims.compression.entropy import decode_planes, encode_planes

RELEASED = Path(__file__).with_name("released")


def sealed(header, basis, scores, version=1):
    """Build an archive with a right checksum."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    sections = [zlib.compress(text), basis, scores]
    body = b"\x89FEWZ\r\n" + struct.pack("<BIQQ", version, *map(len, sections)) + b"".join(sections)
    return body + struct.pack("<I", zlib.crc32(body))


def assert_same_but_for_rounding(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        assert np.all(abs(actual - expected) <= 2e-6 * np.ptp(expected, axis=0).max())
    else:
        np.testing.assert_allclose(actual, expected.astype(int), atol=1)
        assert np.mean(actual != expected) < 0.01


@pytest.fixture(scope="module")
def archive():
    return compress(picture(20, 21), psnr=40)


@pytest.mark.parametrize("name", ["v1_patches", "v1_bands", "v1_rows"])
def test_released_archives_restore_for_ever(name):
    assert_same_but_for_rounding(restore(RELEASED / f"{name}.fewz"), np.load(RELEASED / f"{name}.npy"))


@pytest.mark.parametrize(
    ("original", "options"),
    [
        (picture(70, 90), {"psnr": 36}),
        (picture(30, 150, 1), {"n_components": 5}),
        ((low_rank(9, 11, 20) * 900).astype(">i2"), {"psnr": 60}),
        (low_rank(50, 6) * [1, 1e3, 1e-3, 0, 1, 1], {}),
        (low_rank(30, 8), {"psnr": 200}),
        (low_rank(6, 3, 4, 5) > 0, {}),
        (np.full((3, 3), 2.5), {}),
    ],
)
def test_the_documentation_is_enough_to_read_an_archive(original, options):
    archive = compress(original, **options)
    assert_same_but_for_rounding(restore(archive), read_archive(archive))


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (7, 9)])
@pytest.mark.parametrize("bits", [0, 1, 4, 17, 28, 29, 31, 33, 52])
def test_planes_are_lossless(shape, bits):
    rng = np.random.default_rng(bits)
    levels = rng.integers(1 - 2**bits, 2**bits, (5, shape[0] * shape[1]))
    levels[1] = 0
    levels[2] >>= rng.integers(0, bits + 1, levels.shape[1])
    levels[3].sort()
    np.testing.assert_array_equal(decode_planes(encode_planes(levels, shape), shape, np.float64), levels)


def test_every_cut_and_every_changed_byte_is_noticed(archive):
    for at in range(len(archive)):
        for damaged in (archive[:at], archive[:at] + bytes([archive[at] ^ 16]) + archive[at + 1 :]):
            with pytest.raises(FewdimsError, match=r"is damaged|is not a fewdims archive"):
                restore(damaged)


def test_a_newer_archive(archive):
    with pytest.raises(FewdimsError, match=r"version 3.*Upgrade"):
        restore(sealed(*split(archive), version=3))


def test_an_absurd_size(archive):
    header, *words = split(archive)
    with pytest.raises(FewdimsError, match=r"claims an array of shape \(1000000, 1000000, 3\)"):
        restore(sealed(header | {"shape": [10**6, 10**6, 3]}, *words))


def test_a_size_beyond_this_machine(archive, monkeypatch):
    monkeypatch.setattr("fewdims.machine.memory.total", lambda: 2**30)
    header, *words = split(archive)
    with pytest.raises(FewdimsError, match="GB of memory"):
        restore(sealed(header | {"shape": [20_000, 20_000, 3]}, *words))


@pytest.mark.parametrize(
    "field", ["dtype", "shape", "tile", "low", "high", "step", "cosine", "fineness", "basis", "scores"]
)
@pytest.mark.parametrize("value", [None, "|O8", -1, [-1], [1e400], [[1]], {}, [3, 3, 3, 3]], ids=str)
def test_a_wrong_header_with_a_right_checksum(archive, field, value):
    header, *words = split(archive)
    with pytest.raises(FewdimsError, match="is damaged"):
        restore(sealed(header | {field: value}, *words))


@pytest.mark.parametrize("text", [b"", b"[]", b"[" * 10**5, b" " * 2**26 + b"{}"], ids=len)
def test_a_header_that_is_no_object(text):
    with pytest.raises(FewdimsError, match="is damaged"):
        restore(sealed(text, b"", b""))


def test_words_that_do_not_match_the_header(archive):
    header, basis, scores = split(archive)
    for words in (scores[:-1], scores + bytes(4), b"\7" * 400 + scores, scores[: len(scores) // 8 * 4], b""):
        with pytest.raises(FewdimsError, match="is damaged"):
            restore(sealed(header, basis, words))


def assert_same_table(actual, expected):
    numbers = expected.select_dtypes("number").dropna(axis=1).columns
    pd.testing.assert_frame_equal(
        actual.drop(columns=numbers), expected.drop(columns=numbers), check_exact=True
    )
    assert actual.dtypes.equals(expected.dtypes)
    for name in numbers:
        assert (actual[name] - expected[name]).abs().max() <= 2e-6 * np.ptp(expected[name])


@pytest.fixture(scope="module")
def table_archive():
    return compress(mixed_table(), psnr=40)


@pytest.mark.parametrize("name", ["v2_mixed", "v2_exact"])
def test_released_tables_restore_for_ever(name):
    expected = pd.read_parquet(RELEASED / f"{name}.parquet")
    assert_same_table(restore(RELEASED / f"{name}.fewz"), expected)


def test_the_documentation_is_enough_to_read_a_table(table_archive):
    assert split(table_archive)[0]["whole"]
    assert_same_table(restore(table_archive), read_table(table_archive))


@pytest.mark.parametrize("field", ["size", "lossy", "whole"])
@pytest.mark.parametrize("value", [None, "a", -1, 7, [-1], [[1]], {}], ids=str)
def test_a_wrong_header_of_a_table(table_archive, field, value):
    header, *sections = split(table_archive)
    with pytest.raises(FewdimsError, match="is damaged"):
        restore(sealed(header | {field: value}, *sections, version=2))


def test_a_table_whose_parts_do_not_match(table_archive, archive):
    header, packed, matrix = split(table_archive)
    shifted = header | {"lossy": [at + 1 for at in header["lossy"]]}
    for parts in [(header, packed, archive), (header, packed[:-9], matrix), (shifted, packed, matrix)]:
        with pytest.raises(FewdimsError, match="is damaged"):
            restore(sealed(*parts, version=2))
    with pytest.raises(FewdimsError, match="of memory"):
        restore(sealed(header | {"size": 2**50}, packed, matrix, version=2))
