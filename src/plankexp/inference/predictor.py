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
from plankexp.inference.merging import Piece, merge_pieces
from plankexp.instances import Box, Instance, Instances, grow, slices
from plankexp.models.segmenter import Detections, Segmenter
from plankexp.models.store import ModelCard, load_model
from plankexp.progress import console, track

BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**22}
SPECK_BELOW = 0.05  # of a mask's largest part; a stray speck would stretch its box


class Predictor:
    """Call it on an 8-bit RGB array, as `data.images.read_image` gives."""

    def __init__(self, network: Segmenter, card: ModelCard) -> None:
        self.network, self.card = network, card
        self.device = next(network.parameters()).device

    @classmethod
    def load(cls, path: Path | str, device: str | None = None) -> "Predictor":
        network, card = load_model(Path(path))
        return cls(network.to(device or hardware.best_device()), card)

    def __call__(self, image: Image, min_score: float | None = None, progress: bool = False) -> Instances:
        """`min_score` defaults to the operating threshold. It only filters: outlines do not depend on it."""
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            raise ValueError(f"expected (height, width, 3) uint8 pixels, not {image.shape} {image.dtype}")
        tiling, size = self.card.tiling, (image.shape[0], image.shape[1])
        tiles = tiling.windows(*size)
        step = max(1, BATCH_PIXELS.get(self.device.type, BATCH_PIXELS["cpu"]) // tiling.size**2)
        batches = [tiles[start : start + step] for start in range(0, len(tiles), step)]
        pieces: list[Piece] = []
        saturated = 0
        for batch in track(batches, "Segmenting tiles") if progress else batches:
            for tile, found in zip(batch, self._detect(image, batch)):
                pieces += self._pieces(found, tile)
                saturated += found.saturated
        if saturated:
            console.print(
                f"Warning: {saturated} tiles used nearly all of the model's queries, so animals may be "
                "missing. Train with more model.queries, or with model=seeded, which has no limit."
            )
        animals = merge_pieces(pieces, tiles, size, margin=ceil(2 / tiling.scale))
        return animals.above(self.card.threshold if min_score is None else min_score)

    @torch.inference_mode()
    def _detect(self, image: Image, tiles: Sequence[Box]) -> list[Detections]:
        pixels = torch.from_numpy(np.stack([self._network_view(image, tile) for tile in tiles]))
        with hardware.autocast(self.device):
            return self.network.detect(pixels.to(self.device).permute(0, 3, 1, 2) / 255)

    def _network_view(self, image: Image, tile: Box) -> Image:
        """A photo smaller than a tile is padded with its mean colour, as shrunken PCIs are."""
        tiling, part = self.card.tiling, image[slices(tile)]
        below, beside = (tiling.tile - side for side in part.shape[:2])
        if below or beside:
            part = cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=cv2.mean(part))
        return resize(part, tiling.scale)

    def _pieces(self, found: Detections, tile: Box) -> Iterator[Piece]:
        for logits, score, label in zip(
            found.logits.cpu().numpy(), found.scores.tolist(), found.labels.tolist()
        ):
            mask, x, y = _enlarge(logits, self.card.tiling.tile / logits.shape[1], tile)
            seen = Instance.trimmed(_without_specks(mask), x, y, score, label)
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
