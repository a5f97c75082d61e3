"""The user's crops (a folder per taxon, FREPJ-Z or an EcoTaxa export), and where each goes in a dataset."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from plankexp.data import frepj
from plankexp.data.crops import crops_and_masks, listed_taxon
from plankexp.data.table import positive_numbers, read_table
from plankexp.data.taxonomy import HIERARCHY, RANKS, UNNAMED, Taxon, read_taxonomy
from plankexp.errors import InputError

_NOT_LIVING = re.compile(
    r"(?<![a-z])(detritus|debris|bubbles?|art[ei]facts?|fib(er|re)s?|badfocus|(not|non).?living|fa?ecal|feces"
    r"|marine.snow|distractors?)(?![a-z])",
    re.IGNORECASE,
)
_SEVERAL = re.compile(r"(?<![a-z])multiple(?![a-z])", re.IGNORECASE)
_PIXEL_SIZES = {"object_um_per_px": 1, "process_particle_pixel_size_mm": 1000}  # in micrometres


@dataclass(frozen=True)
class Source:
    path: Path
    folder: PurePosixPath  # its place under individuals/
    listed: Taxon | None = None  # what a table says it is; otherwise the folder does
    mask: Path | None = None
    um_per_px: float | None = None
    doubt: str = ""

    @property
    def names(self) -> str:
        return f"{self.folder} {self.listed.path if self.listed else ''}"

    @property
    def is_distractor(self) -> bool:
        return bool(_NOT_LIVING.search(self.names))

    @property
    def reason_to_doubt(self) -> str:
        return self.doubt or ("it is labelled as several animals" if _SEVERAL.search(self.names) else "")


def find_sources(root: Path) -> list[Source]:
    if not root.is_dir():
        advice = "unzip it, and name the folder" if root.exists() else "there is no such folder"
        raise InputError(f"--crops {root}: {advice}")
    tables = [
        path
        for path in sorted(root.rglob("*"))
        if re.fullmatch(r"ecotaxa.*\.(tsv|txt)", path.name, re.IGNORECASE)
    ]
    sources = _from_ecotaxa(tables) if tables else list(_from_folders(root))
    if not sources:
        raise InputError(f"{root} holds no crops")
    return sources


def _from_folders(root: Path) -> Iterator[Source]:
    entries = {path.name.lower(): path for path in root.iterdir()}
    table = read_taxonomy(entries["taxonomy.csv"]) if "taxonomy.csv" in entries else {}
    root = entries.get(frepj.FOLDER, root)
    above = [root.name] if frepj.magnification([root.name]) else []
    for path, mask in crops_and_masks(root).items():
        relative = path.relative_to(root)
        folders, listed = [*above, *relative.parent.parts], listed_taxon(relative, table)
        if listed:
            folders = [*folders[: bool(frepj.magnification(folders))], folder_name(listed.label(RANKS[-1]))]
            listed = listed.at(RANKS[-1])
        yield Source(path, PurePosixPath(*folders), listed, mask)


def _from_ecotaxa(tables: list[Path]) -> list[Source]:
    """Each object's first image. Further ones are other views, or masks."""
    found: dict[str, tuple[float, Path, Taxon, float | None, bool]] = {}
    for table in tables:
        needs = "img_file_name; export the project with its images"
        rows = read_table(table, lambda names: "img_file_name" in names, needs)
        rows = [row for row in rows if row.cells.get("img_file_name", "") not in ("", "[t]")]
        for (_, cells), sizes in zip(rows, positive_numbers(rows, list(_PIXEL_SIZES))):
            path = table.parent / cells["img_file_name"].replace("\\", "/")
            lineage = {HIERARCHY: cells.get("object_annotation_hierarchy")}
            taxon = Taxon.of(cells.get("object_annotation_category") or UNNAMED, lineage)
            size = next((value * _PIXEL_SIZES[name] for name, value in sizes.items()), None)
            unsure = cells.get("object_annotation_status", "").lower() in ("dubious", "discarded")
            rank, key = (
                int(re.sub(r"\D.*", "", cells.get("img_rank", "")) or 0),
                cells.get("object_id") or str(path),
            )
            if key not in found or rank < found[key][0]:
                found[key] = (rank, path, taxon, size, unsure)
    classified = any(taxon.name != UNNAMED for _, _, taxon, _, _ in found.values())
    sources = []
    for _, path, taxon, size, unsure in found.values():
        doubt = "its label is missing or dubious" if unsure or (classified and taxon.name == UNNAMED) else ""
        sources.append(Source(path, PurePosixPath(folder_name(taxon.name)), taxon, None, size, doubt))
    return sources


def folder_name(name: str) -> str:
    """Allowed on every system, and not mistaken for a lineage."""
    return re.sub(r'[<>:"/\\|?*,\x00-\x1f]', "_", name)[:100].strip(". ") or UNNAMED
