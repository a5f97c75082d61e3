"""Reviewed objects as crops with masks, in a folder for each taxon."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plankexp._utils.claims import claim
from plankexp._utils.files import write_csv
from plankexp.cutting.lineages import COLUMNS
from plankexp.cutting.sources import folder_name
from plankexp.data.cutouts import Individual, PhotoCutter, erase, halo_width
from plankexp.data.images import write_image
from plankexp.data.images.scans import Scan
from plankexp.data.layout import REVIEWED_CROPS, TAXONOMY
from plankexp.data.spreadsheets import caseless
from plankexp.data.taxonomy import Taxon
from plankexp.geometry import Box, grow, thickness
from plankexp.instances import DEBRIS, Instances
from plankexp.review.decisions import DEBRIS_LABEL, Label
from plankexp.review.outlines import Outline, OutlineIndex
from plankexp.review.state import Item, Reviewed

MARGIN = 5  # widths of an object's halo, which are read around it


class WrittenCrops(NamedTuple):
    folder: Path
    written: int
    left_out: int  # objects that the photo's border cuts, or that overlap an animal


def write_crops(reviewed: Reviewed) -> WrittenCrops:
    """Bring the job's folder of crops up to date with the validated animals and debris."""
    folders = taxon_folders(reviewed.taxa) | {DEBRIS_LABEL: DEBRIS}
    chosen = {item.outline.id for item in reviewed.items() if item.validated and item.label in folders}
    target = reviewed.job.folder / REVIEWED_CROPS
    written = 0
    with claim(target, "review") as held, held.staged(list(held.written_files.digests)) as scratch:
        for item, cut in cut_out(reviewed, chosen):
            write_crop(scratch / folders[item.label], item, cut)
            written += 1
        write_taxonomy(scratch, reviewed.taxa, folders)
    return WrittenCrops(target, written, len(chosen) - written)


def taxon_folders(taxa: Sequence[Taxon]) -> dict[Label, str]:
    """A folder name for each taxon. No two are the same, even where the file system ignores case."""
    folders = {}
    taken = {DEBRIS}
    for taxon in taxa:
        plain = folder_name(taxon.name)
        name = plain
        numbers = count(2)
        while caseless(name) in taken:
            name = f"{plain}-{next(numbers)}"
        taken.add(caseless(name))
        folders[Label(taxon.name)] = name
    return folders


def write_taxonomy(root: Path, taxa: Sequence[Taxon], folders: Mapping[Label, str]) -> None:
    """List what the names of the folders do not say."""
    rows = []
    for taxon in taxa:
        name = folders[Label(taxon.name)]
        if taxon.lineage or name != taxon.name:
            rows.append({"name": name, "taxon": taxon.name, **taxon.lineage})
    if rows:
        write_csv(root / TAXONOMY, COLUMNS, rows)


def write_crop(folder: Path, item: Item, cut: Individual) -> None:
    """The mask is the picture's transparency."""
    write_image(folder / f"{item.outline.id}.png", np.dstack([cut.pixels, cut.mask * np.uint8(255)]))


def cut_out(reviewed: Reviewed, ids: Collection[str]) -> Iterator[tuple[Item, Individual]]:
    """Those objects, with the animals near them painted out. See `WrittenCrops` for what is left out."""
    for one in reviewed.photos:
        chosen = [item for item in one.items if item.outline.id in ids]
        if not chosen:
            continue
        animals = [item.outline for item in one.items if item.label.is_taxon]
        index = OutlineIndex(animals)
        with reviewed.job.open(one.photo) as scan:
            for item in sorted(chosen, key=lambda item: item.outline.box[1]):
                own = item.outline.instance()
                window = grow(own.box, MARGIN * halo_width(thickness(own.mask)), scan.size)
                near = [animals[row] for row in index.overlapping(window) if animals[row] != item.outline]
                cut = _cut(scan, window, item, near)
                if cut:
                    yield item, cut


def _cut(scan: Scan, window: Box, item: Item, near: Sequence[Outline]) -> Individual | None:
    pixels = np.ascontiguousarray(scan.read(window))
    neighbours = seen_in(window, near)
    water = erase(pixels, neighbours.objects)
    cutter = PhotoCutter(pixels, water, seen_in(window, [item.outline]), neighbours, [Taxon(item.label.name)])
    return next((cut for cut, is_clean in cutter.individuals() if is_clean), None)


def seen_in(window: Box, outlines: Sequence[Outline]) -> Instances:
    """What lies of them in `window`, with its top left corner as the origin."""
    x0, y0, x1, y1 = window
    size = (y1 - y0, x1 - x0)
    wholes = (outline.instance() for outline in outlines)
    return Instances.of(size, (replace(one, x=one.x - x0, y=one.y - y0).clipped(size) for one in wholes))
