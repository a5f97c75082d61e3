"""A model applied to files and folders: `plankexp predict` as a function."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path

from plankexp._utils.claims import claim
from plankexp._utils.progress import closing_line, console, counted, track
from plankexp.data.images import camera_of
from plankexp.data.images.bit_depth import Camera
from plankexp.data.images.listing import ImageListing, gather_images, readable
from plankexp.data.images.scans import Scan, open_scan
from plankexp.ecology.assignment import SampleAssignment, assign_samples
from plankexp.ecology.conditions import ImageConditions, describe_conditions
from plankexp.ecology.notes import result_notes
from plankexp.ecology.samples import SampleRow, read_sample_table
from plankexp.ecology.writer import (
    CONCENTRATIONS,
    COUNTS,
    ECOTAXA,
    IMAGES,
    INSTANCES,
    OBJECTS,
    OTHERS,
    POLYGONS,
    ResultWriter,
)
from plankexp.errors import InputError, check_positive, check_share, is_out_of_memory
from plankexp.inference.cache import CachedPredictor
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances
from plankexp.reports.found import PredictionReport

PROGRESS = ".progress"  # the folder of the cache
REPORT = "report.html"
EARLIER_OUTPUTS = (INSTANCES, POLYGONS, REPORT, ECOTAXA, OBJECTS, COUNTS, CONCENTRATIONS)  # up to 0.2.1
OUTPUTS = (*EARLIER_OUTPUTS, OTHERS, IMAGES)
SAME_SIZE_WITHIN = 0.05  # relative; people round the size of a pixel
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
) -> PredictionSummary:
    """Write the files of docs/predicting.md to `out`. `images` is a file or folder, or a list of them.

    An image that cannot be read does not stop the job. It is named in the result's `failures`.
    """
    out = Path(out)
    check_share("--min-score", min_score)
    check_positive("--um-per-px", um_per_px)
    listing = _gather(images, other_inputs=[model, samples])
    cached = CachedPredictor(Path(model), out / PROGRESS)
    card = cached.predictor.card
    cached.predictor.tiling(um_per_px)  # refuses an impossible magnification before anything is written
    assignment = SampleAssignment()
    if samples:
        table = read_sample_table(Path(samples), um_per_px, bool(card.um_per_px), stations=ecotaxa)
        assignment = assign_samples(table, listing)
    threshold = card.threshold if min_score is None else min_score

    names = _output_names(assignment, ecotaxa)
    inherited = EARLIER_OUTPUTS if _holds_prediction(out) else ()
    report = PredictionReport(len(listing.images), len(card.classes))
    with claim(out, "predict", names, inherits=inherited, subfolders=[PROGRESS]) as held:
        with (
            held.staged(OUTPUTS) as scratch,
            ResultWriter(scratch, card.taxa, threshold, assignment, ecotaxa) as results,
        ):
            unread = _Counting(cached, um_per_px, results, report).count_all(listing)
            failures = [*unread.values(), *_left_out_pictures(listing), *assignment.failures()]
            if not results.counts:
                raise InputError(failures[0])
            results.write()
            notes = result_notes(results, card.threshold, card.um_per_px)
            summary = _closing_line(listing, unread, assignment)
            report.write(
                scratch / REPORT, results, card=card, failures=failures, notes=notes, summary=summary
            )
        cached.delete_unused_records()

    if cached.reused_images:
        notes.append(f"{cached.reused_images} of {len(listing.images)} images had been segmented before")
    for line in (*describe_conditions(results.conditions, assignment), *notes, summary):
        console.print(line)
    return PredictionSummary(results.counts, failures, results.warnings)


def image_warnings(predictor: Predictor, scan: Scan, found: Instances, um_per_px: float | None) -> list[str]:
    """Say in full sentences why an image's count may be wrong. `found` holds every outlined object."""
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
        zoom = predictor.tiling(um_per_px).tile / card.tiling.tile
        warnings += card.familiar.look_warnings(scan)
        warnings += card.familiar.size_warnings(found, card.classes, card.threshold, zoom)
    return warnings


