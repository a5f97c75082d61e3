"""From crops and scans to a dataset, with no mask drawn: `plankexp prepare` as a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from plankexp.allocator import keep_freed_memory
from plankexp.cutting import ledger as kinds
from plankexp.cutting.harvest import harvest_backgrounds
from plankexp.cutting.individuals import cut_individuals
from plankexp.cutting.ledger import Ledger
from plankexp.cutting.sources import Source, find_sources
from plankexp.data import calibration
from plankexp.data.calibration import Calibration
from plankexp.data.images import camera_of, list_images
from plankexp.data.table import folded
from plankexp.data.taxonomy import HIERARCHY, RANKS, read_taxonomy
from plankexp.errors import InputError, check_positive
from plankexp.files import exclusive, write_csv
from plankexp.reports.cuts import write_contact_sheet

STEPS = 400  # for each of the two U-Nets


@dataclass
class Prepared:
    counts: dict[str, int]  # files in each folder of the dataset
    failures: list[str]  # one line for each file that could not be read


def prepare(
    crops: Path | str,
    out: Path | str,
    scans: Path | str | None = None,
    um_per_px: float | None = None,
    steps: int = STEPS,
) -> Prepared:
    """Add to the dataset in `out` the crops and scans that it has not had yet. No file is replaced."""
    out = Path(out)
    check_positive("--um-per-px", um_per_px)
    for given in filter(None, (crops, scans)):
        if out.resolve().is_relative_to(Path(given).resolve()):
            raise InputError(
                f"--out {out} lies in {given}, where its files would pass for input; choose another"
            )
    sources, photos = find_sources(Path(crops)), _find_scans(Path(scans)) if scans else []
    known = _calibration(out, sources, photos, um_per_px)
    keep_freed_memory()
    with exclusive(out, kinds.KINDS):
        if known != Calibration():
            known.write(out / calibration.FILE)
        _add_taxonomy(out / "taxonomy.csv", sources)
        ledger = Ledger(out)
        failures = cut_individuals(sources, ledger, known.camera, steps)
        failures += harvest_backgrounds(photos, ledger, known, steps)
        files = {kind: list_images(out / kind) for kind in kinds.KINDS}
        doubtful_first = sorted(files, key=lambda kind: kind != kinds.DOUBTFUL)
        shown = [path for kind in doubtful_first for path in files[kind]]
        write_contact_sheet(out, shown, ledger.doubts, failures)
    return Prepared({kind: len(paths) for kind, paths in files.items()}, failures)


def _find_scans(path: Path) -> list[Path]:
    photos = [path] if path.is_file() else list_images(path)
    if not photos:
        raise InputError(
            f"--scans {path}: {'it holds no images' if path.exists() else 'there is no such folder'}"
        )
    return photos


def _calibration(
    out: Path, sources: Sequence[Source], photos: Sequence[Path], given: float | None
) -> Calibration:
    earlier = Calibration.read(out / calibration.FILE)
    stated = given or calibration.shared((source.um_per_px for source in sources), "the crops")
    calibration.shared([earlier.um_per_px, stated], f"{out} and these crops")
    camera = earlier.camera or camera_of([[source.path for source in sources], photos])
    return Calibration(um_per_px=earlier.um_per_px or stated, camera=camera)


def _add_taxonomy(path: Path, sources: Sequence[Source]) -> None:
    """A row for each folder whose name does not say all that the user's table did."""
    table = read_taxonomy(path) if path.exists() else {}
    new = {
        source.folder.name: source.listed
        for source in sources
        if source.listed
        and (source.listed.lineage or source.listed.name != source.folder.name)
        and folded(source.folder.name) not in table
    }
    if new:
        rows = [{"name": name, "taxon": taxon.name, **taxon.lineage} for name, taxon in (table | new).items()]
        write_csv(path, ["name", "taxon", *RANKS, HIERARCHY], rows)
