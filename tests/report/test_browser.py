"""The report, driven in headless Chromium."""

import csv
import io
import re
import shutil
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fewdims

WINE = Path(__file__).parents[2] / "examples/wine.csv"
BLUE, ORANGE, GREEN = "#0072b2", "#e69f00", "#009e73"
ROW_FIGURES = ["scores", "scores3d", "outliers"]


@pytest.fixture(scope="module")
def wine():
    return fewdims.analyze(WINE, scale=True)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if found is None:
        pytest.skip("no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found).new_context()


@pytest.fixture
def show(browser, tmp_path):
    """Open an analysis's report. The test fails on any error in the console, dialog or request."""
    page, troubles, path = browser.new_page(), [], tmp_path / "report.html"
    own = (path.as_uri(), "blob:")
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error.stack))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(own) or troubles.append(request.url))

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


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def marks(page, figure):
    """Each point's colour, the pixel at which its outline starts, and its number of corners."""
    paths = page.eval_on_selector_all(
        f"#{figure} .marks path", "paths => paths.map(p => [p.getAttribute('fill'), p.getAttribute('d')])"
    )
    found = [
        (colour, float(x), float(y), rest.count("L"))
        for colour, path in paths
        for x, y, rest in re.findall(r"M(\S+) ([-\d.]+)([^M]*)", path)
    ]
    return pd.DataFrame(found, columns=["colour", "x", "y", "corners"])


def read_off(page, figure, side, pixels):
    """Turn pixels into values by the numbers on an axis, as a reader would."""
    group, shift = {"x": ("across", 0), "y": ("up", 0.35 * 11)}[side]
    ticks = page.eval_on_selector_all(
        f"#{figure} .{group} .tick", f"ticks => ticks.map(t => [t.getAttribute('{side}'), t.textContent])"
    )
    places, values = np.array([(at, text.replace("−", "-")) for at, text in ticks], dtype=float).T
    return np.polyval(np.polyfit(places - shift, values, 1), pixels)


