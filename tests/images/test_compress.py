import io

import numpy as np
import pytest
from images.samples import low_rank, picture, psnr
from PIL import Image

from fewdims import FewdimsError, compress, restore
from fewdims.compression.archive import ArrayArchive, Envelope
from fewdims.compression.ranges import measure_psnr


def open_archive(archive):
    return ArrayArchive(Envelope.opened(archive))


@pytest.mark.parametrize("target", [20, 38, 50, 58, 70])
@pytest.mark.parametrize("layout", ["auto", "rows", "patches", "bands"])
def test_a_picture_meets_the_psnr_with_little_to_spare(layout, target):
    original = picture(61, 83)
    reached = psnr(original, restore(compress(original, psnr=target, layout=layout)))
    assert reached >= target
    assert reached < target + 0.3 or target in (20, 70)


@pytest.mark.parametrize("seed", range(150))
def test_any_shape_type_and_psnr(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 3, 4, 7, 17, 30], rng.choice([2, 2, 3, 3, 4]), p=[0.14] * 6 + [0.16]))
    dtype = np.dtype(
        rng.choice(["?", "u1", "i1", "u2", ">i2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "f8"])
    )
    values = [low_rank(*shape, seed=seed), rng.standard_cauchy(shape), rng.random(shape) > 0.97][seed % 3]
    fractions = (values * 1.0 - values.min()) / (np.ptp(values * 1.0) or 1)
    if dtype.kind in "iu":
        fractions = fractions * rng.choice([3, np.iinfo(dtype).max * 0.99]) + np.iinfo(dtype).min // 2
    original = np.asarray(fractions > 0.5 if dtype.kind == "b" else fractions, dtype, order="CF"[seed % 2])
    original.flags.writeable = False
    target = rng.choice([5, 30, 45, 60, 75, 100, 150, 200])
    restored = restore(compress(original, psnr=target))
    assert psnr(original, restored) >= target
    assert psnr(original, restore(compress(original))) >= 44
    assert measure_psnr(original, restored) == pytest.approx(psnr(original, restored), abs=0.01)


@pytest.mark.parametrize(
    "original",
    [
        low_rank(40, 9) + 1e12,
        low_rank(40, 9) * 1e-310,
        np.tanh(low_rank(40, 9)) * np.finfo(float).max,
        (np.tanh(low_rank(40, 9)) * np.finfo(np.float32).max).astype(np.float32),
        (np.tanh(low_rank(40, 9)) * 65000).astype(np.float16),
        (low_rank(40, 9) * 50).astype(np.int64) + 1_700_000_000_000_000_000,
        np.array([[-(2**63), 2**63 - 1], [0, 5], [2**63 - 1, -(2**63)]]),
        np.array([[0, 2**64 - 1], [2**64 - 1, 1]], np.uint64),
    ],
)
def test_extreme_values(original):
    assert psnr(original, restore(compress(original, psnr=80))) >= 80
    assert psnr(original, restore(compress(original))) >= 50


@pytest.mark.parametrize("options", [{}, {"psnr": 30}, {"n_components": 1}])
@pytest.mark.parametrize("original", [np.uint8([[7]]), np.uint8([[[1, 2, 3]]]), np.full((300, 200), -0.1)])
def test_one_pixel_or_one_value(original, options):
    archive = compress(original, **options)
    assert len(archive) < 300
    assert psnr(original, restore(archive)) >= options.get("psnr", 44)


def test_components_a_billion_times_smaller_than_the_first():
    original = low_rank(9, 300, noise=2e-9)
    assert psnr(original, restore(compress(original, psnr=200, layout="rows"))) >= 200


def test_rare_events_that_a_sample_of_rows_misses():
    original = np.zeros((60_000, 50), np.float32)
    original[np.arange(50) * 1009, np.arange(50)] = 1
    archive = compress(original, psnr=70, layout="rows")
    assert psnr(original, restore(archive)) >= 70
    assert len(archive) < 5000


@pytest.mark.parametrize("rank", [5, 150])
def test_a_large_matrix_of_low_rank(rank):
    rng = np.random.default_rng(0)
    original = (rng.normal(size=(1200, rank)) @ rng.normal(size=(rank, 1100))).astype(np.float32)
    archive = compress(original, psnr=60)
    assert psnr(original, restore(archive)) >= 60
    assert open_archive(archive).n_components == rank
    assert len(archive) < 2 * rank * 2300 + 2000


@pytest.mark.parametrize("k", [1, 3, 12])
@pytest.mark.parametrize("original", [low_rank(200, 30), low_rank(20, 15, 12), low_rank(14, 400)])
def test_k_components_are_as_good_as_the_truncated_svd(original, k):
    rows = original.reshape(-1, original.shape[-1])
    u, s, vt = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    best = psnr(rows, rows.mean(axis=0) + u[:, :k] * s[:k] @ vt[:k])
    archive = compress(original, n_components=k)
    assert open_archive(archive).n_components == k
    assert min(best - 0.2, 100) <= psnr(original, restore(archive)) <= best


@pytest.mark.parametrize(
    ("original", "layout"),
    [
        (picture(500, 400, 1), "patches"),
        (picture(40, 50), "patches"),
        (np.kron(np.random.default_rng(0).random((40, 8, 8)), np.ones((8, 8))), "patches"),
        (low_rank(3000, 120), "rows"),
        (low_rank(70, 60, 40), "bands"),
        (low_rank(300, 400).reshape(300, 20, 20), "rows"),
    ],
)
def test_auto_picks_the_layout_that_suits(original, layout):
    assert open_archive(compress(original, psnr=46)).tiling.layout == layout


def test_the_default_keeps_every_column_of_mixed_units():
    original = low_rank(400, 5, noise=0.3) * [1e-6, 1, 1e9, 0, 30] + [0, 0, 1.7e18, 3.14, -5]
    restored = restore(compress(original))
    assert np.all(np.sqrt(np.mean((restored - original) ** 2, axis=0)) <= 0.005 * np.ptp(original, axis=0))
    assert psnr(original, restored) >= 50


def test_an_opaque_picture_stays_opaque():
    original = np.dstack([picture(60, 70), np.full((60, 70), 255, np.uint8)])
    restored = restore(compress(original))
    assert psnr(original, restored) >= 44
    assert (restored[..., 3] == 255).all()


def test_the_same_array_gives_the_same_bytes():
    assert compress(picture(300, 400)) == compress(np.asfortranarray(picture(300, 400)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1, 2], [np.nan, 4]], {}, r"first at index \(1, 0\)"),
        ([[1, -np.inf], [3, 4]], {}, r"first at index \(0, 1\)"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), {}, r"first at index \(1, 1\)"),
        ([1, 2, 3], {}, "2 to 8 axes"),
        (np.zeros((0, 3)), {}, "none empty"),
        ([[1, 2], [3]], {}, "one shape"),
        ([[1j]], {}, "real numbers"),
        ("photo.png", {}, "fewdims compress"),
        (np.broadcast_to(np.uint8(0), (2**16, 2**16)), {}, "in parts"),
        (np.eye(3), {"psnr": 40, "n_components": 2}, "not both"),
        *[(np.eye(3), {"psnr": bad}, "PSNR must be") for bad in (0, -3, np.nan, np.inf, "40")],
        *[(np.eye(3), {"n_components": bad}, "1 to 3 components") for bad in (0, 4)],
        (np.eye(3), {"layout": "tiles"}, "one of auto"),
        (np.eye(3), {"layout": "bands"}, "does not suit"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(FewdimsError, match=message):
        compress(data, **options)


def test_indian_pines(shared):
    cube = np.load(shared / "matrices" / "indian_pines_cube.npy")
    archive = compress(cube, psnr=50)
    assert psnr(cube, restore(archive)) >= 50
    assert len(archive) <= 400_000


@pytest.mark.parametrize("name", ["kodim19.png", "kodim23.png"])
def test_a_photograph_beats_a_jpeg_of_the_same_psnr(shared, name):
    jpeg = io.BytesIO()
    with Image.open(shared / "images" / name) as image:
        image.save(jpeg, "JPEG", quality=85, optimize=True)
        original = np.asarray(image)
    assert (
        len(compress(original, psnr=psnr(original, np.asarray(Image.open(jpeg))))) < jpeg.getbuffer().nbytes
    )


def test_the_default_keeps_detail_amid_a_blank_page():
    page = np.full((400, 400, 3), 255, np.uint8)
    page[:40, :40] = np.random.default_rng(0).integers(0, 256, (40, 40, 3))
    assert psnr(page[:40, :40], restore(compress(page))[:40, :40]) >= 37


@pytest.mark.parametrize("extreme", [np.s_[3, 4, 5], np.s_[:12]], ids=["hot pixel", "no-data border"])
def test_the_default_keeps_ordinary_values_beside_extreme_ones(extreme):
    cube = low_rank(30, 30, 8, noise=0.2).astype(np.float32)
    cube[extreme] = -99999
    assert psnr(cube[12:, :, 5], restore(compress(cube))[12:, :, 5]) >= 28


def test_the_default_refuses_a_fill_value_that_would_drown_the_rest():
    cube = low_rank(30, 30, 8).astype(np.float32)
    cube[:12] = np.finfo(np.float32).min
    with pytest.raises(FewdimsError, match="fill the gaps first"):
        compress(cube)
