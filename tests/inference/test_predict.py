"""`predict` from images to its files, with a stand-in network whose right answers are known."""

import csv
import html
import io
import json
import os
import re
import shutil
import sys
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from conftest import DarkBlobs
from PIL import Image
from pycocotools.coco import COCO

from plankexp._utils.files import exclusive
from plankexp.data.dataset import load_dataset
from plankexp.data.images import read_image, write_image
from plankexp.data.images.listing import gather_images
from plankexp.ecology.ecotaxa import with_scale_bar
from plankexp.ecology.notes import summarise_warnings
from plankexp.errors import InputError
from plankexp.evaluation.files import evaluate
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances
from plankexp.models.store import ModelCard
from plankexp.predict import PROGRESS, predict
from plankexp.reports import found as found_report
from plankexp.tiling import Tiling

TAXON = "=ミジンコ</script><b>"
DEBRIS = {"score": 0.1, "debris": 0.85}
UNKNOWN = {"score": 0.4, "debris": 0.1}
LINEAGE = {"class": "Branchiopoda", "family": "Daphniidae"}


@pytest.fixture
def network(monkeypatch, tmp_path):
    """It is trained at 2 µm a pixel, and `model` in the working directory is its file."""
    card = ModelCard.model_construct(
        tiling=Tiling(128, 40, 128), threshold=0.6, classes=[TAXON], lineages={TAXON: LINEAGE}, um_per_px=2
    )
    blobs = DarkBlobs()
    monkeypatch.setattr(Predictor, "load", lambda path: Predictor(blobs, card))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_text("weights")
    return blobs