def saved(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.suggested_filename, download.value.path().read_bytes()


def saved_figure(page, figure, form):
    return saved(page, f"figure:has(#{figure}) [data-format={form}]")


def svg_texts(drawing):
    return [node.text for node in ElementTree.fromstring(drawing).findall(".//{*}text")]


def test_every_figure_follows_the_controls(show, wine):
    page = show(wine)
    page.select_option("#x", "2")
    assert texts(page, ":is(#scores, #circle) .across .title") == ["PC3 (11.1%)"] * 2
    assert sorted(texts(page, "#scores3d .title")) == ["PC1 (36.2%)", "PC2 (19.2%)", "PC3 (11.1%)"]
    assert texts(page, "#loadings [aria-pressed=true]") == ["PC2 (19.2%)", "PC3 (11.1%)"]
    first = marks(page, "scores").query("colour == @BLUE")
    for side, pixels, component in [("x", first["x"] + 3.4, "PC3"), ("y", first["y"], "PC2")]:
        np.testing.assert_allclose(
            read_off(page, "scores", side, pixels), wine.scores[component][:59], atol=0.01
        )

    page.click("#outliers [role=button]")
    for figure in ROW_FIGURES:
        assert marks(page, figure)["colour"].value_counts().to_dict() == {ORANGE: 71, GREEN: 48}
    page.select_option("#color", label="proline")
    page.select_option("#shape", label="cultivar")
    assert page.is_hidden("#ellipses")
    for figure in ROW_FIGURES:
        assert texts(page, f"#{figure} .heading") == ["proline", "cultivar"]
        assert marks(page, figure)["corners"].value_counts().to_dict() == {0: 59, 3: 71, 2: 48}
    page.uncheck("#arrows")
    assert page.locator("#scores .arrow").count() == 0


def test_back_leaves_menus_legend_and_points_in_agreement(show):
    frame = pd.read_csv(WINE).assign(half=["early"] * 100 + ["late"] * 78)
    page = show(fewdims.analyze(frame, scale=True))
    page.select_option("#color", label="half")
    page.goto("about:blank")
    page.go_back()
    settled(page).click("#scores [role=button]")
    assert texts(page, "#color option:checked") == texts(page, "#scores .heading") == ["half"]
    assert texts(page, "#scores [aria-pressed=true]") == ["late"]
    assert marks(page, "scores")["colour"].tolist() == [ORANGE] * 78


def test_saved_files(show, wine):
    page = show(wine)
    name, content = saved(page, "[data-table=scores]")
    table = pd.read_csv(io.BytesIO(content))
    assert name == "wine-scores.csv"
    np.testing.assert_allclose(table[["PC1", "PC2", "PC3"]], wine.scores, rtol=1e-5)
    assert (table["Outlier"] == "yes").tolist() == wine.outliers()["outlier"].tolist()
    pd.testing.assert_frame_equal(table[pd.read_csv(WINE).columns], pd.read_csv(WINE), check_dtype=False)
    for key, expected in [("loadings", wine.loadings), ("cos2", wine.variable_cos2)]:
        table = pd.read_csv(io.BytesIO(saved(page, f"[data-table={key}]")[1]), index_col=0)
        pd.testing.assert_frame_equal(table, expected, check_names=False, rtol=2e-5)

    page.click("#scores [role=button]")
    name, drawing = saved_figure(page, "scores", "svg")
    assert name == "wine-biplot-PC1-PC2.svg"
    assert {"cultivar", "class_1", "class_2", "PC1 (36.2%)", "flavanoids"} <= set(svg_texts(drawing))
    assert "class_0" not in svg_texts(drawing)
    name, content = saved_figure(page, "scree", "png")
    picture = Image.open(io.BytesIO(content))
    assert (name, picture.width) == ("wine-scree.png", 2720)
    assert (np.asarray(picture.convert("RGB")) == (0, 114, 178)).all(axis=2).mean() > 0.01


def test_the_search_marks_a_row_or_a_variable_in_every_figure(show):
    frame = pd.read_csv(WINE).set_axis(["Niger", "Nigeria", "Côte d'Ivoire", *map("w{}".format, range(175))])
    analysis = fewdims.analyze(frame, scale=True)
    page = show(analysis)
    page.fill("#search", "niger")
    assert texts(page, "#found td")[0] == f"{analysis.scores.loc['Niger', 'PC1']:.4g}"
    assert "1065" in texts(page, "#found td")
    for figure in ROW_FIGURES:
        assert texts(page, f"#{figure} .found") == ["Niger"]
    page.locator("#scores .ring").hover(force=True)
    assert texts(page, "#tip div") == ["Niger", "cultivar: class_0"]
    for words, names in [("nige", ["Niger", "Nigeria"]), ("cote", ["Côte d'Ivoire"]), ("ash", ["ash"])]:
        page.fill("#search", words)
        assert texts(page, "#found tbody th") == texts(page, "#scores .found") == names
    assert texts(page, "#circle .found") == ["ash"]
    page.fill("#search", "Atlantis")
    assert "No row or variable" in page.text_content("#found")


def test_dates_as_the_colour(show):
    frame = pd.read_csv(WINE).assign(day=pd.date_range("2021-12-20", periods=178))
    frame.index = [f"w{at}" for at in range(178)]
    page = show(fewdims.analyze(frame, 2, scale=True), color="day")
    assert all(re.fullmatch(r"2022-0\d", tick) for tick in texts(page, "#scores .gradient text"))
    assert len(texts(page, "#scores .gradient text")) >= 2
    assert marks(page, "scores")["colour"].iloc[[0, -1]].tolist() == ["#440154", "#fde725"]
    assert pd.read_csv(io.BytesIO(saved(page, "[data-table=scores]")[1]))["day"][0] == "2021-12-20"
    page.fill("#search", "w100")
    for figure in ["score-2", "distance-1"]:
        assert texts(page, f"#{figure} .across .tick")[0] == "2021-12-23"
        assert set(texts(page, f"#{figure} .found")) == {"w100"}
    assert len(marks(page, "distance-2")) == 178
    assert "There is no 3D view" in page.text_content("main")


def test_dragging_turns_and_zooms_and_the_wheel_scrolls(show, wine):
    page = show(wine)
    for figure in ["scores3d", "scores"]:
        before = marks(page, figure)
        page.hover(f"#{figure}")
        box = page.locator(f"#{figure}").bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 120, box["y"] + 120, steps=2)
        page.mouse.up()
        assert (marks(page, figure)["x"] - before["x"]).abs().mean() > 10
    page.click("figure:has(#scores) .whole")
    pd.testing.assert_frame_equal(marks(page, "scores"), before)
    page.hover("#scores3d")
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 300)
    assert page.wait_for_function(f"() => scrollY > {top}", timeout=10_000)


