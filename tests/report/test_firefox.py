"""The report in a stock Firefox, which Playwright cannot drive, through WebDriver BiDi."""

import io
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fewdims

WINE = Path(__file__).parents[2] / "examples/wine.csv"
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(timeout=60))
        assert "error" not in answer, answer
        return answer["result"]

    def browse(self, command, **params):
        self.send(f"browsingContext.{command}", context=self.context, **params)

    def run(self, code):
        options = {"target": {"context": self.context}, "awaitPromise": True, "userActivation": True}
        return self.send("script.evaluate", expression=code, **options)["result"].get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)"
        return json.loads(self.run(f"JSON.stringify({found})"))

    def enter(self, control, value):
        node = f"document.getElementById({control!r})"
        self.run(f"{node}.value = {value!r}; {node}.dispatchEvent(new Event('input'))")

    def click(self, selector):
        self.run(f"document.querySelector({selector!r}).dispatchEvent(new MouseEvent('click'))")


def until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("Firefox did not get there")


@pytest.fixture
def tab(tmp_path):
    if FIREFOX is None:
        pytest.skip("no Firefox on PATH")
    connect = pytest.importorskip("websockets.sync.client").connect
    (profile := tmp_path / "profile").mkdir()
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stderr=log, stdout=log) as firefox:
        try:
            until(lambda: "ws://" in (tmp_path / "log").read_text())
            address = re.search(r"ws://\S+", (tmp_path / "log").read_text())[0]
            with connect(f"{address}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()


def test_back_search_dates_and_saving_on_a_phone(tab, tmp_path):
    frame = pd.read_csv(WINE).assign(day=pd.date_range("2021-12-20", periods=178))
    analysis = fewdims.analyze(frame, scale=True)
    analysis.to_html(tmp_path / "report.html", color="day")
    tab.browse("setViewport", viewport={"width": 390, "height": 800})
    tab.browse("navigate", url=(tmp_path / "report.html").as_uri(), wait="complete")
    until(lambda: tab.texts("#outliers .heading") == ["day"])
    assert "2022-03" in tab.texts("#scores .gradient text")
    assert tab.run("document.documentElement.scrollWidth") <= 390
    assert tab.texts("#loadings .name") == list(analysis.loadings.index)

    tab.enter("color", tab.texts("#color option").index("cultivar") - 1)
    tab.browse("navigate", url="about:blank", wait="complete")
    tab.browse("traverseHistory", delta=-1)
    until(lambda: tab.texts("#outliers .heading"))
    tab.click("#scores [role=button]")
    assert tab.texts("#color option:checked") == tab.texts("#scores .heading") == ["cultivar"]
    assert tab.texts("#outliers [aria-pressed=true]") == ["class_1", "class_2"]

    tab.enter("search", "proline")
    assert tab.texts("#circle .found") == ["proline"]

    def saved(selector, name):
        tab.click(selector)
        until(lambda: (tmp_path / name).exists() and (tmp_path / name).stat().st_size)
        return io.BytesIO((tmp_path / name).read_bytes())

    table = pd.read_csv(saved("[data-table=scores]", "pca-scores.csv"))
    np.testing.assert_allclose(table[["PC1", "PC2", "PC3"]], analysis.scores, rtol=1e-5)
    assert b">class_1<" in saved("[data-format=svg]", "pca-scores-PC1-PC2.svg").read()
    picture = Image.open(saved("[data-format=png]", "pca-scores-PC1-PC2.png"))
    assert picture.width == 2720
    assert (np.asarray(picture.convert("RGB")) == (0, 158, 115)).all(axis=2).any()
