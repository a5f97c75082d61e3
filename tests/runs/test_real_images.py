"""Learning from real training images: unlabelled scans, boxes and points, beside the crops."""

import json
import shutil

import cv2
import numpy as np
import pytest
from benchmarks.field_sets import write_crops
from benchmarks.field_snow import snow_in
from benchmarks.thresholding import tuned_scores

from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import Annotation, CocoImage
from plankexp.data.annotations.marks import BOX, box_mask
from plankexp.data.annotations.splits import Photo, photos_of
from plankexp.data.annotations.truth import read_truth
from plankexp.data.dataset import load_dataset
from plankexp.data.images import read_image, write_image
from plankexp.data.images.scans import Scan
from plankexp.data.scenes import Scene, choose_scenes
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance
from plankexp.naming.fitting import DEBRIS_LABEL, SOME_TAXON
from plankexp.naming.ranges import Ranges
from plankexp.naming.views import Patch, view_of
from plankexp.runs.job import run_job
from plankexp.runs.mining import mine
from plankexp.runs.sightings import UNSURE, Sighting, Surveyed, label_by_ranges
from plankexp.runs.training_data import TrainingData
from plankexp.tasks.segmentation import SegmentationTask
from plankexp.tiling import Tiling
from plankexp.train import compose

SIZE, WATER = (120, 160), 210
CENTRES = [(30, 30), (80, 35), (125, 80)]
SPECK = (40, 90)


def oval(centre, axes=(26, 14)):
    return Instance.trimmed(cv2.ellipse(np.zeros(SIZE, np.uint8), (centre, axes, 30), 1, -1) > 0, score=0.9)


def photo(number=0):
    """Three dark ovals and a pale speck."""
    image = np.random.default_rng(number).normal(WATER, 1, (*SIZE, 1)).astype(np.uint8).repeat(3, 2)
    for item, shade in [*((oval(centre), 70) for centre in CENTRES), (oval(SPECK, (7, 7)), 170)]:
        image[item.within((0, 0, SIZE[1], SIZE[0]))] = shade
    return image


def write_marks(root, kind, split="train", numbers=(0, 1), names=("oval",) * 3):
    rows = ["image,x,y,taxon"]
    boxes = []
    for number in numbers:
        write_image(root / f"images/{number}.png", photo(number))
        for centre, name in zip(CENTRES, names):
            rows.append(f"{number}.png,{centre[0]},{centre[1]},{name}")
            item = oval(centre)
            boxes.append(
                {"image_id": number, "category_id": name, "bbox": [item.x, item.y, *item.mask.shape[::-1]]}
            )
    if kind == "point":
        (root / f"{split}.csv").write_text("\n".join(rows))
        return root
    coco = {
        "images": [
            {"id": one, "file_name": f"{one}.png", "height": SIZE[0], "width": SIZE[1]} for one in numbers
        ],
        "categories": [{"id": name, "name": name} for name in dict.fromkeys(names)],
        "annotations": [{"id": index, **box} for index, box in enumerate(boxes)],
    }
    (root / f"{split}.json").write_text(json.dumps(coco))
    return root


def materials_of(root, *given):
    return TrainingData.gather(compose(["preset=smoke", f"data.root={root}", *given]))


@pytest.mark.parametrize("kind", ["box", "point"])
def test_marks_alone_give_outlined_individuals_and_backgrounds_with_their_debris(tmp_path, kind):
    dataset = materials_of(write_marks(tmp_path, kind)).dataset
    areas = [one.mask.sum() for one in dataset.individuals]
    assert areas == pytest.approx(
        [oval(CENTRES[0]).area] * 3, rel=0.2
    )  # a filled box would be 1.5 times that
    [background] = dataset.backgrounds
    assert background.min() == background[SPECK[1], SPECK[0], 0] == 170


def test_debris_and_unknown_marks_are_no_taxa(tmp_path):
    training_data = materials_of(write_marks(tmp_path, "box", names=("oval", "detritus", "unknown")))
    assert training_data.classes == ["oval"] and len(training_data.dataset.distractors) == 1
    [scene] = training_data.scenes
    assert [entry.crowd for entry in scene.truth.annotations] == [False, True]


def test_crops_backgrounds_and_annotated_photos_train_together(lake):
    before = materials_of(lake)
    after = materials_of(write_marks(lake, "box"))
    assert after.classes == sorted([*before.classes, "oval"])
    assert len(after.dataset.individuals) == len(before.dataset.individuals) + 6
    assert len(after.dataset.backgrounds) == len(before.dataset.backgrounds) + 2


