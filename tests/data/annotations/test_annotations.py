"""One scene, annotated as each tool exports it."""

import base64
import json
import shutil
from unicodedata import normalize

import cv2
import numpy as np
import pytest
import tifffile
from conftest import dense, random_animals
from PIL import Image
from pycocotools import mask as coco_mask

from plankexp._utils import files
from plankexp.data.annotations import coco, coco_reading, rle
from plankexp.data.annotations.coco import CocoWriter
from plankexp.data.annotations.polygons import polygons
from plankexp.data.annotations.splits import photos_of, read_splits
from plankexp.data.dataset import load_dataset
from plankexp.data.images import write_image
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.evaluation.files import evaluate
from plankexp.instances import Instance, Instances

HEIGHT, WIDTH = SIZE = 60, 80
NAME = "ミジンコ ビワ, é"
POLYGONS = [[10, 10, 30, 12, 28, 25, 8, 20], [45, 30, 70, 35, 50, 50]]
RLES = coco_mask.frPyObjects(POLYGONS, *SIZE)
MASKS = [coco_mask.decode(one) > 0 for one in RLES]
LABELS = (3 * MASKS[0] + 200 * MASKS[1]).astype(np.uint8)


def photo(path, shade=0):
    write_image(path, np.dstack([np.where(LABELS > 0, 60, 200 + shade).astype(np.uint8)] * 3))


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8-sig")


def listing(segmentations, categories=({"id": 1, "name": "worm"},), name=f"{NAME}.png", **more):
    annotations = [{"image_id": 0, "category_id": 1, "segmentation": one, **more} for one in segmentations]
    image = {"id": 0, "file_name": name, "height": HEIGHT, "width": WIDTH}
    return {"images": [image], "categories": list(categories), "annotations": annotations}


def runs(mask):
    return {
        "size": SIZE,
        "counts": np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=2, append=2))).tolist(),
    }


def cvat(root, split):
    photo(root / f"images/{split.title()}/{NAME}.png")
    painted = listing(map(runs, MASKS), iscrowd=1, attributes={"occluded": False})
    save(root / f"annotations/instances_{split.title()}.json", painted)


def cvat_task(root, split):
    photo(root / f"{split}/images/default/{NAME}.png")
    save(root / f"{split}/annotations/instances_default.json", listing([one] for one in POLYGONS))


def roboflow(root, split):
    photo(root / f"{split}/{NAME}.png")
    categories = [{"id": 0, "name": "project", "supercategory": "none"}, {"id": 1, "name": "worm"}]
    save(root / f"{split}/_annotations.coco.json", listing(([one] for one in POLYGONS), categories))


def coco_from_a_mac(root, split):
    photo(root / "images" / normalize("NFD", f"{NAME}.png"))
    save(
        root / f"{split.title()}.JSON",
        listing({"size": SIZE, "counts": one["counts"].decode()} for one in RLES),
    )


