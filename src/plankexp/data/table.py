"""Tables as spreadsheets save them: any usual separator and letter case, title rows and empty rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from plankexp.errors import InputError
from plankexp.files import read_small

HEADER_WITHIN = 100  # lines


class Row(NamedTuple):
    where: str  # the file and line, for messages
    cells: dict[str, str]  # by column name, as `column_name` spells it


def folded(name: str) -> str:
    """The same in any letter case, and whether or not accents are stored apart, as macOS does."""
    return normalize("NFC", name.casefold())


def tidy(text: str) -> str:
    return " ".join(text.replace("\0", "").split())


def column_name(cell: str) -> str:
    """`Volume (m³)` is volume_m3, and `µm/px` is um_per_px."""
    spelt = cell.casefold().translate({ord("μ"): "u", ord("³"): "3", ord("/"): " per ", ord("%"): " percent"})
    return re.sub(r"[\W_]+", "_", spelt).strip("_")


def read_table(path: Path, is_header: Callable[[set[str]], bool], needs: str) -> list[Row]:
    """The rows below the first line that `is_header` accepts. `needs` describes that line."""
    try:
        lines = io.StringIO(read_small(path).decode("utf-8-sig"), newline=None).readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"cannot read {path} as UTF-8 text; save it as 'CSV UTF-8'") from error
    return parse_table(path, lines, is_header, needs)


def parse_table(
    path: Path,
    lines: Sequence[str],
    is_header: Callable[[set[str]], bool],
    needs: str,
    faults: list[str] | None = None,
) -> list[Row]:
    """With `faults`, a row that is too long is noted there and skipped."""
    for start, line in enumerate(lines[:HEADER_WITHIN], 1):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            header = list(map(column_name, cells))
            # Only R's write.table separates by spaces, and it quotes the names.
            if is_header(set(header)) and (delimiter != " " or line.startswith('"')):
                return _rows(path, header, lines[start:], start, delimiter, faults)
    raise InputError(f"{path} needs a header with {needs}")


def _rows(
    path: Path,
    header: Sequence[str],
    lines: Sequence[str],
    start: int,
    delimiter: str,
    faults: list[str] | None,
) -> list[Row]:
    for name in header:
        if name and header.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    try:
        numbered = _has_row_numbers(len(header), lines, delimiter)
        for cells in reader:
            where, cells = (
                f"{path}, line {start + reader.line_num}",
                list(map(tidy, cells)),
            )
            del cells[:numbered]
            if any(cells[len(header) :]):
                fault = f"{where}: it has more cells than the header"
                if faults is None:
                    raise InputError(fault)
                faults.append(fault)
            elif (
                any(cells)
                and list(map(column_name, cells[:2])) != header[:2]
                and not _is_units(cells, header, rows)
            ):
                rows.append(Row(where, dict(zip(header, cells))))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}") from error
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    return rows


def _is_units(cells: Sequence[str], header: Sequence[str], before: Sequence[Row]) -> bool:
    """A row below the header that repeats a unit from a column's name, and has no digit to lose."""
    spelt = [column_name(cell) for cell in cells]
    repeats = any(unit and name.endswith(f"_{unit}") for unit, name in zip(spelt, header))
    return not before and repeats and not any(cell[:1].isdigit() for cell in spelt)


def _has_row_numbers(columns: int, lines: Sequence[str], delimiter: str) -> bool:
    """R's write.table starts each row with a quoted number, for which the header has no name."""
    filled = [line for line in lines if line.strip()]
    return all(re.match(r'"\d+"', line) for line in filled) and all(
        len(cells) == columns + 1 and cells[-1] for cells in csv.reader(filled, delimiter=delimiter)
    )


def positive_numbers(rows: Sequence[Row], columns: Sequence[str]) -> list[dict[str, float]]:
    """The filled cells of `columns`, as `0.5`, `0,5`, `1/2` or `50 %`.

    `1,250` is a thousand times larger in some countries than in others. Other cells must then settle it.
    """
    texts = [
        {
            name: _bare(text, name)
            for name in columns
            if (text := row.cells.get(name, "")) not in ("", "NA", "NaN")
        }
        for row in rows
    ]
    grouped = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
    clear = [text for row in texts for text in row.values() if not grouped.fullmatch(text)]
    marks = {mark for text in clear for mark in ".," if mark in text} or {"."}
    numbers = []
    for row, cells in zip(rows, texts):
        for name, text in cells.items():
            if (match := grouped.fullmatch(text)) and {match[1]} != marks:
                raise InputError(
                    f"{row.where}: {name} is {text}, whose '{match[1]}' may mark thousands or decimals; "
                    "write it without separators, or with a fourth decimal"
                )
        numbers.append({name: _positive(text, f"{row.where}: {name}") for name, text in cells.items()})
    return numbers


def _bare(text: str, column: str) -> str:
    """Without the column's own unit, and without thousands marks that a decimal mark shows to be such."""
    text = normalize("NFKC", text)  # full-width digits
    if (match := re.fullmatch(r"([\d.,' ]*\d) ?([^\W\d]\S*)", text)) and column.endswith(
        f"_{column_name(match[2])}"
    ):
        text = match[1]
    match = re.fullmatch(r"[1-9]\d{0,2}([.,'\u2019])\d{3}(\1\d{3})*(?!\1)[.,]\d+", text)
    return text.replace(match[1], "") if match else text


def _positive(text: str, where: str) -> float:
    top, _, bottom = text.replace(",", ".").replace("%", "/100").replace(" ", "").partition("/")
    try:
        value = float(top) / float(bottom or 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(f"{where} must be a number above 0, not {text}")
    return value
