"""The names in a dataset's folder that both `prepare` and training must know. See docs/data.md."""

import re

INDIVIDUALS = "individuals"
DOUBTFUL = "doubtful"
DISTRACTORS = "distractors"
BACKGROUNDS = "backgrounds"
SCANS = "scans"  # real images as they are; `prepare` gives each the name of the background made from it
UNSURE_LABEL = f"{DOUBTFUL}/_unsure_label"  # cuts whose taxon is in doubt, whatever their outline
REMOVED = "removed"  # what `prepare` made from a crop or a scan that has since changed or gone
PREPARED = "prepared.jsonl"
TAXONOMY = "taxonomy.csv"
REVIEWED_CROPS = "reviewed-crops"  # in a folder of results, which may lie among the photos


def scan_stem(window_stem: str) -> str:
    """The name of the scan that a window is from. `prepare` names one of several windows `NAME_x0_y0`."""
    return re.sub(r"_x\d+_y\d+$", "", window_stem)
