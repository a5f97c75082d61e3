"""What the network found in each image, kept on disk so that a stopped job resumes."""

from importlib.metadata import version
from pathlib import Path

from plankexp.data.coco import read_coco, write_coco
from plankexp.data.scans import Scan
from plankexp.files import digest, digest_file
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances


class RememberingPredictor:
    """Findings are keyed by the content of the model and the image, and kept at every score."""

    def __init__(self, model: Path, folder: Path) -> None:
        self.predictor, self.folder = Predictor.load(model), folder
        self.identity = [digest_file(model), version("plankexp")]
        self.used: set[Path] = set()
        self.reused = 0

    def __call__(self, path: Path, scan: Scan, um_per_px: float | None, min_score: float) -> Instances:
        tiling = self.predictor.tiling(um_per_px)
        record = self.folder / f"{digest([self.identity, digest_file(path), tiling.tile])}.json"
        self.used.add(record)
        if record.exists():
            self.reused += 1
            [image] = read_coco(record).images.values()
            image.annotations = [entry for entry in image.annotations if entry.score >= min_score]
            return image.instances()
        found = self.predictor(scan, 0, um_per_px, progress=True)
        write_coco(record, [("", found)], self.predictor.card.classes)
        return found.above(min_score)

    def forget_others(self) -> None:
        """Delete the records that this job had no use for."""
        for record in set(self.folder.glob("*.json")) - self.used:
            record.unlink()
