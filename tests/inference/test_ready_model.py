"""The ready model, on drawn scenes whose outlines are known."""

import json

import cv2
import numpy as np
import pytest
from conftest import dense, stroke

from plankexp.data.images import write_image
from plankexp.data.images.scans import Scan
from plankexp.errors import InputError
from plankexp.inference.any_scale import outline_at_best_scale
from plankexp.inference.predictor import Predictor
from plankexp.inference.pyramid import confirmed_by_pieces
from plankexp.instances import Instance, Instances
from plankexp.predict import predict
from plankexp.ready import GENERAL_FILE, model_file
from plankexp.tiling import Tiling
from plankexp.train.composing import compose

SIZE = (240, 320)
MASKS = [
    stroke(SIZE, [(30, 40), (130, 110)], 11),
    stroke(SIZE, [(35, 115), (125, 35)], 11),  # it crosses the first
    stroke(SIZE, [(230, 60), (250, 70)], 30),
    stroke(SIZE, [(205 + step, 170 + step**2 // 200) for step in range(-50, 51, 5)], 13),
]


@pytest.fixture(scope="module")
def general():
    return Predictor.load("general", "cpu")


def scene(zoom=1, dark_field=False):
    passed = np.prod([1 - 0.5 * mask for mask in MASKS], axis=0)
    light = cv2.GaussianBlur(10 + 250 * (1 - passed) if dark_field else 210 * passed, (0, 0), 0.7)
    light += np.random.default_rng(0).normal(0, 1.5, SIZE)
    light = cv2.resize(light, None, fx=zoom, fy=zoom)
    return np.dstack([light.clip(0, 255).astype(np.uint8)] * 3)


def iou(item, mask, zoom=1):
    seen = dense(item, np.multiply(SIZE, zoom))[zoom // 2 :: zoom, zoom // 2 :: zoom]
    return (seen & mask).sum() / (seen | mask).sum()


@pytest.mark.parametrize(("zoom", "dark_field"), [(1, False), (1, True), (6, False)])
def test_it_outlines_each_particle_at_any_scale(general, zoom, dark_field):
    found = general(scene(zoom, dark_field))
    assert len(found) == len(MASKS)
    assert all(max(iou(item, mask, zoom) for item in found) > 0.7 for mask in MASKS)


def test_a_box_or_a_point_chooses_one_of_two_that_cross(general):
    boxes = [Instance.trimmed(mask).box for mask in MASKS[2:]]
    for outline, mask in zip(general.outline_boxes(scene(), boxes), MASKS[2:], strict=True):
        assert iou(outline, mask) > 0.8
    assert iou(general.outline_at(scene(), 45, 50), MASKS[0]) > 0.7
    assert iou(general.outline_at(scene(), 50, 102), MASKS[1]) > 0.7
    assert general.outline_boxes(scene(), []) == []
    with pytest.raises(InputError, match="outside the image"):
        general.outline_at(scene(), 320, 10)
    with pytest.raises(InputError, match="holds no pixel"):
        general.outline_boxes(scene(), [(400, 0, 420, 20)])


def test_empty_water_gives_nothing(general):
    water = np.random.default_rng(0).normal(200, 3, (*SIZE, 3)).astype(np.uint8)
    assert len(general(water)) == 0


def test_the_name_serves_predict_and_a_new_hint_reaches_the_result(tmp_path, stored):
    write_image(tmp_path / "scans/a.png", scene())
    assert predict("general", tmp_path / "scans", tmp_path / "out").counts == {"a.png": {"object": 4}}
    before = json.loads((tmp_path / "out/instances.json").read_bytes())["annotations"]
    predict("general", tmp_path / "scans", tmp_path / "out", animal_length=160)
    assert json.loads((tmp_path / "out/instances.json").read_bytes())["annotations"] != before
    trained = next((stored / "2").rglob("model.safetensors"))
    with pytest.raises(InputError, match="is for the ready model"):
        predict(trained, tmp_path / "scans", tmp_path / "other", animal_length=160)


def test_a_file_called_general_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert model_file("general") == GENERAL_FILE
    assert GENERAL_FILE.stat().st_size < 15e6
    (tmp_path / "general").touch()
    assert model_file("general").resolve() == (tmp_path / "general").resolve()


@pytest.mark.parametrize(("width", "tiles"), [(60, [2048]), (30, [2048, 1024]), (0, [2048, 1024, 512, 256])])
def test_the_scale_rises_until_the_objects_are_thick_enough(width, tiles):
    tried = []

    def outline(scan, tiling):
        tried.append(tiling.tile)
        return Instances.of(scan.size, [Instance(0, 0, np.ones((width, 300), bool))])

    outline_at_best_scale(Scan((4096, 8192), read=None), Tiling(256, 96, 256), outline, None)
    assert tried == tiles


@pytest.mark.parametrize(
    ("piece_score", "is_well", "kept"), [(0.9, False, 0), (0.55, False, 1), (0.55, True, 0)]
)
def test_a_large_object_must_consist_of_less_sure_pieces(piece_score, is_well, kept):
    mask = np.ones(SIZE, bool) if is_well else np.any(MASKS, axis=0)
    large = Instances.of(SIZE, [Instance.trimmed(mask, score=0.7)])
    pieces = Instances.of(SIZE, [Instance.trimmed(mask, score=piece_score) for mask in MASKS])
    assert len(confirmed_by_pieces(large, pieces)) == kept


@pytest.mark.parametrize(
    ("overrides", "start"),
    [
        ("", "general"),
        ("model.optim.lr=1e-3 trainer.max_steps=9", "general"),
        ("init=none", "none"),
        ("init=general model.looks=1", "general"),
        ("model.width=32", "none"),
        ("backbone.depth=4", "none"),
        ("backbone.pretrained=false", "none"),
        ("pretrain=mae", "none"),
        ("model=plankformer", "none"),
        ("preset=gpu", "none"),
        ("+experiment=comparison preset=laptop +row=seeded", "none"),
    ],
)
def test_only_the_laptops_own_network_starts_from_it(overrides, start):
    assert compose(overrides.split()).init == start
