"""The real commands, each in a process of its own."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import yaml
from child import forked
from conftest import command
from pycocotools.coco import COCO

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The main job on the built-in demo, just long enough to find something."""
    home = tmp_path_factory.mktemp("home")
    longer = ["trainer.max_steps=150", "pci.lsj=[1,1]", "model.width=64", "model.optim.lr=5e-3"]
    done = command(
        "preset=smoke", "pretrain=mae", "out=runs/demo", *longer, cwd=home, module="plankexp.train"
    )
    assert done.returncode == 0, done.stderr
    assert "preset=smoke" in done.stderr and "synthetic data" in done.stderr
    return home / "runs/demo"


def test_a_run_leaves_its_files(run):
    assert yaml.safe_load((run / "config.yaml").read_text())["preset"] == "smoke"
    metrics = json.loads((run / "metrics.json").read_text())
    assert list(metrics) == ["test"] and metrics["test"]["made_data"]
    assert metrics["test"]["AP50"] > 0.1 and metrics["test"]["AP_L"] is None
    report = (run / "report.html").read_text("utf-8")
    assert "Synthetic data" in report and f"{metrics['test']['mAP']:.3f}" in report
    assert set(re.findall(r'(?:src|href)="(.{11})', report)) == {"data:image/"} and "Errors on test" in report
    assert sorted(path.name for path in run.parent.parent.iterdir()) == ["runs"]


def test_wandb_stays_offline_and_holds_losses_scores_and_pictures(run):
    [offline] = run.glob("wandb/*run-*")
    assert offline.name.startswith("offline-")
    pictures = {path.name.split("_")[0] for path in offline.rglob("*.jpg")}
    assert pictures == {"pcis", "reconstructions", "val", "validation", "test"}
    [record] = offline.glob("*.wandb")
    assert all(
        name in record.read_bytes() for name in (b"mae/loss", b"train/loss", b"train/val_mAP", b"test/AP50")
    )


def test_predict_then_evaluate_repeats_the_runs_scores(run, tmp_path):
    [data] = run.parent.glob("cache/demo-*/demo")
    shutil.copy(run / "model.safetensors", tmp_path)
    shutil.copytree(data / "images", tmp_path / "湖 photos, 2")
    done = forked("predict", "model.safetensors", "湖 photos, 2", "--out", "found", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    coco = COCO(tmp_path / "found/instances.json")
    rows = list(csv.DictReader((tmp_path / "found/objects.csv").read_text("utf-8").splitlines()))
    assert len(rows) == len(coco.anns) > 0
    for row in rows:
        annotation = coco.anns[int(row["object_id"])]
        assert row["image"] == coco.imgs[annotation["image_id"]]["file_name"]
        assert int(row["area_px"]) == coco.annToMask(annotation).sum()
    scores = json.loads(
        forked("evaluate", data / "test.json", "found/instances.json", "--json", cwd=tmp_path).stdout
    )
    taxa, confusion = scores.pop("taxa"), scores.pop("confusion")
    assert sum(one["true_count"] for one in taxa.values()) == scores["true_count"]
    assert sum(sum(confusion[name].values()) for name in taxa) == scores["true_count"]
    stored = json.loads((run / "metrics.json").read_text())["test"]
    of_the_job = (
        "made_data",
        "balanced_taxon_accuracy",
        "taxon_calibration_error",
        "score_calibration_error",
    )
    assert scores == {name: value for name, value in stored.items() if name not in of_the_job}


def test_predict_carries_on_past_a_bad_file(run, lake, tmp_path):
    (lake / "images/bad.png").write_bytes((lake / "images/val.png").read_bytes()[:3000])
    done = forked("predict", run / "model.safetensors", lake / "images", "--out", "found", cwd=tmp_path)
    assert done.returncode == 1 and re.fullmatch(
        r"Error: cannot read .*bad\.png.*", done.stderr.splitlines()[-1]
    )
    coco = COCO(tmp_path / "found/instances.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["test.png", "val.png"]
    threshold = json.loads((run / "metrics.json").read_text())["test"]["threshold"]
    assert min(annotation["score"] for annotation in coco.anns.values()) >= threshold


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["train", "pci.rnak=order"], "pci.rnak: there is no such setting"),
        (["train", "data.root=nowhere"], "data.root: there is no folder nowhere"),
        (["evaluate", "a.json", "b.json"], "cannot read a.json: No such file or directory"),
    ],
)
def test_an_error_is_one_line(tmp_path, arguments, line):
    done = forked(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, f"Error: {line}\n")
    assert not list(tmp_path.iterdir())


def test_pcis_are_previewed_and_exported(smoke, tmp_path):
    done = forked("pcis", *smoke, "pci.rank=class", "--count", 3, "--out", "pcis", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    coco = COCO(tmp_path / "pcis/train.json")
    assert [category["name"] for category in coco.cats.values()] == [
        "Branchiopoda",
        "Copepoda",
        "Eurotatoria",
    ]
    assert len(coco.imgs) == 3 and (tmp_path / "pcis/preview.png").exists()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [("plankexp.cli, plankexp.evaluation.files", {"torch"}), ("plankexp.predict", {"lightning", "hydra"})],
)
def test_everyday_commands_import_only_what_they_need(modules, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PRESET", "smoke")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize(
    ("arguments", "expected"), [([], "predict"), (["train"], "pretrain: classification")]
)
def test_help(tmp_path, arguments, expected):
    done = forked(*arguments, "--help", cwd=tmp_path)
    assert done.returncode == 0 and expected in done.stdout
