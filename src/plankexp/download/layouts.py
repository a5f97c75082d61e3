"""From each publisher's files, unpacked in `source`, to the dataset layout in `target`."""

import json
import re
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from plankexp.data import frepj
from plankexp.data.coco import write_coco
from plankexp.data.images import list_images, read_image, read_mask, read_raw, resize, write_image
from plankexp.errors import InputError
from plankexp.files import write_json
from plankexp.instances import Instance, Instances

Item = TypeVar("Item")

WELLS = {
    "train": [f"A{column:02}" for column in range(1, 25)],
    "val": [f"B{column:02}" for column in (1, 2, 3, 4, 13, 14, 15, 16)],
    "test": [f"D{column:02}" for column in range(1, 24)] + [f"E{column:02}" for column in range(1, 5)],
}
DIATOM_FOLDER = "evaluation/evaluation_data/test_annotated"
SAMPLING_DATES = {"train": "_20230523_", "test": "_20230601_"}
DIATOM_SCALE = 0.5


def lay_out_frepj(source: Path, target: Path) -> None:
    _only(
        [path.parent for path in source.rglob("images_40") if "__MACOSX" not in path.parts], "images_40"
    ).rename(target / frepj.FOLDER)
    for table in source.glob("*.csv"):
        table.rename(target / table.name)


def lay_out_worms(source: Path, target: Path) -> None:
    """BBBC010 has a fluorescence (w1) and a bright-field (w2) image of each well, and a mask per worm."""
    files = list_images(source)
    (target / "images").mkdir()
    for split, wells in WELLS.items():
        listed = []
        for well in wells:
            pixels = read_raw(
                _only([path for path in files if f"_{well}_w2_" in path.name], f"image of {well}")
            )
            (target / "images" / f"{well}.png").write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
            masks = (read_mask(path) for path in files if re.match(rf"{well}_\d+_ground_truth", path.name))
            listed.append((f"{well}.png", Instances.of(pixels.shape, map(Instance.trimmed, masks))))
        write_coco(target / f"{split}.json", listed, ["worm"])


def lay_out_diatoms(source: Path, target: Path) -> None:
    """Halved in size, and split by sampling date so that no sample is on both sides."""
    folder = _only(list(source.glob(f"*/{DIATOM_FOLDER}")), DIATOM_FOLDER)
    listings = [json.loads(path.read_bytes()) for path in folder.rglob("*.json")]
    coco = _only([one for one in listings if "annotations" in one], "COCO file")
    files = list_images(folder)
    for image in coco["images"]:
        name = Path(image["file_name"]).name
        halved = resize(read_image(_only([path for path in files if path.name == name], name)), DIATOM_SCALE)
        image.update(file_name=f"{Path(name).stem}.jpg", height=halved.shape[0], width=halved.shape[1])
        write_image(target / "images" / image["file_name"], halved)
    for annotation in coco["annotations"]:
        annotation["segmentation"] = [
            (DIATOM_SCALE * np.array(part)).tolist() for part in annotation["segmentation"]
        ]
        annotation["bbox"] = [DIATOM_SCALE * value for value in annotation["bbox"]]
        annotation["area"] *= DIATOM_SCALE**2
    for split, date in SAMPLING_DATES.items():
        images = [image for image in coco["images"] if date in image["file_name"]]
        ids = {image["id"] for image in images}
        annotations = [annotation for annotation in coco["annotations"] if annotation["image_id"] in ids]
        write_json(target / f"{split}.json", coco | {"images": images, "annotations": annotations})


def _only(found: list[Item], what: str) -> Item:
    if len(found) != 1:
        raise InputError(f"the download should hold one {what}, but holds {len(found)}")
    return found[0]
