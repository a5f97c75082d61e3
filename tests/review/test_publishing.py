"""The tables, the report and the archive after decisions, from `predict` with a stand-in network."""

import csv
import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import DarkBlobs
from review_jobs import block

from plankexp.data.images import write_image
from plankexp.errors import InputError
from plankexp.evaluation.files import evaluate
from plankexp.inference.predictor import Predictor
from plankexp.models.store import ModelCard
from plankexp.predict import predict
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import (
    DEBRIS_LABEL,
    Area,
    Label,
    Labelled,
    Naming,
    Reshaping,
    SearchedWindow,
    SizeLimits,
    Undo,
)
from plankexp.review.estimates import estimate_error
from plankexp.review.publishing import OUTPUTS, is_current, publish
from plankexp.review.questions import next_questions
from plankexp.review.sampling import draw_sample
from plankexp.review.state import Reviewed
from plankexp.tiling import Tiling

OUT = Path("out")
LEFT_HALF = ((0, 0), (150, 0), (150, 200), (0, 200))
CORNER = ((0, 0), (75, 0), (75, 100), (0, 100))  # a quarter of that half, with one animal


@pytest.fixture(autouse=True)
def study(monkeypatch, tmp_path):
    """Two photos of one sample of 10 L. Each has four bars of 20 to 50 pixels, two of them on the left."""
    card = ModelCard.model_construct(tiling=Tiling(128, 40, 128), threshold=0.6, classes=["Daphnia"])
    monkeypatch.setattr(Predictor, "load", lambda path: Predictor(DarkBlobs(), card))
    monkeypatch.chdir(tmp_path)
    Path("model").write_text("weights")
    for name, y in (("a.png", 20), ("b.png", 40)):
        pixels = np.full((200, 300, 3), 230, np.uint8)
        for x, length in ((20, 20), (90, 30), (160, 40), (230, 50)):
            pixels[y : y + 10, x : x + length] = 20
        write_image(Path("photos", name), pixels)
    Path("samples.csv").write_text("image,sample,volume_l,lat,lon\na,S,10,43.5,7\nb,S,10,43.5,7\n")


def run_predict(**options):
    return predict("model", "photos", OUT, **{"um_per_px": 10, "samples": "samples.csv", **options})


