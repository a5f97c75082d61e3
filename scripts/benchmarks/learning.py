"""What a review teaches, with answers simulated from true labels. docs/learning.md gives the method.

It takes the sets and the models from crops of the `field` benchmark, and trains those that it lacks.

    NAME SPLIT correcting   100 answers on what the model from crops found in the photos of val or test
    NAME SPLIT scans        150 answers on what the ready model found there
    training                `worms`: review val from the ready model, train on that, and score on test
    speed                   learning on 20,000 synthetic objects
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.answers import Reviewer
from benchmarks.field import from_crops
from benchmarks.field_sets import copy_photos
from benchmarks.timing import Case, Setup, Work
from plankexp.data.annotations.truth import read_truth
from plankexp.data.images import write_image
from plankexp.data.images.bit_depth import EIGHT_BITS
from plankexp.ecology.conditions import ImageConditions
from plankexp.errors import InputError
from plankexp.evaluation.files import evaluate
from plankexp.geometry import slices
from plankexp.instances import Instance, Instances
from plankexp.models.store import load_model
from plankexp.predict import predict
from plankexp.ready import GENERAL
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import DEBRIS_LABEL, Label, Labelled, Naming
from plankexp.review.doubt import least_sure_first
from plankexp.review.job import Job, Location, Photo
from plankexp.review.learning import Learner
from plankexp.review.state import Reviewed
from plankexp.train import main as train

SETS = ("cultures", "darkfield")
OUTLINED_SET = "worms"
TRAINING_STEPS = 200
CORRECTING_ANSWERS = 100
SCANS_ANSWERS = 150
GROUP_ANSWERS = 100  # of those, at most, go to groups
LEARN_EVERY = 20  # answers
MANY_OBJECTS = 20_000
CELL = 40  # pixels, for each of them
PER_ROW = 200


def run(setup: Setup) -> Iterator[Case]:
    if not setup.data:
        raise InputError(f"learning needs --data, a folder with the sets {', '.join([*SETS, OUTLINED_SET])}")
    for name in SETS:
        for split in ("val", "test"):
            for kind, measure in {"correcting": _correcting, "scans": _from_scans}.items():
                case = f"{name} {split} {kind}"
                if setup.only in case:
                    yield {"case": case, **measure(setup.data.resolve() / name, split, setup)}
    if setup.only in "training":
        yield {"case": "training", **_training(setup.data.resolve() / OUTLINED_SET, setup)}
    if setup.only in "speed":
        yield {"case": "speed", **_speed(_model_from_crops(setup.data.resolve() / SETS[0], setup), setup)}


def _model_from_crops(labelled: Path, setup: Setup) -> Path:
    folder = setup.scratch / "field" / labelled.name / "crops"
    model = folder / "runs/my-lake/model.safetensors"
    if not model.exists():
        from_crops(labelled, folder, setup)
    return model


def _start(labelled: Path, split: str, setup: Setup, ready: bool) -> tuple[Reviewed, Reviewer]:
    """Count the photos. In both cases, the reviewer wants the taxa of which there are crops."""
    trained = _model_from_crops(labelled, setup)
    folder = setup.scratch / "learning" / labelled.name / split
    out = folder / ("by-ready-model" if ready else "by-crops-model")
    copy_photos(labelled, split, folder / "photos")
    predict(GENERAL if ready else trained, folder / "photos", out)
    job = Job.load(out)
    _, card = load_model(trained)
    return Reviewed(job), Reviewer(job, read_truth(labelled / f"{split}.json"), card.classes)


def _correcting(labelled: Path, split: str, setup: Setup) -> Case:
    start, reviewer = _start(labelled, split, setup, ready=False)
    unlearnt = reviewer.answer(least_sure_first(start.items(), start.job.threshold)[:CORRECTING_ANSWERS])
    end = _answer_least_sure(start, reviewer, Learner(start.job), CORRECTING_ANSWERS)
    return {
        "objects": len(start.by_id),
        "before": reviewer.scores(start),
        "without_learning": reviewer.scores(Reviewed(start.job, [unlearnt])),
        "after": reviewer.scores(end),
    }


def _from_scans(labelled: Path, split: str, setup: Setup) -> Case:
    start, reviewer = _start(labelled, split, setup, ready=True)
    learner = Learner(start.job)
    decisions = []
    spent = 0
    for group in learner.groups(start):
        answers = reviewer.answers_for_group(group)
        if spent + answers > GROUP_ANSWERS:
            break
        decisions.append(reviewer.answer(group))
        spent += answers
    named = Reviewed(learner.learn(Reviewed(start.job, decisions)), decisions)
    end = _answer_least_sure(named, reviewer, learner, SCANS_ANSWERS - spent)
    return {
        "objects": len(start.by_id),
        "groups": {"named": len(decisions), "answers": spent},
        "objects_validated": sum(item.validated for item in end.items()),
        "before": reviewer.scores(start),
        "after_groups": reviewer.scores(named),
        "after": reviewer.scores(end),
        "with_every_answer": reviewer.scores(Reviewed(start.job, [reviewer.answer(list(start.items()))])),
    }


def _answer_least_sure(reviewed: Reviewed, reviewer: Reviewer, learner: Learner, answers: int) -> Reviewed:
    for given in range(0, answers, LEARN_EVERY):
        count = min(LEARN_EVERY, answers - given)
        items = least_sure_first(reviewed.items(), reviewed.job.threshold)[:count]
        decisions = [*reviewed.decisions, reviewer.answer(items)]
        reviewed = Reviewed(learner.learn(Reviewed(reviewed.job, decisions)), decisions)
    return reviewed


def _training(labelled: Path, setup: Setup) -> Case:
    """Three models count the test photos: the ready one, the one that learnt, and the one trained again."""
    start, reviewer = _start(labelled, "val", setup, ready=True)
    end = _answer_least_sure(start, reviewer, Learner(start.job), SCANS_ANSWERS)
    end.job.write()
    stored = DecisionFile(end.job.folder)
    stored.path.unlink(missing_ok=True)
    for decision in end.decisions:
        stored.add(decision)
    folder = setup.scratch / "learning" / labelled.name
    paths = [f"data.root={end.job.folder}", f"out={folder / 'run'}", f"cache={folder / 'cache'}"]
    shutil.rmtree(folder / "run", ignore_errors=True)
    steps = f"trainer.max_steps={TRAINING_STEPS}"
    train([*paths, f"init={end.job.model_source}", steps, "wandb.mode=disabled", *setup.settings])
    copy_photos(labelled, "test", folder / "test/photos")
    models = {"ready": GENERAL, "learnt": end.job.model_source, "trained": folder / "run/model.safetensors"}
    case = {}
    for name, model in models.items():
        predict(model, folder / "test/photos", folder / "test" / name)
        scores = evaluate(labelled / "test.json", folder / "test" / name / "instances.json")
        case[name] = {key: round(scores[key], 3) for key in ("f1", "mAP", "AP50")}
    return case


def _speed(model: Path, setup: Setup) -> Case:
    """Learning covers the fit, the new guesses, and writing the model and the job."""
    folder = setup.scratch / "learning/speed"
    shutil.rmtree(folder, ignore_errors=True)
    job = _synthetic_job(model, folder, PER_ROW if setup.quick else MANY_OBJECTS)
    learner = Learner(job)
    times = {
        "preparing": _cpu_seconds(learner.prepare),
        "preparing again": _cpu_seconds(Learner(job).prepare),
    }
    times["groups"] = _cpu_seconds(lambda: learner.groups(Reviewed(job)))
    labels = [DEBRIS_LABEL, *(Label(taxon.name) for taxon in job.taxa)]
    labelled = [Labelled(one.outline, labels[one.outline.area % len(labels)]) for one in job.photos[0].found]
    for count in (300, len(labelled)):
        reviewed = Reviewed(job, [Naming(tuple(labelled[:count]))])
        times[f"learning {count} decisions"] = _cpu_seconds(
            lambda given=reviewed: learner.learn(given).write()
        )
    return {"objects": len(labelled), "cpu_seconds": times}


def _cpu_seconds(work: Work) -> float:
    start = time.process_time()
    work()
    return round(time.process_time() - start, 1)


def _synthetic_job(model: Path, folder: Path, count: int) -> Job:
    """One scan with a grid of ellipses."""
    rng = np.random.default_rng(0)
    size = (count // PER_ROW * CELL, PER_ROW * CELL)
    pixels = np.full((*size, 3), 220, np.uint8)
    objects = []
    for number in range(count):
        row, column = divmod(number, PER_ROW)
        canvas = np.zeros((CELL, CELL), np.uint8)
        axes = rng.integers(4, CELL // 2 - 4, 2).tolist()
        cv2.ellipse(canvas, (CELL // 2, CELL // 2), axes, rng.uniform(0, 180), 0, 360, 1, -1)
        item = Instance.trimmed(canvas > 0, column * CELL, row * CELL, score=rng.uniform(0.05, 1))
        pixels[slices(item.box)][item.mask] = rng.integers(20, 180, 3)
        objects.append(item)
    write_image(folder / "scan.png", pixels)
    conditions = ImageConditions(None, "", EIGHT_BITS)
    photo = Photo.of("scan.png", folder / "scan.png", folder, Instances.of(size, objects), conditions)
    _, card = load_model(model)
    return Job(folder, Location.of(model, folder), tuple(card.taxa), card.threshold, None, (photo,))
