"""`plankexp isiis` from files to files: formats, time, the environment, damage, workers and resuming."""

import csv
import io
import json
import subprocess
import sys
import time
import zipfile
from datetime import datetime, timedelta

import av
import cv2
import numpy as np
import pytest
from conftest import command
from pycocotools.coco import COCO
from streams import FRAME, WIDTH, centres, record, rows_of, school, segment, shapes, strip
from studies.synthetic_stream import GREYS, START, video_name, write_video

from plankexp.errors import InputError
from plankexp.isiis import pipeline
from plankexp.isiis.checkpoint import StreamCheckpoint
from plankexp.isiis.job import segment_videos
from plankexp.isiis.options import Options
from plankexp.isiis.video.environment import read_environment
from plankexp.isiis.video.recording import survey_recording
from plankexp.isiis.video.videos import read_frames, stated_lines

HEADER = "Time\tPressure (dbar)\tDepth (m)\tTemp (°C)"
HEADER += "\tHorizontal vel in water (m/s)\tLat (decimals)\tLong. Velocity (mm/s)"


def log_text(start, depths, step=0.5):
    lines = ["Cruise# made", f"Date: {start:%m/%d/%y}", *["probe"] * 8, HEADER]
    for index, depth in enumerate(depths):
        clock = f"{start + timedelta(seconds=index * step):%H:%M:%S.%f}"[:-4]
        lines.append(f"{clock}\t1.5\t{depth:.2f}\t{20 - depth / 10:.2f}\t1900.00\tNo GPS Data\t7")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def long_stream(tmp_path_factory):
    """Eight images, with an animal on every seam."""
    lines = 38 * FRAME
    animals = school(lines) + [(line, 148, 15, 6) for line in range(10_240, lines, 10_240)]
    folder = record(tmp_path_factory.mktemp("stream") / "transect", strip(lines, animals), frames_each=7)
    text = log_text(START - timedelta(seconds=60), 10 + np.arange(400) / 2)
    (folder / "ISIIS201307232149.txt").write_text(text, encoding="latin-1")
    return folder


def contents(out):
    files = (path for path in sorted(out.rglob("*")) if path.is_file() and ".progress" not in path.parts)
    return {path.relative_to(out): path.read_bytes() for path in files}


def test_palettes_row_orders_codecs_and_frame_files_give_the_same_objects(tmp_path):
    raw = strip(2 * FRAME, [*school(2 * FRAME), (FRAME, 140, 15, 8)])
    frames = raw.reshape(2, FRAME, WIDTH)
    expected = shapes(segment(record(tmp_path / "plain", raw), tmp_path / "out" / "plain"))
    write_video(tmp_path / "palette" / "A.AVI", 255 - frames, GREYS[::-1].copy())
    write_video(tmp_path / "bottom-up" / "a.avi", frames[:, ::-1], flipped_raw_rgb="1")
    for name in ("ffv1", "png", "deep"):
        (tmp_path / name).mkdir()
    write_compressed(tmp_path / "ffv1" / "a.mkv", frames)
    for number, part in enumerate(np.array_split(raw, 11)):
        cv2.imwrite(str(tmp_path / "png" / f"frame {number}.png"), part)
        cv2.imwrite(str(tmp_path / "deep" / f"{number}.tif"), part.astype(np.uint16) * 257)
    (tmp_path / "palette" / "._A.AVI").write_text("metadata")
    for name in ("palette", "bottom-up", "ffv1", "png", "deep"):
        assert shapes(segment(tmp_path / name, tmp_path / "out" / name)) == expected, name
    assert len(expected) == 13


