"""The tables of objects, counted or not: one row each, with the unit in every column's name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from plankexp._utils.files import write_csv
from plankexp.data.taxonomy import Taxon
from plankexp.ecology.axes import AXIS_COLUMNS, PHYSICAL_AXIS_COLUMNS, measure_axes
from plankexp.ecology.biomass import LengthWeights
from plankexp.ecology.measures import COLUMNS, PHYSICAL_COLUMNS, Measures, six_digits
from plankexp.instances import Instance

ObjectRow = dict[str, Any]  # by column

# The first columns of objects.csv and of others.csv. The measures follow.
NAMING = ("image", "object_id", "taxon", "lineage", "taxon_confidence", "score")
OTHER_NAMING = ("image", "object_id", "verdict", "verdict_confidence", "nearest_taxon", "score")
BIOMASS = "biomass_ug"
EXCLUDED = "excluded"  # the verdict on an animal outside the counting region or the size limits


class ListedObject(NamedTuple):
    """An outlined object, with what the model or a person has said of it."""

    instance: Instance
    taxon: Taxon | None  # its own or, if it is no animal, the one that it is most like
    is_animal: bool  # of a taxon that is counted
    validated: bool = False  # whether a person has said so
    excluded: str = ""  # why it is not counted, whatever it is

    @property
    def is_counted(self) -> bool:
        return self.is_animal and not self.excluded


def measure_names(calibrated: bool) -> list[str]:
    """The measured columns of both tables, in their order."""
    if not calibrated:
        return [*COLUMNS, *AXIS_COLUMNS]
    return [*COLUMNS, *PHYSICAL_COLUMNS, *AXIS_COLUMNS, *PHYSICAL_AXIS_COLUMNS]


def object_row(
    image: str, one: ListedObject, measures: Measures, length_weights: LengthWeights | None = None
) -> ObjectRow:
    """The object's row, which gets its `object_id` once all images are done.

    Only the rows of objects that are not counted have a `verdict`.
    """
    row: ObjectRow = {"image": image, "score": round(one.instance.score, 4), "validated": int(one.validated)}
    row |= measures
    row |= measure_axes(one.instance.mask, measures.get("um_per_px"))
    if one.is_counted and one.taxon:
        return row | _animal_cells(one.instance, one.taxon) | _biomass_cell(one.taxon, row, length_weights)
    return row | _other_cells(one)


def _animal_cells(animal: Instance, taxon: Taxon) -> ObjectRow:
    return {"taxon": taxon.name, "lineage": taxon.path, "taxon_confidence": round(animal.confidence, 4)}


def _biomass_cell(taxon: Taxon, measures: Measures, length_weights: LengthWeights | None) -> ObjectRow:
    """There is no cell without coefficients for the taxon, or without a size in micrometres."""
    equation = length_weights.of(taxon) if length_weights else None
    micrograms = equation.micrograms(measures) if equation else None
    return {} if micrograms is None else {BIOMASS: six_digits(micrograms)}


def _other_cells(other: ListedObject) -> ObjectRow:
    verdict, confidence = (EXCLUDED, 1.0) if other.is_animal else other.instance.verdict
    return {
        "verdict": verdict,
        "verdict_confidence": round(confidence, 4),
        "nearest_taxon": other.taxon.name if other.taxon else "",
        "excluded": other.excluded,
    }


def write_animals(path: Path, rows: Sequence[ObjectRow], calibrated: bool, with_biomass: bool) -> None:
    columns = [*NAMING, *measure_names(calibrated), "validated"]
    if with_biomass:
        columns.append(BIOMASS)
    write_csv(path, columns, rows)


def write_others(path: Path, rows: Sequence[ObjectRow], calibrated: bool) -> None:
    write_csv(path, [*OTHER_NAMING, *measure_names(calibrated), "validated", "excluded"], rows)
