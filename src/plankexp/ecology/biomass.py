"""Biomass from the user's own coefficients: weight = a * length ** b."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from plankexp.data import numerals
from plankexp.data.spreadsheets import MISSING, Spreadsheet, SpreadsheetRow, caseless, column_name, open_table
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError

NAMES = ("taxon", "taxa", "species", "name")
FACTORS = ("a", "ln_a", "lna", "log10_a", "log10a")
VAGUE_FACTORS = ("log_a", "loga")  # some authors mean ln by it, and others log10
MICROMETRES = {"um": 1.0, "mm": 1e3, "cm": 1e4}  # in each unit of length
MICROGRAMS = {"pg": 1e-6, "ng": 1e-3, "ug": 1.0, "mg": 1e3, "g": 1e6}  # in each unit of weight
# The column of objects.csv that each word under `measure` stands for.
MEASURES = {
    "length": "length_um",
    "width": "width_um",
    "feret": "feret_um",
    "major_axis": "major_axis_um",
    "equivalent_diameter": "equivalent_diameter_um",
}
MAX_EXPONENT = 6  # real ones lie near 3
MAX_LOGARITHM = 100  # of a; a larger one would overflow
NEEDS = "taxon, a (or ln_a, or log10_a), b, length_unit and weight_unit"


@dataclass(frozen=True)
class LengthWeight:
    """One row of the table, converted so that a length in µm gives a weight in µg."""

    a: float
    b: float
    column: str  # of objects.csv, which holds the length

    def micrograms(self, measures: Mapping[str, float]) -> float | None:
        """None if the animal's size is known only in pixels."""
        if self.column not in measures:
            return None
        return self.a * measures[self.column] ** self.b


@dataclass(frozen=True)
class LengthWeights:
    by_name: dict[str, LengthWeight]  # as `caseless` spells the names
    kind: str  # the words after the unit of weight, such as `C` or `dry weight`

    def of(self, taxon: Taxon) -> LengthWeight | None:
        """The taxon's own row, or else that of the nearest group above it."""
        groups_upwards = reversed(taxon.path.split(">"))
        for name in (taxon.name, *groups_upwards):
            if caseless(name) in self.by_name:
                return self.by_name[caseless(name)]
        return None


def read_length_weights(path: Path) -> LengthWeights:
    table = open_table(path, _is_header, NEEDS)
    name_column = next(name for name in NAMES if name in table.headings)
    factor_column = _factor_column(path, table)
    for column in ("b", "length_unit", "weight_unit"):
        if column not in table.headings:
            raise InputError(f"{path} has no column {column}; it needs {NEEDS}")
    rows = [row for row in table.rows if _has_coefficients(row, factor_column)]
    if not rows:
        raise InputError(f"{path} has no row with coefficients")
    marks = _decimal_marks(rows, factor_column, table.decimal_point)
    by_name = {}
    for row in rows:
        name = row.cells.get(name_column, "")
        if not name:
            raise InputError(f"{row.where}: it names no taxon")
        if caseless(name) in by_name:
            raise InputError(f"{row.where}: {name} is listed twice; keep one row")
        by_name[caseless(name)] = _length_weight(row, factor_column, marks)
    return LengthWeights(by_name, _kind_of_weight(path, rows))


def _is_header(names: set[str]) -> bool:
    return len(names) > 1 and not names.isdisjoint(NAMES)


def _factor_column(path: Path, table: Spreadsheet) -> str:
    present = [name for name in FACTORS if name in table.headings]
    if len(present) > 1:
        raise InputError(f"{path} has both {present[0]} and {present[1]}; keep one")
    if present:
        return present[0]
    if any(name in table.headings for name in VAGUE_FACTORS):
        raise InputError(f"{path}: 'log a' does not say which logarithm; call the column ln_a or log10_a")
    raise InputError(f"{path} has no column a; it needs {NEEDS}")


def _has_coefficients(row: SpreadsheetRow, factor_column: str) -> bool:
    """A row without any is a group's heading, or a taxon whose coefficients are not known."""
    return any(row.cells.get(column, "") not in MISSING for column in (factor_column, "b"))


def _decimal_marks(rows: list[SpreadsheetRow], factor_column: str, decimal_point: bool) -> set[str]:
    """An exponent is never in the thousands, so the mark in a `b` of 2,837 is the decimal one."""
    factors = [numerals.plain(row.cells.get(factor_column, "")) for row in rows]
    exponents = [numerals.plain(row.cells.get("b", "")) for row in rows]
    marks = numerals.decimal_marks(factors)
    marks |= {mark for text in exponents for mark in ".," if mark in text}
    if not marks and decimal_point:
        return {"."}
    return marks


def _length_weight(row: SpreadsheetRow, factor_column: str, marks: set[str]) -> LengthWeight:
    b = _number(row, "b", marks)
    if not 0 < b <= MAX_EXPONENT:
        raise InputError(f"{row.where}: b must lie between 0 and {MAX_EXPONENT}, not {b:g}")
    a = _factor(row, factor_column, marks)
    micrometres = _look_up(row, "length_unit", row.cells.get("length_unit", ""), MICROMETRES)
    weight_unit, _ = _weight_unit(row)
    micrograms = _look_up(row, "weight_unit", weight_unit, MICROGRAMS)
    measure = column_name(row.cells.get("measure", "")) or "length"
    if measure not in MEASURES:
        raise InputError(f"{row.where}: measure must be one of {', '.join(MEASURES)}, not {measure}")
    return LengthWeight(a * micrograms / micrometres**b, b, MEASURES[measure])


def _factor(row: SpreadsheetRow, column: str, marks: set[str]) -> float:
    value = _number(row, column, marks)
    if column == "a":
        if value <= 0:
            raise InputError(f"{row.where}: a must be above 0; call a logarithm's column ln_a or log10_a")
        return value
    if abs(value) > MAX_LOGARITHM:
        raise InputError(f"{row.where}: {column} is {value:g}, which is too large for a logarithm")
    return 10**value if column.startswith("log10") else math.exp(value)


def _number(row: SpreadsheetRow, column: str, marks: set[str]) -> float:
    text = numerals.plain(row.cells.get(column, ""))
    grouped = numerals.GROUPED.fullmatch(text)
    if column == "a" and grouped and {grouped[1]} != marks:
        raise InputError(
            f"{row.where}: a is {text}, whose '{grouped[1]}' may mark thousands or decimals; "
            "write it without separators, or with a fourth decimal"
        )
    value = numerals.number(text)
    if not math.isfinite(value):
        raise InputError(f"{row.where}: {column} must be a number, not '{text}'")
    return value


def _look_up(row: SpreadsheetRow, column: str, unit: str, units: Mapping[str, float]) -> float:
    if column_name(unit) not in units:
        raise InputError(f"{row.where}: {column} must be one of {', '.join(units)}, not '{unit}'")
    return units[column_name(unit)]


def _weight_unit(row: SpreadsheetRow) -> tuple[str, str]:
    """The unit, and the words after it that say what was weighed."""
    unit, _, kind = row.cells.get("weight_unit", "").partition(" ")
    return unit, kind


def _kind_of_weight(path: Path, rows: list[SpreadsheetRow]) -> str:
    """Carbon, dry weight and wet weight must not be added up."""
    kinds = {}
    for row in rows:
        _, kind = _weight_unit(row)
        kinds[column_name(kind)] = kind
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise InputError(
            f"{path} has two kinds of weight, '{first}' and '{second}', which cannot be added up; "
            "write the same words after every weight_unit"
        )
    [kind] = kinds.values()
    return kind