@pytest.mark.parametrize("width", [61, 62, 64])
@pytest.mark.parametrize("flipped", ["0", "1"])
def test_raw_frames_of_any_width_are_read_exactly(tmp_path, width, flipped):
    frames = np.random.default_rng(0).integers(0, 256, (3, 20, width), np.uint8)
    write_video(tmp_path / "a.avi", frames[:, :: -1 if flipped == "1" else 1], flipped_raw_rgb=flipped)
    assert np.array_equal(list(read_frames(tmp_path / "a.avi")), frames)


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_a_video_whose_metadata_is_not_utf8_is_read(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    frames = strip(3 * 64).reshape(3, 64, WIDTH)
    write_compressed(path, frames, title="Bay of Nice")
    content = path.read_bytes()
    assert content.count(b"Bay of Nice") == 2
    path.write_bytes(content.replace(b"Bay of Nice", b"M\xe9diterran\xe9"))
    assert np.array_equal(list(read_frames(path)), frames)
    assert stated_lines(path) == 3 * 64


def test_videos_are_ordered_by_the_time_in_their_names(tmp_path):
    names = ["CamTop-12-31-2024-23-59-50.947.avi", "20250101000021.5.avi", "CamTop-01-01-2025-00-00-53.avi"]
    for name in names:
        (tmp_path / name).touch()
    videos = survey_recording(tmp_path).videos
    assert [one.path.name for one in videos] == names
    assert np.diff([one.start for one in videos]) == pytest.approx([30.553, 31.5])


def test_a_gap_in_time_breaks_the_strip_and_resets_the_clock_and_the_light(tmp_path):
    raw = strip(4 * FRAME, [(500, 40, 9, 9), (2 * FRAME, 80, 30, 10), (6000, 40, 9, 9)])
    record(tmp_path / "in", raw[: 2 * FRAME])
    record(tmp_path / "in", raw[2 * FRAME :] // 2, first_line=2 * FRAME + 28_000)
    rows = segment(tmp_path / "in", tmp_path / "out")
    assert centres(rows)[:, 0] == pytest.approx([500, 4080, 4112, 6000], abs=2)
    for row, late in zip(rows, (0, 0, 1, 1)):
        seconds = (datetime.fromisoformat(row["time"]) - START).total_seconds()
        assert seconds == pytest.approx(int(row["line0"]) / 28_000 + late, abs=0.001)
    assert [row["frame"] for row in rows] == ["0", "1", "0", "0"]
    assert [row["after_gap"] for row in rows_of(tmp_path / "out" / "images.csv")] == ["0", "1"]


def test_damaged_videos_are_named_and_what_was_readable_is_kept(tmp_path):
    animals = [(FRAME * frame + 900, 80, 12, 9) for frame in range(12)]
    videos = sorted(record(tmp_path / "in", strip(12 * FRAME, animals)).iterdir())
    videos[1].write_bytes(videos[1].read_bytes()[: int(2.5 * FRAME * WIDTH)])
    videos[2].write_bytes(b"not a video")
    done = command("isiis", "in", "--out", "out", cwd=tmp_path)
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error")]
    assert done.returncode == 1 and "Traceback" not in done.stderr and len(errors) == 2
    assert videos[1].name in errors[0] and "2 of its 3 frames" in errors[0] and videos[2].name in errors[1]
    rows = rows_of(tmp_path / "out" / "objects.csv")
    times = [(datetime.fromisoformat(row["time"]) - START).total_seconds() * 28_000 // FRAME for row in rows]
    assert times == [0, 1, 2, 3, 4, 9, 10, 11]
    assert videos[2].name in (tmp_path / "out" / "report.html").read_text("utf-8")


def write_compressed(path, frames, codec="ffv1", pix_fmt="gray", dropped=(), title=""):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(
            codec, rate=18, width=frames.shape[2], height=frames.shape[1], pix_fmt=pix_fmt
        )
        file.metadata["title"] = stream.metadata["title"] = title
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="gray")
            frame.pts = number
            file.mux([] if number in dropped else stream.encode(frame))
        file.mux(stream.encode(None))


def whole_frames(path):
    found = []
    with pytest.raises(InputError, match=path.name):
        found.extend(frame is not None for frame in read_frames(path))
    return found


def test_lost_frames_keep_their_place_in_time(tmp_path):
    frames, raw = strip(12 * 256).reshape(12, 256, WIDTH), tmp_path / "raw.avi"
    write_video(raw, frames)
    content = raw.read_bytes()
    at = content.index(frames[2].tobytes())
    raw.write_bytes(content[: at - 100] + bytes(200) + content[at + 100 :])
    write_compressed(tmp_path / "dropped.mkv", frames, dropped=[2])
    assert (
        whole_frames(raw) == whole_frames(tmp_path / "dropped.mkv") == [number != 2 for number in range(12)]
    )
    write_compressed(cut := tmp_path / "cut.mkv", frames)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    assert 4 < sum(whole_frames(cut)) < 7
    write_compressed(odd := tmp_path / "odd.avi", frames)
    odd.write_bytes(odd.read_bytes().replace(b"FFV1", b"QQQQ"))
    assert whole_frames(odd) == []


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4"])
@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("mpeg4", "yuv420p"), ("mjpeg", "yuvj420p"), ("h264", "yuv420p")]
)
def test_lossy_videos_are_read_whole(tmp_path, codec, pix_fmt, suffix):
    frames = strip(20 * 64).reshape(20, 64, WIDTH)
    write_compressed(tmp_path / f"a{suffix}", frames, codec, pix_fmt)
    assert abs(np.array(list(read_frames(tmp_path / f"a{suffix}")), float) - frames).mean() < 3


