"""`prepare` follows its input by content, accounts for every file, and loses no correction.

The two networks are left out, so nothing trains.
"""

import csv
import json
import shutil

import numpy as np
import pytest
import tifffile
from test_prepare import BODY, SIZE, crop, oval

from plankexp.cutting import individuals, windows
from plankexp.data.dataset import load_dataset
from plankexp.data.images import list_images, read_image, read_mask, write_image
from plankexp.errors import InputError
from plankexp.prepare import prepare

DOT = oval((75, 60), (20, 20))


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plankexp.cutting.individuals._train", lambda *_: None)
    monkeypatch.setattr(
        "plankexp.cutting.backgrounds.clear_of_animals",
        lambda pictures, *_: [np.full_like(picture, 200) for picture in pictures],
    )


@pytest.fixture
def crops(tmp_path):
    for number, name in enumerate(("Daphnia/a", "Daphnia/b", "Bosmina/c")):
        write_image(tmp_path / f"crops/{name}.png", crop(number)[0])
    return tmp_path / "crops"


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


def names(folder):
    return [path.relative_to(folder).as_posix() for path in list_images(folder)]


def repaint(path):
    write_image(path, np.dstack([read_image(path), DOT * np.uint8(255)]))


def as_release_0_2_1(lake):
    """It recorded less, and kept neither a manifest nor the unpainted windows."""
    lines = [json.loads(line) for line in (lake / "prepared.jsonl").read_text().split("\n")[1:]]
    old = [
        {"source": line["source"], "file": line["file"], "doubt": line.get("doubt", "")}
        for line in lines
        if "file" in line and not line["file"].startswith("scans/")
    ]
    (lake / "prepared.jsonl").write_text("\n".join(map(json.dumps, old)))
    (lake / ".written-by-prepare").unlink()
    shutil.rmtree(lake / "scans", ignore_errors=True)


@pytest.fixture(params=["now", "0.2.1"])
def prepared(request, crops, lake):
    prepare(crops, lake, um_per_px=5)
    if request.param == "0.2.1":
        as_release_0_2_1(lake)
        (lake / "calibration.json").write_text('{"um_per_px": 5}')


@pytest.mark.parametrize("size", [5.6, 50])
def test_another_pixel_size_is_followed_and_then_kept(prepared, crops, lake, size):
    prepare(crops, lake, um_per_px=size)
    prepare(crops, lake)
    assert load_dataset(lake).um_per_px == size


def test_other_crops_are_added_unless_they_have_another_scale(prepared, tmp_path, lake):
    write_image(tmp_path / "more/Daphnia/a.png", crop(5)[0])
    with pytest.raises(InputError, match="one scale"):
        prepare("more", lake, um_per_px=20)
    assert prepare("more", lake).counts["individuals"] == 4


def test_a_repainted_cut_follows_its_crop_to_another_taxon(prepared, crops, lake):
    repaint(lake / "individuals/Daphnia/a.png")
    (crops / "Daphnia/a.png").rename(crops / "Bosmina/a.png")
    (crops / "detritus").mkdir()
    (crops / "Daphnia/b.png").rename(crops / "detritus/b.png")
    prepare(crops, lake)
    assert names(lake / "individuals") == ["Bosmina/a.png", "Bosmina/c.png"]
    assert names(lake / "distractors") == ["detritus/b.png"]
    assert (read_mask(lake / "individuals/Bosmina/a.png") == DOT).all()


def test_an_added_mask_and_a_changed_crop_are_followed(prepared, crops, lake):
    write_image(crops / "Daphnia/a.mask.png", DOT * np.uint8(255))
    write_image(crops / "Daphnia/b.png", crop(9)[0])
    prepare(crops, lake)
    assert names(lake / "individuals") == ["Bosmina/c.png", "Daphnia/a.png", "Daphnia/b.png"]
    assert (read_mask(lake / "individuals/Daphnia/a.png") == DOT).all()
    assert (read_image(lake / "individuals/Daphnia/b.png") == crop(9)[0]).all()


def test_a_removed_crop_takes_its_cut_along_unless_the_user_corrected_it(crops, lake):
    prepare(crops, lake)
    repaint(lake / "individuals/Daphnia/a.png")
    shutil.rmtree(crops / "Daphnia")
    prepare(crops, lake)
    assert names(lake / "individuals") == ["Bosmina/c.png", "Daphnia/a.png"]
    assert names(lake / "removed") == ["individuals/Daphnia/b.png"]