def test_a_phone_gets_whole_names_and_a_legend_to_tap(show):
    analysis = fewdims.analyze(WINE, 8, scale=True, rotation="varimax", supplementary="hue,cultivar")
    page = show(analysis, width=390)
    page.check("#arrows")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert texts(page, "#loadings .name") == list(analysis.loadings.index)
    assert page.locator("#scores [role=button]").first.bounding_box()["height"] >= 32
    assert page.locator("details:has(summary:text-is('Loadings')) .scroll.wide").count() == 1
    for figure in ["scores", "circle", "outliers"]:
        boxes = page.eval_on_selector_all(
            f"#{figure} .label", "all => all.map(e => e.getBoundingClientRect())"
        )
        assert len(boxes) > 4
        for a, b in combinations(boxes, 2):
            sides = [("x", "width"), ("y", "height")]
            assert any(a[at] + a[size] <= b[at] + 1 or b[at] + b[size] <= a[at] + 1 for at, size in sides)


def test_printing_unfolds_every_table_and_folds_it_again(show, wine):
    page = show(wine)
    folded = page.locator("details:not([open])").count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert len(marks(page, "scores3d")) == 178
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details:not([open])").count() == folded > 0


def test_names_stay_text(show):
    names = ["</script><script>alert(1)", "<img src=x onerror=alert(1)>", '=1+1,"x"', "@x &amp; \x07"]
    shown = {name.replace("\x07", " ") for name in names}
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=names, index=names * 3)
    page = show(fewdims.analyze(data.assign(**{"<i>": names * 3}), 2, supplementary="<i>"), color="<i>")
    for selector in ["#loadings .name", "#circle .label", "#scores [role=button]"]:
        assert set(texts(page, selector)) == shown
    page.fill("#search", "<img")
    assert set(texts(page, "#found tbody th")) == {names[1]}
    assert page.locator("main :is(img, i, script, a)").count() == 0
    assert shown <= set(svg_texts(saved_figure(page, "scores", "svg")[1]))
    header, *records = csv.reader(io.StringIO(saved(page, "[data-table=scores]")[1].decode("utf-8-sig")))
    inert = [*names[:2], *(f"'{name}" for name in names[2:])]
    assert header[-4:] == [record[0] for record in records[:4]] == inert


@pytest.mark.parametrize(
    ("shape", "count", "figures", "menus"),
    [((40, 5), 0, 2, 1), ((40, 2), 1, 5, 1), ((40, 1), 1, 4, 1), ((3, 60), 2, 5, 2)],
)
def test_small_cases_draw_and_offer_what_they_can(show, shape, count, figures, menus):
    page = show(fewdims.analyze(np.random.default_rng(0).normal(size=shape), count))
    assert page.locator(".plot").count() == page.locator(".plot svg").count() == figures
    assert page.locator("select").count() == menus
    assert page.locator("#ellipses:visible").count() == 0


def test_supplementary_tables_are_saved_whole(show):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(280, 4)), columns=list("abcd"))
    frame["site"] = [f"s{at % 70}" for at in range(280)]
    analysis = fewdims.analyze(frame, 2, supplementary=["d", "site"])
    page = show(analysis)
    assert page.text_content("[data-table=centres]") == "Save CSV (70 rows)"
    for file, table in {
        "correlations": analysis.supplementary_correlations,
        "v-tests": analysis.category_v_tests,
        "centres": analysis.category_centres,
    }.items():
        found = pd.read_csv(io.BytesIO(saved(page, f"[data-table={file}]")[1]), index_col=0)
        np.testing.assert_allclose(found, table, rtol=1e-5)
    assert found.index.tolist() == [": ".join(key) for key in table.index]