def test_objects_get_their_environment_and_depths_their_concentration(long_stream, tmp_path):
    rows = segment(long_stream, tmp_path, um_per_px=60, depth_of_field=0.25)
    profile = rows_of(tmp_path / "profile.csv")
    for row in rows:
        depth = 70 + int(row["line0"]) / 28_000
        assert float(row["depth_m"]) == pytest.approx(depth, abs=0.65)
        assert float(row["temperature_c"]) == pytest.approx(20 - depth / 10, abs=0.07)
        assert (row["cast"], row["speed_m_per_s"], row["latitude_deg"]) == ("1", "1.9", "")
    assert "longitude_deg" not in rows[0]
    assert sum(int(row["count"]) for row in profile) == len(rows)
    volume = WIDTH * 60e-6 * 0.25 * 1.9 * 38 * FRAME / 28_000
    assert sum(float(row["examined_m3"]) for row in profile) == pytest.approx(volume, rel=1e-4)
    assert float(profile[1]["concentration_per_m3"]) == pytest.approx(len(rows) / volume, rel=0.1)


def test_casts_turn_with_the_depth_across_midnight(tmp_path):
    start, depths = datetime(2013, 7, 3, 23, 50), 50 + 45 * np.sin(np.arange(5000) * np.pi / 700)
    (tmp_path / "log.txt").write_text(log_text(start, depths), encoding="latin-1")
    origin = (start - datetime(1970, 1, 1)).total_seconds()
    found = read_environment([tmp_path / "log.txt"], origin + 200)
    assert found.times == pytest.approx(origin + np.arange(5000) / 2, abs=1e-3)
    assert found.columns["depth_m"][30:-30] == pytest.approx(depths[30:-30], abs=0.1)
    assert np.flatnonzero(np.diff(found.columns["cast"])) == pytest.approx(np.arange(1050, 5000, 700), abs=5)
    assert (found.at(origin + 200)["cast"], found.at(origin + 2600)["depth_m"]) == (1, None)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("1900.00", "1,900", 50).replace("1900.00", "1,900.00").encode(),
        lambda text: text.replace("\t1.5\t", "\t1.5 dbar\t").encode(),
        lambda text: text.replace("made", "調査航海").encode("cp932"),
        lambda text: text.encode("latin-1") + b"21:0\x81\xff\x00\x8d",
        lambda text: (
            text.replace("\t", ";").replace(".", ",").replace("\n", "\r\n\r\n").upper().encode("latin-1")
        ),
        lambda text: text.replace("07/03/13", "2013-07-03").encode(),
        lambda text: text.replace("07/03/13", "03.07.2013").encode(),
        lambda text: (text + "21:00:50.00\t1.5\t1").encode(),
    ],
)
def test_a_log_saved_another_way_reads_the_same(tmp_path, saved):
    path, text = tmp_path / "ISIIS201307032100.txt", log_text(datetime(2013, 7, 3, 21), np.arange(100))
    path.write_text(text, encoding="latin-1")
    expected = read_environment([path], 0)
    path.write_bytes(saved(text))
    found = read_environment([path], 0)
    np.testing.assert_equal((found.times, found.columns), (expected.times, expected.columns))


