import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import joblib
import numpy as np
import pytest
from oracle import assert_same_model, realistic
from threadpoolctl import threadpool_info, threadpool_limits

import fewdims
from fewdims.machine import threads
from fewdims.machine.threads import own_threads, run_sized, share

DATA = realistic(6000, 120)
SOLVERS = ["auto", "krylov", "svd", "auto"]


def counts():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_overlapping_and_failing_fits_leave_the_thread_count_alone():
    before, expected = counts(), fewdims.fit(DATA, 4)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda solver: fewdims.fit(DATA, 4, solver=solver), SOLVERS * 2):
            assert_same_model(model, expected)
    with pytest.raises(fewdims.FewdimsError):
        fewdims.fit(np.where(DATA[-1, -1] == DATA, np.inf, DATA))
    assert counts() == before


def test_the_last_holder_restores_the_count_though_the_first_still_lives():
    before = counts()
    first, second = own_threads(), own_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(counts).result() == [1] * len(before)
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before
        with threadpool_limits(1):  # neither has kept the right to set it
            assert set(counts()) == {1}


def test_a_dask_fit_leaves_the_thread_count_alone():
    before = counts()
    fewdims.fit(dask.array.from_array(DATA, chunks=(500, -1)), 4)
    assert counts() == before


class CountForEachThread(threading.local):
    """Behaves as MKL does."""

    filepath, internal_api, threading_layer = "libmkl_rt.so", "mkl", "intel"
    count = 4

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, num_threads):
        self.count = num_threads


def test_a_count_that_each_thread_has_for_itself(monkeypatch):
    library = CountForEachThread()
    monkeypatch.setattr(threads, "_libraries", lambda: [library])
    monkeypatch.setattr(threads, "cores", lambda: 8)
    library.count = 3
    with own_threads() as count:
        assert share(range(9), lambda _: library.count, count) == [1, 1, 1]
    assert library.count == 3
    assert [run_sized(side, lambda: library.count) for side in (100, 1000, 10_000)] == [1, 3, 3]


@pytest.mark.parametrize(("setting", "expected"), [("3", 3), ("2,4", 2), ("64", 8), ("", 8), ("0", 8)])
def test_a_blas_that_cannot_be_seen_goes_by_the_environment(monkeypatch, setting, expected):
    monkeypatch.setattr(threads, "_libraries", list)
    monkeypatch.setattr(threads, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    with own_threads() as count:
        assert count == expected


def test_the_callers_limit_is_never_exceeded(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    with threadpool_limits(1):
        fewdims.fit(DATA, 4)
        assert set(counts()) == {1}


def test_inside_joblib_workers():
    fits = (joblib.delayed(fewdims.fit)(DATA, 4, solver=solver) for solver in SOLVERS)
    for model in joblib.Parallel(2)(fits):
        assert_same_model(model, fewdims.fit(DATA, 4))


def fit_in_child(queue):
    queue.put((fewdims.fit(DATA, 4), counts()))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_in_the_middle_of_another_fit():
    expected, before, context = fewdims.fit(DATA, 4), counts(), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=fit_in_child, args=(queue,))
    with own_threads():
        child.start()
    model, after = queue.get(timeout=60)
    child.join()
    assert_same_model(model, expected)
    assert after == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_a_fit_that_would_take_hours():
    script = """
import numpy as np, signal, threading, fewdims, fewdims.data.dense as dense
from threadpoolctl import threadpool_info
signal.signal(signal.SIGINT, signal.default_int_handler)
data = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(10**7), 4000)
before, tiles = threadpool_info(), dense.Dense.tiles
dense.Dense.tiles = lambda *arguments: print("started", flush=True) or tiles(*arguments)
try:
    fewdims.fit(data)
except KeyboardInterrupt:
    print(threadpool_info() == before and threading.active_count() == 1)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].split()[-1] == "True"
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize(("ending", "status"), [("raise", -signal.SIGINT), ("sys.exit(3)", 3)])
def test_ctrl_c_does_not_wait_for_lapack_and_the_program_still_ends_cleanly(ending, status):
    script = f"""
import numpy as np, os, signal, sys, threading
from fewdims.linalg import lapack
signal.signal(signal.SIGINT, signal.default_int_handler)
run_sized, returned = lapack.run_sized, []
def interrupted(side, call):
    def run():
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        returned.append(call())
    run_sized(side, run)
lapack.run_sized = interrupted
try:
    lapack.tridiagonalize(np.random.default_rng(0).random((2500, 2500)))
except KeyboardInterrupt:
    print("waited" if returned else "at once")
    {ending}
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (ended.stdout.strip(), ended.returncode) == ("at once", status)
