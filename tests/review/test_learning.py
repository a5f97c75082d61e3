"""Learning from decisions, on painted photos whose kinds of object are known."""

from dataclasses import replace

import numpy as np
import pytest
from review_scenes import KINDS, decided, kind_of, painted_job, painted_photo, predicted_again, tiny_model

from plankexp.errors import InputError
from plankexp.inference.predictor import Predictor
from plankexp.instances import Instance, Instances
from plankexp.models.store import load_model, load_namer, save_model
from plankexp.naming import correcting
from plankexp.review import features
from plankexp.review.decisions import DEBRIS_LABEL, UNKNOWN_LABEL, Label, Labelled, NewTaxon, Reshaping
from plankexp.review.doubt import least_sure_first
from plankexp.review.job import Guess, Job
from plankexp.review.learning import Learner
from plankexp.review.state import Item, Reviewed

TRUTH = {"disc": Label("Volvox"), "rod": Label("Synedra"), "ring": DEBRIS_LABEL, "cross": UNKNOWN_LABEL}


def learnt(job, decisions):
    Learner(job).learn(Reviewed(job, decisions)).write()
    return Reviewed(Job.load(job.folder), decisions)


def names_by_kind(reviewed):
    names = {}
    for item in reviewed.items():
        names.setdefault(kind_of(item.outline), set()).add(item.label)
    return names


@pytest.fixture
def unnamed(tmp_path):
    """As after `predict general`: everything is an `object`."""
    return painted_job(tmp_path, tiny_model(tmp_path, ["object"]))


def test_a_few_decisions_name_the_rest_and_the_saved_model_agrees(unnamed):
    decisions = [decided(unnamed, kind, label, 5) for kind, label in TRUTH.items()]
    reviewed = learnt(unnamed, decisions)
    assert names_by_kind(reviewed) == {kind: {label} for kind, label in TRUTH.items()}

    model = Predictor.load(unnamed.folder / "reviewed-1.safetensors")
    assert model.card.classes == ["Volvox", "Synedra"]
    assert model.card.threshold == reviewed.job.threshold
    again = predicted_again(unnamed, model).prediction.guesses
    for photo in reviewed.job.photos:
        for found in photo.found:
            assert vars(again[found.outline.id]) == pytest.approx(vars(found.guess), abs=0.02)


def test_learning_adds_no_search_for_large_objects_to_a_model_without_a_namer(unnamed, monkeypatch):
    learnt(unnamed, [decided(unnamed, kind, label, 5) for kind, label in TRUTH.items()])
    photo = painted_photo(0)[0]
    large = Instances.of(photo.shape, [Instance(0, 0, np.ones((50, 50), bool))])
    monkeypatch.setattr("plankexp.inference.predictor.large_objects", lambda *_: [large])
    models = map(Predictor.load, (unnamed.model_source, unnamed.folder / "reviewed-1.safetensors"))
    before, after = ({item.box for item in model(photo, min_score=0)} for model in models)
    assert before == after


def test_a_new_taxon_is_learnt_and_the_namers_taxa_are_not_forgotten(tmp_path):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["Volvox", "Synedra"], taught=["disc", "rod"]))
    before = names_by_kind(Reviewed(job))
    assert not any(label.is_taxon for label in before["cross"])
    decisions = [NewTaxon("Unseen"), decided(job, "cross", Label("Asterionella"), 8)]
    decisions.append(decided(job, "ring", DEBRIS_LABEL, 4))
    reviewed = learnt(job, decisions)
    after = names_by_kind(reviewed)
    assert [taxon.name for taxon in reviewed.job.taxa] == ["Volvox", "Synedra", "Asterionella"]
    assert after["cross"] == {Label("Asterionella")}
    assert after["disc"] == before["disc"] == {Label("Volvox")}
    assert after["rod"] == before["rod"] == {Label("Synedra")}


def test_a_model_of_any_scale_learns_the_pixel_size_with_the_names(tmp_path):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["object"], any_scale=True), photos=1, um_per_px=2.5)
    reviewed = learnt(job, [decided(job, "disc", Label("Volvox"), 2)])
    assert Predictor.load(reviewed.job.model_source).card.um_per_px == 2.5


def test_a_model_of_any_scale_names_by_the_pixel_size_that_it_learnt(tmp_path, monkeypatch):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["object"], any_scale=True), um_per_px=4)
    learnt(job, [decided(job, kind, label, 5) for kind, label in TRUTH.items()])
    model = Predictor.load(job.folder / "reviewed-1.safetensors")
    zooms = []
    monkeypatch.setattr(model, "_name", lambda scan, found, zoom: zooms.append(zoom) or found)
    model(painted_photo(0)[0], um_per_px=2)
    assert zooms == [2]


def test_a_second_review_adds_to_the_first(unnamed):
    learnt(unnamed, [decided(unnamed, kind, label, 5) for kind, label in TRUTH.items()])
    first = unnamed.folder / "reviewed-1.safetensors"
    stored = first.read_bytes()
    job = predicted_again(unnamed, Predictor.load(first), first)
    reviewed = learnt(job, [decided(job, "cross", Label("Star"), 8), decided(job, "ring", DEBRIS_LABEL, 3)])
    expected = {kind: {label} for kind, label in (TRUTH | {"cross": Label("Star")}).items()}
    assert names_by_kind(reviewed) == expected
    assert first.read_bytes() == stored
    second = Predictor.load(job.folder / "reviewed-2.safetensors")
    assert names_by_kind(Reviewed(predicted_again(unnamed, second))) == expected


