"""Compiled products of a matrix with a few vectors, which lie side by side in the lanes of a panel."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from fewdims.machine import jit
from fewdims.machine.arrays import Floats, Numbers
from fewdims.machine.jit import Memory, Value, aligned_zeros, loop

# float32 sums are kept this short, since repeated values round all the same way.
SHORT_SUM = 512
_MOST_LANES = 16
_CACHED_ROWS = 24

CsrRows = tuple[Numbers, Numbers, Numbers]  # where each row starts, and the cells' columns and values


def _panels_of(columns: Floats, dtype: DTypeLike, lanes: int) -> list[tuple[slice, Floats]]:
    """The columns `lanes` at a time, padded with zeros, each panel with the span of columns in it."""
    panels = []
    for start in range(0, columns.shape[1], lanes):
        span = slice(start, min(start + lanes, columns.shape[1]))
        panel = aligned_zeros((len(columns), lanes), dtype)
        panel[:, : span.stop - start] = columns[:, span]
        panels.append((span, panel))
    return panels


# Sparse rows


def _sparse_lanes(operand: Floats) -> int:
    return 4 if operand.shape[1] <= 4 else 8 if operand.shape[1] <= 8 else _MOST_LANES


def _readable(rows: CsrRows) -> CsrRows:
    starts, columns, cells = map(np.ascontiguousarray, rows)
    return starts, columns, cells.view(np.uint8) if cells.dtype == bool else cells


def csr_times(operand: Floats) -> Callable[[CsrRows, Floats], None]:
    """What writes rows @ operand into an array."""
    lanes = _sparse_lanes(operand)
    panels = _panels_of(operand, operand.dtype, lanes)

    def multiply(rows: CsrRows, out: Floats) -> None:
        scores = aligned_zeros((len(out), lanes), operand.dtype)
        for span, panel in panels:
            jit.run(_gather, *_readable(rows), len(out), panel, scores, lanes=lanes)
            out[:, span] = scores[:, : span.stop - span.start]

    return multiply


def _gather(
    starts: Memory, columns: Memory, cells: Memory, n_rows: Value, panel: Memory, out: Memory, *, lanes: int
) -> None:
    loop(
        0,
        n_rows,
        1,
        lambda row: out.store(row * lanes, _row_times(starts, columns, cells, row, panel, lanes)),
    )


def _row_times(
    starts: Memory, columns: Memory, cells: Memory, row: Value, panel: Memory, lanes: int
) -> Value:
    def term(at: Value) -> Value:
        return panel.load(columns.load(at).to(np.int64) * lanes, lanes) * cells.load(at).to(panel.dtype)

    start, stop = starts.load(row).to(np.int64), starts.load(row + 1).to(np.int64)
    paired, zeros = stop - ((stop - start) & 1), panel.zeros(lanes)
    # Two sums hide the latency of each addition.
    even, odd = loop(start, paired, 2, lambda at, a, b: (a + term(at), b + term(at + 1)), zeros, zeros)
    return loop(paired, stop, 1, lambda at, total: [total + term(at)], even + odd)[0]


def csr_transposed_times(
    runs: Iterable[tuple[CsrRows, slice]],
    scores: Floats,
    width: int,
    row_cells: float,
    there: tuple[Floats, Floats] | None = None,
) -> Floats:
    """The sum of rowsᵀ @ scores[span] over runs of rows, each `width` wide with about `row_cells` stored.

    `there` is an operand and weights, by which the scores first become weights × (scores + rows @ operand).
    """
    # Short float32 sums pay only if the rows of each hold many cells for every column.
    short, lanes = (
        bool(scores.dtype == np.float32 and SHORT_SUM * row_cells > 8 * width),
        _sparse_lanes(scores),
    )
    operand, weights = there or (scores[:0], scores[:0])
    panels = _panels_of(operand, scores.dtype, lanes)
    totals = [aligned_zeros((width, lanes), np.float64) for _ in panels]
    sums = aligned_zeros((width * short, lanes), np.float32)
    for rows, span in runs:
        for (own, panel), total in zip(panels, totals, strict=True):
            part = scores[span, own]
            padded = (
                part
                if part.shape[1] == lanes and part.flags.c_contiguous
                else _panels_of(part, part.dtype, lanes)[0][1]
            )
            arrays = padded, panel, np.ascontiguousarray(weights[span]), sums, total
            jit.run(
                _scatter,
                *_readable(rows),
                len(part),
                width,
                *arrays,
                lanes=lanes,
                short=short,
                there=bool(there),
            )
            if there and padded is not part:
                part[...] = padded[:, : part.shape[1]]
    return (totals[0] if len(totals) == 1 else np.hstack(totals))[:, : scores.shape[1]]


def _scatter(
    starts: Memory,
    columns: Memory,
    cells: Memory,
    n_rows: Value,
    width: Value,
    scores: Memory,
    panel: Memory,
    weights: Memory,
    sums: Memory,
    total: Memory,
    *,
    lanes: int,
    short: bool,
    there: bool,
) -> None:
    """total += rowsᵀ @ scores; if `short`, by way of `sums`, which is emptied after every few rows."""
    into = sums if short else total

    def of_row(row: Value) -> None:
        score = scores.load(row * lanes, lanes)
        if there:
            score = (score + _row_times(starts, columns, cells, row, panel, lanes)) * weights.load(row)
            scores.store(row * lanes, score)
        score = score.to(into.dtype)

        def of_cell(at: Value) -> None:
            into.add(columns.load(at).to(np.int64) * lanes, score * cells.load(at).to(into.dtype))

        loop(starts.load(row).to(np.int64), starts.load(row + 1).to(np.int64), 1, of_cell)

    def empty(at: Value) -> None:
        total.add(at, sums.load(at, lanes).to(np.float64))
        sums.store(at, sums.zeros(lanes))

    def of_run(top: Value) -> None:
        loop(top, (top + SHORT_SUM).least(n_rows), 1, of_row)
        if short:
            loop(0, width * lanes, lanes, empty)

    loop(0, n_rows, SHORT_SUM, of_run)


# Dense rows


def _band() -> tuple[int, int]:
    """The rows and bytes of a band of sums, which must stay in registers. AVX-512 has four times the bits."""
    return (8, 128) if jit.vector_bytes() == 64 else (6, 64)


def band_lanes(dtype: DTypeLike) -> int:
    """How many vectors a dense product takes at once."""
    return min(_MOST_LANES, _band()[1] // np.dtype(dtype).itemsize)


def dense_there_and_back(operand: Floats) -> Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]:
    """What gives Z = weights × (scores + tile @ operand), and Zᵀ @ tile, while the tile is in cache."""
    dtype, lanes, count = operand.dtype, band_lanes(operand.dtype), operand.shape[1]
    panels = np.stack([panel for _, panel in _panels_of(operand, dtype, lanes)])
    aligned = aligned_zeros(panels.shape, dtype)
    aligned[...] = panels

    def multiply(tile: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        tile, products = np.ascontiguousarray(tile), aligned_zeros(panels.shape, dtype)
        padded = aligned_zeros((len(tile), len(panels) * lanes), dtype)
        padded[:, :count] = scores
        arrays = aligned, len(panels), padded, np.ascontiguousarray(weights), products
        jit.run(_there_and_back, tile, *tile.shape, *arrays, lanes=lanes, height=_band()[0])
        return padded[:, :count], np.hstack(list(products))[:, :count].T

    return multiply


def _there_and_back(
    matrix: Memory,
    n_rows: Value,
    width: Value,
    panels: Memory,
    n_panels: Value,
    scores: Memory,
    weights: Memory,
    out: Memory,
    *,
    lanes: int,
    height: int,
) -> None:
    count = n_panels * lanes

    def in_bands(start: "Value | int", stop: Value, band: Callable[[Value, int], None]) -> None:
        whole = stop - (stop - start) % height
        loop(start, whole, height, lambda top: band(top, height))
        loop(whole, stop, 1, lambda top: band(top, 1))

    def of_rows(first: Value) -> None:
        stop = (first + _CACHED_ROWS).least(n_rows)

        def of_panel(panel: Value) -> None:
            def there(top: Value, rows: int) -> None:
                def of_column(column: Value, *sums: Value) -> Sequence[Value]:
                    vectors = panels.load((panel * width + column) * lanes, lanes)
                    cells = [matrix.load((top + row) * width + column) for row in range(rows)]
                    return [total + vectors * cell for total, cell in zip(sums, cells, strict=True)]

                places = [(top + row) * count + panel * lanes for row in range(rows)]
                sums = loop(0, width, 1, of_column, *(scores.load(at, lanes) for at in places))
                for row, (at, total) in enumerate(zip(places, sums, strict=True)):
                    scores.store(at, total * weights.load(top + row))

            def back(left: Value, columns: int) -> None:
                def of_row(row: Value, *sums: Value) -> Sequence[Value]:
                    matrix.prefetch(stop * width + left * _CACHED_ROWS + (row - first) * height)
                    score = scores.load(row * count + panel * lanes, lanes)
                    return [
                        total + score * matrix.load(row * width + left + at) for at, total in enumerate(sums)
                    ]

                places = [(panel * width + left + column) * lanes for column in range(columns)]
                sums = loop(first, stop, 1, of_row, *(out.load(at, lanes) for at in places))
                for at, total in zip(places, sums, strict=True):
                    out.store(at, total)

            in_bands(first, stop, there)
            in_bands(0, width, back)

        loop(0, n_panels, 1, of_panel)

    loop(0, n_rows, _CACHED_ROWS, of_rows)
