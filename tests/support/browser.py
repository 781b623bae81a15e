"""Opens the HTML report in Debian's Chromium, and reads what the page shows."""

import atexit
import contextlib
import functools
import html
import pathlib
import re
import shutil
import urllib.request

import pytest

from harness import STALLPLANE, run

SCREEN = {"width": 1280, "height": 720}
# Records on each canvas the text drawn on it. The page calls scale() whenever it clears a canvas,
# so scale() resets the list.
KEEP_DRAWN_TEXT = """{
    const { fillText, scale } = CanvasRenderingContext2D.prototype;
    Object.assign(CanvasRenderingContext2D.prototype, {
        scale(...rest) { this.canvas.drawn = []; scale.apply(this, rest); },
        fillText(...all) { this.canvas.drawn.push(all[0]); fillText.apply(this, all); },
    });
}"""


@functools.cache
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium")
    driver = api.sync_playwright().start()
    atexit.register(driver.stop)
    return driver.chromium.launch(executable_path=program)


def wait_for_drawing(page):
    """Waits for two frames: a graph is laid out in the first, and drawn in the second."""
    page.evaluate("async () => { for (const _ of '12') await new Promise(requestAnimationFrame) }")


def load(page, path):
    page.goto(pathlib.Path(path).resolve().as_uri())
    page.evaluate("""async () => {
        while (!document.body.matches(".ready")) await new Promise(requestAnimationFrame);
    }""")
    wait_for_drawing(page)


@contextlib.contextmanager
def new_page(**options):
    """Yields a browser page. Fails if the page logs, throws, or requests any other file."""
    page = chromium().new_page(**{"viewport": SCREEN, **options})
    faults = []

    def check_request(request):
        if not request.is_navigation_request() and not request.url.startswith("data:"):
            faults.append(request.url)

    page.set_default_timeout(120_000)
    page.add_init_script(KEEP_DRAWN_TEXT)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", check_request)
    with contextlib.closing(page):
        try:
            yield page
        finally:
            assert not faults, faults


@contextlib.contextmanager
def open_page(path, **options):
    with new_page(**options) as page:
        load(page, path)
        yield page


def text_of(page, selector):
    """Returns the text of the first matching element, with white space collapsed."""
    return " ".join(page.locator(selector).first.inner_text().split())


def drawn_text(page, selector):
    return page.locator(f"{selector} canvas").evaluate_all("all => all.flatMap(c => c.drawn ?? [])")


def words_of(text):
    return re.sub(r"(?<=/step) +#+", "", text).split()


def assert_verdict_is_the_texts(page, *arguments):
    """Checks that the page's verdict has the text report's words, and is visible without scrolling.

    The bars and XProf's command are ignored. A text report that would not fit one screen leaves out
    some of what the page has.
    """
    text = run(STALLPLANE, "report", *arguments).stdout.partition("\nOpen: ")[0]
    source = pathlib.Path(urllib.request.url2pathname(page.url.removeprefix("file://"))).read_text()
    whole = html.unescape(re.search(r'id="transcript">([^<]*)', source)[1]).replace("\t", "")
    shown = text_of(page, "#verdict").split()
    assert shown == words_of(whole)
    if shown != words_of(text):
        rest = iter(shown)
        # Evidence wraps in the narrow column beside its cause.
        assert sum(1 + max(len(line) - 40, 0) // 30 for line in whole.splitlines()) > 40
        assert all(word in rest for word in words_of(re.sub(r"(?m)^and \d+ more .*", "", text)))
        text = whole
    words = re.findall(r"^(HANG|SLOW|STALLS|OK|UNSURE):", text, re.MULTILINE)
    assert page.locator(".verdict b").all_text_contents() == [f"{word}:" for word in words]
    assert page.locator(".part").count() == len(
        re.findall(r"^ *[\d.]+ \w+/step ", text, re.MULTILINE)
    )
    if words:
        box = page.locator(".verdict").first.bounding_box()
        assert box["y"] + box["height"] < SCREEN["height"]


def step_times_ns(page):
    """Returns {step number: time} for the loop shown, by visiting each step with the arrow key."""
    pairs = page.evaluate("""() => {
        const graph = document.querySelector("#steps canvas");
        const press = (key) => graph.dispatchEvent(new KeyboardEvent("keydown", { key }));
        const read = () => [
            document.getElementById("step-number").value,
            document.getElementById("step-time").textContent,
        ];
        press("Home");
        const pairs = [read()];
        for (press("ArrowRight"); read()[0] !== pairs.at(-1)[0]; press("ArrowRight"))
            pairs.push(read());
        return pairs;
    }""")
    return {int(number): int(time.removesuffix(" ns").replace(",", "")) for number, time in pairs}
