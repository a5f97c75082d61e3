"""The file of decisions. It only grows, by a line for each, and a line is on disk before it counts."""

import json
import os
from io import BytesIO
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import Field, TypeAdapter, ValidationError

from plankexp.errors import InputError
from plankexp.review.decisions import Decision, Undo

DECISIONS = "decisions.jsonl"
LOCK = ".decisions.lock"
FORMAT = 1
FORMAT_KEY = "plankexp_decisions"

_STORED_DECISION: TypeAdapter[Decision] = TypeAdapter(Annotated[Decision, Field(discriminator="kind")])


def change_stamp(path: Path) -> str:
    """A text that changes whenever the file does. It is empty if there is no file."""
    if not path.is_file():
        return ""
    status = path.stat()
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"


class DecisionFile:
    """The decisions in a folder of results. Several programs may add to it at once."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / DECISIONS
        self.all: list[Decision] = []  # decision number N is at N - 1
        self._content = bytearray()  # the whole lines that have been read
        self._stamp = ""  # of the file, when it was last read or written
        self._replacements = 0
        self.refresh()

    @property
    def version(self) -> str:
        """It changes whenever `all` does."""
        return f"{self._replacements}-{len(self.all)}"

    def standing(self) -> dict[int, Decision]:
        """The decisions that have not been undone, by their numbers, the oldest first."""
        undone = {one.number for one in self.all if isinstance(one, Undo)}
        numbered = enumerate(self.all, start=1)
        return {number: one for number, one in numbered if number not in undone and not isinstance(one, Undo)}

    def refresh(self) -> None:
        """Read the lines that have been added since the last time."""
        stamp = change_stamp(self.path)
        if stamp == self._stamp:
            return
        content = self.path.read_bytes() if stamp else b""
        if not content.startswith(self._content):  # the user has deleted the file, or put a backup there
            self.all = []
            self._content.clear()
            self._replacements += 1
        for line in BytesIO(content[len(self._content) :]):
            if not line.endswith(b"\n"):  # a kill cut it short, so it was never shown as done
                break
            self._read_line(line)
            self._content += line
        self._stamp = stamp

    def add(self, decision: Decision) -> int:
        """Store the decision, and return its number. If this raises, the file holds what it held before."""
        line = _STORED_DECISION.dump_json(decision) + b"\n"
        _STORED_DECISION.validate_json(line)  # one line that cannot be read would block all the others
        with FileLock(self.path.with_name(LOCK)):
            self.refresh()
            if isinstance(decision, Undo) and not 0 < decision.number <= len(self.all):
                raise InputError("there is no such decision to undo")
            if not self._content:
                line = json.dumps({FORMAT_KEY: FORMAT}).encode() + b"\n" + line
            self._append(line)
            self._content += line
            self._stamp = change_stamp(self.path)
            self.all.append(decision)
        return len(self.all)

    def _append(self, line: bytes) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.truncate(len(self._content))
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
            except OSError as error:
                file.truncate(len(self._content))
                error.filename = str(self.path)
                raise

    def _read_line(self, line: bytes) -> None:
        if not self._content:
            self._check_format(line)
        elif line.strip():
            try:
                self.all.append(_STORED_DECISION.validate_json(line))
            except ValidationError as error:
                message = (
                    f"{self.path}: decision {len(self.all) + 1} is damaged; restore the file from a copy"
                )
                raise InputError(message) from error

    def _check_format(self, line: bytes) -> None:
        try:
            stored_format = json.loads(line)[FORMAT_KEY]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a file of decisions; rename it") from error
        if stored_format != FORMAT:
            raise InputError(f"{self.path} is from a later release of plankexp; upgrade to open it")
