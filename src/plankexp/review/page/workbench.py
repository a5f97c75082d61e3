"""The slow work behind the page: the model, learning and publishing."""

import gc
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING, Any

from plankexp._utils.progress import counted
from plankexp.data.layout import REVIEWED_CROPS
from plankexp.errors import InputError
from plankexp.instances import Instance
from plankexp.review.crops import write_crops
from plankexp.review.job import Job, Photo
from plankexp.review.page.pixels import PhotoPixels
from plankexp.review.page.session import Session
from plankexp.review.page.tasks import Task
from plankexp.review.publishing import Published, publish
from plankexp.review.state import Reviewed

if TYPE_CHECKING:
    from plankexp.review.learning import Learner

Outcome = dict[str, Any]  # its `message` is shown when the work ends


class Workbench:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.pixels = PhotoPixels()
        self.tasks = {name: Task() for name in ("prepare", "learn", "crops", "publish")}
        self.groups: list[list[str]] = []  # the ids of the look-alikes that are being shown
        self._learner: Learner | None = None
        self._learner_for = -1  # the value of `Session.predictions` when it was made
        self._prepared_for = -1
        self._learner_lock = Lock()

    def learner(self) -> "Learner":
        from plankexp.review.learning import Learner  # it imports torch, and the page opens without

        with self._learner_lock:
            job = self.session.now().reviewed.job
            predictions = self.session.predictions
            if not self._learner or self._learner_for != predictions:
                self._learner = Learner(job)
                self._learner_for = predictions
                _spare_from_collection()
            return self._learner

    @property
    def is_prepared(self) -> bool:
        """Whether preparing has ended, well or not. Groups then come without a long wait."""
        return self._prepared_for == self.session.predictions

    def warm_up(self) -> None:
        """Open the first photo, so that the page has pictures at once even if it is a large scan."""
        job = self.session.now().reviewed.job
        with suppress(InputError):  # the page reports a missing photo
            self.pixels.open(job, job.photos[0])
        _spare_from_collection()

    def outline_at(self, photo: Photo, x: float, y: float) -> Instance:
        predictor = self.learner().predictor
        with self.pixels.scan(self.session.now().reviewed.job, photo) as scan:
            animal = predictor.outline_at(scan, x, y, photo.conditions.um_per_px)
        if not animal:
            raise InputError(
                "the model finds no outline there; click another part of the animal, or use Draw"
            )
        return animal

    def start_preparing(self) -> None:
        if not self.is_prepared:
            self.tasks["prepare"].start(self._prepare, "Loading the model…")

    def start_learning(self) -> None:
        self.start_preparing()
        self.tasks["learn"].start(self._learn, "Learning…")

    def start_publishing(self, ecotaxa: bool) -> None:
        self.tasks["publish"].start(lambda: self._publish(ecotaxa), "Writing the tables and the report…")

    def publish(self) -> Published:
        """The crops that Learn wrote follow too, or a later training would use names that were corrected."""
        reviewed = self.session.now().reviewed
        if (reviewed.job.folder / REVIEWED_CROPS).is_dir():
            self.tasks["crops"].wait()
            write_crops(reviewed)
        return publish(reviewed)

    def _prepare(self) -> None:
        def show_progress(done: int, total: int) -> None:
            self.tasks["prepare"].progress = f"The model is looking at the objects: {done:,} of {total:,}"

        predictions = self.session.predictions
        try:
            learner = self.learner()
            self.tasks["prepare"].progress = "The model is looking at the objects…"
            learner.prepare(show_progress)
        finally:
            self._prepared_for = predictions

    def _learn(self) -> Outcome:
        self.tasks["prepare"].wait()
        self.tasks["crops"].wait()
        before = self.session.now().reviewed
        predictions = self.session.predictions
        learnt = self.learner().learn(before)

        def with_learning(job: Job) -> Job:
            if self.session.predictions != predictions:
                raise InputError("`predict` has written new results in the meantime; press Learn again")
            return replace(learnt, options=job.options)

        self.session.change_job(with_learning)
        if not learnt.before_learning:
            return {"message": "There is nothing to learn from yet. Accept or correct some objects first."}
        after = self.session.now().reviewed
        self.tasks["crops"].start(lambda: write_crops(after).written, "Writing the crops…")
        return {"message": _learning_message(before, after)}

    def _publish(self, ecotaxa: bool) -> Outcome:
        if self.session.now().reviewed.job.options.get("ecotaxa", False) != ecotaxa:
            self.session.change_job(lambda job: replace(job, options=job.options | {"ecotaxa": ecotaxa}))
        published = self.publish()
        return {
            "message": "The tables and the report are written.",
            "notes": published.failures + published.notes,
        }


def _spare_from_collection() -> None:
    """Or Python would go through the job and PyTorch after every few decisions, and hold the page up."""
    gc.freeze()


def _learning_message(before: Reviewed, after: Reviewed) -> str:
    examples = sum(item.validated for item in before.items())
    undecided = (item for item in after.items() if not item.validated and item.outline.id in before.by_id)
    renamed = sum(item.label != before.by_id[item.outline.id].label for item in undecided)
    return f"Learnt from {counted(examples, 'validated object')}. Of the others, {renamed} got a new name."
