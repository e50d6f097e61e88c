"""AnnData files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fewdims.io.formats.annotated import import_anndata, load_annotated
from fewdims.io.writers.block import Block, Origin


def write_annotated(path: Path, blocks: Iterable[Block], origin: Origin) -> None:
    """A copy of the input with `.obsm["X_pca"]` added or, for other input, the numbers as `.X`."""
    anndata = import_anndata()
    import pandas as pd

    parts = list(blocks)
    values = np.concatenate([part.values for part in parts])
    if origin.annotated is not None:
        data = load_annotated(origin.annotated, str(origin.annotated))
        data.obsm["X_pca"] = values
    else:
        obs = pd.concat(
            [pd.DataFrame(part.labels(), range(len(part.values))) for part in parts]
        ).infer_objects()
        for name in obs.columns:
            if obs[name].dtype.kind not in "fiub":
                obs[name] = obs[name].map(str, na_action="ignore").astype("category")
        obs.index = pd.Index(map(str, range(len(obs))), dtype=object)
        if parts[0].rows.row_names is not None:
            names = pd.Index([str(name) for part in parts for name in part.rows.row_names], dtype=object)
            obs.index = names if names.is_unique else obs.index
        obs.columns = [name.replace("/", "|") for name in obs.columns]  # HDF5 reads a slash as a folder
        data = anndata.AnnData(
            values, obs=obs, var=pd.DataFrame(index=pd.Index(parts[0].names, dtype=object))
        )
    for name in parts[0].extras:
        data.obs[name] = np.concatenate([part.extras[name] for part in parts])
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path)
