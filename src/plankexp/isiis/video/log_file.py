"""One log of the instrument, read as a table of numbers."""

import io
import math
import re
from calendar import monthrange
from collections import Counter
from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from plankexp._utils.files import read_small
from plankexp._utils.typing import Array
from plankexp.data import numerals
from plankexp.data.spreadsheets import (
    HEADER_WITHIN,
    SpreadsheetRow,
    column_name,
    parse_table,
    read_table,
)
from plankexp.errors import InputError

# Our names, and how the file's begin.
COLUMNS = {
    "depth_m": "depth",
    "pressure_dbar": "pressure",
    "temperature_c": "temp",
    "salinity_ppt": "salinity",
    "fluorescence_v": "fluoro",
    "oxygen_ml_per_l": "oxygen",
    "irradiance_ue_per_cm2": "irran?diance",
    "latitude_deg": "lat(itude)?(_dec|_deg|$)",
    "longitude_deg": "lon(g|gitude)?(_dec|_deg|$)",
    "altitude_m": "altitude",
    "pitch_deg": "pitch",
    "roll_deg": "roll$",
    "heading_deg": "heading",
    "speed_m_per_s": "horizontal_vel",
}
MISSING = ("", "na", "n/a", "#n/a", "nan", "nogpsdata", "9999.99")
ENCODINGS = ["utf_8", "utf_16", "latin_1"]  # the last is the instrument's, and holds any garbled byte
MAX_GARBLED = 0.05  # share of the rows
SAMPLED_ROWS = 200  # that tell the decimal mark
DAY = 86_400
# Each unit's value for 1 m/s, by the first two letters of its name.
PER_METRE_A_SECOND = {"mm": 1000, "cm": 100, "km": 3.6, "kn": 3600 / 1852, "kt": 3600 / 1852}
IMPOSSIBLE_SPEED = 20  # m/s


class LogFile(NamedTuple):
    times: Array  # as `Video.start`
    columns: dict[str, Array]  # by our names; what is missing is NaN


def is_empty(log: Path) -> bool:
    """As a logger leaves it that was stopped before its first record: no line has a time and a number."""
    return not re.search(r"\d:\d\d\S*[\s,;|]+\D?\d", _text(log))


def _text(log: Path) -> str:
    matches = from_bytes(read_small(log), cp_isolation=ENCODINGS, threshold=math.inf)
    return str(matches.best())


def read_log(path: Path, notes: list[str]) -> LogFile:
    """A logger garbles a row now and then, or stops in the middle of one. That is added to `notes`."""
    faults: list[str] = []
    if path.suffix.lower() == ".xlsx":
        lines = []
        rows = read_table(path, _is_header, "Time and Depth")
    else:
        lines = io.StringIO(_text(path), newline=None).readlines()
        rows = parse_table(path, lines, _is_header, "Time and Depth", faults)
    header = max((row.cells for row in rows), key=len)
    headings = {name: _find(start, header) for name, start in COLUMNS.items() if _find(start, header)}
    table = _numbers(rows, list(headings.values()), faults)
    if not table or len(faults) > max(1, MAX_GARBLED * len(rows)):
        raise InputError(faults[0])
    if faults:
        notes.append(f"Rows skipped: {len(faults)}, such as {faults[0]}")
    clock, *values = np.array(table).T
    columns = dict(zip(headings, values))
    if "speed_m_per_s" in columns:
        columns["speed_m_per_s"] = _in_m_per_s(columns["speed_m_per_s"], headings["speed_m_per_s"])
    is_after_midnight = np.diff(clock, prepend=clock[0]) < -DAY / 2
    days = np.cumsum(is_after_midnight)
    return LogFile(_date(path, lines) + DAY * days + clock, columns)


def _numbers(rows: Sequence[SpreadsheetRow], headings: Sequence[str], faults: list[str]) -> list[list[float]]:
    """For each row that can be read: the seconds since midnight, and then its values."""
    thousands = _thousands_mark(rows[:SAMPLED_ROWS], headings)
    table = []
    for row in rows:
        try:
            seconds = _seconds(row)
            values = [_number(row, heading, thousands) for heading in headings]
        except InputError as error:
            faults.append(str(error))
        else:
            table.append([seconds, *values])
    return table


