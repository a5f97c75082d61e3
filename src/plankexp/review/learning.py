"""Learning from a review: a corrected model, and its new guesses for the job's objects."""

from dataclasses import replace
from pathlib import Path
from statistics import median_low
from threading import Lock

from plankexp._utils.claims import Claim
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.inference.predictor import Predictor
from plankexp.models.store import load_model, save_model
from plankexp.naming.correcting import UNDECIDED, fit_correction
from plankexp.naming.corrections import CorrectedNamer, Correction
from plankexp.ready import model_file
from plankexp.review.descriptions import Descriptions, Progress
from plankexp.review.features import FeatureStore
from plankexp.review.job import Guess, Job
from plankexp.review.lessons import lesson_of, taxa_to_learn
from plankexp.review.look_alikes import look_alikes
from plankexp.review.state import Item, Reviewed

MODEL = "reviewed-{}.safetensors"  # by its number of reviews, so it never replaces the model it started from
CORRECTED_AT_ONCE = 4096  # objects


class Learner:
    """It serves one job, also as `learn` returns it. A new `predict` needs a new learner."""

    def __init__(self, job: Job) -> None:
        self.job = job.as_predicted()
        self.predictor = Predictor.load(self.job.model_source)
        card = self.predictor.card
        if not card.model.uses_vit:
            raise InputError(
                f"a model of the kind {card.model.name} cannot learn from a review; it has no ViT"
            )
        if card.classes != [taxon.name for taxon in self.job.taxa]:
            raise InputError(f"{self.job.model_source} has changed; run `plankexp predict` again")
        namer = self.predictor.namer
        if card.any_scale and not namer:  # the names depend on size, so they must know their magnification
            self.predictor.card = card.model_copy(update={"um_per_px": _usual_pixel_size(job)})
        self.earlier = namer if isinstance(namer, CorrectedNamer) else CorrectedNamer(namer, ())
        self.store = FeatureStore(self.job, self.predictor)
        self._described: Descriptions | None = None
        self._lock = Lock()

    def prepare(self, progress: Progress = lambda done, total: None) -> Descriptions:
        """Describe every object. The first call is slow; other threads that need the result wait for it."""
        if not self.job.prediction.guesses:
            raise InputError("the model outlined nothing in these photos, so there is nothing to learn from")
        with self._lock:
            if self._described is None:
                self._described = Descriptions.of(self.job, self.store, self.earlier.namer, progress)
            return self._described

    def learn(self, reviewed: Reviewed) -> Job:
        """Save a model that has learnt the decisions, and return the job with its guesses, not yet written.

        Each call starts from the model that `predict` used, so a decision that was undone leaves no trace.
        """
        described = self.prepare()
        taxa, kept_taxa = taxa_to_learn(reviewed)
        lesson = lesson_of(reviewed, described, self.store, taxa)
        if (lesson.labels == UNDECIDED).all():
            return reviewed.job.as_predicted()
        correction, threshold = fit_correction(
            described.embedding, lesson, self.job.threshold, kept_taxa, len(taxa)
        )
        model = self._save(correction, taxa, threshold)
        return reviewed.job.renamed(model, tuple(taxa), threshold, _new_guesses(correction, described))

    def groups(self, reviewed: Reviewed) -> list[list[Item]]:
        """Look-alikes among the counted objects that are undecided. See `look_alikes` for their order."""
        items = [item for item in reviewed.items() if item.is_counted and not item.validated]
        if not items:
            return []
        described = self.prepare()
        points = described.points[[described.rows[item.outline.id] for item in items]]
        return [[items[row] for row in rows] for rows in look_alikes(points)]

    def _save(self, correction: Correction, taxa: list[Taxon], threshold: float) -> Path:
        namer = replace(self.earlier, corrections=(*self.earlier.corrections, correction))
        network, card = load_model(model_file(self.job.model_source))  # the predictor's weights are rounded
        learnt = {
            "classes": [taxon.name for taxon in taxa],
            "classes_before_review": card.network_classes,
            "lineages": {taxon.name: dict(taxon.lineage) for taxon in taxa},
            "threshold": threshold,
            "um_per_px": self.predictor.card.um_per_px,
        }
        name = MODEL.format(len(namer.corrections))
        scratch = self.job.folder / f".{name}"
        save_model(scratch, network, card.model_copy(update=learnt), namer.arrays())
        Claim(self.job.folder, "review").put(scratch, name)  # a file of the user's with that name is kept
        return self.job.folder / name


def _usual_pixel_size(job: Job) -> float | None:
    known = [photo.conditions.um_per_px for photo in job.photos if photo.conditions.um_per_px]
    return median_low(known) if known else None


def _new_guesses(correction: Correction, described: Descriptions) -> dict[str, Guess]:
    guesses = []
    for start in range(0, len(described.points), CORRECTED_AT_ONCE):
        rows = slice(start, start + CORRECTED_AT_ONCE)
        corrected = correction.corrected(described.beliefs.of_rows(rows), described.points[rows])
        guesses += [Guess(*judgement) for judgement in corrected.judgements()]
    return {key: guesses[row] for key, row in described.rows.items()}
