from itertools import islice

import cv2
import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from scipy.ndimage import distance_transform_edt, gaussian_filter
from torch.utils.data import DataLoader

from plankexp.data.cutouts import Group, Individual
from plankexp.data.dataset import load_dataset
from plankexp.data.taxonomy import Taxon
from plankexp.instances import Instance, Instances
from plankexp.pci.atlas import Atlas
from plankexp.pci.export import export_coco
from plankexp.pci.painter import Painter
from plankexp.pci.sprites import make_sprite
from plankexp.runs.engine.numbered_data import NumberedBatches
from plankexp.settings import PciSettings
from plankexp.tiling import Tiling, choose_tiling

PAPER = {
    "rank": "family",
    "generated": "none",
    "per_class": None,
    "blur": True,
    "blur_sigma": (0, 2),
    "count": (6, 10),
    "distractors": 4,
    "scale": (0.85, 1.18),
    "lsj": (1, 1),
    "lsj_usual": (0.75, 1.35),
    "lsj_usual_share": 0,
    "alike": 0,
    "max_cover": None,
    "optics": False,
    "paste": "opaque",
    "jitter": 0,
    "longest": None,
    "touching": 0,
    "groups": 0,
    "stretch": 0,
    "bend": False,
    "photos": 0,
    "augment": [],
    "fixed": None,
    "batch_size": 4,
}
WATER = np.full((150, 170, 3), 200, np.uint8)


def bar(shade, water=200):
    mask = np.zeros((30, 60), bool)
    mask[10:20, 10:50] = True
    return Individual(
        np.where(mask[..., None], shade, water).repeat(3, 2).astype(np.uint8), mask, Taxon("bar")
    )


def painter(shades=(40, 100), labels=(0, 1), background=WATER, water=200, seed=0, **changes):
    individuals = [bar(shade, water) for shade in shades]
    return Painter(
        individuals, labels, [background], PciSettings(**PAPER | changes), Tiling(128, 32, 128), seed
    )


def paint(one, numbers=range(8)):
    return one(one.planner.batch(numbers))


def core(mask):
    return torch.from_numpy(cv2.erode(mask.numpy().view(np.uint8), np.ones((5, 5)), borderValue=0) > 0)


