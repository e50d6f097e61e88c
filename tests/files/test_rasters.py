"""GeoTIFF: what the file marks as absent is a gap, and scores stay in their place on the map."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from fewdims import FewdimsError
from fewdims.cli import main
from fewdims.files import ReadOptions, read
from fewdims.files.pictures.codecs import read_stored

CUBE = np.random.default_rng(0).integers(1, 200, (20, 24, 3))
OUTSIDE = np.tri(20, 24, -12, dtype=bool)
GAPS = np.repeat(OUTSIDE[..., None], 3, axis=2)
UNEVEN_GAPS = GAPS | (CUBE == 7)
PLACE = [
    (33550, 12, 3, (30.0, 30.0, 0.0), True),
    (33922, 12, 6, (0.0, 0.0, 0.0, 500_000.0, 4_000_000.0, 0.0), True),
    (34735, 3, 12, (1, 1, 0, 2, 1026, 34737, 5, 0, 3072, 0, 1, 32633), True),
    (34737, 2, 0, " UTM|", True),
]
BANDS = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}


def write_nodata(path, values, text):
    tifffile.imwrite(path, values, extratags=[*PLACE, (42113, 2, 0, text, True)], **BANDS)


def assert_gaps(path, gaps):
    assert_array_equal(read(path).values, np.where(gaps, np.nan, CUBE).reshape(-1, 3))


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("u1", 0, "0"),
        ("i2", -9999, "-9999.0"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.7976931348623157e+308"),
        ("f4", np.nan, "nan"),
    ],
)
def test_nodata(tmp_path, dtype, value, text):
    write_nodata(tmp_path / "x.tif", np.where(UNEVEN_GAPS, value, CUBE).astype(dtype), text)
    assert_gaps(tmp_path / "x.tif", UNEVEN_GAPS)


def test_nodata_that_the_type_cannot_hold_marks_nothing(tmp_path):
    write_nodata(tmp_path / "x.tif", (CUBE - 1).astype("u1"), "-9999")
    assert_array_equal(read(tmp_path / "x.tif").values, CUBE.reshape(-1, 3) - 1)


def test_nodata_in_a_folder_of_maps(tmp_path):
    for band in range(3):
        tags = [(42113, 2, 0, "-1", True)]
        tifffile.imwrite(tmp_path / f"{band}.tif", np.where(UNEVEN_GAPS, -1, CUBE)[..., band], extratags=tags)
    assert_array_equal(read(tmp_path).values.T, np.where(UNEVEN_GAPS, np.nan, CUBE).reshape(-1, 3))


@pytest.mark.parametrize("gaps", [GAPS, UNEVEN_GAPS])
def test_nan_under_lerc(tmp_path, gaps):
    """As libtiff stores it: one mask if the bands agree, else the bands one after another."""
    values = CUBE.astype("f4")
    if gaps is GAPS:
        strip = imagecodecs.lerc_encode(values, masks=~OUTSIDE)
    else:
        planes, masks = (np.ascontiguousarray(np.moveaxis(each, 2, 0)) for each in (values, ~gaps))
        strip = imagecodecs.lerc_encode(planes, masks=masks, planar=True)
    options = {"shape": values.shape, "dtype": "f4", "compression": "lerc", "rowsperstrip": 20}
    tifffile.imwrite(tmp_path / "x.tif", iter([strip]), **options, **BANDS)
    assert_gaps(tmp_path / "x.tif", gaps)


def test_an_internal_mask(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.tif") as tiff:
        tiff.write(CUBE.astype("u2"), **BANDS)
        tiff.write(~OUTSIDE, photometric="mask", subfiletype=4, metadata=None)
    assert_gaps(tmp_path / "x.tif", GAPS)
    with pytest.raises(FewdimsError, match="would be lost"):
        read_stored(tmp_path / "x.tif")


def test_alpha_on_a_map_is_a_mask(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", np.dstack([CUBE, 255 * ~OUTSIDE]).astype("u1"), extratags=PLACE)
    assert_gaps(tmp_path / "x.tif", GAPS)


def test_alpha_that_lerc_stores_as_its_mask(tmp_path):
    strip = imagecodecs.lerc_encode(CUBE.astype("u1"), masks=~OUTSIDE)
    options = {"shape": (20, 24, 4), "dtype": "u1", "compression": "lerc", "rowsperstrip": 20}
    tifffile.imwrite(tmp_path / "x.tif", iter([strip]), extratags=PLACE, **options)
    assert_gaps(tmp_path / "x.tif", GAPS)


def test_a_file_that_lost_its_last_pages_is_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "x.tif") as tiff:
        for band in range(3):
            tiff.write(CUBE[..., band], metadata=None)
    with tifffile.TiffFile(tmp_path / "x.tif") as tiff:
        end = tiff.pages[2].offset
    (tmp_path / "x.tif").write_bytes((tmp_path / "x.tif").read_bytes()[:end])
    with pytest.raises(FewdimsError, match="cut short"):
        read(tmp_path / "x.tif")


def test_scores_keep_the_place_and_the_gaps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nodata("x.tif", np.where(GAPS, -9999, CUBE).astype("i2"), "-9999")
    for line in ("fit x.tif -k 3 --model m --scores s.tif", "transform m s.tif --inverse -o back.tif"):
        assert main(line.split()) == 0
    for name in ("s.tif", "back.tif"):
        with tifffile.TiffFile("x.tif") as given, tifffile.TiffFile(name) as written:
            assert written.geotiff_metadata == given.geotiff_metadata
            assert written.pages[0].tags.valueof(42113) == "nan"
            assert_array_equal(np.isnan(written.asarray()), GAPS)
    scores = tifffile.imread("s.tif")[~OUTSIDE]
    np.testing.assert_allclose(scores.var(axis=0, ddof=1), np.linalg.eigvalsh(np.cov(CUBE[~OUTSIDE].T))[::-1])


def test_bands_in_separate_files_are_not_stacked_line_by_line(tmp_path):
    for band in range(3):
        tifffile.imwrite(tmp_path / f"{band}.tif", CUBE[..., band], extratags=PLACE)
    with pytest.raises(FewdimsError, match=r"one band.*--transpose"):
        read(tmp_path / "*.tif")
    assert_array_equal(read(tmp_path, ReadOptions(transpose=True)).values, CUBE.reshape(-1, 3))
