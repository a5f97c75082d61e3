"""From settings to what a job trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plankexp._utils.files import build_once, digest
from plankexp.cutting.marked import outline_mark
from plankexp.data.annotations.splits import Photo
from plankexp.data.crops import Crop
from plankexp.data.cutouts import Group, Individual
from plankexp.data.dataset import Dataset, annotated_photos, load_dataset
from plankexp.data.debris import is_debris_taxon, is_wanted
from plankexp.data.demo import write_demo
from plankexp.data.images import Image
from plankexp.data.images.looks import TrainingLooks
from plankexp.data.images.scans import Scan
from plankexp.data.scenes import Scene, choose_scenes
from plankexp.data.taxonomy import DEFAULT_RANK, labels_at
from plankexp.errors import InputError
from plankexp.geometry import Mask
from plankexp.instances import Instances
from plankexp.isiis.annotated import write_annotated_crops
from plankexp.models.store import ModelCard
from plankexp.naming.fitting import DEBRIS_LABEL
from plankexp.pci.bending import bent_copies
from plankexp.pci.export import as_photos
from plankexp.pci.painter import Painter
from plankexp.pci.photos import PhotoBatches
from plankexp.pci.reduced import fitted_to_tiles, reduced_animals, reduced_distractors
from plankexp.review.dataset import is_reviewed_folder, reviewed_dataset
from plankexp.settings import Settings
from plankexp.tiling import Tiling, choose_tiling

VALIDATION_PCIS = 24
VALIDATION_SEED = 2**32  # no run can have it, so these scenes are never trained on
SURVEYED_TILES = 700  # of the real training images


class NamedCrop(NamedTuple):
    crop: Crop
    mask: Mask | None  # if it can be trusted
    label: int  # for the namer


@dataclass
class TrainingData:
    settings: Settings
    dataset: Dataset
    classes: list[str]
    labels: list[int]  # of the dataset's individuals
    tiling: Tiling

    @classmethod
    def gather(cls, settings: Settings) -> "TrainingData":
        dataset = _load(dataset_root(settings), settings)
        if settings.pci.per_class:
            dataset.individuals = _some_of_each(dataset.individuals, settings.pci.per_class)
        longest = settings.pci.longest
        if longest:
            dataset.individuals = reduced_animals(dataset.individuals, longest)
            dataset.held_out = reduced_animals(dataset.held_out, longest)
            dataset.distractors = reduced_distractors(dataset.distractors, longest)
        taxa = [one.taxon for one in dataset.individuals]
        named_only = [crop.taxon for crop in dataset.unmasked] if settings.has_namer else []
        classes, labels = labels_at([*taxa, *named_only], settings.pci.rank)
        lengths = [one.length for one in dataset.individuals]
        thicknesses = [one.thickness for one in dataset.individuals]
        tiling = choose_tiling(lengths, thicknesses, **dict(settings.tiling))
        return cls(settings, dataset, classes, labels[: len(taxa)], tiling)

    def card(self) -> ModelCard:
        settings = self.settings
        data = self.dataset
        taxa = [crop.taxon for crop in data.unmasked] + [one.taxon for one in data.individuals]
        groups = [taxon.at(settings.pci.rank) for taxon in taxa]
        return ModelCard(
            backbone=settings.backbone,
            resnet=settings.resnet,
            model=settings.model,
            classes=self.classes,
            lineages={group.name: dict(group.lineage) for group in groups if group.name in self.classes},
            um_per_px=settings.data.um_per_px or data.um_per_px,
            tiling=self.tiling,
            camera=data.camera,
            made_data=data.made,
        )

    def familiar(self) -> TrainingLooks:
        thicknesses: dict[str, list[float]] = {}
        for individual, label in zip(self.dataset.individuals, self.labels):
            thicknesses.setdefault(self.classes[label], []).append(individual.thickness)
        scans = (Scan.of(image) for image in self.dataset.backgrounds)
        return TrainingLooks.of(scans, thicknesses)

    @property
    def label_of_class(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def _photo_labels(self) -> list[int | None]:
        """The class for each label of the training photos. A taxon that has none takes the first."""
        label_of_class = self.label_of_class
        taxa = self.dataset.training_taxa
        labels: list[int | None] = []
        for taxon in taxa:
            if is_wanted(taxon, taxa, self.settings.data.groups):
                labels.append(label_of_class.get(taxon.label(self.settings.pci.rank), 0))
            else:
                labels.append(None)
        return labels

    def photo_batches(self) -> PhotoBatches:
        outlined = [photo for photo in self.dataset.training if photo.truth.is_outlined]
        if not self.dataset.validation or not any(photo.truth.annotations for photo in outlined):
            raise InputError(
                "pci.photos needs annotated photos with outlines to train on, and others to validate on"
            )
        varied = not self.settings.data.annotated_crops
        zooms = self.settings.pci.usual_zooms
        return PhotoBatches(outlined, self._photo_labels(), zooms, self.tiling, self.settings.seed, varied)

    def painter(
        self,
        more_backgrounds: Sequence[Image] = (),
        seed: int | None = None,
    ) -> Painter:
        data = self.dataset
        settings = self.settings
        if settings.data.annotated_crops:
            raise InputError("data.annotated_crops trains on photos, so there are no PCIs")
        individuals = list(self._as_seen(data.individuals))
        labels = list(self.labels)
        copies = list(bent_copies(individuals, labels)) if settings.pci.bend else []
        for copy, label in copies:
            individuals.append(copy)
            labels.append(label)
        return Painter(
            individuals,
            labels,
            [*data.backgrounds, *more_backgrounds],
            settings.pci,
            self.tiling,
            settings.seed if seed is None else seed,
            self._as_seen(data.distractors),
            self._labelled_groups(),
        )

    def _as_seen(self, individuals: Sequence[Individual]) -> Sequence[Individual]:
        """Only a model with a namer searches reduced copies of a photo for its largest animals."""
        return fitted_to_tiles(individuals, self.tiling.tile) if self.settings.has_namer else individuals

    @cached_property
    def scenes(self) -> list[Scene]:
        """The real training images. Marks of debris are dropped; others without a class are crowds."""
        labels = self._photo_labels()
        taxa = self.dataset.training_taxa
        photos = []
        for photo in self.dataset.training:
            marks = []
            for mark in photo.truth.annotations:
                if not is_debris_taxon(taxa[mark.label]):
                    label = labels[mark.label]
                    marks.append(mark._replace(label=label or 0, crowd=mark.crowd or label is None))
            photos.append(replace(photo, truth=replace(photo.truth, annotations=marks)))
        return list(choose_scenes(photos, self.dataset.scans, self.tiling, SURVEYED_TILES))

    def named_crops(self) -> list[NamedCrop]:
        """The crops of animals of known classes, and then those of debris."""
        data = self.dataset
        label_of_class = self.label_of_class
        masked = dict.fromkeys([*data.individuals, *data.held_out])  # with too few, all serve as both
        animals: list[tuple[Crop, Mask | None]] = [(Crop(one.pixels, one.taxon), one.mask) for one in masked]
        animals += [(crop, None) for crop in data.unmasked]
        crops = []
        for crop, mask in animals:
            name = crop.taxon.label(self.settings.pci.rank)
            if name in label_of_class:
                crops.append(NamedCrop(crop, mask, label_of_class[name]))
        crops += [NamedCrop(Crop(one.pixels, one.taxon), one.mask, DEBRIS_LABEL) for one in data.distractors]
        crops += [NamedCrop(crop, None, DEBRIS_LABEL) for crop in data.unmasked_debris]
        return crops

    def pasted_scenes(self) -> list[Scene]:
        photos = self._plain_pcis(self.dataset.held_out or self.dataset.individuals, VALIDATION_SEED + 1)
        return [Scene(photo.read(), photo.truth) for photo in photos]

    def left_out_by_settings(self) -> dict[str, str]:
        """The parts of the dataset that these settings cannot use, each with the reason."""
        pci = self.settings.pci
        if pci.groups and self.dataset.touching and (pci.longest or pci.per_class):
            return {
                "the touching groups (pci.groups)": "pci.longest and pci.per_class paste single animals only"
            }
        return {}

    def _labelled_groups(self) -> list[Group]:
        """The real groups of touching animals whose members are all of known classes."""
        pci = self.settings.pci
        # Groups would undo the reduction of `longest` and the limit of `per_class`.
        if pci.longest or pci.per_class or not pci.groups:
            return []
        label_of_class = self.label_of_class
        groups = []
        for group in self.dataset.touching:
            names = [taxon.label(pci.rank) for taxon in group.taxa]
            are_known = all(name in label_of_class for name in names)
            are_wanted = all(taxon.is_in(self.settings.data.groups) for taxon in group.taxa)
            if are_known and are_wanted:
                members = [
                    replace(one, label=label_of_class[name]) for one, name in zip(group.members, names)
                ]
                groups.append(replace(group, members=Instances.of(group.members.size, members)))
        return groups

    def validation(self) -> list[Photo]:
        return self.dataset.validation or self._plain_pcis(self.dataset.held_out, VALIDATION_SEED)

    def _plain_pcis(self, individuals: Sequence[Individual], seed: int) -> list[Photo]:
        data = self.dataset
        plain = self.settings.pci.model_copy(update={"lsj": (1, 1), "jitter": 0, "fixed": None})
        labels = [0] * len(individuals)
        distractors = self._as_seen(data.distractors)
        painter = Painter(
            self._as_seen(individuals), labels, data.backgrounds, plain, self.tiling, seed, distractors
        )
        return as_photos(painter, VALIDATION_PCIS)


def dataset_root(settings: Settings) -> Path:
    if settings.data.root is None:
        return _demo(settings)
    root = Path(settings.data.root).expanduser()
    return reviewed_dataset(root, settings.cache_folder) if is_reviewed_folder(root) else root


def _load(folder: Path, settings: Settings) -> Dataset:
    data = settings.data
    if not data.annotated_crops:
        return load_dataset(
            folder, data.groups, data.magnification, naming=settings.has_namer, outline_mark=outline_mark
        )
    if settings.pci.generated != "none" or data.groups:
        raise InputError("data.annotated_crops pastes nothing, so it takes no pci.generated or data.groups")
    splits, fingerprint = annotated_photos(folder)
    crops = settings.cache_folder / f"crops-{digest([fingerprint, data.annotated_crops])}" / "crops"
    build_once(crops, partial(write_annotated_crops, splits, data.annotated_crops))
    made = any(path.name.lower() == "made.txt" for path in folder.iterdir())
    return replace(load_dataset(crops, pasted=False), name=folder.resolve().name, made=made)


def _some_of_each(individuals: Sequence[Individual], limit: int) -> list[Individual]:
    """Up to `limit` of each family: the same ones at every rank and seed, so that runs stay comparable."""
    families: dict[str, list[Individual]] = {}
    for index in np.random.default_rng(0).permutation(len(individuals)):
        individual = individuals[index]
        families.setdefault(individual.taxon.label(DEFAULT_RANK), []).append(individual)
    return [individual for family in families.values() for individual in family[:limit]]


def _demo(settings: Settings) -> Path:
    """The demo's folder. It is drawn once for each version of the drawing code."""
    size: dict = {"per_family": 3, "scan_size": (320, 400)} if settings.preset == "smoke" else {}
    code = sorted(file.read_text("utf-8") for file in files("plankexp.data.demo").iterdir() if file.is_file())
    folder = settings.cache_folder / f"demo-{digest([size, code])}" / "demo"
    build_once(folder, partial(write_demo, **size))
    return folder
