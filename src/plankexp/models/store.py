"""Building a segmenter from its description, and the one file that holds both."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, assert_never

import torch
from pydantic import Field, PositiveFloat, ValidationError, field_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from plankexp._utils.files import atomic
from plankexp.data.images.bit_depth import Camera
from plankexp.data.images.looks import TrainingLooks
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.models.backbone import Backbone
from plankexp.models.plankformer.network import PlankFormer
from plankexp.models.plugins import build_plugin, registered_model
from plankexp.models.seeded.network import Seeded
from plankexp.models.segmenter import Segmenter
from plankexp.settings import (
    BackboneSettings,
    Mask2FormerR50Settings,
    MaskRcnnSettings,
    ModelSettings,
    PlankFormerSettings,
    PluginSettings,
    ResNetSettings,
    Section,
    SeededSettings,
    Share,
    UnetSettings,
)
from plankexp.settings.migration import upgraded_card
from plankexp.tiling import MAX_SIDE, MAX_TILE, Tiling

FORMAT_VERSION = 3  # settings/migration.py has what the older formats need
NAMER = "namer."  # starts the names of its arrays
MAX_UNUSED = 64  # times a file's weights: a whole ViT is made before its later blocks are dropped
SPARE_VALUES = 2**23  # allowed on top of that, for the smallest files

Arrays = dict[str, Any]


class ModelCard(Section):
    """All that prediction needs besides the weights."""

    format_version: int = FORMAT_VERSION
    backbone: BackboneSettings  # for the ViT models
    resnet: ResNetSettings  # for the baselines
    model: ModelSettings
    classes: Annotated[list[str], Field(min_length=1)]
    classes_before_review: list[str] | None = None  # a review adds taxa, but leaves the network as it is
    lineages: dict[str, dict[str, str]] = Field(default_factory=dict)  # by class
    tiling: Tiling
    threshold: Share = 0.5  # the operating threshold on scores
    searches_twice: bool = False  # see inference/second_search.py
    camera: Camera | None = None
    um_per_px: PositiveFloat | None = None  # of the training images
    made_data: bool = False
    any_scale: bool = False  # it has no magnification of its own, and chooses one for each image
    familiar: TrainingLooks | None = None

    @field_validator("tiling")
    @classmethod
    def _tiles_advance(cls, tiling: Tiling) -> Tiling:
        overlap_fits = 0 <= 2 * tiling.overlap <= tiling.tile + 1
        tile_fits = 16 <= tiling.tile <= MAX_TILE
        size_fits = 0 < tiling.size <= MAX_SIDE
        if not (overlap_fits and tile_fits and size_fits):
            raise ValueError(f"{tiling} is out of bounds")
        return tiling

    @property
    def network_classes(self) -> list[str]:
        return self.classes_before_review or self.classes

    @property
    def taxa(self) -> list[Taxon]:
        return [Taxon(name, self.lineages.get(name, {})) for name in self.classes]


def starting_segmenter(card: ModelCard, seed: int) -> Segmenter:
    """A network to train, with the published weights that the card names."""
    network = build_segmenter(card, seed)
    if card.resnet.init != "random" and not isinstance(card.model, PluginSettings):
        network.load_published(card.resnet)
    return network


def build_segmenter(card: ModelCard, seed: int = 0) -> Segmenter:
    model = card.model
    classes = len(card.network_classes)
    torch.manual_seed(seed)
    # The baselines are imported here, because their libraries take a second or two.
    match model:
        case SeededSettings():
            return Seeded(_vit(card, seed), classes, model)
        case PlankFormerSettings():
            return PlankFormer(_vit(card, seed), classes, model)
        case Mask2FormerR50Settings():
            from plankexp.models.baselines.mask2former import Mask2FormerR50

            return Mask2FormerR50(card.resnet, classes, model)
        case MaskRcnnSettings():
            from plankexp.models.baselines.maskrcnn import MaskRcnn

            return MaskRcnn(card.resnet, classes, model, card.tiling.size)
        case UnetSettings():
            from plankexp.models.baselines.unet import Unet

            return Unet(card.resnet, classes, model)
        case PluginSettings():
            return build_plugin(model, classes, _vit(card, seed) if model.uses_vit else None)
        case _:
            assert_never(model)


def _vit(card: ModelCard, seed: int) -> Backbone:
    backbone = Backbone(card.backbone)
    torch.manual_seed(seed)  # the head starts the same whatever the backbone drew
    return backbone


def save_weights(path: Path, module: nn.Module) -> None:
    _save(path, module.state_dict())


def _save(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Each is copied, because safetensors refuses tensors that share memory, such as a user's tied weights.
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(weights, metadata))


def save_model(path: Path, network: Segmenter, card: ModelCard, namer: Arrays | None = None) -> None:
    # Where the first weights came from is of no use later, and may be a private path.
    no_files = dict.fromkeys(dict(card.resnet.files))
    without_paths = {
        "backbone": _stored_backbone(network, card),
        "resnet": card.resnet.model_copy(update={"files": card.resnet.files.model_copy(update=no_files)}),
    }
    description = card.model_copy(update=without_paths).model_dump_json()
    arrays = {NAMER + name: torch.tensor(array) for name, array in (namer or {}).items()}
    _save(path, network.state_dict() | arrays, {"plankexp": description})


def _stored_backbone(network: Segmenter, card: ModelCard) -> BackboneSettings:
    """A name on the hub or of a folder gives way to the architecture that it stood for."""
    if card.model.uses_vit and card.backbone.names_a_source:
        return network.backbone.offline_settings
    name = "unused" if card.backbone.names_a_source else card.backbone.name
    return card.backbone.model_copy(update={"name": name, "weights": None})


@contextmanager
def _limited_in_size(values: int) -> Iterator[None]:
    """Stops a description that asks for a far larger network than its file holds, before memory runs out."""
    room = MAX_UNUSED * values + SPARE_VALUES

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal room
        room -= parameter.numel()
        if room < 0:
            raise ValueError("the network is larger than the file")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def load_namer(path: Path) -> Arrays:
    """The namer's arrays in a file that `load_model` has opened. Empty if it has no namer."""
    with safe_open(path, framework="np") as file:
        names = [name for name in file.keys() if name.startswith(NAMER)]  # noqa: SIM118
        return {name.removeprefix(NAMER): file.get_tensor(name) for name in names}


