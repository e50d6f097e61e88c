import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from fewdims import FewdimsError
from fewdims.files.pictures.codecs import read_picture, read_stored, read_tiff, write_png
from fewdims.files.pictures.tiff import write_tiff

LINEAR_RGB = imagecodecs.cms_profile(
    "rgb", whitepoint=(0.3127, 0.329, 1), primaries=(0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1), gamma=1.0
)


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def srgb_curve(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(tmp_path, suffix, orientation):
    stored = Image.fromarray(noise(3, 5, 3))
    stored.getexif()[274] = orientation
    stored.save(tmp_path / f"a{suffix}", exif=stored.getexif(), lossless=True)
    np.testing.assert_array_equal(read_picture(tmp_path / f"a{suffix}"), ImageOps.exif_transpose(stored))


@pytest.mark.parametrize("write", [(write_png, "a.png"), (write_tiff, "a.TIF")], ids=["png", "tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (3, 4), (4, 3), (1, 7, 2), (6, 1, 3), (3, 5, 4)])
def test_depth_and_alpha_survive(tmp_path, write, dtype, shape):
    picture = noise(*shape, dtype=dtype)
    write[0](tmp_path / write[1], picture)
    np.testing.assert_array_equal(read_picture(tmp_path / write[1]), picture, strict=True)


def test_sixteen_bit_png_made_by_hand(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    pixel = b"IDAT" + zlib.compress(b"\0" + struct.pack(">3H", 1, 258, 65534))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixel) + chunk(b"IEND"))
    assert read_picture(tmp_path / "a.png").tolist() == [[[1, 258, 65534]]]


@pytest.mark.parametrize(
    ("mode", "suffix", "shown"),
    [
        *[("P", suffix, "RGB") for suffix in (".png", ".gif", ".bmp", ".tif")],
        *[("1", suffix, "L") for suffix in (".png", ".bmp", ".tif")],
        ("L", ".pgm", "L"),
        ("RGB", ".ppm", "RGB"),
        ("CMYK", ".tif", "RGB"),
        ("CMYK", ".jpg", "RGB"),
    ],
)
def test_modes_are_shown_as_pillow_shows_them(tmp_path, mode, suffix, shown):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(noise(9, 7, 3)).convert(mode).save(path)
    with Image.open(path) as image:
        np.testing.assert_allclose(read_picture(path), np.asarray(image.convert(shown), int), atol=1)


def test_a_transparent_palette_entry_becomes_alpha(tmp_path):
    image = Image.new("P", (2, 1))
    image.putpalette([10, 20, 30, 40, 50, 60])
    image.putdata([0, 1])
    image.save(tmp_path / "a.png", transparency=1)
    assert read_picture(tmp_path / "a.png").tolist() == [[[10, 20, 30, 255], [40, 50, 60, 0]]]


def test_deep_pgm_is_kept_and_deep_ppm_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 65535\n" + struct.pack(">2H", 258, 65535))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.pgm"), np.uint16([[258, 65535]]), strict=True)
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 65535\n" + bytes(6))
    with pytest.raises(FewdimsError, match="more than 8 bits"):
        read_picture(tmp_path / "a.ppm")