def test_a_photo_with_a_hand_count_is_no_empty_background(lake):
    before = len(load_dataset(lake).backgrounds)
    write_image(lake / "images/0.png", photo())
    (lake / "train.csv").write_text("image,count\n0.png,3\n")
    dataset = load_dataset(lake, naming=True)
    assert len(dataset.backgrounds) == before and [one.source.name for one in dataset.scans] == ["0.png"]


def test_what_prepare_made_from_a_validation_photo_is_left_out_and_named(lake):
    before = len(load_dataset(lake).backgrounds)
    (lake / "prepared.jsonl").touch()
    for number, name in enumerate(["scans/val_x0_y9.png", "backgrounds/val_x0_y9.png", "scans/other.png"]):
        write_image(lake / name, photo(number))
    write_image(lake / "images/unlisted.png", photo(5))
    dataset = load_dataset(lake, naming=True)
    assert [one.source.name for one in dataset.scans] == ["other.png"] and len(dataset.backgrounds) == before
    assert set(dataset.left_out) == {
        "scans/val_x0_y9.png",
        "backgrounds/val_x0_y9.png",
        "images/unlisted.png",
    }


def test_doubtful_cuts_teach_the_namer_unless_their_label_is_in_doubt(lake):
    before = materials_of(lake)
    for number, folder in enumerate(["rare", "detritus", "_unsure_label/guessed"]):
        write_image(lake / f"doubtful/{folder}/0.png", photo(number))
    after = materials_of(lake)
    assert (
        after.classes == sorted([*before.classes, "rare"])
        and materials_of(lake, "naming=false").classes == before.classes
    )
    assert len(after.named_crops()) == len(before.named_crops()) + 2
    assert [one.label for one in after.named_crops()][-1] == DEBRIS_LABEL


def test_touching_groups_that_a_setting_drops_are_named(lake):
    shutil.move(lake / "val.json", lake / "train.json")
    assert not materials_of(lake).left_out_by_settings()
    assert "pci.groups" in str(materials_of(lake, "pci.per_class=1").left_out_by_settings())


def test_the_pieces_of_a_large_photo_keep_each_mark_once():
    rng = np.random.default_rng(0)
    size = (500, 700)
    corners = rng.integers(0, 480, (60, 2))
    marks = [Annotation(box_mask(x, y, x + 9, y + 9, size), kind=BOX) for x, y in corners.tolist()]
    image = np.zeros((*size, 3), np.uint8)
    for x, y in corners:
        image[y : y + 9, x : x + 9] = 255
    scenes = list(choose_scenes([Photo(image, CocoImage("", size, marks))], [], Tiling(32, 8, 32), 10**6))
    assert len(scenes) > 9 and sum(scene.pixels.size for scene in scenes) == image.size
    kept = [(scene, item) for scene in scenes for item in scene.truth.instances()]
    assert 54 <= len(kept) <= 60
    assert all(scene.pixels[item.y, item.x].all() for scene, item in kept)


def test_a_search_that_leaves_scans_out_says_how_much_it_covers(capsys):
    scans = [Photo(np.zeros((32, 32, 3), np.uint8), CocoImage("", (32, 32), []))] * 8
    assert len(list(choose_scenes([], scans, Tiling(32, 8, 32), 8))) == 8
    assert not capsys.readouterr().err
    assert len(list(choose_scenes([], scans, Tiling(32, 8, 32), 2))) == 2
    assert "25% of the unlabelled scans" in capsys.readouterr().err


def sighting(image, item):
    patch = Patch.of(Scan.of(image), item)
    return Sighting(item, patch, view_of(patch).measures)


def surveyed_scan(truth=None):
    image = photo()
    items = [oval(CENTRES[0]), oval(CENTRES[1]), oval(SPECK, (7, 7))]
    return Surveyed(Scene(image, truth), [sighting(image, item) for item in items])


def test_in_a_scan_only_what_is_unlike_every_crop_is_debris(capsys):
    crops = np.stack([sighting(photo(number), oval(CENTRES[2])).features for number in range(5)])
    scan = surveyed_scan()
    label_by_ranges([scan], Ranges.of(crops, np.zeros(5)), 0.5)
    assert [one.label for one in scan.sightings] == [SOME_TAXON, SOME_TAXON, DEBRIS_LABEL]

    scan = surveyed_scan()
    label_by_ranges([scan], Ranges.of(crops + 2, np.zeros(5)), 0.5)  # crops from another magnification
    assert {one.label for one in scan.sightings} == {UNSURE} and "magnification" in capsys.readouterr().err


