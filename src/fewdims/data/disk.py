"""Matrices that stay on disk and are read a block at a time."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedIOBase, RawIOBase
from typing import IO, Any, Self, cast

import numpy as np

from fewdims.data.cells import take_columns
from fewdims.data.dense import Dense, Sliceable
from fewdims.data.protocol import RowMap
from fewdims.errors import FewdimsError
from fewdims.machine.arrays import Array, Numbers
from fewdims.machine.threads import spans

_SKIP_BYTES = 4096  # reading past a gap of this size costs less than another system call
_SCRATCH_BYTES = 4 * 2**20


def stamp(status: os.stat_result) -> tuple[int, int]:
    """What writing to a file alters."""
    return status.st_size, status.st_mtime_ns


def changed(name: str) -> FewdimsError:
    return FewdimsError(
        f"{name} changed while it was being read. Wait until it is complete, or work on a copy."
    )


class SharedFile:
    """An open file that threads share, closed when the last array that uses it is gone.

    It is read, not mapped: pages of a mapping would count as this process's memory.
    One with a `name` is the user's, which another program could write to.
    """

    def __init__(self, handle: IO[bytes], name: str | None = None) -> None:
        self._name, self._stamp = name, stamp(os.fstat(handle.fileno())) if name else None
        self._handle = cast(RawIOBase | BufferedIOBase, handle)
        self.lock = threading.Lock()
        weakref.finalize(self, handle.close)

    def read_into(self, view: memoryview, offset: int) -> None:
        self._handle.seek(offset)
        while view.nbytes:
            count = self._handle.readinto(view)
            if not count:
                raise changed(self._name or "A temporary file")
            view = view[count:]

    def check_unchanged(self) -> None:
        if self._name and stamp(os.fstat(self._handle.fileno())) != self._stamp:
            raise changed(self._name)


class DiskArray:
    """A 2-D array in a file. `array[rows, columns]` reads the block that two slices name, from any thread."""

    ndim = 2

    def __init__(
        self,
        file: IO[bytes] | SharedFile,
        shape: tuple[int, int],
        dtype: np.dtype[Any],
        *,
        offset: int = 0,
        fortran: bool = False,
    ) -> None:
        self._file = file if isinstance(file, SharedFile) else SharedFile(file)
        self.shape, self.dtype, self.fortran = shape, dtype.newbyteorder("="), fortran
        self._stored, self._offset = dtype, offset

    @property
    def T(self) -> "DiskArray":
        shape = self.shape[1], self.shape[0]
        return DiskArray(self._file, shape, self._stored, offset=self._offset, fortran=not self.fortran)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | tuple[slice, slice]) -> Numbers:
        pair = index if isinstance(index, tuple) else (index, slice(None))
        rows, columns = (range(size)[part] for size, part in zip(self.shape, pair, strict=True))
        if rows.step != 1 or columns.step != 1:
            raise IndexError("A DiskArray takes slices without a step.")
        if self.fortran:
            return self._read(columns, rows, self.shape[0]).T
        return self._read(rows, columns, self.shape[1])

    def _read(self, lines: range, cells: range, line_length: int) -> Numbers:
        size = self._stored.itemsize
        stride, first, last = line_length * size, cells.start * size, cells.stop * size
        block = np.empty((len(lines), len(cells) * size), np.uint8)
        start = self._offset + lines.start * stride
        with self._file.lock:
            if len(cells) == line_length or not block.size:
                self._file.read_into(block.reshape(-1).data, start)
            elif stride - block.shape[1] > _SKIP_BYTES:
                for at, line in enumerate(block):
                    self._file.read_into(line.data, start + at * stride + first)
            else:
                scratch = np.empty((max(1, _SCRATCH_BYTES // stride), stride), np.uint8)
                for at in range(0, len(lines), len(scratch)):
                    part = scratch[: len(lines) - at]
                    self._file.read_into(part.reshape(-1).data, start + at * stride)
                    block[at : at + len(part)] = part[:, first:last]
        self._file.check_unchanged()
        return block.view(self._stored).astype(self.dtype, copy=False)


def spool(blocks: Iterable[Numbers]) -> DiskArray:
    """Write blocks of rows to a temporary file that has no name, so that nothing is ever left behind."""
    from tempfile import TemporaryFile

    handle = TemporaryFile()  # noqa: SIM115  (the array closes it)
    file = SharedFile(handle)
    n_rows, n_columns, dtype = 0, 0, np.dtype(float)
    blocks = iter(blocks)
    for block in blocks:
        if not n_rows:
            n_columns, dtype = block.shape[1], block.dtype
        elif (wider := np.result_type(dtype, block.dtype)) != dtype:
            written = DiskArray(file, (n_rows, n_columns), dtype)
            return spool(_widened(written, block, blocks, wider))
        handle.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)
        n_rows += len(block)
    handle.flush()
    return DiskArray(file, (n_rows, n_columns), dtype)


def _widened(
    written: DiskArray, block: Numbers, rest: Iterable[Numbers], dtype: np.dtype[Any]
) -> Iterable[Numbers]:
    step = max(1, _SCRATCH_BYTES // (written.shape[1] * dtype.itemsize))
    for start in range(0, len(written), step):
        yield written[start : start + step].astype(dtype)
    yield block
    yield from rest


class OnDisk(Sliceable):
    """A `DiskArray`."""

    sequential = True

    def take_columns(self, positions: Sequence[int]) -> Self:
        return self.like(spool(take_columns(rows.values, positions) for rows in self.runs()), self.weights)

    def stack(self, runs: Iterator[Numbers]) -> DiskArray:
        return spool(runs)

    def map_rows(self, work: RowMap, width: int | None) -> Array:
        runs = spans(self.n_rows, max(1, int(min(self.memory / 32, 2**21)) // self.n_columns))
        return np.concatenate([work(Dense(self.read(rows)), rows.start) for rows in runs])
