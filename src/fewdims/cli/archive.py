"""`fewdims compress` and `fewdims restore`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewdims.cli.count import parse_count
from fewdims.cli.guard import check_outputs
from fewdims.cli.progress import showing_progress
from fewdims.io.atomic import replacing


def compress(
    file: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    psnr: float | None = None,
    n_components: Annotated[str | None, Parameter(name=["--n-components", "-k"])] = None,
    layout: Literal["auto", "rows", "patches", "bands"] = "auto",
) -> None:
    """Compress a picture, a cube or a matrix, with a loss that you choose.

    Parameters
    ----------
    file
        A picture, a TIFF cube, a .npy array or a table of numbers.
    output
        The archive to write; the usual suffix is .fewz.
    psnr
        The least PSNR of the restored data, in dB. By default at least 44 for 8-bit data, and otherwise 50.
    n_components
        Instead of --psnr: a count of components, or a fraction of the variance.
    layout
        What PCA takes as a row: a row of the array, a small tile, or a pixel's bands.
    """
    from fewdims.compression.arrays import compress_with_extras, open_archive
    from fewdims.compression.files import read_original
    from fewdims.compression.psnr import measure_psnr

    check_outputs([file], [output])
    count = None if n_components is None else parse_count(n_components)
    with replacing(output) as scratch, showing_progress("Compressing"):
        original, extras = read_original(file)
        archive = compress_with_extras(original, extras, psnr, count, layout)
        written = open_archive(archive)
        reached = measure_psnr(original, written.array())  # which also proves that it can be restored
        scratch.write_bytes(archive)
    print(
        f"{' × '.join(map(str, original.shape))} {original.dtype.name} as {written.tiling.layout}, "
        f"k = {written.n_components:,}"
    )
    print(f"PSNR: {reached:.2f} dB")
    print(describe_size(len(archive), file))


def restore(archive: Path, /, *, output: Annotated[Path, Parameter(name=["--output", "-o"])]) -> None:
    """Unpack an archive.

    Parameters
    ----------
    archive
        What "fewdims compress" wrote.
    output
        The file to write: .png, .tif, .npy, .csv, .tsv, .parquet or .xlsx.
    """
    from fewdims.compression.arrays import open_archive
    from fewdims.compression.files import check_restorable_to, write_restored

    check_outputs([archive], [output])
    check_restorable_to(output)
    with showing_progress("Restoring"):
        opened = open_archive(archive)
        note = write_restored(output, opened.array(), opened.extras)
    if note:
        print(note)


def describe_size(size: int, original: Path) -> str:
    """Compare an archive's bytes with those of the file that it was made from."""
    before = original.stat().st_size
    if size > before:
        return f"Archive: {size:,} bytes, which is larger than the input file ({before:,} bytes)."
    return f"Archive: {size:,} bytes, {size / before:.1%} of the input file ({before:,} bytes)"
