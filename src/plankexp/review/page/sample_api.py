"""What the page can ask about the random sample. See `api`."""

from plankexp.ecology.abundance import TOTAL
from plankexp.review.estimates import LEAST_ANSWERS, estimate_error
from plankexp.review.page.shown import Json, shown_objects
from plankexp.review.page.workbench import Workbench
from plankexp.review.questions import is_outdated, next_questions
from plankexp.review.sampling import draw_sample, load_sample


def draw(bench: Workbench, _: object) -> None:
    draw_sample(bench.session.now().reviewed)


def question(bench: Workbench, _: object) -> Json:
    """`sample` is `none`, `outdated` by a later `predict`, `finished` or `open`."""
    reviewed = bench.session.now().reviewed
    sample = load_sample(reviewed.job.folder)
    if not sample:
        return {"sample": "none", "question": None}
    questions = next_questions(reviewed, 1, sample)
    if not questions:
        return {"sample": "outdated" if is_outdated(sample, reviewed) else "finished", "question": None}
    photo, box, item = questions[0]
    shown = shown_objects(reviewed, [item])[0] if item else None
    return {"sample": "open", "question": {"photo": photo.digest, "box": box, "object": shown}}


def estimate(bench: Workbench, _: object) -> Json:
    reviewed = bench.session.now().reviewed
    error = estimate_error(reviewed)
    if not error:
        return {"least_answers": LEAST_ANSWERS, "rows": []}
    more = error.answers_to_halve()
    rows = [
        {"taxon": taxon, "corrected": corrected, "low": low, "high": high, "more": more[taxon]}
        for taxon, (corrected, low, high) in error.corrected().items()
    ]
    rows.sort(key=lambda row: row["taxon"] != TOTAL)
    return {"answers": error.answers, "rows": rows}
