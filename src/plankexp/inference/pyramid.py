"""Animals too large for a tile are outlined on reduced copies of the photo, and replace their pieces."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from plankexp.data.images.scans import Scan
from plankexp.geometry import dilate
from plankexp.inference.merging import best_first
from plankexp.instances import Instance, Instances, shared_area, shared_areas
from plankexp.tiling import LEVEL_STEP, LEVELS, Tiling

LARGE_FROM = 0.6  # of the side of the finer level's tile
OUTLINED_FROM = 0.4  # the segmenter's score for a large object
INSIDE_FROM = 0.6  # of a piece's area
WHOLE_ABOVE = 0.85  # of a large object's diagonal
LIKELY = 0.5  # chance of being a wanted animal
AS_LIKELY_WITHIN = 0.05
COVERED_FROM = 0.5  # of a large object's area
SEEN_FROM = 0.25  # the segmenter's score for a piece
CONFIRMED_FROM = 0.4  # of a large object's area
CLUMP_FROM = 0.8  # of its area
SLACK = 0.015  # of a large object's length: how far its rough outline may be off
MAX_SLACK = 16  # pixels


def large_objects(scan: Scan, tiling: Tiling, outline: Callable[[Scan], Instances]) -> Iterator[Instances]:
    """Yield the large objects of each coarser level in turn, in the photo's pixels.

    `outline` is given copies of the photo that are already at the network's resolution.
    """
    reduced = scan
    scale = min(tiling.scale, LEVEL_STEP) / LEVEL_STEP
    shortest = LARGE_FROM * tiling.size / LEVEL_STEP
    for level in range(LEVELS):
        finer_tile = tiling.tile * LEVEL_STEP**level
        if max(scan.size) <= finer_tile:
            return
        reduced = Scan.of(reduced.overview(scale))
        scale = 1 / LEVEL_STEP  # each further level is reduced from the one before
        found = outline(reduced).above(OUTLINED_FROM)
        large = [item for item in found if _diagonal(item) >= shortest]
        yield Instances.of(scan.size, (_enlarged(item, reduced.size, scan.size) for item in large))


def _diagonal(item: Instance) -> float:
    height, width = item.mask.shape
    return np.hypot(height, width)


def _enlarged(item: Instance, reduced_size: tuple[int, int], photo_size: tuple[int, int]) -> Instance:
    zoom_y, zoom_x = np.divide(photo_size, reduced_size)
    box = np.multiply(item.box, (zoom_x, zoom_y, zoom_x, zoom_y))
    x0, y0, x1, y1 = box.round().astype(int).tolist()
    width = max(x1 - x0, 1)
    height = max(y1 - y0, 1)
    shades = cv2.resize(item.mask.astype(np.uint8) * 255, (width, height))
    return Instance.trimmed(shades > 127, x0, y0, item.score, item.label, item.confidence)


def with_large(found: Instances, large: Instances) -> Instances:
    """Add the large objects to those found in tiles. The scores of both must mean the same.

    A large object replaces what lies inside it, unless that is likely an animal and it is not.
    """
    replaced: set[int] = set()
    kept = []
    for item, indices in zip(large, _indices_inside(large, found)):
        pieces = [found[index] for index in indices]
        if _is_outlined_already(item, pieces) or _is_several_animals(item, pieces):
            continue
        holds_an_animal = any(piece.score >= LIKELY for piece in pieces)
        if item.score >= LIKELY or not holds_an_animal:
            replaced.update(indices)
            kept.append(item)
    kept += [item for index, item in enumerate(found) if index not in replaced]
    return Instances.of(found.size, best_first(kept))


def confirmed_by_pieces(large: Instances, found: Instances) -> Instances:
    """The large objects of which the finer level saw much, and nothing that looks more whole.

    From afar, a well with all its animals, or a patch of shade, can pass for one object.
    """
    covered = [np.zeros_like(item.mask) for item in large]
    seen = found.above(SEEN_FROM)
    for large_index, index in shared_areas(large.objects, seen.objects):
        covered[large_index] |= seen[index].within(large[large_index].box)
    kept = []
    for item, cover, indices in zip(large, covered, _indices_inside(large, found)):
        is_seen = np.count_nonzero(cover & item.mask) >= CONFIRMED_FROM * item.area
        pieces = [found[index] for index in indices if found[index].score >= LIKELY]
        areas = [piece.area for piece in pieces]
        usual_score = np.average([piece.score for piece in pieces], weights=areas) if pieces else 0
        if is_seen and item.score >= usual_score - AS_LIKELY_WITHIN:
            kept.append(item)
    return Instances.of(large.size, kept)


def without_clumps(found: Instances, large: Instances) -> Instances:
    """Leave out what the `large` objects among `found` cover together: tiles can join two that cross."""
    kept_large = set(large.objects) & set(found.objects)
    others = [item for item in found if item not in kept_large]
    covered: Counter[int] = Counter()
    for (index, _), shared in shared_areas(others, list(kept_large)).items():
        covered[index] += shared
    clumps = {others[index] for index, area in covered.items() if area >= CLUMP_FROM * others[index].area}
    return Instances.of(found.size, (item for item in found if item not in clumps))


def _indices_inside(large: Instances, found: Instances) -> list[list[int]]:
    """For each large object, the indices of the found objects that lie mostly inside it."""
    inside: list[list[int]] = [[] for _ in large]
    widened = [_widened(item) for item in large]
    for (large_index, index), shared in shared_areas(widened, found.objects).items():
        if shared >= INSIDE_FROM * found[index].area:
            inside[large_index].append(index)
    return inside


def _is_outlined_already(item: Instance, pieces: list[Instance]) -> bool:
    """Whether one piece is the whole object. Its outline, from a finer level, is then the better one."""
    for piece in pieces:
        is_whole = _diagonal(piece) > WHOLE_ABOVE * _diagonal(item) and piece.area > item.area / 2
        if is_whole and piece.score >= min(item.score, LIKELY):
            return True
    return False


def _is_several_animals(item: Instance, pieces: list[Instance]) -> bool:
    """Whether likelier animals make up most of it. From afar, a chain or a clump looks like one animal."""
    likelier = [piece for piece in pieces if piece.score >= max(item.score - AS_LIKELY_WITHIN, LIKELY)]
    covered = sum(shared_area(piece, item) for piece in likelier)
    return covered >= COVERED_FROM * item.area


def _widened(item: Instance) -> Instance:
    margin = min(round(SLACK * max(item.mask.shape)), MAX_SLACK)
    mask = dilate(np.pad(item.mask, margin), margin)
    return replace(item, x=item.x - margin, y=item.y - margin, mask=mask)
