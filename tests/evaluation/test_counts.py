"""F1, total count error and taxon accuracy, against outlines, boxes, points and hand counts."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from conftest import dense, random_animals
from scipy.optimize import linear_sum_assignment
from typer.testing import CliRunner

from plankexp.cli import app
from plankexp.data.annotations import marks, rle
from plankexp.data.annotations.coco import Annotation, CocoFile, CocoImage, CocoWriter, write_coco
from plankexp.data.annotations.coco_reading import read_coco
from plankexp.data.annotations.truth import read_truth
from plankexp.data.images import write_image
from plankexp.data.taxonomy import Taxon
from plankexp.evaluation import pairing
from plankexp.evaluation.bootstrap import resampled_scores
from plankexp.evaluation.counts import operating_threshold, score_counts
from plankexp.evaluation.files import evaluate
from plankexp.evaluation.pairing import pair_objects
from plankexp.evaluation.scores import describe, score
from plankexp.instances import Instance, Instances

SIZE = (100, 400)


def square(place, score=1.0, label=0):
    return Instance(20 * place, 10, np.ones((10, 10), bool), score, label)


def image(*objects, size=SIZE):
    return CocoImage.of("a.png", Instances.of(size, objects))


def marked(kind, *objects, size=SIZE):
    """The objects as someone would mark them: by their box, or by one of their pixels."""
    annotations = []
    for one in objects:
        rows, columns = np.nonzero(one.mask)
        middle = len(rows) // 2
        mask = {
            "outline": rle.encode(one, size),
            "box": marks.box_mask(*one.box, size),
            "point": marks.point_mask(one.x + columns[middle], one.y + rows[middle], size),
        }[kind]
        annotations.append(Annotation(mask, one.label, kind=kind))
    return CocoImage("a.png", size, annotations)


def categories(*names):
    return [{"name": name} for name in names]


def may_pair(kind, true, found):
    """The rule, on whole-image masks."""
    if kind == "point":
        return (true & found).any()
    if kind == "outline":
        return (true & found).sum() / (true | found).sum() >= 0.5
    true_box = filled_box(true)
    found_box = filled_box(found)
    centred = holds_centre(true_box, found_box) and holds_centre(found_box, true_box)
    return centred or (true_box & found_box).sum() / (true_box | found_box).sum() >= 0.3


def filled_box(mask):
    rows, columns = np.nonzero(mask)
    box = np.zeros_like(mask)
    box[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = True
    return box


def holds_centre(box, other):
    pixels = np.argwhere(box)
    centre = np.argwhere(other).mean(axis=0) + 0.5
    return ((pixels.min(axis=0) <= centre) & (centre <= pixels.max(axis=0) + 1)).all()


@pytest.mark.parametrize("kind", marks.KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_there_are_as_many_pairs_as_an_exact_assignment_gives(kind, seed):
    rng = np.random.default_rng(seed)
    size = (50, 50)
    truth = marked(kind, *random_animals(rng, size, 25, 20), size=size)
    found = random_animals(rng, size, 25, 20)
    allowed = np.array(
        [
            [one.score >= 0.2 and may_pair(kind, dense(true, size), dense(one, size)) for one in found]
            for true in truth.instances()
        ]
    )
    pairs = pair_objects(truth, image(*found, size=size), 0.2)
    assert len(pairs) == allowed[linear_sum_assignment(allowed, maximize=True)].sum()
    assert all(allowed[pair] for pair in pairs)
    assert len({true for true, _ in pairs}) == len({one for _, one in pairs}) == len(pairs)


def test_a_crowded_scan_compares_only_neighbours(monkeypatch):
    size = (1000, 1000)
    body = np.ones((8, 8), bool)
    animals = [Instance(x, y, body) for x in range(0, 990, 20) for y in range(0, 990, 20)]
    compared = []

    def recorded_fit(true, found, box_fit):
        compared.append(box_fit)
        return box_fit

    monkeypatch.setattr(pairing, "_fit", recorded_fit)
    scan = image(*animals, size=size)
    assert pair_objects(scan, scan, 0) == [(index, index) for index in range(2500)]
    assert len(compared) == 2500


@pytest.mark.parametrize("box", [(3, 4, 9, 8), (0, 0, 400, 100), (390, 0, 400, 100), (399, 99, 400, 100)])
def test_a_box_is_its_filled_rectangle(box):
    filled = Instance(*box[:2], np.ones((box[3] - box[1], box[2] - box[0]), bool))
    assert marks.box_mask(*box, SIZE) == rle.encode(filled, SIZE)


@pytest.mark.parametrize("kind", marks.KINDS)
def test_errors_that_cancel_in_the_count_show_in_f1(kind):
    first = marked(kind, *map(square, range(4))), image(*map(square, (0, 1, 2, 9)), square(3, 0.2))
    second = marked(kind, square(0)), image(*map(square, (0, 5, 6)))
    scores = score([first, second], 0.5)
    assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx((4 / 7, 4 / 5, 8 / 12))
    assert (scores["total_count_error"], scores["count_error"]) == pytest.approx((2 / 5, 1))
    assert (scores["mAP"] is None) == (kind != "outline")
    assert re.search(r"F1 0\.667.*total count error 40\.0%", describe(scores))


def test_unknown_and_untaught_animals_are_never_missed_and_false_if_counted():
    true = categories("Calanus", "Oithona", "Furcilia", "Unknown")
    truth = marked("box", *(square(place, label=label) for place, label in enumerate([0, 1, 2, 2, 2, 3, 3])))
    found = image(square(0, label=1), square(1, label=1), square(2), square(3, 0.1), square(5))
    assert score_counts([(truth, found)], true, ["oithona", "calanus"], 0.5) == pytest.approx(
        {
            "f1": 2 / 3,
            "precision": 0.5,
            "recall": 1,
            "total_count_error": 1,
            "taxon_accuracy": 0.5,
            "count_error": 3 / 7,
            "true_count": 7,
            "predicted_count": 4,
            "unwanted_count": 5,
            "unwanted_counted": 2,
        }
    )


@pytest.mark.parametrize(
    ("true", "classes"),
    [
        (["Calanus", "Oithona"], ["object"]),
        (["plankton", "Oithona"], ["plankton"]),
        (["plankton", "plankton"], ["Calanus", "Oithona"]),
        (["unknown", "unknown"], ["Calanus"]),
        (["class 0", "class 1"], ["Calanus", "Oithona"]),
    ],
)
def test_sides_that_share_no_taxon_are_scored_without_taxa(true, classes):
    pair = marked("point", square(0), square(1, label=1)), image(square(0), square(1))
    scores = score_counts([pair], categories(*true), classes, 0.5)
    assert (scores["f1"], scores["taxon_accuracy"], scores["unwanted_count"]) == (1, None, 0)


def test_the_threshold_goes_by_f1_and_with_hand_counts_by_the_count():
    # A count of 4 is reached at 0.2 only because two false objects stand in for two missed ones.
    found = image(square(0, 0.9), square(1, 0.9), square(8, 0.3), square(9, 0.3), square(10, 0.1))
    boxes = marked("box", *map(square, range(4)))
    assert operating_threshold([(boxes, found)]) == pytest.approx(0.6, abs=0.02)
    counted = CocoImage("a.png", SIZE, counts={0: 4})
    assert operating_threshold([(counted, found)]) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("photos", "is_raised"), [(1, False), (10, True)])
def test_only_many_mistakes_move_the_threshold_far_from_the_expected_one(photos, is_raised):
    truth = marked("box", *map(square, range(8)))
    found = image(*(square(place, 0.95) for place in range(8)), square(9, 0.8))
    assert operating_threshold([(truth, found)] * photos) > 0.8
    threshold = operating_threshold([(truth, found)] * photos, expected=0.6)
    assert threshold > 0.8 if is_raised else threshold == 0.6


def test_the_threshold_keeps_untaught_taxa_out():
    pair = marked("box", square(0), square(1, label=1)), image(square(0, 0.9), square(1, 0.5))
    assert operating_threshold([pair]) < 0.5 < operating_threshold([pair], categories("a", "b"), ["a"])


def test_objects_that_were_not_counted_serve_ap_but_are_no_truth(tmp_path):
    found = Instances.of(SIZE, [square(0, 0.9), square(1, 0.2)])
    write_coco(tmp_path / "truth.json", [("a.png", found)], ["a"])
    writer = CocoWriter([Taxon("a")])
    writer.add("a.png", found.above(0.5), others=found.below(0.5))
    writer.write(tmp_path / "found.json", {"count_threshold": 0.5})
    scores = evaluate(tmp_path / "truth.json", tmp_path / "found.json")
    assert (scores["mAP"], scores["predicted_count"], scores["recall"]) == pytest.approx((1, 1, 0.5))
    assert len(read_truth(tmp_path / "found.json").images["1"].annotations) == 1


def test_size_classes_go_by_the_mask_whatever_area_is_stated(tmp_path):
    write_coco(tmp_path / "a.json", [("a.png", Instances.of(SIZE, [square(0)]))], ["a"])
    content = json.loads((tmp_path / "a.json").read_text())
    content["annotations"][0]["area"] = 2000
    (tmp_path / "a.json").write_text(json.dumps(content))
    scores = evaluate(tmp_path / "a.json", tmp_path / "a.json")
    assert (scores["AP_S"], scores["AP_M"]) == (pytest.approx(1), None)


def test_a_stored_truth_keeps_its_kinds_and_counts(tmp_path):
    mixed = CocoImage("a.png", SIZE, [marked(kind, square(1)).annotations[0] for kind in marks.KINDS])
    counted = CocoImage("b.png", SIZE, counts={1: 7})
    CocoFile({1: mixed, 2: counted}, categories("a", "b"), {}, []).write(tmp_path / "a.json")
    assert list(read_coco(tmp_path / "a.json").images.values()) == [mixed, counted]


def test_ap_is_of_the_images_that_are_wholly_outlined():
    outlined = marked("outline", square(0)), image(square(0))
    boxed = marked("box", square(0)), image(square(5))
    assert score([outlined, boxed])["mAP"] == pytest.approx(1)
    assert np.isnan(resampled_scores([boxed])).all()


@pytest.mark.parametrize("kind", ["box", "point", "counts"])
def test_evaluate_prints_and_reports_on_every_kind_of_truth(tmp_path, kind):
    animals = [square(0), square(1), square(2)]
    truth = replace(image(), counts={0: 3}) if kind == "counts" else marked(kind, *animals)
    CocoFile({1: truth}, categories("a"), {}, []).write(tmp_path / "truth.json")
    write_image(tmp_path / "images/a.png", np.full((*SIZE, 3), 200, np.uint8))
    write_coco(tmp_path / "found.json", [("a.png", Instances.of(SIZE, [square(0), square(9)]))], ["a"])
    arguments = [str(tmp_path / "truth.json"), str(tmp_path / "found.json"), f"--report={tmp_path}/a.html"]
    done = CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "total count error 33.3% (2 found, 3 true)" in done.stdout
    if kind == "counts":
        assert "<td>a.png</td><td>3</td><td>2</td>" in page
    else:
        assert "F1 0.400" in done.stdout
        assert re.findall("<h3>(.*)</h3>", page) == ["Missed", "False"]
        assert page.count("<img") == 3
