"""The settings that spread PCIs over instruments and crowds."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from test_pci import core, paint, painter

from plankexp.pci.optics import Optics, photograph
from plankexp.pci.plan import ALIKE


def seen(passed, **weights):
    water = torch.full_like(passed, 0.5)
    return photograph(water, passed, torch.tensor([Optics(**weights)]))[0].numpy()


@pytest.fixture
def passed():
    light = torch.ones(1, 3, 64, 64)
    light[..., 24:40, 24:40] = torch.tensor([0.4, 0.6, 0.2])[:, None, None]
    return light


def test_plain_bright_field_multiplies_the_water(passed):
    assert np.allclose(seen(passed, body=-1.0, colour=-1.0), 0.5 * passed[0], atol=1e-6)


def test_a_halo_is_the_blurred_absorption_less_the_sharp(passed):
    grey = 1 - passed[0].mean(0).numpy()
    expected = 0.5 * (1 + 0.8 * (gaussian_filter(grey, 4) - grey))
    assert np.abs(seen(passed, halo=0.8, halo_sigma=4.0) - expected).max() < 0.01


def test_optics_change_the_picture_and_never_the_labels():
    numbers = range(48)
    plain = paint(painter(paste="translucent", count=(1, 1)), numbers)
    varied = paint(painter(paste="translucent", count=(1, 1), optics=True), numbers)
    assert torch.equal(plain.masks, varied.masks)
    contrasts = []
    for image, [mask] in zip(varied.images.mean(1), varied.masks):
        if core(mask).any():
            contrasts.append(float(image[core(mask)].mean() - image.median()))
    assert min(contrasts) < -0.3 and max(contrasts) > 0.3  # bright field and dark field


def test_a_pci_of_one_kind_takes_neighbours_in_the_dataset():
    def spreads(alike):
        one = painter(shades=range(40), labels=range(40), alike=alike)
        chosen = one.planner.batch(range(60)).individual
        assert len(chosen.unique()) > 35
        return chosen.amax(1) - chosen.amin(1)

    assert (spreads(1) < ALIKE).all()
    assert (spreads(0) >= ALIKE).all()


@pytest.mark.parametrize(("cover", "count"), [(0.001, 1), (0.1, 4), (1, 10)])
def test_the_cover_limits_the_count(cover, count):
    """A bar has 400 pixels, and a scene 16,384."""
    one = painter(count=(10, 10), scale=(1, 1), max_cover=cover)
    assert one.planner.batch(range(4)).used.sum(1).tolist() == [count] * 4
