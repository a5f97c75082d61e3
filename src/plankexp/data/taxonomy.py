"""Where an animal's name comes from, and its label at a chosen rank."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from plankexp.data import frepj
from plankexp.errors import InputError

RANKS = ("class", "order", "family", "genus", "species")
DEFAULT_RANK = "family"
UNNAMED = "plankton"

_UNKNOWN = re.compile(r"|na|nan|unknown|-|\w\w\._unk.*|.* sp\.?", re.IGNORECASE)  # `Fa._unk` is FREPJ-Z's


@dataclass(frozen=True)
class Taxon:
    name: str
    lineage: Mapping[str, str] = field(default_factory=dict)  # known ranks only

    @classmethod
    def of(cls, name: str, ranks: Mapping[str, object]) -> "Taxon":
        values = {rank: str(ranks.get(rank) or "").strip() for rank in RANKS}
        return cls(name, {rank: value for rank, value in values.items() if not _UNKNOWN.fullmatch(value)})

    @classmethod
    def from_folders(cls, folders: Sequence[str]) -> "Taxon":
        """One folder `Class,Order,Family[,...]`, the same as nested folders, or else a plain label."""
        if not folders:
            return cls(UNNAMED)
        fields = frepj.mend(folders[-1].split(",")) if folders[-1].count(",") >= 2 else folders
        return cls.of(folders[-1], dict(zip(RANKS, fields)) if len(fields) >= 3 else {})

    def is_in(self, groups: Sequence[str]) -> bool:
        """Whether one of `groups` is its name at some rank. No groups means all."""
        names = {name.casefold() for name in (self.name, *self.lineage.values())}
        wanted = {group.casefold() for group in groups}
        return not groups or bool(names & (wanted | {frepj.GROUPS.get(group) for group in wanted}))

    def label(self, rank: str) -> str:
        """The name at `rank`; for an animal not identified that far, the nearest name above it."""
        known = [self.lineage[above] for above in RANKS[: RANKS.index(rank) + 1] if above in self.lineage]
        return known[-1] if known else self.name


def labels_at(taxa: Sequence[Taxon], rank: str) -> tuple[list[str], list[int]]:
    """The class names at `rank`, and each taxon's position among them."""
    if rank != DEFAULT_RANK and not any(rank in taxon.lineage for taxon in taxa):
        raise InputError(f"pci.rank={rank}, but no individual has that rank; give it in taxonomy.csv")
    names = [taxon.label(rank) for taxon in taxa]
    positions = {name: position for position, name in enumerate(sorted(set(names)))}
    return list(positions), [positions[name] for name in names]


def read_taxonomy(path: Path) -> dict[str, Taxon]:
    """Taxa by the case-folded `name` of a file, folder or COCO category."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text; save it as 'CSV UTF-8'") from error
    start, delimiter, header = _find_header(path, lines)
    table: dict[str, Taxon] = {}
    for number, cells in enumerate(csv.reader(lines[start + 1 :], delimiter=delimiter), start + 2):
        row = dict(zip(header, (cell.strip() for cell in cells)))
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{path}, line {number}: it has more cells than the header")
        if name := row.get("name"):
            taxon = Taxon.of(name, row)
            if table.setdefault(name.casefold(), taxon).lineage != taxon.lineage:
                raise InputError(f"{path}, line {number}: {name} is listed twice, with different lineages")
    return table


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip().casefold() for cell in cells]
            if "name" in header and set(header) & set(RANKS):
                return start, delimiter, header
    raise InputError(f"{path} needs a header with 'name' and at least one of {', '.join(RANKS)}")
