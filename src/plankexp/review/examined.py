"""How much of each subsample is examined, once a person has drawn a counting region or ignored areas."""

from collections.abc import Sequence
from functools import lru_cache

from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.measures import six_digits
from plankexp.ecology.samples import Subsample
from plankexp.review.bounds import Bounds
from plankexp.review.state import ReviewedPhoto


def scale_volumes(samples: SampleAssignment, photos: Sequence[ReviewedPhoto]) -> None:
    """Note in `samples` which share of each subsample is counted. Leave out those where that is not known."""
    parts = samples.complete_parts()
    photos_of: dict[Subsample, list[ReviewedPhoto]] = {}
    for one in photos:
        if one.photo.name in parts:
            photos_of.setdefault(parts[one.photo.name], []).append(one)
    for part, showing in photos_of.items():
        if not any(one.bounds.areas for one in showing):
            continue
        if reason := _why_unknown(showing):
            samples.incomplete[part] = reason
        elif share := _counted_share(showing):
            samples.counted_shares[part] = share
        else:
            samples.incomplete[part] = "the review leaves out all of its area"


def _why_unknown(photos: Sequence[ReviewedPhoto]) -> str:
    for one in photos:
        if any(area.scales_volume is None for area in one.bounds.areas):
            return (
                f"a part of {one.photo.name} is left out; draw that area again in `plankexp review`, "
                "and say whether the sample lies there too"
            )
    return ""


def _counted_share(photos: Sequence[ReviewedPhoto]) -> float:
    """The counted area, over the area in which the sample lies. It is taken to lie evenly."""
    is_calibrated = all(one.photo.conditions.um_per_px for one in photos)
    counted = 0.0
    with_sample = 0.0
    for one in photos:
        height, width = one.photo.size
        pixel_size = one.photo.conditions.um_per_px if is_calibrated else None
        area = height * width * (pixel_size or 1) ** 2
        counted += area * _share(one.bounds, one.photo.size)
        with_sample += area * _share(_where_the_sample_lies(one.bounds), one.photo.size)
    return six_digits(counted / with_sample) if counted else 0.0


def _where_the_sample_lies(bounds: Bounds) -> Bounds:
    """The bounds with only those areas that cut off no sample, such as the rim of a dish."""
    region = bounds.region if bounds.region and not bounds.region.scales_volume else None
    return Bounds(region, tuple(area for area in bounds.ignored if not area.scales_volume))


@lru_cache(maxsize=16)
def _share(bounds: Bounds, size: tuple[int, int]) -> float:
    """Photos often have the same size and the same areas."""
    return bounds.share(size)