@pytest.mark.parametrize("whole", [True, False])
def test_atlas_warps_as_opencv_does(whole):
    rng = np.random.default_rng(0)
    pictures = [cv2.blur(rng.random((*size, 3), np.float32), (3, 3)) for size in ((20, 30), (41, 17), (9, 9))]
    border = cv2.BORDER_REFLECT if whole else cv2.BORDER_CONSTANT
    atlas = Atlas(pictures, (1, 1))
    pixels = torch.arange(48 * 48)
    for index, picture in enumerate(pictures):
        matrix = cv2.getRotationMatrix2D((10, 10), 180 * index if whole else rng.uniform(0, 360), 0.9)
        chosen = torch.tensor([index]), torch.tensor(matrix[None]).float()
        view = atlas(*chosen, 48) if whole else atlas.at(*chosen, 0 * pixels, pixels % 48, pixels // 48)
        matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from pixel centres
        expected = cv2.warpAffine(
            picture, matrix, (48, 48), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border
        )
        assert np.abs(view.view(3, 48, 48).permute(1, 2, 0).numpy() - expected).max() < 0.03


def test_shrinking_does_not_alias():
    stripes = np.tile(np.float32([0, 1])[None, :, None], (200, 100, 3))
    view = Atlas([stripes], (0.1, 2))(torch.tensor([0]), torch.tensor([[[9.7, 0, 0], [0, 9.7, 0]]]), 16)
    assert (view - 0.5).abs().max() < 0.05


def test_plans_follow_the_paper():
    plan = painter().planner.batch(range(400))
    used = plan.used
    assert set(used.sum(1).tolist()) == {6, 7, 8, 9, 10}
    assert 0 <= plan.blur.min() < 0.05 and 1.95 < plan.blur.max() < 2
    assert len(plan.to_background[:, :, :2].flatten(1).sign().unique(dim=0)) == 4
    linear = plan.to_individual[used][:, :, :2]
    assert (linear.det() > 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert linear.det().abs().rsqrt().aminmax() == pytest.approx((0.85, 1.18), abs=0.005)
    assert torch.atan2(linear[:, 0, 1], linear[:, 0, 0]).histc(8).min() > len(linear) / 12
    assert not painter(blur=False).planner.batch(range(9)).blur.any()


def test_large_scale_jitter_spans_its_range():
    canvas = painter(lsj=(0.1, 2)).planner.batch(range(400)).canvas
    assert ((canvas[:, 1] - canvas[:, 0]) / 128).aminmax() == pytest.approx((0.1, 2), abs=0.03)


def test_blur_touches_the_background_only():
    noise = np.random.default_rng(0).integers(100, 255, (128, 128, 3), np.uint8)
    blurred, sharp = (paint(painter(background=noise, blur=blur)) for blur in (True, False))
    animals = torch.stack([torch.stack([core(mask) for mask in masks]).any(0) for masks in sharp.masks])
    assert torch.allclose(blurred.images[:, 0][animals], sharp.images[:, 0][animals], atol=1e-4)
    assert (
        blurred.images[:, 0][~sharp.masks.any(1)].std() < 0.8 * sharp.images[:, 0][~sharp.masks.any(1)].std()
    )


def test_opaque_labels_are_what_shows():
    visible = paint(painter())
    whole = paint(painter(paste="translucent"))
    assert whole.masks.sum(1).max() > 1 and whole.masks[..., 0, :].any()  # overlaps and truncation occur
    for image, masks, labels, wholes in zip(visible.images, visible.masks, visible.labels, whole.masks):
        for slot, mask in enumerate(masks):
            expected = wholes[slot] & ~wholes[slot + 1 :].any(0)
            assert (mask ^ expected).sum() < 4  # smaller remnants are dropped
            assert torch.allclose(
                image[0][core(mask)] * 255, torch.tensor([40.0, 100])[labels[slot]], atol=0.1
            )


def test_rotation_keeps_area_and_leaves_no_dark_fringe():
    batch = paint(painter(shades=(200, 200), count=(1, 1), scale=(1, 1)), range(30))
    assert torch.allclose(batch.images, torch.tensor(200 / 255), atol=1e-3)
    areas = batch.masks.sum((1, 2, 3))
    assert areas[areas == batch.masks[..., 1:-1, 1:-1].sum((1, 2, 3))].aminmax() == pytest.approx(
        (400, 400), abs=8
    )


@pytest.mark.parametrize(
    ("water", "shade", "background", "expected"), [(200, 100, 160, 80), (2, 120, 10, 128)]
)
def test_translucent_animals_take_on_the_local_light(water, shade, background, expected):
    options = {"background": np.full_like(WATER, background), "paste": "translucent", "count": (1, 1)}
    batch = paint(painter((shade, shade), water=water, **options))
    inside = torch.stack([core(mask) for mask in batch.masks[:, 0]])
    assert torch.allclose(batch.images[:, 0][inside] * 255, torch.tensor(float(expected)), atol=0.5)


def test_no_animal_is_hidden_in_the_dark():
    well = WATER.copy()
    well[:, :70] = 3
    batch = paint(painter(background=well, paste="translucent", count=(1, 1)), range(60))
    assert (batch.images[:, 0][batch.masks[:, 0]] < 10 / 255).float().mean() < 0.03


@pytest.mark.parametrize("paste", ["opaque", "translucent"])
def test_targets_are_exact_and_never_empty_under_autocast(paste):
    one = painter(labels=(257, 1001), lsj=(0.1, 2), jitter=0.3, paste=paste)
    with torch.autocast("cpu"):
        batch = paint(one, range(30))
    assert all(torch.equal(a, b) for a, b in zip(batch, paint(one, range(30))))
    assert set(batch.labels.unique().tolist()) == {257, 1001}
    assert torch.equal(batch.valid, batch.masks.flatten(2).any(2))


def test_backgrounds_beyond_the_budget_are_sampled(monkeypatch):
    monkeypatch.setattr("plankexp.pci.painter.MAX_BACKGROUND_PIXELS", 10 * 256**2)
    one = painter(background=np.full((3000, 4000, 3), 200, np.uint8))
    assert one.backgrounds.sizes.tolist() == [[256, 256]] * 10
    assert paint(one).images.max() == pytest.approx(200 / 255, abs=1e-3)


def test_a_pci_depends_on_its_seed_and_number_alone():
    images = paint(painter()).images
    assert torch.allclose(paint(painter(), [5]).images[0], images[5], atol=1e-5)
    assert not torch.equal(paint(painter(seed=1)).images, images)


def test_a_fixed_set_repeats_its_scenes_with_new_augmentation():
    def scenes(fixed):
        plan = painter(fixed=fixed, lsj=(0.5, 2)).planner.batch(range(40))
        zoom = (plan.canvas[:, 1, 0] - plan.canvas[:, 0, 0]) / 128
        assert len(zoom.unique()) == 40
        return (plan.blur / zoom).view(2, 20).sort().values

    assert torch.allclose(*scenes(20))
    assert not torch.allclose(*scenes(None))


def test_ranks_and_workers_share_the_stream_without_repeats():
    def numbers(workers=0, **options):
        loader = DataLoader(NumberedBatches(list, 2, **options), batch_size=None, num_workers=workers)
        return list(islice(loader, 3))

    assert numbers(rank=0, ranks=2) == [[0, 1], [4, 5], [8, 9]]
    assert numbers(rank=1, ranks=2) == [[2, 3], [6, 7], [10, 11]]
    assert numbers(workers=2, start=5) == numbers(start=5) == [[10, 11], [12, 13], [14, 15]]


def test_exported_pcis_open_in_pycocotools_and_as_a_dataset(tmp_path):
    one = painter()
    export_coco(one, ["dark", "pale"], 3, tmp_path)
    coco = COCO(tmp_path / "train.json")
    batch = paint(one, [2])
    masks = np.stack([coco.annToMask(annotation) for annotation in coco.imgToAnns[3]])
    assert (masks == batch.masks[batch.valid].numpy()).all()
    assert len(load_dataset(tmp_path).backgrounds) == 2


@pytest.mark.parametrize(("length", "thickness"), [(8, 3), (120, 10), (600, 12), (400, 300), (5000, 20)])
def test_tiling_follows_the_animals(length, thickness):
    tiling = choose_tiling([length], [thickness], (256, 384), 8)
    assert 256 <= tiling.size <= 384 and tiling.size % 32 == 0
    assert length < tiling.tile and 0.19 < tiling.overlap / tiling.tile < 0.41
    assert thickness * tiling.scale >= min(7.9, 2 * thickness) or length > 0.8 * tiling.tile


def test_tiles_cover_the_photo_with_the_overlap_asked_for():
    tiling = choose_tiling([100], [10], (384, 384), 8, tile=1000, overlap=200)
    windows = np.array(tiling.windows(8000, 10_000))
    assert tiling == Tiling(1000, 200, 384) and len(windows) == 130
    assert windows.min() == 0 and windows.max(0)[2:].tolist() == [10_000, 8000]
    assert max(np.diff(np.unique(windows[:, axis])).max() for axis in (0, 1)) <= 800


@pytest.mark.parametrize("paste", ["opaque", "translucent"])
def test_distractors_are_pasted_but_not_labelled(paste):
    settings = PciSettings(**PAPER | {"count": (1, 1), "paste": paste})
    batch = paint(Painter([bar(40)], [3], [WATER], settings, Tiling(128, 32, 128), 0, [bar(250)]), range(16))
    dark = batch.images[:, 0] < 0.3
    bright = batch.images[:, 0] > 0.95
    assert batch.masks.shape[1] == 1 and (batch.labels == 3).all()
    assert not (dark & ~batch.masks[:, 0]).any() and not (bright & batch.masks[:, 0]).any()
    assert bright.sum() > dark.sum() > 0


@pytest.mark.parametrize("seed", range(4))
def test_only_reachable_pixels_are_painted_and_none_is_left_out(seed):
    one = painter(seed=seed, paste="translucent", lsj=(0.1, 2), touching=0.5, stretch=0.3, blur=False)
    plan = one.planner.batch(range(4))
    pixels = torch.arange(40 * 128**2)
    views = plan.individual.flatten(), plan.to_individual.flatten(0, 1)
    everywhere = one.sprites.at(*views, pixels // 128**2, pixels % 128, pixels // 128 % 128).view(
        4, 4, 10, 128, 128
    )
    everywhere *= plan.used[..., None, None] * one._inside(plan.canvas)
    masks = everywhere[3] > 0.5
    batch = one(plan)
    assert torch.equal(batch.masks, masks & (masks.sum((2, 3), keepdim=True) >= 4))
    assert torch.allclose(batch.images[:, 0], 200 / 255 * (1 + everywhere[0]).prod(1), atol=1e-4)
    assert sum(plan.slot_pixels) < 0.2 * len(pixels)


@pytest.mark.parametrize("paste", ["opaque", "translucent"])
@pytest.mark.parametrize("seed", range(3))
def test_the_painter_equals_opencv_pasting_one_sprite_after_another(paste, seed):
    noise = np.random.default_rng(seed).integers(150, 255, (150, 150, 3), np.uint8)
    background = cv2.blur(noise, (5, 5))
    one = painter((40, 240), background=background, seed=seed, paste=paste, scale=(1, 1), blur=False)
    plan = one.planner.batch([seed])
    image = opencv_view(background / np.float32(255), plan.to_background[0], cv2.BORDER_REFLECT)
    masks = np.zeros((10, 128, 128), bool)
    for slot in plan.used[0].nonzero()[:, 0].tolist():
        individual = bar((40, 240)[plan.individual[0, slot]])
        sprite = make_sprite(individual, np.full((30, 60, 3), 200), paste == "opaque")
        view = opencv_view(sprite.pixels, plan.to_individual[0, slot], cv2.BORDER_CONSTANT)
        colour = view[..., :3]
        alpha = view[..., 3]
        if paste == "opaque":
            image = image * (1 - alpha[..., None]) + colour
            masks[:slot] &= alpha <= 0.5
        else:
            image = image * (1 + colour.clip(max=0)) + colour.clip(min=0)
        masks[slot] = alpha > 0.5
    batch = one(plan)
    # OpenCV may round positions to a 32nd of a pixel.
    assert np.abs(batch.images[0].permute(1, 2, 0).numpy() - image.clip(0, 1)).max() < 0.03
    assert (batch.masks[0].numpy() ^ masks).sum() < 0.01 * masks.sum()


def opencv_view(picture, to_picture, border):
    matrix = to_picture.double().numpy().copy()
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from pixel centres
    return cv2.warpAffine(picture, matrix, (128, 128), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)


def test_the_blur_is_a_gaussian():
    noise = np.random.default_rng(0).integers(100, 255, (128, 128, 3), np.uint8)
    blurred, sharp = (painter(background=noise, blur=blur) for blur in (True, False))
    plan = blurred.planner.batch(range(3))
    for found, water, sigma in zip(blurred._water(plan), sharp._water(plan), plan.blur.tolist()):
        expected = gaussian_filter(water, sigma, radius=5, axes=(1, 2))
        assert np.allclose(found[:, 5:-5, 5:-5], expected[:, 5:-5, 5:-5], atol=1e-4)


def needle():
    mask = (
        cv2.fillConvexPoly(np.zeros((20, 70), np.uint8), np.array([(5, 10), (35, 6), (65, 10), (35, 14)]), 1)
        > 0
    )
    return Individual(np.where(mask[..., None], 60, 200).repeat(3, 2).astype(np.uint8), mask, Taxon("needle"))


def whole_pairs(one):
    masks = paint(one, range(120)).masks.numpy()
    return [pair for pair in masks if pair.sum((1, 2)).min() > 50 and pair[:, 1:-1, 1:-1].sum() == pair.sum()]


def test_animals_are_laid_side_by_side_and_end_to_end():
    settings = PciSettings(
        **PAPER | {"count": (2, 2), "paste": "translucent", "touching": 1, "scale": (1, 1)}
    )
    pairs = whole_pairs(Painter([needle()], [0], [WATER], settings, Tiling(256, 32, 256), 0))
    assert max(distance_transform_edt(~first)[second].min() for first, second in pairs) < 6
    assert np.median([(first & second).sum() / first.sum() for first, second in pairs]) < 0.1
    apart = np.array(
        [np.linalg.norm(np.subtract(*(np.argwhere(one).mean(0) for one in pair))) for pair in pairs]
    )
    assert (apart > 45).mean() > 0.4 and (apart < 30).mean() > 0.1  # a needle is 60 long


@pytest.mark.parametrize("paste", ["opaque", "translucent"])
def test_a_real_group_is_pasted_as_it_lay(paste):
    members = [
        Instance(10, 10, np.ones((10, 30), bool), label=5),
        Instance(40, 12, np.ones((6, 20), bool), label=7),
    ]
    pixels = np.full((30, 70, 3), 200, np.uint8)
    pixels[10:20, 10:40] = 50
    pixels[12:18, 40:60] = 100
    group = Group(pixels, Instances.of((30, 70), members), [Taxon("a")] * 2)
    settings = PciSettings(**PAPER | {"count": (2, 2), "paste": paste, "groups": 1, "scale": (1, 1)})
    one = Painter([bar(40)], [0], [WATER], settings, Tiling(256, 32, 256), 0, (), [group])
    for pair in whole_pairs(one):
        assert np.linalg.norm(np.subtract(*(np.argwhere(mask).mean(0) for mask in pair))) == pytest.approx(
            25, abs=0.7
        )
    batch = paint(one)
    assert batch.labels.tolist() == [[5, 7]] * 8
    for slot, shade in enumerate((50, 100)):
        inside = torch.stack([core(mask) for mask in batch.masks[:, slot]])
        assert (batch.images[:, 0][inside] * 255).median() == pytest.approx(shade, abs=1)


def test_the_blur_follows_its_range():
    sigmas = painter(blur_sigma=(3, 5)).planner.batch(range(100)).blur
    assert 3 <= sigmas.min() < 3.2 and 4.8 < sigmas.max() < 5


def test_zooms_cover_their_range_and_the_usual_ones_come_more_often():
    def zooms(**changes):
        canvas = painter(lsj_usual_share=0.8, count=(1, 1), **changes).planner.batch(range(500)).canvas
        return (canvas[:, 1, 0] - canvas[:, 0, 0]) / 128

    wide = zooms(lsj=(0.1, 2))
    assert 0.1 <= wide.min() < 0.2 and 1.9 < wide.max() <= 2
    usual = (wide >= 0.75) & (wide <= 1.35)
    assert usual.float().mean() == pytest.approx(0.8 + 0.2 * 0.6 / 1.9, abs=0.04)
    assert zooms(lsj=(1, 1)).tolist() == pytest.approx([1] * 500)