def load_model(path: Path) -> tuple[Segmenter, ModelCard]:
    """Reads tensors and JSON only, and downloads nothing."""
    if not path.is_file():
        raise InputError(f"there is no model file {path}")
    problem = "is damaged, or is not a plankexp model"
    with _refusing(path, problem):
        card, weights = _read(path)
    if isinstance(card.model, PluginSettings):
        registered_model(card.model.name)  # here, so that a fault in the user's code keeps its traceback
        problem = f"does not fit the class that is registered as '{card.model.name}'"
    stored_values = sum(tensor.numel() for tensor in weights.values())
    random_backbone = card.backbone.model_copy(update={"pretrained": False})
    with _refusing(path, problem), torch.random.fork_rng([]), _limited_in_size(stored_values):
        network = build_segmenter(card.model_copy(update={"backbone": random_backbone}))
        network.load_state_dict(weights)
    return network.eval(), card


def _read(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """The description and the segmenter's weights."""
    with safe_open(path, framework="pt") as file:
        description = json.loads((file.metadata() or {})["plankexp"])
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer plankexp; upgrade to open it")
        card = ModelCard.model_validate(upgraded_card(description))
        if card.backbone.names_a_source:
            raise ValueError("a model file may not ask for a download or for another file")
        names = [name for name in file.keys() if not name.startswith(NAMER)]  # noqa: SIM118
        return card, {name: file.get_tensor(name) for name in names}


@contextmanager
def _refusing(path: Path, problem: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValidationError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} {problem}") from error
