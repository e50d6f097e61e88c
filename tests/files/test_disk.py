from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fewdims.data.disk import DiskArray, spool
from fewdims.files import ReadOptions, read


@pytest.mark.parametrize(("order", "dtype"), [("C", "<f8"), ("F", "<f4"), ("C", ">i4")])
def test_any_block_from_any_thread(tmp_path, order, dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 1000, (150, 2000)).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", values)
    disk = read(tmp_path / "x.npy", ReadOptions(memory="1MB")).data.values
    assert isinstance(disk, DiskArray)
    blocks = [tuple(slice(*sorted(rng.integers(0, n + 9, 2))) for n in values.shape) for _ in range(60)]
    blocks += [(slice(None), slice(None)), (slice(3, 3), slice(None))]
    with ThreadPoolExecutor(4) as pool:
        for block, found in zip(blocks, pool.map(disk.__getitem__, blocks), strict=True):
            assert_array_equal(found, values[block])
    assert_array_equal(disk.T[5:9, :], values.T[5:9])


def test_a_spool_widens_its_type_rather_than_round():
    blocks = [np.array([[1, 2]], "u1"), np.array([[300, 4]]), np.array([[0.5, np.nan]])]
    assert_array_equal(spool(blocks)[:, :], np.concatenate(blocks))
