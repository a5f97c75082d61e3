"""What a review stored still opens. The archive comes from scripts/store_review.py, and never changes."""

import csv
import shutil
from pathlib import Path

import pytest

from plankexp.predict import predict
from plankexp.review.learning import Learner
from plankexp.review.places import counterpart
from plankexp.review.publishing import publish
from plankexp.review.state import Reviewed

FOLDER = Path("reviewed")


@pytest.fixture(autouse=True)
def home(stored, tmp_path, monkeypatch):
    for archive in ("2", "review-1"):
        shutil.copytree(stored / archive, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def row_of_eggs(name):
    rows = csv.DictReader((FOLDER / name).read_text("utf-8").splitlines())
    return next(row for row in rows if row["taxon"] == "egg")


def test_the_job_the_decisions_and_the_sample_give_the_tables():
    """Four eggs lie in a quarter of 8 L, and every question is answered."""
    publish(Reviewed.load(FOLDER))
    total = row_of_eggs("totals.csv")
    assert (
        total["count"] == total["validated"] == total["corrected_low95"] == total["corrected_high95"] == "4"
    )
    concentration = row_of_eggs("concentrations.csv")
    assert float(concentration["concentration_per_l"]) == 2
    # An egg is about 0.052 mm long, and weighs 2 * length ** 3 mg.
    assert float(concentration["biomass_ug_per_l"]) == pytest.approx(2 * 2000 * 0.052**3, rel=0.4)
    assert (FOLDER / "ecotaxa.zip").is_file()


def test_the_reviewed_model_names_as_it_did_and_the_job_learns_again():
    reviewed = Reviewed.load(FOLDER)
    predict(FOLDER / "reviewed-1.safetensors", "lake/images", "again", um_per_px=2)
    again = Reviewed.load(Path("again")).job.photos[0]
    names = set()
    for stored in reviewed.job.photos[0].found:
        if same := counterpart(again, stored.outline):
            assert vars(same.guess) == pytest.approx(vars(stored.guess), abs=0.05)
            names.add(reviewed.model_label(same.guess).name)
    assert names == {"oval", "egg"}
    assert [taxon.name for taxon in Learner(reviewed.job).learn(reviewed).taxa] == ["oval", "egg"]
