"""The ellipse's axes and the Feret diameter, against scikit-image and against known shapes."""

import numpy as np
import pytest
from conftest import random_animals
from scipy.spatial.distance import pdist
from skimage import draw
from skimage.measure import find_contours, regionprops

from plankexp.ecology.axes import measure_axes


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    masks = [animal.mask for animal in random_animals(rng, (200, 200), 8)]
    masks.append(rng.random((30, 17)) < 0.1)  # in many pieces
    masks += [np.ones((1, 1), bool), np.ones((1, 9), bool), np.eye(6, dtype=bool)[::-1]]
    for mask in masks:
        [expected] = regionprops(mask.astype(int))
        found = measure_axes(mask)
        assert found["major_axis_px"] == pytest.approx(expected.axis_major_length, abs=0.006)
        assert found["minor_axis_px"] == pytest.approx(expected.axis_minor_length, abs=0.006)
        outline = np.concatenate(find_contours(np.pad(mask, 1), 0.5))
        assert found["feret_px"] == pytest.approx(pdist(outline).max(), abs=0.006)
        # regionprops first paints the convex hull, which adds pixels at its edge.
        assert -0.006 < expected.feret_diameter_max - found["feret_px"] < 1


def test_an_ellipse_has_its_own_axes_in_micrometres():
    mask = np.zeros((200, 200), bool)
    mask[draw.ellipse(100, 100, 25, 80, rotation=0.6)] = True
    found = measure_axes(mask, um_per_px=2.5)
    sizes = [found[name] for name in ("major_axis_um", "minor_axis_um", "feret_um")]
    assert sizes == pytest.approx([400, 125, 400], rel=0.01)
