"""Sizes against shapes whose answers are known, and against scikit-image."""

from itertools import pairwise
from math import pi

import cv2
import numpy as np
import pytest
from conftest import dense, random_animals, stroke
from pycocotools import mask as coco_mask
from skimage import draw
from skimage.measure import regionprops

from plankexp.data.annotations.coco import CocoImage
from plankexp.data.annotations.polygons import polygons
from plankexp.data.images.scans import Scan
from plankexp.ecology.body import body_sizes
from plankexp.ecology.measures import COLUMNS, PHYSICAL_COLUMNS, measure, measure_columns
from plankexp.ecology.packed import PackedMasks
from plankexp.evaluation.faults import cases
from plankexp.geometry import dilate
from plankexp.instances import Instance, Instances

SIZE = (300, 300)


def ellipse(length, width, degrees):
    mask = np.zeros(SIZE, bool)
    mask[draw.ellipse(150.3, 149.8, width / 2, length / 2, SIZE, np.radians(degrees))] = True
    return mask


def tube(points, width):
    """Every pixel within half of `width` of the line, and the length from tip to tip."""
    fine = np.concatenate([np.linspace(a, b, 12) for a, b in pairwise(points)])
    mask = np.zeros(SIZE, bool)
    for x, y in fine:
        mask[draw.disk((y, x), width / 2, shape=SIZE)] = True
    return mask, np.linalg.norm(np.diff(points, axis=0), axis=1).sum() + width


def length_and_width(mask):
    length, width, _, _ = body_sizes(PackedMasks.of([Instance(0, 0, mask)]))[:, 0]
    return length, width


def measured(*masks, um_per_px=None, image=None):
    scan = Scan.of(np.zeros((*SIZE, 3), np.uint8) if image is None else image)
    return measure(scan, Instances.of(SIZE, map(Instance.trimmed, masks)), um_per_px)


@pytest.mark.parametrize("degrees", [0, 20, 45, 77])
@pytest.mark.parametrize(("length", "width"), [(60, 60), (120, 50), (200, 16)])
def test_an_ellipse_has_its_axes_and_its_volume(length, width, degrees):
    [row] = measured(ellipse(length, width, degrees))
    assert row["length_px"] == pytest.approx(length, rel=0.03)
    assert row["width_px"] == pytest.approx(width, abs=1)
    assert row["biovolume_px3"] == pytest.approx(pi / 6 * length * width**2, rel=0.12)
    angles = np.linspace(0, 2 * pi, 2000)
    around = np.hypot(np.diff(length * np.cos(angles)), np.diff(width * np.sin(angles))).sum() / 2
    assert row["perimeter_px"] == pytest.approx(around, rel=0.05)


@pytest.mark.parametrize("width", [6, 14, 30])
@pytest.mark.parametrize("turn", [0.5, 1, 1.5])
def test_a_curved_body_is_measured_along_itself(width, turn):
    angles = 0.4 + np.linspace(0, turn * pi, 60)
    mask, length = tube(150 + 80 * np.stack([np.cos(angles), np.sin(angles)], axis=1), width)
    assert length_and_width(mask) == (pytest.approx(length, rel=0.03), pytest.approx(width, abs=1))


def test_a_sinuous_body_is_too():
    x = np.linspace(30, 270, 80)
    mask, length = tube(np.stack([x, 150 + 35 * np.sin(x / 22)], axis=1), 12)
    assert length_and_width(mask)[0] == pytest.approx(length, rel=0.03)


def test_antennae_are_not_the_length():
    copepod = ellipse(100, 40, 0) | stroke(SIZE, [(190, 30), (185, 150), (190, 270)], 3)
    assert length_and_width(copepod) == (pytest.approx(100, rel=0.04), pytest.approx(40, abs=1.5))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "thick_parts", [[(0, 8)], [(26, 34)], [(0, 25), (30, 60)], [(0, 9), (24, 33), (50, 60)]]
)
def test_a_bent_body_does_not_end_where_it_gets_thin(thick_parts, seed):
    """A tentacle with one lump, a body with a waist, and a chain of cells."""
    angles = seed + np.linspace(-0.27, 0.27, 60)
    arc = 500 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points = 150 + arc - arc[30]
    mask, length = tube(points, 3)
    for start, stop in thick_parts:
        mask |= tube(points[start:stop], 18)[0]
    thick_ends = (thick_parts[0][0] == 0) + (thick_parts[-1][1] == 60)
    assert length_and_width(mask) == (
        pytest.approx(length + 7.5 * thick_ends, rel=0.04),
        pytest.approx(18, abs=1),
    )


