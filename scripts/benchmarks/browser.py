"""Headless Chromium at a laptop's size, and the review server in a process of its own."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from plankexp.errors import InputError

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SCREEN = {"width": 1366, "height": 768}
# True once every tile of the gallery has its picture.
PICTURES_SHOWN = "() => gallery.tiles.length && gallery.tiles.every((tile) => tile.querySelector('image'))"
SCREEN_POINT = """([x, y]) => {
  const frame = viewer.canvas.getBoundingClientRect();
  const [left, top] = viewer.visibleBox;
  return [frame.left + (x - left) * viewer.zoom, frame.top + (y - top) * viewer.zoom];
}"""


@contextmanager
def chromium() -> Iterator[Browser]:
    if not CHROMIUM:
        raise InputError("this needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def review_command(folder: Path) -> Iterator[tuple[subprocess.Popen, str]]:
    """Yields the running command, and the address that it printed. It is killed at the end."""
    command = [sys.executable, "-m", "plankexp", "review", folder.name, "--no-browser"]
    with subprocess.Popen(command, cwd=folder.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def settle(page: Page) -> None:
    """Wait until the page has done all that was asked of it, and has drawn it."""
    page.evaluate("() => lastInQueue.then(() => new Promise(requestAnimationFrame))")


def click_photo(page: Page, x: float, y: float) -> None:
    """`x` and `y` are in the photo's pixels."""
    page.mouse.click(*page.evaluate(SCREEN_POINT, [x, y]))


def drag_on_photo(page: Page, *points: tuple[float, float]) -> None:
    page.mouse.move(*page.evaluate(SCREEN_POINT, list(points[0])))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*page.evaluate(SCREEN_POINT, list(point)))
    page.mouse.up()
