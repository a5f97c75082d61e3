import json
import re
from copy import deepcopy

import pytest
import timm.optim
import torch
from conftest import command, dense
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode

from plankexp._utils import hardware
from plankexp.errors import InputError
from plankexp.inference.folding import inference_copy
from plankexp.inference.pieces import tile_pieces
from plankexp.models.backbone import Backbone
from plankexp.models.baselines.mask2former import Mask2FormerR50
from plankexp.models.layers import Attention
from plankexp.models.pretraining.mae import MaskedAutoencoder
from plankexp.models.seeded.ellipses import ellipse_weights, monomial_grid
from plankexp.models.store import ModelCard, load_model, save_model, starting_segmenter
from plankexp.runs.training_data import TrainingData
from plankexp.tasks.base import rate_factor
from plankexp.tasks.muon import Muon
from plankexp.tiling import Tiling
from plankexp.train import compose

MODELS = ["seeded", "plankformer", "mask2former_r50", "maskrcnn", "unet"]


def tiny(model, *overrides, classes=("a", "b")):
    settings = compose(["preset=smoke", f"model={model}", *overrides])
    card = ModelCard(
        backbone=settings.backbone,
        resnet=settings.resnet,
        model=settings.model,
        classes=classes,
        tiling=Tiling(64, 16, 64),
    )
    return starting_segmenter(card, 0), card


def two_squares():
    masks = torch.zeros(2, 3, 64, 64, dtype=torch.bool)
    masks[:, 0, 8:24, 8:24] = masks[:, 2, 36:56, 30:50] = True
    images = 0.8 - 0.6 * masks.any(1, keepdim=True).expand(-1, 3, -1, -1)
    return images, masks, torch.tensor([[0, 0, 1]] * 2), masks.flatten(2).any(2)


@pytest.mark.parametrize("model", MODELS)
def test_a_network_learns_two_squares(model):
    by_model = {"maskrcnn": ["model.proposals=50", "model.regions=16"], "plankformer": ["model.pilots=false"]}
    more = by_model.get(model, [])
    network, _ = tiny(model, "backbone.width=64", "model.width=64", *more)
    images, masks, labels, valid = batch = two_squares()
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)
    for _ in range(100):
        optimizer.zero_grad()
        sum(network.losses(*batch).values()).backward()
        optimizer.step()
    with torch.no_grad():
        found = network.eval().detect(images)[0]
    sure = found.scores > (0.9 if model == "maskrcnn" else 0.5)  # it is slow to lose its doubtful boxes
    pieces = tile_pieces(found, (0, 0, 64, 64), Tiling(64, 0, 64))
    predicted = [torch.from_numpy(dense(one.seen, (64, 64))) for one, kept in zip(pieces, sure) if kept]
    assert sorted(found.labels[sure].tolist()) == labels[0, valid[0]].tolist()
    for mask, label in zip(predicted, found.labels[sure]):
        truth = masks[0, 2 * label]
        assert (mask & truth).sum() / (mask | truth).sum() > 0.8


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("empty", [False, True])
def test_every_weight_gets_a_finite_gradient_in_half_precision(model, empty):
    network, _ = tiny(model)
    images, masks, labels, valid = two_squares()
    with torch.autocast("cpu"):
        losses = network.losses(images, masks & (not empty), labels, valid & (not empty))
    sum(losses.values()).backward()
    gradients = [parameter.grad for parameter in network.parameters()]
    assert all(gradient.isfinite().all() for gradient in gradients if gradient is not None)
    assert network.skips_parameters or all(gradient is not None for gradient in gradients)


