"""What `prepare` has already written, so that a second run never undoes the user's corrections."""

import json
from pathlib import Path, PurePosixPath

from plankexp.data.images import Image, write_image

FILE = "prepared.jsonl"
INDIVIDUALS, DOUBTFUL, DISTRACTORS, BACKGROUNDS = KINDS = (
    "individuals",
    "doubtful",
    "distractors",
    "backgrounds",
)


class Ledger:
    """A source stays done when its file is repainted, moved or deleted."""

    def __init__(self, root: Path) -> None:
        self.root, self.path = root, root / FILE
        lines = self.path.read_text("ascii").split("\n") if self.path.exists() else []
        entries = [json.loads(line) for line in lines if line.endswith('"}')]  # a kill may cut one short
        self.done = {entry["source"] for entry in entries}
        self.doubts = {entry["file"]: entry["doubt"] for entry in entries}
        self._taken = {PurePosixPath(file).as_posix().partition("/")[2].casefold() for file in self.doubts}

    def save(
        self, source: str, kind: str, name: PurePosixPath, pixels: Image | None, doubt: str = ""
    ) -> None:
        """`source` is a hash, and `name` has no suffix. Without `pixels`, the source is only ticked off."""
        unique = f"{name}_{source}.png" if f"{name}.png".casefold() in self._taken else f"{name}.png"
        if pixels is not None and not (self.root / kind / unique).exists():
            write_image(self.root / kind / unique, pixels)
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps({"source": source, "file": f"{kind}/{unique}", "doubt": doubt}))
        self.done.add(source)
        self.doubts[f"{kind}/{unique}"] = doubt
        self._taken.add(unique.casefold())
