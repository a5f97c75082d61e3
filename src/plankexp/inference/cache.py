"""What the network found in each image, kept on disk so that a stopped job resumes."""

from importlib.metadata import version
from pathlib import Path

from plankexp._utils.files import digest, digest_file
from plankexp.data.annotations.coco import write_coco
from plankexp.data.annotations.coco_reading import read_coco
from plankexp.data.images import reading
from plankexp.data.images.scans import Scan
from plankexp.errors import InputError
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances

RECORD_PATTERN = "[0-9a-f]" * len(digest("")) + ".json"


class CachedPredictor:
    """A predictor that stores its result for each image in a record, which is a file in `folder`.

    A record's name is a digest of all that decides the result: the model, the version of plankexp,
    any hint of the scale, the image's content, its pixel size and its white level.
    """

    def __init__(self, model: Path, folder: Path, animal_length: float | None = None) -> None:
        self.predictor = Predictor.load(model)
        self.predictor.check_length(animal_length)
        self.animal_length = animal_length
        self.folder = folder
        self.identity = [digest_file(model), version("plankexp"), float(animal_length or 0)]
        self.used_records: set[Path] = set()
        self.reused_images = 0

    def __call__(self, path: Path, scan: Scan, um_per_px: float | None) -> Instances:
        """Return every outlined object, whatever its score."""
        with reading(path):
            key = [self.identity, digest_file(path), float(um_per_px or 0), float(scan.white.level)]
        record = self.folder / f"{digest(key)}.json"
        self.used_records.add(record)
        found = _read_record(record)
        if found is not None:
            self.reused_images += 1
            return found
        found = self.predictor(
            scan, min_score=0, um_per_px=um_per_px, progress=True, animal_length=self.animal_length
        )
        write_coco(record, [("", found)], self.predictor.card.classes)
        return found

    def delete_unused_records(self) -> None:
        for record in set(self.folder.glob(RECORD_PATTERN)) - self.used_records:
            record.unlink()


def _read_record(record: Path) -> Instances | None:
    """Return None if the record is missing or damaged. The image is then segmented again."""
    if not record.exists():
        return None
    try:
        [image] = read_coco(record).images.values()
        return image.instances()
    except InputError:
        return None
