"""The ready model, which lies in the package. docs/general.md describes it."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

GENERAL = "general"
GENERAL_FILE = Path(__file__).with_name("general.safetensors")


def model_file(model: Path | str) -> Path:
    """The file that a user means by `model`: a path, or `general` if no file has that name."""
    path = Path(model).expanduser()
    if str(model) == GENERAL and not path.is_file():
        return GENERAL_FILE
    return path


def ready_description() -> dict[str, Any]:
    """The ready model's card, read without torch."""
    with safe_open(GENERAL_FILE, framework="np") as file:
        return json.loads(file.metadata()["plankexp"])
