"""How soon the review page answers, with 20,000 objects on one synthetic scan of 80 megapixels.

Each time runs from the user's act to the frame that shows its result, and includes Playwright's own delay.
The first case is a folder's first visit, while the model still looks at the objects in the background.
`--set model=FILE` gives the model that outlines clicked animals; by default it is `general`.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from playwright.sync_api import Browser, Page

from benchmarks.browser import PICTURES_SHOWN, SCREEN, chromium, click_photo, review_command, settle
from benchmarks.inputs import BLOCK, animals, mirrored_to
from benchmarks.timing import Case, Setup
from plankexp.data.demo.water import absorb, photograph, water
from plankexp.data.images import resize, resize_mask, write_image
from plankexp.data.images.bit_depth import EIGHT_BITS
from plankexp.ecology.conditions import ImageConditions
from plankexp.geometry import slices
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance, Instances
from plankexp.review.job import Job, Location, Photo
from plankexp.review.sampling import SAMPLE

SIZE = (8000, 10_000)
QUICK_SIZE = (640, 1000)
CELL = 62  # pixels a side for each animal, which gives 20,769 of them
MISSED_EVERY = 27  # so many animals have no outline, and are there to be clicked
REPEATS = 9
MODEL_LOADED = "() => tasks.prepare.runs || tasks.prepare.progress.includes('looking')"
MODEL_IDLE = "() => tasks.prepare.runs"

Point = tuple[int, int]


def run(setup: Setup) -> Iterator[Case]:
    model = dict(setting.split("=", 1) for setting in setup.settings).get("model", "general")
    folder = setup.scratch / "review-page"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    job, missed = _synthetic_job(folder, QUICK_SIZE if setup.quick else SIZE, model)
    cases = {"first visit": MODEL_LOADED, "later visit": MODEL_IDLE}
    with chromium() as browser:
        for case, is_ready in cases.items():
            if setup.only in case:
                times = _visit(browser, job, missed, is_ready)
                yield {"case": case, "objects": len(job.photos[0].found), **times}


def _synthetic_job(folder: Path, size: tuple[int, int], model: str) -> tuple[Job, list[Point]]:
    """The outlines are the true ones, with random scores. Returns also a point in each missed animal."""
    rng = np.random.default_rng(0)
    card = Predictor.load(model).card
    pixels = mirrored_to(photograph(water((BLOCK, BLOCK), rng), rng), size)[: size[0], : size[1]].copy()
    shapes = []
    for animal in animals(BLOCK):
        scale = min(1, (CELL - 8) / max(animal.mask.shape))
        shapes.append((resize(animal.density, scale), resize_mask(animal.mask, scale)))
    places = [(x, y) for y in range(0, size[0] - CELL, CELL) for x in range(0, size[1] - CELL, CELL)]
    found = []
    missed = []
    for number, (x, y) in enumerate(places):
        density, mask = shapes[number % len(shapes)]
        window = slices((x, y, x + CELL, y + CELL))
        light = pixels[window].astype(np.float32)
        absorb(light, density)
        pixels[window] = light
        if number % MISSED_EVERY:
            found.append(Instance.trimmed(mask, x, y, rng.beta(4, 1), number % len(card.classes)))
        else:
            row, column = np.median(np.argwhere(mask), axis=0)
            missed.append((x + int(column), y + int(row)))
    write_image(folder / "scan.png", pixels)
    out = folder / "found"
    conditions = ImageConditions(None, "", EIGHT_BITS)
    photo = Photo.of("scan.png", folder / "scan.png", out, Instances.of(size, found), conditions)
    source = Location.of(model, out) if Path(model).is_file() else model
    job = Job(out, source, tuple(card.taxa), card.threshold, None, (photo,))
    job.write()
    return job, missed


def _visit(browser: Browser, job: Job, missed: list[Point], is_ready: str) -> Case:
    times: dict[str, list[tuple[float, float]]] = {}

    def timed(name: str, work: Callable[[], object]) -> None:
        start = time.perf_counter()
        cpu_start = _cpu_seconds()
        work()
        settle(page)
        times.setdefault(name, []).append((time.perf_counter() - start, _cpu_seconds() - cpu_start))

    page = browser.new_page(viewport=SCREEN, bypass_csp=True)
    page.set_default_timeout(0)
    start = time.perf_counter()
    with review_command(job.folder) as (_, address):
        start_seconds = time.perf_counter() - start
        timed("open", lambda: _open(page, address))
        page.wait_for_function(is_ready, polling=500)
        page.keyboard.press("ArrowRight")
        for _ in range(REPEATS):
            timed("decision", lambda: page.keyboard.press("d"))
        for _ in range(REPEATS):
            timed("next_page", lambda: _next_page(page))
        timed("photo", lambda: page.click("text=Photos"))
        page.keyboard.press("m")
        validated = page.evaluate("summary.validated")
        for x, y in missed[:REPEATS]:
            page.evaluate("(box) => viewer.zoomToBox(box)", [x - 300, y - 200, x + 300, y + 200])
            page.wait_for_timeout(1000)  # for the photo's tiles and outlines
            timed("clicked_outline", lambda x=x, y=y: click_photo(page, x, y))
        outlined = page.evaluate("summary.validated") - validated
        del missed[:REPEATS]
        page.click("#fit")
        for key in "du" * (REPEATS // 2):
            timed("decision_on_whole_photo", lambda key=key: page.keyboard.press(key))
        page.click("text=Check the error")
        page.click("#draw-sample")
        for _ in range(REPEATS):
            settle(page)
            key = "d" if page.evaluate("isAskingAboutObject()") else "Enter"
            timed("sample_answer", lambda key=key: page.keyboard.press(key))
        page.close()
    (job.folder / SAMPLE).unlink()
    case: Case = {"command_start_seconds": start_seconds, "clicks_outlined": outlined}
    for name, pairs in times.items():
        case[f"{name}_seconds"] = median(wall for wall, _ in pairs)
        case[f"{name}_cpu_seconds"] = median(cpu for _, cpu in pairs)
    return case


def _open(page: Page, address: str) -> None:
    page.goto(address)
    settle(page)
    # Only a small job, as with --quick, opens on the groups.
    page.evaluate("() => isGrouped() && inTurn(() => openGallery(LEAST_SURE))")
    page.wait_for_function(PICTURES_SHOWN, polling=20)


def _next_page(page: Page) -> None:
    page.keyboard.press("Shift+Enter")
    settle(page)
    page.wait_for_function(PICTURES_SHOWN, polling=20)


def _cpu_seconds() -> float:
    """Of the server, the browser and Playwright together. Other work on the machine hardly changes it."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process(os.getpid()).children(recursive=True))
