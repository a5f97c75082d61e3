"""What `predict` was told, and what it said, as far as it is needed to write the results again."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from plankexp.ecology.assignment import SampleAssignment
from plankexp.ecology.biomass import LengthWeights
from plankexp.ecology.samples import SampleRow, Subsample


class JobOptions(BaseModel):
    """It is stored as `Job.options`. It holds the content of the user's tables, and no path."""

    model_config = ConfigDict(frozen=True)

    ecotaxa: bool = False
    length_weights: LengthWeights | None = None

    volume_unit: str | None = None
    fraction_source: str = ""
    sample_rows: dict[str, SampleRow] = {}  # by image
    incomplete: list[tuple[Subsample, str]] = []  # the subsamples that lack a picture, each with the reason
    station_fault: str = ""  # why the table's dates and places could not be read

    min_score: float | None = None  # if the user gave one
    model_threshold: float = 0.0
    model_um_per_px: float | None = None
    model_takes_any_scale: bool = False
    made_data: bool = False

    failures: list[str] = []  # a line for each picture that was not counted
    summary: str = ""  # of what was read

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def samples(self) -> SampleAssignment:
        """Each call gives a new one, which may be changed."""
        rows = dict(self.sample_rows)
        return SampleAssignment(self.volume_unit, self.fraction_source, rows, dict(self.incomplete))
