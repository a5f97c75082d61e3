"""The namer's views, ranges and fit, and what prediction does with them."""

import numpy as np
import pytest
import torch
from conftest import DarkBlobs, stroke
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy.spatial.distance import mahalanobis

from plankexp.data.cutouts import Individual
from plankexp.data.images.looks import TrainingLooks
from plankexp.data.images.scans import Scan
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.inference.predictor import Predictor
from plankexp.inference.pyramid import large_objects, with_large
from plankexp.instances import DEBRIS, UNKNOWN, Instance, Instances, shared_area
from plankexp.models.segmenter import Detections
from plankexp.models.store import ModelCard
from plankexp.naming.fitting import DEBRIS_LABEL, Examples, Outlines, fit_namer
from plankexp.naming.ranges import COLUMNS, LEAST_SPREAD, Ranges
from plankexp.naming.views import MEASURES, Patch, view_of
from plankexp.pci.augment import Augmenter
from plankexp.pci.bending import bent, bent_copies
from plankexp.tiling import Tiling
from plankexp.train import compose

FEATURES = 14 + len(MEASURES)
NO_OUTLINES = Outlines(np.zeros(0), np.zeros(0, bool))


def tadpole(zoom=1):
    size = (90 * zoom, 90 * zoom)
    mask = stroke(size, np.array([(25, 30), (50, 42), (70, 62)]) * zoom, 4 * zoom)
    mask |= stroke(size, np.array([(25, 30), (26, 31)]) * zoom, 16 * zoom)
    return np.where(mask[..., None], [60, 80, 70], 200).astype(np.uint8), mask


def view(pixels, mask, zoom=1):
    return view_of(Patch.of(Scan.of(np.ascontiguousarray(pixels)), Instance.trimmed(mask), zoom))


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels, mask: (np.rot90(pixels), np.rot90(mask)),
        lambda pixels, mask: (pixels[::-1], mask[::-1]),
        lambda pixels, mask: ((pixels * [0.6, 0.55, 0.45]).astype(np.uint8), mask),
        lambda *_: (*tadpole(2), 2),
    ],
    ids=["turned", "mirrored", "dim and warm", "magnified and calibrated"],
)
def test_a_view_does_not_depend_on_the_pose_the_lamp_or_a_known_magnification(change):
    first, second = view(*tadpole()), view(*change(*tadpole()))
    assert np.abs(first.picture - second.picture).mean() < 0.01 < np.abs(first.picture - 0.5).mean()
    assert second.measures[COLUMNS] == pytest.approx(first.measures[COLUMNS], abs=0.13)


def test_a_piece_of_a_body_is_attached_and_a_whole_one_is_not():
    pixels, mask = tadpole()
    piece = mask & stroke(mask.shape, [(48, 41), (52, 44)], 9)
    whole, part = (view(pixels, one).measures[MEASURES.index("attachment")] for one in (mask, piece))
    assert whole == 0 and part > 0.3


def test_range_distances_are_mahalanobis_to_the_nearest_taxon():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(40, FEATURES)), np.arange(40) % 2
    least = np.diag(np.square(list(LEAST_SPREAD.values())))
    groups = [features[labels == label][:, COLUMNS] for label in (0, 1)]
    expected = [
        min(mahalanobis(row, own.mean(0), np.linalg.inv(np.cov(own.T) + least)) for own in groups)
        for row in features[:, COLUMNS]
    ]
    assert Ranges.of(features, labels).distances(features) == pytest.approx(expected, rel=1e-4)


def clouds(rng, count):
    """Two taxa that overlap, and debris that lies apart."""
    labels = rng.choice([0, 1, DEBRIS_LABEL], count)
    features = rng.normal(0, 0.1, (count, FEATURES)).astype(np.float32)
    features[labels == 1, :2] += 0.12
    features[labels == DEBRIS_LABEL, 2:] += 0.25
    return features, labels


