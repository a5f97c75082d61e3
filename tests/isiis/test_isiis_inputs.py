"""`plankexp isiis` accounts for every file, knows videos by their content, and guesses no speed."""

import os
import shutil
import sys
from datetime import timedelta

import cv2
import numpy as np
import pytest
from skimage import draw
from streams import FRAME, WIDTH, record, rows_of, school, segment, shapes, strip
from studies.synthetic_stream import START

from plankexp.errors import InputError
from plankexp.isiis import pipeline
from plankexp.isiis.job import segment_videos
from plankexp.isiis.options import Options
from plankexp.isiis.video.environment import read_environment
from plankexp.isiis.video.recording import survey_recording

LINES = 12 * FRAME  # two images and a part, in four videos
ANIMALS = school(LINES, every=1500)
LOG = "ISIIS201307232149.txt"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("tow")
    return root / "in", shapes(segment(record(root / "in", strip(LINES, ANIMALS)), root / "out"))


@pytest.fixture
def tow(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "in")


def write_log(folder, speeds, unit="m/s"):
    """At 10.5 m, with a record for each speed; they are as far apart as images are."""
    lines = ["Date: 07/23/13", f"Time\tDepth (m)\tHorizontal vel in water ({unit})"]
    for index, speed in enumerate(speeds):
        lines.append(f"{START + timedelta(seconds=index * 10_240 / 28_000):%H:%M:%S.%f}\t10.5\t{speed}")
    (folder / LOG).write_text("\n".join(lines))
    return folder / LOG


def test_subfolders_are_read_and_every_other_file_is_named(original, tow, capsys):
    first, second, third, _ = sorted(tow.iterdir())
    (tow / "day 2").mkdir()
    third.rename(tow / "day 2" / third.name)
    shutil.copy(first, tow / f"{first.stem} (1).avi")
    (tow / f"{second.stem} - Kopie.avi").write_bytes(second.read_bytes()[:500_000])
    for name in (LOG, "notes.txt", "more.zip"):
        (tow / name).touch()
    for _ in range(2):  # the second finds the first's results among the videos
        summary = segment_videos(tow, tow / "out", Options(coco=True))
        closing = capsys.readouterr().err.splitlines()[-1]
        assert closing.startswith("Read 4 videos and 0 logs; left out 5")
    assert all(name in closing for name in ("(1).avi (it is a copy", "Kopie", LOG, "notes.txt", "more.zip"))
    assert len(summary.failures) == 1 and "more.zip" in summary.failures[0]
    rows = rows_of(tow / "out/objects.csv")
    assert shapes(rows) == original[1] and len(rows) == len(ANIMALS)
    assert f"day 2/{third.name}" in {row["video"] for row in rows}


def test_a_copy_whose_name_has_lost_its_time_is_not_counted_again(tow):
    videos = sorted(tow.iterdir())
    shutil.copy(videos[1], tow / "nice.AVI")
    recording = survey_recording(tow)
    assert [video.path for video in recording.videos] == videos
    assert recording.left_out == {"nice.AVI": f"it is a copy of {videos[1].name}"}


def test_two_different_videos_of_one_moment_are_refused(tow):
    first, second, *_ = sorted(tow.iterdir())
    second.rename(tow / f"{first.stem} (1).avi")
    with pytest.raises(InputError, match="start at the same time, but differ"):
        survey_recording(tow)


def test_a_copied_frame_is_left_but_identical_frames_of_a_series_are_read(tmp_path):
    for name in ("frame 1", "frame 1 (1)", "frame 1 - Copy", "frame 2"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), np.zeros((8, 8), np.uint8))
    assert [video.name for video in survey_recording(tmp_path).videos] == ["frame 1.png", "frame 2.png"]


def test_other_frames_under_the_same_names_sizes_and_dates_are_noticed(tow, tmp_path, capsys):
    segment(tow, tmp_path / "out", coco=True)
    (tmp_path / "out/ecotaxa/notes.txt").write_text("mine")
    dates = {path: path.stat().st_mtime_ns for path in tow.iterdir()}
    record(tow, strip(LINES, ANIMALS[:-1]))
    for path, date in dates.items():
        os.utime(path, ns=(date, date))
    assert len(segment(tow, tmp_path / "out", coco=True)) == len(ANIMALS) - 1
    assert f"{max(dates).name} is new or has changed" in capsys.readouterr().err
    max(dates).unlink()
    segment(tow, tmp_path / "out", coco=True)
    assert len(list(tmp_path.glob("out/images/*"))) == 2
    assert (tmp_path / "out/ecotaxa/notes.txt").exists() and not list(tmp_path.rglob("*.kept-*"))


@pytest.mark.parametrize(("damaged", "message"), [(0, "starts again"), (3, "Resuming after image 1")])
def test_a_stopped_job_goes_on_after_a_video_was_copied_again(
    original, tow, tmp_path, monkeypatch, capsys, damaged, message
):
    video = sorted(tow.iterdir())[damaged]
    video.write_bytes(video.read_bytes()[:500_000])
    save = pipeline.Pipeline.save

    def stopping(self):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline.Pipeline, "save", stopping)
        segment(tow, tmp_path / "out")
    shutil.copytree(original[0], tow, dirs_exist_ok=True)
    assert shapes(segment(tow, tmp_path / "out")) == original[1]
    assert message in capsys.readouterr().err


