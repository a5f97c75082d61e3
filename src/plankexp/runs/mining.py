"""What the second round of training learns from the first one's findings in the real training images."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from plankexp.data.annotations import rle
from plankexp.data.annotations.coco import Annotation, CocoImage
from plankexp.data.annotations.marks import OUTLINE
from plankexp.data.annotations.splits import Photo
from plankexp.data.cutouts import erase
from plankexp.data.images import Image
from plankexp.geometry import grow, slices
from plankexp.instances import Instance, Instances, shared_areas
from plankexp.naming.fitting import DEBRIS_LABEL
from plankexp.naming.namer import Namer
from plankexp.runs.sightings import Sighting, Surveyed

SURE_ANIMAL = 0.7  # chances, in an unlabelled image
SURE_DEBRIS = 0.6
DUPLICATE_FROM = 0.6  # share of an unsure object that lies on sure animals
MAX_HARD_WINDOWS = 64
HARD_WINDOW = 0.6  # half its side, in tiles


@dataclass
class Mined:
    backgrounds: list[Image] = field(default_factory=list)  # with only the animals painted out
    photos: list[Photo] = field(default_factory=list)  # with true or model-labelled outlines
    animals: int = 0  # that the model labelled
    mistakes: int = 0


def mine(surveyed: Sequence[Surveyed], namer: Namer, tile: int, typical_length: float) -> Mined:
    """Debris stays in the backgrounds, and the places that fooled the segmenter most are shown more often."""
    mined = Mined()
    mistakes: list[tuple[Instance, Image]] = []
    for each in surveyed:
        pixels, truth = each.scene
        if truth is None:
            animals, unsure, debris = _sorted_by_namer(each.sightings, namer)
        else:
            animals, unsure, debris = _sorted_by_truth(each.sightings, truth, typical_length)
        water = erase(pixels, [*animals, *unsure])
        mined.backgrounds.append(water)
        mistakes += [(item, water) for item in debris]
        # Without marks, a model that splits an animal would teach itself to go on doing so.
        if animals and truth is not None:
            mined.photos.append(_photo(pixels, animals, unsure))
        mined.animals += len(animals)
    mined.mistakes = len(mistakes)
    mistakes.sort(key=lambda mistake: -mistake[0].score)
    for item, water in mistakes[: min(MAX_HARD_WINDOWS, 2 * len(surveyed))]:
        x0, y0, x1, y1 = item.box
        x, y = (x0 + x1) // 2, (y0 + y1) // 2
        window = grow((x, y, x, y), round(HARD_WINDOW * tile), water.shape)
        mined.backgrounds.append(water[slices(window)])
    return mined


Sorted = tuple[list[Instance], list[Instance], list[Instance]]  # animals, what may be one, and debris


def _sorted_by_namer(sightings: Sequence[Sighting], namer: Namer) -> Sorted:
    if not sightings:
        return [], [], []
    found = [one.item for one in sightings]
    named = namer.named(found, np.stack([one.features for one in sightings]))
    animals = [item for item in named if item.score >= SURE_ANIMAL]
    unsure = [item for item in named if item.score < SURE_ANIMAL and item.debris < SURE_DEBRIS]
    debris = [seen for seen, item in zip(found, named) if item.debris >= SURE_DEBRIS]
    return animals, unsure, debris


def _sorted_by_truth(sightings: Sequence[Sighting], truth: CocoImage, typical_length: float) -> Sorted:
    """A box or a point takes the outline that it is paired with. Without one, its place is painted out."""
    outlines = {one.true_index: one.item for one in sightings}
    animals = []
    unsure = []
    for index, entry in enumerate(truth.annotations):
        if not entry.crowd and entry.kind == OUTLINE:
            animals.append(rle.decode(entry.mask, label=entry.label))
        elif index in outlines:
            animals.append(replace(outlines[index], label=entry.label))
        else:
            unsure.append(entry.extent(typical_length))
    if not truth.is_outlined:
        unsure += [one.item for one in sightings if one.on_animal and one.true_index is None]
    debris = [one.item for one in sightings if one.label == DEBRIS_LABEL and not one.on_animal]
    return animals, unsure, debris


def _photo(pixels: Image, animals: Sequence[Instance], unsure: Sequence[Instance]) -> Photo:
    """What may be an animal is painted out. So is an animal that would be damaged by that."""
    overlaps: list[dict[int, int]] = [{} for _ in unsure]  # shared pixels, by the animal's index
    for (index, animal_index), shared in shared_areas(unsure, animals).items():
        overlaps[index][animal_index] = shared
    painted_out = []
    damaged: set[int] = set()
    for item, shared_by_animal in zip(unsure, overlaps):
        is_duplicate = sum(shared_by_animal.values()) > DUPLICATE_FROM * item.area
        if not is_duplicate:
            painted_out.append(item)
            damaged.update(shared_by_animal)
    size = pixels.shape[:2]
    painted_out += [animals[index] for index in sorted(damaged)]
    kept = Instances.of(size, (item for index, item in enumerate(animals) if index not in damaged))
    annotations = [Annotation(rle.encode(item, size), item.label) for item in kept]
    return Photo(erase(pixels, painted_out), CocoImage("", size, annotations))
