"""Bytes as text. charset-normalizer chooses the encoding."""

import io
from functools import cache
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from plankexp._utils.files import read_small
from plankexp._utils.progress import console
from plankexp.errors import InputError

UNICODE = ("ascii", "utf_8", "utf_16")
# A table has few words to judge by. With a free choice, half of all short Western tables are misread.
OLD_ENCODINGS = {"cp1252": "Western European (Windows-1252)", "cp932": "Japanese (Shift-JIS)"}
MAX_MESS = 0.21  # the library gives 0.2 to rare kanji, as in 琵琶湖, and by default stops at that
ADVICE = "save it as 'CSV UTF-8' or as a workbook"


def best_reading(content: bytes) -> CharsetMatch | None:
    """The `str` of the result is the text. None if the bytes make no sense in any of our encodings."""
    encodings = [*UNICODE, *OLD_ENCODINGS]
    return from_bytes(content, cp_isolation=encodings, threshold=MAX_MESS, language_threshold=0).best()


def read_text(path: Path) -> str:
    return text_of(path, read_small(path))


def text_of(path: Path, content: bytes) -> str:
    """A file's `content`, with `\\n` at the end of each line."""
    reading = best_reading(content)
    if reading is None:
        raise InputError(f"cannot read {path} as text; {ADVICE}")
    if reading.encoding in OLD_ENCODINGS:
        encoding = OLD_ENCODINGS[reading.encoding]
        _say_once(f"{path} is read as {encoding}. If its letters look wrong, {ADVICE}.")
    return io.StringIO(str(reading), newline=None).read()


@cache
def _say_once(message: str) -> None:
    console.print(message)
