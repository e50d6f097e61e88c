"""Single cells against scanpy, and genotypes against PLINK 2. A peer that is not installed is left out.

python benchmarks/cells_and_genotypes.py [--quick] [cells] [genotypes]
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from harness import best_time, extra_memory, print_table, seconds
from scipy import sparse

import fewdims
from fewdims.machine.threads import cores

HEADER = [
    "Job",
    "fewdims",
    "Memory",
    "Peer",
    "Time",
    "Memory",
    "Speed-up",
    "Largest difference of eigenvalues",
]


def expression(n_cells, n_genes):
    """Logarithms of normalised counts in 30 cell types, with about a tenth of the cells stored."""
    rng = np.random.default_rng(0)
    programmes = rng.standard_normal((60, n_genes)) * 0.3 / np.sqrt(np.arange(1, 61))[:, None]
    level, types = rng.normal(-3.3, 1.3, n_genes), rng.standard_normal((30, 60))
    blocks = []
    for start in range(0, n_cells, 2000):
        states = types[rng.integers(30, size=min(2000, n_cells - start))]
        counts = rng.poisson(np.exp((states + rng.standard_normal(states.shape)) @ programmes + level))
        scaled = counts * (1000 / counts.sum(axis=1, keepdims=True))
        blocks.append(sparse.csr_matrix(np.log1p(scaled, dtype=np.float32)))
    return sparse.vstack(blocks, format="csr")


def write_genotypes(path, n_samples, n_variants):
    """Admixtures of 12 populations (Balding and Nichols, F = 0.05), with 0.5% of the calls missing."""
    from bed_reader import create_bed

    rng = np.random.default_rng(0)
    ancestry = rng.dirichlet(np.full(12, 0.2), n_samples).astype(np.float32)
    about = {"chromosome": ["1"] * n_variants, "bp_position": np.arange(1, n_variants + 1)}
    with create_bed(path, n_samples, n_variants, properties=about) as writer:
        for start in range(0, n_variants, 2000):
            common = rng.uniform(0.05, 0.5, (min(2000, n_variants - start), 1))
            shares = (
                rng.beta(19 * common, 19 * (1 - common), (len(common), 12)).astype(np.float32) @ ancestry.T
            )
            draws = rng.random(shares.shape, np.float32)
            calls = (draws < shares**2).view(np.int8) + (draws < shares * (2 - shares)).view(np.int8)
            calls.ravel()[rng.integers(calls.size, size=calls.size // 200)] = -127
            for variant in calls:
                writer.write(variant)


def row(job, ours, peer, theirs):
    """Each result is the time, the memory and the eigenvalues."""
    cells = [job, seconds(ours[0]), f"{ours[1] / 1e6:,.0f} MB", peer]
    if theirs is None:
        return [*cells, "not installed", "", "", ""]
    difference = np.abs(ours[2] / theirs[2] - 1).max()
    speed = f"{theirs[0] / ours[0]:.1f}x"
    return [*cells, seconds(theirs[0]), f"{theirs[1] / 1e6:,.0f} MB", speed, f"{difference:.0e}"]


def cells(quick):
    from anndata import AnnData

    matrix = expression(*((4000, 600) if quick else (50_000, 2000)))
    scanpy = importlib.util.find_spec("scanpy") and importlib.import_module("scanpy")

    def measured(*steps):
        def call():
            data = AnnData(matrix)
            for step in steps:
                step(data)
            return data.uns["pca"]["variance"]

        memory = extra_memory(call)  # which also lets each side compile its kernels
        took, variances = best_time(call, 0.1 if quick else 3)
        return took, memory, variances

    def their_pca(data):
        scanpy.pp.pca(data, 50)

    job = (
        f"{matrix.shape[0]:,} × {matrix.shape[1]:,}, {matrix.nnz / np.prod(matrix.shape):.0%} stored, k = 50"
    )
    ours = measured(lambda data: fewdims.pp.pca(data, 50))
    yield row(job, ours, "`scanpy.pp.pca`", scanpy and measured(their_pca))
    ours = measured(lambda data: fewdims.pp.pca(data, 50, scale=True, clip=10))
    theirs = scanpy and measured(lambda data: scanpy.pp.scale(data, max_value=10), their_pca)
    yield row("The same, scaled and clipped", ours, "`scale` then `pca`", theirs)


def process(command, eigenvalues, runs):
    """The shortest run; and the peak resident memory, from a run of its own since watching takes time."""
    watched, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while watched.poll() is None:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.005)
    took = best_time(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), 0, runs)[0]
    return took, peak, np.loadtxt(eigenvalues)


def genotypes(quick):
    shape, runs = ((400, 10_000), 1) if quick else ((2500, 100_000), 3)
    with tempfile.TemporaryDirectory() as name:
        stem, ours, theirs = (Path(name, part) for part in ("calls", "ours", "theirs"))
        write_genotypes(f"{stem}.bed", *shape)
        command = [sys.executable, "-m", "fewdims", "fit", f"{stem}.bed", "-k", "10"]
        ours = process([*command, "--scores", f"{ours}.eigenvec"], f"{ours}.eigenval", runs)
        command = ["plink2", "--bfile", stem, "--pca", "10", "meanimpute", "--threads", str(cores())]
        theirs = shutil.which("plink2") and process([*command, "--out", theirs], f"{theirs}.eigenval", runs)
    yield row(f"{shape[0]:,} × {shape[1]:,} `.bed`, k = 10, whole process", ours, "PLINK 2", theirs)


if __name__ == "__main__":
    jobs = {"cells": cells, "genotypes": genotypes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help="cells, genotypes or both")
    parser.add_argument("--quick", action="store_true", help="small data, to see that it runs")
    arguments = parser.parse_args()
    print_table(HEADER, (each for job in arguments.jobs for each in jobs[job](arguments.quick)))