def test_a_decision_holds_against_its_look_alikes_and_an_undone_one_leaves_no_trace(unnamed):
    decisions = [decided(unnamed, kind, label, 6) for kind, label in TRUTH.items()]
    plain = learnt(unnamed, decisions)
    odd = decided(unnamed, "disc", Label("Synedra"), 1)
    with_odd = learnt(plain.job, [*decisions, odd])
    assert with_odd.by_id[odd.objects[0].outline.id].label == Label("Synedra")
    assert with_odd.job.photos[0].found != plain.job.photos[0].found
    undone = learnt(with_odd.job, decisions)
    assert undone.job.photos[0].found == plain.job.photos[0].found
    none_left = learnt(undone.job, [])
    assert none_left.job.prediction == unnamed.prediction
    assert none_left.job.photos[0].found == unnamed.photos[0].found


def test_rejecting_some_of_many_like_objects_does_not_reject_them_all(unnamed):
    reviewed = learnt(unnamed, [decided(unnamed, kind, DEBRIS_LABEL, 2) for kind in KINDS])
    undecided = [item for item in reviewed.items() if not item.validated]
    assert np.mean([item.is_counted for item in undecided]) > 0.9


def test_the_threshold_moves_the_way_that_the_decisions_say(tmp_path):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["object"]))
    accepted = [decided(job, kind, Label("object"), 15) for kind in KINDS]
    rejected = [decided(job, kind, DEBRIS_LABEL, 15) for kind in KINDS]
    assert learnt(job, accepted).job.threshold < job.threshold < learnt(job, rejected).job.threshold


def test_an_added_animal_teaches_its_taxon(tmp_path):
    job = painted_job(tmp_path, tiny_model(tmp_path, ["object"]))
    first, *others = job.photos
    missed = [one for one in first.found if kind_of(one.outline) == "rod"]
    kept = tuple(one for one in first.found if one not in missed)
    job = replace(job, photos=(replace(first, found=kept), *others))
    added = Reshaping((), tuple(Labelled(one.outline, Label("Synedra")) for one in missed))
    names = names_by_kind(learnt(job, [added, decided(job, "disc", Label("Volvox"), 5)]))
    assert names["rod"] == {Label("Synedra")}
    assert names["disc"] == {Label("Volvox")}


def test_a_sample_of_very_many_decisions_keeps_the_rare_ones(unnamed, monkeypatch):
    monkeypatch.setattr(correcting, "MAX_EXAMPLES", 9)
    counts = {"disc": 20, "rod": 3, "ring": 20}
    names = names_by_kind(
        learnt(unnamed, [decided(unnamed, kind, TRUTH[kind], counts[kind]) for kind in counts])
    )
    assert all(names[kind] == {TRUTH[kind]} for kind in counts)


def test_features_are_computed_once_and_a_damaged_file_is_made_again(unnamed, monkeypatch):
    first = Learner(unnamed).prepare()
    min((unnamed.folder / features.FOLDER).iterdir()).write_bytes(b"")
    computed = []
    real = features.features_of
    monkeypatch.setattr(features, "features_of", lambda *given: computed.append(1) or real(*given))
    assert np.array_equal(Learner(unnamed).prepare().points, first.points)
    assert len(computed) == 1 < len(unnamed.photos)


def test_groups_hold_one_kind_each_and_only_undecided_objects(unnamed):
    reviewed = Reviewed(unnamed, [decided(unnamed, "ring", DEBRIS_LABEL, 1000)])
    groups = Learner(unnamed).groups(reviewed)
    kinds = [{kind_of(item.outline) for item in group} for group in groups]
    assert all(len(own) == 1 for own in kinds)
    assert set.union(*kinds) == {"disc", "rod", "cross"}


def test_a_file_of_the_users_is_not_replaced_by_the_model(unnamed):
    (unnamed.folder / "reviewed-1.safetensors").write_text("mine")
    learnt(unnamed, [decided(unnamed, "disc", Label("Volvox"), 2)])
    assert (unnamed.folder / "reviewed-1.kept-1.safetensors").read_text() == "mine"


def test_a_changed_model_and_a_damaged_correction_are_refused(unnamed, tmp_path):
    learnt(unnamed, [decided(unnamed, "disc", Label("Volvox"), 2)])
    path = unnamed.folder / "reviewed-1.safetensors"
    arrays = load_namer(path)
    arrays["correction.1.taxon_biases"] = np.zeros(3, np.float32)
    save_model(path, *load_model(path), arrays)
    with pytest.raises(InputError, match="is damaged"):
        Predictor.load(path)
    tiny_model(tmp_path, ["Daphnia"])
    with pytest.raises(InputError, match="has changed"):
        Learner(unnamed)


def test_the_least_sure_come_first_and_the_validated_last():
    def item(name, score, confidence=1.0, validated=False):
        return Item(name, Label("a"), Guess(score, 0, confidence, 0), validated, "")

    items = [
        item("validated", 0.6, validated=True),
        item("sure animal", 0.99),
        item("sure debris", 0.05),
        item("doubtful name", 0.99, confidence=0.7),
        item("just below", 0.58),
    ]
    order = [one.outline for one in least_sure_first(items, threshold=0.6)]
    assert order == ["just below", "doubtful name", "sure debris", "sure animal", "validated"]
