"""Archive sizes beside other codecs, and the speed of `image`, `compress` and `restore`.

python benchmarks/images.py [sizes] [image] [codec] [--quick]
"""

import argparse
import io
import subprocess
import sys
import tempfile
from bisect import bisect_left
from pathlib import Path

import imagecodecs
import numpy as np
from harness import SHARED, best_time, geometric_mean, print_table, seconds
from PIL import Image
from skimage import data

import fewdims

PLAIN_SCRIPT = """
import sys
import numpy as np
from PIL import Image

path, k, folder = sys.argv[1:]
grey = Image.open(path).convert("L")
grey.save(f"{folder}/grey.png")
rows = np.asarray(grey, float)
mean = rows.mean(axis=0)
u, s, vt = np.linalg.svd(rows - mean, full_matrices=False)
k = int(k) if k.isdigit() else 1 + np.argmax(s.cumsum() > float(k) * s.sum())
scores = u[:, :k] * s[:k]
stretched = 255 * (scores - scores.min(axis=0)) / np.ptp(scores, axis=0)
Image.fromarray(stretched.round().astype(np.uint8)).save(f"{folder}/reduced.png")
recovered = (scores @ vt[:k] + mean).round().clip(0, 255)
Image.fromarray(recovered.astype(np.uint8)).save(f"{folder}/recovered.png")
"""


def psnr(original, restored):
    peak = 255 if original.dtype == np.uint8 else np.ptp(original)
    error = np.mean((original.astype(float) - restored) ** 2)
    return 20 * np.log10(float(peak)) - 10 * np.log10(error) if error else np.inf


def photographs():
    """Photographs that were stored without loss."""
    found = {path.stem: np.asarray(Image.open(path)) for path in sorted(SHARED.glob("images/kodim*.png"))}
    found |= {name: getattr(data, name)() for name in ("astronaut", "chelsea", "coffee", "camera")}
    return found | {"motorcycle": data.stereo_motorcycle()[0]}


def large_photograph(width, height):
    """An enlarged photograph with a sensor's grain, so that it has full rank as a real one does."""
    enlarged = np.asarray(Image.fromarray(data.coffee()).resize((width, height), Image.Resampling.LANCZOS))
    grain = 2 * np.random.default_rng(0).standard_normal((height, width, 1), np.float32)
    return np.rint(enlarged + grain).clip(0, 255).astype(np.uint8)


def encoded(picture, form, **options):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, form, **options)
    return file.getvalue()


def decoded(file, like):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB" if like.ndim == 3 else "L"))


def smallest_file(picture, target, form, **options):
    """The file of the lowest quality that reaches the PSNR, or None if no quality does."""

    def at(quality):
        return encoded(picture, form, quality=quality, **options)

    quality = bisect_left(range(101), True, key=lambda q: psnr(picture, decoded(at(q), picture)) >= target)
    return at(quality) if quality <= 100 else None


def archive_size(array, target):
    archive = fewdims.compress(array, psnr=target)
    assert psnr(array, fewdims.restore(archive)) >= target
    return len(archive)


def jpeg_2000_size(cube, target):
    """Band by band, with the same error in each band."""
    bands = [np.ascontiguousarray(band) for band in np.moveaxis(cube, -1, 0)]
    level = target + 20 * np.log10(np.iinfo(cube.dtype).max / np.ptp(cube))
    for _ in range(3):  # the codec's own idea of PSNR is a little off
        files = [
            imagecodecs.jpeg2k_encode(band, level, codecformat="j2k", reversible=False) for band in bands
        ]
        level += target - psnr(cube, np.dstack([imagecodecs.jpeg2k_decode(file) for file in files]))
    return sum(map(len, files))


def sz3_size(array, target):
    values = np.ascontiguousarray(array, np.float32)
    bound = np.ptp(values) * 10 ** (-target / 20) * np.sqrt(3)
    for _ in range(6):
        file = imagecodecs.sz3_encode(values, mode="abs", abs=bound)
        bound *= 10 ** ((psnr(array, imagecodecs.sz3_decode(file, values.shape, values.dtype)) - target) / 20)
    return len(file)


