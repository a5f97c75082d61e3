"""A model applied to files and folders: `plankexp predict` as a function."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isclose
from pathlib import Path

from plankexp._utils.claims import claim
from plankexp._utils.progress import closing_line, console, counted, track
from plankexp.data.images import camera_of
from plankexp.data.images.bit_depth import Camera
from plankexp.data.images.listing import ImageListing, gather_images, readable
from plankexp.data.images.scans import Scan, open_scan
from plankexp.ecology.assignment import SampleAssignment, assign_samples
from plankexp.ecology.biomass import read_length_weights
from plankexp.ecology.conditions import ImageConditions
from plankexp.ecology.samples import SampleRow, SampleTable, read_sample_table
from plankexp.ecology.writer import INSTANCES
from plankexp.errors import InputError, check_positive, check_share, is_out_of_memory
from plankexp.inference.cache import CachedPredictor
from plankexp.inference.magnification import SizeVotes, size_votes, size_warnings
from plankexp.inference.predictor import Predictor
from plankexp.ready import GENERAL, GENERAL_FILE, model_file
from plankexp.review.decision_file import DECISIONS, DecisionFile
from plankexp.review.job import Job, Location, Photo
from plankexp.review.options import JobOptions
from plankexp.review.publishing import EARLIER_OUTPUTS, OUTPUTS, TOO_LARGE, output_names, write_results
from plankexp.review.sampling import SAMPLE
from plankexp.review.state import Reviewed

PROGRESS = ".progress"  # the folder of the cache
SAME_SIZE_WITHIN = 0.05  # relative; people round the size of a pixel
PATH_START = r"""(?<![^\s('"])"""  # a message's start, or after a space, a bracket or a quote
INFO_BYTES = 200  # at the start of instances.json, which hold its `info`


@dataclass
class PredictionSummary:
    counts: dict[str, Counter[str]] = field(default_factory=dict)  # by image, then taxon
    failures: list[str] = field(default_factory=list)  # a line for each picture or subsample that is lacking
    warnings: dict[str, Sequence[str]] = field(default_factory=dict)  # by image


def predict(
    model: Path | str,
    images: Path | str | Sequence[Path | str],
    out: Path | str,
    min_score: float | None = None,
    um_per_px: float | None = None,
    samples: Path | str | None = None,
    ecotaxa: bool = False,
    biomass: Path | str | None = None,
    animal_length: float | None = None,
) -> PredictionSummary:
    """Write the files of docs/predicting.md to `out`. `images` is a file or folder, or a list of them.

    An image that cannot be read does not stop the job. It is named in the result's `failures`.
    The decisions of an earlier review in `out` are kept, and the results follow them.
    """
    out = Path(out)
    check_share("--min-score", min_score)
    check_positive("--um-per-px", um_per_px)
    given = [Path(images)] if isinstance(images, Path | str) else [Path(path) for path in images]
    listing = _gather(given, other_inputs=[model, samples, biomass])
    model_path = model_file(model)
    cached = CachedPredictor(model_path, out / PROGRESS, animal_length)
    card = cached.predictor.card
    cached.predictor.tiling(um_per_px)  # refuses an impossible magnification before anything is written
    table = None
    if samples:
        table = read_sample_table(Path(samples), um_per_px, bool(card.um_per_px), stations=ecotaxa)
    assignment = assign_samples(table, listing) if table else SampleAssignment()
    length_weights = read_length_weights(Path(biomass)) if biomass else None
    threshold = card.threshold if min_score is None else min_score

    names = output_names(bool(assignment.unit), ecotaxa)
    inherited = EARLIER_OUTPUTS if _holds_prediction(out) else ()
    with claim(out, "predict", names, inherits=inherited, subfolders=[PROGRESS]) as held:
        decisions = DecisionFile(out)  # refuses a damaged file before the long work
        camera = camera_of([list(listing.images.values())], card.camera)
        segmenting = _Segmenting(cached, out, camera, um_per_px, threshold, assignment)
        photos, unread = segmenting.photos(listing)
        failures = [*unread.values(), *_left_out_pictures(listing)]
        if not photos:
            raise InputError(failures[0])
        summary = _closing_line(listing, unread, table, assignment)
        options = JobOptions(
            ecotaxa=ecotaxa,
            length_weights=length_weights,
            volume_unit=assignment.unit,
            fraction_source=assignment.fraction_source,
            sample_rows=assignment.of_image,
            incomplete=[(part, _shareable(reason, given)) for part, reason in assignment.incomplete.items()],
            station_fault=table.station_fault if table else "",
            min_score=min_score,
            model_threshold=card.threshold,
            model_um_per_px=card.um_per_px,
            model_takes_any_scale=card.any_scale,
            made_data=card.made_data,
            failures=[_shareable(failure, given) for failure in failures],
            summary=_shareable(summary, given),
        )
        source = GENERAL if model_path == GENERAL_FILE else Location.of(model_path, out)
        job = Job(out, source, tuple(card.taxa), threshold, camera, photos, options.stored())
        decisions.refresh()
        published = write_results(held, Reviewed(job, decisions.standing().values()))
        job.write()
        cached.delete_unused_records()

    lines = [*published.sources, *published.notes]
    if cached.reused_images:
        lines.append(f"{cached.reused_images} of {len(listing.images)} images had been segmented before")
    if decisions.standing():
        lines.append(f"The results follow {counted(len(decisions.standing()), 'decision')} of your review")
    for line in (*lines, summary):
        console.print(line)
    later_failures = published.failures[len(failures) :]  # those before them lack their full paths
    return PredictionSummary(dict(published.counts), failures + later_failures, published.warnings)


def image_warnings(predictor: Predictor, scan: Scan, um_per_px: float | None) -> list[str]:
    """Say in full sentences why an image's count may be wrong."""
    card = predictor.card
    warnings = []
    if card.um_per_px and not um_per_px:
        warnings.append(
            f"The pixel size is not known, so the model's {card.um_per_px:g} µm was assumed "
            "in finding the animals. Give it with --um-per-px."
        )
    if um_per_px and scan.um_per_px and not isclose(um_per_px, scan.um_per_px, rel_tol=SAME_SIZE_WITHIN):
        warnings.append(
            f"The file states a pixel size of {scan.um_per_px:g} µm, but the {um_per_px:g} µm "
            "that you gave was used."
        )
    if card.familiar:
        warnings += card.familiar.look_warnings(scan)
    return warnings


@dataclass
class _Segmenting:
    """Takes each image through the model."""

    cached: CachedPredictor
    out: Path
    camera: Camera | None
    um_per_px: float | None  # as given for all images
    threshold: float
    samples: SampleAssignment

    def photos(self, listing: ImageListing) -> tuple[tuple[Photo, ...], dict[str, str]]:
        """Also return a message for each image that could not be counted, by its name."""
        segmented = []
        unread = {}
        for name, path in track(list(listing.images.items()), "Segmenting"):
            try:
                segmented.append(self._photo(name, path))
            except Exception as error:
                if not isinstance(error, InputError) and not is_out_of_memory(error):
                    raise
                unread[name] = readable(_failure_message(path, error))
                self.samples.leave_out(self.samples.of_image.get(name), f"{name} was not read")
        about_size = size_warnings([votes for _, votes in segmented])
        photos = [replace(one, warnings=one.warnings + more) for (one, _), more in zip(segmented, about_size)]
        return tuple(photos), unread

    def _photo(self, name: str, path: Path) -> tuple[Photo, SizeVotes]:
        with open_scan(path, self.camera) as scan:
            conditions = _conditions(scan, self.samples.of_image.get(name), self.um_per_px)
            found = self.cached(path, scan, conditions.um_per_px).without_pieces(self.threshold)
            warnings = image_warnings(self.cached.predictor, scan, conditions.um_per_px)
            votes = size_votes(self.cached.predictor, scan, found, conditions.um_per_px)
        return Photo.of(name, path, self.out, found, conditions, tuple(warnings)), votes


def _failure_message(path: Path, error: Exception) -> str:
    if not isinstance(error, InputError):
        return f"{path}: {TOO_LARGE}"
    if str(path) in str(error):
        return str(error)
    return f"{path}: {error}"


def _shareable(message: str, given: Sequence[Path]) -> str:
    """The message without the folders above what was given. It goes into files that people share."""
    folders: set[Path] = set()
    for path in given:
        folders.update(Path(os.path.abspath(path)).parents[:-1])  # noqa: PTH100, as `gather_images` does
    for folder in sorted(folders, reverse=True):  # each comes before the folders above it
        prefix = readable(f"{folder}{os.sep}")
        message = re.sub(PATH_START + re.escape(prefix), "", message)
    return message


def _conditions(scan: Scan, row: SampleRow | None, um_per_px: float | None) -> ImageConditions:
    if row and row.um_per_px:
        return ImageConditions(row.um_per_px, "the sample table", scan.white)
    if um_per_px:
        return ImageConditions(float(um_per_px), "the option --um-per-px", scan.white)
    return ImageConditions(scan.um_per_px, scan.um_per_px_source, scan.white)


def _gather(given: Sequence[Path], other_inputs: Sequence[Path | str | None]) -> ImageListing:
    """List the images. The model, the table and earlier results may lie among them without being reported."""
    listing = gather_images(given)
    used = {Path(path).resolve() for path in other_inputs if path}
    for name, entry in list(listing.left_out.items()):
        is_other_input = entry.path.is_file() and entry.path.resolve() in used
        if is_other_input or _is_earlier_result(entry.path):
            del listing.left_out[name]
    if not listing.images and not _left_out_pictures(listing):
        raise InputError("none of the files given is an image")
    return listing


def _is_earlier_result(path: Path) -> bool:
    is_listed = path.name in (*OUTPUTS, DECISIONS, SAMPLE) or path.name.startswith("reviewed-")
    has_result_name = is_listed or path.name.startswith(".") or ".kept-" in path.name
    return has_result_name and (path.parent / PROGRESS).is_dir()


def _holds_prediction(folder: Path) -> bool:
    """Tell by its instances.json whether `predict` wrote this folder. Up to 0.2.1, it left no other mark."""
    try:
        with (folder / INSTANCES).open("rb") as file:
            start = file.read(INFO_BYTES)
    except OSError:
        return False
    return b'"count_threshold"' in start


def _left_out_pictures(listing: ImageListing) -> list[str]:
    """A message for each file that may hold a picture, but is not read as an image."""
    return [
        f"{name} is not counted: {entry.reason}"
        for name, entry in listing.left_out.items()
        if entry.may_hold_picture
    ]


def _closing_line(
    listing: ImageListing, unread: dict[str, str], table: SampleTable | None, samples: SampleAssignment
) -> str:
    """Say what was read, and what was left out for which reason."""
    read = counted(len(listing.images) - len(unread), "image")
    reasons = dict.fromkeys(unread, "it could not be counted")
    reasons |= {name: entry.reason for name, entry in listing.left_out.items()}
    reasons |= dict.fromkeys(listing.copies, "it is a copy of another image")
    if table:
        used_rows = len(table.rows) - len(samples.idle_rows)
        read += f" and {counted(used_rows, 'row')} of the sample table"
        reasons |= {f"the row {name}": "it names none of the images" for name in samples.idle_rows}
        reasons |= {f"the column '{name}'": "it is not used" for name in table.unused}
        if table.totals:
            reasons[f"the row {table.totals}"] = "it sums up the others"
    return closing_line(read, reasons)
