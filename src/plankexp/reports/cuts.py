"""The contact sheet of a prepared dataset, drawn from its files as they now are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from plankexp.data.crops import read_masked
from plankexp.data.images import resize
from plankexp.progress import track
from plankexp.reports.html import Figure, write_report
from plankexp.reports.pictures import thumbnail

SHEET = "cuts.html"
PAGE, SIDE = 1500, 176  # pictures on a page, and pixels along each


class Entry(NamedTuple):
    folder: str
    figure: Figure
    doubt: str


def write_contact_sheet(
    root: Path, files: Sequence[Path], doubts: Mapping[str, str], failures: Sequence[str]
) -> None:
    pages = [f"cuts-{page + 1}.html" if page else SHEET for page in range(max(1, -(-len(files) // PAGE)))]
    for number, page in enumerate(pages):
        entries = []
        for path in track(files[number * PAGE : (number + 1) * PAGE], "Drawing the contact sheet"):
            (pixels, mask), relative = read_masked(path), path.relative_to(root)
            side = SIDE if mask is not None else 3 * SIDE
            picture = (
                resize(pixels, side / max(pixels.shape)) if mask is None else thumbnail(pixels, mask, side)
            )
            doubt = doubts.get(relative.as_posix(), "")
            entries.append(Entry(relative.parent.as_posix(), Figure.of(picture, path.name), doubt))
        folders: dict[str, list[Entry]] = {}
        for entry in entries:
            folders.setdefault(entry.folder, []).append(entry)
        write_report(root / page, "cuts.html", folders=folders, pages=pages, page=page, failures=failures)
    for stale in root.glob("cuts-[0-9]*.html"):
        if stale.name not in pages:
            stale.unlink()
