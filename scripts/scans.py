"""How a model fares on seams and huge scans, all assembled from a dataset's test photos.

    python scripts/scans.py MODEL DATASET SCRATCH [sliding] [mosaic] [huge]

Each check runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tifffile

from plankexp.data.cutouts import dilate
from plankexp.data.dataset import Dataset, load_dataset
from plankexp.data.images import Image, write_image
from plankexp.inference.predictor import Predictor
from plankexp.predict import predict

WELLS = (20, 10)
HUGE = (25_088, 32_256)  # 809 megapixels


def paste(image: Image, data: Dataset, number: int, x: int, y: int) -> None:
    one = data.individuals[number % len(data.individuals)]
    near = dilate(one.mask, 2)
    image[y : y + near.shape[0], x : x + near.shape[1]][near] = one.pixels[near]


def water(data: Dataset, height: int, width: int) -> Image:
    return np.full((height, width, 3), np.median(data.individuals[0].pixels, axis=(0, 1)), np.uint8)


def sliding(model: Path, data: Dataset, scratch: Path) -> str:
    predictor, counts, changes = Predictor.load(model), [], []
    side = 2 * predictor.card.tiling.tile - predictor.card.tiling.overlap
    for number in range(0, 50, 10):
        areas = []
        for place in np.linspace(4, side - 4 - max(data.individuals[number].mask.shape), 20).astype(int):
            paste(image := water(data, side, side), data, number, place, place)
            counts.append(len(found := predictor(image)))
            areas.append(max((one.area for one in found), default=0))
        changes += list(abs(np.array(areas) / np.median(areas) - 1))
    return f"counted once at {counts.count(1)} of {len(counts)} places; area off by {np.mean(changes):.1%}, at most {max(changes):.1%}"


def mosaic(model: Path, data: Dataset, scratch: Path) -> str:
    predictor, wells = Predictor.load(model), [photo.read() for photo in data.tests["test"]]
    counts, grid = (
        [len(predictor(well)) for well in wells],
        np.arange(np.prod(WELLS)).reshape(WELLS) % len(wells),
    )
    image = np.vstack([np.hstack([wells[at] for at in row]) for row in grid])
    write_image(scratch / "mosaic.png", image)
    pixels, image = image.size // 3, None
    [found] = predict(model, [scratch / "mosaic.png"], scratch / "mosaic", ecotaxa=True).counts.values()
    return f"{found.total()} in {pixels / 1e6:.0f} megapixels, against {np.take(counts, grid).sum()} well by well"


def huge(model: Path, data: Dataset, scratch: Path) -> str:
    tiles = [water(data, 512, 512) for _ in range(8)]
    paste(tiles[0], data, 0, 200, 200)
    count = HUGE[0] * HUGE[1] // 512**2
    stream = (tiles[index % 8] for index in range(count))
    tifffile.imwrite(
        scratch / "huge.tif", stream, shape=(*HUGE, 3), dtype="uint8", tile=(512, 512), compression="zstd"
    )
    [found] = predict(model, [scratch / "huge.tif"], scratch / "huge").counts.values()
    return f"{found.total()} of {-(-count // 8)}"


def run(check: str, model: Path, dataset: Path, scratch: Path) -> str:
    result = globals()[check](model, load_dataset(dataset), scratch)
    return f"{check}: {result}; {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "dataset", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("checks", nargs="+", choices=["sliding", "mosaic", "huge"])
    given = parser.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    for check in given.checks:
        with ProcessPoolExecutor(1) as process:
            print(process.submit(run, check, given.model, given.dataset, given.scratch).result(), flush=True)


if __name__ == "__main__":
    main()
