"""The site and the slides, built from the stored outputs and opened from disk, with no network."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from bkit.course import notebooks, pages
from bkit.support import paths

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no chromium on the PATH")]

RAW_TEX = r"""() => {
    const body = document.body.cloneNode(true);
    body.querySelectorAll("pre, code, script, style, .output").forEach(e => e.remove());
    return body.textContent.match(/.{0,30}(\\[a-zA-Z]{2,}|\$\$|[_^]\{|\$[a-z][_$]).{0,30}/g) ?? [];
}"""
# What passes the window's edge or its own box, unless (on a screen) its box scrolls.
CUT_OFF = """paper => {
    document.querySelectorAll("details").forEach(e => e.open = true);
    const parts = document.querySelectorAll("article :is(pre, table, math, img, p, h1, h2)");
    return [...parts].filter(e => {
        const box = e.closest(".output, .formula, .table-wrapper");
        const frame = !paper && box && getComputedStyle(box).overflowX == "auto" ? box : e;
        return e.getBoundingClientRect().left < 0
            || frame.getBoundingClientRect().right > innerWidth + 1
            || e.tagName == "PRE" && e.scrollWidth > e.clientWidth + 1;
    }).map(e => e.textContent.slice(0, 60) || e.alt);
}"""
OFF_THE_SLIDE = """() => [...Reveal.getCurrentSlide().querySelectorAll("*")].filter(e => {
    const box = e.getBoundingClientRect(), squeezed = e.tagName == "IMG" && box.height < 400;
    return box.left < 0 || box.right > 1280 || box.bottom > 720 || squeezed;
}).map(e => e.textContent || e.alt)"""


def build(found, out):
    pages.build(found, out, pages.template(paths.PAGES / "lecture.md"))
    return out


@pytest.fixture(scope="module", params=["whole", "partial"])
def site(request, tmp_path_factory):
    chosen = notebooks.find(["00", "04"] if request.param == "partial" else [])
    found = {path.stem: notebooks.read(path) for path in chosen}
    return build(found, tmp_path_factory.mktemp(request.param, numbered=False))


@pytest.fixture
def page():
    """Any request for something other than a file is stopped, and fails the test."""
    with playwright.sync_playwright() as tools:
        page, faults = tools.chromium.launch(executable_path=CHROMIUM).new_page(offline=True), []
        page.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        yield page
        assert not faults


def test_every_page_is_whole(site, page):
    faults = {}
    for file in sorted(site.glob("*.html")):
        page.goto(file.as_uri())
        links = [urlsplit(url) for url in page.evaluate("[...document.links].map(a => a.href)")]
        local = [(Path(url2pathname(url.path)), url.fragment) for url in links if not url.netloc]
        found = [path.name for path, _ in local if not path.exists()] + page.evaluate(RAW_TEX)
        found += [
            part
            for path, part in local
            if part and path.exists() and f'id="{part}"' not in path.read_text("utf-8")
            if file.stem != "slides"
        ]
        for width, media in (390, "screen"), (820, "screen"), (720, "print"):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(media=media)
            found += [(width, text) for text in page.evaluate(CUT_OFF, media == "print")]
        if file.stem[0].isdigit() and not page.locator(".related-pages a").count():
            found.append("no way onward")
        page.emulate_media(media="screen")
        faults |= {file.name: found} if found else {}
    assert not faults


def test_the_front_page_leads_with_the_four_results(site, page):
    page.goto((site / "index.html").as_uri())
    headings = [text.split(":")[0] for text in page.locator("article h2").all_inner_texts()]
    assert headings[:4] == ["Table 1", "Table 2", "Figure 1", "Figure 2"]
    shown = page.locator("article .output").count()
    assert shown == (4 if site.name == "whole" else 1)
    assert page.get_by_text("Not made yet").count() == 4 - shown


def test_each_slide_has_a_heading_and_notes_and_fits(site, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto((site / "slides.html").as_uri())
    page.wait_for_function("Reveal.isReady() && document.fonts.status == 'loaded'")
    faults = []
    for _ in range(page.evaluate("Reveal.getTotalSlides()")):
        assert page.evaluate("Reveal.getCurrentSlide().querySelector('h1, h2').innerText")
        assert page.evaluate("Reveal.getSlideNotes()")
        faults += page.evaluate(OFF_THE_SLIDE)
        page.keyboard.press("ArrowRight")
    assert not faults
    assert page.evaluate("Reveal.getCurrentSlide().innerText").startswith("Summary")
    missing = page.locator(".missing").all_text_contents()
    assert bool(missing) == (site.name == "partial"), missing
    assert "(not in this run)" not in page.content()


def test_text_from_the_data_stays_text(tmp_path, page):
    text = "```\n<b>$5 and $6</b> {{ 1 }}\n````\n# Heading"
    cell = new_code_cell("print(title)", outputs=[new_output("stream", text=text)])
    build({"00-mine": new_notebook(cells=[new_markdown_cell("# Mine"), cell])}, tmp_path)
    page.goto((tmp_path / "00-mine.html").as_uri())
    assert page.locator(".output").inner_text() == text
