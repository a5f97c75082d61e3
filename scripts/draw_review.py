"""Draw the pictures of docs/your-images.md: the review page on the synthetic demo.

    python scripts/draw_review.py [MODEL]

The demo's true labels stand in for the person. It needs Chromium.
"""

import shutil
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.browser import PICTURES_SHOWN, SCREEN, chromium, review_command, settle
from PIL import Image
from playwright.sync_api import Page

from plankexp.data.annotations.coco_reading import read_coco
from plankexp.data.demo import write_demo
from plankexp.data.demo.families import FAMILIES
from plankexp.predict import predict
from plankexp.review.job import Job
from plankexp.review.places import counterpart

PICTURES = Path(__file__).parents[1] / "docs/pictures"
WIDTH = 820  # pixels
SCAN_SIZE = (2400, 3200)
UM_PER_PX = 5
ANSWERS = 250
FULL_GROUP = 20  # animals in the group that is drawn
DEBRIS = {"name": "debris", "is_taxon": False}
NAME_OBJECTS = "(objects) => inTurn(() => decide({ kind: 'name', objects }))"

Truth = dict[str, dict]  # the label of each found animal, by its id


def true_labels(demo: Path, job: Job) -> Truth:
    [image] = read_coco(demo / "test.json").images.values()
    [photo] = job.photos
    labels = {}
    for animal in image.instances():
        if found := counterpart(photo, photo.outline(animal)):
            genus = FAMILIES[animal.label].species.split()[0]
            labels[found.outline.id] = {"name": genus, "is_taxon": True}
    return labels


def save(page: Page, name: str) -> None:
    page.wait_for_timeout(3000)  # for the photo's tiles
    page.evaluate("byId('message').click()")
    picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
    picture.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
    picture.save(PICTURES / f"{name}.jpg", quality=80, optimize=True)


def name_truly(page: Page, ids: list[str], truth: Truth) -> None:
    page.evaluate(NAME_OBJECTS, [{"id": key, "label": truth.get(key, DEBRIS)} for key in ids])


def shown_ids(page: Page) -> list[str]:
    settle(page)
    page.wait_for_function(PICTURES_SHOWN)
    return page.evaluate("gallery.objects.map((object) => object.id)")


def name_groups(page: Page, truth: Truth) -> None:
    is_saved = False
    while True:
        ids = shown_ids(page)
        if not is_saved and len(truth.keys() & ids) >= FULL_GROUP:
            save(page, "review-groups")
            is_saved = True
        name_truly(page, ids, truth)
        page.keyboard.press("PageDown")
        settle(page)
        if not page.evaluate("gallery.offset"):
            return


def sort_least_sure(page: Page, truth: Truth) -> None:
    page.click("#learn")
    page.wait_for_function("() => tasks.crops.runs")
    page.click("#least-sure")
    ids = shown_ids(page)
    name_truly(page, ids[:5], truth)
    page.locator(".tile").nth(5).drag_to(page.locator(".tile").nth(7))
    save(page, "review-sort")
    name_truly(page, ids, truth)


def answer_sample(page: Page, truth: Truth) -> None:
    """Missed animals are not added, so the intervals in the picture are only an illustration."""
    page.click("text=Check the error")
    page.click("#draw-sample")
    answers = 0
    while True:
        settle(page)
        asked = page.evaluate("question?.object?.id")
        if (answers >= ANSWERS and asked in truth) or not page.evaluate("question"):
            return save(page, "review-check")
        if asked:
            name_truly(page, [asked], truth)
        else:
            page.keyboard.press("Enter")
        answers += 1


def draw(model: str, home: Path) -> None:
    write_demo(home / "demo", per_family=0, scan_size=SCAN_SIZE)
    shutil.copy(home / "demo/images/test.png", home / "scan1.png")
    predict(model, home / "scan1.png", home / "found", um_per_px=UM_PER_PX)
    truth = true_labels(home / "demo", Job.load(home / "found"))
    with review_command(home / "found") as (_, address), chromium() as browser:
        page = browser.new_page(viewport=SCREEN, bypass_csp=True)
        page.set_default_timeout(0)
        page.goto(address)
        name_groups(page, truth)
        sort_least_sure(page, truth)
        page.click("nav >> text=Photos")
        settle(page)
        page.evaluate("viewer.zoomToBox([600, 600, 2000, 1400])")
        page.keyboard.press("m")
        save(page, "review-photo")
        answer_sample(page, truth)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder:
        draw(sys.argv[1] if len(sys.argv) > 1 else "general", Path(folder))