def sizes(quick):
    rows, to_jpeg, to_webp = [], [], []
    for name, picture in list(photographs().items())[: 2 if quick else None]:
        ours = archive_size(picture, 38)
        jpegs = [smallest_file(picture, 38, "JPEG", optimize=True, subsampling=s) for s in ("4:4:4", "4:2:0")]
        jpeg, webp = min(len(file) for file in jpegs if file), smallest_file(picture, 38, "WEBP")
        to_jpeg.append(ours / jpeg)
        to_webp += [ours / len(webp)] if webp else []
        beside_webp = [f"{len(webp):,}", f"{to_webp[-1]:.2f}"] if webp else ["does not reach it", ""]
        rows.append([name, f"{ours:,}", f"{jpeg:,}", f"{to_jpeg[-1]:.2f}", *beside_webp])
    rows.append(
        ["geometric mean", "", "", f"{geometric_mean(to_jpeg):.2f}", "", f"{geometric_mean(to_webp):.2f}"]
    )
    print_table(["At 38 dB", "fewdims", "JPEG", "ratio", "WebP", "ratio"], rows)
    if SHARED.is_dir() and not quick:
        print()
        print_table(["", "dB", "raw", "fewdims", "JPEG 2000", "SZ3"], list(array_sizes()))


def array_sizes():
    cube = np.load(SHARED / "matrices" / "indian_pines_cube.npy")
    spectra = np.loadtxt(
        SHARED / "tables" / "nir_peach_spectra_brix.csv", np.float32, delimiter=",", skiprows=1
    )
    faces = np.load(SHARED / "matrices" / "olivetti_faces.npy").reshape(-1, 64, 64)
    mosaic = faces.reshape(20, 20, 64, 64).swapaxes(1, 2).reshape(1280, 1280, 1)
    cases = [("Indian Pines cube", cube, cube, target) for target in (40, 50, 60)]
    cases += [("50 near-infrared spectra", spectra[:, 1:], None, 60), ("400 faces", faces, mosaic, 38)]
    for name, array, as_bands, target in cases:
        by_jpeg_2000 = "" if as_bands is None else f"{jpeg_2000_size(as_bands, target):,}"
        ours, by_sz3 = archive_size(array, target), sz3_size(array, target)
        yield [name, target, f"{array.nbytes:,}", f"{ours:,}", by_jpeg_2000, f"{by_sz3:,}"]


def image(quick):
    width, height = (1000, 750) if quick else (4000, 3000)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        photo, ours, theirs = (Path(scratch, name) for name in ("photo.jpg", "ours", "theirs"))
        photo.write_bytes(encoded(large_photograph(width, height), "JPEG", quality=95))
        theirs.mkdir()
        command = [Path(sys.executable).with_name("fewdims"), "image", photo, "--retain", "singular_values"]
        for k in ("200", "0.99"):
            runs = [*command, "-k", k, "-o", ours], [sys.executable, "-c", PLAIN_SCRIPT, photo, k, theirs]
            own, plain = (best_time(lambda run=run: subprocess.check_output(run), 0)[0] for run in runs)
            first, second = (
                np.asarray(Image.open(folder / "recovered.png"), int) for folder in (ours, theirs)
            )
            kept = Image.open(ours / "reduced.png").width
            rows.append(
                [k, kept, seconds(own), seconds(plain), f"{plain / own:.1f}x", abs(first - second).max()]
            )
    print_table(
        [f"-k on {width} × {height}", "k", "fewdims image", "script", "speed", "largest difference"], rows
    )


def codec(quick):
    def timed(call):
        time, result = best_time(call, 0.2 if quick else 1.5, least=1 if quick else 3)
        return seconds(time), result

    arrays = {"600 × 400 photograph, 38 dB": (data.coffee(), 38)}
    if not quick:
        arrays["4000 × 3000 photograph, 38 dB"] = large_photograph(4000, 3000), 38
    if SHARED.is_dir():
        arrays["Indian Pines, 50 dB"] = np.load(SHARED / "matrices" / "indian_pines_cube.npy"), 50
    rows = []
    for name, (array, target) in arrays.items():
        compressing, archive = timed(lambda a=array, db=target: fewdims.compress(a, psnr=db))
        row = [name, compressing, timed(lambda z=archive: fewdims.restore(z))[0]]
        for form in ("JPEG", "WEBP") if array.dtype == np.uint8 else ():
            writing, file = timed(lambda a=array, f=form: encoded(a, f, quality=90, optimize=True))
            row.append(f"{writing}, {timed(lambda f=file, a=array: decoded(f, a))[0]}")
        rows.append([*row, "", ""][:5])
    print_table(["", "compress", "restore", "JPEG: write, read", "WebP: write, read"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, image, codec)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="sizes, image or codec; all by default")
    parser.add_argument("--quick", action="store_true", help="small inputs, for a few seconds in all")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.quick)
        print()