def test_a_logs_date_that_can_be_read_in_two_orders_needs_the_files_name(tmp_path):
    text = log_text(datetime(2024, 6, 30, 21), np.arange(100))
    for name in ("log.txt", "ISIIS202406302100.txt"):
        (tmp_path / name).write_text(text.replace("06/30/24", "24/06/30"))
    with pytest.raises(InputError, match="needs its date"):
        read_environment([tmp_path / "log.txt"], 0)
    start = read_environment([tmp_path / "ISIIS202406302100.txt"], 0).times[0]
    assert datetime(1970, 1, 1) + timedelta(seconds=start) == datetime(2024, 6, 30, 21)


def test_garbled_rows_and_empty_logs_are_skipped_and_holes_are_not_smoothed_over(tmp_path):
    start = datetime(2013, 7, 3, 21)
    lines = log_text(start, [10] * 100).splitlines(keepends=True)
    lines[20], lines[30], lines[40] = "NA" + lines[20][11:], lines[30][:15] + "\n", lines[40].rstrip()
    texts = ["".join(lines), "", log_text(start + timedelta(minutes=5), [70] * 100)]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.txt").write_text(text)
    found = read_environment(sorted(tmp_path.iterdir()), 0)
    assert found.columns["depth_m"].tolist() == [10] * 96 + [70] * 100
    assert "Rows skipped: 3" in found.notes[0] and "1.txt" in found.notes[1]


def test_the_archives_and_the_coco_file_hold_every_object_once(long_stream, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "ARCHIVE_OBJECTS", 100)
    rows = {row["object_id"]: row for row in segment(long_stream, tmp_path, coco=True, um_per_px=50)}
    listed, archives = [], sorted(tmp_path.glob("ecotaxa/*.zip"))
    for archive in map(zipfile.ZipFile, archives):
        types, *entries = csv.DictReader(
            io.StringIO(archive.read("ecotaxa_plankexp.tsv").decode()), delimiter="\t"
        )
        assert set(types.values()) == {"[t]", "[f]"} and types["object_depth_min"] == "[f]"
        for entry in entries:
            row = rows[entry["object_id"]]
            crop = cv2.imdecode(np.frombuffer(archive.read(entry["img_file_name"]), np.uint8), 0)
            assert (crop[:-26] < 255).sum() == int(row["area_px"])
            pixel_area = 50 * 1.9e6 / 28_000
            assert float(entry["object_area_um2"]) == pytest.approx(
                int(row["area_px"]) * pixel_area, rel=1e-5
            )
            assert (entry["object_date"], entry["object_time"]) == (row["time"][:10], row["time"][11:19])
            assert (entry["sample_id"], entry["object_depth_max"]) == ("transect_cast1", row["depth_m"])
            listed.append(entry["object_id"])
    coco = COCO(tmp_path / "instances.json")
    assert len(archives) > 1 and sorted(listed) == sorted(rows) == sorted(
        one["object_id"] for one in coco.anns.values()
    )
    for one in list(coco.anns.values())[::7]:
        image, row = (
            cv2.imread(str(tmp_path / "images" / coco.imgs[one["image_id"]]["file_name"]), 0),
            rows[one["object_id"]],
        )
        if row["object_id"].split("_")[-1].isdigit():  # clear of the seams
            assert image[coco.annToMask(one) > 0].mean() == pytest.approx(
                float(row["grey_mean_8bit"]), abs=0.01
            )


