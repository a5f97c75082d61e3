"""Choosing windows of the scans, and saving them as backgrounds."""

from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from plankexp.cutting.ledger import BACKGROUNDS, DISTRACTORS, INDIVIDUALS, Ledger
from plankexp.data import calibration, frepj
from plankexp.data.calibration import Calibration
from plankexp.data.crops import read_crops, read_masked
from plankexp.data.cutouts import Individual, erase
from plankexp.data.images import Image, list_images, reading, resize
from plankexp.data.scans import open_scan, tagged_pixel_size
from plankexp.errors import InputError
from plankexp.files import digest, digest_file
from plankexp.instances import Instance
from plankexp.progress import console, track
from plankexp.tiling import Tiling

WINDOW = 1536  # pixels a side
MAX_SCANS, MAX_WINDOWS, MAX_CROPS = 60, 24, 100
MAX_PASTED = 1000  # individuals; each takes far more memory in the painter than as a crop
MAGNIFICATION = 40  # that FREPJ-Z's crops are brought to


class Window(NamedTuple):
    source: str
    name: str
    pixels: Image


def harvest_backgrounds(scans: Sequence[Path], ledger: Ledger, known: Calibration, steps: int) -> list[str]:
    """Without scans, the water around the largest crops stands in. Returns a line for each bad scan."""
    failures: list[str] = []
    chosen = scans[:: ceil(len(scans) / MAX_SCANS) or 1]
    if not known.um_per_px:
        known = _calibrate_from(chosen, ledger.root, known)
    windows: list[Window] = []
    for path in track(chosen, "Reading scans"):
        try:
            windows += _windows(path, ledger, known, ceil(MAX_WINDOWS / len(chosen)))
        except InputError as error:
            failures.append(str(error))
    if not scans and (BACKGROUNDS in ledger.unfinished or not list_images(ledger.root / BACKGROUNDS)):
        windows = [window for window in _around_crops(ledger.root) if window.source not in ledger.done]
    if windows:
        _save_cleared(windows, ledger, steps)
    return failures


def _calibrate_from(scans: Sequence[Path], root: Path, known: Calibration) -> Calibration:
    """Crops that state no pixel size are taken to be at the scans' magnification."""
    sizes = []
    for path in scans:
        try:
            sizes.append(tagged_pixel_size(path))
        except InputError:  # it is reported when it is read
            continue
    if size := calibration.shared(sizes, "the scans"):
        known = known.model_copy(update={"um_per_px": size})
        known.write(root / calibration.FILE)
    return known


def _windows(path: Path, ledger: Ledger, known: Calibration, most: int) -> list[Window]:
    with reading(path):
        content = digest_file(path)
    if digest([content, 0]) in ledger.done:
        return []
    with open_scan(path, known.camera) as scan:
        scale = scan.um_per_px / known.um_per_px if scan.um_per_px and known.um_per_px else 1
        side = max(2, round(WINDOW / scale))
        boxes = Tiling(side, 0, side).windows(*scan.size)
        picked = [boxes[index] for index in np.random.default_rng(0).permutation(len(boxes))[:most]]
        names = [f"{path.stem}_x{box[0]}_y{box[1]}" if len(boxes) > 1 else path.stem for box in picked]
        # The first is saved last, as it marks the scan as done.
        return [
            Window(digest([content, number]), name, resize(scan.read(box), scale))
            for number, (name, box) in enumerate(zip(names, picked))
        ][::-1]


def _around_crops(root: Path) -> Iterator[Window]:
    folder = root / INDIVIDUALS
    for path in sorted(list_images(folder), key=lambda path: -path.stat().st_size)[:MAX_CROPS]:
        pixels, mask = read_masked(path)
        if mask is not None and mask.any():
            scale = MAGNIFICATION / (frepj.magnification(path.relative_to(folder).parts) or MAGNIFICATION)
            water = resize(erase(pixels, [Instance.trimmed(mask)]), scale)
            yield Window(digest(path.relative_to(root).as_posix()), f"around_{path.stem}", water)


def _to_paste(folder: Path) -> list[Individual]:
    masked = read_crops(folder, {}, (), MAGNIFICATION).masked
    return [one for _, one in masked[:: ceil(len(masked) / MAX_PASTED) or 1]]


def _save_cleared(windows: Sequence[Window], ledger: Ledger, steps: int) -> None:
    from plankexp.cutting.backgrounds import clear_of_animals  # imports the painter

    individuals, distractors = (_to_paste(ledger.root / kind) for kind in (INDIVIDUALS, DISTRACTORS))
    if not individuals:
        console.print("No backgrounds yet, as no cut was accepted: correct some, and run prepare again")
        return
    ledger.begin(BACKGROUNDS)
    cleared = clear_of_animals([window.pixels for window in windows], individuals, distractors, steps)
    for window, pixels in zip(windows, cleared):
        ledger.save(window.source, BACKGROUNDS, PurePosixPath(window.name), pixels)
    ledger.finish(BACKGROUNDS)