@dataclass
class _Counting:
    """Takes each image through the model, and then to the result files and the report."""

    cached: CachedPredictor
    um_per_px: float | None  # as given for all images
    results: ResultWriter
    report: PredictionReport

    def count_all(self, listing: ImageListing) -> dict[str, str]:
        """Return a message for each image that could not be counted, by its name."""
        camera = camera_of([list(listing.images.values())], self.cached.predictor.card.camera)
        samples = self.results.samples
        unread = {}
        for name, path in track(list(listing.images.items()), "Segmenting"):
            try:
                self._count_one(name, path, camera)
            except Exception as error:
                if not isinstance(error, InputError) and not is_out_of_memory(error):
                    raise
                unread[name] = readable(_failure_message(path, error))
                samples.leave_out(samples.of_image.get(name), f"{name} was not read")
        return unread

    def _count_one(self, name: str, path: Path, camera: Camera | None) -> None:
        with open_scan(path, camera) as scan:
            conditions = _conditions(scan, self.results.samples.of_image.get(name), self.um_per_px)
            found = self.cached(path, scan, conditions.um_per_px).without_pieces(self.results.min_score)
            warnings = image_warnings(self.cached.predictor, scan, found, conditions.um_per_px)
            measured = self.results.measure(name, scan, found, conditions)
            # Drawing may run out of memory, so it comes before anything of this image is stored.
            pictures = self.report.draw(scan, measured)
            self.results.add(scan, measured, warnings)
            self.report.add(pictures)


def _failure_message(path: Path, error: Exception) -> str:
    if not isinstance(error, InputError):
        return f"{path}: out of memory; save it as a tiled TIFF, or cut it into parts"
    if str(path) in str(error):
        return str(error)
    return f"{path}: {error}"


def _conditions(scan: Scan, row: SampleRow | None, um_per_px: float | None) -> ImageConditions:
    if row and row.um_per_px:
        return ImageConditions(row.um_per_px, "the sample table", scan.white)
    if um_per_px:
        return ImageConditions(um_per_px, "the option --um-per-px", scan.white)
    return ImageConditions(scan.um_per_px, scan.um_per_px_source, scan.white)


def _gather(
    images: Path | str | Sequence[Path | str], other_inputs: Sequence[Path | str | None]
) -> ImageListing:
    """List the images. The model, the table and earlier results may lie among them without being reported."""
    if isinstance(images, Path | str):
        images = [images]
    listing = gather_images([Path(path) for path in images])
    used = {Path(path).resolve() for path in other_inputs if path}
    for name, entry in list(listing.left_out.items()):
        is_other_input = entry.path.is_file() and entry.path.resolve() in used
        if is_other_input or _is_earlier_result(entry.path):
            del listing.left_out[name]
    if not listing.images and not _left_out_pictures(listing):
        raise InputError("none of the files given is an image")
    return listing


def _is_earlier_result(path: Path) -> bool:
    has_result_name = path.name in OUTPUTS or path.name.startswith(".") or ".kept-" in path.name
    return has_result_name and (path.parent / PROGRESS).is_dir()


def _holds_prediction(folder: Path) -> bool:
    """Tell by its instances.json whether `predict` wrote this folder. Up to 0.2.1, it left no other mark."""
    try:
        with (folder / INSTANCES).open("rb") as file:
            start = file.read(INFO_BYTES)
    except OSError:
        return False
    return b'"count_threshold"' in start


def _output_names(samples: SampleAssignment, ecotaxa: bool) -> list[str]:
    """The files that this job is going to write."""
    names = list(OUTPUTS)
    if not samples.unit:
        names.remove(CONCENTRATIONS)
    if not ecotaxa:
        names.remove(ECOTAXA)
    return names


def _left_out_pictures(listing: ImageListing) -> list[str]:
    """A message for each file that may hold a picture, but is not read as an image."""
    return [
        f"{name} is not counted: {entry.reason}"
        for name, entry in listing.left_out.items()
        if entry.may_hold_picture
    ]


def _closing_line(listing: ImageListing, unread: dict[str, str], samples: SampleAssignment) -> str:
    """Say what was read, and what was left out for which reason."""
    read = counted(len(listing.images) - len(unread), "image")
    reasons = dict.fromkeys(unread, "it could not be counted")
    reasons |= {name: entry.reason for name, entry in listing.left_out.items()}
    reasons |= dict.fromkeys(listing.copies, "it is a copy of another image")
    if samples.table:
        used_rows = len(samples.table.rows) - len(samples.idle_rows)
        read += f" and {counted(used_rows, 'row')} of the sample table"
        reasons |= {f"the row {name}": "it names none of the images" for name in samples.idle_rows}
        reasons |= {f"the column '{name}'": "it is not used" for name in samples.table.unused}
        if samples.table.totals:
            reasons[f"the row {samples.table.totals}"] = "it sums up the others"
    return closing_line(read, reasons)
