"""Messages and progress bars. They go to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    if not console.is_terminal:
        return items
    return progress.track(items, description, console=console, transient=True)


@contextmanager
def bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that is told how much is done."""
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.update(task, completed=done)
