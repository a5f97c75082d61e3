"""What a segmenter finds in the real training images, sorted into animals, debris and the unsure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from plankexp._utils import hardware
from plankexp._utils.progress import console, track
from plankexp._utils.threads import in_threads
from plankexp._utils.typing import Array
from plankexp.data.annotations.coco import CocoImage
from plankexp.data.images.scans import Scan
from plankexp.data.scenes import Scene
from plankexp.evaluation.pairing import pair_objects
from plankexp.geometry import touches_border
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance, Instances, shared_areas
from plankexp.naming.features import features_of
from plankexp.naming.fitting import DEBRIS_LABEL, SOME_TAXON
from plankexp.naming.ranges import Ranges
from plankexp.naming.views import Patch

UNSURE = -3  # a label besides those of `naming.fitting`
NOTICED_FROM = 0.15  # the segmenter's score
ON_ANIMAL_FROM = 0.3  # share of an object that lies on a true animal
LIKE_WITHIN = 2.0  # standard deviations from the nearest taxon's range
UNLIKE_BEYOND = 3.0
CUT_OFF_UNLIKE_BEYOND = 3.9  # an animal that the border cuts looks smaller than it is
FEWEST_ALIKE = 0.03  # of the scans' objects; with fewer, the crops do not stand for the scans' animals

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Sighting:
    item: Instance  # with the segmenter's score
    patch: Patch
    features: Array
    label: int = UNSURE
    true_index: int | None = None  # of the annotation that it is paired with
    on_animal: bool = False  # whether it lies on a true animal, paired or not


@dataclass
class Surveyed:
    scene: Scene
    sightings: list[Sighting]


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], title: str) -> list[Result]:
    with hardware.core_each() as threads:
        results = in_threads(work, items, threads, chunk=1)
        return [result for result, _ in zip(results, track(items, title), strict=True)]


def survey(predictor: Predictor, scenes: Sequence[Scene], title: str) -> list[Surveyed]:
    """Where a scene has a truth, that labels its objects."""

    def look(scene: Scene) -> Surveyed:
        scan = Scan.of(scene.pixels)
        found = predictor.outline(scan).above(NOTICED_FROM)
        patches = [Patch.of(scan, item) for item in found]
        features = features_of(predictor.network.backbone, patches)
        sightings = list(map(Sighting, found, patches, features))
        if scene.truth:
            _label_by_truth(sightings, found, scene.truth)
        return Surveyed(scene, sightings)

    return on_all_cores(look, scenes, title)


def _label_by_truth(sightings: Sequence[Sighting], found: Instances, truth: CocoImage) -> None:
    marks = [*truth.instances(), *truth.instances(crowd=True)]
    for (mark_index, index), shared in shared_areas(marks, found.objects).items():
        if shared >= ON_ANIMAL_FROM * min(marks[mark_index].area, found[index].area):
            sightings[index].on_animal = True
    for sighting in sightings:
        sighting.label = UNSURE if sighting.on_animal else DEBRIS_LABEL
    for true_index, index in pair_objects(truth, CocoImage.of("", found), 0):
        sightings[index].label = truth.annotations[true_index].label
        sightings[index].true_index = true_index
        sightings[index].on_animal = True


def label_by_ranges(surveyed: Sequence[Surveyed], ranges: Ranges, sure_from: float) -> None:
    """Label what no truth has. An object far from every taxon's size, contrast and tint is no animal.

    One near a taxon is an animal if the segmenter scores it at least `sure_from`. Pose plays no part, so
    a curled animal is not taken for debris because the crops happened to show straight ones.
    """
    unlabelled = [(one, each.scene) for each in surveyed for one in each.sightings if one.label == UNSURE]
    if not unlabelled:
        return
    distances = ranges.distances(np.stack([one.features for one, _ in unlabelled]))
    in_scans = distances[[scene.truth is None for _, scene in unlabelled]]
    scans_are_alike = not len(in_scans) or np.mean(in_scans < UNLIKE_BEYOND) >= FEWEST_ALIKE
    if not scans_are_alike:
        console.print(
            "Warning: hardly anything in scans/ has the size and contrast of the crops, so no debris is "
            "learnt from them. Check that crops and scans have one magnification."
        )
    for (sighting, scene), distance in zip(unlabelled, distances):
        if scene.truth is None and not scans_are_alike:
            continue
        is_cut_off = touches_border(sighting.item.box, scene.pixels.shape[:2])
        unlike_beyond = CUT_OFF_UNLIKE_BEYOND if is_cut_off else UNLIKE_BEYOND
        if distance > unlike_beyond:
            sighting.label = DEBRIS_LABEL
        elif scene.truth is None and distance < LIKE_WITHIN and sighting.item.score >= sure_from:
            sighting.label = SOME_TAXON
