"""How pseudo community images are painted. The defaults are in conf/base/pci.yaml."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
)

from plankexp.settings.base import Factors, Section, Share, ordered

BATCH_PIXELS = 4 * 256**2
MAX_BLUR_SIGMA = 32  # a wider blur leaves nothing of a background, and takes long

Sigma = Annotated[NonNegativeFloat, Field(le=MAX_BLUR_SIGMA)]


class PciSettings(Section):
    rank: Literal["species", "genus", "family", "order", "class"]
    generated: Literal["none", "ddpm", "stylegan3", "both"]
    per_class: PositiveInt | None
    blur: bool
    blur_sigma: Annotated[tuple[Sigma, Sigma], AfterValidator(ordered)]
    count: Annotated[tuple[NonNegativeInt, PositiveInt], AfterValidator(ordered)]
    distractors: NonNegativeInt
    scale: Factors
    longest: Factors | None
    lsj: Factors
    lsj_usual: Factors
    lsj_usual_share: Share
    paste: Literal["opaque", "translucent"]
    jitter: Share
    touching: Share
    groups: Share
    stretch: Share
    bend: bool
    alike: Share
    max_cover: Share | None
    optics: bool
    photos: Share
    fixed: PositiveInt | None
    batch_size: PositiveInt | None
    augment: list[dict[str, Any]]

    @property
    def usual_zooms(self) -> tuple[float, float]:
        """`lsj_usual`, kept within `lsj`. It is all of `lsj` if no zoom is to be drawn more often."""
        if not self.lsj_usual_share:
            return self.lsj
        least, most = self.lsj
        low, high = (min(max(zoom, least), most) for zoom in self.lsj_usual)
        return low, high

    def batch_for(self, size: int) -> int:
        """The batch size. Unless it is set, a step has about the same number of pixels at any `size`."""
        return self.batch_size or max(2, round(BATCH_PIXELS / size**2))
