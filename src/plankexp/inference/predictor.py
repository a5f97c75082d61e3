"""From a photo of any size to its animals."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import ceil
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from plankexp._utils import hardware
from plankexp._utils.progress import console, track
from plankexp._utils.threads import in_threads
from plankexp.data.images import Image, resize
from plankexp.data.images.scans import Scan
from plankexp.errors import InputError, check_positive
from plankexp.geometry import Box, intersect, slices
from plankexp.inference import prompts
from plankexp.inference.any_scale import outline_at_best_scale
from plankexp.inference.folding import inference_copy
from plankexp.inference.merging import best_first, merge_pieces
from plankexp.inference.pieces import Piece, tile_pieces
from plankexp.inference.pyramid import confirmed_by_pieces, large_objects, with_large, without_clumps
from plankexp.inference.second_search import both_searches, closer_tiling
from plankexp.instances import Instance, Instances
from plankexp.models.segmenter import Detections, Segmenter
from plankexp.models.store import ModelCard, load_model, load_namer
from plankexp.naming.corrections import CorrectedNamer
from plankexp.naming.features import feature_count, features_of
from plankexp.naming.namer import Namer
from plankexp.naming.views import Patch
from plankexp.ready import model_file
from plankexp.tiling import Tiling

BATCH_PIXELS = {"cpu": 2**18, "cuda": 2**22}
MAX_ZOOM = 10  # beyond this, a calibration is more likely in the wrong unit
NAMED_AT_ONCE = 32
SEAM_MARGIN = 2  # pixels of the network's input; a piece this near a seam may go on past it
QUARTER_SIDE = 0.6  # of the side of a crowded tile, so that its four parts overlap
SMALLEST_PART = 0.08  # of a tile's side; a part this small is not divided again
CROWD_IN_PHOTO = 0.9  # in a real crowd, at least this share of the detections lies in the photo
CROWD_LAYERS = 1.5  # in a real crowd, the masks lie less than this many deep, on average


class Predictor:
    """A model that finds and names the animals in an image.

    Call it on an 8-bit RGB array, as `read_image` returns, or on a `Scan`.
    """

    def __init__(
        self, network: Segmenter, card: ModelCard, namer: Namer | CorrectedNamer | None = None
    ) -> None:
        self.network = inference_copy(network)
        self.card = card
        self.namer = namer
        self.device = next(network.parameters()).device

    @classmethod
    def load(cls, path: Path | str, device: str | None = None) -> "Predictor":
        """Read a model file, or the ready model `general`. Without a `device`, the fastest one is used."""
        path = model_file(path)
        network, card = load_model(path)
        namer = None
        if arrays := load_namer(path):
            try:
                namer = CorrectedNamer.checked(arrays, feature_count(network.backbone), len(card.classes))
            except (TypeError, ValueError, AttributeError, IndexError) as error:
                raise InputError(f"{path} is damaged: its namer does not fit its network") from error
        return cls(network.to(device or hardware.best_device()), card, namer)

    def tiling(self, um_per_px: float | None = None) -> Tiling:
        """Return the tiles in which the network sees this image's animals at the size it was trained on."""
        trained = self.card.tiling
        if not um_per_px or not self.card.um_per_px:
            return trained
        zoom = self.card.um_per_px / um_per_px
        if not 1 / MAX_ZOOM <= zoom <= MAX_ZOOM:
            raise InputError(
                f"{um_per_px:g} µm a pixel is over {MAX_ZOOM} times off the model's {self.card.um_per_px:g}"
            )
        tile = max(round(trained.tile * zoom), 2)
        overlap = round(trained.overlap * zoom)
        return Tiling(tile, overlap, trained.size)

    def __call__(
        self,
        image: Image | Scan,
        min_score: float | None = None,
        um_per_px: float | None = None,
        progress: bool = False,
        animal_length: float | None = None,
    ) -> Instances:
        """Return the objects that score at least `min_score`, best first.

        By default that is the model's threshold, and 0 gives all objects. It changes no outline.
        `animal_length`, in pixels, tells the ready model at which scale to look.
        """
        scan = _as_scan(image)
        self.check_length(animal_length)
        if self.card.any_scale:
            found = self._find_at_any_scale(scan, um_per_px, animal_length, progress)
        elif self.namer:
            found = self._find_and_name(scan, self.tiling(um_per_px), progress)
        else:
            found = self.outline(scan, self.tiling(um_per_px), progress)
        return found.above(self.card.threshold if min_score is None else min_score)

    def _find_at_any_scale(
        self, scan: Scan, um_per_px: float | None, animal_length: float | None, progress: bool
    ) -> Instances:
        """The segmenter's own scores say what is whole, so any names come afterwards."""
        outline = partial(self.outline, progress=progress)
        found, tiling = outline_at_best_scale(scan, self.card.tiling, outline, animal_length)
        for large in self._large_objects(scan, tiling):
            found = with_large(found, confirmed_by_pieces(large, found))
            found = without_clumps(found, large)
        zoom = self.tiling(um_per_px).tile / self.card.tiling.tile
        return self._name(scan, found, zoom) if self.namer else found

    def _find_and_name(self, scan: Scan, tiling: Tiling, progress: bool) -> Instances:
        zoom = tiling.tile / self.card.tiling.tile
        found = self._name(scan, self.outline(scan, tiling, progress), zoom)
        if self.card.searches_twice:
            closer = self.outline(scan, closer_tiling(tiling), progress)
            found = both_searches(found, self._name(scan, closer, zoom))
        if isinstance(self.namer, CorrectedNamer) and not self.namer.namer:
            return found  # a review gave it names, but it was not trained to tell large objects from pieces
        for large in self._large_objects(scan, tiling):
            found = with_large(found, self._name(scan, large, zoom))
        return found

    def _large_objects(self, scan: Scan, tiling: Tiling) -> Iterator[Instances]:
        unscaled = Tiling(tile=tiling.size, overlap=tiling.size // 2, size=tiling.size)
        return large_objects(scan, tiling, partial(self.outline, tiling=unscaled))

    def check_length(self, animal_length: float | None) -> None:
        check_positive("--animal-length", animal_length)
        if animal_length and not self.card.any_scale:
            raise InputError("--animal-length is for the ready model; this one takes --um-per-px")

    def outline(self, scan: Scan, tiling: Tiling | None = None, progress: bool = False) -> Instances:
        """Return all that the segmenter finds, with its own scores and labels. The namer is not used."""
        tiling = tiling or self.card.tiling
        pieces_by_tile = self._search_tiles(scan, tiling.windows(*scan.size), tiling, progress)
        pieces = [piece for own in pieces_by_tile.values() for piece in own]
        margin = ceil(SEAM_MARGIN / tiling.scale)
        return merge_pieces(pieces, list(pieces_by_tile), scan.size, margin)

    def outline_at(
        self, image: Image | Scan, x: float, y: float, um_per_px: float | None = None
    ) -> Instance | None:
        """Return the object at a point, or None if no outline holds it. The namer is not used."""
        scan = _as_scan(image)
        height, width = scan.size
        if not (0 <= x < width and 0 <= y < height):
            raise InputError(f"the point x={x:g}, y={y:g} is outside the image of {width} x {height} pixels")
        search = partial(self._search_views, scan)
        return prompts.outline_at(scan, int(x), int(y), self.tiling(um_per_px), search)

    def outline_boxes(
        self, image: Image | Scan, boxes: Sequence[Box], um_per_px: float | None = None
    ) -> list[Instance | None]:
        """Return the object in each box (x0, y0, x1, y1), or None if it has none. The namer is not used."""
        scan = _as_scan(image)
        height, width = scan.size
        on_image = []
        for box in boxes:
            x0, y0, x1, y1 = (round(edge) for edge in box)
            shared = intersect((x0, y0, x1, y1), (0, 0, width, height))
            if not shared:
                raise InputError(f"the box {x0, y0, x1, y1} holds no pixel of the image")
            on_image.append(shared)
        tiling = None if self.card.any_scale else self.tiling(um_per_px)
        return prompts.outline_boxes(scan, on_image, tiling, partial(self._search_views, scan))

    def _search_views(self, scan: Scan, views: Sequence[prompts.View]) -> Iterator[list[Instance]]:
        """The views must all have the same size in the network's pixels."""
        batch_size = self._batch_size(views[0].tiling) if views else 1
        for start in range(0, len(views), batch_size):
            batch = views[start : start + batch_size]
            pixels = [_network_view(scan.read(view.window), view.tiling) for view in batch]
            corners = np.array([view.window[:2] * 2 for view in batch])
            scales = np.array([[view.tiling.scale] for view in batch])
            regions = (np.array([view.region for view in batch]) - corners) * scales
            for view, found in zip(batch, self._detect(pixels, regions)):
                yield [piece.seen for piece in tile_pieces(found, view.window, view.tiling)]

    def boxes(self, scan: Scan, tiles: Sequence[Box], tiling: Tiling, min_score: float) -> NDArray[np.int64]:
        """Return the boxes (N, 4) of what scores above `min_score` in each tile, without merging them."""
        seen = []
        for pieces in self._search_tiles(scan, tiles, tiling).values():
            seen += [piece.seen for piece in pieces if piece.seen.score > min_score]
        return Instances.of(scan.size, seen).boxes

    def _name(self, scan: Scan, found: Instances, zoom: float) -> Instances:
        """Give each object the namer's label and score.

        `zoom` is the photo's magnification divided by that of the training images.
        """
        ordered = [found[index] for index in found.reading_order()]
        batches = [ordered[start : start + NAMED_AT_ONCE] for start in range(0, len(ordered), NAMED_AT_ONCE)]

        def name_batch(batch: list[Instance]) -> list[Instance]:
            assert self.namer
            patches = [Patch.of(scan, item, zoom) for item in batch]
            return self.namer.named(batch, features_of(self.network.backbone, patches))

        named = []
        with self._threads() as threads:
            for batch in in_threads(name_batch, batches, threads, chunk=1):
                named += batch
        return Instances.of(found.size, best_first(named))

    def _threads(self) -> AbstractContextManager[int]:
        """A context that gives the number of batches to work on at once."""
        return hardware.core_each() if self.device.type == "cpu" else nullcontext(1)

    def _batch_size(self, tiling: Tiling) -> int:
        batch_pixels = BATCH_PIXELS.get(self.device.type, BATCH_PIXELS["cpu"])
        return max(1, batch_pixels // tiling.size**2)

    def _search_tiles(
        self, scan: Scan, tiles: Sequence[Box], tiling: Tiling, progress: bool = False
    ) -> dict[Box, list[Piece]]:
        batch_size = self._batch_size(tiling)
        batches = [tiles[start : start + batch_size] for start in range(0, len(tiles), batch_size)]

        def search(batch: Sequence[Box]) -> dict[Box, list[Piece]]:
            return dict(self._search_batch(scan, batch, tiling))

        pieces_by_tile: dict[Box, list[Piece]] = {}
        with self._threads() as threads:
            results = in_threads(search, batches, threads, chunk=1) if threads > 1 else map(search, batches)
            progress_steps = track(batches, "Segmenting tiles") if progress else batches
            for result, _ in zip(results, progress_steps, strict=True):
                pieces_by_tile |= result
        return pieces_by_tile

    def _search_batch(
        self, scan: Scan, tiles: Sequence[Box], tiling: Tiling
    ) -> Iterator[tuple[Box, list[Piece]]]:
        """A tile that fills the model's limit on objects is searched again in four overlapping parts."""
        views = [_network_view(scan.read(tile), tiling) for tile in tiles]
        for tile, found in zip(tiles, self._detect(views)):
            x0, y0, x1, y1 = tile
            pieces = list(tile_pieces(found, tile, tiling))
            is_too_full = found.saturated and _is_crowd(len(found.scores), pieces, tile)
            if not is_too_full:
                yield tile, pieces
            elif max(x1 - x0, y1 - y0) > SMALLEST_PART * tiling.tile:
                yield from self._search_batch(scan, _quarters(tile), tiling)
            else:
                console.print(f"Warning: animals near x={x0}, y={y0} are too many for this model")
                yield tile, pieces

    @torch.inference_mode()
    def _detect(self, views: Sequence[Image], regions: NDArray[np.float64] | None = None) -> list[Detections]:
        images = torch.from_numpy(np.stack(views)).to(self.device).permute(0, 3, 1, 2) / 255
        with hardware.autocast(self.device):
            if regions is None:
                return self.network.detect(images)
            return self.network.detect_in(images, torch.from_numpy(regions).float().to(self.device))


def _as_scan(image: Image | Scan) -> Scan:
    return image if isinstance(image, Scan) else Scan.of(image)


def _network_view(part: Image, tiling: Tiling) -> Image:
    """Resize a tile for the network. A smaller part is first padded with its mean colour, as PCIs are."""
    height, width = part.shape[:2]
    below = tiling.tile - height
    beside = tiling.tile - width
    if below or beside:
        part = cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=cv2.mean(part))
    return resize(part, tiling.scale)


def _is_crowd(detections: int, pieces: Sequence[Piece], tile: Box) -> bool:
    """An untrained model fills its limit too, but with masks that lie on each other or in the padding."""
    x0, y0, x1, y1 = tile
    covered = np.zeros((y1 - y0, x1 - x0), bool)
    for piece in pieces:
        covered[slices(piece.seen.box, tile)] |= piece.seen.mask
    summed_area = sum(piece.seen.area for piece in pieces)
    lie_in_photo = len(pieces) >= CROWD_IN_PHOTO * detections
    lie_apart = summed_area < CROWD_LAYERS * int(np.count_nonzero(covered))
    return lie_in_photo and lie_apart


def _quarters(tile: Box) -> list[Box]:
    x0, y0, x1, y1 = tile
    width = ceil(QUARTER_SIDE * (x1 - x0))
    height = ceil(QUARTER_SIDE * (y1 - y0))
    lefts = {x0, x1 - width}
    tops = {y0, y1 - height}
    return [(x, y, x + width, y + height) for y in tops for x in lefts]
