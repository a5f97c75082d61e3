"""The error that users see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A fault the user can mend. Commands print its message as one line and exit non-zero."""


@contextmanager
def one_line_errors() -> Iterator[None]:
    """For entry points. The system's own errors, such as a full disk, already name their cause."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
