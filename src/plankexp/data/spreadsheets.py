"""Tables as people save them: workbooks, or text in any usual encoding, with title rows and empty rows."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from python_calamine import CalamineError, CalamineWorkbook, CellError

from plankexp._utils.files import read_small
from plankexp.data import numerals
from plankexp.data.text import text_of
from plankexp.errors import InputError, first_line

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
HEADER_WITHIN = 100  # lines
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # not the suffix: ImageJ saves text as .xls
MISSING = ("", "NA", "NaN")
DELIMITERS = ",;\t| "
MAX_HEADER_LENGTH = 100_000  # characters; the csv module refuses a much longer cell

IsHeader = Callable[[set[str]], bool]


class SpreadsheetRow(NamedTuple):
    where: str  # the file and line, for messages
    cells: dict[str, str]  # by column name, as `column_name` spells it


class Spreadsheet(NamedTuple):
    rows: list[SpreadsheetRow]
    headings: dict[str, str]  # as the file spells them, by column name
    decimal_point: bool  # whether the kind of file shows that a point marks decimals


def caseless(name: str) -> str:
    """A key for comparing names. It ignores letter case, and whether accents are stored apart as on macOS."""
    return normalize("NFC", name.casefold())


def tidy(text: str) -> str:
    """`text` without zero bytes, and with single spaces between its words only."""
    return " ".join(text.replace("\0", "").split())


def column_name(cell: str) -> str:
    """`Volume (m³)` is volume_m3, and `µm/px` is um_per_px."""
    spelt = cell.casefold().translate({ord("μ"): "u", ord("³"): "3", ord("/"): " per ", ord("%"): " percent"})
    return re.sub(r"[\W_]+", "_", spelt).strip("_")


def read_table(path: Path, is_header: IsHeader, needs: str) -> list[SpreadsheetRow]:
    """The rows below the first line that `is_header` accepts. `needs` describes that line."""
    return open_table(path, is_header, needs).rows


def open_table(path: Path, is_header: IsHeader, needs: str) -> Spreadsheet:
    """As `read_table`, but with the headings and the decimal mark as well as the rows."""
    content = read_small(path)
    if content.startswith(WORKBOOK_STARTS):
        return _workbook_table(path, content, is_header, needs)
    lines = io.StringIO(text_of(path, content)).readlines()
    return _text_table(path, lines, is_header, needs, faults=None)


def has_header(path: Path, is_header: IsHeader) -> bool:
    """Whether a file has a line that `is_header` accepts, even if the rows below it have faults."""
    verdicts = []

    def note_verdict(names: set[str]) -> bool:
        verdicts.append(is_header(names))
        return verdicts[-1]

    with suppress(InputError):
        open_table(path, note_verdict, "")
    return any(verdicts)


def parse_table(
    path: Path, lines: Sequence[str], is_header: IsHeader, needs: str, faults: list[str] | None = None
) -> list[SpreadsheetRow]:
    """As `read_table`, for lines of text. With `faults`, a row that is too long is noted and skipped."""
    return _text_table(path, lines, is_header, needs, faults).rows


def _text_table(
    path: Path, lines: Sequence[str], is_header: IsHeader, needs: str, faults: list[str] | None
) -> Spreadsheet:
    for start, line in enumerate(lines[:HEADER_WITHIN], 1):
        for delimiter in DELIMITERS:
            reader = csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True)
            header = next(reader, [])
            if not is_header({column_name(cell) for cell in header}):
                continue
            # Only R's write.table separates by spaces, and it quotes the names.
            if delimiter == " " and not line.startswith('"'):
                continue
            body = _split_lines(path, lines[start:], start, delimiter, len(header))
            rows = _rows(path, header, body, faults)
            return Spreadsheet(rows, _headings(path, header), decimal_point=delimiter in (",", " "))
    raise InputError(f"{path} needs a header with {needs}")


def _split_lines(
    path: Path, lines: Sequence[str], start: int, delimiter: str, columns: int
) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each of `lines`, which follow line number `start`."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        first = 1 if _has_row_numbers(columns, lines, delimiter) else 0
        for cells in reader:
            yield f"{path}, line {start + reader.line_num}", cells[first:]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}") from error


def _workbook_table(path: Path, content: bytes, is_header: IsHeader, needs: str) -> Spreadsheet:
    tables = {}
    for sheet, lines in _sheets(path, content).items():
        for start, header in enumerate(lines[:HEADER_WITHIN], 1):
            if is_header(set(map(column_name, header))):
                places = (f"{path}, row {number}" for number in range(start + 1, len(lines) + 1))
                tables[sheet] = (header, zip(places, lines[start:]))
                break
    if not tables:
        raise InputError(f"{path} needs a header with {needs}")
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on the sheets {' and '.join(tables)}; keep one")
    [(header, body)] = tables.values()
    return Spreadsheet(_rows(path, header, body, None), _headings(path, header), decimal_point=True)


def _sheets(path: Path, content: bytes) -> dict[str, list[list[str]]]:
    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            lines = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            sheets[name] = [list(map(_cell_text, line)) for line in lines]
    except CalamineError as error:
        raise InputError(f"cannot read {path} as a workbook: {first_line(error)}") from error
    return sheets


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"  # as the spreadsheet shows it: a photo named 7 is not 7.0
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _headings(path: Path, header: Sequence[str]) -> dict[str, str]:
    """A column without a name is called by its place."""
    headings: dict[str, str] = {}
    for place, cell in enumerate(header, 1):
        heading = tidy(cell) if column_name(cell) else f"(column {place})"
        name = column_name(heading)
        if name in headings:
            raise InputError(f"{path} has two columns named {name}")
        headings[name] = heading
    return headings


def _rows(
    path: Path, header: Sequence[str], body: Iterable[tuple[str, list[str]]], faults: list[str] | None
) -> list[SpreadsheetRow]:
    names = list(_headings(path, header))
    header_start = list(map(column_name, header[:2]))
    rows: list[SpreadsheetRow] = []
    for where, line in body:
        cells = list(map(tidy, line))
        repeats_header = list(map(column_name, cells[:2])) == header_start
        if repeats_header and faults is None and _named(cells) != _named(header):
            raise InputError(f"{where}: a second table starts here, with other columns; keep one")
        if any(cells[len(names) :]):
            fault = f"{where}: it has more cells than the header"
            if faults is None:
                raise InputError(fault)
            faults.append(fault)
        elif any(cells) and not repeats_header:
            is_units = not rows and _is_units(cells, names)
            if not is_units:
                rows.append(SpreadsheetRow(where, dict(zip(names, cells))))
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    return rows


def _named(header: Sequence[str]) -> list[str]:
    return [name for name in map(column_name, header) if name]


def _is_units(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a row holds units: it repeats the unit of a column's name, and no cell starts with a digit."""
    spelt = [column_name(cell) for cell in cells]
    repeats = any(unit and name.endswith(f"_{unit}") for unit, name in zip(spelt, header))
    return repeats and not any(cell[:1].isdigit() for cell in spelt)


