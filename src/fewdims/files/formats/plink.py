"""PLINK's .bed, with the .bim and .fam beside it: samples are rows, and a cell counts the first allele.

A variant is named "rs123_A/G", with the counted allele first, so that a model knows what it counted.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewdims.data.genotypes import ABSENT, Calls, Genotypes
from fewdims.errors import FewdimsError
from fewdims.files.choice import choose_columns
from fewdims.files.formats import import_extra
from fewdims.files.names import counted, flag, listing, unique_names
from fewdims.files.sources import FileError, Source, decoding
from fewdims.files.table import ReadOptions, Table
from fewdims.machine.arrays import Mask, Numbers, Positions

if TYPE_CHECKING:
    from bed_reader import open_bed

_SIGNATURE = b"\x6c\x1b\x01"
_UNSEEN = {"0", "."}  # PLINK's marks for an allele that no sample has
_LEAST_SHARED = 0.1
_DEFAULTS = {"scale": "binomial", "missing": "mean"}


def companions(path: Path) -> list[Path]:
    """The other files that are read with this one."""
    return [path.with_suffix(suffix) for suffix in (".bim", ".fam") if path.suffix.lower() == ".bed"]


def read_bed(source: Source, options: ReadOptions, memory: int) -> Table:
    bed = _opened(source)
    with decoding(source.name, "a PLINK .bed file with its own .bim and .fam"):
        variants = _variants(bed)
        labels = {"FID": bed.fid.astype(object), "IID": bed.iid.astype(object)}
        if source.size != (size := len(_SIGNATURE) + bed.sid_count * -(-bed.iid_count // 4)):
            raise ValueError(f"it has {source.size:,} bytes, and they call for {size:,}")
    names = unique_names(f"{name}_{first}/{second}" for name, first, second in variants)
    if options.expect is None:
        positions, notes = _chosen(bed, [name for name, _, _ in variants], options)
        swapped, names = np.zeros(len(positions), bool), tuple(names[at] for at in positions.tolist())
    else:
        positions, swapped, notes = _matched(options.expect, names, variants, _places(bed))
        names = options.expect
    return Table(
        Genotypes(Calls(partial(_decoded, source, bed), bed.iid_count, positions, swapped)),
        names,
        row_names=labels["IID"],
        named_by="IID",
        labels=labels,
        set_aside=dict.fromkeys(labels, "identifier"),
        notes=notes,
        defaults=_DEFAULTS,
        absent=tuple(np.flatnonzero(positions == ABSENT).tolist()),
    )


def _opened(source: Source) -> "open_bed":
    with source.open() as (handle, _):
        if handle.read(len(_SIGNATURE)) != _SIGNATURE:
            raise FileError(
                f"{source.name} is not a PLINK .bed file stored by variant. Intervals in BED format are not "
                "read; an older PLINK file can be converted with `plink2 --bfile NAME --make-bed`."
            )
    if source.compression or not source.is_plain_file:
        raise FileError(f"{source.name} must be unpacked, and lie beside its .bim and .fam.")
    if lacking := [path.name for path in companions(source.path) if not path.is_file()]:
        raise FileError(f"{source.name} needs {listing(lacking)} beside it.")
    bed_reader = import_extra("bed_reader", "plink", "PLINK files")
    unused = dict.fromkeys(("father", "mother", "sex", "pheno", "cm_position"))
    bed: open_bed = bed_reader.open_bed(source.path, properties=unused, num_threads=1)
    return bed


def _variants(bed: "open_bed") -> list[tuple[str, str, str]]:
    """Each one's name, or its place if it has none or shares it with another place, and its alleles."""
    names = bed.sid.tolist()
    if "." in names or len(set(names)) < len(names):
        pairs = list(zip(names, _places(bed), strict=True))
        uses = Counter(name for name, _ in set(pairs))
        names = [place if name == "." or uses[name] > 1 else name for name, place in pairs]
    return list(zip(names, bed.allele_1.tolist(), bed.allele_2.tolist(), strict=True))


def _places(bed: "open_bed") -> list[str]:
    pairs = zip(bed.chromosome.tolist(), bed.bp_position.tolist(), strict=True)
    return [f"{chromosome.removeprefix('chr')}:{position}" for chromosome, position in pairs]


