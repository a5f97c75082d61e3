"""The sample table: how much water each image stands for, and at what magnification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from plankexp.data.spreadsheets import Spreadsheet, SpreadsheetRow, caseless, open_table, positive_numbers
from plankexp.ecology.sample_columns import (
    DIVISORS,
    NAMES,
    SampleColumns,
    check_other_columns,
    find_columns,
    other_columns,
)
from plankexp.ecology.stations import Station, read_stations, station_columns
from plankexp.errors import InputError

ROUNDING = 1.02  # six fractions of 0.17 are still one whole sample
TOTALS = ("total", "totals", "sum", "summe", "合計")
WHOLE_SAMPLE = "a sample table without fractions"


@dataclass(frozen=True)
class Subsample:
    """A share of a sample, which one or more images show together."""

    sample: str
    volume: float  # of the water that the whole sample was taken from
    fraction: float
    row: str = ""  # tells equal shares apart. Without fractions it is empty: a sample's rows show it together

    @property
    def examined(self) -> float:
        return self.volume * self.fraction


@dataclass(frozen=True, eq=False)
class SampleRow:
    name: str  # of an image, or of a folder of images
    sample: str
    part: Subsample | None  # without fractions, the rows of one sample share it
    um_per_px: float | None
    station: Station


@dataclass
class SampleTable:
    path: Path
    rows: dict[str, SampleRow]  # by their names, as `caseless` spells them
    unit: str | None  # of the volumes, if there are any
    fraction_source: str
    unused: list[str] = field(default_factory=list)  # headings
    totals: str = ""  # the name of a last row that only sums up the others
    station_fault: str = ""  # why its dates and places could not be read


def read_sample_table(
    path: Path, um_per_px: float | None = None, scale_matters: bool = False, stations: bool = False
) -> SampleTable:
    """Read and check the table. Faulty dates and places are refused only with `stations`.

    `um_per_px` is the size given for all images. `scale_matters` if the model would otherwise assume one.
    """
    table = open_table(path, _is_header, "'image' and a volume")
    columns = find_columns(path, table)
    totals = _remove_totals(table, columns)
    check_other_columns(path, table, columns, um_per_px, scale_matters)
    _check_sample_names(table, columns)
    used_columns = list(columns)
    row_stations: list[Station] = [{} for _ in table.rows]
    station_fault = ""
    try:  # even without `stations`, because an archive for EcoTaxa may be asked for in the review
        row_stations = read_stations(table)
    except InputError as error:
        if stations:
            raise
        station_fault = str(error).replace(str(path), path.name)
    if stations:
        used_columns += station_columns(table).values()
    rows = _sample_rows(table, columns, row_stations)
    _check_hauls(path, list(rows.values()), has_fractions=bool(columns.fraction))
    fraction_source = f"the column {table.headings[columns.fraction]}" if columns.fraction else WHOLE_SAMPLE
    return SampleTable(
        path,
        rows,
        unit=columns.volume.removeprefix("volume_") or None,
        fraction_source=fraction_source,
        unused=[table.headings[name] for name in other_columns(table, used_columns)],
        totals=totals,
        station_fault=station_fault,
    )


def _is_header(names: set[str]) -> bool:
    return len(names) > 1 and not names.isdisjoint(NAMES)


def _remove_totals(table: Spreadsheet, columns: SampleColumns) -> str:
    """Remove a last row that only sums up the others. Return its name, or "" if there is none."""
    name = table.rows[-1].cells.get(columns.image, "")
    if len(table.rows) > 2 and caseless(name).rstrip(":") in TOTALS:
        table.rows.pop()
        return name
    return ""


def _check_sample_names(table: Spreadsheet, columns: SampleColumns) -> None:
    """People write a sample's name once for several rows, or merge its cells, which leaves empty ones.

    Without fractions, each of those rows would then stand for the whole volume.
    """
    if not columns.sample or not columns.volume or columns.fraction:
        return
    for above, row in pairwise(table.rows):
        sample = above.cells.get(columns.sample)
        has_same_volume = row.cells.get(columns.volume) == above.cells.get(columns.volume)
        if sample and has_same_volume and not row.cells.get(columns.sample):
            raise InputError(
                f"{row.where}: it names no sample, and may belong to {sample} above it; "
                "write the sample's name in every row"
            )


def _sample_rows(
    table: Spreadsheet, columns: SampleColumns, stations: Sequence[Station]
) -> dict[str, SampleRow]:
    numeric_columns = [columns.volume, columns.fraction, columns.pixel_size]
    row_numbers = positive_numbers(table.rows, numeric_columns, table.decimal_point)
    rows: dict[str, SampleRow] = {}
    first_spellings: dict[str, str] = {}  # of the samples' names
    for row, numbers, station in zip(table.rows, row_numbers, stations):
        name = _image_name(row, columns)
        if caseless(name) in rows:
            raise InputError(f"{row.where}: {name} is listed twice")
        sample = row.cells.get(columns.sample) or name
        sample = first_spellings.setdefault(caseless(sample), sample)
        part = _subsample(row, sample, numbers, columns) if columns.volume else None
        rows[caseless(name)] = SampleRow(name, sample, part, numbers.get(columns.pixel_size), station)
    return rows


def _image_name(row: SpreadsheetRow, columns: SampleColumns) -> str:
    path = row.cells.get(columns.image, "").replace("\\", "/")
    name = path.strip("/").removeprefix("./")
    if not name:
        raise InputError(f"{row.where}: it names no image")
    return name


def _subsample(
    row: SpreadsheetRow, sample: str, numbers: Mapping[str, float], columns: SampleColumns
) -> Subsample:
    for name in (columns.volume, columns.fraction):
        if name and name not in numbers:
            raise InputError(f"{row.where}: {name} is empty")
    fraction = numbers.get(columns.fraction, 1)
    if columns.fraction in DIVISORS:
        if fraction < 1:
            raise InputError(f"{row.where}: {columns.fraction} must be at least 1; an eighth is 8")
        fraction = 1 / fraction
    if fraction > 1:
        raise InputError(f"{row.where}: {columns.fraction} must be at most 1; an eighth is 0.125")
    own_row = _image_name(row, columns) if columns.fraction else ""
    return Subsample(sample, numbers[columns.volume], fraction, own_row)


def _check_hauls(path: Path, rows: Sequence[SampleRow], has_fractions: bool) -> None:
    """Rows of one sample with the same volume share that water. Another volume is another haul."""
    hauls: dict[str, dict[float, list[float]]] = {}  # the rows' fractions, by sample and volume
    for row in rows:
        if row.part:
            volumes = hauls.setdefault(row.sample, {})
            volumes.setdefault(row.part.volume, []).append(row.part.fraction)
    for sample, volumes in hauls.items():
        largest = max(sum(fractions) for fractions in volumes.values())
        if has_fractions and largest > ROUNDING:
            raise InputError(
                f"{path}: the fractions of sample {sample} add up to {largest:g}, which is more than all of "
                "it; give each row's own share, or each haul its own sample name"
            )
        if not has_fractions and largest > 1 and len(volumes) > 1:
            listed = ", ".join(f"{volume:g}" for volume in volumes)
            raise InputError(
                f"{path}: sample {sample} has the volumes {listed}, and some rows share one; "
                "give each haul its own sample name"
            )
