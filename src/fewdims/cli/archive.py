"""`fewdims compress` and `fewdims restore`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewdims.cli.arguments import check_outputs, parse_count
from fewdims.cli.inputs import Reading
from fewdims.cli.progress import showing_progress
from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions
from fewdims.files.atomic import replacing


def compress(
    file: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    psnr: float | None = None,
    n_components: Annotated[str | None, Parameter(name=["--n-components", "-k"])] = None,
    layout: Literal["auto", "rows", "patches", "bands"] = "auto",
    reading: Reading | None = None,
) -> None:
    """Compress a picture, a cube or a table, with a loss that you choose.

    Parameters
    ----------
    file
        A picture, a TIFF cube, a .npy array or a table. A table keeps the types of its columns, and
        those named by --exclude are stored exactly.
    output
        The archive to write; the usual suffix is .fewz.
    psnr
        The least PSNR of the restored data, in dB. By default at least 44 for 8-bit data, and otherwise 50.
    n_components
        Instead of --psnr: a count of components, or a fraction of the variance.
    layout
        What PCA takes as a row: a row of the array, a small tile, or a pixel's bands.
    """
    from fewdims.compression import compress_file

    reading = reading or Reading()
    if reading.scheduler:
        raise FewdimsError("An archive is made in this machine's memory. Leave out --scheduler.")
    check_outputs([file], [output])
    count = None if n_components is None else parse_count(n_components)
    with replacing(output) as scratch, showing_progress("Compressing"):
        archive, lines = compress_file(file, psnr, count, layout, ReadOptions(**reading.options()))
        scratch.write_bytes(archive)
    print(*lines, sep="\n")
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
    from fewdims.compression import restore_file

    check_outputs([archive], [output])
    with showing_progress("Restoring"):
        note = restore_file(archive, output)
    if note:
        print(note)


def describe_size(size: int, original: Path) -> str:
    """Compare an archive's bytes with those of the file that it was made from."""
    before = original.stat().st_size
    if size > before:
        return f"Archive: {size:,} bytes, which is larger than the input file ({before:,} bytes)."
    return f"Archive: {size:,} bytes, {size / before:.1%} of the input file ({before:,} bytes)"