def _decoded(source: Source, bed: "open_bed", rows: slice | Positions, variants: Positions) -> Numbers:
    with source.unchanged():
        return np.asarray(bed.read((rows, variants), dtype="int8"))


def _chosen(bed: "open_bed", names: Sequence[str], options: ReadOptions) -> tuple[Positions, tuple[str, ...]]:
    """Those that `columns` and `exclude` leave; by default the autosomes, as in PLINK."""
    if options.weights is not None or options.categorical is not None:
        raise FewdimsError("A .bed file has no column of weights or categories. Give weights as an array.")
    positions = np.arange(len(names))
    if options.columns is not None or options.exclude is not None:
        positions = np.array(choose_columns(unique_names(names), len(names), {}, options).variables)
    chromosomes = {name: re.sub("(?i)^chr", "", name).upper() for name in set(bed.chromosome.tolist())}
    human = not any(code.isdecimal() and int(code) > 26 for code in chromosomes.values())
    codes = ("X", "Y", "M", "MT", *(("23", "24", "26") if human else ()))
    haploid = sorted(name for name, code in chromosomes.items() if code in codes)
    autosomal = positions[~np.isin(bed.chromosome[positions], haploid)]
    if options.columns is not None or len(autosomal) in (0, len(positions)):
        return positions, ()
    return autosomal, (
        f"Left out {counted(len(positions) - len(autosomal), 'variant')} on the sex chromosomes and "
        f"mitochondria ({listing(haploid)}), as PLINK does. {flag('columns', '*')} keeps them.",
    )


def _matched(
    expected: Sequence[str],
    names: Sequence[str],
    variants: Sequence[tuple[str, str, str]],
    places: Sequence[str],
) -> tuple[Positions, Mask, tuple[str, ...]]:
    """Where a model's variants are, and which of them have their alleles the other way round."""
    exact: dict[str, int] = {}
    namesakes: dict[str, list[int]] = {}
    neighbours: dict[str, list[int]] = {}
    uses = Counter(name for name, _, _ in variants)
    for at, ((name, _, _), place) in enumerate(zip(variants, places, strict=True)):
        # Position 0 is an unknown one. With no name of its own either, only the order tells a variant.
        if not place.endswith(":0") or (name != place and uses[name] == 1):
            exact[names[at]] = at
            namesakes.setdefault(name, []).append(at)
            neighbours.setdefault(place, []).append(at)
    if expected == names:
        exact = {name: at for at, name in enumerate(names)}
    positions, swapped, unlike = np.full(len(expected), ABSENT), np.zeros(len(expected), bool), 0
    for column, wanted in enumerate(expected):
        if wanted in exact:
            positions[column] = exact[wanted]
            continue
        name, _, alleles = wanted.rpartition("_")
        repeat = re.search(r"\.(\d+)$", alleles)  # of one variant that is listed again
        first, _, second = alleles[: repeat and repeat.start()].partition("/")
        candidates, fitting = namesakes.get(name) or neighbours.get(name, []), []
        for at in candidates:
            straight = _agree(variants[at][1:], (first, second))
            if straight != _agree(variants[at][1:], (second, first)):
                fitting.append((at, not straight))
        if fitting:
            positions[column], swapped[column] = fitting[
                min(int(repeat[1]) if repeat else 0, len(fitting) - 1)
            ]
        unlike += bool(candidates and not fitting)
    absent = [expected[column] for column in np.flatnonzero(positions == ABSENT).tolist()]
    lack = f"{len(absent):,} of the model's {len(expected):,} variants are absent"
    lack += f", {unlike:,} of them because their alleles differ" * bool(unlike) + f": {listing(absent, 3)}."
    if len(absent) > (1 - _LEAST_SHARED) * len(expected):
        raise FewdimsError(f"{lack} The file has {listing(names, 3)}. Name the variants alike in both.")
    notes = [f"{lack} The scores are fitted to the others."] * bool(absent)
    notes += [f"Counted the other allele of {counted(int(swapped.sum()), 'variant')}."] * bool(swapped.any())
    return positions, swapped, tuple(notes)


def _agree(alleles: Sequence[str], wanted: Sequence[str]) -> bool:
    known = [pair for pair in zip(alleles, wanted, strict=True) if _UNSEEN.isdisjoint(pair)]
    return bool(known) and all(one.upper() == other.upper() for one, other in known)
