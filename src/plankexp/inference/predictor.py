"""From a photo of any size to its animals."""

from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from plankexp import hardware
from plankexp.data.images import Image, resize
from plankexp.data.scans import Scan
from plankexp.errors import InputError
from plankexp.inference.merging import Piece, merge_pieces
from plankexp.instances import Box, Instance, Instances, grow
from plankexp.models.segmenter import Detections, Segmenter
from plankexp.models.store import ModelCard, load_model
from plankexp.progress import console, track
from plankexp.tiling import Tiling

BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}
SPECK_BELOW = 0.05  # of a mask's largest part; a stray speck would stretch its box
MAX_ZOOM = 10  # beyond this, a calibration is more likely in the wrong unit
SMALLEST_PART = 0.08  # of a tile's side


class Predictor:
    """Call it on an 8-bit RGB array, as `data.images.read_image` gives, or on a `Scan`."""

    def __init__(self, network: Segmenter, card: ModelCard) -> None:
        self.network, self.card = network, card
        self.device = next(network.parameters()).device

    @classmethod
    def load(cls, path: Path | str, device: str | None = None) -> "Predictor":
        network, card = load_model(Path(path))
        return cls(network.to(device or hardware.best_device()), card)

    def tiling(self, um_per_px: float | None = None) -> Tiling:
        """For an image of that calibration: the network then sees animals at the size it was trained on."""
        trained = self.card.tiling
        if not um_per_px or not self.card.um_per_px:
            return trained
        zoom = self.card.um_per_px / um_per_px
        if not 1 / MAX_ZOOM <= zoom <= MAX_ZOOM:
            raise InputError(
                f"{um_per_px:g} µm a pixel is over {MAX_ZOOM} times off the model's {self.card.um_per_px:g}"
            )
        return Tiling(max(round(trained.tile * zoom), 2), round(trained.overlap * zoom), trained.size)

    def __call__(
        self,
        image: Image | Scan,
        min_score: float | None = None,
        um_per_px: float | None = None,
        progress: bool = False,
    ) -> Instances:
        """`min_score` defaults to the operating threshold. It only filters: outlines do not depend on it."""
        scan, tiling = image if isinstance(image, Scan) else Scan.of(image), self.tiling(um_per_px)
        tiles = tiling.windows(*scan.size)
        batches = self._batches(tiles)
        searched: dict[Box, list[Piece]] = {}
        for batch in track(batches, "Segmenting tiles") if progress else batches:
            searched.update(self._search(scan, batch, tiling))
        pieces = [piece for seen in searched.values() for piece in seen]
        animals = merge_pieces(pieces, list(searched), scan.size, margin=ceil(2 / tiling.scale))
        return animals.above(self.card.threshold if min_score is None else min_score)

    def boxes(self, scan: Scan, tiles: Sequence[Box], tiling: Tiling, min_score: float) -> NDArray[np.int64]:
        """(N, 4) boxes of what scores above `min_score` in each tile, unmerged. No mask leaves the device."""
        boxes = [torch.zeros(0, 4, device=self.device)]
        for batch in self._batches(tiles):
            for tile, found in zip(
                batch, self._detect([_network_view(scan.read(one), tiling) for one in batch])
            ):
                masks = found.logits[found.scores > min_score] > 0
                corner = torch.tensor(tile[:2] * 2, device=self.device)
                boxes.append(_boxes(masks) * (tiling.tile / masks.shape[1]) + corner)
        return torch.cat(boxes).round().long().cpu().numpy()

    def _batches(self, tiles: Sequence[Box]) -> list[Sequence[Box]]:
        step = max(1, BATCH_PIXELS.get(self.device.type, BATCH_PIXELS["cpu"]) // self.card.tiling.size**2)
        return [tiles[start : start + step] for start in range(0, len(tiles), step)]

    def _search(self, scan: Scan, tiles: Sequence[Box], tiling: Tiling) -> Iterator[tuple[Box, list[Piece]]]:
        """A tile that fills a model's limit on objects is searched again in four overlapping parts."""
        views = [_network_view(scan.read(tile), tiling) for tile in tiles]
        for tile, found in zip(tiles, self._detect(views)):
            pieces = list(_pieces(found, tile, tiling))
            if not (found.saturated and _is_crowd(found, pieces)):
                yield tile, pieces
            elif max(tile[2] - tile[0], tile[3] - tile[1]) > SMALLEST_PART * tiling.tile:
                yield from self._search(scan, _quarters(tile), tiling)
            else:
                console.print(f"Warning: animals near x={tile[0]}, y={tile[1]} are too many for this model")
                yield tile, pieces

    @torch.inference_mode()
    def _detect(self, views: Sequence[Image]) -> list[Detections]:
        pixels = torch.from_numpy(np.stack(views)).to(self.device)
        with hardware.autocast(self.device):
            return self.network.detect(pixels.permute(0, 3, 1, 2) / 255)


def _network_view(part: Image, tiling: Tiling) -> Image:
    """A part smaller than a tile is padded with its mean colour, as shrunken PCIs are."""
    below, beside = (tiling.tile - side for side in part.shape[:2])
    if below or beside:
        part = cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=cv2.mean(part))
    return resize(part, tiling.scale)