@pytest.mark.parametrize(
    ("model", "init"), [*((model, "random") for model in MODELS), ("mask2former_r50", "coco")]
)
@torch.no_grad()
def test_a_folded_network_finds_the_same_and_leaves_the_original(model, init, monkeypatch):
    monkeypatch.setattr(hardware, "best_precision", lambda _: "32-true")
    monkeypatch.setattr(Mask2FormerR50, "load_published", lambda *_: None)
    network = tiny(model, f"resnet.init={init}")[0].eval()
    images = torch.rand(1, 3, 64, 64)
    for name, value in network.state_dict().items():
        if re.search(r"running_var|\.bn\d\.weight|seeds\.bias", name):
            value.uniform_(0.5, 1.5)
        elif name.endswith("running_mean"):
            value.uniform_(-0.2, 0.2)
    if model == "seeded":  # untrained, its masks would be empty
        network.outliner.correction.bias.fill_(1)
    before = deepcopy(network.state_dict())
    quick = inference_copy(network)
    [expected] = network.detect(images)
    [found] = quick.detect(images)
    assert (
        len(expected.scores) and sum("running_var" in name for name in quick.state_dict()) <= 1
    )  # a deep stem's
    torch.testing.assert_close(found[:2], expected[:2], atol=1e-2, rtol=1e-3)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)


