"""The columns of a table of labels, and the numbers in them."""

import math
from collections.abc import Collection, Sequence

from plankexp.data import numerals
from plankexp.data.annotations.readers.collector import Label
from plankexp.data.spreadsheets import Spreadsheet, SpreadsheetRow
from plankexp.data.taxonomy import RANKS
from plankexp.errors import InputError

# In each list, a name that comes first is preferred.
IMAGE = (
    "image", "images", "image_name", "image_file", "image_filename", "image_path", "img", "img_file_name",
    "file", "filename", "file_name", "photo", "photo_name", "picture", "image_id", "photo_id",
)  # fmt: skip
TAXON = (
    "taxon", "taxa", "taxon_name", "scientific_name", "species", "genus", "family", "order", "class",
    "class_name", "category", "label", "group", "name", "type",
)  # fmt: skip
SAMPLED_ROWS = 200  # that tell how a column's numbers are written


def first_of(names: Sequence[str], columns: Collection[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def label_of(row: SpreadsheetRow, columns: Sequence[str]) -> Label:
    """The finest name in a row's `columns`, which are some of `TAXON`, with the ranks that they give."""
    filled = {name: row.cells[name] for name in columns if row.cells.get(name, "") not in ("", "NA")}
    if not filled:
        return Label()
    ranks = [(rank, filled[rank]) for rank in RANKS if rank in filled] if len(columns) > 1 else []
    finest_name = next(iter(filled.values()))
    return Label(finest_name, tuple(ranks))


def is_number(text: str) -> bool:
    return not math.isnan(numerals.number(numerals.plain(text)))


def numbers(
    table: Spreadsheet, rows: Sequence[SpreadsheetRow], column: str, measured: bool = False
) -> list[float | None]:
    """A column's numbers, with None for an empty cell.

    `1.250` is a thousand times larger in some countries than in others, so the other cells or the kind of
    file must settle it. `measured` values that all have three decimals do too, unless other photos' rows
    have whole numbers.
    """
    texts = [numerals.plain(row.cells.get(column, "")) for row in rows]
    decimal_marks = numerals.decimal_marks(texts)
    column_sample = [row.cells.get(column, "") for row in table.rows[:SAMPLED_ROWS]]
    has_whole_numbers = any(text.isdigit() for text in column_sample)
    all_are_ambiguous = all(numerals.GROUPED.fullmatch(text) for text in texts if text)
    if not decimal_marks and table.decimal_point:
        decimal_marks = {"."}
    elif measured and all_are_ambiguous and not has_whole_numbers:
        decimal_marks = {".", ","}
    values: list[float | None] = []
    for row, text in zip(rows, texts):
        where = f"{row.where}: {table.headings[column]} is {text}"
        if grouped := numerals.GROUPED.fullmatch(text):
            if not decimal_marks:
                raise InputError(f"{where}, whose '{grouped[1]}' may mark thousands or decimals; remove it")
            if grouped[1] not in decimal_marks:
                text = text.replace(grouped[1], "")
        value = numerals.number(text)
        if text and not math.isfinite(value):
            raise InputError(f"{where}, which is not a number")
        values.append(value if text else None)
    return values
