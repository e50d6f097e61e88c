import base64
import io
import re
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from images.samples import low_rank, picture, psnr
from PIL import Image

import fewdims
from fewdims.cli import main
from fewdims.files import read
from fewdims.files.pictures.codecs import read_picture, read_stored, read_tiff, write_png
from fewdims.files.pictures.tiff import write_tiff
from fewdims.views.pictures import picture_section


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_png("photo.png", picture(50, 60))

    def run(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def embedded(html):
    found = re.findall(r' src="data:image/webp;base64,([\w+/=]+)', html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(text))).convert("RGB")) for text in found]


def test_image_writes_its_files_and_prints_true_figures(run):
    printed = run("image photo.png -k 5 -o out --compare --archive out/a.fewz")
    grey, reduced, recovered = (read_picture(f"out/{name}.png") for name in ("grey", "reduced", "recovered"))
    assert reduced.shape == (50, 5)
    assert "k = 5 of 50" in printed
    assert f"PSNR: {psnr(grey, recovered):.2f} dB" in printed
    assert f"Archive: {Path('out/a.fewz').stat().st_size:,} bytes" in printed
    original, *compared = (shown[..., 0] for shown in embedded(Path("out/compare.html").read_text()))
    np.testing.assert_array_equal(original, grey)
    assert len(compared) == 5
    assert sum(np.array_equal(shown, recovered) for shown in compared) == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (2, 3), (700, 2)])
@pytest.mark.parametrize("k", ["1", "0.99", "all", "auto"])
def test_image_on_pictures_down_to_one_pixel(run, shape, k):
    write_png("<b>tiny.png", picture(*shape))
    run(f"image <b>tiny.png -k {k} -o out --rgb --compare --archive a.fewz")
    assert fewdims.restore("a.fewz").shape == read_picture("out/recovered.png").shape == (*shape, 3)
    assert "<b>" not in Path("out/compare.html").read_text()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_depth_alpha_and_profile_come_back(run, suffix):
    original, profile = picture(30, 40, 4) * np.uint16(257), imagecodecs.cms_profile("adobergb")
    write_png("deep.png", original, profile)
    printed = run("compress deep.png -o a.fewz --psnr 55")
    run(f"restore a.fewz -o back{suffix}")
    restored = read_stored(f"back{suffix}")
    assert restored.profile == profile
    assert psnr(original, restored.pixels) >= 55
    assert f"PSNR: {psnr(original, restored.pixels):.2f} dB" in printed
    assert "colour space" in run("restore a.fewz -o back.npy")


def test_a_cube_as_tiff_or_npy(run):
    cube = low_rank(12, 10, 9).astype(np.float32)
    np.save("cube.npy", cube)
    write_tiff("cube.tif", cube)
    assert "as bands, k = 3" in run("compress cube.npy -o a.fewz -k 3")
    run("compress cube.tif -o b.fewz -k 3")
    run("restore a.fewz -o a.tif")
    run("restore b.fewz -o b.npy")
    np.testing.assert_array_equal(read_tiff("a.tif"), np.load("b.npy"), strict=True)
    assert "Write .npy or .tif" in run("restore a.fewz -o a.png", 1)
    assert "Write .npy or .tif" in run("restore a.fewz -o a.csv", 1)


def test_a_table_keeps_its_column_names(run):
    spectra = low_rank(40, 3)
    np.savetxt("in.csv", spectra, delimiter=",", header="red,green,blue", comments="")
    run("compress in.csv -o a.fewz --psnr 70")
    run("restore a.fewz -o out.csv")
    assert Path("out.csv").read_text().startswith("red,green,blue\n")
    assert psnr(spectra, np.loadtxt("out.csv", delimiter=",", skiprows=1)) >= 70


def test_an_archive_larger_than_its_input_is_said_to_be(run):
    write_png("dot.png", np.uint8([[9]]))
    assert "larger than the input file" in run("compress dot.png -o a.fewz")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compress photo.png -o photo.png", "is an input"),
        ("compress photo.png -o old.png --psnr 40 -k 2", "not both"),
        ("compress photo.png -o old.png -k many", "n_components"),
        ("compress absent.png -o old.png", "absent.png"),
        ("compress cut.npy -o old.png", "cut.npy"),
        ("compress gap.npy -o old.png", "first at index (0, 1)"),
        ("compress named.csv -o old.png -k 3", "1 to 2 components"),
        ("compress . -o old.png", "is a folder"),
        ("restore photo.png -o old.png", "not a fewdims archive"),
        ("restore photo.png -o new.jpg", "keeps every value"),
        ("image grey.png -k 2 -o .", "is an input"),
        ("image photo.png -k 2 -o . --archive recovered.png", "two outputs"),
        ("image photo.png -k 2 -o . --archive absent/a.fewz", "absent/a.fewz"),
        ("image photo.png -k 2 -o old.png", "old.png"),
        ("image photo.png -k 99 -o .", "1 to 50"),
    ],
)
def test_a_failure_is_explained_and_changes_no_file(run, tmp_path, command, message):
    Path("old.png").write_text("old")
    Path("named.csv").write_text("city,a,b\nOslo,1.5,2\nRome,3,4.5\nLima,2,2\n")
    write_png("grey.png", picture(9, 9))
    np.save("gap.npy", [[1, np.nan]])
    Path("cut.npy").write_bytes(Path("gap.npy").read_bytes()[:-1])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run(command, 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_eigenfaces_there_and_back(run, channels):
    Path("faces").mkdir()
    faces = {f"<i>{seed}.png": picture(12, 10, channels, seed) for seed in range(5)}
    for name, face in faces.items():
        write_png(f"faces/{name}", face)
    run("fit faces -k 4 --model m.fewdims --scores s.csv --report r.html")
    run("transform m.fewdims s.csv --inverse -o back")
    for name, face in faces.items():
        np.testing.assert_array_equal(read_picture(f"back/_i_{name[3:]}"), face)
    section = picture_section(fewdims.load("m.fewdims"), read("faces"))
    assert section in Path("r.html").read_text()
    assert "<i>" not in section
    mean, *rest = embedded(section)
    assert len(rest) == 4 + 5
    np.testing.assert_allclose(
        mean[..., 0], np.atleast_3d(np.mean([*faces.values()], axis=0))[..., 0], atol=0.51
    )


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_cube_s_scores_and_maps(run, k):
    cube = low_rank(8, 11, 6)
    cube[0, 0] = np.nan
    write_tiff("cube.tif", cube)
    run(f"fit cube.tif -k {k} --scores s.npy --report r.html")
    scores, shown = np.load("s.npy"), embedded(Path("r.html").read_text())
    assert scores.shape == (8, 11, k)
    assert len(shown) == k + (k > 1)
    redness = shown[-1][..., 0].astype(int) - shown[-1][..., 2]
    assert np.corrcoef(redness.ravel()[1:], scores[..., -1].ravel()[1:])[0, 1] > 0.98