class HostReads(TorchDispatchMode):
    """Meta tensors have shapes but no values, so a step whose shapes depend on values cannot run on them."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if (
            operation is torch.ops.aten._to_copy.default
            and args[0].is_meta
            and str(kwargs.get("device")) == "cpu"
        ):
            self.count += 1
            return torch.zeros(args[0].shape)
        return operation(*args, **kwargs)


@pytest.mark.parametrize(
    ("model", "transfers"), [("seeded", 0), ("plankformer", 1), ("plankformer model.pilots=true", 1)]
)
def test_a_step_has_static_shapes_and_few_host_transfers(model, transfers, smoke, monkeypatch):
    painter = TrainingData.gather(compose(smoke)).painter().to("meta")
    plan = painter.planner.batch(range(2))
    network = tiny(*model.split())[0].to("meta")
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))
    with HostReads() as reads:
        batch = painter(plan.on("meta"))
        sum(network.losses(*batch).values()).backward()
    assert reads.count == transfers


@pytest.mark.parametrize(("model", "term"), [("seeded", "outlines"), ("plankformer", "dice")])
def test_a_loss_weight_scales_its_own_term(model, term):
    plain, silent = (
        tiny(model, f"model.loss.{term}={weight}")[0].losses(*two_squares()) for weight in (1, 0)
    )
    assert plain.pop(term) > 0 and silent.pop(term) == 0
    assert silent.pop(f"pilot_{term}", 0) == 0
    assert all(value > 0 for value in silent.values())


def test_seeded_has_no_limit_on_objects():
    network, _ = tiny("seeded")
    torch.nn.init.zeros_(network.outliner.correction.weight)
    torch.nn.init.zeros_(network.outliner.correction.bias)
    with torch.no_grad():
        network.pixels.seeds.bias.fill_(5)
        network.queries.mask_heads[-1][-1].weight.zero_()
        network.queries.mask_heads[-1][-1].bias.zero_()[2:6] = torch.tensor(
            [9, 0, 0, 0.2]
        )  # a dot at each seed
        [found] = network.eval().detect(torch.rand(1, 3, 320, 320))
    assert len(found.scores) > 300  # above any query limit here, and more than are decoded at once


def test_muon_steps_as_timms_does():
    torch.manual_seed(0)
    starts = [torch.randn(16, 8, 3, 3), torch.randn(40, 12)]
    ours, theirs = ([one.clone().requires_grad_() for one in starts] for _ in range(2))
    optimizers = (
        Muon([{"params": ours, "orthogonal": True}], lr=0.01, weight_decay=0.1),
        timm.optim.Muon(theirs, 0.01, 0.1, momentum=0.9, nesterov=True, normalize_spatial=False),
    )
    for _ in range(3):
        for pair in zip(ours, theirs):
            pair[0].grad = torch.randn_like(pair[0])
            pair[1].grad = pair[0].grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for start, found, expected in zip(starts, ours, theirs):
        assert (found - expected).norm() < 0.05 * (expected - start).norm()


def test_half_precision_attention_equals_the_fused_kernel():
    torch.manual_seed(0)
    attention = Attention(64)
    queries = 3 * torch.randn(2, 5, 64)
    keys = 3 * torch.randn(2, 40, 64)
    for allowed in (None, torch.rand(2, 5, 40) > 0.7):
        expected = attention(queries, keys, keys, allowed)
        with torch.autocast("cpu"):
            found = attention(queries, keys, keys, allowed)
        assert (found - expected).norm() < 0.03 * expected.norm()


def test_the_ellipse_equals_its_matrix_form():
    torch.manual_seed(0)
    parameters = torch.randn(1, 1, 5)
    seed = torch.randn(1, 1, 2)
    grid = monomial_grid(8, 6, 4, "cpu")
    size, u, v = (3 * (parameters[0, 0, 2:] / 3).tanh()).tolist()
    shape = torch.tensor([[size + u, v], [v, size - u]]).matrix_exp()
    offsets = grid[:, 3:5] - seed[0] - parameters[0, :, :2]
    assert torch.allclose(
        grid @ ellipse_weights(parameters, seed)[0, 0], (offsets @ shape * offsets).sum(1), atol=1e-3
    )


def test_plankformer_says_when_its_queries_run_out():
    network, _ = tiny("plankformer", "model.queries=2", classes=["only"])
    with torch.no_grad():
        network.queries.classes.bias[0] = 20
        found = network.eval().detect(two_squares()[0])[0]
    assert found.saturated and len(found.scores) == 2


def test_the_paper_preset_is_the_papers_network():
    settings = compose(["+experiment=plankformer", "backbone.pretrained=false"])
    with torch.device("meta"):
        backbone = Backbone(settings.backbone)
    assert (backbone.width, backbone.patch, [tap + 1 for tap in backbone.taps]) == (1024, 32, [5, 8, 16, 24])
    model = settings.model
    mae = settings.pretrain
    assert (model.name, model.optim.lr, model.optim.weight_decay) == ("plankformer", 1e-4, 0.05)
    assert (mae.optim.lr, mae.batch_size, mae.epochs, mae.max_steps, mae.size) == (2.5e-4, 64, 400, None, 384)
    assert (settings.pci.fixed, settings.pci.lsj, settings.trainer["max_steps"]) == (4800, (0.1, 2), 30_000)
    rates = [rate_factor(step, 30_000, model.optim) for step in (0, 26_666, 26_667, 28_888, 28_889)]
    assert rates == pytest.approx([1, 1, 0.1, 0.1, 0.01])


def test_mae_is_blind_to_hidden_patches_and_scored_on_them_alone():
    settings = compose(["preset=smoke", "pretrain=mae"])
    network = MaskedAutoencoder(Backbone(settings.backbone), settings.pretrain)
    images = torch.rand(1, 3, 64, 64)
    torch.manual_seed(0)
    result = network(images)
    spoiled = images.clone()
    errors = []
    for patch, predicted in zip(result.hidden[0].tolist(), result.predicted[0]):
        where = (0, slice(None), *(slice(16 * index, 16 * index + 16) for index in divmod(patch, 4)))
        true = images[where].flatten()
        errors.append((predicted - (true - true.mean()) / (true.var() + 1e-6).sqrt()).square().mean())
        spoiled[where] = 0
    torch.manual_seed(0)
    assert torch.equal(network(spoiled).predicted, result.predicted)
    assert len(errors) == 12
    assert torch.allclose(network.loss(result), torch.stack(errors).mean())
    assert torch.equal(network.pictures(result)[..., 128:], images)


def test_offline_a_missing_backbone_says_how_to_supply_it(smoke, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    done = command("train", *smoke, "backbone.pretrained=true", "backbone.width=null", cwd=tmp_path)
    assert done.returncode == 1 and "set backbone.weights to that file" in done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", MODELS)
def test_the_model_file_alone_restores_the_network(model, tmp_path):
    network, card = tiny(model)
    save_model(tmp_path / "model.safetensors", network, card)
    restored, restored_card = load_model(tmp_path / "model.safetensors")
    assert restored_card == card
    torch.testing.assert_close(restored.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [(None, "not a plankexp model"), ({"plankexp": json.dumps({"format_version": 99})}, "newer plankexp")],
)
def test_other_files_are_refused(tmp_path, metadata, message):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "other.safetensors")
