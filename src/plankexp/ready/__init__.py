"""The ready model, which lies in the package. docs/general.md describes it."""

from pathlib import Path

GENERAL = "general"
GENERAL_FILE = Path(__file__).with_name("general.safetensors")


def model_file(model: Path | str) -> Path:
    """The file that a user means by `model`: a path, or `general` if no file has that name."""
    path = Path(model)
    if str(model) == GENERAL and not path.is_file():
        return GENERAL_FILE
    return path