def table(name):
    with (OUT / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def by_taxon(name):
    return {row["taxon"]: row for row in table(name)}


def archive_rows():
    with zipfile.ZipFile(OUT / "ecotaxa.zip") as archive:
        text = archive.read("ecotaxa_plankexp.tsv").decode("utf-8-sig")
    _, *rows = csv.DictReader(io.StringIO(text), delimiter="\t")
    return rows


def decide(*decisions):
    file = DecisionFile(OUT)
    for decision in decisions:
        file.add(decision)
    return Reviewed.load(OUT)


def correct_the_first_photo():
    """Accept one animal, rename one, reject one, and add one."""
    photo = Reviewed.load(OUT).job.photos[0]
    outlines = sorted((one.outline for one in photo.found), key=lambda outline: outline.box)
    labels = [Label("Daphnia"), Label("=Bosmina<b>"), DEBRIS_LABEL]
    added = Labelled(photo.outline(block(100, 150)), Label("Daphnia"))
    return decide(Naming(tuple(map(Labelled, outlines, labels))), Reshaping((), (added,)))


def outputs():
    return {name: (OUT / name).read_bytes() for name in OUTPUTS if (OUT / name).exists()}


def test_every_result_follows_the_decisions_and_a_later_predict_writes_the_same():
    run_predict(ecotaxa=True)
    assert is_current(Reviewed.load(OUT))
    reviewed = correct_the_first_photo()
    assert not is_current(reviewed)
    publish(reviewed)
    assert is_current(Reviewed.load(OUT))

    counts = [(row["taxon"], row["count"], row["validated"]) for row in table("counts.csv")]
    renamed = "'=Bosmina<b>"
    assert counts == [("Daphnia", "3", "2"), (renamed, "1", "1"), ("Daphnia", "4", "0"), (renamed, "0", "0")]
    validated = {row["x0_px"]: row["taxon"] for row in table("objects.csv") if row["validated"] == "1"}
    assert validated == {"20": "Daphnia", "90": renamed, "100": "Daphnia"}
    [rejected] = table("others.csv")
    assert (rejected["verdict"], rejected["validated"], rejected["x0_px"]) == ("debris", "1", "160")
    assert by_taxon("concentrations.csv")["Daphnia"]["concentration_per_l"] == "0.7"
    statuses = sorted(
        (row["object_annotation_status"], row["object_annotation_category"]) for row in archive_rows()
    )
    assert statuses[:5] == [("predicted", "Daphnia")] * 5
    assert statuses[5:] == [("validated", name) for name in (renamed, "Daphnia", "Daphnia", "detritus")]
    annotations = json.loads((OUT / "instances.json").read_bytes())["annotations"]
    assert len([one for one in annotations if one.get("validated")]) == 3
    page = (OUT / "report.html").read_text("utf-8")
    assert "validated 4 objects" in page and "<b>" not in page

    published = outputs()
    run_predict(ecotaxa=True)
    assert outputs() == published
    assert run_predict(min_score=0.99).counts["a.png"] == {"Daphnia": 2, "=Bosmina<b>": 1}


def test_the_error_is_unmeasured_until_the_random_sample_is_answered():
    run_predict()
    draw_sample(Reviewed.load(OUT))
    publish(correct_the_first_photo())
    for name in ("counts.csv", "totals.csv", "concentrations.csv"):
        assert {row["model_error"] for row in table(name)} == {"unmeasured"}
    assert by_taxon("totals.csv")["(all)"]["corrected_count"] == ""
    assert "error is unmeasured" in (OUT / "report.html").read_text("utf-8")

    for photo, box, item in next_questions(Reviewed.load(OUT), 99):
        decide(Naming((Labelled(item.outline, item.label),)) if item else SearchedWindow(photo.digest, box))
    run_predict()
    total = by_taxon("totals.csv")["(all)"]
    assert (total["model_error"], total["corrected_low95"], total["corrected_high95"]) == (
        "measured",
        "8",
        "8",
    )
    assert (total["with_poisson_low95"], total["with_poisson_high95"]) == ("3.5", "15.8")
    daphnia = by_taxon("concentrations.csv")["Daphnia"]
    assert (
        daphnia["corrected_per_l"] == "0.7" and daphnia["corrected_high95_per_l"] == daphnia["high95_per_l"]
    )
    assert "8 to 8" in (OUT / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("areas", "count", "litres"),
    [
        ([("count", LEFT_HALF, True)], 4, 5),
        ([("count", LEFT_HALF, False)], 4, 10),
        ([("count", LEFT_HALF, False), ("ignore", CORNER, True)], 2, 7.5),
        ([("ignore", CORNER, True)], 6, 8.75),
    ],
)
def test_an_area_scales_the_examined_volume_as_the_person_says(areas, count, litres):
    run_predict(ecotaxa=True)
    publish(decide(*(Area(purpose, None, corners, scales) for purpose, corners, scales in areas)))
    row = by_taxon("concentrations.csv")["(all)"]
    assert (int(row["count"]), float(row["examined_l"])) == (count, litres)
    per_m3 = sum(float(row["acq_sub_part"]) / float(row["sample_tot_vol"]) for row in archive_rows())
    assert per_m3 == pytest.approx(1000 * count / litres)
    assert [row["verdict"] for row in table("others.csv")] == ["excluded"] * (8 - count)
    assert evaluate(OUT / "instances.json", OUT / "instances.json")["predicted_count"] == count


def test_a_region_on_one_photo_scales_only_its_part_of_the_sample():
    run_predict()
    publish(decide(Area("count", Reviewed.load(OUT).job.photos[0].digest, LEFT_HALF, True)))
    assert by_taxon("concentrations.csv")["(all)"]["examined_l"] == "7.5"
    assert [row["counted_share"] for row in table("images.csv")] == ["0.75", "0.75"]


@pytest.mark.parametrize(
    ("area", "reason"),
    [
        (Area("count", None, LEFT_HALF), "say whether the sample lies there"),
        (Area("ignore", None, ((-1, -1), (999, -1), (-1, 999)), True), "all of its area"),
    ],
)
def test_no_concentration_is_given_where_the_volume_is_not_known(area, reason):
    run_predict()
    [failure] = publish(decide(area)).failures
    assert reason in failure and table("concentrations.csv") == []


def test_each_sample_is_corrected_by_its_own_answers():
    Path("samples.csv").write_text("image,volume_l\na,1\nb,1\n")
    run_predict()
    draw_sample(Reviewed.load(OUT))
    for photo, box, item in next_questions(Reviewed.load(OUT), 99):
        label = Label("Daphnia") if photo.name == "a.png" else DEBRIS_LABEL
        decide(Naming((Labelled(item.outline, label),)) if item else SearchedWindow(photo.digest, box))
    publish(Reviewed.load(OUT))
    assert [float(row["corrected_per_l"]) for row in table("concentrations.csv")] == [4, 4, 0, 0]


def test_an_archive_that_is_asked_for_later_has_the_stations():
    run_predict()
    job = Reviewed.load(OUT).job
    publish(Reviewed(replace(job, options=job.options | {"ecotaxa": True})))
    assert {row["object_lat"] for row in archive_rows()} == {"43.5"}


def test_size_limits_are_applied_and_stated():
    run_predict()
    published = publish(decide(SizeLimits(smallest=200, unit="um")))  # the diameters are 160 to 250 µm
    assert published.counts["a.png"].total() == 2 and "at least 200 µm" in published.notes[0]


def test_biovolume_biomass_and_spectrum_add_up_from_the_objects():
    Path("weights.csv").write_text("taxon,a,b,length_unit,weight_unit\nDaphnia,5,2.5,mm,ug DW\n")
    run_predict(biomass="weights.csv")
    objects = table("objects.csv")
    weights = [5 * (float(row["length_um"]) / 1000) ** 2.5 for row in objects]
    volumes = np.array([float(row["biovolume_um3"]) for row in objects])
    assert [float(row["biomass_ug"]) for row in objects] == pytest.approx(weights, rel=1e-5)
    total = by_taxon("concentrations.csv")["(all)"]
    assert float(total["biomass_ug_per_l"]) == pytest.approx(sum(weights) / 10, rel=1e-5)
    assert float(total["biovolume_mm3_per_l"]) == pytest.approx(volumes.sum() / 1e9 / 10, rel=1e-5)

    spectrum = table("spectrum.csv")
    edges = [float(row["class_low_um3"]) for row in spectrum] + [float(spectrum[-1]["class_high_um3"])]
    sums, _ = np.histogram(volumes, edges, weights=volumes)
    normalised = [float(row["normalised_biovolume_per_l"]) for row in spectrum]
    assert normalised == pytest.approx(sums / np.diff(edges) / 10, rel=1e-5) and len(spectrum) > 1
    assert sum(int(row["count"]) for row in spectrum) == 8
    page = (OUT / "report.html").read_text("utf-8")
    assert page.count("<circle") == len(spectrum) and "µg DW/L" in page

    Path("weights.csv").unlink()  # the job has the coefficients
    assert "no row for =Bosmina<b>" in publish(correct_the_first_photo()).notes[-1]
    biomasses = [row["biomass_ug_per_l"] for row in table("concentrations.csv")]
    assert float(biomasses[0]) > 0 and biomasses[1:] == ["", ""]


def test_a_sum_that_would_lack_an_uncalibrated_photo_is_not_given():
    Path("samples.csv").write_text("image,sample,volume_l,um_per_px\na,S,10,10\nb,S,10,\n")
    run_predict(um_per_px=None)
    assert by_taxon("concentrations.csv")["(all)"]["biovolume_mm3_per_l"] == "" and not table("spectrum.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("photos/b.png").unlink(), "put it back"),
        (lambda: shutil.copy("photos/a.png", "photos/b.png"), "has changed"),
        (lambda: (OUT / "counts.csv").write_text("my notes"), "would be lost"),
    ],
)
def test_publishing_changes_nothing_if_it_cannot_write_everything(change, message):
    run_predict()
    reviewed = correct_the_first_photo()
    change()
    before = outputs()
    with pytest.raises(InputError, match=message):
        publish(reviewed)
    assert outputs() == before


