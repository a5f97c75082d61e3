"""Boxes, points and hand counts as each tool saves them, and the clutter that comes with an export."""

import json
import zipfile

import numpy as np
import openpyxl
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from plankexp.data.annotations.coco import write_coco
from plankexp.data.annotations.copies import originals
from plankexp.data.annotations.splits import read_splits
from plankexp.data.annotations.truth import read_truth
from plankexp.data.dataset import load_dataset
from plankexp.data.images import write_image
from plankexp.errors import InputError
from plankexp.evaluation.files import evaluate
from plankexp.instances import Instance, Instances

HEIGHT, WIDTH = SIZE = 50, 100
BOXES = {"Daphnia": (10, 10, 30, 20), "Cyclops": (60, 20, 70, 40)}
POINTS = {"Daphnia": (20, 15), "Cyclops": (65, 30)}
FOUND = Instances.of(
    SIZE,
    (
        Instance(x0, y0, np.ones((y1 - y0, x1 - x0), bool), label=label)
        for label, (x0, y0, x1, y1) in enumerate(BOXES.values())
    ),
)


def photo(path, shade=0):
    write_image(path, np.full((*SIZE, 3), 200 + shade, np.uint8))


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def predictions(folder, *names):
    write_coco(folder / "found.json", [(name, FOUND) for name in names or ["a.png"]], list(BOXES))
    return folder / "found.json"


def seen(coco):
    """Each annotation's name, kind and box."""
    [image] = coco.images.values()
    return [
        (coco.categories[one.label]["name"], one.kind, drawn.box)
        for one, drawn in zip(image.annotations, image.instances())
    ]


def coco_listing(annotations, name="a.png"):
    return {
        "images": [{"id": 1, "file_name": name, "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": number, "name": taxon} for number, taxon in enumerate(BOXES)],
        "annotations": [{"image_id": 1, "category_id": n, **one} for n, one in enumerate(annotations)],
    }


COCO_BOXES = [{"bbox": [10, 10, 20, 10], "segmentation": []}, {"bbox": [60, 20, 10, 20]}]
YOLO_BOXES = "0 0.2 0.3 0.2 0.2\n1 0.65 0.6 0.1 0.4\n"
VOC = (
    "<annotation><filename>a.png</filename><size><width>100</width><height>50</height></size>{}</annotation>"
)
VOC_BOXES = VOC.format(
    "".join(
        f"<object><name>{name}</name><difficult>0</difficult><bndbox>"
        f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in BOXES.items()
    )
)
CELL_COUNTER = (
    '<?xml version="1.0" encoding="UTF-8"?><CellCounter_Marker_File><Image_Properties>'
    "<Image_Filename>a.png</Image_Filename></Image_Properties><Marker_Data><Current_Type>0</Current_Type>"
    + "".join(
        f"<Marker_Type><Type>1</Type><Name>{name}</Name><Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY>"
        "<MarkerZ>1</MarkerZ></Marker></Marker_Type>"
        for name, (x, y) in POINTS.items()
    )
    + "<Marker_Type><Type>3</Type></Marker_Type></Marker_Data></CellCounter_Marker_File>"
)


def labelme(kind, places):
    return {"shapes": [{"label": name, "shape_type": kind, "points": one} for name, one in places.items()]}