@pytest.mark.parametrize("method", ["threshold", "mser"])
def test_no_byte_depends_on_the_number_of_workers(long_stream, tmp_path, method):
    for workers in (1, 2):
        segment(long_stream, tmp_path / str(workers), workers, method=method, coco=True)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_job_stopped_between_writes_resumes_to_the_same_bytes(long_stream, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "ARCHIVE_OBJECTS", 100)
    monkeypatch.setattr(pipeline, "CHECKPOINT_SECONDS", 0)
    options, append, writes = Options(coco=True), StreamCheckpoint.append, []

    def failing(checkpoint, name, content):
        append(checkpoint, name, content)
        writes.append(name)
        if len(writes) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(StreamCheckpoint, "append", failing)
    stop = 0
    segment_videos(long_stream, tmp_path / "whole", options)
    for stop in range(1, len(writes), 9):
        writes.clear()
        with pytest.raises(KeyboardInterrupt):
            segment_videos(long_stream, tmp_path / str(stop), options)
        assert not (tmp_path / str(stop) / "objects.csv").exists()
        segment_videos(long_stream, tmp_path / str(stop), options)
        assert contents(tmp_path / str(stop)) == contents(tmp_path / "whole")


def test_a_killed_command_resumes_and_a_finished_one_is_left_alone(long_stream, tmp_path):
    arguments = ["isiis", str(long_stream), "--out", "out", "--workers", "2"]
    with subprocess.Popen([sys.executable, "-m", "plankexp", *arguments], cwd=tmp_path) as job:
        while job.poll() is None and not (tmp_path / "out" / ".progress" / "objects.csv").exists():
            time.sleep(0.002)
        job.kill()
    assert command(*arguments, cwd=tmp_path).returncode == 0
    segment(long_stream, tmp_path / "whole")
    assert segment_videos(long_stream, tmp_path / "out").objects == len(
        rows_of(tmp_path / "whole" / "objects.csv")
    )
    with pytest.raises(InputError, match="differs in its method"):
        segment(long_stream, tmp_path / "out", method="mser")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_thresholding_imports_no_torch(long_stream, tmp_path):
    script = "import sys, plankexp.isiis.job as job; job.segment_videos(*sys.argv[1:]); print([*sys.modules])"
    modules = subprocess.check_output([sys.executable, "-c", script, long_stream, tmp_path], text=True)
    assert "'av'" in modules and "'torch'" not in modules


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "cnn"}, "needs --model"),
        ({"method": "cnn", "model": "none.safetensors"}, "none.safetensors"),
        ({"level": "fixed"}, "needs --value"),
        ({"line_rate": 0}, "above 0"),
        ({"min_area": 500, "max_area": 400}, "--max-area must be above"),
        ({"dilation": 2.5}, "--dilation must be a whole number"),
        ({"erosion": 31}, "--erosion must be 0 to 30"),
        ({"noise_margin": float("nan")}, "--noise-margin must be 0 or more"),
        ({"min_snr": 40}, "--min-snr is for --method mser"),
        ({"method": "sorter", "model": "old.txt"}, "is not a sorter"),
        ({"workers": 0}, "--workers"),
        ({"environment": "old.txt"}, "another time"),
        ({"environment": "bad.txt"}, "line 13: depth_m must be a number"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(long_stream, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_text(log_text(START - timedelta(days=1), [5, 6]))
    (tmp_path / "bad.txt").write_text(log_text(START, [5, 6, 6]).replace("6.00", "six"))
    with pytest.raises(InputError, match=message):
        segment(long_stream, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_other_files_are_never_overwritten_and_names_stay_text(tmp_path):
    write_video(tmp_path / "in" / "=1+1<b>.avi", [strip(FRAME, school(FRAME))])
    (tmp_path / "in" / video_name(0).replace("2013", "=<b>")).write_text("broken")
    assert {row["video"] for row in segment(tmp_path / "in", tmp_path / "out")} == {"'=1+1<b>.avi"}
    assert "=<b>" not in (tmp_path / "out" / "report.html").read_text("utf-8")
    (tmp_path / "instances.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(InputError, match="would be lost"):
        segment(tmp_path / "in", tmp_path)
