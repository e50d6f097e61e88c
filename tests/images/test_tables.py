import numpy as np
import pytest
from PIL import Image

from fewdims import FewdimsError
from fewdims.cli import main
from fewdims.files.pictures import cube_table, read_folder, write_pictures
from fewdims.files.pictures.codecs import read_picture


def save(folder, name, pixels, dtype=np.uint8):
    (folder / name).parent.mkdir(exist_ok=True)
    Image.fromarray(np.array(pixels, dtype)).save(folder / name)


def test_a_folder_gives_one_row_a_picture_in_natural_order(tmp_path):
    for name, level in [("s2/1.pgm", 3), ("s1/10.png", 2), ("s1/9.PNG", 1), ("s1/.hidden.png", 9)]:
        save(tmp_path, name, np.full((2, 3), level))
    (tmp_path / "README").write_text("faces")
    table = read_folder(tmp_path)
    assert table.values.tolist() == [[1] * 6, [2] * 6, [3] * 6]
    assert list(table.row_names) == ["s1/9.PNG", "s1/10.png", "s2/1.pgm"]
    assert list(table.labels["folder"]) == ["s1", "s1", "s2"]
    assert table.picture_shape == (2, 3)
    assert "README" in table.notes[0]


def test_pictures_gain_the_colour_and_alpha_that_others_have(tmp_path):
    save(tmp_path, "a.png", [[7]])
    save(tmp_path, "b.png", [[[1, 2, 3, 255]]])
    assert read_folder(tmp_path).values.tolist() == [[7, 7, 7], [1, 2, 3]]
    save(tmp_path, "c.png", [[[5, 100]]])
    assert read_folder(tmp_path).values.tolist() == [[7, 7, 7, 255], [1, 2, 3, 255], [5, 5, 5, 100]]


@pytest.mark.parametrize(("shape", "dtype"), [((3, 2), np.uint8), ((2, 3), np.uint16)])
def test_the_odd_picture_is_named_even_if_it_comes_first(tmp_path, shape, dtype):
    save(tmp_path, "a.png", np.zeros(shape), dtype)
    for name in ("b.png", "c.png"):
        save(tmp_path, name, np.zeros((2, 3)))
    with pytest.raises(FewdimsError, match=r"^b\.png has 3 × 2 pixels of uint8, but a\.png has"):
        read_folder(tmp_path)


def test_a_folder_without_pictures(tmp_path):
    with pytest.raises(FewdimsError, match="no pictures"):
        read_folder(tmp_path)


def test_a_cube_is_not_copied():
    cube = np.arange(24).reshape(2, 3, 4)
    table = cube_table(cube)
    assert np.shares_memory(table.values, cube)
    assert table.values[4].tolist() == cube[1, 1].tolist()
    assert table.map_shape == (2, 3)


def test_row_names_stay_inside_the_folder_and_apart(tmp_path):
    names = [
        "../up",
        str(tmp_path / "whole"),
        "..\\up",
        "",
        "..",
        "a.jpg",
        "A.png",
        "a",
        "NUL",
        "x" * 999,
        "\0\n",
    ]
    rows = np.arange(10.0, 10 + len(names))[:, None]
    paths = write_pictures(tmp_path / "out", rows, names, (1, 1), 8)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(paths)
    assert {path.parent for path in paths} == {tmp_path / "out"}
    assert len({path.name.lower() for path in paths}) == len(names)
    assert [read_picture(path).item() for path in paths] == rows.ravel().tolist()


@pytest.mark.parametrize(
    ("bits", "written"), [(8, [0, 100, 255]), (16, [0, 100, 280]), (None, [-9.0, 99.75, 280.0])]
)
def test_pictures_are_written_at_the_given_depth(tmp_path, bits, written):
    (path,) = write_pictures(tmp_path, np.array([[-9.0, 99.75, 280.0]]), None, (1, 3), bits)
    assert read_picture(path).tolist() == [written]


def test_dim_16_bit_pictures_come_back_with_16_bits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pictures = np.random.default_rng(0).integers(350, size=(4, 3, 5))
    for number, picture in enumerate(pictures):
        save(tmp_path, f"set/{number}.png", picture, np.uint16)
    assert main(["fit", "set", "-k", "3", "--model", "m.fewdims", "--scores", "s.csv"]) == 0
    assert main(["transform", "m.fewdims", "s.csv", "--inverse", "-o", "back"]) == 0
    back = np.array([read_picture(tmp_path / f"back/{number}.png") for number in range(4)])
    np.testing.assert_array_equal(back, pictures.astype(np.uint16), strict=True)
