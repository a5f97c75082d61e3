"""Decisions: what follows from them, and that nothing loses or overrules one."""

import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from review_jobs import block, job_of

from plankexp.errors import InputError
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import (
    DEBRIS_LABEL,
    Area,
    Label,
    Labelled,
    Naming,
    NewTaxon,
    Reshaping,
    SizeLimits,
    Undo,
)
from plankexp.review.job import Job
from plankexp.review.state import Reviewed

OBJECTS = [block(10, 10), block(100, 10, label=1), block(200, 100, score=0.1, debris=0.8), block(10, 150)]


@pytest.fixture
def job(tmp_path):
    return job_of(tmp_path, {"a.png": OBJECTS, "b.png": OBJECTS[:1]}, um_per_px=2)


def naming(job, index, label):
    return Naming((Labelled(job.photos[0].found[index].outline, label),))


def counts(job, *decisions):
    return [dict(photo.counts) for photo in Reviewed(job, decisions).photos]


def rectangle(x0, y0, x1, y1):
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def test_the_last_decision_on_an_object_holds(job):
    assert counts(job) == [{"Daphnia": 2, "Cyclops": 1}, {"Daphnia": 1}]
    decisions = [naming(job, 0, Label("Cyclops")), naming(job, 0, DEBRIS_LABEL), naming(job, 2, Label("egg"))]
    assert counts(job, *decisions) == [{"Daphnia": 1, "Cyclops": 1, "egg": 1}, {"Daphnia": 1}]
    state = Reviewed(job, [*decisions, NewTaxon("debris")])
    assert [taxon.name for taxon in state.taxa] == ["Daphnia", "Cyclops", "egg", "debris"]
    assert [item.validated for item in state.items()] == [True, False, True, False, False]


def test_decisions_hold_under_another_model_and_another_file_name(job, tmp_path):
    decisions = [naming(job, index, Label("Bosmina")) for index in (0, 2, 3)] + [naming(job, 1, DEBRIS_LABEL)]
    shutil.copy(tmp_path / "a.png", tmp_path / "renamed.png")
    shifted = [block(12, 11), block(101, 10)]
    pieces = [block(10, 150, width=6), block(20, 150, width=6)]
    new_one = block(250, 20)
    later = job_of(tmp_path, {"renamed.png": [new_one, *pieces, *shifted]}, taxa=["Keratella"])
    assert counts(later, *decisions) == [{"Bosmina": 3, "Keratella": 1}]


def test_decisions_do_not_pass_to_another_photo_of_the_same_name(job, tmp_path):
    decision = naming(job, 0, DEBRIS_LABEL)
    (tmp_path / "a.png").unlink()
    later = job_of(tmp_path, {"a.png": OBJECTS[:2]})
    assert counts(later, decision) == [{"Daphnia": 1, "Cyclops": 1}]
    assert Reviewed(later, [decision]).absent_photos == {job.photos[0].digest}
    with pytest.raises(InputError, match="has changed"), job.open(job.photos[0]):
        pass


def test_joined_objects_count_once(job):
    photo = job.photos[0]
    whole = Labelled(photo.outline(block(10, 10, width=110)), Label("Cyclops"))
    joining = Reshaping((photo.found[0].outline, photo.found[1].outline), (whole,))
    assert counts(job, naming(job, 0, Label("Daphnia")), joining)[0] == {"Daphnia": 1, "Cyclops": 1}


def test_areas_and_size_limits(job):
    first = job.photos[0].digest
    top = Area("count", None, rectangle(0, 0, 300, 50))
    corner = Area("ignore", first, rectangle(0, 0, 50, 50))
    assert counts(job, top, corner) == [{"Cyclops": 1}, {"Daphnia": 1}]
    assert counts(job, top, corner, Area("count", first, ()))[0] == {"Daphnia": 1, "Cyclops": 1}
    bounds = Reviewed(job, [top, corner]).photos[0].bounds
    assert bounds.share((200, 300)) == pytest.approx(250 * 50 / (300 * 200), rel=0.01)
    # 200 pixels of 2 µm make a disc of 31.9 µm.
    assert counts(job, SizeLimits(31, 32, "um")) == counts(job)
    assert counts(job, SizeLimits(32, None, "um")) == counts(job, SizeLimits(None, 15, "px")) == [{}, {}]


