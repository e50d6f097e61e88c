"""The report, driven in headless Chromium."""

import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewdims

WINE = Path(__file__).parents[2] / "examples/wine.csv"


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if found is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def show(browser, tmp_path):
    """Open an analysis's report. The test fails on any error in the console, dialog or request."""
    page, troubles, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != path.as_uri() and troubles.append(request.url))

    def open_report(analysis, width=1200, **options):
        analysis.to_html(path, **options)
        page.set_viewport_size({"width": width, "height": 1100})
        page.goto(path.as_uri())
        return settled(page)

    yield open_report
    page.close()
    assert troubles == []


def settled(page):
    page.wait_for_function("() => document.body.ariaBusy === 'false'")
    return page


def plotted(page, figure, side):
    points = f"plot => plot.data.filter(trace => trace.hovertext).flatMap(trace => trace.{side})"
    return page.eval_on_selector(f"#{figure}", points)


def hover_text(page, figure):
    page.locator(f"#{figure} .point").first.hover(force=True)
    return page.locator(f"#{figure} .hovertext").text_content()


def test_the_controls_change_the_figures(show):
    analysis = fewdims.analyze(WINE, scale=True)
    page = show(analysis)
    assert hover_text(page, "scores") == "row 1cultivar: class_0"
    page.select_option("#x", "2")
    np.testing.assert_allclose(plotted(settled(page), "scores", "x"), analysis.scores["PC3"], rtol=1e-4)
    assert page.text_content("#scores .xtitle") == "PC3 (11.1%)"

    page.click("#legend button")
    assert len(plotted(settled(page), "scores3d", "z")) == 178 - 59
    page.select_option("#color", label="proline")
    assert settled(page).text_content("#scores .cbtitle") == "proline"
    page.uncheck("#arrows")
    assert settled(page).locator("#scores .annotation").count() == 0
    page.select_option("#second", "2")
    np.testing.assert_allclose(plotted(settled(page), "circle", "y"), analysis.loadings["PC3"], rtol=1e-4)

    bearing = "(({x, y}) => Math.atan2(y, x))(scores3d._fullLayout.scene._scene.getCamera().eye)"
    before = page.evaluate(bearing)
    page.hover("#scores3d")
    page.wait_for_timeout(1000)  # Plotly's camera ignores drags for half a second after a redraw
    box = page.locator("#scores3d").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 200, steps=4)
    page.mouse.up()
    assert page.wait_for_function(f"() => Math.abs({bearing} - {before}) > 0.3", timeout=30_000)


def test_a_narrow_page_fits_and_its_labels_do_not_overlap(show):
    page = show(
        fewdims.analyze(WINE, 2, scale=True, rotation="varimax", supplementary="hue,cultivar"), width=380
    )
    page.check("#arrows")
    assert settled(page).evaluate("document.documentElement.scrollWidth") == 380
    for figure in ["scores", "circle", "outliers"]:
        texts = page.locator(f"#{figure} .annotation-text").all()
        boxes = [text.bounding_box() for text in texts if text.text_content()]
        assert len(boxes) > 4
        for a, b in combinations(boxes, 2):
            sides = [("x", "width"), ("y", "height")]
            assert any(a[at] + a[size] <= b[at] + 1 or b[at] + b[size] <= a[at] + 1 for at, size in sides)


def test_names_stay_text(show):
    names = [
        "</script><script>alert(1)",
        "<img src=x onerror=alert(1)>",
        "<a href='x'>y</a>",
        "$x$ &amp; %{x}",
    ]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=names, index=names * 3)
    page = show(fewdims.analyze(data.assign(**{"<i>": names * 3}), 2, supplementary="<i>"), color="<i>")
    assert set(page.locator("#loadings .ytick").all_text_contents()) == set(names)
    assert set(page.locator("#circle .annotation-text").all_text_contents()) == {*names, ""}
    assert set(page.locator("#legend button").all_text_contents()) == set(names)
    assert hover_text(page, "scores") == f"{names[3]}<i>: {names[3]}"
    assert page.locator("main :is(img, i, script, a[href], a[*|href])").count() == 0


@pytest.mark.parametrize(
    ("shape", "count", "figures"), [((40, 5), 0, 2), ((40, 2), 1, 5), ((40, 1), 1, 4), ((3, 6), 2, 5)]
)
def test_small_cases_draw_what_they_can(show, shape, count, figures):
    page = show(fewdims.analyze(np.random.default_rng(0).normal(size=shape), count))
    assert page.locator(".plot").count() == page.locator(".plot.js-plotly-plot").count() == figures
