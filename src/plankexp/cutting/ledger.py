"""What `prepare` has already written, so that a second run never undoes the user's corrections."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from plankexp.data.images import Image, write_image

FILE = "prepared.jsonl"
INDIVIDUALS, DOUBTFUL, DISTRACTORS, BACKGROUNDS = KINDS = (
    "individuals",
    "doubtful",
    "distractors",
    "backgrounds",
)


class Ledger:
    """A source stays done when its file is repainted, moved or deleted.

    Work comes in rounds, each with a network of its own. A round that was stopped is begun again with the
    same sources and examples, so it ends as it would have; only what it had saved is not saved again.
    """

    def __init__(self, root: Path) -> None:
        self.root, self.path = root, root / FILE
        self.done: set[str] = set()
        self.doubts: dict[str, str] = {}
        self._taken: set[str] = set()
        self._saved: set[str] = set()
        self.unfinished: dict[str, tuple[list[str], set[str]]] = {}  # by round: its examples and sources
        for line in self.path.read_text("ascii").split("\n") if self.path.exists() else []:
            if line.endswith('"}'):  # a kill may cut one short
                self._note(json.loads(line))

    def begin(self, name: str, examples: Sequence[Path] = ()) -> list[Path]:
        """Returns the files to learn from: `examples`, or those that the stopped round had."""
        if name not in self.unfinished:
            self._record(
                {"examples": [one.relative_to(self.root).as_posix() for one in examples], "began": name}
            )
        return [self.root / one for one in self.unfinished[name][0] if (self.root / one).exists()]

    def finish(self, name: str) -> None:
        if name in self.unfinished:
            self._record({"finished": name})

    def has_saved(self, source: str) -> bool:
        return source in self._saved

    def save(
        self, source: str, kind: str, name: PurePosixPath, pixels: Image | None, doubt: str = ""
    ) -> None:
        """`source` is a hash, and `name` has no suffix. Without `pixels`, the source is only ticked off."""
        if self.has_saved(source):
            return
        unique = f"{name}_{source}.png" if f"{name}.png".casefold() in self._taken else f"{name}.png"
        if pixels is not None and not (self.root / kind / unique).exists():
            write_image(self.root / kind / unique, pixels)
        self._record({"source": source, "file": f"{kind}/{unique}", "doubt": doubt})

    def _record(self, entry: dict[str, Any]) -> None:
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))
        self._note(entry)

    def _note(self, entry: dict[str, Any]) -> None:
        if "began" in entry:
            self.unfinished[entry["began"]] = entry["examples"], set()
        elif "finished" in entry:
            self.done |= self.unfinished.pop(entry["finished"])[1]
        else:
            kind, _, name = entry["file"].partition("/")
            stopped = self.unfinished.get(BACKGROUNDS if kind == BACKGROUNDS else INDIVIDUALS)
            (stopped[1] if stopped else self.done).add(entry["source"])
            self._saved.add(entry["source"])
            self.doubts[entry["file"]] = entry["doubt"]
            self._taken.add(name.casefold())
