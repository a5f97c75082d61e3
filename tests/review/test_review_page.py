"""The review page in headless Chromium. What it shows is compared with the files that it leaves."""

import csv
import re
import zipfile
from contextlib import ExitStack

import pytest
from benchmarks.browser import CHROMIUM, SCREEN, chromium, click_photo, drag_on_photo, settle
from playwright.sync_api import expect
from review_jobs import block, job_of
from review_scenes import kind_of, painted_job, tiny_model
from review_server import serving

from plankexp.inference.predictor import Predictor
from plankexp.review.publishing import publish
from plankexp.review.state import Reviewed

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=30_000)

MARKUP = "=<img src=x onerror=alert(1)> ミジンコ"
# From the least sure to the surest: four Daphnia, then two Cyclops.
ROW = [block(10 + 40 * index, 20, score=0.55 + 0.05 * index, label=index // 4) for index in range(6)]
TWO_KEYS_AT_ONCE = """(keys) => keys.forEach(
    (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a folder's page in a new tab. A script's error or a request to elsewhere fails the test."""
    faults = []
    servers = {}

    def note_foreign(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "file:")):
            faults.append(request.url)

    def open_tab(folder, address=None):
        if not address and folder not in servers:
            servers[folder] = stack.enter_context(serving(folder))
        page = stack.enter_context(browser.new_page(viewport=SCREEN))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("dialog", faults.append)
        page.on("request", note_foreign)
        page.goto(address or servers[folder].address)
        if not address:
            settle(page)
        return page

    with ExitStack() as stack:
        yield open_tab
    assert not faults


def shown_counts(page):
    settle(page)
    names = page.locator("#taxa .name").all_text_contents()
    counts = map(int, page.locator("#taxa .count").all_text_contents())
    return {name: count for name, count in zip(names, counts) if count}


def stored(folder):
    """The name of each validated object, by its box."""
    return {item.outline.box: item.label.name for item in Reviewed.load(folder).items() if item.validated}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_name(page, text):
    page.fill("#name-text", text)
    press(page, "Enter")
    expect(page.locator("#name-dialog")).to_be_hidden()
    settle(page)


def confirm(page, dialog):
    page.click(f"#{dialog} [value=ok]")
    expect(page.locator(f"#{dialog}")).to_be_hidden()


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_sorting_by_keys_and_mouse_reaches_the_tables_and_a_second_tab(tmp_path, visit):
    folder = job_of(tmp_path, {"<b>.png": [*ROW, block(10, 100, score=0.01, debris=0.9)]}).folder
    page = visit(folder)
    other_tab = visit(folder)
    expect(page.locator(".tile image")).to_have_count(7)
    assert shown_counts(page) == {"Daphnia": 4, "Cyclops": 2, "debris": 1}

    press(page, "ArrowRight", "d", "2", "u", "Control+z")  # no key waits for the one before it
    assert shown_counts(page) == {"Daphnia": 2, "Cyclops": 3, "debris": 2}
    assert stored(folder) == {ROW[0].box: "debris", ROW[1].box: "Cyclops"}

    press(page, "Escape")
    page.evaluate("() => void inTurn(() => new Promise((done) => setTimeout(done, 500)))")  # a slow server
    page.locator(".tile").nth(5).click()
    press(page, "a")
    page.locator(".tile").nth(3).drag_to(page.locator(".tile").nth(4))
    page.click("#rename")
    type_name(page, MARKUP)
    page.dblclick("#finish-page")
    expected = {"Daphnia": 1, "Cyclops": 2, MARKUP: 2, "debris": 2}
    assert shown_counts(page) == expected
    assert len(stored(folder)) == 7 and stored(folder)[ROW[4].box] == MARKUP
    expect(other_tab.locator("#progress")).to_contain_text("7 of 7")
    assert shown_counts(other_tab) == expected

    page.click("nav >> text=Publish")
    expect(page.locator("#unpublished")).to_be_visible()
    page.check("#ecotaxa")
    page.click("#publish")
    expect(page.locator("#unpublished")).to_be_hidden()
    expect(page.locator(".row-key").first).to_be_disabled()  # nothing is selected
    with page.expect_download() as download:
        page.click("#files >> text=counts.csv")
    counts = {row["taxon"]: int(row["count"]) for row in rows_of(download.value.path())}
    assert counts == {"Daphnia": 1, "Cyclops": 2, f"'{MARKUP}": 2}
    assert zipfile.is_zipfile(folder / "ecotaxa.zip")


def test_outlines_areas_and_size_limits_on_the_photo(tmp_path, visit, monkeypatch):
    """The model is a tiny one with random weights, so its outline at a click is given."""
    model = tiny_model(tmp_path, ["Daphnia", "Cyclops"])
    monkeypatch.setattr(Predictor, "outline_at", lambda _, scan, x, y, size: block(int(x) - 10, int(y) - 5))
    folder = job_of(tmp_path, {"a.png": [*ROW, block(20, 100, width=60)]}, model.card.classes, 2).folder
    page = visit(folder)
    page.click("nav >> text=Photos")
    settle(page)

    press(page, "m")
    for _ in range(2):  # the same animal is not added twice
        click_photo(page, 200.5, 150.5)
    press(page, "2", "b")
    settle(page)
    drag_on_photo(page, (240.5, 100.5), (280.5, 100.5), (280.5, 130.5), (240.5, 130.5))
    press(page, "s")
    settle(page)
    drag_on_photo(page, (50.5, 90), (50.5, 120))
    type_name(page, "cyc")
    press(page, "v")
    settle(page)
    click_photo(page, 20, 25)
    page.keyboard.down("Shift")
    click_photo(page, 60, 25)
    page.keyboard.up("Shift")
    press(page, "j")
    type_name(page, "")
    assert shown_counts(page) == {"Daphnia": 4, "Cyclops": 5}
    validated = stored(folder)
    pieces = sorted(box for box in validated if box[1] == 100 and box[0] < 100)
    assert pieces[0][0] == 20 and pieces[0][2] == pieces[1][0] in (50, 51) and pieces[1][2] == 80
    whole = {(190, 145, 210, 155): "Cyclops", (240, 100, 281, 131): "Daphnia", (10, 20, 70, 30): "Daphnia"}
    assert validated == whole | dict.fromkeys(pieces, "Cyclops")

    for tool, corner, answer in (("Region", (295, 60), "Yes"), ("Ignore", (80, 60), "No")):
        page.click(f"#tools >> text={tool}")
        settle(page)
        drag_on_photo(page, (5, 5), corner)
        page.get_by_label(f"{answer}.").check()
        confirm(page, "area-dialog")
    assert shown_counts(page) == {"Daphnia": 2, "Cyclops": 2}
    areas = [(area.purpose, area.scales_volume) for area in Reviewed.load(folder).areas]
    assert areas == [("count", True), ("ignore", False)]

    page.click("#size-limits")
    page.get_by_label("Smallest", exact=True).fill("32")  # a block is 31.9 µm across
    confirm(page, "size-dialog")
    assert shown_counts(page) == {}
    for _ in range(3):
        page.click("#undo")
    assert shown_counts(page) == {"Daphnia": 4, "Cyclops": 5}


def test_named_look_alikes_give_a_model_and_crops(tmp_path, visit):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["object"]))
    page = visit(job.folder)
    names = {"disc": "Volvox", "rod": "Synedra", "ring": "debris", "cross": "Asterionella"}
    outlines = Reviewed(job).by_id
    unnamed = set(names)
    expect(page.locator("#gallery-range")).to_contain_text("Group 1 of")
    for _ in range(30):
        settle(page)
        if not unnamed:
            break
        kinds = [
            kind_of(outlines[key].outline) for key in page.evaluate("gallery.objects.map((one) => one.id)")
        ]
        if len(set(kinds)) == 1 and kinds[0] in unnamed:
            page.click("#finish-page")
            type_name(page, names[kinds[0]])
            unnamed.remove(kinds[0])
        else:
            press(page, "PageDown")
    page.click("#learn")
    expect(page.locator("#message")).to_contain_text("Learnt from")
    assert shown_counts(page) == dict.fromkeys(names.values(), 24)
    assert all(names[kind_of(item.outline)] == item.label.name for item in Reviewed.load(job.folder).items())

    page.click("nav >> text=Publish")
    expect(page.locator("#learnt pre").first).to_contain_text("reviewed-1.safetensors")
    expect(page.locator("#work")).to_be_empty()
    assert set(Predictor.load(job.folder / "reviewed-1.safetensors").card.classes) < set(names.values())
    assert list(job.folder.glob("reviewed-crops/Volvox/*.png"))


