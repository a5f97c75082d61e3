from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from plankexp.data.images import list_images, read_image, read_mask, read_raw
from plankexp.errors import InputError

SCENE = np.random.default_rng(0).integers(0, 200, (30, 40, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".gif", ".ppm", ".jp2", ".avif", ".bmp"])
def test_each_format_is_read_with_or_without_its_suffix(tmp_path, suffix):
    pixels = np.full((64, 96, 3), (200, 40, 40), np.uint8)
    pixels[:, 48:] = (40, 40, 200)
    Image.fromarray(pixels).save(tmp_path / f"a{suffix}")
    (tmp_path / "scan 1.5x").write_bytes((tmp_path / f"a{suffix}").read_bytes())
    found = list_images(tmp_path)
    assert len(found) == 2
    for path in found:
        assert np.abs(read_image(path).astype(int) - pixels).mean() < 3


def test_a_phone_photo_is_read_upright():
    """It is stored 96 px wide, red on the left and blue on the right, with a quarter turn clockwise."""
    pixels = read_image(Path(__file__).parent / "pictures/turned.heic")
    assert pixels.shape == (96, 64, 3)
    assert np.abs(pixels[[10, 80], 30] - np.array([(200, 40, 40), (40, 40, 200)])).max() < 8


DEEP, GREY = SCENE.astype(np.uint16) * 257, SCENE[..., 0]


@pytest.mark.parametrize(
    ("pixels", "options", "expected"),
    [
        (SCENE, {"tile": (16, 16), "bigtiff": True}, SCENE),
        (SCENE, {"compression": "lzw", "ome": True}, SCENE),
        (DEEP.transpose(2, 0, 1), {"planarconfig": "separate", "photometric": "rgb"}, SCENE),
        (DEEP.transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}, SCENE),
        (
            DEEP.transpose(2, 0, 1)[::-1],
            {
                "ome": True,
                "photometric": "minisblack",
                "metadata": {"axes": "CYX", "Channel": {"Color": [65535, 16711935, -16776961]}},  # B, G, R
            },
            SCENE,
        ),
        (~DEEP[..., 0], {"photometric": "miniswhite"}, GREY[..., None]),
        (GREY / np.float32(255), {}, GREY[..., None]),
        (
            GREY,
            {"colormap": np.outer([257, 0, 0], range(256)).astype(np.uint16)},
            GREY[..., None] * [1, 0, 0],
        ),
    ],
)
def test_kinds_of_tiff(tmp_path, pixels, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    assert (read_image(tmp_path / "a.tif") == expected).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_applied(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", SCENE, extratags=[(274, "H", 1, orientation)])
    expected = cv2.imdecode(np.fromfile(tmp_path / "a.tif", np.uint8), cv2.IMREAD_COLOR_RGB)
    assert (read_image(tmp_path / "a.tif") == expected).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(tmp_path / f"a{suffix}", exif=exif, quality=100)
    shown = Image.fromarray(GREY)
    shown.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(shown), int)
    assert np.abs(read_image(tmp_path / f"a{suffix}")[..., 0] - expected).max() <= 8


@pytest.mark.parametrize("orientation", [0, 9])
def test_an_orientation_tag_without_a_meaning_turns_nothing(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", SCENE, extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(read_image(tmp_path / "a.tif"), SCENE)


def test_palettes_are_colours_in_images_and_indices_in_masks(tmp_path):
    picture = Image.fromarray(np.eye(4, dtype=np.uint8), "P")
    picture.putpalette([200, 100, 50, 0, 0, 0])
    picture.save(tmp_path / "ミジンコ, ø.png")
    assert read_image(tmp_path / "ミジンコ, ø.png")[0, 1].tolist() == [200, 100, 50]
    assert (read_mask(tmp_path / "ミジンコ, ø.png") == np.eye(4)).all()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    whole = cv2.imencode(suffix, SCENE)[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_image(tmp_path / f"cut{suffix}")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_that_lacks_data_is_named_though_it_has_its_end(tmp_path, mode, options):
    pixels = np.tile(SCENE, (4, 4, 1))
    pixels[:32, :32] = 128  # the grey of missing data, but in a sound file
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.jpg", **options)
    whole = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "with video.jpg").write_bytes(whole + b"ftypmp42\xff\xd8\xff\xc2" * 9)
    assert np.array_equal(read_image(tmp_path / "with video.jpg"), read_image(tmp_path / "a.jpg"))
    for kept in (0.3, 0.55, 0.9):
        (tmp_path / "cut.jpg").write_bytes(whole[: int(kept * len(whole))] + whole[-2:])
        with pytest.raises(InputError, match=r"cut\.jpg"):
            read_image(tmp_path / "cut.jpg")


def test_a_stack_is_not_cut_to_its_first_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 8, 8), np.uint8), photometric="minisblack")
    with pytest.raises(InputError, match="several pages"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_no_kind_of_file_is_cut_to_its_first_page(tmp_path, kind):
    second = Image.fromarray(SCENE[:25] if kind == "TIFF" else ~SCENE)
    Image.fromarray(SCENE).save(tmp_path / "a.png", kind, save_all=True, append_images=[second])
    for read in (read_image, read_mask):
        with pytest.raises(InputError, match="several pages"):
            read(tmp_path / "a.png")


def test_three_slices_are_no_colour_picture(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP.transpose(2, 0, 1), imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match="several pages"):
        read_image(tmp_path / "a.tif")


def test_a_thumbnail_is_no_second_page(tmp_path):
    Image.fromarray(SCENE).save(
        tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(SCENE[::2, ::2])]
    )
    assert (read_image(tmp_path / "a.tif") == SCENE).all()


def test_an_image_beyond_pillows_limit_loads_and_leaves_it_alone(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    cv2.imwrite(str(tmp_path / "a.png"), np.full((13_500, 13_500), 7, np.uint8))
    assert read_raw(tmp_path / "a.png")[-1, -1] == 7 and Image.MAX_IMAGE_PIXELS == limit < 13_500**2 / 2


def test_a_header_that_claims_too_many_pixels_is_refused_unread(tmp_path):
    content = bytearray(cv2.imencode(".bmp", SCENE)[1])
    content[18:26] = (60_000).to_bytes(4, "little") * 2
    (tmp_path / "a.bmp").write_bytes(content)
    with pytest.raises(InputError, match="too large"):
        read_image(tmp_path / "a.bmp")


def test_listing_skips_what_systems_leave_behind(tmp_path):
    for name in ("A.PNG", "._A.PNG", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    assert list_images(tmp_path) == [tmp_path / "A.PNG"]
