"""The second, closer search: how it is joined to the first, and when a run switches it on."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import DarkBlobs

from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.splits import Photo
from plankexp.inference.predictor import Predictor
from plankexp.inference.second_search import both_searches, closer_tiling
from plankexp.instances import Instance, Instances
from plankexp.models.store import ModelCard
from plankexp.runs.scoring import choose_threshold
from plankexp.tiling import Tiling

SIZE = (100, 200)


def bar(x, width, score, y=10):
    return Instance(x, y, np.ones((10, width), bool), score)


def joined(first, second):
    found = both_searches(Instances.of(SIZE, first), Instances.of(SIZE, second))
    return [(item.x, item.mask.shape[1], round(item.score, 3)) for item in found]


def test_an_animal_of_both_searches_is_one_with_the_first_outline_and_the_mean_score():
    assert joined([bar(10, 40, 0.7)], [bar(12, 40, 0.9)]) == [(10, 40, 0.8)]


def test_what_one_search_found_is_kept_with_less_trust():
    assert joined([bar(10, 40, 0.8)], [bar(100, 40, 1.0)]) == [(100, 40, 0.75), (10, 40, 0.6)]
    assert joined([], []) == []


def test_the_second_search_adds_no_pieces_of_an_animal_but_adds_one_that_crosses_it():
    pieces = [bar(10, 8, 0.9), bar(30, 25, 0.9)]
    crossing = Instance(20, 0, np.ones((60, 6), bool), 0.8)
    assert joined([bar(10, 60, 1.0)], [*pieces, crossing]) == [(10, 60, 0.75), (20, 6, 0.6)]


@pytest.mark.parametrize("tile", [2, 3, 16, 255, 716])
def test_closer_tiles_still_advance(tile):
    closer = closer_tiling(Tiling(tile, (tile + 1) // 2, 256))
    assert closer.overlap < closer.tile <= tile


class Confident:
    """A stand-in for a namer."""

    def named(self, found, features):
        return [Instance(item.x, item.y, item.mask, 0.95) for item in found]


class Shortsighted(DarkBlobs):
    """It misses what is under 11 pixels wide in its input."""

    backbone = None

    def detect(self, images):
        for found in super().detect(images):
            is_wide = (found.logits > 0).any(1).sum(1) > 5
            yield found._replace(**{name: getattr(found, name)[is_wide] for name in found._fields[:4]})


@pytest.mark.parametrize(("small_side", "searches_twice"), [(10, True), (4, False), (16, False)])
def test_a_run_searches_twice_only_if_that_validates_better(
    small_side, searches_twice, tmp_path, monkeypatch
):
    monkeypatch.setattr("plankexp.inference.predictor.features_of", lambda *_: None)
    sides = {10: 20, 44: small_side}
    animals = Instances.of(
        (64, 64), [Instance(x, x, np.ones((side, side), bool)) for x, side in sides.items()]
    )
    is_dark = animals[0].within((0, 0, 64, 64)) | animals[1].within((0, 0, 64, 64))
    pixels = np.where(is_dark[..., None], [20] * 3, 235).astype(np.uint8)
    photos = [Photo(pixels, CocoImage.of("a.png", animals))]
    card = ModelCard.model_construct(tiling=Tiling(64, 28, 64), classes=["a"], threshold=0.6)
    predictor = Predictor(Shortsighted(), card, Confident())
    dataset = SimpleNamespace(validation=photos, categories={"val": [{"name": "a"}]})

    scores = choose_threshold(predictor, SimpleNamespace(dataset=dataset), photos, tmp_path).scores
    assert predictor.card.searches_twice == searches_twice
    assert len(predictor(pixels)) == scores["predicted_count"] == (1 if small_side == 4 else 2)
