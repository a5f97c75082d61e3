"""The outliner's turned windows."""

import cv2
import numpy as np
import pytest
import torch
from conftest import dense
from skimage.measure import regionprops

from plankexp.inference.predictor import _pieces
from plankexp.models.seeded.duplicates import merge_duplicates
from plankexp.models.seeded.windows import MARGIN, REACH, fit_windows, move, sides, whole_tile
from plankexp.models.segmenter import Detections
from plankexp.tiling import Tiling

TILE = whole_tile(128, torch.device("cpu"))


def oval(centre, axes, angle, side=128):
    return cv2.ellipse(np.zeros((side, side), np.uint8), (centre, axes, angle), 1, -1) > 0


def in_windows(masks):
    logits = torch.from_numpy(np.array(masks)) * 8.0 - 4
    seeds = torch.tensor(np.array([np.argwhere(mask).mean(0)[::-1] + 0.5 for mask in masks])).float()
    windows = fit_windows(logits, TILE, seeds)
    return move(logits, TILE, windows, (64, 128), -4), windows, seeds


@pytest.mark.parametrize("seed", range(8))
def test_a_window_follows_the_moments_and_gives_the_mask_back(seed):
    rng = np.random.default_rng(seed)
    mask = oval(rng.uniform(50, 78, 2), (rng.uniform(50, 90), rng.uniform(8, 30)), rng.uniform(0, 180))
    logits, windows, seeds = in_windows([mask])
    [region] = regionprops(mask.astype(int))
    lengths = np.array([region.axis_major_length, region.axis_minor_length])
    assert sides(windows)[0].numpy() == pytest.approx(2 * (REACH * lengths / 4 + MARGIN), rel=0.01)
    assert windows[0, :, 2].numpy() == pytest.approx(np.array(region.centroid[::-1]) + 0.5, abs=0.01)
    assert sides(fit_windows(logits, windows, seeds)) == pytest.approx(sides(windows), rel=0.03)
    found = Detections(logits, *torch.ones(3, 1), windows=windows)
    for zoom in (1, 3):
        [piece] = _pieces(found, (0, 0, 128 * zoom, 128 * zoom), Tiling(128 * zoom, 0, 128))
        seen, truth = dense(piece.seen, (128 * zoom,) * 2), mask.repeat(zoom, 0).repeat(zoom, 1)
        assert (seen & truth).sum() > 0.95 * (seen | truth).sum()


def test_duplicates_merge_but_crossing_parallel_and_riding_animals_do_not():
    masks = [
        oval((64, 64), (90, 12), 30),
        oval((65, 64), (86, 12), 31),  # a duplicate
        oval((64, 64), (90, 12), 120),
        oval((58, 74), (90, 12), 30),
        oval((64, 64), (10, 8), 0),
    ]
    logits, windows, _ = in_windows(masks)
    kept, _, votes = merge_duplicates(logits, windows, torch.tensor([0.9, 0.6, 0.5, 0.4, 0.3]))
    assert kept.tolist() == [0, 2, 3, 4]
    assert votes[0].tolist() == pytest.approx([0.6, 0.4, 0, 0, 0])