def labelme(root, split):
    photo(root / f"{split}/{NAME}.PNG")
    x, y, width, height = cv2.boundingRect(MASKS[1].astype(np.uint8))
    painted = base64.b64encode(
        cv2.imencode(".png", MASKS[1][y : y + height, x : x + width].astype(np.uint8))[1]
    )
    shapes = [
        {"label": "worm", "points": np.reshape(POLYGONS[0], (-1, 2)).tolist(), "group_id": None},
        {
            "label": "worm",
            "points": [[x, y], [x + width - 1, y + height - 1]],
            "shape_type": "mask",
            "mask": painted.decode(),
        },
    ]
    save(root / f"{split}/{NAME}.json", {"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH})


def yolo_text():
    points = ((np.reshape(one, (-1, 2)) / (WIDTH, HEIGHT)).ravel().tolist() for one in POLYGONS)
    return "".join(f"1 {' '.join(map(str, one))}\r\n\r\n" for one in points)


def ultralytics(root, split):
    photo(root / f"images/{split}/{NAME}.png")
    save(root / f"labels/{split}/{NAME}.txt", yolo_text())
    save(root / "data.yaml", "names:\n  0: other\n  1: worm\n")


def yolo_folder(root, split):
    photo(root / f"{split}/images/{NAME}.png")
    save(root / f"{split}/labels/{NAME}.txt", yolo_text())
    save(root / "data.yaml", "names: [other, worm]")


def deep_labels(root, split):
    photo(root / f"{split}/{NAME}.png")
    tifffile.imwrite(root / f"{split}/{NAME}_masks.tif", LABELS.astype(np.uint16) * 300)


def colour_labels(root, split):
    photo(root / f"{split}/images/{NAME}.png")
    write_image(
        root / f"{split}/masks/{NAME}.png", np.dstack([MASKS[0], MASKS[1], 0 * MASKS[0]]).astype(np.uint8)
    )


def palette_labels(root, split):
    photo(root / f"{split}/{NAME}.png")
    picture = Image.fromarray(LABELS, "P")
    picture.putpalette([0] * 768)
    picture.save(root / f"{split}/{NAME}.labels.png")


NAMED = [cvat, cvat_task, roboflow, coco_from_a_mac, labelme, ultralytics, yolo_folder]


@pytest.mark.parametrize("export", [*NAMED, deep_labels, colour_labels, palette_labels])
def test_every_export_gives_the_same_masks(tmp_path, export):
    export(tmp_path, "train")
    for junk in ("._train.json", ".DS_Store", "Thumbs.db"):
        (tmp_path / junk).write_bytes(b"\0\5\26\7")
    dataset = load_dataset(tmp_path)
    [found] = dataset.training
    assert np.array_equal([dense(one, SIZE) for one in found.truth.instances()], MASKS)
    assert {one.taxon.name for one in dataset.individuals} == {"worm" if export in NAMED else "plankton"}


@pytest.mark.parametrize("export", [cvat, roboflow, labelme, ultralytics, colour_labels])
def test_one_image_cannot_both_train_and_test(tmp_path, export):
    for split in ("train", "test"):
        export(tmp_path, split)
    with pytest.raises(InputError, match=r"(?i)in both (train and test|test and train)"):
        load_dataset(tmp_path)


def test_a_folder_is_a_truth_and_is_stored_with_a_run(tmp_path):
    labelme(tmp_path, "test")
    save(tmp_path / "found.json", listing(([one] for one in POLYGONS), name=f"{NAME}.PNG"))
    read_splits(tmp_path)["test"].write(tmp_path / "stored.json")
    assert evaluate(tmp_path / "test", tmp_path / "found.json")["mAP"] == 1
    assert evaluate(tmp_path / "stored.json", tmp_path / "found.json")["mAP"] == 1


def test_only_yolo_takes_an_image_without_a_file_for_empty(tmp_path):
    yolo_folder(tmp_path, "train")
    photo(tmp_path / "train/images/empty.png", 1)
    assert [len(one.annotations) for one in read_splits(tmp_path)["train"].images.values()] == [0, 2]
    shutil.rmtree(tmp_path / "train")
    labelme(tmp_path, "train")
    photo(tmp_path / "train/skipped.png", 1)
    with pytest.raises(InputError, match=r"skipped\.png has no annotation file"):
        read_splits(tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_random_scenes_survive_label_images_and_yolo(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(90, 200, 2).tolist())
    labels, lines = np.zeros(size, np.int64), []
    for one in random_animals(rng, size, 8, 14):
        if not labels[dense(one, size)].any():
            labels[dense(one, size)] = rng.integers(1, 10**9)
            lines.append(" ".join(map(str, [0, *(np.reshape(polygons(one)[0], (-1, 2)) / size[::-1]).flat])))
    for split, stem in (("train", "a"), ("val", normalize("NFD", NAME))):
        write_image(tmp_path / f"images/{split}/lake/2023/{stem}.png", np.zeros(size, np.uint8))
    (tmp_path / "masks/train/lake/2023").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "masks/train/lake/2023/a.tif", labels)
    save(tmp_path / f"labels/val/lake/2023/{NAME}.txt", "\n".join(lines))
    for split, tolerance in (("train", 0), ("val", 0.1)):
        [image] = read_splits(tmp_path)[split].images.values()
        found = np.array([dense(one, size) for one in image.instances()])
        assert (
            len(found) == len(lines) and (found.any(0) ^ (labels > 0)).sum() <= tolerance * (labels > 0).sum()
        )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_outlines_drawn_on_the_stored_pixels_are_turned_with_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(LABELS).save(tmp_path / "a.png", exif=exif)
    save(
        tmp_path / "train.json",
        listing(([one] for one in POLYGONS), name="a.png") | {"info": {"ignore_orientation": True}},
    )
    [found] = load_dataset(tmp_path).training
    shown = found.read()[..., 0]
    assert np.array_equal(
        [dense(one, shown.shape) for one in found.truth.instances()], [shown == 3, shown == 200]
    )


@pytest.mark.parametrize("tool", ["coco", "label images"])
@pytest.mark.parametrize("as_stored", [True, False])
def test_one_photo_on_its_side_shows_whether_the_tool_turned_the_photos(tmp_path, tool, as_stored):
    (tmp_path / "train").mkdir()
    writer = CocoWriter([Taxon("animal")])
    for name, orientation in (("a", 3), ("b", 6)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(LABELS).save(tmp_path / f"train/{name}.png", exif=exif)
        seen = LABELS if as_stored else np.rot90(LABELS, 2 if orientation == 3 else -1)
        if tool == "coco":
            writer.add(
                f"{name}.png", Instances.of(seen.shape, [Instance.trimmed(seen == n) for n in (3, 200)])
            )
            writer.write(tmp_path / "train.json")
        else:
            Image.fromarray(seen).save(tmp_path / f"train/{name}_masks.png")
    upside_down, on_its_side = photos_of(read_splits(tmp_path)["train"])
    for found in (upside_down, on_its_side):
        shown = found.read()[..., 0]
        masks = [dense(one, shown.shape) for one in found.truth.instances()]
        assert np.array_equal(masks, [shown == 3, shown == 200])


def test_a_task_that_label_studio_exports_without_a_size_is_named_and_not_taken_as_empty(tmp_path):
    content = listing(([one] for one in POLYGONS), name="a.png")
    content["images"].append({"id": 99, "file_name": "b.png", "width": None, "height": None})
    save(tmp_path / "test.json", content)
    truth = coco_reading.read_coco(tmp_path / "test.json")
    assert [image.name for image in truth.images.values()] == ["a.png"] and "b.png" in truth.left_out


def test_no_split_is_invented_or_dropped(tmp_path):
    coco_from_a_mac(tmp_path, "train")
    photo(tmp_path / "test_scans/a.png", 1)
    assert list(read_splits(tmp_path)) == ["train"]
    for split in ("val", "valid"):
        roboflow(tmp_path / "other", split)
    with pytest.raises(InputError, match="both the val set"):
        read_splits(tmp_path / "other")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "0 0.5 0.5 0.2", "line 1: it is not a class and then a box"),
        ("a.txt", "0 10 10 30 12 28 25", "from 0 to 1"),
        (
            "a.json",
            {"shapes": [{"label": "w", "points": [[1, 1], [9, 9]], "shape_type": "line"}]},
            "no outline",
        ),
        ("a.json", {"shapes": [], "imageHeight": WIDTH, "imageWidth": HEIGHT}, "for 60x80 pixels"),
        ("a.json", {"other": 1}, "not a LabelMe file"),
        (
            "a_mask.png",
            np.pad(np.ones((6, 50), np.uint8) * (np.arange(50) % 40 < 10), ((27, 27), (15, 15))),
            "one value",
        ),
        ("a_mask.png", np.where(MASKS[0], 0, 255).astype(np.uint8), "water must be 0"),
        ("b.txt", "", "annotates no image"),
    ],
)
def test_what_cannot_be_labels_is_named(tmp_path, name, content, message):
    photo(tmp_path / "train/a.png")
    (write_image if name.endswith("png") else save)(tmp_path / "train" / name, content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_splits(tmp_path)


def test_input_past_the_limits_is_refused_before_it_is_expanded(tmp_path, monkeypatch):
    def read(content):
        save(tmp_path / "a.json", content)
        return next(iter(coco_reading.read_coco(tmp_path / "a.json").images.values())).instances()

    def sized(side, segmentation):
        return listing([segmentation]) | {
            "images": [{"id": 0, "file_name": "a", "height": side, "width": side}]
        }

    with pytest.raises(InputError, match="must have from 1 to"):
        read(sized(10**6, POLYGONS))
    with pytest.raises(InputError, match=f"more than {rle.MAX_BOX_PIXELS:,} pixels"):
        read(sized(20_000, {"size": [20_000] * 2, "counts": [0, 20_000**2]}))
    with pytest.raises(InputError, match="pixels long"):
        read(sized(60_000, [[0, 0, 59_000, 59_000] * 1000]))
    with pytest.raises(InputError, match="not valid JSON"):
        read("[" * 100_000)
    monkeypatch.setattr(coco, "MAX_OBJECTS", 1)
    with pytest.raises(InputError, match="more than 1 objects"):
        read(listing([one] for one in POLYGONS))
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 10)
    with pytest.raises(InputError, match="is larger than"):
        read(listing([]))
