import csv
import json
import re
import shutil
import sys

import numpy as np
import pytest
import yaml
from conftest import random_animals

from plankexp.data.annotations.coco import CocoImage, write_coco
from plankexp.errors import InputError
from plankexp.evaluation import bootstrap
from plankexp.evaluation.files import evaluate
from plankexp.evaluation.scores import MaskMatches, score
from plankexp.instances import Instances
from plankexp.tables import finished_runs, make_tables
from plankexp.train import compose

SIZE = (200, 300)


def scenes(images, animals, seed=0):
    """Truths, and predictions that miss some animals and add others."""
    truths = [random_animals(np.random.default_rng(number), SIZE, animals, 20) for number in range(images)]
    rng = np.random.default_rng(100 + seed)
    guesses = (
        [*(one for one in truth if rng.random() < 0.7), *random_animals(rng, SIZE, 2, 20)] for truth in truths
    )
    return truths, [Instances.of(SIZE, guess) for guess in guesses]


def pairs(images, animals):
    return [
        (CocoImage.of("", truth), CocoImage.of("", found)) for truth, found in zip(*scenes(images, animals))
    ]


def write_run(folder, *overrides, seed=0):
    config = compose([*overrides, f"seed={seed}"]).model_dump(mode="json")
    config["data"]["fingerprint"] = "same"
    files = (folder / "predictions/test.truth.json", folder / "predictions/test.json")
    for path, images in zip(files, scenes(12, 5, seed)):
        write_coco(path, [(f"{number}.png", image) for number, image in enumerate(images)], ["a"])
    scores = evaluate(*files) | {"made_data": False}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "effort.json").write_text(json.dumps({"steps": 5, "seconds": 2}))
    (folder / "metrics.json").write_text(json.dumps({"test": scores}))
    return scores["mAP"]


def test_a_resample_equals_scoring_those_images_afresh():
    images = pairs(8, 6)
    matches = MaskMatches(images)
    for selection in np.random.default_rng(0).integers(8, size=(5, 8)).tolist():
        expected = score([images[index] for index in selection])
        assert matches.average_precision(selection) == {
            name: expected[name] for name in matches.average_precision(selection)
        }


def test_a_single_scan_is_resampled_by_blocks_that_keep_its_score():
    scan = pairs(1, 95)
    assert score(bootstrap._blocks(scan))["mAP"] == pytest.approx(score(scan)["mAP"], abs=0.005)
    low, high = np.quantile(bootstrap.resampled_scores(scan)[:, 0], [0.025, 0.975])
    assert low < score(scan)["mAP"] < high
    assert high - low == pytest.approx(2 * 1.96 * (0.7 * 0.3 / 95) ** 0.5, rel=0.35)  # the binomial's


def test_rows_hold_the_mean_and_spread_of_their_seeds(tmp_path):
    scores = [write_run(tmp_path / f"a{seed}", seed=seed) for seed in range(3)]
    write_run(tmp_path / "repeat", seed=0)
    write_run(tmp_path / "other", "model=unet")
    write_run(tmp_path / "tuned", "model.optim.lr=0.5")
    write_run(tmp_path / "broken", "pci.blur=false")
    (tmp_path / "broken/metrics.json").unlink()
    markdown = make_tables(tmp_path)
    rows = list(csv.DictReader((tmp_path / "tables.csv").read_text().splitlines()))
    labels = [(row["model"], row["model.optim.lr"], row["seeds"]) for row in rows]
    assert labels == [("seeded", "0.005", "3"), ("seeded", "0.5", "1"), ("unet (ImageNet)", "0.003", "1")]
    mean, spread, low, high = (float(rows[0][f"mAP{part}"]) for part in ("", "_sd", "_low", "_high"))
    assert (mean, spread) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
    assert low < mean < high and rows[0]["AP_L"] == rows[1]["mAP_sd"] == ""
    assert f"{mean:.3f} ± {spread:.3f} [{low:.2f}, {high:.2f}]" in markdown.replace("*", "")
    assert (tmp_path / "tables.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(tmp_path):
    write_run(tmp_path / "run", r"data.root==A1|$x_\bad$<b>")
    assert r"=A1\|$x\_\\bad$\<b>" in make_tables(tmp_path)
    assert r"=A1\textbar{}\$x\_\textbackslash{}bad\$\textless{}b" in (tmp_path / "tables.tex").read_text()
    assert (tmp_path / "tables.csv").read_text().splitlines()[1].startswith("\"'=A1")


def test_the_users_own_table_is_not_replaced_and_runs_left_out_are_named(tmp_path, capsys):
    write_run(tmp_path / "run")
    shutil.copytree(tmp_path / "run", tmp_path / "same")
    (tmp_path / "tables.tex").write_text("mine")
    with pytest.raises(InputError, match=r"tables\.tex is not from tables"):
        make_tables(tmp_path)
    assert (tmp_path / "tables.tex").read_text() == "mine"
    for name in ("tables.md", "tables.csv", "tables.png"):  # now it is as release 0.2.1 left it
        (tmp_path / name).touch()
    make_tables(tmp_path)
    assert (tmp_path / "tables.kept-1.tex").read_text() == "mine"
    assert f"Read 1 run; left out 1: {tmp_path / 'same'} (the same settings" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="links need special rights there")
