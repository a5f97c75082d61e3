"""The white level of deep images."""

import cv2
import numpy as np
import pytest
import tifffile

from plankexp.data.images import camera_of, read_image, tiff
from plankexp.data.images.bit_depth import FROM_CAMERA, FROM_FILE, Camera, to_rgb8
from plankexp.data.images.scans import open_scan

WATER = np.s_[:50, 200:]


def scene(water, animals):
    pixels = np.full((300, 300), float(water))
    for x in (40, 120, 200):
        pixels[150:170, x : x + 40] = animals
    noisy = pixels + np.random.default_rng(0).normal(0, 0.01 * water, pixels.shape)
    return noisy.clip(0, 65535).astype(np.uint16)


def water_of(pixels, camera=None):
    return to_rgb8(pixels, camera)[WATER].mean()


@pytest.mark.parametrize("camera", [None, Camera(4095, 0.8), Camera(65535, 0.8)])
def test_a_little_more_light_changes_the_picture_little(camera):
    waters = [water_of(scene(level, level / 3), camera) for level in 300 * 1.06 ** np.arange(90)]
    assert np.abs(np.diff(np.log(waters))).max() < 0.08
    assert min(waters) > 95 and max(waters) < 255


@pytest.mark.parametrize("camera", [None, Camera(4095, 0.9)])
@pytest.mark.parametrize(("side", "level"), [(1, 65535), (20, 65535), (20, 9000), (30, 40000)])
def test_a_glint_changes_nothing(camera, side, level):
    pixels = scene(3700, 1200)
    before = water_of(pixels, camera)
    pixels[220 : 220 + side, 20 : 20 + side] = level
    assert water_of(pixels, camera) == pytest.approx(before, abs=1.5)


def test_one_small_animal_in_dark_field_is_no_glint():
    pixels = scene(1000, 1000)
    pixels[100:110, 100:120] = 30_000
    assert water_of(pixels) < 10


@pytest.mark.parametrize("camera", [None, Camera(4095, 0.8)])
def test_a_frame_with_the_lamp_off_stays_dark(camera):
    pixels = np.random.default_rng(0).normal(100, 6, (300, 300)).astype(np.uint16)
    assert water_of(pixels, camera) < 7


def test_the_images_of_a_job_share_one_white_level(tmp_path):
    paths = [tmp_path / f"{level}.png" for level in (12_000, 16_000, 17_000, 300)]
    for path in paths[:3]:
        cv2.imwrite(str(path), scene(int(path.stem), 4000))
    empty_with_glint = scene(300, 300)
    empty_with_glint[:20, :20] = 60_000
    cv2.imwrite(str(paths[3]), empty_with_glint)
    camera = camera_of([paths])
    gains = [read_image(path, camera)[WATER].mean() / int(path.stem) for path in paths[:3]]
    assert gains == pytest.approx([225 / 17_000] * 3, rel=0.02)


def test_a_model_keeps_its_white_level_for_images_like_its_own(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), scene(2000, 700))
    trained = Camera(4095, 0.7)
    assert camera_of([[tmp_path / "a.png"]], trained) == trained
    with open_scan(tmp_path / "a.png", trained) as scan:
        assert scan.white == (4095, FROM_CAMERA)


@pytest.mark.parametrize(
    "options", [{"ome": True, "metadata": {"SignificantBits": 12}}, {"extratags": [(281, "H", 1, 4095)]}]
)
def test_a_white_level_that_the_file_states_is_used(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", scene(1000, 300), **options)
    with open_scan(tmp_path / "a.tif") as scan:
        assert scan.white == (4095, FROM_FILE)
        assert scan.read((200, 0, 300, 50)).mean() == pytest.approx(1000 / 4095 * 255, abs=0.5)


@pytest.mark.parametrize("factor", [np.uint16(1), np.uint16(257), np.float32(1 / 255)])
def test_a_deep_copy_of_an_8_bit_image_gives_the_same_pixels(factor):
    pixels = scene(180, 60)
    assert (to_rgb8((pixels * factor).astype(factor.dtype))[..., 0] == pixels).all()


@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize(
    ("kind", "water", "offset"),
    [
        ("i2", 3700, -32768),
        ("i2", 60_000, -32768),
        ("i2", 3700, -3700),
        ("i4", 3700, -9000),
        ("f4", 3700, -3700),
    ],
)
def test_pixels_below_zero_keep_their_animals(tmp_path, monkeypatch, kind, water, offset, windowed):
    if windowed:
        monkeypatch.setattr(tiff, "WINDOWED_ABOVE", 100**2)
    pixels = scene(water, 0).astype(int)
    pixels[150:170, 40:80] += water // 2  # a paler animal
    tifffile.imwrite(tmp_path / "a.tif", (pixels + offset).astype(kind), tile=(64, 64))
    with open_scan(tmp_path / "a.tif") as scan:
        shown = scan.read((0, 0, 300, 300))
    greys = [shown[WATER].mean(), shown[150:170, 40:80].mean(), shown[150:170, 120:160].mean()]
    assert greys == pytest.approx([228, 114, 0], abs=8)