def test_an_edited_table_is_never_replaced(tow, tmp_path):
    segment(tow, tmp_path / "out")
    (tmp_path / "out/objects.csv").write_text("mine")
    assert segment_videos(tow, tmp_path / "out").objects == len(ANIMALS)
    with pytest.raises(InputError, match=r"objects\.csv was changed"):
        segment(tow, tmp_path / "out", speed=2)
    assert (tmp_path / "out/objects.csv").read_text() == "mine"


def test_volumes_follow_the_logged_or_stated_speed_and_are_never_guessed(tow, tmp_path, capsys):
    def images(**options):
        segment(tow, tmp_path / "out", **options)
        return rows_of(tmp_path / "out/images.csv")

    assert {(row["examined_m3"], row["tow_speed_source"], row["um_per_px"]) for row in images()} == {
        ("", "", "")
    }
    write_log(tow, [150, -4455, "NA"])
    assert {row["examined_m3"] for row in images()} == {""}  # the width of the field is not known
    assert "no volume and no concentration; --um-per-px" in capsys.readouterr().err
    slow, *unknown = images(um_per_px=50)
    volume = WIDTH * 50e-6 * 0.5 * 0.15 * 10_240 / 28_000
    assert (float(slow["examined_m3"]), slow["tow_speed_source"]) == (pytest.approx(volume, rel=1e-5), "log")
    assert [(row["examined_m3"], row["speed_m_per_s"]) for row in unknown] == [("", "-4.455"), ("", "")]
    assert "tow speed for 2 of 3 images" in capsys.readouterr().err
    [metre] = rows_of(tmp_path / "out/profile.csv")
    in_first_image = sum(line < 10_240 for line, *_ in ANIMALS)
    assert float(metre["concentration_per_m3"]) == pytest.approx(in_first_image / volume, rel=1e-3)
    stated = images(speed=1.5, um_per_px=50)[0]
    assert float(stated["examined_m3"]) == pytest.approx(10 * volume, rel=1e-5)
    assert (stated["tow_speed_source"], stated["um_per_px_source"]) == ("stated", "stated")


def test_sizes_and_the_volume_of_an_isiis_sensor_follow_the_tow_speed(tmp_path, capsys):
    """A ball of 2 mm, towed past at 2 m/s, is 39 pixels wide and 28 lines long."""
    raw = np.full((FRAME, 2048), 200, np.uint8)
    raw[draw.ellipse(500, 500, 1000 / 71.43, 1000 / 51)] = 20
    videos = record(tmp_path / "in", raw)
    exact = {"dilation": 0, "erosion": 0}
    sizes = ("length_um", "width_um", "equivalent_diameter_um")
    [unknown] = segment(videos, tmp_path / "no speed", **exact)
    assert [unknown[name] for name in sizes] == [""] * 3
    assert "no sizes in µm" in capsys.readouterr().err
    [square] = segment(videos, tmp_path / "square", square_pixels=True, **exact)
    assert float(square["area_um2"]) == pytest.approx(int(square["area_px"]) * 51**2, rel=1e-5)
    write_log(videos, [600, 2000, 2000, -4455, 2100])
    [ball] = segment(videos, tmp_path / "out", **exact)
    assert [float(ball[name]) for name in sizes] == pytest.approx([2000] * 3, rel=0.03)
    assert all(ball[name] == unknown[name] == square[name] for name in ("area_px", "length_px", "width_px"))
    [image] = rows_of(tmp_path / "out/images.csv")
    assert float(image["um_per_line"]) == pytest.approx(71.43, abs=0.01)
    assert float(image["examined_m3"]) == pytest.approx(0.105 * 0.5 * 0.6 * FRAME / 28_000, rel=1e-5)


@pytest.mark.parametrize(
    ("speeds", "unit", "expected"),
    [([2.1] * 30 + [99], "m/s", 2.1), ([4], "knots", 2.0578), ([15], "cm/s", 0.15), ([15], "mm/s", 0.015)],
)
def test_a_logs_speed_is_read_in_its_unit(tmp_path, speeds, unit, expected):
    assert read_environment([write_log(tmp_path, speeds, unit)], 0).columns["speed_m_per_s"][0] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_reach_every_file(original, tmp_path):
    folder = tmp_path / os.fsdecode(b"M\xe9d")
    folder.mkdir()
    shutil.copy(min(original[0].iterdir()), folder / os.fsdecode(b"baie \xe9.avi"))
    (folder / os.fsdecode(b"cass\xe9.avi")).write_text("broken")
    assert {row["video"] for row in segment(folder, tmp_path / "out")} == {r"baie \xe9.avi"}
    assert r"cass\xe9.avi" in (tmp_path / "out/report.html").read_text("utf-8")
