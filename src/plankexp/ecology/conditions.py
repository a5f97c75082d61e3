"""The numbers that each image's results rest on, and where each of them came from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from plankexp._utils.files import write_csv
from plankexp._utils.progress import counted
from plankexp.data.images.bit_depth import WhiteLevel
from plankexp.ecology.assignment import SampleAssignment

MAX_VALUES = 8  # listed for one source; more are given as a range


class ImageConditions(NamedTuple):
    """The pixel size and the white level that were used for an image."""

    um_per_px: float | None
    um_per_px_source: str
    white: WhiteLevel


def write_conditions(path: Path, images: Mapping[str, ImageConditions], samples: SampleAssignment) -> None:
    """Write images.csv, which has a row for each image."""
    columns = ["image", "um_per_px", "um_per_px_source", "white_level", "white_level_source"]
    volume = f"volume_{samples.unit}"
    if samples.unit:
        columns += ["sample", volume, "subsample_fraction", "subsample_fraction_source", "in_concentration"]
        columns.append("counted_share")
    complete = samples.complete_parts()
    rows = []
    for name, one in images.items():
        row: dict[str, Any] = {
            "image": name,
            "um_per_px": one.um_per_px,
            "um_per_px_source": one.um_per_px_source,
            "white_level": f"{one.white.level:g}",
            "white_level_source": one.white.source,
        }
        part = samples.of_image[name].part if samples.unit else None
        if part:
            row |= {
                "sample": part.sample,
                volume: part.volume,
                "subsample_fraction": part.fraction,
                "subsample_fraction_source": samples.fraction_source,
                "in_concentration": int(name in complete),
                "counted_share": samples.counted_share(part),
            }
        rows.append(row)
    write_csv(path, columns, rows)


def describe_conditions(images: Mapping[str, ImageConditions], samples: SampleAssignment) -> list[str]:
    """Sum up images.csv in a few lines, however many images there are."""
    sizes = [(one.um_per_px, one.um_per_px_source) for one in images.values() if one.um_per_px]
    lines = _by_source("Pixel size in µm", sizes)
    if len(sizes) < len(images):
        without_size = counted(len(images) - len(sizes), "image")
        lines.append(f"Pixel size: not known ({without_size})")
    lines += _by_source("White level", (one.white for one in images.values()))
    if samples.unit:
        parts = {name: part for name in images if (part := samples.of_image[name].part)}
        fractions = [(part.fraction, samples.fraction_source) for part in parts.values()]
        lines += _by_source("Subsample fraction", fractions)
        shares = [samples.counted_shares[part] for part in parts.values() if part in samples.counted_shares]
        lines += _by_source("Counted share of the subsample", [(share, "the review") for share in shares])
    return lines


def _by_source(subject: str, values: Iterable[tuple[float, str]]) -> list[str]:
    """`values` has each image's value and its source. Return a line for each source."""
    sources: dict[str, Counter[float]] = {}
    for value, source in values:
        sources.setdefault(source, Counter())[value] += 1
    lines = []
    for source, uses in sources.items():
        if len(uses) > MAX_VALUES:
            listed = f"{min(uses):g} to {max(uses):g}"
        else:
            listed = ", ".join(f"{value:g}" for value in sorted(uses))
        lines.append(f"{subject}: {listed}, from {source} ({counted(uses.total(), 'image')})")
    return lines
