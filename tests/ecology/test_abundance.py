"""Sample tables as people save them, and the concentrations that follow."""

import re
from collections import Counter
from pathlib import Path

import pytest
from scipy.stats import poisson

from plankexp.data.images.listing import ImageListing
from plankexp.ecology.abundance import TOTAL, concentrations, poisson_interval, size_classes, size_spectrum
from plankexp.ecology.assignment import assign_samples
from plankexp.ecology.samples import read_sample_table
from plankexp.errors import InputError

IMAGES = {name: Path("/lake/scans", name) for name in ("june/a.png", "june/b.png", "july/c.png")}
COUNTS = {name: Counter(daphnia=count) for name, count in zip(IMAGES, (10, 30, 0))}


def samples(tmp_path, text, images=IMAGES, **options):
    (tmp_path / "samples.csv").write_text(text, encoding="utf-8")
    table = read_sample_table(tmp_path / "samples.csv", **options)
    return assign_samples(table, ImageListing(images, folders=[Path("/")]))


def only_row(tmp_path, text, **options):
    return samples(tmp_path, text, {"a.png": tmp_path / "a.png"}, **options).of_image["a.png"]


def rates(table, counts=COUNTS):
    rows = concentrations(counts, ["daphnia"], table)
    return {row.sample: (row.animals, row.examined, row.estimate) for row in rows if row.taxon == TOTAL}


@pytest.mark.parametrize("count", [0, 1, 7, 500])
def test_the_interval_leaves_two_and_a_half_percent_on_each_side(count):
    low, high = poisson_interval(count)
    assert poisson.cdf(count, high) == pytest.approx(0.025)
    if count:
        assert poisson.sf(count - 1, low) == pytest.approx(0.025)
    else:
        assert low == 0


@pytest.mark.parametrize(
    "text",
    [
        "image,sample,volume_l,subsample_fraction\na.png,J,2.5,0.25\nb.png,J,2.5,0.25\nc.png,K,1000,1\n",
        "\ufeffLake survey\n\nImage;Sample;Volume (L);Subsample fraction\n"
        "A.PNG;J;2,5;1/4\n;;;\nb;J;2,5;25 %\nc;K;1000;1",
        "image,sample,volume_l,fraction\njune,J,2.5,0.5\njuly,K,1000,1\nTotal,,1002.5,1.5\n",
        'sep=\t\n"file"\t"sample"\t"volume.l"\t"fraction"\njune\tJ\t2.5\t0.5\njuly\\c.png\tK\t1e3\t1\nx\tK\t9\t1\n',
    ],
)
def test_images_of_one_sample_are_pooled_however_the_table_is_saved(tmp_path, text):
    table = samples(tmp_path, text)
    assert table.unit == "l" and rates(table) == {"J": (40, 1.25, 32), "K": (0, 1000, 0)}


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("image,sample,volume_ml\na,J,2\nb,J,3\nc,K,1", {"J": (10, 2, 5), "K": (0, 1, 0)}),
        ("image,sample,volume_ml,fraction\na,J,8,1/4\nb,J,8,1/2\nc,K,1,1", {"J": (10, 2, 5), "K": (0, 1, 0)}),
        ("image,sample,volume_ml\na,J,2\nb,J,2\nc,K,1", {"K": (0, 1, 0)}),
        ("image,volume_ml\njune,5\njuly,1", {"july": (0, 1, 0)}),
    ],
)
def test_an_unread_image_takes_its_volume_with_it(tmp_path, text, left):
    table = samples(tmp_path, text)
    table.leave_out(table.of_image["june/b.png"], "it was not read")
    assert rates(table) == left


def test_two_rows_of_one_sample_share_its_volume(tmp_path):
    text = "image,sample,volume_l\na,J,20\nb,j,20\nc,K,1 1/2\n"
    assert rates(samples(tmp_path, text)) == {"J": (40, 20, 2), "K": (0, 1.5, 0)}
    lacking = samples(tmp_path, text + "d,J,20\ne,L,3\n")
    assert rates(lacking) == {"K": (0, 1.5, 0)} and lacking.idle_rows == ["d", "e"]
    [failure] = lacking.failures()
    assert "sample J" in failure and "row d" in failure


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("Dilution factor", "4"),
        ("Sub-sample", "1/4"),
        ("Split", "half"),
        ("Teilprobe", "0,25"),
        ("Teilprobe", "2024-01-04"),
        ("分割率", "4分の1"),
        ("Доля пробы", "25 %"),
        ("Motoda", "x4"),
        ("Part", "¼"),
        ("Volume counted (mL)", "5"),
        ("Net split", "4"),
        ("Notes", "only 1/4 was scanned"),
        ("", "4"),
    ],
)
def test_no_fraction_is_assumed_beside_a_column_that_may_hold_it(tmp_path, heading, cell):
    with pytest.raises(InputError, match=re.escape(heading or "column 3") + ".*subsample_fraction"):
        only_row(tmp_path, f"image;volume_m3;{heading}\na;200;{cell}")
    stated = only_row(tmp_path, f"image;volume_m3;{heading};subsample_fraction\na;200;{cell};1/4")
    assert stated.part.examined == 50


