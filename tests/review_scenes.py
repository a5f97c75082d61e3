"""A job of painted discs, rods, rings and crosses, with a tiny model whose weights are random."""

from dataclasses import replace

import cv2
import numpy as np
from review_jobs import job_of

from plankexp.data.images import write_image
from plankexp.data.images.scans import Scan
from plankexp.geometry import slices
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance
from plankexp.models.store import ModelCard, build_segmenter, save_model
from plankexp.naming.features import features_of
from plankexp.naming.fitting import Examples, Outlines, fit_namer
from plankexp.naming.views import Patch
from plankexp.review.decisions import Labelled, Naming
from plankexp.review.job import Guess, Location
from plankexp.tiling import Tiling
from plankexp.train import compose

KINDS = ("disc", "rod", "ring", "cross")  # each has a row of every photo
CELL = 50  # pixels
PER_ROW = 8
SIZE = (len(KINDS) * CELL, PER_ROW * CELL)
SHADES = {"disc": (40, 110, 40), "rod": (130, 90, 30), "ring": (20, 20, 20), "cross": (150, 150, 190)}


def kind_of(outline):
    return KINDS[int(outline.centre[1]) // CELL]


def painted_photo(seed):
    """The pixels, and each object with a segmenter's score."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(220, 2, (*SIZE, 3)).astype(np.uint8)
    objects = []
    for row, kind in enumerate(KINDS):
        for column in range(PER_ROW):
            item = Instance.trimmed(_shape(kind, rng), column * CELL, row * CELL, rng.uniform(0.7, 0.85))
            pixels[slices(item.box)][item.mask] = SHADES[kind] + rng.integers(-8, 8, 3)
            objects.append(item)
    return pixels, objects


def _shape(kind, rng):
    canvas = np.zeros((CELL, CELL), np.uint8)
    centre = (CELL // 2, CELL // 2)
    radius = int(rng.integers(11, 14))
    angle = rng.uniform(0, 180)
    if kind in ("disc", "ring"):
        cv2.circle(canvas, centre, radius, 1, -1 if kind == "disc" else 2)
    else:
        for turn in (0, 90) if kind == "cross" else (0,):
            cv2.ellipse(canvas, centre, (radius + 4, 3), angle + turn, 0, 360, 1, -1)
    return canvas > 0


def tiny_model(folder, classes, taught=(), any_scale=False):
    """With `taught`, it has a namer that knows those kinds as its classes."""
    settings = compose(["preset=smoke"])
    parts = {name: getattr(settings, name) for name in ("backbone", "resnet", "model")}
    card = ModelCard(**parts, classes=classes, tiling=Tiling(64, 16, 64), any_scale=any_scale)
    network = build_segmenter(card).eval()
    arrays = None
    if taught:
        rows = []
        for seed in (100, 101):
            pixels, objects = painted_photo(seed)
            rows.append(_features(network, Scan.of(pixels), objects[: len(taught) * PER_ROW]))
        labels = np.tile(np.repeat(np.arange(len(taught)), PER_ROW), len(rows))
        examples = Examples(np.concatenate(rows), labels, np.arange(len(labels)))
        arrays = fit_namer(examples, Outlines(np.zeros(0), np.zeros(0, bool)), len(taught))[0].arrays()
    save_model(folder / "model.safetensors", network, card, arrays)
    return Predictor.load(folder / "model.safetensors")


def painted_job(folder, predictor, photos=3, um_per_px=None):
    """The outlines are the true ones. Only the names and the scores come from `predictor`."""
    found = {}
    for seed in range(photos):
        pixels, objects = painted_photo(seed)
        write_image(folder / f"{seed}.png", pixels)
        found[f"{seed}.png"] = _named(predictor, Scan.of(pixels), objects)
    return job_of(folder, found, predictor.card.classes, um_per_px, size=SIZE)


def predicted_again(job, predictor, path=None):
    """A job that had no namer, as `predictor` names its objects."""
    guesses = {}
    for photo in job.photos:
        with job.open(photo) as scan:
            named = _named(predictor, scan, [one.instance() for one in photo.found])
        guesses |= dict(zip(photo.found_by_id, map(Guess.of, named)))
    again = job.renamed(job.model_source, tuple(predictor.card.taxa), predictor.card.threshold, guesses)
    return replace(again, before_learning=None, model=Location.of(path or job.model_source, job.folder))


def decided(job, kind, label, count):
    outlines = [one.outline for photo in job.photos for one in photo.found if kind_of(one.outline) == kind]
    return Naming(tuple(Labelled(outline, label) for outline in outlines[:count]))


def _features(network, scan, objects):
    return features_of(network.backbone, [Patch.of(scan, item) for item in objects])


def _named(predictor, scan, objects):
    if not predictor.namer:
        return objects
    return predictor.namer.named(objects, _features(predictor.network, scan, objects))
