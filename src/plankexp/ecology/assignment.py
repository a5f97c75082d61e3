"""Finds each image's row of the sample table, and the subsamples that lack an image."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from plankexp.data.annotations.readers.photo_names import without_suffix
from plankexp.data.images.folders import survey_folder
from plankexp.data.images.listing import ImageListing, readable
from plankexp.data.spreadsheets import caseless, tidy
from plankexp.ecology.samples import SampleRow, SampleTable, Subsample
from plankexp.errors import InputError


class SampleVolumes(NamedTuple):
    """The water that one sample was taken from, and the part of it that the images show."""

    whole: float  # in the table's unit
    examined: float


@dataclass
class SampleAssignment:
    """Which row of the sample table belongs to which image. Without a table, it is empty."""

    unit: str | None = None  # of the volumes, if the table has any
    fraction_source: str = ""
    of_image: dict[str, SampleRow] = field(default_factory=dict)
    incomplete: dict[Subsample, str] = field(default_factory=dict)  # with the first reason
    idle_rows: list[str] = field(default_factory=list)  # that name no image of this job
    counted_shares: dict[Subsample, float] = field(default_factory=dict)  # where areas are left out

    def leave_out(self, row: SampleRow | None, reason: str) -> None:
        """Keep the row's subsample out of the concentrations."""
        if row and row.part:
            self.incomplete.setdefault(row.part, reason)

    def complete_parts(self) -> dict[str, Subsample]:
        """Return the subsample of each image, except where that subsample is incomplete."""
        parts = {image: row.part for image, row in self.of_image.items() if row.part}
        return {image: part for image, part in parts.items() if part not in self.incomplete}

    def images_by_sample(self) -> dict[str, list[str]]:
        """The images that each sample's concentrations rest on."""
        images: dict[str, list[str]] = {}
        for image, part in self.complete_parts().items():
            images.setdefault(part.sample, []).append(image)
        return images

    def counted_share(self, part: Subsample) -> float:
        """The share of a subsample that lies where objects are counted."""
        return self.counted_shares.get(part, 1.0)

    def volumes(self) -> dict[str, SampleVolumes]:
        """Add up each sample's complete subsamples. Those with the same volume are parts of one haul."""
        hauls: dict[str, dict[float, float]] = {}  # the share that was examined, by sample and volume
        for part in dict.fromkeys(self.complete_parts().values()):
            shares = hauls.setdefault(part.sample, {})
            share = part.fraction * self.counted_share(part)
            shares[part.volume] = min(shares.get(part.volume, 0) + share, 1)
        volumes = {}
        for sample, shares in hauls.items():
            whole = sum(shares.keys())
            examined = sum(volume * share for volume, share in shares.items())
            volumes[sample] = SampleVolumes(whole, examined)
        return volumes

    def failures(self) -> list[str]:
        return [
            f"{part.examined:g} {self.unit} of sample {part.sample} "
            f"is left out of the concentrations: {reason}"
            for part, reason in self.incomplete.items()
        ]


def assign_samples(table: SampleTable, listing: ImageListing) -> SampleAssignment:
    """Give every image its row, and leave out each subsample of which a picture is lacking."""
    samples = SampleAssignment(table.unit, table.fraction_source)
    path_of_row: dict[SampleRow, Path] = {}  # the file or folder that each row stands for
    for name, file in listing.images.items():
        row, path = _find_row(table, file)
        if row is None:
            raise InputError(f"{table.path} has no row for {name}")
        earlier_path = path_of_row.setdefault(row, path)
        if earlier_path != path:
            choices = readable(f"{earlier_path} or {path}")
            raise InputError(f"{table.path}: {row.name} could be {choices}; write more of its path")
        samples.of_image[name] = row

    _leave_out_unused_pictures(samples, table, listing)
    _leave_out_second_formats(samples, listing)
    for row, file in _pictures_not_given(table, listing, path_of_row):
        samples.leave_out(row, f"{readable(str(file))} belongs to it, but was not given")
    parts_with_images = {row.part for row in path_of_row}
    for row in table.rows.values():
        if row not in path_of_row:
            samples.idle_rows.append(row.name)
            if row.part in parts_with_images:
                samples.leave_out(row, f"there is no image for its row {row.name}")
    return samples


def _leave_out_unused_pictures(samples: SampleAssignment, table: SampleTable, listing: ImageListing) -> None:
    """Leave out the subsamples of pictures that cannot be read, or that are copies of another row's."""
    for name, entry in listing.left_out.items():
        if entry.may_hold_picture:
            row, _ = _find_row(table, entry.path)
            samples.leave_out(row, f"{name} was not read")
    for name, (file, original) in listing.copies.items():
        row, _ = _find_row(table, file)
        if row and row is not samples.of_image[original]:  # one is the wrong file, and nothing says which
            samples.leave_out(row, f"{name} is the same picture as {original}")
            samples.leave_out(samples.of_image[original], f"{original} is the same picture as {name}")


def _leave_out_second_formats(samples: SampleAssignment, listing: ImageListing) -> None:
    """A picture that is kept as both `a.tif` and `a.jpg` would count twice against one volume."""
    first_names: dict[tuple[SampleRow, Path], str] = {}
    for name, file in listing.images.items():
        row = samples.of_image[name]
        first = first_names.setdefault((row, file.with_name(without_suffix(file.name))), name)
        if first != name:
            samples.leave_out(row, f"{first} and {name} may be the same picture; remove or rename one")


def _pictures_not_given(
    table: SampleTable, listing: ImageListing, path_of_row: dict[SampleRow, Path]
) -> Iterator[tuple[SampleRow, Path]]:
    """Where a row names a folder and the job was given only some of its pictures, yield the others."""
    given = set(listing.images.values())
    given.update(file for file, _ in listing.copies.values())
    searched = set(listing.folders)
    for row, path in path_of_row.items():
        is_single_image = path in given
        was_searched = path in searched or not searched.isdisjoint(path.parents)
        if not row.part or is_single_image or was_searched:
            continue
        survey = survey_folder(path)
        unread = [entry.path for entry in survey.left_out if entry.may_hold_picture]
        for file in (*survey.pictures, *unread):
            own_row, _ = _find_row(table, file)
            if own_row is row and file not in given:
                yield row, file


def _find_row(table: SampleTable, file: Path) -> tuple[SampleRow | None, Path]:
    """Return the file's row, and the file or folder that this row names.

    A row names the file, with or without its suffix, or else the nearest folder above it.
    """
    row = _row_naming(table, file) or _row_naming(table, file.with_suffix(""))
    if row:
        return row, file
    for folder in file.parents:
        if row := _row_naming(table, folder):
            return row, folder
    return None, file


def _row_naming(table: SampleTable, path: Path) -> SampleRow | None:
    """A row may give only the end of the path. The row that gives the most wins."""
    spelt = caseless(tidy(readable(path.as_posix())))
    parts = PurePosixPath(spelt).parts
    for start in range(len(parts)):
        ending = "/".join(parts[start:]).lstrip("/")
        if ending in table.rows:
            return table.rows[ending]
    return None
