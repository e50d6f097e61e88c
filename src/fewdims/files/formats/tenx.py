"""Cell Ranger's counts, as an .h5 file or a folder of three files, with cells as rows."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewdims.data import Data, as_data
from fewdims.errors import FewdimsError
from fewdims.files.formats import import_extra, unread_format
from fewdims.files.formats.annotated import cell_table, sparse_rows
from fewdims.files.formats.matrices import read_market
from fewdims.files.names import flag, listing
from fewdims.files.sources import FileError, Source, decoding
from fewdims.files.table import ReadOptions, Table

_GENES = "Gene Expression"


def read_tenx_file(source: Source, options: ReadOptions, memory: int) -> Table:
    h5py = import_extra("h5py", "hdf5", "10x .h5 files")
    source = source.unpacked()
    with decoding(source.name, "an HDF5 file of 10x counts"):
        file = h5py.File(source.path if source.is_plain_file else source.raw())
        # Before version 3 there was a group for each genome.
        groups = [
            name
            for name, group in file.items()
            if isinstance(group, h5py.Group) and {"barcodes", "indptr"} <= group.keys()
        ]
        if not groups:
            raise unread_format(source.name, ".hdf5")
        if len(groups) > 1 and options.layer not in groups:
            raise FewdimsError(f"It has the genomes {listing(groups)}. Name one with {flag('layer')}.")
        group = file[options.layer if len(groups) > 1 else groups[0]]
        options = replace(options, layer=None) if options.layer in groups else options

        def text(name: str) -> list[str]:
            return list(group[name].asstr("utf-8")[:])

        names = text("features/name" if "features" in group else "gene_names")
        kinds = text("features/feature_type") if "features" in group else [_GENES] * len(names)
        barcodes = text("barcodes")
        counts = sparse_rows(group, (len(barcodes), len(names)), source.name, memory)
    return _table(counts, barcodes, names, kinds, options)


def tenx_files(folder: str) -> list[str] | None:
    """The matrix, barcodes and features, if the folder has one set. GEO puts a prefix before the names."""
    names = {name.removesuffix(".gz"): name for name in sorted(os.listdir(folder), reverse=True)}
    sets = [
        [os.path.join(folder, names[name]) for name in wanted]
        for prefix in (name.removesuffix("matrix.mtx") for name in names if name.endswith("matrix.mtx"))
        for features in ("features.tsv", "genes.tsv")
        if {*(wanted := [prefix + end for end in ("matrix.mtx", "barcodes.tsv", features)])} <= names.keys()
    ]
    if len({matrix for matrix, _, _ in sets}) > 1:
        raise FewdimsError(f"{folder} holds the 10x files of several samples. Give each its own folder.")
    return sets[0] if sets else None


def read_tenx_folder(files: Sequence[str], options: ReadOptions, memory: int) -> Table:
    matrix, barcodes, features = map(Source, files)
    counts = read_market(matrix, ReadOptions(), memory).values.T
    cells, genes = _lines(barcodes), _lines(features)
    if counts.shape != (len(cells), len(genes)):
        raise FileError(
            f"{matrix.name} has {counts.shape[1]:,} features and {counts.shape[0]:,} cells, but the files "
            f"beside it list {len(genes):,} and {len(cells):,}. Use the three files of one run."
        )
    names = [fields[:2][-1] for fields in genes]
    kinds = [fields[2] if len(fields) > 2 else _GENES for fields in genes]
    return _table(as_data(counts), [fields[0] for fields in cells], names, kinds, options)


def _lines(source: Source) -> list[list[str]]:
    with source.open() as (handle, _), decoding(source.name, "text in UTF-8"):
        return [line.split("\t") for line in handle.read().decode("utf-8-sig").splitlines() if line]


def _table(
    counts: Data, barcodes: list[str], names: list[str], kinds: list[str], options: ReadOptions
) -> Table:
    """Of one kind of feature: antibodies and peaks are counted on other scales than genes."""
    known = list(dict.fromkeys(kinds))
    kind = options.layer or (_GENES if _GENES in known else known[0])
    if kind not in known:
        raise FewdimsError(f"There are no features of the kind {kind!r}, only {listing(known)}.")
    notes: tuple[str, ...] = ()
    if others := [other for other in known if other != kind]:
        kept = [at for at, own in enumerate(kinds) if own == kind]
        counts, names = counts.take_columns(kept), [names[at] for at in kept]
        notes = (f"Used the features of {kind!r}. {flag('layer')} names another kind: {listing(others)}.",)
    return replace(cell_table(counts, names, np.array(barcodes, object), {}, options), notes=notes)
