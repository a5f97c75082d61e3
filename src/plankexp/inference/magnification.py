"""Noticing images that have another magnification than the training images.

Each object votes on whether it is too small or too large. The votes are counted for each image, and for the
whole job, because many images hold too few objects to tell.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from plankexp._utils.typing import Array
from plankexp.data.images.scans import Scan
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instances
from plankexp.naming.corrections import CorrectedNamer
from plankexp.naming.features import features_of
from plankexp.naming.views import Patch
from plankexp.naming.zooms import likeliest_zooms

MOST_VOTERS = 48  # objects of one image
ZOOM_WITHIN = 1.25  # a factor, by which an object may differ from the namer's examples
THICKNESS_WITHIN = 1.1  # a factor; it is small, as it counts from the ends of a class's range
SHARE_IF_RIGHT = 0.4  # of the votes, which one side may get although the magnification is right
SHARE_IF_WRONG = 0.7  # that it gets if the magnification is wrong
WINNING_SHARE = 0.55
BY_CHANCE = 0.01  # votes are believed if chance would give them less often than this
FEWEST_OUTLINED = 12  # objects that are needed to judge an image by the share that is counted
LEAST_COUNTED_SHARE = 0.03
ADVICE = "Check the magnification."


class SizeVotes(NamedTuple):
    """Numbers of objects."""

    smaller: int = 0
    larger: int = 0
    voters: int = 0
    outlined: int = 0
    counted: int = 0

    @property
    def sides(self) -> dict[str, int]:
        return {"smaller": self.smaller, "larger": self.larger}

    def winner(self) -> str | None:
        """The side that has most of the votes, and more than chance explains."""
        for side, votes in self.sides.items():
            is_most = votes > WINNING_SHARE * self.voters
            if is_most and bdtrc(votes - 1, self.voters, SHARE_IF_RIGHT) < BY_CHANCE:
                return side
        return None

    def rules_out(self, side: str) -> bool:
        return bdtr(self.sides[side], self.voters, SHARE_IF_WRONG) < BY_CHANCE


def size_votes(predictor: Predictor, scan: Scan, found: Instances, um_per_px: float | None) -> SizeVotes:
    """`found` holds every outlined object, because a wrong magnification keeps many from being counted."""
    card = predictor.card
    if card.any_scale or not card.familiar:
        return SizeVotes()
    zoom = predictor.tiling(um_per_px).tile / card.tiling.tile
    step = max(ceil(len(found) / MOST_VOTERS), 1)
    voters = [found[index] for index in found.reading_order()[::step]]
    namer = predictor.namer.namer if isinstance(predictor.namer, CorrectedNamer) else predictor.namer
    if namer:
        features = features_of(predictor.network.backbone, (Patch.of(scan, item, zoom) for item in voters))
        votes = _votes(likeliest_zooms(namer, features), ZOOM_WITHIN)
    else:
        likely = [item for item in voters if item.score >= card.threshold]
        votes = _votes(card.familiar.thickness_ratios(likely, card.classes, zoom), THICKNESS_WITHIN)
    return votes._replace(outlined=len(found), counted=len(found.above(card.threshold)))


def _votes(ratios: Array, within: float) -> SizeVotes:
    smaller = int(np.count_nonzero(ratios < 1 / within))
    larger = int(np.count_nonzero(ratios > within))
    return SizeVotes(smaller, larger, voters=len(ratios))


def size_warnings(images: Sequence[SizeVotes]) -> list[tuple[str, ...]]:
    """The warnings for each image of a job."""
    job_winner = SizeVotes(*map(sum, zip(*images))).winner()
    return [_warnings(votes, job_winner) for votes in images]


def _warnings(votes: SizeVotes, job_winner: str | None) -> tuple[str, ...]:
    if winner := votes.winner():
        return (f"Most objects are {winner} than the training animals. {ADVICE}",)
    if job_winner and not votes.rules_out(job_winner):
        return (f"In the images together, most objects are {job_winner} than the training animals. {ADVICE}",)
    if votes.outlined >= FEWEST_OUTLINED and votes.counted < LEAST_COUNTED_SHARE * votes.outlined:
        return (f"Hardly any of its {votes.outlined} objects is like a training animal. {ADVICE}",)
    return ()
