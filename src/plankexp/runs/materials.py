"""From settings to what a job trains on."""

import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from plankexp.data.dataset import Dataset, Photo, load_dataset
from plankexp.data.demo import write_demo
from plankexp.data.images import write_image
from plankexp.data.taxonomy import labels_at
from plankexp.files import digest
from plankexp.pci.export import as_photos, export_coco, paint
from plankexp.pci.painter import Painter
from plankexp.reports.pictures import pci_sheet
from plankexp.settings import Settings
from plankexp.tiling import Tiling, choose_tiling

VALIDATION_PCIS = 24


@dataclass
class Materials:
    settings: Settings
    dataset: Dataset
    classes: list[str]
    labels: list[int]  # of the dataset's individuals
    tiling: Tiling

    @classmethod
    def gather(cls, settings: Settings) -> "Materials":
        root = settings.data.root
        dataset = load_dataset(_demo(settings) if root is None else Path(root).expanduser())
        classes, labels = labels_at([one.taxon for one in dataset.individuals], settings.pci.rank)
        lengths, thicknesses = zip(*((one.length, one.thickness) for one in dataset.individuals))
        return cls(
            settings, dataset, classes, labels, choose_tiling(lengths, thicknesses, **dict(settings.tiling))
        )

    def painter(self) -> Painter:
        data, settings = self.dataset, self.settings
        return Painter(
            data.individuals, self.labels, data.backgrounds, settings.pci, self.tiling, settings.seed
        )

    def export_pcis(self, folder: Path, count: int) -> None:
        painter = self.painter()
        export_coco(painter, self.classes, count, folder)
        write_image(
            folder / "preview.png", pci_sheet(paint(painter, number) for number in range(min(count, 16)))
        )

    def validation(self) -> list[Photo]:
        data = self.dataset
        if data.validation:
            return data.validation
        plain = self.settings.pci.model_copy(update={"lsj": (1, 1), "jitter": 0, "fixed": None})
        # No run can have this seed, so these scenes are never trained on.
        painter = Painter(
            data.held_out, [0] * len(data.held_out), data.backgrounds, plain, self.tiling, 2**32
        )
        return as_photos(painter, VALIDATION_PCIS)


def _demo(settings: Settings) -> Path:
    """Drawn once for each version of the drawing code."""
    size: dict = {"per_family": 3, "scan_size": (320, 400)} if settings.preset == "smoke" else {}
    code = sorted(file.read_text("utf-8") for file in files("plankexp.data.demo").iterdir() if file.is_file())
    folder = settings.cache_folder / f"demo-{digest([size, code])}" / "demo"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(".lock")):
        if not folder.exists():
            scratch = folder.with_name("unfinished")
            shutil.rmtree(scratch, ignore_errors=True)
            write_demo(scratch, **size)
            scratch.rename(folder)
    return folder
