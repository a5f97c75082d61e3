"""Writes the tables, the report and the EcoTaxa archive from a job and its decisions.

`predict` and `review` both publish this way.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pydantic import TypeAdapter

from plankexp._utils.claims import Claim, claim
from plankexp._utils.files import digest, write_text
from plankexp._utils.progress import counted, track
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.abundance import Counts
from plankexp.ecology.conditions import describe_conditions
from plankexp.ecology.notes import result_notes
from plankexp.ecology.objects import ListedObject
from plankexp.ecology.writer import (
    CONCENTRATIONS,
    COUNTS,
    ECOTAXA,
    IMAGES,
    INSTANCES,
    OBJECTS,
    OTHERS,
    POLYGONS,
    SPECTRUM,
    TOTALS,
    ResultWriter,
)
from plankexp.errors import InputError, is_out_of_memory
from plankexp.reports.found import PredictionReport
from plankexp.review.decisions import DEBRIS_LABEL, Decision
from plankexp.review.estimates import estimate_error
from plankexp.review.examined import scale_volumes
from plankexp.review.options import JobOptions
from plankexp.review.questions import covers_job
from plankexp.review.sampling import RandomSample, load_sample
from plankexp.review.state import Item, Reviewed, ReviewedPhoto

REPORT = "report.html"
EARLIER_OUTPUTS = (INSTANCES, POLYGONS, REPORT, ECOTAXA, OBJECTS, COUNTS, CONCENTRATIONS)  # up to 0.2.1
OUTPUTS = (*EARLIER_OUTPUTS, OTHERS, IMAGES, TOTALS, SPECTRUM)
PUBLISHED = ".published"  # holds a digest of all that the outputs were written from
TOO_LARGE = "out of memory; save it as a tiled TIFF, or cut it into parts"

_DECISIONS = TypeAdapter(tuple[Decision, ...])


@dataclass
class Published:
    counts: Counts
    failures: list[str]  # a line for each picture or subsample that is lacking
    warnings: dict[str, Sequence[str]]  # by image
    sources: list[str]  # of the numbers that the results rest on
    notes: list[str]


def publish(reviewed: Reviewed) -> Published:
    """Write the results again. If a photo is gone, or the user has edited a result, nothing is changed."""
    options = JobOptions.model_validate(reviewed.job.options)
    names = output_names(bool(options.volume_unit), options.ecotaxa)
    with claim(reviewed.job.folder, "predict", names) as held:
        return write_results(held, reviewed)


def is_current(reviewed: Reviewed) -> bool:
    """Whether the results on disk follow this job, these decisions and the stored random sample."""
    path = reviewed.job.folder / PUBLISHED
    version = _version(reviewed, load_sample(reviewed.job.folder))
    return path.is_file() and path.read_bytes() == version.encode()


def output_names(has_volumes: bool, ecotaxa: bool) -> list[str]:
    """The files that a job writes."""
    names = list(OUTPUTS)
    if not has_volumes:
        names.remove(CONCENTRATIONS)
    if not ecotaxa:
        names.remove(ECOTAXA)
    return names


def write_results(held: Claim, reviewed: Reviewed) -> Published:
    """As `publish`, into a folder that is claimed already."""
    job = reviewed.job
    options = JobOptions.model_validate(job.options)
    sample = load_sample(job.folder)
    samples = options.samples()
    scale_volumes(samples, reviewed.photos)
    report = PredictionReport(len(job.photos), len(reviewed.taxa))
    with held.staged(OUTPUTS) as scratch:
        results = ResultWriter(
            scratch, reviewed.taxa, job.threshold, samples, options.ecotaxa, options.length_weights
        )
        with results:
            too_large = _add_photos(reviewed, results, report)
            failures = [*options.failures, *too_large, *samples.failures()]
            if not results.animals:
                raise InputError(failures[0])
            tallies = results.write(estimate_error(reviewed, sample))
        notes = _review_notes(reviewed, sample)
        if options.ecotaxa and options.station_fault:
            notes.append(f"The archive for EcoTaxa has no dates or places: {options.station_fault}")
        # A model that was learnt in the review has a threshold of its own.
        model_threshold = options.model_threshold if job.threshold == options.min_score else job.threshold
        can_rescale = options.model_takes_any_scale or bool(options.model_um_per_px)
        notes += result_notes(results, model_threshold, can_rescale)
        report.write(
            scratch / REPORT,
            results,
            tallies,
            made_data=options.made_data,
            failures=failures,
            notes=notes,
            summary=options.summary,
        )
        write_text(scratch / PUBLISHED, _version(reviewed, sample))
    sources = describe_conditions(results.conditions, samples)
    return Published(tallies.counts, failures, results.warnings, sources, notes)


def _add_photos(reviewed: Reviewed, results: ResultWriter, report: PredictionReport) -> list[str]:
    """Return a line for each photo that did not fit in memory."""
    failures = []
    for one in track(reviewed.photos, "Measuring"):
        name = one.photo.name
        try:
            _add_photo(reviewed, one, results, report)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            failures.append(f"{name}: {TOO_LARGE}")
            results.samples.leave_out(results.samples.of_image.get(name), f"{name} was not read")
    return failures


def _add_photo(
    reviewed: Reviewed, one: ReviewedPhoto, results: ResultWriter, report: PredictionReport
) -> None:
    labels = {taxon.name: label for label, taxon in enumerate(results.taxa)}
    objects = [_listed(item, results.taxa, labels) for item in one.items]
    with reviewed.job.open(one.photo) as scan:
        measured = results.measure(one.photo.name, scan, objects, one.photo.conditions)
        # Drawing may run out of memory, so it comes before anything of this image is stored.
        pictures = report.draw(scan, measured)
        results.add(scan, measured, list(one.photo.warnings))
        report.add(pictures)


def _listed(item: Item, taxa: Sequence[Taxon], labels: Mapping[str, int]) -> ListedObject:
    """What a person has decided is certain, so its chances are 1 and 0."""
    instance = item.outline.instance()
    if item.guess:
        instance = item.guess.applied_to(instance)
    if item.validated and item.label.is_taxon:
        instance = replace(instance, score=1.0, label=labels[item.label.name], confidence=1.0, debris=0.0)
    elif item.validated:
        instance = replace(instance, score=0.0, debris=1.0 if item.label == DEBRIS_LABEL else 0.0)
    taxon = taxa[instance.label] if item.guess or item.label.is_taxon else None
    return ListedObject(instance, taxon, item.label.is_taxon, item.validated, item.excluded)


def _review_notes(reviewed: Reviewed, sample: RandomSample | None) -> list[str]:
    notes = []
    if reviewed.absent_photos:
        notes.append(
            f"The decisions on {counted(len(reviewed.absent_photos), 'photo')} are kept but not used, "
            "because no photo of this job has the same content."
        )
    if sample and not covers_job(sample, reviewed):
        notes.append(
            "The model's error is unmeasured, because photos were added after the random sample was drawn. "
            "Draw a new one in `plankexp review`."
        )
    if partly_counted := [one for one in reviewed.photos if one.bounds.areas]:
        notes.append(
            f"Only a part of {counted(len(partly_counted), 'photo')} is counted, "
            "because of a counting region or an ignored area."
        )
    return notes + _size_notes(reviewed)


def _size_notes(reviewed: Reviewed) -> list[str]:
    sizes = reviewed.sizes
    unit = "µm" if sizes.unit == "um" else "pixels"
    limits = []
    if sizes.smallest:
        limits.append(f"at least {sizes.smallest:g}")
    if sizes.largest:
        limits.append(f"at most {sizes.largest:g}")
    if not limits:
        return []
    notes = [f"Only animals with an equivalent diameter of {' and '.join(limits)} {unit} are counted."]
    if sizes.unit == "um" and not all(photo.conditions.um_per_px for photo in reviewed.job.photos):
        notes.append("The size limits do not apply to the images whose pixel size is not known.")
    return notes


@lru_cache(maxsize=1)
def _version(reviewed: Reviewed, sample: RandomSample | None) -> str:
    decisions = hashlib.sha256(_DECISIONS.dump_json(reviewed.decisions)).hexdigest()
    turns = sum(unit.turn for unit in sample.units) if sample else None  # no two draws have the same sum
    return digest([reviewed.job.digest, decisions, turns])