def _boxes(masks: torch.Tensor) -> torch.Tensor:
    """(N, 4) of the masks that are not empty."""
    columns, rows = masks.any(1).byte(), masks.any(2).byte()
    starts = [used.argmax(1) for used in (columns, rows)]
    stops = [used.shape[1] - used.flip(1).argmax(1) for used in (columns, rows)]
    return torch.stack([*starts, *stops], dim=1)[rows.any(1).bool()]


def _is_crowd(found: Detections, pieces: Sequence[Piece]) -> bool:
    """An untrained model fills its limit too, but with masks that lie on each other or in the padding."""
    masks = found.logits > 0
    return len(pieces) >= 0.9 * len(masks) and bool(masks.sum() < 1.5 * masks.any(0).sum())


def _quarters(tile: Box) -> list[Box]:
    x0, y0, x1, y1 = tile
    width, height = ceil(0.6 * (x1 - x0)), ceil(0.6 * (y1 - y0))
    return [(x, y, x + width, y + height) for y in {y0, y1 - height} for x in {x0, x1 - width}]


def _pieces(found: Detections, tile: Box, tiling: Tiling) -> Iterator[Piece]:
    described = zip(found.scores.tolist(), found.labels.tolist(), found.confidences.tolist())
    for logits, description in zip(found.logits.cpu().numpy(), described):
        mask, x, y = _enlarge(logits, tiling.tile / logits.shape[1], tile)
        seen = Instance.trimmed(_without_specks(mask), x, y, *description)
        if seen.mask.size:
            yield Piece(seen, tile)


def _enlarge(logits: NDArray[np.float32], stride: float, tile: Box) -> tuple[NDArray[np.bool_], int, int]:
    """The mask at the photo's resolution, and its corner. Only the logits in its box are interpolated."""
    x0, y0, x1, y1 = grow(Instance.trimmed(logits > 0).box, 1, logits.shape)
    left, top = int(x0 * stride), int(y0 * stride)
    width = min(ceil(x1 * stride), tile[2] - tile[0]) - left
    height = min(ceil(y1 * stride), tile[3] - tile[1]) - top
    if width <= 0 or height <= 0:  # it lies in the padding
        return np.zeros((1, 1), bool), 0, 0
    to_logits = np.array([[1, 0, left + 0.5 - stride / 2], [0, 1, top + 0.5 - stride / 2]]) / stride
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    enlarged = cv2.warpAffine(
        logits, to_logits, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return enlarged > 0, tile[0] + left, tile[1] + top


def _without_specks(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    count, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count <= 2:
        return mask
    areas = stats[:, cv2.CC_STAT_AREA]
    return mask & (areas >= SPECK_BELOW * areas[1:].max())[parts]
