"""A second, closer search of a photo. A real animal is found both times, and a phantom often only once."""

from dataclasses import replace

from plankexp.inference.merging import best_first
from plankexp.instances import Instance, Instances, shared_areas
from plankexp.tiling import Tiling

CLOSER = 1.3  # times the first search's magnification
SAME_ABOVE = 0.5  # IoU
FOUND_ONCE = 0.75  # the factor on the score of an object that only one search found
NEW_BELOW = 0.25  # share of an object of the second search that lies on one of the first


def closer_tiling(tiling: Tiling) -> Tiling:
    return Tiling(round(tiling.tile / CLOSER), int(tiling.overlap / CLOSER), tiling.size)


def both_searches(first: Instances, second: Instances) -> Instances:
    """Join the named objects of two searches, best first. The second adds only objects in new places."""
    shared = shared_areas(first.objects, second.objects)
    partners = _partners(first, second, shared)
    objects = []
    for index, item in enumerate(first):
        if index in partners:
            objects.append(_averaged(item, second[partners[index]]))
        else:
            objects.append(_discounted(item))
    seen_before = {other for (_, other), area in shared.items() if area >= NEW_BELOW * second[other].area}
    objects += [_discounted(item) for index, item in enumerate(second) if index not in seen_before]
    return Instances.of(first.size, best_first(objects))


def _partners(first: Instances, second: Instances, shared: dict[tuple[int, int], int]) -> dict[int, int]:
    """The index in `second` for each object of `first` that is also there. The best overlaps go first."""
    ious = {(i, j): area / (first[i].area + second[j].area - area) for (i, j), area in shared.items()}
    partners: dict[int, int] = {}
    taken = set()
    for index, other in sorted(ious, key=lambda pair: -ious[pair]):
        if ious[index, other] > SAME_ABOVE and index not in partners and other not in taken:
            partners[index] = other
            taken.add(other)
    return partners


def _averaged(one: Instance, other: Instance) -> Instance:
    """The first outline stays, since the network draws best at the magnification that it was trained on."""
    return replace(one, score=(one.score + other.score) / 2, debris=(one.debris + other.debris) / 2)


def _discounted(item: Instance) -> Instance:
    return replace(item, score=FOUND_ONCE * item.score)