def _has_row_numbers(columns: int, lines: Sequence[str], delimiter: str) -> bool:
    """R's write.table starts each row with a quoted number, for which the header has no name."""
    filled = [line for line in lines if line.strip()]
    if not all(re.match(r'"\d+"', line) for line in filled):
        return False
    rows = csv.reader(filled, delimiter=delimiter)
    return all(len(cells) == columns + 1 and cells[-1] for cells in rows)


def positive_numbers(
    rows: Sequence[SpreadsheetRow], columns: Sequence[str], decimal_point: bool = True
) -> list[dict[str, float]]:
    """The filled cells of `columns`, as `data.numerals` reads them.

    `1,250` is a thousand times larger in some countries than in others. Other cells must then settle it,
    and `1.250` too unless `decimal_point` says what to expect.
    """
    texts = []
    for row in rows:
        filled = [name for name in columns if row.cells.get(name, "") not in MISSING]
        texts.append({name: _without_unit(row.cells[name], name) for name in filled})
    marks = numerals.decimal_marks(text for cells in texts for text in cells.values())
    if not marks and decimal_point:
        marks = {"."}
    return [
        {name: _positive(text, f"{row.where}: {name}", marks) for name, text in cells.items()}
        for row, cells in zip(rows, texts)
    ]


def _without_unit(text: str, column: str) -> str:
    """The `plain` number in a cell, which may repeat the unit of its column: `2 L` under `volume_l`."""
    match = re.fullmatch(r"(.*[\d¼-¾]) ?([^\W\d]\S*)", text)
    if match and column.endswith(f"_{column_name(normalize('NFKC', match[2]))}"):
        text = match[1]
    return numerals.plain(text)


def _positive(text: str, where: str, decimal_marks: set[str]) -> float:
    match = numerals.GROUPED.fullmatch(text)
    if match and {match[1]} != decimal_marks:
        raise InputError(
            f"{where} is {text}, whose '{match[1]}' may mark thousands or decimals; "
            "write it without separators, or with a fourth decimal"
        )
    value = numerals.number(text)
    if not 0 < value < math.inf:
        raise InputError(f"{where} must be a number above 0, not {text}")
    return value
