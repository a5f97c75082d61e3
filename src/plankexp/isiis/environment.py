"""The instrument's log of depth, temperature and so on, and the casts that its depth tells."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plankexp.data.table import HEADER_WITHIN, Row, parse_table
from plankexp.errors import InputError

# Our names, and how the file's begin. Its speed is in mm/s, although the heading says m/s.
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
NEAREST_WITHIN = 5  # seconds
DAY = 86_400

Array = NDArray[Any]
Record = dict[str, float | None]


@dataclass
class Environment:
    times: Array  # as `Video.start`, in order
    columns: dict[str, Array]

    def at(self, time: float | None) -> Record:
        """The nearest record, with None for whatever is not known."""
        after = int(np.searchsorted(self.times, time or 0))
        nearby = range(max(after - 1, 0), min(after + 1, len(self.times)))
        row = min(nearby, key=lambda row: abs(self.times[row] - (time or 0)))
        if time is None or abs(self.times[row] - time) > NEAREST_WITHIN:
            return dict.fromkeys(self.columns)
        return {name: None if np.isnan(all[row]) else all[row].item() for name, all in self.columns.items()}


def find_environment(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else []
    return sorted(path for path in files if re.fullmatch(r"isiis\d{12}\.txt", path.name.lower()))


def read_environment(paths: Sequence[Path], start: float) -> Environment:
    """Casts count from 1 at the time `start`."""
    files = [_read(path) for path in paths]
    times = np.concatenate([times for times, _ in files])
    order = np.argsort(times, kind="stable")
    columns = {
        name: np.concatenate([found.get(name, np.full(len(own), np.nan)) for own, found in files])[order]
        for name in COLUMNS
        if any(name in found for _, found in files)
    }
    columns["depth_m"] = _smooth(columns["depth_m"]).round(2)
    if "speed_m_per_s" in columns and (columns["speed_m_per_s"] > 20).any():  # no tow is that fast
        columns["speed_m_per_s"] = (columns["speed_m_per_s"] / 1000).round(4)
    casts = _casts(columns["depth_m"])
    first = casts[min(int(np.searchsorted(times[order], start)), len(casts) - 1)]
    return Environment(times[order], {"cast": (casts - first + 1).clip(min=1), **columns})


def _read(path: Path) -> tuple[Array, dict[str, Array]]:
    # Nothing outside ASCII is needed, so a file that was saved again as UTF-8 reads the same.
    lines = path.read_text(encoding="ascii", errors="ignore").splitlines(keepends=True)
    rows = parse_table(
        path, lines, lambda names: "time" in names and _find("depth", names) != "", "Time and Depth"
    )
    if len(rows) > 1 and len(rows[-1].cells) < len(rows[0].cells):  # the log stopped in the middle of a row
        rows.pop()
    clock = np.array([_seconds(row) for row in rows])
    midnights = np.cumsum(np.diff(clock, prepend=clock[0]) < -DAY / 2)
    headings = {name: heading for name, start in COLUMNS.items() if (heading := _find(start, rows[0].cells))}
    columns = {name: np.array([_number(row, heading) for row in rows]) for name, heading in headings.items()}
    return _date(path, lines) + clock + DAY * midnights, columns


def _find(start: str, headings: Any) -> str:
    return next((heading for heading in headings if re.match(start, heading)), "")


def _date(path: Path, lines: Sequence[str]) -> float:
    """The instrument writes the month first. Its file's name tells if another program swapped that."""
    stated = re.search(r"(?im)^\W*date\W+(\d+)\D(\d+)\D(\d+)", "".join(lines[:HEADER_WITHIN]))
    named = re.search(r"(20\d\d)(\d\d)(\d\d)\d{4}", path.stem)
    dates = [tuple(map(int, named.groups()))] if named else []
    if stated:
        first, second, third = map(int, stated.groups())
        year = 2000 + third % 100
        readings = [(first, second, third)] if first > 31 else [(year, first, second), (year, second, first)]
        dates = [one for one in readings if one in dates] + readings + dates
    for year, month, day in dates:
        with suppress(ValueError):
            return datetime(year, month, day, tzinfo=UTC).timestamp()
    raise InputError(f"{path} needs a line such as 'Date: 07/23/13' above its header")


def _seconds(row: Row) -> float:
    match = re.fullmatch(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d*)?)", text := row.cells.get("time", ""))
    if not match:
        raise InputError(f"{row.where}: the time must be like 21:49:19.58, not '{text}'")
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))


def _number(row: Row, heading: str) -> float:
    text = row.cells.get(heading, "").replace(",", ".").replace(" ", "")
    with suppress(ValueError):
        if not np.isinf(value := np.nan if text.casefold() in MISSING else float(text)):
            return value
    raise InputError(f"{row.where}: {heading} must be a number, not {row.cells[heading]}")


def _smooth(depths: Array) -> Array:
    """Four passes of a 21-point triangular mean, over the values that are there."""
    weights = 11.0 - abs(np.arange(-10, 11))
    for _ in range(4):
        sums, totals = (
            np.convolve(one, weights)[10:-10] for one in (np.nan_to_num(depths), ~np.isnan(depths))
        )
        depths = np.where(np.isnan(depths), np.nan, sums / totals.clip(min=1))
    return depths


def _casts(depths: Array) -> Array:
    """A new one begins at each turn of the undulation."""
    from scipy.signal import find_peaks  # it takes most of a second

    rows, turns = np.flatnonzero(~np.isnan(depths)), np.zeros(len(depths), int)
    for sign in (1, -1):
        turns[rows[find_peaks(sign * depths[rows], width=100, distance=1000)[0]]] = 1
    return turns.cumsum()