def _in_m_per_s(speeds: Array, heading: str) -> Array:
    """The instrument writes mm/s under a heading that says m/s. A few wild values do not decide that."""
    for word in heading.split("_"):
        if word[:2] in PER_METRE_A_SECOND:
            return (speeds / PER_METRE_A_SECOND[word[:2]]).round(4)
    impossible = np.count_nonzero(abs(speeds) > IMPOSSIBLE_SPEED)
    moving = np.count_nonzero(abs(speeds) > 0)
    return (speeds / 1000).round(4) if impossible > MAX_GARBLED * moving else speeds


def _is_header(names: set[str]) -> bool:
    return "time" in names and bool(_find("depth", names))


def _find(start: str, headings: Any) -> str:
    return next((heading for heading in headings if re.match(start, heading)), "")


def _date(path: Path, lines: Sequence[str]) -> float:
    """The instrument writes the month first. Its file's name tells if another program swapped that."""
    named = re.search(r"(20\d\d)(\d\d)(\d\d)\d{4}", path.stem)
    from_name = [tuple(map(int, named.groups()))] if named else []
    stated = _stated_dates(lines)
    in_both = [date for date in stated if date in from_name]
    has_instruments_order = bool(stated) and _exists(stated[0])
    possible = [date for date in stated if _exists(date)]
    if not has_instruments_order and len(set(possible)) > 1:  # such as 24/06/30
        possible = []
    dates = [date for date in in_both + possible + from_name if _exists(date)]
    if dates:
        year, month, day = dates[0]
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    line = ", or a line such as 'Date: 07/23/13' above its header" if lines else ""
    raise InputError(f"{path} needs its date: a name such as ISIIS201307232149{path.suffix}{line}")


def _exists(date: tuple[int, ...]) -> bool:
    year, month, day = date
    return MINYEAR <= year <= MAXYEAR and 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]


def _stated_dates(lines: Sequence[str]) -> list[tuple[int, ...]]:
    """The ways to read the date above the header, as year, month and day. The instrument's comes first."""
    stated = re.search(r"(?im)^\W*date\W+(\d+)\D(\d+)\D(\d+)", "".join(lines[:HEADER_WITHIN]))
    if not stated:
        return []
    first, second, third = map(int, stated.groups())
    if first > 31:
        return [(first, second, third)]
    year = 2000 + third % 100
    year_first = [(2000 + first, second, third)] if third <= 31 else []
    return [(year, first, second), (year, second, first), *year_first]


def _seconds(row: SpreadsheetRow) -> float:
    text = numerals.plain(row.cells.get("time", ""))
    match = re.fullmatch(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d*)?)", text)
    if not match:
        raise InputError(f"{row.where}: the time must be like 21:49:19.58, not '{text}'")
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))


def _thousands_mark(rows: Sequence[SpreadsheetRow], headings: Sequence[str]) -> str | None:
    """The mark that is not the decimal one. It settles `1,809`, a speed in mm/s saved by a spreadsheet."""
    cells = (numerals.plain(row.cells.get(heading, "")) for row in rows for heading in headings)
    clear = (cell for cell in cells if not numerals.GROUPED.fullmatch(cell))
    decimal_marks = Counter(mark for cell in clear for mark in ".," if mark in cell)
    if not decimal_marks:
        return None
    return "," if decimal_marks["."] >= decimal_marks[","] else "."


def _number(row: SpreadsheetRow, heading: str, thousands: str | None) -> float:
    if heading not in row.cells:
        raise InputError(f"{row.where}: it is cut short")
    text = row.cells[heading]
    value, _, unit = text.rpartition(" ")
    if unit[:1].isalpha() and heading.endswith(f"_{column_name(unit)}"):
        text = value
    text = numerals.plain(text.removeprefix("-"))
    if text.replace(" ", "").replace(",", ".").casefold() in MISSING:
        return np.nan
    if thousands and numerals.GROUPED.fullmatch(text):
        text = text.replace(thousands, "")
    number = numerals.number(text)
    if not math.isfinite(number):
        raise InputError(f"{row.where}: {heading} must be a number, not {row.cells[heading]}")
    return -number if row.cells[heading].startswith("-") else number
