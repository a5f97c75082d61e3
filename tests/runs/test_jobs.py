import json

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from plankexp.errors import InputError
from plankexp.runs.engine.logger import RunLogger
from plankexp.runs.job import run_job
from plankexp.tasks.classification import ClassificationTask
from plankexp.tasks.ddpm import DdpmTask
from plankexp.tasks.mae import MaeTask
from plankexp.tasks.moco import MocoTask
from plankexp.tasks.segmentation import SegmentationTask
from plankexp.tasks.stylegan3 import StyleGanTask
from plankexp.tasks.urfound import UrFoundTask
from plankexp.train import compose


def job(*overrides):
    return run_job(compose(overrides))


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("model", "task"),
    [("seeded", "mae"), ("plankformer", "moco"), ("seeded", "urfound"), ("plankformer", "classification")],
)
def test_the_pre_trained_encoder_is_the_segmenters_backbone(smoke, tmp_path, model, task):
    smoke += ["naming=false", "validations=1"]  # neither changes the backbone
    folder = job(*smoke, f"model={model}", f"pretrain={task}", "model.optim.backbone_lr_scale=0")
    untrained = job(*smoke, f"model={model}", "model.optim.backbone_lr_scale=0", f"out={tmp_path / 'plain'}")
    [encoder] = map(load_file, tmp_path.glob(f"cache/{task}-*/encoder.safetensors"))
    backbones = [
        {
            name.removeprefix("backbone."): value
            for name, value in weights.items()
            if name.startswith("backbone.")
        }
        for weights in (load_file(run / "model.safetensors") for run in (folder, untrained))
    ]
    torch.testing.assert_close(backbones[0], encoder, rtol=0, atol=0)
    assert not torch.equal(
        backbones[1]["vit.blocks.0.mlp.fc1.weight"], encoder["vit.blocks.0.mlp.fc1.weight"]
    )


def test_a_finished_run_is_never_overwritten(smoke, lake):
    folder = job(*smoke)
    before = stamps(folder)
    assert job(*smoke) == job(*smoke, f"data.root={lake}") == folder
    with pytest.raises(InputError, match="seed=0; set that"):
        job(*smoke, "seed=1")
    next(lake.glob("backgrounds/*")).unlink()
    with pytest.raises(InputError, match="other data"):
        job(*smoke, f"data.root={lake}")
    assert stamps(folder) == before


def test_a_folder_in_other_use_is_refused(smoke, tmp_path):
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"), pytest.raises(InputError, match="another job"):
        job(*smoke)
    (tmp_path / "run/validation.json").write_text("mine")
    with pytest.raises(InputError, match="not from a run"):
        job(*smoke)


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        (SegmentationTask, "pretrain=none"),
        (MaeTask, "pretrain=mae"),
        (MocoTask, "pretrain=moco"),
        (UrFoundTask, "pretrain=urfound"),
        (ClassificationTask, "pretrain=classification"),
        (DdpmTask, "pci.generated=ddpm"),
        (StyleGanTask, "pci.generated=stylegan3"),
    ],
)
def test_a_broken_run_resumes_to_the_same_weights(smoke, tmp_path, monkeypatch, task, setting):
    if task is not SegmentationTask:  # what follows an earlier stage need only show its weights
        smoke += ["naming=false", "validations=1"]
    whole = job(*smoke, setting, f"out={tmp_path / 'whole'}", f"cache={tmp_path / 'other'}")
    steps, step = [], task.training_step

    def failing_once(self, batch):
        steps.append(self.global_step)
        if steps == [0, 1, 2]:
            raise RuntimeError("power cut")
        return step(self, batch)

    monkeypatch.setattr(task, "training_step", failing_once)
    with pytest.raises(RuntimeError, match="power cut"):
        job(*smoke, setting)
    assert not (tmp_path / "run/metrics.json").exists()
    resumed = job(*smoke, setting)
    assert steps[:4] == [0, 1, 2, 2]
    torch.testing.assert_close(
        *(load_file(run / "model.safetensors") for run in (whole, resumed)), rtol=0, atol=0
    )


@pytest.mark.parametrize("model", ["seeded", "plankformer"])
def test_divergence_stops_the_run(smoke, tmp_path, model):
    with pytest.raises(InputError, match="diverged"):
        job(*smoke, f"model={model}", "model.optim.lr=1e30")
    assert not (tmp_path / "run/model.safetensors").exists()


def test_validation_falls_back_to_pcis_and_the_report_says_so(smoke, lake):
    (lake / "val.json").unlink()
    (lake / "test.json").rename(lake / "test_<b>.json")
    folder = job(*smoke, f"data.root={lake}")
    report = (folder / "report.html").read_text("utf-8")
    assert "PCIs of held-out individuals" in report and "test_<b>" not in report
    assert json.loads((folder / "validation.json").read_text())["true_count"] >= 24 * 5


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [(["trainer.max_epochs=1", "pci.fixed=6"], 3), (["trainer.accumulate_grad_batches=2"], 4)],
)
def test_lightnings_own_arguments_apply(smoke, overrides, steps):
    folder = job(*smoke, *overrides)
    assert json.loads((folder / "effort.json").read_text())["steps"] == steps
    assert max(RunLogger("train", folder).curves()["loss"]) == steps - 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pci.rnak=order", "pci.rnak: there is no such setting"),
        ("+pci.rnak=order", "pci.rnak=order: there is no such setting"),
        ("pci.rank=famly", "pci.rank=famly: Input should be 'species'"),
        ("pci.blur=maybe", "pci.blur=maybe"),
        ("pci.lsj=[2,1]", "lower limit must come first"),
        ("pci.rank=family,order", "add -m"),
        ("model=seded", "model=seded: choose from .*seeded"),
        ("model.width=33", "model.width=33"),
        ("+experiment=nope", "experiment=nope: choose from .*plankformer"),
        ("seed", "name=value"),
        ("trainer.max_step=3", "trainer.max_step: there is no such setting"),
        ("trainer.max_steps=many", "trainer.max_steps=many"),
        ("trainer.accelerator=abacus", "abacus"),
        ("backbone.name=resnet18", "no plain ViT"),
        ("trainer.val_check_interval=0.5", "number of steps"),
        ("trainer.log_every_n_steps=0", "number of steps"),
        ("trainer.strategy=ddp_spawn", "choose from auto, ddp"),
        ("trainer.precision=bf16-true", "choose from bf16-mixed"),
        ("backbone.weights=vit.safetensors", "pretrained=false would ignore it"),
        ("resnet.files.maskrcnn=coco.pth", "init=random would ignore them"),
        ("trainer.num_nodes=2", "submitit_slurm"),
        ("data.groups=[Fish]", "no crop belongs to Fish"),
        ("data.root=nowhere", "no folder nowhere"),
    ],
)
def test_a_mistyped_setting_is_named_before_anything_is_written(smoke, tmp_path, override, message):
    with pytest.raises(InputError, match=message) as caught:
        job(*smoke, override)
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("path", ["琵琶湖 (June), site=2", "O'Hara\\lake\\", "2024"])
def test_paths_need_no_quoting(path):
    assert compose([f"data.root={path}"]).data.root == path


@pytest.mark.parametrize(("has_gpu", "preset"), [(False, "laptop"), (True, "gpu")])
def test_the_preset_follows_the_hardware(monkeypatch, has_gpu, preset):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert (compose().preset, compose().model.name, compose().pretrain.name) == (preset, "seeded", "none")
