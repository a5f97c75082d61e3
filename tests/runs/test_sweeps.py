"""Sweeps as real commands: shared stages, failures, several processes, and the tables they lead to."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import pytest
import torch
from child import forked
from conftest import command
from safetensors.torch import load_file
from wandb_files import attempts

from plankexp.errors import InputError
from plankexp.runs.cache import Cache
from plankexp.runs.engine.logger import RunLogger
from plankexp.runs.job import run_job
from plankexp.runs.training_data import TrainingData
from plankexp.train import compose

TASKS, GENERATED = ["none", "mae", "moco", "urfound", "classification"], ["none", "ddpm", "stylegan3", "both"]


def finished(folder):
    return sorted(path.parent.name for path in folder.glob("*/metrics.json"))


def test_a_sweep_shares_its_pre_training_survives_a_failure_and_resumes(smoke, tmp_path):
    sweep = ["train", "-m", *smoke, "wandb.mode=offline", "pretrain=mae", "pci.rank=family,class"]
    done = forked(*sweep, "model.optim.lr=1e30,0.001", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.count("failed: training diverged") == 2
    assert finished(tmp_path / "run") == [
        f"model.optim.lr=0.001,pci.rank={rank}" for rank in ("class", "family")
    ]
    assert done.stderr.count("Pre-training: step 1 ") == len(list(tmp_path.glob("cache/mae-*"))) == 1
    ids = set()
    for folder in (tmp_path / "run").iterdir():
        [logged] = attempts(folder)
        assert (logged.run.display_name, logged.run.run_group) == (folder.name, "run")
        assert logged.exit_code == (not (folder / "metrics.json").exists())
        ids.add(logged.run.run_id)
    assert len(ids) == 4
    again = forked(*sweep, "model.optim.lr=0.001,0.002", cwd=tmp_path)
    assert (again.returncode, again.stderr.count("already finished"), len(finished(tmp_path / "run"))) == (
        0,
        2,
        4,
    )


def test_of_racing_jobs_one_makes_a_stage(tmp_path):
    made = []

    def make(logger):
        made.append(logger.folder)
        logger.checkpoint.parent.mkdir()

    cache = Cache(tmp_path, {"precision": "32-true", "devices": 1, "num_nodes": 1}, 0)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda key: cache.stage("mae", {"data": key}, make).folder, "aaab"))
    assert sorted(made) == sorted(folders) and len(made) == 2


def test_the_matrix_in_a_subset_that_covers_every_pair_of_choices(smoke, tmp_path):
    ranks = ["family", "order", "class"]
    cells = [
        (ranks[(i + j) % 3], GENERATED[j], (i + j) % 2 == 0, TASKS[i]) for i in range(5) for j in range(4)
    ]
    for columns in combinations(zip(*cells), 2):
        assert set(zip(*columns)) == set(product(*columns))
    for number, (rank, generated, blur, task) in enumerate(cells):
        cell = [f"pci.rank={rank}", f"pci.generated={generated}", f"pci.blur={blur}", f"pretrain={task}"]
        run_job(
            compose([*smoke, "+experiment=matrix", *cell, "validations=1", f"out={tmp_path / str(number)}"])
        )
    assert len(finished(tmp_path)) == 20
    stages = sorted(path.name.partition("-")[0] for path in (tmp_path / "cache").iterdir())
    assert stages == sorted([*TASKS[1:], "ddpm", "stylegan3"])


def test_the_comparison_and_the_ablation_each_end_in_a_table(smoke, tmp_path):
    without_out = [setting for setting in smoke if not setting.startswith("out=")]
    for name, rows, column, wanted in [
        (
            "comparison",
            9,
            "model",
            {"maskrcnn (random)", "mask2former_r50 (random)", "plankformer", "seeded"},
        ),
        ("ablation", 6, "pci.rank", {"family", "order", "class"}),
    ]:
        done = forked("train", "-m", f"+experiment={name}", *without_out, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        if name == "ablation":
            again = forked("train", "+experiment=ablation", *without_out, "wandb.project=other", cwd=tmp_path)
            assert again.stderr.count("already finished") == rows
        [folder] = tmp_path.glob(f"runs/{name}-*")
        assert "demo (synthetic data), test" in forked("tables", folder, cwd=tmp_path).stdout
        table = list(csv.DictReader((folder / "tables.csv").read_text().splitlines()))
        assert len(table) == rows and wanted <= {row[column] for row in table}


def test_a_sweep_on_two_processes_runs_every_task_once(smoke, tmp_path):
    """One validation photo on two ranks, scored at the last step, must equal one process's final score."""
    longer = [
        "trainer.max_steps=100",
        "pci.lsj=[1,1]",
        "model.optim.lr=8e-3",
        "trainer.val_check_interval=100",
    ]
    stages = ["pretrain=moco", "pci.generated=both", "pci.rank=family,class"]
    options = ["trainer.devices=2", "wandb.mode=offline", "trainer.max_time='00:01:00:00'"]
    done = forked("train", "-m", *smoke, *stages, *options, *longer, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (done.stderr.count("Pre-training: step 3 "), done.stderr.count("Training: step 100 ")) == (1, 2)
    for folder in (tmp_path / "run").iterdir():
        on_two, on_one = RunLogger("train", folder).curves()["val_AP50"].values()
        assert on_two == pytest.approx(on_one, abs=1e-6) and on_one > 0
        [logged] = attempts(folder)
        assert dict(logged.curve("train/loss")) == RunLogger("train", folder).curves()["loss"]


def test_submitit_tasks_train_as_nodes_of_one_job(smoke, tmp_path):
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.tasks_per_node=2", "trainer.num_nodes=2"]
    job = ["pretrain=urfound", "model=plankformer", "pci.count=[0,1]", "pci.batch_size=1"]
    planner = TrainingData.gather(compose([*smoke, *job])).painter().planner
    assert [True, False] in planner.batch(range(8)).used.view(4, 2).sort(
        descending=True
    ).values.tolist()  # one rank has no animal
    done = command("train", "-m", *smoke, *launcher, *job, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    local = run_job(compose([*smoke, *job, "trainer.devices=2", f"out={tmp_path / 'local'}"]))
    weights = (load_file(folder / "model.safetensors") for folder in (tmp_path / "run/job", local))
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    [key] = tmp_path.glob("cache/urfound-*/key.json")
    assert json.loads(key.read_text())["batch"] == 2 * 4


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("model", ["maskrcnn", "mask2former_r50", "unet", "seeded"])
def test_a_rows_model_wins_over_the_paper_presets(order, model):
    settings = compose(["+experiment=comparison", f"+row={model}"][::order])
    assert (settings.preset, settings.model.name, settings.pci.generated) == ("paper", model, "both")


def test_a_ranks_error_reaches_the_user_as_it_is(smoke):
    with pytest.raises(InputError, match=r"^training diverged by step \d"):
        run_job(compose([*smoke, "trainer.devices=2", "model.optim.lr=1e30"]))