def test_no_file_names_the_folders_above_the_study_and_it_can_be_moved(tmp_path):
    Path("photos/damaged.png").write_text("no picture")
    Path("photos/notes.txt").write_text("calm")
    [failure] = predict(tmp_path / "model", tmp_path / "photos", tmp_path / OUT).failures
    assert str(tmp_path) in failure and "photos/damaged.png" in (OUT / "report.html").read_text("utf-8")
    for path in OUT.rglob("*"):
        assert path.is_dir() or tmp_path.name.encode() not in path.read_bytes(), path
    Path("moved").mkdir()
    for name in ("photos", OUT):
        shutil.move(name, "moved")
    assert publish(Reviewed.load("moved" / OUT)).counts["b.png"] == {"Daphnia": 4}


def test_results_that_are_moved_alone_find_photos_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    run_predict()
    Path("far/away").mkdir(parents=True)
    shutil.move(OUT, "far/away")
    assert publish(Reviewed.load("far/away" / OUT)).counts["b.png"] == {"Daphnia": 4}


def test_an_object_whose_name_was_undone_after_the_draw_is_asked_about_first():
    run_predict()
    outline = Reviewed.load(OUT).job.photos[0].found[0].outline
    file = DecisionFile(OUT)
    file.add(Naming((Labelled(outline, DEBRIS_LABEL),)))
    draw_sample(Reviewed.load(OUT))
    file.add(Undo(1))
    [question] = next_questions(Reviewed.load(OUT), 1)
    assert question.item.outline == outline
    assert estimate_error(Reviewed.load(OUT)) is None


@pytest.mark.parametrize("any_scale", [False, True])
def test_only_a_model_with_a_magnification_asks_for_that_one(any_scale, monkeypatch):
    card = Predictor.load("model").card.model_copy(update={"any_scale": any_scale})
    monkeypatch.setattr(Predictor, "load", lambda path: Predictor(DarkBlobs(), card))
    run_predict()
    assert ("were not rescaled" in (OUT / "report.html").read_text("utf-8")) != any_scale


def test_the_report_says_that_a_part_of_a_photo_is_left_out():
    run_predict(samples=None)
    digest = Reviewed.load(OUT).job.photos[0].digest
    DecisionFile(OUT).add(Area("count", digest, LEFT_HALF, scales_volume=True))
    publish(Reviewed.load(OUT))
    assert "Only a part of 1 photo is counted" in (OUT / "report.html").read_text("utf-8")
