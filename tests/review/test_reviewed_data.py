"""A reviewed folder gives crops for `prepare`, and a dataset for `train`."""

from dataclasses import replace

import numpy as np
import pytest
from review_jobs import block, job_of
from review_scenes import decided, painted_job, tiny_model

from plankexp.data.dataset import load_dataset
from plankexp.data.images import read_image
from plankexp.data.taxonomy import Taxon
from plankexp.errors import InputError
from plankexp.geometry import slices
from plankexp.inference.predictor import Predictor
from plankexp.predict import predict
from plankexp.prepare import prepare
from plankexp.review.crops import taxon_folders, write_crops
from plankexp.review.dataset import is_reviewed_folder, reviewed_dataset
from plankexp.review.decision_file import DecisionFile
from plankexp.review.decisions import DEBRIS_LABEL, UNKNOWN_LABEL, Label, Labelled, Naming
from plankexp.review.learning import Learner
from plankexp.review.state import Reviewed
from plankexp.train import main

# Each object has a width of its own, by which its crop is known.
OBJECTS = {
    "renamed": block(20, 20, width=21),
    "rejected": block(80, 20, width=22),
    "unknown": block(140, 20, width=23),
    "at the border": block(0, 60, width=24),
    "sure animal": block(80, 60, width=25, score=0.95),
    "unsure animal": block(140, 60, width=26, score=0.55),
    "sure debris": block(20, 120, width=27, score=0.05, debris=0.9),
    "unsure debris": block(80, 120, width=28, score=0.3, debris=0.5),
    "rejected piece": block(85, 62, width=5, height=5),
}
DECIDED = {
    "renamed": Label("Cyclops"),
    "rejected": DEBRIS_LABEL,
    "unknown": UNKNOWN_LABEL,
    "at the border": Label("Cyclops"),
    "rejected piece": DEBRIS_LABEL,
}


@pytest.fixture
def job(tmp_path):
    return job_of(tmp_path, {"a.png": list(OBJECTS.values())}, um_per_px=2.5)


def naming(job, labels):
    photo = job.photos[0]
    return Naming(tuple(Labelled(photo.outline(OBJECTS[name]), label) for name, label in labels.items()))


def named(individuals):
    by_area = {item.area: name for name, item in OBJECTS.items()}
    return {by_area[one.mask.sum()]: one.taxon.name for one in individuals}


def test_only_the_validated_and_the_sure_are_taught_as_animals_or_as_water(job, tmp_path):
    DecisionFile(job.folder).add(naming(job, DECIDED))
    data = load_dataset(reviewed_dataset(job.folder, tmp_path / "cache"), naming=True)
    assert named(data.individuals) == {"renamed": "Cyclops", "sure animal": "Daphnia"}
    assert set(named(data.distractors)) == {"rejected"}
    [water] = data.backgrounds
    still_there = {name for name, item in OBJECTS.items() if water[slices(item.box)].min() < 200}
    assert still_there == {"rejected", "sure debris"}
    assert np.array_equal(data.scans[0].read(), read_image(tmp_path / "a.png"))
    assert data.um_per_px == 2.5
    assert not data.training and not data.validation and not data.left_out


def test_the_dataset_follows_the_decisions(job, tmp_path, capsys):
    with pytest.raises(InputError, match="is reviewed yet"):
        reviewed_dataset(job.folder, tmp_path / "cache")
    for label in ("Cyclops", "Bosmina"):
        DecisionFile(job.folder).add(naming(job, {"renamed": Label(label)}))
        data = load_dataset(reviewed_dataset(job.folder, tmp_path / "cache"))
        assert named(data.individuals)["renamed"] == label
    assert "will not know Cyclops" in capsys.readouterr().err
    assert is_reviewed_folder(job.folder)
    (job.folder / "individuals").mkdir()
    assert not is_reviewed_folder(job.folder)


def test_prepare_takes_the_crops_with_their_masks_and_names(job, tmp_path):
    lineage = {"class": "Copepoda", "order": "Cyclopoida", "family": "Cyclopidae"}
    job = replace(job, taxa=(Taxon("Daphnia"), Taxon("Cyclopidae", lineage)))
    labels = DECIDED | {"renamed": Label("Cyclopidae"), "sure animal": Label("../a/b")}
    done = write_crops(Reviewed(job, [naming(job, labels)]))
    assert (done.written, done.left_out) == (3, 2)
    assert len(list(done.folder.glob("*/*.png"))) == 3
    prepare(done.folder, tmp_path / "lake", steps=1)
    data = load_dataset(tmp_path / "lake", pasted=False)
    assert named([*data.individuals, *data.held_out]) == {"renamed": "Cyclopidae", "sure animal": "../a/b"}
    assert [one.taxon.lineage for one in data.individuals if one.taxon.lineage] == [lineage]
    assert set(named(data.distractors)) == {"rejected"}


def test_no_two_taxa_share_a_folder():
    taxa = [Taxon(name) for name in ("a/b", "a:b", "A_B", "Debris")]
    assert list(taxon_folders(taxa).values()) == ["a_b", "a_b-2", "A_B-3", "Debris-2"]


def test_crops_follow_the_decisions_and_the_users_files_stay(job):
    folder = write_crops(Reviewed(job, [naming(job, DECIDED)])).folder
    (folder / "Cyclops/mine.png").write_text("mine")
    write_crops(Reviewed(job, [naming(job, {"renamed": Label("Daphnia")})]))
    renamed = job.photos[0].outline(OBJECTS["renamed"]).id
    names = {path.relative_to(folder).as_posix() for path in folder.glob("*/*")}
    assert names == {"Cyclops/mine.png", f"Daphnia/{renamed}.png"}


def test_a_reviewed_folder_trains_and_its_model_and_crops_do_not_disturb_predict(tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    job = painted_job(photos, tiny_model(photos, ["object"]), photos=1)
    for kind, label in {"disc": Label("Volvox"), "rod": Label("Synedra"), "ring": DEBRIS_LABEL}.items():
        DecisionFile(job.folder).add(decided(job, kind, label, 4))
    reviewed = Reviewed.load(job.folder)
    learnt = Learner(job).learn(reviewed)
    learnt.write()
    write_crops(reviewed)

    paths = [f"data.root={job.folder}", f"out={tmp_path / 'run'}", f"cache={tmp_path / 'cache'}"]
    main(["preset=smoke", "wandb.mode=disabled", f"init={learnt.model_source}", *paths])
    assert Predictor.load(tmp_path / "run/model.safetensors").card.classes == ["Synedra", "Volvox"]
    assert list(predict(learnt.model_source, photos, job.folder).counts) == ["0.png"]