def test_zooprocess_gives_the_fraction_as_a_divisor_and_plain_descriptions_pass(tmp_path):
    zooprocess = only_row(tmp_path, "image;volume_m3;acq_sub_part;acq_sub_method\na;200;4;motoda")
    assert zooprocess.part.examined == 50
    text = ",image,volume_l,Station,Temp (°C),Mesh (µm),Datum,Wetter,Leer\n1,a,2,12,8.5,200,30.06.2024,Regen,"
    assert only_row(tmp_path, text, scale_matters=True).part.examined == 2
    unused = read_sample_table(tmp_path / "samples.csv").unused
    assert unused == ["Station", "Temp (°C)", "Mesh (µm)", "Datum", "Wetter"]


@pytest.mark.parametrize(
    ("heading", "options"),
    [
        ("Pixelgröße", {}),
        ("process_pixel", {"um_per_px": 2}),
        ("Auflösung (µm)", {}),
        ("画素の大きさ", {"scale_matters": True}),
    ],
)
def test_no_pixel_size_is_assumed_beside_a_column_that_may_hold_it(tmp_path, heading, options):
    with pytest.raises(InputError, match=re.escape(heading) + ".*um_per_px"):
        only_row(tmp_path, f"image,volume_l,fraction,{heading}\na,2,1,10.6\nb,2,1,2.6", **options)


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Date", "2024-06-01T23:30:00-02:00", {"date": "20240602", "time": "013000"}),
        ("Date;Time", "1.6.2024;9:05", {"date": "20240601", "time": "090500"}),
        ("date", "06/01/2024 2:00 PM\nb;1;06/30/2024", {"date": "20240601", "time": "140000"}),
        ("date", "2024年6月1日", {"date": "20240601"}),
        ("object_date", "20240601", {"date": "20240601"}),
        ("date", "24/06/30\nb;1;30/06/2024", {"date": "20300624"}),
        ("date", "06/30/24", {"date": "20240630"}),
        ("date", "01-Jun-24", {"date": "20240601"}),
        ("Latitude;Longitude", "43°41'06\u2033S;7,319 W", {"lat": -43.685, "lon": -7.319}),
        ("lat;lon", "\u22120.5;0", {"lat": -0.5, "lon": 0}),
        ("Depth (m)", "0-50", {"depth_min": 0, "depth_max": 50}),
        ("depth", "2,5 m", {"depth_min": 2.5, "depth_max": 2.5}),
        ("max depth", "30", {"depth_max": 30}),
    ],
)
def test_dates_and_places_as_people_write_them(tmp_path, headings, cells, expected):
    row = only_row(tmp_path, f"image;volume_l;{headings}\na;1;{cells}", stations=True)
    assert row.station == {f"object_{name}": value for name, value in expected.items()}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("date", "01/06/2024"),
        ("date", "24/06/30"),
        ("date", "24.06.30"),
        ("date", "June"),
        ("lat", "95"),
        ("lon", "6.5-"),
        ("depth", "1.200"),
    ],
)
def test_an_unclear_date_or_place_is_refused_only_where_it_is_needed(tmp_path, heading, cell):
    text = f"image;volume_l;{heading}\na;1;{cell}"
    assert only_row(tmp_path, text).part.examined == 1
    with pytest.raises(InputError, match=f"line 2: .*{cell}"):
        only_row(tmp_path, text, stations=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,volume\njune,1\njuly,1", "volume with its unit"),
        ("image,volume_l,volume_ml\njune,1,1000", "both"),
        ("image,volume_l\njune,1", "no row for july/c.png"),
        ("image,volume_l\njune,1\nJune,2", "line 3: June is listed twice"),
        ("image,volume_l\njune,\njuly,1", "line 2: volume_l is empty"),
        ("image,volume_l\njune,-1\njuly,1", "above 0, not -1"),
        ("image,volume_l\njune,inf\njuly,1", "above 0, not inf"),
        ("image,volume_l,fraction\njune,1,8\njuly,1,1", "at most 1"),
        ("image,volume_l,split\njune,1,8\njuly,1,1", "the column 'split'"),
        ("image;volume_l\njune;1.250\njuly;3", "thousands or decimals"),
        ("image,sample,volume_l,fraction\njune,S,9,1\njuly,S,9,1", "add up to 2"),
        ("image,sample,volume_l\na,S,9\nb,S,9\nc,S,8", "its own sample name"),
        ("image;volume_l\njune;1,250\njuly;3", "thousands or decimals"),
        ("image;volume_l\njune;1.250\njuly;0,5", "thousands or decimals"),
        ("image,volume_l\njune,2,5\njuly,1", "more cells than the header"),
        ("image,volume_l\n", "no rows"),
        ("image,sample,volume_l\njune,S,2\n\nimage,sample,volume_ml\njuly,T,2", "line 4: a second table"),
        ("image,volume_ml,Volume filtered (m3),fraction\njune,250,40,0.5", "may be the water"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        samples(tmp_path, text)


def test_a_name_shared_by_two_images_is_refused(tmp_path):
    images = {name: Path("/scans", name) for name in ("june/a.png", "july/a.png")}
    with pytest.raises(InputError, match="could be"):
        samples(tmp_path, "image,volume_l\na.png,1\n", images)


def test_the_spectrum_counts_octaves_of_volume():
    spectrum = size_spectrum(size_classes([8.1, 9, 16.5]))
    assert [count for _, _, count in spectrum] == [2, 0, 0, 1]
    lower, upper, _ = spectrum[0]
    assert lower == pytest.approx(8)
    assert (upper / lower) ** 3 == pytest.approx(2)


@pytest.mark.parametrize(
    "rows",
    [
        "a;1,250.75",
        "a;1.250,75",
        "a;1'250.75",
        "a;1 250,75",
        "a;1250.75 L",
        ";(l)\na\0;1250.75",
        "a;\uff11\uff12\uff15\uff10\uff0e75",
    ],
)
def test_a_volume_as_people_write_it(tmp_path, rows):
    assert only_row(tmp_path, f"image;volume_l\n{rows}\n").part.examined == 1250.75


def test_a_volume_in_another_unit_than_its_columns_is_refused(tmp_path):
    with pytest.raises(InputError, match="not 250 ml"):
        only_row(tmp_path, "image;volume_l\na;250 ml\n")


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Share of haul", "0.25"),
        ("% of tow", "25"),
        ("Haul counted", "1/4"),
        ("Notes", "a quarter was scanned"),
        ("Subsample;Split factor", "1;4"),
    ],
)
def test_a_fraction_is_not_overlooked_among_descriptions(tmp_path, headings, cells):
    with pytest.raises(InputError, match="may say how much"):
        only_row(tmp_path, f"image;volume_m3;{headings}\na;200;{cells}")
    stated = only_row(tmp_path, f"image;volume_m3;{headings};subsample_fraction\na;200;{cells};1/4")
    assert stated.part.examined == 50


def test_who_counted_and_when_is_no_fraction(tmp_path):
    row = only_row(tmp_path, "image;volume_l;Counted by;Date counted\na;2;AB;2024-01-04")
    assert row.part.examined == 2


@pytest.mark.parametrize("heading", ["Sample name", "SampleID", "Sample no."])
def test_rows_are_pooled_under_the_usual_headings_for_a_sample(tmp_path, heading):
    text = f"image,{heading},volume_l\na,J,20\nb,J,20\nc,K,1\n"
    assert rates(samples(tmp_path, text)) == {"J": (40, 20, 2), "K": (0, 1, 0)}


def test_a_sample_name_that_is_written_only_once_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3: it names no sample, and may belong to J"):
        samples(tmp_path, "image,sample,volume_l\na,J,20\nb,,20\nc,K,1\n")


def test_a_picture_in_two_formats_does_not_count_twice_against_one_volume(tmp_path):
    images = IMAGES | {"june/a.jpg": Path("/lake/scans/june/a.jpg")}
    table = samples(tmp_path, "image,volume_l\njune,5\njuly,1", images)
    assert rates(table) == {"july": (0, 1, 0)}
    assert "june/a.png and june/a.jpg may be the same picture" in table.failures()[0]