@pytest.mark.parametrize("write", [(write_png, "a.png"), (write_tiff, "a.tif")], ids=["png", "tiff"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_colour_profile_is_applied(tmp_path, write, dtype, channels):
    white, n_colours = np.iinfo(dtype).max, 1 if channels < 3 else 3
    picture = noise(5, 6, channels, dtype=dtype) | dtype(white // 8 + 1)
    profile = LINEAR_RGB if channels > 2 else imagecodecs.cms_profile("gray", gamma=1.0)
    write[0](tmp_path / write[1], picture, profile)
    shown = np.atleast_3d(read_picture(tmp_path / write[1]))
    assert shown.dtype == dtype
    np.testing.assert_allclose(
        shown[..., :n_colours] / white, srgb_curve(picture[..., :n_colours] / white), atol=0.006
    )
    np.testing.assert_array_equal(shown[..., n_colours:], picture[..., n_colours:])
    assert read_stored(tmp_path / write[1]).profile == profile


@pytest.mark.parametrize("grey", [False, True])
def test_a_profile_that_changes_nothing_is_passed_over(tmp_path, grey):
    picture = noise(4, 4) if grey else noise(4, 4, 3)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(picture).save(tmp_path / "a.png", icc_profile=LINEAR_RGB if grey else srgb)
    pixels, profile = read_stored(tmp_path / "a.png")
    assert profile is None
    np.testing.assert_array_equal(pixels, picture)


def pages_one_by_one(path, cube):
    for band in np.moveaxis(cube, -1, 0):
        tifffile.imwrite(path, band, append=True)


def pillow_pages(path, cube):
    first, *rest = [Image.fromarray(band) for band in np.moveaxis(cube, -1, 0)]
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


@pytest.mark.parametrize("shape", [(30, 20, 7), (12, 12, 40)])
@pytest.mark.parametrize(
    "save",
    [
        write_tiff,
        pages_one_by_one,
        pillow_pages,
        lambda path, cube: tifffile.imwrite(path, cube),
        lambda path, cube: tifffile.imwrite(path, np.moveaxis(cube, -1, 0)),
        lambda path, cube: tifffile.imwrite(path, np.moveaxis(cube, -1, 0), imagej=True),
        lambda path, cube: tifffile.imwrite(path, cube, byteorder=">", planarconfig="contig", tile=(16, 16)),
        lambda path, cube: tifffile.imwrite(path, np.moveaxis(cube, -1, 0), planarconfig="separate"),
    ],
)
def test_a_cube_is_the_same_however_it_was_saved(tmp_path, save, shape):
    cube = noise(*shape, dtype=np.uint16)
    save(tmp_path / "a.tif", cube)
    np.testing.assert_array_equal(read_tiff(tmp_path / "a.tif"), cube, strict=True)
    with pytest.raises(FewdimsError, match="cube and not a picture"):
        read_picture(tmp_path / "a.tif")


def test_tiff_inverted_grey_and_premultiplied_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16([[0, 535]]), photometric="miniswhite")
    assert read_picture(tmp_path / "a.tif").tolist() == [[65535, 65000]]
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[[10, 20, 51, 51]]]), photometric="rgb", extrasamples=[1])
    assert read_picture(tmp_path / "a.tif").tolist() == [[[50, 100, 255, 51]]]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".gif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_cut_short_is_named(tmp_path, suffix, share):
    path = tmp_path / f"photo{suffix}"
    Image.fromarray(noise(40, 40, 3)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FewdimsError, match=f"photo{suffix}"):
        read_picture(path)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a"])
def test_the_contents_say_what_a_file_is(tmp_path, form, name):
    Image.fromarray(noise(4, 5, 3)).save(tmp_path / name, form)
    np.testing.assert_array_equal(read_picture(tmp_path / name), noise(4, 5, 3))


def test_an_animation_is_not_cut_to_its_first_frame(tmp_path):
    first, second = (Image.new("L", (4, 4), level) for level in (0, 200))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    with pytest.raises(FewdimsError, match="animation"):
        read_picture(tmp_path / "a.gif")


def test_pillow_s_own_limit_does_not_apply(tmp_path, monkeypatch):
    Image.fromarray(noise(9, 9)).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), noise(9, 9))


def test_a_picture_that_claims_an_absurd_size_is_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 900000 900000 255\n")
    with pytest.raises(FewdimsError, match="pixels"):
        read_picture(tmp_path / "a.pgm")


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("exif6_landscape.jpg", (1200, 1800, 3), np.uint8),
        ("alpha_riaphotographs.png", (500, 500, 4), np.uint8),
        ("16bit_hdr_room.png", (449, 676, 3), np.uint16),
        ("cmyk_flower.jpg", (532, 510, 3), np.uint8),
    ],
)
def test_published_pictures(shared, name, shape, dtype):
    picture = read_picture(shared / "images" / name)
    assert (picture.shape, picture.dtype) == (shape, dtype)
    assert len(np.unique(picture)) > np.iinfo(dtype).max // 2


def test_importing_loads_no_codec():
    code = "import sys, fewdims.files.pictures; print({'PIL', 'tifffile', 'imagecodecs'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
