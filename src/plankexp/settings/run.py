"""All the settings of one run."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    ValidationError,
)

from plankexp._utils.files import digest, digest_source
from plankexp.errors import InputError
from plankexp.ready import model_file
from plankexp.settings.backbones import BackboneSettings, ResNetSettings
from plankexp.settings.base import Section
from plankexp.settings.data import DataSettings, TilingSettings
from plankexp.settings.generators import DdpmSettings, StyleGanSettings
from plankexp.settings.logging import LoggerSettings, WandbSettings
from plankexp.settings.models import ModelSettings, PluginSettings
from plankexp.settings.pci import PciSettings
from plankexp.settings.pretraining import PretrainSettings

GENERATORS = ("ddpm", "stylegan3")
# The keys of `pci` that only painting reads. A detector that trains on annotated crops paints nothing.
PAINTING = (
    "blur",
    "blur_sigma",
    "count",
    "distractors",
    "scale",
    "paste",
    "jitter",
    "touching",
    "groups",
    "stretch",
    "bend",
    "alike",
    "max_cover",
    "optics",
)
MODEL_RECIPE = {"optim", "loss", "pilots"}  # the keys of `model` that say how it is trained, not what it is
# What only the training of a segmenter reads.
SEGMENTER_TRAINING = (
    "validations",
    "naming",
    "mining",
    "callbacks",
    "pci",
    "tiling",
    "model.optim",
    "model.loss",
    "data.um_per_px",
    "data.annotated_crops",
    *GENERATORS,
)


class Settings(Section):
    preset: str
    init: Annotated[str, Field(min_length=1)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    out: str | None
    cache: str
    validations: PositiveInt
    naming: bool
    mining: Annotated[float, Field(ge=0, lt=1)]
    total_batch_sizes: bool
    max_device_batch: PositiveInt | None
    optimized_metric: Literal["val_mAP", "val_AP50", "val_f1", "val_count_error", "val_total_count_error"]
    callbacks: dict[str, dict[str, Any] | None]
    data: DataSettings
    pci: PciSettings
    tiling: TilingSettings
    backbone: BackboneSettings
    model: ModelSettings
    resnet: ResNetSettings
    pretrain: PretrainSettings
    ddpm: DdpmSettings
    stylegan3: StyleGanSettings
    trainer: dict[str, Any]
    wandb: WandbSettings
    logger: LoggerSettings

    @classmethod
    def checked(cls, values: Any) -> Self:
        """Raises an InputError that names the first wrong setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_first_fault(error)) from error

    @classmethod
    def of_run(cls, config: Mapping[str, Any]) -> Self:
        return cls.model_validate(settings_in_run(config))

    @property
    def init_file(self) -> Path | None:
        return None if self.init == "none" else model_file(self.init)

    @property
    def trains_segmenter(self) -> bool:
        """Without steps, a run only pre-trains if it has a task, and otherwise only scores `init`."""
        return self.trainer.get("max_steps") != 0

    @property
    def can_have_namer(self) -> bool:
        """A namer needs the ViT, and animals at their own size."""
        is_detector = bool(self.data.annotated_crops or self.pci.longest)
        return self.model.uses_vit and not is_detector

    @property
    def has_namer(self) -> bool:
        return self.naming and self.can_have_namer

    @property
    def generators(self) -> list[str]:
        """The names of the generators that add backgrounds."""
        return [name for name in GENERATORS if self.pci.generated in (name, "both")]

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache).expanduser()

    def unused(self) -> list[str]:
        """The dotted names of the settings, or of whole sections, that this run does not read."""
        names = [name for name in GENERATORS if name not in self.generators]
        names.append("resnet" if self.model.uses_vit else "backbone")
        if isinstance(self.model, PluginSettings):
            names.append("resnet")
        for model in ("maskrcnn", "mask2former_r50"):
            if model != self.model.name:
                names.append(f"resnet.files.{model}")
        if not self.can_have_namer:
            names.append("naming")
        if not self.has_namer:
            names.append("mining")
        if not self.pci.blur:
            names.append("pci.blur_sigma")
        if not self.pci.lsj_usual_share:
            names.append("pci.lsj_usual")
        if self.data.annotated_crops:
            names += [f"pci.{name}" for name in PAINTING]
        if not self._can_split_batches():
            names.append("total_batch_sizes")
        if not self.trains_segmenter:
            names += SEGMENTER_TRAINING
        if not self.trains_segmenter and self.pretrain.name != "none":
            names = [name for name in names if name != "backbone"]
            names += ["model", "resnet"]
        return names

    def _can_split_batches(self) -> bool:
        parts = (self.trainer.get(name) for name in ("devices", "num_nodes", "accumulate_grad_batches"))
        return any(count not in (None, 1) for count in parts)

    def named_weights(self) -> dict[str, str]:
        """The files, folders and hub names that replace a default starting point, by their setting."""
        sources = {
            "backbone.weights": self.backbone.weights,
            "backbone.name": self.backbone.folder,
            "ddpm.weights": self.ddpm.weights,
            "ddpm.published": self.ddpm.published,
            "stylegan3.weights": self.stylegan3.weights,
        }
        if self.init_file:
            sources["init"] = str(self.init_file)
        for name, file in self.resnet.files:
            sources[f"resnet.files.{name}"] = file
        return {name: source for name, source in sources.items() if source}

    def used_weights(self) -> dict[str, str]:
        """Those of `named_weights` that this run reads."""
        unused = self.unused()
        return {name: source for name, source in self.named_weights().items() if not is_among(name, unused)}


def settings_in_run(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in a run's config.yaml, which also holds fingerprints and the machine."""
    values = {name: value for name, value in config.items() if name in Settings.model_fields}
    values["data"] = {name: value for name, value in config["data"].items() if name != "fingerprint"}
    return values


def is_among(name: str, names: Iterable[str]) -> bool:
    """Whether the dotted `name` is one of `names`, or lies in a section that is."""
    return any(name == other or name.startswith(f"{other}.") for other in names)


def weights_fingerprint(sources: Mapping[str, str]) -> str:
    """It changes when the content of one of these files does."""
    return digest([digest_source(source) for source in sources.values()])


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    path = [part for part in fault["loc"] if isinstance(part, str)]
    if path[0] in ("model", "pretrain"):
        del path[1:2]  # pydantic names the union's member there
    reason = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
    value = "" if isinstance(fault["input"], dict) else f"={fault['input']}"
    return f"{'.'.join(path)}{value}: {reason}"
