"""Reading a folder of crops, some of which have masks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from plankexp.data.cutouts import Individual, halo_width, thickness
from plankexp.data.images import list_images, read_image, read_mask, read_raw, to_rgb8, white_level
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.instances import Instance, Mask, grow, slices
from plankexp.progress import track

MASK_ENDING = ".mask.png"


@dataclass
class CropFolder:
    paths: list[Path] = field(default_factory=list)  # every crop
    individuals: dict[Path, Individual] = field(default_factory=dict)  # those with a mask
    white: float = 0  # the highest white level among them


def read_crops(folder: Path, table: Mapping[str, Taxon]) -> CropFolder:
    """Decodes every crop, so that a damaged one is named before training starts."""
    files = list_images(folder)
    masks = {_stem(path): path for path in files if path.name.lower().endswith(MASK_ENDING)}
    crops = CropFolder([path for path in files if not path.name.lower().endswith(MASK_ENDING)])
    for stray in sorted(masks.keys() - {_stem(path) for path in crops.paths}):
        raise InputError(f"{masks[stray]} is a mask, but no crop of that name lies beside it")
    for path in track(crops.paths, "Reading crops"):
        raw = read_raw(path, alpha=True)
        crops.white = max(crops.white, white_level(raw[..., :3] if raw.ndim == 3 else raw))
        if mask_path := masks.get(_stem(path)):
            pixels, mask = read_image(path), read_mask(mask_path)
        elif raw.ndim == 3 and raw.shape[2] == 4 and not (raw[..., 3] == raw[..., 3].max(initial=1)).all():
            pixels, mask = to_rgb8(raw[..., :3]), raw[..., 3] > raw[..., 3].max() / 2
        else:  # an alpha channel that hides nothing is no mask
            continue
        _check_mask(mask_path or path, mask, pixels.shape)
        window = grow(Instance.trimmed(mask).box, 2 * halo_width(thickness(mask)), mask.shape)
        taxon = _taxon(path.relative_to(folder), table)
        crops.individuals[path] = Individual(
            pixels[slices(window)].copy(), mask[slices(window)].copy(), taxon
        )
    return crops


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