def test_two_programs_share_the_file(job):
    one, other = DecisionFile(job.folder), DecisionFile(job.folder)
    assert one.add(naming(job, 0, DEBRIS_LABEL)) == 1
    assert other.add(NewTaxon("two\nlines")) == 2
    one.add(Undo(1))
    assert DecisionFile(job.folder).standing() == {2: NewTaxon("two\nlines")}


@pytest.mark.parametrize("names", [["other"], ["a much longer name", "and one more"], []])
def test_a_backup_that_is_put_back_while_the_file_is_open_holds_whole(job, tmp_path, names):
    backup = DecisionFile(tmp_path)
    backup.path.touch()
    for name in names:
        backup.add(NewTaxon(name))
    file = DecisionFile(job.folder)
    file.add(NewTaxon("first"))
    version = file.version
    backup.path.replace(file.path)
    file.refresh()
    assert file.version != version
    file.add(NewTaxon("last"))
    assert file.all == DecisionFile(job.folder).all == [NewTaxon(name) for name in (*names, "last")]


def test_a_kill_at_any_byte_loses_no_finished_decision(job):
    file = DecisionFile(job.folder)
    file.add(NewTaxon("first"))
    finished_bytes = file.path.stat().st_size
    file.add(NewTaxon("second"))
    content = file.path.read_bytes()
    for length in range(len(content)):
        file.path.write_bytes(content[:length])
        DecisionFile(job.folder).add(NewTaxon("third"))
        expected = ["first", "third"] if length >= finished_bytes else ["third"]
        assert [one.name for one in DecisionFile(job.folder).all] == expected


def test_a_full_disk_leaves_the_file_as_it_was(job, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file = DecisionFile(job.folder)
    file.add(NewTaxon("first"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"decisions\.jsonl"):
        patch.setattr(os, "fsync", full)
        file.add(NewTaxon("second"))
    assert file.all == DecisionFile(job.folder).all == [NewTaxon("first")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes\n", "not a file of decisions"),
        ('{"plankexp_decisions": 2}\n', "later release"),
        ('{"plankexp_decisions": 1}\n{"kind": "taxon"}\n', "decision 1 is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, content, message):
    (tmp_path / "decisions.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        DecisionFile(tmp_path)


def test_results_find_their_photos_after_a_move(tmp_path):
    (tmp_path / "old").mkdir()
    job_of(tmp_path / "old", {"a.png": OBJECTS})
    (tmp_path / "old").rename(tmp_path / "new")
    job = Job.load(tmp_path / "new/found")
    with job.open(job.photos[0]) as scan:
        assert scan.read((10, 10, 30, 20)).max() == 40


def test_decisions_of_format_1_still_hold(job):
    """The stored file never changes. It has every kind of decision."""
    shutil.copy(Path(__file__).parents[1] / "stored/decisions-1.jsonl", job.folder / "decisions.jsonl")
    photo = replace(job.photos[0], digest="0123456789abcdef", found=())
    reviewed = Reviewed(replace(job, photos=(photo,)), DecisionFile(job.folder).standing().values())
    assert {item.outline.instance().box: (item.label.name, item.is_counted) for item in reviewed.items()} == {
        (10, 10, 30, 20): ("Keratella", True),
        (100, 10, 120, 20): ("debris", False),
        (200, 10, 220, 20): ("Daphnia", True),
        (220, 10, 240, 20): ("Daphnia", False),
    }
    assert [taxon.name for taxon in reviewed.taxa] == ["Daphnia", "Cyclops", "Keratella"]
    assert [area.scales_volume for area in reviewed.areas] == [True, False]
    assert reviewed.sizes.smallest == 5 and reviewed.searched == {(photo.digest, (0, 0, 300, 200))}
