import numpy as np
import pytest
from images.samples import picture, psnr
from PIL import Image

from fewdims import FewdimsError, reduce_image, restore
from fewdims.files.pictures.codecs import read_picture


def plain_svd(grey, k):
    rows = grey.reshape(len(grey), -1).astype(float)
    u, s, vt = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    return (rows.mean(axis=0) + u[:, :k] * s[:k] @ vt[:k]).reshape(grey.shape), u[:, :k] * s[:k], s


@pytest.mark.parametrize("rgb", [False, True])
@pytest.mark.parametrize(("height", "width"), [(40, 70), (90, 20), (450, 460)])
def test_it_equals_a_plain_svd(height, width, rgb):
    colours = picture(height, width)
    grey = colours if rgb else np.asarray(Image.fromarray(colours).convert("L"))
    recovered, scores, s = plain_svd(grey, 6)
    reduction = reduce_image(colours, 6, rgb=rgb)
    np.testing.assert_array_equal(reduction.grey, grey)
    np.testing.assert_allclose(reduction.recovered, recovered.clip(0, 255), atol=0.501)
    np.testing.assert_allclose(abs(reduction.scores), abs(scores), atol=1e-6 * s[0])
    assert reduction.variance_kept == pytest.approx((s[:6] ** 2).sum() / (s**2).sum())
    assert reduction.singular_values_kept == pytest.approx(s[:6].sum() / s.sum())
    assert reduction.psnr == pytest.approx(psnr(grey, reduction.recovered))
    assert reduction.reduced.shape == (height, 6)
    assert (reduction.reduced.min(axis=0) == 0).all()
    assert (reduction.reduced.max(axis=0) == 255).all()
    assert psnr(grey, restore(reduction.archive())) == pytest.approx(reduction.psnr, abs=0.2)


@pytest.mark.parametrize(("retain", "power"), [("variance", 2), ("singular_values", 1)])
def test_a_fraction_of_either_measure(retain, power):
    grey = picture(60, 80, 1)
    amounts = plain_svd(grey, 1)[2] ** power
    fewest = 1 + np.argmax(amounts.cumsum() > 0.99 * amounts.sum())
    assert reduce_image(grey, 0.99, retain=retain).n_components == fewest


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (5, 4, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.int32])
def test_tiny_pictures_of_any_type(tmp_path, shape, dtype):
    grey = (np.arange(np.prod(shape)) * 9).reshape(shape).astype(dtype)
    reduction = reduce_image(grey, 1)
    reduction.save(tmp_path)
    np.testing.assert_allclose(reduction.recovered, grey.reshape(shape[:2]), atol=1e-4)
    np.testing.assert_allclose(restore(reduction.archive()), reduction.grey, atol=0.01)
    np.testing.assert_allclose(read_picture(tmp_path / "recovered.png"), read_picture(tmp_path / "grey.png"))
    assert read_picture(tmp_path / "reduced.png").shape == (shape[0], 1)


def test_sixteen_bits_stay_sixteen():
    reduction = reduce_image(np.uint16([[[1000, 2000, 3000]], [[0, 0, 65535]]]), 1)
    np.testing.assert_array_equal(reduction.recovered, np.uint16([[1815], [7471]]), strict=True)


def test_transparency_is_put_on_white_with_a_word():
    reduction = reduce_image(np.uint8([[[0, 255]], [[0, 0]], [[100, 51]]]), 1)
    assert reduction.grey.ravel().tolist() == [0, 255, 224]
    assert "put on white" in str(reduction)


@pytest.mark.parametrize(
    ("data", "k", "message"),
    [
        (picture(8, 9), 9, "1 to 8 components"),
        (np.ones((4, 4, 5)), 1, "not a picture"),
        ([[7]], "x", "n_comp"),
    ],
)
def test_bad_input(data, k, message):
    with pytest.raises(FewdimsError, match=message):
        reduce_image(data, k)
