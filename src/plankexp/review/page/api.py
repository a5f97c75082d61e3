"""What the page can ask. Each function takes the workbench and the checked request, and returns JSON."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import asdict
from time import monotonic
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from plankexp.errors import InputError
from plankexp.review.decisions import Label
from plankexp.review.doubt import least_sure_first
from plankexp.review.page import sample_api
from plankexp.review.page.actions import Action, AddAction, SplitTrial, adding, photo_with
from plankexp.review.page.pixels import reading_place
from plankexp.review.page.results import shown_results
from plankexp.review.page.shown import (
    Json,
    diameter,
    pixel_scales,
    shown_change,
    shown_objects,
    shown_outline,
    shown_photo,
    shown_summary,
)
from plankexp.review.page.tasks import as_sentence
from plankexp.review.page.workbench import Workbench
from plankexp.review.publishing import is_current

THUMBNAIL_SECONDS = 0.15  # after this, an answer goes out with the thumbnails that are ready


class Nothing(BaseModel):
    pass


class GalleryRequest(BaseModel):
    label: Label | None  # None for all
    show: Literal["open", "validated", "all"]
    order: Literal["doubt", "large", "small"]
    offset: NonNegativeInt
    limit: NonNegativeInt


class GroupRequest(BaseModel):
    offset: NonNegativeInt


class ObjectsRequest(BaseModel):
    ids: list[str]


class PhotoRequest(BaseModel):
    photo: str


class PublishRequest(BaseModel):
    ecotaxa: bool


def status(bench: Workbench, _: Nothing) -> Json:
    # The tasks are read first, so that the summary holds the effect of each that is said to have ended.
    tasks = {name: task.shown() for name, task in bench.tasks.items()}
    snapshot = bench.session.now()
    return {
        "tasks": tasks,
        "summary": shown_summary(snapshot),
        "predictions": bench.session.predictions,
        "is_published": is_current(snapshot.reviewed),
    }


def decide(bench: Workbench, action: Action) -> Json:
    if isinstance(action, AddAction):
        photo = photo_with(bench.session.now().reviewed.job, action.photo)
        animal = bench.outline_at(photo, *action.point)
        before, after = bench.session.decide(
            lambda reviewed: adding(reviewed, photo, animal, action.label, keeps_old_outline=True)
        )
    else:
        before, after = bench.session.decide(action.decision)
    return shown_change(before, after) | {"summary": shown_summary(after)}


def gallery(bench: Workbench, request: GalleryRequest) -> Json:
    reviewed = bench.session.now().reviewed
    items = [item for item in reviewed.items() if not item.excluded]
    if request.show != "all":
        items = [item for item in items if item.validated == (request.show == "validated")]
    if request.label:
        items = [item for item in items if item.label == request.label]
    if request.order == "doubt":
        items = least_sure_first(items, reviewed.job.threshold)
    else:
        scales = pixel_scales(reviewed)
        items.sort(key=lambda item: diameter(item.outline, scales), reverse=request.order == "large")
    page = items[request.offset : request.offset + request.limit]
    return {"total": len(items), "objects": shown_objects(reviewed, page)}


def group(bench: Workbench, request: GroupRequest) -> Json:
    """The groups are made when the first is asked for, so they stay the same while the pages are turned."""
    reviewed = bench.session.now().reviewed
    if not bench.is_prepared:
        bench.start_preparing()
        return {"total": 0, "objects": [], "waiting": True}
    if request.offset == 0:
        bench.groups = [[item.outline.id for item in items] for items in bench.learner().groups(reviewed)]
    ids = bench.groups[request.offset] if request.offset < len(bench.groups) else []
    items = [reviewed.by_id[key] for key in ids if key in reviewed.by_id]
    return {"total": len(bench.groups), "objects": shown_objects(reviewed, items)}


def thumbnails(bench: Workbench, request: ObjectsRequest) -> Json:
    """An object whose photo cannot be read is shown by its outline alone."""
    reviewed = bench.session.now().reviewed
    wanted = [reviewed.by_id[key].outline for key in request.ids if key in reviewed.by_id]
    deadline = monotonic() + THUMBNAIL_SECONDS
    ready = []
    failure = None
    for outline in sorted(wanted, key=reading_place):
        entry = {"id": outline.id, "box": outline.box, "outline": shown_outline(outline), "address": None}
        try:
            box, jpeg = bench.pixels.thumbnail(reviewed.job, outline)
            entry |= {"box": box, "address": f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"}
        except InputError as error:
            failure = as_sentence(error)
        ready.append(entry)
        if monotonic() > deadline:
            break
    return {"thumbnails": ready, "failure": failure}


def outlines(bench: Workbench, request: ObjectsRequest) -> Json:
    items = bench.session.now().reviewed.by_id
    return {"outlines": {key: shown_outline(items[key].outline) for key in request.ids if key in items}}


def photos(bench: Workbench, _: Nothing) -> Json:
    return {"photos": [shown_photo(photo) for photo in bench.session.now().reviewed.job.photos]}


def photo(bench: Workbench, request: PhotoRequest) -> Json:
    reviewed = bench.session.now().reviewed
    one = reviewed.photo(photo_with(reviewed.job, request.photo).digest)
    failure = None
    try:
        bench.pixels.open(reviewed.job, one.photo)
    except InputError as error:
        failure = as_sentence(error)
    areas = [asdict(area) for area in one.bounds.areas]
    return {"objects": shown_objects(reviewed, one.items), "areas": areas, "failure": failure}


def try_split(bench: Workbench, trial: SplitTrial) -> Json:
    reviewed = bench.session.now().reviewed
    item, pieces = trial.target(reviewed)
    return {"object": shown_objects(reviewed, [item])[0], "pieces": pieces}


def results(bench: Workbench, _: Nothing) -> Json:
    return shown_results(bench.session.now().reviewed.job)


def prepare(bench: Workbench, _: Nothing) -> None:
    bench.start_preparing()


def learn(bench: Workbench, _: Nothing) -> None:
    bench.start_learning()


def publish(bench: Workbench, request: PublishRequest) -> None:
    bench.start_publishing(request.ecotaxa)


# By the last part of the address: the type of the request, and the function that answers it.
CALLS: dict[str, tuple[Any, Callable[[Workbench, Any], Json | None]]] = {
    "status": (Nothing, status),
    "decide": (Action, decide),
    "gallery": (GalleryRequest, gallery),
    "group": (GroupRequest, group),
    "thumbnails": (ObjectsRequest, thumbnails),
    "outlines": (ObjectsRequest, outlines),
    "photos": (Nothing, photos),
    "photo": (PhotoRequest, photo),
    "try-split": (SplitTrial, try_split),
    "draw-sample": (Nothing, sample_api.draw),
    "question": (Nothing, sample_api.question),
    "estimate": (Nothing, sample_api.estimate),
    "results": (Nothing, results),
    "prepare": (Nothing, prepare),
    "learn": (Nothing, learn),
    "publish": (PublishRequest, publish),
}
