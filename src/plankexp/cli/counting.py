"""The commands that lead from a user's images to counts."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from plankexp._utils.allocator import keep_freed_memory
from plankexp.errors import exit_if_failed


def prepare(
    crops: Annotated[Path, Option(help="A folder per taxon, FREPJ-Z, or an unzipped EcoTaxa export.")],
    out: Annotated[Path, Option(help="The dataset to make, or to bring up to date.")],
    scans: Annotated[Path | None, Option(help="Community images to take backgrounds from.")] = None,
    um_per_px: Annotated[float | None, Option(help="The size of the crops' pixels.")] = None,
) -> None:
    """Cut the animals out of crops, and make a dataset to train on."""
    from plankexp.prepare import prepare

    keep_freed_memory()
    done = prepare(crops, out, scans, um_per_px)
    counts = ", ".join(f"{count} {kind}" for kind, count in done.counts.items())
    print(f"{counts}: open {out / 'cuts.html'}")
    exit_if_failed(done.failures)


def predict(
    model: Annotated[Path, Argument(help="A run's model.safetensors, or general for the ready model.")],
    images: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    out: Annotated[Path, Option(help="Folder for the tables and the report. A stopped job resumes there.")],
    min_score: Annotated[
        float | None, Option(help="Lowest score that is counted; by default the model's threshold.")
    ] = None,
    um_per_px: Annotated[
        float | None, Option(help="The size of a pixel; gives sizes in micrometres.")
    ] = None,
    samples: Annotated[
        Path | None, Option(help="A table of image, volume_l and subsample_fraction; gives concentrations.")
    ] = None,
    ecotaxa: Annotated[bool, Option("--ecotaxa", help="Also write ecotaxa.zip, ready to import.")] = False,
    biomass: Annotated[
        Path | None, Option(help="A table of taxon, a, b, length_unit and weight_unit; gives biomass.")
    ] = None,
    animal_length: Annotated[
        float | None, Option(help="For general: a usual animal's length in pixels, as a hint of the scale.")
    ] = None,
) -> None:
    """Find, outline, count and measure the animals in images."""
    from plankexp.predict import predict

    keep_freed_memory()
    summary = predict(model, images, out, min_score, um_per_px, samples, ecotaxa, biomass, animal_length)
    total = sum(found.total() for found in summary.counts.values())
    print(f"{total} animals in {len(summary.counts)} images: open {out / 'report.html'}")
    print(f"To correct the counts and measure their error: plankexp review {shlex.quote(str(out))}")
    exit_if_failed(summary.failures)
