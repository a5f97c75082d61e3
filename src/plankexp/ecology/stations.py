"""When, where and how deep each sample was taken, from a sample table, under EcoTaxa's names."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from itertools import chain

from plankexp.data import numerals
from plankexp.data.spreadsheets import MISSING, Spreadsheet, SpreadsheetRow
from plankexp.errors import InputError

Station = dict[str, str | float]

# The headings that are understood, without any `object_` or `sample_` before them.
HEADINGS = {
    "date": "date|sampling_date|collection_date|date_?time|date_utc",
    "time": "time|sampling_time|time_utc",
    "lat": "(lat|latitude)(_n|_deg|_dd)?",
    "lon": "(lon|long|longitude)(_e|_deg|_dd)?",
    "depth": "depth(_m)?",
    "depth_min": "(depth_min|min_depth)(_m)?",
    "depth_max": "(depth_max|max_depth)(_m)?",
    "place": "station|station_?id|site|place|location|lake",
}
DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
YEAR_FIRST = ("%y-%m-%d",)
ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
CLEAR_DATES = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y")
TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%Hh%M")
DEPTHS = ("depth", "depth_min", "depth_max")

_RANGE_DASH = re.compile(r"(?<=\d) ?[-\u2013~] ?")
# Degrees, then perhaps minutes and seconds.
_ANGLE = re.compile(r"([\d.]+) ?° ?(?:([\d.]+) ?['\u2019\u2032] ?(?:([\d.]+) ?(?:\"|''|\u2032\u2032)?)?)?")


def station_columns(table: Spreadsheet) -> dict[str, str]:
    """For each role in `HEADINGS` that the table has, return the name of its first column."""
    columns: dict[str, str] = {}
    for name in table.headings:
        for role, pattern in HEADINGS.items():
            if re.fullmatch(f"(object_|sample_)?({pattern})", name):
                columns.setdefault(role, name)
    return columns


def read_stations(table: Spreadsheet) -> list[Station]:
    """Return a station for each row of the table."""
    columns = station_columns(table)
    rows = [_cells_by_role(row, columns) for row in table.rows]
    date_formats = _date_formats([row.cells["date"] for row in rows if "date" in row.cells])
    return [_when(row, date_formats) | _where(row) | _how_deep(row, table.decimal_point) for row in rows]


def _cells_by_role(row: SpreadsheetRow, columns: dict[str, str]) -> SpreadsheetRow:
    """The row with only its filled cells, under the names of their roles."""
    cells = {role: row.cells.get(name, "") for role, name in columns.items()}
    filled = {role: text for role, text in cells.items() if text not in MISSING}
    return SpreadsheetRow(row.where, filled)


def _when(row: SpreadsheetRow, date_formats: Sequence[str]) -> Station:
    station: Station = {}
    day, clock = _day_and_clock(row.cells.get("date", ""))
    if "date" in row.cells:
        readings = _readings(day, date_formats)
        if len(readings) != 1:
            fault = "can be read in more than one order" if readings else "is not understood"
            raise InputError(f"{row.where}: the date {row.cells['date']} {fault}; write it as 2024-06-30")
        station["object_date"] = readings.pop().strftime("%Y%m%d")
    clock = row.cells.get("time", clock)
    if clock:
        station["object_time"] = _time(clock, row.where).strftime("%H%M%S")
    return station


def _day_and_clock(text: str) -> tuple[str, str]:
    """Split a cell into its date and its time of day, which may be empty. A time zone is turned into UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            moment = moment.astimezone(UTC)
        clock = moment.time().isoformat() if ":" in text else ""
        return moment.date().isoformat(), clock
    if match := re.fullmatch(r"(?P<day>.*?),? (?P<clock>\d\d?:.*)", text):
        return match["day"], match["clock"]
    return text, ""


def _date_formats(texts: Sequence[str]) -> tuple[str, ...]:
    """One date such as 30/06/2024 shows that its whole column has the day first."""
    days = [_day_and_clock(text)[0] for text in texts]
    unclear = [day for day in days if any(_readings(day, order) for order in ORDERS)]
    fitting = [order for order in ORDERS if all(_readings(day, order) for day in unclear)]
    return tuple(chain(CLEAR_DATES, *(fitting or ORDERS)))


def _readings(text: str, formats: Sequence[str]) -> set[date]:
    """Return every date that the text could mean."""
    spelt = re.sub(r"[-./, 年月日]+", "-", text).strip("-")
    readings = set()
    for pattern in formats:
        if pattern in MONTH_FIRST and "." in text:  # no country writes the month first with points
            continue
        with suppress(ValueError):
            readings.add(datetime.strptime(spelt, pattern).date())
    return readings


def _time(text: str, where: str) -> time:
    if re.fullmatch(r"\d{4}(\d\d)?", text):  # 1430 or 143000
        text = ":".join(re.findall("..", text))
    for pattern in TIMES:
        with suppress(ValueError):
            return datetime.strptime(text, pattern).time()
    raise InputError(f"{where}: the time {text} is not understood; write it as 14:30")


def _where(row: SpreadsheetRow) -> Station:
    station: Station = {}
    for role, sides, limit in (("lat", "NS", 90), ("lon", "EW", 180)):
        if role in row.cells:
            degrees = _degrees(row.cells[role], sides)
            if math.isnan(degrees) or abs(degrees) > limit:
                raise InputError(
                    f"{row.where}: {role} must be from -{limit} to {limit}, not {row.cells[role]}"
                )
            station[f"object_{role}"] = round(degrees, 7)
    if "place" in row.cells:
        station["sample_stationid"] = row.cells["place"]
    return station


def _degrees(text: str, sides: str) -> float:
    """Read `-43.68`, `43,68 S` or `43°41'S`, or return NaN. `sides` is "NS" or "EW"."""
    negative_side = sides[1]
    text = numerals.plain(text.replace("º", "°"))
    text = text.upper().replace(",", ".")
    sign = -1 if text.startswith("-") or negative_side in text else 1
    text = text.lstrip("+-").strip(f"{sides} ")
    if match := _ANGLE.fullmatch(text):
        degrees, minutes, seconds = map(numerals.number, match.groups("0"))
        return sign * (degrees + minutes / 60 + seconds / 3600)
    return sign * numerals.number(text)


def _how_deep(row: SpreadsheetRow, decimal_point: bool) -> Station:
    """A depth is in metres. One cell may hold a range, such as `0-50`."""
    roles = [role for role in DEPTHS if role in row.cells]
    depths = []
    for role in roles:
        for text in _RANGE_DASH.split(row.cells[role].removesuffix("m")):
            depths.append(_depth(numerals.plain(text), decimal_point, f"{row.where}: {role}"))
    if not depths:
        return {}
    if roles in (["depth_min"], ["depth_max"]):  # the other limit is not known
        return {f"object_{roles[0]}": depths[0]}
    return {"object_depth_min": min(depths), "object_depth_max": max(depths)}


def _depth(text: str, decimal_point: bool, where: str) -> float:
    has_known_mark = decimal_point and "." in text
    if numerals.GROUPED.fullmatch(text) and not has_known_mark:
        raise InputError(f"{where} is {text}, whose mark may be for thousands or for decimals")
    depth = numerals.number(text)
    if not 0 <= depth < math.inf:
        raise InputError(f"{where} must be metres below the surface, not {text}")
    return depth