# The photo's path, and the other files.
BOX_EXPORTS = {
    "coco": ("images/a.png", {"val.json": coco_listing(COCO_BOXES)}),
    "yolo": (
        "images/val/a.png",
        {"labels/val/a.txt": YOLO_BOXES, "labels/val/classes.txt": "Daphnia\nCyclops"},
    ),
    "yolo, photo named notes": (
        "val/images/Notes.png",
        {"val/labels/Notes.txt": YOLO_BOXES, "val/classes.txt": "Daphnia\nCyclops", "val/notes.json": {}},
    ),
    "yolo, oriented": (
        "val/a.png",
        {
            "val/a.txt": "0 .1 .2 .3 .2 .3 .4 .1 .4\n1 .6 .4 .7 .4 .7 .8 .6 .8 .6 .4",
            "data.yaml": "names: [Daphnia, Cyclops]",
        },
    ),
    "yolo, pose": (
        "val/a.png",
        {
            "val/a.txt": YOLO_BOXES.replace("\n", " 0.5 0.5\n"),
            "data.yaml": "names: [Daphnia, Cyclops]\nkpt_shape: [1, 2]",
        },
    ),
    "cvat yolo": (
        "obj_valid_data/a.png",
        {"obj_valid_data/a.txt": YOLO_BOXES, "obj.names": "Daphnia\nCyclops", "valid.txt": "data/a.png"},
    ),
    "cvat yolo task": (
        "val/obj_train_data/a.png",
        {
            "val/obj_train_data/a.txt": YOLO_BOXES,
            "val/obj.names": "Daphnia\nCyclops",
            "val/train.txt": "data/obj_train_data/a.png",
        },
    ),
    "voc": ("val/JPEGImages/a.png", {"val/Annotations/a.xml": VOC_BOXES, "val/ImageSets/Main/val.txt": "a"}),
    "labelme": (
        "val/a.png",
        {"val/a.json": labelme("rectangle", {name: [box[2:], box[:2]] for name, box in BOXES.items()})},
    ),
    "roboflow csv": (
        "val/a.png",
        {
            "val/_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            "a.png,100,50,Daphnia,10,10,30,20\na.png,100,50,Cyclops,60,20,70,40"
        },
    ),
}
POINT_EXPORTS = {
    "coco": (
        "images/a.png",
        {"val.json": coco_listing([{"keypoints": [20, 15, 2]}, {"bbox": [65, 30, 0, 0]}])},
    ),
    "labelme": ("val/a.png", {"val/a.json": labelme("point", {name: [xy] for name, xy in POINTS.items()})}),
    "cell counter": ("val/a.png", {"val/CellCounter_a.xml": CELL_COUNTER, "val/a.xml": "<Metadata/>"}),
    "csv": ("images/a.png", {"val.csv": "Image;X;Y;Taxon\na;20,5;15;Daphnia\nA.PNG;65;30,25;Cyclops"}),
    "csv for each photo": ("val/a.png", {"val/a.csv": "x,y,species\n20,15,Daphnia\n65,30,Cyclops"}),
}


def export(root, picture, files):
    photo(root / picture)
    for name, content in files.items():
        save(root / name, content)


@pytest.mark.parametrize("tool", BOX_EXPORTS)
def test_every_export_gives_the_same_boxes(tmp_path, tool):
    export(tmp_path, *BOX_EXPORTS[tool])
    assert seen(read_splits(tmp_path)["val"]) == [(name, "box", box) for name, box in BOXES.items()]


@pytest.mark.parametrize("tool", POINT_EXPORTS)
def test_every_export_gives_the_same_points(tmp_path, tool):
    export(tmp_path, *POINT_EXPORTS[tool])
    expected = [(name, "point", (x, y, x + 1, y + 1)) for name, (x, y) in POINTS.items()]
    assert seen(read_splits(tmp_path)["val"]) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("val/a.txt", "0 .45 .3 .55 .3 .55 .7 .45 .7"),
        ("val.json", coco_listing([{"bbox": [40, 20, 20, 10], "attributes": {"rotation": 90}}], "val/a.png")),
        (
            "val/a.xml",
            VOC.format(
                "<object><robndbox><cx>50</cx><cy>25</cy><w>20</w><h>10</h><angle>1.5708</angle></robndbox></object>"
            ),
        ),
    ],
)
def test_a_turned_box_is_a_box(tmp_path, name, content):
    export(tmp_path, "val/a.png", {name: content})
    assert seen(read_splits(tmp_path)["val"])[0][1:] == ("box", (45, 15, 55, 35))


def selection(points, kind, name):
    roi = ImagejRoi.frompoints(points, name=name)
    roi.roitype = kind
    return roi


