"""Cutting every crop, and deciding which cuts can be trusted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from plankexp._utils import hardware
from plankexp._utils.progress import track
from plankexp._utils.threads import in_threads
from plankexp.cutting.changes import placed
from plankexp.cutting.judging import RoughCut, UsualQuality, finish
from plankexp.cutting.manifest import Manifest, ManifestEntry
from plankexp.cutting.refiner import Refiner, TrainingCut
from plankexp.cutting.skipped import SkippedFiles
from plankexp.cutting.sources import SourceCrop
from plankexp.data.crops import check_mask, read_masked, taking_turns
from plankexp.data.cutouts import Individual
from plankexp.data.images import Image, list_images
from plankexp.data.images.bit_depth import Camera
from plankexp.data.layout import INDIVIDUALS
from plankexp.data.taxonomy import UNNAMED, Taxon
from plankexp.errors import InputError, is_out_of_memory

MAX_EXAMPLES = 300
MIN_TRUSTED = 3  # with fewer, the classical cuts stay as they are


def cut_individuals(
    crops: Mapping[SourceCrop, ManifestEntry],
    manifest: Manifest,
    camera: Camera | None,
    steps: int,
    skipped: SkippedFiles,
) -> None:
    """Cut and save those of `crops` that the manifest does not have yet."""
    pending = {source: entry for source, entry in crops.items() if not manifest.is_done(entry.source)}
    if not pending:
        return
    first = _first_cuts(list(pending), camera)
    usual_quality = UsualQuality.of((str(source.folder), rough) for source, rough in first.items())
    accepted = taking_turns(list_images(manifest.root / INDIVIDUALS), lambda path: str(path.parent))
    earlier = manifest.begin(INDIVIDUALS, accepted[:MAX_EXAMPLES]) if first else []
    refiner = _train(first, usual_quality, earlier, steps)

    def cut(source: SourceCrop) -> tuple[Image, str] | InputError:
        try:
            rough = first.pop(source, None) or _rough(source, camera)
        except InputError as error:
            return error
        mask, doubt = finish(rough, refiner, usual_quality.for_taxon(str(source.folder)))
        return np.dstack([rough.pixels, mask * np.uint8(255)]), doubt

    unsaved = [source for source, entry in pending.items() if entry.source not in manifest.entries]
    with hardware.core_each() as threads:
        results = in_threads(cut, unsaved, threads)
        for result, source in zip(results, track(unsaved, "Cutting"), strict=True):
            if isinstance(result, InputError):
                skipped.fail(source.path, result)
            else:
                pixels, doubt = result
                manifest.save(placed(pending[source], source, doubt), pixels)
    manifest.finish(INDIVIDUALS)


def _first_cuts(sources: Sequence[SourceCrop], camera: Camera | None) -> dict[SourceCrop, RoughCut]:
    """The classical cuts of a sample of the crops, taken from each taxon in turn."""
    sample = taking_turns(sources, lambda source: str(source.folder))[:MAX_EXAMPLES]
    cuts = {}
    for source in track(sample, "First cuts"):
        with suppress(InputError):  # it is reported when all the crops are cut
            cuts[source] = _rough(source, camera)
    return cuts


def _rough(source: SourceCrop, camera: Camera | None) -> RoughCut:
    try:
        return _read_and_cut(source, camera)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"{source.path}: out of memory; it is too large for a crop") from error


def _read_and_cut(source: SourceCrop, camera: Camera | None) -> RoughCut:
    pixels, mask = read_masked(source.path, source.mask, camera)
    if mask is not None:
        check_mask(source.mask or source.path, mask, pixels.shape)
        return RoughCut.given(pixels, mask)
    return RoughCut.of(pixels)


def _train(
    first: dict[SourceCrop, RoughCut], usual_quality: UsualQuality, earlier: Sequence[Path], steps: int
) -> Refiner | None:
    """Train on the user's masks, what the dataset already holds, and the better half of the first cuts."""
    if all(rough.is_given for rough in first.values()):
        return None
    examples = []
    for source, rough in first.items():
        individual = Individual(rough.frame.pixels, rough.cut.mask, Taxon(UNNAMED))
        trusted = rough.is_exemplary(usual_quality.for_taxon(str(source.folder)))
        examples.append(TrainingCut(individual, trusted))
    for path in earlier:
        pixels, mask = read_masked(path)
        if mask is not None:
            examples.append(TrainingCut(Individual(pixels, mask, Taxon(UNNAMED)), trusted=True))
    examples = [example for example in examples if example.individual.mask.any()]
    trusted_examples = [example for example in examples if example.trusted]
    return Refiner(examples, steps) if len(trusted_examples) >= MIN_TRUSTED else None