def test_a_linked_run_counts_and_a_damaged_one_is_named(tmp_path):
    write_run(tmp_path / "runs/a")
    write_run(tmp_path / "elsewhere", seed=1)
    (tmp_path / "runs/b").symlink_to(tmp_path / "elsewhere")
    assert [run.folder.name for run in finished_runs(tmp_path / "runs")[0]] == ["a", "b"]
    (tmp_path / "elsewhere/metrics.json").write_text('{"te')
    with pytest.raises(InputError, match=r"metrics\.json is damaged"):
        make_tables(tmp_path / "runs")


def test_a_folder_without_runs_is_named(tmp_path):
    with pytest.raises(InputError, match="no finished run"):
        make_tables(tmp_path)


def test_only_settings_that_tell_runs_apart_get_a_column(tmp_path):
    write_run(tmp_path / "plain")
    write_run(tmp_path / "unused", "ddpm.steps=5", seed=1)
    write_run(tmp_path / "generated", "pci.generated=ddpm")
    write_run(tmp_path / "clipped", "trainer.gradient_clip_val=2")
    make_tables(tmp_path)
    header, *rows = csv.reader((tmp_path / "tables.csv").read_text().splitlines())
    assert header[1:4] == ["pci.generated", "trainer.gradient_clip_val", "seeds"]
    assert [row[1:4] for row in rows] == [["ddpm", "", "1"], ["none", "", "2"], ["none", "2", "1"]]


def with_scores(folder, **scores):
    path = folder / "metrics.json"
    path.write_text(json.dumps({"test": json.loads(path.read_text())["test"] | scores}))


def test_the_best_and_second_best_are_marked_and_equal_scores_share_a_place(tmp_path):
    for rank, average, error in (("class", 0.6, 0.11), ("family", 0.7001, 0.33), ("genus", 0.7, 0.22)):
        write_run(tmp_path / rank, f"pci.rank={rank}")
        with_scores(tmp_path / rank, mAP=average, count_error=error)
    markdown = make_tables(tmp_path)
    latex = (tmp_path / "tables.tex").read_text()
    assert re.findall(r"\*+[\d.]+\*+", markdown) == [
        "*0.600*",
        "**0.110**",
        "**0.700**",
        "**0.700**",
        "*0.220*",
    ]
    assert re.findall(r"\\(textbf|underline)\{([\d.]+)\}", latex) == [
        ("underline", "0.600"),
        ("textbf", "0.110"),
        ("textbf", "0.700"),
        ("textbf", "0.700"),
        ("underline", "0.220"),
    ]


def test_table_1_has_a_line_for_each_set_of_pcis(tmp_path):
    paper = {"source_individuals": 160, "classes": 16, "real_backgrounds": 60, "generated_backgrounds": 120}
    paper |= {"pcis": 4800, "pasted_individuals": 33851, "is_estimate": False}
    by_order = paper | {"classes": 5, "is_estimate": True}
    for name, overrides, seed, pcis in [
        ("a", [], 0, paper | {"pasted_individuals": 33850}),
        ("b", [], 1, paper | {"pasted_individuals": 33852}),
        ("c", ["model=unet"], 0, paper),
        ("d", ["pci.rank=order"], 0, by_order),
    ]:
        write_run(tmp_path / name, *overrides, seed=seed)
        (tmp_path / name / "pcis.json").write_text(json.dumps(pcis))
    write_run(tmp_path / "old", "pci.rank=class")
    table = make_tables(tmp_path).partition("## demo: the PCIs")[2].strip().splitlines()
    assert table[0].startswith("| pci.rank | individual images | classes |")
    assert table[2:5] == [
        "| family | 160 | 16 | 60 | 120 | 4,800 | 33,851 |",
        "| order | 160 | 5 | 60 | 120 | 4,800 | ≈ 33,851 |",
        "",
    ]
    assert (
        r"{}order & 160 & 5 & 60 & 120 & 4,800 & $\approx$ 33,851 \\" in (tmp_path / "tables.tex").read_text()
    )
    rows = csv.DictReader((tmp_path / "tables.csv").read_text().splitlines())
    assert [row["pasted_individuals"] for row in rows] == ["", "33851", "33851", "33851"]