@pytest.fixture(scope="module")
def namer():
    features, labels = clouds(np.random.default_rng(0), 600)
    return fit_namer(Examples(features, labels, np.arange(600)), NO_OUTLINES, 2)[0]


def test_the_confidence_in_a_taxon_is_how_often_it_is_right(namer):
    features, labels = clouds(np.random.default_rng(1), 3000)
    taxa = namer.chances(features[labels >= 0], np.full((labels >= 0).sum(), 0.9)).taxa
    accuracy = np.mean(taxa.argmax(1) == labels[labels >= 0])
    assert 0.72 < accuracy < 0.83  # the best possible is 0.80
    assert taxa.max(1).mean() == pytest.approx(accuracy, abs=0.05)


def test_it_answers_a_taxon_debris_or_unknown(namer):
    features = np.zeros((4, FEATURES), np.float32)
    features[1, 2:] = 0.25
    features[2] = -3
    dot = np.ones((2, 2), bool)
    found = [Instance(0, 0, dot, score) for score in (0.95, 0.95, 0.95, 0.1)]
    animal, debris, stranger, badly_outlined = namer.named(found, features)
    assert animal.score > 0.85 and max(debris.score, stranger.score, badly_outlined.score) < 0.15
    assert (debris.verdict[0], stranger.verdict[0]) == (DEBRIS, UNKNOWN)


def test_views_of_one_object_never_vouch_for_each_other():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, FEATURES)).astype(np.float32).repeat(8, axis=0)
    labels = rng.choice([0, 1], 60).repeat(8)  # nothing can be learnt
    fitted, _ = fit_namer(Examples(features, labels, np.arange(60).repeat(8)), NO_OUTLINES, 2)
    others = rng.normal(size=(200, FEATURES)).astype(np.float32)
    assert fitted.chances(others, np.ones(200)).taxa.max(1).mean() < 0.65


def test_a_namer_that_does_not_fit_its_file_is_refused(stored, tmp_path):
    source = stored / "3/run/model.safetensors"
    assert Predictor.load(source).namer
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    tensors = load_file(source)
    for damaged in ({"namer.mean": torch.zeros(3)}, {"namer.extra": torch.zeros(3)}):
        save_file(tensors | damaged, tmp_path / "model", metadata)
        with pytest.raises(InputError, match="damaged"):
            Predictor.load(tmp_path / "model")


def predictor_of(network):
    settings = compose(["preset=smoke"])
    parts = {name: getattr(settings, name) for name in ("backbone", "resnet", "model")}
    return Predictor(network, ModelCard(**parts, classes=["a"], tiling=Tiling(64, 24, 64)))


def test_an_animal_of_many_tiles_is_found_on_a_reduced_copy():
    mask = stroke((700, 700), [(100, 150), (550, 500)], 120)
    scan = Scan.of(np.where(mask[..., None], [20] * 3, 230).astype(np.uint8))
    predictor = predictor_of(DarkBlobs())
    levels = list(large_objects(scan, predictor.card.tiling, predictor.outline))
    [whole] = levels[1]
    assert shared_area(whole, Instance.trimmed(mask)) > 0.92 * max(whole.area, mask.sum())


@pytest.mark.parametrize(
    ("large_score", "piece_score", "kept"),
    [(0.9, 0.8, [0.9, 0.7]), (0.1, 0.2, [0.7, 0.1]), (0.1, 0.8, [0.8, 0.8, 0.7])],
    ids=["a jelly", "an unknown giant", "a clump of small animals"],
)
def test_a_large_object_takes_its_pieces_place_unless_they_are_animals(large_score, piece_score, kept):
    small = np.ones((10, 10), bool)
    pieces = [Instance(20, 20, small, piece_score), Instance(60, 60, small, piece_score)]
    found = Instances.of((200, 200), [*pieces, Instance(150, 150, small, 0.7)])
    large = Instances.of((200, 200), [Instance(0, 0, np.ones((100, 100), bool), large_score)])
    assert [item.score for item in with_large(found, large)] == kept