def test_a_file_of_the_users_neither_is_replaced_nor_keeps_a_crop_out(crops, lake):
    write_image(lake / "individuals/Daphnia/a.png", np.dstack([crop(7)[0], DOT * np.uint8(255)]))
    assert prepare(crops, lake).counts["individuals"] == 4
    assert (read_mask(lake / "individuals/Daphnia/a.png") == DOT).all()
    (lake / "cuts.html").write_text("my notes")
    with pytest.raises(InputError, match="would be lost"):
        prepare(crops, lake)


def export(folder, rows, encoding="utf-8"):
    """An EcoTaxa export with a crop for each row."""
    for number, row in enumerate(rows):
        write_image(folder / f"{number}.png", crop(number)[0])
        row.setdefault("object_annotation_category", "Copepoda")
        row["img_file_name"] = f"{number}.png"
    with (folder / "ecotaxa_x.tsv").open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return folder


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("process_pixel", ["10.6", "10,6"], 10.6),
        ("process_particle_pixel_size_mm", ["0.0106"], 10.6),
        ("process_pixel", ["nan"], None),
        ("process_pixel", ["10.6", "2.6"], "one scale"),
        ("process_pixel", ["0.147"], "give its size with --um-per-px"),
        ("acq_pixel", ["0.75"], "acq_pixel is 0.75"),
    ],
)
def test_an_exports_pixel_size_is_read_or_asked_for(tmp_path, lake, column, values, expected):
    rows = [{column: value, "object_lat": "12° 30"} for value in values]
    folder = export(tmp_path / "export", rows, "latin-1")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            prepare(folder, lake)
        assert not lake.exists()
    else:
        prepare(folder, lake)
        assert load_dataset(lake).um_per_px == pytest.approx(expected)


def test_a_predicted_label_is_not_trained_on_until_it_is_validated(tmp_path, lake):
    def run(*statuses):
        rows = [{"object_annotation_status": status} for status in statuses]
        return prepare(export(tmp_path / "export", rows), lake)

    [warning] = run("validated", "predicted", "dubious").warnings
    assert warning.startswith("Copepoda has few examples: 2 cuts doubtful (2 for the label) and 1 accepted")
    assert names(lake / "doubtful") == ["_unsure_label/Copepoda/1.png", "_unsure_label/Copepoda/2.png"]
    assert not run("validated", "validated", "dubious").warnings
    assert names(lake / "individuals") == ["Copepoda/0.png", "Copepoda/1.png"]


def test_a_lost_taxon_is_announced(crops, lake, capsys):
    write_image(crops / "nauplii/blank.png", np.full((*SIZE, 3), 200, np.uint8))
    prepare(crops, lake)
    assert "nauplii is lost" in capsys.readouterr().err
    assert "nauplii is lost" in (lake / "cuts.html").read_text("utf-8")


def test_debris_that_the_user_accepts_stays_debris(crops, lake):
    prepare(crops, lake)
    for folder in ("detritus", "Not-living/dark"):
        write_image(lake / f"individuals/{folder}/d.png", np.dstack([crop(7)[0], BODY * np.uint8(255)]))
    dataset = load_dataset(lake)
    assert {one.taxon.name for one in dataset.individuals + dataset.held_out} == {"Daphnia", "Bosmina"}
    assert len(dataset.distractors) == 2


def test_the_users_taxonomy_keeps_its_rows_and_columns(crops, lake):
    lake.mkdir()
    (lake / "taxonomy.csv").write_text("Name,family,Depth (m)\nMoina,Moinidae,-3\nto check,,ask\n")
    for family in ("Daphnidae", "Daphniidae"):  # a typing error, and its correction
        (crops / "taxonomy.csv").write_text(f"name,family,genus\nDaphnia,{family},Daphnia\n")
        prepare(crops, lake)
    rows = list(csv.DictReader((lake / "taxonomy.csv").read_text().splitlines()))
    assert [(row["Name"], row["family"], row["Depth (m)"]) for row in rows] == [
        ("Moina", "Moinidae", "-3"),
        ("to check", "", "ask"),
        ("Daphnia", "Daphniidae", ""),
    ]


@pytest.fixture
def scans(tmp_path):
    for number in range(5):
        write_image(tmp_path / f"photos/s{number}.png", crop(number)[0])
    return tmp_path / "photos"


