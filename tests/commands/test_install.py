"""The wheel, away from the checkout; and the commands that the docs give."""

import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import benchmark
import pytest
import torch
import typer.main
from benchmarks.timing import compared
from child import forked
from hatchling.builders.wheel import WheelBuilder

from plankexp.cli import app
from plankexp.data.augment import AugmentedCrops
from plankexp.data.images import read_image, write_image
from plankexp.review.decisions import Label, Labelled, Naming
from plankexp.review.page.server import ReviewServer
from plankexp.runs.training_data import TrainingData
from plankexp.train import compose

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_wheel_runs_an_experiment_away_from_the_checkout(smoke, tmp_path):
    [wheel] = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    script = "import plankexp.cli as cli; print(cli.__file__); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "train", "+experiment=isiis_pcis", *smoke, "tiling.sizes=[64,64]"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site")) and (tmp_path / "run/report.html").exists()


def test_loader_workers_need_no_fork(smoke):
    """Windows and macOS hand a worker its work by pickling it."""
    training_data = TrainingData.gather(compose(smoke))
    crops = AugmentedCrops(training_data.dataset.crops, torch.zeros(999), 1, 32, 0)
    for batches in (training_data.painter().planner.batch, crops):
        assert pickle.loads(pickle.dumps(batches))([3])[0].equal(batches([3])[0])


def commands(page):
    """The arguments of each indented line that calls plankexp, except the synopses."""
    text = re.sub(r"\\\n\s*", "", page.read_text("utf-8"))  # joins continued lines
    text = text.replace("python -m plankexp.train", "plankexp train")
    lines = re.findall(r"^    plankexp (.*)$", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not re.search(r"\[-|\w\|\w", line)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_docs_commands_and_links_are_valid(page):
    for name, *arguments in commands(page):
        if "--config-dir" in arguments:  # these need the page's own files, and have tests of their own
            continue
        if name == "train":
            firsts = [
                re.sub(r"=([^\[]*?),.*", r"=\1", one)
                for one in arguments
                if "=" in one and not re.search(r"hydra|interval\(|^init=", one)  # `init` needs its file
            ]
            compose(
                [one for one in firsts if not one.startswith("+row") or "+experiment" in " ".join(firsts)]
            )
        else:
            typer.main.get_command(app).commands[name].make_context(name, arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def review_and_learn(folder):
    """What the page does for a person who names one object, presses Learn and stops the command."""
    server = ReviewServer(Path(folder))
    server.socket.close()
    server.bench.session.decide(
        lambda reviewed: Naming((Labelled(next(reviewed.items()).outline, Label("Daphnia")),))
    )
    server.bench.start_learning()
    server.finish()


def test_the_walk_through_runs_as_written(demo, stored, tmp_path, monkeypatch):
    """Only the networks are changed, to tiny ones."""
    shutil.copy(stored / "3/run/model.safetensors", tmp_path / "general")
    for number, path in enumerate(sorted(demo.glob("individuals/*/000.png"))[:2]):
        write_image(tmp_path / f"my-crops/Daphnia/{number}.png", read_image(path))
    for name, source in (("scan1", "test"), ("scan2", "val")):
        write_image(tmp_path / f"my-scans/{name}.png", read_image(demo / f"images/{source}.png"))
    shutil.copytree(tmp_path / "my-scans", tmp_path / "more-scans")
    shutil.copytree(demo / "backgrounds", tmp_path / "my-lake/backgrounds")
    page = REPOSITORY / "docs/your-images.md"
    sample_table = re.search(r"    image,.*?\n\n", page.read_text("utf-8"), re.DOTALL)[0]
    (tmp_path / "samples.csv").write_text(sample_table)
    truth = (demo / "test.json").read_text().replace("test.png", "scan1.png")
    (tmp_path / "corrected.json").write_text(truth)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plankexp.prepare.prepare.__defaults__", (None, None, 4))
    for line in commands(page):
        if line[0] == "prepare":
            app(line, standalone_mode=False)
        elif line[0] == "review":
            review_and_learn(line[1])
        else:
            tiny = ["preset=smoke", "wandb.mode=disabled"] if line[0] == "train" else []
            done = forked(*line, *tiny, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
    assert "mAP" in done.stdout and "<img" in (tmp_path / "errors.html").read_text("utf-8")
    written = {path.name for path in tmp_path.glob("found/*")}
    assert {"concentrations.csv", "ecotaxa.zip", "report.html"} < written
    assert "Daphnia" in (tmp_path / "more-found/counts.csv").read_text("utf-8")
    assert '"validated": true' in (tmp_path / "found/instances.json").read_text("utf-8")


def test_a_benchmark_compares_ours_with_the_peers_best_time():
    result = compared("a case", {"ours": 2.0, "slow peer": 10.0, "quick peer": 6.0})
    assert (result["peer"], result["peer_seconds"], result["ratio"]) == ("quick peer", 6, 3)


def test_a_benchmark_writes_its_times_and_the_hardware(tmp_path):
    paths = ["--json", str(tmp_path / "a.json"), "--scratch", str(tmp_path)]
    benchmark.main(["pci", *paths, "--quick", "--only", "default"])
    result = json.loads((tmp_path / "a.json").read_text())
    for name in ("ours_seconds", "peer_seconds", "ratio", "share_of_step"):
        assert result[name] > 0
    assert result["hardware"]["cores"] == os.cpu_count()
