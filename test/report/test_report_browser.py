"""report.html in Chromium."""

import shutil

import pytest

from helpers.pages import AWKWARD

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")

# What the eye sees: the parts that are outlined as thickly as a path's.
LIT = """nodes => nodes
    .filter(node => parseFloat(getComputedStyle(node.querySelector('rect')).strokeWidth) > 1)
    .map(node => node.dataset.name.replace(/ ?\\d+$/, '')).sort()"""
MAXIMUM = ["comparator", "result", "selector", "stream", "stream"]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as started:
        yield started.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a folder's page. It must log nothing, and ask for nothing but itself."""
    pages, events = [], []

    def open_(folder, **options):
        pages.append(page := browser.new_page(**options))
        address = (folder / "report.html").as_uri()
        page.on("request", lambda it: it.is_navigation_request() or events.append(it.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda it: events.append(it))
        page.goto(address)
        return page

    yield open_
    for page in pages:
        page.close()
    assert not events


def lit(page):
    return page.eval_on_selector_all("#vector .node", LIT)


@pytest.mark.parametrize("script", [True, False])
def test_choosing_a_kernel_lights_its_path(visit, model, script):
    page = visit(model, java_script_enabled=script)
    assert "multiplier" in lit(page)
    page.locator("#vector label", has_text="pool").click()
    assert lit(page) == MAXIMUM
    assert "maxsi" in page.locator("#vector .details:visible").inner_text()
    page.locator("#vector label", has_text="Whole PE").click()
    assert lit(page) == []
    page.keyboard.press("ArrowDown")
    assert "multiplier" in lit(page)


def test_an_operation_leads_to_its_path(visit, model):
    page = visit(model, color_scheme="dark")
    page.get_by_label("Filter").fill("reduction")
    assert page.locator("#operations tbody tr:visible a").all_inner_texts() == ["pool"]
    page.get_by_role("link", name="pool", exact=True).press("Enter")
    assert lit(page) == MAXIMUM
    playwright.expect(page.locator("#vector h3")).to_be_in_viewport()


def test_the_timeline_zooms_and_keeps_its_ticks(visit, model):
    page = visit(model)
    plot, ticks = page.locator("#timeline .plot"), page.locator("#timeline .ticks text")
    width = plot.bounding_box()["width"]
    page.get_by_label("Zoom").fill("3")
    assert plot.bounding_box()["width"] == pytest.approx(8 * width, abs=1)
    cycles = int(page.locator(".timeline").get_attribute("data-cycles"))
    shown = [int(text.replace(",", "")) / cycles for text in ticks.all_text_contents()]
    assert 0.4 < min(shown) < 0.5 < max(shown) < 0.6
    page.locator("#timeline .scroller").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    playwright.expect(page.get_by_label("Zoom")).to_have_value("2.75")


def test_a_narrow_window_scrolls_only_the_charts(visit, model):
    page = visit(model, viewport={"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_awkward_names_are_only_text(visit, awkward):
    page = visit(awkward)
    assert page.locator("#injected, b").count() == 0
    assert AWKWARD[: AWKWARD.index("\n")] in page.locator("#timeline .layer title").text_content()
