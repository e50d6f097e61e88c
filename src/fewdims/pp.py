"""`fewdims.pp.pca`, in place of `scanpy.pp.pca`."""

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fewdims.errors import FewdimsError
from fewdims.files import ReadOptions, Table, read
from fewdims.files.names import listing
from fewdims.files.writers.fields import annotate
from fewdims.fitting.options import Options
from fewdims.fitting.preparing import prepared
from fewdims.fitting.steps import fit_table
from fewdims.machine.arrays import Floats, Positions

if TYPE_CHECKING:
    from anndata import AnnData

_USUAL_COUNT = 50
_VARIABLE = "highly_variable"


def pca(
    data: "AnnData | ArrayLike",
    n_comps: int | None = None,
    *,
    layer: str | None = None,
    mask_var: ArrayLike | str | EllipsisType | None = ...,
    zero_center: bool = True,
    prepare: Sequence[str] | str | None = None,
    scale: bool | str = False,
    clip: float | None = None,
    memory: int | str | None = None,
    dtype: DTypeLike = "float32",
    key_added: str | None = None,
    copy: bool = False,
    use_highly_variable: bool | None = None,
    svd_solver: str | None = None,
    random_state: object = 0,
    chunked: bool = False,
    chunk_size: int | None = None,
) -> "AnnData | Floats | None":
    """Write a PCA to `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`, as scanpy does.

    Parameters
    ----------
    data : AnnData
        In memory or backed. Its matrix is never changed. For a bare matrix, the scores are returned.
    n_comps : int, optional
        By default 50, or one less than the shorter side.
    layer : str, optional
        In place of `.X`.
    mask_var : Boolean array, the name of a column of `.var`, or None for all genes
        By default "highly_variable", if there is such a column.
    zero_center : bool
    prepare, scale, clip, memory
        As in `fewdims.fit`. `prepare` sees all genes, so "total" counts those outside the mask too.
    dtype
        Of the scores.
    key_added : str, optional
        The key of all three results.
    copy : bool
        Whether to return a copy with the results, and leave `data` as it is.
    use_highly_variable : bool, optional
        scanpy's older spelling of `mask_var`.
    svd_solver, random_state, chunked, chunk_size
        Accepted and without effect: the result is exact, and backed data is always read in pieces.
    """
    if use_highly_variable is not None:
        if mask_var is not ...:
            raise FewdimsError("Give mask_var or use_highly_variable, and not both.")
        mask_var = _VARIABLE if use_highly_variable else None
    adata: AnnData | None = data if hasattr(data, "varm") else None
    if mask_var is ...:
        mask_var = _VARIABLE if adata is not None and _VARIABLE in adata.var else None
    if adata is not None and adata.isbacked and (copy or adata.is_view):
        raise FewdimsError(
            "A copy or a view of a backed AnnData cannot take results. Use .to_memory() first."
        )

    whole = prepared(read(data, ReadOptions(layer=layer, memory=memory)), Options(prepare=prepare))[0]
    genes = _genes(adata, mask_var, whole.n_columns)
    names = whole.names and tuple(whole.names[at] for at in genes.tolist())
    table = Table(whole.data.take_columns(genes.tolist()), names, memory=whole.memory)
    del whole
    if n_comps is None:
        n_comps = min(_USUAL_COUNT, max(1, min(table.data.n_rows or len(genes), len(genes)) - 1))
    table, options = prepared(table, Options(n_comps, zero_center, scale, clip=clip))
    model = fit_table(table, options)[0].on_host()
    scores: Floats = np.asarray(model.transform(table), dtype)
    if adata is None:
        return scores

    params = {"use_highly_variable": isinstance(mask_var, str) and mask_var == _VARIABLE}
    given = {"mask_var": mask_var if isinstance(mask_var, str | None) else np.asarray(mask_var)}
    ours = {"layer": layer, "prepare": ",".join(Options(prepare=prepare).prepare or ())}
    chosen = {name: value for name, value in (ours | {"scale": scale, "clip": clip}).items() if value}
    adata = adata.copy() if copy else adata
    annotate(adata, scores, model.projection.fitted, genes, {**params, **given, **chosen}, key_added)
    return adata if copy else None


def _genes(adata: "AnnData | None", mask: ArrayLike | str | None, width: int) -> Positions:
    if mask is None:
        return np.arange(width)
    if isinstance(mask, str):
        columns = [] if adata is None else list(map(str, adata.var.columns))
        if adata is None or mask not in columns:
            raise FewdimsError(f"mask_var: .var has no column {mask!r}. It has {listing(columns) or 'none'}.")
        mask = adata.var[mask].tolist()  # pandas has Booleans of its own
    flags = np.asarray(mask)
    if flags.dtype != bool or flags.shape != (width,):
        raise FewdimsError(f"mask_var must be True or False for each of the {width:,} genes.")
    if not flags.any():
        raise FewdimsError("mask_var is False for every gene, which leaves nothing to fit.")
    return np.flatnonzero(flags)