def test_every_file_is_used_or_named(crops, scans, lake, monkeypatch, capsys):
    monkeypatch.setattr(windows, "MAX_PIXELS", 3 * SIZE[0] * SIZE[1])
    (crops / "more.zip").touch()
    (scans / "tow.mp4").touch()
    done = prepare(crops, lake, scans)
    unused = {path.name for path in done.left_out}
    assert unused == {"more.zip", "tow.mp4", *names(scans)} - set(names(lake / "scans"))
    closing = capsys.readouterr().err.splitlines()[-1]
    assert closing.startswith("Read 3 crops and 3 scans; left out 4") and all(
        name in closing for name in unused
    )
    assert prepare(crops, lake, scans).counts == done.counts


def test_windows_are_also_saved_unpainted_and_follow_their_scans(crops, scans, lake):
    prepare(crops, lake, scans)
    as_release_0_2_1(lake)
    (lake / "backgrounds/s0.png").unlink()
    prepare(crops, lake, scans)
    assert names(lake / "scans") == names(scans) == ["s0.png", *names(lake / "backgrounds")]
    assert (read_image(lake / "scans/s1.png") == read_image(scans / "s1.png")).all()
    (scans / "s1.png").unlink()
    write_image(scans / "s2.png", crop(9)[0])
    prepare(crops, lake, scans)
    assert names(lake / "scans") == names(scans) == ["s0.png", *names(lake / "backgrounds")]
    assert (read_image(lake / "scans/s2.png") == crop(9)[0]).all()


def test_calibrated_scans_are_rescaled_again_for_another_pixel_size(crops, lake):
    tifffile.imwrite("scan.tif", crop(0)[0], imagej=True, resolution=(0.2, 0.2), metadata={"unit": "um"})
    for size, width in ((None, 150), (10, 75)):
        prepare(crops, lake, "scan.tif", size)
        [background] = list_images(lake / "backgrounds")
        assert read_image(background).shape[1] == read_image(lake / "scans/scan.png").shape[1] == width


def test_scans_that_lie_in_the_dataset_gain_no_files(crops, scans, lake):
    lake.mkdir()
    scans.rename(lake / "scans")
    assert prepare(crops, lake, lake / "scans").counts["backgrounds"] == 5
    assert len(names(lake / "scans")) == 5


def test_the_crops_own_tags_give_the_pixel_size(tmp_path, lake):
    def write(name, um_per_px):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        resolution = (1 / um_per_px, 1 / um_per_px)
        grey = crop(len(name))[0][..., 0]
        tifffile.imwrite(name, grey, imagej=True, resolution=resolution, metadata={"unit": "um"})

    write("crops/Daphnia/a.tif", 2)
    write("scans/a.tif", 4)
    prepare("crops", lake, "scans")
    assert json.loads((lake / "calibration.json").read_text())["um_per_px"] == 2
    write("crops/Daphnia/other.tif", 5)
    with pytest.raises(InputError, match="the crops have pixels of 2 to 5 µm"):
        prepare("crops", lake, "scans")


@pytest.mark.parametrize(("name", "delimiter"), [("June export.tsv", "\t"), ("ecotaxa_export.csv", ";")])
def test_an_ecotaxa_table_is_known_by_its_columns(tmp_path, lake, name, delimiter):
    write_image(tmp_path / "export/sample1/a.png", crop(0)[0])
    rows = [("object_id", "img_file_name", "object_annotation_category"), ("a", "sample1/a.png", "Daphnia")]
    (tmp_path / "export" / name).write_text("\n".join(map(delimiter.join, rows)))
    prepare("export", lake)
    assert names(lake / "individuals") == ["Daphnia/a.png"]


def test_crops_without_a_name_become_no_taxon_beside_named_ones(crops, lake, capsys):
    write_image(crops / "loose.png", crop(3)[0])
    write_image(crops / "Unknown/d.png", crop(4)[0])
    assert not prepare(crops, lake).warnings
    assert names(lake / "doubtful/_unsure_label") == ["Unknown/d.png", "loose.png"]
    assert "Accepted cuts by taxon: Bosmina 1, Daphnia 2\n" in capsys.readouterr().err


def test_the_cuts_of_a_dataset_are_not_cut_again_into_it(crops, lake):
    prepare(crops, lake)
    with pytest.raises(InputError, match="prepare writes to"):
        prepare(lake / "individuals", lake)


def test_a_crop_too_large_for_memory_is_named_and_the_others_are_cut(crops, lake, monkeypatch):
    read = individuals.read_masked

    def read_all_but_one(path, *more):
        if path.name == "b.png":
            raise MemoryError
        return read(path, *more)

    monkeypatch.setattr(individuals, "read_masked", read_all_but_one)
    [failure] = prepare(crops, lake).failures
    assert "b.png: out of memory" in failure
    assert names(lake / "individuals") == ["Bosmina/c.png", "Daphnia/a.png"]
