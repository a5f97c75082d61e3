"""The PCIs that a job would train on, as files."""

from pathlib import Path

from plankexp.data.images import write_image
from plankexp.pci.export import export_coco, paint
from plankexp.reports.pictures import pci_sheet
from plankexp.runs.cache import Cache
from plankexp.runs.generating import Generating
from plankexp.runs.materials import Materials
from plankexp.runs.trainer import checked_arguments
from plankexp.settings import Settings

PREVIEWED = 16


def export_pcis(settings: Settings, folder: Path, count: int) -> None:
    """Write `preview.png` and a COCO dataset. Generators that the settings ask for are trained or reused."""
    materials = Materials.gather(settings)
    cache = Cache(settings.cache_folder, checked_arguments(settings.trainer), settings.seed)
    painter = materials.painter(
        [image for one in Generating.wanted(materials) for image in one.run(cache)[0]]
    )
    export_coco(painter, materials.classes, count, folder)
    write_image(
        folder / "preview.png", pci_sheet(paint(painter, number) for number in range(min(count, PREVIEWED)))
    )
