"""The PCIs that a job would train on, as files."""

import shutil
from pathlib import Path

from plankexp.data.images import write_image
from plankexp.errors import InputError
from plankexp.files import LOCK, exclusive
from plankexp.pci.export import export_coco, paint
from plankexp.reports.pictures import pci_sheet
from plankexp.runs.cache import Cache
from plankexp.runs.generating import Generating
from plankexp.runs.materials import Materials
from plankexp.runs.trainer import checked_arguments
from plankexp.settings import Settings

PREVIEWED = 16
BEGUN = ".unfinished"  # marks a folder that a stopped export may start again in


def export_pcis(settings: Settings, folder: Path, count: int) -> None:
    """Write `preview.png` and a COCO dataset. Generators that the settings ask for are trained or reused."""
    begun = folder / BEGUN
    if folder.exists() and not begun.exists() and any(path.name != LOCK for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose a new --out")
    materials = Materials.gather(settings)
    cache = Cache(settings.cache_folder, checked_arguments(settings.trainer), settings.seed)
    with exclusive(folder):
        begun.touch()
        shutil.rmtree(folder / "images", ignore_errors=True)
        painter = materials.painter(
            [image for one in Generating.wanted(materials) for image in one.run(cache)[0]]
        )
        first = (paint(painter, number) for number in range(min(count, PREVIEWED)))
        write_image(folder / "preview.png", pci_sheet(first))
        export_coco(painter, materials.classes, count, folder)
        begun.unlink()