def test_a_box_takes_the_models_outline_and_one_without_is_painted_out():
    marks = [Annotation(box_mask(*oval(centre).box, SIZE), kind=BOX) for centre in CENTRES]
    scan = surveyed_scan(CocoImage("", SIZE, marks))
    for index, one in enumerate(scan.sightings[:2]):
        one.label, one.true_index, one.on_animal = 0, index, True
    scan.sightings[2].label = DEBRIS_LABEL
    mined = mine([scan], None, 40, 26)
    [labelled] = mined.photos
    assert [rle.area(one.mask) for one in labelled.truth.annotations] == [oval(at).area for at in CENTRES[:2]]
    assert [labelled.read()[y, x, 0] < 100 for x, y in CENTRES] == [True, True, False]
    whole, hard_window = mined.backgrounds
    assert whole.min() == 170 and hard_window.shape == (48, 48, 3) and hard_window[24, 24, 0] == 170


def test_two_rounds_resume_to_the_same_model_and_validate_on_points(tmp_path, monkeypatch):
    root = write_marks(write_marks(tmp_path / "lake", "box"), "point", "val", [2])
    write_image(root / "scans/unlabelled.png", photo(3))
    given = [
        "preset=smoke",
        "wandb.mode=disabled",
        f"data.root={root}",
        "trainer.max_steps=6",
        "validations=1",
    ]
    whole = run_job(compose([*given, f"out={tmp_path / 'whole'}"]))
    step = SegmentationTask.training_step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            SegmentationTask,
            "training_step",
            lambda task, batch: step(task, batch) * (1 // (task.global_step < 3)),
        )
        run_job(compose([*given, f"out={tmp_path / 'broken'}"]))
    (tmp_path / "broken/checkpoints/mine.ckpt").write_text("a copy")
    broken = run_job(compose([*given, f"out={tmp_path / 'broken'}"]))

    assert (whole / "model.safetensors").read_bytes() == (broken / "model.safetensors").read_bytes()
    assert [path.name for path in broken.glob("checkpoints/*")] == ["mine.ckpt"]
    assert json.loads((whole / "effort.json").read_text())["steps"] == 6
    validation = json.loads((whole / "validation.json").read_text())
    assert validation["true_count"] == 3 and validation["mAP"] is None and validation["f1"] is not None
    assert Predictor.load(whole / "model.safetensors").namer


def test_a_run_scored_only_on_pcis_claims_no_count_error(lake, tmp_path, capsys):
    for name in ("val.json", "test.json"):
        (lake / name).unlink()
    run = run_job(
        compose(["preset=smoke", "wandb.mode=disabled", f"data.root={lake}", f"out={tmp_path / 'run'}"])
    )
    validation = json.loads((run / "validation.json").read_text())
    assert validation["count_error"] is validation["total_count_error"] is validation["f1"] is None
    assert "count_error" not in (run / "history.jsonl").read_text()
    for text in (capsys.readouterr().err, (run / "report.html").read_text()):
        assert "count error on real images is not known" in text and "plankexp evaluate" in text


def test_the_field_benchmark_takes_what_has_no_box_for_snow():
    scene = np.zeros((*SIZE, 3), np.uint8)
    scene[10:31, 10:30] = 200  # an animal, whose last row lies outside its box
    scene[60:70, 100:110] = 90  # a flake in two parts
    scene[60:70, 115:120] = 90
    truth = CocoImage("", SIZE, [Annotation(box_mask(10, 10, 30, 30, SIZE), 0, kind=BOX)])
    assert [flake.box for flake in snow_in(scene, truth)] == [(100, 60, 120, 70)]


def test_the_field_benchmark_cuts_crops_and_tunes_its_baseline_to_drop_the_speck(tmp_path):
    root = write_marks(write_marks(tmp_path, "box"), "box", "test", [2])
    write_crops(root, tmp_path / "my-crops")
    crops = [read_image(path) for path in tmp_path.glob("my-crops/oval/*")]
    assert len(crops) == 6 and all(crop[0, 0, 0] > 200 and crop.min() == 70 for crop in crops)
    train, test = read_truth(root / "train.json"), read_truth(root / "test.json")
    scores = tuned_scores(photos_of(train), photos_of(test), test.categories, ["oval"])
    assert scores["f1"] == 1 and scores["predicted_count"] == 3
