"""Rows near a known subspace, of which some are bad."""

import numpy as np

KINDS = ("scattered", "shifted", "tight", "along", "leverage", "two clusters", "mixed", "cells")


def planted(kind, rows, columns, rank, share, distance, seed):
    """Give the data, the true axes, and which rows are bad.

    The noise has variance 1. At a `distance` of 1, a bad row lies about twice as far out as the 99.9% limit
    of the good ones.
    """
    generator = np.random.default_rng(seed)
    basis = np.linalg.qr(generator.normal(size=(columns, rank + 2)))[0].T
    axes, (away, aside) = basis[:rank], basis[rank:]
    spreads = np.linspace(2, 1, rank) * max(5, columns**0.5)
    data = generator.normal(size=(rows, rank)) * spreads @ axes + generator.normal(size=(rows, columns))
    count = int(share * rows)
    bad = generator.permutation(rows)[:count]
    off, along = (
        distance * 1.7 * (columns**0.5 + 2),
        distance * 2 * (rank**0.5 + 2.3) * spreads[-1] * axes[-1],
    )
    scatter = generator.normal(size=(count, columns))
    scatter -= scatter @ axes.T @ axes
    scatter *= off / np.linalg.norm(scatter, axis=1, keepdims=True)
    odd = np.arange(count)[:, None] % 2
    cells = np.zeros((count, columns))
    cells[
        np.arange(count), np.argsort((axes**2).sum(axis=0))[generator.integers(columns // 2, size=count)]
    ] = off
    data[bad] += {
        "scattered": scatter,
        "shifted": off * away,
        "tight": off * away - 0.95 * data[bad],
        "along": along,
        "leverage": along + off * away,
        "two clusters": off * np.where(odd, away, aside),
        "mixed": np.where(odd, off * away, 100 * scatter),
        "cells": cells,
    }[kind]
    return data + 10, axes, np.isin(np.arange(rows), bad)


def angle(first, second):
    """The largest principal angle between two sets of orthonormal rows, in degrees."""
    return np.degrees(np.arccos(min(np.linalg.svd(first @ second.T, compute_uv=False).min(), 1)))
