"""`fewdims image`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fewdims.cli.archive import describe_size
from fewdims.cli.arguments import check_outputs, parse_count
from fewdims.cli.progress import showing_progress
from fewdims.files.atomic import replacing


def image(
    picture: Path,
    /,
    *,
    n_components: Annotated[str, Parameter(name=["--n-components", "-k"])],
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    retain: Literal["variance", "singular_values"] = "variance",
    rgb: bool = False,
    compare: bool = False,
    archive: Path | None = None,
) -> None:
    """Take a picture's rows as observations, project them on k components, and project them back.

    Parameters
    ----------
    picture
        A PNG, JPEG, TIFF, WebP, BMP, GIF or PNM file.
    n_components
        A count, a fraction such as 0.99, "all", or a rule as for "fewdims fit".
    output
        The folder for grey.png, reduced.png (the scores) and recovered.png.
    retain
        What a fraction for -k measures. 0.99 of the singular values is the classic rule.
    rgb
        Keep the colours.
    compare
        Also write compare.html, which shows several k beside the error curve.
    archive
        Also write the mean, components and scores to this file, which "fewdims restore" reads.
    """
    from fewdims.compression.reduction import PICTURE_FILES, reduce_image

    page = output / "compare.html" if compare else None
    check_outputs([picture], [*(output / name for name in PICTURE_FILES), page, archive])
    files = {}
    with showing_progress("Reducing"):
        reduction = reduce_image(picture, parse_count(n_components), retain=retain, rgb=rgb)
        if archive is not None:
            files[archive] = reduction.archive()
        if page is not None:
            from fewdims.views.pictures import comparison_page

            files[page] = comparison_page(reduction, picture.name).encode(errors="replace")
        output.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with replacing(path) as scratch:
                scratch.write_bytes(content)
        reduction.save(output)
    print(reduction)
    if archive is not None:
        print(describe_size(len(files[archive]), picture))
