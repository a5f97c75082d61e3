"""The table of objects: one row each, with the unit in every column's name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plankexp.data.taxonomy import Taxon
from plankexp.ecology.measures import COLUMNS, PHYSICAL_COLUMNS, Measures
from plankexp.files import write_csv
from plankexp.instances import Instances

Row = dict[str, Any]

NAMING = ("image", "object_id", "taxon", "lineage", "taxon_confidence", "score")


def object_rows(
    image: str, animals: Instances, measures: Sequence[Measures], taxa: Sequence[Taxon], first_id: int
) -> list[Row]:
    rows = []
    for number, (animal, values) in enumerate(zip(animals, measures), first_id):
        taxon = taxa[animal.label]
        names = (image, number, taxon.name, taxon.path, round(animal.confidence, 4), round(animal.score, 4))
        rows.append(dict(zip(NAMING, names)) | values)
    return rows


def write_objects(path: Path, rows: Sequence[Row], calibrated: bool) -> None:
    write_csv(path, [*NAMING, *COLUMNS, *(PHYSICAL_COLUMNS if calibrated else ())], rows)
