"""The page of errors that `plankexp evaluate --report` writes."""

from pathlib import Path

from plankexp.data.images import read_image
from plankexp.data.splits import locate_photo
from plankexp.errors import InputError
from plankexp.evaluation.faults import breakdown
from plankexp.evaluation.files import pair_images, read_files
from plankexp.reports.faults import worst_cases
from plankexp.reports.html import write_report


def write_error_report(truth: Path | str, predictions: Path | str, page: Path | str) -> None:
    """The photos must lie with `truth`, as in a dataset."""
    truth, page = Path(truth), Path(page)
    if page.exists():
        raise InputError(f"{page} exists; delete it, or choose another --report")
    true, predicted = read_files(truth, predictions)
    pairs, threshold = pair_images(true, predicted, truth, predictions)
    worst = worst_cases(pairs, threshold, lambda index: read_image(locate_photo(true, pairs[index][0])))
    write_report(page, "errors.html", name=truth.name, counts=breakdown(pairs, threshold), worst=worst)