@pytest.mark.parametrize(("cell_score", "count"), [(0.9, 3), (0.55, 1)], ids=["a chain", "one long animal"])
def test_cells_that_make_up_a_large_object_stay_if_they_are_as_likely(cell_score, count):
    cells = [Instance(x, 50, np.ones((8, 60), bool), cell_score) for x in (0, 60, 120)]
    chain = Instance(0, 50, np.ones((8, 180), bool), 0.92)
    assert len(with_large(Instances.of((200, 200), cells), Instances.of((200, 200), [chain]))) == count


class PaddingEdge(torch.nn.Linear):
    """Sees the padding right of column 40 as an object, and a true animal at that edge."""

    def detect(self, images):
        logits = -torch.ones(2, 64, 64)
        logits[0, :, 39:] = 1
        logits[1, 10:20, 30:40] = 1
        ones = torch.ones(2)
        return [Detections(logits, ones, torch.zeros(2).long(), ones)]


def test_the_padding_of_a_small_photo_gives_no_phantom():
    found = predictor_of(PaddingEdge(1, 1))(np.zeros((64, 40, 3), np.uint8))
    assert [item.box for item in found] == [(30, 10, 40, 20)]


def rod(points):
    mask = stroke((80, 120), points, 7)
    return Individual(np.where(mask[..., None], [50] * 3, 200).astype(np.uint8), mask, Taxon("rod"))


@pytest.mark.parametrize("turns", [(1.5, 1.5), (-1.2, 1.7), (0.3, -0.3)])
def test_bending_keeps_an_animals_size_and_its_mask_on_its_pixels(turns):
    straight = rod([(15, 25), (105, 55)])
    curved = bent(straight, *turns)
    assert curved.mask.sum() == pytest.approx(straight.mask.sum(), rel=0.04)
    assert np.mean((curved.pixels[..., 0] < 125) == curved.mask) > 0.995
    assert curved.length < straight.length * (0.95 if abs(turns[0]) > 1 else 1.02)


def test_only_a_taxon_that_is_seen_curved_is_bent():
    straight, curved = rod([(15, 25), (105, 55)]), rod([(15, 20), (45, 50), (75, 50), (105, 20)])
    copies = bent_copies([straight, straight, straight, curved], [0, 0, 1, 1])
    assert {label for _, label in copies} == {1}


def test_augmentation_follows_the_seed_and_stays_in_range():
    augment = Augmenter(compose(["preset=smoke"]).pci.augment)
    images = torch.rand(16, 3, 32, 32)
    results = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(augment(images.clone()))
    assert results[0].equal(results[1]) and not results[0].equal(results[2])
    assert 0 <= results[0].min() < results[0].max() <= 1


@pytest.mark.parametrize(
    "entry",
    [
        {"_target_": "os.system"},
        {"_target_": "kornia.augmentation.RandomMosaic"},
        {"_target_": "kornia.augmentation.RandomGaussianNoise", "loudness": 3},
    ],
)
def test_an_augmentation_that_cannot_serve_is_named(entry):
    with pytest.raises(InputError, match=entry["_target_"]):
        Augmenter([entry])


def water(colour, noise=1):
    grain = np.random.default_rng(0).normal(0, noise, (300, 400, 1))
    return Scan.of((grain + colour).clip(0, 255).astype(np.uint8))


@pytest.fixture
def familiar():
    return TrainingLooks.of([water([200, 190, 180]), water([170, 165, 150])], {"a": [19, 20, 21]})


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        (water([185, 175, 165]), []),
        (water([50, 48, 45]), ["darker"]),
        (water([140, 190, 180]), ["colour"]),
        (water([185, 175, 165], 12), ["noisier"]),
    ],
)
def test_an_image_of_another_look_is_named(familiar, scan, words):
    warnings = familiar.look_warnings(scan)
    assert len(warnings) == len(words) and all(word in line for word, line in zip(words, warnings))