def test_imagej_selections_keep_their_kind_and_the_names_given_to_them(tmp_path):
    photo(tmp_path / "val/a.png")
    rois = [
        selection([[20, 15], [65, 30]], ROI_TYPE.POINT, "0015-0020"),
        selection([[20, 15]], ROI_TYPE.POINT, "0015-0020-1"),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=10, right=30, bottom=20, name="Daphnia-1"),
        selection([[60, 20], [70, 20], [70, 40], [60, 40]], ROI_TYPE.POLYGON, "Cyclops"),
    ]
    roiwrite(tmp_path / "val/RoiSet.zip", rois)
    with zipfile.ZipFile(tmp_path / "val/RoiSet.zip", "a") as archive:
        archive.writestr("__MACOSX/._Cyclops.roi", "junk")
    assert seen(read_truth(tmp_path / "val")) == [
        ("plankton", "point", (20, 15, 21, 16)),
        ("plankton", "point", (65, 30, 66, 31)),
        ("Daphnia", "box", BOXES["Daphnia"]),
        ("Cyclops", "outline", BOXES["Cyclops"]),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("counted.xml", CELL_COUNTER),
        ("a.xml", VOC_BOXES),
        ("Results.csv", " ,Area,Mean,X,Y,Counter,Count\n1,0,9,20.500,15.250,0,1\n2,0,9,65.000,30.000,1,1"),
        ("Results.xls", " \tLabel\tX\tY\n1\ta.png:0015-0020\t20.500\t15.250\n2\ta.png\t65.000\t30.000"),
        ("a.roi", selection(list(POINTS.values()), ROI_TYPE.POINT, "a")),
    ],
)
def test_one_file_is_a_truth_without_its_photo(tmp_path, name, content):
    if name.endswith(".roi"):
        content.tofile(tmp_path / name)
    else:
        save(tmp_path / name, content)
    scores = evaluate(tmp_path / name, predictions(tmp_path))
    assert (scores["f1"], scores["true_count"], scores["mAP"]) == (1, 2, None)


def test_imagej_results_follow_the_scale_of_their_photo_or_are_refused(tmp_path):
    def read(pixels_per_micron, x, y):
        resolution = (pixels_per_micron, pixels_per_micron)
        pixels = np.zeros(SIZE, np.uint8)
        tifffile.imwrite(
            tmp_path / "a.tif", pixels, imagej=True, resolution=resolution, metadata={"unit": "um"}
        )
        save(tmp_path / "a.csv", f" ,X,Y\n1,{x},{y}")
        return seen(read_truth(tmp_path))[0][2][:2]

    assert read(4, 16.25, 7.5) == read(0.25, 260, 120) == read(4, 65, 30) == (65, 30)
    with pytest.raises(InputError, match="in pixels or in the unit"):
        read(0.25, 65, 30)
    with pytest.raises(InputError, match="may not be in pixels"):
        read(1, 260, 120)


@pytest.mark.parametrize(
    "table",
    [
        "image,taxon,count\na.png,Daphnia,3\na.png,Cyclops,1\nb.png,Daphnia,0",
        "May 2024\n\nFile name;Species;N;Notes\na;daphnia;3,0;dim\na;cyclops;1;\nb;daphnia;-;\nTotal;;4;",
        "Photo,Depth (m),Daphnia,Cyclops,Who,Total\na.png,5,3,1,AB,4\nb.png,10,0,,AB,0\nc.png,,,,,",
        "image,taxon,count\n,,ind.\na.png,Daphnia,3\na.png,Cyclops,1\nb.png,daphnia.,0\nb.png,Total,0",
        "taxon\ta.png\tb.png\tSum\nDaphnia\t3\t0\t3\nCyclops\t1\t\t1",
    ],
)
def test_hand_counts_in_every_layout(tmp_path, capsys, table):
    save(tmp_path / "counts.csv", table)
    scores = evaluate(tmp_path / "counts.csv", predictions(tmp_path, "a.png", "b.png", "c.png"))
    assert (scores["total_count_error"], scores["images"], scores["f1"], scores["mAP"]) == (1, 2, None, None)
    assert {name: one["true_count"] for name, one in scores["taxa"].items()} == {"Daphnia": 3, "Cyclops": 1}
    assert "c.png" in capsys.readouterr().err


