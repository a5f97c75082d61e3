"""Sample tables as people save them, and the concentrations that follow."""

from collections import Counter
from pathlib import Path

import pytest
from scipy.stats import poisson

from plankexp.ecology.abundance import TOTAL, concentrations, poisson_interval, size_classes, size_spectrum
from plankexp.ecology.samples import read_samples
from plankexp.errors import InputError

IMAGES = {name: Path("/lake/scans", name) for name in ("june/a.png", "june/b.png", "july/c.png")}
COUNTS = {name: Counter(daphnia=count) for name, count in zip(IMAGES, (10, 30, 0))}


def samples(tmp_path, text, images=IMAGES):
    (tmp_path / "samples.csv").write_text(text, encoding="utf-8")
    return read_samples(tmp_path / "samples.csv", images)


def rates(table, counts=COUNTS):
    rows = concentrations(counts, ["daphnia"], table)
    return {row.sample: (row.animals, row.examined, row.estimate) for row in rows if row.taxon == TOTAL}


@pytest.mark.parametrize("count", [0, 1, 7, 500])
def test_the_interval_leaves_two_and_a_half_percent_on_each_side(count):
    low, high = poisson_interval(count)
    assert poisson.cdf(count, high) == pytest.approx(0.025)
    assert poisson.sf(count - 1, low) == pytest.approx(0.025) if count else low == 0


@pytest.mark.parametrize(
    "text",
    [
        "image,sample,volume_l,subsample_fraction\na.png,J,2.5,0.25\nb.png,J,2.5,0.25\nc.png,K,1000,1\n",
        "\ufeffLake survey\n\nImage;Sample;Volume (L);Subsample fraction\n"
        "A.PNG;J;2,5;1/4\n;;;\nb;J;2,5;25 %\nc;K;1000;1",
        'sep=\t\n"file"\t"sample"\t"volume.l"\t"fraction"\njune\tJ\t2.5\t0.5\njuly\\c.png\tK\t1e3\t1\nx\tK\t9\t1\n',
    ],
)
def test_images_of_one_sample_are_pooled_however_the_table_is_saved(tmp_path, text):
    table = samples(tmp_path, text)
    assert table.unit == "l" and rates(table) == {"J": (40, 1.25, 32), "K": (0, 1000, 0)}


def test_an_unread_image_takes_its_volume_with_it(tmp_path):
    counts = {name: found for name, found in COUNTS.items() if name != "june/b.png"}
    by_image = samples(tmp_path, "image,sample,volume_ml\na,J,2\nb,J,3\nc,K,1\n")
    assert rates(by_image, counts) == {"J": (10, 2, 5), "K": (0, 1, 0)}
    assert rates(samples(tmp_path, "image,volume_ml\njune,5\njuly,1\n"), counts) == {"july": (0, 1, 0)}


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
        ("image,volume_l,split\njune,1,8\njuly,1,1", "name the column split"),
        ("image;volume_l\njune;1,250\njuly;3", "thousands or decimals"),
        ("image;volume_l\njune;1.250\njuly;0,5", "thousands or decimals"),
        ("image,volume_l\njune,2,5\njuly,1", "more cells than the header"),
        ("image,volume_l\n", "no rows"),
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
    assert (spectrum[0][0], (spectrum[0][1] / spectrum[0][0]) ** 3) == pytest.approx((8, 2))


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
    (tmp_path / "s.csv").write_text(f"image;volume_l\n{rows}\n", "utf-8")
    assert (
        read_samples(tmp_path / "s.csv", {"a.png": tmp_path / "a.png"}).of_image["a.png"].examined == 1250.75
    )


def test_a_volume_in_another_unit_than_its_columns_is_refused(tmp_path):
    (tmp_path / "s.csv").write_text("image;volume_l\na;250 ml\n")
    with pytest.raises(InputError, match="not 250 ml"):
        read_samples(tmp_path / "s.csv", {"a.png": tmp_path / "a.png"})
