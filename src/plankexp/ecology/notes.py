"""What the user should know about a prediction's results, in a few lines for the console and the report."""

from collections.abc import Mapping, Sequence

from plankexp._utils.progress import counted
from plankexp.ecology.writer import COUNTS, ResultWriter

MAX_WARNINGS = 10  # different warnings in a summary
MAX_NAMED = 5  # images or taxa in one line


def result_notes(results: ResultWriter, model_threshold: float, can_rescale: bool) -> list[str]:
    notes = []
    pixel_sizes = {one.um_per_px for one in results.conditions.values()}
    if results.min_score < model_threshold:
        notes.append(f"Counts include doubtful objects: the model's own threshold is {model_threshold}.")
    if any(pixel_sizes) and not can_rescale:
        notes.append(
            "The model has no calibration, so the images were not rescaled: "
            "they must be at the magnification that it was trained on."
        )
    if any(pixel_sizes) and None in pixel_sizes:
        notes.append("Some images have no calibration, and their objects no sizes in micrometres.")
    return notes + _biomass_notes(results) + summarise_warnings(results.warnings)


def _biomass_notes(results: ResultWriter) -> list[str]:
    if not results.length_weights:
        return []
    notes = []
    if not results.calibrated:
        notes.append("There is no biomass, because the pixel size is not known. Give it with --um-per-px.")
    counted_taxa = {row["taxon"] for row in results.animal_rows}
    lacking = [taxon.name for taxon in results.taxa if not results.length_weights.of(taxon)]
    if unweighed := [name for name in lacking if name in counted_taxa]:
        notes.append(
            f"The length-weight table has no row for {_some_of(unweighed)}. "
            "These animals have no biomass, and their samples have no total biomass."
        )
    return notes


def _some_of(names: Sequence[str]) -> str:
    listed = ", ".join(names[:MAX_NAMED])
    if len(names) > MAX_NAMED:
        listed += f" and {len(names) - MAX_NAMED} more"
    return listed


def summarise_warnings(warnings: Mapping[str, Sequence[str]]) -> list[str]:
    """Turn each image's warnings into a few lines, with the commonest warning first."""
    images_with: dict[str, list[str]] = {}
    for name, texts in warnings.items():
        for text in texts:
            images_with.setdefault(text, []).append(name)
    commonest_first = sorted(images_with, key=lambda text: -len(images_with[text]))
    lines = []
    for text in commonest_first[:MAX_WARNINGS]:
        lines.append(f"Warning for {_some_of(images_with[text])}: {text}")
    if len(images_with) > MAX_WARNINGS:
        lines.append(f"In all, {COUNTS} has warnings for {counted(len(warnings), 'image')}.")
    return lines
