import json
import os
import socket
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from oracle import assert_contract, assert_same_model, planted, realistic, with_gaps
from scipy import sparse

import fewdims
from fewdims import FewdimsError
from fewdims.files import cluster as clusters
from fewdims.solvers.policy import SOLVERS

DATA = realistic(600, 12)


def of_unknown_size(data, chunks):
    lazy = da.from_array(np.insert(data, 0, np.full((chunks[0], 1), np.inf), axis=0), chunks)
    return lazy[lazy[:, 0] < np.inf]  # and its first block has no rows


KINDS = {
    "dense": da.from_array,
    "unknown sizes": of_unknown_size,
    "sparse": lambda data, chunks: da.from_array(data, chunks).map_blocks(sparse.csr_matrix),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [((600, 12), (47, 12)), ((600, 12), (250, 5)), ((20, 2100), (20, 500)), ((20, 2100), (7, 2100))],
)
def test_any_shape_and_chunking(solver, kind, shape, chunks):
    data = realistic(*shape, dtype=np.float32) + 1e3
    lazy, weights = KINDS[kind](data, chunks), np.arange(len(data)) % 3 if solver == "auto" else None
    model = fewdims.fit(lazy, 4, solver=solver, scale=True, weights=weights)
    assert_contract(model, data, scale=True, weights=weights)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("transform must stay lazy")):
        scores = model.transform(lazy)
        errors, back = model.reconstruction_error(lazy), model.inverse_transform(scores)
    np.testing.assert_allclose(scores.compute(), model.transform(data), atol=1e-4)
    np.testing.assert_allclose(errors.compute(), model.reconstruction_error(data), rtol=1e-4)
    np.testing.assert_allclose(back.compute(), model.inverse_transform(model.transform(data)), rtol=1e-6)


@pytest.mark.parametrize("shape", [(500, 20), (21, 500)])
def test_ill_conditioned(shape):
    data = planted(*shape, np.geomspace(1, 1e-12, 20))
    assert_contract(fewdims.fit(da.from_array(data, (100, 100)), 20), data)


def test_frames_with_labels_weights_and_a_column_that_starts_late():
    frame = pd.DataFrame(with_gaps(DATA, 0.02), columns=list("abcdefghijkl")).assign(
        id=range(600), kind="x", w=2.0
    )
    frame.loc[:199, "c"] = np.nan
    lazy = dd.from_pandas(frame, npartitions=3)
    model, expected = fewdims.fit(lazy, 3, weights="w"), fewdims.fit(frame, 3, weights="w")
    assert_same_model(model, expected)
    assert (model.feature_names, model.diagnostics.set_aside) == (
        expected.feature_names,
        expected.diagnostics.set_aside,
    )
    np.testing.assert_allclose(model.transform(lazy).compute(), expected.transform(frame), atol=1e-8)
    fitted = fewdims.PCA(2).fit(lazy[["a", "b"]].dropna())
    assert fitted.feature_names_in_.tolist() == ["a", "b"]
    assert fitted.score(lazy[["a", "b"]].dropna()) == pytest.approx(fitted.score(frame[["a", "b"]].dropna()))


def test_errors_name_the_row_across_blocks():
    lazy = da.from_array(np.where(DATA[437, 5] == DATA, np.inf, DATA), (50, 4))
    with pytest.raises(FewdimsError, match="row 438, column 6"):
        fewdims.fit(lazy)
    with pytest.raises(FewdimsError, match="weight -1"):
        fewdims.fit(da.from_array(DATA, 100), weights=-da.ones(600, chunks=100))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


def test_a_cluster_gives_the_local_bits_also_with_gaps(client):
    for data in (DATA, with_gaps(DATA, 0.1)):
        lazy = da.from_array(data, (100, 12)).persist()
        model = fewdims.fit(lazy, 3)
        assert_same_model(model, fewdims.fit(data, 3))
        with dask.config.set(scheduler="threads"):
            assert (
                fewdims.fit(da.from_array(data, (100, 12)), 3).components.tobytes()
                == model.components.tobytes()
            )


def test_a_worker_killed_in_mid_fit_does_not_change_the_answer(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (9, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        time.sleep(0.01)
        return block

    lazy = da.from_array(DATA, (30, 12))
    model = fewdims.fit(lazy.map_blocks(die_once, meta=DATA[:0]), 3)
    assert (tmp_path / "died").exists()
    assert model.components.tobytes() == fewdims.fit(lazy, 3).components.tobytes()


def test_the_command_lets_workers_read_the_files(client, tmp_path):
    frame = pd.DataFrame(DATA).add_prefix("x").assign(name=[f"r{row}" for row in range(600)])
    for part in range(3):
        frame[200 * part : 200 * part + 200].to_parquet(tmp_path / f"{part}.parquet", index=False)
    command = [
        "fit",
        str(tmp_path / "*.parquet"),
        "-k",
        "3",
        "--json",
        "--scores",
        str(tmp_path / "scores.csv"),
    ]
    result = subprocess.run(
        [sys.executable, "-m", "fewdims", *command, "--scheduler", client.scheduler.address],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    expected, scores = fewdims.fit(DATA, 3), pd.read_csv(tmp_path / "scores.csv")
    np.testing.assert_allclose(json.loads(result.stdout)["explained_variance"], expected.explained_variance)
    np.testing.assert_allclose(scores[["PC1", "PC2", "PC3"]], expected.transform(DATA), atol=1e-9)
    assert scores["name"].tolist() == frame["name"].tolist()


def test_workers_without_the_package_are_named(client):
    def hide(hidden):
        import sys

        if hidden:
            sys.hidden, sys.modules["fewdims"] = sys.modules.get("fewdims") or __import__("fewdims"), None
        else:
            sys.modules["fewdims"] = sys.hidden

    client.run(hide, True)
    try:
        with pytest.raises(FewdimsError, match=r"not installed on tcp://127\.0\.0\.1"):
            fewdims.fit(da.from_array(DATA, 100))
    finally:
        client.run(hide, False)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(FewdimsError, match="No Dask scheduler answers"):
            clusters.connected(f"tcp://127.0.0.1:{silent.getsockname()[1]}").__enter__()


def test_a_thousand_columns_take_one_pass():
    assert fewdims.fit(da.from_array(realistic(3000, 1000), (1000, 1000)), 2).diagnostics.passes == 1
