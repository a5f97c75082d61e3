"""`predict` from images to its files, with a stand-in network whose right answers are known."""

import csv
import io
import json
import re
import shutil
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from conftest import DarkBlobs
from PIL import Image
from pycocotools.coco import COCO

from plankexp.data.dataset import load_dataset
from plankexp.data.images import read_image, write_image
from plankexp.ecology.ecotaxa import with_scale_bar
from plankexp.errors import InputError
from plankexp.files import exclusive
from plankexp.inference.predictor import Predictor
from plankexp.models.store import ModelCard
from plankexp.predict import PROGRESS, name_images, predict
from plankexp.tiling import Tiling

TAXON = "=ミジンコ</script><b>"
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
    folder, pixels = tmp_path / "琵琶湖 2, June", read_image(stored / "2/lake/images/test.png")
    grey, picture = pixels[..., 0], Image.fromarray(pixels)
    (folder / "again").mkdir(parents=True)
    for name in ("a.png", "again/a.png", "B.JPG", "c.bmp", "d.webp"):
        picture.save(folder / name, quality=95)
    picture.save(folder / "really a png.jpg", "PNG")
    for mode in ("L", "LA", "RGBA", "P"):
        picture.convert(mode, palette=Image.Palette.ADAPTIVE).save(folder / f"{mode}.png")
    for orientation, undo in zip(range(2, 9), (0, 3, 1, 5, 2, 6, 4)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture.transpose(undo).save(folder / f"turned {orientation}.jpeg", exif=exif, quality=95)
    for bits in (12, 16):
        cv2.imencode(".png", deep := (grey * ((2**bits - 1) / 255)).astype(np.uint16))[1].tofile(
            folder / f"{bits}.png"
        )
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
    tifffile.imwrite("tag.tif", scene(8, 4), resolution=(20_000, 20_000), resolutionunit="centimeter")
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
    each, network.tiles, network.stop_at = network.tiles // 3, 0, network.tiles - 1
    with pytest.raises(KeyboardInterrupt):
        predict("model", [photos], "out", ecotaxa=True)
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {PROGRESS, ".lock"}
    network.tiles, network.stop_at = 0, None
    predict("model", [photos], "out")
    assert network.tiles == each
    for name in ("objects.csv", "instances.json", "report.html"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    write_image(photos / "a.png", scene(5))
    assert predict("model", [photos], "out").counts["a.png"].total() == 5 and network.tiles == 2 * each
    (tmp_path / "model").write_text("other weights")
    predict("model", [photos], "out")
    assert network.tiles == 5 * each and len(list((tmp_path / "out" / PROGRESS).glob("*.json"))) == 3


def test_two_jobs_do_not_share_a_folder(network, photos, tmp_path):
    with (
        exclusive(tmp_path / "out"),
        pytest.raises(InputError, match="another job"),
    ):
        predict("model", [photos], "out")


def test_predict_replaces_its_own_files_and_no_others(network, photos, tmp_path):
    for _ in range(2):
        predict("model", [photos], "out")
    shutil.copy("out/polygons.json", "out/instances.json")
    with pytest.raises(InputError, match="would be lost"):
        predict("model", [photos], "out")


def test_the_ecotaxa_archive_meets_the_import_rules(network, photos, tmp_path):
    deep = photos / ("é" * 100) / ("x" * 200)
    for name in ("1.png", "2.png"):
        write_image(deep / name, scene(2))
    predict("model", [photos], "out", um_per_px=2, ecotaxa=True)
    with zipfile.ZipFile("out/ecotaxa.zip") as archive:
        [name] = [name for name in archive.namelist() if re.fullmatch(r"ecotaxa.*\.tsv", name)]
        content, files = archive.read(name), set(archive.namelist())
    assert content.startswith("\ufeff".encode())
    header, types, *lines = csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter="\t")
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    assert set(types) == {"[t]", "[f]"} and len(rows) == 14 == len({row["object_id"] for row in rows})
    prefixes = {name.partition("_")[0] for name in header} - {"img"}
    assert prefixes == {"object", "sample", "acq", "process"} and {f"{one}_id" for one in prefixes} < set(
        header
    )
    assert (
        len({(row["acq_id"], row["sample_id"]) for row in rows}) == len({row["acq_id"] for row in rows}) == 4
    )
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
    masks, outlines = COCO("out/instances.json"), COCO("out/polygons.json")
    for number, annotation in outlines.anns.items():
        first, second = outlines.annToMask(annotation), masks.annToMask(masks.anns[number])
        assert isinstance(annotation["segmentation"], list) and (first & second).sum() > 0.93 * second.sum()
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
    assert list(name_images([tmp_path / "june", tmp_path / "june/a.png"])) == ["a.png"]
    assert list(name_images([tmp_path / "june", tmp_path / "july"])) == ["june/a.png", "july/a.png"]
