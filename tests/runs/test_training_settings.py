"""Settings do what they say: starting weights, the length of training, optimisers, the paper's PCIs."""

import pytest
import torch
from safetensors.torch import save_file

from plankexp.errors import InputError
from plankexp.models.backbone import Backbone
from plankexp.models.generators.stylegan3.networks import StyleGan3
from plankexp.runs.engine.trainer import checked_arguments
from plankexp.runs.folder import claimed
from plankexp.runs.identity import run_config
from plankexp.tasks.stylegan3 import StyleGanTask
from plankexp.train import compose


def backbone(weights=None, depth=2):
    """Narrow, so that it is built at once."""
    settings = compose(["preset=smoke", f"backbone.depth={depth}"]).backbone
    return Backbone(settings.model_copy(update={"weights": weights, "pretrained": bool(weights)}))


@pytest.mark.parametrize("prefix", ["", "backbone."], ids=["encoder", "model"])
def test_our_own_files_give_a_backbone_every_tensor(tmp_path, prefix):
    source = backbone().state_dict()
    path = str(tmp_path / "file.safetensors")
    save_file({prefix + name: value for name, value in source.items()} | {"head.x": torch.ones(1)}, path)
    torch.testing.assert_close(backbone(path).state_dict(), source, rtol=0, atol=0)
    with pytest.raises(InputError, match=r"only 2 blocks; set backbone\.depth=2"):
        backbone(path, depth=3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weights: {"conv1.weight": torch.ones(1)}, "lacks 30 of the 30 tensors"),
        (lambda weights: weights | {"norm.bias": torch.ones(5)}, r"norm\.bias has the shape \[5\]"),
        (lambda weights: weights | {"blocks.0.ls1.gamma": torch.ones(32)}, r"more, such as blocks\.0\.ls1"),
    ],
)
def test_weights_of_another_network_are_refused(tmp_path, spoil, message):
    path = str(tmp_path / "file.safetensors")
    save_file(spoil(backbone().vit.state_dict()), path)
    with pytest.raises(InputError, match=message):
        backbone(path)


def test_the_length_that_is_asked_for_is_not_cut_short_by_the_preset():
    def trainer(*overrides):
        return checked_arguments(compose(["preset=laptop", *overrides]).trainer)

    assert "max_time" in trainer()
    assert "max_time" not in trainer("trainer.max_steps=20000")
    assert trainer("trainer.max_steps=9", "trainer.max_time='00:01:00:00'")["max_time"] == "00:01:00:00"
    by_epochs = trainer("trainer.max_epochs=100")
    assert "max_time" not in by_epochs and by_epochs["max_steps"] > 100 * 4800
    assert compose(["preset=laptop", "pretrain=mae", "pretrain.epochs=50"]).pretrain.max_steps is None
    assert compose(["preset=laptop", "pretrain=mae", "pretrain.max_steps=9000"]).pretrain.epochs >= 9000


def test_nor_is_the_length_in_an_experiments_file(tmp_path):
    (tmp_path / "experiment").mkdir()
    for name, trainer in (
        ("long", "max_steps: 20000"),
        ("timed", "max_steps: 20000, max_time: '00:01:00:00'"),
    ):
        (tmp_path / f"experiment/{name}.yaml").write_text(f"# @package _global_\ntrainer: {{{trainer}}}")
    given = ["preset=laptop", f"hydra.searchpath=['file://{tmp_path.as_posix()}']"]
    long, timed = (compose([*given, f"+experiment={name}"]).trainer for name in ("long", "timed"))
    assert "max_time" not in checked_arguments(long) and checked_arguments(long)["max_steps"] == 20000
    assert checked_arguments(timed)["max_time"] == "00:01:00:00"
    assert compose([*given, "+experiment=long", "trainer.max_epochs=100"]).trainer["max_steps"] is None


@pytest.mark.parametrize(
    ("model", "task"),
    [
        ("plankformer", "mae"),
        ("mask2former_r50", "moco"),
        ("maskrcnn", "urfound"),
        ("unet", "classification"),
    ],
)
def test_every_optimiser_can_be_chosen(model, task):
    sections = ("model", "pretrain", "ddpm", "stylegan3")
    chosen = [f"{section}.optim.algorithm=muon" for section in sections]
    settings = compose([f"model={model}", f"pretrain={task}", *chosen])
    assert {getattr(settings, section).optim.algorithm for section in sections} == {"muon"}


@pytest.mark.parametrize("algorithm", ["muon", "sgd"])
def test_stylegan3_steps_with_any_optimiser(algorithm):
    settings = compose(["preset=smoke", f"stylegan3.optim.algorithm={algorithm}"]).stylegan3
    gan = StyleGan3(settings)
    optimizer = StyleGanTask(gan, settings.optim, 0).optimizer(fused=True)
    for part in (gan.discriminator, gan.generator):  # they take turns
        optimizer.zero_grad()
        before = [parameter.clone() for parameter in part.parameters()]
        for parameter in part.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()
        assert not any(map(torch.equal, before, part.parameters()))


def test_the_papers_rows_have_its_blur_and_its_preset_pastes_no_debris():
    assert compose(["preset=paper"]).pci.distractors == 0
    assert compose(["+experiment=comparison", "+row=mae", "preset=laptop"]).pci.blur
    assert compose(["+experiment=plankformer", "preset=laptop"]).pci.blur


def test_a_resumed_run_keeps_the_users_files(tmp_path):
    config = run_config(compose(), "abc")
    with claimed(tmp_path, config) as held, held.staged() as scratch:
        (scratch / "report.html").write_text("first")
        (scratch / "effort.json").write_text("first")
    (tmp_path / "report.html").write_text("mine")
    (tmp_path / "validation.json").write_text("second")  # as a kill leaves it
    with claimed(tmp_path, config) as held, held.staged() as scratch:
        for name in ("report.html", "effort.json", "validation.json"):
            (scratch / name).write_text("second")
    assert {path.name: path.read_text() for path in tmp_path.glob("*.kept-*")} == {
        "report.kept-1.html": "mine"
    }
