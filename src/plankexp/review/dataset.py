"""A reviewed folder as a dataset, which is made anew whenever the decisions change."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from plankexp._utils.files import build_once, digest, digest_file
from plankexp._utils.progress import console, counted
from plankexp.cutting.windows import MAX_PIXELS, MAX_SCANS, WINDOW
from plankexp.data.annotations.splits import TRAIN
from plankexp.data.cutouts import erase
from plankexp.data.images import calibration, write_image
from plankexp.data.images.calibration import Calibration
from plankexp.data.layout import BACKGROUNDS, DISTRACTORS, INDIVIDUALS, SCANS
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.geometry import Box
from plankexp.review.crops import cut_out, seen_in, taxon_folders, write_crop, write_taxonomy
from plankexp.review.decision_file import DECISIONS
from plankexp.review.decisions import DEBRIS_LABEL, Label
from plankexp.review.doubt import doubts
from plankexp.review.job import JOB
from plankexp.review.lessons import taxa_to_learn
from plankexp.review.outlines import OutlineIndex
from plankexp.review.state import Item, Reviewed, ReviewedPhoto
from plankexp.tiling import Tiling

ENOUGH_CROPS = 30  # of a taxon. With fewer validated ones, the model's surest guesses are added
SURE_BELOW = 0.25  # the doubt in such a guess
SURE_DEBRIS = 0.6  # the chance from which an undecided object stays in a background


def is_reviewed_folder(root: Path) -> bool:
    """Whether it holds the results of `predict`, and no dataset of its own."""
    return (root / JOB).is_file() and not (root / INDIVIDUALS).exists() and not any(root.glob(f"{TRAIN}*"))


def reviewed_dataset(root: Path, cache: Path) -> Path:
    """The folder in `cache` that holds the dataset for the present decisions in `root`."""
    reviewed = Reviewed.load(root)
    if not any(item.validated for item in reviewed.items()):
        raise InputError(f"data.root: no object in {root} is reviewed yet; run `plankexp review {root}`")
    key = digest([version("plankexp"), digest_file(root / JOB), digest_file(root / DECISIONS)])
    folder = cache / f"reviewed-{key}" / root.resolve().name
    build_once(folder, partial(write_dataset, reviewed))
    return folder


def write_dataset(reviewed: Reviewed, root: Path) -> None:
    """It has no train.json, since outlines that a model drew are no truth to score a model against."""
    job = reviewed.job
    um_per_px = calibration.shared(
        [photo.conditions.um_per_px for photo in job.photos], "the reviewed photos"
    )
    Calibration(um_per_px=um_per_px, camera=job.camera).write(root / calibration.FILE)
    _write_crops(reviewed, root)
    for number, (one, windows) in enumerate(_chosen_windows(reviewed)):
        _write_windows(reviewed, one, windows, root, number)


def _write_crops(reviewed: Reviewed, root: Path) -> None:
    taxa, _ = taxa_to_learn(reviewed)
    names = taxon_folders(taxa)
    folders = {label: root / INDIVIDUALS / name for label, name in names.items()}
    folders[DEBRIS_LABEL] = root / DISTRACTORS

    def write(items: Sequence[Item]) -> Counter[Label]:
        written: Counter[Label] = Counter()
        for item, cut in cut_out(reviewed, {item.outline.id for item in items}):
            write_crop(folders[item.label], item, cut)
            written[item.label] += 1
        return written

    validated = write([item for item in reviewed.items() if item.validated and item.label in folders])
    guessed = write(_surest_guesses(reviewed, {label: ENOUGH_CROPS - validated[label] for label in names}))
    write_taxonomy(root, taxa, names)
    _announce(taxa, validated, guessed)


def _surest_guesses(reviewed: Reviewed, lacking: dict[Label, int]) -> list[Item]:
    """Without them, a taxon that needed no correction would be lost, and the others known by hard cases."""
    items = [item for item in reviewed.items() if item.is_counted and not item.validated]
    doubt = doubts([item.guess for item in items if item.guess], reviewed.job.threshold)
    taken: Counter[Label] = Counter()
    surest = []
    for row in np.argsort(doubt):
        label = items[row].label
        if doubt[row] < SURE_BELOW and taken[label] < lacking.get(label, 0):
            taken[label] += 1
            surest.append(items[row])
    return surest


def _announce(taxa: Sequence[Taxon], validated: Counter[Label], guessed: Counter[Label]) -> None:
    console.print(
        f"The review gives {counted(validated.total(), 'validated crop')}. Where a taxon has few, "
        f"the model's surest guesses are added: {guessed.total()} in all"
    )
    written = validated + guessed
    lost = [taxon.name for taxon in taxa if not written[Label(taxon.name)]]
    if lost:
        console.print(f"Warning: the new model will not know {', '.join(lost)}, for lack of a crop")


def _chosen_windows(reviewed: Reviewed) -> list[tuple[ReviewedPhoto, list[Box]]]:
    """As many as `prepare` would take. Those with the most validated objects come first."""
    candidates = []
    for number, one in enumerate(reviewed.photos):
        validated = OutlineIndex([item.outline for item in one.items if item.validated])
        for window in Tiling(WINDOW, 0, WINDOW).windows(*one.photo.size):
            candidates.append((len(validated.overlapping(window)), number, window))
    candidates.sort(key=lambda candidate: -candidate[0])
    chosen: dict[int, list[Box]] = {}
    room = MAX_PIXELS
    for _, number, window in candidates[:MAX_SCANS]:
        if room > 0:
            x0, y0, x1, y1 = window
            room -= (x1 - x0) * (y1 - y0)
            chosen.setdefault(number, []).append(window)
    return [(reviewed.photos[number], windows) for number, windows in chosen.items()]


def _write_windows(
    reviewed: Reviewed, one: ReviewedPhoto, windows: list[Box], root: Path, number: int
) -> None:
    """Each as a scan without labels, and as a background with all that may be an animal painted out."""
    outlines = [item.outline for item in one.items if not _is_surely_debris(item)]
    index = OutlineIndex(outlines)
    with reviewed.job.open(one.photo) as scan:
        for window in windows:
            x, y = window[:2]
            name = f"photo{number}_x{x}_y{y}.png"
            pixels = np.ascontiguousarray(scan.read(window))
            painted_out = seen_in(window, [outlines[row] for row in index.overlapping(window)])
            write_image(root / SCANS / name, pixels)
            write_image(root / BACKGROUNDS / name, erase(pixels, painted_out.objects))


def _is_surely_debris(item: Item) -> bool:
    is_sure = item.validated or (item.guess is not None and item.guess.debris >= SURE_DEBRIS)
    return item.label == DEBRIS_LABEL and is_sure
