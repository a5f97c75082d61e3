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
        self._open: dict[str, Any] = {}  # the line that began an unfinished round
        for line in self.path.read_text("ascii").split("\n") if self.path.exists() else []:
            if line.endswith('"}'):  # a kill may cut one short
                self._note(json.loads(line))

    def begin(self, name: str, examples: Sequence[Path] = ()) -> list[Path]:
        """Returns the files to learn from: `examples`, or those that the stopped round had."""
        if self.unfinished != name:
            self._record(
                {"examples": [one.relative_to(self.root).as_posix() for one in examples], "round": name}
            )
        return [self.root / one for one in self._open["examples"] if (self.root / one).exists()]

    def finish(self, name: str) -> None:
        if self.unfinished == name:
            self._record({"round": ""})

    @property
    def unfinished(self) -> str | None:
        return self._open.get("round")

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
        if "round" in entry:
            self._open = entry if entry["round"] else {}
            self.done |= self._saved
            return
        self._saved.add(entry["source"])
        self.doubts[entry["file"]] = entry["doubt"]
        self._taken.add(entry["file"].partition("/")[2].casefold())
        if not self._open:
            self.done.add(entry["source"])