def test_answering_the_whole_sample_gives_the_true_count(tmp_path, visit):
    """The first Daphnia is really debris, and one was missed."""
    folder = job_of(tmp_path, {"a.png": ROW[:4]}, size=(200, 250)).folder
    page = visit(folder)
    page.click("text=Check the error")
    page.click("#draw-sample")
    for _ in range(5):
        settle(page)
        question = page.evaluate("question")
        if question["object"]:
            expect(page.locator("#actions")).to_be_hidden()  # it would tell the model's name
            key = "d" if tuple(question["box"]) == ROW[0].box else "1"
            page.evaluate(TWO_KEYS_AT_ONCE, [key, "u"])  # the second must not answer the next question
        else:
            press(page, "b")
            settle(page)
            drag_on_photo(page, (100, 100), (130, 100), (130, 120), (100, 120))
            page.click("#window-done")
    expect(page.locator("#sample-finished")).to_be_visible()
    expect(page.locator("#estimate tr", has_text="Daphnia")).to_have_text(re.compile(r"Daphnia44 . 4$"))

    job_of(tmp_path, {"a.png": ROW[:4], "b.png": ROW[:1]}, size=(200, 250))  # a later predict
    expect(page.locator("#sample-outdated")).to_be_visible()
    expect(page.locator("#estimate")).to_contain_text("unmeasured")
    page.click("#draw-again")
    confirm(page, "sample-dialog")
    expect(page.locator("#sample-outdated")).to_be_hidden()


def test_the_report_shares_the_viewer(tmp_path, visit):
    job = job_of(tmp_path, {"a.png": ROW}, taxa=["Daphnia", MARKUP])
    publish(Reviewed(job))
    page = visit(job.folder, (job.folder / "report.html").as_uri())
    page.locator("#view").scroll_into_view_if_needed()
    click_photo(page, 220, 25)
    expect(page.locator("#chosen")).to_contain_text(MARKUP)
