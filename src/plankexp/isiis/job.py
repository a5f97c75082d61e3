"""A folder of videos segmented into a folder of results: `plankexp isiis` as a function."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, NamedTuple

from plankexp.errors import InputError
from plankexp.files import digest, digest_file, exclusive
from plankexp.isiis import outputs
from plankexp.isiis.environment import NEAREST_WITHIN, Environment, find_environment, read_environment
from plankexp.isiis.ledger import CHECKPOINT, Ledger
from plankexp.isiis.options import Options
from plankexp.isiis.pipeline import Pipeline
from plankexp.isiis.report import write_stream_report
from plankexp.isiis.stream import Stream
from plankexp.isiis.videos import Video, list_videos
from plankexp.isiis.workers import Workers
from plankexp.progress import bar, console

PROGRESS = ".progress"
FORMAT = 1  # of the checkpoint
MAX_WORKERS = 256
LONGEST_VIDEO = 600  # seconds that an environment file may start after the last video does


class Summary(NamedTuple):
    objects: int
    seconds: float  # of recording
    failures: list[str]  # one line for each file that could not be read in full


def segment_videos(
    videos: Path | str,
    out: Path | str,
    options: Options | None = None,
    environment: Path | str | None = None,
    workers: int = 1,
) -> Summary:
    """Write the files of docs/isiis.md to `out`, or carry on with them."""
    folder, out, options = Path(videos), Path(out), options or Options()
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must lie between 1 and {MAX_WORKERS}, not {workers}")
    files, method = list_videos(folder), options.create_method()
    logs = [Path(environment)] if environment else find_environment(folder)
    sea = _environment(logs, files, required=bool(environment))
    identity = options.identity() | {
        "format": FORMAT,
        "videos": digest([(one.path.name, one.path.stat().st_size) for one in files]),
        "environment": list(map(digest_file, logs)),
    }
    present = [name for name in outputs.OUTPUTS if (out / name).exists()]
    if present and not (out / PROGRESS / CHECKPOINT).exists():
        raise InputError(f"{out / present[0]} is not from this job, and would be lost; choose another --out")
    with exclusive(out, [PROGRESS, *outputs.OUTPUTS]):
        (out / PROGRESS).mkdir(exist_ok=True)
        ledger = _claim(out, identity)
        pipeline = Pipeline(ledger, Workers(workers, options, out, method), folder.resolve().stem)
        if ledger.state.get("finished"):
            console.print(f"{out} is already finished")
        else:
            _run(pipeline, Stream(files, options.line_rate, pipeline.position), sea)
        _publish(out, ledger)
    end = pipeline.position
    return Summary(pipeline.totals.objects, end.line / options.line_rate, list(end.failures))


def _environment(logs: Sequence[Path], videos: Sequence[Video], required: bool) -> Environment | None:
    starts = [video.start for video in videos if video.start is not None]
    if required and not starts:
        raise InputError(f"{logs[0]} needs times: name the videos by their start, as 20130723215019.684.avi")
    if not logs or not starts:
        return None
    found = read_environment(logs, min(starts))
    if required and (
        found.times[-1] < min(starts) - NEAREST_WITHIN or found.times[0] > max(starts) + LONGEST_VIDEO
    ):
        raise InputError(f"{logs[0]} is of another time than the videos")
    return found


def _claim(out: Path, identity: dict[str, Any]) -> Ledger:
    ledger = Ledger(out / PROGRESS)
    if not ledger.state.get("place"):  # nothing has been found there yet
        ledger.lengths, ledger.arrays = {}, {}
        ledger.save({"identity": identity}, {})
    if changed := [name for name, value in identity.items() if ledger.state["identity"].get(name) != value]:
        raise InputError(f"{out} holds a job that differs in its {changed[0]}; choose another --out")
    return ledger


def _run(pipeline: Pipeline, stream: Stream, environment: Environment | None) -> None:
    ledger, out, options = pipeline.ledger, pipeline.out, pipeline.options
    ledger.rewind()
    if pipeline.position.image:
        console.print(f"Resuming after image {pipeline.position.image}")
    try:
        with bar("Segmenting", len(stream.videos)) as progress:
            pipeline.run(stream, environment, progress)
    except BrokenExecutor as error:
        raise InputError("a worker died, perhaps for want of memory; run this again to resume") from error
    end, totals = pipeline.position, pipeline.totals
    if not end.line:
        raise InputError(end.failures[0])
    notes = _notes(pipeline, environment)
    outputs.write_profile(out, totals)
    if options.coco:
        outputs.write_instances(out, ledger, {"description": options.method, "line_rate": options.line_rate})
    write_stream_report(
        out / outputs.REPORT,
        ledger.lines(outputs.GLIMPSES),
        totals.objects,
        Counter({int(size): count for size, count in totals.sizes.items()}),
        unit="µm" if options.pixel_size(end.width) else "px",
        end=end,
        options=options,
        profile=totals.profile(),
        notes=notes,
    )
    pipeline.save(finished=True)
    for note in notes:
        console.print(note)


def _notes(pipeline: Pipeline, environment: Environment | None) -> list[str]:
    end, totals, notes = pipeline.position, pipeline.totals, list(environment.notes if environment else ())
    if end.gaps:
        notes.append(f"Gaps in time: {end.gaps}. The strip is not joined there; images.csv marks them.")
    if end.overlaps:
        notes.append(f"Videos that start before the last has ended: {end.overlaps}. Is --line-rate right?")
    if environment and (unknown := totals.objects - totals.objects_at.total()):
        notes.append(f"Objects with no depth on record within {NEAREST_WITHIN} s: {unknown}.")
    return notes


def _publish(out: Path, ledger: Ledger) -> None:
    """It can be repeated, should a kill come in between."""
    for name in ledger.lengths:
        if (ledger.folder / name).exists() and name in outputs.OUTPUTS:
            (ledger.folder / name).replace(out / name)
        (ledger.folder / name).unlink(missing_ok=True)
    if not (out / outputs.OBJECTS).exists():
        raise InputError(f"{out} held this job, but its {outputs.OBJECTS} is gone; choose another --out")
