"""`init=FILE`: starting from a model file, or from the encoder file of a pre-training."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from plankexp._utils.files import atomic
from plankexp._utils.progress import console
from plankexp.errors import InputError
from plankexp.models.backbone import Backbone
from plankexp.models.segmenter import Segmenter
from plankexp.models.store import FORMAT_VERSION, ModelCard, build_segmenter, load_model, starting_segmenter
from plankexp.ready import GENERAL_FILE
from plankexp.settings import BackboneSettings, Settings
from plankexp.settings.migration import upgraded_card

ENCODER_DESCRIPTION = "plankexp_encoder"  # its key in the file's metadata


def save_encoder(path: Path, backbone: Backbone) -> None:
    # The path may be private, and the taps are the segmenter's choice.
    described = backbone.offline_settings.model_dump(mode="json") | {"weights": None, "taps": None}
    description = json.dumps({"format_version": FORMAT_VERSION, "backbone": described})
    weights = {name: tensor.cpu().contiguous() for name, tensor in backbone.state_dict().items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(weights, {ENCODER_DESCRIPTION: description}))


def architecture_of(path: Path) -> dict[str, Any]:
    """The sections of the settings that the file decides. An encoder decides only `backbone`."""
    encoder = _encoder_description(path)
    if encoder:
        return {"backbone": encoder.model_dump(mode="json")}
    _, card = load_model(path)
    return card.model_dump(mode="json", include={"model", "backbone" if card.model.uses_vit else "resnet"})


def starting_network(card: ModelCard, settings: Settings) -> Segmenter:
    """The network that `card` describes, with the weights of `init` or else the published ones."""
    path = settings.init_file
    if path is None:
        return starting_segmenter(card, settings.seed)
    if not _encoder_description(path):
        return network_from_model(path, card, settings.seed)
    if not card.model.uses_vit:
        raise InputError(f"init: {path} holds only a ViT, and model={card.model.name} has none")
    network = _random_network(card, settings.seed)
    _load_all(network.backbone, load_file(path), path)
    return network


def starting_backbone(settings: Settings) -> Backbone:
    """The ViT that `starting_network` would have."""
    path = settings.init_file
    torch.manual_seed(settings.seed)
    if path is None:
        return Backbone(settings.backbone)
    backbone = Backbone(settings.backbone.model_copy(update={"pretrained": False}))
    weights = load_file(path) if _encoder_description(path) else load_model(path)[0].backbone.state_dict()
    _load_all(backbone, weights, path)
    return backbone


def network_from_model(path: Path, card: ModelCard, seed: int) -> Segmenter:
    """If the classes differ from the file's, the layers that give the class start from random weights."""
    stored, stored_card = load_model(path)
    weights = stored.state_dict()
    network = _random_network(card, seed)
    if stored_card.network_classes != card.classes:
        if path != GENERAL_FILE:
            console.print(f"{path} has other classes, so the layers that give the class start anew")
        fresh = network.state_dict()
        one_more = card.model_copy(update={"classes": [*card.classes, "one more"]})
        for name, tensor in _random_network(one_more, seed).state_dict().items():
            if tensor.shape != fresh[name].shape:
                weights[name] = fresh[name]
    _load_all(network, weights, path)
    return network


def _random_network(card: ModelCard, seed: int) -> Segmenter:
    """Nothing is downloaded for it."""
    backbone = card.backbone.model_copy(update={"pretrained": False})
    return build_segmenter(card.model_copy(update={"backbone": backbone}), seed)


def _load_all(module: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"init: the weights of {path} do not fit these settings; leave out those that change the network"
        ) from error


def _encoder_description(path: Path) -> BackboneSettings | None:
    """None for any other file in the safetensors format."""
    if not path.is_file():
        raise InputError(f"init: there is no file {path}")
    try:
        with safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get(ENCODER_DESCRIPTION)
        if text is None:
            return None
        described = BackboneSettings.model_validate(upgraded_card(json.loads(text))["backbone"])
        if described.names_a_source or described.weights:
            raise ValueError("an encoder file may not ask for a download or for another file")
        return described
    except (SafetensorError, ValueError, TypeError) as error:
        raise InputError(f"init: {path} is damaged, or is not a plankexp model or encoder") from error
