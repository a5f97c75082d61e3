"""What a folder of video holds: the files to read, the instrument's logs, and why the rest is left."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from plankexp._utils.files import printable
from plankexp._utils.progress import closing_line, counted
from plankexp.data.images.folders import survey_folder
from plankexp.errors import InputError
from plankexp.isiis.checkpoint import CHECKPOINT, PROGRESS
from plankexp.isiis.output.names import OUTPUTS
from plankexp.isiis.video.contents import begins_with, checksum, sampled_checksum
from plankexp.isiis.video.videos import VIDEO_SUFFIXES, Video, in_order

LOG_NAME = re.compile(r"isiis\d{12}\.txt", re.IGNORECASE)
COPY_MARK = re.compile(r"( ?\(\d+\)|[ _-]+copy( \d+)?)+$")  # what file managers add to the name of a copy


@dataclass
class Recording:
    root: Path
    videos: list[Video] = field(default_factory=list)
    logs: list[Path] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name
    failures: list[str] = field(default_factory=list)  # for those that may hold a part of the recording
    notes: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return printable(path.relative_to(self.root).as_posix())

    def leave_out(self, path: Path, reason: str) -> None:
        self.left_out[self.name(path)] = reason

    def account(self) -> str:
        """One line on what was read and what was left out."""
        videos = counted(len(self.videos), "frame" if self.videos[0].is_frame else "video")
        return closing_line(f"{videos} and {counted(len(self.logs), 'log')}", self.left_out)


def survey_recording(folder: Path, out: Path | None = None) -> Recording:
    """The videos at any depth or, if there are none, the images. `out` is the job's own folder."""
    if not folder.exists():
        raise InputError(f"there is no folder {folder}")
    recording = Recording(folder if folder.is_dir() else folder.parent)
    survey = survey_folder(folder)
    results = _result_paths(recording.root, [entry.path for entry in survey.left_out], out)

    def is_input(path: Path) -> bool:
        return results.isdisjoint([path, *path.parents])

    pictures = [path for path in survey.pictures if is_input(path)]
    films = []
    for entry in survey.left_out:
        path = entry.path
        if not is_input(path):
            continue
        if entry.may_hold_picture and path.suffix.lower() in VIDEO_SUFFIXES:
            films.append(path)
        elif LOG_NAME.fullmatch(path.name):
            recording.logs.append(path)
        elif entry.may_hold_picture:
            recording.leave_out(path, entry.reason)
            recording.failures.append(printable(str(entry)))
        elif not path.name.startswith("."):
            recording.leave_out(path, entry.reason.replace("not a picture", "no video and no log"))
    if not films and not pictures:
        reason = f"; {recording.failures[0]}" if recording.failures else ""
        raise InputError(f"{folder} holds no videos and no images{reason}")
    if films:
        for path in pictures:
            recording.leave_out(path, "it is a picture among videos")
    recording.videos = in_order(Video.of(path, recording.name(path)) for path in films or pictures)
    _leave_out_copies(recording)
    _leave_out_broken_copies(recording)
    return recording


def _result_paths(root: Path, entries: Iterable[Path], out: Path | None) -> set[Path]:
    """What this job or an earlier one wrote below `root`, whose images would pass for frames."""
    folders = [path.parent for path in entries if path.name == PROGRESS and (path / CHECKPOINT).exists()]
    if out and out.resolve().is_relative_to(root.resolve()):
        folders.append(root / out.resolve().relative_to(root.resolve()))
    return {folder / name for folder in folders for name in OUTPUTS}


def _leave_out_copies(recording: Recording) -> None:
    """Of files with the same bytes, one with a time is read, and of those the one with the shortest name."""
    for alike in _groups(recording.videos, lambda video: sampled_checksum(video.path)):
        for same in _groups(alike, lambda video: checksum(video.path)):
            originals: dict[Hashable, Video] = {}
            for video in sorted(same, key=lambda video: (video.start is None, len(video.name))):
                timed = [one for one in originals.values() if one.start is not None]
                was_renamed = video.start is None and not video.is_frame and bool(timed)
                original = timed[0] if was_renamed else originals.setdefault(_moment(video), video)
                if original is not video and begins_with(original.path, video.path):
                    recording.leave_out(video.path, f"it is a copy of {original.name}")
            if len(originals) > 1:
                first, second, *_ = originals.values()
                recording.notes.append(
                    f"{first.name} and {second.name} are identical, but their names give them other "
                    "places in the stream, so both are counted. Remove one if it is a copy."
                )
    recording.videos = [video for video in recording.videos if video.name not in recording.left_out]


def _moment(video: Video) -> Hashable:
    """Where the name puts a file in the stream. Numbered frames can be identical, as with the lamp off."""
    if video.is_frame:
        return (video.start, *re.findall(r"\d+", _original_stem(video)))
    return video.start


def _leave_out_broken_copies(recording: Recording) -> None:
    """A copy that broke off is the beginning of the whole file, and has its time or its name."""
    films = [video for video in recording.videos if not video.is_frame and video.path.is_file()]
    for group in _groups(films, lambda video: video.start or _original_stem(video)):
        whole = max(group, key=lambda video: video.path.stat().st_size)
        for video in group:
            if video is whole:
                continue
            if begins_with(whole.path, video.path):
                recording.leave_out(video.path, f"it is only the beginning of {whole.name}")
            elif video.start is not None and _original_stem(video) == _original_stem(whole):
                raise InputError(
                    f"{video.path} and {whole.path} start at the same time, but differ; move one of them away"
                )
    recording.videos = [video for video in recording.videos if video.name not in recording.left_out]


def _original_stem(video: Video) -> str:
    return COPY_MARK.sub("", video.path.stem.casefold())


def _groups(videos: Iterable[Video], key: Callable[[Video], Hashable]) -> list[list[Video]]:
    """Those of two or more videos. A key of None stands for a file that cannot be read."""
    groups: dict[Hashable, list[Video]] = {}
    for video in videos:
        groups.setdefault(key(video), []).append(video)
    return [group for value, group in groups.items() if value is not None and len(group) > 1]