def test_a_stray_speck_is_not_measured_for_the_body_though_it_is_thicker():
    mask = np.zeros(SIZE, bool)
    mask[100:106, 20:220] = True
    mask[draw.disk((200, 200), 6)] = True
    assert length_and_width(mask) == pytest.approx((200, 6), abs=0.5)


def test_neither_a_tuft_on_an_antenna_nor_the_tentacle_of_a_ball_is_body():
    copepod = ellipse(100, 40, 0) | stroke(SIZE, [(190, 30), (185, 150), (190, 270)], 3)
    for row in (30, 270):
        copepod[draw.disk((row, 190), 10)] = True
    assert length_and_width(copepod)[0] == pytest.approx(100, rel=0.04)
    ball = ellipse(50, 44, 0) | stroke(SIZE, [(150, 150), (200, 170), (295, 175)], 3)
    assert length_and_width(ball)[0] == pytest.approx(50, rel=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_any_mask_gives_sane_sizes(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 14, 2)) < rng.uniform(0.2, 1)
    mask[0, 0] = True
    length, width = length_and_width(mask)
    assert 0.9 <= width <= length <= mask.size + 2


def test_a_missing_pixel_and_a_gap_change_nothing():
    disc = ellipse(100, 100, 0)
    disc[150, 150] = False
    assert length_and_width(disc) == pytest.approx((100, 100), abs=1)
    rod = np.ones((12, 412), bool)
    rod[:, 150:156] = False
    assert length_and_width(rod) == pytest.approx((412, 12), abs=0.5)


def some_body(rng):
    """An ellipse or a bent tube, its length and width, and a point on it with the direction across."""
    if rng.random() < 0.5:
        length, degrees = rng.uniform(100, 250), rng.uniform(0, 180)
        width = rng.uniform(20, 100)
        across = np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
        point = 150 + rng.uniform(-0.3, 0.3) * length * np.array([across[1], -across[0]])
        return ellipse(length, width, degrees), length, width, point, across
    angles, width = rng.uniform(0, 6) + np.linspace(0, rng.uniform(1.5, 4), 30), rng.uniform(10, 30)
    spokes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    mask, length = tube(150 + 90 * spokes, width)
    across = spokes[rng.integers(5, 25)]
    return mask, length, width, 150 + 90 * across, across


@pytest.mark.parametrize("damage", ["pinholes", "hole", "gap", "gap and pinholes", "speck"])
@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_mask_has_the_size_of_the_whole_body(seed, damage):
    rng = np.random.default_rng(seed)
    mask, length, width, point, across = some_body(rng)
    if "pinholes" in damage:
        mask &= rng.random(SIZE) > 0.03
    if damage == "hole":
        mask[draw.disk(point[::-1], width / 6)] = False
    if "gap" in damage:
        mask &= ~stroke(SIZE, [point - width * across, point + width * across], int(rng.integers(2, 9)))
    if damage == "speck":
        mask[2:4, 2:4] = True
    assert length_and_width(mask) == (pytest.approx(length, rel=0.04), pytest.approx(width, abs=2.5))


def test_a_crack_and_a_clear_middle_are_body_but_the_eye_of_a_coil_is_not():
    disc = ellipse(100, 100, 0)
    for damage in (stroke(SIZE, [(150, 150), (290, 170)], 2), ellipse(60, 60, 0)):
        assert length_and_width(disc & ~damage) == pytest.approx((100, 100), abs=2)
    assert length_and_width(disc & ~ellipse(80, 80, 0)) == pytest.approx((90 * pi, 10), rel=0.1)


@pytest.mark.parametrize(("gap", "touching"), [(0, 1), (1, 1), (2, 0)])
def test_touching_is_the_same_in_the_table_and_in_the_errors(gap, touching):
    pair = Instances.of(SIZE, [Instance(x, 9, np.ones((9, 9), bool)) for x in (9, 18 + gap)])
    scan, image = Scan.of_grey(np.zeros(SIZE, np.uint8)), CocoImage.of("a", pair)
    assert [row["touches_animal"] for row in measure(scan, pair)] == [touching] * 2
    assert [case.touching for case in cases(image, image, 0)] == [touching] * 2
    # Debris touches an animal only if that is counted.
    for counted, expected in ((pair.objects[:1], [1, touching]), ((), [0, 0])):
        rows = measure(scan, pair, counted=Instances.of(SIZE, counted))
        assert [row["touches_animal"] for row in rows] == expected


