"""Reading a folder of crops, some of which have masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plankexp.data import frepj
from plankexp.data.cutouts import Individual, halo_width, thickness
from plankexp.data.depth import Camera, to_rgb8
from plankexp.data.images import (
    Image,
    as_image,
    list_images,
    read_mask,
    read_raw,
    resize,
)
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.instances import Instance, Mask, grow, slices
from plankexp.progress import track

MASK_ENDING = ".mask.png"


class Crop(NamedTuple):
    source: Path | Image  # a file is read as it is needed, since there may be 100,000
    taxon: Taxon
    camera: Camera | None = None

    def read(self) -> Image:
        return as_image(self.source, self.camera)


@dataclass
class CropFolder:
    masked: list[tuple[Crop, Individual]] = field(default_factory=list)
    unmasked: list[Crop] = field(default_factory=list)


def read_crops(
    folder: Path,
    table: Mapping[str, Taxon],
    groups: Sequence[str],
    magnification: float,
    camera: Camera | None = None,
) -> CropFolder:
    """The crops in any of `groups`, or all. Each is decoded now, so that a damaged one is named early."""
    files = list_images(folder)
    masks = {_stem(path): path for path in files if path.name.lower().endswith(MASK_ENDING)}
    paths = [path for path in files if not path.name.lower().endswith(MASK_ENDING)]
    for stray in sorted(masks.keys() - set(map(_stem, paths))):
        raise InputError(f"{masks[stray]} is a mask, but no crop of that name lies beside it")
    crops = CropFolder()
    for path in track(paths, "Reading crops"):
        relative = path.relative_to(folder)
        crop = Crop(path, _taxon(relative, table), camera)
        if not crop.taxon.is_in(groups):
            continue
        raw = read_raw(path, alpha=True)
        if mask_path := masks.get(_stem(path)):
            pixels, mask = crop.read(), read_mask(mask_path)
        elif _alpha_is_mask(path, raw):
            pixels, mask = to_rgb8(raw[..., :3], camera), raw[..., 3] > raw[..., 3].max() / 2
        else:
            crops.unmasked.append(crop)
            continue
        _check_mask(mask_path or path, mask, pixels.shape)
        scale = magnification / (frepj.magnification(relative.parts[:-1]) or magnification)
        crops.masked.append((crop, _individual(pixels, mask, scale, crop.taxon)))
    return crops


def _alpha_is_mask(path: Path, raw: Image) -> bool:
    """Not if it hides nothing, nor in FREPJ-Z's few PNGs that are named .jpg."""
    if raw.ndim < 3 or raw.shape[2] < 4 or path.suffix.lower() in (".jpg", ".jpeg"):
        return False
    return not (raw[..., 3] == raw[..., 3].max(initial=1)).all()


def _individual(pixels: Image, mask: Mask, scale: float, taxon: Taxon) -> Individual:
    if scale != 1:
        cover = resize(mask.astype(np.float32), scale)
        pixels, mask = resize(pixels, scale), cover >= cover.max() / 2
    window = slices(grow(Instance.trimmed(mask).box, 2 * halo_width(thickness(mask)), mask.shape))
    return Individual(pixels[window].copy(), mask[window].copy(), taxon)


def _stem(path: Path) -> str:
    name = str(path).casefold()
    return name.removesuffix(MASK_ENDING if name.endswith(MASK_ENDING) else path.suffix.casefold())


def _check_mask(path: Path, mask: Mask, shape: tuple[int, ...]) -> None:
    if mask.shape != shape[:2]:
        raise InputError(f"{path} is {mask.shape[1]}x{mask.shape[0]} but its crop is {shape[1]}x{shape[0]}")
    if not mask.any():
        raise InputError(f"{path}: the mask is empty")
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.95:
        raise InputError(f"{path}: the mask covers the crop's border; the water must be 0, the animal not")


def _taxon(relative: Path, table: Mapping[str, Taxon]) -> Taxon:
    for key in (relative.as_posix(), relative.name, relative.stem, *reversed(relative.parent.parts)):
        if key.casefold() in table:
            return table[key.casefold()]
    return Taxon.from_folders(relative.parent.parts)
