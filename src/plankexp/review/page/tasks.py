"""Slow work that runs beside the page, which asks how far it is."""

import traceback
from collections.abc import Callable
from threading import Lock, Thread
from typing import Any

from plankexp.errors import InputError, first_line


class Task:
    """One kind of work. It runs once at a time."""

    def __init__(self) -> None:
        self.finished_runs = 0
        self.progress = ""  # for the user, and empty unless it is running
        self.result: Any = None
        self.failure: str | None = None
        self._thread: Thread | None = None
        self._lock = Lock()

    def start(self, work: Callable[[], Any], progress: str) -> None:
        with self._lock:
            if not self.progress:
                self.progress = progress
                self._thread = Thread(target=self._run, args=[work], daemon=True)
                self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def shown(self) -> dict[str, Any]:
        with self._lock:
            return {
                "runs": self.finished_runs,
                "progress": self.progress,
                "result": self.result,
                "failure": self.failure,
            }

    def _run(self, work: Callable[[], Any]) -> None:
        result = None
        failure = None
        try:
            result = work()
        except Exception as error:
            failure = as_sentence(error)
            if not isinstance(error, InputError | OSError):
                traceback.print_exc()
        with self._lock:
            self.result = result
            self.failure = failure
            self.finished_runs += 1
            self.progress = ""


def as_sentence(error: Exception) -> str:
    """The error's message, for the page. One that starts with a file's name keeps its spelling."""
    message = first_line(error).encode(errors="backslashreplace").decode()
    if message.split()[0].isalpha():
        message = message[0].upper() + message[1:]
    return message.rstrip(".") + "."