def test_a_workbook_is_a_split(tmp_path):
    photo(tmp_path / "images/7.png")
    book = openpyxl.Workbook()
    book.active.append(["Image", "D. pulex", "Cyclops"])
    book.active.append([7, 3, 1250])
    book.save(tmp_path / "test_june.xlsx")
    truth = read_splits(tmp_path)["test_june"]
    assert truth.categories == [{"name": "D. pulex"}, {"name": "Cyclops"}]
    assert truth.images["7.png"].counts == {0: 3, 1: 1250}


def test_a_table_of_counts_serves_a_dataset_and_other_tables_are_named(tmp_path, capsys):
    files = {
        "train.json": coco_listing(COCO_BOXES),
        "train.csv": "image,count\na.png,2",
        "val.csv": 'image,count,volume_l\nb,"1,250",2',
        "test_samples.csv": "image,volume_l,subsample_fraction\nb,2,1",
    }
    export(tmp_path, "images/a.png", files)
    photo(tmp_path / "images/b.png", 1)
    splits = read_splits(tmp_path)
    [image] = splits["val"].images.values()
    assert list(splits) == ["train", "val"]
    assert (image.counts, image.annotations, image.path) == ({0: 1250}, [], tmp_path / "images/b.png")
    said = capsys.readouterr().err
    assert all(name in said for name in ("train.csv", "test_samples.csv", "column volume_l"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "image,count\na.png,2.5", "line 2: count is 2.5, but a count is a whole number"),
        ("t.csv", "image;count\na.png;1.250", "thousands or decimals"),
        ("t.csv", "image,count\na.png,many", "not a number"),
        ("t.csv", "image,count\na.png,2\na,3", "second count"),
        ("t.csv", "image,count\nz.png,2", "no image z.png"),
        ("t.csv", "image,taxon,count\na.png,Daphnia,2\n,Cyclops,1", "line 3: it names no image"),
        ("t.csv", "image,Daphnia,Nitrate,total\na.png,2,8,2", "Daphnia, Nitrate add up to 10"),
        ("t.csv", "image,taxon,length\na.png,Daphnia,2", "needs the columns image and count"),
        ("t.csv", "image,x,y\na.png,500,2", "outside the image"),
        ("t.csv", "image,x,y\na.png,5,", "is empty"),
        ("t.csv", "x,y\n5,5", "does not say which image"),
        ("a.xml", VOC_BOXES[:-5], "not valid XML"),
        ("a.xml", VOC_BOXES.replace("100", "200"), "for 200x50 pixels"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "XML entities"),
        ("a.roi", "Iout", "a.roi"),
        ("a.zip", "PK", "damaged"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, name, content, message):
    save(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        evaluate(tmp_path / name, predictions(tmp_path))


def test_another_photos_whole_number_makes_a_coordinate_ambiguous(tmp_path):
    save(tmp_path / "t.csv", "image;x;y\na.png;1.250;5\nb.png;12;5")
    with pytest.raises(InputError, match=r"line 2: x is 1\.250, whose"):
        evaluate(tmp_path / "t.csv", predictions(tmp_path, "a.png", "b.png"))


def rectangle(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def test_labelme_reserved_labels_are_no_animals(tmp_path):
    shapes = {
        "Daphnia": rectangle(*BOXES["Daphnia"]),
        "_background_": rectangle(80, 5, 90, 15),
        "__ignore__": rectangle(55, 15, 75, 45),
    }
    export(tmp_path, "val/a.png", {"val/a.json": labelme("polygon", shapes)})
    scores = evaluate(tmp_path / "val", predictions(tmp_path))
    assert (scores["mAP"], scores["f1"], scores["true_count"]) == pytest.approx((1, 1, 1))
    assert read_truth(tmp_path / "val").categories == [{"name": "Daphnia"}]


@pytest.mark.parametrize(
    "listed",
    [
        "..\\..\\label-studio\\media\\upload\\1\\0a1b2c3d-a b.png",
        "/data/upload/1/0a1b2c3d-a%20b.png",
        "images/1/0a1b2c3d-a b.png",
        "/data/local-files/?d=lake/0a1b2c3d-a b.png",
        "C:\\Users\\me\\0a1b2c3d-a b.png",
    ],
)
def test_paths_from_another_computer_find_their_photo_and_predictions(tmp_path, listed):
    export(tmp_path, "images/0a1b2c3d-a b.png", {"val.json": coco_listing(COCO_BOXES, listed)})
    assert read_splits(tmp_path)["val"].images["1"].path == tmp_path / "images/0a1b2c3d-a b.png"
    for predicted in ("images/0a1b2c3d-a b.png", "a b.png"):
        assert evaluate(tmp_path / "val.json", predictions(tmp_path, predicted))["f1"] == 1


@pytest.mark.parametrize(("listed", "predicted"), [("lake/a.png", "pond/a.png"), ("20240501-a.png", "a.png")])
def test_another_photo_does_not_stand_in(tmp_path, listed, predicted):
    save(tmp_path / "val.json", coco_listing(COCO_BOXES, listed))
    with pytest.raises(InputError, match="does not list"):
        evaluate(tmp_path / "val.json", predictions(tmp_path, predicted))


@pytest.mark.parametrize(("picture", "masks"), [("a.png", "a_cp_masks.png"), ("a_img.png", "a_masks.png")])
def test_a_cellpose_folder_is_read_and_its_other_files_are_named(tmp_path, picture, masks):
    labels = np.zeros(SIZE, np.uint16)
    labels[10:20, 10:30] = labels[45, 95] = 1
    write_image(tmp_path / masks, labels)
    for name in (picture, "a_cp_output.png", "a_flows.tif", "a_outlines_cp_masks.png"):
        photo(tmp_path / name)
    for name in ("a_cp_outlines.txt", "a_seg.npy", "README.md"):
        save(tmp_path / name, "10,10,30,10")
    truth = read_truth(tmp_path)
    assert seen(truth) == [("plankton", "outline", (10, 10, 30, 20))]
    assert set(truth.left_out) == {str(one) for one in tmp_path.iterdir() if one.name not in (picture, masks)}


def test_copies_are_known_by_their_names(tmp_path):
    names = [
        "t/a_png.rf.0f.jpg",
        "v/a_png.rf.1e.jpg",
        "t/b.png",
        "t/b_aug_1.png",
        "t/b - Copy.png",
        "v/b.png",
    ]
    keys = originals([tmp_path / name for name in [*names, "t/b (1).png", "t/b_rotifer.png"]])
    assert [keys.index(key) for key in keys] == [0, 0, 2, 2, 2, 5, 6, 7]


def test_copies_of_a_photo_stay_on_one_side(tmp_path):
    names = [f"p{original}_png.rf.{copy}f.png" for original in range(3) for copy in range(3)]
    for shade, name in enumerate(names):
        photo(tmp_path / "images" / name, shade)
    write_coco(tmp_path / "train.json", [(name, FOUND) for name in names], list(BOXES))
    dataset = load_dataset(tmp_path)
    held = [one.truth.name[:2] for one in dataset.validation]
    assert held == [held[0]] * 3
    assert len(dataset.training) == 6

    write_coco(tmp_path / "train.json", [(name, FOUND) for name in names[1:]], list(BOXES))
    write_coco(tmp_path / "val.json", [(names[0], FOUND)], list(BOXES))
    with pytest.raises(InputError, match="copies of one photo"):
        load_dataset(tmp_path)
