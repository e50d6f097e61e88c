"""A fit in the forms that scanpy and PLINK give theirs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewdims.errors import FewdimsError
from fewdims.files.names import NameIndex, as_text, unique_names
from fewdims.machine.arrays import Floats, Positions

if TYPE_CHECKING:
    from anndata import AnnData

    from fewdims.files.writers import Results


@dataclass(frozen=True)
class Fitted:
    """The components that some scores belong to."""

    names: Sequence[str] | None  # of the variables
    axes: Floats  # k × d
    variances: Floats
    shares: Floats
    lengths: Floats  # of the columns of the training rows' scores
    squares: Floats  # the singular values, squared
    centered: bool


def annotate(
    data: "AnnData",
    scores: Floats,
    fitted: Fitted,
    genes: Positions | None = None,
    params: Mapping[str, object] | None = None,
    key: str | None = None,
) -> None:
    """Set all three of scanpy's entries, so that none is left from another PCA. Unused genes load 0."""
    axes = fitted.axes
    if genes is None:
        index = NameIndex(unique_names(data.var_names))
        found = [index.find(name) for name in fitted.names or index.names]
        genes = np.array([at for at in found if at is not None], np.intp)
        axes = axes[:, [at is not None for at in found]]  # a column of `obs` may have been a variable
    loadings = np.zeros((data.n_vars, len(axes)), axes.dtype)
    loadings[genes] = axes.T
    data.obsm[key or "X_pca"], data.varm[key or "PCs"] = scores, loadings
    data.uns[key or "pca"] = {
        "params": {"zero_center": fitted.centered, "use_highly_variable": False, **(params or {})},
        "variance": np.array(fitted.variances),
        "variance_ratio": np.array(fitted.shares),
    }


def write_eigenvectors(path: Path, blocks: Iterable["Results"], fitted: Fitted | None) -> None:
    """PLINK 2's .eigenvec: scores divided so that each column of the training rows has length 1."""
    if fitted is None:
        raise FewdimsError("A .eigenvec file holds only plain scores. Write these as .tsv or .parquet.")
    lengths, done = np.where(fitted.lengths > 0, fitted.lengths, 1), 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for block in blocks:
            if block.extras:
                raise FewdimsError("A .eigenvec file has no room for more columns. Use .tsv or .parquet.")
            rows, count = block.rows, len(block.values)
            names = range(done + 1, done + count + 1) if rows.row_names is None else rows.row_names
            keys = {"FID": rows.labels["FID"]} if "FID" in rows.labels else {}
            keys["IID"] = rows.labels.get("IID", np.asarray(names))
            if not done:
                print("#" + "\t".join([*keys, *block.names]), file=file)
            for *key, vector in zip(*keys.values(), (block.values / lengths).tolist(), strict=True):
                words = ["_".join(as_text(part).split()) or "0" for part in key]
                print("\t".join([*words, *(f"{value:.6g}" for value in vector)]), file=file)
            done += count


def write_eigenvalues(path: Path, fitted: Fitted) -> None:
    """PLINK's .eigenval: those of the relationship matrix, which is a mean over the variants."""
    path.write_bytes("".join(f"{value:.6g}\n" for value in fitted.squares / fitted.axes.shape[1]).encode())
