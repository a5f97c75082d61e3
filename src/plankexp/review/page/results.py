"""What a review has left in the folder, and the commands that go on from there."""

import re
import shlex
from pathlib import Path

from plankexp._utils.files import printable
from plankexp.data.layout import REVIEWED_CROPS
from plankexp.review.job import Job
from plankexp.review.page.shown import Json
from plankexp.review.publishing import OUTPUTS


def offered_files(folder: Path) -> list[str]:
    """The names of the only files that the server hands out. A link could lead out of the folder."""
    return [name for name in OUTPUTS if (folder / name).is_file() and not (folder / name).is_symlink()]


def shown_results(job: Job) -> Json:
    return {
        "folder": printable(str(job.folder.resolve())),
        "files": offered_files(job.folder),
        "ecotaxa": job.options.get("ecotaxa", False),
        "crops": REVIEWED_CROPS if (job.folder / REVIEWED_CROPS).is_dir() else None,
        "commands": _next_commands(job) if job.before_learning else [],
    }


def _next_commands(job: Job) -> list[Json]:
    """Their paths start from the folder in which `review` was started."""
    model = str(job.folder / Path(job.model_source).name)
    counting = ["plankexp", "predict", model, "more-scans", "--out", "more-found"]
    start = [f"data.root={_hydra_value(job.folder)}", f"init={_hydra_value(model)}"]
    training = ["plankexp", "train", *start, "out=runs/reviewed"]
    return [
        {"purpose": "To count other photos with the model that has learnt:", "command": _line(counting)},
        {
            "purpose": "To improve its outlines too, train on this folder.",
            "command": _line(training),
        },
    ]


def _hydra_value(path: Path | str) -> str:
    """As a value for Hydra, to which spaces, commas and the like mean something."""
    text = Path(path).as_posix()
    if re.fullmatch(r"[\w./-]+", text, re.ASCII):
        return text
    return "'" + text.replace("'", "\\'").replace("${", "\\${") + "'"


def _line(words: list[str]) -> str:
    return printable(shlex.join(words))
