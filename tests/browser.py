"""Opens the HTML report in Debian's Chromium, and reads it as a person would."""

import atexit
import contextlib
import functools
import pathlib
import shutil

import pytest

SCREEN = {"width": 1280, "height": 720}


@functools.cache
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium")
    driver = api.sync_playwright().start()
    atexit.register(driver.stop)
    return driver.chromium.launch(executable_path=program)


def settle(page):
    """A graph is laid out in one frame, and drawn in the next."""
    page.evaluate("async () => { for (const _ of '123') await new Promise(requestAnimationFrame) }")


def load(page, path):
    page.goto(pathlib.Path(path).resolve().as_uri())
    page.wait_for_selector("body.ready")
    settle(page)


@contextlib.contextmanager
def new_page(**options):
    """Fails if anything that is loaded in it complains, or asks for more than its own file."""
    page = chromium().new_page(**{"viewport": SCREEN, **options})
    faults = []

    def note_request(request):
        if not request.is_navigation_request() and not request.url.startswith("data:"):
            faults.append(request.url)

    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", note_request)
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


def step_times_ns(page):
    """By step number, for the loop that is shown. It goes through them with the arrow key."""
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