def scene(count, zoom=1):
    """Dark ellipses of 40 by 16 pixels, times `zoom`."""
    image = np.full((200 * zoom, 300 * zoom, 3), 230, np.uint8)
    for index in range(count):
        centre = (zoom * (40 + 70 * (index % 4)), zoom * (40 + 60 * (index // 4)))
        cv2.ellipse(image, (centre, (40 * zoom, 16 * zoom), 25 * index), (20, 20, 20), -1, cv2.LINE_AA)
    return image


@pytest.fixture
def photos(tmp_path):
    for name, count in (("a.png", 3), ("b.png", 7), ("empty.png", 0)):
        write_image(tmp_path / "photos" / name, scene(count))
    return tmp_path / "photos"


def table(path):
    with open(path, encoding="utf-8", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_one_scene_gives_one_count_however_it_is_saved(stored, tmp_path):
    folder = tmp_path / "琵琶湖 2, June"
    pixels = read_image(stored / "2/lake/images/test.png")
    grey = pixels[..., 0]
    picture = Image.fromarray(pixels)
    (folder / "again").mkdir(parents=True)
    picture.save(folder / "again/a.png", compress_level=1)
    for name in ("a.png", "B.JPG", "c.bmp", "d.webp"):
        picture.save(folder / name, quality=95)
    picture.save(folder / "really a png.jpg", "PNG", compress_level=2)
    for mode in ("L", "LA", "RGBA", "P"):
        picture.convert(mode, palette=Image.Palette.ADAPTIVE).save(folder / f"{mode}.png")
    for orientation, undo in zip(range(2, 9), (0, 3, 1, 5, 2, 6, 4)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture.transpose(undo).save(folder / f"turned {orientation}.jpeg", exif=exif, quality=95)
    for bits in (12, 16):
        deep = (grey * ((2**bits - 1) / 255)).astype(np.uint16)
        _, encoded = cv2.imencode(".png", deep)
        encoded.tofile(folder / f"{bits}.png")
        tifffile.imwrite(folder / f"{bits}.TIF", deep)
    for name, value in {"compression": "lzw", "tile": (16, 16), "bigtiff": True, "ome": True}.items():
        tifffile.imwrite(folder / f"ミジンコ {name}.tiff", pixels, **{name: value})
    for junk in (".DS_Store", "._a.png", "Thumbs.db"):
        (folder / junk).write_bytes(b"junk")
    findings = predict(stored / "2/run/model.safetensors", [folder], tmp_path / "out")
    assert not findings.failures and [one.total() for one in findings.counts.values()] == [4] * 25
    places = np.array(
        [(float(row["x_px"]), float(row["y_px"])) for row in table(tmp_path / "out/objects.csv")]
    )
    assert np.ptp(np.sort(places.reshape(25, 4, 2), axis=1), axis=0).max() < 1.5


def test_objects_counts_and_concentrations(network, photos, tmp_path):
    (tmp_path / "s.csv").write_text(
        "image,sample,volume_ml,fraction\na,S,40,0.25\nb,S,40,0.25\nempty,T,5,1\n"
    )
    predict("model", [photos], "out", samples="s.csv")
    rows = table("out/objects.csv")
    assert [row["image"] for row in rows] == ["a.png"] * 3 + ["b.png"] * 7
    assert {(row["taxon"], row["lineage"]) for row in rows} == {(f"'{TAXON}", "Branchiopoda>Daphniidae")}
    assert not [name for name in rows[0] if "um" in name.split("_")[-1]]
    assert [row["count"] for row in table("out/counts.csv")] == ["3", "7", "0"]
    rates = {row["sample"]: row for row in table("out/concentrations.csv")}
    assert float(rates["S"]["concentration_per_ml"]) == 0.5
    assert float(rates["T"]["high95_per_ml"]) == pytest.approx(3.689 / 5, rel=1e-3)
    predict("model", [photos], "out")
    assert not (tmp_path / "out/concentrations.csv").exists()


def test_one_scene_at_three_magnifications_gives_equal_sizes(network, tmp_path):
    write_image(tmp_path / "in/flag.png", scene(8))
    write_image(tmp_path / "in/listed.png", scene(8, 2))
    (tmp_path / "s.csv").write_text("image,um_per_px\nflag,\nlisted,1\n")
    predict("model", ["in"], "out", um_per_px=2, samples="s.csv")
    tifffile.imwrite("tag.tif", scene(8, 4), imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    tiles = network.tiles
    predict("model", ["tag.tif"], "tagged")
    assert network.tiles - tiles == tiles / 2  # the network saw the same tiles of each
    rows = table("out/objects.csv") + table("tagged/objects.csv")
    assert [row["um_per_px"] for row in rows] == ["2.0"] * 8 + ["1.0"] * 8 + ["0.5"] * 8
    assert [float(row["length_um"]) for row in rows] == pytest.approx([81] * 24, rel=0.04)
    with pytest.raises(InputError, match="times off"):
        predict("model", ["in"], "other", um_per_px=0.002)


def test_a_stopped_job_resumes_and_a_changed_file_is_done_again(network, photos, tmp_path):
    predict("model", [photos], "whole")
    each = network.tiles // 3  # tiles in an image
    network.stop_at = network.tiles - 1
    network.tiles = 0
    with pytest.raises(KeyboardInterrupt):
        predict("model", [photos], "out", ecotaxa=True)
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {PROGRESS, ".lock"}
    network.tiles = 0
    network.stop_at = None
    predict("model", [photos], "out")
    assert network.tiles == each
    for name in ("objects.csv", "instances.json", "report.html"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    write_image(photos / "a.png", scene(5))
    assert predict("model", [photos], "out").counts["a.png"].total() == 5 and network.tiles == 2 * each
    (tmp_path / "model").write_text("other weights")
    predict("model", [photos], "out")
    assert network.tiles == 5 * each and len(list((tmp_path / "out" / PROGRESS).glob("*.json"))) == 3


@pytest.mark.parametrize("images", ["photos/a.png", Path("photos/a.png"), ("photos/a.png",)])
def test_one_path_needs_no_list(network, photos, images):
    assert predict("model", images, "out").counts == {"a.png": {TAXON: 3}}


def test_two_jobs_do_not_share_a_folder(network, photos, tmp_path):
    with (
        exclusive(tmp_path / "out"),
        pytest.raises(InputError, match="another job"),
    ):
        predict("model", [photos], "out")


def test_predict_replaces_its_own_files_and_no_others(network, photos, tmp_path):
    for _ in range(2):
        predict("model", [photos], "out")
    (tmp_path / "out/concentrations.csv").write_text("mine")
    predict("model", [photos], "out")
    (tmp_path / "out/polygons.json").write_text("corrected")
    with pytest.raises(InputError, match=r"polygons\.json.*would be lost"):
        predict("model", [photos], "out")
    assert (tmp_path / "out/concentrations.csv").read_text() == "mine"
    assert (tmp_path / "out/polygons.json").read_text() == "corrected"


def test_the_ecotaxa_archive_meets_the_import_rules(network, photos, tmp_path):
    deep = photos / ("é" * 100) / ("x" * 200)
    write_image(deep / "1.png", scene(2))
    write_image(deep / "2.png", scene(2) + 1)
    predict("model", [photos], "out", um_per_px=2, ecotaxa=True)
    with zipfile.ZipFile("out/ecotaxa.zip") as archive:
        [name] = [name for name in archive.namelist() if re.fullmatch(r"ecotaxa.*\.tsv", name)]
        content = archive.read(name)
        files = set(archive.namelist())
    assert content.startswith("\ufeff".encode())
    header, types, *lines = csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter="\t")
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert set(types) == {"[t]", "[f]"} and len(rows) == 14 == len({row["object_id"] for row in rows})
    prefixes = {name.partition("_")[0] for name in header} - {"img"}
    assert prefixes == {"object", "sample", "acq", "process"}
    assert {f"{prefix}_id" for prefix in prefixes} < set(header)
    samples_of_acquisitions = {(row["acq_id"], row["sample_id"]) for row in rows}
    assert len(samples_of_acquisitions) == len({row["acq_id"] for row in rows}) == 4
    for row in rows:
        assert row["img_file_name"] in files and max(map(len, row.values())) <= 250
        assert row["object_annotation_status"] == "predicted" and row["object_annotation_category"]
        assert all(np.isfinite(float(row[name])) for name, kind in zip(header, types) if kind == "[f]")


def test_pyecotaxa_reads_the_archive_back(network, photos):
    reader = pytest.importorskip("pyecotaxa.archive", reason="it is GPL, so not among the dependencies")
    predict("model", [photos], "out", um_per_px=2, ecotaxa=True)
    with reader.Archive("out/ecotaxa.zip") as archive:
        [(_, read)] = archive.iter_tsv()
    assert sorted(read["object_area_um2"]) == sorted(
        float(row["area_um2"]) for row in table("out/objects.csv")
    )
    assert set(read["img_file_name"]) < set(zipfile.ZipFile("out/ecotaxa.zip").namelist())


@pytest.mark.parametrize(("um_per_px", "pixels"), [(2, 100), (0.3, 67), (None, 100)])
def test_a_scale_bar_has_a_round_length(um_per_px, pixels):
    crop = with_scale_bar(np.full((30, 200, 3), 200, np.uint8), um_per_px)
    assert (crop[-5, :, 0] == 0).sum() == pixels and (crop[:30] == 200).all()


def test_the_polygons_go_back_in_as_training_data(network, photos, tmp_path):
    predict("model", [photos], "out", um_per_px=2)
    masks = COCO("out/instances.json")
    outlines = COCO("out/polygons.json")
    for number, annotation in outlines.anns.items():
        filled = outlines.annToMask(annotation)
        mask = masks.annToMask(masks.anns[number])
        assert isinstance(annotation["segmentation"], list)
        assert (filled & mask).sum() > 0.93 * mask.sum()
    shutil.copytree(photos, "lake/images")
    shutil.copy("out/polygons.json", "lake/train.json")
    dataset = load_dataset(tmp_path / "lake")
    assert len(dataset.individuals) + len(dataset.validation[0].truth.annotations) == 10
    assert (dataset.individuals[0].taxon.lineage, dataset.um_per_px) == (LINEAGE, 2)


def test_the_report_is_offline_and_names_stay_text(network, photos, tmp_path):
    predict("model", [photos], "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<b>" not in page and page.count("</script>") == 2 and not re.search(r"https?:", page)
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert data["taxa"] == [[TAXON, 10]] and len(data["overviews"]) == 3
    assert all(one["outline"] and one["picture"].startswith("data:image/") for one in data["objects"])


def test_two_images_of_one_name_stay_apart(tmp_path):
    for folder in ("june", "july"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.png").touch()
    assert list(gather_images([tmp_path / "june", tmp_path / "june/a.png"]).images) == ["a.png"]
    assert list(gather_images([tmp_path / "june", tmp_path / "july"]).images) == ["june/a.png", "july/a.png"]


@pytest.fixture
def samples(tmp_path):
    """Two samples of 2 L, each a folder: s1 has 3 + 5 animals, and s2 has 4."""
    for name, count in (("s1/a.png", 3), ("s1/b.png", 5), ("s2/c.png", 4)):
        write_image(tmp_path / "scans" / name, scene(count))
    (tmp_path / "scans/s.csv").write_text("image,volume_l,weather\ns1,2,calm\ns2,2,rain\ns3,2,\n")
    return tmp_path / "scans/s.csv"


def concentrations(out="out"):
    return {row["sample"]: float(row["concentration_per_l"]) for row in table(f"{out}/concentrations.csv")}


def ecotaxa_rows():
    with zipfile.ZipFile("out/ecotaxa.zip") as archive:
        text = archive.read("ecotaxa_plankexp.tsv").decode("utf-8-sig")
        _, *rows = csv.DictReader(io.StringIO(text), delimiter="\t")
        assert len({row["img_file_name"] for row in rows} & set(archive.namelist())) == len(rows)
    return rows


def test_the_closing_line_names_all_that_was_left(network, samples, capsys):
    Path("scans/s1/notes.txt").write_text("calm")
    shutil.copy("scans/s1/a.png", "scans/s1/a (1).png")
    for _ in range(2):  # the results now lie among the images
        assert not predict("model", ["scans"], "scans/out", samples=samples, ecotaxa=True).failures
        assert capsys.readouterr().err.splitlines()[-1] == (
            "Read 3 images and 2 rows of the sample table; left out 4: scans/s1/notes.txt (it is not a "
            "picture); s1/a (1).png (it is a copy of another image); the row s3 (it names none of the "
            "images); the column 'weather' (it is not used)"
        )
    assert concentrations("scans/out") == {"s1": 4, "s2": 2}


@pytest.mark.parametrize("name", ["d.HEIC", "d.CR2", "more/d.avi", "d"])
def test_a_picture_that_is_not_read_takes_its_sample_with_it(network, samples, name):
    Path("scans/s1/more").mkdir()
    Path("scans/s1", name).write_bytes(b"\0\1\2")
    named, left_out = predict("model", ["scans"], "out", samples=samples, ecotaxa=True).failures
    assert name in named and "2 l of sample s1" in left_out and concentrations() == {"s2": 2}
    assert [row["in_concentration"] for row in table("out/images.csv")] == ["0", "0", "1"]
    assert {row["sample_id"]: row["acq_sub_part"] for row in ecotaxa_rows()} == {"s1": "", "s2": "1.0"}


def test_part_of_a_folder_does_not_stand_for_its_volume(network, samples):
    [failure] = predict("model", ["scans/s1/a.png", "scans/s2/c.png"], "out", samples=samples).failures
    assert "b.png" in failure and concentrations() == {"s2": 2}


def test_one_picture_cannot_show_two_samples(network, samples):
    shutil.copy("scans/s2/c.png", "scans/s1/b.png")
    failures = predict("model", ["scans"], "out", samples=samples).failures
    assert len(failures) == 2 and "same picture" in failures[0] and concentrations() == {}


@pytest.mark.parametrize("place", [(Predictor, "__call__"), (found_report, "overview")])
def test_an_image_too_large_for_memory_leaves_the_others_whole(network, samples, monkeypatch, place):
    write_image(Path("scans/s1/b.png"), scene(5, zoom=2))
    work = getattr(*place)

    def limited(first, scan, *arguments, **options):
        if scan.size[0] > 200:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return work(first, scan, *arguments, **options)

    monkeypatch.setattr(*place, limited)
    findings = predict("model", ["scans"], "out", samples=samples, ecotaxa=True)
    assert "b.png: out of memory" in findings.failures[0] and concentrations() == {"s2": 2}
    assert len(table("out/objects.csv")) == len(ecotaxa_rows()) == len(COCO("out/instances.json").anns) == 7


@pytest.mark.skipif(sys.platform != "linux", reason="other systems store names as Unicode")
def test_names_that_are_not_utf8(network, tmp_path):
    names = [
        "Léman.png".encode("cp1252"),
        "琵琶湖.png".encode("cp932"),
        b"\x81.png",
        "é.png".encode(),
        b"\xe9.png",
    ]
    for count, name in enumerate(names, 1):
        write_image(tmp_path / "in" / os.fsdecode(name), scene(count))
    (tmp_path / "in" / os.fsdecode(b"d\xe9fait.png")).write_text("damaged")
    findings = predict("model", ["in"], "out", ecotaxa=True)
    counts = {row["image"]: int(row["count"]) for row in table("out/counts.csv")}
    assert counts == {"Léman.png": 1, "琵琶湖.png": 2, "%81.png": 3, "é.png": 4, "%E9.png": 5}
    assert "défait.png" in findings.failures[0]


def test_each_number_is_recorded_with_its_source_and_an_assumed_scale_is_a_warning(network, photos, capsys):
    Path("s.csv").write_text("image,volume_l,fraction,um_per_px\na,8,1/4,2.5\nb,8,1/2,\nempty,1,1,\n")
    predict("model", [photos], "out", samples="s.csv")
    printed = capsys.readouterr().err
    assert "2.5, from the sample table (1 image)" in printed and "White level: 255" in printed
    assert "0.25, 0.5, 1, from the column fraction" in printed
    first, second, _ = table("out/images.csv")
    assert (first["um_per_px"], first["um_per_px_source"]) == ("2.5", "the sample table")
    assert (second["um_per_px"], second["subsample_fraction"], second["white_level"]) == ("", "0.5", "255")
    known, assumed, _ = (row["warning"] for row in table("out/counts.csv"))
    assert not known and "--um-per-px" in assumed and f"b.png, empty.png: {assumed}" in printed
    assert html.escape(assumed).replace("&#x27;", "&#39;") in Path("out/report.html").read_text("utf-8")


def test_warnings_for_thousands_of_images_take_a_few_lines():
    lines = summarise_warnings({f"{n}.png": ["It is dark.", f"It is {n} times off."] for n in range(5000)})
    assert lines[0].endswith("and 4995 more: It is dark.") and len("".join(lines)) < 1000


def test_a_corrected_pixel_size_or_white_level_is_segmented_again(network, tmp_path):
    tifffile.imwrite("a.tif", scene(3).astype(np.uint16) * 16)
    tifffile.imwrite("brighter.tif", scene(2).astype(np.uint16) * 19)
    for images, um_per_px in ((["a.tif"], 2), (["a.tif"], 2.001), (["a.tif", "brighter.tif"], 2.001)):
        network.tiles = 0
        predict("model", images, "out", um_per_px=um_per_px)
        assert network.tiles == len(images) * len(Tiling(128, 40, 128).windows(200, 300))
        assert len({row["white_level"] for row in table("out/images.csv")}) == 1


def test_the_sample_table_reaches_ecotaxa(network, photos):
    header = "image,sample,Volume (L),fraction,Date,Lat,Lon,Depth (m),Station"
    shared = "S,500,1/8,2024-06-01,43.5,-7.25,0-50,Point B"
    Path("s.csv").write_text(f"{header}\na,{shared}\nb,{shared}\nempty,T,1,1,,,,,\n")
    predict("model", [photos], "out", samples="s.csv", ecotaxa=True)
    rows = ecotaxa_rows()
    names = [
        "object_date",
        "object_lat",
        "object_lon",
        "object_depth_min",
        "object_depth_max",
        "sample_stationid",
    ]
    assert {tuple(row[name] for name in names) for row in rows} == {
        ("20240601", "43.5", "-7.25", "0.0", "50.0", "Point B")
    }
    per_m3 = sum(float(row["acq_sub_part"]) / float(row["sample_tot_vol"]) for row in rows)
    assert per_m3 == 10 / 0.125 == 1000 * concentrations()["S"]


@pytest.fixture
def namer(network, monkeypatch):
    """In each image, the leftmost object is debris, and the next is of an unknown kind."""
    outline = Predictor.__call__

    def name(*arguments, **options):
        found = outline(*arguments, **options)
        objects = sorted(found, key=lambda one: one.x)
        doubted = [replace(one, **fields) for one, fields in zip(objects, [DEBRIS, UNKNOWN])]
        return Instances.of(found.size, doubted + objects[2:])

    monkeypatch.setattr(Predictor, "__call__", name)


def test_what_is_not_counted_is_listed_apart(namer, photos):
    for _ in range(2):  # the second time, from the progress records
        predict("model", [photos], "out", ecotaxa=True)
        objects = table("out/objects.csv")
        others = table("out/others.csv")
        verdicts = [(row["verdict"], row["verdict_confidence"], row["nearest_taxon"]) for row in others]
        assert verdicts == [("debris", "0.85", f"'{TAXON}"), ("unknown", "0.5", f"'{TAXON}")] * 2
    assert [row["count"] for row in table("out/counts.csv")] == ["1", "5", "0"]
    assert [int(row["object_id"]) for row in objects + others] == list(range(1, 11))
    assert [*list(objects[0])[5:], "excluded"] == list(others[0])[5:]
    coco = json.loads(Path("out/instances.json").read_text())
    areas = {one["id"]: one["area"] for one in coco["others"]}
    assert areas == {int(row["object_id"]): int(row["area_px"]) for row in others}
    assert len(coco["annotations"]) == len(COCO("out/polygons.json").anns) == 6
    labels = Counter(
        (row["object_annotation_category"], row["object_annotation_status"]) for row in ecotaxa_rows()
    )
    assert labels == {(f"'{TAXON}", "predicted"): 6, ("detritus", "predicted"): 2, ("", ""): 2}


def test_the_report_shows_a_bounded_number_of_others_and_counts_none(namer, photos, monkeypatch):
    monkeypatch.setattr(found_report, "OTHER_THUMBNAILS", 1)
    monkeypatch.setattr(found_report, "MAX_OTHER_OUTLINES", 3)
    predict("model", [photos], "out")
    page = Path("out/report.html").read_text("utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert data["taxa"] == [[TAXON, 6]] and dict(data["verdicts"]) == {"debris": 2, "unknown": 2}
    assert sorted(one["verdict"] for one in data["others"] if one["picture"]) == ["debris", "unknown"]
    assert [one["verdict"] for one in data["others"] if one["outline"]] == ["debris", "debris"]
    bars = re.findall(r"<rect .*?/>\s*<text [^>]*>(\d+)<", page)
    assert sum(map(int, bars)) == 6 and "6 animals in 3 images" in page


@pytest.mark.parametrize(("min_score", "count"), [(None, 6), (0.3, 8), (0.9, 0)])
def test_evaluate_counts_what_predict_counted(namer, photos, min_score, count):
    predict("model", [photos], "truth", min_score=0)
    predict("model", [photos], "out", min_score=min_score)
    scores = evaluate("truth/instances.json", "out/instances.json")
    assert scores["predicted_count"] == len(table("out/objects.csv")) == count and scores["mAP"] == 1


def test_a_raw_file_beside_its_picture_leaves_the_sample_whole(network, photos, tmp_path):
    (tmp_path / "s.csv").write_text("image,volume_l\nphotos,5\n")
    for name in ("A.CR2", "b.czi"):
        (photos / name).write_bytes(b"\0")
    assert not predict("model", photos, "out", samples="s.csv").failures
    assert float(table("out/concentrations.csv")[-1]["concentration_per_l"]) == 2
    (photos / "c.cr2").write_bytes(b"\0")
    assert "c.cr2" in predict("model", photos, "out", samples="s.csv").failures[0]


def test_a_given_pixel_size_that_contradicts_the_file_is_named(network, tmp_path):
    tifffile.imwrite("a.tif", scene(1)[..., 0], imagej=True, resolution=(0.5, 0.5), metadata={"unit": "um"})
    assert not predict("model", "a.tif", "out", um_per_px=2.02).warnings
    predict("model", "a.tif", "out", um_per_px=3)
    assert "states a pixel size of 2 µm, but the 3 µm" in table("out/counts.csv")[0]["warning"]
