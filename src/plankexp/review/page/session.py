"""A folder of results that is open for review. Other tabs and programs may change it at any time."""

from collections.abc import Callable
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from plankexp.errors import InputError
from plankexp.review.decision_file import DecisionFile, change_stamp
from plankexp.review.decisions import Decision
from plankexp.review.job import JOB, Job
from plankexp.review.state import Reviewed


class Snapshot(NamedTuple):
    reviewed: Reviewed
    version: str  # changes with every decision, and with the job
    last_number: int | None  # of the last decision that stands


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.predictions = 0  # how often another program has written the job since the start
        self._lock = RLock()
        self._job_stamp = change_stamp(folder / JOB)
        self._job = Job.load(folder)
        self._file = DecisionFile(folder)
        self._snapshot = self._new_snapshot()

    def now(self) -> Snapshot:
        """The state that follows from the files as they are now."""
        with self._lock:
            stamp = change_stamp(self.folder / JOB)
            if stamp != self._job_stamp:
                self._job = Job.load(self.folder)
                self._job_stamp = stamp
                self.predictions += 1
            self._file.refresh()
            if self._snapshot.version != self._version():
                self._snapshot = self._new_snapshot()
            return self._snapshot

    def decide(self, decision_for: Callable[[Reviewed], Decision]) -> tuple[Snapshot, Snapshot]:
        """Store the decision that `decision_for` makes of the present state. Return it before and after."""
        with self._lock:
            before = self.now()
            decision = decision_for(before.reviewed)
            try:
                self._file.add(decision)
            except OSError as error:
                raise InputError(f"this decision was not saved: {error}") from error
            return before, self.now()

    def change_job(self, changed: Callable[[Job], Job]) -> None:
        """Store the job that `changed` makes of the present one."""
        with self._lock:
            job = changed(self.now().reviewed.job)
            job.write()
            self._job = job
            self._job_stamp = change_stamp(self.folder / JOB)

    def _version(self) -> str:
        return f"{self._job_stamp}-{self._file.version}"

    def _new_snapshot(self) -> Snapshot:
        standing = self._file.standing()
        return Snapshot(Reviewed(self._job, standing.values()), self._version(), max(standing, default=None))
