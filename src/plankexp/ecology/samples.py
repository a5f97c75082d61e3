"""The sample table: how much water each image stands for, and at what magnification."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from plankexp.data.table import Row, folded, positive_numbers, read_table, tidy
from plankexp.errors import InputError

UNITS = ("ul", "ml", "l", "m3")
NAMES = ("image", "file", "file_name", "filename")
VOLUMES = tuple(f"volume_{unit}" for unit in UNITS)
FRACTIONS = ("subsample_fraction", "fraction", "subsample")


@dataclass(frozen=True, eq=False)
class Subsample:
    """One row: an image, or a folder whose images together show the subsample."""

    sample: str
    examined: float | None  # the sample's volume times the subsample's fraction
    um_per_px: float | None


@dataclass(frozen=True)
class Samples:
    unit: str | None  # of the volumes, if there are any
    of_image: Mapping[str, Subsample]


def read_samples(path: Path, images: Mapping[str, Path]) -> Samples:
    """Each of `images`, by its name in the results, gets its row. Rows for other images are ignored."""
    rows = read_table(path, lambda names: len(names) > 1 and bool(names & set(NAMES)), "'image' and a volume")
    columns = {name for row in rows for name in row.cells}
    key, volume, fraction = (_one_of(path, columns, names) for names in (NAMES, VOLUMES, FRACTIONS))
    _check_columns(path, columns, volume, fraction)
    listed: dict[str, Subsample] = {}
    for row, numbers in zip(rows, positive_numbers(rows, [volume, fraction, "um_per_px"])):
        name = row.cells.get(key, "").replace("\\", "/").strip("/").removeprefix("./")
        if not name or folded(name) in listed:
            raise InputError(f"{row.where}: {f'{name} is listed twice' if name else 'it names no image'}")
        sample = row.cells.get("sample") or row.cells.get("sample_id") or name
        examined = _examined(row, numbers, volume, fraction) if volume else None
        listed[folded(name)] = Subsample(sample, examined, numbers.get("um_per_px"))
    return Samples(volume.removeprefix("volume_") or None, _assign(path, listed, images))


def _one_of(path: Path, columns: set[str], names: Iterable[str]) -> str:
    present = [name for name in names if name in columns]
    if len(present) > 1:
        raise InputError(f"{path} has both {present[0]} and {present[1]}; keep one")
    return present[0] if present else ""


def _check_columns(path: Path, columns: set[str], volume: str, fraction: str) -> None:
    """A column that was meant but not understood would give wrong concentrations."""
    if not volume and (any("vol" in name for name in columns) or "um_per_px" not in columns):
        raise InputError(f"{path} needs a volume with its unit: one of the columns {', '.join(VOLUMES)}")
    for name in columns if not fraction else ():
        if any(word in name for word in ("frac", "subsample", "split", "aliquot")):
            raise InputError(f"{path}: name the column {name} subsample_fraction, with values such as 0.125")


def _examined(row: Row, numbers: Mapping[str, float], volume: str, fraction: str) -> float:
    for name in (volume, fraction):
        if name and name not in numbers:
            raise InputError(f"{row.where}: {name} is empty")
    if numbers.get(fraction, 1) > 1:
        raise InputError(f"{row.where}: {fraction} must be at most 1; an eighth is 0.125")
    return numbers[volume] * numbers.get(fraction, 1)


def _assign(path: Path, listed: Mapping[str, Subsample], images: Mapping[str, Path]) -> dict[str, Subsample]:
    assigned = {}
    owners: dict[str, PurePosixPath] = {}
    for name, file in images.items():
        full = PurePosixPath(folded(tidy(file.as_posix())))
        own = [*_endings(full), *_endings(full.with_suffix(""))]
        key = next(
            (key for key in (*own, *(end for up in full.parents for end in _endings(up))) if key in listed),
            None,
        )
        if key is None:
            raise InputError(f"{path} has no row for {name}")
        owner = full if key in own else next(up for up in full.parents if key in _endings(up))
        if owners.setdefault(key, owner) != owner:
            raise InputError(f"{path}: {key} could be {owners[key]} or {owner}; write more of its path")
        assigned[name] = listed[key]
    return assigned


def _endings(path: PurePosixPath) -> list[str]:
    """The ways to name a path by its last parts, longest first."""
    return ["/".join(path.parts[start:]).lstrip("/") for start in range(len(path.parts))]