def test_place_and_grey_equal_scikit_images():
    rng = np.random.default_rng(0)
    grey, mask = rng.integers(0, 256, SIZE, np.uint8), ellipse(90, 30, 30)
    [row], [region] = measured(mask, image=np.dstack([grey] * 3)), regionprops(mask.astype(int), grey)
    expected = {
        "x_px": region.centroid[1] + 0.5,
        "y_px": region.centroid[0] + 0.5,
        "area_px": region.area,
        "equivalent_diameter_px": region.equivalent_diameter_area,
        "grey_mean_8bit": region.intensity_mean,
        "grey_sd_8bit": region.intensity_std,
        "grey_min_8bit": region.intensity_min,
        "grey_median_8bit": np.median(grey[mask]),
        "grey_max_8bit": region.intensity_max,
        "perimeter_px": region.perimeter_crofton,
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=0.006)


def test_physical_sizes_need_a_calibration_and_take_its_powers():
    mask = ellipse(90, 30, 30)
    [plain], [row] = measured(mask), measured(mask, um_per_px=2)
    assert list(plain) == list(COLUMNS) and list(row) == [*COLUMNS, *PHYSICAL_COLUMNS]
    ratios = [row[a] / row[b] for a, b in (("length_um", "length_px"), ("area_um2", "area_px"))]
    assert [*ratios, row["biovolume_um3"] / row["biovolume_px3"]] == pytest.approx([2, 4, 8], rel=1e-3)


def scanned(mask, aspect):
    """The measures of a body whose picture has pixels `aspect` times as tall as wide."""
    rows = ((np.arange(int(len(mask) / aspect)) + 0.5) * aspect).astype(int)
    masks = PackedMasks.of([Instance.trimmed(mask[rows])])
    columns = measure_columns(masks, np.zeros(len(masks.pixels), np.uint8), (2000, 2000), 1, aspect)
    return {name: values[0] for name, values in columns.items()}


@pytest.mark.parametrize("aspect", [0.3, 1.4, 2])
@pytest.mark.parametrize("seed", range(8))
def test_physical_sizes_are_those_of_the_true_shape_when_pixels_are_not_square(seed, aspect):
    mask, length, width, _, _ = some_body(np.random.default_rng(seed))
    row = scanned(mask, aspect)
    assert row["length_um"] == pytest.approx(length, rel=0.05)
    assert row["width_um"] == pytest.approx(width, abs=1 + max(aspect, 1))
    assert row["area_um2"] == pytest.approx(mask.sum(), rel=0.02)
    assert row["area_px"] == pytest.approx(mask.sum() / aspect, rel=0.02)
    assert row["perimeter_um"] == pytest.approx(regionprops(mask.astype(int))[0].perimeter_crofton, rel=0.08)


def test_a_ball_is_round_in_micrometres_and_flat_in_pixels():
    row = scanned(ellipse(140, 140, 0), 1.4)
    assert (row["length_um"], row["width_um"], row["equivalent_diameter_um"]) == pytest.approx(
        [140] * 3, abs=2
    )
    assert (row["length_px"], row["width_px"]) == pytest.approx((140, 100), abs=2)


@pytest.mark.parametrize("seed", range(5))
def test_contacts_equal_the_distances_between_all_pixels(seed):
    animals = random_animals(np.random.default_rng(seed), SIZE, 25)
    masks = [dense(animal, SIZE) for animal in animals]
    cover = np.sum(masks, axis=0)
    expected = [int((dilate(mask, 2) & (cover > mask)).any()) for mask in masks]
    assert [row["touches_animal"] for row in measured(*masks)] == expected
    assert 0 < sum(expected) < len(expected)


def test_contacts_go_by_outlines_not_boxes():
    lines = [[(20, 20), (120, 120)], [(40, 20), (140, 120)], [(200, 0), (200, 60)], [(170, 40), (230, 40)]]
    rows = measured(*(stroke(SIZE, line, 4) for line in lines))
    assert [(row["touches_border"], row["touches_animal"]) for row in rows] == [
        (0, 0),
        (0, 0),
        (1, 1),
        (0, 1),
    ]


def test_polygons_give_the_mask_back():
    ring = ellipse(120, 100, 0) & ~ellipse(80, 60, 0)
    dot, parts = np.zeros(SIZE, bool), stroke(SIZE, [(5, 5), (90, 20)], 9) | ellipse(30, 20, 10)
    dot[7, 9] = True
    blobs = [dense(one, SIZE) for one in random_animals(np.random.default_rng(0), SIZE, 20)]
    for mask in [ring, dot, parts, *blobs]:
        outline = polygons(Instance.trimmed(mask))
        back = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(outline, *SIZE))) > 0
        assert (back & mask).sum() / (back | mask).sum() > 0.93
        assert back.sum() == pytest.approx(mask.sum(), rel=0.04)
        assert sum(map(len, outline)) / 2 < 20 + cv2.Canny(mask * np.uint8(255), 1, 1).astype(bool).sum() / 3
