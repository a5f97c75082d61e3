"""The warning about images of another magnification."""

import cv2
import numpy as np
import pytest
import torch
from conftest import DarkBlobs

from plankexp.data.images import write_image
from plankexp.data.images.looks import TrainingLooks
from plankexp.data.images.scans import Scan
from plankexp.inference.magnification import SizeVotes, size_votes, size_warnings
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance, Instances
from plankexp.models.store import ModelCard
from plankexp.naming.features import features_of
from plankexp.naming.fitting import Examples, Outlines, fit_namer
from plankexp.naming.views import Patch
from plankexp.naming.zooms import likeliest_zooms
from plankexp.predict import predict
from plankexp.tiling import Tiling


def ovals(axes):
    """A photo with a row of dark ovals, and their outlines."""
    pixels = np.full((140, 140 * len(axes), 3), 230, np.uint8)
    objects = []
    for number, own in enumerate(axes):
        mask = cv2.ellipse(np.zeros(pixels.shape[:2], np.uint8), ((140 * number + 70, 70), own, 0), 1, -1) > 0
        pixels[mask] = 20
        objects.append(Instance.trimmed(mask, score=0.9))
    return pixels, Instances.of(pixels.shape, objects)


def card():
    water = Scan.of(np.full((50, 50, 3), 230, np.uint8))
    familiar = TrainingLooks.of([water], {"a": [19, 20, 21]})
    return ModelCard.model_construct(
        tiling=Tiling(128, 60, 128), classes=["a"], familiar=familiar, um_per_px=2
    )


class Coarse(torch.nn.Module):
    """A stand-in for a backbone, whose features are a small copy of the view."""

    taps = (0, 1)
    width = 3
    mean = torch.zeros(1)

    def forward(self, pictures):
        return [torch.nn.functional.avg_pool2d(pictures, 8)] * 2


def mixed_sample(rng, count, zoom):
    """Small round animals and long ones twice as thick, so that thickness alone cannot tell the zoom."""
    sizes = zoom * rng.lognormal(0, 0.08, (count, 1)) * np.resize([(12, 10), (56, 20)], (count, 2))
    pixels, found = ovals([tuple(one) for one in sizes.tolist()])
    return Scan.of(pixels), found


@pytest.fixture(scope="module")
def named():
    network = DarkBlobs()
    network.backbone = Coarse()
    scan, found = mixed_sample(np.random.default_rng(0), 60, 1)
    features = features_of(network.backbone, [Patch.of(scan, item) for item in found])
    examples = Examples(features, np.arange(60) % 2, np.arange(60))
    namer, _ = fit_namer(examples, Outlines(np.zeros(0), np.zeros(0, bool)), 2)
    return Predictor(network, card(), namer)


@pytest.mark.parametrize("zoom", [0.6, 1, 2])
def test_the_namer_tells_the_zoom_of_taxa_of_several_sizes(named, zoom):
    scan, found = mixed_sample(np.random.default_rng(1), 16, zoom)
    features = features_of(named.network.backbone, [Patch.of(scan, item) for item in found])
    assert np.median(likeliest_zooms(named.namer, features)) == pytest.approx(zoom, rel=0.2)


@pytest.mark.parametrize(
    ("zoom", "um_per_px", "winner"), [(1, None, None), (2, None, "larger"), (0.6, 2, "smaller"), (2, 1, None)]
)
def test_another_scale_is_noticed_unless_it_is_known(named, zoom, um_per_px, winner):
    scan, found = mixed_sample(np.random.default_rng(1), 16, zoom)
    assert size_votes(named, scan, found, um_per_px).winner() == winner
    assert size_votes(named, scan, Instances(scan.size), um_per_px) == SizeVotes()


@pytest.mark.parametrize(("side", "winner"), [(20, None), (40, "larger"), (9, "smaller")])
def test_a_model_without_a_namer_goes_by_thickness(side, winner):
    pixels, found = ovals([(side, side)] * 6)
    assert size_votes(Predictor(DarkBlobs(), card()), Scan.of(pixels), found, None).winner() == winner


def test_chance_seldom_gives_a_warning():
    rng = np.random.default_rng(0)
    voters = rng.integers(0, 49, 2000)
    smaller, larger, _ = rng.multinomial(voters, [0.15, 0.35, 0.5]).T
    warnings = size_warnings(list(map(SizeVotes, smaller, larger, voters)))
    assert sum(map(bool, warnings)) < 10


def test_the_jobs_verdict_spares_an_image_that_clearly_differs():
    *sparse, usual = size_warnings([*[SizeVotes(0, 2, 2)] * 20, SizeVotes(0, 1, 10)])
    assert all("together, most objects are larger" in text for [text] in sparse)
    assert usual == ()


def test_an_image_in_which_hardly_anything_counts_is_named():
    named, spared = size_warnings([SizeVotes(outlined=40, counted=1), SizeVotes(outlined=40, counted=5)])
    assert "Hardly any of its 40" in named[0] and spared == ()


def test_predict_pools_images_that_hold_too_few_objects_each(tmp_path, monkeypatch):
    monkeypatch.setattr(Predictor, "load", lambda path: Predictor(DarkBlobs(), card()))
    (tmp_path / "model").write_text("weights")
    for number in range(4):
        write_image(tmp_path / f"photos/{number}.png", ovals([(40 + number, 40)] * 2)[0])
    alone = predict(tmp_path / "model", tmp_path / "photos/0.png", tmp_path / "one", um_per_px=2)
    together = predict(tmp_path / "model", tmp_path / "photos", tmp_path / "all", um_per_px=2)
    assert not alone.warnings
    assert (
        len(together.warnings) == 4 and "Check the magnification" in (tmp_path / "all/counts.csv").read_text()
    )
