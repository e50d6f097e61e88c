import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from oracle import assert_same_model, realistic
from threadpoolctl import threadpool_info, threadpool_limits

import fewdims
from fewdims.matrices.threads import own_threads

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
import numpy as np, signal, threading, fewdims, fewdims.matrices.dense as dense
from threadpoolctl import threadpool_info
signal.signal(signal.SIGINT, signal.default_int_handler)
data = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(10**7), 4000)
before, tiles = threadpool_info(), dense.Dense._tiles
dense.Dense._tiles = lambda *arguments: print("started", flush=True) or tiles(*arguments)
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
