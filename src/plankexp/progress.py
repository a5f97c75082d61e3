"""Messages and progress bars. They go to standard error, which leaves standard output to results."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    if not console.is_terminal:
        return items
    return progress.track(items, description, console=console, transient=True)
