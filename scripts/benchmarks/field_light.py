"""The same photos in other light and at other magnifications, and frames with no animal in them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from plankexp.data.images import Image, read_image, resize
from plankexp.data.images.scans import Scan
from plankexp.inference.magnification import size_votes, size_warnings
from plankexp.inference.predictor import Predictor
from plankexp.predict import image_warnings

MOST_TILES = 150  # of photos, as each is searched a dozen times


def _clipped(values: Any) -> Image:
    return values.round().clip(0, 255).astype(np.uint8)


def _noise(shape: tuple[int, ...], levels: float) -> Any:
    return np.random.default_rng(0).normal(0, levels, (*shape[:2], 1))


CHANGES: dict[str, Callable[[Image], Image]] = {
    "noise of 4 grey levels": lambda image: _clipped(image + _noise(image.shape, 4)),
    "a quarter of the light": lambda image: _clipped(image / 4),
    "a warm cast": lambda image: _clipped(image * np.array([1.0, 0.9, 0.7])),
    "grey": lambda image: cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
    "JPEG at quality 50": lambda image: cv2.imdecode(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR
    ),
    "defocus of 1 pixel": lambda image: cv2.GaussianBlur(image, (0, 0), 1),
}
ZOOMS = (0.5, 0.67, 1, 1.5, 2)
EMPTY = {"pure noise": (128, 30), "lamp off": (4, 3)}  # mean and standard deviation, in grey levels


def counts_in_other_light(model: Path, photos: Sequence[Path]) -> dict[str, Any]:
    predictor = Predictor.load(model)
    images = _some_images(predictor, photos)

    def search(changed: Sequence[Image]) -> dict[str, int]:
        counted = sum(len(predictor(image)) for image in changed)
        warnings = [image_warnings(predictor, Scan.of(image), None) for image in changed]
        return {"count": counted, "images": len(changed), "warned": sum(map(bool, warnings))}

    results = {"as taken": search(images)}
    results |= {name: search(list(map(change, images))) for name, change in CHANGES.items()}
    for name, (mean, spread) in EMPTY.items():
        shape = (3 * predictor.card.tiling.tile,) * 2
        results[name] = search([_clipped(mean + _noise(shape, spread)).repeat(3, axis=2)])
    return results


def warnings_at_other_scales(model: Path, photos: Sequence[Path]) -> dict[str, Any]:
    """How many resized photos get a warning about their scale, as one job and each as a job of its own."""
    predictor = Predictor.load(model)
    results = {}
    for zoom in ZOOMS:
        votes = []
        for image in _some_images(predictor, photos, zoom):
            found = predictor(image, 0).without_pieces(predictor.card.threshold)
            votes.append(size_votes(predictor, Scan.of(image), found, None))
        results[f"{zoom:g} times"] = {
            "images": len(votes),
            "warned together": sum(map(bool, size_warnings(votes))),
            "warned alone": sum(bool(size_warnings([one])[0]) for one in votes),
        }
    return results


def _some_images(predictor: Predictor, photos: Sequence[Path], zoom: float = 1) -> list[Image]:
    images = []
    tiles = 0
    for index in np.random.default_rng(0).permutation(len(photos)):
        if tiles < MOST_TILES:
            images.append(resize(read_image(photos[index], predictor.card.camera), zoom))
            tiles += len(predictor.card.tiling.windows(*images[-1].shape[:2]))
    return images
