"""Corrected counts against true counts that are known, on synthetic jobs."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from benchmarks.error_bars import Person
from review_jobs import block, job_of
from scipy.stats import binom

from plankexp.ecology.abundance import TOTAL, poisson_interval
from plankexp.ecology.corrected import CorrectedCount
from plankexp.errors import InputError
from plankexp.review.decisions import DEBRIS_LABEL, Area, Label, Labelled, Naming, Reshaping, SearchedWindow
from plankexp.review.estimates import estimate_error
from plankexp.review.intervals import Errors
from plankexp.review.job import Guess
from plankexp.review.questions import is_outdated, next_questions
from plankexp.review.sampling import SAMPLE, RandomSample, draw_sample, load_sample
from plankexp.review.state import Reviewed

DAPHNIA = Label("Daphnia")
CYCLOPS = Label("Cyclops")


def after(state, *decisions):
    return Reviewed(state.job, [*state.decisions, *decisions])


def answered(state, sample, person, count):
    return after(state, *person.answer(next_questions(state, count, sample)))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """400 objects, of which a fifth are wrong whatever their scores, and 30 animals with no outline."""
    random = Random(0)
    places = [(30 * column, 30 * row) for column in range(20) for row in range(20)]
    objects = [block(x, y, score=random.uniform(0.3, 1), label=random.randrange(2)) for x, y in places]
    job = job_of(tmp_path_factory.mktemp("lake"), {"a.png": objects}, size=(1200, 1600))
    [photo] = job.photos
    labels = {}
    for item in Reviewed(job).items():
        label = random.choice([DAPHNIA, DEBRIS_LABEL, DEBRIS_LABEL]) if random.random() < 0.35 else item.label
        if label.is_taxon:
            labels[item.outline.id] = label
    dots = [block(random.randrange(600, 1600), random.randrange(1200), 1, 1) for _ in range(30)]
    missed = [Labelled(photo.outline(dot), CYCLOPS) for dot in dots]
    return Reviewed(job), Person(labels, {photo.digest: missed})


def test_the_interval_holds_the_truth_although_the_person_hunts_errors_and_refits(lake):
    start, person = lake
    true = person.true_counts()
    results = []
    for seed in range(200):
        state = after(start, person.name([item for item in start.items() if person.is_wrong(item)][:10]))
        sample = RandomSample.of(state, Random(seed))
        state = answered(state, sample, person, 60)
        state = after(state, person.name([item for item in state.items() if person.is_wrong(item)][::2]))
        state = Reviewed(replace(state.job, threshold=0.8), state.decisions)
        results.append(estimate_error(answered(state, sample, person, 60), sample).corrected())
    for taxon, count in true.items():
        estimates, lows, highs = np.array([one[taxon] for one in results]).T
        assert np.mean((lows <= count) & (count <= highs)) >= 0.93
        assert abs(estimates.mean() - count) < 3 * estimates.std() / len(results) ** 0.5
        assert np.median(highs - lows) < 8 * estimates.std()  # an exact interval would be 4 wide


def test_more_answers_narrow_it_as_foretold_and_all_of_them_give_the_truth(lake):
    start, person = lake
    ratios = []
    for seed in range(8):
        sample = RandomSample.of(start, Random(seed))
        state = answered(start, sample, person, 80)
        first = estimate_error(state, sample)
        more = first.answers_to_halve()[TOTAL]
        assert first.answers == 80 and 0 < more < first.open_questions
        before = first.corrected()[TOTAL]
        later = estimate_error(answered(state, sample, person, more), sample).corrected()[TOTAL]
        ratios.append((later.high - later.low) / (before.high - before.low))
    assert np.median(ratios) == pytest.approx(0.5, abs=0.1)
    whole = estimate_error(answered(state, sample, person, 1000), sample)
    assert whole.corrected() == {taxon: (count,) * 3 for taxon, count in person.true_counts().items()}
    assert set(whole.answers_to_halve().values()) == {0}


def test_only_answers_in_their_turn_measure_the_error(lake):
    start, person = lake
    assert estimate_error(after(start, person.name(list(start.items())))) is None
    sample = RandomSample.of(start, Random(0))
    first, *later = next_questions(start, 100, sample)
    skipped = after(start, *person.answer(later))
    assert estimate_error(skipped, sample) is None and next_questions(skipped, 1, sample)[0].box == first.box
    assert estimate_error(after(skipped, *person.answer([first])), sample).answers == 100


@pytest.mark.parametrize("seen", [0, 1, 5, 40])
@pytest.mark.parametrize("chance", [0.02, 0.3])
def test_with_equal_chances_the_limits_are_near_the_exact_binomial_ones(seen, chance):
    chances = np.full(seen, chance)
    errors = Errors(np.ones((seen, 1)), chances, np.ones(seen, bool), np.array([np.inf]))
    [estimate], [low], [high] = errors.limits(np.array([chance]), chances)
    totals = np.arange(5000)
    possible = totals[
        (binom.cdf(seen, totals, chance) > 0.025) & (binom.sf(seen - 1, totals, chance) > 0.025)
    ]
    assert estimate == pytest.approx(seen / chance)
    assert (low, high) == pytest.approx((possible.min(), possible.max()), rel=0.02, abs=1.1)


def test_without_a_model_error_only_poissons_interval_is_left():
    assert CorrectedCount(12, 12, 12).with_poisson() == pytest.approx((12, *poisson_interval(12)))


def finish(state, sample):
    """Accept every object that is left, and find nothing more in any window."""
    decisions = []
    for photo, box, item in next_questions(state, 1000, sample):
        decisions.append(
            Naming((Labelled(item.outline, item.label),)) if item else SearchedWindow(photo.digest, box)
        )
    corrected = estimate_error(after(state, *decisions), sample).corrected()
    return {taxon: count.estimate for taxon, count in corrected.items()}


def test_each_animal_counts_once_after_a_join_a_split_and_a_new_taxon(tmp_path):
    job = job_of(tmp_path, {"a.png": [block(10, 10), block(30, 10, 8), block(100, 50, 40), block(200, 90)]})
    [photo] = job.photos
    left, right, pair, _ = (one.outline for one in photo.found)
    sample = RandomSample.of(Reviewed(job), Random(0))
    halves = (Labelled(photo.outline(block(x, 50)), Label("Bosmina")) for x in (100, 120))
    state = Reviewed(
        job,
        [
            Reshaping((left, right), (Labelled(photo.outline(block(10, 10, 28)), CYCLOPS),)),
            Reshaping((pair,), tuple(halves)),
        ],
    )
    assert [one.item.outline.box[0] for one in next_questions(state, 9, sample) if one.item] == [200]
    assert finish(state, sample) == {"Daphnia": 1, "Cyclops": 1, "Bosmina": 2, TOTAL: 4}


def test_a_region_drawn_later_limits_the_questions_and_the_count(tmp_path):
    job = job_of(tmp_path, {"a.png": [block(10, 10), block(50, 10), block(250, 10)]}, size=(200, 700))
    sample = RandomSample.of(Reviewed(job), Random(0))
    state = Reviewed(job, [Area("count", None, ((0, 0), (100, 0), (100, 200), (0, 200)))])
    assert sorted(one.box[0] for one in next_questions(state, 9, sample)) == [0, 10, 50]
    assert finish(state, sample)[TOTAL] == 2


def test_a_new_sample_asks_for_its_windows_again_but_not_for_validated_objects(tmp_path):
    job = job_of(tmp_path, {"a.png": [block(10, 10)]}, size=(100, 100))
    [photo] = job.photos
    decisions = [
        SearchedWindow(photo.digest, (0, 0, 100, 100)),
        Naming((Labelled(photo.found[0].outline, CYCLOPS),)),
    ]
    state = Reviewed(job, decisions)
    assert next_questions(state, 9) == []
    draw_sample(state)
    assert next_questions(state, 9) == [(photo, (0, 0, 100, 100), None)]
    assert estimate_error(after(state, decisions[0])).corrected()["Cyclops"] == (1, 1, 1)
    (job.folder / SAMPLE).write_text("{")
    with pytest.raises(InputError, match="damaged"):
        load_sample(job.folder)


def test_a_refit_keeps_the_sample_going_other_outlines_end_it_and_new_photos_void_it(tmp_path):
    objects = [block(25 * column, 20 * row) for column in range(10) for row in range(5)]
    start = Reviewed(job_of(tmp_path, {"a.png": objects}))
    person = Person({item.outline.id: DAPHNIA for item in list(start.items())[10:]}, {})
    person.missed[start.job.photos[0].digest] = []
    sample = RandomSample.of(start, Random(0))
    state = answered(start, sample, person, 25)
    expected = estimate_error(state, sample).corrected()

    guesses = dict.fromkeys(start.by_id, Guess(0.9, 1, 1, 0))
    refitted = Reviewed(start.job.renamed(tmp_path / "new", start.job.taxa, 0.5, guesses), state.decisions)
    assert not is_outdated(sample, refitted) and estimate_error(refitted, sample).corrected() == expected

    moved = [replace(one, x=one.x + 1) for one in objects]
    outlined_again = Reviewed(job_of(tmp_path, {"a.png": moved}), state.decisions)
    assert next_questions(outlined_again, 9, sample) == []
    assert estimate_error(outlined_again, sample).corrected() == expected

    larger = Reviewed(job_of(tmp_path, {"a.png": objects, "b.png": objects}), state.decisions)
    assert is_outdated(sample, larger) and estimate_error(larger, sample) is None
